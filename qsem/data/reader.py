"""The ways into the data: `read` for careers in memory, and `open_dataset` for data of any size."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import pandas as pd

from qsem.data.careers import Careers, snapshot
from qsem.data.cells import places_among
from qsem.data.chunk_reader import read_in_chunks
from qsem.data.dataset import Dataset
from qsem.data.engines.engine import Engine, is_engine_frame
from qsem.data.engines.files import Files, FormError, large_files
from qsem.data.engines.frames import engine_of
from qsem.data.options import Blank, Everything, ReadOptions, read_options
from qsem.data.papers.assembly import assemble
from qsem.data.papers.cuts import check_not_cut
from qsem.data.people.lists import People, Selection, names_a_file, selected_people
from qsem.data.people.person_column import header_score
from qsem.data.people.second_tables import PersonData, check_works_name, join_works
from qsem.data.people.selection import Choice
from qsem.data.sources import OneSource, Source, listed, paths_among, read_sources, read_table
from qsem.errors import DataError, listing


def read(
    source: Source,
    *,
    researcher: str | None = None,
    citations: str | Iterable[str] | None = None,
    impact: str | Iterable[str] | None = None,
    year: str | None = None,
    paper: str | None = None,
    categories: Iterable[str] = (),
    blank: Blank | None = None,
    types: str | Iterable[str] | Everything | None = None,
    person_data: OneSource | None = None,
    select: Selection | None = None,
    works: Mapping[str, Source | Careers] | None = None,
    aliases: Selection | None = None,
    allow_cut: bool = False,
) -> Careers:
    """Read careers into memory, from long tables, wide tables or database exports.

    `qsem.fit` reads its data by itself. Call this function to name columns or to add other tables.

    Parameters
    ----------
    source : DataFrame, path, or a list of them
        A path is that of a file or a folder. A Polars, DuckDB or Spark frame is collected.
    researcher, year, paper : str, optional
        The columns of researchers' ids, years and papers' ids, if they are not recognised.
    citations, impact : str or list of str, optional
        The column of counts, or else that of ln(count + 1). For a wide table, give the start of the
        numbered names, or a list of names.
    categories : list of str, optional
        The columns whose numbers are codes of categories.
    blank : {"zero", "unknown"}, optional
        What an empty count means. By default it is 0 in the exports that leave 0 blank, and
        otherwise unknown; but a column with many blanks and no 0 is refused.
    types : "papers", list of str, or qsem.ALL, optional
        Which rows count, where a column holds their types. By default, as with "papers", all do but
        editorials, abstracts, data sets and the like. A list names the types to keep, and may
        include "papers". Only `qsem.ALL` keeps the preprint of a published paper.
    person_data : DataFrame or path, optional
        A table with a row a researcher.
    select : list, mapping, DataFrame, path or qsem.ALL, optional
        The people whose careers are kept, by id or name, and their aliases.
    works : mapping, optional
        Further tables by name, with a row a grant, patent or the like. To name their columns, pass
        them through `read` first.
    aliases : list, mapping, DataFrame or path, optional
        The names or ids that are one person's, written as in `select`. Everyone else is kept. In a
        folder with one file a person, a file's name is an alias too.
    allow_cut : bool
        Whether lists that seem cut short, as the first page of a profile is, may be fitted and
        ranked. By default that is refused, and the variable `list_is_cut` says why.

    Returns
    -------
    Careers
        The papers, the researchers, and notes on how they were read.

    Examples
    --------
    >>> import pandas as pd
    >>> import qsem
    >>> table = pd.DataFrame({"who": ["a", "a", "b"], "cites": [31, 0, 12]})
    >>> qsem.read(table, researcher="who").researchers["n_papers"].to_dict()
    {'a': 2, 'b': 1}
    """
    options = read_options(
        researcher, citations, impact, year, paper, categories, blank, types, allow_cut
    )
    people = None if select is None else selected_people(select, read_table)
    choice = Choice.of(
        people, {} if aliases is None else selected_people(aliases, read_table, "aliases")
    )
    other_files = paths_among([person_data, *filter(names_a_file, [select, aliases])])
    parts, files = read_sources(source, options, choice, other_files)
    other_names = dict(choice.people)
    for person, names in parts[0].owner_names.items():
        other_names[person] = list(dict.fromkeys([*names, *other_names.get(person, [])]))
    person_table = None
    if person_data is not None:
        cells = read_table(person_data, partial(header_score, options), "person_data")
        person_table = PersonData(cells, other_names)
    careers = assemble(parts, options, files + other_files, person_table)
    careers = replace(careers, aliases=other_names)
    if choice.is_closed:
        careers = _with_absent(careers, choice.people)

    if works is not None and not isinstance(works, Mapping):
        raise DataError('works= takes names and tables, as in works={"grant": "grants.csv"}.')
    for name, table in (works or {}).items():
        check_works_name(name)
        if isinstance(table, Careers):
            careers = join_works(careers, name, snapshot(table))
        else:
            careers = join_works(careers, name, read_works(table, options.researcher))
    return careers


def read_works(source: Source, researcher: str | None, column: str | None = None) -> Careers:
    """Read a table of other works. `researcher` is the papers' id column, which it may have too."""
    options = ReadOptions(citations=column, usual_researcher=researcher, amounts=True)
    return _read_everyone(source, options)


def _read_everyone(source: Source, options: ReadOptions) -> Careers:
    parts, files = read_sources(source, options, Choice(), [])
    return assemble(parts, options, files)


def as_careers(data: Source | Careers) -> Careers:
    """Return careers that the user's later edits cannot change."""
    return snapshot(data) if isinstance(data, Careers) else read(data)


def open_dataset(data: Any, wanted: Iterable[str]) -> Dataset:
    """Return any source, careers or engine as a data set.

    An engine reads only the papers' own columns, and those that are `wanted`.
    """
    engine: Engine | None = None
    if isinstance(data, Engine):
        engine = data
    elif is_engine_frame(data):
        engine = engine_of(data)
    elif not isinstance(data, Careers):
        data = listed(data)
        engine = large_files(data)

    if engine is None or not engine.is_long:
        return Dataset.of(check_not_cut(as_careers(data)))
    try:
        return read_in_chunks(engine, list(wanted))
    except FormError:
        if not (isinstance(engine, Files) and engine.may_be_loaded):
            raise
    return Dataset.of(check_not_cut(_read_everyone(engine.paths, engine.options)))


def with_columns(dataset: Dataset, names: Iterable[str]) -> Dataset:
    """Return the same data set with these columns too, for which an engine may have to read again."""
    unread = [name for name in names if name in dataset.unread_columns]
    if not unread or dataset.engine is None:
        return dataset
    engine = dataset.engine
    wider = read_in_chunks(engine, [*dataset.wanted_columns, *unread])
    if (wider.n_researchers, wider.n_papers) != (dataset.n_researchers, dataset.n_papers):
        raise DataError(f"{engine.title} has changed since it was fitted. Fit it again.")
    return wider


def _with_absent(careers: Careers, people: People) -> Careers:
    """Name those of the people who have no papers."""
    places = places_among(pd.Index(list(people)), careers.researchers.index)
    absent = tuple(compress(people, places < 0))
    if absent:
        careers.notes.append(
            f"No papers were found for {listing(absent, 1000)}. Check the spelling, or select by id."
        )
    return replace(careers, absent=absent)
