"""The ranking model: the posterior of a fit's companion, which ranks its members or newcomers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from qsem.arrays import Floats
from qsem.data import columns
from qsem.data.careers import Careers, years_of
from qsem.data.numbers import is_number_column
from qsem.errors import DataError, listing, quote
from qsem.model.career_time import CURVE_COLUMNS, check_has_years
from qsem.model.encodings import Categories, YearPools
from qsem.model.terms import Term
from qsem.ranking.adjustments import NOT_FOUND, YEAR
from qsem.ranking.career_summaries import (
    CareerSummaries,
    CountEstimates,
    at_each_node,
    career_summaries,
    mean_by_researcher,
)
from qsem.ranking.grid import Grid
from qsem.ranking.new_columns import new_terms, with_columns_renamed
from qsem.ranking.posterior import JointPosterior
from qsem.ranking.sharing import sharing_of
from qsem.ranking.stretching import stretch_of
from qsem.ranking.table import Basis, Context, Outlook, Ranking, checked_top, ranking_of
from qsem.ranking.unseen import Unseen, extended_grid, unseen_of, with_doubt_about_gaps
from qsem.ranking.usual import centres_by_column, corrections_of, effects_by_column, less
from qsem.text import joined
from qsem.threads import one_thread


@dataclass(frozen=True, eq=False)
class RankingModel:
    """It adjusts each paper by its terms, and knows of the person only their productivity."""

    terms: tuple[Term, ...]
    mean_log_n: float | None  # None if everyone had the same number of papers
    count_estimates: CountEstimates | None  # None for the log-normal family
    grid: Grid
    data: str  # what it was fitted to, in words
    is_simulated: bool
    window: str | None
    database: str | None
    var_log_n: float = 0.0
    pooled_ratios: dict[str, float] = field(default_factory=dict)  # by term: Var(effects) / luck
    left_out: tuple[str, ...] = ()  # as in `Adjustments`
    is_stretched: bool = False  # see `qsem.ranking.usual` and `qsem.ranking.stretching`
    mean_effects: dict[str, float] = field(default_factory=dict)  # by term, without its centres
    # These two say what newcomers may need terms of their own for. See `qsem.ranking.new_columns`.
    unvaried: dict[str, str | None] = field(default_factory=dict)
    last_known_year: int | None = None

    @property
    def adjusted_for(self) -> list[str]:
        """The names of the terms."""
        return list(dict.fromkeys(term.title for term in self.terms if term.columns))

    def posterior(self, careers: Careers) -> JointPosterior:
        """Return the joint posterior of these researchers' Q."""
        return self._posterior(careers, self._unseen(careers))[0]

    def _unseen(self, careers: Careers) -> Unseen:
        of_new_columns = new_terms(self.unvaried, self.last_known_year, careers)
        return unseen_of(self.terms, self.pooled_ratios, self.grid, careers, of_new_columns)

    @one_thread()
    def _posterior(self, careers: Careers, unseen: Unseen) -> tuple[JointPosterior, Floats]:
        """Return too what its year, type, field and the like add to each paper with a count."""
        grid = self.grid
        if unseen.terms:
            grid = extended_grid(grid, self._doubted_summaries(unseen, careers), unseen)
        coefficients = grid.mean_coefficients
        terms = self.terms + unseen.terms
        by_column = effects_by_column(terms, coefficients, careers)
        effects = sum(by_column.values(), np.zeros(len(careers.papers)))

        if self.is_stretched:
            corrections = corrections_of(terms, self._centred(by_column), coefficients[0])
            effects += corrections
            summaries = self._doubted_summaries(unseen, less(corrections, careers))
            usual = coefficients[0] + mean_by_researcher(effects, careers)
            stretch = stretch_of(summaries[grid.weights.argmax()], coefficients, usual)
            summaries = at_each_node(stretch.applied, summaries)
        else:
            summaries = self._doubted_summaries(unseen, careers)
        summaries = self._with_course(summaries, unseen, careers)
        return JointPosterior(grid, summaries, sharing_of(careers), self.var_log_n), effects

    def _doubted_summaries(self, unseen: Unseen, careers: Careers) -> list[CareerSummaries]:
        summaries = self._summaries(unseen, careers)
        return with_doubt_about_gaps(summaries, self.terms, self.grid, careers)

    def _centred(self, by_column: dict[str, Floats]) -> dict[str, Floats]:
        """Return the effects around the fitted papers' means, of which the terms may lack a part."""
        centres = centres_by_column(self.terms, self.grid.mean_coefficients)
        lacking = {title: mean - centres[title] for title, mean in self.mean_effects.items()}
        return {title: effects - lacking.get(title, 0.0) for title, effects in by_column.items()}

    def rank(self, careers: Careers, top: int | None, context: Context) -> Ranking:
        """Rank all of these researchers among themselves."""
        return self._rank(careers, top, context, self._unseen(careers))

    def _rank(self, careers: Careers, top: int | None, context: Context, unseen: Unseen) -> Ranking:
        top = checked_top(top, len(careers.researchers))
        posterior, paper_effects = self._posterior(careers, unseen)
        adjusted_for = dict.fromkeys(
            [*self.adjusted_for, *(term.title for term in unseen.new_terms)]
        )
        left_out = [
            one for one in self.left_out if not one.startswith(tuple(unseen.of_new_columns))
        ]
        if context.reference:
            left_out = [one.replace(NOT_FOUND, "which the reference lacks") for one in left_out]
        basis = ModelBasis(
            model=self,
            paper_effects=np.where(careers.papers["impact"].notna(), paper_effects, np.nan),
            careers=careers,
            posterior=posterior,
            outlook=self._outlook(careers, posterior),
            top=top,
            adjusted_for=tuple(name for name in adjusted_for if name not in context.lacking),
            is_pooled=any(term.is_pooled for term in self.terms),
            left_out=tuple(left_out),
            context=context,
            is_simulated=self.is_simulated or careers.is_simulated,
        )
        return ranking_of(basis)

    def rank_newcomers(
        self,
        careers: Careers,
        top: int | None,
        name: str,
        counts_to_date: bool,
        remarks: Sequence[str],
    ) -> Ranking:
        """Rank researchers who need not have been fitted. `name` is what the reference is called."""
        self._check_newcomers(careers, counts_to_date)
        careers = with_columns_renamed(self.terms, careers)
        careers, lacking = self._with_lacking_columns(careers, counts_to_date)
        remarks = [f"The reference is {name}. {self.data}.", *remarks]
        if lacking:
            remarks.append(
                f"These papers have no column {listing(lacking)}, which the reference is adjusted "
                "for. Adding it would make their scores fairer and more precise."
            )
        unseen = self._unseen(careers)
        remarks += _remarks_on(unseen)
        if YEAR not in unseen.of_new_columns:
            remarks += self._remarks_on_later_years(careers)
        context = Context(
            population="the reference population",
            are_everyone=False,
            remarks=tuple(remarks),
            lacking=tuple(lacking),
            reference=f"{name}. {self.data}",
        )
        return self._rank(careers, top, context, unseen)

    def _summaries(self, unseen: Unseen, careers: Careers) -> list[CareerSummaries]:
        """Return what the papers say at each node. For a constant Q it is the same at all."""
        estimates = self.count_estimates
        if estimates is not None:
            of_unseen = unseen.prior_weights @ estimates.coefficients
            estimates = replace(estimates, coefficients=[*estimates.coefficients, *of_unseen])
        summaries = career_summaries(self.terms + unseen.terms, self.mean_log_n, estimates, careers)
        return [summaries] * len(self.grid.weights)

    def _with_course(
        self, by_node: list[CareerSummaries], unseen: Unseen, careers: Careers
    ) -> list[CareerSummaries]:
        """Add what all careers are expected to do in the years ahead. Only a forecast has that."""
        return by_node

    def _outlook(self, careers: Careers, posterior: JointPosterior) -> Outlook | None:
        """Only a forecast has one."""
        return None

    def _check_newcomers(self, careers: Careers, counts_to_date: bool) -> None:
        self._check_counted_alike(careers, counts_to_date)
        if any(term.title in CURVE_COLUMNS for term in self.terms):
            has_years = not np.isnan(years_of(careers)).all() or CURVE_COLUMNS[0] in careers.papers
            check_has_years(has_years, "The reference's career curve")
        self._check_codes_read_as_such(careers)

    def _remarks_on_later_years(self, careers: Careers) -> list[str]:
        for column in (column for term in self.terms for column in term.columns):
            if isinstance(column, YearPools) and column.is_pooled:
                last_year = max(year or 0 for year in column.first_years)
                if (years_of(careers) > last_year).any():
                    return [
                        f"The reference ends in {last_year}, and later papers are adjusted as its last."
                    ]
        return []

    def _with_lacking_columns(
        self, careers: Careers, counts_to_date: bool
    ) -> tuple[Careers, list[str]]:
        """Add the pooled columns that these papers lack, as gaps. Counts to date need their years."""
        available = list(dict.fromkeys([*careers.papers.columns, *careers.researchers.columns]))
        lacking = []
        for term in self.terms:
            can_be_unknown = term.is_pooled and not (term.is_years and counts_to_date)
            if can_be_unknown and columns.lookup(term.title, available) is None:
                lacking.append(term.title)
        papers = careers.papers.assign(**dict.fromkeys(lacking, np.nan))
        return replace(careers, papers=papers), lacking

    def _check_counted_alike(self, careers: Careers, counts_to_date: bool) -> None:
        if self.database and careers.database and self.database != careers.database:
            raise DataError(
                f"The reference is from {self.database} and these papers from {careers.database}, "
                "which counts citations differently. Use one database for both."
            )
        fitted = _counting_time(self.window, bool(self.database) or counts_to_date)
        new = _counting_time(careers.window, bool(careers.database))
        if fitted and new and re.findall(r"\d", fitted) != re.findall(r"\d", new):
            raise DataError(
                f"The reference counts citations as '{fitted}' and these papers as '{new}'. Count "
                "them over the same time."
            )

    def _check_codes_read_as_such(self, careers: Careers) -> None:
        for column in (column for term in self.terms for column in term.columns):
            name = columns.lookup(column.name, careers.papers.columns)
            if not isinstance(column, Categories) or name is None:
                continue
            has_decimals = any(re.fullmatch(r"-?\d*[.,]\d+", level) for level in column.levels)
            if has_decimals and is_number_column(careers.papers[name]):
                raise DataError(
                    f"The reference has {quote(column.name)} as categories, but here it is read as "
                    "numbers, among which 1.1 and 1.10 are one. Name it in "
                    "qsem.read(..., categories=) or --category."
                )


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelBasis(Basis):
    """What a ranking of people was computed from."""

    model: RankingModel
    # What its year, type, field and the like add to each paper, or NaN if it has no count.
    paper_effects: Floats
    # A saved reference gives its ranking the forecast's model, and its forecast the ranking's.
    other_model: RankingModel | None = None


def _remarks_on(unseen: Unseen) -> list[str]:
    remarks = []
    if unseen.labels:
        remarks.append(
            f"The reference knows nothing of {listing(unseen.labels)}, so scores that rest on such "
            "papers are less certain."
        )
    if unseen.new_terms:
        names = joined([term.title for term in unseen.new_terms])
        remarks.append(
            f"The reference cannot adjust these papers for {names}, so only differences among the "
            "candidates are taken out. If all their papers can expect fewer citations than the "
            "reference's, Q and the percentiles are too low, and if more, too high."
        )
    return remarks


def _counting_time(window: str | None, is_to_date: bool) -> str | None:
    """Return for how long citations were counted, if that is known."""
    return window or ("to date" if is_to_date else None)
