"""The sentences for a reader who is no statistician."""

import re
from typing import Any

import numpy as np
import pandas as pd

from qsem.errors import counted
from qsem.output.report.subjects import Subjects
from qsem.ranking.conclusion import FEWEST_FOR_A_POPULATION
from qsem.ranking.forecast.model import ASSUMED_NOTE, CURVE_NOTE
from qsem.ranking.names import display_names
from qsem.ranking.sensitivity import warnings_of
from qsem.ranking.table import RECORD_NOTE, Ranking, adjustments_note

_CLEARLY_MORE = 1.3  # as a factor
_CLEARLY_DRAWN = 1.1
_FEW_CITATIONS = 5
_FAR_ABOVE_THE_MIDDLE = 2.5  # as a factor of the mean count
_SAID_OTHERWISE = (
    "The reference is ",
    "Ranks and chances",
    "The ranking does not use",
    "Intervals and",
)
_Q_IN_A_PHRASE = re.compile(r"\b(the typical|a higher|about their|researcher's) Q\b")
_ADVICE_ON_OPTIONS = re.compile(r" (If it should not count, give|With adjust=).*")


def times(multiple: float) -> str:
    """Return a multiple of the typical score."""
    if multiple >= 1_000:
        return ">999"
    return f"{multiple:.2f}" if multiple < 9.995 else f"{multiple:.0f}"


def why_sentences(
    people: pd.DataFrame, typical: float, is_record: bool, is_of_counts: bool
) -> list[str]:
    """Say why each has their score. The rows are an explanation's, with the ranking's columns."""
    sentences = []
    for person in people.itertuples():
        parts = ["No paper has a known count, so the score is only what is expected of anyone."]
        if person.n_counted:
            parts = _of_counts(person) if is_of_counts else _of_logarithms(person, is_record)
            parts.append(_on_the_usual(person, typical))
        sentences.append(" ".join(filter(None, parts)))
    return sentences


def without_q(text: str) -> str:
    """Return a conclusion with the word "score" for Q, whose own value is a logarithm."""
    return _Q_IN_A_PHRASE.sub(r"\1 score", text)


def has_a_population(ranking: Ranking) -> bool:
    """Return whether enough people stand behind the ranking to say what is typical."""
    return (
        not ranking.basis.context.are_everyone or len(ranking.in_order()) >= FEWEST_FOR_A_POPULATION
    )


def trust_sentence(ranking: Ranking) -> str:
    """Say how much the papers reveal, and how wide the ranges of the ranks are."""
    table = ranking.in_order()
    sentences = []
    if not has_a_population(ranking):
        sentences.append(
            "So few cannot show what is typical, so compare them only with each other."
        )
    elif not ranking.caution:
        sentences.append(
            f"On average, the papers reveal {ranking.reliability:.0%} of what there is to know about "
            "a score."
        )
    if len(table) > 1:
        width = int(np.median(table["rank_upper"] - table["rank_lower"])) + 1
        sentences.append(
            f"The range of a rank usually covers {width:,} of the {len(table):,} places."
        )
    return " ".join(sentences)


def other_conclusion(ranking: Ranking) -> str:
    """Return the conclusion of the ranking that is not pictured, which must name its first."""
    table = ranking.in_order()
    if not ranking.caution or len(table) == 1:
        return ranking.conclusion
    first = display_names(table.reset_index())[0]
    return (
        f"{first} is first, but nobody can be told apart for certain. Do not decide by this order."
    )


def things_to_keep_in_mind(subjects: Subjects) -> list[str]:
    """Return the notes that the report does not say in its own way, without advice on options."""
    lead = subjects.lead
    notes = list(lead.notes)
    said = [adjustments_note(lead.basis), RECORD_NOTE]
    for ranking in subjects.sides.values():
        if ranking.basis.outlook is not None:
            notes += ranking.basis.outlook.notes
            said.append(ranking.basis.outlook.notes[0])
    notes = [
        note
        for note in dict.fromkeys(notes)
        if note not in said and not note.startswith(_SAID_OTHERWISE)
    ]
    return [_ADVICE_ON_OPTIONS.sub("", note) for note in notes]


def cautions_without_names(subjects: Subjects) -> list[str]:
    """Return what one person's page must say of the whole ranking."""
    lead = subjects.lead
    cautions = []
    if lead.caution and len(subjects.order) > 1:
        cautions.append(
            "These data cannot tell the people apart for certain. Do not decide by the rank."
        )
    elif lead.caution:
        cautions.append(without_q(lead.caution))
    cautions += warnings_of(lead.sensitivity, ())
    forecast = subjects.sides.get("forecast")
    if forecast is not None and forecast.basis.outlook is not None:
        cautions += [
            note for note in forecast.basis.outlook.notes if note in (CURVE_NOTE, ASSUMED_NOTE)
        ]
    return [_ADVICE_ON_OPTIONS.sub("", caution) for caution in cautions]


def _of_logarithms(person: Any, is_record: bool) -> list[str]:
    if person.citations == 0:
        opening = "No paper has been cited. With one added to each count, that is"
    elif person.n_counted == 1:
        opening = "The one paper gets"
    else:
        opening = f"The {person.n_counted:,} papers typically get"
    opening += f" {times(person.own)} times the usual citations"
    if person.citations and min(person.own, 1) * (person.usual + 1) < _FEW_CITATIONS:
        opening += " (with one added to each count)"

    sentences = [f"{opening}."]
    counted_as = person.own
    if not _are_alike(person.own, person.stretched):
        counted_as = person.stretched
        shown = "less" if abs(np.log(counted_as)) > abs(np.log(person.own)) else "more"
        sentences.append(
            f"Such papers show {shown} of a difference between people than the average paper, so that "
            f"counts as {times(counted_as)} times."
        )

    score = times(person.times_typical)
    if not is_record:
        follows = f"The forecast, {score}, rests most on the recent ones."
    elif _are_alike(counted_as, person.times_typical):
        follows = f"The score, {score}, stays near that."
    else:
        follows = f"Part of that may be luck, so the score, {score}, is {_drawn(person)}."
    sentences.append(follows)
    if person.citations > _FAR_ABOVE_THE_MIDDLE * (person.middle + 1) * person.n_counted:
        sentences.append(
            f"Half of the {person.citations:,.0f} citations go to "
            f"{counted(person.n_with_half, 'paper')}, while the middle paper has "
            f"{person.middle:,.0f}. In the score, every paper counts alike, unlike in the total."
        )
    return sentences


def _are_alike(first: float, second: float) -> bool:
    return max(first / second, second / first) < _CLEARLY_DRAWN


def _of_counts(person: Any) -> list[str]:
    return [
        f"Of {counted(person.n_counted, 'paper')}, {person.n_above:,} got more than the usual "
        "citations.",
        f"The score, {times(person.times_typical)}, is the rate of citations that best fits all the "
        f"counts, {_drawn(person)} as far as they may be luck.",
    ]


def _on_the_usual(person: Any, typical: float) -> str:
    level = (person.usual + 1) / (typical + 1)
    if max(level, 1 / level) < _CLEARLY_MORE:
        return ""
    return (
        f"Papers like these usually get {_citations(person.usual)} citations, against "
        f"{_citations(typical)} for all papers, so a citation counts for "
        f"{'less' if level > 1 else 'more'} here."
    )


def _drawn(person: Any) -> str:
    papers = counted(person.n_papers, "paper")
    return f"drawn toward the {times(person.expected)} that is expected with {papers}"


def _citations(number: float) -> str:
    return f"{max(number, 0):.1f}" if number < 10 else f"{number:,.0f}"
