"""A fitted Q model in plain words, on one screen."""

import math
from collections import Counter

import numpy as np
import pandas as pd

from qsem.arrays import Flags
from qsem.errors import QsemError, counted, listing
from qsem.model.design import effects_of
from qsem.model.model import Ingredient
from qsem.model.specification import FAMILY_TITLES
from qsem.model.terms import Term
from qsem.output.parameters import (
    AT_BOUNDARY,
    Row,
    ShownRow,
    closing_sentences,
    effect_rows,
    measure_sentence,
    parameter_grid,
)
from qsem.output.remarks import MEANINGS, event_sentences, finding_sentences, references
from qsem.results.analysis import Analysis
from qsem.results.population import TITLES, r_squared, titles
from qsem.results.scores import WEAK
from qsem.text import (
    Block,
    Grid,
    Text,
    columns,
    document,
    estimate_with_interval,
    interval,
    joined,
    number,
    printable,
)

_LASTING_PART_IS_UNCLEAR = (
    "The scores are of the lasting part of Q alone, and the papers say little about that. To compare "
    "people, use rank() or forecast()."
)
_GOOD = 0.8
_MOST_EFFECTS_SHOWN = 10


def write_summary(analysis: Analysis, with_effects: bool = True) -> Text:
    """Return what was fitted, the population, the effects, and how far to trust the scores."""
    population = _group_block(analysis) if analysis.groups else [_population_grid(analysis)]
    ending = [_reliability_sentence(analysis)]
    if analysis.model.specification.has_syntax:
        is_adjusted = analysis.estimates.allows_for_dependence
        name = "As if researchers were independent: chi-square" if is_adjusted else "Chi-square"
        ending.append(measure_sentence(analysis.fit_measures, name))
    blocks = [
        _opening(analysis),
        [" ".join(event_sentences(analysis))],
        population,
        _effect_block(analysis) if with_effects else [],
        [" ".join(finding_sentences(analysis))],
        ending + closing_sentences(analysis.estimates),
    ]
    return document(blocks)


def _caution(analysis: Analysis) -> str:
    """Return the warning that opens the summary, or nothing if the scores can be trusted."""
    model = analysis.model
    overall = np.array([reliability.overall for reliability in analysis.reliabilities])
    from_papers = np.array([reliability.from_papers for reliability in analysis.reliabilities])

    def in_groups(affected: Flags) -> str:
        return f" in {listing(np.array(analysis.groups)[affected], 5)}" if analysis.groups else ""

    if model.specification.event:  # such a fit is not for comparing people
        return ""
    if model.has_drift and analysis.populations[0]["est"]["var_drift"] > 0:
        return _LASTING_PART_IS_UNCLEAR if from_papers.min() < WEAK else ""
    if np.isnan(overall).any():
        known = ["productivity"] if model.has_productivity else []
        if model.design.person_terms:
            known.append("the covariates" if model.is_plain else "the other variables")
        if model.design.unit is not None:
            known.append("the unit")
        beyond = f" beyond {' and '.join(known)}" if known else ""
        return (
            f"The papers{in_groups(np.isnan(overall))} show no differences in Q{beyond}. The fit is "
            "at the boundary, so the scores have no standard errors and no reliability: do not "
            "compare people with them."
        )
    lowest = from_papers.min()
    if lowest < WEAK:
        return (
            f"Reliability from the papers is only {lowest:.2f}{in_groups(from_papers == lowest)}: "
            "they say too little about each researcher's Q to compare people."
        )
    is_at_boundary = analysis.estimates.solution.at_boundary
    is_usual = model.has_drift or model.design.unit  # as when units do not differ in N
    return AT_BOUNDARY if is_at_boundary and not is_usual else ""


def year_sentence(analysis: Analysis) -> str:
    """Say whether there are year effects, why, and how to change that."""
    years = analysis.model.year_effects
    if years.on:
        return (
            f"Year effects: on, {years.reason}. Impact is adjusted in {len(years.pools)} pools of "
            "years. To turn that off: year_effects=False or --no-year-effects."
        )
    if not years.possible and analysis.dataset.origin.window:
        advice = ""
    elif "year" not in analysis.dataset.columns_of():
        advice = (
            "If citations are counted to date, they favour long careers. To adjust, name the years "
            "with qsem.read(..., year=) or --year."
        )
    elif not years.possible:
        advice = "Citations to date favour long careers; more papers with years remove that."
    else:
        advice = "To turn them on: year_effects=True or --year-effects."
    return f"Year effects: off, {years.reason}. {advice}"


def verdict(from_papers: float) -> str:
    """Return one word for a reliability from the papers."""
    if from_papers >= _GOOD:
        return "good"
    return "modest" if from_papers >= WEAK else "poor"


def profile_text(table: pd.DataFrame) -> str:
    """Return the table of `fit.profile()` as text."""
    rows = [["Profile likelihood", "Estimate", "95% interval"]]
    for key, row in table.to_dict("index").items():
        *group, name = key if isinstance(key, tuple) else (key,)
        title = printable(": ".join([*group, TITLES.get(name) or name]), 45)
        limits = interval(row["ci_lower"], row["ci_upper"], like=1)
        rows.append([title, number(row["est"], like=1), limits])
    return "\n".join(columns(rows))


def _opening(analysis: Analysis) -> list[str]:
    model = analysis.model
    dataset = analysis.dataset
    sizes = [counted(dataset.n_researchers, "researcher"), counted(dataset.n_papers, "paper")]
    if model.design.unit is not None:
        sizes.append(f"units by {printable(model.design.unit, 30)}")
    sizes += [
        f"{dataset.census.tallies[name].n_rows:,} {name} rows" for name in dataset.other_works
    ]
    sentences = [
        analysis.misfit,
        _caution(analysis),
        f"Q model of {', '.join(sizes)} ({_method(analysis)})",
        year_sentence(analysis),
    ]

    for works in model.design.works:
        capacity = works.capacity
        if capacity.works and works.year_effects.on:
            sentences.append(
                f"{capacity.impact} is adjusted for year, {works.year_effects.reason}."
            )
        if not capacity.has_productivity:
            sentences.append(
                f"Everyone has the same number of {capacity.works or 'paper'}s, so productivity "
                f"{capacity.n} is left out of the model."
            )
    for title, n_gaps in model.person_gaps.items():
        if n_gaps > dataset.n_researchers / 2:
            sentences.append(
                f"{printable(title)} is known for only {dataset.n_researchers - n_gaps:,} of the "
                "researchers, so all that involves it is fragile. Compare a fit without it."
            )
    return sentences


def _method(analysis: Analysis) -> str:
    if analysis.model.for_counts:
        return f"{FAMILY_TITLES[analysis.model.family]} counts"
    if analysis.model.has_drift:
        return "FIML, with drift"
    return "FIML" if analysis.methods.engine == "native" else f"FIML by {analysis.methods.engine}"


def _shown_estimate(name: str, row: Row) -> str:
    """At the boundary a correlation is 1 or -1 by construction, so it is left out."""
    is_undefined = name.startswith("r_") and math.isnan(row["se"])
    return number(math.nan if is_undefined else row["est"], like=1)


def _population_grid(analysis: Analysis) -> Grid:
    population = analysis.populations[0].to_dict("index")
    rows = [["", "Estimate", "SE", "95% interval"]]
    for capacity in analysis.model.design.capacities:
        indent = " " if capacity.works else ""
        if capacity.works:
            rows.append([f"{capacity.works}:", "", "", ""])
        for name, title in titles(analysis.model, capacity, analysis.populations[0]).items():
            if name == "career_peak":  # it gets a sentence
                continue
            row = population[name]
            limits = interval(row["ci_lower"], row["ci_upper"], like=1)
            rows.append(
                [indent + title, _shown_estimate(name, row), number(row["se"], like=1), limits]
            )
    return Grid(rows)


def _group_block(analysis: Analysis) -> Block:
    rows = [["Group", "n", "Mean Q", "Var(Q)", "Luck", "r(Q, N)", "Luck's share [95%]", "Reliab."]]
    unit_shares = []
    for group, name in enumerate(analysis.groups):
        population = analysis.populations[group].to_dict("index")
        row = [printable(name, 14), f"{analysis.estimates.group_sizes[group]:,}"]
        for measure in ("mean_q", "var_q", "luck", "r_qn"):
            row.append(
                _shown_estimate(measure, population[measure]) if measure in population else "-"
            )
        share = population["luck_share"]
        row.append(estimate_with_interval(share["est"], share["ci_lower"], share["ci_upper"]))
        row.append(number(analysis.reliabilities[group].overall, like=1))
        rows.append(row)
        if "unit_share" in population:
            unit_shares.append(f"{number(population['unit_share']['est'], like=1)} in {row[0]}")

    remarks = [f"{TITLES['unit_share']} is {joined(unit_shares)}."] if unit_shares else []
    if analysis.model.has_drift:
        remarks.append(MEANINGS[Ingredient.DRIFT])
    return [Grid(rows), " ".join(remarks)]


def _effect_block(analysis: Analysis) -> Block:
    model = analysis.model
    rows = effect_rows(analysis)
    terms = [term for term in model.design.terms if not term.is_years]
    title_of = {effect.label: term.title for term in terms for effect in term.all_effects}
    hidden = _too_many_to_show(terms, Counter(title_of.get(row.raw["rhs"]) for row in rows))
    shown = [row for row in rows if title_of.get(row.raw["rhs"]) not in hidden]
    heading = "Effects (outcome ~ covariate)" if model.is_plain else "Paths and covariances"

    with_years, remarks = _with_year_effects(analysis, shown)
    remarks += _explained_variance(analysis, rows)
    remarks += references(analysis, hidden)
    for term in terms:
        if term.title in hidden:
            n_effects = counted(len(term.all_effects), "effect")
            remarks.append(f"{term.title} has {n_effects}, listed in fit.parameters and --json.")
    words = printable(" ".join(dict.fromkeys(remarks)), limit=2_000)
    return [parameter_grid(heading, shown + with_years), words]


def _with_year_effects(
    analysis: Analysis, shown: list[ShownRow]
) -> tuple[list[ShownRow], list[str]]:
    """Return the person covariates' effects on Q with year effects, if those are off, and remarks.

    Citations grow over the decades even in a fixed window, and that passes for an effect of whatever
    differs between cohorts.
    """
    model = analysis.model
    labels = {effect.label for effect in effects_of(model.design.person_terms)}
    on_q = [row for row in shown if (row.raw["lhs"], row.raw["op"]) == ("Q", "~")]
    titles = {row.full_title for row in on_q if row.raw["rhs"] in labels}
    if model.year_effects.on or not model.year_effects.possible or not titles:
        return [], []
    try:
        other = analysis.with_year_effects
    except QsemError as error:
        return [], [f"The same model with year effects could not be fitted. {error}"]
    if not other.model.year_effects.on:  # the papers fill only one pool of years
        return [], []
    change = other.estimates.aic - analysis.estimates.aic
    heading = f"With year effects (AIC {change:+,.0f})"
    rows = [row for row in effect_rows(other) if row.full_title in titles]
    return [row._replace(title=row.full_title, heading=heading) for row in rows], []


def _explained_variance(analysis: Analysis, rows: list[ShownRow]) -> list[str]:
    if analysis.groups or not rows:
        return []
    explained = {row.raw["lhs"] for row in rows if row.raw["op"] == "~"}
    shares = r_squared(analysis.model, analysis.estimates, 0, adjusted=True)
    parts = [
        f"{number(share, like=1)} of {name}" for name, share in shares.items() if name in explained
    ]
    if not parts:
        return []
    predictors = "covariates" if analysis.model.is_plain else "predictors"
    return [f"The {predictors} explain (adjusted R2) {' and '.join(parts)}."]


def _too_many_to_show(terms: list[Term], n_rows: Counter[str | None]) -> set[str]:
    """Hide the covariates with the most categories, until the rest fits on the screen."""
    with_categories = {term.title for term in terms if len(term.effects) > 1}
    n_shown = sum(count for title, count in n_rows.items() if title is not None)
    hidden = set()
    for title in sorted(with_categories, key=lambda title: (-n_rows[title], title)):
        if n_shown > _MOST_EFFECTS_SHOWN:
            hidden.add(title)
            n_shown -= n_rows[title]
    return hidden


def _reliability_sentence(analysis: Analysis) -> str:
    reliability = analysis.reliabilities[0]
    if analysis.groups or not reliability.is_informative:
        return ""
    subject = "the lasting Q" if analysis.model.has_drift else "the Q scores"
    return (
        f"Reliability of {subject}: {reliability.overall:.3f}; from the papers alone: "
        f"{reliability.from_papers:.3f} ({verdict(reliability.from_papers)})"
    )
