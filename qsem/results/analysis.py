"""A fitted Q model with its data. Every result, ranking, check and figure starts from one."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data.chunks import Chunks, table_of
from qsem.data.dataset import PAPERS, Dataset
from qsem.errors import counted
from qsem.estimation.fitting import fit_model
from qsem.estimation.problem import Estimates, Methods, SummarisedChunk
from qsem.model.builder import build, prepared
from qsem.model.model import PAPERS_NEEDED, Model
from qsem.results import scores
from qsem.results.measures import fit_measures, misfit_of, misfit_of_normal_part
from qsem.results.population import population_tables
from qsem.results.quantities import quantities_by_group
from qsem.results.scores import Reliability, Scale, ScaleKey


@dataclass(frozen=True, eq=False)
class Analysis:
    """It keeps the results that take a pass over the data, or further fits. Lists go by group."""

    model: Model
    dataset: Dataset
    methods: Methods
    estimates: Estimates
    chunks: Chunks[SummarisedChunk]

    @property
    def groups(self) -> tuple[str, ...]:
        """The names of the groups, and none if there is only one."""
        return self.model.design.group_names

    @cached_property
    def populations(self) -> list[pd.DataFrame]:
        """The tables of `fit.population`."""
        return population_tables(self.model, self.estimates, self.chunks)

    @property
    def reliabilities(self) -> list[Reliability]:
        """The reliability of the papers' Q."""
        return [self._scales[PAPERS, group].reliability for group in range(self.estimates.n_groups)]

    @cached_property
    def paper_slopes(self) -> list[dict[str, float]]:
        """The effect of each paper covariate on impact, by its name in the syntax."""
        return [values.paper_slopes("impact") for values in quantities_by_group(self.estimates)]

    @cached_property
    def fit_measures(self) -> pd.Series:
        """Chi-square, CFI, TLI, RMSEA and SRMR."""
        estimates = self.estimates
        return fit_measures(estimates, estimates.structure, estimates.problem.patterns)

    @cached_property
    def misfit(self) -> str:
        """A warning if the model fits badly. Only the user's syntax can make it do so."""
        if not self.model.specification.has_syntax:
            return ""
        if self.model.beyond_patterns or self.model.table.without_variance:
            return misfit_of_normal_part(self.model, self.dataset)
        return misfit_of(self.model, self.dataset, self.estimates, self.fit_measures)

    @cached_property
    def with_year_effects(self) -> "Analysis":
        """The same model with year effects."""
        return self.refitted(year_effects=True)

    def refitted(self, dataset: Dataset | None = None, **options: Any) -> "Analysis":
        """Fit again with some options changed, and perhaps to changed data.

        The year effects stay as they were decided. A bootstrap gives way to robust errors.
        """
        specification = replace(self.model.as_decided, **options)
        dataset = prepared(dataset or self.dataset, specification)
        se = "robust" if self.methods.se == "bootstrap" else self.methods.se
        return analyse(
            build(dataset, specification), dataset, Methods(se, looks_at_dependence=True)
        )

    def papers_needed(self, reliability: float) -> Floats:
        """Return how many papers give that reliability from the papers, or infinity if none do."""
        self.model.check_allows(PAPERS_NEEDED)
        for_half = np.array([group.papers_for_half for group in self.reliabilities])
        return np.ceil(for_half * (reliability / (1 - reliability)))

    def scores(self) -> pd.DataFrame:
        """Return everyone's scores, collected in memory."""
        return table_of(self.chunks, self._score_chunk)

    def score_frame(self) -> Any:
        """Return everyone's scores, in the kind of frame that the papers came in."""
        return self.dataset.frame(self.chunks, self._score_chunk)

    def described_data(self) -> str:
        """Say in words what was fitted, as in "40 researchers with 812 papers from Scopus"."""
        dataset = self.dataset
        researchers = counted(dataset.n_researchers, "researcher")
        words = f"{researchers} with {counted(dataset.n_papers, 'paper')}"
        if dataset.has_shared_papers:
            words += " (a shared paper counted for each author)"
        if dataset.origin.database:
            words += f" from {dataset.origin.database}"
        return f"Simulated data: {words}" if dataset.is_simulated else words

    @cached_property
    def _scales(self) -> dict[ScaleKey, Scale]:
        return scores.scales_of(self.model, self.estimates)

    @property
    def _score_chunk(self) -> "partial[pd.DataFrame]":
        return partial(scores.score_table, self.model, self.estimates.solution, self._scales)


def analyse(model: Model, dataset: Dataset, methods: Methods | None = None) -> Analysis:
    """Fit a built model to a data set."""
    methods = methods or Methods()
    if model.beyond_patterns or methods.need_all_papers:
        dataset = dataset.in_memory()
    estimates, chunks = fit_model(model, dataset, methods)
    return Analysis(model, dataset, methods, estimates, chunks)
