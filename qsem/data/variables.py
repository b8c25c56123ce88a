"""The other columns of a table: numbers where they hold numbers, and otherwise tidy categories."""

import re

import numpy as np
import pandas as pd
from pandas.api import types

from qsem.arrays import Floats, Ints
from qsem.data.distinct import factorize
from qsem.data.labels import merge_spellings, tidy_text
from qsem.data.numbers import GAP_MARKS, BadValueError, parse_numbers
from qsem.data.table import Table
from qsem.errors import DataError, counted, quote

_TRUTH_VALUES = {"true": True, "false": False}
_N_VALUES_TRIED = 20
_LETTER = re.compile("[a-df-z]")  # a number may have an e


def typed(table: Table, name: str, as_categories: bool) -> pd.Series:
    """Return a column, with text that holds only numbers, or only true and false, as such.

    Numbers stay text, as categories, if they are codes. Codes are declared so, have leading zeros,
    or are whole numbers that a typed source holds as text.
    """
    column = table.frame[name]
    if as_categories and column.dtype != "category":
        return coded(column)
    if any(map(_is_word, column.head(_N_VALUES_TRIED).tolist())):
        return column  # most text shows itself at once, which spares the work on the rest
    factorized = _factorized_text(column)
    if factorized is None:
        return column

    codes, distinct = factorized
    truth = _truth_values(distinct)
    if truth is not None:
        values = pd.Series(truth.array.take(codes, allow_fill=True), index=column.index)
        return values if values.isna().any() else values.astype(bool)
    first_values = distinct.head(_N_VALUES_TRIED)
    try:
        parse_numbers(first_values, point_is_decimal=True, may_be_large=False)
        if _are_codes(distinct, table):
            return coded(column)
        numbers = parse_numbers(distinct, table.point_is_decimal)
    except BadValueError:
        return column

    values = pd.Series(np.append(numbers, np.nan)[codes], index=column.index)
    are_whole = np.array_equal(numbers, numbers.round()) and (np.abs(numbers) < 2**53).all()
    return values.astype(np.int64) if are_whole and (codes >= 0).all() else values


def coded(column: pd.Series) -> pd.Series:
    """Return the values as categories of text."""
    codes, distinct = pd.factorize(column)
    text = tidy_text(pd.Series(distinct))
    values = text.mask(text.str.lower().isin(GAP_MARKS)).array.take(codes, allow_fill=True)
    return pd.Series(values, index=column.index).astype("category")


def tidy_categories(
    column: pd.Series, name: str, limit: int, weights: Floats | None = None
) -> tuple[pd.Series, list[str]]:
    """Give each category one spelling, the commonest, and return notes on what was merged.

    A column with more than `limit` distinct values is free text. `weights` say how many rows each
    value stands for.
    """
    factorized = _factorized_text(column)
    if factorized is None:
        return column, []
    codes, distinct = factorized
    if not 0 < len(distinct) <= limit or types.infer_dtype(distinct) in ("date", "datetime"):
        return column, []

    counts = np.bincount(codes + 1, weights)[1:]  # the first is that of the gaps
    text = tidy_text(distinct)
    merged = merge_spellings(text, counts)
    # NA may be a country or a region, so it is a gap only among numbers.
    values = merged.mask(merged.str.lower().isin(set(GAP_MARKS) - {"na"}))
    if values.array.equals(distinct.array) and values.dtype == column.dtype:
        return column, []
    tidy = pd.Series(values.array.take(codes, allow_fill=True), index=column.index)
    return tidy, _spelling_notes(name, text, merged)


def read_numbers(table: Table, name: str, may_be_large: bool = True) -> np.ndarray:
    """Return a column that must hold numbers."""
    if types.is_bool_dtype(table.frame[name].dtype):
        raise DataError(f"{table.name}: column {quote(name)} holds true and false, not numbers.")
    try:
        return parse_numbers(table.frame[name], table.point_is_decimal, may_be_large)
    except BadValueError as bad:
        raise table.bad_cell(bad.position, name, bad.problem) from None


def _factorized_text(column: pd.Series) -> tuple[Ints, pd.Series] | None:
    """Return each row's place among the distinct values, and those, if the column holds text."""
    is_text = column.dtype != "category" and types.is_string_dtype(column.dtype)
    if not is_text and column.dtype != object:
        return None
    try:
        codes, distinct = factorize(column)
    except TypeError:  # lists and the like, which can only be carried along
        return None
    return codes, pd.Series(distinct)


def _truth_values(distinct: pd.Series) -> pd.Series | None:
    """Return the values as booleans, if all that are no gap are true or false."""
    if len(distinct) > _N_VALUES_TRIED:
        return None
    words = [str(value).strip().lower() for value in distinct]
    known = set(words) - set(GAP_MARKS)
    if not known or not known <= set(_TRUTH_VALUES):
        return None
    return pd.Series([_TRUTH_VALUES.get(word) for word in words], dtype="boolean")


def _is_word(value: object) -> bool:
    """Return whether a value is text that has a letter, and is not true, false or a gap."""
    if not isinstance(value, str):
        return False
    text = value.strip().lower()
    if text in GAP_MARKS or text in _TRUTH_VALUES:
        return False
    return _LETTER.search(text) is not None


def _are_codes(distinct: pd.Series, table: Table) -> bool:
    text = distinct.astype(str).str.strip()
    if text.str.match(r"0\d").any():
        return True
    is_stored_as_text = table.is_typed and types.infer_dtype(distinct) == "string"
    return is_stored_as_text and bool(text.str.fullmatch(r"\d*").all())


def _spelling_notes(name: str, text: pd.Series, merged: pd.Series) -> list[str]:
    changed = merged != text
    if not changed.any():
        return []
    return [
        f"Column {quote(name)}: {counted(text[changed].nunique(), 'spelling')} merged with a "
        f"commoner one, such as {quote(text[changed].iloc[0])} with {quote(merged[changed].iloc[0])}."
    ]
