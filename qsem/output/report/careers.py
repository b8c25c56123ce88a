"""What each person's page lists: their papers, what was set aside, and their score over the years."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data import columns
from qsem.data.columns import FIELD, JOURNAL, TYPE
from qsem.data.set_aside import titles_of
from qsem.output.report.subjects import Subjects
from qsem.ranking.forecast.model import ForecastModel
from qsem.ranking.model import ModelBasis
from qsem.results.tables import Z_95

PAPER_FIELDS = ("title", "about", "year", "citations", "usual", "departure")

_LONGEST_TEXT = 300
_PEOPLE_AT_A_TIME = 1_000

Rows = list[Any]


def careers_of(subjects: Subjects, people: Ints, has_papers: bool) -> Iterator[dict[str, Any]]:
    """Yield what each of these people's page has. It is worked out only as far as it is taken.

    `papers` and `aside` are rows of the PAPER_FIELDS. `path` has the first year, and for each year from
    there the logarithm of the score and half the width of its range.
    """
    paths = _paths(subjects)
    for start in range(0, len(people), _PEOPLE_AT_A_TIME):
        some = people[start : start + _PEOPLE_AT_A_TIME]
        lists = (
            {"papers": _papers(subjects, some), "aside": _aside(subjects, some)}
            if has_papers
            else {}
        )
        lists["path"] = paths
        for person in some.tolist():
            yield {name: rows[person] for name, rows in lists.items() if person in rows}


def _paths(subjects: Subjects) -> dict[int, Rows]:
    forecast = subjects.sides.get("forecast")
    if forecast is None or not isinstance(forecast.basis, ModelBasis):
        return {}
    assert isinstance(forecast.basis.model, ForecastModel)
    table = forecast.basis.model.trajectories(forecast.basis.observed)
    years = table["year"].tolist()
    q = (table["q"] - forecast.basis.posterior.typical).round(2).tolist()
    widths = (Z_95 * table["se"]).round(2).tolist()
    spans = _spans(table["owner"].to_numpy())
    return {person: [years[span.start], q[span], widths[span]] for person, span in spans.items()}


def _papers(subjects: Subjects, people: Ints) -> dict[int, Rows]:
    if subjects.explanation is None:
        return {}
    careers = subjects.lead.basis.careers
    is_wanted = np.isin(careers.owners, people)
    papers = subjects.papers[is_wanted]
    about = pd.Series("", papers.index, dtype=object)
    for role in (JOURNAL, TYPE, FIELD):
        for name in columns.matching(role, list(papers.columns))[:1]:
            about += (papers[name].astype(str) + ", ").where(papers[name].notna(), "")
    table = papers.filter(["year", "citations"]).assign(
        title=titles_of(papers),
        about=about.str.removesuffix(", "),
        usual=np.maximum(subjects.explanation.usual[is_wanted], 0),
        departure=subjects.explanation.departures[is_wanted],
    )
    return _rows_by_person(table, careers.owners[is_wanted])


def _aside(subjects: Subjects, people: Ints) -> dict[int, Rows]:
    careers = subjects.lead.basis.careers
    if careers.set_aside is None or subjects.explanation is None:
        return {}
    ids = careers.researchers.index.astype(str)
    owners = ids.get_indexer(pd.Index(careers.set_aside["researcher"].astype(str)))
    is_wanted = np.isin(owners, people)
    return _rows_by_person(
        careers.set_aside[is_wanted].rename(columns={"reason": "about"}), owners[is_wanted]
    )


def _rows_by_person(table: pd.DataFrame, owners: Ints) -> dict[int, Rows]:
    """Return each person's rows, the latest first, and within a year the most cited."""
    table = table.reindex(columns=PAPER_FIELDS)
    numbers = [table[name].to_numpy(dtype=float, na_value=np.nan) for name in PAPER_FIELDS[2:]]
    years, citations, *_ = numbers
    order = np.lexsort([-citations, -years, owners])
    texts = [
        table[name].astype(str).str[:_LONGEST_TEXT].iloc[order].tolist()
        for name in PAPER_FIELDS[:2]
    ]
    rows = list(zip(*texts, *(_rounded(values[order]) for values in numbers), strict=True))
    return {person: rows[span] for person, span in _spans(owners[order]).items()}


def _rounded(numbers: Floats) -> list[Any]:
    """Return the numbers with a decimal only below 10, and a dash for those that are unknown."""
    distinct, places = np.unique(
        np.where(numbers < 10, numbers.round(1), numbers.round()), return_inverse=True
    )
    shown = [
        "-" if np.isnan(one) else int(one) if one.is_integer() else one for one in distinct.tolist()
    ]
    return np.array(shown, dtype=object)[places].tolist()


def _spans(sorted_owners: Ints) -> dict[int, slice]:
    people, starts, counts = np.unique(sorted_owners, return_index=True, return_counts=True)
    return dict(
        zip(people.tolist(), map(slice, starts.tolist(), (starts + counts).tolist()), strict=True)
    )
