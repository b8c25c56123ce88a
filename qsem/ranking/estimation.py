"""Fitting the ranking model to a fit's papers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qsem.data.careers import Careers
from qsem.data.dataset import PAPERS_IN_A_SAMPLE, Dataset
from qsem.engine.patterns import Patterns, patterns_of
from qsem.errors import ConvergenceError
from qsem.model.design import effects_of
from qsem.model.specification import LOGNORMAL
from qsem.model.terms import Term
from qsem.ranking.adjustments import (
    YEAR,
    Adjustments,
    adjustments_of,
    last_known_year,
    unvaried_kinds,
)
from qsem.ranking.career_summaries import CountEstimates, as_if_normal, summarise_careers
from qsem.ranking.constant import with_years_not_centred
from qsem.ranking.grid import Marginal, Mode, RegressionData, grid_of
from qsem.ranking.model import RankingModel
from qsem.ranking.pooling import FLAT, UNIT, pooling_of
from qsem.ranking.sharing import Discounts, sharing_of
from qsem.ranking.stretching import has_a_floor
from qsem.ranking.usual import corrected
from qsem.results.analysis import Analysis
from qsem.threads import one_thread

# In the log-likelihood. Years without effects reach it about one time in 20.
_LEAST_GAIN_OF_YEARS = 1.0
_MOST_STEPS = 60
_LONGEST_STEP = 1.0
_SHORTEST_STEP = 3e-3
_LEAST_LUCK = 1e-3


class _Fitted(NamedTuple):
    marginal: Marginal
    mode: Mode
    count_estimates: CountEstimates | None = None


class Companion(NamedTuple):
    """A fit's companion with a constant Q, before any grid is placed."""

    parts: dict[str, Any]  # all that a `RankingModel` has, but its grid
    dataset: Dataset  # which has the columns that are adjusted for
    marginal: Marginal
    mode: Mode
    discounts: Discounts
    correct: Callable[[Careers], Careers]  # which gives careers the impact that was fitted


@one_thread()
def ranking_model_of(analysis: Analysis, names: Sequence[str]) -> tuple[RankingModel, Dataset]:
    """Work out the posterior of the fit's companion, which is also adjusted for these columns.

    Return too the data set that has those columns.
    """
    companion = fit_companion(analysis, names, analysis.model.family)
    model = RankingModel(**companion.parts, grid=grid_of(companion.marginal, companion.mode))
    return with_years_not_centred(model), companion.dataset


def fit_companion(analysis: Analysis, names: Sequence[str], family: str) -> Companion:
    """Decide on the adjustments, and find the mode of the companion in that family."""
    adjustments = adjustments_of(analysis, names, family)
    dataset = adjustments.dataset
    mean_log_n = None
    var_log_n = 0.0
    if analysis.model.has_productivity:
        mean_log_n, mean_square = dataset.chunks.total(_sums_of_log_n) / dataset.n_researchers
        var_log_n = max(mean_square - mean_log_n**2, 0.0)

    discounts = _discounts(dataset)
    fit = partial(_fit, family, mean_log_n, discounts)
    fitted = fit(adjustments)
    if adjustments.years_are_in_doubt and not _years_differ(fitted):
        adjustments = adjustments.without_years()
        fitted = fit(adjustments)

    has_typical_rate = family == LOGNORMAL and bool(fitted.mode.coefficients[0] > 0)
    is_stretched = bool(names) and has_typical_rate and has_a_floor(dataset)
    correct: Callable[[Careers], Careers] = _as_they_are
    if is_stretched and len(adjustments.terms) > 1:
        # The corrections follow from the effects and bear on them in turn. One more fit settles that.
        correct = partial(corrected, adjustments.terms, fitted.mode.coefficients)
        corrected_dataset = replace(dataset, chunks=dataset.chunks.then(correct))
        fitted = fit(replace(adjustments, dataset=corrected_dataset))

    pooled_ratios: dict[str, float] = {}
    for title, variance in zip(fitted.marginal.pooling.titles, fitted.mode.variances, strict=True):
        pooled_ratios[title] = pooled_ratios.get(title, 0.0) + float(variance)
    parts = {
        "terms": adjustments.terms,
        "mean_log_n": None if mean_log_n is None else float(mean_log_n),
        "count_estimates": fitted.count_estimates,
        "data": analysis.described_data(),
        "is_simulated": dataset.is_simulated,
        "window": dataset.origin.window,
        "database": dataset.origin.database,
        "var_log_n": float(var_log_n),
        "pooled_ratios": pooled_ratios,
        "left_out": adjustments.left_out,
        "is_stretched": is_stretched,
        "unvaried": unvaried_kinds(dataset, names),
        "last_known_year": last_known_year(analysis, names),
    }
    return Companion(parts, dataset, fitted.marginal, fitted.mode, discounts, correct)


def _as_they_are(careers: Careers) -> Careers:
    return careers


def _years_differ(fitted: _Fitted) -> bool:
    return fitted.marginal.gain_from(YEAR, fitted.mode) >= _LEAST_GAIN_OF_YEARS


def _sums_of_log_n(careers: Careers) -> Any:
    log_n = careers.researchers["log_n"].to_numpy()
    return np.array([log_n.sum(), log_n @ log_n])


def _discounts(dataset: Dataset) -> Discounts:
    """Past a million papers the variances are so well known that sharing makes no difference."""
    if dataset.n_papers > PAPERS_IN_A_SAMPLE or not dataset.has_shared_papers:
        return Discounts()
    sharing = sharing_of(dataset.careers())
    return Discounts() if sharing is None else sharing.discounts


def _fit(
    family: str,
    mean_log_n: float | None,
    discounts: Discounts,
    adjustments: Adjustments,
) -> _Fitted:
    terms = adjustments.terms
    if family != LOGNORMAL:
        return _fit_counts(family, mean_log_n, discounts, terms, adjustments.dataset.careers())
    patterns = adjustments.dataset.chunks.total(partial(_patterns, terms, mean_log_n))
    n_predictors = 1 if mean_log_n is None else 2
    pooling = pooling_of([FLAT] * n_predictors, terms)
    marginal = Marginal(RegressionData.of_patterns(patterns), pooling, discounts)
    return _Fitted(marginal, marginal.mode())


@one_thread()
def _patterns(terms: tuple[Term, ...], mean_log_n: float | None, careers: Careers) -> Patterns:
    return patterns_of(summarise_careers(terms, mean_log_n, careers))


def _fit_counts(
    family: Any,
    mean_log_n: float | None,
    discounts: Discounts,
    terms: tuple[Term, ...],
    careers: Careers,
) -> _Fitted:
    """Take Newton steps. Each replaces the counts by normal data that say the same at the estimates.

    The coefficient after those of the predictors is the step in luck.
    """
    summaries = summarise_careers(terms, mean_log_n, careers)
    n_predictors = 1 if mean_log_n is None else 2
    pooling = pooling_of([FLAT] * n_predictors + [UNIT], terms)
    coefficients = np.zeros(n_predictors + 1 + len(effects_of(terms)))
    coefficients[0] = np.log(max(np.expm1(careers.papers["impact"].mean()), 0.01))
    estimates = CountEstimates(family, 0.5, 0.5, coefficients.tolist(), luck_is_uncertain=True)

    mode = None
    luck_is_at_its_bound = False
    for _ in range(_MOST_STEPS):
        # A wide prior keeps the step in luck finite where the counts say little about it.
        scales = np.ones(len(coefficients))
        scales[n_predictors] = 0.0 if luck_is_at_its_bound else 1 + 2 * estimates.luck
        data = RegressionData.of_summaries(as_if_normal(summaries, estimates), n_papers=None)
        marginal = Marginal(data, pooling.scaled(scales), discounts)
        mode = marginal.mode(mode)

        step = mode.coefficients - coefficients
        change_of_ratio = abs(np.log(mode.ratio / estimates.variance))
        length = max(np.abs(step / np.maximum(scales, 1)).max(), change_of_ratio / 10)
        if length < _SHORTEST_STEP:
            return _Fitted(marginal, mode, estimates)

        step *= min(1.0, _LONGEST_STEP / length)
        luck = max(estimates.luck + float(step[n_predictors]), estimates.luck / 3, _LEAST_LUCK)
        luck_is_at_its_bound = luck == estimates.luck == _LEAST_LUCK
        coefficients = coefficients + step
        coefficients[n_predictors] = 0.0
        estimates = replace(
            estimates, luck=luck, variance=mode.ratio, coefficients=coefficients.tolist()
        )
    raise ConvergenceError(
        f"The ranking's model of the {family} family did not converge. Use the default family."
    )
