"""A paper's baseline is the world's mean impact for its field and year, and gives its multiple m."""

import numpy as np

from qsem.arrays import Floats
from qsem.errors import ModelError, listing, quote
from qsem.model.encodings import Numbers
from qsem.ranking.likelihoods import LOGARITHMS, Logarithms, Rounded
from qsem.ranking.papers import CountedPapers

BASELINE = "baseline"

_HIGHEST = 10.0  # which would be 22,000 citations for the typical paper
_MOST_UNDATED = 5  # papers that may have the mean baseline, if their author has no others
_LEAST_IMPACT = 0.005  # which a lower mean impact counts as


def mean_baseline(papers: CountedPapers) -> float:
    """Return the mean of the baselines that are known."""
    baselines = _given_baselines(papers)
    is_known = ~np.isnan(baselines)
    known = baselines[is_known]
    if (known == known.round()).all():
        raise _no_baselines("has no numbers with decimals")
    return float(np.average(known, weights=papers.shares[is_known]))


def baselines_of(papers: CountedPapers, mean: float) -> Floats:
    """Return each paper's baseline. A paper without one gets the mean of its author's others.

    Only an author of a few undated papers may have none, and gets the `mean` of all.
    """
    baselines = _given_baselines(papers)
    is_known = ~np.isnan(baselines)
    n_papers, n_dated, n_known, sums = (
        np.bincount(papers.owners, weights, papers.n_researchers)
        for weights in (None, papers.is_dated, is_known, np.nan_to_num(baselines))
    )
    may_have_none = (n_dated == 0) & (n_papers <= _MOST_UNDATED) & ("year" in papers.careers.papers)
    without_any = papers.careers.researchers.index[(n_known == 0) & (n_papers > 0) & ~may_have_none]
    if len(without_any):
        raise ModelError(
            f"No paper of {listing(without_any, 10)} has a baseline, though those of others do, so a "
            "ranking would be biased by field. Fetch everyone with baselines, or fill in the column "
            f"{BASELINE}. To rank without baselines, remove that column, or name the adjustments, as "
            "in adjust=['year', 'field'] (--adjust)."
        )
    means = np.where(n_known > 0, sums / np.maximum(n_known, 1), mean)
    return np.where(is_known, baselines, means[papers.owners])


def log_multiples_for(
    family: Rounded | Logarithms, impacts: Floats, mean_impact: float, variance: float
) -> Floats:
    """Return the ln m at which papers have these mean impacts, if m = 1 gives the `mean_impact`.

    The variance is that of Q + luck.
    """
    tabulated, _ = family.moments(family.mean_of_q(mean_impact, variance), LOGARITHMS, variance)
    return np.interp(np.maximum(impacts, tabulated[0] + _LEAST_IMPACT), tabulated, LOGARITHMS)


def _given_baselines(papers: CountedPapers) -> Floats:
    values = papers.values(BASELINE)
    try:
        baselines = Numbers(BASELINE).numbers(values)
    except ModelError:
        raise _no_baselines("holds other things than numbers") from None
    is_impossible = (baselines < 0) | (baselines > _HIGHEST)
    if is_impossible.any():
        row = int(is_impossible.argmax())
        raise _no_baselines(f"is {baselines[row]:g} for a paper of {quote(values.index[row])}")
    return baselines


def _no_baselines(problem: str) -> ModelError:
    return ModelError(
        f"A ranking takes the column {BASELINE} for the world's mean of ln(citations + 1) in a paper's "
        f"field and year, but it {problem}. If it is something else, rename it."
    )
