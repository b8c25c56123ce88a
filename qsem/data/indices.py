"""The familiar numbers of a career, which stand beside its Q."""

import numpy as np

from qsem.data.careers import Careers

INDICES = ("total_citations", "h_index")  # person variables that all data have


def citations_and_h_index(careers: Careers) -> tuple[np.ndarray, np.ndarray]:
    """Return each researcher's total and h-index. Both are NaN if no count of theirs is known."""
    stored = careers.papers["citations"].to_numpy()
    # Counts that were read as logarithms come back a hair short.
    counts = np.nan_to_num(stored).round(6).clip(0)
    totals = np.bincount(careers.owners, counts)

    # One whole number sorts by researcher and then from the highest count down, much faster than two.
    highest = len(counts)  # no h-index is higher
    shortfalls = highest - counts.clip(max=highest).astype(np.intp)
    keys = np.sort(careers.owners * (highest + 1) + shortfalls)
    owners, shortfalls = np.divmod(keys, highest + 1)
    n_papers = np.bincount(owners)
    place_in_career = 1 + np.arange(len(owners)) - (np.cumsum(n_papers) - n_papers)[owners]
    h_index = np.bincount(owners, highest - shortfalls >= place_in_career)
    has_counts = np.bincount(careers.owners, ~np.isnan(stored)) > 0
    return _whole_if_exact(totals, has_counts), _whole_if_exact(h_index, has_counts)


def _whole_if_exact(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    values = np.where(known, values, np.nan)
    are_whole = ((values == values.round()) & (values < 2**53)).all()
    return values.astype(np.int64) if are_whole else values
