"""Each researcher's Q, and how reliable it is."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.engine.between.objective import Posterior, PosteriorVariances
from qsem.engine.search.solution import Solution
from qsem.estimation.problem import Estimates, SummarisedChunk
from qsem.model.capacity import Capacity
from qsem.model.design import WorksDesign
from qsem.model.model import Model
from qsem.results.quantities import Quantities
from qsem.results.tables import Z_95
from qsem.syntax.table import BETWEEN
from qsem.threads import one_thread

WEAK = 0.5  # a reliability from the papers below which people cannot be compared

_NO_VARIANCE = 1e-11  # relative to luck
_OF_NOBODY = Posterior(np.zeros(0), np.zeros(0), np.zeros(0))
_COLUMNS_FOR_OTHER_WORKS = ("q", "se", "reliability")


@dataclass(frozen=True)
class Reliability:
    """How much the papers say about Q, on average over one group."""

    # If the papers have no variance left to reveal, the formulas would claim perfect knowledge.
    is_informative: bool
    overall: float
    from_papers: float
    papers_for_half: float  # how many papers reveal half of what is unknown about Q


@dataclass(frozen=True)
class Scale:
    """What the scores of one capacity in one group are measured against."""

    variable: int  # Q's place in the group's RAM model
    outcome: int  # impact's place among its outcomes
    mean: float
    variance: float
    reliability: Reliability
    # The unshrunk scores are those of ln(citations + 1) under every family.
    mean_of_logarithms: float
    slopes_of_logarithms: Floats


ScaleKey = tuple[str, int]  # the table of works, and the group


@one_thread()
def scales_of(model: Model, estimates: Estimates) -> dict[ScaleKey, Scale]:
    """Return the scale of each capacity in each group."""
    scales = {}
    for group, variables in enumerate(estimates.problem.variables):
        values = Quantities(estimates, group)
        logarithms = values
        if estimates.solution.lognormal_parameters is not None:
            logarithms = Quantities(estimates, group, estimates.solution.lognormal_parameters)
        for works in model.design.works:
            capacity = works.capacity
            scales[capacity.works, group] = Scale(
                variable=variables.index[BETWEEN, capacity.q],
                outcome=variables.outcomes.index(capacity.impact),
                mean=values.mean(capacity.q).value,
                variance=values.variance(BETWEEN, capacity.q).value,
                reliability=_reliability(estimates, group, works, values),
                mean_of_logarithms=logarithms.mean(capacity.q).value,
                slopes_of_logarithms=np.array([*logarithms.paper_slopes(capacity.impact).values()]),
            )
    return scales


def _reliability(
    estimates: Estimates, group: int, works: WorksDesign, values: Quantities
) -> Reliability:
    """Return the reliability of one capacity in one group."""
    capacity = works.capacity
    variables = estimates.problem.variables[group]
    kinds = estimates.solution.posterior_variances(group, variables.index[BETWEEN, capacity.q])
    if (kinds.variance_without_papers <= _NO_VARIANCE * values.luck(capacity.impact).value).any():
        return Reliability(False, np.nan, 0.0, np.inf)
    overall, from_papers = _shares_revealed(values.variance(BETWEEN, capacity.q).value, kinds)

    sets: set[int] = set()
    for outcome, name in enumerate(variables.outcomes):
        if name in works.outcomes:
            sets.update(estimates.problem.patterns[group].sets_with(outcome))
    n_papers = kinds.n_papers[:, sorted(sets)].sum(axis=1)
    # The median over researchers, which is luck / v if they agree, as in the log-normal model.
    known = from_papers > 0
    papers_for_half = np.inf
    if known.any():
        each = n_papers[known] * (1 / from_papers[known] - 1)
        weights = kinds.n_researchers[known]
        papers_for_half = float(np.quantile(each, 0.5, weights=weights, method="inverted_cdf"))
    return Reliability(
        is_informative=True,
        overall=float(np.average(overall, weights=kinds.n_researchers)),
        from_papers=float(np.average(from_papers, weights=kinds.n_researchers)),
        papers_for_half=papers_for_half,
    )


@one_thread()
def score_table(
    model: Model,
    solution: Solution,
    scales: dict[ScaleKey, Scale],
    chunk: SummarisedChunk,
) -> pd.DataFrame:
    """Return a chunk's rows of `fit.scores()`."""
    columns: dict[str, np.ndarray] = {}
    if model.design.groups:
        columns["group"] = np.array(model.design.group_names)[chunk.group_codes]
    for capacity in model.design.capacities:
        columns[f"n_{capacity.works or 'papers'}"] = chunk.n_works[capacity.works]
        for group, summaries in chunk.by_group.items():
            scale = scales[capacity.works, group]
            posterior = solution.posterior(group, summaries, scale.variable)
            unshrunk = summaries.adjusted_means(scale.outcome, scale.slopes_of_logarithms)
            scores = _score_columns(capacity, scale, posterior, unshrunk)
            _fill(columns, scores, chunk.group_codes == group)
    return pd.DataFrame(columns, index=chunk.ids)


@one_thread()
def factor_score_table(estimates: Estimates, chunk: SummarisedChunk) -> pd.DataFrame:
    """Return a chunk's regression scores of every factor of the researchers, each with NAME_se."""
    columns: dict[str, np.ndarray] = {}
    for group, variables in enumerate(estimates.problem.variables):
        for name in estimates.structure.table.block(BETWEEN, group).latent:
            posterior = _OF_NOBODY  # so that every chunk has the same columns
            if group in chunk.by_group:
                variable = variables.index[BETWEEN, name]
                posterior = estimates.solution.posterior(group, chunk.by_group[group], variable)
            label = estimates.problem.shown(name)
            scores = {label: posterior.mean, f"{label}_se": np.sqrt(posterior.variance)}
            _fill(columns, scores, chunk.group_codes == group)
    return pd.DataFrame(columns, index=chunk.ids)


def _fill(columns: dict[str, np.ndarray], values: dict[str, Floats], rows: np.ndarray) -> None:
    """Write one group's values into its rows of the columns, which are made if need be."""
    for name, column in values.items():
        if name not in columns:
            columns[name] = np.full(len(rows), np.nan)
        columns[name][rows] = column


def _score_columns(
    capacity: Capacity, scale: Scale, posterior: Posterior, unshrunk: Floats
) -> dict[str, Floats]:
    q = posterior.mean
    error = np.full(len(q), np.nan)
    overall = np.full(len(q), np.nan)
    from_papers: Floats = np.zeros(len(q))
    if scale.reliability.is_informative:
        error = np.sqrt(posterior.variance)
        overall, from_papers = _shares_revealed(scale.variance, posterior)
    columns = {
        "q": q,
        "se": error,
        "ci_lower": q - Z_95 * error,
        "ci_upper": q + Z_95 * error,
        "reliability": overall,
        "reliability_from_papers": from_papers,
        "times_typical": np.exp(q - scale.mean),
        "q_unshrunk": unshrunk,
        "sinatra_q": np.exp(unshrunk - scale.mean_of_logarithms),
    }
    if capacity.works:
        return {capacity.suffixed(name): columns[name] for name in _COLUMNS_FOR_OTHER_WORKS}
    return columns


def _shares_revealed(
    var_q: float, posterior: Posterior | PosteriorVariances
) -> tuple[Floats, Floats]:
    """Return each researcher's reliability: against Var(Q), and against what was left to know."""
    overall = np.maximum(1 - posterior.variance / var_q, 0)
    from_papers = np.maximum(1 - posterior.variance / posterior.variance_without_papers, 0)
    return overall, from_papers
