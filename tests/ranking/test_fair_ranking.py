"""What a ranking adjusts for by default, what it makes of shared papers, and what it concludes."""

import json
import sys

import duckdb
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from dense_posterior import as_logarithms, dense_data, posterior_given_ratio
from scipy.special import softmax
from scipy.stats import norm

import qsem

sys.path.append(str(ROOT / "benchmarks"))
import rank_coverage
import rank_fairness
import worlds


def generators(n_samples):
    return map(np.random.default_rng, range(n_samples))


def on_one_line(text):
    return " ".join(text.split())


@pytest.fixture
def departments():
    """Return careers whose departments differ much, and whose team sizes do not matter."""
    random = np.random.default_rng(0)
    papers = worlds.in_fields(random, worlds.careers(random, 60), np.linspace(-1.5, 1.5, 6))
    papers = worlds.counted(papers).rename(columns={"subject": "department"})
    return papers.drop(columns="true_q").assign(n_authors=random.integers(1, 9, len(papers)))


def test_pooled_fields_against_brute_force(papers):
    papers = papers[papers["researcher"] <= "sim014"][["researcher", "citations", "field"]]
    papers["citations"] *= papers["field"].map({"bio": 3, "chem": 1, "phys": 1})
    papers.loc[papers["researcher"] == "sim001", "field"] = "rare"
    papers = as_logarithms(papers)

    def dummies(table):
        return pd.get_dummies(table["field"])

    # qsem sets the fields' variance to a mode, so it only comes near this full integral.
    weights = []
    moments = []
    for pooled_spread in np.arange(0.1, 3, 0.2):
        data = dense_data(papers, papers[:0], dummies, pooled_spread**2)
        for spread in np.arange(0.025, 1.2, 0.05):
            log_density, q = posterior_given_ratio(data, spread**2)
            weights.append(log_density - (spread**2 + pooled_spread**2) / 2)
            moments.append([q.loc, q.loc**2 + np.diag(q.shape) * q.df / (q.df - 2)])
    mean, mean_square = np.average(moments, axis=0, weights=softmax(weights))
    ranking = qsem.fit(papers).rank()
    assert ranking.adjusted_for == ["field"]
    np.testing.assert_allclose(ranking["q"], mean, atol=ranking["se"].min() / 5)
    np.testing.assert_allclose(ranking["se"], np.sqrt(mean_square - mean**2), rtol=0.05)


@pytest.mark.parametrize(("have_titles", "most_places"), [(True, 0), (False, 10)])
def test_preprints_cost_no_places(have_titles, most_places, few_draws):
    lost = rank_fairness.places_lost(np.random.default_rng(0), "auto", have_titles)
    assert abs(lost) <= most_places


def test_fields_leave_no_systematic_error(few_draws):
    correlations = [
        rank_fairness.correlation_with_field(random, "auto") for random in generators(6)
    ]
    assert abs(np.mean(correlations)) < 0.15
    assert rank_fairness.correlation_with_field(np.random.default_rng(0), ()) > 0.8


@pytest.mark.parametrize("column", ["citations", "c10"])
def test_early_starters_have_no_advantage(column, few_draws):
    correlations = [
        rank_fairness.correlation_with_start(random, "auto", column) for random in generators(20)
    ]
    assert abs(np.mean(correlations)) < 0.1
    tables = [worlds.short_careers(random, column == "c10") for random in generators(20)]
    tables = [worlds.counted(table).rename(columns={"citations": column}) for table in tables]
    assert np.mean([qsem.build_model(table).year_effects.on for table in tables]) >= 0.7


def test_years_are_adjusted_for_unless_that_is_turned_off():
    papers = qsem.simulate.q_model(60, seed=1).rename(columns={"citations": "c10"})
    alike = qsem.fit(papers).rank()
    assert alike.adjusted_for == ["year"]
    assert alike["q"].corr(qsem.fit(papers, year_effects=False).rank()["q"]) > 0.995

    papers["c10"] = (papers["c10"] * np.exp((papers["year"] - 1980) / 20)).round()
    rising = qsem.fit(papers)
    assert not rising.year_effects.on
    assert rising.rank().adjusted_for == ["year"]
    assert rising.rank(adjust=()).adjusted_for == []
    assert qsem.fit(papers, year_effects=False).rank().adjusted_for == []
    later = papers.head(5).assign(year=2025)
    assert len(rising.rank(later)) == len(rising.rank(later.drop(columns="year"))) == 1


def test_a_field_that_the_reference_has_not_seen(tmp_path, few_draws):
    random = np.random.default_rng(1)
    papers = worlds.in_fields(random, worlds.careers(random, 400), random.normal(0, 0.8, 40))
    reference = qsem.load(qsem.fit(papers.drop(columns="true_q")).save(tmp_path / "saved.json"))
    newcomers = worlds.careers(random, 600)
    own_fields = newcomers["researcher"] + 100
    newcomers["impact"] += random.normal(0, 0.8, 700)[own_fields]
    ranking = reference.rank(newcomers.assign(subject=own_fields))

    shift = (papers["true_q"] - worlds.MEAN_Q).mean()
    truth = newcomers.groupby("researcher")["true_q"].first() + shift
    assert 0.92 < truth.between(ranking["ci_lower"], ranking["ci_upper"]).mean() < 0.98
    in_a_known_field = reference.rank(newcomers.assign(subject=0))
    assert (ranking["se"] > in_a_known_field["se"]).all()
    assert "no column for subject" in " ".join(reference.rank(newcomers).notes)


def test_five_people_from_five_fields_are_not_told_apart_by_their_fields(few_draws):
    def sample(random):
        papers = worlds.careers(random, 5, var_q=0, n_papers=30).drop(columns="true_q")
        papers["impact"] += random.normal(0, 1, 5)[papers["researcher"]]
        return papers.assign(field=papers["researcher"])

    rankings = [qsem.fit(sample(random)).rank() for random in generators(10)]
    assert all(ranking.caution for ranking in rankings)
    assert "due to the person or to the field" in " ".join(rankings[0].notes)


def test_notes_on_empty_fields(in_three_fields):
    papers = in_three_fields[in_three_fields["researcher"] < 20].drop(columns="true_q")
    assert "subject, which is empty" in qsem.fit(papers.assign(subject=None)).rank().notes[0]
    gaps = qsem.fit(papers.assign(subject=papers["subject"].mask(papers["researcher"] < 2))).rank()
    assert "no subject, and so say less: those of '0', '1'" in " ".join(gaps.notes)
    assert (gaps["se"][:2] > qsem.fit(papers).rank()["se"][:2]).all()


def test_sensitivity(departments):
    fit = qsem.fit(departments)
    ranking = fit.rank()
    adjusted = fit.rank(adjust=["auto", "department"])
    moves = (adjusted["rank"] - ranking["rank"]).abs()
    row = ranking.sensitivity.loc["department"]
    assert (row["mean_move"], row["largest_move"]) == (moves.mean(), moves.max())
    assert row["top_kept"] == ((adjusted["rank"] <= 10) & (ranking["rank"] <= 10)).sum()
    assert ranking.sensitivity["is_large"].to_dict() == {"department": True, "n_authors": False}

    opening = on_one_line(ranking.summary().split("Ranking of")[0])
    assert "The order depends on department" in opening
    assert "--adjust auto --adjust department" in opening
    assert list(adjusted.sensitivity.index) == ["n_authors"]
    alone = fit.rank([ranking["q"].idxmax()])
    assert "The score depends on department" in " ".join(alone.notes)


def test_team_size_counts_as_its_logarithm(departments):
    logarithms = departments.assign(team=np.log(departments["n_authors"]))
    expected = qsem.fit(logarithms, paper_covariates="team").rank(adjust="team")
    np.testing.assert_allclose(qsem.fit(departments).rank(adjust="n_authors")["q"], expected["q"])


def test_an_engine_reads_the_columns_that_a_ranking_needs(departments, monkeypatch):
    monkeypatch.setattr("qsem.data.engines.engine.PAPERS_IN_A_CHUNK", 300)
    papers = departments.assign(type=np.where(departments.index % 3, "article", "review"))
    expected = qsem.fit(papers).rank()
    ranking = qsem.fit(duckdb.from_df(papers)).rank()
    pd.testing.assert_frame_equal(ranking, expected, atol=1e-5, check_index_type=False)
    pd.testing.assert_frame_equal(ranking.sensitivity, expected.sensitivity)


def test_the_options_of_the_command(departments, tmp_path, command):
    path = tmp_path / "papers.csv"
    departments.to_csv(path, index=False)
    for option in ("--covariate", "--group"):
        assert "--adjust department" in command("rank", path, option, "department", code=2).stderr
    assert "no column 'faculty'" in command("rank", path, "--adjust", "faculty", code=2).stderr
    assert "does not use the fit's 'department'" in " ".join(
        qsem.fit(departments, covariates="department").rank().notes
    )

    saved = tmp_path / "saved.json"
    printed = command("rank", path, "--adjust", "department", "--save", saved, "--json").stdout
    assert json.loads(printed)["adjusted_for"] == ["department"]
    assert qsem.load(saved).rank(departments).adjusted_for == ["department"]


def test_coauthors_errors_correlate_as_their_papers_overlap():
    random = np.random.default_rng(2)
    crowd = worlds.careers(random, 3000).drop(columns="true_q")
    impact = random.normal(2.6, 1.3, 14)
    pair = pd.DataFrame(
        {"researcher": ["a"] * 10 + ["b"] * 10, "paper": [*range(10), *range(4, 14)]}
    )
    pair["impact"] = impact[pair["paper"]]
    fit = qsem.fit(crowd)
    ranking = fit.rank(pair, top=1)

    # In so large a population the parameters are known, and the two Q are bivariate normal.
    first, second = ranking["se"]
    difference = ranking["q"]["a"] - ranking["q"]["b"]
    expected = norm.cdf(difference / np.sqrt(first**2 + second**2 - 2 * 0.6 * first * second))
    assert ranking.chance("a", "b") == pytest.approx(expected, abs=1e-3)
    assert ranking["p_top"]["a"] == pytest.approx(expected, abs=0.01)
    independent = norm.cdf(difference / np.hypot(first, second))
    assert abs(expected - independent) > 0.03
    numbered = pair.assign(paper=[*range(10)] * 2)
    assert fit.rank(numbered).chance("a", "b") == pytest.approx(independent, abs=1e-3)


def test_a_shared_paper_is_one_observation_of_the_variances():
    papers = worlds.careers(np.random.default_rng(3), 12, n_papers=4).drop(columns="true_q")
    alone = qsem.fit(papers).rank()
    in_teams = qsem.fit(worlds.in_teams(papers, 5)).rank()
    columns = ["q", "ci_lower", "ci_upper"]
    # They are not quite equal, since qsem caps the correlation of co-authors at 0.999.
    np.testing.assert_allclose(in_teams[columns].iloc[::5], alone[columns], rtol=2e-3)


@pytest.mark.parametrize("team_size", [1, 5])
def test_pure_luck_sets_nobody_apart(team_size, few_draws):
    cautions = [rank_fairness.is_cautioned(random, "auto", team_size) for random in generators(20)]
    assert np.mean(cautions) >= 0.9


@pytest.mark.parametrize("seed", range(12))
def test_the_conclusion_agrees_with_the_chances(seed, few_draws):
    random = np.random.default_rng(seed)
    papers = worlds.careers(random, 40, var_q=random.choice([0.05, 0.45, 2]), n_papers=6)
    candidates = random.choice(40, random.choice([2, 4, 12]), replace=False).tolist()
    ranking = qsem.fit(papers.drop(columns="true_q")).rank(candidates)
    first, *others = ranking.in_order().index
    highest = max(ranking.chance(a, b) for a in candidates for b in candidates if a != b)

    assert on_one_line(ranking.summary()).startswith(ranking.conclusion)
    assert ("cannot tell" in ranking.caution) == (highest < 0.975)
    assert not ranking.caution or highest < 0.999
    stands_apart = sum(ranking.chance(other, first) for other in others) <= 0.025
    assert (f"{first} stands apart" in ranking.conclusion) == (stands_apart and not ranking.caution)
    has_rivals = any(ranking.chance(first, other) < 0.975 for other in others)
    assert ("cannot be told apart" in ranking.conclusion) == (has_rivals and not ranking.caution)


def test_percentiles_are_places_in_the_population(tmp_path, few_draws):
    papers = qsem.simulate.q_model(1500, seed=1, correlation=0.5, continuous=True)
    fit = qsem.fit(papers[["researcher", "impact"]])
    ranking = fit.rank()
    truth = 100 * norm.cdf(papers.groupby("researcher")["true_q"].first(), 2.3, np.sqrt(0.45))
    is_covered = (ranking["percentile_lower"] <= truth) & (truth <= ranking["percentile_upper"])
    assert 0.93 < is_covered.mean() < 0.97

    weakest = ranking["q"].idxmin()
    reference = qsem.load(fit.save(tmp_path / "physics.json"))
    alone = reference.rank(papers[papers["researcher"] == weakest][["researcher", "impact"]])
    assert alone["percentile"][weakest] == pytest.approx(ranking["percentile"][weakest])
    assert alone["percentile_upper"][weakest] < 25
    assert "The reference is physics.json" in on_one_line(alone.summary())
    assert "Top 1" not in alone.summary()
    assert "&gt;99%" not in qsem.write_report(tmp_path / "alone.html", alone).read_text()


@pytest.mark.study
@pytest.mark.parametrize(
    "title", ["rare fields", "shared papers, chance 0.6", "Poisson, rare citations"]
)
def test_intervals_cover_the_truth(title, few_draws):
    make_papers, family = rank_coverage.WORLDS[title]
    results = [
        rank_coverage.results_of_sample(make_papers(random, 40), family)
        for random in generators(40)
    ]
    assert 0.92 < pd.DataFrame(results)["Q"].mean() < 0.98


def test_the_faculty_careers(real_data):
    fit = qsem.fit(real_data / "faculty_openalex.csv")
    assert "The order depends on department" in " ".join(fit.rank().notes)
    shortlist = fit.rank(["R182", "R128", "R007", "R097"])
    assert not shortlist.caution
    assert shortlist.conclusion.startswith("R182 stands apart")


@pytest.fixture
def in_three_fields():
    """Return careers in the subjects A, B and C, whose effects are -1, 0 and 1."""
    random = np.random.default_rng(4)
    papers = worlds.in_fields(random, worlds.careers(random, 150), worlds.FIELD_EFFECTS)
    return papers.assign(subject=papers["subject"].map(dict(enumerate("ABC"))))


@pytest.mark.parametrize("mean_q", [2.3, -1.5])
def test_numbers_within_careers_are_no_shared_papers(mean_q):
    papers = qsem.simulate.q_model(200, seed=1, mean_q=mean_q)[["researcher", "citations"]]
    numbered = papers.assign(paper=papers.groupby("researcher").cumcount())
    shortlist = ["sim001", "sim002"]
    expected = qsem.fit(papers).rank(shortlist).in_order()
    pd.testing.assert_frame_equal(qsem.fit(numbered).rank(shortlist).in_order(), expected)


def test_newcomers_of_unknown_fields_need_not_have_the_same_one(in_three_fields):
    fit = qsem.fit(in_three_fields.drop(columns="true_q"))
    random = np.random.default_rng(5)
    newcomers = worlds.in_fields(random, worlds.careers(random, 400), worlds.FIELD_EFFECTS)
    truth = newcomers.groupby("researcher")["true_q"].first()
    ranking = fit.rank(newcomers.drop(columns="subject"))
    assert ranking.adjusted_for == []
    assert 0.92 < truth.between(ranking["ci_lower"], ranking["ci_upper"]).mean() < 0.98
    true_rank = truth.rank(ascending=False)
    assert 0.92 < true_rank.between(ranking["rank_lower"], ranking["rank_upper"]).mean() < 0.98


def test_a_newcomers_field_however_it_is_written(in_three_fields):
    papers = in_three_fields.drop(columns="true_q")
    fit = qsem.fit(papers.assign(subject=papers["subject"] + "; X"))
    newcomer = papers[papers["researcher"] == 0].drop(columns="subject")
    known = fit.rank(newcomer.assign(subject="C; X"))
    assert fit.rank(newcomer.assign(Subject="c; x"))["q"].equals(known["q"])

    lists = qsem.fit(papers.assign(subject=[["X", subject] for subject in papers["subject"]]))
    np.testing.assert_allclose(lists.rank([0, 1])["q"], fit.rank([0, 1])["q"])

    in_a, in_c = (fit.rank(newcomer.assign(subject=subject)) for subject in "AC")
    assert in_c["q"][0] < in_a["q"][0] - 0.3
    assert "knows nothing of 'subject = D'" in " ".join(
        fit.rank(newcomer.assign(subject="C|D")).notes
    )
