"""One table's papers under qsem's column names, and the checks on their counts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data.columns import ColumnOptions, key
from qsem.data.labels import text_ids
from qsem.data.numbers import BadValueError, parse_numbers, reject
from qsem.data.table import Table
from qsem.data.variables import typed
from qsem.errors import DataError, quote

OWN_COLUMNS = ("researcher", "citations", "impact", "year", "paper")
DERIVED_COLUMNS = ("n_papers", "log_n")
LARGEST_LOGARITHM = 25.0


@dataclass(frozen=True)
class Records:
    papers: Table  # a row a paper: researcher, citations, impact, maybe year and paper, others
    window: str | None  # the name of the count, if it says that it is for a fixed window
    is_wide: bool = False  # then `papers` has a log_n column too
    database: str | None = None
    files: tuple[Path, ...] = ()


def counts_and_impact(cells: pd.Series, table: Table, logarithms: bool) -> tuple[Floats, Floats]:
    """Citations and ln(citations + 1) from whichever the cells hold. Raises BadValueError."""
    if pd.api.types.is_bool_dtype(cells.dtype):
        raise BadValueError(cells.notna().to_numpy(), "is not a number of citations.")
    numbers = parse_numbers(cells, table.point_is_decimal, may_be_large=not logarithms)
    if logarithms:
        reject(
            np.abs(numbers) > LARGEST_LOGARITHM,
            "is too large for the logarithm of a count. If these are counts, name them with "
            "citations= (--citations); if it stands for an unknown value, empty the cell.",
        )
        coded = (numbers < 0) & (numbers == np.floor(numbers))
        reject(
            coded & (coded.sum() > 0.5 * (numbers < 0).sum()),
            "looks like a code for an unknown value. Empty those cells.",
        )
        return np.expm1(numbers), numbers
    reject(numbers < 0, "is a negative count. Correct it, or empty the cell if it is unknown.")
    return numbers, _impact(cells, numbers)


def _impact(cells: pd.Series, counts: Floats) -> Floats:
    """Whole counts repeat, and looking their logarithms up is quicker than taking them."""
    is_whole = isinstance(cells.dtype, np.dtype) and cells.dtype.kind == "i"
    if is_whole and (highest := int(counts.max(initial=0))) < len(counts):
        return np.log1p(np.arange(highest + 1.0)).take(cells.to_numpy())
    return np.log1p(counts)


def id_column(table: Table, name: str) -> pd.Series:
    try:
        return text_ids(table.frame[name]) if table.is_file else table.frame[name]
    except BadValueError as bad:
        raise DataError(f"{table.where(bad.position)}: {bad.problem}") from None


def other_columns(
    table: Table, used: set[str | None], options: ColumnOptions
) -> tuple[dict[str, pd.Series], list[str]]:
    """The columns without a role. One that has a name of qsem's own is kept under another."""
    columns, notes = {}, []
    for name in table.frame.columns:
        if name in used:
            continue
        kept = "academic_age" if key(name) == "academicage" else name
        if name in OWN_COLUMNS + DERIVED_COLUMNS:
            kept = f"{name}_given"
            notes.append(
                f"{table.name}: column {quote(name)} is not used, and is kept as {quote(kept)}."
            )
        if kept in columns or (kept != name and kept in table.frame.columns):
            kept = f"{name} (2)"
        columns[kept] = typed(table, name, key(name) in map(key, options.categories))
    return columns, notes
