"""Adjusting newcomers for what did not vary in their reference: years, document types and fields.

The reference says nothing about such effects, so they come from the newcomers' own papers. Where it is
known to have had one category, the others are measured against that. Otherwise the newcomers' average
paper is taken to be like the reference's, and only the differences among them are taken out.
"""

from collections.abc import Mapping
from dataclasses import replace

from qsem.data import columns
from qsem.data.careers import Careers, years_of
from qsem.data.dataset import Dataset
from qsem.data.labels import spelling_key
from qsem.model.encodings import MISSING
from qsem.model.terms import Term
from qsem.model.years import are_recent_papers_behind, single_years
from qsem.ranking.adjustments import (
    KINDS,
    YEAR,
    commonest_first,
    learned_terms,
    pooled_categories,
    researchers_by_level_in,
    term_of,
)

_PREFIX = "new "


def new_terms(
    unvaried: Mapping[str, str | None], last_known_year: int | None, careers: Careers
) -> dict[str, list[Term]]:
    """Return the terms that these papers need, by their kind. The arguments are a `RankingModel`'s."""
    terms = {}
    if last_known_year is not None and (years_of(careers) > last_known_year).any():
        terms[YEAR] = _terms_of_years(Dataset.of(careers))
    for kind, only_category in unvaried.items():
        names = columns.all_matching(KINDS[kind], list(careers.papers.columns))
        terms[kind] = _terms_of_categories(names, only_category, careers)
    return {kind: of_kind for kind, of_kind in terms.items() if of_kind}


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


def _terms_of_years(dataset: Dataset) -> list[Term]:
    years = single_years(dataset, takes_later=False)
    if years is None or not are_recent_papers_behind(dataset):
        return []
    return learned_terms(dataset, [years], _PREFIX)


def _terms_of_categories(
    names: list[str], only_category: str | None, careers: Careers
) -> list[Term]:
    """Return a term for each column that varies, or that departs from the reference's category."""
    levels_of = {name: _known_levels(name, careers) for name in names}
    terms = []
    if only_category is not None and names:
        wanted = spelling_key(only_category)
        with_it = [name for name in names if wanted in map(spelling_key, levels_of[name])]
        name = (with_it or names)[0]
        others = [level for level in levels_of.pop(name) if spelling_key(level) != wanted]
        if others:
            terms.append(term_of(pooled_categories(name, others), _PREFIX))

    varying = [
        pooled_categories(name, levels) for name, levels in levels_of.items() if len(levels) > 1
    ]
    return terms + learned_terms(Dataset.of(careers), varying, _PREFIX)


def _known_levels(name: str, careers: Careers) -> list[str]:
    commonest = commonest_first(researchers_by_level_in(name, careers))
    return [level for level in commonest if level != MISSING]
