"""Ranking against a fit: all its researchers, those who are named, or newcomers."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data.careers import Careers, labels_of
from qsem.data.chunks import table_of
from qsem.data.dataset import Dataset
from qsem.data.options import as_names
from qsem.data.reader import with_columns
from qsem.errors import DataError, QsemError, listing
from qsem.model.career_time import check_has_years, last_year_of
from qsem.model.model import RANKING
from qsem.model.terms import MISSING
from qsem.notes import Note, NoteKind
from qsem.ranking.forecast import ForecastModel, forecast_model_of
from qsem.ranking.model.adjustments import (
    Adjustments,
    adjustments_of,
    further_columns,
    in_words,
    named_columns,
    recognised_columns,
)
from qsem.ranking.model.effects import CategoryEffects, varies
from qsem.ranking.model.families import ExactCounts, Family, Logarithms, Rounded
from qsem.ranking.model.fitting import LastRound, estimate, grid_of
from qsem.ranking.model.observations import AdjustedPapers
from qsem.ranking.model.papers import CountedPapers
from qsem.ranking.model.scoring import Population, RankingModel
from qsem.ranking.newcomers import check_same_download, rank_newcomers
from qsem.ranking.papers_to_come import Request
from qsem.ranking.results.conclusion import find_people
from qsem.ranking.results.table import Context, Ranking, checked_top, rank_people
from qsem.results.analysis import Analysis
from qsem.results.tables import Z_95
from qsem.threads import one_thread

_MOST_ALONE = 0.5  # as a share of the papers
_MOST_BELOW_A_HALF = 0.75  # as a share of the cited papers
_FEWEST_TO_REFUSE = 20  # papers


class Members(NamedTuple):
    """A fit's data with the columns that a ranking needs, and the papers that it is fitted to."""

    dataset: Dataset
    sample: CountedPapers  # all of them, or past a million those of some whole careers

    def papers(self, ids: np.ndarray | None = None) -> CountedPapers:
        """Return the papers of these researchers, or of everyone."""
        if ids is not None:
            careers = self.dataset.careers_where(lambda chunk_ids: chunk_ids.isin(ids))
        elif self.sample.n_researchers < self.dataset.n_researchers:
            careers = self.dataset.careers()
        else:
            return self.sample
        return CountedPapers(careers, self.sample.last_year)


class Fitted(NamedTuple):
    """A model with a constant Q, and the last round of its fit."""

    model: RankingModel
    last_round: LastRound


class Ranker:
    """Ranks against one fit, and keeps the models that it has fitted."""

    def __init__(self, analysis: Analysis) -> None:
        analysis.model.check_allows(RANKING)
        self.analysis = analysis
        self._request: Request | None = None
        self._members: dict[frozenset[str], Members] = {}
        self._fits: dict[tuple[Family, Adjustments], Fitted] = {}
        self._forecasts: dict[RankingModel, ForecastModel] = {}

    def forecasting(self, request: Request | None) -> "Ranker":
        """Return a ranker that forecasts as requested. It shares the models that have been fitted."""
        ranker = copy(self)
        ranker._request = request
        return ranker

    def members(self, adjust: object) -> Members:
        """Return the data for a value of adjust=. An engine may have to read further columns."""
        dataset = self.analysis.dataset
        names = [*recognised_columns(dataset), *named_columns(dataset, adjust)]
        unread = frozenset(names).intersection(dataset.unread_columns)
        if unread not in self._members:
            wider = with_columns(dataset, sorted(unread))
            sample = wider.sample()
            self._members[unread] = Members(wider, CountedPapers(sample, last_year_of(sample)))
        return self._members[unread]

    def adjustments(self, adjust: object, fewest_researchers: int = 1) -> Adjustments:
        """Return what a value of adjust= adjusts for."""
        papers = self.members(adjust).sample
        asked_for = named_columns(self.analysis.dataset, adjust)
        converts_baselines = not isinstance(self._family(papers), ExactCounts)
        return adjustments_of(
            self.analysis, papers, asked_for, converts_baselines, fewest_researchers
        )

    @one_thread()
    def fitted(self, members: Members, adjustments: Adjustments) -> Fitted:
        """Return the model of a constant Q with these adjustments."""
        family = self._family(members.sample)
        if (family, adjustments) not in self._fits:
            sample = members.sample
            if isinstance(family, Rounded):
                _check_not_too_small(sample.impact)
            last = estimate(AdjustedPapers(sample, adjustments, sample.fitting_shares), family)
            grid, _ = grid_of(last.conditions.constant_nodes)
            suited = last.observed.parameters.family
            model = RankingModel(self.population(members), suited, adjustments, grid)
            self._fits[family, adjustments] = Fitted(model, last)
        return self._fits[family, adjustments]

    @one_thread()
    def model(self, adjust: object, adjustments: Adjustments | None = None) -> RankingModel:
        """Return the model for a value of adjust=, perhaps with other effects than it would have."""
        members = self.members(adjust)
        if self._request is not None:
            check_has_years(members.sample.last_year is not None, "A forecast")
        constant, last = self.fitted(members, adjustments or self.adjustments(adjust))
        if self._request is None:
            return constant
        if constant not in self._forecasts:
            curve_years = self.analysis.model.longest_career
            self._forecasts[constant] = forecast_model_of(constant, last, curve_years)
        return replace(self._forecasts[constant], request=self._request)

    def rank_members(
        self, wanted: Sequence[object] | None, top: int | None, adjust: object
    ) -> Ranking:
        """Rank the wanted researchers, or everyone. Only their careers are collected."""
        everyone = self.analysis.dataset
        ids = None if wanted is None else _ids_of(wanted, everyone)
        checked_top(top, everyone.n_researchers if ids is None else len(ids))
        model = self.model(adjust)
        members = self.members(adjust)
        papers, without_count = members.papers(ids).of_those_with_a_count()

        remarks = self._remarks_on_the_fit(model) + _remarks_on_categories(model, members.sample)
        context = Context(
            population=f"the population of the {everyone.n_researchers:,} researchers of the fit",
            are_everyone=papers.n_researchers + len(without_count) == everyone.n_researchers,
            remarks=(*remarks, *papers.remarks_on_years()),
            without_count=tuple(without_count),
            asked_for=as_names(adjust),
            other_scores=self._other_scores(model, adjust, papers),
        )
        return rank_people(model, papers, top, context)

    def rank_newcomers(self, careers: Careers, top: int | None, adjust: object) -> Ranking:
        """Rank researchers who need not have been fitted."""
        model = self.model(adjust)
        remarks = self._remarks_on_the_fit(model)
        counts_to_date = self.counts_to_date(model)
        if counts_to_date:
            check_same_download(careers, self.members(adjust).sample)
            remarks.append("Their citations are taken to be from the same download.")
        # No output of the ranking may replace the fit's files either.
        careers = replace(careers, files=(*careers.files, *self.analysis.dataset.files))
        return rank_newcomers(
            model, careers, top, "the fit", counts_to_date, remarks, as_names(adjust)
        )

    @one_thread()
    def trajectories(self) -> pd.DataFrame:
        """Return everyone's Q over the years, in the forecast's model with the fit's adjustments."""
        papers = self.members(()).papers()
        check_has_years(papers.last_year is not None, "A trajectory")
        model = self.forecasting(Request()).model(())
        assert isinstance(model, ForecastModel)
        table = model.trajectories(model.observed(papers))
        table.insert(0, "researcher", papers.careers.researchers.index[table.pop("owner")])
        margins = Z_95 * table["se"]
        return table.assign(ci_lower=table["q"] - margins, ci_upper=table["q"] + margins)

    def counts_to_date(self, model: RankingModel) -> bool:
        """Return whether the model's effects of years hold for one download only."""
        return self.analysis.model.year_effects.on and "year" in model.adjusted_for

    def has_fitted(self, model: RankingModel) -> bool:
        """Return whether the model is one of this ranker's."""
        own = [*(fitted.model for fitted in self._fits.values()), *self._forecasts.values()]
        return any(one.grid is model.grid for one in own)

    def other_model(self, model: RankingModel, adjust: object) -> RankingModel | None:
        """Return the forecast's model for a ranking's and back, if that model is this ranker's."""
        if model.population.last_year is None or not self.has_fitted(model):
            return None
        return self.forecasting(None if isinstance(model, ForecastModel) else Request()).model(
            adjust
        )

    def _family(self, papers: CountedPapers) -> Family:
        """Return the fit's count family, which a forecast does not take, or else the default."""
        model = self.analysis.model
        if model.for_counts and self._request is None:
            return ExactCounts(model.family)  # type: ignore[arg-type]
        return Logarithms() if papers.impact.min() < 0 else Rounded()

    def population(self, members: Members) -> Population:
        """Return the description of those whom the models are fitted to."""
        dataset = members.dataset
        sample = members.sample
        n_without_count = np.count_nonzero(sample.n_papers == 0)
        return Population(
            description=self.analysis.described_data(),
            n_researchers=dataset.n_researchers - int(n_without_count),
            last_year=sample.last_year,
            is_simulated=dataset.is_simulated,
            window=dataset.origin.window,
            database=dataset.origin.database,
        )

    @one_thread()
    def _other_scores(
        self, model: RankingModel, adjust: object, papers: CountedPapers
    ) -> dict[str, Floats]:
        """Return the scores less the typical Q, under each further adjustment that the data allow."""
        scores = {}
        for name in further_columns(self.members(adjust).sample, model.adjustments):
            if name in named_columns(self.analysis.dataset, adjust):
                continue
            wider = [*as_names(adjust), name]
            try:
                adjustments = self.adjustments(wider)
            except QsemError:
                continue  # a column that nobody asked for must not stop the ranking
            if name in adjustments.titles:
                other = self.model(wider, adjustments)
                posterior = other.posterior(other.observed(papers))
                scores[name] = posterior.mean - posterior.typical
        return scores

    def _remarks_on_the_fit(self, model: RankingModel) -> list[str]:
        remarks = self._unused_covariates(model)
        if self.analysis.model.specification.has_syntax or self.analysis.dataset.other_works:
            remarks.append(
                Note(
                    "The ranking does not use the fit's syntax or other works, except that it "
                    "adjusts for the paper covariates, whose effects it estimates anew.",
                    NoteKind.METHOD,
                )
            )
        if self.analysis.model.has_drift and self._request is None:
            remarks.append(
                Note(
                    "The ranking is of whole careers. Only a forecast uses drift.", NoteKind.METHOD
                )
            )
        if self.analysis.model.for_counts and self._request is not None:
            remarks.append("A forecast is in the default family, whatever the fit's family is.")
        return remarks

    def _unused_covariates(self, model: RankingModel) -> list[str]:
        """Say that the fit's person covariates and groups do not enter the ranking."""
        specification = self.analysis.model.specification
        names = [
            *specification.covariates,
            *as_names(specification.group),
            *as_names(specification.unit),
        ]
        unused = [name for name in names if name not in model.adjusted_for]
        if not unused:
            return []
        return [
            Note(
                f"The ranking does not use the fit's {listing(unused)}. To compare people only "
                f"with their like, give adjust={['auto', *unused]!r}.",
                NoteKind.METHOD,
            )
        ]


def _ids_of(wanted: Sequence[object], dataset: Dataset) -> np.ndarray:
    people = table_of(dataset.chunks, lambda chunk: chunk.researchers.filter(["name"]))
    aliases = dataset.chunks.total(lambda chunk: chunk.aliases)
    return people.index[np.unique(find_people(wanted, people, aliases))].to_numpy()


def _check_not_too_small(impact: Floats) -> None:
    """Refuse scores that would nearly all be rounded to no citation."""
    is_lost = impact[impact > 0] < np.log1p(0.5)
    if len(is_lost) >= _FEWEST_TO_REFUSE and is_lost.mean() > _MOST_BELOW_A_HALF:
        raise DataError(
            f"A ranking takes less than half a citation for none, and {is_lost.mean():.0%} of the "
            "cited papers have such a fraction. If they are scores, subtract the mean from their "
            "logarithms, and name these with impact= (--impact)."
        )


def _remarks_on_categories(model: RankingModel, papers: CountedPapers) -> list[str]:
    """Say where categories are empty, rare or one person's, so that they are hard to adjust for."""
    remarks: list[str] = []
    for effects in model.adjustments.effects:
        if not isinstance(effects, CategoryEffects) or not varies(effects):
            continue
        (title,) = in_words([effects.title])
        items = papers.items(effects.title)
        if items.totals[items.n_researchers == 1].sum() > _MOST_ALONE * items.totals.sum():
            remarks.append(
                Note(
                    f"Most papers have a {title} that only one of the researchers has, so a "
                    f"difference may be due to the person or to the {title}.",
                    NoteKind.CAUTION,
                    advice="A larger population, as a reference (--reference), can tell which.",
                )
            )
        if MISSING in items.names:
            people = items.n_papers[[items.names.index(MISSING)]].indices
            names = listing(labels_of(papers.careers.researchers.iloc[np.sort(people)]))
            remarks.append(f"Some papers have no {title}, and so say less: those of {names}.")
        if effects.size < len(items.names):
            remarks.append(
                f"Only the {effects.size:,} commonest of the {len(items.names):,} values of {title} "
                "have an effect. Papers with the others say less."
            )
    return remarks
