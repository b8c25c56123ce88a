"""Year effects: whether citations favour old papers, and the pools of years that remove that."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from qsem.arrays import Floats, Ints
from qsem.data.careers import Careers, works_table
from qsem.data.dataset import PAPERS, Dataset
from qsem.data.records import LAST_YEAR
from qsem.engine.between.patterns import quantile_of_counts
from qsem.engine.regression import Scatter
from qsem.engine.within.papers import PaperRows
from qsem.errors import ModelError
from qsem.model.design import YearEffects, rows_with_outcomes
from qsem.model.specification import YearOption
from qsem.model.terms import MISSING, NO_YEAR, YearPools, whole_years
from qsem.threads import one_thread

POOL_SIZE = 20
RAMP_YEARS = 10
SLOPE_BELOW = -0.2
T_BELOW = -2.0


_NO_SCATTER = 1e-9
_FEWEST_RESEARCHERS = 10


class _Slope(NamedTuple):
    """A slope, with the inverse of its sampling variance."""

    value: float
    precision: float

    @property
    def t(self) -> float:
        return self.value * self.precision**0.5

    def __str__(self) -> str:
        return f"(slope {self.value:.2f}, t = {self.t:.1f})"


class YearCounts(NamedTuple):
    """Numbers of works, indexed by year. Those without a year stand at NO_YEAR."""

    fitted: Ints
    with_count: Ints
    cited: Ints


def learn_years(
    dataset: Dataset,
    option: YearOption,
    works: str = PAPERS,
    outcome_columns: Sequence[str] = ("impact",),
    for_counts: bool = False,
) -> tuple[YearEffects, YearPools | None]:
    """Decide whether a table of works gets year effects, and if so find their pools."""
    decision = _decided_in_advance(dataset, option, works)
    if decision is not None and not decision.on:
        return decision, None
    counts = dataset.chunks.total(partial(_count_years, works, outcome_columns))
    if decision is None:
        decision = _tested(dataset, works, counts.with_count)
        if not decision.on:
            return decision, None

    pools = pool_years(counts.fitted, counts.cited if for_counts else counts.fitted)
    if len(pools.levels) == 1:
        reason = "because the papers fill only one pool of years"
        return YearEffects(False, reason, possible=False), None
    return replace(decision, pools=pools.levels), _with_largest_first(pools, counts.fitted)


def are_recent_papers_less_cited(dataset: Dataset) -> bool:
    """Return whether the latest papers clearly lack citations, as when these are counted to date."""
    counts = dataset.chunks.total(partial(_count_years, PAPERS, ("impact",)))
    return _tested(dataset, PAPERS, counts.with_count).on


def recency(years: Floats, latest: float) -> Floats:
    """Return 0 for a paper that has had ten years to be cited, rising to 1 for the latest."""
    shares = (years - (latest - RAMP_YEARS)) / RAMP_YEARS
    return np.clip(shares, 0, 1, out=shares)


def pool_years(n_papers: Ints, n_needed: Ints) -> YearPools:
    """Return the pools, oldest first. Both arrays are indexed by year.

    Going back from the latest year, a pool closes once it has POOL_SIZE papers and one of those
    that are needed. For a count family these are the cited papers.
    """
    years = [year for year in np.flatnonzero(n_papers).tolist() if year != NO_YEAR]
    pools: list[list[int]] = []
    open_pool: list[int] = []
    for year in reversed(years):
        open_pool.insert(0, year)
        if n_papers[open_pool].sum() >= POOL_SIZE and n_needed[open_pool].any():
            pools.insert(0, open_pool)
            open_pool = []
    if open_pool:  # the remainder joins the pool that was closed last
        pools[:1] = [open_pool + (pools[0] if pools else [])]

    levels = [f"{pool[0]}" if len(pool) == 1 else f"{pool[0]}-{pool[-1]}" for pool in pools]
    first_years: list[int | None] = [pool[0] for pool in pools]
    undated_level = None
    if n_papers[NO_YEAR]:
        if levels and not n_needed[NO_YEAR]:
            levels[-1] += f" or {MISSING}"
        else:
            levels.append(MISSING)
            first_years.append(None)
        undated_level = len(levels) - 1
    last_year = years[-1] if years else None
    return YearPools("year", tuple(levels), tuple(first_years), last_year, undated_level)


def _decided_in_advance(dataset: Dataset, option: YearOption, works: str) -> YearEffects | None:
    """Return the decision, unless it takes a test."""
    has_years = dataset.has_years(works)
    if option != "auto":
        if option and not has_years:
            raise ModelError(
                "Year effects need each paper's year, and these data have none. Name the column "
                "with qsem.read(..., year=) or --year."
            )
        return YearEffects(bool(option), "as asked", has_years)

    window, database = dataset.origin_of(works)
    if not has_years and window:
        return YearEffects(False, f"because the count is for a fixed window ({window})", False)
    if not has_years:
        return YearEffects(False, "because no column of years was found", possible=False)
    if database and not window:
        return YearEffects(True, f"because exports of {database} hold citations to date")
    return None


def _tested(dataset: Dataset, works: str, n_with_count: Ints) -> YearEffects:
    """Regress impact on recency: within researchers, and then within and between them together.

    Short careers say little within. A fixed window is tested too, since it may not have closed.
    """
    window = dataset.origin_of(works).window
    because = f"because the count is for a fixed window ({window}), and" if window else "because"
    slopes = _recency_slopes(dataset, works, n_with_count)
    if not slopes:
        return YearEffects(False, f"{because} careers span too few years to test for them")
    for slope in slopes:
        if slope.value < SLOPE_BELOW and slope.t < T_BELOW:
            return YearEffects(True, f"because recent papers have fewer citations {slope}")
    return YearEffects(False, f"{because} recent papers are not clearly less cited {slopes[0]}")


def _recency_slopes(dataset: Dataset, works: str, n_with_count: Ints) -> list[_Slope]:
    """Return the slope within researchers and the combined one, as far as the data have them."""
    dated = n_with_count[NO_YEAR + 1 :]
    if not dated.any():
        return []
    latest = quantile_of_counts(np.arange(NO_YEAR + 1.0, len(n_with_count)), dated, 0.99)
    scatter, n_deviations, means = dataset.chunks.total(partial(_recency_scatter, works, latest))
    within = _slope(scatter, n_deviations - 1)
    between = _slope_between(means)
    if within is None or between is None:
        return [slope for slope in (within, between) if slope is not None]
    precision = within.precision + between.precision
    value = (within.value * within.precision + between.value * between.precision) / precision
    return [within, _Slope(value, precision)]


def _slope_between(means: Scatter) -> _Slope | None:
    """Return the slope of researchers' mean impact on their mean recency, given log_n.

    Recent careers are short, and productivity goes with Q, which must not pass for a year's effect.
    """
    scatter = means.matrix[1:, 1:]
    if means.matrix[0, 0] > _NO_SCATTER:
        scatter = scatter - np.outer(means.matrix[0, 1:], means.matrix[0, 1:]) / means.matrix[0, 0]
    return _slope(scatter, means.count - 3) if means.count >= _FEWEST_RESEARCHERS else None


def _slope(scatter: Floats, freedom: float) -> _Slope | None:
    """Return the slope of the second variable on the first, if the scatter allows one."""
    (xx, xy), (_, yy) = scatter
    if freedom < 1 or xx < _NO_SCATTER:
        return None
    value = xy / xx
    return _Slope(value, freedom * xx / max(yy - value * xy, 1e-12))


def _count_years(works: str, outcome_columns: Sequence[str], careers: Careers) -> YearCounts:
    papers = works_table(careers, works).papers
    impact = papers["impact"].to_numpy()
    # Each row is counted once, by how far it gets: 1 is fitted, 2 has a count, and 3 is cited.
    stage = rows_with_outcomes(careers, works, outcome_columns).astype(np.int8)
    stage += ~np.isnan(impact)
    stage += impact > 0
    cells = np.minimum(whole_years(papers["year"]), LAST_YEAR) * 4 + stage
    counts = np.bincount(cells, minlength=4 * (LAST_YEAR + 1)).reshape(-1, 4)
    return YearCounts(*(counts[:, least:].sum(axis=1) for least in (1, 2, 3)))


@one_thread()
def _recency_scatter(works: str, latest: float, careers: Careers) -> tuple[Floats, int, Scatter]:
    """Return the scatter of recency and impact within researchers, and its degrees of freedom.

    Return also the scatter between researchers, of log_n and the means of those two.
    """
    table = works_table(careers, works)
    years = table.papers["year"].to_numpy(dtype=float)
    impact = table.papers["impact"].to_numpy()
    owners = table.owners
    known = ~(np.isnan(years) | np.isnan(impact))
    if not known.all():
        years = years[known]
        impact = impact[known]
        owners = owners[known]
    values = np.array([recency(years, latest), impact]).T
    rows = PaperRows.of(owners, len(table.researchers), values, None)
    has_papers = rows.counts > 0
    means = np.column_stack([table.researchers["log_n"].to_numpy(), rows.outcome_means])[has_papers]
    return rows.scatter, len(owners) - len(means), Scatter.of(means)


def _with_largest_first(pools: YearPools, n_papers: Ints) -> YearPools:
    """Make the largest pool the reference."""
    codes = pools.level_of_year()
    largest = int(np.bincount(np.maximum(codes, 0), n_papers).argmax())
    order = [largest, *(place for place in range(len(pools.levels)) if place != largest)]
    return replace(
        pools,
        levels=tuple(pools.levels[place] for place in order),
        first_years=tuple(pools.first_years[place] for place in order),
        undated_level=None if pools.undated_level is None else order.index(pools.undated_level),
    )
