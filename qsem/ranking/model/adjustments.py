"""What a ranking adjusts each paper for: year, type and field, the fit's terms, and named columns.

A paper's baseline is the world's mean impact for its field and year, and takes the place of both.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data import columns
from qsem.data.careers import Careers
from qsem.data.columns import FIELD, PERHAPS_FIELD, TEAM_SIZE, TYPE, UNIT, ColumnRole
from qsem.data.dataset import PAPERS, Dataset
from qsem.data.options import as_names
from qsem.errors import ModelError, listing, quote
from qsem.model import learning
from qsem.model.terms import Numbers, Term
from qsem.model.variables import resolve
from qsem.ranking.model.effects import (
    YEAR,
    CategoryEffects,
    Effects,
    PublicationYearEffects,
    TermEffects,
    varies,
)
from qsem.ranking.model.papers import CountedPapers, paper_columns
from qsem.results.analysis import Analysis
from qsem.results.predictions import adjustments as terms_of_fit

AUTO = "auto"
DOCUMENT_TYPE = "document type"
KINDS = {DOCUMENT_TYPE: TYPE, "field": FIELD}  # of the categories that "auto" stands for
NOT_FOUND = "for which no column was found"

_CATEGORY_ROLES = (TYPE, FIELD, PERHAPS_FIELD, UNIT)  # even if they are numbered
_OUTCOMES = {PAPERS: ("impact",)}
_TYPE_OF_DOCUMENT = re.compile(
    r"article|paper|book|chapter|conference|proceeding|preprint|letter|journal|thesis|dissertation"
    r"|\b(reviews?|reports?|notes?)\b",
    re.IGNORECASE,
)

BASELINE = "baseline"
_LIKE_A_FIELD = re.compile(f"{BASELINE}$|department|dept", re.IGNORECASE)

_HIGHEST_BASELINE = 10.0  # which would be 22,000 citations for the typical paper
_MOST_UNDATED = 5  # papers that may have the mean baseline, if their author has no others


@dataclass(frozen=True)
class Adjustments:
    """All that bears on a paper's multiple m."""

    effects: tuple[Effects, ...]
    mean_baseline: float | None  # None if no baselines are used
    left_out: dict[str, str] = field(hash=False)  # why each column or kind is not adjusted for
    # The kinds, such as field, that the fitted papers lack. Newcomers' own papers adjust for them.
    open_kinds: tuple[str, ...]

    @property
    def titles(self) -> list[str]:
        """The names of the columns that are adjusted for."""
        # A column whose one category was seen varies once newcomers bring a second.
        all_titles = [one.title for one in self.effects]
        titles = [
            one.title for one in self.effects if varies(one) or all_titles.count(one.title) > 1
        ]
        if self.mean_baseline is not None:
            titles.insert(0, BASELINE)
        return list(dict.fromkeys(titles))

    @property
    def allow_for_fields(self) -> bool:
        """Whether any column stands for the papers' fields, even if they all have the same."""
        titles = [one.title for one in self.effects] + self.titles
        has_fields = any(columns.matching(role, titles) for role in (FIELD, PERHAPS_FIELD))
        return has_fields or any(map(_LIKE_A_FIELD.match, titles))

    def without(self, title: str) -> "Adjustments":
        """Return the adjustments for all but this column."""
        return replace(self, effects=tuple(one for one in self.effects if one.title != title))


def in_words(names: Iterable[str]) -> list[str]:
    """Return what readers would call these columns, such as "document type" for work_type."""
    words = []
    for name in names:
        if columns.matching(TYPE, [name]):
            words.append(DOCUMENT_TYPE)
        elif columns.matching(TEAM_SIZE, [name]):
            words.append("team size")
        else:
            word = name.replace("_", " ")
            words.append(word.lower() if word.istitle() else word)
    return list(dict.fromkeys(words))


def named_columns(dataset: Dataset, adjust: object) -> tuple[str, ...]:
    """Return the columns that adjust= names, as the data spell them, after any "auto"."""
    names = as_names(adjust)
    if adjust is None or not all(names):
        raise ModelError("adjust must be 'auto', a list of columns, or () for none.")
    named = resolve(dataset, [name for name in names if name != AUTO], "ranking's adjustment")
    return (AUTO, *named) if AUTO in names else named


def recognised_columns(dataset: Dataset) -> list[str]:
    """Return the columns that a ranking may use without being asked."""
    names = list(map(str, dataset.variables()))
    roles = (*_CATEGORY_ROLES, TEAM_SIZE)
    return [BASELINE, *(name for role in roles for name in columns.all_matching(role, names))]


def columns_of_kind(papers: CountedPapers, kind: str) -> list[str]:
    """Return the columns of fields, or those of document types. A person's type is none of them."""
    careers = papers.careers
    if kind != DOCUMENT_TYPE:
        return _matching(careers, KINDS[kind])
    return [
        name
        for name in paper_columns(careers, TYPE)
        if columns.key(name) != "type"
        or papers.varies_within_careers(name)
        or any(map(_TYPE_OF_DOCUMENT.search, papers.items(name).names))
    ]


def further_columns(papers: CountedPapers, adjustments: Adjustments) -> list[str]:
    """Return the other columns that a ranking could reasonably be adjusted for."""
    careers = papers.careers
    names = columns_of_kind(papers, DOCUMENT_TYPE)
    if BASELINE not in adjustments.titles:
        names += _matching(careers, FIELD) or _matching(careers, PERHAPS_FIELD)
    names += _matching(careers, UNIT) + paper_columns(careers, TEAM_SIZE)
    return [name for name in names if name not in adjustments.titles]


def adjustments_of(
    analysis: Analysis,
    papers: CountedPapers,
    asked_for: Sequence[str],
    converts_baselines: bool,
    fewest_researchers: int = 1,
) -> Adjustments:
    """Return the effects of the fit's own terms, and of the columns that were asked for.

    A category or year gets an effect only if `fewest_researchers` have it. Unless the family
    `converts_baselines`, they get a slope like any number.
    """
    if YEAR in asked_for and analysis.model.specification.year_effects is False:
        raise ModelError(
            "adjust= names the year, but year effects are turned off. Drop one of them."
        )
    terms = terms_of_fit(analysis)
    kept_terms = [term for term in terms if len(term.columns) > 1 or not term.is_dummies]
    categories = [term.title for term in terms if term not in kept_terms and not term.is_years]
    names = [*categories, *_without_auto(papers, asked_for)]
    if BASELINE not in names and (asked_for or any(term.is_years for term in terms)):
        names.insert(0, YEAR)
    kept_titles = [term.title for term in kept_terms]
    new_names = [name for name in dict.fromkeys(names) if name not in kept_titles]

    mean = None
    if BASELINE in new_names and converts_baselines:
        mean = mean_baseline(papers)
        new_names.remove(BASELINE)

    effects: list[Effects] = []
    left_out: dict[str, str] = {}
    for name in new_names:
        if name == YEAR:
            found = _year_effects(analysis, papers, fewest_researchers)
        else:
            found = _column_effects(papers, name, name in categories, fewest_researchers)
        if isinstance(found, str):
            left_out[name] = found
        else:
            effects.append(found)
    effects += map(TermEffects, kept_terms)

    adjustments = Adjustments(tuple(effects), mean, left_out, open_kinds=())
    if YEAR in left_out and analysis.model.specification.year_effects is not False:
        adjustments = replace(adjustments, open_kinds=(YEAR,))
    if not asked_for:
        return adjustments
    return _with_lacking_kinds(adjustments, papers, AUTO in asked_for)


def _with_lacking_kinds(
    adjustments: Adjustments, papers: CountedPapers, is_auto: bool
) -> Adjustments:
    """Say which of baseline, type and field have no effects. Under "auto", newcomers may add them."""
    left_out = dict(adjustments.left_out)
    open_kinds = list(adjustments.open_kinds)
    titles = {one.title for one in adjustments.effects}
    uses_baselines = BASELINE in adjustments.titles
    if is_auto and BASELINE in papers.careers.papers and not uses_baselines:
        left_out[BASELINE] = "which describes people and not papers"
    for kind in [DOCUMENT_TYPE] if uses_baselines else KINDS:
        names = columns_of_kind(papers, kind)
        if titles.intersection(names):
            continue
        if is_auto:
            open_kinds.append(kind)
        if names:
            left_out.setdefault(names[0], "which was not asked for")
        else:
            left_out[kind] = NOT_FOUND
    return replace(adjustments, left_out=left_out, open_kinds=tuple(open_kinds))


def _without_auto(papers: CountedPapers, asked_for: Sequence[str]) -> list[str]:
    """Replace "auto" by the columns that it stands for."""
    named = [name for name in asked_for if name != AUTO]
    if AUTO not in asked_for:
        return named
    types = columns_of_kind(papers, DOCUMENT_TYPE)
    if BASELINE not in named and not _has_baselines(papers):
        return [*types, *columns_of_kind(papers, "field"), *named]
    # Baselines that stay the same along every career cannot stand for the years.
    if not papers.varies_within_careers(BASELINE):
        return [YEAR, BASELINE, *types, *named]
    return [BASELINE, *types, *named]


def _has_baselines(papers: CountedPapers) -> bool:
    """A column with one value a person is a baseline only if their field and year explain it."""
    careers = papers.careers
    if BASELINE not in careers.papers or BASELINE in careers.person_data_columns:
        return False
    if papers.varies_within_careers(BASELINE):
        return True
    table = pd.DataFrame({name: papers.items(name).codes[0] for name in _matching(careers, FIELD)})
    table[YEAR] = papers.years
    n_cells = len(table.drop_duplicates())
    table[BASELINE] = papers.values(BASELINE).to_numpy()
    return len(table.dropna(subset=BASELINE).drop_duplicates()) <= n_cells


def _matching(careers: Careers, role: ColumnRole) -> list[str]:
    names = dict.fromkeys(map(str, [*careers.researchers.columns, *careers.papers.columns]))
    return columns.all_matching(role, list(names))


def _year_effects(
    analysis: Analysis, papers: CountedPapers, fewest_researchers: int
) -> Effects | str:
    """Return the effects of the years, or else the reason why there are none."""
    if analysis.model.specification.year_effects is False:
        return "as year effects were turned off"
    if not papers.is_dated.any():
        return NOT_FOUND
    return PublicationYearEffects.of(papers, fewest_researchers) or "which too few researchers have"


def _column_effects(
    papers: CountedPapers, name: str, is_categorical: bool, fewest_researchers: int
) -> Effects | str:
    """Return the effects of a column, or else the reason why it has none."""
    values = papers.values(name)
    if values.isna().all():
        return "which is empty"
    if not is_categorical and not any(columns.matching(role, [name]) for role in _CATEGORY_ROLES):
        if values.dropna().eq(values.dropna().iloc[0]).all():
            return "which is the same for all papers"
        term = _term_of_numbers(Dataset.of(papers.careers), name)
        if term is not None:
            return TermEffects(term)

    is_type = name in columns_of_kind(papers, DOCUMENT_TYPE)
    is_always_used = is_type or is_categorical or columns.matching(FIELD, [name])
    if papers.items(name).n_researchers.max() < 2 and not is_always_used:
        return "since no two researchers have the same one"
    effects = CategoryEffects.of(papers, name, fewest_researchers, is_of_papers=is_type)
    return effects or "since too few researchers have the same one"


def _term_of_numbers(dataset: Dataset, name: str) -> Term | None:
    """Return the centred term of a column, if it holds numbers."""
    (encoding,) = learning.learn_encodings(dataset, [(PAPERS, name)], _OUTCOMES).values()
    if not isinstance(encoding, Numbers):
        return None
    encoding = replace(encoding, is_logarithmic=bool(columns.matching(TEAM_SIZE, [name])))
    term = learning.term_of([(encoding, None)])
    term = replace(term, effects=(replace(term.effects[0], name=name),))
    return learning.centred(
        term, learning.tally_terms(dataset, {name: (PAPERS, term)}, _OUTCOMES)[name]
    )


def mean_baseline(papers: CountedPapers) -> float:
    """Return the mean of the baselines that are known."""
    baselines = _given_baselines(papers)
    is_known = ~np.isnan(baselines)
    known = baselines[is_known]
    if (known == known.round()).all():
        raise _no_baselines("has no numbers with decimals")
    return float(np.average(known, weights=papers.shares[is_known]))


def baselines_of(papers: CountedPapers, mean: float) -> Floats:
    """Return each paper's baseline. A paper without one gets the mean of its author's others.

    Only an author of a few undated papers may have none, and gets the `mean` of all.
    """
    baselines = _given_baselines(papers)
    is_known = ~np.isnan(baselines)
    n_papers, n_dated, n_known, sums = (
        np.bincount(papers.owners, weights, papers.n_researchers)
        for weights in (None, papers.is_dated, is_known, np.nan_to_num(baselines))
    )
    may_have_none = (n_dated == 0) & (n_papers <= _MOST_UNDATED) & ("year" in papers.careers.papers)
    without_any = papers.careers.researchers.index[(n_known == 0) & (n_papers > 0) & ~may_have_none]
    if len(without_any):
        raise ModelError(
            f"No paper of {listing(without_any, 10)} has a baseline, though those of others do, so a "
            "ranking would be biased by field. Fetch everyone with baselines, or fill in the column "
            f"{BASELINE}. To rank without baselines, remove that column, or name the adjustments, as "
            "in adjust=['year', 'field'] (--adjust)."
        )
    means = np.where(n_known > 0, sums / np.maximum(n_known, 1), mean)
    return np.where(is_known, baselines, means[papers.owners])


def _given_baselines(papers: CountedPapers) -> Floats:
    values = papers.values(BASELINE)
    try:
        baselines = Numbers(BASELINE).numbers(values)
    except ModelError:
        raise _no_baselines("holds other things than numbers") from None
    is_impossible = (baselines < 0) | (baselines > _HIGHEST_BASELINE)
    if is_impossible.any():
        row = int(is_impossible.argmax())
        raise _no_baselines(f"is {baselines[row]:g} for a paper of {quote(values.index[row])}")
    return baselines


def _no_baselines(problem: str) -> ModelError:
    return ModelError(
        f"A ranking takes the column {BASELINE} for the world's mean of ln(citations + 1) in a paper's "
        f"field and year, but it {problem}. If it is something else, rename it."
    )
