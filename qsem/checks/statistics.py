"""What each simulated check measures on a set of impacts: a number, and the points of its figure."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.checks.papers import Decomposition

FEWEST_DATED_PAPERS = 4  # in a career that is split in halves

_MOST_BINS = 10
_FEWEST_IN_A_BIN = 5
_N_QUANTILES_SHOWN = 15
_MOST_LAGS_SHOWN = 8
_N_CAREER_STAGES = 5
_LARGEST_COUNT_SHOWN = 8
_MOST_TOP_PLACES_SHOWN = 12

Points = tuple[Floats, Floats]  # x and y

OTHER_OFFSET = 0.1

Rescoring = Callable[[Decomposition], Floats]


class Measurement(NamedTuple):
    """A check's number for one data set, and the function that gives the points of its figure."""

    value: float
    points: Callable[[], Points]  # they are costly, and few simulations need them


Statistic = Callable[[Decomposition], Measurement]


def correlation(x: Floats, y: Floats) -> float:
    """Return Pearson's correlation. It runs thousands of times, and np.corrcoef is slower."""
    x = x - x.mean()
    y = y - y.mean()
    return float(x @ y / np.sqrt((x @ x) * (y @ y)))


def ranks(values: Floats) -> Floats:
    """Return the ranks, with 1 for the highest. Values that tie but for rounding share their mean."""
    # With the rank function of pandas, the checks take a tenth longer.
    _, places, n_tied = np.unique(-values.round(10), return_inverse=True, return_counts=True)
    mean_ranks = np.cumsum(n_tied) - (n_tied - 1) / 2
    return mean_ranks[places]


def binned(x: Floats, y: Floats) -> Points:
    """Sort the points by x into bins of equal size, and return the means of each bin."""
    n_bins = int(np.clip(len(x) // _FEWEST_IN_A_BIN, 2, _MOST_BINS))
    sizes = len(x) // n_bins + (np.arange(n_bins) < len(x) % n_bins)
    starts = np.cumsum(sizes) - sizes
    order = np.argsort(x, kind="stable")
    return np.add.reduceat(x[order], starts) / sizes, np.add.reduceat(y[order], starts) / sizes


def quantile_points(values: Floats) -> Points:
    """Return some quantiles of the standard normal distribution, and the same of these values."""
    normal = NormalDist()
    reach = min(-normal.inv_cdf(1 / len(values)), 3.0)
    normal_quantiles = np.linspace(-reach, reach, _N_QUANTILES_SHOWN)
    places = [normal.cdf(z) * (len(values) - 1) for z in normal_quantiles]
    # Sorting is several times quicker than np.quantile.
    return normal_quantiles, np.interp(places, np.arange(len(values)), np.sort(values))


def luck_skewness(parts: Decomposition) -> Measurement:
    return _skewness(parts.standardized_luck)


def luck_kurtosis(parts: Decomposition) -> Measurement:
    return _excess_kurtosis(parts.standardized_luck)


def q_skewness(parts: Decomposition) -> Measurement:
    return _skewness(_z_scores(parts.standardized_q))


def q_kurtosis(parts: Decomposition) -> Measurement:
    return _excess_kurtosis(_z_scores(parts.standardized_q))


def zeros(parts: Decomposition) -> Measurement:
    """Measure the share of uncited papers. The figure shows the share of each small count."""

    def points() -> Points:
        n_shown = _LARGEST_COUNT_SHOWN + 1
        counts = np.ceil(np.expm1(parts.impact).round(6))
        tally = np.bincount(np.minimum(counts, n_shown).astype(int), minlength=n_shown)
        return np.arange(n_shown, dtype=float), tally[:n_shown] / len(counts)

    return Measurement(float(np.mean(parts.impact == 0)), points)


def luck_by_q(parts: Decomposition) -> Measurement:
    """Measure the correlation of the size of a paper's luck with its author's Q."""
    papers = parts.papers
    luck = parts.standardized_luck
    q = papers.for_papers(parts.standardized_q)[papers.shows_luck]

    def points() -> Points:
        has_several = papers.n_papers > 1
        n_papers = papers.n_papers[has_several]
        squares = papers.means(parts.deviations**2)[has_several]
        return binned(parts.means[has_several], squares * n_papers / (n_papers - 1))

    return Measurement(correlation(np.abs(luck), q), points)


def best_paper(parts: Decomposition) -> Measurement:
    """Measure how far a researcher's best paper lies above the mean of their others, on average."""
    has_several = parts.papers.n_papers > 1
    n_papers = parts.papers.n_papers[has_several]
    best = parts.best_impact[has_several]
    mean_of_rest = (parts.means[has_several] * n_papers - best) / (n_papers - 1)
    return Measurement(float(np.mean(best - mean_of_rest)), lambda: binned(mean_of_rest, best))


def top_papers(parts: Decomposition) -> Measurement:
    """Measure how many other top papers the author of a top paper has, on average."""
    papers = parts.papers
    n_top = _n_top_papers(len(parts.impact))
    top_rows = np.argpartition(parts.untied, -n_top)[-n_top:]
    n_by_author = np.bincount(papers.owners[top_rows], minlength=papers.n_researchers)

    def points() -> Points:
        places = np.geomspace(1, min(n_top, papers.n_researchers), _MOST_TOP_PLACES_SHOWN)
        whole_places = np.unique(places.round().astype(int))
        cumulative_shares = np.cumsum(np.sort(n_by_author)[::-1]) / n_top
        return whole_places.astype(float), cumulative_shares[whole_places - 1]

    return Measurement(float(n_by_author @ (n_by_author - 1) / n_top), points)


def odd_even(parts: Decomposition) -> Measurement:
    """Measure the correlation between the means of a career's odd and even papers."""
    dated = parts.papers.dated
    is_long_enough = dated.career_lengths >= FEWEST_DATED_PAPERS
    lengths = dated.career_lengths[is_long_enough]
    means = parts.means[dated.owners[dated.starts[is_long_enough]]]
    sums = np.add.reduceat(parts.dated_deviations, dated.starts)[is_long_enough]
    odd_sums = np.add.reduceat(parts.dated_deviations * dated.is_odd, dated.starts)[is_long_enough]
    n_even = lengths // 2
    return _agreement(means + odd_sums / (lengths - n_even), means + (sums - odd_sums) / n_even)


def early_late(parts: Decomposition) -> Measurement:
    """Measure the correlation between the means of a career's early and late halves."""
    starts, ends = parts.papers.dated.careers_of_at_least(FEWEST_DATED_PAPERS)
    middles = (starts + ends) // 2
    return _agreement(parts.means_of_dated(starts, middles), parts.means_of_dated(middles, ends))


def random_impact(parts: Decomposition) -> Measurement:
    """Measure where in a career its best paper lies, from 0 at the start to 1 at the end.

    By the random-impact rule every place is equally likely. The figure shows the share in each fifth.
    """
    dated = parts.papers.dated
    impact = parts.untied.take(dated.rows)
    best = np.maximum.reduceat(impact, dated.starts)
    best[dated.career_lengths < FEWEST_DATED_PAPERS] = np.nan  # which equals no paper's impact
    best_rows = np.flatnonzero(impact == np.repeat(best, dated.career_lengths))
    starts_at, ends_at = dated.stretches[:, best_rows]

    def points() -> Points:
        edges = np.linspace(0, 1, _N_CAREER_STAGES + 1)
        shares_before = np.clip((edges[:, None] - starts_at) / (ends_at - starts_at), 0, 1)
        return (edges[1:] + edges[:-1]) / 2, np.diff(shares_before.mean(axis=1))

    return Measurement(float(np.mean(starts_at + ends_at) / 2), points)


def autocorrelation(parts: Decomposition) -> Measurement:
    """Measure the correlation between the luck of successive papers. The figure shows more lags."""
    dated = parts.papers.dated
    luck = parts.dated_deviations

    def at_lag(lag: int) -> float:
        same_author = dated.places[lag:] >= lag
        return correlation(luck[lag:][same_author], luck[:-lag][same_author])

    def points() -> Points:
        half_a_career = int(np.median(np.repeat(dated.career_lengths, dated.career_lengths))) // 2
        lags = range(1, min(max(half_a_career, 2), _MOST_LAGS_SHOWN) + 1)
        return np.array(lags, dtype=float), np.array([at_lag(lag) for lag in lags])

    return Measurement(at_lag(1), points)


def _z_scores(values: Floats) -> Floats:
    return (values - values.mean()) / values.std()


def _skewness(z: Floats) -> Measurement:
    return Measurement(float((z * z) @ z / len(z)), lambda: quantile_points(z))


def _excess_kurtosis(z: Floats) -> Measurement:
    squares = z * z
    return Measurement(float(squares @ squares / len(z) - 3), lambda: quantile_points(z))


def _n_top_papers(n_papers: int) -> int:
    """Return a twentieth of the papers, but at least 25, and never more than a quarter."""
    return min(max(n_papers // 20, 25), n_papers // 4)


def _agreement(first: Floats, second: Floats) -> Measurement:
    return Measurement(correlation(first, second), lambda: binned(first, second))


def scores_without_best(parts: Decomposition) -> Floats:
    """Return the scores (researchers,) that result if everyone loses their best paper."""
    papers = parts.papers
    n_left = papers.n_papers - 1
    means = (parts.means * papers.n_papers - parts.best_impact) / np.maximum(n_left, 1)

    root_weights = np.sqrt(n_left / (papers.luck_variance + n_left * papers.q_variance))
    weighted_predictors = papers.q_predictors * root_weights[:, None]
    coefficients = np.linalg.lstsq(weighted_predictors, means * root_weights)[0]
    return papers.shrink(means, papers.q_predictors @ coefficients, n_left)


def scores_with_other_offset(parts: Decomposition) -> Floats:
    """Return the scores (researchers,) that result if impact is ln(citations + OTHER_OFFSET)."""
    impact = np.log(np.expm1(parts.impact) + OTHER_OFFSET)
    return Decomposition.of(parts.papers, impact).scores


# By the name of their check.
RESCORINGS: dict[str, Rescoring] = {
    "without_best": scores_without_best,
    "offset": scores_with_other_offset,
}


def rank_move(rescoring: Rescoring, parts: Decomposition) -> Measurement:
    """Measure the mean move in rank, as a share of the number of researchers."""
    ranks_before = ranks(parts.scores)
    moves = np.abs(ranks(rescoring(parts)) - ranks_before)
    return Measurement(float(moves.mean() / len(moves)), lambda: binned(ranks_before, moves))


def sensitivity_table(data: Decomposition, names: list[str]) -> pd.DataFrame:
    """Return how far scores and ranks move, with a row for each of these rescorings."""
    rows = {name: _moves(data.scores, RESCORINGS[name](data)) for name in names}
    return pd.DataFrame.from_dict(rows, orient="index")


def _moves(before: Floats, after: Floats) -> dict[str, float]:
    shifts = after - before
    moves = np.abs(shifts - shifts.mean())  # a shift of all scores alike is no move
    ranks_before = ranks(before)
    ranks_after = ranks(after)
    rank_moves = np.abs(ranks_after - ranks_before)
    return {
        "mean_move": moves.mean(),
        "largest_move": moves.max(),
        "mean_rank_move": rank_moves.mean(),
        "largest_rank_move": rank_moves.max(),
        "left_top_10": int(((ranks_before <= 10) & (ranks_after > 10)).sum()),
    }
