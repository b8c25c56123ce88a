"""The ranking's model, with the posterior of its parameters. It scores members and newcomers alike.

Newcomers may have years and categories that the model has not seen. Their effects come from the
newcomers' own papers. A shortlist may be stronger than its reference, so only differences among the
newcomers can show them.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from qsem.arrays import Floats
from qsem.engine.regression import Regression
from qsem.model.families import check_counts
from qsem.model.terms import MISSING
from qsem.ranking.model.adjustments import NOT_FOUND, Adjustments, columns_of_kind
from qsem.ranking.model.effects import (
    MOST_ITEMS_OF_LISTS,
    YEAR,
    CategoryEffects,
    Effects,
    Pooling,
    PublicationYearEffects,
    places_of,
    varies,
)
from qsem.ranking.model.families import ExactCounts, Family, Guesses
from qsem.ranking.model.fitting import NO_DRIFT, DriftParameters, Grid
from qsem.ranking.model.observations import AdjustedPapers, Observed, Parameters, settled
from qsem.ranking.model.papers import CountedPapers
from qsem.ranking.model.posterior import CareerEvidence, JointPosterior, posterior_of_people
from qsem.threads import one_thread

_MOST_ROUNDS = 30
_SHORTEST_STEP = 0.01

# The variance of effects of which nothing is known, in units of luck. It is their prior's median.
_VARIANCE_OF_THE_UNKNOWN = 0.45


@dataclass(frozen=True)
class Population:
    """The researchers whom a model was fitted to."""

    description: str
    n_researchers: int  # with a paper that has a count
    last_year: int | None
    is_simulated: bool
    window: str | None
    database: str | None


class Unseen(NamedTuple):
    """Further effects, and the prior variance of each in units of luck."""

    effects: Effects
    variance: float = _VARIANCE_OF_THE_UNKNOWN


@dataclass(frozen=True, eq=False)
class RankingModel:
    """It converts each paper to the average one, and knows nothing else of a person."""

    population: Population
    family: Family
    adjustments: Adjustments
    grid: Grid

    @property
    def adjusted_for(self) -> list[str]:
        """The names of the columns that are adjusted for."""
        return self.adjustments.titles

    @property
    def is_of_counts(self) -> bool:
        """Whether Q is the logarithm of a rate, as under a count family."""
        return isinstance(self.family, ExactCounts)

    @property
    def parameters(self) -> Parameters:
        """The posterior means of the parameters."""
        grid = self.grid
        luck, ratio = grid.weights @ np.column_stack([grid.luck, grid.ratios])
        return Parameters(self.family, grid.mean_coefficients, luck, ratio)

    def observed(self, papers: CountedPapers) -> Observed:
        """Return the normal observations that these papers are, near their authors' likeliest Q."""
        if self.is_of_counts:
            check_counts(papers.careers, self.family.kind)
        adjusted = AdjustedPapers(papers, self.adjustments, papers.shares)
        return settled(adjusted, self.parameters, self._better_guesses)

    @one_thread()
    def posterior(self, observed: Observed) -> JointPosterior:
        """Return the joint posterior of the Q of these papers' researchers."""
        by_drift = self._doubted_evidence(observed, has_scatter=False)
        return posterior_of_people(self.grid, by_drift, observed.sharing)

    def evidence(
        self, observed: Observed, drifts: Iterable[DriftParameters], has_scatter: bool = False
    ) -> dict[DriftParameters, CareerEvidence]:
        """Return what the careers say under each of these drifts. Here Q is constant."""
        return {NO_DRIFT: CareerEvidence(observed.rows.evidence(has_scatter))}

    def with_effects_of(self, papers: CountedPapers) -> Self:
        """Return the model with the effects that it has not seen, as these papers show them."""
        unseen = unseen_effects(self, papers)
        if not unseen:
            return self
        effects = (*self.adjustments.effects, *(one.effects for one in unseen))
        new = (0, sum(one.effects.size for one in unseen))
        grid = replace(
            self.grid,
            coefficients=np.pad(self.grid.coefficients, [(0, 0), new]),
            roots=np.pad(self.grid.roots, [(0, 0), (0, 0), new]),
        )
        model = replace(self, adjustments=replace(self.adjustments, effects=effects), grid=grid)
        for _ in range(_MOST_ROUNDS):
            by_drift = model._doubted_evidence(model.observed(papers), has_scatter=True)
            grid = _extended_grid(self.grid, by_drift, unseen, papers)
            step = grid.mean_coefficients - model.grid.mean_coefficients
            model = replace(model, grid=grid)
            if np.abs(step).max() < _SHORTEST_STEP:
                break
        return model

    def left_out_for(self, papers: CountedPapers) -> dict[str, str]:
        """Return what these newcomers' papers are not adjusted for, and why."""
        left_out = dict(self.adjustments.left_out)
        titles = {one.title for one in self.adjustments.effects}
        for kind in self.adjustments.open_kinds:
            if titles & set([YEAR] if kind == YEAR else columns_of_kind(papers, kind)):
                left_out.pop(kind, None)
        lacks = {NOT_FOUND: "which the reference lacks"}
        return {name: lacks.get(why, why) for name, why in left_out.items() if name not in titles}

    def _doubted_evidence(
        self, observed: Observed, has_scatter: bool
    ) -> dict[DriftParameters, CareerEvidence]:
        """Return the evidence at the grid's drifts, with less weight where categories are unknown."""
        papers = observed.papers.counted
        doubt = _doubt_about_categories(
            self.adjustments.effects, self.grid, papers, observed.weights
        )
        doubted = {}
        for drift, (lasting, future) in self.evidence(
            observed, self.grid.drifts, has_scatter
        ).items():
            weights = lasting.weights / (1 + lasting.weights * doubt)
            doubted[drift] = CareerEvidence(replace(lasting, weights=weights), future)
        return doubted

    def _better_guesses(self, observed: Observed) -> Guesses:
        return observed.constant_q()


def unseen_effects(model: RankingModel, papers: CountedPapers) -> list[Unseen]:
    """Return the effects that these newcomers' papers need beside the model's."""
    adjustments = model.adjustments
    last_year = model.population.last_year
    unseen = []
    for known, places in zip(adjustments.effects, places_of(adjustments.effects), strict=True):
        if isinstance(known, PublicationYearEffects) and last_year is not None:
            later = np.unique(papers.years[papers.years > last_year]).astype(int).tolist()
            if later:
                # The last known year has all of the share, so that the later ones depart from it.
                shares = (1.0, *[0.0] * len(later))
                unseen.append(Unseen(PublicationYearEffects((last_year, *later), shares)))
        elif isinstance(known, CategoryEffects):
            others = _other_categories(known, papers)
            if others.names:
                variance = max(_variance_of(known, model.grid, places), _VARIANCE_OF_THE_UNKNOWN)
                unseen.append(Unseen(others, variance))

    new: list[Effects | None] = []
    for kind in adjustments.open_kinds:
        if kind == YEAR:
            new.append(PublicationYearEffects.of(papers, 1))
        else:
            new += [CategoryEffects.of(papers, name, 1) for name in columns_of_kind(papers, kind)]
    titles = [one.title for one in adjustments.effects]
    return unseen + [Unseen(one) for one in new if one and varies(one) and one.title not in titles]


def _extended_grid(
    grid: Grid,
    by_drift: Mapping[DriftParameters, CareerEvidence],
    unseen: Sequence[Unseen],
    papers: CountedPapers,
) -> Grid:
    """Add the posterior of the last coefficients, which are new, given those that the grid has.

    The values and each old covariate are regressed on the new ones. The newcomers get a mean of their
    own in that, so that only differences among them count.
    """
    from scipy.linalg import block_diag

    n_old = grid.coefficients.shape[1]
    # In this basis every new part has the variance of luck.
    basis = block_diag(
        *(Pooling.of([one.effects], papers).basis[1:, 1:] * one.variance**0.5 for one in unseen)
    )
    precisions = np.append(0.0, np.ones(basis.shape[1]))

    coefficients = []
    roots = []
    nodes = zip(grid.drifts, grid.ratios, grid.coefficients, grid.roots, strict=True)
    for drift, ratio, old, old_root in nodes:
        careers = by_drift[drift].lasting
        old_covariates, new_covariates = np.hsplit(careers.regressors[:, 1:], [n_old - 1])
        with_old, with_new = np.hsplit(basis.T @ careers.scatter[n_old:], [n_old])
        regressors = np.insert(new_covariates @ basis, 0, 1.0, axis=1)
        regression = Regression(careers.weights, regressors, with_new @ basis, precisions)
        solved = regression.at(ratio, precisions)
        products = regressors.T * solved.weights @ np.column_stack([careers.means, old_covariates])
        products[1:] += with_old

        new_root = solved.root[1:, 1:] @ basis.T
        slopes = new_root.T @ solved.root[1:] @ products
        coefficients.append(np.append(old, slopes[:, 0] - slopes[:, 1:] @ old[1:]))
        above = np.hstack([old_root, -old_root[:, 1:] @ slopes[:, 1:].T])
        roots.append(np.vstack([above, np.pad(new_root, [(0, 0), (n_old, 0)])]))
    return replace(grid, coefficients=np.array(coefficients), roots=np.array(roots))


def _doubt_about_categories(
    effects: Sequence[Effects], grid: Grid, papers: CountedPapers, weights: Floats
) -> Floats:
    """Return what empty categories, and those without an effect, add to the variance of each mean.

    Two people whose fields are unknown need not have the same one, so each one's error is their own.
    The result is (researchers,), in units of luck.
    """
    from scipy.sparse import csr_array

    totals = np.bincount(papers.owners, weights, papers.n_researchers)
    doubt = np.zeros(papers.n_researchers)
    by_title: dict[str, list[tuple[CategoryEffects, slice]]] = {}
    for one, places in zip(effects, places_of(effects), strict=True):
        if isinstance(one, CategoryEffects):
            by_title.setdefault(one.title, []).append((one, places))

    for title, its_effects in by_title.items():
        items = papers.items(title)
        variance = _variance_of(its_effects[0][0], grid, its_effects[0][1])
        has_effect = np.any([one.places(items.names) >= 0 for one, _ in its_effects], axis=0)
        variances = np.where(has_effect, 0.0, max(variance, _VARIANCE_OF_THE_UNKNOWN))
        variances[np.array(items.names, dtype=object) == MISSING] = variance
        if variances.any():
            owners = np.tile(papers.owners, len(items.codes))
            entries = ((items.shares * weights).ravel(), (owners, items.codes.ravel()))
            doubt += csr_array(entries, (len(doubt), len(variances))).power(2) @ variances
    return doubt / np.where(totals > 0, totals, 1) ** 2


def _other_categories(known: CategoryEffects, papers: CountedPapers) -> CategoryEffects:
    """Return the commonest of the papers' categories that have no effect yet."""
    items = papers.items(known.title)
    is_new = known.places(items.names) < 0
    commonest = np.argsort(-items.n_researchers, kind="stable")
    names = [items.names[code] for code in commonest[is_new[commonest]]]
    names = sorted([name for name in names if name != MISSING][:MOST_ITEMS_OF_LISTS])
    return CategoryEffects(known.title, tuple(names), (0.0,) * len(names))


def _variance_of(effects: CategoryEffects, grid: Grid, places: slice) -> float:
    """Return the expected variance of these effects among the fitted papers, in units of luck."""
    node = grid.weights.argmax()
    estimates = grid.coefficients[node, places] / np.sqrt(grid.luck[node])
    # The rows of the root add what is uncertain about the effects.
    return float((np.vstack([estimates, grid.roots[node][:, places]]) ** 2 @ effects.shares).sum())
