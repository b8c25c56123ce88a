"""Which records are one paper."""

import pandas as pd

from qsem.errors import listing


def paper_ids(records: pd.DataFrame, database: str) -> tuple[pd.Series, list[str]]:
    """A record without the database's id takes that of one with its DOI, or its wording."""
    ids = records["paper"].replace("", None)
    dois = _told_apart(records["doi"], records["title_key"])  # chapters may have their book's
    split = sorted(set(records["doi"][ids.isna() & (dois != records["doi"])]))
    for keys in (dois, _told_apart(records["wording"], records["first_authors"])):
        values = keys.replace("", None)
        ids = ids.fillna(
            ids.dropna().sort_values().groupby(values).first().reindex(values).set_axis(ids.index)
        )
        ids = ids.fillna(values)
    unnamed = records["file"].astype(str) + "." + records.index.astype(str)
    note = (
        f"Records with one DOI and different titles count apart: {listing(split, 5)}. If they are "
        "one paper, give them one title."
    )
    return ids.fillna(f"{database} record " + unnamed).astype(str), [note] * bool(split)


def _told_apart(keys: pd.Series, details: pd.Series) -> pd.Series:
    """Keys whose records differ in this detail get it added. One cut short stands for the whole."""
    keys = keys.copy()
    differing = (keys != "") & (details.groupby(keys).transform("nunique") > 1)
    for _, own in details[differing].groupby(keys[differing]):
        distinct = sorted(set(own), key=lambda text: (-len(text), text))
        whole = own.map(
            {part: next(text for text in distinct if part in text) for part in distinct}
        )
        if whole.nunique() > 1:
            keys[own.index] += " " + whole
    return keys
