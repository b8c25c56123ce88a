"""Ways to look up values, so that no loop has to search a whole table each time."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qsem.arrays import Flags, Ints


def grouped(keys: Iterable[Any], values: Iterable[Any]) -> dict[Any, list[Any]]:
    """Return the values that stand beside each key, in their order."""
    values_of_key: dict[Any, list[Any]] = {}
    for key, value in zip(_plain(keys), _plain(values), strict=True):
        values_of_key.setdefault(key, []).append(value)
    return values_of_key


def positions_in(index: pd.Index, texts: pd.Series | pd.Index) -> Ints:
    """Return the position of each text in an index, or -1. The texts must have no gaps."""
    positions = pc.index_in(_in_arrow(texts), value_set=_in_arrow(index))
    return np.asarray(positions.fill_null(-1), dtype=np.intp)


def is_among(texts: pd.Series | pd.Index, others: pd.Series) -> Flags:
    """Return whether each text is one of the others. For many texts, this is quicker than isin."""
    return positions_in(pd.Index(others), texts) >= 0


def _in_arrow(texts: pd.Series | pd.Index) -> pa.Array:
    """Return texts as Arrow holds them, which looks them up without making Python objects."""
    return pa.array(texts, pa.large_string())


def _plain(values: Iterable[Any]) -> Iterable[Any]:
    """Return a column as a list, over which a loop is several times as fast."""
    return values.tolist() if isinstance(values, pd.Series | pd.Index) else values
