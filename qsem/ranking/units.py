"""Ranking units, such as departments, by the mean Q of the population that each draws its people from.

A person's Q is the mean of their units' Q, plus a part of their own. Given the variance of that part, a
unit is to its members what a researcher is to their papers. So the members' evidence becomes the
units', which is fitted as that of careers is. It makes no difference whether the members' Q drifts.

A forecast adds to each unit's Q the mean drift that its members will have. The drift of a whole
population is 0, so without that a unit's recent papers would count no more than its old ones.
"""

from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from qsem.arrays import Floats, Ints
from qsem.data.careers import Careers
from qsem.data.cells import paper_keys
from qsem.data.columns import key
from qsem.data.options import as_names
from qsem.engine.regression import shrinkage
from qsem.engine.within.drift import PredictedDrift
from qsem.engine.within.evidence import Evidence
from qsem.errors import ModelError, counted, plural, quote
from qsem.model.units import Memberships, memberships
from qsem.notes import Note, NoteKind
from qsem.ranking.forecast import ForecastModel, drift_nodes
from qsem.ranking.model.adjustments import named_columns
from qsem.ranking.model.fitting import (
    Conditions,
    GridNode,
    Level,
    WeightedModel,
    grid_of,
    log_prior,
)
from qsem.ranking.model.observations import Observed
from qsem.ranking.model.papers import LARGEST_CORRELATION, CountedPapers, Discounts, Sharing
from qsem.ranking.model.posterior import JointPosterior
from qsem.ranking.model.scoring import RankingModel
from qsem.ranking.papers_to_come import Outlook
from qsem.ranking.ranker import Ranker
from qsem.ranking.results.table import Context, Ranking, UnitBasis, checked_top, ranking_of
from qsem.threads import one_thread

_LEAST_GAIN = 1e-7  # since differences of the densities at the modes give a curvature
_LEAST_WEIGHT = 1e-5  # of a node
_ROUNDING_ERROR = 1e-12
_NOUNS = (
    *("department", "division", "faculty", "school", "institute", "institution", "unit", "college"),
    *("university", "country", "laboratory", "lab", "centre", "center"),
)

_FORECAST_NOTE = Note(
    "The forecast adds to each unit's Q the mean drift that its present members will have, so their "
    "recent papers count most. Each member is taken to drift on their own, and to stay.",
    NoteKind.METHOD,
)


@one_thread()
def rank_units(ranker: Ranker, top: int | None, adjust: object) -> Ranking:
    """Rank a fit's units, or forecast them if the ranker does that.

    People without a unit bear on the variances, and are not ranked.
    """
    column = ranker.analysis.model.design.unit
    if column is None:
        raise ModelError("Ranking units needs a fit with units. Give unit='department' (--unit).")
    if column in named_columns(ranker.analysis.dataset, adjust):
        raise ModelError(
            f"Units that are adjusted for {quote(column)} cannot differ. Leave it out."
        )
    members = ranker.members(adjust)
    papers = members.papers()
    units, without_count = _with_a_count_first(memberships(papers.careers, column), papers)
    noun = _noun_for(column)
    n_units = len(units.labels)
    top = checked_top(top, n_units)

    adjustments = ranker.adjustments(adjust).without(column)
    model = ranker.model(adjust, adjustments)
    observed, conditions = ranker.fitted(members, adjustments).last_round
    outlook = None
    if isinstance(model, ForecastModel):
        outlook = Outlook(model.years(papers), {}, (_FORECAST_NOTE, *model.notes(papers)))
    if outlook is not None or papers is not members.sample:
        observed = model.observed(papers)
    nodes = _fitted_nodes(model, observed.with_shares(papers.fitting_shares), conditions, units)
    observed = observed.with_shares(papers.shares)

    remarks = [
        f"A few people say little about their {noun}. So the score of a small one stays near the "
        "typical score, and has a wide range."
    ]
    n_in_several = int((np.diff(units.shares.indptr) > 1).sum())
    if n_in_several:
        remarks.append(
            f"Someone in several {plural(noun)} ({counted(n_in_several, 'researcher')}) belongs to "
            "each in equal shares. In the numbers of people and papers they count in full for each."
        )
    basis = UnitBasis(
        noun=noun,
        model=model,
        observed=observed,
        shares=units.shares[:, :n_units],
        careers=_as_careers(papers.careers, units, has_shared_papers=papers.teams is not None),
        posterior=_posterior(model, observed, nodes, units),
        outlook=outlook,
        top=top,
        adjusted_for=tuple(model.adjusted_for),
        left_out=model.adjustments.left_out,
        population_size=n_units,
        context=Context(
            f"the {counted(n_units, noun)}",
            without_count=without_count,
            asked_for=as_names(adjust),
            are_everyone=True,
            remarks=(*remarks, *papers.remarks_on_years()),
        ),
        is_simulated=papers.careers.is_simulated,
    )
    return ranking_of(basis)


def _noun_for(column: str) -> str:
    """Return what readers would call one of the units of this column."""
    name = key(column).replace("dept", "department")
    return next((noun for noun in _NOUNS if name.startswith(noun)), "group")


def _with_a_count_first(
    units: Memberships, papers: CountedPapers
) -> tuple[Memberships, tuple[str, ...]]:
    """Treat the units without any count as unnamed, so as not to rank them. Return their names too."""
    n_named = len(units.labels)
    n_papers = papers.n_papers @ units.shares
    has_count = n_papers[:n_named] > 0
    order = np.append(np.argsort(~has_count, kind="stable"), np.arange(n_named, len(n_papers)))
    ranked = Memberships(units.shares[:, order], units.labels[has_count])
    return ranked, tuple(units.labels[~has_count])


def _fitted_nodes(
    model: RankingModel, observed: Observed, conditions: Conditions, units: Memberships
) -> list[GridNode]:
    """Return the posterior of the parameters. A node's ratio is the variance between units."""
    make_level = partial(_PeopleInUnits, units, observed.sharing)
    conditions = conditions._replace(luck_count=observed.luck_count)
    if isinstance(model, ForecastModel):
        return drift_nodes(make_level, observed.drifting, observed.adjusted_drifting, conditions)
    level = make_level(observed.rows.evidence(), conditions)
    return level.nodes(np.log([observed.parameters.ratio]))


def _posterior(
    model: RankingModel, observed: Observed, nodes: list[GridNode], units: Memberships
) -> JointPosterior:
    """Return the joint posterior of the named units' Q."""
    grid, kept = grid_of(nodes, _LEAST_WEIGHT)
    by_drift = model.evidence(observed, [node.conditions.drift for node in kept])
    by_node = []
    for (drift, ratio), its_nodes in groupby(
        kept, lambda node: (node.conditions.drift, node.conditions.ratio_within_units)
    ):
        people, future = by_drift[drift]
        prediction = _UnitMeans(units, observed.sharing, people, ratio).prediction(future)
        by_node += [_UnitQ(prediction, node.ratio) for node in its_nodes]
    return JointPosterior(grid, by_node)


class _Prediction(NamedTuple):
    """A named unit's Q is gains @ the combinations' Q + offsets + an error with its own variance."""

    weights: Floats  # (combinations,)
    means: Floats  # (combinations, columns)
    gains: csr_array  # (named units, combinations)
    offsets: Floats | float = 0.0  # (named units, columns)
    variances: Floats | float = 0.0
    prior_variances: Floats | float = 0.0


class _UnitMeans:
    """What the members say about their units, if their own Q has this variance in units of luck.

    People in several units make the errors of those correlate. So they are turned into combinations
    with independent errors, whose Q are independent too. Any other unit is its own combination.
    The columns are the members' means, and then their regressors.
    """

    def __init__(
        self, units: Memberships, sharing: Sharing | None, people: Evidence, ratio: float
    ) -> None:
        shares = units.shares
        self._units = units
        self._sharing = sharing
        self._columns = np.column_stack([people.means, people.regressors])
        weights = self._member_weights = people.weights / (1 + people.weights * ratio)

        # Papers that its members share make a unit's mean less certain.
        totals = weights @ shares.power(2)
        inflations = 1 + self._added_by_shared_papers(shares.T * np.sqrt(weights)) / _or_one(totals)
        weighted = shares.T * (weights * (shares @ (1 / inflations)))
        self.weights, self._rotation = _diagonalised(weighted @ shares)
        self.means = self._rotation.T @ (weighted @ self._columns) / _or_one(self.weights)[:, None]
        self.log_determinant = np.log1p(people.weights * ratio).sum() + np.log(inflations).sum()

    def evidence(self, within_careers: Floats) -> Evidence:
        """Return the combinations' evidence. Its scatter is that of the members, added to this one."""
        deviations = self._columns - self._units.shares @ (self._rotation @ self.means)
        deviations = np.delete(deviations, 1, axis=1) * np.sqrt(self._member_weights)[:, None]
        scatter = deviations.T @ deviations + within_careers
        return Evidence(
            self.weights, self.means[:, 0], regressors=self.means[:, 1:], scatter=scatter
        )

    def prediction(self, drift: PredictedDrift | None) -> _Prediction:
        """Return what the named units' Q is made of, with the mean of any drift of their members."""
        shares, labels = self._units
        gains = self._rotation[: len(labels)]
        if drift is None:
            return _Prediction(self.weights, self.means, gains)

        members = shares.T[: len(labels)]
        averaging = members * (1 / members.sum(axis=1))[:, None]
        # A member's departure from their units' Q is partly drift, of which this much will be left.
        slopes = drift.covariances * self._member_weights
        estimates = np.insert(drift.estimates, 1, 0.0, axis=1) + slopes[:, None] * self._columns
        variances = drift.variances - slopes * drift.covariances
        past_deviations = np.sqrt(np.maximum(variances - drift.new_variances, 0))
        return _Prediction(
            self.weights,
            self.means,
            gains=gains - (averaging * slopes) @ shares @ self._rotation,
            offsets=averaging @ estimates,
            variances=averaging.power(2) @ variances
            + self._added_by_shared_papers(averaging * past_deviations),
            prior_variances=averaging.power(2) @ drift.prior_variances,
        )

    def _added_by_shared_papers(self, sums: csr_array) -> Floats | float:
        """Return what co-authors add to the variances of these sums of people's standardized errors."""
        if self._sharing is None:
            return 0.0
        all_pairs = (sums @ self._sharing.loadings).power(2).sum(axis=1)
        return np.maximum(all_pairs - sums.power(2) @ self._sharing.shared_variances, 0)


class _PeopleInUnits(Level):
    """Researchers whose units have a Q, with a further variance."""

    n_points = 3

    def __init__(
        self, units: Memberships, sharing: Sharing | None, people: Evidence, conditions: Conditions
    ) -> None:
        self._means_at = partial(_UnitMeans, units, sharing, people)
        # The discount for shared papers is of the scatter within careers, and not of the members'.
        count, discounts, *_ = conditions
        self._within_careers = people.scatter * discounts.within
        n_means = np.minimum(people.weights, 1).sum()
        count = count._replace(n_papers=n_means + (count.n_papers - n_means) * discounts.within)
        self._conditions = conditions._replace(luck_count=count, discounts=Discounts())

    def mode_at(self, log_ratio: Floats) -> GridNode:
        _, mode = self._solved(log_ratio)
        return mode.scaled(log_prior(mode.ratio))

    def nodes_at(self, log_ratio: Floats) -> list[GridNode]:
        model, mode = self._solved(log_ratio)
        return model.nodes(mode)

    def _solved(self, log_ratio: Floats) -> tuple[WeightedModel, GridNode]:
        ratio = float(np.exp(log_ratio[0]))
        means = self._means_at(ratio)
        log_factor = self._conditions.log_factor + log_prior(ratio) - means.log_determinant / 2
        conditions = self._conditions._replace(ratio_within_units=ratio, log_factor=log_factor)
        model = WeightedModel(means.evidence(self._within_careers), conditions)
        return model, model.mode(ratio, conditions.variances_at(ratio), least_gain=_LEAST_GAIN)


class _UnitQ:
    """The `ConditionalQ` of the named units, if their Q has this variance in units of luck."""

    def __init__(self, prediction: _Prediction, ratio: float) -> None:
        self._prediction = prediction
        self._shares, self._combined_variances = shrinkage(prediction.weights, ratio)
        self.intercepts = self._columns()[:, 0].copy()
        self.variances = prediction.gains.power(2) @ self._combined_variances + prediction.variances
        self.prior_variances = np.full_like(self.variances, ratio) + prediction.prior_variances

    def loadings(self, rows: Ints) -> Floats:
        loadings = -self._columns()[rows, 1:]
        loadings[:, 0] += 1
        return loadings

    def records(self) -> Floats:
        return np.column_stack([-self.variances, self._columns()])

    def sharing(self) -> Sharing | None:
        """Units correlate if they have members in common, and so are in the same combinations."""
        gains = self._prediction.gains
        if gains.nnz <= gains.shape[0]:
            return None
        deviations = np.sqrt(self.variances / LARGEST_CORRELATION)[:, None]
        return Sharing(csr_array(gains * np.sqrt(self._combined_variances) * (1 / deviations)))

    def _columns(self) -> Floats:
        """Return the estimates of Q, as if each column were impact and the mean of Q were 0."""
        prediction = self._prediction
        return prediction.gains @ (self._shares[:, None] * prediction.means) + prediction.offsets


def _diagonalised(matrix: csr_array) -> tuple[Floats, csr_array]:
    """Return the eigenvalues and eigenvectors of a symmetric matrix that is mostly diagonal."""
    is_linked = np.diff(csr_array(matrix).indptr) > 1
    linked = np.flatnonzero(is_linked)
    others = np.flatnonzero(~is_linked)
    values = matrix.diagonal()
    values[linked], vectors = np.linalg.eigh(matrix[linked][:, linked].toarray())
    values[values < _ROUNDING_ERROR * values.max()] = 0.0
    rows = np.append(np.repeat(linked, len(linked)), others)
    columns = np.append(np.tile(linked, len(linked)), others)
    return values, csr_array((np.append(vectors, np.ones(len(others))), (rows, columns)))


def _or_one(divisors: Floats) -> Floats:
    return np.where(divisors > 0, divisors, 1)


def _as_careers(careers: Careers, units: Memberships, has_shared_papers: bool) -> Careers:
    """Return each unit's papers as one career, in which a paper of several members stands once."""
    shares = units.shares[:, : len(units.labels)]
    rows, owners = np.array(shares[careers.owners].nonzero(), dtype=np.intp)
    if has_shared_papers:
        is_first = ~pd.Index(paper_keys(owners, careers.papers["paper"].iloc[rows])).duplicated()
        rows, owners = rows[is_first], owners[is_first]
    table = pd.DataFrame(
        {"n_researchers": np.bincount(shares.indices), "n_papers": np.bincount(owners)},
        units.labels.rename("unit"),
    )
    papers = careers.papers.filter(["citations", "impact", "year"]).iloc[rows]
    return replace(careers, papers=papers, researchers=table, owners=owners, aliases={}, absent=())
