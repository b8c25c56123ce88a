"""Batches of careers that are integrated together.

Careers of similar length need similar numbers of quadrature nodes, so they share a batch. A batch
is small enough for its arrays to stay in the processor's cache.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from qsem.arrays import Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

# A batch holds about this many papers, or this many scores of slopes, whichever comes first.
_BATCH_PAPERS = 5_000
_BATCH_SCORES = 100_000


@dataclass(frozen=True)
class CareerBatch:
    """Some researchers and all their papers."""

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
    return np.argsort(sizes[owners] * len(sizes) + owners, kind="stable")


def career_batches(sizes: Ints, design: "csr_array | None") -> list[CareerBatch]:
    """Split the researchers who have papers into batches, from short careers to long ones.

    `sizes` is (researchers,) and holds their numbers of papers. `design` is (papers, slopes) with
    its rows in `batch_order`, or None without paper covariates.
    """
    n_without_papers = np.count_nonzero(sizes == 0)
    sorted_researchers = np.argsort(sizes, kind="stable")[n_without_papers:]

    n_scores = 1 if design is None else design.shape[1]
    share_of_batch = np.maximum(sizes[sorted_researchers] / _BATCH_PAPERS, n_scores / _BATCH_SCORES)
    batch_numbers = np.cumsum(share_of_batch).astype(int)
    batch_starts = np.flatnonzero(np.diff(batch_numbers)) + 1

    batches = []
    first_paper = 0
    for researchers in np.split(sorted_researchers, batch_starts):
        career_sizes = sizes[researchers]
        starts = np.cumsum(career_sizes) - career_sizes
        papers = slice(first_paper, first_paper + int(career_sizes.sum()))
        to_scores = None if design is None else _score_matrix(design[papers], career_sizes)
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
