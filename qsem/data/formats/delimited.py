"""Read text files with commas, semicolons, tabs or bars between their columns."""

import csv
import io
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from qsem.data.formats.databases import WEB_OF_SCIENCE, format_of
from qsem.data.formats.grid import (
    HEADER_SEARCH_ROWS,
    HeaderScore,
    cell_texts,
    header_rank,
    under_header,
)
from qsem.data.table import Table
from qsem.errors import DataError, quote

# These are the separators that qsem reads. Of two that give equally good names, the earlier wins,
# because the later is likelier to be part of a name.
SEPARATORS = ("\t", ";", "|", ",")


@dataclass(frozen=True)
class TextLayout:
    """Where the header of a text file stands, and what it holds."""

    header_row: int  # the number of lines above the header
    separator: str  # empty if the header has none
    names: list[str]  # the header's cells, tidied; a cell may be empty


def find_layout(text: str, score: HeaderScore) -> TextLayout:
    """Return the row and the separator that give the best column names, as judged by `score`.

    Of equally good rows, the first is the header. The start of a file is enough as `text`. Its
    lines must end in line feeds.
    """
    lines = text.split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    candidates = []
    for row, line in enumerate(lines):
        for separator in _separators_to_try(line):
            cells = _first_row(lines[row:], separator)
            rank = header_rank(cells, score)
            if rank.score > 0 and format_of(cells):
                # No row can beat the header of an export, and its long rows are slow to score.
                return TextLayout(row, separator, cell_texts(cells))
            # Where no name is known, prefer the separator that gives the most columns.
            n_unknown_names = len(cells) if rank.score == 0 else 0
            preference = (rank, -row, n_unknown_names)
            candidates.append((preference, row, separator, cells))
    _, row, separator, cells = max(candidates, key=lambda candidate: candidate[0])
    return TextLayout(row, separator, cell_texts(cells))


def _separators_to_try(line: str) -> list[str]:
    """Return the separators that a row starting with this line can have. Empty text means none."""
    if line.startswith('"') and line.count('"') == 1:  # the first cell goes on in the next line
        return list(SEPARATORS)
    separators = [separator for separator in SEPARATORS if separator in line]
    return separators or [""]


def _first_row(lines: list[str], separator: str) -> list[str]:
    """Return the cells of the row that starts on the first of these lines.

    A name in quotes may go on in the next line. A row with faulty quotes ends with its line, so
    that an open quote in a title cannot hide the header.
    """
    if not separator:
        return [lines[0].strip(' "')]
    read_rows = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    try:
        cells = next(read_rows((f"{line}\n" for line in lines), strict=True))
    except csv.Error:
        # The csv module refuses a huge cell, and no name is that long.
        cells = next(read_rows([lines[0][: csv.field_size_limit()]]))
    return [cell.strip() for cell in cells]


def read_delimited(text: str, name: str, score: HeaderScore) -> Table:
    """Return the table in `text`, with every cell as text. Lines must end in line feeds."""
    layout = find_layout(text, score)
    from_header = text.split("\n", layout.header_row)[-1]
    if layout.separator:
        return _read_columns(from_header, name, layout)
    if score(layout.names) == 0:
        header_line, _, _ = from_header.partition("\n")
        raise _no_columns_error(name, layout, header_line)
    # The file is a list under one known name, such as a list of people for select=.
    lines = from_header.removesuffix("\n").split("\n")
    cells = pd.DataFrame([line.strip(' "') for line in lines])
    return under_header(cells, layout.header_row + 1, name)


def _read_columns(text: str, name: str, layout: TextLayout) -> Table:
    """Return the table in `text`, which starts with the header, and check that its rows are whole."""
    options = _parser_options(layout)
    cells = _parse(text, name, layout, options)
    table = under_header(
        cells, layout.header_row + 1, name, point_is_decimal=layout.separator == ","
    )
    n_lines = text.count("\n", 0, -1) + 1
    if len(cells) < n_lines:
        check_no_rows_swallowed(table, layout.separator)

    last_place = _last_named_place(cells)
    # The parser pads a short row, so there is none unless the last column has an empty cell.
    if cells[last_place].notna().all():
        return table
    short_rows = _short_rows(text, layout, options["quoting"], n_fields=last_place + 1)
    rows_with_data = short_rows[short_rows.isin(table.frame.index)]
    return replace(table, short_rows=tuple(rows_with_data))


def _last_named_place(cells: pd.DataFrame) -> int:
    """Return the place of the last filled cell in the first row, or 0 if it has none."""
    for place in reversed(range(cells.shape[1])):
        if pd.notna(cells[place].iloc[0]):
            return place
    return 0


def _parser_options(layout: TextLayout) -> dict[str, Any]:
    """Return the options of pandas.read_csv that allow for the faults of database exports."""
    options: dict[str, Any] = {"quoting": csv.QUOTE_MINIMAL}
    export = format_of(layout.names)
    if export is None:
        return options
    # The rows of an export may be one field longer than its header.
    options["names"] = range(len(layout.names) + 1)
    if export.database == WEB_OF_SCIENCE and layout.separator == "\t":
        options["quoting"] = csv.QUOTE_NONE  # its quotes are part of the text
    return options


def _parse(text: str, name: str, layout: TextLayout, options: dict[str, Any]) -> pd.DataFrame:
    """Return the cells of `text`, the header included, in columns that are numbered from 0."""
    # Empty lines stand in for the title, so that the parser's errors name the file's own lines.
    padded = "\n" * layout.header_row + text
    try:
        return pd.read_csv(
            io.BytesIO(padded.encode(errors="backslashreplace")),
            sep=layout.separator,
            header=None,
            skiprows=layout.header_row,
            dtype=str,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            **options,
        )
    except pd.errors.ParserError as error:
        raise _irregular_table_error(name, layout.separator, error) from None


def _short_rows(text: str, layout: TextLayout, quoting: Any, n_fields: int) -> pd.Index:
    """Return the numbers, as the user sees them, of the rows with fewer than `n_fields` fields."""
    rows = csv.reader(
        io.StringIO(text), delimiter=layout.separator, skipinitialspace=True, quoting=quoting
    )
    numbered_rows = enumerate(rows, start=layout.header_row + 1)
    try:
        return pd.Index([number for number, row in numbered_rows if len(row) < n_fields])
    except csv.Error:  # a cell is past the size limit of the csv module
        return pd.Index([])


def check_no_rows_swallowed(table: Table, separator: str) -> None:
    """Refuse a stray quote, which makes one cell of all the text up to the next quote."""
    n_columns = table.frame.shape[1]
    for place, (name, column) in enumerate(table.frame.items()):
        cells = column.reset_index(drop=True).dropna()
        with_line_breaks = cells[cells.str.contains("\n", regex=False)]
        for position, cell in zip(with_line_breaks.index, with_line_breaks, strict=True):
            if _spans_rows(cell, separator, place, n_columns):
                raise table.bad_cell(
                    position,
                    str(name),
                    "starts with a double quote that is closed only rows later, which would hide "
                    "those rows. Remove or close the quote.",
                )


def _spans_rows(cell: str, separator: str, place: int, n_columns: int) -> bool:
    """Return whether a cell holds the rest of its row, any whole rows, and the start of another."""
    first_line, *middle_lines, last_line = cell.split("\n")
    separators_per_row = n_columns - 1
    ends_a_row = first_line.count(separator) >= separators_per_row - place
    starts_a_row = last_line.count(separator) >= place
    has_whole_rows = all(
        line.count(separator) >= separators_per_row for line in middle_lines if line
    )
    return ends_a_row and starts_a_row and has_whole_rows


def _no_columns_error(name: str, layout: TextLayout, header_line: str) -> DataError:
    return DataError(
        f"{name}, row {layout.header_row + 1}: no columns can be made out in "
        f"{quote(header_line.strip())}. Save the table as CSV with a header row, and with "
        "commas, semicolons or tabs between its columns."
    )


def _irregular_table_error(name: str, separator: str, error: Exception) -> DataError:
    cause = str(error).split("C error: ")[-1].strip()
    return DataError(
        f"{name} is not a regular table: {cause}. Put values that contain {quote(separator)} in "
        "double quotes, and close each quote."
    )
