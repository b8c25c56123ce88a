"""Which authorships are one author's."""

import pandas as pd

from qsem.data.exports.names import ORCID, is_id, name_key


def identified(authorships: pd.DataFrame) -> pd.DataFrame:
    """Adds `author`: the id if the export has ids, and else the commonest spelling of the name.

    An author without an id, where others have one, is nobody: "".
    """
    named = authorships.assign(key=authorships["name"].map(name_key).astype(str))
    if (named["id"] != "").any():
        return named.assign(author=named["id"])
    ids = named["other_ids"].str.split().explode().dropna()
    keys = named["key"]
    if len(ids := ids[keys[ids.index] != ""]):
        people = _people(ids, keys)
        distinct = people.groupby(keys).agg(["nunique", "first"])
        only = distinct["first"][distinct["nunique"] == 1]
        keys = people.reindex(keys.index).fillna(keys.map(only)).fillna(keys).astype(str)
    spelling = commonest(named["name"], keys)
    clash = spelling.str.lower().duplicated(keep=False) & spelling.index.to_series().map(
        is_id
    ).astype(bool)
    spelling[clash] += " (" + spelling.index[clash] + ")"
    return named.assign(author=keys.map(spelling).fillna(""))


def _people(ids: pd.Series, keys: pd.Series) -> pd.Series:
    """Names link ids, but never so that two ORCIDs become one person."""
    certain, linked = _joined_ids(ids), _joined_ids(pd.concat([ids, _links_by_name(ids, keys)]))
    with_orcid = ids.index[ids.str.fullmatch(ORCID)].unique()
    n_people = certain[with_orcid].groupby(linked[with_orcid]).nunique()
    return linked.mask(linked.map(n_people) > 1, certain)


def _links_by_name(ids: pd.Series, keys: pd.Series) -> pd.Series:
    """A full name with one ORCID and one ResearcherID is one person: a further id says so."""
    table = pd.DataFrame({"key": keys[ids.index], "id": ids, "is_orcid": ids.str.match(r"\d")})
    most = table.groupby(["key", "is_orcid"])["id"].nunique().groupby("key").max()
    return "~" + table["key"][(table["key"].map(most) == 1) & table["key"].str.match(r"\S\S")]


def _joined_ids(ids: pd.Series) -> pd.Series:
    """Ids that one authorship has together are one person's; each authorship gets the first."""
    people = ids
    while not (
        joined := people.groupby(level=0).transform("min").groupby(ids.to_numpy()).transform("min")
    ).equals(people):
        people = joined
    return people.groupby(level=0).first()


def commonest(names: pd.Series, by: pd.Series) -> pd.Series:
    """For each value of `by`, its commonest name, or among equals the fullest."""
    table = pd.DataFrame({"by": by, "name": names})[names != ""].value_counts().reset_index()
    table["length"] = table["name"].str.len()
    ranked = table.sort_values(["count", "length", "name"], ascending=[False, False, True])
    return ranked.drop_duplicates("by").set_index("by")["name"]


def with_orcids(authorships: pd.DataFrame) -> set[str]:
    """The authors who have one."""
    return set(authorships["author"][authorships["other_ids"].astype(str).str.contains(ORCID)])
