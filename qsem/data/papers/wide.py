"""Tell whether a table is wide, with a row a researcher and a column a paper, and read it.

In shapes, K is the number of columns of papers. N is a researcher's number of papers.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data import columns
from qsem.data.cells import BadValueError, identify, is_blank, reject
from qsem.data.columns import CITATIONS, PAPER_STEMS, RESEARCHER, YEAR, NumberedColumns
from qsem.data.options import ReadOptions
from qsem.data.records import Findings, Records, counts_and_impact, read_years, settle_blanks, total
from qsem.data.table import Table, locating
from qsem.data.variables import id_column, other_columns, read_numbers
from qsem.errors import DataError, counted, listing, quote
from qsem.notes import Note

SeriesByStem = dict[str, NumberedColumns]  # the result of columns.numbered

# With a larger share of repeated ids, a table whose counts are in numbered columns is long.
_MOST_REPEATED_IDS = 0.2

LARGEST_CAREER = 1_000_000  # papers
LARGEST_TOTAL = 100_000_000  # papers

_TOO_FEW = "means fewer papers than this row has filled cells."
_TOO_MANY = f"means more than the limit of {LARGEST_CAREER:,} papers."
_LOG_ADVICE = "It must be the natural logarithm of the number of papers."


@dataclass(frozen=True)
class PaperColumns:
    """The columns of a wide table that describe papers."""

    papers: list[str]
    years: list[str]  # one for each of `papers`, or none
    logarithms: bool  # whether the cells hold ln(count + 1) and not counts


def paper_columns(table: Table, options: ReadOptions) -> PaperColumns | None:
    """Return the columns that describe the papers of a wide table, or None if the table is long."""
    names = table.names
    series_by_stem = columns.numbered(names)
    chosen = options.citations or options.impact
    logarithms = options.impact is not None
    if isinstance(chosen, tuple):
        papers = [str(columns.find(table, CITATIONS, name)) for name in dict.fromkeys(chosen)]
    else:
        stem: str | None
        if chosen:
            stem = columns.key(chosen)
        else:
            stem = _usual_stem(table, series_by_stem, options)
            logarithms = stem == "impact"
        if chosen in names or stem is None or stem not in series_by_stem:
            return None
        _check_numbering(table, series_by_stem[stem])
        papers = [name for _, name in series_by_stem[stem]]
    years = _year_columns(table, series_by_stem, papers, options)
    return PaperColumns(papers, years, logarithms)


def _id_column_name(table: Table, options: ReadOptions) -> str | None:
    """Return the name of the column of researchers' ids, or None if there is none.

    The name that qsem writes, "researcher", wins over person variables that could be ids too. An id
    that every row has wins over a name.
    """
    if options.researcher:
        return columns.find(table, RESEARCHER, options.researcher)
    if "researcher" in table.names:
        return "researcher"
    candidates = columns.all_matching(RESEARCHER, table.names)
    complete = [name for name in candidates if not is_blank(table.frame[name]).any()]
    best = columns.matching(RESEARCHER, complete or candidates)
    if len(best) > 1:
        raise columns.several_columns_error(table, RESEARCHER, best)
    return best[0] if best else None


def _usual_stem(table: Table, series_by_stem: SeriesByStem, options: ReadOptions) -> str | None:
    """Return the stem of the papers' columns when no option names it, or None for a long table.

    Raise DataError if the table looks wide, but its names do not say what the cells hold.
    """
    candidates = [stem for stem in series_by_stem if not columns.matching(YEAR, [stem])]
    usual_stems = [stem for stem in PAPER_STEMS if stem in series_by_stem]
    if not candidates:
        return None

    # Where a column could hold a long table's counts, the table is wide only if ids do not repeat.
    in_series = {name for series in series_by_stem.values() for _, name in series}
    single_names = [name for name in table.names if name not in in_series]
    if columns.matching(CITATIONS, single_names) or columns.lookup("impact", single_names):
        if not usual_stems or _share_of_repeated_ids(table, options) > 0:
            return None
    elif columns.matching(CITATIONS, table.names):
        # Names such as c1 and c2 could be papers, or counts after one and two years.
        is_long = _share_of_repeated_ids(table, options) > _MOST_REPEATED_IDS
        if is_long:
            return None

    if len(usual_stems) == 1:
        return usual_stems[0]
    longest = [name for _, name in max((series_by_stem[stem] for stem in candidates), key=len)]
    stem = quote(columns.split_number(longest[0])[0] or "*")
    raise DataError(
        f"{table.name} looks like a wide table, with papers in columns such as "
        f"{quote(longest[0])} to {quote(longest[-1])}. Say which columns, and what they hold: "
        f"qsem.read(..., citations={stem}) or --citations for counts, or impact={stem} or --impact "
        f"for ln(count + 1). Its columns are {listing(table.names)}."
    )


def _share_of_repeated_ids(table: Table, options: ReadOptions) -> float:
    """Return the share of rows whose id stands in an earlier row too. Without ids, it is 0."""
    if options.researcher:
        names = [str(columns.find(table, RESEARCHER, options.researcher))]
    else:
        names = columns.all_matching(RESEARCHER, table.names)
    return max((float(table.frame[name].dropna().duplicated().mean()) for name in names), default=0)


def _check_numbering(table: Table, series: NumberedColumns) -> None:
    """Refuse a jump or a repeat in the numbering, since a column is then misnamed or is no paper."""
    for (number, name), (next_number, next_name) in pairwise(series):
        if next_number != number + 1:
            raise DataError(
                f"{table.name}: the numbered columns of papers go from {quote(name)} to "
                f"{quote(next_name)}. Number them without jumps or repeats, rename what is no "
                "paper, or give qsem.read the list of columns."
            )


def _year_columns(
    table: Table, series_by_stem: SeriesByStem, papers: list[str], options: ReadOptions
) -> list[str]:
    """Return the column of years for each column of papers, or no columns if there are no years."""
    if options.year:
        stems = [columns.key(options.year)]
    else:
        stems = columns.matching(YEAR, list(series_by_stem))
    if not stems:
        return []
    if len(stems) > 1:
        raise DataError(
            f"Several sets of columns of {table.name} could hold the years: {listing(stems)}. "
            "Choose one with qsem.read(..., year=) or --year."
        )

    year_column_by_number = dict(series_by_stem.get(stems[0], []))
    years = []
    for paper in papers:
        _, number = columns.split_number(paper)
        if number not in year_column_by_number:
            raise DataError(
                f"{table.name} is a wide table, so each column of papers needs a column of years with "
                f"its number, starting with {quote(options.year or stems[0])}. {quote(paper)} has none."
            )
        years.append(year_column_by_number[number])
    return years


def read_wide(table: Table, papers: PaperColumns, options: ReadOptions, prefix: str) -> Records:
    """Return a wide table's papers, one a row. If ids must be made up, they start with `prefix`."""
    if options.paper is not None:
        raise DataError(f"{table.name} is a wide table, which has no paper ids. Leave out paper=.")
    id_name = _id_column_name(table, options)
    ids = _researcher_ids(table, id_name, prefix)
    cells, findings = _paper_cells(table, papers, options)
    is_filled = ~np.isnan(cells["impact"])
    if "year" in cells:
        is_filled |= ~np.isnan(cells["year"])

    count_name = columns.lookup("n_papers", table.names)
    log_name = columns.lookup("log_n", table.names)
    if not count_name and not log_name:
        _check_not_padded(table, cells["citations"])
    n_filled = is_filled.sum(axis=1)
    n_papers, log_n, source_of_n = _productivity(table, n_filled, count_name, log_name)
    used_names = {id_name, count_name, log_name, *papers.papers, *papers.years}
    person_variables, renaming_notes = other_columns(table, used_names, options)

    # Papers that N counts, but that no cell shows, come last and have NaN.
    unseen_rows = np.repeat(np.arange(len(n_papers)), n_papers - n_filled)
    owners = np.append(np.nonzero(is_filled)[0], unseen_rows)
    long_columns: dict[str, object] = {"researcher": ids.array.take(owners)}
    for name, values in cells.items():
        long_columns[name] = np.append(values[is_filled], np.full(len(unseen_rows), np.nan))
    long_columns["log_n"] = log_n[owners]
    for name, column in person_variables.items():
        long_columns[name] = column.array.take(owners)
    frame = pd.DataFrame(long_columns, index=table.frame.index[owners])

    content = "ln(count + 1)" if papers.logarithms else "counts"
    layout = (
        f"a row a researcher, with {content} in {quote(papers.papers[0])} to "
        f"{quote(papers.papers[-1])}; N from {source_of_n}."
    )
    notes = [*table.notes, Note(layout, source=table.name)]
    has_made_up_ids = table.is_file and not id_name
    if has_made_up_ids:
        notes.append(f"{table.name} has no column of ids, so its researchers are numbered from 1.")
    notes += renaming_notes
    without_papers = ids[n_papers == 0]
    if len(without_papers):
        statement = (
            f"set aside {counted(len(without_papers), 'researcher')} without papers, whose ln(N) "
            f"does not exist: {listing(without_papers, 10)}."
        )
        notes.append(Note(statement, source=table.name))
    stem, _ = columns.split_number(papers.papers[0])
    return Records(
        papers=replace(table, frame=frame, notes=tuple(notes)),
        window=columns.fixed_window(stem.strip("_ .")),  # c10 for c10_1
        findings=findings,
        is_wide=True,
        has_made_up_ids=has_made_up_ids,
    )


def _researcher_ids(table: Table, id_name: str | None, prefix: str) -> pd.Series:
    """Return each row's id: from its column, or else from a DataFrame's index or the row's number."""
    if id_name:
        ids = id_column(table, id_name)
    elif table.is_file:
        ids = pd.Series([f"{prefix}{row + 1}" for row in range(len(table.frame))], dtype=str)
    else:
        ids = table.frame.index.to_flat_index().to_series()
    with locating(table.where):
        is_repeat = pd.Index(identify(ids)[0]).duplicated()
        reject(
            is_repeat,
            f"researcher {quote(ids.iloc[is_repeat.argmax()])} has a second row. A wide table has "
            "one row a researcher: join the rows, or remove one.",
        )
    return ids


def _paper_cells(
    table: Table, papers: PaperColumns, options: ReadOptions
) -> tuple[dict[str, Floats], Findings]:
    """Return "citations", "impact" and, if there are years, "year", with shape (n_researchers, K)."""
    if options.blank == "zero" and not papers.years:
        raise DataError(
            f"{table.name} is a wide table without years, so an empty cell is no paper. Leave out "
            "blank=, and write 0 for an uncited paper."
        )
    # The columns are parsed as one, so that they all get the same decimal mark.
    cells = _stacked(table, papers.papers)
    try:
        citations, impact = counts_and_impact(cells, table, papers.logarithms)
    except BadValueError as bad:
        place, row = divmod(bad.position, len(table.frame))
        raise table.bad_cell(row, papers.papers[place], bad.problem) from None

    stacked = {}
    year_findings = Findings()
    is_empty = np.zeros(len(cells), dtype=bool)
    if papers.years:
        years, year_findings = read_years(
            _stacked(table, papers.years), lambda position: table.where(position % len(table.frame))
        )
        is_empty = np.isnan(citations) & ~np.isnan(years)
        stacked["year"] = years
    counts = settle_blanks(
        citations, impact, is_empty, papers.papers[0], papers.logarithms, options
    )
    stacked = {"citations": counts.citations, "impact": counts.impact, **stacked}
    grids = {name: values.reshape(len(papers.papers), -1).T for name, values in stacked.items()}
    return grids, total([counts.findings, year_findings])


def _stacked(table: Table, names: list[str]) -> pd.Series:
    """Return these columns laid end to end."""
    return pd.concat([table.frame[name] for name in names], ignore_index=True)


def _check_not_padded(table: Table, citations: Floats) -> None:
    """Refuse a table that seems padded with zeros, which without N would pass for uncited papers.

    `citations` has shape (n_researchers, K).
    """
    if citations.shape[1] <= 4 or np.isnan(citations).any():
        return
    is_trailing_zero = np.cumprod(citations[:, ::-1] == 0, axis=1)
    share = is_trailing_zero.mean()
    if share > 1 / 3:
        raise DataError(
            f"{table.name} has no empty cell, and {share:.0%} of its cells are zeros at the end of "
            "a row. If they are padding, empty them; if they are uncited papers, add a column "
            "n_papers."
        )


def _productivity(
    table: Table, n_filled: Ints, count_name: str | None, log_name: str | None
) -> tuple[Ints, Floats, str]:
    """Return each row's N and ln(N), and in words where they come from.

    N is from the column of counts, else from that of ln(N), else it is `n_filled`, the number of
    papers that the row shows. The arrays have shape (n_researchers,).
    """
    counts = log_n = np.full(len(n_filled), np.nan)
    if count_name:
        counts = read_numbers(table, count_name)
        with table.checking(count_name):
            reject(counts % 1 > 0, "is not a whole number of papers.")
            reject(
                counts < n_filled, f"{_TOO_FEW} Correct it, and leave cells without a paper empty."
            )
            reject(counts > LARGEST_CAREER, _TOO_MANY)
    has_count = ~np.isnan(counts)
    n_papers = np.where(has_count, counts, n_filled)

    if log_name:
        log_n = read_numbers(table, log_name, may_be_large=False)
        with table.checking(log_name):
            reject(log_n > np.log(LARGEST_CAREER), f"{_TOO_MANY} {_LOG_ADVICE}")
            implied = np.exp(log_n)
            differs = np.abs(implied - n_papers) > 1 + 0.06 * n_papers  # by more than rounding
            reject(differs & has_count, f"disagrees with {quote(count_name)}. {_LOG_ADVICE}")
            reject(
                differs & (implied < n_papers),
                f"{_TOO_FEW} {_LOG_ADVICE} Cells without a paper stay empty.",
            )
        # The filled cells are only a lower bound, where ln(N) is more than their rounded logarithm.
        rounding_error = 0.051 if np.allclose(log_n, log_n.round(1), equal_nan=True) else 0.0051
        implies_more = ~has_count & (implied > n_papers * np.exp(rounding_error))
        n_papers[implies_more] = np.maximum(implied[implies_more].round(), 1)

    column = log_name or count_name or ""
    if n_papers.sum() > LARGEST_TOTAL:
        raise DataError(
            f"Column {quote(column)} of {table.name} adds up to {n_papers.sum():,.0f} papers, past "
            f"the limit of {LARGEST_TOTAL:,} for a wide table."
        )
    source = quote(column) if column else "the filled cells"
    n_unstated = int((~has_count & np.isnan(log_n)).sum())
    if column and n_unstated:
        source += f", and from the filled cells in {counted(n_unstated, 'row')} where that is empty"
    log_n = np.where(np.isnan(log_n), np.log(np.maximum(n_papers, 1)), log_n)
    return n_papers.astype(np.intp), log_n, source
