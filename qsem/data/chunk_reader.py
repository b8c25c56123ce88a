"""An engine's rows to a data set. Each chunk goes through the same reader as a DataFrame."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from qsem.data import columns
from qsem.data.assembly import AGE_IS_GIVEN, careers_of, check_has_counts, check_whole
from qsem.data.careers import DATABASE_ATTRIBUTE, WINDOW_ATTRIBUTE, Careers
from qsem.data.chunk_columns import ChunkColumns, check_researcher_column, chunk_columns
from qsem.data.chunk_text import (
    Translations,
    check_one_mark,
    learn_translations,
    marks_in,
    translated,
)
from qsem.data.copies import check_sources_differ
from qsem.data.dataset import PAPERS, Census, Dataset, Origin, census_of
from qsem.data.engines.buckets import ROW_NUMBER
from qsem.data.engines.engine import Engine, engine_errors, pandas_frame
from qsem.data.findings import Findings, findings_notes
from qsem.data.large_files import OTHER_COLUMNS
from qsem.data.long import as_it_was_read, read_long
from qsem.data.numbers import is_number_column
from qsem.data.options import ReadOptions
from qsem.data.paper_ids import with_usable_pubmed_ids
from qsem.data.records import Records, kept_name
from qsem.data.table import Table


@dataclass(frozen=True)
class _Plan:
    """How each chunk is read."""

    header: Table  # without rows
    options: ReadOptions
    columns: ChunkColumns
    translations: Translations
    file_ends: dict[str, int]  # the number of rows up to the end of each file, by its name


class _Report(NamedTuple):
    """What reading a chunk showed. The reports of all chunks are added up."""

    census: Census
    findings: Findings
    notes: list[str]
    decimal_marks: list[tuple[str, str]]


class _ReadChunk(NamedTuple):
    careers: Careers
    report: _Report


def read_in_chunks(engine: Engine, wanted: Iterable[str]) -> Dataset:
    """Read and validate the papers' own columns and the `wanted` ones, and keep them in chunks."""
    wanted = tuple(wanted)
    header = _header_of(engine)
    chosen = chunk_columns(engine, header, wanted)
    with engine_errors():
        raw = engine.raw_chunks(chosen.read, chosen.who.ids)
    translations, spelling_notes = learn_translations(raw, header, chosen.variables, engine.options)
    file_ends = dict(zip(map(str, engine.files), engine.file_ends, strict=True))
    plan = _Plan(header, engine.options, chosen, translations, file_ends)
    chunks = raw.chunks.then(partial(_read_chunk, plan)).stored()

    report = chunks.total(lambda chunk: chunk.report)
    census = report.census
    _check_report(report, engine)
    notes = [*engine.notes, *dict.fromkeys(report.notes), *spelling_notes]
    notes += findings_notes(report.findings, census.n_without_count, census.n_without_year[PAPERS])
    kept = set(chosen.read) - set(chosen.passing)
    dataset = Dataset(
        chunks=chunks.then(lambda chunk: chunk.careers),
        census=census,
        notes=notes,
        origins={PAPERS: _origin_of(engine, chosen.counts)},
        files=engine.files,
        engine=engine,
        wanted_columns=wanted,
        unread_columns=tuple(name for name in engine.names if name not in kept),
    )
    # If types= leaves a chunk without any paper, there are only few papers in all.
    return dataset.in_memory() if 0 in census.chunk_sizes else dataset


def _header_of(engine: Engine) -> Table:
    frame = pd.DataFrame(columns=engine.names)
    frame.attrs = engine.attrs
    return Table(
        frame,
        engine.title,
        is_file=engine.is_file,
        is_typed=engine.is_typed,
        point_is_decimal=engine.point_is_decimal,
    )


def _check_report(report: _Report, engine: Engine) -> None:
    """Make the checks that need all chunks."""
    census = report.census
    if len(census.chunk_sizes) > 1:
        check_one_mark(report.decimal_marks, engine.title)
    check_whole(report.findings, engine.options, engine.title, census.n_works[PAPERS])
    check_has_counts(engine.title, census.n_works[PAPERS] - census.n_without_count)


def _origin_of(engine: Engine, count_name: str) -> Origin:
    window = count_name if columns.is_fixed_window(count_name) else None
    return Origin(
        window or engine.attrs.get(WINDOW_ATTRIBUTE), engine.attrs.get(DATABASE_ATTRIBUTE)
    )


def _read_chunk(plan: _Plan, rows: pa.Table) -> _ReadChunk:
    """Turn a chunk's rows into careers, as `qsem.read` does with a DataFrame."""
    frame = pandas_frame(rows)
    row_numbers = frame.pop(ROW_NUMBER).to_numpy() if ROW_NUMBER in frame else None
    records, options = _records_of(plan, frame)
    careers, positions, findings = careers_of([records], options)
    if len(plan.file_ends) > 1 and "paper" not in careers.papers:
        places = positions if row_numbers is None else row_numbers[positions]
        files = np.searchsorted(list(plan.file_ends.values()), places, side="right")
        check_sources_differ(careers.papers, careers.owners, files, list(plan.file_ends))

    # As categories, the ids of the papers take a fifth of the room.
    ids = pd.Categorical.from_codes(careers.owners, careers.researchers.index, validate=False)
    notes = [*records.papers.notes, *(note for note in careers.notes if note == AGE_IS_GIVEN)]
    passing = plan.columns.passing
    careers = replace(
        careers,
        papers=careers.papers.assign(researcher=ids).drop(columns=passing, errors="ignore"),
        researchers=careers.researchers.drop(columns=passing, errors="ignore"),
        row_numbers=None if row_numbers is None else row_numbers[positions],
    )

    untranslated = [name for name in plan.columns.variables if name not in plan.translations]
    numbers = [name for name in untranslated if is_number_column(careers.papers[kept_name(name)])]
    marks = marks_in(rows, [plan.columns.counts, *numbers])
    return _ReadChunk(careers, _Report(census_of(careers), findings, notes, marks))


def _records_of(plan: _Plan, frame: pd.DataFrame) -> tuple[Records, ReadOptions]:
    """Check a chunk as a long table. Return also the options that it was read with."""
    who = plan.columns.who
    frame.attrs = plan.header.frame.attrs
    table = replace(plan.header, frame=frame, rows_go_by=who.ids)
    table, options = as_it_was_read(table, plan.options)
    check_researcher_column(table, options, who)
    if options.paper is None:
        table = with_usable_pubmed_ids(table)

    # The reader must not read a translated column again. So it gets a stand-in, which keeps the
    # column's place and shows which rows have a value.
    stand_ins = {name: np.where(frame[name].isna(), np.nan, 1.0) for name in plan.translations}
    records = read_long(replace(table, frame=table.frame.assign(**stand_ins)), who, options)
    papers = records.papers.frame.drop(columns=OTHER_COLUMNS, errors="ignore")
    for name, clean in plan.translations.items():
        papers[kept_name(name)] = translated(frame[name], clean)
    return replace(records, papers=replace(records.papers, frame=papers)), options
