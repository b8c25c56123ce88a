"""What a report needs to explain a ranking: why each score is what it is, and any pair's chance.

For the chances, a page gets the posterior in few numbers a person.
Neighbouring nodes of the grid are merged, and the loadings on the coefficients are cut to their
principal components, as far as the number of people makes necessary. At a merged node, the difference
of two people's Q has a t distribution around the difference of their means, with the squared scale

    alone(a)² + alone(b)² - 2 R(a, b) shared(a) shared(b) + |loadings(a) - loadings(b)|².

R is the product of their rows of teams, each of which has the length 1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.engine.within.papers import PaperRows
from qsem.grouping import Owners
from qsem.ranking.forecast import ForecastModel
from qsem.ranking.model.papers import CountedPapers
from qsem.ranking.model.posterior import JointPosterior
from qsem.ranking.results.table import Basis, ModelBasis, UnitBasis

_MOST_NUMBERS = 200_000
_NUMBERS_A_NODE = 20  # for each person; with fewer, nodes are merged
_N_WITHOUT_LOADINGS = 3


@dataclass(frozen=True)
class Explanation:
    """`people` has a row for each researcher.

    n_counted     the papers that have a count
    n_above       those of them that are cited more than is usual
    n_lost        how many fewer they count as, for their many authors
    own           the multiple of the typical score that the papers show, before any shrinking
    level         what is usual for them, as a multiple of what is usual for the average paper
    middle        the median count
    """

    usual: Floats  # (papers,) the citations of such a paper by the typical researcher, or NaN
    departures: Floats  # (papers,) from the typical Q, once converted to the average paper, or NaN
    people: pd.DataFrame


def explanation_of(basis: ModelBasis) -> Explanation:
    """Compare each paper that has a count with what is usual for it."""
    observed = basis.observed
    counted = observed.papers.counted
    family = basis.model.family
    typical = basis.posterior.typical
    log_multiples = observed.papers.log_multiples(observed.parameters)
    usual = family.usual_citations(typical, log_multiples)

    by_person = Owners(counted.owners, counted.n_researchers)
    log_usual = np.log1p(np.maximum(usual, 0))
    average_citations = family.usual_citations(typical, np.zeros(1))[0]
    people = {
        "n_counted": counted.n_papers,
        "n_above": by_person.sums(1.0 * (counted.impact > log_usual)).astype(int),
        "n_lost": by_person.sums(1 - counted.shares),
        "own": own_multiples(basis, observed.adjusted_rows),
        "level": np.exp(by_person.sums(np.log1p(usual)) / counted.n_papers)
        / (average_citations + 1),
        "middle": np.expm1(pd.Series(counted.impact).groupby(counted.owners).median()),
    }
    by_paper = np.full((2, len(basis.careers.papers)), np.nan)
    by_paper[0, counted.rows] = usual
    by_paper[1, counted.rows] = family.converted(counted.impact, log_multiples) - typical
    return Explanation(by_paper[0], by_paper[1], pd.DataFrame(people))


def own_multiples(basis: Basis, rows: PaperRows) -> Floats:
    """Return the multiple of the typical score that each one's rows show, before any shrinking."""
    means = rows.outcome_means[:, 0]
    if isinstance(basis, UnitBasis):
        weights = rows.counts / (1 + rows.counts * basis.observed.parameters.ratio)
        totals = weights @ basis.shares
        means = (weights * means) @ basis.shares / np.where(totals > 0, totals, 1)
    return np.exp(np.clip(means - basis.posterior.typical, -50, 50))


def recent_multiples(basis: Basis, first_year: int) -> pd.DataFrame:
    """Return `n_recent`, `n_cited` and the multiple `recent` of each one's papers from this year on."""
    counted = basis.observed.papers.counted
    listed = counted
    if basis.is_of_units:  # whose careers have a paper of several members once
        listed = CountedPapers(basis.careers, counted.last_year)
    is_recent = listed.years >= first_year
    is_cited = is_recent & (listed.impact != 0)
    rows = basis.observed.adjusted_rows.only(counted.years >= first_year)
    return pd.DataFrame(
        {
            "n_recent": np.bincount(listed.owners[is_recent], minlength=listed.n_researchers),
            "n_cited": np.bincount(listed.owners[is_cited], minlength=listed.n_researchers),
            "recent": own_multiples(basis, rows),
        }
    )


def pulls_on_the_forecast(basis: ModelBasis) -> Floats:
    """Return for each paper a number that grows with how far it raises its author's forecast, or 0.

    That is its departure from its author's Q in its year, times its weight and what is left of a drift
    of that year.
    """
    assert isinstance(basis.model, ForecastModel) and basis.outlook is not None
    observed = basis.observed
    counted = observed.papers.counted
    waits = np.maximum(basis.outlook.years[0] - counted.years, 0)
    left = basis.model.grid.mean_drift.persistence**waits
    pulls = np.zeros(len(basis.careers.papers))
    pulls[counted.rows] = (
        observed.weights * (observed.normal.values - observed.guesses.paper_means) * left
    )
    return np.nan_to_num(pulls)


class MergedNode(NamedTuple):
    """`people` has a row for each researcher: the mean, alone, shared, and then the loadings."""

    weight: float
    people: Floats


def merged_nodes(posterior: JointPosterior) -> list[MergedNode]:
    """Return as many nodes as there is room for, with about equal weights."""
    weights = posterior.grid.weights
    room = max(_MOST_NUMBERS // len(posterior.mean), _N_WITHOUT_LOADINGS + 1)
    n_merged = max(room // _NUMBERS_A_NODE, 1)
    merged_of_node = ((np.cumsum(weights) - weights / 2) * n_merged).astype(int)
    groups = [np.flatnonzero(merged_of_node == place) for place in np.unique(merged_of_node)]
    n_loadings = room // len(groups) - _N_WITHOUT_LOADINGS
    return [_merged(posterior, nodes, n_loadings) for nodes in groups if weights[nodes].sum() > 0]


def _merged(posterior: JointPosterior, nodes: Ints, n_loadings: int) -> MergedNode:
    """The spread of the means between the nodes becomes further loadings."""
    weight = posterior.grid.weights[nodes].sum()
    shares = posterior.grid.weights[nodes] / weight
    means = posterior.mixture.means[:, nodes]
    mean = means @ shares
    variances = posterior.conditional_variances[:, nodes] @ shares
    coefficient_errors = posterior.coefficient_loadings(int(nodes[shares.argmax()]))
    loadings = np.hstack([coefficient_errors, (means - mean[:, None]) * np.sqrt(shares)])
    loadings -= loadings.mean(axis=0)  # what everyone shares drops out of a difference

    _, directions = np.linalg.eigh(loadings.T @ loadings)
    kept = loadings @ directions[:, -n_loadings:]
    lost = np.maximum((loadings**2).sum(axis=1) - (kept**2).sum(axis=1), 0)
    shared_shares = 0.0 if posterior.sharing is None else posterior.sharing.shared_variances
    columns = [mean, np.sqrt(variances + lost), np.sqrt(variances * shared_shares), kept]
    return MergedNode(float(weight), np.column_stack(columns))
