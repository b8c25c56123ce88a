"""Why each score is what it is: what is usual for each paper, and what each career has against that."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data.careers import Careers
from qsem.ranking.model import ModelBasis


@dataclass(frozen=True)
class Explanation:
    """`people` has a row for each researcher.

    n_counted     the papers that have a count
    n_above       those of them that are cited more than is usual
    n_in_teams    those that count as less than a paper, for their many authors
    worth         how many papers these count as
    own           the multiple of the typical score that the papers show, before any shrinking
    usual         what is usual for them, in citations, as a geometric mean of citations + 1
    middle        the median count
    n_with_half   how many of the most cited papers have half of the citations
    """

    usual: Floats  # (papers,) the citations of such a paper by the typical researcher, or NaN
    departures: Floats  # (papers,) from the typical Q, once converted to the average paper, or NaN
    typical: float  # the usual citations of the population's average paper
    people: pd.DataFrame
    is_of_counts: bool  # under a count family, a score is a rate


def explanation_of(basis: ModelBasis) -> Explanation:
    """Compare each paper that has a count with what is usual for it."""
    observed = basis.observed
    counted = observed.papers.counted
    family = basis.model.family
    typical = basis.posterior.typical
    log_multiples = observed.papers.log_multiples(observed.parameters)
    usual = family.usual_citations(typical, log_multiples)
    is_in_team = counted.shares < 1

    papers = pd.DataFrame(
        {
            "impact": counted.impact,
            "usual": usual,
            "log_usual": np.log1p(usual),
            "departure": family.converted(counted.impact, log_multiples) - typical,
            "n_above": counted.impact > np.log1p(np.maximum(usual, 0)),
            "n_in_teams": is_in_team,
            "worth": counted.shares * is_in_team,
        },
        counted.rows,
        dtype=float,
    ).reindex(range(len(basis.careers.papers)))
    by_person = papers.groupby(basis.careers.owners)
    people = by_person[["n_above", "n_in_teams"]].sum().astype(int)
    people["worth"] = by_person["worth"].sum()
    people["n_counted"] = by_person["impact"].count()
    people["own"] = np.exp(np.clip(observed.adjusted_rows.outcome_means[:, 0] - typical, -50, 50))
    people["usual"] = np.expm1(by_person["log_usual"].mean())
    people["middle"] = np.expm1(by_person["impact"].median())
    people["n_with_half"] = _n_with_half(basis.careers)
    of_average = family.usual_citations(typical, np.zeros(1))
    return Explanation(
        usual=papers["usual"].to_numpy(),
        departures=papers["departure"].to_numpy(),
        typical=float(of_average[0]),
        people=people,
        is_of_counts=basis.model.is_of_counts,
    )


def _n_with_half(careers: Careers) -> Ints:
    counts = careers.papers["citations"].clip(lower=0).fillna(0).to_numpy()
    order = np.argsort(-counts)
    owners = careers.owners[order]
    running = pd.Series(counts[order]).groupby(owners).cumsum().to_numpy()
    is_short = running < np.bincount(careers.owners, counts)[owners] / 2
    return 1 + np.bincount(owners[is_short], minlength=len(careers.researchers))
