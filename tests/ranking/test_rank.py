"""Rankings against brute force and simulated truth, and the command rank."""

import json

import numpy as np
import pandas as pd
import polars
import pytest
from dense_posterior import as_logarithms, assert_same_posterior, draw_posterior

import qsem


def test_the_posterior_is_the_brute_force_one(papers, tmp_path):
    papers = as_logarithms(papers)
    fitted = papers[papers["researcher"] <= "sim012"]
    newcomers = papers[papers["researcher"] > "sim116"]
    draws = draw_posterior(fitted, newcomers, lambda table: table[["team"]])
    fit = qsem.fit(fitted, paper_covariates="team", year_effects=False)
    assert_same_posterior(fit.rank(adjust=()), draws)
    assert_same_posterior(fit.rank(["sim007", "sim002", "sim011"], top=2, adjust=()), draws)
    saved = qsem.load(fit.save(tmp_path / "saved.json", adjust=()))
    assert_same_posterior(saved.rank(newcomers), draws)


@pytest.mark.parametrize("var_q", [0.45, 0.05])
@pytest.mark.study
def test_intervals_cover_the_truth(var_q, few_draws):
    covered = []
    relative_widths = []
    for seed in range(60):
        papers = qsem.simulate.q_model(
            40, seed=seed, var_q=var_q, mean_n=1.5, var_n=0.25, continuous=True
        )
        ranking = qsem.fit(papers[["researcher", "impact"]]).rank()
        truth = papers.groupby("researcher")["true_q"].first()
        covered.append(truth.between(ranking["ci_lower"], ranking["ci_upper"]))
        plain_mean_widths = 2 * 1.96 * np.sqrt(1.75 / ranking["n_papers"])
        relative_widths.append((ranking["ci_upper"] - ranking["ci_lower"]) / plain_mean_widths)
    assert 0.92 < np.mean(covered) < 0.98
    assert np.mean(relative_widths) < 0.8


def test_only_the_record_counts(papers):
    career = papers[papers["researcher"] == "sim003"]
    twin = career[::-1].assign(researcher="twin", age=99)
    papers = pd.concat([papers, twin])
    plain = qsem.fit(papers, paper_covariates="team", year_effects=True).rank()
    pd.testing.assert_series_equal(
        plain.loc["sim003"], plain.loc["twin"], check_names=False, check_exact=True
    )

    renamed = papers.assign(researcher=papers["researcher"].str[::-1])
    shuffled = renamed.sample(frac=1, random_state=0)
    fit = qsem.fit(shuffled, "impact ~ team; Q ~ age", group="field", year_effects=True)
    np.testing.assert_allclose(fit.rank().loc[plain.index.str[::-1]], plain, atol=1e-6)


def test_familiar_numbers_and_names():
    papers = pd.DataFrame(
        {
            "id": list("aaaabbbcc"),
            "name": list("AAAABBBBB"),
            "c10": [10, 3, 3, 0, 50, None, 1, 0, 0],
        }
    )
    ranking = qsem.fit(qsem.read(papers, researcher="id")).rank()
    assert list(ranking["n_papers"]) == [4, 3, 2]
    assert list(ranking["citations"]) == [16, 51, 0]
    assert list(ranking["h_index"]) == [3, 1, 0]
    assert ranking.chance("A", "c") + ranking.chance("c", "a") == pytest.approx(1)
    assert "B (c)" in ranking.summary()
    assert type(ranking.head()) is pd.DataFrame
    with pytest.raises(qsem.QsemError, match="Several researchers"):
        ranking.chance("a", "B")
    with pytest.raises(qsem.QsemError, match="No researcher"):
        ranking.chance("a", "d")


def test_unknown_counts_are_not_zeros(papers):
    papers["citations"] = papers["citations"].mask(papers["researcher"] == "sim001")
    ranking = qsem.fit(papers).rank()
    assert "sim001" not in ranking.index
    assert "sim001" in ranking.notes[-1]


def test_the_first_line_says_when_people_cannot_be_told_apart():
    ranking = qsem.fit(qsem.simulate.q_model(40, seed=1, var_q=0), year_effects=False).rank()
    assert repr(ranking).startswith("These data cannot tell the researchers apart")
    assert (ranking["se"] > 0).all()


def test_the_caution_depends_on_who_is_ranked():
    fit = qsem.fit(qsem.simulate.q_model(40, seed=1, var_q=0.45), year_effects=False)
    everyone = fit.rank()
    assert not everyone.caution
    neighbours = everyone.in_order().index[19:21]
    assert "cannot tell" in fit.rank(neighbours).caution


def test_a_ranking_has_the_fits_paper_effects(papers):
    """If productivity says nothing of Q, it differs from scores() only by the uncertain parameters."""
    papers["kind"] = np.array(["article", "article", "review", None])[papers.index % 4]
    papers["team"] = papers["team"].mask(papers.index % 7 == 0)
    fit = qsem.fit(as_logarithms(papers), "impact ~ team + kind:team; Q ~~ 0*N", year_effects=False)
    np.testing.assert_allclose(fit.rank(adjust=())["q"], fit.scores()["q"], atol=0.04)


def test_windows_must_agree(papers):
    fit = qsem.fit(papers.rename(columns={"citations": "c10"}))
    with pytest.raises(qsem.QsemError, match="'c10' and these papers as 'c5'"):
        fit.rank(papers.rename(columns={"citations": "c5"}))
    with pytest.raises(qsem.QsemError, match="nothing says that these papers do"):
        fit.rank(papers)


def test_newcomers_of_a_later_download():
    papers = qsem.simulate.q_model(60, seed=1, recency_loss=1.5)
    last_year = papers["year"].max()
    fit = qsem.fit(papers[papers["year"] < last_year], year_effects=True)
    with pytest.raises(qsem.DataError, match="seem to be from a later download"):
        fit.rank(papers)
    # A download from early in a year has a few papers of it, and a shortlist may have more.
    early = papers[(papers["year"] < last_year) | (papers["researcher"] < "sim04")]
    assert len(qsem.fit(early, year_effects=True).rank(early[early["researcher"] < "sim11"])) == 10
    in_press = papers["citations"].where(papers["year"] < last_year, 0)
    assert len(fit.rank(papers[["researcher", "year"]].assign(citations=in_press))) == 60


def test_options_that_contradict_each_other(papers, command, tmp_path):
    with pytest.raises(qsem.ModelError, match="year effects are turned off"):
        qsem.fit(papers, year_effects=False).rank(adjust="year")
    with pytest.raises(qsem.ModelError, match="A built model has"):
        qsem.fit(papers, qsem.build_model(papers, drift=True), drift=False)
    assert "always lets Q drift" in command("forecast", tmp_path, "--no-drift", code=2).stderr


def test_newcomers_in_other_forms(papers, tmp_path):
    papers["open"] = papers.index % 2 == 0
    papers["code"] = pd.Categorical(np.array(["1.1", "1.10", "1.2"])[papers.index % 3])
    path = tmp_path / "new.csv"
    papers.to_csv(path, index=False)
    fit = qsem.fit(papers, paper_covariates=["open", "code"], year_effects=False)
    for newcomers in (qsem.read(path, categories="code"), polars.from_pandas(papers)):
        np.testing.assert_allclose(fit.rank(newcomers)["q"], fit.rank()["q"])
    with pytest.raises(qsem.DataError, match="'code' as categories"):
        fit.rank(path)
    with pytest.raises(qsem.ModelError, match="'open' holds lists"):
        fit.rank(papers.head(2).assign(open=[[1], [2]]))


@pytest.fixture
def source(papers, tmp_path):
    """Return a copy of the reference careers, which a faulty command may overwrite."""
    path = tmp_path / "papers.csv"
    papers.to_csv(path, index=False)
    return path


def test_the_command_prints_the_ranking_as_json(command, source):
    options = ["--year-effects", "--top", 3, "--pair", "sim001", "sim002", "--json"]
    results = json.loads(command("rank", source, *options).stdout)
    expected = qsem.fit(source, year_effects=True).rank(top=3)
    assert results["pairs"][0]["chance"] == expected.chance("sim001", "sim002")
    assert [row["p_top"] for row in results["ranking"]] == list(expected.in_order()["p_top"])


def test_the_command_ranks_against_a_saved_reference(command, source, tmp_path):
    saved = tmp_path / "saved.json"
    saving = command("rank", source, "--year-effects", "--save", saved, "--json")
    assert "in 2020" in saving.stderr
    assert "ranking" in json.loads(saving.stdout)

    arguments = ["rank", source, "--reference", saved]
    assert "--downloaded 2020" in command(*arguments, code=2).stderr
    assert "its own model" in command(*arguments, "--no-year-effects", code=2).stderr
    workbook = tmp_path / "ranking.xlsx"
    report = tmp_path / "ranking.html"
    command(*arguments, "--downloaded", 2020, "--out", workbook, "--report", report)
    expected = qsem.fit(source, year_effects=True).rank().in_order()
    np.testing.assert_allclose(pd.read_excel(workbook, engine="openpyxl")["q"], expected["q"])
    assert report.exists()


def test_a_ranking_never_overwrites_its_input(command, source):
    assert "is an input" in command("rank", source, "--out", source, code=2).stderr
    ranking = qsem.fit(source).rank()
    with pytest.raises(qsem.DataError, match="is an input"):
        ranking.save(source)
