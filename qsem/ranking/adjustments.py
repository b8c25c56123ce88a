"""What a ranking adjusts each paper for: the fit's own terms, and year, type and field."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from qsem.data import columns
from qsem.data.careers import Careers
from qsem.data.columns import FIELD, PERHAPS_FIELD, TEAM_SIZE, TYPE, UNIT
from qsem.data.dataset import PAPERS, Dataset
from qsem.data.labels import tidy_text
from qsem.data.opening import with_columns
from qsem.data.options import as_names
from qsem.errors import ModelError
from qsem.model import learning
from qsem.model.career_time import latest_year
from qsem.model.encodings import MISSING, OTHER, Categories, Encoding, Numbers, factorize_lists
from qsem.model.specification import LOGNORMAL
from qsem.model.terms import Term
from qsem.model.variables import paper_values, resolve
from qsem.model.years import single_years
from qsem.ranking.baselines import BASELINE, baseline_term
from qsem.results.analysis import Analysis
from qsem.results.companion import adjustments

AUTO = "auto"
YEAR = "year"
MOST_POOLED_LEVELS = 500
KINDS = {"document type": TYPE, "field": FIELD}  # of the categories that "auto" stands for

NOT_FOUND = "for which no column was found"
_OUTCOMES = {PAPERS: ("impact",)}


@dataclass(frozen=True)
class Adjustments:
    """The terms of a ranking model, and the data set that has their columns."""

    dataset: Dataset
    terms: tuple[Term, ...]
    years_are_in_doubt: bool  # then their term stays only if the years differ
    left_out: tuple[str, ...]  # what could not be adjusted for, each with a comma and the reason

    def without_years(self) -> "Adjustments":
        """Return the adjustments for years that have turned out not to differ."""
        terms = tuple(term for term in self.terms if not (term.is_years and term.is_pooled))
        left_out = ("year, since citations do not clearly differ by year", *self.left_out)
        return Adjustments(self.dataset, terms, False, left_out)


def columns_to_adjust(dataset: Dataset, adjust: object) -> tuple[str, ...]:
    """Return the columns that adjust= names, with "auto" replaced by those that it stands for."""
    names = as_names(adjust)
    if adjust is None or not all(names):
        raise ModelError("adjust must be 'auto', a list of columns, or () for none.")
    given = resolve(dataset, [name for name in names if name != AUTO], "ranking's adjustment")
    if AUTO not in names:
        return given
    if BASELINE in dataset.variables():
        return tuple(dict.fromkeys([BASELINE, *_matching(dataset, TYPE), *given]))
    return tuple(dict.fromkeys([YEAR, *_matching(dataset, TYPE, FIELD), *given]))


def further_columns(dataset: Dataset) -> list[str]:
    """Return all columns that a ranking could reasonably be adjusted for."""
    if BASELINE in dataset.variables():
        return _matching(dataset, TYPE, UNIT, TEAM_SIZE)
    fields = _matching(dataset, FIELD) or _matching(dataset, PERHAPS_FIELD)
    return [*_matching(dataset, TYPE), *fields, *_matching(dataset, UNIT, TEAM_SIZE)]


def unvaried_kinds(dataset: Dataset, names: Sequence[str]) -> dict[str, str | None]:
    """Return the kinds in which these papers do not vary, each with its one category if that is known.

    There are none unless the `names` include all that "auto" stands for.
    """
    if not names or not set(columns_to_adjust(dataset, AUTO)) <= set(names):
        return {}
    unvaried = {}
    for kind, role in KINDS.items():
        if role == FIELD and BASELINE in names:
            continue
        levels = [list(researchers_by_level(dataset, name)) for name in _matching(dataset, role)]
        if all(len(of_column) < 2 for of_column in levels):
            categories = [level for of_column in levels for level in of_column if level != MISSING]
            unvaried[kind] = categories[0] if categories else None
    return unvaried


def last_known_year(analysis: Analysis, names: Sequence[str]) -> int | None:
    """Return the year after which newcomers' papers need year effects of their own, if any do."""
    model = analysis.model
    if YEAR not in names or model.year_effects.on or model.specification.year_effects is False:
        return None
    return latest_year(analysis.dataset) if analysis.dataset.has_years() else 0


def adjustments_of(analysis: Analysis, names: Sequence[str], family: str) -> Adjustments:
    """Return the fit's own terms, and a term for each of these columns.

    Without any column, the fit's terms stay as they are. Otherwise all categories are pooled.
    """
    fitted_terms = adjustments(analysis)
    if not names:
        return Adjustments(analysis.dataset, fitted_terms, False, ())

    dataset = with_columns(analysis.dataset, names)
    kept_terms = [term for term in fitted_terms if not _is_one_column_of_categories(term)]
    kept_titles = {term.title for term in kept_terms}
    encodings: dict[str, Encoding | None] = {}
    for term in filter(_is_one_column_of_categories, fitted_terms):
        if not term.is_years:
            encodings[term.title] = _learned_categories(dataset, term.title)
    has_baselines = BASELINE in names
    if has_baselines and BASELINE not in kept_titles:
        subtracted = baseline_term(dataset)
        # A mean of ln(citations + 1) is not on the scale of a count's rate, so there it gets a slope.
        if family == LOGNORMAL:
            kept_terms.insert(0, subtracted)
            kept_titles.add(BASELINE)
    for name in names:
        if name != YEAR and name not in encodings and name not in kept_titles:
            encodings[name] = _encoding_of(dataset, name)

    left_out = []
    year_effects = analysis.model.year_effects
    reason = _reason_against_years(analysis)
    wants_years = YEAR in names or not has_baselines
    if wants_years and reason is None:
        encodings = {YEAR: single_years(dataset, takes_later=not year_effects.on), **encodings}
        if encodings[YEAR] is None:
            left_out.append("year, since the papers are all of one year")
    elif wants_years:
        left_out.append(f"year, {reason}")
    left_out += _left_out(dataset, encodings, kept_titles)

    new_terms = learned_terms(dataset, [part for part in encodings.values() if part is not None])
    years_are_in_doubt = any(term.is_years for term in new_terms) and not year_effects.on
    return Adjustments(dataset, (*new_terms, *kept_terms), years_are_in_doubt, tuple(left_out))


def _matching(dataset: Dataset, *roles: columns.ColumnRole) -> list[str]:
    names = list(map(str, dataset.variables()))
    return [name for role in roles for name in columns.all_matching(role, names)]


def _is_one_column_of_categories(term: Term) -> bool:
    return len(term.columns) == 1 and term.is_dummies


def _reason_against_years(analysis: Analysis) -> str | None:
    if analysis.model.specification.year_effects is False:
        return "as year effects were turned off"
    if not analysis.dataset.has_years():
        return NOT_FOUND
    return None


def _left_out(
    dataset: Dataset, encodings: dict[str, Encoding | None], kept_titles: set[str]
) -> list[str]:
    """Say which of type and field are not adjusted for, and which other columns cannot be."""
    left_out = []
    for name in [name for name, encoding in encodings.items() if encoding is None and name != YEAR]:
        levels = researchers_by_level(dataset, name)
        if len(levels) > 1:
            left_out.append(f"{name}, since no two researchers have the same one")
        elif MISSING in levels:
            left_out.append(f"{name}, which is empty")
    for kind, role in KINDS.items():
        names = _matching(dataset, role)
        if role == FIELD and BASELINE in {*encodings, *kept_titles}:
            continue
        if not names:
            left_out.append(f"{kind}, {NOT_FOUND}")
        elif not any(name in encodings or name in kept_titles for name in names):
            left_out.append(f"{names[0]}, which was not asked for")
    return left_out


def _encoding_of(dataset: Dataset, name: str) -> Encoding | None:
    """Return how a column is adjusted for, or None if it has nothing to adjust for."""
    if any(columns.matching(role, [name]) for role in (TYPE, FIELD, PERHAPS_FIELD, UNIT)):
        return _learned_categories(dataset, name)  # even if they are numbered
    if len(researchers_by_level(dataset, name)) < 2:
        return None
    (encoding,) = learning.learn_encodings(dataset, [(PAPERS, name)], _OUTCOMES).values()
    if not isinstance(encoding, Numbers):
        return _learned_categories(dataset, name)
    return replace(encoding, is_logarithmic=bool(columns.matching(TEAM_SIZE, [name])))


def _learned_categories(dataset: Dataset, name: str) -> Categories | None:
    """Return the commonest categories, unless there is only one or they only name the people."""
    n_researchers = researchers_by_level(dataset, name)
    if len(n_researchers) < 2:
        return None
    if max(n_researchers.values()) < 2 and not columns.matching(FIELD, [name]):
        return None
    return pooled_categories(name, commonest_first(n_researchers))


def pooled_categories(name: str, commonest: Sequence[str]) -> Categories:
    """Return the encoding of a column, whose categories are given from the commonest down."""
    levels = sorted(commonest[:MOST_POOLED_LEVELS])
    return Categories(name, (OTHER, *levels), is_pooled=True, fills_gaps=_stays_with_author(name))


def _stays_with_author(name: str) -> bool:
    """Return whether a paper is probably in the category of its author's others, as with a field."""
    return any(columns.matching(role, [name]) for role in (FIELD, PERHAPS_FIELD, UNIT))


def commonest_first(n_researchers: dict[str, int]) -> list[str]:
    """Return the categories by their number of researchers, and then by name."""
    return sorted(n_researchers, key=lambda level: (-n_researchers[level], level))


def researchers_by_level(dataset: Dataset, name: str) -> dict[str, int]:
    """Return how many of all researchers have a paper with a count in each category of a column."""
    return dataset.chunks.total(partial(researchers_by_level_in, name))


def researchers_by_level_in(name: str, careers: Careers) -> dict[str, int]:
    """Return the same as `researchers_by_level`, for these careers alone."""
    has_count = careers.papers["impact"].notna().to_numpy()
    values = paper_values(careers, PAPERS, name)
    codes, distinct = factorize_lists(values, fills_gaps=_stays_with_author(name))
    levels = [MISSING, *tidy_text(pd.Series(distinct))]
    pairs = pd.unique((careers.owners * len(levels) + codes + 1)[has_count])
    counts: dict[str, int] = {}
    count_of_code = np.bincount(pairs % len(levels), minlength=len(levels))
    for level, count in zip(levels, count_of_code, strict=True):
        if count:
            counts[level] = counts.get(level, 0) + int(count)
    return counts


def term_of(encoding: Encoding, prefix: str = "") -> Term:
    """Return a column's term, with names for its effects that no term of a fit can have."""
    term = learning.term_of([(encoding, None)])
    effects = [replace(effect, name=f"({prefix}{effect.label})") for effect in term.effects]
    return replace(term, effects=tuple(effects))


def learned_terms(dataset: Dataset, encodings: Sequence[Encoding], prefix: str = "") -> list[Term]:
    """Return a centred term for each encoding."""
    terms = {encoding.name: (PAPERS, term_of(encoding, prefix)) for encoding in encodings}
    tallies = learning.tally_terms(dataset, terms, _OUTCOMES)
    learned = []
    for name, (_, term) in terms.items():
        term = learning.centred(term, tallies[name])
        if term.gap_effect is not None:
            term = replace(term, gap_effect=replace(term.gap_effect, name=f"({name} is missing)"))
        learned.append(term)
    return learned
