"""Why each score is what it is: what is usual for each paper, and what each career has against that."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qsem.arrays import Floats, Ints
from qsem.data.careers import Careers
from qsem.ranking.model import ModelBasis


@dataclass(frozen=True)
class Explanation:
    """`people` has a row for each researcher. Its ratios are of citations + 1.

    n_counted     the papers that have a count
    n_above       those of them that are cited more than is usual
    own           the geometric mean of their ratios to what is usual
    stretched     that ratio as it counts, on the scale of the population's average paper
    usual         what is usual for them, in citations, as a geometric mean too
    expected      the multiple of the typical Q that is expected without seeing any count
    middle        the median count
    n_with_half   how many of the most cited papers have half of the citations
    """

    usual: Floats  # (papers,) the citations of such a paper by the typical researcher, or NaN
    typical: float  # the same for the population's average paper
    people: pd.DataFrame
    is_of_counts: bool  # under a count family, a score is a rate, and does not follow from `own`


def explanation_of(basis: ModelBasis) -> Explanation:
    """Compare each paper that has a count with what is usual for it."""
    careers = basis.careers
    posterior = basis.posterior
    impact = careers.papers["impact"].to_numpy()
    is_of_counts = basis.model.count_estimates is not None
    as_count = np.exp if is_of_counts else np.expm1
    usual = as_count(posterior.typical + basis.paper_effects)

    papers = pd.DataFrame(
        {
            "impact": impact,
            "usual": np.log1p(usual),
            "is_above": impact > np.log1p(np.maximum(usual, 0)),
        }
    )
    by_person = papers.groupby(careers.owners)
    means = by_person.mean()
    departures = means["impact"] - means["usual"]
    people = pd.DataFrame(
        {
            "n_counted": by_person["impact"].count(),
            "n_above": by_person["is_above"].sum(),
            "own": np.exp(departures),
            "stretched": np.exp(departures * posterior.stretches),
            "usual": np.expm1(means["usual"]),
            "expected": np.exp(posterior.prior_means - posterior.typical),
            "middle": np.expm1(by_person["impact"].median()),
            "n_with_half": _n_with_half(careers),
        }
    )
    return Explanation(usual, float(as_count(posterior.typical)), people, is_of_counts)


def _n_with_half(careers: Careers) -> Ints:
    counts = careers.papers["citations"].clip(lower=0).fillna(0).to_numpy()
    order = np.argsort(-counts)
    owners = careers.owners[order]
    running = pd.Series(counts[order]).groupby(owners).cumsum().to_numpy()
    is_short = running < np.bincount(careers.owners, counts)[owners] / 2
    return 1 + np.bincount(owners[is_short], minlength=len(careers.researchers))
