"""Researcher-year cells, and the linear algebra of drift on them, for all careers at once.

A researcher's papers of one year are exchangeable, so sums stand for them.

The inverse T of the correlation matrix of a career's drift is tridiagonal. So is

    P = T + ratio * diag(the cells' numbers of papers),

and given Q and the papers, the drift has the covariance luck * ratio * inv(P). Factoring P is the
forward pass of a Kalman filter, and solving with it is the smoother. All careers stand one after
another in one such matrix, so that LAPACK makes each pass in one call.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qsem.arrays import Floats, Ints
from qsem.grouping import distinct_numbers

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Cells:
    """The cells in order of researcher and year. Someone without a dated paper has an empty one."""

    owners: Ints  # (cells,)
    years: Ints  # (cells,)
    counts: Floats  # (cells,) of papers, or the sums of their weights
    paper_cells: Ints  # (papers,) the cell of each
    starts: Ints  # (researchers,) the first cell of each

    @classmethod
    def of(cls, owners: Ints, years: Ints, n_researchers: int, every_year: bool = False) -> "Cells":
        """Gather dated papers. With `every_year`, a career's years without a paper get cells too."""
        first_year = int(years.min()) if len(years) else 0
        stride = int(years.max(initial=first_year)) - first_year + 1
        paper_keys = owners * stride + (years - first_year)
        without_papers = np.flatnonzero(np.bincount(owners, minlength=n_researchers) == 0)
        keys, places = distinct_numbers(np.append(paper_keys, without_papers * stride))
        if every_year:
            keys = _with_gaps_filled(keys, stride)
            places = np.searchsorted(keys, paper_keys)
        paper_cells = places[: len(owners)]
        cell_owners, cell_years = np.divmod(keys, stride)
        counts = np.bincount(paper_cells, minlength=len(keys)).astype(float)
        starts = np.searchsorted(cell_owners, np.arange(n_researchers))
        return cls(cell_owners, cell_years + first_year, counts, paper_cells, starts)

    def with_weights(self, weights: Floats) -> "Cells":
        """Return the same cells, in which the papers have these weights (papers,)."""
        return replace(self, counts=self.sums(weights))

    def __len__(self) -> int:
        return len(self.owners)

    @cached_property
    def lasts(self) -> Ints:
        """The last cell of each researcher."""
        return np.append(self.starts[1:], len(self)) - 1

    @cached_property
    def gaps(self) -> Ints:
        """The years from each cell to the next, with 0 after a researcher's last one."""
        gaps = np.diff(self.years, append=0)
        gaps[self.lasts] = 0
        return gaps

    @cached_property
    def n_papers(self) -> Floats:
        """Each researcher's number of dated papers."""
        return self.totals(self.counts)

    def sums(self, values: Floats) -> Floats:
        """Return the sums (cells,) of these values (papers,)."""
        return np.bincount(self.paper_cells, values, len(self)).astype(float, copy=False)

    def totals(self, values: Floats) -> Floats:
        """Return the sums (researchers,) of these values (cells,)."""
        return np.add.reduceat(values, self.starts)

    def spread(self, values: Floats) -> Floats:
        """Return these values (researchers,) for each of their cells."""
        return values.take(self.owners)

    def weighted_totals(self, weights: Floats, values: Any) -> Any:
        """Return each researcher's sum of these weights (cells,) times the values (cells, ...)."""
        from scipy.sparse import csr_array

        return csr_array((weights, *self._places), (len(self.starts), len(self))) @ values

    @cached_property
    def _places(self) -> tuple[Ints, Ints]:
        bounds = np.append(self.starts, len(self))
        return np.arange(len(self), dtype=np.int32), bounds.astype(np.int32)

    def means(self, values: Floats) -> Floats:
        """Return the means (researchers,) of these values (cells,) over each one's papers."""
        divisors = np.where(self.n_papers > 0, self.n_papers, 1)
        return self.weighted_totals(self.counts, values) / divisors

    def centred(self, values: Floats) -> Floats:
        """Return these values (cells,) less their mean over each researcher's papers."""
        return values - self.spread(self.means(values))

    def contrasts(self, weights: Floats, sums: "csr_array") -> Floats:
        """Return weighted totals (researchers, columns) of the papers' deviations from their mean.

        Each cell has a weight. The weights are centred in place of the sums, which so stay sparse.
        """
        return self.weighted_totals(self.centred(weights), sums).toarray()

    @cached_property
    def lag_shares(self) -> Floats:
        """The shares of the pairs of one researcher's papers that are 0, 1, 2, ... years apart.

        Each career counts by its number of papers, and not by its number of pairs.
        """
        sizes = np.bincount(self.paper_cells, minlength=len(self)).astype(float)
        weights = self.spread(1 / np.maximum(self.totals(sizes) - 1, 1))
        years, columns = distinct_numbers(self.years - self.years.min())
        by_year = np.zeros((len(self.starts), len(years)))
        by_year[self.owners, columns] = sizes * np.sqrt(weights)
        by_lag = np.bincount(np.abs(years[:, None] - years).ravel(), (by_year.T @ by_year).ravel())
        by_lag[0] = weights @ (sizes * (sizes - 1))  # no paper is a pair with itself
        return np.trim_zeros(by_lag, "b") / by_lag.sum() if by_lag.any() else np.ones(1)


def _with_gaps_filled(keys: Ints, stride: int) -> Ints:
    """Return the sorted keys together with all that lie between two of one researcher."""
    is_same_researcher = np.diff(keys // stride, append=-1) == 0
    lengths = np.where(is_same_researcher, np.diff(keys, append=0), 1)
    first_places = np.cumsum(lengths) - lengths
    return np.repeat(keys - first_places, lengths) + np.arange(lengths.sum())


class Step(NamedTuple):
    """The k-th cells of all careers that have so many, the longest first, and some sums in them."""

    cells: Ints  # (careers,)
    rows: Ints  # (entries,) places among those cells
    columns: Ints  # (entries,)
    entries: Floats  # (entries,)


def in_steps(cells: Cells, sums: "csr_array") -> list[Step]:
    """Return the sums (cells, columns) for a pass along all careers at once."""
    lengths = cells.lasts + 1 - cells.starts
    starts = cells.starts[np.argsort(-lengths, kind="stable")]
    n_longer = len(starts) - np.cumsum(np.bincount(lengths))[:-1]
    by_step = [starts[:size] + place for place, size in enumerate(n_longer)]
    entries = sums[np.concatenate(by_step)].tocoo()
    firsts = np.cumsum(n_longer) - n_longer
    cuts = np.searchsorted(entries.row, firsts[1:])
    parts = (np.split(values, cuts) for values in (entries.row, entries.col, entries.data))
    return [
        Step(its_cells, rows - first, columns, values)
        for its_cells, first, rows, columns, values in zip(by_step, firsts, *parts, strict=True)
    ]


class Chain:
    """The matrices of some cells. Raise LinAlgError unless the persistence is below 1."""

    def __init__(self, cells: Cells, ratio: float, persistence: float) -> None:
        if not abs(persistence) < 1:
            raise np.linalg.LinAlgError
        self._cells = cells
        self._ratio = ratio
        # These small arrays are indexed by the gap. A gap of 0 parts two careers.
        gaps = np.arange(1, cells.gaps.max() + 1)
        self._correlations = np.append(0.0, persistence**gaps)
        self._renewed = 1 - self._correlations**2  # the share of the variance that is new
        self._pivots, self._multipliers = _factored(*self._bands())

    def _bands(self) -> tuple[Floats, Floats]:
        """Return the diagonal of P, and the entries next to it."""
        gaps = self._cells.gaps
        # Each two neighbours add a 2 by 2 block to T, whose entries go by their gap.
        to_next = (1 / self._renewed).take(gaps)
        diagonal = self._ratio * self._cells.counts
        diagonal += to_next
        to_next -= 1
        diagonal[1:] += to_next[:-1]
        return diagonal, (-self._correlations / self._renewed).take(gaps[:-1])

    def solve(self, sums: Floats) -> Floats:
        """Return inv(P) @ sums, for sums of the shape (cells,) or (cells, columns)."""
        from scipy.linalg.lapack import dpttrs

        return dpttrs(self._pivots, self._multipliers, sums)[0]

    def products(self, steps: list[Step], n_columns: int) -> Floats:
        """Return sums' inv(P) sums. With P = L D L', that takes only the forward pass."""
        scales = self._pivots**-0.5
        carried = np.zeros(len(scales))  # the share of the cell before
        carried[1:] = -self._multipliers * scales[1:] / scales[:-1]
        solved = np.zeros((len(steps[0].cells), n_columns))
        products = np.zeros((n_columns, n_columns))
        for cells, rows, columns, entries in steps:
            solved = solved[: len(cells)]
            solved *= carried[cells, None]
            np.add.at(solved.ravel(), rows * n_columns + columns, entries * scales[cells][rows])
            products += solved.T @ solved
        return products

    @property
    def log_determinants(self) -> Floats:
        """Each researcher's ln|P| - ln|T|."""
        factors = self._renewed.take(self._cells.gaps)
        factors *= self._pivots
        return self._cells.totals(np.log(factors, out=factors))

    @cached_property
    def inverse_diagonal(self) -> Floats:
        """The diagonal of inv(P). It follows from a pass in each direction."""
        diagonal, next_to_it = self._bands()
        backward_pivots, _ = _factored(diagonal[::-1].copy(), next_to_it[::-1])
        return 1 / (self._pivots + backward_pivots[::-1] - diagonal)

    def draw(self, random: np.random.Generator) -> Floats:
        """Draw values (cells,) whose covariance matrix is inv(P)."""
        scaled = np.sqrt(self._pivots) * random.standard_normal(len(self._pivots))
        scaled[1:] += self._multipliers[: len(scaled) - 1] * scaled[:-1]
        return self.solve(scaled)


def _factored(diagonal: Floats, next_to_it: Floats) -> tuple[Floats, Floats]:
    """Return the diagonal of D and the entries below that of L, where the matrix is L D L'.

    They take the place of the arguments.
    """
    from scipy.linalg.lapack import dpttrf

    if len(diagonal) == 1:
        next_to_it = np.zeros(1)  # SciPy takes no empty array
    pivots, multipliers, failure = dpttrf(diagonal, next_to_it, overwrite_d=True, overwrite_e=True)
    if failure:
        raise np.linalg.LinAlgError
    return pivots, multipliers


class DriftDraws:
    """Drift of variance 1. Papers without a year get theirs as the likelihood assumes."""

    def __init__(self, owners: Ints, years: Floats, persistence: float) -> None:
        self._is_dated = ~np.isnan(years)
        self._undated_owners = owners[~self._is_dated]
        whole_years = years[self._is_dated].astype(np.intp)
        self._cells = Cells.of(owners[self._is_dated], whole_years, int(owners.max()) + 1)
        self._chain = Chain(self._cells, 0.0, persistence)
        self._persistence = persistence

    def draw(self, random: np.random.Generator) -> Floats:
        """Return each paper's drift."""
        cells = self._cells
        cell_drifts = self._chain.draw(random)
        drift = np.empty(len(self._is_dated))
        drift[self._is_dated] = cell_drifts[cells.paper_cells]
        if len(self._undated_owners):
            drift[~self._is_dated] = self._undated_drifts(cell_drifts, random)
        return drift

    def _undated_drifts(self, cell_drifts: Floats, random: np.random.Generator) -> Floats:
        cells = self._cells
        correlation = np.polynomial.polynomial.polyval(self._persistence, cells.lag_shares)
        means = cells.totals(cells.counts * cell_drifts) / np.maximum(cells.n_papers, 1)
        means = np.where(
            cells.n_papers > 0, means, np.sqrt(correlation) * cell_drifts[cells.starts]
        )
        return random.normal(means[self._undated_owners], np.sqrt(max(1 - correlation, 0)))
