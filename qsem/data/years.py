"""Years of publication. One that cannot be right becomes unknown, and is counted as a finding."""

from collections.abc import Callable
from datetime import date

import numpy as np
import pandas as pd
from pandas.api import types

from qsem.arrays import Flags, Floats, Ints
from qsem.data.findings import N_EXAMPLES, Findings
from qsem.data.numbers import GAP_MARKS, is_number_column
from qsem.errors import quote

FIRST_YEAR = 1400
LAST_YEAR = 2200
_LONG_PAUSE = 40  # years between two papers of one career
_LONGEST_CAREER = 80  # years
_SHARE_OF_MAIN_PERIOD = 0.8

_TIME_OF_DAY = r"[t ]\d\d?:\d\d.*"
# This captures the four digits of the year. Days and months may stand before or after them.
_YEAR_IN_DATE = r"^(?:\d{1,2}\D+|\D)*([0-9]{4})(?:\D+\d{1,2})*\D*$"

Where = Callable[[int], str]  # says where the cell at a position stands, for a message


def read_years(cells: pd.Series, where: Where) -> tuple[Floats, Findings]:
    """Return the years in a column of years, or of dates with four-digit years.

    An empty cell gives NaN, and so does one that holds no possible year.
    """
    return possible_years(unchecked_years(cells), cells, where)


def possible_years(years: Floats, cells: pd.Series, where: Where) -> tuple[Floats, Findings]:
    """Return the `unchecked_years` of one table's cells, with NaN for those that cannot be right."""
    n_filled = int(np.count_nonzero(years == years))  # NaN alone differs from itself
    next_year = date.today().year + 1
    earliest = np.fmin.reduce(years, initial=FIRST_YEAR)
    latest = np.fmax.reduce(years, initial=0)
    if earliest >= FIRST_YEAR and latest <= next_year:
        return years, Findings(n_years=n_filled)

    years = _compact_dates_as_years(years)
    is_bad = (years < FIRST_YEAR) | (years > LAST_YEAR) | _is_far_in_future(years, next_year)
    positions = np.flatnonzero(is_bad)
    examples = [
        f"{quote(cells.iloc[position])} in {where(position)}" for position in positions[:N_EXAMPLES]
    ]
    findings = Findings(n_years=n_filled, n_bad_years=len(positions), bad_years=examples)
    return np.where(is_bad, np.nan, years), findings


def stray_years(years: Floats, owners: Ints, spans: Floats) -> Flags:
    """Flag the years that a long pause parts from most of their career, as 1769 from the 2010s.

    A few papers are no evidence of that, unless the career would be longer than anyone's can be.
    `years` and `owners` have shape (papers,), and `spans` has shape (researchers,).
    """
    is_stray = np.zeros(len(years), dtype=bool)
    may_have_pause = spans > _LONG_PAUSE
    if not may_have_pause.any():
        return is_stray
    rows = np.flatnonzero(may_have_pause[owners] & ~np.isnan(years))

    # On this scale of time, the careers follow each other with a long pause between them.
    years_per_career = 2 * LAST_YEAR
    times = owners[rows] * years_per_career + years[rows].astype(np.int64)
    distinct_times = np.unique(times)
    starts = distinct_times[np.diff(distinct_times, prepend=0) > _LONG_PAUSE]
    period_of_paper = np.searchsorted(starts, times, side="right") - 1
    periods = pd.DataFrame(
        {"owner": starts // years_per_career, "size": np.bincount(period_of_paper)}
    )

    # Of two periods with as many papers the later one is the main one: stray years are mostly early.
    main_periods = periods[::-1].groupby("owner")["size"].idxmax()
    sizes = periods.groupby("owner")["size"]
    has_clear_main_period = sizes.transform("max") >= _SHARE_OF_MAIN_PERIOD * sizes.transform("sum")
    is_too_long = spans[periods["owner"]] > _LONGEST_CAREER
    is_stray_period = (has_clear_main_period | is_too_long) & ~periods.index.isin(main_periods)
    is_stray[rows] = is_stray_period.to_numpy()[period_of_paper]
    return is_stray


def stray_findings(years: Floats, is_stray: Flags, where: Where) -> Findings:
    """Count the stray years, and say where the first ones stand."""
    positions = np.flatnonzero(is_stray)
    examples = [
        f"{years[position]:.0f} in {where(position)}, far from the rest of that career"
        for position in positions[:N_EXAMPLES]
    ]
    return Findings(n_bad_years=len(positions), bad_years=examples)


def unchecked_years(column: pd.Series) -> Floats:
    """Return the whole number, or the year of the date, that each cell holds."""
    if types.is_datetime64_any_dtype(column.dtype):
        return column.dt.year.to_numpy(dtype=float, na_value=np.nan)
    if types.is_integer_dtype(column.dtype):
        return column.to_numpy(dtype=float, na_value=np.nan)
    if is_number_column(column):
        return np.floor(column.to_numpy(dtype=float, na_value=np.nan))
    codes, distinct = pd.factorize(column)
    distinct_years = _years_in_text(pd.Series(distinct))
    return np.append(distinct_years, np.nan)[codes]  # an empty cell has the code -1


def _years_in_text(values: pd.Series) -> Floats:
    """Return the year in each text. A gap gives NaN, and any other text without a year gives 0."""
    text = values.astype(str).str.strip().str.lower()
    numbers = pd.to_numeric(text, errors="coerce")
    if numbers.isna().any():
        dates = text.str.replace(_TIME_OF_DAY, "", regex=True)
        numbers = numbers.fillna(pd.to_numeric(dates.str.extract(_YEAR_IN_DATE)[0]))
    years = numbers.fillna(0).to_numpy(dtype=float)
    return np.where(text.isin(GAP_MARKS), np.nan, np.floor(years))


def _compact_dates_as_years(numbers: Floats) -> Floats:
    """Replace dates such as 19980601 by their year, and leave other numbers as they are."""
    with np.errstate(invalid="ignore"):
        months = numbers // 100 % 100
        days = numbers % 100
        is_date = (numbers > 1e7) & (months <= 12) & (days <= 31)
        return np.where(is_date, numbers // 10_000, numbers)


def _is_far_in_future(years: Floats, next_year: int) -> Flags:
    """Flag the future years that come after a year without papers. Simulated careers may go on."""
    future_years = np.unique(years[years > next_year])
    last_year_before = np.fmax.reduce(years[years <= next_year], initial=0)
    steps = np.diff(future_years, prepend=last_year_before)
    far_years = future_years[steps > 1]
    return years >= far_years.min(initial=np.inf)
