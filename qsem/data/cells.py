"""The values in a column's cells: numbers as people write them, tidy text, and ids.

Ids are exact, while the spelling of a category may vary.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from qsem.arrays import Flags, Floats, Ints
from qsem.errors import quote
from qsem.grouping import distinct_numbers

# R, Stata, SQL and spreadsheets write an empty value in these ways.
GAP_MARKS = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", ".")
MOSTLY_NUMBERS = 0.8  # above this share of numbers, the rest of a column are typing errors

# Like a point or a comma, these can stand between groups of three digits.
_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"
_GROUP_MARK_OF = {".": f"[,{_SPACERS}]", ",": f"[.{_SPACERS}]"}  # by the decimal mark
# Chinese and Japanese keyboards write digits and marks in full width.
_NARROW_OF_WIDE = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
# Word processors and web pages write these for a minus sign.
_MINUS_SIGNS = (
    "[\N{MINUS SIGN}\N{HYPHEN}-\N{EM DASH}\N{SMALL HYPHEN-MINUS}\N{FULLWIDTH HYPHEN-MINUS}]"
)

_INFINITE = "is infinite. Correct it, or empty the cell if it is unknown."
_NOT_A_NUMBER = "is not a number. Correct it, or empty the cell if it is unknown."
_MIXED_MARKS = "has another decimal mark than other values of this column. Use one throughout."
_AMBIGUOUS_MARK = (
    "could have a decimal mark or a thousands separator. Save the column without thousands "
    "separators, or with another number of decimals than three."
)

# A spreadsheet runs text that starts with one of these, unless an apostrophe stands before it.
FORMULA_START = r"[=+\-@\t\r]"
_ESCAPED_FORMULA = re.compile(f"^'('*{FORMULA_START})")
# The characters in these two ranges, which include the Latin letters with accents, need no tidying.
_MAY_BE_UNTIDY = "[^ -~\u00a1-\u02ff]|^[ ']|  | $"

_SPREADSHEET_DIGITS = 1e15
_LAST_WORDS_OF_TOTALS = "total|totals|subtotal|average|ergebnis"
_ONLY_WORDS_OF_TOTALS = "sum|summe|gesamt|gesamtergebnis|totaal|mean|median"
ID_OF_TOTALS = f"^(?:(?:.* )?(?:{_LAST_WORDS_OF_TOTALS})|{_ONLY_WORDS_OF_TOTALS}):*$"
ROUNDED_ID = r"\d[.,]\d+E\+\d+"  # a long number, as a spreadsheet shows it
_MISSING_ID = "the researcher's id is missing. Fill it in, or remove the row."
_ID_IN_TWO_WAYS = (
    "the id {} differs from {} only in letter case, the kind of apostrophe, a web address or a .0. "
    "Write each id in one way, or join the two with aliases= (--alias). Give two people ids that "
    "differ in more."
)
_APOSTROPHES = "[\u2018\u2019\u02bc]"  # what word processors and phones write for the plain one
_DAMAGED_IDS = {
    ROUNDED_ID: (
        "the id {} is a long number that a spreadsheet has rounded, so different ids may have become "
        "one. Import the ids as text and save the file again."
    ),
    r"#(?:N/A|NV|[A-Z/0]+[!?])": "the id {} is a spreadsheet's error. Fill in the real id.",
    ".*[;|].*": (
        "the id {} is a list of authors. Give each researcher's paper a row of its own, or write the "
        "id without ; and |."
    ),
}

# What people type for a paper that has no id.
NO_ID = (*GAP_MARKS, "-", "--", "?", "none", "unknown", "missing", "no doi")
_BEFORE_DOI = r"^(?:\S*doi\.org/|doi: ?)"


class BadValueError(Exception):
    """A value cannot be used. The caller, who knows the table, tells the user where it stands.

    `position` is that of the first wrong value. `problem` completes a sentence about that value.
    """

    def __init__(self, wrong: Flags, problem: str) -> None:
        super().__init__(problem)
        self.position = int(np.argmax(wrong))
        self.problem = problem


def reject(wrong: Flags, problem: str) -> None:
    """Raise BadValueError if any value is wrong."""
    if wrong.any():
        raise BadValueError(wrong, problem)


def impact_of(citations: Floats | Ints) -> Floats:
    """Return ln(citations + 1). For counts, this is as exact as log1p and takes half the time."""
    impact = citations + 1.0
    return np.log(impact, out=impact)


def is_number_column(column: pd.Series | pd.Index) -> bool:
    """Return whether the column's type is one of real numbers or of truth values."""
    return types.is_numeric_dtype(column.dtype) and not types.is_complex_dtype(column.dtype)


def whole_if_exact(numbers: Floats) -> np.ndarray:
    """Return the numbers as integers, if all of them are known and whole."""
    are_whole = (numbers == numbers.round()) & (np.abs(numbers) < 2**53)
    return numbers.astype(np.int64) if are_whole.all() else numbers


def looks_numeric(values: pd.Series) -> Flags:
    """Return whether each text is a number, with either a decimal point or a decimal comma."""
    text = plain_text(values)
    return ~np.isnan(_reading(text, ".")) | ~np.isnan(_reading(text, ","))


def parse_numbers(column: pd.Series, point_is_decimal: bool, may_be_large: bool = True) -> Floats:
    """Return the column as numbers, with NaN for an empty value.

    The column as a whole decides between decimal points and decimal commas. If it does not, a value
    such as 1.234 raises BadValueError, unless `point_is_decimal` settles it, or `may_be_large` is
    false and so rules out thousands.
    """
    if is_number_column(column):
        numbers = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    else:
        codes, distinct = pd.factorize(column)
        try:
            distinct_numbers = _parse_values(pd.Series(distinct), point_is_decimal, may_be_large)
        except BadValueError as bad:
            raise BadValueError(codes == bad.position, bad.problem) from None
        numbers = np.append(distinct_numbers, np.nan)[codes]  # an empty cell has the code -1
    reject(np.isinf(numbers), _INFINITE)
    return numbers


def _parse_values(values: pd.Series, point_is_decimal: bool, may_be_large: bool) -> Floats:
    """Read the values with each decimal mark, and return the reading that fits them all."""
    text = plain_text(values)
    with_point = _reading(text, ".")
    with_comma = _reading(text, ",")
    if not isinstance(values.dtype, pd.StringDtype):
        # As in a spreadsheet, some values may be stored as numbers. They tell nothing of the mark.
        is_stored = [isinstance(value, Real | Decimal) for value in values]
        with_point[is_stored] = with_comma[is_stored] = values.to_numpy(object)[is_stored]

    is_written = ~text.isin(GAP_MARKS).to_numpy()
    rules_out_point = is_written & np.isnan(with_point)
    rules_out_comma = is_written & np.isnan(with_comma)
    reject(rules_out_point & rules_out_comma, _NOT_A_NUMBER)
    reject(min(rules_out_point, rules_out_comma, key=np.count_nonzero), _MIXED_MARKS)
    if rules_out_point.any():
        return with_comma
    if rules_out_comma.any():
        return with_point

    # Every value can be read either way, as 7 and 1,234 can. A decimal mark gives the smaller number.
    has_comma = abs(with_comma) < abs(with_point)
    has_point = abs(with_point) < abs(with_comma)
    if may_be_large:
        reject(has_comma if point_is_decimal else has_comma | has_point, _AMBIGUOUS_MARK)
    return with_comma if has_comma.any() else with_point


def plain_text(values: pd.Series | pd.Index) -> pd.Series:
    """Return values as stripped text in lower case, with plain digits and signs."""
    text = pd.Series(values).astype(str).str.strip().str.lower()
    if text.str.contains("[\uff10-\uff19]").any():
        text = text.str.translate(_NARROW_OF_WIDE)
    return text.str.replace(f"{_MINUS_SIGNS} ?", "-", regex=True)


def _reading(text: pd.Series, mark: str) -> Floats:
    """Return the number that each plain text is with this decimal mark, or NaN."""
    group_mark = _GROUP_MARK_OF[mark]
    plain = f"(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?"
    grouped = f"[1-9][0-9]{{0,2}}(?:{group_mark}[0-9]{{3}})+(?:[{mark}][0-9]*)?"
    cells = pa.array(text, pa.large_string())
    is_number = pc.match_substring_regex(cells, f"^[+-]?(?:{plain}|{grouped})$")
    digits = pc.replace_substring_regex(pc.if_else(is_number, cells, None), group_mark, "")
    return np.array(pc.replace_substring(digits, ",", ".").cast("float64"))


def tidy_text(values: pd.Series | pd.Index) -> pd.Series:
    """Return values without gaps as text, less the differences that nobody can see."""
    values = pd.Series(values)
    if types.is_integer_dtype(values):
        return values.astype(str)
    if not isinstance(values.dtype, pd.StringDtype):
        values = as_texts(values)
    may_be_untidy = values.str.contains(_MAY_BE_UNTIDY, na=False).to_numpy(dtype=bool)
    if not may_be_untidy.any():
        return values
    tidy = values.copy()
    tidy[may_be_untidy] = map_distinct(values[may_be_untidy], tidy_value).to_numpy()
    return tidy


def tidy_value(value: object) -> str:
    """Return one value as `tidy_text` does."""
    composed = unicodedata.normalize("NFC", _as_text(value))
    visible = composed.replace("\u200b", "").replace("\ufeff", "")
    with_single_spaces = " ".join(visible.split())
    return _ESCAPED_FORMULA.sub(r"\1", with_single_spaces)


def as_texts(values: pd.Series) -> pd.Series:
    """Return values of any type as text, in rows that are numbered from 0."""
    return pd.Series([_as_text(value) for value in values], dtype=str)


def filled_text(column: pd.Series) -> pd.Series:
    """Return a column as text, with "" for its gaps."""
    return column.astype(str).mask(column.isna(), "")


def map_distinct(texts: pd.Series, function: Callable[[str], str]) -> pd.Series:
    """Apply a function to texts without gaps. It is called only once for each distinct text."""
    codes, distinct = pd.factorize(texts)
    results = pd.Series([function(text) for text in distinct.tolist()], dtype=str)
    return results.take(codes).set_axis(texts.index)


def has_pattern(column: pd.Series, pattern: str) -> Flags:
    """Flag the cells in which the pattern is found, once they are in lower case."""
    codes, distinct = pd.factorize(column.astype(str))
    return np.append(distinct.str.lower().str.contains(pattern), False)[codes]


def grouped(keys: Iterable[Any], values: Iterable[Any]) -> dict[Any, list[Any]]:
    """Return the values that stand beside each key, in their order."""
    values_of_key: dict[Any, list[Any]] = {}
    for key, value in zip(keys, values, strict=True):
        values_of_key.setdefault(key, []).append(value)
    return values_of_key


def by_row(values: pd.Series, codes: Ints, index: pd.Index | None = None) -> pd.Series:
    """Return for each code the value at that position, or a gap for -1."""
    return pd.Series(values.array.take(codes, allow_fill=True), index=index)


def text_ids(column: pd.Series) -> pd.Series:
    """Return a file's ids as text, whatever type the file stored them in."""
    if isinstance(column.dtype, pd.StringDtype):
        return column
    codes, distinct = pd.factorize(column)
    _check_digits_kept(codes, distinct)
    return by_row(tidy_text(distinct), codes, column.index)


def identify(column: pd.Series) -> tuple[Ints, pd.Index]:
    """Return each row's place among the distinct ids, and those ids in order.

    Raise BadValueError for an id that is missing, or that cannot be one person's.
    """
    owners, ids, _ = identify_and_compare(column)
    return owners, ids


def identify_and_compare(column: pd.Series) -> tuple[Ints, pd.Index, bool]:
    """Return what `identify` does, and whether the column holds exactly those ids already."""
    is_whole = isinstance(column.dtype, np.dtype) and column.dtype.kind == "i"
    if is_whole and column.min() >= 0 and column.max() < len(column):
        # Ids that number the researchers can be looked up, which is five times as quick as hashing.
        numbers, number_codes = distinct_numbers(column.to_numpy())
        return number_codes, pd.Index(numbers, dtype=column.dtype), True

    codes, stored = pd.factorize(column)
    reject(codes < 0, _MISSING_ID)
    _check_digits_kept(codes, stored)
    ids = pd.Index(np.asarray(stored)) if column.dtype == "category" else stored
    if not is_number_column(ids):
        text = tidy_text(ids)
        _check_text_ids(codes, text)
        if not text.array.equals(ids.array):
            # Ids that have the same tidy text are one. Those that are not text keep their type.
            merged_codes, tidy = pd.factorize(text)
            ids = tidy if types.infer_dtype(ids) == "string" else ids[~text.duplicated()]
            codes = merged_codes[codes]
    order = id_order(ids)
    is_tidy = ids is stored and column.dtype == ids.dtype
    return np.argsort(order).take(codes), ids[order], is_tidy


def id_order(ids: pd.Index) -> Ints:
    """Return the order of distinct ids: alphabetical, but with 2 before 10 where all are digits."""
    if is_number_column(ids):
        return np.argsort(ids)
    text = tidy_text(ids)
    order: Ints = np.asarray(text.argsort(), dtype=np.intp)
    if text.str.isdigit().all():
        return order[np.argsort(text.str.len().to_numpy()[order], kind="stable")]
    return order


def id_keys(ids: pd.Series) -> pd.Series:
    """Return what two ways to write one tidy id share."""
    lower = ids.str.lower().str.replace(_APOSTROPHES, "'", regex=True)
    return lower.str.replace(r"^.*orcid\.org/|\.0$", "", regex=True)


def spelling_key(category: str) -> str:
    """Return what two spellings of one category share: all but case and a final period."""
    return unicodedata.normalize("NFKC", category).casefold().removesuffix(".")


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        is_text = text.isprintable() and "\N{REPLACEMENT CHARACTER}" not in text
        return text if is_text else value.hex()  # such as a UUID
    return str(value)


def _check_digits_kept(codes: Ints, distinct: pd.Index) -> None:
    """Refuse ids that are stored as floating-point numbers with too few digits."""
    if distinct.dtype.kind != "f" and distinct.dtype != object:
        return
    limit = 2**24 if distinct.dtype == np.float32 else _SPREADSHEET_DIGITS
    for code, id_ in enumerate(distinct):
        if isinstance(id_, float | np.floating) and abs(float(id_)) >= limit:
            raise BadValueError(
                codes == code,
                f"the id {quote(id_)} is stored as a number too long to keep its digits, so "
                "different ids may have become one. Store ids as text.",
            )


def _check_text_ids(codes: Ints, ids: pd.Series) -> None:
    """Refuse ids that a spreadsheet has damaged, or that name no single person."""

    def refuse(wrong: pd.Series, problem: str) -> None:
        if wrong.any():
            first = int(wrong.argmax())
            raise BadValueError(codes == first, problem.format(quote(ids.iloc[first])))

    refuse(ids == "", _MISSING_ID)
    for pattern, problem in _DAMAGED_IDS.items():
        refuse(ids.str.fullmatch(pattern), problem)
    keys = id_keys(ids)
    is_respelled = keys.duplicated() & ~ids.duplicated()
    if is_respelled.any():
        later = int(is_respelled.argmax())
        earlier_id = ids[keys == keys.iloc[later]].iloc[0]
        problem = _ID_IN_TWO_WAYS.format(quote(ids.iloc[later]), quote(earlier_id))
        raise BadValueError(codes == later, problem)
    is_total = ids.str.lower().str.contains(ID_OF_TOTALS)
    if is_total.any():
        refuse(
            is_total & (np.bincount(codes) == 1), "the id {} marks a row of totals. Remove the row."
        )


def is_blank(column: pd.Series) -> Flags:
    """Return whether each cell is missing or holds only white space."""
    is_white_space = column.astype(str).str.strip() == ""
    return np.asarray(column.isna() | is_white_space)


def blank_rows(frame: pd.DataFrame) -> Ints:
    """Return the positions of the rows that are blank in every column."""
    # Narrowing the rows column by column is quick, since the first column rules out most of them.
    rows = np.arange(len(frame))
    for _, column in frame.items():
        rows = rows[is_blank(column if len(rows) == len(frame) else column.iloc[rows])]
        if len(rows) == 0:
            break
    return rows


def clean_paper_ids(ids: pd.Series) -> tuple[Ints, pd.Index]:
    """Return each paper's place among the distinct ids, or -1 if it has none, and those ids."""
    codes, distinct = pd.factorize(ids)
    if is_number_column(ids):
        return codes, distinct
    text = tidy_text(distinct)
    lower = text.str.lower()
    is_doi = lower.str.contains(r"10\.\d+/")
    text = text.mask(is_doi, lower.str.replace(_BEFORE_DOI, "", regex=True))  # DOIs ignore case
    clean_codes, clean_ids = pd.factorize(text.mask(lower.isin(NO_ID)))
    return np.append(clean_codes, -1)[codes], clean_ids


def paper_keys(owners: Ints | int, papers: pd.Series) -> Ints:
    """Return one number for each pair of researcher and paper id. Rows without an id all differ."""
    codes, distinct = clean_paper_ids(papers)
    return np.where(codes < 0, -1 - np.arange(len(codes)), owners * len(distinct) + codes)


def places_among(ids: pd.Index, others: pd.Index) -> Ints:
    """Return the position of each id among `others`, or -1. Ids match as text, so 7 finds '7'."""
    return pd.Index(tidy_text(others)).get_indexer(pd.Index(tidy_text(ids)))
