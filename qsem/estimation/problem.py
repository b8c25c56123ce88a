"""What is to be solved, the methods for that, and the estimates that result."""

import math
from dataclasses import dataclass, field
from numbers import Integral
from typing import Literal, NamedTuple

import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data.chunks import Chunks, OneChunk
from qsem.engine.between.patterns import Patterns, patterns_of
from qsem.engine.search.solution import Solution
from qsem.engine.within.papers import Summaries
from qsem.errors import ModelError, quote
from qsem.model.specification import LOGNORMAL
from qsem.syntax.reshaping import LongForm
from qsem.syntax.structure import Structure, Variables
from qsem.syntax.table import DRIFT, PRODUCT, Parameter, ParameterTable
from qsem.threads import one_thread

StandardErrors = Literal["auto", "observed", "robust", "bootstrap"]

FEWEST_RESAMPLES = 20
MOST_RESAMPLES = 1_000_000


@dataclass(frozen=True)
class Methods:
    """Which program finds the estimates, and how their standard errors are found."""

    se: str = "observed"
    seed: int | None = None
    resamples: int | None = None
    engine: str = "native"
    looks_at_dependence: bool = False  # between researchers; only a fit that users see needs that
    is_rough: bool = False  # for a fit of many counts whose estimates nobody sees

    def __post_init__(self) -> None:
        if self.engine not in ("native", "semopy"):
            raise ModelError(f"engine must be 'native' or 'semopy', not {quote(self.engine)}.")
        if self.se not in ("auto", "observed", "robust", "bootstrap"):
            raise ModelError(
                f"se must be 'auto', 'observed', 'robust' or 'bootstrap', not {quote(self.se)}."
            )
        self._check_for_bootstrap("seed", 0, 2**128, "0 up")
        limits = f"{FEWEST_RESAMPLES} to {MOST_RESAMPLES:,}"
        self._check_for_bootstrap("resamples", FEWEST_RESAMPLES, MOST_RESAMPLES, limits)

    @property
    def need_all_papers(self) -> bool:
        """Whether they need every paper in memory at once."""
        return self.se == "bootstrap" or self.engine == "semopy"

    def _check_for_bootstrap(self, name: str, lowest: int, highest: int, limits: str) -> None:
        value = getattr(self, name)
        if value is None:
            return
        if self.se != "bootstrap":
            raise ModelError(f"{name} is for se='bootstrap'. Ask for that, or leave it out.")
        if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
            raise ModelError(f"{name} must be a whole number from {limits}, not {value!r}.")


@dataclass(frozen=True, eq=False)
class SummarisedChunk:
    """A chunk with a row a researcher. For `qsem.sem`, a researcher is a cluster or a row."""

    ids: pd.Index
    group_codes: Ints
    by_group: dict[int, Summaries]  # of the groups that have members in this chunk
    n_works: dict[str, Ints]  # each researcher's number of rows, by table of works


@dataclass(frozen=True, eq=False)
class Problem:
    """A parameter table with its data's patterns, and how its results are to be shown."""

    table: ParameterTable
    variables: list[Variables]  # by group; those of the long form, if there is one
    patterns: list[Patterns]  # by group
    groups: tuple[str, ...]  # empty without groups
    labels: dict[str, str]
    n_observations: int  # what BIC counts
    is_q_model: bool  # then an outcome is shown as one paper, not as a part on each level
    shows_levels: bool
    family: str = LOGNORMAL
    long_form: LongForm | None = None  # of a wide model whose columns are exchangeable

    @property
    def has_drift(self) -> bool:
        return any(row.op == DRIFT for row in self.table.rows)

    @property
    def is_normal(self) -> bool:
        """Whether the researchers are independent, and their papers exchangeable and normal."""
        is_extended = self.has_drift or self.table.unit_factors or self.table.binary
        return self.family == LOGNORMAL and not is_extended

    def shown(self, name: str) -> str:
        """Return a name of the syntax as the results show it."""
        return self.labels.get(name, name.replace(PRODUCT, ":"))

    def described(self, row: Parameter) -> str:
        """Return a row as the results show it, such as Q ~ age."""
        return f"{self.shown(row.lhs)} {row.op} {self.shown(row.rhs)}".strip()


def patterns_by_group(chunks: Chunks[SummarisedChunk]) -> list[Patterns]:
    """Return the patterns of all chunks together."""
    patterns = chunks.total(_patterns_of_chunk)
    return [patterns[group] for group in sorted(patterns)]


def all_summaries(chunks: Chunks[SummarisedChunk]) -> list[Summaries]:
    """Return each group's summaries, for data that are in memory as one chunk."""
    assert isinstance(chunks, OneChunk)
    return list(chunks.chunk.by_group.values())


@one_thread()
def _patterns_of_chunk(chunk: SummarisedChunk) -> dict[int, Patterns]:
    return {group: patterns_of(summaries) for group, summaries in chunk.by_group.items()}


class TTest(NamedTuple):
    """How an effect that rests on few people or units is tested: by a t distribution."""

    freedom: float
    factor: float  # by which the estimate's variance is divided first


@dataclass(frozen=True, eq=False)
class Estimates:
    """The estimates and their sampling covariance. They hold no row of any researcher."""

    problem: Problem
    structure: Structure  # of the table as it is reported
    solution: Solution
    covariates: list[tuple[Floats, Floats]]  # by group, the covariates' means and covariances
    se: str  # how the standard errors were found
    is_linear: bool  # whether all == constraints are
    notes: tuple[str, ...]
    thin_rows: frozenset[int]  # those for which this kind of standard error fails
    t_tests: dict[int, TTest] = field(default_factory=dict)  # by row
    allows_for_dependence: bool = False  # between researchers, beyond what the model has

    @property
    def n_groups(self) -> int:
        return len(self.problem.patterns)

    @property
    def group_sizes(self) -> list[int]:
        return [patterns.n_researchers for patterns in self.problem.patterns]

    @property
    def n_parameters(self) -> int:
        return self.structure.n_parameters

    @property
    def loglik(self) -> float:
        return self.solution.loglik

    @property
    def aic(self) -> float:
        return -2 * self.loglik + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        return -2 * self.loglik + math.log(self.problem.n_observations) * self.n_parameters
