"""Sums over patterns of L D R, where each pattern has its own L and R, and all share the D.

The sum can be taken in two orders. Each D can meet each pattern, at a cost of directions times
patterns. Or the products of the entries of L and R can be summed over the patterns first, at a cost
of directions plus patterns, but with one more power of the matrices' size.
"""

import numpy as np

from qsem.arrays import Floats

_MOST_PRODUCTS = 20_000_000  # that are held in memory at once


def sandwiches(
    left: Floats, directions: Floats, right: Floats, are_symmetric: bool = False
) -> Floats:
    """Return the sum over patterns of left @ direction @ right, as (directions, rows, columns).

    `left` is (patterns, rows, size), `directions` is (directions, size, size), and `right` is
    (patterns, size, columns). It is quicker if both of these `are_symmetric`.
    """
    n_patterns, n_rows, size = left.shape
    n_columns = right.shape[2]
    patterns_first, directions_first = costs(n_patterns, len(directions), n_rows, size, n_columns)
    if patterns_first < directions_first:
        if are_symmetric:
            products = _products_of_triangles(left, right)
        else:
            products = left.reshape(n_patterns, -1).T @ right.reshape(n_patterns, -1)
        by_row = products.reshape(n_rows, size * size, n_columns)
        return (directions.reshape(-1, size * size) @ by_row).transpose(1, 0, 2)

    # With the patterns side by side, one matrix product also sums over them.
    left_rows = left.transpose(1, 0, 2).reshape(-1, size)
    right_rows = right.reshape(-1, n_columns)
    sums = np.empty((len(directions), n_rows, n_columns))
    for place, direction in enumerate(directions):
        sums[place] = (left_rows @ direction).reshape(n_rows, -1) @ right_rows
    return sums


def _products_of_triangles(left: Floats, right: Floats) -> Floats:
    """Return the sums over patterns of each entry of one symmetric matrix times each of the other."""
    n_patterns, size, _ = left.shape
    rows, columns = np.triu_indices(size)
    triangle = rows * size + columns
    left_entries = left.reshape(n_patterns, -1).take(triangle, axis=1)
    right_entries = right.reshape(n_patterns, -1).take(triangle, axis=1)

    places = np.empty((size, size), dtype=np.intp)  # of each entry in the triangle
    places[rows, columns] = places[columns, rows] = np.arange(len(triangle))
    return (
        (left_entries.T @ right_entries).take(places.ravel(), axis=0).take(places.ravel(), axis=1)
    )


def costs(
    n_patterns: int, n_directions: int, n_rows: int, size: int, n_columns: int
) -> tuple[float, float]:
    """Return the multiplications if the patterns are summed first, and if they are summed last."""
    summed_last = float(n_patterns * n_directions * n_rows * size * (size + n_columns))
    n_products = n_rows * size * size * n_columns
    if n_products > _MOST_PRODUCTS:
        return np.inf, summed_last
    return float((n_patterns + n_directions) * n_products), summed_last
