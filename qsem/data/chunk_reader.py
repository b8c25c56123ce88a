"""An engine's rows to a data set. Each chunk goes through the same reader as a DataFrame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qsem.data import columns
from qsem.data.careers import Careers
from qsem.data.cells import by_row, is_number_column
from qsem.data.chunks import Chunks
from qsem.data.columns import AUTHOR_LISTS, OTHER_ID, PERSON_NAME, RESEARCHER
from qsem.data.dataset import PAPERS, Census, Dataset, census_of
from qsem.data.engines.engine import (
    ROW_NUMBER,
    Engine,
    as_declared,
    engine_errors,
    is_text,
    pandas_frame,
)
from qsem.data.engines.files import OTHER_COLUMNS, FormError
from qsem.data.options import ReadOptions
from qsem.data.papers.assembly import careers_of, check_has_counts, check_whole
from qsem.data.papers.cuts import ALLOWED_CUT, CUT, MAY_BE_CUT, check_not_cut
from qsem.data.papers.doubts import DOUBT
from qsem.data.papers.long import as_it_was_read, read_long, roles_of, with_usable_pubmed_ids
from qsem.data.papers.researcher_column import (
    ResearcherColumn,
    candidate_columns,
    researcher_column,
)
from qsem.data.papers.sifting import check_sources_differ, sifting_columns
from qsem.data.records import Findings, Records, findings_notes
from qsem.data.table import Table, numbered_from_one
from qsem.data.variables import (
    DERIVED_COLUMNS,
    OWN_COLUMNS,
    is_code_column,
    kept_name,
    tidy_categories,
    typed,
)
from qsem.errors import DataError, quote
from qsem.notes import NoteKind, without_kind

# Read even if the model does not name them, for what the results say.
_REMARKS = (CUT, ALLOWED_CUT, MAY_BE_CUT, DOUBT)
_ALWAYS_READ = (*OWN_COLUMNS, *DERIVED_COLUMNS, "academic_age", "name", "simulated", *_REMARKS)

_MOST_TRANSLATED = 20_000  # distinct values; more are numbers or free text, and no categories


class _Report(NamedTuple):
    """What reading a chunk showed. The reports of all chunks are added up."""

    census: Census
    findings: Findings
    notes: list[str]
    with_points: list[str]  # the columns of numbers in text that have any
    with_commas: list[str]


def read_in_chunks(engine: Engine, wanted: Sequence[str]) -> Dataset:
    """Read and validate the papers' own columns and the `wanted` ones, and keep them in chunks."""
    with engine_errors():
        reader = _ChunkReader(engine, wanted)
        names = [name for name in engine.names if name in reader.kept or name in reader.passing]
        raw = engine.raw_chunks(names, reader.who.ids)
    spelling_notes = reader.learn_translations(raw, engine.categories)
    chunks = raw.then(reader.read).stored()

    report: _Report = chunks.total(itemgetter(1))
    census = report.census
    papers = census.tallies[PAPERS]
    with_both = set(report.with_points) & set(report.with_commas)
    if with_both and len(census.chunk_sizes) > 1:  # one chunk alone might misread 1.234
        raise FormError(
            f"The numbers in column {quote(min(with_both))} of {engine.title} have both points and "
            "commas. Save them without thousands separators."
        )
    check_whole(report.findings, engine.options, engine.title, papers.n_rows)
    check_has_counts(engine.title, papers.n_rows - census.n_without_count)

    notes = [*engine.notes, *dict.fromkeys(report.notes), *spelling_notes]
    notes += findings_notes(report.findings, census.n_without_count, papers.n_without_year)
    dataset = Dataset(
        chunks=chunks.then(itemgetter(0)),
        census=census,
        notes=notes,
        files=tuple(map(Path, engine.file_ends)),
        engine=engine,
        wanted_columns=tuple(wanted),
        unread_columns=tuple(name for name in engine.names if name not in reader.kept),
    )
    # If types= leaves a chunk without any paper, there are only few papers in all.
    return dataset.in_memory() if 0 in census.chunk_sizes else dataset


class _ChunkReader:
    """Which columns are read, and how. It may go to another machine, so it does not hold the engine.

    The columns that are `kept` are the papers' own, and the `variables` that the model names. Those
    that are `passing` only help to read the others, and are dropped then.
    """

    def __init__(self, engine: Engine, wanted: Sequence[str]) -> None:
        names = engine.names
        frame = pd.DataFrame(columns=names)
        frame.attrs = engine.attrs
        self.header = Table(
            frame,
            engine.title,
            is_file=bool(engine.paths),
            is_typed=engine.is_typed,
            point_is_decimal=engine.point_is_decimal,
        )
        self.options = engine.options
        self.file_ends = engine.file_ends
        # The clean values of each variable of text, indexed by the stored ones.
        self.translations: dict[str, pd.Series] = {}

        chosen = self.options.researcher
        if chosen:
            chosen = columns.find(self.header, RESEARCHER, chosen)
        candidates = candidate_columns(names, chosen)
        who = _first_researcher_column(engine, self.header, candidates)
        roles = roles_of(self.header, who, self.options)
        assert who is not None  # roles_of refuses a table without one
        self.who = who
        self.counts = roles.get("citations") or roles["impact"]

        named = {columns.lookup(name, names) for name in (*wanted, *self.options.categories)}
        self.variables = [name for name in names if name in named and name not in roles.values()]
        self.kept = {
            *roles.values(),
            *named,
            *(columns.lookup(name, names) for name in _ALWAYS_READ),
        }
        self.passing = list({*candidates, *sifting_columns(names)} - self.kept)

    def learn_translations(
        self, raw: Chunks[pa.Table], categories: dict[str, pa.Array]
    ) -> list[str]:
        """Read each text variable once, on its distinct values, so that all chunks read it alike.

        Whether text holds numbers or codes, and which spelling is the commonest, depends on the
        whole column. Return notes on the spellings.
        """
        if not self.variables:
            return []
        coded = [name for name in self.variables if is_code_column(name, self.options)]
        coded += categories
        notes = []
        tallies = raw.total(partial(_distinct_values, self.variables, coded))
        for name, parts in tallies.items():
            counts = pd.concat(parts).groupby(level=0).sum()
            if len(counts) > _MOST_TRANSLATED:
                continue
            stored = pd.Series(counts.index, name=name)
            if name in categories:
                stored = as_declared(stored, categories[name])
            values = typed(replace(self.header, frame=stored.to_frame()), name, name in coded)
            values, merged = tidy_categories(values, name, len(values), counts.to_numpy())
            if values.dtype == bool:
                values = values.astype("boolean")  # a chunk may have gaps too
            self.translations[name] = values.set_axis(counts.index)
            notes += merged
        return notes

    def read(self, rows: pa.Table) -> tuple[Careers, _Report]:
        """Turn a chunk's rows into careers, as `qsem.read` does with a DataFrame."""
        frame = pandas_frame(rows)
        all_row_numbers = frame.pop(ROW_NUMBER).to_numpy() if ROW_NUMBER in frame else None
        records, options = self._records_of(frame)
        careers, positions, findings = careers_of([records], options)
        check_not_cut(careers)
        row_numbers = None if all_row_numbers is None else all_row_numbers[positions]
        if len(self.file_ends) > 1 and "paper" not in careers.papers:
            places = positions if row_numbers is None else row_numbers
            files = np.searchsorted(list(self.file_ends.values()), places, side="right")
            check_sources_differ(careers.papers, careers.owners, files, list(self.file_ends))

        # As categories, the ids of the papers take a fifth of the room.
        ids = pd.Categorical.from_codes(careers.owners, careers.researchers.index, validate=False)
        papers = careers.papers.assign(researcher=ids).drop(columns=self.passing, errors="ignore")
        researchers = careers.researchers.drop(columns=self.passing, errors="ignore")
        careers = replace(careers, papers=papers, researchers=researchers, row_numbers=row_numbers)

        numbers = [self.counts]
        for name in self.variables:
            if name not in self.translations and is_number_column(papers[kept_name(name)]):
                numbers.append(name)
        marks = [_columns_with(mark, rows, numbers) for mark in ".,"]
        notes = without_kind(careers.notes, NoteKind.SPELLINGS)  # one chunk's say little
        return careers, _Report(census_of(careers), findings, notes, *marks)

    def _records_of(self, frame: pd.DataFrame) -> tuple[Records, ReadOptions]:
        """Check a chunk as a long table. Return also the options that it was read with."""
        frame.attrs = self.header.frame.attrs
        table = replace(self.header, frame=frame, rows_go_by=self.who.ids)
        table, options = as_it_was_read(table, self.options)
        _check_researcher_column(table, options, self.who)
        table = with_usable_pubmed_ids(table, options)

        # The reader must not read a translated column again. So it gets a stand-in, which keeps the
        # column's place and shows which rows have a value.
        stand_ins = {name: np.where(frame[name].isna(), np.nan, 1.0) for name in self.translations}
        table = replace(table, frame=table.frame.assign(**stand_ins))
        records = read_long(table, self.who, options)
        papers = records.papers.frame.drop(columns=OTHER_COLUMNS, errors="ignore")
        for name, clean in self.translations.items():
            codes, distinct = pd.factorize(frame[name])
            papers[kept_name(name)] = by_row(clean.reindex(distinct), codes, frame.index)
        return records.with_papers(papers), options


def _first_researcher_column(
    engine: Engine, header: Table, candidates: list[str]
) -> ResearcherColumn | None:
    """Choose the column that rows are dealt by. Each chunk checks the choice on its own rows."""
    is_in_doubt = any(columns.matching(role, candidates) for role in (AUTHOR_LISTS, OTHER_ID))
    if len(candidates) == 1 and (engine.options.researcher or not is_in_doubt):
        return ResearcherColumn(candidates[0])
    if candidates:
        frame = pandas_frame(engine.head(candidates)).reindex(columns=engine.names)
        header = replace(header, frame=numbered_from_one(frame))
    return researcher_column(header, engine.options)


def _check_researcher_column(table: Table, options: ReadOptions, chosen: ResearcherColumn) -> None:
    """Refuse a chunk in which the chosen column does not hold one person a row."""
    who = researcher_column(table, options)
    if chosen.separator or (who and who.separator):
        raise DataError(
            f"Column {quote(chosen.ids)} of {table.name} holds lists of authors. Load it and name the "
            "people, with qsem.read(..., select=) or --select."
        )
    if who and who.ids != chosen.ids and columns.matching(PERSON_NAME, [chosen.ids]):
        raise DataError(
            f"In parts of {table.name} the researchers seem to be in {quote(chosen.ids)}, and in "
            f"others in {quote(who.ids)}. Keep one of the columns, or choose with --researcher."
        )


def _columns_with(mark: str, rows: pa.Table, names: list[str]) -> list[str]:
    """Return those of these columns that are text with this mark in it."""
    texts = [name for name in names if is_text(rows[name])]
    return [name for name in texts if pc.any(pc.match_substring(rows[name], mark)).as_py()]


def _distinct_values(
    variables: list[str], coded: list[str], rows: pa.Table
) -> dict[str, list[pd.Series]]:
    """Count the values of the variables that hold text or codes."""
    tallies = {}
    for name in variables:
        if name in coded or is_text(rows[name]):
            counts = pandas_frame(rows.select([name]))[name].value_counts(sort=False)
            tallies[name] = [counts.head(_MOST_TRANSLATED + 1)]
    return tallies
