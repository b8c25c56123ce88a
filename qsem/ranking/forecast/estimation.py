"""Fitting the forecast model to a fit's papers, or to a sample of a million of them."""

from collections.abc import Sequence
from statistics import NormalDist

from qsem.data.dataset import Dataset
from qsem.model.career_time import check_has_years, last_regular_year, latest_year
from qsem.model.specification import LOGNORMAL
from qsem.ranking.constant import with_years_not_centred
from qsem.ranking.estimation import fit_companion
from qsem.ranking.forecast.grid import drift_grid_of
from qsem.ranking.forecast.model import ForecastModel, curve_places
from qsem.ranking.forecast.paper_counts import PaperRates
from qsem.ranking.forecast.summaries import DriftingCareers
from qsem.results.analysis import Analysis
from qsem.threads import one_thread

_Z_OF_A_HIT = NormalDist().inv_cdf(0.9)


@one_thread()
def forecast_model_of(analysis: Analysis, names: Sequence[str]) -> tuple[ForecastModel, Dataset]:
    """Add drift to the companion that a ranking with these adjustments has.

    Return too the data set that has those columns.
    """
    check_has_years(analysis.dataset.has_years(), "A forecast")
    companion = fit_companion(analysis, names, LOGNORMAL)
    dataset = companion.dataset
    sample = dataset.sample()
    last_year = last_regular_year(dataset)
    careers = DriftingCareers.of(
        companion.parts["terms"],
        companion.parts["mean_log_n"],
        companion.correct(sample),
        last_year,
    )
    grid = drift_grid_of(careers, companion.marginal.pooling, companion.mode, companion.discounts)

    # The threshold is that of a normal distribution, as the chances are, so that they average 10%.
    slopes = grid.mean_coefficients[careers.predictors.shape[1] :]
    if analysis.model.specification.career_curve:  # the curve is a part of Q, not an adjustment
        slopes[curve_places(companion.parts["terms"])] = 0.0
    impact = careers.adjusted_impact(slopes)
    model = ForecastModel(
        **companion.parts,
        grid=grid,
        last_year=last_year,
        latest_year=latest_year(dataset),
        hit_threshold=float(impact.mean() + _Z_OF_A_HIT * impact.std()),
        paper_rates=PaperRates.of(sample, last_year),
        is_drift_assumed=not careers.papers.can_show_drift,
        curve_years=analysis.model.longest_career,
    )
    return with_years_not_centred(model), dataset
