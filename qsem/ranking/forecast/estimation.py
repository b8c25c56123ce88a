"""Fitting the forecast's model: the ranking's, with drift added to Q."""

from functools import partial
from statistics import NormalDist

import numpy as np

from qsem.ranking.estimation import Estimate
from qsem.ranking.evidence import settled
from qsem.ranking.forecast.grid import START, DriftPosterior
from qsem.ranking.forecast.model import ForecastModel
from qsem.ranking.forecast.paper_counts import PaperRates
from qsem.ranking.forecast.summaries import drifting, drifting_q
from qsem.ranking.likelihoods import Counts
from qsem.ranking.model import RankingModel

_Z_OF_A_HIT = NormalDist().inv_cdf(0.9)


def forecast_model_of(constant: RankingModel, last: Estimate, curve_years: float) -> ForecastModel:
    """Go on from the last round of a constant Q's fit."""
    observed = last.observed
    adjusted = drifting(observed, observed.adjusted_rows)
    first = DriftPosterior(adjusted, observed.luck_count, last.discounts)
    mode, _ = first.rough(START)

    # Drift changes luck and the guesses of Q, and with them what the uncited papers count as.
    drift, node = first.at(mode)
    parameters = observed.parameters._replace(luck=node.luck, ratio=node.ratio)
    observed = settled(observed.papers, parameters, partial(drifting_q, drift=drift))
    adjusted = drifting(observed, observed.adjusted_rows)
    second = DriftPosterior(adjusted, observed.luck_count, last.discounts)
    grid = second.grid(
        mode, drifting(observed, observed.rows), last.marginal.pooling, last.variances_at
    )

    papers = observed.papers.counted
    assert papers.last_year is not None and not isinstance(constant.family, Counts)
    # The productive may have a higher Q, so a hit is measured from the mean of the papers.
    mean = np.average(observed.guesses.means, weights=papers.shares)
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
