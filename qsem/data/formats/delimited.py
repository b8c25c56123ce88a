"""Find the header in a grid of cells, and read text with separators between its columns."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, zip_longest
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qsem.data.cells import blank_rows, is_blank, tidy_text
from qsem.data.formats.databases import WEB_OF_SCIENCE, check_usable, format_of
from qsem.data.table import Table
from qsem.errors import DataError, counted, quote
from qsem.notes import Note, NoteKind

HEADER_SEARCH_ROWS = 50

_MOST_BYTES = 2**30  # of a cell
_BLOCK_BYTES = 2**22  # parsed at once. A file with a longer row is read as an irregular one.

# A function that says how well a row's cells fit the wanted column names. 0 means not at all.
HeaderScore = Callable[[Sequence[str]], int]

# These are the separators that qsem reads. Of two that give equally good names, the earlier wins,
# because the later is likelier to be part of a name.
SEPARATORS = ("\t", ";", "|", ",")

# Above its table, an export may say how many papers there are. In any language, a Citation Report
# has that number three rows above the h-index.
_STATED_TOTAL = re.compile(
    r"^\W*(\d[\d,]*) publications\b|Results found\W+(\d[\d,]*)|\s(\d+)(?:\.0)?\s*\n.+\n.+\nh-index",
    re.MULTILINE,
)

CAREER_LINES = "career lines"
LIU_FILE = "scientists_c10.txt"

_PAPER_PATTERN = r"[-+\d.eE]*,(?:[^,|\n]*,)?[\d.]*"
# The first paper is followed by a second paper or by the end of its line.
_START_PATTERN = rf"{_PAPER_PATTERN}(?:\|{_PAPER_PATTERN}|\s*\n)"
_FIELDS_BY_COUNT = {3: ["c10", "rescaled_c10", "year"], 2: ["citations", "year"]}


@dataclass(frozen=True)
class TextLayout:
    """Where the header of a text file stands, and what it holds."""

    header_row: int  # the number of lines above the header
    separator: str  # empty if the header has none
    names: list[str]  # the header's cells, tidied; a cell may be empty

    @property
    def has_quotes(self) -> bool:
        """Whether quotes enclose cells. In the Web of Science's files with tabs, they are text."""
        export = format_of(self.names)
        return not (self.separator == "\t" and export and export.database == WEB_OF_SCIENCE)


def header_rank(cells: Sequence[str], score: HeaderScore) -> tuple[int, int]:
    """Return how much a row looks like the header: its score, and then its filled cells.

    Those are counted up to 2, which is enough to tell a table's row from a title.
    """
    return score(cells), min(sum(map(bool, cells)), 2)


def cell_texts(row: Iterable[Any]) -> list[str]:
    """Return each cell as text with single spaces. A missing cell gives empty text."""
    return ["" if pd.isna(cell) else " ".join(str(cell).split()) for cell in row]


def column_names(header: list[str]) -> list[str]:
    """Return the names in a header. A column without one is called by its number."""
    return [text or f"column {number}" for number, text in enumerate(header, 1)]


def under_header(
    header: list[str],
    body: pd.DataFrame,
    above: list[str],
    name: str,
    point_is_decimal: bool = False,
) -> Table:
    """Return the cells as a table, without its empty rows and its empty columns that have no name.

    `body` holds the rows below the header, and is changed. `above` has the text of each row above it.
    """
    header_row = len(above)
    names = [text for text in header if text]
    if len(set(names)) < len(names):  # which no table may have, but a known export can explain
        check_usable(header, name)
    body.index = pd.RangeIndex(len(body)) + header_row + 2
    body.columns = pd.Index(column_names(header))
    if not all(header):
        is_kept = [
            text != "" or not is_blank(body.iloc[:, place]).all()
            for place, text in enumerate(header)
        ]
        body = body.loc[:, is_kept]

    empty_rows = body.index[blank_rows(body)]
    if len(empty_rows) == len(body):
        raise DataError(f"{name} has no rows of data below its header in row {header_row + 1}.")
    if len(empty_rows) > 0:
        body = body.drop(index=empty_rows)
    notes = skipped_rows_notes(name, header_row, len(empty_rows))
    ends_in_a_notice = str(body.iat[-1, 0]).lstrip().startswith("\N{COPYRIGHT SIGN}")
    if ends_in_a_notice and not any(cell_texts(body.iloc[-1, 1:])):
        body = body.iloc[:-1]
        notes.append(Note("skipped the notice of rights below the table.", source=name))

    total = _STATED_TOTAL.search("\n".join(above))
    stated = None
    if total:
        n_papers = float(total[total.lastindex or 0].replace(",", ""))
        stated = np.tile([0, n_papers, np.nan], (len(body), 1))
    return Table(body, name, point_is_decimal=point_is_decimal, notes=tuple(notes), stated=stated)


def skipped_rows_notes(name: str, n_above: int, n_empty: int) -> list[str]:
    """Say how many rows were skipped above the header, and how many empty ones below it."""
    notes: list[str] = []
    if n_above > 0:
        notes.append(Note(f"skipped {counted(n_above, 'row')} above the header.", source=name))
    if n_empty > 0:
        notes.append(Note(f"skipped {counted(n_empty, 'empty row')}.", NoteKind.EMPTY_ROWS, name))
    return notes


def find_layout(text: str, score: HeaderScore) -> TextLayout:
    """Return the row and the separator that give the best column names, as judged by `score`.

    Of equally good rows, the first is the header. The start of a file is enough as `text`. Its
    lines must end in line feeds.
    """
    csv.field_size_limit(_MOST_BYTES)  # a list of authors can be longer than the default allows
    lines = [line[0] for line in islice(re.finditer("(?m)^.*", text), HEADER_SEARCH_ROWS)]
    candidates = []
    for row, line in enumerate(lines):
        goes_on_in_next_line = line.startswith('"') and line.count('"') == 1
        separators = [mark for mark in SEPARATORS if goes_on_in_next_line or mark in line]
        for separator in separators or [""]:
            cells = _first_row(lines[row:], separator)
            fit, n_filled = header_rank(cells, score)
            # Where no name is known, prefer the separator that gives the most columns.
            preference = (fit, n_filled, -row, 0 if fit else len(cells))
            if fit and format_of(cells):
                # No row can beat the header of an export, and its long rows are slow to score.
                return TextLayout(row, separator, cell_texts(cells))
            candidates.append((preference, row, separator, cells))
    _, row, separator, cells = max(candidates, key=itemgetter(0))
    return TextLayout(row, separator, cell_texts(cells))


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
        cells = next(read_rows(lines[:1]))
    return [cell.strip() for cell in cells]


def read_delimited(text: str, name: str, score: HeaderScore) -> Table:
    """Return the table in `text`, with every cell as text. Lines must end in line feeds."""
    layout = find_layout(text, score)
    header_row = layout.header_row
    *above, text = text.split("\n", header_row)
    if not layout.separator:
        if score(layout.names) == 0:
            raise DataError(
                f"{name}, row {header_row + 1}: no columns can be made out in "
                f"{quote(layout.names[0])}. Save the table as CSV with a header row, and with "
                "commas, semicolons or tabs between its columns."
            )
        layout = replace(layout, separator="\t")  # a single column keeps its commas

    text = _with_inner_quotes_doubled(text if text.endswith("\n") else text + "\n", layout)
    source = pa.BufferReader(text.encode(errors="backslashreplace"))
    try:
        batches = plain_batches(source, name, layout)
        cells = pa.Table.from_batches(batches).combine_chunks()
        short_rows: list[int] = []
    except pa.ArrowInvalid:
        cells, short_rows = _irregular_cells(text, name, layout)
    header = cell_texts(column[0].as_py() for column in cells.columns)
    table = under_header(header, cells[1:].to_pandas(), above, name, layout.separator == ",")
    return replace(table, short_rows=tuple(row for row in short_rows if row in table.frame.index))


def plain_batches(
    source: pa.NativeFile,
    name: str,
    layout: TextLayout,
    on_irregular_row: Callable[[Any], str] | None = None,
    skip_rows: int = 0,
) -> Iterator[pa.RecordBatch]:
    """Yield the rows from the header on as text, in which empty cells are null.

    This is the quick way, for loaded and streamed files alike. It raises ArrowInvalid unless each
    row has all its fields, and each quote is in its place. `on_irregular_row` may return "skip" for
    a row with another number of fields. `skip_rows` lines of the source precede the header.
    """
    from pyarrow import csv as arrow_csv

    names = list(map(str, range(len(layout.names))))
    reader = arrow_csv.open_csv(
        source,
        arrow_csv.ReadOptions(column_names=names, skip_rows=skip_rows, block_size=_BLOCK_BYTES),
        arrow_csv.ParseOptions(
            delimiter=layout.separator,
            quote_char=layout.has_quotes and '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_irregular_row,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    n_rows = layout.header_row
    for batch in filter(len, reader):
        for place, column in enumerate(batch.columns):
            content = column.buffers()[2].to_pybytes()  # is much quicker to search than the cells
            if b'"' in content and pc.match_substring_regex(column, '^ +"').true_count:
                raise pa.ArrowInvalid("a quote has spaces before it")
            if b"\n" in content or b"\r" in content:
                _check_no_rows_swallowed(column, place, n_rows, name, layout)
        n_rows += len(batch)
        yield batch
    # Arrow lets a quote that is never closed make one cell of the rest of the file.
    if re.search(rf"[\r\n](\Z|.*[{layout.separator}])", column[-1].as_py() or ""):
        raise pa.ArrowInvalid(f"the quote in row {n_rows} seems never to be closed")


def _irregular_cells(text: str, name: str, layout: TextLayout) -> tuple[pa.Table, list[int]]:
    """Return the cells of text that is not plain, and the numbers of the rows that lack a field."""
    reader = csv.reader(
        io.StringIO(text + "\n"),
        delimiter=layout.separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if layout.has_quotes else csv.QUOTE_NONE,
    )
    # The empty line at the end is a row of its own, unless a quote is still open.
    *rows, last_row = reader
    problem = f"{name} is not a regular table:"
    advice = (
        f"Put values that contain {quote(layout.separator)} in double quotes, and close each quote."
    )
    if last_row:
        number = layout.header_row + len(rows) + 1
        raise DataError(f"{problem} the quote in row {number} is never closed. {advice}")

    # The rows of an export may end in a separator.
    most_fields = len(layout.names) + bool(format_of(layout.names))
    last_named = max((place for place, text in enumerate(layout.names) if text), default=0)
    short_rows = []
    for number, row in enumerate(rows, layout.header_row + 1):
        if len(row) > most_fields:
            raise DataError(
                f"{problem} Expected {most_fields} fields in line {number}, saw {len(row)}. {advice}"
            )
        if len(row) <= last_named:
            short_rows.append(number)

    columns = {}
    for place, cells in enumerate(zip_longest(*rows)):
        column = pa.array([cell or None for cell in cells], pa.string())
        _check_no_rows_swallowed(column, place, layout.header_row, name, layout)
        columns[str(place)] = column
    return pa.table(columns), short_rows


def _with_inner_quotes_doubled(text: str, layout: TextLayout) -> str:
    """Mend the bare quotes in a file that has every cell in quotes, as a Citation Report does.

    There, a row that has one `","` between each two cells can be read in only one way.
    """
    n_columns = len(layout.names)
    between = f'"{layout.separator}"'
    first_rows = text[:100_000].split("\n")[:2]
    if any(row.count(between) != n_columns - 1 for row in first_rows):
        return text
    rows = text.split("\n")
    for number, row in enumerate(rows):
        cells = row[1:-1].split(between) if row.count('"') > 2 * n_columns else []
        if len(cells) == n_columns and row[0] == row[-1] == '"':
            doubled = between.join(re.sub('""?', '""', cell) for cell in cells)
            rows[number] = f'"{doubled}"'
    return "\n".join(rows)


def _check_no_rows_swallowed(
    column: pa.Array, place: int, n_rows_above: int, name: str, layout: TextLayout
) -> None:
    """Refuse a stray quote, which makes one cell of all the text up to the next quote."""
    n_separators = len(layout.names) - 1  # in a row
    for position in pc.indices_nonzero(pc.match_substring_regex(column, "[\r\n]")).to_pylist():
        cell = column[position].as_py()
        # Such a cell holds the rest of its row, any whole rows, and the start of another.
        first, *middle, last = (line.count(layout.separator) for line in re.split("[\r\n]+", cell))
        has_whole_rows = all(count >= n_separators for count in middle)
        if first >= n_separators - place and has_whole_rows and last >= place:
            raise DataError(
                f"{name}, row {n_rows_above + position + 1}: {quote(cell)} starts with a double "
                "quote that is closed only rows later, which would hide those rows. Remove or close "
                "the quote."
            )


def is_career_lines(text: str) -> bool:
    """Return whether the text starts as a file with one career a line does."""
    start = text[:100_000].lstrip()
    return "|" in start and re.match(_START_PATTERN, start) is not None


def read_career_lines(text: str, name: str, id_prefix: str) -> Table:
    """Return a table with a row a paper. A researcher's id is `id_prefix` and their line number."""
    lines = [line.strip().removesuffix("|") for line in text.split("\n")]
    careers = pc.split_pattern(pa.array([line or None for line in lines], pa.large_string()), "|")
    line_numbers = careers.value_parent_indices().to_numpy() + 1
    papers = careers.flatten()
    values = pc.split_pattern(papers, ",")

    field_counts = values.value_lengths().to_numpy()
    fields = _FIELDS_BY_COUNT[field_counts[0]]
    first = np.argmax(field_counts != len(fields))
    if first:
        raise DataError(
            f"{name}, row {line_numbers[first]}: {quote(papers[first].as_py())} is not a paper of "
            f"the form {','.join(fields)}, as the first one is. Correct it, or get the file again."
        )

    columns = {
        "researcher": id_prefix + tidy_text(pd.Index(line_numbers)),
        fields[0]: pc.list_element(values, 0).to_pandas(),
        "year": pc.list_element(values, len(fields) - 1).to_pandas(),
    }
    frame = pd.DataFrame(columns).set_axis(line_numbers)
    note = Note(
        "one career a line, as in Liu et al. (2018); the ids are line numbers.", source=name
    )
    return Table(frame, name, notes=(note,), format=CAREER_LINES)
