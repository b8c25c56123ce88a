"""Each career's likelihood of counts, integrated over Q by adaptive Gauss-Hermite quadrature.

A paper's linear predictor is Q + design @ slopes, and Q has a normal prior. A career's likelihood
is the integral over Q of

    exp(sum over papers of f) * Normal(Q | mean, variance),

where f is a paper's log-probability. The names f, g and h are those of
`qsem.engine.within.count_families`. The nodes are centred on the posterior mode of Q and scaled by its
posterior standard deviation. Q is written as a shift from the prior's mean.

The likelihood depends on the researcher's prior (its mean, then its variance) and on the shared
parameters (luck, then the slopes). The scores are the derivatives of the log integrand by these.
By Fisher's identity, the gradient is the posterior mean of the scores. By Louis's identity, the
Hessian is their posterior covariance plus the posterior mean of the second derivatives.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qsem.arrays import Floats, Ints
from qsem.engine.within.count_families import FAMILIES, HIGHEST, LOWEST, Family, ProbabilityTable
from qsem.engine.within.evidence import Evidence, Normal
from qsem.engine.within.papers import CovariateMatrix, PaperRows
from qsem.grouping import stable_order

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

# A batch holds about this many papers, or this many scores of slopes, whichever comes first.
_BATCH_PAPERS = 5_000
_BATCH_SCORES = 100_000

# Pairs of a posterior standard deviation and the number of nodes that is enough up to it.
# The wider a posterior is, the less normal it is.
NODES_UP_TO_DEVIATION = ((0.2, 7), (0.3, 11), (0.42, 21), (0.6, 41), (np.inf, 81))
# These err by about 1e-5 a paper, which is enough to compare the families on many papers.
_ROUGH_NODES = ((0.25, 3), (0.42, 5), (0.6, 11), (np.inf, 21))
_LONGEST_STEP = 2.0
_MOST_NEWTON_STEPS = 80
_MODE_TOLERANCE = 0.03  # in posterior standard deviations
# Below this share of the papers' error variance, the prior's derivatives would be rounding errors.
_LEAST_VARIANCE = 1e-4


@dataclass(frozen=True)
class CareerBatch:
    """Some researchers and all their papers.

    Careers of similar length need similar numbers of quadrature nodes, so they share a batch. A batch
    is small enough for its arrays to stay in the processor's cache.
    """

    researchers: Ints  # (researchers,)
    papers: slice  # of all papers, once they are in `batch_order`
    sizes: Ints  # (researchers,) how many papers each has
    starts: Ints  # (researchers,) where each one's papers begin
    # This turns the papers' derivatives by the predictor into each career's scores of the slopes.
    to_scores: "csc_array | None"  # (slopes * researchers, papers)

    def career_sums(self, values: Floats) -> Floats:
        """Sum over each researcher's papers, from (..., papers) to (..., researchers)."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def for_papers(self, values: Floats) -> Floats:
        """Repeat each researcher's value, from (..., researchers) to (..., papers)."""
        return np.repeat(values, self.sizes, axis=-1)


def batch_order(owners: Ints, sizes: Ints) -> Ints:
    """Return the order of the papers, (papers,), in which each batch is a slice.

    `owners` is (papers,) and holds each paper's researcher. `sizes` is (researchers,) and holds
    their numbers of papers.
    """
    places = np.argsort(stable_order(sizes))  # of each researcher, once they are sorted by size
    return stable_order(places[owners])


def career_batches(sizes: Ints, design: CovariateMatrix | None) -> list[CareerBatch]:
    """Split the researchers who have papers into batches, from short careers to long ones.

    `sizes` is (researchers,) and holds their numbers of papers. `design` has the papers' covariates
    in `batch_order`, if there are any.
    """
    n_without_papers = np.count_nonzero(sizes == 0)
    sorted_researchers = stable_order(sizes)[n_without_papers:]

    n_scores = 1 if design is None else len(design.covariates)
    share_of_batch = np.maximum(sizes[sorted_researchers] / _BATCH_PAPERS, n_scores / _BATCH_SCORES)
    batch_numbers = np.cumsum(share_of_batch).astype(int)
    batch_starts = np.flatnonzero(np.diff(batch_numbers)) + 1

    batches = []
    first_paper = 0
    for researchers in np.split(sorted_researchers, batch_starts):
        career_sizes = sizes[researchers]
        starts = np.cumsum(career_sizes) - career_sizes
        papers = slice(first_paper, first_paper + int(career_sizes.sum()))
        to_scores = None
        if design is not None:
            to_scores = _score_matrix(design.only(papers).matrix, career_sizes)
        batches.append(CareerBatch(researchers, papers, career_sizes, starts, to_scores))
        first_paper = papers.stop
    return batches


def _score_matrix(design: "csr_array", sizes: Ints) -> "csc_array":
    """Return the transposed design, with a row for each pair of a slope and a career.

    `design` is (papers, slopes), in order of researcher. The result is
    (slopes * researchers, papers).
    """
    from scipy.sparse import csc_array

    n_papers, n_slopes = design.shape
    owners = np.repeat(np.arange(len(sizes)), sizes)
    rows = design.indices * len(sizes) + np.repeat(owners, np.diff(design.indptr))
    return csc_array((design.data, rows, design.indptr), shape=(n_slopes * len(sizes), n_papers))


@dataclass(frozen=True, eq=False)
class CountObservation:
    """The `Observation` of counts: the careers' log-likelihoods under a prior, with derivatives.

    The shared parameters are luck and the slopes of the design as it is stored, which is not centred.
    """

    table: ProbabilityTable
    parameters: Floats  # (shared,)
    prior: Normal
    loglik: Floats  # (researchers,)
    by_prior: Floats  # (researchers, 2)
    by_shared: Floats  # (researchers, shared)
    shared_gradient: Floats  # (shared,) the sum of that
    prior_hessian: Floats  # (researchers, 2, 2)
    cross_hessian: Floats  # (researchers, 2, shared)
    shared_hessian: Floats  # (shared, shared) summed over researchers

    @cached_property
    def evidence(self) -> Evidence:
        """The normal evidence that says as much of Q as the counts do."""
        by_mean, by_variance = self.by_prior.T
        return Evidence.matching(self.prior, self.loglik, by_mean, 2 * by_variance - by_mean**2)

    def slope_information(self) -> tuple[Floats, Floats]:
        """Return the covariates and the scatter with which normal evidence has the same Hessian."""
        covariates, scatter = self._shared_information()
        return covariates[:, 1:], scatter[1:, 1:]

    def within_careers(self) -> tuple[Floats, Floats]:
        """Return what the papers say of the shared parameters if each career's mean is left free.

        That is the researchers' gradients (researchers, shared), and the information of all.
        """
        covariates, scatter = self._shared_information()
        return self.by_shared - covariates * self.by_prior[:, :1], scatter

    def _shared_information(self) -> tuple[Floats, Floats]:
        by_mean = self.prior_hessian[:, 0, :1]
        crossed = self.cross_hessian[:, 0]
        covariates = crossed / np.where(by_mean < 0, by_mean, np.inf)
        return covariates, covariates.T @ crossed - self.shared_hessian

    def gradient(self, by_mean: Floats, by_variance: Floats) -> Floats:
        """Return the gradient by the shared parameters. The prior has already said all that matters."""
        return self.shared_gradient

    def researcher_gradients(self, by_mean: Floats, by_variance: Floats) -> Floats:
        """Return each researcher's part of that gradient."""
        return self.by_shared

    def nearby(self, parameters: Floats, prior: Normal) -> "CountObservation":
        """Return the observation a tiny step away, by Taylor's expansion of the gradients."""
        step = parameters - self.parameters
        moves = np.subtract(prior, self.prior).T
        by_prior = self.by_prior + np.einsum("rab,rb->ra", self.prior_hessian, moves)
        by_prior += np.tensordot(self.cross_hessian, step, 1)
        gradient = self.shared_gradient + self.shared_hessian @ step
        gradient += np.tensordot(moves, self.cross_hessian, 2)
        return replace(self, prior=prior, by_prior=by_prior, shared_gradient=gradient)


@dataclass(frozen=True)
class _BatchIntegrals:
    """The results for one batch. The parameters are the prior's two and then the shared ones."""

    loglik: Floats  # (researchers,)
    gradient: Floats  # (researchers, parameters)
    prior_rows: Floats  # (researchers, 2, parameters) the first two rows of each Hessian
    score_covariance: Floats  # (shared, shared) summed over researchers
    paper_means: Floats  # (3, papers) the posterior means of f'', g' and h


@dataclass(frozen=True)
class _BatchLikelihood:
    """The likelihood of a batch's papers, as a function of each researcher's shift of Q."""

    table: ProbabilityTable
    batch: CareerBatch
    count_indices: Ints  # (papers,) into the table's distinct counts
    unshifted: Floats  # (papers,) the linear predictors with Q at the prior's mean

    def predictors(self, shifts: Floats) -> Floats:
        """Return the linear predictors, (..., papers), at these shifts, (..., researchers)."""
        predictors = self.batch.for_papers(shifts)
        predictors += self.unshifted
        return predictors

    def derivatives(self, shifts: Floats) -> tuple[Floats, Floats]:
        """Return the two derivatives of each career's log-likelihood by Q, each (researchers,)."""
        columns, fraction = self.table.locate(self.count_indices, self.predictors(shifts))
        _, first, second = self.table.log_probability(columns, fraction)
        return self.batch.career_sums(first), self.batch.career_sums(second)

    def shift_range(self) -> tuple[Floats, Floats]:
        """Return the lowest and highest shifts that keep a career's papers in the table's range."""
        low = LOWEST - np.minimum.reduceat(self.unshifted, self.batch.starts)
        high = HIGHEST - np.maximum.reduceat(self.unshifted, self.batch.starts)
        return low, high


class CountCareers:
    """The counts of all careers, ready to be integrated at any parameters.

    `owners` and `counts` are (papers,). `design` is (papers, slopes), or None without paper
    covariates. The object remembers where each career's likelihood peaked in the last call, to
    find the next posterior mode sooner. It keeps the last table too, for calls with the same luck.
    The first may be given: a `table` of the family that has all these counts.
    """

    def __init__(
        self,
        family: Family,
        owners: Ints,
        n_researchers: int,
        counts: Ints,
        design: CovariateMatrix | None,
        table: ProbabilityTable | None = None,
        is_rough: bool = False,
    ) -> None:
        self._family = family
        self._nodes = _ROUGH_NODES if is_rough else NODES_UP_TO_DEVIATION
        sizes = np.bincount(owners, minlength=n_researchers)
        order = batch_order(owners, sizes)
        self._owners = owners[order]
        self._design = None if design is None else design.only(order)
        self._distinct_counts = np.unique(counts) if table is None else table.counts
        self._count_indices = np.searchsorted(self._distinct_counts, counts[order])
        self._batches = career_batches(sizes, self._design)
        self._sizes = np.maximum(sizes, 1)
        # These are first guesses of the peak and curvature of each career's log-likelihood. The peak
        # is that of the papers' mean predictor, which the slopes hardly move.
        log_count_sums = np.bincount(owners, np.log(counts + 0.5), n_researchers)
        self._peak = log_count_sums / self._sizes
        self._curvature = sizes / 2
        self._table = table

    def observe(self, parameters: Floats, prior: Normal) -> CountObservation:
        """Return the log-likelihoods and their derivatives. All are 0 for a career without papers.

        The parameters are luck and the slopes. Raise LinAlgError if they put a paper out of the
        table's range.
        """
        means, variances = prior
        luck = float(parameters[0])
        slopes = parameters[1:]
        n_researchers = len(means)
        n_papers = len(self._count_indices)
        n_shared = 1 + len(slopes)
        offsets = np.zeros(n_papers) if self._design is None else self._design.product(slopes)
        centres = means + np.bincount(self._owners, offsets, n_researchers) / self._sizes
        table = self._table
        if table is None or table.luck != luck:
            table = self._table = ProbabilityTable(self._family, self._distinct_counts, luck)
            likely_q = means + self._likely_shifts(slice(None), centres, variances)
            table.prepare(self._count_indices, offsets + likely_q[self._owners])

        loglik = np.zeros(n_researchers)
        gradient = np.zeros((n_researchers, 2 + n_shared))
        prior_rows = np.zeros((n_researchers, 2, 2 + n_shared))
        score_covariance = np.zeros((n_shared, n_shared))
        paper_means = np.empty((3, n_papers))
        added_variance = np.zeros(n_researchers)
        for batch in self._batches:
            researchers = batch.researchers
            unshifted = offsets[batch.papers] + batch.for_papers(means[researchers])
            papers = _BatchLikelihood(table, batch, self._count_indices[batch.papers], unshifted)
            added_variance[researchers] = _variance_to_add(papers, variances[researchers])
            variance = variances[researchers] + added_variance[researchers]
            mode, deviation = self._posterior_mode(papers, centres[researchers], variance)

            widest = deviation.max()
            n_nodes = next(number for limit, number in self._nodes if widest <= limit)
            part = _quadrature(papers, variance, mode, deviation, n_nodes)
            loglik[researchers] = part.loglik
            gradient[researchers] = part.gradient
            prior_rows[researchers] = part.prior_rows
            score_covariance += part.score_covariance
            paper_means[:, batch.papers] = part.paper_means

        # A Taylor expansion leads back from the raised variances to the true ones.
        loglik -= added_variance * (gradient[:, 1] - added_variance * prior_rows[:, 1, 1] / 2)
        gradient -= added_variance[:, None] * prior_rows[:, 1]
        return CountObservation(
            table=table,
            parameters=parameters,
            prior=prior,
            loglik=loglik,
            by_prior=gradient[:, :2],
            by_shared=gradient[:, 2:],
            shared_gradient=gradient[:, 2:].sum(axis=0),
            prior_hessian=prior_rows[:, :, :2],
            cross_hessian=prior_rows[:, :, 2:],
            shared_hessian=self._shared_hessian(score_covariance, paper_means),
        )

    def _shared_hessian(self, score_covariance: Floats, paper_means: Floats) -> Floats:
        """Return the Hessian by luck and the slopes, (shared, shared), by Louis's identity."""
        by_predictor_twice, by_luck_and_predictor, by_luck_twice = paper_means
        hessian = score_covariance.copy()
        hessian[0, 0] += by_luck_twice.sum()
        if self._design is not None:
            hessian[1:, 1:] += self._design.cross_product(by_predictor_twice)
            hessian[0, 1:] += self._design.weighted_sums(by_luck_and_predictor)
            hessian[1:, 0] = hessian[0, 1:]
        return hessian

    def _likely_shifts(self, researchers: Ints | slice, centre: Floats, variance: Floats) -> Floats:
        """Return the modes that normal likelihoods with the remembered peaks would give.

        `centre` is the papers' mean predictor with Q at the prior's mean, and `variance` is the
        prior's. Both are (researchers,), as is the result.
        """
        relative_precision = variance * self._curvature[researchers]
        return (self._peak[researchers] - centre) * relative_precision / (1 + relative_precision)

    def _posterior_mode(
        self, papers: _BatchLikelihood, centre: Floats, variance: Floats
    ) -> tuple[Floats, Floats]:
        """Return the posterior mode of each shift, and its standard deviation by the curvature.

        The arguments are as in `_likely_shifts`, and both results are (researchers,). Newton's
        method finds the modes. Raise LinAlgError if one of them is not in the table's range.
        """
        researchers = papers.batch.researchers
        low, high = papers.shift_range()
        if (low < high).all():
            mode = np.clip(self._likely_shifts(researchers, centre, variance), low, high)
            for _ in range(_MOST_NEWTON_STEPS):
                first, second = papers.derivatives(mode)
                curvature = np.maximum(-second, 1e-6)
                precision = curvature + 1 / variance
                step = (first - mode / variance) / precision
                if (step**2 * precision).max() < _MODE_TOLERANCE**2:
                    self._peak[researchers] = centre + mode + first / curvature
                    self._curvature[researchers] = curvature
                    return mode + step, precision**-0.5
                # The step's sign narrows the bracket, and a step may cross at most half of it.
                low = np.where(step > 0, mode, low)
                high = np.where(step > 0, high, mode)
                longest_step = np.minimum((high - low) / 2, _LONGEST_STEP)
                mode = mode + np.clip(step, -longest_step, longest_step)
        # The remembered peaks may have caused the failure, so the next call starts afresh.
        self._peak[researchers] = centre
        self._curvature[researchers] = 0.1
        raise np.linalg.LinAlgError


class CountModel(NamedTuple):
    """A family of counts, and whether a rough integral over Q will do."""

    family: str
    is_rough: bool = False

    def observer(
        self, papers: PaperRows, table: ProbabilityTable | None = None
    ) -> Callable[[Floats, Normal], CountObservation]:
        """Return the observer of papers whose one outcome is ln(count + 1)."""
        counts = np.rint(np.expm1(papers.outcomes[:, 0])).astype(np.intp)
        family = FAMILIES[self.family]
        n_researchers = len(papers.counts)
        return CountCareers(
            family, papers.owners, n_researchers, counts, papers.covariates, table, self.is_rough
        ).observe


def _variance_to_add(papers: _BatchLikelihood, variance: Floats) -> Floats:
    """Return what to add to each prior variance to keep it away from 0, (researchers,).

    The scores of the prior divide by its variance, so they lose all accuracy near 0.
    """
    zeros = np.zeros(len(variance))
    if variance.min() > 10 * _LEAST_VARIANCE:
        return zeros
    first, second = papers.derivatives(shifts=zeros)
    least_variance = _LEAST_VARIANCE / (0.1 + first**2 + np.abs(second))
    return np.maximum(least_variance - variance, 0)


@cache
def _hermite_rule(n_nodes: int) -> tuple[Floats, Floats]:
    """Return nodes z and log weights, each (nodes, 1).

    The sum of weight * F(z) over the nodes approximates the integral of F(z) / sqrt(2 pi).
    """
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    log_weights = np.log(weights / weights.sum()) + nodes**2 / 2
    return nodes[:, None], log_weights[:, None]


def _quadrature(
    papers: _BatchLikelihood, variance: Floats, mode: Floats, deviation: Floats, n_nodes: int
) -> _BatchIntegrals:
    """Integrate the careers of one batch.

    The prior `variance` and the posterior `mode` and `deviation` are (researchers,).
    """
    batch = papers.batch
    nodes, log_weights = _hermite_rule(n_nodes)
    shifts = mode + deviation * nodes  # (nodes, researchers)

    # Each of these is (nodes, papers).
    columns, fraction = papers.table.locate(papers.count_indices, papers.predictors(shifts))
    log_probability, first, second = papers.table.log_probability(columns, fraction)
    by_luck, by_luck_and_predictor, by_luck_twice = papers.table.by_luck(columns, fraction)

    log_terms = batch.career_sums(log_probability) + log_weights - shifts**2 / (2 * variance)
    largest = log_terms.max(axis=0)
    posterior = np.exp(log_terms - largest)  # (nodes, researchers)
    total = posterior.sum(axis=0)
    posterior /= total
    loglik = largest + np.log(total * deviation / np.sqrt(variance))

    scores = _scores(batch, shifts, variance, first, by_luck)
    weights = np.ascontiguousarray(posterior.T)
    gradient = np.einsum("prk,rk->pr", scores, weights)
    # The cross products of these over the nodes are the scores' posterior covariances.
    centred = np.subtract(scores, gradient[:, :, None], out=scores)
    centred *= np.sqrt(weights)
    centred_shared = centred[2:].reshape(len(centred) - 2, -1)

    paper_posterior = batch.for_papers(posterior)
    paper_means = [
        np.einsum("kn,kn->n", paper_posterior, derivative)
        for derivative in (second, by_luck_and_predictor, by_luck_twice)
    ]
    return _BatchIntegrals(
        loglik=loglik,
        gradient=gradient.T,
        prior_rows=_prior_rows(centred, gradient.T, variance),
        score_covariance=centred_shared @ centred_shared.T,
        paper_means=np.array(paper_means),
    )


def _scores(
    batch: CareerBatch, shifts: Floats, variance: Floats, by_predictor: Floats, by_luck: Floats
) -> Floats:
    """Return the scores at the nodes, (parameters, researchers, nodes).

    `shifts` is (nodes, researchers). `by_predictor` and `by_luck` hold f' and g, (nodes, papers).
    """
    n_nodes, n_researchers = shifts.shape
    by_mean = shifts / variance
    by_variance = (by_mean**2 - 1 / variance) / 2
    scores = np.stack([by_mean.T, by_variance.T, batch.career_sums(by_luck).T])
    if batch.to_scores is None:
        return scores
    by_slopes = (batch.to_scores @ by_predictor.T).reshape(-1, n_researchers, n_nodes)
    return np.concatenate([scores, by_slopes])


def _prior_rows(centred: Floats, gradient: Floats, variance: Floats) -> Floats:
    """Return each Hessian's rows for the prior's mean and variance, (researchers, 2, parameters).

    `centred` holds the centred and weighted scores, (parameters, researchers, nodes). The second
    derivatives of a normal log density are linear in its scores, so `gradient` gives their
    posterior means.
    """
    rows = centred[:2].transpose(1, 0, 2) @ centred.transpose(1, 2, 0)
    rows[:, 0, 0] -= 1 / variance
    rows[:, 0, 1] -= gradient[:, 0] / variance
    rows[:, 1, 0] = rows[:, 0, 1]
    rows[:, 1, 1] -= (2 * gradient[:, 1] + 0.5 / variance) / variance
    return rows
