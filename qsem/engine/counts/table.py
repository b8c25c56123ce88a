"""A table of a count family's log-probabilities and their derivatives.

The quadrature needs them for every paper at every node, and a family is slow to evaluate. So the
range of the linear predictor is cut into cells of equal width. For each distinct count, the family
is evaluated at the two ends of a cell, called knots, and is interpolated between them by Hermite
polynomials. A cell is filled only when it, or a cell near it, is first needed.

The names f, g and h are those of `qsem.engine.counts.families`.
"""

from functools import cache

import numpy as np

from qsem.arrays import Floats, Ints
from qsem.engine.counts.families import Family

# The range of the linear predictor.
LOWEST = -40.0
HIGHEST = 24.0

# The width of a cell. Luck smooths the log-probabilities, so that wide cells are as accurate.
_NARROW = 0.1
_WIDE = 0.2
_SMOOTHING_LUCK = 0.25

# A cell has three polynomials. These rows hold their coefficients, from the lowest power up.
_ROWS_OF_F = range(6)
_ROWS_OF_G = range(6, 12)
_ROWS_OF_H = range(12, 16)
_N_ROWS = 16

_REACH = 1.0  # on each side of a cell, within which the other cells are filled with it

# These two are numbers of cells.
_FIRST_CAPACITY = 50  # for each distinct count
_FILLED_AT_ONCE = 1024  # so that the family's arrays stay in the processor's cache


@cache
def _hermite_matrix(n_conditions: int, width: float) -> Floats:
    """Return the matrix that turns a function's values at two knots into polynomial coefficients.

    Each knot gives `n_conditions` numbers: the value and then its derivatives by the predictor.
    The left knot comes first. The polynomial's argument runs from 0 to 1 across the cell.
    """
    monomials = [np.polynomial.Polynomial.basis(power) for power in range(2 * n_conditions)]
    conditions = []
    for knot in (0, 1):
        for order in range(n_conditions):
            conditions.append(
                [monomial.deriv(order)(knot) / width**order for monomial in monomials]
            )
    return np.linalg.inv(conditions)


class ProbabilityTable:
    """A family's log-probabilities for some distinct counts, at one value of luck.

    Call `locate` first, and pass its results to `log_probability` or `by_luck`.
    """

    def __init__(self, family: Family, counts: Ints, luck: float) -> None:
        self._family = family
        self._counts = counts
        self._luck = luck
        self._width = _WIDE if luck > _SMOOTHING_LUCK else _NARROW
        self._n_cells = round((HIGHEST - LOWEST) / self._width) + 1  # for each distinct count
        # A cell's key is count index * n_cells + its position along the predictor.
        self._column_of_key = np.zeros(len(counts) * self._n_cells, dtype=np.int32)
        self._coefficients = np.empty((_N_ROWS, 1 + _FIRST_CAPACITY * len(counts)))
        self._n_columns = 1  # column 0 is never used, so that 0 can mean "not filled yet"

    def locate(self, count_indices: Ints, predictor: Floats) -> tuple[Ints, Floats]:
        """Return each predictor's column in the table, and how far across its cell it lies.

        `count_indices` is (papers,) and points into the distinct counts. `predictor` and both
        results are (papers,) or (nodes, papers). A predictor beyond the range is moved to its end.
        """
        keys, fraction = self._cells_of(count_indices, predictor)
        columns = self._column_of_key.take(keys)
        if not columns.all():
            self._fill_around(keys[columns == 0])
            columns = self._column_of_key.take(keys)
        return columns.astype(np.intp), fraction

    def prepare(self, count_indices: Ints, predictor: Floats) -> None:
        """Fill the cells around these predictors, (papers,), before they are needed.

        This changes no result, but one large fill is much quicker than many small ones.
        """
        keys, _ = self._cells_of(count_indices, predictor)
        self._fill_around(keys)

    def log_probability(self, columns: Ints, fraction: Floats) -> tuple[Floats, Floats, Floats]:
        """Return f, f' and f'': the log-probability and its two derivatives by the predictor."""
        value, first, half_second = self._taylor_terms(_ROWS_OF_F, columns, fraction, order=2)
        first *= 1 / self._width
        second = np.multiply(half_second, 2 / self._width**2, out=half_second)
        return value, first, second

    def by_luck(self, columns: Ints, fraction: Floats) -> tuple[Floats, Floats, Floats]:
        """Return g, g' and h: the derivatives by luck, by luck and predictor, and by luck twice."""
        by_luck, mixed = self._taylor_terms(_ROWS_OF_G, columns, fraction, order=1)
        (by_luck_twice,) = self._taylor_terms(_ROWS_OF_H, columns, fraction, order=0)
        mixed *= 1 / self._width
        return by_luck, mixed, by_luck_twice

    def _taylor_terms(
        self, rows: range, columns: Ints, fraction: Floats, order: int
    ) -> list[Floats]:
        """Return a polynomial's value and derivatives up to `order`, the nth divided by n!.

        This is Horner's scheme. It works in place, because count models spend most time here.
        All columns are in range, so `take` may wrap, which is its quickest mode.
        """
        terms = [self._coefficients[rows[-1]].take(columns, mode="wrap")]
        for row in reversed(rows[:-1]):
            highest_order = len(terms) - 1
            if highest_order < order:
                terms.append(terms[-1].copy())
            for n in range(highest_order, 0, -1):
                terms[n] *= fraction
                terms[n] += terms[n - 1]
            terms[0] *= fraction
            terms[0] += self._coefficients[row].take(columns, mode="wrap")
        return terms

    def _fill_around(self, keys: Ints) -> None:
        """Fill the cells with these keys, which may repeat, and their neighbours, if still empty."""
        is_wanted = np.zeros(len(self._column_of_key), dtype=bool)
        is_wanted[keys] = True
        reach = round(_REACH / self._width)
        neighbours = np.flatnonzero(is_wanted)[:, None] + np.arange(-reach, reach + 1)
        is_wanted.put(neighbours, True, mode="clip")
        wanted = np.flatnonzero(is_wanted)
        empty = wanted[self._column_of_key[wanted] == 0]
        for start in range(0, len(empty), _FILLED_AT_ONCE):
            self._fill(empty[start : start + _FILLED_AT_ONCE])

    def _fill(self, keys: Ints) -> None:
        """Store the polynomials of the cells with these distinct keys."""
        start = self._n_columns
        end = start + len(keys)
        if end > self._coefficients.shape[1]:
            more_columns = np.empty((_N_ROWS, end + len(keys)))
            self._coefficients = np.hstack([self._coefficients[:, :start], more_columns])
        self._coefficients[:, start:end] = self._polynomials(keys)
        self._column_of_key[keys] = np.arange(start, end)
        self._n_columns = end

    def _polynomials(self, keys: Ints) -> Floats:
        """Return the coefficients of the cells with these keys, (rows, keys)."""
        # Knots are numbered like cells, but each count has one more. Neighbours share a knot.
        left_knots = keys + keys // self._n_cells
        knots, places = np.unique([left_knots, left_knots + 1], return_inverse=True)
        count_indices, positions = np.divmod(knots, self._n_cells + 1)
        predictors = LOWEST + self._width * positions
        values = self._family(self._counts[count_indices], predictors, self._luck)

        left, right = places.reshape(2, -1)
        at_left = values[:, left]
        at_right = values[:, right]
        quintic = _hermite_matrix(3, self._width)
        cubic = _hermite_matrix(2, self._width)
        f = quintic @ np.vstack([at_left[:3], at_right[:3]])
        g = quintic @ np.vstack([at_left[3:6], at_right[3:6]])
        h = cubic @ np.vstack([at_left[6:], at_right[6:]])
        return np.vstack([f, g, h])

    def _cells_of(self, count_indices: Ints, predictor: Floats) -> tuple[Ints, Floats]:
        """Return the key of each predictor's cell, and how far across the cell it lies.

        `count_indices` is (papers,). `predictor` and both results are (papers,) or (nodes, papers).
        """
        position = np.clip(predictor, LOWEST, HIGHEST)
        position -= LOWEST
        position *= 1 / self._width
        cells = np.floor(position)
        position -= cells
        cells += count_indices * float(self._n_cells)
        return cells.astype(np.intp), position
