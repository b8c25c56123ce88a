"""From the rows of a table to the papers that count, each once and with a year that can be right."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from qsem.arrays import Flags, Ints
from qsem.data import columns
from qsem.data.careers import all_set_aside, set_aside, titles_of
from qsem.data.cells import (
    NO_ID,
    as_texts,
    filled_text,
    has_pattern,
    is_number_column,
    map_distinct,
    paper_keys,
)
from qsem.data.columns import DOI, JOURNAL, RETRACTION_FLAG, TITLE, TYPE
from qsem.data.options import PAPER_TYPES, Everything, Types
from qsem.data.papers.doubts import DOUBT, periods_of, stray_years
from qsem.data.papers.kinds import RETRACTED, has_type, is_marked_as, is_no_paper, type_columns
from qsem.data.records import LAST_YEAR, N_EXAMPLES, Findings
from qsem.data.table import Table, table_of_rows, where
from qsem.data.variables import OWN_COLUMNS, exact_repeats
from qsem.errors import DataError, first_and_more, quote
from qsem.grouping import Owners

_MOST_TYPES_LISTED = 200

_DOI = re.compile(r"10\.\d+/\S+")
_NOT_PART_OF_TITLE = re.compile(r"</?\w+>|\W")
_PREPRINT_TYPES = ("preprint", "posted-content", "working paper")
_SERVERS = r"rxiv|\bssrn\b|preprint|research square|^corr$"
# The DOIs of arXiv, bioRxiv and medRxiv, SSRN, Research Square, Preprints.org, ChemRxiv, TechRxiv,
# and the OSF's servers. The journals of bioRxiv's publisher have a letter after the slash.
_SERVER_DOIS = (
    r"^10\.(?:48550/|(?:1101|64898)/\d|2139/|21203/|20944/|26434/|36227/|312(?:19|34|35)/)"
)

_SHARE_OF_A_COPY = 0.8
_SHARE_OF_FALLING_COUNTS = 0.1
_SHARE_DOUBLED = 0.1  # chance doubles fewer careers, even where all counts are low
_FEWEST_VALUES = 5  # that must agree, in two sources or in a career
_MOST_COPIES = 4
_FEWEST_DOUBLED_IN_ALL = 12  # distinct pairs of year and count
_FEWEST_DOUBLED_IN_A_CAREER = 20
_FEWEST_DATED_TWINS = 8  # in a career: papers whose year and count exactly one other paper has
_MOST_ROWS_SEARCHED = 20_000  # in one table or chunk, since a copy of it shows in any careers


@dataclass(frozen=True, eq=False)
class IdentifiedRows:
    """Papers whose researchers are identified.

    The index of `papers` holds each row's position among the `tables`, laid end to end.
    """

    papers: pd.DataFrame
    owners: Ints  # each paper's place in `ids`
    ids: pd.Index
    tables: list[Table]
    set_aside: pd.DataFrame | None = None

    def where(self, position: int) -> str:
        """Say where a row came from, for a message."""
        return where(self.tables, self.papers.index[position])

    def sources(self) -> Ints:
        """Return each row's place among the tables."""
        return table_of_rows(self.tables)[self.papers.index]

    def without(
        self, is_dropped: Flags, reasons: str | pd.Series | None = None
    ) -> "IdentifiedRows":
        """Return the other rows, and only the researchers who still have one.

        With `reasons`, the dropped rows are recorded as set aside.
        """
        if not is_dropped.any():
            return self
        dropped = None if reasons is None else set_aside(self.papers[is_dropped], reasons)
        owners = self.owners[~is_dropped]
        has_papers = np.bincount(owners, minlength=len(self.ids)) > 0
        new_owners = (np.cumsum(has_papers) - 1)[owners]
        aside = all_set_aside([self.set_aside, dropped])
        return IdentifiedRows(
            self.papers[~is_dropped], new_owners, self.ids[has_papers], self.tables, aside
        )

    @cached_property
    def by_owner(self) -> Owners:
        """The rows, grouped by researcher."""
        return Owners(self.owners, len(self.ids))

    @cached_property
    def n_papers(self) -> Ints:
        """Each researcher's number of rows."""
        return self.by_owner.counts()

    @cached_property
    def periods(self) -> pd.DataFrame:
        """The periods between the long pauses of each career. The papers must have years."""
        return periods_of(self.papers["year"].to_numpy(), self.owners)


def sift(
    rows: IdentifiedRows, types: Types, database: str | None
) -> tuple[IdentifiedRows, Findings]:
    """Return the papers that count, and what became of the other rows."""
    findings = Findings()
    # Exports and downloads have left theirs out already.
    is_retracted = np.zeros(0, dtype=bool) if database else is_marked_as(RETRACTED, rows.papers)
    retracted = list(titles_of(rows.papers[is_retracted])) if is_retracted.any() else []
    rows = rows.without(is_retracted, RETRACTED)
    if not isinstance(types, Everything):
        rows, findings = _without_other_types(rows, types, database)
        is_earlier = _earlier_versions(rows.papers, rows.owners)
        findings = findings._replace(n_preprints=int(np.count_nonzero(is_earlier)))
        rows = rows.without(is_earlier, "preprint of another paper")

    n_rows = len(rows.papers)
    if "paper" in rows.papers:
        rows, joined_columns = _one_row_an_authorship(rows)
        findings = findings._replace(joined_columns=joined_columns)
    n_merged_by_id = n_rows - len(rows.papers)
    rows = _without_overlap(rows)
    _check_no_copies(rows, n_merged_by_id)
    findings = findings._replace(n_repeats=n_rows - len(rows.papers), retracted=retracted)
    if "year" not in rows.papers:
        return rows, findings

    years = rows.papers["year"].to_numpy()
    strays = stray_years(years, rows.owners, rows.periods)
    if len(strays) == 0:
        return rows, findings
    examples = [
        f"{years[row]:.0f} in {rows.where(row)}, far from the rest of that career"
        for row in strays[:N_EXAMPLES]
    ]
    doubts = pd.Series(rows.papers.get(DOUBT), rows.papers.index, dtype=object, copy=True)
    doubts.iloc[strays] = [
        f"the year {year:.0f} is far from the rest, so its paper counts without a year"
        for year in years[strays]
    ]
    years = years.copy()
    years[strays] = np.nan
    rows = replace(rows, papers=rows.papers.assign(year=years, **{DOUBT: doubts}))
    return rows, findings._replace(n_bad_years=len(strays), bad_years=examples)


def _without_other_types(
    rows: IdentifiedRows, types: tuple[str, ...], database: str | None
) -> tuple[IdentifiedRows, Findings]:
    """Set aside the rows that `types` does not keep, with their type as the reason."""
    papers = rows.papers
    names = type_columns(papers)
    if not names:
        return rows, Findings()
    is_set_aside = np.full(len(papers), PAPER_TYPES not in types)
    telling_columns = np.zeros(len(papers), dtype=int)  # as a place in `names`
    if PAPER_TYPES in types:
        for place, name in enumerate(names):
            says_so = is_no_paper(papers[name], database) & ~is_set_aside
            telling_columns[says_so] = place
            is_set_aside |= says_so

    seen_types = []
    named_types = tuple(name for name in types if name != PAPER_TYPES)
    if named_types:
        for name in names:
            is_set_aside &= ~has_type(papers[name], named_types)
            counts = papers[name].dropna().astype(str).value_counts()
            seen_types += counts.index[:_MOST_TYPES_LISTED].tolist()

    cells = papers.loc[is_set_aside, names].astype(object)
    labels = cells.to_numpy()[np.arange(len(cells)), telling_columns[is_set_aside]]
    reasons = pd.Series(labels, cells.index, dtype=object)
    reasons = reasons.where(reasons.notna(), "(no type)").astype(str)
    kept = rows.without(is_set_aside, reasons)
    people = rows.ids.difference(kept.ids, sort=False)
    return kept, Findings(
        types=seen_types,
        set_aside=dict(Counter(reasons.tolist())),
        people_set_aside=list(map(str, people)),
    )


def _one_row_an_authorship(rows: IdentifiedRows) -> tuple[IdentifiedRows, list[str]]:
    """Merge the rows with one researcher and paper id. Return also the columns in which they differ.

    Tables repeat an authorship for each affiliation, so only the paper's own columns must agree. Of
    the others, texts are joined, and numbers that differ become unknown.
    """
    papers = rows.papers
    keys = paper_keys(rows.owners, papers["paper"])
    own = papers.filter([*OWN_COLUMNS, *columns.matching(TITLE, papers.columns)])
    is_repeat = exact_repeats(own, keys, ["researcher", "paper"], rows.where)
    if not is_repeat.any():
        return rows, []

    is_merged = np.isin(keys, keys[is_repeat])
    merged = {}
    differing = []
    for name in papers.columns.difference(own.columns):
        cells = pd.DataFrame({"key": keys, "value": papers[name].array})[is_merged].dropna()
        cells = cells.assign(text=as_texts(cells["value"]).array).drop_duplicates(["key", "text"])
        is_differing = cells["key"].duplicated(keep=False)
        if not is_differing.any() and papers[name][is_merged].notna().all():
            continue
        values = cells[~is_differing].set_index("key")["value"].astype(object)
        if not is_number_column(papers[name]):
            lists = cells[is_differing].sort_values("text").groupby("key")["text"].agg("; ".join)
            values = pd.concat([values, lists])
        column = (
            papers[name].astype(object).mask(is_merged, pd.Series(keys, papers.index).map(values))
        )
        merged[name] = column.infer_objects()
        if is_differing.any():
            differing.append(name)
    return replace(rows, papers=papers.assign(**merged)).without(is_repeat), differing


def _without_overlap(rows: IdentifiedRows) -> IdentifiedRows:
    """Merge a researcher's papers that stand in several tables with one title, year and count."""
    titles = _titles_of_papers(rows.papers, rows.owners) if len(rows.tables) > 1 else None
    if titles is None:
        return rows
    keys = rows.papers.filter(["year", "impact"]).assign(owner=rows.owners, title=titles)
    # One table may have two such papers, as with two prefaces. Then another may have two as well.
    by_source = keys.groupby([*keys.columns, rows.sources()], dropna=False)
    is_repeat = keys.assign(number=by_source.cumcount()).duplicated() & (titles != "")
    return rows.without(is_repeat.to_numpy())


def sifting_columns(names: list[str]) -> list[str]:
    """Return the columns that show which rows are no papers, retracted, or versions of another."""
    roles = (TYPE, JOURNAL, DOI, TITLE, RETRACTION_FLAG)
    return [name for role in roles for name in columns.all_matching(role, names)]


def _earlier_versions(papers: pd.DataFrame, owners: Ints) -> Flags:
    """Flag each preprint whose title or DOI is that of a published paper of the same researcher.

    Of several versions that are all preprints, the most cited one stays.
    """
    is_earlier = np.zeros(len(papers), dtype=bool)
    dois = _dois(papers)
    if _first_column(papers, TITLE) is None and dois is None:
        return is_earlier
    is_preprint = _is_preprint(papers, dois)
    if not is_preprint.any():
        return is_earlier

    # In this order, the first of a paper's versions is the one that stays.
    rows = np.flatnonzero(np.isin(owners, owners[is_preprint]))
    details = [papers[name].to_numpy()[rows] for name in ("year", "impact") if name in papers]
    rows = rows[np.lexsort([*(-values for values in details), is_preprint[rows]])]
    keys = [] if dois is None else [dois.iloc[rows]]
    titles = _titles_of_papers(papers.iloc[rows], owners[rows], is_preprint[rows])
    if titles is not None:
        keys.append(titles)
    for values in keys:
        is_repeat = pd.DataFrame({"owner": owners[rows], "key": values.array}).duplicated()
        is_earlier[rows] |= is_repeat.to_numpy() & (values != "").to_numpy()
    return is_earlier & is_preprint


def title_keys(titles: pd.Series) -> pd.Series:
    """Return each title without capitals, HTML tags, spaces and punctuation, or "" for none."""

    def title_key(title: str) -> str:
        folded = title.casefold()
        return "" if folded.strip() in NO_ID else _NOT_PART_OF_TITLE.sub("", folded)

    return map_distinct(filled_text(titles), title_key)


def bare_dois(dois: pd.Series) -> pd.Series:
    """Return each DOI in small letters and without a web address before it, or "" for none."""

    def bare_doi(text: str) -> str:
        match = _DOI.search(text.lower())
        return match[0] if match else ""

    return map_distinct(filled_text(dois), bare_doi)


def _titles_of_papers(
    papers: pd.DataFrame, owners: Ints, may_repeat: Flags | None = None
) -> pd.Series | None:
    """Return the `title_keys`, unless there is no such column or it holds job titles or the like.

    Those repeat in most of a researcher's rows. The rows that `may_repeat` are no sign of that.
    """
    column = _first_column(papers, TITLE)
    if column is None:
        return None
    titles = title_keys(column)
    is_telling = (titles != "").to_numpy()
    if may_repeat is not None:
        is_telling = is_telling & ~may_repeat
    pairs = pd.DataFrame({"owner": owners, "title": titles.array})[is_telling]
    return titles if 2 * pairs.duplicated().sum() <= len(pairs) else None


def _is_preprint(papers: pd.DataFrame, dois: pd.Series | None) -> Flags:
    """Return whether each paper's type, source or DOI shows that it is a preprint."""
    is_preprint = np.zeros(len(papers), dtype=bool)
    for name in type_columns(papers):
        is_preprint |= has_type(papers[name], _PREPRINT_TYPES)
    journals = _first_column(papers, JOURNAL)
    if journals is not None:
        is_preprint |= has_pattern(journals, _SERVERS)
    if dois is not None:
        is_preprint |= dois.str.contains(_SERVER_DOIS).to_numpy(dtype=bool)
    return is_preprint


def _dois(papers: pd.DataFrame) -> pd.Series | None:
    """Return the DOIs, which may be the papers' ids."""
    column = _first_column(papers, DOI)
    if column is None and "paper" in papers:
        first_ids = papers["paper"].dropna().head(1_000)
        if has_pattern(first_ids, r"10\.\d+/").any():
            column = papers["paper"]
    return None if column is None else bare_dois(column)


def _first_column(papers: pd.DataFrame, role: columns.ColumnRole) -> pd.Series | None:
    names = columns.matching(role, papers.columns)
    return papers[names[0]] if names else None


def _check_no_copies(rows: IdentifiedRows, n_repeats: int) -> None:
    """Look for copies among the rows that no id tells apart."""
    names = [table.name for table in rows.tables]
    # A copy may lack the ids that its original has, so only ids of one kind in all tables count.
    kinds = {table.kind_of_paper_ids for table in rows.tables}
    if len(kinds) == 1 and all("paper" in table.frame for table in rows.tables):
        ids = rows.papers["paper"]
        has_id = ids.notna().to_numpy()
        if not is_number_column(ids):
            has_id = has_id & ~ids.isin([*NO_ID, *map(str.upper, NO_ID)]).to_numpy()
        if has_id.all():
            return
        rows = rows.without(has_id)
        if n_repeats > has_id.sum() / 2:
            n_equal = rows.papers.astype(str).duplicated().sum()
            if n_equal:
                raise DataError(
                    f"{first_and_more(names)} seems to hold a second copy of its rows. Those with a "
                    f"paper's id can be merged, but {n_equal:,} without one stand twice too. Remove "
                    "the copy."
                )

    if len(names) > 1:
        check_sources_differ(rows.papers, rows.owners, rows.sources(), names)
    check_careers_not_doubled(rows.papers, rows.owners, rows.ids, first_and_more(names))


def check_sources_differ(
    papers: pd.DataFrame, owners: Ints, sources: Ints, names: Sequence[str]
) -> None:
    """Refuse two sources that hold the same papers of the researchers who are in both.

    Without ids, one paper cannot be told from another of the same year and count. But chance does
    not repeat whole careers, so a copy shows even if its rows are in another order or format.

    `sources` has each paper's place in `names`. Counts and years are compared apart, so that a
    later download with higher counts shows too.
    """
    one_source_of_owner = np.zeros(owners.max(initial=0) + 1, dtype=sources.dtype)
    one_source_of_owner[owners] = sources
    owners_in_several = np.unique(owners[sources != one_source_of_owner[owners]])
    n_searched = _n_careers_searched(len(papers), len(one_source_of_owner))
    searched = np.flatnonzero(np.isin(owners, owners_in_several[:n_searched]))

    # Formats differ in how many digits they keep.
    rows = papers.iloc[searched].filter(["impact", "year"]).round(6)
    rows = rows.assign(owner=owners[searched], source=sources[searched])
    for column in rows.columns.intersection(["impact", "year"]):
        pair = _sources_alike(rows, column)
        if pair is not None:
            raise _copy_error(names[pair[0]], names[pair[1]])


def _sources_alike(rows: pd.DataFrame, column: str) -> tuple[int, int] | None:
    """Return two sources in which the researchers have each value of the column equally often."""
    # A cell is the papers of one researcher that have one value, in one source.
    by_cell = rows.groupby(["owner", rows[column].rename("value"), "source"])["impact"]
    cells = by_cell.agg(n_papers="size", total="sum").reset_index()
    n_cells = cells.groupby(["source", "owner"]).size()

    # Find for each cell its like in an earlier source.
    likes = cells.groupby(["owner", "value", "n_papers"])[["source", "total"]].shift()
    cells["earlier"] = likes["source"]
    cells["has_risen"] = cells["total"] > likes["total"] + 1e-6
    cells["has_fallen"] = cells["total"] < likes["total"] - 1e-6
    pairs = cells.groupby(["earlier", "source"]).agg(
        n_alike=("owner", "size"), n_risen=("has_risen", "sum"), n_fallen=("has_fallen", "sum")
    )

    for earlier, later, n_alike, n_risen, n_fallen in pairs.reset_index().to_numpy(dtype=int):
        # Between two downloads, nearly all counts that change go the same way.
        if n_alike < _FEWEST_VALUES or min(n_risen, n_fallen) > _SHARE_OF_FALLING_COUNTS * n_alike:
            continue
        in_both = pd.DataFrame({"earlier": n_cells[earlier], "later": n_cells[later]}).dropna()
        if n_alike >= _SHARE_OF_A_COPY * in_both.sum().min():
            return earlier, later
    return None


def _n_careers_searched(n_papers: int, n_careers: int) -> int:
    return max(_MOST_ROWS_SEARCHED * n_careers // max(n_papers, 1), 1)


def check_unnamed_sources_differ(tables: Sequence[Table]) -> None:
    """Refuse equal tables of papers among those whose ids were made up from their files' names."""
    name_of_content: dict[bytes, str] = {}
    for table in tables:
        rows = table.frame.filter(["impact", "year"]).round(6)
        hashes = np.sort(pd.util.hash_pandas_object(rows, index=False))
        if len(np.unique(hashes)) < _FEWEST_VALUES:
            continue
        first_name = name_of_content.setdefault(hashes.tobytes(), table.name)
        if first_name != table.name:
            raise _copy_error(first_name, table.name)


def check_careers_not_doubled(papers: pd.DataFrame, owners: Ints, ids: pd.Index, name: str) -> None:
    """Refuse careers in which every paper stands twice, or a few times, as if pasted in again."""
    n_searched = _n_careers_searched(len(papers), len(ids))
    impact = papers["impact"].to_numpy()
    searched = np.flatnonzero(owners < n_searched)
    searched = searched[~np.isnan(impact[searched])]
    if len(searched) < 2 * _FEWEST_DOUBLED_IN_ALL:
        return

    # One number stands for each distinct owner, year and count, with the owner as its leading part.
    values, _ = pd.factorize(impact[searched])
    if "year" in papers:
        years = np.nan_to_num(papers["year"].to_numpy()[searched]).astype(np.int64)
        values = values * (LAST_YEAR + 1) + years
    n_values = values.max() + 1
    keys, tallies = np.unique(owners[searched] * n_values + values, return_counts=True)
    careers, starts, sizes = np.unique(keys // n_values, return_index=True, return_counts=True)
    n_copies = np.gcd.reduceat(tallies, starts)
    is_doubled = (n_copies > 1) & (n_copies <= _MOST_COPIES) & (sizes >= _FEWEST_VALUES)
    doubled_sizes = np.where(is_doubled, sizes, 0)
    n_judged = sizes[sizes >= _FEWEST_VALUES].sum()
    are_many = doubled_sizes.sum() >= max(_FEWEST_DOUBLED_IN_ALL, _SHARE_DOUBLED * n_judged)
    n_twins = np.add.reduceat(tallies == 2, starts) * is_doubled
    has_twins = "year" in papers and n_twins.max() >= _FEWEST_DATED_TWINS
    if are_many or has_twins or doubled_sizes.max() >= _FEWEST_DOUBLED_IN_A_CAREER:
        career = int(doubled_sizes.argmax())
        person = ids[careers[career]]
        raise DataError(
            f"{name} seems to hold a second copy of its rows: every paper of {quote(person)} stands "
            f"there {n_copies[career]} times. Remove the copy. If they are different papers, add a "
            "column of their ids, named paper."
        )


def _copy_error(first: str, second: str) -> DataError:
    """Say that two sources hold the same papers."""
    return DataError(
        f"{first} and {second} seem to hold the same papers, which would then count twice. Remove "
        "the copy. If they are different papers, give each source a column of their ids, named paper."
    )
