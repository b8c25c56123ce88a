"""Deciding which column of a long table says whose paper a row is.

An id wins over a name, since two people may have one name. A column of author lists never names
one person. The names of the columns do not settle either, so their cells are looked at too.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qsem.arrays import Ints
from qsem.data import columns
from qsem.data.cells import NO_ID, by_row, grouped, has_pattern, is_number_column, tidy_text
from qsem.data.columns import (
    AUTHOR_LISTS,
    ORCID_COLUMN,
    OTHER_ID,
    PERHAPS_PERSON,
    PERSON_ID,
    PERSON_NAME,
    RESEARCHER,
)
from qsem.data.options import ReadOptions
from qsem.data.people.names import is_placeholder, may_be_one_name, n_shared_words
from qsem.data.table import Table
from qsem.errors import DataError, first_and_more, listing, quote

_ID_ROLES = (PERSON_ID, ORCID_COLUMN, OTHER_ID)
_ADVICE = "or say which column identifies people, with qsem.read(..., researcher=) or --researcher."

WORD_SEPARATORS = r"\s(?:and|&|/)\s"
_COMMAS = r"[,\uff0c\u3001]"  # also those of Chinese and Japanese

# The ids of works at OpenAlex, Scopus and the Web of Science, and DOIs.
_WORK_ID = re.compile(r"(\S*openalex\.org/W|W\d{6})\d+$|2-s2\.0-|WOS:|\S*10\.\d+/")

_N_CELLS_LOOKED_AT = 1_000
# Without semicolons or pipes, so large a share of the distinct cells must surely be lists.
_SHARE_OF_SURE_LISTS = 0.1

# These lists can be split as safely as those with semicolons.
_CLEAR_LISTS = (
    re.compile(r"^[^,]+,[^,]+ and [^,]+,"),  # Example, Ab and Sample, Cd
    re.compile(r"^A?\d{5,} ?, ?A?\d{5}"),  # 7000001, 7000002
    re.compile(r"\S +\S.*\n.*\S +\S"),  # a name on each line
)
_COMMA_LISTS = (
    re.compile(r"(\.\.\.|\u2026|\bet al\.?)\s*$"),  # A Example, et al.
    re.compile(r", [A-Z]\.[^,]{0,6}, [^,.]+, [A-Z]\."),  # Example, A., Sample, C.
    re.compile(rf"[\u4e00-\u9fff]{{2}}{_COMMAS} ?[\u4e00-\u9fff]{{2}}"),  # Chinese names
)
_INITIALS_AND_WORD = re.compile(r"^([A-Z]\.?-?){1,3} .*[a-z]|[a-z].* ([A-Z]\.?-?){1,3}$")


@dataclass(frozen=True)
class ResearcherColumn:
    """The column that identifies the researchers, and perhaps one with their names."""

    ids: str
    names: str | None = None
    separator: str | None = None  # if the cells are lists of authors


class IdsAndNames:
    """What the cells of a column of ids show, beside a column of names."""

    def __init__(self, table: Table, ids: str, names: str) -> None:
        self._column = ResearcherColumn(ids, names)
        self.ids = table.frame[ids]
        self.names = table.frame[names]
        codes = pd.DataFrame({"id": _codes_of(self.ids), "name": _codes_of(self.names)}, copy=False)
        with_both = codes[(codes["id"] >= 0) & (codes["name"] >= 0)]
        self.n_rows = len(with_both)
        self.pairs = with_both.drop_duplicates()  # the index holds a row that has the pair
        self.rows_without_id = np.flatnonzero(codes["id"] < 0)

    @property
    def ids_stay_with_names(self) -> bool:
        """Whether a name's further rows mostly have the same id. A paper's id would be new."""
        n_repeated_names = self.n_rows - self.pairs["name"].nunique()
        n_repeated_pairs = self.n_rows - len(self.pairs)
        return n_repeated_pairs > n_repeated_names / 2

    def as_researcher_column(self) -> ResearcherColumn:
        """Return the column of ids with that of names, unless those turn out to describe papers."""
        are_people = 4 * len(self.strangers_with_one_id()) < self.pairs["id"].nunique()
        return self._column if are_people else ResearcherColumn(self._column.ids)

    def names_not_one_to_one(self) -> list[object]:
        """Return the names that have several ids, or whose id has several names."""
        is_repeat = self.pairs["id"].duplicated() | self.pairs["name"].duplicated()
        return list(self.names.iloc[self.pairs.index[is_repeat]].unique())

    def strangers_with_one_id(self, only_words: bool = False) -> list[list[str]]:
        """Return, for each id that seems to be several people's, their names.

        With `only_words`, ids that have a digit are passed over.
        """
        shared = self.pairs[self.pairs["id"].duplicated(keep=False)]
        if shared.empty:
            return []
        if only_words:
            shared = shared[~has_pattern(tidy_text(self.ids.iloc[shared.index]), r"\d")]
        names_of_id = grouped(shared["id"], map(str, self.names.iloc[shared.index]))
        return [names for names in names_of_id.values() if _are_strangers(names)]


def _are_strangers(names: list[str]) -> bool:
    """Return whether any name is wholly different from the first. A new name keeps some word."""
    real = [name for name in names if not is_placeholder(name)]
    return any(
        not may_be_one_name(real[0], name) and not n_shared_words(real[0], name)
        for name in real[1:]
    )


def researcher_column(table: Table, options: ReadOptions) -> ResearcherColumn | None:
    """Return the column of researchers, or else one of author lists, or else None."""
    chosen = options.researcher
    if chosen is None and options.usual_researcher:
        chosen = columns.lookup(options.usual_researcher, table.names)
    if chosen is not None:
        chosen = columns.find(table, RESEARCHER, chosen)

    separators = _separators(table, chosen)
    lists = [name for name, separator in separators.items() if separator]
    singles = [name for name in separators if name not in lists]
    if chosen in lists:
        return _lists(str(chosen), separators)
    if lists:
        singles = [name for name in singles if _is_person_beside_lists(table, name, lists[0])]

    filled = singles
    if len(singles) > 1:
        filled = [name for name in singles if table.frame[name].notna().any()] or singles
    names = columns.matching(PERSON_NAME, filled)
    names = names or columns.matching(PERHAPS_PERSON, [name for name in singles if name != chosen])
    if chosen is not None:
        if not names or columns.matching(PERSON_NAME, [chosen]):
            return ResearcherColumn(chosen)
        return IdsAndNames(table, chosen, names[0]).as_researcher_column()
    column = _one_person_a_row(table, singles, names)
    if column is None and lists:
        return _lists(lists[0], separators)
    return column


def candidate_columns(names: list[str], chosen: str | None) -> list[str]:
    """Return the columns that could hold researchers or lists of them, with ids first."""
    candidates = [] if chosen is None else [chosen]
    for role in (PERSON_ID, AUTHOR_LISTS, ORCID_COLUMN, OTHER_ID, PERSON_NAME):
        candidates += columns.all_matching(role, names)
    return list(dict.fromkeys(candidates)) or columns.matching(PERHAPS_PERSON, names)


def columns_of_work_ids(table: Table) -> list[str]:
    """Return the columns such as "id" whose values show that they identify papers, not people."""
    found = []
    for name in columns.all_matching(OTHER_ID, table.names):
        first_ids = table.frame[name].head(100).dropna()
        if len(first_ids) and _WORK_ID.match(str(first_ids.iloc[0])):
            found.append(name)
    return found


def person_beside(
    table: Table, ignored: list[str], options: ReadOptions
) -> ResearcherColumn | None:
    """Return a column that says whose each row is, other than the `ignored` lists of authors."""
    others = replace(table, frame=table.frame.drop(columns=ignored))
    if options.researcher and columns.lookup(options.researcher, ignored):
        return None
    who = researcher_column(others, options)
    if who is None or who.separator:
        return None
    ids = table.frame[who.ids].dropna()
    is_certain = options.researcher or who.ids == "researcher"
    are_ids_of_papers = len(ids) > 1 and ids.is_unique
    return who if is_certain or not (ids.empty or are_ids_of_papers) else None


def agreed_columns(
    tables: Sequence[Table], chosen: Sequence[ResearcherColumn]
) -> list[ResearcherColumn]:
    """Choose between ids and names once more, for all these long tables together.

    If one table went by names and another by ids, a person who is in both would become two.
    """
    name_columns = [
        who.ids if columns.matching(PERSON_NAME, [who.ids]) else who.names for who in chosen
    ]
    frames = []
    for table, name in zip(tables, name_columns, strict=True):
        if name is not None:
            ids = [column for column in _id_columns(table.names) if column != name]
            frame = table.frame[ids].set_axis(list(map(columns.key, ids)), axis=1)
            frames.append(frame.assign(name=table.frame[name]).astype(object))
    if len(frames) < 2 or all(frame.shape[1] == 1 for frame in frames):
        return list(chosen)

    name = next(filter(None, name_columns))
    frame = pd.concat(frames, ignore_index=True).rename(columns={"name": name})
    title = first_and_more([table.name for table in tables])
    joint = researcher_column(Table(frame, title, rows_go_by=name), ReadOptions())
    assert joint is not None  # it has names
    agreed = []
    for table, who, own_name in zip(tables, chosen, name_columns, strict=True):
        if own_name is None:
            agreed.append(who)
        elif joint.ids == name:
            agreed.append(ResearcherColumn(own_name))
        else:
            agreed.append(ResearcherColumn(str(columns.lookup(joint.ids, table.names)), own_name))
    return agreed


def _id_columns(names: list[str]) -> list[str]:
    return [name for role in _ID_ROLES for name in columns.all_matching(role, names)]


def _separators(table: Table, chosen: str | None) -> dict[str, str | None]:
    """Return each column that could hold researchers, with the separator of its lists or None."""
    candidates = candidate_columns(table.names, chosen)
    usable = [name for name in candidates if not table.holds_collections(name)]
    if not usable or (chosen is not None and chosen not in usable):
        table.check_single_values(candidates)

    of_papers = columns_of_work_ids(table)
    separators = {}
    for name in usable:
        if name in of_papers and name != chosen:
            continue
        separator = "|" if name in table.list_columns else list_separator(table.frame[name])
        if separator is None and name != chosen and columns.matching(AUTHOR_LISTS, [name]):
            if _holds_small_numbers(table.frame[name]):
                continue  # it is the number of authors
            # The plural says that these are lists, though the cells do not show it.
            separator = ";" if columns.is_named_as_ids(name) else ","
        if separator and name != chosen and columns.key(name) == "id":
            continue  # the Web of Science lists keywords under ID
        separators[name] = separator
    return separators


def _holds_small_numbers(column: pd.Series) -> bool:
    if is_number_column(column):
        return not column.max() >= 1e5
    return bool(column.dropna().astype(str).str.fullmatch(r"\s*\d{1,5}(\.0)?\s*").all())


def _lists(chosen: str, separators: dict[str, str | None]) -> ResearcherColumn:
    """Return a column of lists. If it lists ids, another may list the names in step with it."""
    in_step = [name for name in separators if separators[name] == separators[chosen]]
    names = [name for name in in_step if name != chosen and not columns.is_named_as_ids(name)]
    return ResearcherColumn(chosen, names[0] if names else None, separators[chosen])


def _is_person_beside_lists(table: Table, name: str, lists: str) -> bool:
    """Beside author lists, a bare id or name is the paper's, unless it goes with many papers."""
    if not columns.matching(OTHER_ID, [name]) and columns.key(name) != "name":
        return True
    if not _is_mostly_repeated(table.frame[name]):
        return False
    pairs = IdsAndNames(table, name, lists).pairs
    return pairs.empty or bool(pairs["id"].duplicated().any())


def _one_person_a_row(
    table: Table, singles: list[str], names: list[str]
) -> ResearcherColumn | None:
    """Choose among the columns that have no lists. `names` are those of them that hold names."""
    sure_ids = columns.all_matching(PERSON_ID, singles)
    if len(sure_ids) > 1:
        raise columns.several_columns_error(table, RESEARCHER, sure_ids)

    for ids in _id_columns(singles):
        if names:
            evidence = IdsAndNames(table, ids, names[0])
            if _wins_over_names(table, ids, names[0], evidence):
                return evidence.as_researcher_column()
        # "scopus_id" and the like are also the names of papers' ids.
        is_in_doubt = columns.matching(OTHER_ID, [ids]) and columns.key(ids) != "id"
        if not names and (not is_in_doubt or _is_mostly_repeated(table.frame[ids])):
            return ResearcherColumn(ids)

    if len(names) > 1:
        raise columns.several_columns_error(table, RESEARCHER, names)
    return ResearcherColumn(names[0]) if names else None


def _wins_over_names(table: Table, ids: str, names: str, evidence: IdsAndNames) -> bool:
    """Return whether people go by these ids. Refuse ids and names that contradict each other."""
    if columns.matching(OTHER_ID, [ids]) and not evidence.ids_stay_with_names:
        return False  # they are the ids of rows or papers

    # A database's author id may go with a name in two scripts, so only its placeholders are doubted.
    strangers = evidence.strangers_with_one_id(only_words=bool(columns.matching(PERSON_ID, [ids])))
    if strangers and names == "researcher" and columns.matching(OTHER_ID, [ids]):
        return False
    if strangers:
        raise DataError(
            f"In {table.name}, {quote(ids)} looks like a person's id, but one of them goes with "
            f"{listing(strangers[0], 3)}. Correct the ids, {_ADVICE}"
        )

    # A column named researcher is meant to identify people, and ids with gaps cannot.
    has_gaps = len(evidence.rows_without_id) > 0
    if not has_gaps and names != "researcher":
        return True
    conflicts = evidence.names_not_one_to_one()
    if not conflicts:
        return False
    problem = f"{quote(ids)} and {quote(names)} do not go one to one for {listing(conflicts, 5)}"
    if has_gaps:
        place = table.where(int(evidence.rows_without_id[0]))
        raise DataError(f"{place} has no {quote(ids)}, and {problem}. Fill in the ids, {_ADVICE}")
    raise DataError(f"In {table.name}, {problem}. Correct them, {_ADVICE}")


def _is_mostly_repeated(column: pd.Series) -> bool:
    """Return whether a column's values stand in two rows or more on average, as people's ids do."""
    codes = _codes_of(column)
    return 2 * (codes.max(initial=-1) + 1) <= len(codes)


def _codes_of(column: pd.Series) -> Ints:
    """Return each row's place among the distinct values, or -1 for a gap or what stands for one."""
    codes, distinct = pd.factorize(column)
    if is_number_column(column):
        is_gap = np.asarray(distinct < 0, dtype=bool)
        is_zero = np.asarray(distinct == 0, dtype=bool)
        has_one = 1 in distinct
    else:
        text = tidy_text(distinct).str.lower()
        is_gap = text.isin(NO_ID).to_numpy(dtype=bool)
        is_zero = text.str.fullmatch(r"[-0]+").to_numpy(dtype=bool)
        has_one = bool((text == "1").any())
    # 0 is a real id only where people are numbered from it.
    if not has_one:
        is_gap = is_gap | is_zero
    return np.where(np.append(is_gap, True)[codes], -1, codes)


def commonest_name_of_id(ids: pd.Series, names: pd.Series) -> pd.Series:
    """Return each row's name in the spelling that is commonest for its id."""
    id_codes, _ = pd.factorize(ids)
    name_codes, spellings = pd.factorize(names, sort=True)
    has_both = (id_codes >= 0) & (name_codes >= 0)
    pairs = pd.DataFrame({"id": id_codes, "name": name_codes})[has_both]
    ranked = pairs.groupby(["id", "name"]).size().sort_values(ascending=False, kind="stable")
    commonest = ranked.reset_index().groupby("id")["name"].first()
    return by_row(
        pd.Series(spellings), commonest.reindex(id_codes, fill_value=-1).to_numpy(), ids.index
    )


def list_separator(column: pd.Series) -> str | None:
    """Return what separates the people in the column's cells: ";", "|", "," or None.

    ";" stands for all that `split_typed_list` can split. One name may have a comma too, so commas
    count only where many cells must be lists.
    """
    if is_number_column(column):
        return None
    step = max(len(column) // _N_CELLS_LOOKED_AT, 1)
    cells = column.iloc[::step].dropna().drop_duplicates()
    if pd.api.types.infer_dtype(cells) != "string":
        cells = tidy_text(cells)
    suspects = cells[cells.str.contains("[;|,&\n\uff0c\uff1b\u3001]| and | / | et al")].tolist()
    if not suspects:
        return None

    lone_names = set(cells) - set(suspects)
    fewest_sure = _SHARE_OF_SURE_LISTS * len(cells)
    n_semicolons = sum(";" in cell or "\uff1b" in cell for cell in suspects)
    n_pipes = sum("|" in cell for cell in suspects)
    unclear = [cell for cell in suspects if not any(form.search(cell) for form in _CLEAR_LISTS)]
    n_clear = len(suspects) - len(unclear)
    n_commas = sum(is_comma_list(cell, lone_names) for cell in unclear)
    if n_commas > max(n_semicolons, n_pipes, n_clear, fewest_sure):
        return ","
    if n_pipes > 0 and n_pipes >= n_semicolons:
        return "|"
    return ";" if n_semicolons > 0 or n_clear > fewest_sure else None


def is_comma_list(cell: str, lone_names: set[str]) -> bool:
    """Return whether a cell cannot be one person's name, as "García López, José María" can.

    `lone_names` are those that fill other cells of the column by themselves.
    """
    if ";" in cell or "|" in cell:
        return False
    if any(form.search(cell) for form in _COMMA_LISTS):
        return True
    parts = [part.strip() for part in re.split(f"{_COMMAS}|{WORD_SEPARATORS}", cell)]
    long_parts = [part for part in parts if " " in part]
    if len(long_parts) != 2:
        return len(long_parts) > 2
    return all(map(_INITIALS_AND_WORD.search, long_parts)) or not lone_names.isdisjoint(long_parts)


def split_typed_list(cell: str) -> list[str]:
    """Split a list in someone's own table, where one row may have other separators than the next."""
    separators = rf"[;|\uff1b]|{WORD_SEPARATORS}|(?<=\d{{5}}) ?,|\s(?=et al\b)"
    parts = (part.strip(" ,") for part in re.split(separators, cell))
    return [part for part in parts if part]


def split_comma_list(cell: str) -> list[str]:
    """Split a list with commas. Initials after a comma stay with their surname."""
    initials = r" ?(?:[A-Z]\.[ -]?)+(?:,|$|and |& )"
    parts = re.split(rf"{_COMMAS}(?!{initials})|\||{WORD_SEPARATORS}|\s(?=et al\b)", cell)
    return [part.strip() for part in parts if part.strip()]
