"""The forecast model: a ranking model whose Q is the mean of some years to come."""

from dataclasses import dataclass, field, replace

import numpy as np

from qsem.arrays import Floats
from qsem.data.careers import Careers, years_of
from qsem.data.dataset import Dataset
from qsem.engine.drift.prediction import Future, PredictedDrift, future_drift, mean_correlation
from qsem.engine.drift.weighing import Weighing
from qsem.errors import counted, listing
from qsem.model.career_time import CURVE_COLUMNS, check_has_years, first_years, last_regular_year
from qsem.model.design import curve_effects, effects_of
from qsem.model.terms import Term
from qsem.ranking.career_summaries import CareerSummaries, at_each_node
from qsem.ranking.forecast.grid import DriftGrid
from qsem.ranking.forecast.outlook import outlook_columns
from qsem.ranking.forecast.paper_counts import PaperCounts, PaperRates, output_of
from qsem.ranking.forecast.request import Request
from qsem.ranking.forecast.summaries import DriftingCareers
from qsem.ranking.model import RankingModel
from qsem.ranking.posterior import JointPosterior
from qsem.ranking.table import Outlook
from qsem.ranking.unseen import Unseen

CURVE_NOTE = "The forecast includes the career curve, at the stage that each one will be in."
ASSUMED_NOTE = (
    "The fitted careers span too few years to show how Q drifts, so that part of the forecast is only "
    "assumed."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class ForecastModel(RankingModel):
    """It is log-normal whatever the fit's family is."""

    grid: DriftGrid
    last_year: int  # of the fitted papers, without strays
    latest_year: int  # with them
    hit_threshold: float  # the adjusted impact that a tenth of the papers exceed
    paper_rates: PaperRates
    is_drift_assumed: bool  # because the careers are too short to show it
    curve_years: float  # for how many years of a career any curve is known, and 0 without one
    request: Request = field(default_factory=Request)  # the one part that is not saved

    @property
    def adjusted_for(self) -> list[str]:
        """The names of the terms. A career curve is no adjustment, but a part of the forecast."""
        curve = CURVE_COLUMNS if self.curve_years else ()
        return [name for name in super().adjusted_for if name not in curve]

    def _summaries(self, unseen: Unseen, careers: Careers) -> list[CareerSummaries]:
        years = self._years(careers)
        terms = self.terms + unseen.terms
        drifting = DriftingCareers.of(terms, self.mean_log_n, careers, years.start - 1)

        def drift_of(weighing: Weighing) -> PredictedDrift:
            return future_drift(weighing, Future.of_years(weighing, years))

        return self.grid.summaries(drifting, drift_of, has_scatter=bool(unseen.terms))

    def _with_course(
        self, by_node: list[CareerSummaries], unseen: Unseen, careers: Careers
    ) -> list[CareerSummaries]:
        if not self.curve_years:
            return by_node
        terms = self.terms + unseen.terms
        curve = np.zeros((len(careers.researchers), 1 + len(effects_of(terms))))
        curve[:, 1 + np.array(curve_places(terms))] = self._curve_columns(
            careers, self._years(careers)
        )

        def with_curve(summaries: CareerSummaries) -> CareerSummaries:
            drift = summaries.drift
            assert drift is not None
            # The effects of a covariate's column are taken out, so the curve is added with a minus.
            return replace(summaries, drift=drift._replace(estimates=drift.estimates - curve))

        return at_each_node(with_curve, by_node)

    def _curve_columns(self, careers: Careers, years: range) -> Floats:
        """Return each researcher's mean career time in these years, and its square, both centred."""
        times = np.minimum(np.array(years) - first_years(careers)[:, None], self.curve_years)
        means = np.column_stack([times.mean(axis=1), (times**2).mean(axis=1)])
        return np.nan_to_num(means - [effect.centre for effect in curve_effects(self.terms)])

    def _outlook(self, careers: Careers, posterior: JointPosterior) -> Outlook:
        grid = self.grid
        years = self._years(careers)
        given = self.request.papers_of(careers)
        if given is None:
            counts = self._paper_counts(careers, years)
        else:
            counts = PaperCounts(given, np.zeros(len(given)))

        # A paper departs from the mean Q of these years by its luck, and by the drift of its year.
        correlations = np.array(
            [mean_correlation(value, len(years)) for value in grid.persistences]
        )
        paper_variances = grid.luck * (1 + grid.drift_ratios * (1 - correlations))
        columns = outlook_columns(
            posterior.mixture, paper_variances, counts, self.hit_threshold, given is not None
        )
        return Outlook(years, columns, self._notes(careers, years))

    def _years(self, careers: Careers) -> range:
        """Return the years after the last, of the fit or of newcomers who have later papers."""
        last_year = self.last_year
        if (years_of(careers) > self.latest_year).any():
            last_year = last_regular_year(Dataset.of(careers))
        last_year = max(last_year, self.last_year)
        return range(last_year + 1, last_year + 1 + self.request.years)

    def _paper_counts(self, careers: Careers, years: range) -> PaperCounts:
        output = output_of(careers, self.last_year, self.paper_rates.seen_shares)
        if years.start > self.last_year + 1:
            # A few newcomers cannot show how much of their last year is seen, so it is left out.
            output = output_of(careers, years.start - 2, ())
        return self.paper_rates.counts(output, len(years))

    def _notes(self, careers: Careers, years: range) -> tuple[str, ...]:
        last_year = years.start - 1
        source = f"from each one's rate up to {last_year}, shrunk toward the typical rate"
        notes = [
            "Q drifts, so recent papers count most in this forecast. A hit is a paper in the "
            "population's top 10%. The number of papers to come is "
            f"{source if self.request.papers is None else 'as given'}."
        ]
        if self.curve_years:
            notes.append(CURVE_NOTE)
        if self.is_drift_assumed:
            notes.append(ASSUMED_NOTE)
        n_strays = int((years_of(careers) > last_year).sum())
        if n_strays:
            notes.append(
                f"The data are taken to end in {last_year}, since they have only "
                f"{counted(n_strays, 'paper')} after it."
            )
        n_undated = np.bincount(careers.owners, np.isnan(years_of(careers)))
        undated = careers.researchers.index[2 * n_undated > careers.researchers["n_papers"]]
        if len(undated):
            notes.append(f"Most papers of {listing(undated)} have no year, so few count as recent.")
        return tuple(notes)

    def _check_newcomers(self, careers: Careers, counts_to_date: bool) -> None:
        check_has_years(not np.isnan(years_of(careers)).all(), "A forecast")
        super()._check_newcomers(careers, counts_to_date)


def curve_places(terms: tuple[Term, ...]) -> list[int]:
    """Return the places of the curve's two effects among all."""
    return [effects_of(terms).index(effect) for effect in curve_effects(terms)]
