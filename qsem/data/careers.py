"""Careers: the papers and the researchers, checked and under fixed names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd

from qsem.arrays import Flags, Floats, Ints
from qsem.data import columns
from qsem.data.cells import filled_text, id_order, paper_keys, whole_if_exact
from qsem.data.columns import TITLE
from qsem.errors import DataError, counted
from qsem.text import Grid, document

# These stand in papers.attrs, so that they survive filtering.
WINDOW_ATTRIBUTE = "qsem_window"
DATABASE_ATTRIBUTE = "qsem_database"
TYPES_ATTRIBUTE = "qsem_has_chosen_types"

INDICES = ("total_citations", "h_index")  # person variables that all data have

_MOST_SHOWN = 20  # researchers, in a notebook
_NO_COINCIDENCE = 0.001  # as a chance


@dataclass(frozen=True, eq=False, repr=False)
class Careers:
    """Validated papers and researchers, as `qsem.read` returns them.

    Attributes
    ----------
    papers : DataFrame
        A row a paper, with researcher, citations and impact, and whichever of year, paper (its id)
        and other columns the source has.
    researchers : DataFrame
        A row a researcher, with n_papers, log_n, academic_age and the person variables.
    notes : list of str
        What was recognised, merged or set aside.
    window : str or None
        The name of the count, such as c10, if it says that citations are for a fixed window.
    works : dict
        Other tables of works by name. Each has the same researchers.
    database : str or None
        The database that the papers were exported from.
    absent : tuple of str
        The people in `select=`, or those who were to be fetched, who have no papers.

    Examples
    --------
    >>> import qsem
    >>> careers = qsem.read(qsem.simulate.q_model(20, seed=1))
    >>> len(careers.researchers)
    20
    """

    papers: pd.DataFrame
    researchers: pd.DataFrame
    notes: list[str]
    window: str | None
    formats: frozenset[str]  # of the sources
    owners: Ints  # each paper's row in `researchers`
    works: dict[str, "Careers"] = field(default_factory=dict)
    database: str | None = None
    absent: tuple[str, ...] = ()
    # The user's aliases, and the names of files' owners.
    aliases: dict[str, list[str]] = field(default_factory=dict)
    person_data_columns: tuple[str, ...] = ()  # those that person_data= added to the papers
    files: tuple[Path, ...] = ()  # those that were read, which no output may replace
    set_aside: pd.DataFrame | None = None  # the rows that do not count, with their reasons
    row_numbers: Ints | None = None  # of each paper in its source, by which chunks are put together

    def __repr__(self) -> str:
        return "\n".join([self._title, *self.notes])

    def _repr_html_(self) -> str:
        shown = self.researchers.filter(["name", "n_papers"]).head(_MOST_SHOWN)
        papers = self.papers[self.owners < len(shown)].groupby("researcher", observed=True)
        shown["citations"] = papers["citations"].sum(min_count=1)
        if "year" in self.papers:
            shown["first year"] = papers["year"].min()
            shown["last year"] = papers["year"].max()
        table = shown.round().convert_dtypes().reset_index().astype("string").fillna("-")
        grid = Grid([list(table), *table.to_numpy().tolist()], 1 + ("name" in table))
        n_more = len(self.researchers) - len(shown)
        ending = f"... and {n_more:,} more in .researchers" if n_more else ""
        return document([[self._title, grid, ending, *self.notes]]).markup

    @property
    def _title(self) -> str:
        researchers = counted(len(self.researchers), "researcher")
        return f"Careers of {researchers} with {counted(len(self.papers), 'paper')}"

    @property
    def is_simulated(self) -> bool:
        """Whether the papers have the column `simulated`, by which shuffled careers are marked."""
        if "simulated" not in self.papers:
            return False
        marks = self.papers["simulated"].drop_duplicates().astype(str).str.lower()
        return bool(marks.isin(["true", "1", "1.0"]).any())


def snapshot(careers: Careers) -> Careers:
    """Return a copy that later edits leave alone. Columns may have been added, or rows sorted."""
    papers = careers.papers.copy()
    researchers = careers.researchers.copy()
    codes, ids = pd.factorize(papers["researcher"], use_na_sentinel=False)
    places = researchers.index.get_indexer(ids)
    owners = places[codes]
    n_papers = np.bincount(owners[owners >= 0], minlength=len(researchers))
    rows_agree = (places >= 0).all() and np.array_equal(n_papers, researchers["n_papers"])
    counts_agree = np.allclose(np.expm1(papers["impact"]), papers["citations"], equal_nan=True)
    if not rows_agree or not counts_agree:
        raise DataError(
            "The rows or counts of these careers were changed after reading, so their tables "
            "disagree. Pass the changed table itself, as in qsem.fit(careers.papers)."
        )
    works = {}
    for name, table in careers.works.items():
        same_people = table.researchers.reindex(researchers.index)
        works[name] = snapshot(replace(table, researchers=same_people))
    return replace(careers, papers=papers, researchers=researchers, owners=owners, works=works)


def works_table(careers: Careers, name: str) -> Careers:
    """Return the table of works that has this name. The empty name is that of the papers."""
    return careers.works[name] if name else careers


def years_of(careers: Careers) -> Floats:
    """Return each paper's year, or NaN."""
    if "year" not in careers.papers:
        return np.full(len(careers.papers), np.nan)
    return careers.papers["year"].to_numpy(dtype=float, na_value=np.nan)


def n_gaps(papers: pd.DataFrame, column: str) -> int:
    """Return the number of empty cells in this column, or 0 if there is no such column."""
    return int(np.count_nonzero(papers[column].isna())) if column in papers else 0


def only(careers: Careers, kept: Flags) -> Careers:
    """Return the whole careers of the researchers who are flagged."""
    if kept.all():
        return careers
    rows = kept[careers.owners]
    return replace(
        careers,
        papers=careers.papers[rows].reset_index(drop=True),
        researchers=careers.researchers[kept],
        owners=(np.cumsum(kept) - 1)[careers.owners[rows]],
        row_numbers=None if careers.row_numbers is None else careers.row_numbers[rows],
        works={name: only(table, kept) for name, table in careers.works.items()},
    )


def joined(parts: Sequence[Careers]) -> Careers:
    """Return the chunks of one table as one, with the researchers in order of their ids.

    The papers come in the order of their source, if it has one.
    """
    if len(parts) == 1:
        return parts[0]
    researchers = pd.concat([part.researchers for part in parts], join="inner")
    first_rows = np.cumsum([0, *(len(part.researchers) for part in parts[:-1])])
    owners = np.concatenate(
        [part.owners + row for part, row in zip(parts, first_rows, strict=True)]
    )
    papers = pd.concat(
        [part.papers.drop(columns="researcher") for part in parts], ignore_index=True
    )
    papers.insert(0, "researcher", researchers.index.take(owners))
    row_numbers = [part.row_numbers for part in parts if part.row_numbers is not None]
    if row_numbers:
        source_order = np.argsort(np.concatenate(row_numbers), kind="stable")
        papers = papers.iloc[source_order].reset_index(drop=True)
        owners = owners[source_order]
    order = id_order(researchers.index)
    return replace(
        parts[0],
        papers=papers,
        researchers=researchers.iloc[order],
        owners=np.argsort(order)[owners],
        set_aside=all_set_aside(part.set_aside for part in parts),
        row_numbers=None,
    )


def citations_and_h_index(careers: Careers) -> tuple[np.ndarray, np.ndarray]:
    """Return each researcher's total and h-index. Both are NaN if no count of theirs is known."""
    # Counts that were read as logarithms come back a hair short.
    counts = careers.papers["citations"].round(6).clip(0)
    totals = counts.groupby(careers.owners).sum(min_count=1).to_numpy()
    h_index = _h_index(counts.fillna(0).to_numpy(), careers.owners)
    return whole_if_exact(totals), whole_if_exact(np.where(np.isnan(totals), np.nan, h_index))


def _h_index(counts: Floats, owners: Ints) -> np.ndarray:
    """Return each researcher's h-index. It counts papers, which is quicker than sorting them."""
    # Each researcher has a slot for each count from 0 to their number of papers, which caps h.
    n_papers = np.bincount(owners)
    n_slots = n_papers + 1
    starts = np.cumsum(n_slots) - n_slots
    slots = starts[owners] + np.minimum(counts, n_papers[owners]).astype(np.intp)
    n_up_to_slot = np.bincount(slots, minlength=n_slots.sum()).cumsum()
    n_cited_more = np.repeat(np.cumsum(n_papers), n_slots) - n_up_to_slot
    count_of_slot = np.arange(n_slots.sum()) - np.repeat(starts, n_slots)
    # More than k papers have more than k citations for each k from 0 to h - 1.
    return np.add.reduceat(n_cited_more > count_of_slot, starts, dtype=np.intp)


def set_aside(rows: pd.DataFrame, reasons: str | pd.Series) -> pd.DataFrame | None:
    """Return the researcher, title, year, citations and reason of these rows, if there are any."""
    if rows.empty:
        return None
    return pd.DataFrame(
        {
            "researcher": rows["researcher"].astype(object),
            "title": titles_of(rows),
            "year": rows.get("year", np.nan),
            "citations": rows["citations"],
            "reason": reasons,
        }
    )


def all_set_aside(tables: Iterable[pd.DataFrame | None]) -> pd.DataFrame | None:
    """Return such tables as one."""
    filled = [table for table in tables if table is not None]
    return pd.concat(filled, ignore_index=True) if filled else None


def labels_of(researchers: pd.DataFrame) -> list[str]:
    """Return each researcher's id, after their name if that says more."""
    names = researchers.get("name", researchers.index)
    return [
        str(id_) if pd.isna(name) or name == id_ else f"{name} ({id_})"
        for id_, name in zip(researchers.index, names, strict=True)
    ]


def remarks_in(careers: Careers, column: str) -> dict[int, str]:
    """Return the texts that each career has in this column, if any, by the researcher's position."""
    if column not in careers.papers:
        return {}
    is_filled = careers.papers[column].notna().to_numpy()
    texts = (
        careers.papers[column][is_filled].astype(str).groupby(careers.owners[is_filled]).unique()
    )
    return dict(zip(texts.index, (", and ".join(sorted(own)) for own in texts), strict=True))


def titles_of(papers: pd.DataFrame) -> pd.Series:
    """Return each paper's title, or else its id, or else nothing."""
    titles = pd.Series("", papers.index, dtype=object)
    for name in ("paper", *columns.matching(TITLE, papers.columns)[:1]):
        if name in papers:
            texts = filled_text(papers[name])
            titles = titles.mask(texts != "", texts)
    return titles


def distinct_papers(careers: Careers, rows: Ints) -> Ints | None:
    """Number the papers in these rows from 0, with one number for all the rows of a shared paper.

    The rows must have counts. If no two of them are the same paper, return None.
    """
    if "paper" not in careers.papers:
        return None
    papers, _ = pd.factorize(paper_keys(0, careers.papers["paper"])[rows])
    impact = careers.papers["impact"].to_numpy()[rows]
    return papers if are_ids_of_papers(papers, impact, all_start_at_one(careers)) else None


def are_ids_of_papers(papers: Ints, impact: Floats, look_numbered: bool) -> bool:
    """Return whether some rows share an id and agree in their count. Ids may only number each career.

    Many counts agree by chance, so the share of pairs that agree must be nearer to 1 than to that.
    If the ids look like such numbers, all pairs must agree, and too many for a coincidence.
    """
    is_shared = np.bincount(papers)[papers] > 1
    if not is_shared.any():
        return False
    rows = pd.DataFrame({"paper": papers[is_shared], "impact": impact[is_shared]})
    n_pairs = _n_pairs(rows[["paper"]])
    share_agreeing = _n_pairs(rows) / n_pairs
    share_by_chance = _n_pairs(rows[["impact"]]) / comb(len(rows), 2)
    if look_numbered:
        return share_agreeing == 1 and share_by_chance**n_pairs < _NO_COINCIDENCE
    return share_agreeing >= (1 + share_by_chance) / 2


def all_start_at_one(careers: Careers) -> bool:
    """Return whether every career has a paper with the id 1."""
    is_first = careers.papers["paper"].isin([1, "1"]).to_numpy()
    return len(np.unique(careers.owners[is_first])) == len(careers.researchers)


def _n_pairs(rows: pd.DataFrame) -> float:
    """Return the number of pairs of equal rows."""
    sizes = rows.value_counts(sort=False).to_numpy(dtype=float)
    return float(sizes @ (sizes - 1) / 2)
