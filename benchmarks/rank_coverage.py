"""Coverage of rank()'s intervals on simulated data: python benchmarks/rank_coverage.py [SAMPLES]

SAMPLES is for 40 researchers. Worlds of 400 get a tenth as many, and so as many intervals.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from worlds import careers, counted, in_labs, in_rare_fields, unequally_cited

import qsem


def counts(random, n_researchers, **options):
    return counted(careers(random, n_researchers, **options))


def rare_fields(random, n_researchers):
    return counted(in_rare_fields(random, careers(random, n_researchers)))


def disadvantaged(random, n_researchers, by):
    """Return a world in which only those who can expect few citations are judged."""
    papers = unequally_cited(random, n_researchers, by, is_poisson=False)
    return papers.assign(is_judged=papers["researcher"] % 2 == 0)


def rare_citations(random, n_researchers, family):
    """Return counts with a median rate of 0.14 a paper."""
    papers = qsem.simulate.q_model(
        n_researchers, seed=random, mean_q=-2, mean_n=2.6, var_n=0.25, luck=1, family=family
    )
    return papers[["researcher", "citations", "true_q"]]


# Each world has a function that makes its papers, and the family that they are fitted with.
WORLDS = {
    "15 papers each": (counts, "lognormal"),
    "5 papers each": (partial(counts, n_papers=5), "lognormal"),
    "small differences, Var(Q) 0.05": (partial(counts, var_q=0.05), "lognormal"),
    "no differences": (partial(counts, var_q=0), "lognormal"),
    "rare fields": (rare_fields, "lognormal"),
    "the young half": (partial(disadvantaged, by="youth"), "lognormal"),
    "the little-cited half": (partial(disadvantaged, by="field"), "lognormal"),
    "the little-cited half, of whom some are young": (
        partial(disadvantaged, by="both"),
        "lognormal",
    ),
    "shared papers, chance 0.2": (partial(in_labs, chance=0.2), "lognormal"),
    "shared papers, chance 0.6": (partial(in_labs, chance=0.6), "lognormal"),
    "shared papers, no differences": (partial(in_labs, chance=0.6, var_q=0), "lognormal"),
    "Poisson, rare citations": (partial(rare_citations, family="poisson"), "poisson"),
    "negative binomial, the same": (
        partial(rare_citations, family="negative_binomial"),
        "negative_binomial",
    ),
}


def results_of_sample(papers, family):
    """Return the shares of intervals that hold the truth, and whether someone is set apart."""
    true_q = papers.groupby("researcher")["true_q"].first()
    ranking = qsem.fit(papers.drop(columns="true_q"), family=family).rank()
    true_rank = true_q.rank(ascending=False)
    judged = (
        papers["researcher"][papers["is_judged"]].unique()
        if "is_judged" in papers
        else true_q.index
    )
    return {
        "Q": true_q.between(ranking["ci_lower"], ranking["ci_upper"])[judged].mean(),
        "rank": true_rank.between(ranking["rank_lower"], ranking["rank_upper"])[judged].mean(),
        "someone apart": not ranking.caution,
    }


def main():
    n_samples = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    wanted = sys.argv[2] if len(sys.argv) > 2 else ""
    for title, (make_papers, family) in WORLDS.items():
        for n_researchers in (40, 400) if wanted in title else ():
            generators = map(np.random.default_rng, range(n_samples * 40 // n_researchers))
            samples = [
                results_of_sample(make_papers(random, n_researchers), family)
                for random in generators
            ]
            shares = ", ".join(
                f"{name} {share:.1%}" for name, share in pd.DataFrame(samples).mean().items()
            )
            print(f"{title}, {n_researchers} researchers: {shares}", flush=True)


if __name__ == "__main__":
    main()
