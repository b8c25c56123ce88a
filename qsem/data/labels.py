"""Text that names something: ids, which are exact, and categories, whose spelling may vary."""

import re
import unicodedata

import numpy as np
import pandas as pd
from pandas.api import types

from qsem.arrays import Ints
from qsem.data.numbers import BadValueError, is_number_column
from qsem.errors import quote

# A spreadsheet runs text that starts with one of these, unless an apostrophe stands before it.
FORMULA_START = r"[=+\-@\t\r]"
_SPREADSHEET_DIGITS = 1e15
_TOTAL_WORDS = "total|totals|subtotal|average|ergebnis"
_ONLY_WORDS = "sum|summe|gesamt|gesamtergebnis|totaal|mean|median"
_TOTALS = f"(?:.* )?(?:{_TOTAL_WORDS})|{_ONLY_WORDS}"
_LIST_MARK = "[;|]"
_ROUNDED = r"\d[.,]\d+E\+\d\d"
_SPREADSHEET_ERROR = r"#(?:N/A|NV|[A-Z/0]+[!?])"


# For other engines, which bring a few such ids here to be judged.
DOUBTFUL_ID = f"^(?:{_ROUNDED}|{_SPREADSHEET_ERROR})$|{_LIST_MARK}"
ID_OF_TOTALS = f"^(?:{_TOTALS}):*$"


def tidy_text(values: pd.Series) -> pd.Series:
    """Values without gaps as text, with the differences that nobody can see taken out."""
    if not isinstance(values.dtype, pd.StringDtype):
        values = pd.Series([_as_text(value) for value in values], dtype=str)
    if not values.str.contains(r"[^ -~]|^[ ']|  | $").any():
        return values
    if values.str.contains(r"[^ -~]").any():
        values = values.str.normalize("NFC").str.replace(re.compile(r"\s"), " ", regex=True)
        values = values.str.replace("[\u200b\ufeff]", "", regex=True)
    values = values.str.strip().str.replace(r"  +", " ", regex=True)
    return values.str.replace(f"^'('*{FORMULA_START})", r"\1", regex=True)


def _as_text(value: object) -> str:
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def text_ids(column: pd.Series) -> pd.Series:
    """A file's ids as text, whatever type the file stored them in."""
    if isinstance(column.dtype, pd.StringDtype):
        return column
    codes, distinct = pd.factorize(column)
    _check_digits_kept(codes, distinct, column.dtype)
    text = tidy_text(pd.Series(distinct))
    return pd.Series(text.array.take(codes, allow_fill=True), index=column.index)


def identify(column: pd.Series) -> tuple[Ints, pd.Index]:
    """Each row's place among the distinct ids, and those ids, sorted."""
    if (
        isinstance(column.dtype, np.dtype)
        and column.dtype.kind == "i"
        and (found := _dense_ids(column.to_numpy()))
    ):
        return found
    codes, distinct = (
        _factorize_runs(column)
        if isinstance(column.dtype, pd.StringDtype)
        else pd.factorize(column)
    )
    distinct = pd.Index(np.asarray(distinct)) if column.dtype == "category" else distinct
    missing = "the researcher's id is missing. Fill it in, or remove the row."
    if (codes < 0).any():
        raise BadValueError(codes < 0, missing)
    _check_digits_kept(codes, distinct, column.dtype)
    if is_number_column(pd.Series(distinct)):
        order = np.argsort(distinct)
    else:
        text = tidy_text(pd.Series(distinct))
        if (text == "").any():
            raise BadValueError((text == "").to_numpy()[codes], missing)
        merged, tidy = pd.factorize(text)
        codes = merged[codes] if len(tidy) < len(distinct) else codes
        is_text = types.infer_dtype(distinct) == "string"
        distinct = tidy if is_text else distinct[~text.duplicated().to_numpy()]
        _check_text_ids(codes, pd.Series(tidy))
        order = _natural_order(pd.Series(tidy))
    return np.argsort(order).take(codes), distinct[order]


def _factorize_runs(text: pd.Series) -> tuple[Ints, pd.Index]:
    """A career's papers mostly stand together, and comparing neighbours is quicker than hashing."""
    if not (text.iloc[:1000].duplicated().mean() > 0.5 and text.notna().all()):
        return pd.factorize(text)
    starts = np.append(
        0, 1 + np.flatnonzero(np.asarray(text.array[1:] != text.array[:-1], dtype=bool))
    )
    codes, distinct = pd.factorize(text.iloc[starts])
    return np.repeat(codes, np.diff(starts, append=len(text))), distinct


def _dense_ids(ids: Ints) -> tuple[Ints, pd.Index] | None:
    """Whole numbers that lie close together index a table, which is quicker than hashing."""
    if not len(ids) or ids.min() < 0 or (highest := int(ids.max())) > 4 * len(ids):
        return None
    present = np.zeros(highest + 1, dtype=bool)
    present[ids] = True
    return (np.cumsum(present) - 1).take(ids), pd.Index(np.flatnonzero(present).astype(ids.dtype))


def _natural_order(text: pd.Series) -> Ints:
    """Alphabetical, but 2 before 10 where all ids are digits."""
    order: Ints = np.asarray(text.argsort(), dtype=np.intp)
    if text.str.isdigit().all():
        return order[np.argsort(text.str.len().to_numpy()[order], kind="stable")]
    return order


def _check_digits_kept(codes: Ints, distinct: pd.Index, dtype: object) -> None:
    limit = 2.0**24 if dtype == np.float32 else _SPREADSHEET_DIGITS
    if types.is_float_dtype(distinct.dtype) or distinct.dtype == object:
        rounded = [
            isinstance(id_, float | np.floating) and abs(float(id_)) >= limit for id_ in distinct
        ]
        if any(rounded):
            raise BadValueError(
                np.append(rounded, False)[codes],
                f"the id {quote(distinct[rounded.index(True)])} is stored as a number too long to "
                "keep its digits, so different ids may have become one. Store ids as text.",
            )


def _check_text_ids(codes: Ints, ids: pd.Series) -> None:
    def fail(wrong: pd.Series, problem: str) -> None:
        if wrong.any():
            first = int(np.argmax(wrong.to_numpy()))
            raise BadValueError(codes == first, f"the id {quote(ids.iloc[first])} {problem}")

    lower = ids.str.lower()
    if lower.is_unique and not lower.str.contains(f"[#;|+]|{_TOTAL_WORDS}|{_ONLY_WORDS}").any():
        return
    fail(
        ids.str.fullmatch(_ROUNDED),
        "is a long number that a spreadsheet has rounded, so different ids may have become one. "
        "Import the ids as text and save the file again.",
    )
    fail(ids.str.fullmatch(_SPREADSHEET_ERROR), "is a spreadsheet's error. Fill in the real id.")
    if (twins := lower.duplicated()).any():
        other = ids[lower == lower[twins].iloc[0]].iloc[0]
        fail(
            twins,
            f"differs from {quote(other)} only in letter case. If they are one person, spell them "
            "alike; if two, give them ids that differ in more.",
        )
    if (totals := lower.str.rstrip(":").str.fullmatch(f"(?:{_TOTALS})")).any():
        fail(totals & (np.bincount(codes) == 1), "marks a row of totals. Remove the row.")
    fail(
        ids.str.contains(_LIST_MARK),
        "is a list of authors. Give each researcher's paper a row of its own, or write the id "
        "without ; and |.",
    )


def merge_spellings(values: pd.Series, counts: Ints) -> pd.Series:
    """Replace each of these categories by the commonest that differs only in case or a period."""
    keys = [unicodedata.normalize("NFKC", value).casefold().removesuffix(".") for value in values]
    table = pd.DataFrame({"value": values, "key": keys, "count": counts})
    table["count"] = table.groupby("value")["count"].transform("sum")
    ranked = table.sort_values(["count", "value"], ascending=[False, True])
    return ranked.groupby("key")["value"].transform("first").sort_index()
