"""The distinct values of a column of text, which reading and modelling ask for several times."""

import weakref

import numpy as np
import pandas as pd

from qsem.arrays import Ints

# What has been found, by the id of an Arrow array. Such an array never changes.
_found: dict[int, tuple[Ints, pd.Index]] = {}


def factorize(column: pd.Series) -> tuple[Ints, pd.Index]:
    """Return what `pd.factorize` does. For categories in Arrow, remember it as long as they exist."""
    if not isinstance(column.array, pd.arrays.ArrowStringArray):
        return pd.factorize(column)
    texts = column.array.__arrow_array__()
    if id(texts) in _found:
        codes, distinct = _found[id(texts)]
        return codes.astype(np.intp), distinct

    codes, distinct = pd.factorize(column)
    if len(distinct) <= np.iinfo(np.int16).max:
        _found[id(texts)] = (codes.astype(np.int16), distinct)
        weakref.finalize(texts, _found.pop, id(texts), None)
    return codes, distinct
