"""Count, sum and span the values of rows by their owner, such as papers by their researcher."""

import numpy as np

from qsem.arrays import Flags, Floats, Ints

_SHORTEST_USEFUL_RUN = 4  # rows, on average


def rows_by_owner(owners: Ints, size: int) -> list[Ints]:
    """Return each owner's rows, in rising order. `owners` holds numbers from 0 to `size` - 1."""
    order = stable_order(owners)
    return np.split(order, np.cumsum(np.bincount(owners, minlength=size))[:-1])


def career_order(owners: Ints, years: Floats) -> Ints:
    """Return the order by owner and then by year, in which sums by either are twice as fast."""
    by_year = stable_order(np.nan_to_num(years).astype(np.intp))
    return by_year[stable_order(owners[by_year])]


def distinct_numbers(numbers: Ints) -> tuple[Ints, Ints]:
    """Return what `np.unique` does with `return_inverse`, for small numbers and without sorting."""
    is_there = np.zeros(numbers.max() + 1, dtype=bool)
    is_there[numbers] = True
    return np.flatnonzero(is_there), (np.cumsum(is_there) - 1)[numbers]


def stable_order(numbers: Ints) -> Ints:
    """Return the order of numbers from 0 up, in which equal ones stay as they are."""
    narrow = numbers.astype(np.min_scalar_type(numbers.max(initial=0)))  # these sort faster
    return np.argsort(narrow, kind="stable")


class Owners:
    """Groups rows by their owner.

    `owners` has shape (rows,), and holds numbers from 0 to `size` - 1. Every result has shape (size,).

    NumPy is slow at adding many rows in succession to the same owner. So where the rows come in
    long runs of one owner, each run is first reduced to one value.
    """

    def __init__(self, owners: Ints, size: int) -> None:
        self._n_owners = size
        self._n_rows = len(owners)
        self._owners = owners  # of each row, or of each run if there are runs
        self._run_starts: Ints | None = None

        owner_changes = owners[1:] != owners[:-1]
        if _SHORTEST_USEFUL_RUN * np.count_nonzero(owner_changes) < len(owners):
            self._run_starts = np.append(0, np.flatnonzero(owner_changes) + 1)
            self._owners = owners[self._run_starts]

    def counts(self) -> Ints:
        """Return each owner's number of rows."""
        run_lengths = None
        if self._run_starts is not None:
            run_lengths = np.diff(self._run_starts, append=self._n_rows)
        counts = np.bincount(self._owners, weights=run_lengths, minlength=self._n_owners)
        return counts.astype(np.intp)

    def rows_of(self, wanted: Flags | Ints | slice) -> Ints:
        """Return the rows of the wanted owners, by owner and then in their own order."""
        is_wanted = np.zeros(self._n_owners, dtype=bool)
        is_wanted[wanted] = True
        runs = np.flatnonzero(is_wanted.take(self._owners))
        runs = runs[stable_order(self._owners[runs])]
        if self._run_starts is None:
            return runs
        lengths = np.diff(self._run_starts, append=self._n_rows)[runs]
        shifts = self._run_starts[runs] - (np.cumsum(lengths) - lengths)
        return np.repeat(shifts, lengths) + np.arange(lengths.sum())

    def sums(self, values: Floats) -> Floats:
        """Return each owner's sum of the values, which have shape (rows,)."""
        run_sums = self._reduce_runs(np.add, values)
        return np.bincount(self._owners, weights=run_sums, minlength=self._n_owners).astype(float)

    def lowest(self, values: Floats) -> Floats:
        """Return each owner's lowest value, with NaNs as in `spans`."""
        return self._extremes(np.fmin, values)

    def spans(self, values: Floats) -> Floats:
        """Return each owner's highest value minus their lowest. The values have shape (rows,).

        NaNs are skipped, and an owner who has no other value gets NaN.
        """
        return self._extremes(np.fmax, values) - self.lowest(values)

    def _extremes(self, extreme: np.ufunc, values: Floats) -> Floats:
        """Return each owner's highest value for np.fmax, or their lowest for np.fmin."""
        extremes = np.full(self._n_owners, np.nan)
        extreme.at(extremes, self._owners, self._reduce_runs(extreme, values))
        return extremes

    def _reduce_runs(self, operation: np.ufunc, values: Floats) -> Floats:
        """Return one value for each run. Without runs, return the values as they are."""
        if self._run_starts is None:
            return values
        return operation.reduceat(values, self._run_starts)
