"""Numbers and years, as people and spreadsheets write them."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
from pandas.api import types

from qsem.arrays import Flags, Floats

# How R, Stata, SQL and spreadsheets write an empty value.
GAP_MARKS = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", ".")
FIRST_YEAR, LAST_YEAR = 1400, 2200
MOSTLY_NUMBERS = 0.8  # above this share of numbers, the rest of a column are typing errors

_GROUPED = r"[+-]?[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+(?:[{mark}][0-9]*)?"
_PLAIN = r"[+-]?(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?"
_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"


class BadValueError(Exception):
    """A value that cannot be used; whoever knows the table says where it stands."""

    def __init__(self, wrong: Flags, problem: str) -> None:
        super().__init__(problem)
        self.position, self.problem = int(np.argmax(wrong)), problem


def reject(wrong: Flags, problem: str) -> None:
    if wrong.any():
        raise BadValueError(wrong, problem)


def is_number_column(column: pd.Series) -> bool:
    return types.is_numeric_dtype(column.dtype) and not types.is_complex_dtype(column.dtype)


def parse_numbers(column: pd.Series, point_is_decimal: bool, may_be_large: bool = True) -> Floats:
    """NaN for an empty value. The column as a whole decides between decimal points and commas."""
    if is_number_column(column):
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        codes, distinct = pd.factorize(column)
        try:
            parsed = _parse_distinct(pd.Series(distinct), point_is_decimal, may_be_large)
        except BadValueError as bad:
            raise BadValueError(codes == bad.position, bad.problem) from None
        numbers = np.append(parsed, np.nan)[codes]
    reject(np.isinf(numbers), "is infinite. Correct it, or empty the cell if it is unknown.")
    return numbers


def looks_numeric(text: pd.Series) -> Flags:
    cleaned = text.str.strip().str.lower()
    return _fits(cleaned, ".", ",") | _fits(cleaned, ",", ".")


def parse_years(column: pd.Series) -> Floats:
    """A year, or any date that spells its year out."""
    if types.is_datetime64_any_dtype(column.dtype):
        years = column.dt.year.to_numpy(dtype=float, na_value=np.nan)
    elif is_number_column(column):
        years = column.to_numpy(dtype=float, na_value=np.nan)
        years = years if types.is_integer_dtype(column.dtype) else np.floor(years)
    else:
        codes, distinct = pd.factorize(column)
        years = np.append(_distinct_years(pd.Series(distinct)), np.nan)[codes]
    latest = np.fmax.reduce(years, initial=0)
    if latest <= date.today().year + 1 and np.fmin.reduce(years, initial=FIRST_YEAR) >= FIRST_YEAR:
        return years
    if latest > LAST_YEAR:  # dates such as 19980601
        with np.errstate(invalid="ignore"):
            is_date = (years > 1e7) & (years // 100 % 100 <= 12) & (years % 100 <= 31)
            years = np.where(is_date, years // 10_000, years)
    reject(
        (years < FIRST_YEAR) | (years > LAST_YEAR),
        f"is not a year from {FIRST_YEAR} to {LAST_YEAR}, or a date with its year in four digits. "
        "Correct it, or empty the cell if the year is unknown.",
    )
    if (future := np.unique(years[years > date.today().year + 1])).size:
        before = np.fmax.reduce(years[years < future[0]], initial=0)
        reject(
            np.isin(years, future[np.diff(future, prepend=before) > 5]),
            "lies far in the future. Correct it, or empty the cell if the year is unknown.",
        )
    return years


def _distinct_years(values: pd.Series) -> Floats:
    text = values.astype(str).str.strip().str.lower()
    day = text.str.replace(r"[t ]\d\d?:\d\d.*", "", regex=True)
    spelled = day.str.extract(r"^(?:\d{1,2}\D+|\D)*([0-9]{4})(?:\D+\d{1,2})*\D*$")[0]
    plain = pd.to_numeric(text, errors="coerce")
    years = np.floor(plain.fillna(pd.to_numeric(spelled)).fillna(0).to_numpy(dtype=float))
    return np.where(text.isin(GAP_MARKS), np.nan, years)


def _parse_distinct(values: pd.Series, point_is_decimal: bool, may_be_large: bool) -> Floats:
    numbers = np.full(len(values), np.nan)
    stored = np.zeros(len(values), dtype=bool)
    if not isinstance(values.dtype, pd.StringDtype):
        values = values.astype(object)
        stored[:] = [isinstance(value, int | float | Decimal | np.number) for value in values]
        numbers[stored] = values[stored].to_numpy(dtype=float)
    text = values.astype(str).str.strip().str.lower()
    written = ~stored & ~text.isin(GAP_MARKS).to_numpy()
    no_point, no_comma = written & ~_fits(text, ".", ","), written & ~_fits(text, ",", ".")
    reject(no_point & no_comma, "is not a number. Correct it, or empty the cell if it is unknown.")
    if no_point.any() and no_comma.any():
        raise BadValueError(
            min(no_point, no_comma, key=np.count_nonzero),
            "has another decimal mark than other values of this column. Use one throughout.",
        )
    decimal_comma = no_point.any()
    if not decimal_comma and not no_comma.any():
        commas = written & text.str.contains(",", regex=False).to_numpy(dtype=bool)
        points = written & text.str.contains(".", regex=False).to_numpy(dtype=bool)
        reject(
            (commas | (points & (not point_is_decimal))) & may_be_large,
            "could have a decimal mark or a thousands separator. Save the column without "
            "thousands separators, or with another number of decimals than three.",
        )
        decimal_comma = commas.any()
    groups = "." if decimal_comma else ","
    digits = text[written].str.replace(f"[{groups}{_SPACERS}]", "", regex=True)
    numbers[written] = digits.str.replace(",", ".", regex=False).to_numpy(dtype=object)
    return numbers


def _fits(text: pd.Series, mark: str, other: str) -> Flags:
    pattern = f"(?:{_PLAIN}|{_GROUPED})".format(mark=mark, groups=other + _SPACERS)
    return text.str.fullmatch(pattern).to_numpy(dtype=bool)
