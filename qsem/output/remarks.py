"""A model's ingredients in plain sentences, for the summary, the tables and the report."""

import math
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from qsem.data.careers import Careers
from qsem.errors import counted
from qsem.model.events import AFTER_EVENT, papers_by_side, years_since_event
from qsem.model.model import Ingredient, Model
from qsem.model.terms import Categories
from qsem.notes import NoteKind, notes_of_kind
from qsem.results.analysis import Analysis
from qsem.results.events import TIMES, multiples
from qsem.results.predictions import chances_with_higher_q, discrimination
from qsem.syntax.table import REGRESSION, unique, without
from qsem.text import joined, number, p_value, printable

_LEVEL = 0.05

_EVENT_ASSUMES = (
    "It assumes that people were chosen by chance or by their record so far, and that everyone who "
    "could have been chosen is here. If the jury saw more than the record, the effect is too high. If "
    "only some of those passed over are here, it is too low."
)
_UNTRIED = (
    "Without year effects or a career curve, any trend over the years passes for an effect, and the "
    "placebos on real careers do not vouch for this model."
)
# These are the results of benchmarks/placebos.py.
_PLACEBOS = (
    "On four sets of real careers, made-up grants for the best records gave 0.85 to 1.00 times, where "
    "1 is right."
)
_WITHOUT_DRIFT = (
    "Without drift, the end of a good spell passes for harm: on real careers, made-up grants for the "
    "best records then gave 0.7 to 0.9 times, where 1 is right."
)


# What each ingredient means for a table's numbers, and how a paper's methods would describe it.
MEANINGS = {
    Ingredient.DRIFT: "Q drifts, and its effects, covariances and reliability are those of "
    "its lasting part.",
    Ingredient.UNITS: "The units are by {unit}. Their share is of the variance of Q that the "
    "predictors leave.",
    Ingredient.PROBIT: "The effects and the R² of {outcome.label} are those of the latent "
    "variable of a probit, for the chance that it is {outcome.yes:g}.",
}
_METHODS = {
    Ingredient.COUNTS: "The likelihood was integrated by adaptive quadrature.",
    Ingredient.UNITS: "Q and N each had a normal part that was shared within {unit}.",
    Ingredient.PROBIT: "{outcome.label} was modelled as a probit.",
    Ingredient.DRIFT: "Q had a lasting part, and a part that drifted over the years as a stationary "
    "Ornstein-Uhlenbeck process. A constant Q was tested with the bound of Davies (1977).",
}
# Any two of these together have a likelihood without a closed form.
_PROPAGATED = {Ingredient.COUNTS, Ingredient.UNITS, Ingredient.PROBIT}


def ingredient_sentences(model: Model, wording: dict[Ingredient, str]) -> list[str]:
    """Return the sentence on each ingredient that the model has."""
    design = model.design
    sentences = [text for ingredient, text in wording.items() if ingredient in model.ingredients]
    return [text.format(unit=design.unit, outcome=design.binary) for text in sentences]


def method_sentences(model: Model) -> list[str]:
    """Say how the model's ingredients were fitted."""
    sentences = ingredient_sentences(model, _METHODS)
    if len(_PROPAGATED & model.ingredients.keys()) > 1:
        sentences.append("The integrals were joined by expectation propagation (Minka, 2001).")
    return sentences


def finding_sentences(analysis: Analysis) -> list[str]:
    """Say what the fit found of any drift, career curve and yes-or-no outcome."""
    return _drift_sentences(analysis) + _curve_sentences(analysis) + _outcome_sentences(analysis)


def event_sentences(analysis: Analysis) -> list[str]:
    """Say what an event did to citations, what that rests on, and how far to trust it."""
    column = analysis.model.specification.event
    if column is None:
        return []
    sentences = []
    for group, rows in zip(
        analysis.groups or [""], multiples(analysis, [AFTER_EVENT]), strict=True
    ):
        where = f" of the group {printable(group, 40)}" if group else ""
        for values in rows[TIMES].to_numpy():
            multiple, lower, upper = (number(value, like=1, decimals=2) for value in values)
            limits = "no interval" if lower == "-" else f"95% interval {lower} to {upper}"
            sentences.append(
                f"After {printable(column, 40)}, papers{where} have {multiple} times the citations "
                f"that were to be expected ({limits})."
            )
    sentences.append(_sizes_sentence(analysis.dataset.careers(), column))
    sentences += notes_of_kind(analysis.dataset.notes, NoteKind.EVENT, NoteKind.CONVERSION)
    return [*sentences, _EVENT_ASSUMES, _placebo_sentence(analysis.model)]


def _sizes_sentence(careers: Careers, column: str) -> str:
    """Say how many people, and how many papers with a count, are on each side of the event."""
    n_before, n_after = papers_by_side(careers, years_since_event(careers, column))
    n_papers = np.bincount(careers.owners, careers.papers["impact"].notna())
    has_both = (n_before > 0) & (n_after > 0)
    n_others = int(np.count_nonzero(n_papers[n_after == 0]))
    n_waiting = int(np.count_nonzero(n_before[n_after == 0]))
    waiting = ""
    if n_waiting:
        waiting = f", including {counted(n_waiting, 'recipient')} with no later paper"
    return (
        f"That rests on {counted(has_both.sum(), 'recipient')}, with "
        f"{counted(int(n_before @ has_both), 'paper')} up to the event and "
        f"{n_after @ has_both:,.0f} after it, and on {counted(n_others, 'other researcher')}{waiting}."
    )


def _placebo_sentence(model: Model) -> str:
    if not model.has_drift:
        return _WITHOUT_DRIFT
    if model.year_effects.on and model.specification.career_curve:
        return _PLACEBOS
    return _UNTRIED


def _drift_sentences(analysis: Analysis) -> list[str]:
    """Say how much of Q drifts, how fast, and whether a constant Q would do."""
    test = analysis.estimates.solution.drift_test
    if test is None:
        return []
    population = analysis.populations[0]["est"]
    if population["var_drift"] == 0:
        return ["Q shows no drift: a constant Q fits as well, so there is no half-life."]

    result = f"(likelihood ratio {test.ratio:.1f}, p {p_value(test.pvalue)})"
    if test.pvalue >= _LEVEL:
        return [
            f"A constant Q is not rejected {result}. These data can hardly tell drift from the lasting "
            "part, so do not quote its share or half-life, and take the scores from a fit without it."
        ]

    share = population["drift_share"]
    amount = f"Of the variance of Q, {1 - share:.0%} lasts and {share:.0%} drifts"
    if analysis.groups:
        amount = f"The groups share a drift of Q with a variance of {population['var_drift']:.3f}"
    return [
        f"{amount}, with a half-life of {population['half_life']:.1f} years.",
        f"A constant Q is rejected {result}.",
    ]


def _curve_sentences(analysis: Analysis) -> list[str]:
    """Say where the career curve has its peak, and what it assumes."""
    model = analysis.model
    if not model.specification.career_curve:
        return []
    sentences = []
    for group, population in zip(analysis.groups or [""], analysis.populations, strict=True):
        curve = f"The career curve of {printable(group, 40)}" if group else "The career curve"
        peak, _, lower, upper = population.T["career_peak"]
        if math.isnan(peak):
            sentences.append(f"{curve} has no clear peak within {model.longest_career:.0f} years.")
        else:
            sentences.append(
                f"{curve} peaks {peak:.1f} years after the first paper (95% interval {lower:.1f} to "
                f"{upper:.1f})."
            )
    if model.year_effects.on:
        return [*sentences, "This assumes that Q has no trend across cohorts."]
    return [
        *sentences,
        "Without year effects, a growth of all citations looks like a rising career.",
    ]


def _outcome_sentences(analysis: Analysis) -> list[str]:
    """Say that it is a probit, what Q does to its chance, and how well the model predicts it."""
    binary = analysis.model.design.binary
    if binary is None:
        return []
    name = printable(binary.label, 40)
    sentences = [f"{name} is a probit, for the chance that it is {binary.yes:g}."]
    for group, group_name in enumerate(analysis.groups or [""]):
        chances = chances_with_higher_q(analysis, group)
        if chances is not None:
            before, after = chances
            where = f" in {printable(group_name, 40)}" if group_name else ""
            sentences.append(
                f"One SD more Q changes that chance{where} by {100 * (after - before):+.1f} points on "
                f"average, from {before:.1%} to {after:.1%}."
            )
    areas = discrimination(analysis)
    sentences.append(
        f"On these people, the AUC is {areas['model']:.3f} for the model, {areas['h_index']:.3f} "
        f"for the h-index and {areas['total_citations']:.3f} for total citations."
    )
    return sentences


def references(analysis: Analysis, left_out: Collection[str] = ()) -> list[str]:
    """Name each column's categories that have no effect of their own, by outcome if they differ.

    `left_out` are the titles of terms that are not shown.
    """
    model = analysis.model
    categories = defaultdict(list)  # the columns and their levels, by the name of an effect
    for term in model.design.terms:
        if term.title in left_out:
            continue
        for effect in term.effects:
            for column, level in zip(term.categorical_columns, effect.levels, strict=True):
                if isinstance(column, Categories):
                    categories[effect.name].append((column, level))

    remaining: dict[str, dict[str, list[str]]] = defaultdict(dict)  # by column, then by outcome
    for row in model.table.rows:
        if row.op == REGRESSION and row.lhs not in model.incomplete:
            outcome = analysis.estimates.problem.shown(row.lhs)
            for column, level in categories[row.rhs]:
                by_outcome = remaining[column.name]
                by_outcome[outcome] = without(by_outcome.get(outcome, column.levels), [level])

    sentences = []
    for name, by_outcome in remaining.items():
        is_common = len(set(map(tuple, by_outcome.values()))) == 1
        for outcome, levels in by_outcome.items():
            subject = name if is_common else f"{name}, in the effects on {outcome},"
            sentences.append(f"The reference for {subject} is {joined(levels)}.")
    return unique(sentences)
