"""Split an export's author lists into authorships, and decide which are of the same author."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qsem.arrays import Floats, Ints
from qsem.data import columns
from qsem.data.cells import GAP_MARKS, ROUNDED_ID, as_texts, map_distinct, tidy_text
from qsem.data.formats.databases import WEB_OF_SCIENCE, ColumnNames, Format
from qsem.data.papers.researcher_column import is_comma_list, split_comma_list, split_typed_list
from qsem.data.people.names import ORCID, NameIndex, bare_id, is_id, is_placeholder, name_key
from qsem.data.table import Table, table_of_rows, where
from qsem.errors import DataError, quote

_ENDS_OF_CUT_LISTS = ("...", "\u2026", "et al.", "et al", "others")
# Older Scopus files write "Example A., Sample C., Jr., Other E.", where "Jr." is no author.
_OLD_SCOPUS_SEPARATOR = re.compile(r"(?<=\.), (?![JS]r\.|I+\b)")

_N_AUTHORS_SHOWN = 15


def read_authorships(tables: Sequence[Table], form: Format) -> tuple[pd.DataFrame, Floats]:
    """Return a table of the authorships, and the length of each record's list of authors.

    The table has these columns, with "" for what is not known:

    record      the position of the record, when the tables are laid end to end
    id          the database's id of the author
    name        the author's name
    short_name  a second form of the name, with initials
    other_ids   ORCIDs and ResearcherIDs, with spaces between them

    The length is NaN if the list is missing, or ends in a sign that it goes on.
    """
    if form.roles is not None and form.separator == ";":
        tables = [_with_semicolons_for_line_breaks(table, form) for table in tables]
    name_cells = cell_text(tables, form.authors)
    id_cells = cell_text(tables, form.author_ids)
    is_rounded = id_cells.str.fullmatch(ROUNDED_ID)
    if is_rounded.any():
        record = int(is_rounded.argmax())
        raise DataError(
            f"{where(tables, record)}: a spreadsheet has rounded the author id to "
            f"{quote(id_cells[record])}. Use the file as it was downloaded."
        )

    ids, n_ids = _entries(id_cells, form)
    names, n_names = _entries(name_cells, form)
    n_listed = np.where(n_ids > 0, n_ids, n_names)
    rewritten = partial(re.compile(form.name_rewrite[0]).sub, form.name_rewrite[1])
    ids = map_distinct(ids, lambda text: _unless_placeholder(bare_id(text)))
    names = map_distinct(names, lambda text: _unless_placeholder(rewritten(text)))
    orcids, n_orcids = _entries(cell_text(tables, form.orcids), form)
    authorships = pd.DataFrame(
        {
            "record": np.repeat(np.arange(len(n_listed)), n_listed),
            "id": _by_author(ids, n_ids, n_listed),
            "name": _by_author(names, n_names, n_listed),
            "short_name": _by_author(
                *_entries(cell_text(tables, form.short_names), form), n_listed
            ),
            "other_ids": _by_author(map_distinct(orcids, bare_id), n_orcids, n_listed),
        }
    )
    is_someone = (authorships["id"] != "") | (authorships["name"] != "")
    authorships = authorships[is_someone].reset_index(drop=True)

    if form.database == WEB_OF_SCIENCE:
        researcher_ids = cell_text(tables, ("RI", "Researcher Ids"))
        labelled_ids = researcher_ids + ";" + cell_text(tables, ("OI", "ORCIDs"))
        authorships = _with_labelled_ids(authorships, labelled_ids)
    if form.roles is not None and form.separator != ",":
        _check_no_list_left(tables, authorships)
    return authorships, _known_lengths(name_cells, n_listed)


def list_lengths(tables: Sequence[Table], form: Format) -> Floats:
    """Return only the lengths that `read_authorships` does, from the lists of names."""
    cells = cell_text(
        [_with_semicolons_for_line_breaks(table, form) for table in tables], form.authors
    )
    return _known_lengths(cells, _entries(cells, form)[1])


def _known_lengths(cells: pd.Series, lengths: Ints) -> Floats:
    is_missing = cells.str.startswith("[") | (lengths == 0)  # as in "[Anonymous]"
    return np.where(is_missing | cells.str.endswith(_ENDS_OF_CUT_LISTS), np.nan, lengths)


def _with_semicolons_for_line_breaks(table: Table, form: Format) -> Table:
    """In a cell without any other separator, each line is an author."""
    lists = {}
    for name in (*form.authors, *form.author_ids):
        cells = table.frame[name].astype(str).str.strip()
        has_lines = cells.str.contains("\n", na=False) & ~cells.str.contains(
            ";|\\sand\\s", na=False
        )
        lists[name] = table.frame[name].mask(has_lines, cells.str.replace("\n", ";"))
    return replace(table, frame=table.frame.assign(**lists))


def _entries(cells: pd.Series, form: Format) -> tuple[pd.Series, Ints]:
    """Return the entries of all these lists in one column, and the length of each list."""
    lists = _split(cells, form)
    entries = pc.list_flatten(lists).to_pandas().astype(str).str.strip()
    records = pc.list_parent_indices(lists).to_numpy()
    if form.separator == "|" and form.roles is None:
        # Empty entries stay, because they keep the lists of names and ids in step.
        is_entry = (cells != "").to_numpy()[records]
    else:
        is_entry = (entries != "").to_numpy()
    lengths = np.bincount(records[is_entry], minlength=len(cells))
    return entries[is_entry].reset_index(drop=True), lengths


def _split(cells: pd.Series, form: Format) -> pa.Array:
    """Split the cells that list one value for each author, and return an array of lists."""
    if form.separator == "," or form.roles is not None:
        split = split_comma_list if form.separator == "," else split_typed_list
        return pa.array([split(cell) for cell in cells.tolist()], pa.list_(pa.large_string()))
    if form.short_names:
        is_old_scopus = ~cells.str.contains(";", regex=False) & ~cells.str.endswith(")")
        old_cells = cells[is_old_scopus].str.replace(_OLD_SCOPUS_SEPARATOR, ";", regex=True)
        cells = cells.mask(is_old_scopus, old_cells)
    return pc.split_pattern(pa.array(cells, pa.large_string()), form.separator)


def _by_author(entries: pd.Series, n_entries: Ints, n_listed: Ints) -> pd.Series:
    """Return the entry of each listed author. The two arrays have a number for each record.

    A list that has not one entry for each author cannot be assigned, so its authors get "".
    """
    is_complete = n_entries == n_listed
    positions = np.full(n_listed.sum(), -1)
    positions[np.repeat(is_complete, n_listed)] = np.flatnonzero(np.repeat(is_complete, n_entries))
    return entries.reindex(positions, fill_value="").reset_index(drop=True)


def _unless_placeholder(text: str) -> str:
    """Return a name or id, or "" if it stands for an unknown author."""
    return "" if is_placeholder(text) else text


def _check_no_list_left(tables: Sequence[Table], authorships: pd.DataFrame) -> None:
    """Refuse an entry that is still a list, with commas, among lists with another separator."""
    entries = authorships["id"].where(authorships["id"] != "", authorships["name"])
    entries = entries.set_axis(authorships["record"])
    for _, table_entries in entries.groupby(table_of_rows(tables)[entries.index]):
        distinct = table_entries.drop_duplicates()
        lone_names = set(distinct.tolist())
        for record, entry in zip(distinct.index, distinct.tolist(), strict=True):
            if "," in entry and is_comma_list(entry, lone_names):
                raise DataError(
                    f"{where(tables, record)}: {quote(entry)} seems to be several authors. Put "
                    "semicolons between them, as in the other rows."
                )


def _with_labelled_ids(authorships: pd.DataFrame, labelled_ids: pd.Series) -> pd.DataFrame:
    """Fill the column other_ids from the Web of Science's "name/id;name/id" for each record.

    Ids that fit none of a record's authors get rows without a name.
    """
    all_names = authorships["name"].tolist()
    starts = np.searchsorted(authorships["record"], np.arange(len(labelled_ids) + 1))
    other_ids = []
    unclaimed_rows = []
    for record, cell in enumerate(labelled_ids.tolist()):
        names = all_names[starts[record] : starts[record + 1]]
        ids_of_name = _ids_by_name(names, cell)
        other_ids += [ids_of_name.pop(name, "") for name in names]
        unclaimed_rows += [(record, "", "", "", ids) for ids in ids_of_name.values()]

    authorships = authorships.assign(other_ids=pd.Series(other_ids, dtype=str))
    if not unclaimed_rows:
        return authorships
    unclaimed = pd.DataFrame(unclaimed_rows, columns=authorships.columns)
    all_rows = pd.concat([authorships, unclaimed])
    return all_rows.sort_values("record", kind="stable", ignore_index=True)


def _ids_by_name(names: list[str], labelled_ids: str) -> dict[str, str]:
    """Assign each "name/id" to the only one of a record's names that it fits.

    An id that fits no name, or several, is kept under a key that is no author's name.
    """
    entries = [entry for entry in labelled_ids.split(";") if "/" in entry]
    if not entries:
        return {}
    index = NameIndex(names)
    ids_of_name: dict[str, str] = {}
    for entry in entries:
        label, _, author_id = entry.strip().rpartition("/")
        fitting_names = index.spellings_of(label)
        key = fitting_names[0] if len(fitting_names) == 1 else f"?{label}"
        earlier_ids = ids_of_name.get(key, "")
        ids_of_name[key] = f"{earlier_ids} {bare_id(author_id)}".strip()
    return ids_of_name


def present_columns(table: Table, names: ColumnNames) -> list[str]:
    """Return those of the columns that the table has, as the table spells them."""
    return list(filter(None, (columns.lookup(name, table.names) for name in names)))


def cell_text(
    tables: Sequence[Table], names: ColumnNames, gap_marks: tuple[str, ...] = GAP_MARKS
) -> pd.Series:
    """Return each row's text in the first of these columns that is filled, or else "".

    The tables are laid end to end, and their rows are numbered from 0. A cell that holds one of the
    `gap_marks` counts as empty.
    """
    text = pd.Series("", range(sum(len(table.frame) for table in tables)), dtype=str)
    for name in names:
        if (text != "").all():
            break
        # Arrow joins many short columns ten times as fast as pandas does.
        stacked = pa.chunked_array([_arrow_text(table, name) for table in tables]).combine_chunks()
        if stacked.null_count == len(stacked):
            continue
        cells = tidy_text(pd.Series(stacked.fill_null(""), dtype=str))
        cells = cells.str.replace(r'^"(.*)"$', r"\1", regex=True)
        text = text.mask((text == "") & ~cells.str.lower().isin(gap_marks), cells)
    return text


def _arrow_text(table: Table, name: str) -> pa.Array:
    """Return a column as text, which is all null if the table lacks it."""
    spelling = columns.lookup(name, table.names)
    if spelling is None:
        return pa.nulls(len(table.frame), pa.large_string())
    column = table.frame[spelling]
    if column.dtype != "str":
        column = as_texts(column.astype(object).where(column.notna(), ""))
    return pa.table({name: pa.array(column, pa.large_string())})[name].combine_chunks()


def identify_authors(authorships: pd.DataFrame) -> pd.DataFrame:
    """Return the authorships with one more column, `author`.

    If the export has author ids, `author` is the id. Otherwise it is the commonest spelling of the
    author's name. It is "" for an unknown author, such as one without an id where others have one.
    """
    if has_author_ids(authorships):
        return authorships.assign(author=authorships["id"])
    author_keys = _author_keys(authorships)
    spellings = _distinct_spellings(authorships["name"], author_keys)
    return authorships.assign(author=author_keys.map(spellings).fillna(""))


def has_author_ids(authorships: pd.DataFrame) -> bool:
    """Return whether the database gives its authors ids, as Scopus and OpenAlex do."""
    return bool((authorships["id"] != "").any())


def with_known_author(authorships: pd.DataFrame) -> pd.DataFrame:
    """Return the authorships whose author is known."""
    return authorships[authorships["author"] != ""]


def other_ids(authorships: pd.DataFrame) -> pd.Series:
    """Return each ORCID and ResearcherID in a row of its own, indexed by its authorship."""
    cells = authorships["other_ids"]
    return cells[cells != ""].str.split().explode().dropna()


def authors_with_orcid(authorships: pd.DataFrame) -> set[str]:
    """Return the authors who have an ORCID on at least one authorship."""
    has_orcid = authorships["other_ids"].astype(str).str.contains(ORCID)
    return set(authorships["author"][has_orcid])


def commonest_names(names: pd.Series, by: pd.Series) -> pd.Series:
    """Return the commonest name for each value of `by`. A tie goes to the longest name."""
    pairs = pd.DataFrame({"by": by, "name": names})[names != ""]
    counts = pairs.value_counts().reset_index()
    counts["length"] = counts["name"].str.len()
    ranked = counts.sort_values(["count", "length", "name"], ascending=[False, False, True])
    return ranked.drop_duplicates("by").set_index("by")["name"]


def _author_keys(authorships: pd.DataFrame) -> pd.Series:
    """Return a key for each authorship's author, in an export without author ids.

    The key is an ORCID or ResearcherID where the authorship has one. An authorship without one
    borrows the id of the only author of its name. Failing that, the key is the name.
    """
    name_keys = map_distinct(authorships["name"], name_key)
    ids = other_ids(authorships)
    ids = ids[name_keys[ids.index] != ""]
    if ids.empty:
        return name_keys
    main_ids = _main_ids(ids, name_keys)
    ids_by_name = main_ids.groupby(name_keys).agg(["nunique", "first"])
    only_id_of_name = ids_by_name["first"][ids_by_name["nunique"] == 1]
    keys = main_ids.reindex(name_keys.index)
    keys = keys.fillna(name_keys.map(only_id_of_name))
    return keys.fillna(name_keys).astype(str)


def _distinct_spellings(names: pd.Series, author_keys: pd.Series) -> pd.Series:
    """Return the commonest spelling for each key. Namesakes get their id in brackets."""
    spellings = commonest_names(names, author_keys)
    has_namesake = spellings.str.lower().duplicated(keep=False)
    key_is_id = spellings.index.to_series().map(is_id).astype(bool)
    needs_id = has_namesake & key_is_id
    spellings[needs_id] += " (" + spellings.index[needs_id] + ")"
    return spellings


def _main_ids(ids: pd.Series, name_keys: pd.Series) -> pd.Series:
    """Return one id for each authorship in `ids`, the same for all of one author's authorships.

    Ids are joined if an authorship has them together. They are also joined by a shared name, unless
    that would make one author of two ORCIDs.
    """
    joined_by_id = _joined_ids(ids)
    joined_by_name = _joined_ids(pd.concat([ids, _names_as_ids(ids, name_keys)]))
    with_orcid = ids.index[ids.str.fullmatch(ORCID)].unique()
    n_orcid_holders = joined_by_id[with_orcid].groupby(joined_by_name[with_orcid]).nunique()
    joins_too_many = joined_by_name.map(n_orcid_holders) > 1
    return joined_by_name.mask(joins_too_many, joined_by_id)


def _names_as_ids(ids: pd.Series, name_keys: pd.Series) -> pd.Series:
    """Return the names that can serve as a further id of their authorships.

    These have a whole given name, and go with at most one ORCID and one ResearcherID.
    """
    names = name_keys[ids.index]
    table = pd.DataFrame({"name": names, "id": ids, "is_orcid": ids.str.match(r"\d")})
    n_ids_by_kind = table.groupby(["name", "is_orcid"])["id"].nunique()
    most_ids_of_a_kind = n_ids_by_kind.groupby("name").max()
    is_unambiguous = table["name"].map(most_ids_of_a_kind) == 1
    has_given_name = table["name"].str.match(r"\S\S")
    # The tilde sorts after every real id, so a name never becomes an author's main id.
    return "~" + table["name"][is_unambiguous & has_given_name]


def _joined_ids(ids: pd.Series) -> pd.Series:
    """Return for each authorship the smallest id that a chain of shared ids leads to.

    `ids` is indexed by authorship, and an authorship may have several rows.
    """
    smallest = ids
    while True:
        by_authorship = smallest.groupby(level=0).transform("min")
        by_id = by_authorship.groupby(ids.to_numpy()).transform("min")
        if by_id.equals(smallest):
            return smallest.groupby(level=0).first()
        smallest = by_id


def selection_needed(authorships: pd.DataFrame, subject: str) -> DataError:
    """Ask for select=, and list the most frequent authors. The message starts with `subject`."""
    known = with_known_author(authorships).drop_duplicates(["paper", "author"])
    names = commonest_names(known["name"], known["author"])
    lines = ""
    for author, n_papers in Counter(sorted(known["author"].tolist())).most_common(_N_AUTHORS_SHOWN):
        lines += f"\n  {n_papers:>5,}  {quote(author)}"
        if names.get(author, author) != author:
            lines += f" {quote(names[author])}"
    return DataError(
        f"{subject} lists every co-author, but holds whole careers only of the people who were "
        "searched for. Name them with qsem.read(..., select=[...]) or --select, by id or "
        "name. If it really holds everyone's whole career, use select=qsem.ALL (--select ALL). The "
        f"most frequent authors, with their records:{lines}"
    )
