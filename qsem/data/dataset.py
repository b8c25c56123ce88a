"""A data set: careers in chunks, wherever they lie, with what is known of them as a whole."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Ints
from qsem.data.careers import INDICES, Careers, joined, n_gaps, only
from qsem.data.cells import clean_paper_ids
from qsem.data.chunks import Chunk, Chunks, OneChunk, table_of
from qsem.data.engines.engine import Engine, check_can_collect

PAPERS = ""  # among the tables of works, such as grants, the name of the papers
PAPERS_IN_A_SAMPLE = 1_000_000
_LARGEST_USEFUL_SHARE = 2 / 3  # a larger sample would cost more than it saves
_FEWEST_IN_A_SAMPLE = 50  # researchers, on average, however long their careers are


class Origin(NamedTuple):
    """How citations were counted: for which fixed window, and by which database, if that is known."""

    window: str | None
    database: str | None


class Authorships(NamedTuple):
    """How papers are shared among the researchers."""

    n_authors: Ints  # of each paper that has an id
    n_without_id: int
    share: float  # of the ids that are sampled
    shared_ids: pd.Index  # those of them that several researchers have

    @property
    def is_sample(self) -> bool:
        return self.share < 1


class Tally(NamedTuple):
    """What is counted in a table of works. The chunks' lists are joined, and so have repeats."""

    n_rows: int
    n_without_year: int
    log_n: list[float]  # two of a chunk's distinct values
    columns: list[str]
    origins: list[Origin]


class Census(NamedTuple):
    """What is counted in each chunk."""

    chunk_sizes: list[int]  # in researchers
    tallies: dict[str, Tally]  # by the name of a table of works
    n_without_count: int
    n_marked_as_simulated: int  # chunks
    person_columns: list[list[str]]  # of each chunk


def census_of(careers: Careers) -> Census:
    """Count one chunk."""
    tallies = {}
    for name, table in {PAPERS: careers, **careers.works}.items():
        papers = table.papers
        tallies[name] = Tally(
            len(papers),
            n_gaps(papers, "year"),
            list(table.researchers["log_n"].unique()[:2]),
            list(papers.columns),
            [Origin(table.window, table.database)],
        )
    return Census(
        [len(careers.researchers)],
        tallies,
        n_gaps(careers.papers, "impact"),
        int(careers.is_simulated),
        [list(careers.researchers.columns)],
    )


@dataclass(frozen=True, eq=False)
class Dataset:
    """The careers that a model is built on and fitted to."""

    chunks: Chunks[Careers]
    census: Census
    notes: list[str]
    files: tuple[Path, ...]
    engine: Engine | None = None  # none for careers that were read into memory
    wanted_columns: tuple[str, ...] = ()  # those that the engine was asked for
    unread_columns: tuple[str, ...] = ()  # those that the engine has, and the model does not name

    @classmethod
    def of(cls, careers: Careers) -> "Dataset":
        """Return careers in memory as a data set of one chunk."""
        return cls(OneChunk(careers), census_of(careers), careers.notes, careers.files)

    @property
    def n_researchers(self) -> int:
        return sum(self.census.chunk_sizes)

    @property
    def n_papers(self) -> int:
        return self.census.tallies[PAPERS].n_rows

    @property
    def origin(self) -> Origin:
        """How the papers' citations were counted."""
        return self.origin_of(PAPERS)

    def origin_of(self, works: str) -> Origin:
        """Return how the citations of that table of works were counted."""
        return self.census.tallies[works].origins[0]

    @property
    def other_works(self) -> list[str]:
        """The names of the tables of works besides the papers."""
        return [name for name in self.census.tallies if name]

    @property
    def is_simulated(self) -> bool:
        return self.census.n_marked_as_simulated > 0

    def columns_of(self, works: str = PAPERS) -> list[str]:
        """Return the names of the columns of that table of works."""
        names = dict.fromkeys(self.census.tallies[works].columns)
        return [*names, *(() if works else self.unread_columns)]

    def variables(self, works: str = PAPERS) -> list[str]:
        """Return the names of the researchers' columns, and of those of that table of works."""
        person_columns = self.census.person_columns[0]
        return list(dict.fromkeys([*person_columns, *self.columns_of(works), *INDICES]))

    def productivity_varies(self, works: str) -> bool:
        """Return whether researchers differ in their number of such works."""
        return len(set(self.census.tallies[works].log_n)) > 1

    def has_years(self, works: str = PAPERS) -> bool:
        """Return whether any of those works has a year."""
        tally = self.census.tallies[works]
        return "year" in self.columns_of(works) and tally.n_without_year < tally.n_rows

    @cached_property
    def authorships(self) -> Authorships:
        """How many researchers each paper has. Past a million papers, a sample of the ids is taken."""
        share = min(PAPERS_IN_A_SAMPLE / self.n_papers, 1.0)
        counts, n_without_id = self.chunks.total(partial(_count_authorships, share))
        n_authors = pd.concat(counts)
        if len(counts) > 1:
            n_authors = n_authors.groupby(level=0, sort=False).sum()
        return Authorships(
            n_authors.to_numpy(), round(share * n_without_id), share, n_authors.index[n_authors > 1]
        )

    @property
    def has_shared_papers(self) -> bool:
        """Whether two researchers have the same paper id."""
        return "paper" in self.columns_of() and bool((self.authorships.n_authors > 1).any())

    def careers(self) -> Careers:
        """Return all careers in memory. It is for work that needs every paper at once."""
        if not isinstance(self.chunks, OneChunk):
            check_can_collect(self.n_papers)
        return self.careers_where(lambda ids: np.ones(len(ids), dtype=bool))

    def in_memory(self) -> "Dataset":
        """Return the same data set as one chunk."""
        return replace(self, chunks=OneChunk(self.careers()))

    def with_paper_columns(
        self, columns: Mapping[str, Any], notes: Sequence[str] = ()
    ) -> "Dataset":
        """Return the data set in memory, with these columns of the papers added or replaced."""
        careers = self.careers()
        changed = replace(careers, papers=careers.papers.assign(**columns))
        return replace(
            self, chunks=OneChunk(changed), census=census_of(changed), notes=[*self.notes, *notes]
        )

    def careers_where(self, is_wanted: Callable[[pd.Index], np.ndarray]) -> Careers:
        """Return the careers of some researchers in memory. `is_wanted` flags a chunk's ids."""
        parts = self.chunks.gather(lambda chunk: only(chunk, is_wanted(chunk.researchers.index)))
        return replace(joined(parts), notes=self.notes, files=self.files)

    def sample(self) -> Careers:
        """Return all careers, or of a large data set a random sample of whole ones.

        The ids decide who is in it, so it is the same from every source.
        """
        share = max(PAPERS_IN_A_SAMPLE / self.n_papers, _FEWEST_IN_A_SAMPLE / self.n_researchers)
        if share > _LARGEST_USEFUL_SHARE:
            return self.careers()
        return self.careers_where(partial(is_in_sample, share))

    def frame(self, chunks: Chunks[Chunk], work: Callable[[Chunk], pd.DataFrame]) -> Any:
        """Return the work's rows by researcher, in the kind of frame that the papers came in."""
        if self.engine is None or self.engine.paths:
            return table_of(chunks, work)
        return self.engine.frame_of(chunks, work)


def is_in_sample(share: float, ids: pd.Index) -> np.ndarray:
    """Flag about that share of the ids, at random but always the same ones."""
    # pandas holds whole numbers with gaps as floats, but 7.0 must be sampled as 7 is.
    texts = pd.Series(ids).convert_dtypes().astype(str)
    hashes = pd.util.hash_array(texts.to_numpy(dtype=object), categorize=False)
    return hashes / 2.0**64 < share


def _count_authorships(share: float, careers: Careers) -> tuple[list[pd.Series], int]:
    """Return a chunk's researchers for each sampled paper id, and its number of rows without one."""
    codes, ids = clean_paper_ids(careers.papers["paper"])
    has_id = codes >= 0
    n_authors = pd.Series(np.bincount(codes[has_id], minlength=len(ids)), index=ids)
    if share < 1:
        n_authors = n_authors[is_in_sample(share, ids)]
    return [n_authors], int((~has_id).sum())
