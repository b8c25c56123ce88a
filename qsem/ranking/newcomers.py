"""Ranking people who need not have been fitted: whether their papers match the reference's, and how."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from qsem.data import columns
from qsem.data.careers import Careers, years_of
from qsem.data.cells import is_number_column
from qsem.data.columns import TYPE
from qsem.errors import DataError, listing, quote
from qsem.model.career_time import CURVE_COLUMNS, check_has_years, last_year_of
from qsem.model.terms import Categories, unseen_error
from qsem.notes import Note, NoteKind
from qsem.ranking.forecast import ForecastModel
from qsem.ranking.model.adjustments import BASELINE, DOCUMENT_TYPE, KINDS, columns_of_kind, in_words
from qsem.ranking.model.effects import (
    YEAR,
    CategoryEffects,
    PublicationYearEffects,
    TermEffects,
    varies,
)
from qsem.ranking.model.families import Rounded
from qsem.ranking.model.papers import CountedPapers, paper_columns
from qsem.ranking.model.scoring import Population, RankingModel, unseen_effects
from qsem.ranking.results.table import Context, Ranking, rank_people
from qsem.text import joined

_IN_PRESS = 2  # so many papers may be cited before their year has begun
_FAR_MORE = 10  # times


def rank_newcomers(
    model: RankingModel,
    careers: Careers,
    top: int | None,
    name: str,
    counts_to_date: bool,
    remarks: Sequence[str],
    asked_for: tuple[str, ...] = (),
) -> Ranking:
    """Rank these researchers against the model's population. `name` is what that is called."""
    if isinstance(model, ForecastModel):
        check_has_years(last_year_of(careers) is not None, "A forecast")
    _check_counted_alike(model.population, careers, counts_to_date)
    _check_columns(model, careers)
    last_year = _last_year(model, careers, counts_to_date)
    careers, lacking = _with_columns_of(model, CountedPapers(careers, last_year), counts_to_date)
    papers, without_count = CountedPapers(careers, last_year).of_those_with_a_count()

    reference = f"{name}. {model.population.description}"
    remarks = [Note(f"The reference is {reference}.", NoteKind.METHOD), *remarks]
    context = Context(
        population="the reference population",
        are_everyone=False,
        remarks=(*remarks, *_cautions(model, papers, lacking), *papers.remarks_on_years()),
        without_count=tuple(without_count),
        lacking=tuple(lacking),
        reference=reference,
        asked_for=asked_for,
    )
    return rank_people(model, papers, top, context)


def check_same_download(careers: Careers, fitted: CountedPapers) -> None:
    """Refuse counts to date with far more cited papers after the fit's last year than the fit has."""
    last_year = fitted.last_year
    if last_year is None or (last_year_of(careers) or last_year) <= last_year:
        return
    are_new, are_fitted = (
        (years_of(one) == last_year + 1) & (one.papers["citations"].to_numpy() > 0)
        for one in (careers, fitted.careers)
    )
    if are_new.sum() > _IN_PRESS + _FAR_MORE * are_fitted.mean() * len(are_new):
        raise DataError(
            f"The fit's counts end in {last_year}, but {are_new.sum():,} of these papers are from "
            f"{last_year + 1} and have been cited. So they seem to be from a later download, in which "
            "all papers have gained. Download both at one time."
        )


def _last_year(model: RankingModel, careers: Careers, counts_to_date: bool) -> int | None:
    """Return the last year of the reference and the newcomers together."""
    fitted = model.population.last_year
    if not counts_to_date or fitted is None:
        known = [year for year in (fitted, last_year_of(careers)) if year is not None]
        return max(known, default=None)
    # Counts to date are of one download, after whose last year a paper can only be in press.
    years = years_of(careers)
    is_late = (years > fitted + 1) & careers.papers["impact"].notna().to_numpy()
    if is_late.any():
        row = int(is_late.argmax())
        researcher = careers.papers["researcher"].iloc[row]
        advice = f"It ends in {fitted}. Correct the year"
        raise unseen_error(researcher, f"year {quote(int(years[row]))}", advice)
    return fitted


def _with_columns_of(
    model: RankingModel, papers: CountedPapers, counts_to_date: bool
) -> tuple[Careers, list[str]]:
    """Give the papers the reference's columns, and return too the names of those that they lack.

    A column of types or fields may have another name, as `discipline` for `field`. One that is lacking
    is added empty. But counts to date need their years.
    """
    careers = papers.careers
    available = list(dict.fromkeys([*careers.papers.columns, *careers.researchers.columns]))
    categories = [one for one in model.adjustments.effects if isinstance(one, CategoryEffects)]
    added = {}
    lacking = []
    for effects in categories:
        usable = _columns_of_types(effects, papers) if effects.is_of_papers else available
        name = columns.lookup(effects.title, usable) or _other_name(effects, categories, papers)
        if name is None:
            added[effects.title] = np.nan
            if varies(effects):
                lacking.append(effects.title)
        elif name in careers.papers:
            added[effects.title] = careers.papers[name]  # type: ignore[assignment]

    if YEAR in model.adjusted_for and YEAR not in careers.papers:
        if counts_to_date:
            raise DataError(
                "The reference adjusts for 'year', but these papers have no such column. Add it."
            )
        lacking.append(YEAR)
    return replace(careers, papers=careers.papers.assign(**added)), lacking


def _n_known(effects: CategoryEffects, papers: CountedPapers, name: str) -> int:
    """Return how many of a column's categories have one of these effects."""
    return int((effects.places(papers.items(name).names) >= 0).sum())


def _columns_of_types(effects: CategoryEffects, papers: CountedPapers) -> list[str]:
    """Return the columns that hold document types, by their own look or by the reference's types."""
    names = paper_columns(papers.careers, TYPE)
    known = [name for name in names if _n_known(effects, papers, name)]
    return list(dict.fromkeys([*known, *columns_of_kind(papers, DOCUMENT_TYPE)]))


def _other_name(
    effects: CategoryEffects, categories: list[CategoryEffects], papers: CountedPapers
) -> str | None:
    """Return the papers' likeliest column of the same kind, if the reference has only one."""
    for kind, role in KINDS.items():
        wanted = columns.all_matching(role, [one.title for one in categories])
        names = columns_of_kind(papers, kind)
        if wanted == [effects.title] and names:
            return max(names, key=partial(_n_known, effects, papers))
    return None


def _cautions(model: RankingModel, papers: CountedPapers, lacking: list[str]) -> list[str]:
    """Say what these papers lack of the reference's columns, and what it has not seen of theirs."""
    cautions: list[str] = []
    if lacking:
        statement = (
            f"These papers have no column for {joined(in_words(lacking))}, which the reference is "
            "adjusted for. Adding it would make their scores fairer and more precise."
        )
        cautions.append(Note(statement, NoteKind.CAUTION))

    known = [one.title for one in model.adjustments.effects]
    new_columns = []
    for effects, _ in unseen_effects(model, papers):
        if effects.title not in known:
            new_columns.append(effects.title)
            continue
        assert isinstance(effects, PublicationYearEffects | CategoryEffects)
        values = effects.names if isinstance(effects, CategoryEffects) else effects.years[1:]
        (title,) = in_words([effects.title])
        statement = (
            f"The reference has not seen every {title} of these papers, so scores that rest on such "
            "papers are less certain."
        )
        # The values could give a rival away, so they are only for those who run qsem.
        advice = f"It knows nothing of {listing(f'{title} = {value}' for value in values)}."
        cautions.append(Note(statement, NoteKind.CAUTION, advice=advice))
    if new_columns:
        statement = (
            f"The reference cannot adjust these papers for {joined(in_words(new_columns))}, so only "
            "differences among the candidates are taken out. If all their papers can expect fewer "
            "citations than the reference's, their scores are too low, and if more, too high."
        )
        cautions.append(Note(statement, NoteKind.CAUTION))
    return cautions


def _check_counted_alike(population: Population, careers: Careers, counts_to_date: bool) -> None:
    if population.database and careers.database and population.database != careers.database:
        raise DataError(
            f"The reference is from {population.database} and these papers from {careers.database}, "
            "which counts citations differently. Use one database for both."
        )
    fitted = _counting_time(population.window, bool(population.database) or counts_to_date)
    new = _counting_time(careers.window, bool(careers.database))
    if fitted and new and re.findall(r"\d", fitted) != re.findall(r"\d", new):
        raise DataError(
            f"The reference counts citations as '{fitted}' and these papers as '{new}'. Count "
            "them over the same time."
        )
    if population.window and not new:
        raise DataError(
            f"The reference counts citations as '{population.window}', and nothing says that these "
            f"papers do. If so, name their column {quote(population.window)}. Counts to date would get "
            "too high a score."
        )


def _counting_time(window: str | None, is_to_date: bool) -> str | None:
    """Return for how long citations were counted, if that is known."""
    return window or ("to date" if is_to_date else None)


def _check_columns(model: RankingModel, careers: Careers) -> None:
    """Refuse columns that cannot mean what the reference's of that name do."""
    is_negative = careers.papers["impact"] < 0
    if isinstance(model.family, Rounded) and is_negative.any():
        paper = careers.papers[is_negative].iloc[0]
        raise DataError(
            f"The reference is of citation counts, but a paper of {quote(paper['researcher'])} has the "
            f"impact {paper['impact']:.3g}, which is no ln(count + 1). Measure both in the same way."
        )
    if model.adjustments.mean_baseline is not None and BASELINE in careers.person_data_columns:
        raise DataError(
            f"The reference adjusts for each paper's {BASELINE}, but here that column is from the "
            "table of people. Rename it, and give the papers their baselines."
        )
    for effects in model.adjustments.effects:
        if effects.title in CURVE_COLUMNS:
            has_years = not np.isnan(years_of(careers)).all() or CURVE_COLUMNS[0] in careers.papers
            check_has_years(has_years, "The reference's career curve")
        if isinstance(effects, CategoryEffects):
            _check_codes_read_as_such(effects.title, effects.names, careers)
        if isinstance(effects, TermEffects):
            for column in effects.term.columns:
                if isinstance(column, Categories):
                    _check_codes_read_as_such(column.name, column.levels, careers)


def _check_codes_read_as_such(title: str, levels: Sequence[str], careers: Careers) -> None:
    name = columns.lookup(title, careers.papers.columns)
    has_decimals = any(re.fullmatch(r"-?\d*[.,]\d+", level) for level in levels)
    if name is not None and has_decimals and is_number_column(careers.papers[name]):
        raise DataError(
            f"The reference has {quote(title)} as categories, but here it is read as numbers, among "
            "which 1.1 and 1.10 are one. Name it in qsem.read(..., categories=) or --category."
        )
