"""What a saved reference holds, in the current format. Pydantic checks a file against it."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator

from qsem.data.years import FIRST_YEAR, LAST_YEAR
from qsem.model.design import effects_of
from qsem.model.encodings import YearPools
from qsem.model.terms import Term
from qsem.ranking.career_summaries import CountEstimates
from qsem.ranking.forecast.paper_counts import PaperRates

FORMAT = "qsem reference"
VERSION = 2


class _Finite(BaseModel):
    """A part of the file in which every number must be finite."""

    model_config = ConfigDict(allow_inf_nan=False)


class SavedParameter(_Finite):
    """A row of `fit.parameters`, with None for NaN."""

    lhs: str
    op: str
    rhs: str
    group: str | None = None
    level: int | None = None
    label: str
    free: bool
    est: float | None
    se: float | None
    z: float | None
    pvalue: float | None
    ci_lower: float | None
    ci_upper: float | None


class SavedGrid(_Finite):
    """A `Grid`, with only the lower triangle of each root."""

    weights: list[NonNegativeFloat]
    ratios: list[NonNegativeFloat]
    luck: list[NonNegativeFloat]
    coefficients: list[list[float]]
    roots: list[list[float]]
    freedom: Annotated[float, Field(ge=1)]


class SavedDriftGrid(SavedGrid):
    """A `DriftGrid`."""

    drift_ratios: list[NonNegativeFloat]
    persistences: list[Annotated[float, Field(ge=0, lt=1)]]
    correlations: list[Annotated[float, Field(ge=0, le=1.000001)]]


class SavedModel(_Finite):
    """A `RankingModel`."""

    terms: tuple[Term, ...]
    mean_log_n: float | None
    count_estimates: CountEstimates | None
    grid: SavedGrid
    data: str
    is_simulated: bool
    window: str | None
    database: str | None
    var_log_n: NonNegativeFloat = 0.0
    pooled_ratios: dict[str, PositiveFloat] = {}
    left_out: tuple[str, ...] = ()
    is_stretched: bool = False
    mean_effects: dict[str, float] = {}
    unvaried: dict[Literal["document type", "field"], str | None] = {}
    last_known_year: int | None = None

    @property
    def n_coefficients(self) -> int:
        n_predictors = 1 if self.mean_log_n is None else 2
        if self.count_estimates and self.count_estimates.luck_is_uncertain:
            n_predictors += 1
        return n_predictors + len(effects_of(self.terms))

    @model_validator(mode="after")
    def _check_parts_agree(self) -> Self:
        grid = self.grid
        size = self.n_coefficients
        n_nodes = len(grid.weights)
        shapes = [
            np.shape(part) for part in (grid.ratios, grid.luck, grid.coefficients, grid.roots)
        ]
        if shapes != [(n_nodes,), (n_nodes,), (n_nodes, size), (n_nodes, size * (size + 1) // 2)]:
            raise ValueError("the grid does not fit the terms")
        if not np.isclose(sum(grid.weights), 1):
            raise ValueError("the grid is no distribution")
        if self.count_estimates and len(self.count_estimates.coefficients) != size:
            raise ValueError("the count family's estimates do not fit the terms")
        if any(term.is_pooled and term.title not in self.pooled_ratios for term in self.terms):
            raise ValueError("a pooled term has no variance")
        if not set(self.mean_effects) <= {term.title for term in self.terms}:
            raise ValueError("a mean effect has no term")
        if len({effect.name for effect in effects_of(self.terms)}) < len(effects_of(self.terms)):
            raise ValueError("two effects have one name")
        for term in self.terms:
            _check_term(term)
        return self


class SavedForecast(SavedModel):
    """A `ForecastModel`."""

    grid: SavedDriftGrid
    last_year: Annotated[int, Field(ge=FIRST_YEAR, le=LAST_YEAR)]
    latest_year: Annotated[int, Field(ge=FIRST_YEAR, le=LAST_YEAR)]
    hit_threshold: float
    paper_rates: PaperRates
    is_drift_assumed: bool
    curve_years: NonNegativeFloat

    @model_validator(mode="after")
    def _check_drift(self) -> Self:
        grid = self.grid
        if {len(grid.drift_ratios), len(grid.persistences), len(grid.correlations)} != {
            len(grid.weights)
        }:
            raise ValueError("the grid of drift is incomplete")
        rates = self.paper_rates
        if (
            min(rates.memory, rates.prior_years, rates.growth, rates.dispersion, rates.typical_rate)
            <= 0
        ):
            raise ValueError("a rate of papers is not positive")
        return self


class SavedReference(SavedModel):
    """The whole file."""

    format: str
    version: int
    downloaded: int | None
    summary: str
    parameters: list[SavedParameter]
    forecast: SavedForecast | None = None

    @model_validator(mode="after")
    def _check_download(self) -> Self:
        year_terms = [term for term in self.terms if term.is_years]
        needs_a_date = any(not term.is_pooled for term in year_terms)
        if (self.downloaded is None and needs_a_date) or (self.downloaded and not year_terms):
            raise ValueError("year effects and the download's year go together")
        return self


def _check_term(term: Term) -> None:
    columns = term.categorical_columns
    for effect in term.effects:
        pairs = zip(effect.levels, columns, strict=True)
        if any(level not in column.levels for level, column in pairs):
            raise ValueError("an effect is of an unknown category")
    for column in columns:
        if not column.levels:
            raise ValueError("a column has no categories")
        if isinstance(column, YearPools):
            _check_pools(column)


def _check_pools(pools: YearPools) -> None:
    years = [year for year in (*pools.first_years, pools.last_year) if year is not None]
    are_years = all(FIRST_YEAR <= year <= LAST_YEAR for year in years)
    has_its_levels = pools.undated_level in (None, *range(len(pools.levels)))
    if not are_years or not has_its_levels or len(pools.first_years) != len(pools.levels):
        raise ValueError("the pools of years are incomplete")
