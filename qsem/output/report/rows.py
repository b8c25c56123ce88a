"""What the report shows of each person, as text. A person is a dictionary of such fields."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qsem.data import columns
from qsem.data.columns import UNIT
from qsem.output.report.subjects import Subjects
from qsem.output.report.words import dependence_sentence, times, why_sentences
from qsem.ranking.conclusion import sides_of_typical
from qsem.ranking.names import display_names
from qsem.ranking.table import Ranking, whole
from qsem.text import percent, printable

_WIDEST = 5.0  # the axis ends at so many times the typical score, as a logarithm
_MARKS = {1: "\u25b2", 0: "", -1: "\u25bc"}  # for those who are clearly above or below the typical
_STEPS = (1.02, 1.05, 1.1, 1.25, 1.5, 2, 4, 10, 100)
_LEAST_SHARE_OF_A_STEP = 0.26  # of the axis, so that the labels do not touch


class Axis(NamedTuple):
    """The logarithms at its two ends, and the label and the logarithm of each tick."""

    low: float
    high: float
    ticks: list[tuple[str, float]]


def people_of(subjects: Subjects) -> pd.DataFrame:
    """Return a row for each person, in the lead's order."""
    lead = subjects.lead
    table = lead.in_order()
    names = list(map(printable, display_names(table.reset_index())))
    fields: dict[str, Any] = {
        "name": names,
        "id": [printable(str(id_)) for id_ in table.index],
        "about": _about(subjects, names),
        "top": list(map(percent, table["p_top"].tolist())),
        "papers": list(map(whole, table["n_papers"].tolist())),
        "citations": list(map(whole, table["citations"].tolist())),
        "h": list(map(whole, table["h_index"].tolist())),
    }
    if lead.basis.has_percentiles:
        fields["place"] = list(map(_percentile, table["percentile"].tolist()))
        fields["places"] = _ranges(table, "percentile", _percentile)
    dependences = list(map(printable, table.get("depends_on", [""] * len(table))))
    fields["depends"] = [names and f"Depends on {names}" for names in dependences]
    fields["dependence"] = list(map(dependence_sentence, dependences))
    for side, ranking in subjects.sides.items():
        fields |= _score_fields(side, ranking, table.index)
    if "forecast" in subjects.sides:
        forecast = subjects.sides["forecast"].in_order().loc[table.index]
        fields["to_come"] = [f"{count:,.0f}" for count in forecast["expected_papers"].tolist()]
        fields["hit"] = list(map(percent, forecast["p_hit"].tolist()))
    if subjects.explanation is not None:
        explanation = subjects.explanation
        explained = next(iter(subjects.sides.values())).in_order().loc[table.index]
        numbers = explained[["times_typical", "citations"]]
        people = explanation.people.iloc[subjects.order].set_axis(table.index).join(numbers)
        fields["above"] = list(map("{:,} of {:,}".format, people["n_above"], people["n_counted"]))
        is_record = "record" in subjects.sides
        fields["why"] = why_sentences(
            people, explanation.typical, is_record, explanation.is_of_counts
        )
    return pd.DataFrame(fields, dtype=object)


def axis_of(subjects: Subjects, n_first: int) -> Axis:
    """Return an axis that holds the typical score, and the ranges of the first so many people."""
    shown = subjects.lead.in_order().index[:n_first]
    ends = np.vstack([_logarithms(ranking, shown) for ranking in subjects.sides.values()])
    low = min(ends.min(), 0.0)
    high = max(ends.max(), 0.0)
    margin = max(high - low, 0.1) / 10
    low -= margin
    high += margin
    step = next(step for step in _STEPS if math.log(step) > _LEAST_SHARE_OF_A_STEP * (high - low))
    powers = range(math.ceil(low / math.log(step)), math.floor(high / math.log(step)) + 1)
    return Axis(low, high, [(f"{step**power:.3g}", power * math.log(step)) for power in powers])


def _score_fields(side: str, ranking: Ranking, ids: pd.Index) -> dict[str, list[str]]:
    table = ranking.in_order().loc[ids]
    typical = ranking.basis.posterior.typical
    q = table[["q", "ci_lower", "ci_upper"]].set_axis(["q", "q_lower", "q_upper"], axis=1)
    multiples = (q - typical).clip(upper=50).apply(np.exp)
    sides = sides_of_typical(ranking.basis.posterior)
    bars = _logarithms(ranking, ids).tolist()
    return {
        side: list(map(times, multiples["q"].tolist())),
        f"{side}_range": _ranges(multiples, "q", times),
        f"{side}_bar": [
            f"--l:{low:.2f};--m:{middle:.2f};--h:{high:.2f}" for low, middle, high in bars
        ],
        f"{side}_mark": [
            _MARKS[place]
            for place in sides[ranking.basis.careers.researchers.index.get_indexer(ids)]
        ],
        f"{side}_q": [f"{q:z.2f}" for q in table["q"].tolist()],
        f"{side}_rank": [f"{rank:,}" for rank in table["rank"].tolist()],
        f"{side}_ranks": _ranges(table, "rank", "{:,}".format),
    }


def _logarithms(ranking: Ranking, ids: pd.Index) -> np.ndarray:
    """Return the lower end, the score and the upper end of these people, less the typical Q."""
    q = ranking.in_order().loc[ids, ["ci_lower", "q", "ci_upper"]].to_numpy()
    return np.clip(q - ranking.basis.posterior.typical, -_WIDEST, _WIDEST)


def _ranges(table: pd.DataFrame, name: str, shown: Any) -> list[str]:
    ends = zip(table[f"{name}_lower"].tolist(), table[f"{name}_upper"].tolist(), strict=True)
    return [" to ".join(dict.fromkeys([shown(lower), shown(upper)])) for lower, upper in ends]


def _percentile(value: float) -> str:
    return percent(value / 100)


def _about(subjects: Subjects, names: list[str]) -> list[str]:
    """Return what stands under each name: the id if the name does not show it, and any department."""
    researchers = subjects.lead.basis.careers.researchers.iloc[subjects.order]
    ids = map(str, researchers.index)
    parts = [["" if id_ in name else id_ for id_, name in zip(ids, names, strict=True)]]
    for column in columns.matching(UNIT, list(researchers.columns))[:1]:
        parts.append(list(researchers[column].astype(str).where(researchers[column].notna(), "")))
    if "n_researchers" in researchers:
        parts.append([f"People: {number:,}" for number in researchers["n_researchers"]])
    return [printable(", ".join(filter(None, texts))) for texts in zip(*parts, strict=True)]
