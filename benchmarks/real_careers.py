"""Are rankings fair, reliable and of use on real careers?

    python benchmarks/real_careers.py FOLDER_WITH_THE_REAL_CAREERS [--samples 10]

Each set of careers is changed in a way that should not matter, or is cut in two.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import qsem

FILES = {
    "faculty": "faculty_openalex.csv",
    "Liu": "liu2018_first1000.txt",
    "Dutch": "dutch_social_science.csv.gz",
    "physicists": "physicists.csv.gz",
}
CUT_OFFS = {
    "faculty": (2004, 2009, 2014),
    "Liu": (1989, 1994, 1999),
    "Dutch": (2007, 2012, 2017),
    "physicists": (1998, 2003, 2008, 2013),
}
YEARS_AHEAD = 5
FEWEST_PAPERS = 3  # before a cut-off, and again after it
FEWEST_IN_A_HALF = 5


def papers_of(folder, name):
    """Return the papers with the columns that bear on a default ranking."""
    papers = qsem.read(folder / FILES[name]).papers
    kept = papers.filter(["researcher", "paper", "year", "citations", "work_type", "n_authors"])
    kept.attrs = {}
    return kept.dropna(subset="citations").astype({"researcher": str})


def moved(papers, random, share_moved, share_kept):
    """Put a random share of the people in a field of their own, and thin their citations.

    Return their share of the top tenth, and the spread of their scores against the others'.
    """
    people = papers["researcher"].unique()
    movers = random.permutation(people)[: round(share_moved * len(people))]
    is_moved = papers["researcher"].isin(movers)
    thinned = random.binomial(papers["citations"].round().astype(int), share_kept)
    changed = papers.drop(columns="paper", errors="ignore").assign(
        field=np.where(is_moved, "little cited", "usual"),
        citations=np.where(is_moved, thinned, papers["citations"]),
    )
    q = qsem.fit(changed).rank()["q"]
    share_of_top = q.nlargest(round(len(q) / 10)).index.isin(movers).mean()
    return share_of_top, q[movers].std() / q.drop(movers).std()


def agreement_of_halves(papers, random):
    """Return the correlation of the scores from two random halves of each career."""
    shuffled = papers.sample(frac=1, random_state=random)
    by_person = shuffled.groupby("researcher")
    is_first = by_person.cumcount() % 2 == 0
    is_long = by_person["citations"].transform("size") >= 2 * FEWEST_IN_A_HALF
    first = qsem.fit(shuffled[is_long & is_first]).rank()["q"]
    second = qsem.fit(shuffled[is_long & ~is_first]).rank()["q"]
    return first.corr(second)


def as_of(papers, name, cut_off, by_year, gained):
    """Return the papers up to a year, with the citations that they had by then.

    Only the physicists' are known. The others' are thinned by the share of its citations that a
    physicist's paper of that age had. Liu's are for a fixed window, and stay.
    """
    earlier = papers[papers["year"] <= cut_off]
    if name == "Liu":
        return earlier
    if name == "physicists":
        counts = by_year[by_year["citing_year"] <= cut_off].groupby("paper")["count"].sum()
        return earlier.assign(citations=earlier["paper"].map(counts).fillna(0))

    ages_then = (cut_off - earlier["year"]).astype(int)
    ages_now = (papers["year"].max() - earlier["year"]).astype(int)
    shares = gained.take(ages_then, mode="clip") / gained.take(ages_now, mode="clip")
    citations = np.random.default_rng(0).binomial(earlier["citations"].astype(int), shares)
    if "paper" in earlier:  # co-authors keep one count
        citations = pd.Series(citations, earlier.index).groupby(earlier["paper"]).transform("first")
    return earlier.assign(citations=citations)


def gained_by_age(physicists, by_year):
    """Return a paper's mean citations up to each age, from papers that have had 20 years."""
    old = physicists[physicists["year"] <= 1998].drop_duplicates("paper")
    cited = by_year.merge(old[["paper", "year"]])
    ages = (cited["citing_year"] - cited["year"]).clip(lower=0).astype(int)
    return np.cumsum(np.bincount(ages, cited["count"])[:21]) / len(old)


def percentiles(papers):
    """Return each paper's place among those of its year, from 0 to 1."""
    return papers.groupby("year")["citations"].rank(pct=True)


def h_index(citations):
    descending = np.sort(citations.to_numpy())[::-1]
    return np.count_nonzero(descending > np.arange(len(descending)))


def back_test(papers, earlier, cut_off):
    """Return each predictor's rank correlation with the mean percentile of the later papers."""
    later = papers[papers["year"].between(cut_off + 1, cut_off + YEARS_AHEAD)]
    outcome = percentiles(later).groupby(later["researcher"]).agg(["mean", "size"])
    people = earlier["researcher"]
    usual = earlier.groupby("year")["citations"].transform("mean")
    fit = qsem.fit(earlier)
    predictors = pd.DataFrame(
        {
            "forecast": fit.forecast(years=YEARS_AHEAD)["q"],
            "ranking": fit.rank()["q"],
            "mean percentile": percentiles(earlier).groupby(people).mean(),
            "normalised citations": (earlier["citations"] / usual).groupby(people).mean(),
            "share of top papers": (percentiles(earlier) > 0.9).groupby(people).mean(),
            "h-index": earlier["citations"].groupby(people).agg(h_index),
        }
    )
    is_judged = (people.value_counts() >= FEWEST_PAPERS) & (outcome["size"] >= FEWEST_PAPERS)
    judged = is_judged.index[is_judged]
    return predictors.loc[judged].corrwith(outcome["mean"][judged], method="spearman")


def fairness(papers, n_samples):
    rows = []
    for seed in range(n_samples):
        random = np.random.default_rng(seed)
        top, spread = moved(papers, random, 0.5, 1 / 12)
        _, spread_of_most = moved(papers, random, 0.85, 1 / 40)
        rows.append(
            {
                "half moved: share of the top": top,
                "their spread": spread,
                "85% moved: their spread": spread_of_most,
                "split halves": agreement_of_halves(papers, random),
            }
        )
    return pd.DataFrame(rows).mean()


def main(folder, n_samples):
    careers = {name: papers_of(folder, name) for name in FILES}
    table = pd.DataFrame({name: fairness(careers[name], n_samples) for name in careers})
    print(table.T.round(3).to_string())

    by_year = pd.read_csv(folder / "physicists_by_year.csv.gz")
    gained = gained_by_age(careers["physicists"], by_year)
    rows = {}
    for name, papers in careers.items():
        for cut_off in CUT_OFFS[name]:
            earlier = as_of(papers, name, cut_off, by_year, gained)
            rows[name, cut_off] = back_test(papers, earlier, cut_off)
    table = pd.DataFrame(rows).T
    means = table.groupby(level=0, sort=False).mean()
    means.loc["all"] = table.mean()
    print(means.round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--samples", type=int, default=10)
    arguments = parser.parse_args()
    main(arguments.folder, arguments.samples)
