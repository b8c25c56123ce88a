"""What one paper's count says about Q, given the multiple m of the average paper that it can expect.

Near a guess of Q, a paper's log-likelihood is nearly a parabola. So the paper counts as one normal
observation of Q, with some value and the variance luck / weight. A family works out these two.
Fitting and scoring need nothing else of it, and repeat that until the guess stays.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from qsem.arrays import Flags, Floats, Ints
from qsem.engine.within.count_families import FAMILIES, ProbabilityTable

# Where the average paper is hardly cited, an offset of 1 would hide the differences between people.
# So it stays below exp(Q) of the typical researcher by a factor of e. And for the papers that get the
# citations, it stands for at most six of those.
_LEAST_LOG_OF_TYPICAL = 1.0
_LARGEST_OFFSET_IN_CITATIONS = 6.0

_LEAST_WEIGHT = 1e-6
_LEAST_IMPACT = 0.005  # which a lower mean impact counts as
_WIDEST_EVEN_RANGE = 0.6  # in deviations of luck; within it, the series errs by about 1e-4
# The means and variances of impact are sums over these counts, each standing for those around it.
_COUNTS = np.append(np.arange(20.0), np.geomspace(20, 1e9, 180))
LOGARITHMS = np.linspace(-20, 15, 351)  # at which such means are tabulated


@dataclass(frozen=True, eq=False)
class Citations:
    """The counts of some papers, in the forms that the families need again in every round."""

    impact: Floats  # (papers,) ln(citations + 1)

    @cached_property
    def ranges(self) -> Floats:
        """The least and the most that each count stands for, (2, papers)."""
        counts = np.expm1(self.impact)
        counts[counts < 0.5] = 0.0
        ranges = np.add.outer([-0.5, 0.5], counts)
        return ranges.clip(0, out=ranges)

    @cached_property
    def is_uncited(self) -> Flags:
        """Flags for the counts below a half."""
        return self.ranges[1] < 1

    @cached_property
    def distinct_counts(self) -> tuple[Ints, Ints]:
        """The distinct whole counts, and each paper's place among them."""
        return np.unique(np.expm1(self.impact).round().astype(np.intp), return_inverse=True)


class NormalPapers(NamedTuple):
    """The normal observations that stand for some papers. All arrays are (papers,)."""

    values: Floats
    weights: Floats
    # The derivatives of the log-likelihood by ln(luck), where they do not follow from the values.
    luck_scores: Floats | None = None


class Guesses(NamedTuple):
    """What is known so far of the Q behind some groups of papers, such as careers."""

    means: Floats  # (groups,)
    # Only counts and checks need the variances, so a forecast has none.
    variances: Floats | None  # (groups,) in units of luck
    groups: Ints  # (papers,) the group of each

    @property
    def paper_means(self) -> Floats:
        """The mean for each paper."""
        return self.means.take(self.groups)

    @property
    def paper_variances(self) -> Floats:
        """The variance for each paper."""
        assert self.variances is not None
        return self.variances.take(self.groups)


Observe = Callable[[Guesses], NormalPapers]


@dataclass(frozen=True)
class Rounded:
    """ln(offset + citations / m) is Q + luck, but the citations are rounded, and 0 below a half."""

    offset: float = 1.0
    kind: Literal["rounded"] = "rounded"

    least_impact = 0.0
    n_prior_papers = 2.0  # what the prior of luck is worth; it matters only where few are cited

    def suited_to(self, mean_of_q: float, log_multiples: Floats | float) -> "Rounded":
        """Return the family with the offset for papers that have this mean of Q, and these ln m."""
        multiples = np.exp(log_multiples)
        cited_multiple = np.dot(multiples, multiples) / np.sum(multiples)
        limits = (
            np.exp(mean_of_q - _LEAST_LOG_OF_TYPICAL),
            _LARGEST_OFFSET_IN_CITATIONS / cited_multiple,
        )
        return Rounded(float(min(1.0, *limits)))

    def mean_of_q(self, mean_impact: float, variance: float) -> float:
        """Return the mean of Q that gives the average paper this mean of ln(citations + 1)."""
        impacts, _ = self.moments(LOGARITHMS, 0.0, variance)
        return float(np.interp(mean_impact, impacts, LOGARITHMS))

    def observer(self, citations: Citations, log_multiples: Floats, luck: float) -> Observe:
        """Return how these papers count."""
        ends = citations.ranges * np.exp(-log_multiples)
        ends += self.offset
        lows, highs = np.log(ends, out=ends)

        # In a narrow range all places are about as likely, so such a paper needs no guess of Q.
        deviation = np.sqrt(luck)
        widths = highs - lows
        wide = np.flatnonzero(citations.is_uncited | (widths > _WIDEST_EVEN_RANGE * deviation))
        wide_ends = ends.take(wide, axis=1)
        wide_ends[0, citations.is_uncited[wide]] = -np.inf
        middles = lows + widths / 2
        even_weights = 12 * luck / (12 * luck + widths**2)

        def observe(guesses: Guesses) -> NormalPapers:
            values = middles.copy()
            weights = even_weights.copy()
            q = guesses.means.take(guesses.groups[wide])
            means, losses = _truncated_normal(*((wide_ends - q) / deviation))
            wide_weights = losses.clip(_LEAST_WEIGHT, 1)
            weights[wide] = wide_weights
            values[wide] = q + deviation * means / wide_weights
            return NormalPapers(values, weights)

        return observe

    def converted(self, impact: Floats, log_multiples: Floats | float) -> Floats:
        """Return each paper's impact on the scale of Q, as if its count were exact."""
        return np.log(self.offset + np.expm1(impact).clip(0) * np.exp(-log_multiples))

    def usual_citations(self, q: float, log_multiples: Floats) -> Floats:
        """Return the citations of such papers with this Q, and with neither good luck nor bad."""
        return max(np.exp(q) - self.offset, 0.0) * np.exp(log_multiples)

    def moments(
        self, q: Floats | float, log_multiples: Floats | float, variance: float
    ) -> tuple[Floats, Floats]:
        """Return the mean and variance of ln(citations + 1), if Q + luck has this mean and variance."""
        from scipy.special import ndtr

        impacts = np.log1p(_COUNTS)
        limits = np.multiply.outer(np.exp(-log_multiples), (_COUNTS[1:] + _COUNTS[:-1]) / 2)
        chances = ndtr((np.expand_dims(q, -1) - np.log(self.offset + limits)) / np.sqrt(variance))
        means = chances @ np.diff(impacts)
        return means, chances @ np.diff(impacts**2) - means**2


@dataclass(frozen=True)
class Logarithms:
    """Impact - ln m is Q + luck. This is for logarithms that have no floor at 0, as those of scores."""

    kind: Literal["logarithms"] = "logarithms"

    least_impact = -np.inf
    n_prior_papers = 0.0

    def suited_to(self, mean_of_q: float, log_multiples: Floats | float) -> Self:
        """Return this family, which suits any papers."""
        return self

    def mean_of_q(self, mean_impact: float, variance: float) -> float:
        """Return the mean of Q that gives the average paper this mean impact."""
        return mean_impact

    def observer(self, citations: Citations, log_multiples: Floats, luck: float) -> Observe:
        """Return how these papers count: each as it is."""
        papers = NormalPapers(citations.impact - log_multiples, np.ones(len(log_multiples)))
        return lambda guesses: papers

    def converted(self, impact: Floats, log_multiples: Floats | float) -> Floats:
        """Return each paper's impact on the scale of Q."""
        return impact - log_multiples

    def usual_citations(self, q: float, log_multiples: Floats) -> Floats:
        """Return the citations of such papers with this Q, and with neither good luck nor bad."""
        return np.expm1(q + log_multiples)

    def moments(
        self, q: Floats | float, log_multiples: Floats | float, variance: float
    ) -> tuple[Floats, Floats]:
        """Return the mean and variance of impact, if Q + luck has this mean and variance."""
        means = np.add(q, log_multiples)
        return means, np.full_like(means, variance)


@dataclass(frozen=True)
class ExactCounts:
    """Citations are Poisson with the rate m exp(Q + luck), as in a fit of a count family."""

    kind: Literal["poisson", "negative_binomial"]

    n_prior_papers = Rounded.n_prior_papers

    def suited_to(self, mean_of_q: float, log_multiples: Floats | float) -> Self:
        """Return this family, which suits any papers."""
        return self

    def mean_of_q(self, mean_impact: float, variance: float) -> float:
        """Return roughly the mean of Q that gives the average paper this mean impact."""
        return float(np.log(np.expm1(mean_impact)))

    def observer(self, citations: Citations, log_multiples: Floats, luck: float) -> Observe:
        """Return how these papers count, from the slope and the curvature of their likelihood.

        That is too skewed to be taken at one point, so they are averaged over the doubt about Q.
        """
        counts, places = citations.distinct_counts
        table = ProbabilityTable(FAMILIES[self.kind], counts, luck)

        def observe(guesses: Guesses) -> NormalPapers:
            q = guesses.paper_means
            around = np.sqrt(luck * guesses.paper_variances) * [[-1], [1]]
            located = table.locate(places, q + log_multiples + around)
            _, slopes, curvatures = np.mean(table.log_probability(*located), axis=1)
            weights = np.maximum(-luck * curvatures, _LEAST_WEIGHT)
            luck_scores = luck * table.by_luck(*located)[0].mean(axis=0)
            return NormalPapers(q + luck * slopes / weights, weights, luck_scores)

        return observe

    def converted(self, impact: Floats, log_multiples: Floats | float) -> Floats:
        """Return each paper's rough log rate on the scale of Q."""
        return np.log(np.expm1(impact) + 0.5) - log_multiples

    def usual_citations(self, q: float, log_multiples: Floats) -> Floats:
        """Return the rate of such papers with this Q, and with neither good luck nor bad."""
        return np.exp(q + log_multiples)


Family = Rounded | Logarithms | ExactCounts


def log_multiples_for(
    family: Rounded | Logarithms, impacts: Floats, mean_impact: float, variance: float
) -> Floats:
    """Return the ln m at which papers have these mean impacts, if m = 1 gives the `mean_impact`.

    The variance is that of Q + luck.
    """
    tabulated, _ = family.moments(family.mean_of_q(mean_impact, variance), LOGARITHMS, variance)
    return np.interp(np.maximum(impacts, tabulated[0] + _LEAST_IMPACT), tabulated, LOGARITHMS)


def _truncated_normal(lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
    """Return the mean of a standard normal between these ends, and 1 less its variance."""
    from scipy.special import log_ndtr

    # Chances are accurate in the lower tail, so a range above 0 is mirrored.
    signs = np.where(lows + highs > 0, -1.0, 1.0)
    nears = np.where(signs > 0, highs, -lows)
    fars = np.where(signs > 0, lows, -highs).clip(min=-1e4)
    log_chances = log_ndtr(nears)
    log_chances += np.log(-np.expm1(log_ndtr(fars) - log_chances))
    near_densities, far_densities = (
        np.exp(-(ends**2) / 2 - log_chances) / np.sqrt(2 * np.pi) for ends in (nears, fars)
    )
    means = far_densities - near_densities
    return signs * means, means**2 + nears * near_densities - fars * far_densities
