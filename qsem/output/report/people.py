"""What the report shows of each person or unit: their row, their reasons, and their papers or members.

`Subjects` are those who are ranked. `people_of` gives each a row of texts, and `careers_of` the lists
on their own page.
"""

import html
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data import columns
from qsem.data.careers import Careers, remarks_in, titles_of
from qsem.data.columns import FIELD, JOURNAL, TITLE, TYPE, UNIT
from qsem.data.dataset import Dataset
from qsem.data.exports.combine import NOT_AN_AUTHOR
from qsem.data.papers.cuts import ALLOWED_CUT, MAY_BE_CUT, WHY_A_CUT_MATTERS
from qsem.data.papers.doubts import doubts_of
from qsem.data.reader import with_columns
from qsem.errors import counted
from qsem.grouping import Owners
from qsem.output.report import reasons
from qsem.output.report.reasons import times
from qsem.ranking.forecast import ForecastModel
from qsem.ranking.model.adjustments import in_words
from qsem.ranking.papers_to_come import Outlook
from qsem.ranking.results.conclusion import display_names
from qsem.ranking.results.explanation import (
    Explanation,
    explanation_of,
    own_multiples,
    pulls_on_the_forecast,
    recent_multiples,
)
from qsem.ranking.results.table import ModelBasis, Ranking, UnitBasis, whole
from qsem.results.tables import Z_95
from qsem.syntax.table import unique
from qsem.text import in_percent, joined, percent, printable

PAPER_FIELDS = ("title", "about", "year", "citations", "usual", "departure")
MEMBER_FIELDS = ("name", "papers", "score", "range")

_LONGEST_TEXT = 300
_LARGEST_WHOLE_NUMBER = 2**53  # that JSON holds
_PEOPLE_AT_A_TIME = 1_000
_WIDEST = 5.0  # the axis ends at so many times the typical score, as a logarithm
_MARKS = {1: "\u25b2", 0: "", -1: "\u25bc"}  # for those who are clearly above or below the typical
_STEPS = (1.02, 1.05, 1.1, 1.25, 1.5, 2, 4, 10, 100)
_LEAST_SHARE_OF_A_STEP = 0.26  # of the axis, so that the labels do not touch

_RECENT_YEARS = 5
_N_MOVERS = 3  # papers that are named for a forecast

# Databases mark italics and formulas in titles with these. Any other tag is taken for the title's text.
_TAGS_OF_STYLE = re.compile(
    r"</?(i|b|u|em|strong|sub|sup|inf|scp?|italic|bold|tt|(mml|jats):[\w-]+)"
    r"""(\s+[\w:-]+=("[^"<>]*"|'[^'<>]*'))*\s*/?>""",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&#?\w+;")

# It gives one person's rows, if they have any. Made all at once, they would keep Python's collector
# of garbage busy.
RowsByPerson = Callable[[int], list[Any] | None]


@dataclass(frozen=True, eq=False)
class Subjects:
    """`lead` is the ranking that was asked for. `other` is its forecast, or its record so far."""

    lead: Ranking
    other: Ranking | None = None
    dataset: Dataset | None = None  # the fit's, if they are its members
    only: Ints | None = None  # the positions of those who are shown, if not all are

    @property
    def careers(self) -> Careers:
        """The careers of those who are ranked."""
        return self.lead.basis.careers

    @property
    def outlook(self) -> Outlook | None:
        """The years and the notes of the forecast, if there is one."""
        forecast = self.sides.get("forecast")
        return None if forecast is None else forecast.basis.outlook

    @cached_property
    def sides(self) -> dict[str, Ranking]:
        """Those that there are of "record" and "forecast", in that order."""
        rankings = [one for one in (self.lead, self.other) if one is not None]
        rankings.sort(key=lambda one: one.years is not None)
        return {"record" if one.years is None else "forecast": one for one in rankings}

    @cached_property
    def order(self) -> Ints:
        """The researchers' positions, from the lead's first rank to its last."""
        if self.only is not None:
            return self.only
        return self.careers.researchers.index.get_indexer(self.lead.in_order().index)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The rows of each side, in the lead's order."""
        return {side: ranking._as_made.iloc[self.order] for side, ranking in self.sides.items()}

    @cached_property
    def papers(self) -> pd.DataFrame:
        """Their papers. A fit in chunks kept no titles and journals, so these are read again."""
        careers = self.careers
        if self.dataset is None:
            return careers.papers
        names = _first_columns(self.dataset.unread_columns, TITLE, JOURNAL)
        if not names:
            return careers.papers
        wider = with_columns(self.dataset, names).careers_where(
            lambda ids: ids.isin(careers.researchers.index)
        )
        are_same_rows = np.array_equal(wider.owners, careers.owners) and np.array_equal(
            wider.papers["impact"], careers.papers["impact"], equal_nan=True
        )
        return careers.papers.assign(**wider.papers[names]) if are_same_rows else careers.papers

    @cached_property
    def doubts(self) -> dict[int, str]:
        """What suggests that someone's list of papers is wrong, by their position."""
        if self.lead.basis.is_of_units:  # a unit's years are no career
            return {}
        careers = self.careers
        doubts: dict[int, str] = defaultdict(str)
        for column, verb in ((MAY_BE_CUT, "may be"), (ALLOWED_CUT, "is")):
            for position, reason in remarks_in(careers, column).items():
                doubts[position] = f"This list of papers {verb} cut: {reason}. {WHY_A_CUT_MATTERS} "
        for position, doubt in doubts_of(careers).items():
            doubts[position] += f"Check this list for a namesake's papers or wrong years: {doubt}. "
        aside = _set_aside(careers)
        for position, size in Counter(aside.index[aside["reason"] == NOT_AN_AUTHOR]).items():
            doubts[position] += (
                f"Left out: {counted(size, 'record')} of this person's file without their name. "
                "If they have another name, the score is wrong."
            )
        return dict(doubts)

    @cached_property
    def explanation(self) -> Explanation | None:
        """That of the record, or else of the forecast. Units have none."""
        basis = self.sides.get("record", self.lead).basis
        return explanation_of(basis) if isinstance(basis, ModelBasis) else None


class Axis(NamedTuple):
    """The logarithms at its two ends, and the label and the logarithm of each tick."""

    low: float
    high: float
    ticks: list[tuple[str, float]]


def axis_of(subjects: Subjects, n_first: int) -> Axis:
    """Return an axis that holds the typical score, and the ranges of the first so many people."""
    ends = np.vstack([_bars(subjects, side)[:n_first] for side in subjects.sides])
    low = min(ends.min(), 0.0)
    high = max(ends.max(), 0.0)
    margin = max(high - low, 0.1) / 10
    low -= margin
    high += margin
    step = next(step for step in _STEPS if math.log(step) > _LEAST_SHARE_OF_A_STEP * (high - low))
    powers = range(math.ceil(low / math.log(step)), math.floor(high / math.log(step)) + 1)
    return Axis(low, high, [(f"{step**power:.3g}", power * math.log(step)) for power in powers])


def people_of(subjects: Subjects) -> pd.DataFrame:
    """Return a row of texts for each person, in the lead's order."""
    table = subjects.lead._as_made.iloc[subjects.order]
    names = list(map(printable, display_names(table.reset_index())))
    fields = {
        "name": names,
        "id": [printable(str(id_)) for id_ in table.index.tolist()],
        "about": _about(subjects, names),
        "top": _texts(table["p_top"], percent),
        "top_in_words": _texts(table["p_top"], in_percent),
        "papers": _texts(table["n_papers"], whole),
        "citations": _texts(table["citations"], whole),
        "h": _texts(table["h_index"], whole),
    }
    if subjects.lead.basis.has_percentiles:
        fields["place"] = _texts(table["percentile"], _percentile)
        fields["places"] = _ranges(table, "percentile", _percentile)
    dependences = _texts(table.get("depends_on", [""] * len(table)), _columns_in_words)
    fields["depends"] = [names and f"Depends on {names}" for names in dependences]
    fields["dependence"] = _texts(dependences, _dependence_sentence)
    doubts = [subjects.doubts.get(person, "") for person in subjects.order.tolist()]
    fields["doubt"] = [printable(doubt.strip(), 1_000) for doubt in doubts]
    for side in subjects.sides:
        fields |= _score_fields(subjects, side)
    if "p_hit" in subjects.tables.get("forecast", ()):
        forecast = subjects.tables["forecast"]
        fields["to_come"] = _texts(forecast["expected_papers"], "{:,.0f}".format)
        fields["hit"] = _texts(forecast["p_hit"], in_percent)
    if subjects.explanation is not None:
        people = subjects.explanation.people.iloc[subjects.order]
        fields["above"] = list(map("{:,} of {:,}".format, people["n_above"], people["n_counted"]))
    return pd.DataFrame(fields, dtype=object)


def _score_fields(subjects: Subjects, side: str) -> dict[str, list[str]]:
    table = subjects.tables[side]
    ranking = subjects.sides[side]
    ends = ranking.basis.posterior.ranges_from_typical[subjects.order].clip(max=50)
    multiples = pd.DataFrame(np.exp(ends), columns=["ci_lower", "ci_upper"])
    bars = _bars(subjects, side).T.tolist()
    return {
        side: _texts(table["times_typical"], times),
        f"{side}_range": _ranges(multiples, "ci", times),
        f"{side}_bar": list(map("--l:{:.2f};--m:{:.2f};--h:{:.2f}".format, *bars)),
        f"{side}_mark": [_MARKS[place] for place in ranking._conclusion.sides[subjects.order]],
        f"{side}_rank": _texts(table["rank"], "{:,}".format),
        f"{side}_ranks": _ranges(table, "rank", "{:,}".format),
        f"{side}_why": _reasons(subjects, side),
    }


def _bars(subjects: Subjects, side: str) -> Floats:
    """Return each person's lower end, score and upper end, less the typical Q: (people, 3)."""
    posterior = subjects.sides[side].basis.posterior
    bars = np.insert(posterior.ranges_from_typical, 1, posterior.mean - posterior.typical, axis=1)
    return bars[subjects.order].clip(-_WIDEST, _WIDEST)


def _reasons(subjects: Subjects, side: str) -> list[str]:
    """Say for each person or unit why they have their score on this side."""
    basis = subjects.sides[side].basis
    table = subjects.tables[side].rename(columns={"times_typical": "score"})

    def rows_with(facts: pd.DataFrame) -> Iterable[Any]:
        return table.join(facts.iloc[subjects.order].set_axis(table.index)).itertuples(index=False)

    if basis.outlook is not None:
        first_year = basis.outlook.years[0] - _RECENT_YEARS
        rows = rows_with(recent_multiples(basis, first_year))
        return [reasons.reason_for_forecast(row, first_year) for row in rows]
    if isinstance(basis, UnitBasis):
        rows = rows_with(pd.DataFrame({"own": own_multiples(basis, basis.observed.adjusted_rows)}))
        return [reasons.reason_for_unit(row, basis.noun) for row in rows]
    assert subjects.explanation is not None
    rows = rows_with(subjects.explanation.people)
    return [reasons.reason_for_record(row, basis.model.is_of_counts) for row in rows]


def _about(subjects: Subjects, names: list[str]) -> list[str]:
    """Return what stands under each name: any id that it does not show, and the department or field."""
    researchers = subjects.careers.researchers.iloc[subjects.order]
    ids = map(str, researchers.index.tolist())
    parts = [["" if id_ in name else id_ for id_, name in zip(ids, names, strict=True)]]
    for column in _first_columns(researchers.columns, UNIT, FIELD)[:1]:
        parts.append(list(researchers[column].astype(str).where(researchers[column].notna(), "")))
    if "n_researchers" in researchers:
        parts.append([f"People: {number:,}" for number in researchers["n_researchers"]])
    return [printable(", ".join(filter(None, texts))) for texts in zip(*parts, strict=True)]


def _first_columns(names: Iterable[str], *roles: columns.ColumnRole) -> list[str]:
    """Return the first of the columns in each of these roles, where there is one."""
    return [name for role in roles for name in columns.matching(role, list(names))[:1]]


def _texts(values: Any, shown: Callable[[Any], Any]) -> list[Any]:
    """Return the values as they are shown. Each distinct one is worked out once."""
    places, distinct = pd.factorize(np.asarray(values), use_na_sentinel=False)
    return np.array(list(map(shown, distinct.tolist())), dtype=object)[places].tolist()


def _ranges(table: pd.DataFrame, name: str, shown: Callable[[Any], str]) -> list[str]:
    """Return each range as "lower to upper", or as one number if both ends look the same."""
    lowers, uppers = (_texts(table[f"{name}_{end}"], shown) for end in ("lower", "upper"))
    ends = zip(lowers, uppers, strict=True)
    return [lower if lower == upper else f"{lower} to {upper}" for lower, upper in ends]


def _percentile(value: float) -> str:
    return in_percent(value / 100)


def _columns_in_words(names: str) -> str:
    return printable(joined(in_words(names.split(", "))))


def _dependence_sentence(columns: str) -> str:
    """Say that a score depends on these columns, if there are any."""
    if not columns:
        return ""
    return (
        f"This score is not adjusted for {columns}. If it were, it would move by more than a "
        "quarter of its range."
    )


def careers_of(subjects: Subjects, has_papers: bool) -> Iterator[dict[str, Any]]:
    """Yield what each one's page has. It is worked out only as far as it is taken.

    `papers`, `aside` and `movers` are rows of the PAPER_FIELDS, and a unit's `members` are rows of the
    MEMBER_FIELDS. `path` has the first year, and for each year from there the logarithm of the score
    and half the width of its range.
    """
    people = subjects.order
    members = _members(subjects)
    aside = _set_aside(subjects.careers).rename(columns={"reason": "about"})
    forecast = subjects.sides.get("forecast")
    pulls = None
    if has_papers and forecast is not None and isinstance(forecast.basis, ModelBasis):
        pulls = pulls_on_the_forecast(forecast.basis)
    for start in range(0, len(people), _PEOPLE_AT_A_TIME):
        some = people[start : start + _PEOPLE_AT_A_TIME]
        lists: dict[str, RowsByPerson] = {"path": _paths(forecast, some), "members": members.get}
        if has_papers and subjects.explanation is not None:
            lists |= _papers(subjects, subjects.explanation, pulls, some)
            own = aside[aside.index.isin(some)]
            lists["aside"] = _rows_by_person(own, own.index.to_numpy())
        for person in some.tolist():
            career = {name: rows_of(person) for name, rows_of in lists.items()}
            yield {name: rows for name, rows in career.items() if rows}


def _paths(forecast: Ranking | None, people: Ints) -> RowsByPerson:
    """Return these people's trajectories, less the typical Q."""
    if forecast is None or not isinstance(forecast.basis, ModelBasis):
        return lambda person: None
    basis = forecast.basis
    assert isinstance(basis.model, ForecastModel)
    table = basis.model.trajectories(basis.observed, people, has_curve=False)
    years = table["year"].tolist()
    q = (table["q"] - basis.posterior.typical).round(2).tolist()
    widths = (Z_95 * table["se"]).round(2).tolist()
    return _by_person(
        table["owner"].to_numpy(), lambda span: [years[span.start], q[span], widths[span]]
    )


def _members(subjects: Subjects) -> dict[int, list[list[str]]]:
    """Return each unit's members, by their own scores among all the people."""
    basis = subjects.sides.get("record", subjects.lead).basis
    if not isinstance(basis, UnitBasis):
        return {}
    posterior = basis.model.posterior(basis.observed)
    researchers = basis.observed.papers.counted.careers.researchers
    names = display_names(researchers.filter(["name"]).reset_index())
    scores = np.exp(posterior.mean - posterior.typical)
    ends = np.exp(posterior.ranges_from_typical)
    has_count = basis.observed.adjusted_rows.counts > 0
    members: dict[int, list[list[str]]] = {}
    memberships = zip(*basis.shares.nonzero(), strict=True)
    for person, unit in sorted(memberships, key=lambda membership: -scores[membership[0]]):
        numbers = ["-", "-"]
        if has_count[person]:
            numbers = [times(scores[person]), " to ".join(map(times, ends[person]))]
        row = [printable(names[person]), whole(researchers["n_papers"].iloc[person]), *numbers]
        members.setdefault(int(unit), []).append(row)
    return members


def _papers(
    subjects: Subjects, explanation: Explanation, pulls: Floats | None, people: Ints
) -> dict[str, RowsByPerson]:
    """Return these people's papers, and the `movers` among them, which pull most on a forecast."""
    rows = Owners(subjects.careers.owners, len(subjects.careers.researchers)).rows_of(people)
    owners = subjects.careers.owners[rows]
    names = _first_columns(subjects.papers.columns, JOURNAL, TYPE, FIELD)
    titles = _first_columns(subjects.papers.columns, TITLE)
    shown = unique(["year", "citations", "paper", *titles, *names])
    papers = subjects.papers.filter(shown).take(rows)
    about = pd.Series("", papers.index, dtype=str)
    for name in names:
        about += (", " + papers[name].astype(str)).where(papers[name].notna(), "")
    table = papers.filter(["year", "citations"]).assign(
        title=titles_of(papers),
        about=about.str.removeprefix(", "),
        usual=np.maximum(explanation.usual[rows], 0),
        departure=explanation.departures[rows],
    )
    lists = {"papers": _rows_by_person(table, owners)}
    if pulls is not None:
        pulls = pulls[rows]
        by_size = np.argsort(-np.abs(pulls), kind="stable")
        by_size = by_size[pulls[by_size] != 0]
        movers = np.sort(pd.Series(by_size).groupby(owners[by_size]).head(_N_MOVERS))
        directions = np.where(pulls[movers] > 0, "raises it", "lowers it")
        lists["movers"] = _rows_by_person(
            table.iloc[movers].assign(about=directions), owners[movers]
        )
    return lists


def _set_aside(careers: Careers) -> pd.DataFrame:
    """Return these researchers' rows that do not count, indexed by the researcher's position."""
    if careers.set_aside is None:
        return pd.DataFrame({"reason": []}, np.zeros(0, dtype=np.intp))
    ids = careers.researchers.index.astype(str)
    owners = ids.get_indexer(pd.Index(careers.set_aside["researcher"].astype(str)))
    return careers.set_aside.set_axis(owners)[owners >= 0]


def _rows_by_person(table: pd.DataFrame, owners: Ints) -> RowsByPerson:
    """Return each person's rows, the latest first, and within a year the most cited."""
    table = table.reindex(columns=PAPER_FIELDS)
    numbers = [table[name].to_numpy(dtype=float, na_value=np.nan) for name in PAPER_FIELDS[2:]]
    years, citations, *_ = numbers
    order = np.lexsort([-citations, -years, owners])
    plain = cache(_plain_text)  # unlike `_texts` under pandas 2, this tells any two texts apart
    texts = [list(map(plain, table[name].to_numpy()[order])) for name in PAPER_FIELDS[:2]]
    fields = [*texts, *(_rounded(values[order]) for values in numbers)]

    def rows_in(span: slice) -> list[Any]:
        return list(zip(*(cells[span] for cells in fields), strict=True))

    return _by_person(owners[order], rows_in)


def _plain_text(cell: object) -> str:
    """Return a title without its tags of style, and with & for &amp;. It is still shown as text."""
    text = str(cell)
    if "<" in text or "&" in text:
        unescaped = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
        text = _TAGS_OF_STYLE.sub("", unescaped)
    # Half of a character, as of a cut emoji, cannot be written.
    return text[:_LONGEST_TEXT].encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _rounded(numbers: Floats) -> list[Any]:
    """Return the numbers with a decimal only below 10, and a dash for those that are unknown."""

    def shown(number: float) -> float | str:
        if math.isnan(number):
            return "-"
        if number.is_integer() and number < _LARGEST_WHOLE_NUMBER:
            return int(number)
        return number

    return _texts(np.where(numbers < 10, numbers.round(1), numbers.round()), shown)


def _by_person(sorted_owners: Ints, rows_in: Callable[[slice], list[Any]]) -> RowsByPerson:
    people, starts, counts = np.unique(sorted_owners, return_index=True, return_counts=True)
    slices = map(slice, starts.tolist(), (starts + counts).tolist())
    spans = dict(zip(people.tolist(), slices, strict=True))
    return lambda person: rows_in(spans[person]) if person in spans else None
