"""Whether rank()'s defaults are fair, on simulated data: python benchmarks/rank_fairness.py [SAMPLES]

Each world has one thing in it that is not the researchers' work.
"""

import sys

import numpy as np
import pandas as pd
from worlds import (
    FIELD_EFFECTS,
    careers,
    counted,
    in_fields,
    in_teams,
    short_careers,
    unequally_cited,
    with_preprints,
)

import qsem


def rank(papers, **options):
    """Rank these papers without their column of the truth."""
    return qsem.fit(papers.drop(columns="true_q")).rank(**options)


def error_of(ranking, papers):
    return ranking["q"] - papers.groupby("researcher")["true_q"].first()


def places_lost(random, adjust, have_titles):
    """Return how far those who also post preprints fall, on average."""
    papers = counted(careers(random, 200)).assign(type="article")
    posters = papers["researcher"].unique()[:50]
    doubled = with_preprints(random, papers, posters, have_titles)
    moves = rank(doubled, adjust=adjust)["rank"] - rank(papers, adjust=adjust)["rank"]
    return moves[posters].mean()


def correlation_with_field(random, adjust):
    papers = in_fields(random, careers(random, 120), FIELD_EFFECTS)
    effects = papers.groupby("researcher")["subject"].first().map(dict(enumerate(FIELD_EFFECTS)))
    return error_of(rank(counted(papers), adjust=adjust), papers).corr(effects)


def correlation_with_start(random, adjust, column):
    papers = counted(short_careers(random, is_window=column == "c10"))
    ranking = rank(papers.rename(columns={"citations": column}), adjust=adjust)
    return ranking["q"].corr(papers.groupby("researcher")["year"].min())


def share_of_the_top(random, adjust, by):
    """Return the share of the top tenth that goes to the half who can expect few citations."""
    ranking = rank(unequally_cited(random, 200, by), adjust=adjust, top=20)
    return ranking["p_top"].iloc[::2].sum() / ranking.top


def coverage_of_ranks(random, adjust):
    """Return how often the little-cited field's rank intervals hold the truth."""
    papers = unequally_cited(random, 200, "both")
    ranking = rank(papers, adjust=adjust)
    true_rank = papers.groupby("researcher")["true_q"].first().rank(ascending=False)
    return true_rank.between(ranking["rank_lower"], ranking["rank_upper"]).iloc[::2].mean()


def lead_of_the_young(random, adjust):
    """Return how far the young score above the old of equal Q, in the little-cited field."""
    papers = unequally_cited(random, 200, "both")
    q = rank(papers, adjust=adjust)["q"].iloc[::2]
    true_q = papers.groupby("researcher")["true_q"].first().iloc[::2]
    errors = q - np.polyval(np.polyfit(true_q, q, 1), true_q)
    is_young = errors.index % 8 < 2
    return errors[is_young].mean() - errors[~is_young].mean()


def is_cautioned(random, adjust, team_size):
    """In teams, most people have one paper."""
    papers = careers(random, 30, var_q=0, n_papers=1.3 if team_size > 1 else 15)
    return bool(rank(counted(in_teams(papers, team_size)), adjust=adjust).caution)


CASES = {
    "preprints with titles: places lost": (places_lost, True),
    "preprints without titles: places lost": (places_lost, False),
    "three fields: correlation of the error with the field": (correlation_with_field,),
    "two-year careers: correlation of Q with the start": (correlation_with_start, "citations"),
    "open windows of c10: the same": (correlation_with_start, "c10"),
    "a field with few citations: its half's share of the top": (share_of_the_top, "field"),
    "careers of three years against 25: the same": (share_of_the_top, "youth"),
    "both at once: the little-cited field's share": (share_of_the_top, "both"),
    "both at once: coverage of its ranks": (coverage_of_ranks,),
    "both at once: the lead of its young in Q": (lead_of_the_young,),
    "pure luck, teams of five: share with a caution": (is_cautioned, 5),
    "pure luck, no teams: share with a caution": (is_cautioned, 1),
}


def main():
    n_samples = int(sys.argv[1]) if len(sys.argv) > 1 else 50
    rows = {}
    for title, (measure, *arguments) in CASES.items():
        n_of_case = n_samples // 10 if measure is places_lost else n_samples
        rows[title] = {}
        for name, adjust in (("by default", "auto"), ("adjust=()", ())):
            generators = map(np.random.default_rng, range(n_of_case))
            rows[title][name] = np.mean(
                [measure(random, adjust, *arguments) for random in generators]
            )
    print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    main()
