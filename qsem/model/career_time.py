"""Time along a career: the columns of the career curve, and what it and drift need of the data."""

from collections.abc import Callable
from functools import partial

import numpy as np

from qsem.arrays import Flags, Floats, Ints
from qsem.data.careers import Careers, years_of
from qsem.data.dataset import Dataset
from qsem.data.records import LAST_YEAR
from qsem.errors import ModelError, listing
from qsem.grouping import Owners
from qsem.model.specification import Specification

CURVE_COLUMNS = ("career_time", "career_time_squared")

_STRAY_SHARE = 0.1  # of the papers of each of the three years before
_SHARE_AFTER_A_GAP = 0.5
_LEAST_RANGE_OF_STARTS = 3  # years


def first_years(careers: Careers) -> Floats:
    """Return the year of each researcher's first paper, with or without a count, or NaN."""
    return Owners(careers.owners, len(careers.researchers)).lowest(years_of(careers))


def curve_column(careers: Careers, name: str) -> Floats:
    """Return each paper's years since its author's first one, or their square."""
    times = years_of(careers) - first_years(careers)[careers.owners]
    return np.power(times, 1 + CURVE_COLUMNS.index(name))


def last_year_of(careers: Careers) -> int | None:
    """Return the data's last year, or None if no paper has a year.

    Papers in press come later, but are few. So the papers from the last year on must be more than one,
    and a tenth as many as a year had before. Those without a count tell only under a window.
    """
    counts = _without_typing_errors(_count_by_year(_years_that_tell, careers))
    years = np.flatnonzero(counts)
    if len(years) == 0:
        return None
    for year in years[:0:-1]:
        if _are_few(counts, year, _STRAY_SHARE):
            continue
        is_from_then_on = np.isin(_years_that_tell(careers), years[years >= year])
        if _n_distinct(careers, is_from_then_on) > 1:
            return int(year)
    return int(years[0])


def _years_that_tell(careers: Careers) -> Floats:
    """Return the years of the papers that have a count, or whose window may still be open."""
    if careers.window is not None:
        return years_of(careers)
    return np.where(careers.papers["impact"].notna(), years_of(careers), np.nan)


def _without_typing_errors(counts: Ints) -> Ints:
    """Cut these counts by year off at an empty year, if only a few papers come after it."""
    for year in np.flatnonzero(counts)[1:]:
        if counts[year - 1] == 0 and _are_few(counts, year, _SHARE_AFTER_A_GAP):
            return counts[:year]
    return counts


def _are_few(counts: Ints, year: np.integer, share: float) -> bool:
    """Return whether the papers from this year on are under that share of a year's before it."""
    earlier = counts[:year]
    return bool(counts[year:].sum() < share * earlier[earlier > 0][-3:].mean())


def _n_distinct(careers: Careers, rows: Flags) -> int:
    """Count these papers. One that several researchers have counts once."""
    if "paper" not in careers.papers:
        return int(rows.sum())
    ids = careers.papers["paper"][rows]
    return int(ids.nunique() + ids.isna().sum())


def longest_career(dataset: Dataset) -> float:
    """Return the years from the first paper to the last that at least three careers reach."""
    counts = dataset.chunks.total(partial(_count_by_year, _career_lengths))
    n_reaching = np.cumsum(counts[::-1])[::-1]
    return float(np.flatnonzero(n_reaching >= min(3, n_reaching[0]))[-1])


def _career_lengths(careers: Careers) -> Floats:
    return Owners(careers.owners, len(careers.researchers)).spans(years_of(careers))


def _count_by_year(values_of: Callable[[Careers], Floats], careers: Careers) -> Ints:
    values = values_of(careers)
    return np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=LAST_YEAR + 1)


def check_cohorts_differ(dataset: Dataset) -> None:
    """Refuse a career curve beside year effects if career time is all but the calendar year."""
    starts = np.flatnonzero(dataset.chunks.total(partial(_count_by_year, first_years)))
    if np.ptp(starts) < _LEAST_RANGE_OF_STARTS:
        raise ModelError(
            f"All careers begin between {starts[0]} and {starts[-1]}, so a career curve cannot be told "
            "from year effects. Add other cohorts. If citations are for a fixed window and have not "
            "grown over the years, give year_effects=False (--no-year-effects)."
        )


def check_has_years(has_years: bool, subject: str) -> None:
    """Refuse papers without any year. `subject` is what needs them."""
    if not has_years:
        raise ModelError(
            f"{subject} needs the papers' years, and these data have none for papers with a count. "
            "Name the column with qsem.read(..., year=) or --year."
        )


def check_can_follow_time(dataset: Dataset, specification: Specification) -> None:
    """Refuse drift or a career curve where they cannot be fitted."""
    if specification.drift:
        check_has_years(dataset.has_years(), "drift=True (--drift)")
    if specification.career_curve:
        check_has_years(dataset.has_years(), "career_curve=True (--career-curve)")
        taken = [name for name in CURVE_COLUMNS if name in dataset.variables()]
        if taken:
            raise ModelError(
                f"The career curve works out {listing(taken)} from the years, but the data have such "
                "a column already. Rename it."
            )
