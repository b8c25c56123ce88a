"""Simulated careers with fields, years, preprints and co-authors, for judging rankings.

A table has a row a paper, with researcher, impact and true_q. `counted` turns impact into citations.
"""

import numpy as np
import pandas as pd

MEAN_Q = 2.6
LUCK = 1.75
FIELD_EFFECTS = (-1.0, 0.0, 1.0)


def careers(random, n_researchers, var_q=0.45, n_papers=15, mean_q=MEAN_Q):
    """Return careers of about so many papers each."""
    lengths = np.rint(random.lognormal(np.log(n_papers) - 0.125, 0.5, n_researchers)).clip(1)
    people = np.repeat(np.arange(n_researchers), lengths.astype(int))
    true_q = random.normal(mean_q, np.sqrt(var_q), n_researchers)[people]
    impact = true_q + random.normal(0, np.sqrt(LUCK), len(people))
    return pd.DataFrame({"researcher": people, "impact": impact, "true_q": true_q})


def counted(papers):
    """Return the papers with whole citations in place of impact. Any effects multiply them."""
    effects = papers.get("effect", 0.0)
    citations = np.rint(np.expm1(papers["impact"] - effects) * np.exp(effects)).clip(0)
    return papers.drop(columns=["impact", "effect"], errors="ignore").assign(citations=citations)


def with_effects(papers, effects):
    """Add an effect to each paper. Q is measured at the average paper, so the truth moves too."""
    return papers.assign(
        impact=papers["impact"] + effects,
        effect=effects - effects.mean(),
        true_q=papers["true_q"] + effects.mean(),
    )


def in_fields(random, papers, effects, shares=None):
    """Give each researcher one field, in the column subject."""
    fields = random.choice(len(effects), papers["researcher"].max() + 1, p=shares)
    subject = fields[papers["researcher"]]
    return with_effects(papers.assign(subject=subject), np.asarray(effects)[subject])


def in_rare_fields(random, papers):
    """Make a field for every four researchers. Most fields then have only one or two."""
    n_fields = (papers["researcher"].max() + 1) // 4
    shares = 1 / np.arange(1, n_fields + 1)
    return in_fields(random, papers, random.normal(0, 0.6, n_fields), shares / shares.sum())


def short_careers(random, is_window):
    """Return 30 careers of two years, with citations to date or in a window of ten years."""
    papers = careers(random, 30, n_papers=6, mean_q=3.2)
    starts = random.integers(2004 if is_window else 2012, 2025, 30)
    years = starts[papers["researcher"]] + random.integers(0, 2, len(papers))
    ages = np.minimum(2026 - years, 10 if is_window else np.inf)
    return with_effects(papers.assign(year=years), np.log(ages / 10))


def unequally_cited(random, n_researchers, by, is_poisson=True):
    """Return counts, of which the researchers with even numbers can expect few.

    `by` is "field", "youth" or "both". Under "both", the even ones are in the little-cited field, and a
    quarter of each field is young. All have the same distribution of Q and of numbers of papers.
    Poisson counts are not from the ranking's model, so only the order of their true Q can be compared.
    """
    papers = careers(random, n_researchers, n_papers=20, mean_q=3.0 if is_poisson else 3.5)
    is_even = papers["researcher"] % 2 == 0
    effects = 0.0
    if by != "youth":
        papers["field"] = np.where(is_even, "mathematics", "biology")
        effects -= 2.5 * is_even
    if by != "field":
        is_young = is_even if by == "youth" else papers["researcher"] % 8 < 2
        ages = random.integers(0, np.where(is_young, 3, 25))
        papers["year"] = 2025 - ages
        effects += 1.3 * np.log(np.minimum(ages + 0.3, 10) / 10)
    if not is_poisson:
        return counted(with_effects(papers, effects))
    citations = random.poisson(np.exp(papers["impact"] + effects))
    return papers.drop(columns="impact").assign(citations=citations)


def with_preprints(random, papers, posters, have_titles):
    """Let the posters have a little-cited preprint of each of their papers."""
    papers = papers.assign(title="Paper " + papers.index.astype(str))
    preprints = papers[papers["researcher"].isin(posters)].assign(type="preprint")
    preprints["citations"] = random.binomial(preprints["citations"].astype(int), 0.05)
    both = pd.concat([papers, preprints], ignore_index=True)
    return both if have_titles else both.drop(columns="title")


def in_teams(papers, size):
    """Replace each researcher by a team whose members are all on each of its papers."""
    members = [
        papers.assign(researcher=papers["researcher"] * size + member, paper=papers.index)
        for member in range(size)
    ]
    return pd.concat(members, ignore_index=True)


def in_labs(random, n_researchers, chance, var_q=0.45):
    """Return labs of five. Someone is on each of a colleague's papers with this chance.

    A paper's impact is the mean capacity of its authors, plus luck. Citations cannot show more than
    that, so a researcher's true Q here is the expected impact of their papers.
    """
    led = careers(random, n_researchers, var_q, n_papers=6)
    capacities = led.groupby("researcher")["true_q"].first().to_numpy()
    colleagues = led["researcher"].to_numpy()[:, None] // 5 * 5 + np.arange(5)
    is_author = (random.random(colleagues.shape) < chance) | (
        colleagues == led[["researcher"]].to_numpy()
    )
    expected = (capacities[colleagues] * is_author).sum(axis=1) / is_author.sum(axis=1)
    impact = expected + (led["impact"] - led["true_q"]).to_numpy()

    paper, place = np.nonzero(is_author)
    papers = pd.DataFrame({"researcher": colleagues[paper, place], "paper": paper})
    papers["impact"] = impact[paper]
    papers["true_q"] = pd.Series(expected[paper]).groupby(papers["researcher"]).transform("mean")
    return papers
