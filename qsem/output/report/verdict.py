"""Whether the model holds, in words, and what follows for a decision.

With many papers, even a slight departure lies outside its reference range. So a check counts here only
if its departure is also large enough to matter.
"""

import math
from typing import NamedTuple

from qsem.checks.result import Checks, Finding
from qsem.data import columns
from qsem.data.columns import TYPE
from qsem.model.model import Model
from qsem.ranking.effects import YEAR
from qsem.ranking.table import Ranking
from qsem.text import percent

# How far outside its reference range a value must lie.
_OF_A_CORRELATION = 0.05
_OF_COVERAGE = 0.02
_OF_A_SHAPE = 0.5

_LARGE_MOVE = 0.08  # of the mean rank, as a share of the list
_MANY_UNCITED = 0.15


class Point(NamedTuple):
    """What was found, and what follows from it."""

    found: str
    follows: str
    is_concern: bool = True


class Verdict(NamedTuple):
    headline: str
    points: list[Point]


def verdict_of(checks: Checks, ranking: Ranking, model: Model) -> Verdict:
    """Sum up the checks. Whether people differ is the ranking's to say, since it adjusts for more."""
    findings = checks.findings
    points = [
        _on_time(findings["backtest"], findings["early_late"]),
        _on_streaks(findings["autocorrelation"], findings["odd_even"]),
        _on_best_papers(findings["without_best"]),
        None if model.for_counts else _on_uncited(findings["zeros"]),
    ]
    # If the checks are not adjusted for field, it may be a field that stands far out.
    further = further_adjustments(ranking, model)
    harmless = {YEAR, *columns.all_matching(TYPE, further)}
    if harmless.issuperset(further):
        points.append(_on_extremes(findings["q_skewness"], findings["q_kurtosis"]))
    made = [point for point in points if point is not None]
    n_concerns = sum(point.is_concern for point in made)
    if ranking.caution:
        headline = "Whether or not the model holds, these data say too little to decide by."
        made = [point for point in made if point.is_concern]
    elif not _is_made(findings["luck_skewness"]):
        headline = (
            "There are too few researchers to check the model, so its ranges are taken on trust."
        )
    elif n_concerns == 0:
        headline = "The model holds well enough for comparing these records."
    else:
        reservations = "one reservation" if n_concerns == 1 else f"{n_concerns} reservations"
        headline = f"The model holds in part, with {reservations}."
    return Verdict(headline, sorted(made, key=lambda point: not point.is_concern))


def further_adjustments(ranking: Ranking, model: Model) -> list[str]:
    """Return what the ranking is adjusted for, but the fit and so its checks are not."""
    of_fit = [term.title for term in model.design.papers.terms]
    return [name for name in ranking.adjusted_for if name not in of_fit]


def _is_made(finding: Finding) -> bool:
    return not math.isnan(finding.value)


def _is_below(finding: Finding, margin: float) -> bool:
    return finding.value < finding.lower - margin


def _is_above(finding: Finding, margin: float) -> bool:
    return finding.value > finding.upper + margin


def _on_time(backtest: Finding, early_late: Finding) -> Point | None:
    if _is_below(backtest, _OF_COVERAGE) or _is_below(early_late, _OF_A_CORRELATION):
        return Point(
            "People's citations change along their careers.",
            "The record describes the past. For a decision about the future, use the forecast, and "
            "expect it to separate people less.",
        )
    if not _is_made(early_late):
        return None
    return Point(
        "Early papers foretell later ones about as well as the model expects.",
        "So the record is a fair guide to the years ahead.",
        False,
    )


def _on_streaks(autocorrelation: Finding, odd_even: Finding) -> Point | None:
    if not (
        _is_above(autocorrelation, _OF_A_CORRELATION) or _is_above(odd_even, _OF_A_CORRELATION)
    ):
        return None
    return Point(
        "Well-cited papers come in streaks.",
        "The record's ranges are somewhat too narrow, so treat close calls as open.",
    )


def _on_best_papers(finding: Finding) -> Point | None:
    if not _is_made(finding):
        return None
    found = (
        f"Without everyone's best paper, ranks move by {finding.value:.0%} of the list on average."
    )
    if finding.value > _LARGE_MOVE:
        return Point(found, "So the order rests much on single papers. Look at those papers.")
    return Point(found, "So the order does not rest on single papers.", False)


def _on_uncited(finding: Finding) -> Point | None:
    if not finding.value > _MANY_UNCITED:
        return None
    return Point(
        f"{percent(finding.value)} of the papers are uncited, and such papers say less.",
        "Be careful with people whose papers are mostly new or uncited.",
    )


def _on_extremes(skewness: Finding, kurtosis: Finding) -> Point | None:
    is_skewed = _is_above(skewness, _OF_A_SHAPE) or _is_below(skewness, _OF_A_SHAPE)
    if not (is_skewed or _is_above(kurtosis, 2 * _OF_A_SHAPE)):
        return None
    return Point(
        "More people stand far out than the model expects.",
        "Their scores are drawn too far toward the typical one. That hardly changes the order.",
    )
