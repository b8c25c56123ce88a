"""Deciding which records are the same paper."""

import pandas as pd

from qsem.data.cells import grouped, map_distinct
from qsem.data.exports.downloads import Downloads
from qsem.data.formats.databases import AUTHOR_LIST_TABLE
from qsem.data.papers.sifting import title_keys
from qsem.data.people.names import loose_key

MADE_UP_ID = " record "  # stands in the id of a record that nothing identifies

_N_AUTHORS_COMPARED = 3


def paper_ids(downloads: Downloads) -> tuple[pd.Series, list[str]]:
    """Return the id of each record's paper, and the DOIs that were split among several papers.

    A record without the database's id is matched by its DOI, or else by its fingerprint. A record
    that has none of the three is a paper of its own.
    """
    database = downloads.form.database
    ids = downloads.records["paper"]
    if database != AUTHOR_LIST_TABLE and (ids != "").all():
        return ids, []
    records = _with_fingerprints(downloads)
    if database == AUTHOR_LIST_TABLE:
        # People number the papers of each file from 1, so the same id needs the same paper too.
        titles = records["title_key"]
        ids = _split_by_detail(ids, titles.where(titles != "", records["first_authors"]))
    # Chapters may all have the DOI of their book, so different titles keep them apart.
    doi_keys = _split_by_detail(records["doi"], records["title_key"])
    was_split = (ids == "") & (doi_keys != records["doi"])
    split_dois = sorted(set(records["doi"][was_split]))

    ids = _fill_by_key(ids, doi_keys)
    ids = _fill_by_key(ids, _split_by_detail(records["fingerprint"], records["first_authors"]))
    positions = records["file"].astype(str) + "." + records.index.astype(str)
    return ids.where(ids != "", database + MADE_UP_ID + positions), split_dois


def _with_fingerprints(downloads: Downloads) -> pd.DataFrame:
    """Return the records with three more columns: title_key, first_authors and fingerprint.

    A fingerprint is a text by which to recognise a paper that has no id, or "" if it has no title.
    It consists of the title, year, journal and first author. Records of one file that agree in
    these are still different papers if their counts differ, so the count's rank is appended.
    """
    records = downloads.records.copy()
    records["title_key"] = title_keys(records["title"])
    records["first_authors"] = first_authors(downloads.authorships, records.index)
    details = [
        records["year"].fillna(0).astype(int).astype(str),
        title_keys(records["journal"]),
        first_authors(downloads.authorships, records.index, 1),
    ]
    descriptions = records["title_key"].str.cat(pd.concat(details, axis=1), sep=" ")
    counts = records["citations"].fillna(-1).groupby([records["file"], descriptions])
    count_ranks = counts.rank(method="dense", ascending=False)
    fingerprints = descriptions + " " + count_ranks.astype(int).astype(str)
    records["fingerprint"] = fingerprints.where(records["title"] != "", "")

    # All of a file's records of the same entry of a profile are one paper.
    entries = records[records["entry"] != ""]
    profiles = downloads.stated["researcher"].reindex(entries.index, fill_value="")
    by_entry = entries.groupby(["file", profiles, "entry", "title_key"])
    records.loc[entries.index, "fingerprint"] = by_entry["fingerprint"].transform("min")
    return records


def first_authors(
    authorships: pd.DataFrame, records: pd.Index, n_authors: int = _N_AUTHORS_COMPARED
) -> pd.Series:
    """Return the loose keys of each record's first authors, as one text."""
    leading = authorships[["record", "name"]].groupby("record").head(n_authors)
    keys = map_distinct(leading["name"], loose_key) + " "
    joined = keys.groupby(leading["record"]).sum()
    return joined.reindex(records).fillna("").astype(str).str.strip()


def _fill_by_key(ids: pd.Series, keys: pd.Series) -> pd.Series:
    """Fill each missing id with the id of a record that has the same key, or else with the key."""
    is_known = (ids != "") & (keys != "")
    pairs = zip(keys[is_known].tolist(), ids[is_known].tolist(), strict=True)
    id_of_key = dict(sorted(pairs, reverse=True))
    return ids.where(ids != "", [id_of_key.get(key, key) for key in keys.tolist()])


def _split_by_detail(keys: pd.Series, details: pd.Series) -> pd.Series:
    """Return the keys, with the detail appended wherever the records of one key differ in it."""
    is_ambiguous = (keys != "") & (details.groupby(keys).transform("nunique") > 1)
    new_key_of = {}
    for key, key_details in grouped(keys[is_ambiguous], details[is_ambiguous]).items():
        whole_of = _whole_texts(set(key_details))
        records_differ = len(set(whole_of.values())) > 1
        for detail, whole in whole_of.items():
            new_key_of[key, detail] = f"{key} {whole}" if records_differ else key
    pairs = zip(keys[is_ambiguous].tolist(), details[is_ambiguous].tolist(), strict=True)
    new_keys = keys.copy()
    new_keys[is_ambiguous] = [new_key_of[pair] for pair in pairs]
    return new_keys


def _whole_texts(texts: set[str]) -> dict[str, str]:
    """Return for each text the longest one that contains it, since exports cut long texts short."""
    longest_first = sorted(texts, key=lambda text: (-len(text), text))
    # One search in all the texts is much quicker than one in each.
    lines = "\n".join(longest_first)
    return {text: longest_first[lines.count("\n", 0, lines.find(text))] for text in texts}
