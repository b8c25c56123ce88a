"""Adjusting newcomers for what did not vary in their reference: years, document types and fields.

The reference says nothing about such effects, so they come from the newcomers' own papers. Where it is
known to have had one category, the others are measured against that. Otherwise the newcomers' average
paper is taken to be like the reference's, and only the differences among them are taken out.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from qsem.data import columns
from qsem.data.careers import Careers, years_of
from qsem.data.dataset import Dataset
from qsem.model.encodings import MISSING, OTHER, Categories
from qsem.model.terms import Term
from qsem.model.years import learn_years, single_years
from qsem.ranking.adjustments import (
    KINDS,
    MOST_POOLED_LEVELS,
    YEAR,
    commonest_first,
    learned_terms,
    researchers_by_level_in,
    term_of,
)

_PREFIX = "new "


def new_terms(
    unvaried: Mapping[str, str | None], last_known_year: int | None, careers: Careers
) -> dict[str, Term]:
    """Return the terms that these papers need, by their kind. The arguments are a `RankingModel`'s."""
    terms = {}
    if last_known_year is not None and (years_of(careers) > last_known_year).any():
        terms[YEAR] = _term_of_years(Dataset.of(careers))
    for kind, only_category in unvaried.items():
        for name in columns.matching(KINDS[kind], list(careers.papers.columns))[:1]:
            terms[kind] = _term_of_categories(name, only_category, careers)
    return {kind: term for kind, term in terms.items() if term is not None}


def with_columns_renamed(terms: tuple[Term, ...], careers: Careers) -> Careers:
    """Give a column of types or fields the reference's name for it, as `discipline` for `field`."""
    available = list(careers.papers.columns)
    titles = [term.title for term in terms if term.is_pooled]
    copies = {}
    for role in KINDS.values():
        wanted = columns.all_matching(role, titles)
        given = columns.all_matching(role, available)
        if len(wanted) == len(given) == 1 and columns.lookup(wanted[0], available) is None:
            copies[wanted[0]] = careers.papers[given[0]]
    return replace(careers, papers=careers.papers.assign(**copies))


def _term_of_years(dataset: Dataset) -> Term | None:
    """Return the years' term, if a fit of these papers would have year effects."""
    decision, _ = learn_years(dataset, "auto")
    years = single_years(dataset, takes_later=False)
    if not decision.on or years is None:
        return None
    return learned_terms(dataset, [years], _PREFIX)[0]


def _term_of_categories(name: str, only_category: str | None, careers: Careers) -> Term | None:
    commonest = commonest_first(researchers_by_level_in(name, careers))
    levels = pd.Series([level for level in commonest if level != MISSING][:MOST_POOLED_LEVELS])
    if only_category is None:
        if len(levels) < 2:
            return None
        column = Categories(name, (OTHER, *levels), is_pooled=True)
        return learned_terms(Dataset.of(careers), [column], _PREFIX)[0]

    known = Categories(name, (OTHER, only_category), is_pooled=True)
    others = levels[known.codes(levels, np.ones(len(levels), dtype=bool)) == 0]
    if others.empty:
        return None
    return term_of(replace(known, levels=(OTHER, *others)), _PREFIX)
