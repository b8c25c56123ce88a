"""Ranking against a fit: all its researchers, those who are named, or newcomers."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from qsem.arrays import Floats
from qsem.data.careers import Careers
from qsem.data.dataset import Dataset
from qsem.data.engines.engine import table_of
from qsem.data.options import as_names
from qsem.errors import QsemError, counted, listing
from qsem.model.encodings import MISSING, Categories
from qsem.ranking.adjustments import columns_to_adjust, further_columns, researchers_by_level
from qsem.ranking.estimation import ranking_model_of
from qsem.ranking.forecast.estimation import forecast_model_of
from qsem.ranking.forecast.request import Request
from qsem.ranking.model import RankingModel
from qsem.ranking.names import find_people
from qsem.ranking.table import Context, Ranking, checked_top
from qsem.results.analysis import Analysis

_MOST_ALONE = 0.5  # as a share of the papers


class Ranker:
    """Ranks against one fit, and keeps the ranking model of each choice of adjustments."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._request: Request | None = None
        self._models: dict[tuple[bool, tuple[str, ...]], tuple[Any, Dataset]] = {}

    def forecasting(self, request: Request | None) -> "Ranker":
        """Return a ranker that forecasts as requested. It shares the models that have been fitted."""
        ranker = copy(self)
        ranker._request = request
        return ranker

    def model(self, adjust: object) -> tuple[Any, Dataset]:
        """Return the ranking model for a value of adjust=, and the data set that has its columns."""
        return self._model_for(columns_to_adjust(self._analysis.dataset, adjust))

    def _model_for(self, names: tuple[str, ...]) -> tuple[Any, Dataset]:
        is_forecast = self._request is not None
        if (is_forecast, names) not in self._models:
            model_of = forecast_model_of if is_forecast else ranking_model_of
            self._models[is_forecast, names] = model_of(self._analysis, names)
        model, dataset = self._models[is_forecast, names]
        return (replace(model, request=self._request) if is_forecast else model), dataset

    def rank_members(
        self, wanted: Sequence[object] | None, top: int | None, adjust: object
    ) -> Ranking:
        """Rank the wanted researchers, or everyone. Only their careers are collected."""
        everyone = self._analysis.dataset
        ids = None if wanted is None else _ids_of(wanted, everyone)
        checked_top(top, everyone.n_researchers if ids is None else len(ids))
        model, dataset = self.model(adjust)
        careers = _careers_of(dataset, ids)

        remarks = self._remarks_on_the_fit(model) + _remarks_on_categories(model, dataset)
        context = Context(
            population=f"the population of the {dataset.n_researchers:,} researchers of the fit",
            are_everyone=len(careers.researchers) == dataset.n_researchers,
            remarks=tuple(remarks),
            asked_for=as_names(adjust),
            other_scores=self._other_scores(model, adjust, ids),
        )
        return model.rank(careers, top, context)

    def rank_newcomers(self, careers: Careers, top: int | None, adjust: object) -> Ranking:
        """Rank researchers who need not have been fitted."""
        model, _ = self.model(adjust)
        remarks = self._remarks_on_the_fit(model)
        counts_to_date = self._analysis.model.year_effects.on
        if counts_to_date:
            remarks.append("Their citations are taken to be from the same download.")
        # No output of the ranking may replace the fit's files either.
        careers = replace(careers, files=(*careers.files, *self._analysis.dataset.files))
        return model.rank_newcomers(careers, top, "the fit", counts_to_date, remarks)

    def other_model(self, model: RankingModel) -> RankingModel | None:
        """Return the forecast's model for a ranking's and back, if that model is this ranker's."""
        for (is_forecast, names), (known, _) in self._models.items():
            if known.grid is model.grid and self._analysis.dataset.has_years():
                return self.forecasting(None if is_forecast else Request())._model_for(names)[0]
        return None

    def _other_scores(
        self, model: RankingModel, adjust: object, ids: np.ndarray | None
    ) -> dict[str, Floats]:
        """Return the scores under each further adjustment that the data allow."""
        everyone = self._analysis.dataset
        used = [*model.adjusted_for, *columns_to_adjust(everyone, adjust)]
        scores = {}
        for name in further_columns(everyone):
            if name in used:
                continue
            try:
                other, dataset = self.model([*as_names(adjust), name])
            except QsemError:
                continue  # a column that nobody asked for must not stop the ranking
            if name in other.adjusted_for:
                scores[name] = other.posterior(_careers_of(dataset, ids)).mean
        return scores

    def _remarks_on_the_fit(self, model: RankingModel) -> list[str]:
        remarks = self._unused_covariates(model)
        if self._analysis.model.specification.has_syntax or self._analysis.dataset.other_works:
            remarks.append(
                "The ranking does not use the fit's syntax or other works, except that it adjusts for "
                "the paper covariates, whose effects it estimates anew."
            )
        if self._analysis.model.for_counts and self._request is not None:
            remarks.append("A forecast is of ln(citations + 1), whatever the fit's family is.")
        return remarks

    def _unused_covariates(self, model: RankingModel) -> list[str]:
        """Say that the fit's person covariates and groups do not enter the ranking."""
        specification = self._analysis.model.specification
        names = [
            *specification.covariates,
            *as_names(specification.group),
            *as_names(specification.unit),
        ]
        unused = [name for name in names if name not in model.adjusted_for]
        if not unused:
            return []
        return [
            f"The ranking does not use the fit's {listing(unused)}. To compare people only with "
            f"their like, give adjust={['auto', *unused]!r}."
        ]


def _ids_of(wanted: Sequence[object], dataset: Dataset) -> np.ndarray:
    people = table_of(dataset.chunks, lambda chunk: chunk.researchers.filter(["name"]))
    aliases = dataset.chunks.total(lambda chunk: chunk.aliases)
    return people.index[np.unique(find_people(wanted, people, aliases))].to_numpy()


def _careers_of(dataset: Dataset, ids: np.ndarray | None) -> Careers:
    if ids is None:
        return dataset.careers()
    return dataset.careers_where(lambda chunk_ids: chunk_ids.isin(ids))


def _remarks_on_categories(model: RankingModel, dataset: Dataset) -> list[str]:
    """Say where categories are empty, or are one person's, so that they are hard to adjust for."""
    remarks = []
    for term in model.terms:
        if len(term.columns) != 1 or not isinstance(term.columns[0], Categories):
            continue
        n_researchers = researchers_by_level(dataset, term.title)
        alone = [level for level in sorted(n_researchers) if n_researchers[level] == 1]
        share_alone = sum(effect.centre for effect in term.effects if effect.levels[0] in alone)
        if alone and not term.is_pooled:
            named = listing([f"{term.title} {level}" for level in alone])
            remarks.append(
                f"Papers in a category of one person are compared with nobody: {named}. They say "
                "nothing about Q. With adjust='auto' they do."
            )
        elif share_alone > _MOST_ALONE:
            remarks.append(
                f"Most papers have a {term.title} that only one of the researchers has, so a "
                f"difference may be due to the person or to the {term.title}. A larger population, "
                "as a reference (--reference), can tell which."
            )
        if term.is_pooled and MISSING in n_researchers:
            remarks.append(
                f"Papers of {counted(n_researchers[MISSING], 'researcher')} have no {term.title}, "
                "and say less about Q."
            )
    return remarks
