import json

import numpy as np
import pandas as pd
import polars
import pytest
from conftest import REFERENCE
from scipy import stats

import qsem


def dense_posterior(papers, newcomers=None):
    """Each Q's draws, from dense matrices over all papers and a plain fine grid over the spread."""
    everyone = pd.concat([papers, newcomers])
    member = pd.get_dummies(everyone["researcher"], dtype=float)
    predictors = np.column_stack([np.ones(member.shape[1]), np.log(member.sum())])
    z, y = member.to_numpy(), np.log1p(everyone["citations"].to_numpy())
    x, old = (
        np.column_stack([z @ predictors, everyone["team"] - papers["team"].mean()]),
        slice(len(papers)),
    )
    nodes = []
    for spread in np.arange(0.005, 4, 0.01):
        precision = np.linalg.inv(np.eye(len(y)) + spread**2 * z @ z.T)
        own = precision[old, old]
        covariance = np.linalg.inv(x[old].T @ own @ x[old])
        slopes = covariance @ x[old].T @ own @ y[old]
        squares = (y - x @ slopes)[old] @ own @ (y - x @ slopes)[old]
        density = (
            np.linalg.slogdet(own)[1]
            + np.linalg.slogdet(covariance)[1]
            - (len(papers) - 3) * np.log(squares)
        )
        gain = spread**2 * z.T @ precision
        loading = np.pad(predictors, ((0, 0), (0, 1))) - gain @ x
        shape = spread**2 * (np.eye(len(gain)) - gain @ z) + loading @ covariance @ loading.T
        nodes.append(
            (density / 2, gain @ y + loading @ slopes, shape * squares / (len(papers) - 3))
        )
    weights = np.exp([node[0] - max(n[0] for n in nodes) for node in nodes])
    random = np.random.default_rng(1)
    counts = np.round(600_000 * weights / weights.sum()).astype(int)
    draws = [
        stats.multivariate_t(mean, shape, len(papers) - 3).rvs(count, random_state=random)
        for (_, mean, shape), count in zip(nodes, counts, strict=True)
        if count > 1
    ]
    return pd.DataFrame(np.vstack(draws), columns=member.columns)


def assert_same_posterior(ranking, draws):
    draws = draws[ranking.index]
    ranks = draws.rank(axis=1, ascending=False)
    np.testing.assert_allclose(ranking["q"], draws.mean(), atol=0.004)
    np.testing.assert_allclose(ranking["se"], draws.std(), rtol=0.005)
    np.testing.assert_allclose(
        ranking[["ci_lower", "ci_upper"]].T, draws.quantile([0.025, 0.975]), atol=0.012
    )
    np.testing.assert_allclose(ranking["p_top"], (ranks <= ranking.top).mean(), atol=0.008)
    np.testing.assert_allclose(
        ranking[["rank_lower", "rank_upper"]].T, ranks.quantile([0.025, 0.975]), atol=1
    )
    a, b = ranking.index[:2]
    assert ranking.chance(a, b) == pytest.approx((draws[a] > draws[b]).mean(), abs=0.003)


def test_the_posterior_is_the_brute_force_one(papers, tmp_path):
    old, new = papers[papers["researcher"] <= "sim012"], papers[papers["researcher"] > "sim116"]
    fit, draws = (
        qsem.fit(old, paper_covariates="team", year_effects=False),
        dense_posterior(old, new),
    )
    assert_same_posterior(fit.rank(), draws)
    assert_same_posterior(fit.rank(["sim007", "sim002", "sim011"], top=2), draws)
    assert_same_posterior(qsem.load(fit.save(tmp_path / "m.json")).rank(new), draws)


@pytest.mark.parametrize("var_q", [0.45, 0.05])
def test_intervals_cover_the_truth(var_q):
    covered, widths = [], []
    for seed in range(60):
        papers = qsem.simulate.q_model(
            40, seed=seed, var_q=var_q, mean_n=1.5, var_n=0.25, continuous=True
        )
        ranking = qsem.fit(papers[["researcher", "impact"]]).rank()
        truth = papers.groupby("researcher")["true_q"].first()
        covered.append(truth.between(ranking["ci_lower"], ranking["ci_upper"]))
        widths.append(
            (ranking["ci_upper"] - ranking["ci_lower"])
            / (3.92 * np.sqrt(1.75 / ranking["n_papers"]))
        )
    assert 0.92 < np.mean(covered) < 0.98 and np.mean(widths) < 0.8


def test_only_the_record_counts(papers):
    twin = papers[papers["researcher"] == "sim003"][::-1].assign(
        researcher="twin", age=99, field="bio"
    )
    papers = pd.concat([papers, twin])
    plain = qsem.fit(papers, paper_covariates="team", year_effects=True).rank()
    pd.testing.assert_series_equal(
        plain.loc["sim003"], plain.loc["twin"], check_names=False, check_exact=True
    )
    renamed = papers.assign(researcher=papers["researcher"].str[::-1]).sample(
        frac=1, random_state=0
    )
    other = qsem.fit(renamed, "impact ~ team; Q ~ age", group="field", year_effects=True).rank()
    np.testing.assert_allclose(other.loc[plain.index.str[::-1]], plain, atol=1e-6)


def test_familiar_numbers_and_names():
    papers = pd.DataFrame(
        {
            "id": list("aaaabbbcc"),
            "name": ["A"] * 4 + ["B"] * 5,
            "c10": [10, 3, 3, 0, 50, None, 1, 0, 0],
        }
    )
    ranking = qsem.fit(qsem.read(papers, researcher="id")).rank()
    assert ranking[["n_papers", "citations", "h_index"]].to_numpy().tolist() == [
        [4, 16, 3],
        [3, 51, 1],
        [2, 0, 0],
    ]
    assert ranking.chance("A", "c") + ranking.chance("c", "a") == pytest.approx(1)
    assert "B (c)" in ranking.summary() and type(ranking.head()) is pd.DataFrame
    for wrong, message in (("B", "Several researchers"), ("d", "No researcher")):
        with pytest.raises(qsem.QsemError, match=message):
            ranking.chance("a", wrong)


def test_the_first_line_says_when_people_cannot_be_told_apart():
    alike, apart = (
        qsem.fit(qsem.simulate.q_model(40, seed=1, var_q=v), year_effects=False) for v in (0, 0.45)
    )
    assert repr(alike.rank()).startswith("These data cannot tell the researchers apart")
    assert repr(apart.rank()).startswith("Ranking of 40") and (alike.rank()["se"] > 0).all()
    assert "cannot tell" in apart.rank(apart.rank().in_order().index[19:21]).caution


@pytest.fixture
def adjusted(papers):
    papers["kind"] = np.array(["article", "article", "review", None])[papers.index % 4]
    papers["team"] = papers["team"].mask(papers.index % 7 == 0)
    return papers, qsem.fit(
        papers, "impact ~ kind + team + kind:team", covariates="age", year_effects=True
    )


def test_a_saved_reference_scores_as_its_fit_does(adjusted, tmp_path):
    papers, fit = adjusted
    reference = qsem.load(fit.save(tmp_path / "m.json", downloaded=2024))
    assert "sim0" not in (tmp_path / "m.json").read_text()
    pd.testing.assert_frame_equal(reference.parameters, fit.parameters)
    assert f"{fit.loglik:.4f}" in reference.summary() and "2024" in reference.summary()
    some = papers[papers["researcher"].isin(["sim005", "sim009"])].drop(columns="age")
    again = reference.rank(some.assign(kind=some["kind"].str.upper()), downloaded=2024)
    pd.testing.assert_frame_equal(again.in_order(), fit.rank(["sim005", "sim009"]).in_order())
    alone = reference.rank(some.head(1), downloaded=2024).iloc[0]
    assert (
        alone["ci_lower"] < alone["q"] < alone["ci_upper"] and alone["p_top"] == alone["rank"] == 1
    )


def test_the_companion_has_the_fits_paper_effects(adjusted):
    """Without person covariates, it differs from scores() only by the parameters' uncertainty."""
    fit = qsem.fit(adjusted[0], adjusted[1].model.choices.syntax, year_effects=True)
    np.testing.assert_allclose(fit.rank()["q"], fit.scores()["q"], atol=0.04)


@pytest.mark.parametrize(
    ("change", "downloaded", "message"),
    [
        ({}, None, "downloaded in 2020.*downloaded=2020"),
        ({}, 2021, "not in 2021"),
        ({"kind": "letter"}, 2020, "'sim001' has kind 'letter', which the reference has not seen"),
        ({"year": 2023}, 2020, "year '2023'"),
        ({"year": np.nan}, 2020, r"year '\(missing\)'"),
        ({"team": "many"}, 2020, "'many' is not a number"),
    ],
)
def test_newcomers_that_do_not_fit_the_reference(adjusted, tmp_path, change, downloaded, message):
    reference = qsem.load(adjusted[1].save(tmp_path / "m.json"))
    with pytest.raises(qsem.QsemError, match=message):
        reference.rank(adjusted[0].head(3).assign(**change), downloaded=downloaded)


def test_windows_must_agree(papers):
    fit = qsem.fit(papers.rename(columns={"citations": "c10"}))
    with pytest.raises(qsem.QsemError, match="'c10' and these papers as 'c5'"):
        fit.rank(papers.rename(columns={"citations": "c5"}))


def test_format_1_still_opens(papers):
    reference = qsem.load(REFERENCE / "saved_format_1.json")
    old, new = papers[papers["researcher"] <= "sim012"], papers[papers["researcher"] > "sim116"]
    assert_same_posterior(reference.rank(new), dense_posterior(old, new))
    assert "12 researchers" in reference.summary() and len(reference.parameters) == 12


def test_format_1_with_years_and_categories_still_opens(adjusted):
    papers, fit = adjusted
    ranking = qsem.load(REFERENCE / "saved_format_1_adjusted.json").rank(papers, downloaded=2020)
    np.testing.assert_allclose(ranking["q"], fit.rank()["q"], atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "later qsem"),
        ({"format": 0}, "not a model"),
        ({"adjustments": []}, "damaged"),
        ({"grid": {}}, "damaged"),
        ({"mean_log_n": "x"}, "damaged"),
    ],
)
def test_files_that_are_no_reference(tmp_path, change, message):
    content = json.loads((REFERENCE / "saved_format_1.json").read_text())
    (tmp_path / "m.json").write_text(json.dumps(content | change))
    with pytest.raises(qsem.DataError, match=message):
        qsem.load(tmp_path / "m.json")


def test_the_command(command, papers, tmp_path):
    papers.to_csv(source := tmp_path / "papers.csv", index=False)
    saved, expected = tmp_path / "m.json", qsem.fit(source, year_effects=True).rank(top=3)
    first = command(
        "rank",
        source,
        "--year-effects",
        "--top",
        3,
        "--save",
        saved,
        "--pair",
        "sim001",
        "sim002",
        "--json",
    )
    found = json.loads(first.stdout)
    assert (
        found["pairs"][0]["chance"] == expected.chance("sim001", "sim002")
        and "in 2020" in first.stderr
    )
    assert [row["p_top"] for row in found["ranking"]] == list(expected.in_order()["p_top"])
    against = ("rank", source, "--reference", saved)
    assert "--downloaded 2020" in command(*against, code=2).stderr
    assert "its own model" in command(*against, "--no-year-effects", code=2).stderr
    command(
        *against,
        "--downloaded",
        2020,
        "--out",
        tmp_path / "r.xlsx",
        "--report",
        tmp_path / "r.html",
    )
    np.testing.assert_allclose(
        pd.read_excel(tmp_path / "r.xlsx", engine="openpyxl")["q"], expected.in_order()["q"]
    )
    assert "is an input" in command("rank", source, "--out", source, code=2).stderr
    with pytest.raises(qsem.DataError, match="is an input"):
        expected.save(source)


@pytest.mark.parametrize("family", ["lognormal", "poisson"])
def test_a_reference_leaves_out_categories_that_would_describe_a_person(papers, tmp_path, family):
    papers["unit"] = (
        papers["field"]
        .mask(papers["researcher"] == "sim001", "Solo")
        .mask(papers["researcher"] == "sim002", "Uno")
    )
    papers["post"] = np.where(papers["researcher"] == "sim003", "Dean", "Staff")
    fit = qsem.fit(
        papers,
        covariates="post",
        paper_covariates=["unit", "team"],
        year_effects=False,
        family=family,
    )
    assert (
        "Alone in their category" in fit.rank().notes[1]
        and "sim001 (unit Solo)" in fit.rank().notes[1]
    )
    text = fit.save(tmp_path / "m.json").read_text()
    assert not any(word in text for word in ("Solo", "Uno", "Dean"))
    reference, others = qsem.load(tmp_path / "m.json"), papers[papers["researcher"] > "sim002"]
    columns = ["q", "ci_lower", "ci_upper"]
    np.testing.assert_allclose(reference.rank(others)[columns], fit.rank()[columns][2:], atol=1e-5)
    with pytest.raises(qsem.DataError, match="unit 'Solo'"):
        reference.rank(papers)


def alone(papers):
    return papers["researcher"] == "sim001"


RARE = {
    "a dummy": lambda d: alone(d),
    "a rare number": lambda d: alone(d) * (d["age"] + 1),
    "the reference category": lambda d: pd.Categorical(d["field"].mask(alone(d), "Solo")),
    "a product's cell": lambda d: np.where(
        alone(d) | ((d["field"] != "phys") & (d["researcher"].str[-1] < "5")), "x", "y"
    ),
}


@pytest.mark.parametrize("case", RARE)
def test_a_reference_describes_nobody_through_other_effects(papers, tmp_path, case):
    papers["rare"] = RARE[case](papers)
    terms = "rare + field + rare:field" if "product" in case else "rare"
    fit = qsem.fit(papers, f"Q + N ~ {terms} + age", year_effects=False)
    saved = qsem.load(fit.save(tmp_path / "m.json")).parameters
    assert set(saved.query("op == '~'")["rhs"]) == {"age"} and "~1" not in set(saved["op"])
    with pytest.raises(qsem.ModelError, match="without describing individuals"):
        qsem.fit(papers, f"impact ~ {terms}", year_effects=False).save(tmp_path / "n.json")
    assert not (tmp_path / "n.json").exists()


def test_a_reference_leaves_out_one_persons_gaps(papers, tmp_path):
    papers["team"] = papers["team"].mask(alone(papers))
    fit = qsem.fit(papers, paper_covariates="team", year_effects=False)
    reference, columns = qsem.load(fit.save(tmp_path / "m.json")), ["q", "ci_lower", "ci_upper"]
    assert set(fit.parameters["rhs"]) - set(reference.parameters["rhs"]) == {"team[(missing)]"}
    others = reference.rank(papers[~alone(papers)])
    np.testing.assert_allclose(others[columns], fit.rank()[columns][1:], atol=1e-5)
    with pytest.raises(qsem.DataError, match="no value for 'team'"):
        reference.rank(papers)


def test_a_reference_leaves_out_a_small_group(papers, tmp_path):
    papers["field"] = papers["field"].mask(papers["researcher"] <= "sim002", "Duo")
    text = qsem.fit(papers, group="field", year_effects=False).save(tmp_path / "m.json").read_text()
    assert "Duo" not in text and "phys" in text


def test_newcomers_in_other_forms(papers, tmp_path):
    papers["open"] = papers.index % 2 == 0
    papers["code"] = pd.Categorical(np.array(["1.1", "1.10", "1.2"])[papers.index % 3])
    fit = qsem.fit(papers, paper_covariates=["open", "code"], year_effects=False)
    papers.to_csv(path := tmp_path / "new.csv", index=False)
    for newcomers in (qsem.read(path, categories="code"), polars.from_pandas(papers)):
        np.testing.assert_allclose(fit.rank(newcomers)["q"], fit.rank()["q"])
    with pytest.raises(qsem.DataError, match="'code' as categories"):
        fit.rank(path)
    with pytest.raises(qsem.ModelError, match="'open' holds lists"):
        fit.rank(papers.head(2).assign(open=[[1], [2]]))


def test_unknown_counts_are_not_zeros(papers):
    ranking = qsem.fit(
        papers.assign(citations=papers["citations"].mask(papers["researcher"] == "sim001"))
    ).rank()
    assert (
        ranking.loc["sim001", ["citations", "h_index"]].isna().all()
        and "'sim001'" in ranking.notes[-1]
    )
