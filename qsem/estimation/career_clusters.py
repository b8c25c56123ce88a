"""Standard errors of paper covariates, clustered by researcher.

A person's papers of one period share more than Q, so the likelihood overstates what they say of a
covariate that changes along a career. The sandwich does not, but it is too small and too noisy where a
few people decide an effect. As in Young (2016), both faults are worked out from each person's share h
of the information on that effect.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data.careers import Careers, works_table
from qsem.data.chunks import Chunks
from qsem.data.dataset import Dataset
from qsem.engine.search.sampling import compressed
from qsem.engine.search.solution import Solution
from qsem.estimation.problem import Estimates, SummarisedChunk
from qsem.estimation.shared_papers import GradientLoadings
from qsem.model.career_time import CURVE_COLUMNS
from qsem.model.model import Model
from qsem.model.terms import Term
from qsem.model.variables import varies
from qsem.syntax.table import WITHIN, Parameter
from qsem.threads import one_thread

_ONE_PERSON_DECIDES = 0.9  # as the sum of h²

# How much likelier a colleague is to have someone's event in the same year, from 0 to 1.
_LEAST_AGREEMENT = 0.3
_NEARLY_THE_BEST = 0.8  # a larger unit with this share of the best agreement is preferred
_FEWEST_PAIRS = 10  # that agree


class CareerClusters(NamedTuple):
    """The clustered errors of some scaled parameters."""

    root: Floats  # (parameters, any number) of their covariance
    freedoms: Floats  # (parameters,) by Satterthwaite's method, and 0 if one person decides


class SharedEvent(NamedTuple):
    """A column of units whose people have an event together."""

    column: str
    units: pd.Series  # of each researcher
    freedom: int  # one less than the units that have it

    def errors(self, by_person: CareerClusters, by_unit: CareerClusters) -> CareerClusters:
        """Return the larger errors and the fewer degrees of freedom. Few units can agree by chance."""
        ratios = np.linalg.norm(by_unit.root, axis=1) / np.linalg.norm(by_person.root, axis=1)
        freedoms = np.minimum(by_person.freedoms, by_unit.freedoms).clip(max=self.freedom)
        return CareerClusters(by_person.root * np.maximum(ratios, 1)[:, None], freedoms)


def shared_event(years: Floats, units: pd.DataFrame) -> SharedEvent | None:
    """Return the column whose units explain who has an event, given everyone's year or NaN.

    Colleagues may have it in one year, or all have it at some time while other units do not.
    """
    at_any_time = np.where(np.isnan(years), np.nan, 0.0)
    # The column with the fewest units has the largest ones.
    largest_first = units.nunique().sort_values(kind="stable").index
    for times in (years, at_any_time):
        agreements = {column: _agreement(times, units[column]) for column in units}
        enough = max(_LEAST_AGREEMENT, _NEARLY_THE_BEST * max(agreements.values()))
        for column in largest_first:
            if agreements[column] >= enough:
                n_units = units[column][~np.isnan(years)].nunique()
                return SharedEvent(column, units[column], n_units - 1)
    return None


def _agreement(times: Floats, units: pd.Series) -> float:
    """Return how much likelier than anyone a colleague is to have someone's event at the same time."""
    together = units.groupby([units, times]).size()
    n_pairs = together @ (together - 1) / 2
    if n_pairs < _FEWEST_PAIRS:
        return 0.0
    n_colleagues = units.value_counts()[together.index.get_level_values(0)] - 1
    share = 2 * n_pairs / (together.to_numpy() @ n_colleagues)
    by_time = pd.Series(times).value_counts()
    chance = by_time @ (by_time - 1) / (by_time.sum() * (len(times) - 1))
    return float((share - chance) / (1 - chance)) if chance < 1 else 0.0


def changing_terms(model: Model, dataset: Dataset) -> list[Term]:
    """Return the paper covariates that change along some career, without the year effects."""
    terms = []
    for works in model.design.works:
        for term in works.terms:
            names = [column.name for column in term.columns]
            work = partial(_count_changing, works.capacity.works, names)
            if not term.is_years and dataset.chunks.total(work):
                terms.append(term)
    return terms


def outcome_relations(model: Model) -> list[Parameter]:
    """Return the free paths and covariances between the outcomes of one paper."""
    outcomes = {name for works in model.design.works for name in works.outcomes}
    return [
        row
        for row in model.table.rows
        if row.level == WITHIN and row.value is None and len({row.lhs, row.rhs} & outcomes) == 2
    ]


def career_clusters(
    estimates: Estimates,
    parameters: np.ndarray,
    chunks: Chunks[SummarisedChunk],
    units: pd.Series | None,
) -> CareerClusters:
    """Return the clustered errors of the parameters at these places.

    `units` names each researcher's cluster, if that is more than their own career.
    """
    solution = estimates.solution
    directions = solution.scaled_root @ solution.scaled_root[parameters].T
    directions /= np.linalg.norm(solution.scaled_root[parameters], axis=1)
    influences, power_sums = chunks.total(partial(_sums, solution, directions, units))
    total, squares, cubes = power_sums
    squares = squares / total**2
    cubes = cubes / total**3
    is_decided_by_one = squares >= _ONE_PERSON_DECIDES
    squares[is_decided_by_one] = _ONE_PERSON_DECIDES

    # Each residual has lost its share h to the effect, and about 1 / n to all other effects.
    n_researchers = sum(estimates.group_sizes)
    share_left = (1 - squares) * (1 - 1 / n_researchers)
    sizes = np.linalg.norm(solution.scaled_root[parameters], axis=1) / np.sqrt(share_left)
    with np.errstate(divide="ignore"):
        freedoms = (1 - squares) ** 2 / (squares - 2 * cubes + squares**2)
    root = (compressed(np.vstack(influences)) * sizes).T
    return CareerClusters(root, np.where(is_decided_by_one, 0.0, np.maximum(freedoms, 1.0)))


def _count_changing(works: str, names: list[str], careers: Careers) -> int:
    table = works_table(careers, works)
    return sum(name in CURVE_COLUMNS or varies(table, name) for name in names)


@one_thread()
def _sums(
    solution: Solution, directions: Floats, units: pd.Series | None, chunk: SummarisedChunk
) -> tuple[list[Floats], Floats]:
    """Return rows with the cross product of the clusters' gradients along these directions.

    Return too the sums (3, directions) of their information, of its square and of its cube.
    """
    gradients = np.zeros((len(chunk.ids), directions.shape[1]))
    information = np.zeros_like(gradients)
    for group, members in chunk.by_group.items():
        is_member = chunk.group_codes == group
        gradients[is_member] = solution.researcher_gradients(group, members) @ directions
        information[is_member] = GradientLoadings(solution, group, members).information(directions)
    if units is not None:
        keys = units[chunk.ids].to_numpy()
        gradients = pd.DataFrame(gradients).groupby(keys).sum().to_numpy()
        information = pd.DataFrame(information).groupby(keys).sum().to_numpy()
    power_sums = np.array([(information**power).sum(axis=0) for power in (1, 2, 3)])
    return [compressed(gradients)], power_sums
