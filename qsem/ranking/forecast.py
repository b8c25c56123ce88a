"""The forecast: a ranking's model with drift, whose Q is the mean of some years to come.

At each variance and half-life of drift, the careers give evidence as they do for a constant Q, and a
`Level` takes it from there. The nodes are those of Gauss-Hermite quadrature for the logarithms of these
two, and of the variance of people's own Q.

Both standard deviations have half-normal priors, with that of luck as their scale. The half-life has
a log-normal prior, which matters only in small samples.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from statistics import NormalDist

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data.careers import Careers, labels_of, years_of
from qsem.engine.quadrature import normal_approximation
from qsem.engine.within.drift import (
    DriftPapers,
    Future,
    Weighing,
    future_drift,
    mean_correlation,
    q_of_cells,
    variances_of_cells,
)
from qsem.engine.within.evidence import Evidence
from qsem.errors import counted, listing
from qsem.grouping import Owners
from qsem.model.career_time import CURVE_COLUMNS, first_years
from qsem.notes import Note, NoteKind
from qsem.ranking.model.effects import TermEffects, places_of
from qsem.ranking.model.families import ExactCounts, Guesses, Logarithms, Rounded
from qsem.ranking.model.fitting import (
    Conditions,
    DriftParameters,
    Grid,
    GridNode,
    LastRound,
    Level,
    WeightedModel,
    grid_of,
    hermite_mixture,
    log_prior,
)
from qsem.ranking.model.observations import Observed, settled
from qsem.ranking.model.papers import CountedPapers
from qsem.ranking.model.posterior import CareerEvidence, JointPosterior
from qsem.ranking.model.scoring import RankingModel
from qsem.ranking.papers_to_come import (
    Outlook,
    PaperCounts,
    PaperRates,
    Request,
    outlook_columns,
    recent_papers,
)

# With 95% of the prior between 0.8 and 43 years. Real careers have shown 5 to 13.
_TYPICAL_HALF_LIFE = 6.0
_LOG_DEVIATION_OF_HALF_LIFE = 1.0

_N_POINTS_OF_DRIFT = 3  # for its variance, and again for its half-life
_LEAST_WEIGHT = 1e-3
_START = np.log([0.15, _TYPICAL_HALF_LIFE, 0.15])

_CURVE_NOTE = Note(
    "The forecast includes the career curve, at the stage that each one will be in.",
    NoteKind.CAREER_CURVE,
)
_ASSUMED_NOTE = (
    "The fitted careers span too few years to show how people change, so that part of the forecast "
    "is only assumed."
)

_Z_OF_A_HIT = NormalDist().inv_cdf(0.9)


def _drifting_q(observed: Observed, drift: DriftParameters) -> Guesses:
    """Return the likeliest Q in each cell, and then that of each researcher's undated papers."""
    papers = observed.adjusted_drifting
    cells = papers.cells
    parameters = observed.parameters
    q = q_of_cells(Weighing(papers, *drift), parameters.coefficients[0], parameters.ratio)
    # A paper without a year has the mean of its author's others, or else their one empty cell.
    means = np.append(q, np.where(cells.n_papers > 0, cells.means(q), q[cells.starts]))
    return Guesses(means, None, observed.papers.counted.groups_in_time)


@dataclass(frozen=True)
class DriftGrid(Grid):
    """Its `ratios` are those of the lasting part of Q."""

    drift_ratios: Floats  # (nodes,) the variance of drift / luck
    persistences: Floats  # (nodes,)
    correlations: Floats  # (nodes,) the `correlation` of a `Weighing`, in the fitted careers

    @property
    def drifts(self) -> list[DriftParameters]:
        """The drift of each node."""
        return list(map(DriftParameters, self.drift_ratios, self.persistences, self.correlations))

    @property
    def mean_drift(self) -> DriftParameters:
        """The posterior means of the parameters of drift."""
        return DriftParameters(*self.weights @ np.array(self.drifts))

    @classmethod
    def of(cls, nodes: list[GridNode]) -> "DriftGrid":
        """Return the grid of those nodes that matter."""
        grid, kept = grid_of(nodes, _LEAST_WEIGHT)
        ratios, persistences, correlations = np.transpose([node.conditions.drift for node in kept])
        return cls(
            **vars(grid), drift_ratios=ratios, persistences=persistences, correlations=correlations
        )


class IndependentPeople(Level):
    """Researchers who have nothing in common but the parameters."""

    n_points = 4

    def __init__(self, careers: Evidence, conditions: Conditions) -> None:
        self._model = WeightedModel(careers, conditions)
        self._conditions = conditions

    def mode_at(self, log_ratio: Floats) -> GridNode:
        """The pooled effects take the variances that they have for a constant Q of this size."""
        ratio = float(np.exp(log_ratio[0]))
        return self._model.at(ratio, self._conditions.variances_at(ratio)).scaled(log_prior(ratio))


MakeLevel = Callable[[Evidence, Conditions], Level]


def drift_nodes(
    make_level: MakeLevel,
    papers: DriftPapers,
    adjusted: DriftPapers,
    conditions: Conditions,
    start: Floats = _START,
) -> list[GridNode]:
    """Return the posterior's nodes. They are placed by the same papers less their effects."""
    mode, covariance, _ = _rough_posterior(make_level, adjusted, conditions, start)

    def nodes_at(logs: Floats) -> list[GridNode]:
        return _level_under_drift(make_level, papers, conditions, *logs).nodes(mode[2:])

    return hermite_mixture(nodes_at, mode[:2], covariance[:2, :2], _N_POINTS_OF_DRIFT)


def _rough_posterior(
    make_level: MakeLevel, adjusted: DriftPapers, conditions: Conditions, start: Floats
) -> tuple[Floats, Floats, Callable[[Floats], GridNode]]:
    """Return the mode and covariance of the three logarithms, and the function that gives their node.

    The papers' effects have been taken out, which makes the search much quicker.
    """
    without_effects = Conditions(conditions.luck_count, conditions.discounts)
    # The differences around a place come back to its drift after two others.
    level_at = lru_cache(maxsize=3)(
        partial(_level_under_drift, make_level, adjusted, without_effects)
    )

    def node_at(logs: Floats) -> GridNode:
        return level_at(*logs[:2]).mode_at(logs[2:])

    return *normal_approximation(lambda logs: node_at(logs).log_density, start), node_at


def _level_under_drift(
    make_level: MakeLevel,
    papers: DriftPapers,
    conditions: Conditions,
    log_variance: float,
    log_half_life: float,
) -> Level:
    ratio = float(np.exp(log_variance))
    persistence = float(0.5 ** np.exp(-log_half_life))
    weighing = Weighing(papers, ratio, persistence)
    drift = DriftParameters(ratio, persistence, float(weighing.correlation(persistence)))
    z = (log_half_life - np.log(_TYPICAL_HALF_LIFE)) / _LOG_DEVIATION_OF_HALF_LIFE
    log_determinant = conditions.discounts.within * weighing.log_determinants.sum()
    log_factor = log_prior(ratio) - (z**2 + log_determinant) / 2
    return make_level(weighing.evidence(), conditions._replace(drift=drift, log_factor=log_factor))


@dataclass(frozen=True, eq=False, kw_only=True)
class ForecastModel(RankingModel):
    """Its Q is the mean of the years that are asked for."""

    family: Rounded | Logarithms
    grid: DriftGrid
    hit_threshold: float  # the Q + luck that a tenth of the papers exceed
    paper_rates: PaperRates
    is_drift_assumed: bool  # because the careers are too short to show it
    curve_years: float  # for how many years of a career any curve is known, and 0 without one
    request: Request = field(default_factory=Request)  # the one part that is not saved

    @property
    def adjusted_for(self) -> list[str]:
        """The names of the columns. A career curve is no adjustment, but a part of the forecast."""
        curve = CURVE_COLUMNS if self.curve_years else ()
        return [name for name in super().adjusted_for if name not in curve]

    def trajectories(
        self, observed: Observed, people: Ints | slice = slice(None), has_curve: bool = True
    ) -> pd.DataFrame:
        """Return the columns owner, year, q and se, for each year of these people's careers.

        The parameters are taken as known, but for those of a career curve.
        """
        counted = observed.papers.counted
        rows = Owners(counted.owners, counted.n_researchers).rows_of(people)
        cells = counted.cells_of(rows, every_year=True)
        adjusted = observed.adjusted_rows.only(rows)
        papers = DriftPapers.in_cells(adjusted, cells, counted.is_dated[rows])
        parameters = observed.parameters
        weighing = Weighing(papers, *self.grid.mean_drift)
        q = q_of_cells(weighing, parameters.coefficients[0], parameters.ratio)
        variances = variances_of_cells(weighing, parameters.ratio)
        if has_curve and self.curve_years:
            curve = self.curve_columns(counted.careers, cells.owners, cells.years.astype(float))
            q += curve @ parameters.coefficients
            root = self.grid.roots[self.grid.weights.argmax()]
            variances += (curve @ (root.T @ root) * curve).sum(axis=1)
        errors = np.sqrt(parameters.luck * variances)
        table = pd.DataFrame({"owner": cells.owners, "year": cells.years, "q": q, "se": errors})
        return table[cells.spread(cells.n_papers) > 0].reset_index(drop=True)

    def curve_columns(self, careers: Careers, owners: Ints, years: Floats) -> Floats:
        """Return the columns (years, coefficients) of any career curve, in these people's years."""
        effects = self.adjustments.effects
        columns = np.zeros((len(years), self.grid.coefficients.shape[1]))
        times = years - first_years(careers)[owners]
        for one, places in zip(effects, places_of(effects), strict=True):
            if self.curve_years and isinstance(one, TermEffects) and one.title in CURVE_COLUMNS:
                powers = times ** (1 + CURVE_COLUMNS.index(one.title))
                columns[:, places.start] = np.nan_to_num(powers - one.term.effects[0].centre)
        return columns

    def _better_guesses(self, observed: Observed) -> Guesses:
        return _drifting_q(observed, self.grid.mean_drift)

    def evidence(
        self, observed: Observed, drifts: Iterable[DriftParameters], has_scatter: bool = False
    ) -> dict[DriftParameters, CareerEvidence]:
        """Return what the careers say under each of these drifts, also of the years to come."""
        papers = observed.papers.counted
        years = self.years(papers)
        curve: Floats | float = 0.0
        if self.curve_years:
            everyone = np.arange(papers.n_researchers)
            for year in years:
                in_year = np.minimum(year, first_years(papers.careers) + self.curve_years)
                curve += self.curve_columns(papers.careers, everyone, in_year) / len(years)

        rows = observed.drifting
        by_drift = {}
        for drift in set(drifts):
            weighing = Weighing(rows, *drift)
            future = future_drift(weighing, Future.for_years(weighing, years))
            # The effects of a covariate's column are taken out, so the curve is added with a minus.
            future = future._replace(estimates=future.estimates - curve)
            by_drift[drift] = CareerEvidence(weighing.evidence(has_scatter), future)
        return by_drift

    def outlook(self, papers: CountedPapers, posterior: JointPosterior) -> Outlook:
        """Return the years, the papers to come and the notes of this forecast."""
        careers = papers.careers
        years = self.years(papers)
        n_papers = self.request.papers_of(careers)
        if n_papers is None:
            counts = self._paper_counts(careers, years)
        else:
            counts = PaperCounts(n_papers, np.zeros(len(n_papers)))
        # A paper departs from the mean Q of these years by its luck, and by the drift of its year.
        grid = self.grid
        correlations = np.array([mean_correlation(one, len(years)) for one in grid.persistences])
        variance = grid.weights @ (grid.luck * (1 + grid.drift_ratios * (1 - correlations)))
        columns = outlook_columns(
            posterior, variance, self.family, self.hit_threshold, counts, n_papers is not None
        )
        source = f"from each one's rate up to {years.start - 1}, shrunk toward the typical rate"
        method = Note(
            "Q drifts, so recent papers count most in this forecast. A hit is a paper in the "
            "population's top 10%. The number of papers to come is "
            f"{source if n_papers is None else 'as given'}.",
            NoteKind.METHOD,
        )
        return Outlook(years, columns, (method, *self.notes(papers)))

    def years(self, papers: CountedPapers) -> range:
        """Return the years after the last, of the fit or of newcomers who have later papers."""
        assert papers.last_year is not None
        return range(papers.last_year + 1, papers.last_year + 1 + self.request.years)

    def _paper_counts(self, careers: Careers, years: range) -> PaperCounts:
        if years.start - 1 == self.population.last_year:
            output = recent_papers(careers, years.start - 1, self.paper_rates.seen_shares)
        else:
            # A few newcomers cannot show how much of their last year is seen, so it is left out.
            output = recent_papers(careers, years.start - 2, ())
        return self.paper_rates.counts(output, len(years))

    def notes(self, papers: CountedPapers) -> tuple[str, ...]:
        """Return what any forecast from these papers must say."""
        careers = papers.careers
        last_year = self.years(papers).start - 1
        notes: list[str] = []
        if self.curve_years:
            notes.append(_CURVE_NOTE)
        if self.is_drift_assumed:
            notes.append(_ASSUMED_NOTE)
        n_strays = int((years_of(careers) > last_year).sum())
        if n_strays:
            notes.append(
                f"The data are taken to end in {last_year}, since they have only "
                f"{counted(n_strays, 'paper')} after it: too few, or too few with a count."
            )
        n_undated = np.bincount(careers.owners, np.isnan(years_of(careers)))
        undated = labels_of(careers.researchers[2 * n_undated > careers.researchers["n_papers"]])
        if undated:
            notes.append(f"Most papers of {listing(undated)} have no year, so few count as recent.")
        return tuple(notes)


def forecast_model_of(constant: RankingModel, last: LastRound, curve_years: float) -> ForecastModel:
    """Go on from the last round of a constant Q's fit."""
    observed, conditions = last
    mode, _, node_at = _rough_posterior(
        IndependentPeople, observed.adjusted_drifting, conditions, _START
    )

    # Drift changes luck and the guesses of Q, and with them what the uncited papers count as.
    node = node_at(mode)
    parameters = observed.parameters._replace(luck=node.luck, ratio=node.ratio)
    better_guesses = partial(_drifting_q, drift=node.conditions.drift)
    start = better_guesses(replace(observed, parameters=parameters))
    observed = settled(observed.papers, parameters, better_guesses, start)
    adjusted = observed.adjusted_drifting
    conditions = conditions._replace(luck_count=observed.luck_count)
    grid = DriftGrid.of(
        drift_nodes(IndependentPeople, observed.drifting, adjusted, conditions, mode)
    )

    papers = observed.papers.counted
    assert papers.last_year is not None and not isinstance(constant.family, ExactCounts)
    # The productive may have a higher Q, so a hit is measured from the mean of the papers.
    mean = np.average(observed.guesses.paper_means, weights=papers.shares)
    variance = grid.weights @ (grid.luck * (1 + grid.drift_ratios + grid.ratios))
    return ForecastModel(
        population=constant.population,
        family=constant.family,
        adjustments=constant.adjustments,
        grid=grid,
        hit_threshold=float(mean + _Z_OF_A_HIT * np.sqrt(variance)),
        paper_rates=PaperRates.of(papers.careers, papers.last_year),
        is_drift_assumed=not adjusted.can_show_drift,
        curve_years=curve_years,
    )
