"""What is usual for a paper, given its year, type, field and the like.

A ranking model adds up their effects on ln(citations + 1). But they multiply a rate of citations, and
near 0 that is not the same: the sum for a new paper in a little-cited field can be negative, so that an
uncited one would seem above the usual. So each effect is read as a multiple of the typical rate, and a
correction takes the sum to where the product of those multiples leads.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from qsem.arrays import Floats
from qsem.data.careers import Careers
from qsem.model.design import effects_of, paper_covariates
from qsem.model.encodings import Categories
from qsem.model.terms import Term
from qsem.ranking.baselines import BASELINE, offsets

_LEAST_IMPACT = 0.01


def effects_by_column(
    terms: tuple[Term, ...], coefficients: Floats, careers: Careers
) -> dict[str, Floats]:
    """Return what each column adds to each paper with a count, by its title. Other papers get 0."""
    has_count = careers.papers["impact"].notna().to_numpy()
    effects: dict[str, Floats] = {}
    for term, slopes in zip(terms, _slopes_by_term(terms, coefficients), strict=True):
        covariates = paper_covariates((term,), careers, np.flatnonzero(has_count))
        if covariates is not None:
            of_column = effects.setdefault(term.title, np.zeros(len(has_count)))
            of_column[has_count] += covariates.times(slopes)
    subtracted = offsets(terms, careers)
    if subtracted is not None:
        effects[BASELINE] = subtracted * has_count
    return effects


def centres_by_column(terms: tuple[Term, ...], coefficients: Floats) -> dict[str, float]:
    """Return how much its terms' centres take off the effects of each column."""
    centres: dict[str, float] = {}
    for term, slopes in zip(terms, _slopes_by_term(terms, coefficients), strict=True):
        of_term = float(slopes @ [effect.centre for effect in term.all_effects])
        centres[term.title] = centres.get(term.title, 0.0) + of_term
    return centres


def corrections_of(
    terms: tuple[Term, ...], effects: Mapping[str, Floats], typical: float
) -> Floats | float:
    """Return what to add to each paper's sum of effects, which go by title and have means of 0."""
    by_source: dict[str, Floats] = {}
    for title, source in _sources(terms).items():
        by_source[source] = by_source.get(source, 0.0) + effects.get(title, np.zeros(1))

    typical_rate = np.expm1(max(typical, _LEAST_IMPACT))
    rates = typical_rate
    for effect in by_source.values():
        rates = rates * np.expm1(np.maximum(typical + effect, _LEAST_IMPACT)) / typical_rate
    return np.log1p(rates) - typical - sum(by_source.values())


def _sources(terms: tuple[Term, ...]) -> dict[str, str]:
    """Return by title the multiple that a term is part of: of years, baselines, fields or the rest.

    Terms may mean nothing apart, as a number and its square, or a field and its subfields.
    """
    in_products = {
        column.name for term in terms if len(term.columns) > 1 for column in term.columns
    }
    sources = {}
    for term in terms:
        if not term.columns:  # the constant, which is no effect
            continue
        column = term.columns[0]
        if column.name in in_products:
            sources[term.title] = "the rest"
        elif term.is_years or term.title == BASELINE:
            sources[term.title] = term.title
        elif isinstance(column, Categories) and column.fills_gaps:
            sources[term.title] = "fields"
        else:
            sources[term.title] = "the rest"
    return sources


def corrected(terms: tuple[Term, ...], coefficients: Floats, careers: Careers) -> Careers:
    """Return the careers with the corrections of these centred terms taken off their impact."""
    effects = effects_by_column(terms, coefficients, careers)
    return less(corrections_of(terms, effects, coefficients[0]), careers)


def less(corrections: Floats | float, careers: Careers) -> Careers:
    """Return the careers with these corrections, (papers,), taken off their impact."""
    return replace(
        careers, papers=careers.papers.assign(impact=careers.papers["impact"] - corrections)
    )


def _slopes_by_term(terms: tuple[Term, ...], coefficients: Floats) -> list[Floats]:
    """Split the last coefficients, which are those of the terms' effects."""
    slopes = coefficients[len(coefficients) - len(effects_of(terms)) :]
    ends = np.cumsum([len(term.all_effects) for term in terms], dtype=int)
    return np.split(slopes, ends)[:-1]
