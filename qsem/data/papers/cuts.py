"""Lists of papers that stop short of the career, as the first page of a profile does.

Such a list usually holds the most cited papers, so its owner would get far too high a score. Reading
marks it in the papers' column CUT, which says why. Fits and rankings refuse whoever is marked.
With allow_cut=, the column is called ALLOWED_CUT, and a ranking warns of it.
A weaker sign that is one person's own stands in the column MAY_BE_CUT, for their page in a report.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data.careers import Careers, labels_of, remarks_in
from qsem.data.formats.databases import WEB_OF_SCIENCE
from qsem.data.table import Table, table_of_rows
from qsem.errors import DataError, counted, listing
from qsem.grouping import Owners

CUT = "list_is_cut"
ALLOWED_CUT = "list_seems_cut"
MAY_BE_CUT = "list_may_be_cut"

WHY_A_CUT_MATTERS = "A part of a career gives a wrong score, above all if it holds the best papers."

_PAGE_SIZES = (20, 100, 500, 1_000)
# A whole career has little cited papers. So its lowest count is never so many times everyone else's.
_FAR_ABOVE = 3
_USUAL_LOWEST = 2
_NO_TAIL = "and none is little cited"
_MOST_NAMED = 30
_NO_COINCIDENCE = 0.001  # as a chance
_WHERE_THE_REST_IS: dict[str | None, str] = {
    "Google Scholar": "Show all papers of each profile first, or lift the program's limit.",
    WEB_OF_SCIENCE: "Export the further ranges of records too, and read them all together.",
}
_USUAL_ADVICE = "Get the other pages or exports of each list too, and read them all together."


class Cuts(NamedTuple):
    """What shows that some lists of papers are cut, by researcher."""

    reasons: dict[object, str]
    suspicions: dict[object, str]  # of lists that only may be
    notes: list[str]  # on those, and on still weaker signs

    def marked_in(self, papers: pd.DataFrame) -> pd.DataFrame:
        """Return the papers with the reasons and the suspicions in their columns."""
        return marked(marked(papers, self.reasons), self.suspicions, MAY_BE_CUT)


def cut_at_a_page(counts: Floats, owners: Owners, ids: pd.Index) -> Cuts:
    """Return the lists whose length and order show that they are cut, and the weaker signs.

    `counts` and `owners` have the papers in the order of their source, and `ids` says whose each
    list is.
    """
    reasons: dict[object, str] = {}
    suspicions: dict[object, str] = {}
    notes = []
    sizes = owners.counts()
    page_sizes = np.intersect1d(_PAGE_SIZES, sizes).tolist()
    if not page_sizes:
        return Cuts({}, {}, [])
    lowest = np.nan_to_num(owners.lowest(counts))
    for size in page_sizes:
        is_at_size = sizes == size
        lists = np.nan_to_num(counts[owners.rows_of(is_at_size)]).reshape(-1, size)
        is_falling = (np.diff(lists) <= 0).all(axis=1) & (lists[:, 0] > lists[:, -1])
        people = ids[is_at_size]
        # Where hardly any paper is cited, a few among many lists fall by chance.
        do_several_fall = is_falling.sum() >= max(2, len(people) / 2)
        is_longest = size == sizes.max()
        sign = "and nobody has more" if is_longest else "like other lists here"
        stop = f"it stops at exactly {size:,} papers, the most cited first"
        is_comparable = (sizes >= size / 2) & ~np.isin(sizes, _PAGE_SIZES)
        lowest_of_others = lowest[is_comparable].max(initial=_USUAL_LOWEST)
        lacks_tail = lists.min(axis=1) > _FAR_ABOVE * (lowest_of_others + 1)

        if do_several_fall and (is_longest or _are_too_many(int(is_falling.sum()), size, sizes)):
            reasons |= dict.fromkeys(people[is_falling], f"{stop}, {sign}")
        elif (is_falling & lacks_tail).any():
            reasons |= dict.fromkeys(people[is_falling & lacks_tail], f"{stop}, {_NO_TAIL}")
        elif do_several_fall or (is_longest and (len(people) > 1 or is_falling.any())):
            notes.append(_weak_sign(people, size, sign if is_longest else "the most cited first"))

        suspects = people[lacks_tail & ~people.isin(list(reasons))]
        if len(suspects):
            suspicions |= dict.fromkeys(suspects, f"it has exactly {size:,} papers, {_NO_TAIL}")
            notes.append(_weak_sign(suspects, size, _NO_TAIL))
    return Cuts(reasons, suspicions, notes)


def _weak_sign(people: pd.Index, size: int, sign: str) -> str:
    who = listing(people, _MOST_NAMED) if len(people) <= _MOST_NAMED else "many researchers"
    return (
        f"The lists of {who} have exactly {size:,} papers, {sign}. If a source cut them there, get "
        "the rest, since a person's best papers are no career."
    )


def _are_too_many(n_lists: int, size: int, sizes: Ints) -> bool:
    """Return whether chance cannot give so many lists this size, if the sizes near it are as likely."""
    from scipy.special import bdtrc

    reach = size // 2
    near = sizes[(abs(sizes - size) <= reach) & (sizes != size)]
    chance = bdtrc(n_lists - 1, n_lists + len(near), 1 / (2 * reach + 1))
    # They are not quite as likely, which shows in large data, as in those of people with 20 or more.
    return bool(chance < _NO_COINCIDENCE and n_lists >= 2 * np.bincount(near).max(initial=0))


def cut_by_source(
    tables: Sequence[Table],
    counts: Floats,
    linked: pd.Series,
    people: pd.Series,
    limits: Sequence[int] = (),
) -> tuple[dict[object, str], pd.Series]:
    """Return why each list is cut that is shorter than its source says, or ends at one of its limits.

    `counts` has the citations of all rows, with the tables laid end to end. `linked` has the rows'
    researchers, indexed by row, and `people` has them as aliases join them. Return also for each row
    the person on most of its list, if any.
    """
    stated = [
        np.tile([0, np.nan, np.nan], (len(table.frame), 1))
        if table.stated is None
        else table.stated
        for table in tables
    ]
    rows = pd.DataFrame(np.vstack(stated), columns=["list", "n_papers", "n_citations"])
    lists = rows.groupby([table_of_rows(tables), "list"]).ngroup()
    main = on_most_rows(lists, people, 0.5)
    whose = lists.map(main[~main.index.duplicated()])

    # One person's pages belong together. So do those of one search, which state the same total.
    wholes = rows.groupby([whose, rows["n_papers"].where(whose.isna())], dropna=False).ngroup()
    totals = rows.groupby(wholes).agg(
        n_given=("list", "size"), n_papers=("n_papers", "max"), n_citations=("n_citations", "max")
    )
    totals["n_cited"] = np.bincount(wholes, np.nan_to_num(counts))
    reason_of_whole = pd.Series([_shortfall(whole, limits) for whole in totals.itertuples()])
    if (reason_of_whole == "").all():
        return {}, whose

    # A list may lack papers of anyone in it, except of its owner's co-authors with lists of their own.
    owners = whose[linked.index].to_numpy()
    is_affected = pd.isna(owners) | (owners == people.to_numpy()) | ~people.isin(whose).to_numpy()
    reasons = reason_of_whole.to_numpy()[wholes[linked.index]]
    is_marked = is_affected & (reasons != "")
    return dict(zip(linked[is_marked], reasons[is_marked], strict=True)), whose


def _shortfall(whole: Any, limits: Sequence[int]) -> str:
    """Say what a list lacks by the totals that its source states, or by its limits, if anything."""
    if whole.n_given < whole.n_papers:
        return f"its download has {whole.n_given:,} of at least {whole.n_papers:,.0f} records"
    if whole.n_cited < whole.n_citations:
        return f"it has {whole.n_cited:,.0f} of its profile's {whole.n_citations:,.0f} citations"
    if whole.n_given in limits and whole.n_papers != whole.n_given:
        return f"it has exactly {whole.n_given:,} records, where an export of its source stops"
    return ""


def on_most_rows(lists: pd.Series, people: pd.Series, share: float) -> pd.Series:
    """Return by list the people who are on at least that share of its rows, the commonest first.

    Both columns are indexed by row, and a row may have any number of people.
    """
    pairs = people.rename("person").rename_axis("row").reset_index().drop_duplicates()
    tallies = pairs.assign(list=pairs["row"].map(lists)).value_counts(["list", "person"])
    sizes = lists.value_counts().reindex(tallies.index.get_level_values("list")).to_numpy()
    common = tallies[tallies >= share * sizes].reset_index("person")
    # Ties go by the name, so that the order of the files does not matter.
    common["name"] = common["person"].astype(str)
    return common.sort_values(["count", "name"], ascending=[False, True])["person"]


def marked(papers: pd.DataFrame, reasons: Mapping[Any, str], column: str = CUT) -> pd.DataFrame:
    """Return the papers with each researcher's reason in that column, if anyone has one."""
    if not reasons:
        return papers
    texts = papers["researcher"].map(reasons).astype(object)
    return papers.assign(**{column: texts.where(texts.notna(), papers.get(column))})


def without_stale_suspicions(papers: pd.DataFrame, owners: Ints) -> pd.DataFrame:
    """Clear MAY_BE_CUT for each list that has gained an unmarked paper, and so may be whole now."""
    marks = papers[MAY_BE_CUT]
    has_grown = np.isin(owners, owners[marks.isna()])
    return papers.assign(**{MAY_BE_CUT: marks.mask(has_grown)})


def cut_lists_notes(careers: Careers, column: str) -> list[str]:
    """Return a note that says whose lists are marked in this column, and why, if anyone's is."""
    reasons = remarks_in(careers, column)
    if not reasons:
        return []
    labels = pd.Series(labels_of(careers.researchers.iloc[list(reasons)]))
    by_reason = labels.groupby(np.array(list(reasons.values())), sort=False)
    lines = [f"{listing(names, _MOST_NAMED)}: {reason}" for reason, names in by_reason]
    shown = "; ".join(lines[:_MOST_NAMED]) + ("; and others" if len(lines) > _MOST_NAMED else "")
    who = counted(len(reasons), "researcher")
    return [f"The list of papers is cut for {who}. {shown}. {WHY_A_CUT_MATTERS}"]


def check_not_cut(careers: Careers) -> Careers:
    """Return the careers, unless anyone's list is marked as cut."""
    for note in cut_lists_notes(careers, CUT):
        raise DataError(
            f"{note} {_WHERE_THE_REST_IS.get(careers.database, _USUAL_ADVICE)} Where a file's name "
            "says whose it is, join the names of a person's files with aliases= (--alias "
            '"FIRST; SECOND"). If you know that the lists are whole, give '
            "qsem.read(..., allow_cut=True) or --allow-cut."
        )
    return careers
