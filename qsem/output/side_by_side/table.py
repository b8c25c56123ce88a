"""Lay the fits' numbers side by side, and print them with plain decimals."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from qsem.errors import counted
from qsem.output.side_by_side.entries import Entry, Kind, Row, entries_of, ratio_entries
from qsem.output.side_by_side.labels import Fitted
from qsem.output.side_by_side.notes import model_notes
from qsem.results.analysis import Analysis
from qsem.results.comparison import RatioTest
from qsem.results.paper_table import PaperTable
from qsem.results.table_formats.printed import INDENT
from qsem.text import p_value

Grid = dict[Row, dict[str, Entry]]  # the entries of each row, by the name of their fit

_NUMBERS = ("est", "se", "pvalue", "ci_lower", "ci_upper")
_USUAL_DECIMALS = 3
_ROUNDING_ERROR = 1e-14  # a smaller number is what floating point has left of a 0
_LEGEND = (
    "Estimates are not standardized, and have their 95% intervals in brackets. Means, intercepts "
    "and rows that hold only fixed zeros are not shown."
)


def side_by_side_table(
    fits: dict[str, Fitted], tests: dict[str, RatioTest], verdicts: Sequence[str]
) -> PaperTable:
    """Return the table of these fits, which are keyed by their names.

    `tests` holds each fit's test against the one before it, and `verdicts` are the last notes.
    """
    grid = _grid(fits, tests)
    cells, headings = _cells(grid, list(fits))
    inputs: list[Path] = []
    for fitted in fits.values():
        inputs += fitted.dataset.files if isinstance(fitted, Analysis) else fitted.files
    return PaperTable(
        "Comparison of models" if len(fits) > 1 else "Estimates of the model",
        _values(grid),
        cells,
        _source(fits.values()),
        (_legend(grid), *model_notes(fits), *verdicts),
        notation=False,
        inputs=tuple(inputs),
        headings=headings,
    )


def _grid(fits: dict[str, Fitted], tests: dict[str, RatioTest]) -> Grid:
    """Return all fits' entries by row, without the paths that every fit holds at 0."""
    shows_levels = any(fitted.estimates.problem.shows_levels for fitted in fits.values())
    grid: Grid = {}
    for name, fitted in fits.items():
        entries = entries_of(fitted, shows_levels)
        if name in tests:
            entries += ratio_entries(tests[name])
        for entry in entries:
            grid.setdefault(entry.row, {})[name] = entry

    shown = []
    for row, by_name in grid.items():
        if not all(entry.is_fixed and entry.est == 0 for entry in by_name.values()):
            shown.append(row)
    return {row: grid[row] for row in _in_order(shown)}


def _in_order(rows: list[Row]) -> list[Row]:
    """Sort rows by kind. Sections, and the labels in each, stay in the order of their first row."""
    sections: dict[str, dict[str, list[Row]]] = {}
    for row in sorted(rows, key=lambda row: row.kind.value):
        by_label = sections.setdefault(row.section, {})
        by_label.setdefault(row.label, []).append(row)

    ordered = []
    for by_label in sections.values():
        for rows_of_groups in by_label.values():
            ordered += rows_of_groups
    return ordered


def _values(grid: Grid) -> pd.DataFrame:
    """Return the numbers in full, with a row for each entry."""
    records = []
    for row, by_name in grid.items():
        for name, entry in by_name.items():
            names = {"model": name, "section": row.section, "parameter": row.label}
            numbers = {field: getattr(entry, field) for field in _NUMBERS}
            records.append(names | {"group": row.group} | numbers | {"fixed": entry.is_fixed})
    values = pd.DataFrame(records)
    if not any(row.group for row in grid):
        del values["group"]
    return values


def _cells(grid: Grid, names: list[str]) -> tuple[pd.DataFrame, frozenset[int]]:
    """Return the table as it is printed, and the places of its headings."""
    lines: list[list[str]] = []
    headings = set()
    section = ""
    for row, by_name in grid.items():
        if row.section != section:
            section = row.section
            headings.add(len(lines))
            lines.append([section, *[""] * len(names)])

        decimals = _decimals(list(by_name.values()))
        estimates = [_estimate_text(by_name.get(name), decimals) for name in names]
        intervals = [_interval_text(by_name.get(name), decimals) for name in names]
        label = f"{row.label} ({row.group})" if row.group else row.label
        lines.append([INDENT + label, *estimates])
        if any(intervals):
            lines.append(["", *intervals])
    return pd.DataFrame(lines, columns=["", *names]), frozenset(headings)


def _decimals(entries: list[Entry]) -> int:
    """Return the decimals that give the smallest standard error of a row two significant digits.

    Without any standard error, they give that many digits to the smallest estimate.
    """
    if entries[0].decimals is not None:
        return entries[0].decimals
    errors = [entry.se for entry in entries if _ROUNDING_ERROR < entry.se < math.inf]
    if errors:
        return _decimals_for_two_digits(min(errors))
    sizes = [abs(entry.est) for entry in entries if _ROUNDING_ERROR < abs(entry.est) < math.inf]
    return max(_decimals_for_two_digits(min(sizes, default=1)), _USUAL_DECIMALS)


def _decimals_for_two_digits(size: float) -> int:
    """Return how many decimals show two significant digits of a positive number."""
    return max(1 - math.floor(math.log10(size)), 0)


def _estimate_text(entry: Entry | None, decimals: int) -> str:
    """Return an estimate with its p-value, or nothing for a fit that lacks the row."""
    if entry is None:
        return ""
    if entry.is_fixed:
        return f"{np.format_float_positional(entry.est, precision=12, trim='-')} (fixed)"
    if entry.row.kind is Kind.SAMPLE:
        return f"{entry.est:,}"
    estimate = _plain(entry.est, decimals)
    if math.isnan(entry.pvalue):
        return estimate
    printed = p_value(entry.pvalue)
    if printed.startswith("<"):
        return f"{estimate} (p < {printed.removeprefix('<')})"
    return f"{estimate} (p = {printed})"


def _interval_text(entry: Entry | None, decimals: int) -> str:
    """Return an interval in brackets, or nothing if there is none."""
    if entry is None or math.isnan(entry.ci_lower):
        return ""
    return f"[{_plain(entry.ci_lower, decimals)}, {_plain(entry.ci_upper, decimals)}]"


def _plain(value: float, decimals: int) -> str:
    """Return a number with fixed decimals however small it is, or a dash for NaN."""
    return "-" if math.isnan(value) else f"{value:z.{decimals}f}"


def _legend(grid: Grid) -> str:
    """Return the note that says how to read the cells."""
    for by_name in grid.values():
        for entry in by_name.values():
            if entry.decimals is None and not entry.is_fixed and math.isnan(entry.ci_lower):
                return f"{_LEGEND} An estimate without an interval has no standard error."
    return _LEGEND


def _source(fits: Iterable[Fitted]) -> str:
    """Say what the data are, in the words of a Q model if there is one."""
    n_rows = 0
    for fitted in fits:
        if isinstance(fitted, Analysis):
            return f"{fitted.described_data()}."
        n_rows = max(n_rows, fitted.estimates.problem.n_observations)
    return f"A table of {counted(n_rows, 'observation')}."
