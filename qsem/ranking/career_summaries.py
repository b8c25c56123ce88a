"""What each researcher's papers say about their Q, in the form that a ranking needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

import numpy as np

from qsem.arrays import Floats
from qsem.data.careers import Careers
from qsem.engine.counts.families import FAMILIES
from qsem.engine.counts.integrals import CountCareers
from qsem.engine.drift.prediction import PredictedDrift
from qsem.engine.summaries import Summaries, work_set
from qsem.errors import DataError
from qsem.grouping import Owners
from qsem.model.design import paper_covariates
from qsem.model.families import check_counts
from qsem.model.terms import Term
from qsem.ranking.baselines import offsets

_LEAST_SHARE_OF_ROUGH = 0.1
_LEAST_VARIANCE_OF_Q = 0.1  # so that near the boundary the match is not at a single point


@dataclass(frozen=True, eq=False)
class CareerSummaries:
    """A researcher's mean is Q + covariates @ slopes + an error of variance luck / weight."""

    weights: Floats  # (researchers,)
    means: Floats  # (researchers,)
    covariates: Floats  # (researchers, x)
    predictors: Floats  # (researchers, 1 or 2) of Q: a constant, and log_n if it varies
    scatter: Floats  # (1 + x, 1 + x) of impact and the covariates, within researchers
    drift: PredictedDrift | None = None  # for a forecast, what is added to Q
    stretches: Floats | float = 1.0  # (researchers,) by which all this has been stretched

    @cached_property
    def regressors(self) -> Floats:
        """The predictors and then the covariates, with each researcher's together in memory."""
        return np.ascontiguousarray(np.hstack([self.predictors, self.covariates]))


@dataclass(frozen=True)
class CountEstimates:
    """A count family's estimates, around which each career's likelihood is taken to be normal."""

    family: Literal["poisson", "negative_binomial"]
    luck: float
    variance: float  # of Q, given the predictors
    coefficients: list[float]  # of the predictors, and then of the covariates
    luck_is_uncertain: bool = False  # then the first covariate's coefficient is a change in luck


def at_each_node(
    change: Callable[[CareerSummaries], CareerSummaries], by_node: Sequence[CareerSummaries]
) -> list[CareerSummaries]:
    """Return the changed summaries. Nodes that share their summaries still do so afterwards."""
    return list(map(cache(change), by_node))


def mean_by_researcher(values: Floats, careers: Careers) -> Floats:
    """Return each one's mean of these values (papers,) over their papers with a count, or else 0."""
    has_count = careers.papers["impact"].notna().to_numpy()
    by_researcher = Owners(careers.owners[has_count], len(careers.researchers))
    return by_researcher.sums(values[has_count]) / np.maximum(by_researcher.counts(), 1)


def summarise_careers(
    terms: tuple[Term, ...], mean_log_n: float | None, careers: Careers
) -> Summaries:
    """Sum each researcher's papers with a count. The one person covariate is the centred log_n."""
    impact = careers.papers["impact"].to_numpy()
    subtracted = offsets(terms, careers)
    if subtracted is not None:
        impact = impact - subtracted
    rows = np.flatnonzero(~np.isnan(impact))
    n_researchers = len(careers.researchers)
    covariates = paper_covariates(terms, careers, rows)
    papers = work_set(
        careers.owners[rows], n_researchers, np.arange(1), impact[rows, None], covariates
    )
    log_n = np.zeros((n_researchers, 0))
    if mean_log_n is not None:
        log_n = careers.researchers[["log_n"]].to_numpy(dtype=float) - mean_log_n
    return Summaries(1, len(papers.covariates), (papers,), np.zeros((n_researchers, 0)), log_n)


def career_summaries(
    terms: tuple[Term, ...],
    mean_log_n: float | None,
    count_estimates: CountEstimates | None,
    careers: Careers,
) -> CareerSummaries:
    """Return these researchers' summaries, under the log-normal family or under a count family."""
    summaries = summarise_careers(terms, mean_log_n, careers)
    if count_estimates is not None:
        check_counts(careers, count_estimates.family)
        return as_if_normal(summaries, count_estimates)
    (papers,) = summaries.sets
    return CareerSummaries(
        weights=papers.counts.astype(float),
        means=papers.means[:, 0],
        covariates=papers.means[:, 1:] * (papers.counts > 0)[:, None],
        predictors=predictors_of(summaries),
        scatter=papers.scatter,
    )


def predictors_of(summaries: Summaries) -> Floats:
    """Return the constant, and any centred log_n."""
    return np.column_stack([np.ones(summaries.n_researchers), summaries.person_covariates])


def as_if_normal(summaries: Summaries, estimates: CountEstimates) -> CareerSummaries:
    """Return the normal data, with a luck of 1, that say the same as these counts.

    They give each Q the same posterior mean and variance, and the slopes the same gradient and
    information.
    """
    papers = summaries.sets[0].papers
    predictors = predictors_of(summaries)
    of_q, coefficients = np.split(np.array(estimates.coefficients), [predictors.shape[1]])
    n_for_luck = int(estimates.luck_is_uncertain)
    slopes = coefficients[n_for_luck:]
    centres = np.zeros(0) if papers.covariates is None else papers.covariates.centres
    variance = max(estimates.variance, _LEAST_VARIANCE_OF_Q)

    size = summaries.n_researchers
    careers = CountCareers.of_logarithms(FAMILIES[estimates.family], papers)
    prior_means = predictors @ of_q - centres @ slopes
    try:
        integrals = careers.integrate(prior_means, np.full(size, variance), estimates.luck, slopes)
    except np.linalg.LinAlgError:
        raise DataError(
            "Some papers' covariates lie far outside the reference's. Check their units."
        ) from None

    precision = -integrals.prior_hessian[:, 0, 0]
    by_mean = integrals.by_prior[:, 0]
    divisor = np.where(precision > 0, precision, np.inf)
    shared = slice(1 - n_for_luck, None)  # the parameters that count as coefficients
    means = -integrals.cross_hessian[:, 0, shared] / divisor[:, None]
    between = means.T @ (means * precision[:, None])
    within: Floats = -integrals.shared_hessian[shared, shared] - between
    if estimates.luck_is_uncertain:
        within = _with_enough_information_on_luck(within, integrals.luck_information)
    crossed = integrals.by_shared[:, shared].sum(axis=0) - by_mean @ means + within @ coefficients
    covariates = means - np.append(np.zeros(n_for_luck), centres)
    return CareerSummaries(
        weights=precision / (1 - precision * variance),
        means=predictors @ of_q + by_mean / divisor + covariates @ coefficients,
        covariates=covariates,
        predictors=predictors,
        scatter=np.block([[0.0, crossed], [crossed[:, None], within]]),
    )


def _with_enough_information_on_luck(information: Floats, rough_value: float) -> Floats:
    """Away from its maximum, the likelihood need not be concave in luck, the first parameter."""
    crossed = information[0, 1:]
    explained = crossed @ np.linalg.lstsq(information[1:, 1:], crossed, rcond=1e-9)[0]
    information = information.copy()
    information[0, 0] = max(information[0, 0], explained + _LEAST_SHARE_OF_ROUGH * rough_value)
    return information
