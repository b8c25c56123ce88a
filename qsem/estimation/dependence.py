"""Papers and researchers that are not independent: the standard errors for them, and their notes.

A covariate that is the same for everyone in a department has as many independent values as there are
units, however many people these have. Its errors are clustered as by Bell and McCaffrey (2002).
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data import columns
from qsem.data.careers import Careers
from qsem.data.cells import grouped
from qsem.data.chunks import Chunks, table_of
from qsem.data.dataset import Dataset
from qsem.data.options import as_names
from qsem.data.reader import with_columns
from qsem.engine.search.solution import Solution
from qsem.errors import listing, quote
from qsem.estimation.career_clusters import (
    CareerClusters,
    SharedEvent,
    career_clusters,
    changing_terms,
    outcome_relations,
    shared_event,
)
from qsem.estimation.problem import Estimates, Methods, Problem, SummarisedChunk, TTest
from qsem.estimation.shared_papers import Excess, excess_of
from qsem.model.design import Design
from qsem.model.events import AFTER_EVENT, event_years
from qsem.model.model import Model
from qsem.model.terms import Term
from qsem.model.units import unit_names
from qsem.model.variables import person_values, varies
from qsem.syntax.table import BETWEEN, COVARIANCE, REGRESSION, Parameter, unique, without
from qsem.threads import one_thread

_GROUP = ""  # no effect has this name
_ALONE = "\n"  # no unit's name starts with this
_MANY_ALONE = 0.1  # as a share of the researchers
_MOST_WITHIN_UNITS = 0.1  # of a covariate's variance
_LEAST_CHANCE_OF_AGREEING = 0.25  # that two people's values are so close by chance
_NO_COINCIDENCE = 0.001  # as a chance
_ONE_UNIT_DECIDES = 0.98  # as a leverage

ALLOWING_FOR_DEPENDENCE = Methods(se="auto", looks_at_dependence=True)

_MANY_UNITS = 20
_NOTABLE_INFLATION = 1.5


@dataclass(frozen=True, eq=False)
class Clusters:
    """A column of units, and the covariates that hardly vary within them."""

    column: str
    names: pd.Series  # each researcher's unit, or NaN
    terms: list[Term]
    people: pd.DataFrame  # the terms' effects, with a row a researcher, indexed by their unit
    groups: Ints  # of those researchers

    def within(self, groups: Collection[int]) -> "Clusters":
        """Return the clusters of these groups' members, who alone decide those groups' effects."""
        is_member = np.isin(self.groups, list(groups))
        return replace(self, people=self.people[is_member], groups=self.groups[is_member])

    @cached_property
    def values(self) -> pd.DataFrame:
        """The effects' means, with a row for each unit and for each person without one."""
        return self.people.groupby(level=0).mean()

    @property
    def freedom(self) -> int:
        """The degrees of freedom that the units leave for a test."""
        return len(self.values) - self.values.shape[1] - 1

    def rows(self, problem: Problem) -> dict[int, str]:
        """Return the places of these covariates' free relations in the table, each with its effect."""
        return {
            place: name
            for place, row in enumerate(problem.table.rows)
            for name in _related_by(row)
            if name in self.values
        }

    def freedom_of(self, effect: str) -> float:
        """Return Satterthwaite's degrees of freedom, which are few if few units decide the effect.

        They are 0 if one unit does.
        """
        weights = np.linalg.pinv(self._design)[1 + list(self.values).index(effect)]
        has_a_say = weights**2 > 0.01 * (weights @ weights)
        if (self.leverages[has_a_say] >= _ONE_UNIT_DECIDES).any():
            return 0.0
        squares = weights**2 / (1 - self.leverages)
        crossed = (self._basis.T * squares) @ self._basis
        return float(
            (weights @ weights) ** 2 / (squares**2 @ (1 - 2 * self.leverages) + (crossed**2).sum())
        )

    @cached_property
    def leverages(self) -> Floats:
        """How far each unit pulls the fit toward itself."""
        return np.minimum((self._basis**2).sum(axis=1), _ONE_UNIT_DECIDES)

    @cached_property
    def _design(self) -> Floats:
        values = ((self.values - self.values.mean()) / self.values.std()).fillna(0.0).to_numpy()
        return (
            np.column_stack([np.ones(len(values)), values])
            * np.sqrt(self.people.groupby(level=0).size().to_numpy())[:, None]
        )

    @cached_property
    def _basis(self) -> Floats:
        return np.linalg.qr(self._design).Q


def clusters_of(model: Model, dataset: Dataset) -> list[Clusters]:
    """Return each column of units that has covariates. One belongs to its largest units."""
    design = model.design
    names = _unit_columns(model, dataset)
    terms = _terms_of_people(model, dataset) if names else []
    if not terms:
        return []

    dataset = with_columns(dataset, names)
    units = table_of(dataset.chunks, partial(_units_of, names))
    people = table_of(dataset.chunks, partial(_values_of, design, terms))
    found = []
    for column in sorted(names, key=lambda name: (units[name].nunique(), name != design.unit)):
        keys = _keys(units[column])
        constant = [term for term in terms if _is_constant(term, column, people, keys)]
        if constant:
            own_units = _smallest_units(units[column])
            effects = people[[one.name for term in constant for one in term.effects]]
            effects = effects.set_axis(_keys(own_units))
            found.append(Clusters(column, own_units, constant, effects, people[_GROUP].to_numpy()))
            terms = [term for term in terms if term not in constant]
    return found


def _unit_columns(model: Model, dataset: Dataset) -> list[str]:
    names = columns.all_matching(columns.UNIT, list(map(str, dataset.variables())))
    return unique([*names, *as_names(model.design.unit)])


def influences(clusters: Clusters, estimates: Estimates, chunks: Chunks[SummarisedChunk]) -> Floats:
    """Return each unit's part in the error of the scaled estimates, as (parameters, units)."""
    solution = estimates.solution
    parts = chunks.gather(partial(_gradients_by_unit, solution, clusters.names))
    gradients = pd.concat(parts).groupby(level=0).sum().reindex(clusters.values.index).to_numpy()
    return (
        solution.scaled_root
        @ solution.scaled_root.T
        @ gradients.T
        / np.sqrt(1 - clusters.leverages)
    )


def _related_by(row: Parameter) -> tuple[str, ...]:
    is_relation = row.op in (REGRESSION, COVARIANCE) and not row.is_variance
    return (row.lhs, row.rhs) if is_relation and row.value is None else ()


def _terms_of_people(model: Model, dataset: Dataset) -> list[Term]:
    """Return the related terms that have one value a researcher, even if they are given for papers."""
    related = {name for row in model.table.rows for name in _related_by(row)}
    person_columns = set.intersection(*map(set, dataset.census.person_columns))
    paper_terms = [
        term
        for term in model.design.papers.terms
        if all(one.name in person_columns for one in term.columns)
    ]
    terms = [*model.design.person_terms, *paper_terms]
    return [term for term in terms if any(effect.name in related for effect in term.effects)]


def _values_of(design: Design, terms: list[Term], careers: Careers) -> pd.DataFrame:
    nobody = np.zeros(len(careers.researchers), dtype=bool)
    values: dict[str, np.ndarray] = {_GROUP: design.group_codes(careers)}
    for term in terms:
        rows = term.encode(partial(person_values, careers), nobody)
        values |= {effect.name: rows.column(place) for place, effect in enumerate(term.effects)}
    return pd.DataFrame(values, index=careers.researchers.index)


def _units_of(names: list[str], careers: Careers) -> pd.DataFrame:
    """Return each researcher's unit. Someone whose papers have several is in their commonest."""
    units = pd.DataFrame(index=careers.researchers.index)
    for name in names:
        if not varies(careers, name):
            units[name] = unit_names(careers, name)
            continue
        pairs = pd.DataFrame({"owner": careers.owners, "unit": careers.papers[name].array}).dropna()
        commonest = (
            pairs.astype({"unit": str}).value_counts().reset_index().drop_duplicates("owner")
        )
        units[name] = commonest.set_index("owner")["unit"].reindex(range(len(units))).to_numpy()
    return units


def _smallest_units(names: pd.Series) -> pd.Series:
    """Return the smallest of each researcher's units. Someone in several is no further unit."""
    listed = names.dropna().astype(str).str.split("; ").explode()
    sizes = listed.map(listed.value_counts()).to_numpy()
    in_order = listed.iloc[np.argsort(sizes, kind="stable")]
    return in_order[~in_order.index.duplicated()].reindex(names.index)


def _keys(names: pd.Series) -> np.ndarray:
    """Return each researcher's unit, in which someone without one is a unit of their own."""
    alone = _ALONE + names.index.astype(str)
    return np.where(names.isna(), alone, names)


def _is_constant(term: Term, column: str, people: pd.DataFrame, keys: np.ndarray) -> bool:
    """Return whether the term hardly varies within the units, and not by chance or as their dummies."""
    values = people[[effect.name for effect in term.effects]].set_axis(keys).dropna()
    n_units = values.index.nunique()
    n_agreeing = len(values) - n_units
    names_the_units = term.is_dummies and len(term.effects) + 1 >= n_units
    if column in (one.name for one in term.columns) or names_the_units or n_agreeing == 0:
        return False
    within = ((values - values.groupby(level=0).transform("mean")) ** 2).sum().sum() / n_agreeing
    shares = values.value_counts(normalize=True)
    chance = max(shares @ shares, _LEAST_CHANCE_OF_AGREEING if within > 1e-20 else 0.0)
    return bool(
        within < _MOST_WITHIN_UNITS * values.var().sum() and chance**n_agreeing < _NO_COINCIDENCE
    )


@one_thread()
def _gradients_by_unit(
    solution: Solution, names: pd.Series, chunk: SummarisedChunk
) -> pd.DataFrame:
    keys = _keys(names.reindex(chunk.ids))
    parts = []
    for group, members in chunk.by_group.items():
        gradients = pd.DataFrame(solution.researcher_gradients(group, members))
        parts.append(gradients.groupby(keys[chunk.group_codes == group]).sum())
    return pd.concat(parts)


def with_dependence(
    model: Model, dataset: Dataset, chunks: Chunks[SummarisedChunk], estimates: Estimates, se: str
) -> Estimates:
    """Return the estimates with errors that allow for it, if `se` is "auto" or "robust"."""
    if se == "auto":
        estimates = _with_career_clusters(model, dataset, chunks, estimates)
    may_adjust = se in ("auto", "robust")
    excess = excess_of(model, dataset, estimates) if may_adjust else None
    if excess is not None:
        estimates = _with_shared_papers(estimates, excess)
    elif se == "bootstrap" and dataset.has_shared_papers:
        note = (
            "The bootstrap does not allow for the papers that researchers share, as se='auto' does."
        )
        estimates = _noted(estimates, note)
    for clusters in clusters_of(model, dataset):
        for groups, rows in _by_groups(clusters.rows(estimates.problem), estimates).items():
            estimates = _with_clusters(
                model, estimates, clusters.within(groups), rows, chunks, may_adjust
            )
    return estimates


def may_be_dependent(model: Model, dataset: Dataset) -> bool:
    """Return whether researchers share a paper id, or the model has covariates of whole units."""
    return dataset.has_shared_papers or bool(clusters_of(model, dataset))


def scaled_ratio(ratio: float, df: int, large: Estimates, restrictions: Floats) -> float:
    """Divide a likelihood ratio by the inflation of what is tested, after Satorra (2000).

    `restrictions` is (df, parameters). It holds the combinations of the large model's parameters
    that the small model fixes. If one of those has no standard error, the result is NaN.
    """
    from scipy.special import chdtri, fdtrc

    ratio /= large.solution.inflation(restrictions)
    tested = np.abs(large.structure.values.weights @ restrictions.T).max(axis=1) > 1e-8
    if tested[list(large.thin_rows)].any():
        return math.nan
    freedoms = [test.freedom for row, test in large.t_tests.items() if tested[row]]
    if freedoms:  # then the ratio is an F, and is turned into the chi-square of the same p-value
        # The inflation is a mean over the rows, which is surer than that of a rare category.
        freedom = min(
            len(freedoms) ** 2 / np.reciprocal(freedoms, dtype=float).sum(), max(freedoms)
        )
        ratio = min(ratio, float(chdtri(df, fdtrc(df, freedom, ratio / df))))
    return ratio


def _by_groups(rows: dict[int, str], estimates: Estimates) -> dict[frozenset[int], dict[int, str]]:
    """Sort the rows by the groups that share their parameter."""
    weights = estimates.structure.values.weights
    groups = np.array([row.group for row in estimates.structure.table.rows])
    by_groups: dict[frozenset[int], dict[int, str]] = {}
    for place, effect in rows.items():
        shares_it = weights[:, weights[place] != 0].any(axis=1)
        sharing = frozenset([int(groups[place]), *groups[shares_it].tolist()])
        by_groups.setdefault(sharing, {})[place] = effect
    return by_groups


def _with_career_clusters(
    model: Model, dataset: Dataset, chunks: Chunks[SummarisedChunk], estimates: Estimates
) -> Estimates:
    """Cluster the errors of paper covariates and of relations between a paper's outcomes."""
    terms = changing_terms(model, dataset)
    names = {effect.name for term in terms for effect in term.all_effects}
    relations = outcome_relations(model)
    table = estimates.structure.table
    weights = estimates.structure.values.weights

    def is_of_papers(row: Parameter) -> bool:
        return row in relations or (row.op == REGRESSION and row.rhs in names)

    rows = [
        place for place, row in enumerate(table.rows) if is_of_papers(row) and weights[place].any()
    ]
    if not rows:
        return estimates
    parameters = np.flatnonzero(weights[rows].any(axis=0))
    noun, clusters = "researcher", None
    if model.design.unit is not None:
        units = _smallest_units(unit_names(dataset.careers(), model.design.unit))
        if units.nunique() >= _MANY_UNITS:
            noun, clusters = model.design.unit, pd.Series(_keys(units), units.index)
    root, freedoms = career_clusters(estimates, parameters, chunks, clusters)
    kinds = {"paper covariates": terms, "relations between outcomes": relations}
    subject = " and of ".join(kind for kind in kinds if kinds[kind])
    estimates = _noted(estimates, f"The errors of {subject} are clustered by {noun}.")

    problem = estimates.problem
    labels = {row: problem.shown(table.rows[row].rhs) for row in rows}
    nouns = dict.fromkeys(rows, noun)
    of_event = [row for row in rows if AFTER_EVENT in labels[row]]
    shared = _shared_event(model, dataset) if of_event else None
    if shared is not None:
        nouns |= dict.fromkeys(of_event, shared.column)
        places = np.flatnonzero(weights[of_event][:, parameters].any(axis=0))
        by_unit = career_clusters(estimates, parameters[places], chunks, shared.units)
        by_person = CareerClusters(root[places], freedoms[places])
        root[places], freedoms[places] = shared.errors(by_person, by_unit)
        note = f"The event goes largely by {shared.column}, so its errors are clustered by that."
        if shared.units.astype(str).str.startswith(_ALONE).mean() > _MANY_ALONE:
            note += (
                " If that is filled in only for those with the event, fill it in for the others."
            )
        estimates = _noted(estimates, note)
    estimates = _clustered(estimates, parameters[freedoms > 0], root[freedoms > 0])

    by_row = {place: float(freedoms[weights[place, parameters] != 0].min()) for place in rows}
    tested = {place: TTest(freedom, 1.0) for place, freedom in by_row.items() if freedom > 0}
    thin_rows = frozenset(by_row.keys() - tested.keys())
    estimates = replace(estimates, se="adjusted", t_tests=tested, thin_rows=thin_rows)
    for noun, thin in grouped(map(nouns.get, sorted(thin_rows)), sorted(thin_rows)).items():
        effects = listing(unique(labels[row] for row in thin), 5)
        estimates = _noted(estimates, f"An effect that rests on one {noun} has none: {effects}.")
    return estimates


def _shared_event(model: Model, dataset: Dataset) -> SharedEvent | None:
    """Return the units whose people have the model's event together, if there are any."""
    event = model.specification.event or model.specification.former_event
    names = without(_unit_columns(model, dataset), as_names(event)) if event else []
    if event is None or not names:
        return None
    careers = with_columns(dataset, names).careers()
    units = _units_of(names, careers).apply(_smallest_units)
    return shared_event(event_years(careers, event), units.apply(_keys))


def _with_clusters(
    model: Model,
    estimates: Estimates,
    clusters: Clusters,
    rows: dict[int, str],
    chunks: Chunks[SummarisedChunk],
    may_adjust: bool,
) -> Estimates:
    if clusters.column == model.design.unit and clusters.freedom > 0:
        # The units are modelled for Q and N only. Maximum likelihood underestimates their variance.
        test = TTest(clusters.freedom, clusters.freedom / len(clusters.values))
        modelled = {place: test for place in rows if _is_on_a_factor(model, place)}
        estimates = replace(estimates, t_tests=estimates.t_tests | modelled)
        rows = {place: effect for place, effect in rows.items() if place not in modelled}
    if not rows:
        return estimates

    covariates = listing(term.title for term in clusters.terms)
    fact = f"People with one {clusters.column} have the same {covariates}, or nearly"
    advice = (
        f" To model the units, give unit={clusters.column!r} (--unit)."
        if model.design.unit is None
        else ""
    )
    if not may_adjust:
        return _noted(estimates, f"{fact}, so its errors are too small. Give se='auto'.{advice}")

    freedoms = {
        place: clusters.freedom_of(effect) if clusters.freedom > 0 else 0.0
        for place, effect in rows.items()
    }
    tested = {place: TTest(freedom, 1.0) for place, freedom in freedoms.items() if freedom > 0}
    if tested:
        parameters = np.flatnonzero(estimates.structure.values.weights[list(tested)].any(axis=0))
        root = influences(clusters, estimates, chunks)[parameters]
        estimates = _adjusted(_clustered(estimates, parameters, root))
        estimates = replace(estimates, t_tests=estimates.t_tests | tested)
        estimates = _noted(
            estimates, f"{fact}, so its errors are clustered by {quote(clusters.column)}.{advice}"
        )
    if len(tested) < len(rows):
        estimates = replace(
            estimates, thin_rows=estimates.thin_rows | (rows.keys() - tested.keys())
        )
        note = f"{fact}, and too few of those differ to give each effect a standard error."
        estimates = _noted(estimates, note + (advice if clusters.freedom > 0 else ""))
    return estimates


def _is_on_a_factor(model: Model, place: int) -> bool:
    """Return whether the row is an effect on Q, on N, or on the impact that Q is measured by."""
    row = model.table.rows[place]
    return row.op == REGRESSION and row.lhs in (*model.design.factors, "impact", "log_n")


def _with_shared_papers(estimates: Estimates, excess: Excess) -> Estimates:
    solution = estimates.solution
    root = solution.scaled.basis @ solution.scaled_root
    # The sandwich's filling, in the units of the excess. It is the identity unless errors are robust.
    filling_root = np.linalg.lstsq(solution.scaled_root, _scaled_root(estimates))[0]
    values, vectors = np.linalg.eigh(filling_root @ filling_root.T + excess.matrix)
    solution = replace(solution, covariance_root=root @ vectors * np.sqrt(np.maximum(values, 0)))
    if solution.drift_test is not None:
        test = solution.drift_test._replace(inflation=excess.multiplicity)
        solution = replace(solution, drift_test=test)
    note = "Standard errors and tests allow for the papers that researchers share."
    estimates = replace(estimates, solution=solution)
    t_tests = estimates.t_tests | _as_few_teams(estimates)
    return _noted(_adjusted(replace(estimates, t_tests=t_tests)), note)


def _as_few_teams(estimates: Estimates) -> dict[int, TTest]:
    """Test an effect whose variance has grown k-fold as if there were a k-th as many researchers."""
    structure = estimates.structure
    t_tests = {}
    for place, row in enumerate(structure.table.rows):
        if (row.level, row.op, row.value) == (BETWEEN, REGRESSION, None):
            inflation = estimates.solution.inflation(structure.values.weights[[place]])
            if inflation > _NOTABLE_INFLATION:
                n_teams = max(round(estimates.group_sizes[row.group] / inflation), 3)
                t_tests[place] = TTest(n_teams - 2, (n_teams - 2) / n_teams)
    return t_tests


def _clustered(estimates: Estimates, parameters: Ints, clustered_root: Floats) -> Estimates:
    """Give some scaled parameters the covariance that has this root (those parameters, clusters).

    A few clusters would make the errors of all others noisy. So these keep theirs, and are about as
    correlated with the clustered ones as they were.
    """
    root = _scaled_root(estimates)
    sizes = np.linalg.norm(root[parameters], axis=1, keepdims=True)
    # The new rows are the clustered covariance's symmetric root times the old rows made orthonormal.
    left, _, right = np.linalg.svd(root[parameters] / sizes, full_matrices=False)
    vectors, values, _ = np.linalg.svd(clustered_root / sizes, full_matrices=False)
    root[parameters] = sizes * (vectors * values @ vectors.T) @ left @ right
    solution = replace(estimates.solution, covariance_root=estimates.solution.scaled.basis @ root)
    return replace(estimates, solution=solution)


def _scaled_root(estimates: Estimates) -> Floats:
    """Return the root of the present covariance, for the scaled parameters."""
    return np.linalg.solve(estimates.solution.scaled.basis, estimates.solution.covariance_root)


def _adjusted(estimates: Estimates) -> Estimates:
    se = "adjusted" if estimates.se == "observed" else estimates.se
    return replace(estimates, se=se, allows_for_dependence=True)


def _noted(estimates: Estimates, note: str) -> Estimates:
    return replace(estimates, notes=tuple(dict.fromkeys([*estimates.notes, note])))
