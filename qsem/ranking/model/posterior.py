"""The joint posterior of some researchers' Q, which is a mixture of t distributions.

A researcher's mean is Q + covariates @ effects + an error of variance luck / weight. The prior of Q is
normal, with the variance ratio * luck. So given all parameters, the posterior of Q is normal, with

    share    = weight * ratio / (1 + weight * ratio),
    mean     = share * (their mean - covariates @ effects) + (1 - share) * prior mean,
    variance = luck * ratio / (1 + weight * ratio).

A forecast adds the drift to come, which changes the share and the variance as `shrinkage` says.

Each node of the grid fixes the ratio. Integrating over the coefficients and luck at that node gives
a multivariate t distribution, in which the shared coefficients make the researchers' Q correlate.
The grid's weights mix the nodes. Papers that researchers share make their Q correlate too.

Only rank intervals and the chances of the top come from draws, which are seeded.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from qsem.arrays import Floats, Ints
from qsem.engine.regression import shrinkage
from qsem.engine.within.drift import PredictedDrift
from qsem.engine.within.evidence import Evidence
from qsem.ranking.model.fitting import DriftParameters, Grid
from qsem.ranking.model.papers import Sharing, symmetric_root

_NORMAL_FROM = 5_000  # degrees of freedom, above which the t distribution is all but normal
_QUANTILE_TOLERANCE = 1e-11
_MOST_STEPS = 100

# The levels of the ends of an interval.
LOWER = 0.025
UPPER = 0.975

_VALUES_AT_ONCE = 400_000  # of the draws

_MOST_DRAWS = 20_000
_FEWEST_DRAWS = 400
_DRAWN_VALUES = 4_000_000  # draws times people
# The errors that co-authors share are drawn freely, and not evenly, so they need more draws.
_TIMES_WITH_SHARING = 4
_N_ORDERS = 16
_LEAST_RANGE = 1e-100
_NO_CHANCE = -5.0  # in standard deviations below the top


@dataclass(frozen=True)
class Mixture:
    """The arrays are (quantities, nodes), and every result is (quantities,)."""

    grid: Grid
    means: Floats
    scales: Floats

    @property
    def mean(self) -> Floats:
        """The mean of each quantity."""
        return self.means @ self.grid.weights

    @property
    def deviation(self) -> Floats:
        """The standard deviation of each quantity."""
        freedom = self.grid.freedom
        t_variance = freedom / (freedom - 2) if freedom > 2 else np.inf
        between_nodes = (self.means - self.mean[:, None]) ** 2
        return np.sqrt((t_variance * self.scales**2 + between_nodes) @ self.grid.weights)

    def quantile(self, level: float) -> Floats:
        """Return the quantile of each quantity at this level, by Newton's method in a bracket."""
        from scipy.special import beta, stdtrit

        weights = self.grid.weights
        freedom = self.grid.freedom
        peaks = weights / (self.scales * np.sqrt(freedom) * beta(0.5, freedom / 2))
        # A mixture's quantile lies between the lowest and the highest quantile of its parts.
        node_quantiles = self.means + stdtrit(freedom, level) * self.scales
        low = node_quantiles.min(axis=1)
        high = node_quantiles.max(axis=1)
        values = node_quantiles @ weights
        for _ in range(_MOST_STEPS):
            standardized = (values[:, None] - self.means) / self.scales
            excess = t_cdf(self.grid, standardized) @ weights - level
            density = (peaks * (1 + standardized**2 / freedom) ** (-(freedom + 1) / 2)).sum(axis=1)
            low = np.where(excess < 0, values, low)
            high = np.where(excess > 0, values, high)
            proposed = values - excess / np.maximum(density, _LEAST_RANGE)
            is_inside = (low <= proposed) & (proposed <= high)
            steps = np.where(is_inside, proposed, (low + high) / 2) - values
            values += steps
            if np.abs(steps).max() < _QUANTILE_TOLERANCE:
                break
        return values


def t_cdf(grid: Grid, standardized: Floats) -> Floats:
    """Return the distribution function of the t distribution that every node has."""
    from scipy.special import ndtr, stdtr

    if grid.freedom > _NORMAL_FROM:
        # This normal approximation of the t distribution errs by less than 1e-8, and is far quicker.
        widths = np.sqrt(1 + standardized**2 / (2 * grid.freedom))
        return ndtr(standardized * (1 - 1 / (4 * grid.freedom)) / widths)
    return stdtr(grid.freedom, standardized)


class CommonDraws(NamedTuple):
    """Some draws of all that people have in common. Given that, their Q are independent normals."""

    means: Floats  # (draws, people)
    deviations: Floats  # (draws, people)


class ConditionalQ(Protocol):
    """The normal posterior of some Q at one node, given the coefficients, in units of luck."""

    intercepts: Floats  # the means, if all coefficients were 0
    variances: Floats
    prior_variances: Floats

    def loadings(self, rows: Ints) -> Floats:
        """Return the derivatives of these rows' means by the coefficients, (rows, coefficients)."""

    def records(self) -> Floats:
        """Return a row for each Q. Those with equal rows have equal posteriors."""

    def sharing(self) -> Sharing | None:
        """Return the correlations of their errors, if they have any."""


class CareerEvidence(NamedTuple):
    """What careers say about the lasting Q, and for a forecast about the drift to come."""

    lasting: Evidence
    drift: PredictedDrift | None = None


class _PersonQ:
    """The `ConditionalQ` of researchers."""

    def __init__(self, careers: CareerEvidence, ratio: float, sharing: Sharing | None) -> None:
        self._lasting, self._drift = careers
        self._sharing = sharing
        zeros = np.zeros(len(self._lasting.weights))
        drift = self._drift or PredictedDrift(zeros[:, None], zeros, zeros, zeros)
        self._shares, self.variances = shrinkage(
            self._lasting.weights, ratio, drift.covariances, drift.variances
        )
        self.intercepts: Floats = self._shares * self._lasting.means + drift.estimates[:, 0]
        self.prior_variances: Floats = zeros + ratio + drift.prior_variances

    def loadings(self, rows: Ints) -> Floats:
        """The mean of Q counts with the factor 1 - share, and a covariate with the factor -share."""
        loadings = self._lasting.regressors.take(rows, axis=0)
        loadings *= -self._shares[rows, None]
        loadings[:, 0] += 1
        if self._drift is not None:
            loadings[:, 1:] -= self._drift.estimates.take(rows, axis=0)[:, 1:]
        return loadings

    def records(self) -> Floats:
        """A record is all that the evidence says about one researcher.

        One sum stands for the many columns. Its factors are irrational, so unequal rows differ in it.
        """
        loadings = self.loadings(np.arange(len(self.variances)))
        factors = np.exp(np.arange(loadings.shape[1]) / loadings.shape[1])
        parts = [self._lasting.weights, self._lasting.means, self.intercepts, self.variances]
        return np.column_stack([*parts, loadings @ factors])

    def sharing(self) -> Sharing | None:
        """Papers that were shared in the past do not make the drift to come the same."""
        if self._sharing is None or self._drift is None:
            return self._sharing
        return self._sharing.in_parts(1 - self._drift.new_variances / self.variances)


class JointPosterior:
    """The posterior of the Q of some researchers or units.

    Each distinct record is worked out once, and in sorted order. So equal records get equal results,
    whatever the order of the data.
    """

    def __init__(self, grid: Grid, by_node: Sequence[ConditionalQ]) -> None:
        self.grid = grid
        self._by_node = by_node
        likeliest = by_node[int(grid.weights.argmax())]
        self.sharing = likeliest.sharing()
        # Rounding joins records that differ by rounding errors only. Adding 0.0 turns -0.0 into 0.0.
        _, examples, self._record_of = np.unique(
            likeliest.records().round(11) + 0.0, axis=0, return_index=True, return_inverse=True
        )
        self._examples = examples

        # The arrays below are (records, nodes), and the variances are in units of luck.
        means = np.column_stack([one.intercepts[examples] for one in by_node])
        variances = np.column_stack([one.variances[examples] for one in by_node])
        prior_variances = np.column_stack([one.prior_variances[examples] for one in by_node])
        self._conditional_variances = variances.copy()
        self._reliabilities = 1 - variances / np.maximum(prior_variances, 1e-300)
        self._population_deviations = np.sqrt(prior_variances.mean(axis=0) * grid.luck)

        variances_from_typical = variances.copy()
        for node, root in enumerate(grid.roots):
            loadings = by_node[node].loadings(examples)
            means[:, node] += loadings @ grid.coefficients[node]
            errors = loadings @ root.T
            variances[:, node] += (errors**2).sum(axis=1)
            variances_from_typical[:, node] += ((errors - root[:, 0]) ** 2).sum(axis=1)
        self._q = Mixture(grid, means, np.sqrt(variances * grid.luck))

        # The first coefficient is the population's mean of Q.
        differences = means - grid.coefficients[:, 0]
        self._from_typical = Mixture(grid, differences, np.sqrt(variances_from_typical * grid.luck))

    @property
    def typical(self) -> float:
        """The population's mean of Q."""
        return float(self.grid.weights @ self.grid.coefficients[:, 0])

    @property
    def conditional_variances(self) -> Floats:
        """The variance of each Q if the coefficients were known, (researchers, nodes)."""
        return self._conditional_variances[self._record_of] * self.grid.luck

    def coefficient_loadings(self, node: int) -> Floats:
        """Return a root (researchers, rows) of the covariances that the coefficients add at a node."""
        errors = self._loadings(node, self._record_of) @ self.grid.roots[node].T
        return errors * np.sqrt(self.grid.luck[node])

    @property
    def mean(self) -> Floats:
        """The posterior mean of each Q, (researchers,)."""
        return self._q.mean[self._record_of]

    @property
    def deviation(self) -> Floats:
        """The posterior standard deviation of each Q, (researchers,)."""
        return self._q.deviation[self._record_of]

    @property
    def mixture(self) -> Mixture:
        """The posterior of each researcher's Q."""
        return Mixture(self.grid, self._q.means[self._record_of], self._q.scales[self._record_of])

    @property
    def reliability(self) -> Floats:
        """The share of what was unknown about each Q that the papers reveal, (researchers,)."""
        return (self._reliabilities @ self.grid.weights)[self._record_of]

    @cached_property
    def ranges_from_typical(self) -> Floats:
        """The 95% interval (researchers, 2) of each Q less the population's uncertain mean."""
        ends = [self._from_typical.quantile(level) for level in (LOWER, UPPER)]
        return np.column_stack(ends)[self._record_of]

    def quantile(self, level: float) -> Floats:
        """Return the posterior quantile of each Q at this level, (researchers,)."""
        return self._q.quantile(level)[self._record_of]

    def percentiles(self) -> tuple[Floats, Floats, Floats]:
        """Return each Q's place in the normal population, from 0 to 100, and its interval's ends."""
        from scipy.special import ndtr

        deviations = self._population_deviations
        from_typical = self._from_typical
        standardized = replace(
            from_typical,
            means=from_typical.means / deviations,
            scales=from_typical.scales / deviations,
        )
        lower = standardized.quantile(LOWER)
        upper = standardized.quantile(UPPER)
        # One deviation for everyone keeps the percentiles in the order of the scores.
        middle = from_typical.mean / (self.grid.weights @ deviations)
        places = [middle, np.minimum(lower, middle), np.maximum(upper, middle)]
        middle, lower, upper = (100 * ndtr(place)[self._record_of] for place in places)
        return middle, lower, upper

    def chances(self, rows: Ints, columns: Ints) -> Floats:
        """Return the chance that the Q of each of some people exceeds that of each of some others.

        Both hold positions among the researchers. At each node the difference of two Q has a t
        distribution, so the chances need no simulation.
        """
        grid = self.grid
        first = self._record_of[rows]
        second = self._record_of[columns]
        correlations = 0.0 if self.sharing is None else self.sharing.correlations(rows, columns)
        chances = np.zeros((len(rows), len(columns)))
        for node, weight in enumerate(grid.weights):
            # The coefficients make two Q covary, and so do shared papers.
            covariance_root = grid.roots[node]
            by_coefficients = self._loadings(node, first) @ covariance_root.T @ covariance_root
            covariances = by_coefficients @ self._loadings(node, second).T
            deviations = np.sqrt(self._conditional_variances[:, node])
            covariances += correlations * np.outer(deviations[first], deviations[second])

            variances = self._q.scales[:, node] ** 2
            sums = variances[first, None] + variances[second]
            scales = np.sqrt(np.maximum(sums - 2 * grid.luck[node] * covariances, 1e-300))
            means = self._q.means[:, node]
            chances += weight * t_cdf(grid, (means[first, None] - means[second]) / scales)
        return chances

    def ranks(self, top: int) -> tuple[Ints, Ints, Floats]:
        """Return the ends of each person's rank interval, and the chance of being in the `top`.

        Rank 1 has the highest Q. Each result is (researchers,). They come from draws with a fixed
        seed, and people with equal records get equal results.
        """
        people = np.argsort(self._record_of, kind="stable")
        n_tied = np.bincount(self._record_of)
        # More people need fewer draws, since each draw then says more about the others' Q.
        n_values = _DRAWN_VALUES * (1 if self.sharing is None else _TIMES_WITH_SHARING)
        n_draws = int(np.clip(n_values // len(people), _FEWEST_DRAWS, _MOST_DRAWS))
        random = np.random.default_rng(0)
        blocks = self._draw_conditionals(people, n_draws, random)
        ranks, top_counts = _drawn_ranks(blocks, n_draws, len(people), top, random)
        first_of_record = np.cumsum(n_tied) - n_tied
        ends = np.ceil(np.array([LOWER, UPPER]) * n_draws).astype(int) - 1
        record_ranks = np.ascontiguousarray(ranks[first_of_record])
        record_ranks.sort()
        lower, upper = record_ranks[:, ends].T.astype(np.int32)
        mean_top_counts = np.add.reduceat(top_counts, first_of_record) / n_tied
        # The chances of all people must sum to the number of places in the top.
        chances = np.minimum(mean_top_counts * top / (mean_top_counts @ n_tied), 1)
        return lower[self._record_of], upper[self._record_of], chances[self._record_of]

    def _draw_conditionals(
        self, people: Ints, n_draws: int, random: np.random.Generator
    ) -> Iterator[CommonDraws]:
        """Draw luck, the coefficients and the shared errors, from each node by its weight."""
        grid = self.grid
        records = self._record_of[people]
        node_ends = np.round(np.cumsum(grid.weights) * n_draws).astype(int)
        for node, size in enumerate(np.diff(node_ends, prepend=0).tolist()):
            if size == 0:
                continue
            root = self._root_of_shared_errors(node, records)
            centres = self._q.means[records, node]
            own_deviations = np.sqrt(self._conditional_variances[records, node])
            step = max(_VALUES_AT_ONCE // len(people), 1)
            for n_rows in np.diff([*range(0, size, step), size]).tolist():
                chi_squares = random.chisquare(grid.freedom, (n_rows, 1))
                luck_deviations = np.sqrt(grid.luck[node] * grid.freedom / chi_squares)
                means = luck_deviations * random.standard_normal((n_rows, len(root))) @ root
                means += centres
                deviations = luck_deviations * own_deviations
                if self.sharing is not None:
                    means += deviations * self.sharing.draw_shared(n_rows, random)[:, people]
                    deviations *= self.sharing.own_deviations[people]
                yield CommonDraws(means, deviations)

    def _root_of_shared_errors(self, node: int, records: Ints) -> Floats:
        """Return a root (rows, records) of the covariances that the coefficients add, with few rows."""
        root = self.grid.roots[node]
        loadings = self._loadings(node, records)
        if len(records) > root.shape[1]:
            return symmetric_root(root.T @ root) @ loadings.T
        errors = loadings @ root.T
        return symmetric_root(errors @ errors.T)

    def _loadings(self, node: int, records: Ints) -> Floats:
        return self._by_node[node].loadings(self._examples[records])


def posterior_of_people(
    grid: Grid, by_drift: Mapping[DriftParameters, CareerEvidence], sharing: Sharing | None
) -> JointPosterior:
    """Return the posterior of researchers, from their evidence under each drift of the grid."""
    nodes = zip(grid.drifts, grid.ratios, strict=True)
    return JointPosterior(
        grid, [_PersonQ(by_drift[drift], ratio, sharing) for drift, ratio in nodes]
    )


def _drawn_ranks(
    blocks: Iterable[CommonDraws],
    n_draws: int,
    n_people: int,
    top: int,
    random: np.random.Generator,
) -> tuple[Ints, Floats]:
    """Return the ranks (people, draws), and how often each is expected in the top (people,)."""
    normals, first_normals = _even_normals(n_draws, n_people, random)
    places = np.arange(n_people, 0, -1, dtype=np.int16 if n_people < 2**15 else np.int32)
    ranks: Ints = np.empty((n_draws, n_people), dtype=places.dtype)
    top_counts = np.zeros(n_people)
    start = 0
    for block in blocks:
        rows = slice(start, start + len(block.means))
        draws = np.arange(start, rows.stop)[:, None]
        start = rows.stop
        q = block.means + block.deviations * normals.take(first_normals + draws)
        order = _order_of(q)
        ranks.ravel()[n_people * draws + order] = places  # one index is much quicker than two
        top_counts += _expected_top_counts(q, order, ranks[rows], top, block)
    return ranks.T, top_counts


def _order_of(q: Floats) -> Ints:
    """Return the order of each row, as `np.argsort` would, to 13 digits of the values' range.

    Sorting whole numbers that end in each one's position takes a third of the time.
    """
    n_people = q.shape[1]
    n_bits = n_people.bit_length()
    scaled = q - q.min()
    scaled *= 2.0 ** (62 - n_bits) / max(scaled.max(), _LEAST_RANGE)
    keys = scaled.astype(np.int64)
    keys <<= n_bits
    keys |= np.arange(n_people)
    keys.sort(axis=1)
    keys &= 2**n_bits - 1
    return keys


def _even_normals(n_draws: int, n_people: int, random: np.random.Generator) -> tuple[Floats, Ints]:
    """Return normal numbers, and where each person's run of them starts, (people,).

    A run has each quantile once (a Latin hypercube). The ends of a rank's interval then carry hardly
    any noise from the person's own draws.
    """
    from scipy.special import ndtri

    quantiles = ndtri((np.arange(n_draws) + 0.5) / n_draws)
    orders = random.permuted(np.tile(quantiles, (_N_ORDERS, 1)), axis=1)
    # Each person takes one of a few orders from a random place on, which is quicker than a shuffle.
    choices = random.choice(_N_ORDERS * n_draws, n_people, replace=n_people > n_draws)
    order, place = np.divmod(choices, n_draws)
    return np.tile(orders, 2).ravel(), order * 2 * n_draws + place


def _expected_top_counts(
    q: Floats, order: Ints, ranks: Ints, top: int, common: CommonDraws
) -> Floats:
    """Return each person's chance of being in the top, summed over the draws, (people,).

    All arrays are (draws, people), and `order` sorts each draw of `q` from low to high. A person is
    in the top if their Q exceeds the `top`-th highest Q of the others. Given the others, that is
    a normal probability. Summing it is less noisy than counting the draws (Rao-Blackwellization).
    """
    from scipy.special import ndtr

    n_draws, n_people = q.shape
    if top == n_people:
        return np.full(n_people, float(n_draws))
    last_in_top = np.take_along_axis(q, order[:, [-top]], axis=1)
    first_outside = np.take_along_axis(q, order[:, [-top - 1]], axis=1)
    best_distances = common.means.max(axis=0) - first_outside.min()
    rivals = np.flatnonzero(best_distances > _NO_CHANCE * common.deviations.max(axis=0))
    to_beat = np.where(ranks[:, rivals] <= top, first_outside, last_in_top)
    distances = (common.means[:, rivals] - to_beat) / common.deviations[:, rivals]
    counts = np.zeros(n_people)
    counts[rivals] = ndtr(distances).sum(axis=0)
    return counts
