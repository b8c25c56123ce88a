"""Events: their fit, what it says, and what is refused."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.optimize import brentq

import qsem

EFFECT = 0.3


@pytest.fixture(scope="module")
def careers():
    papers = qsem.simulate.q_model(
        300, seed=1, var_drift=0.4, event="merit", event_effect=EFFECT, n_units=12
    )
    return papers.drop(columns=["true_q", "true_drift", "true_unit_q"])


@pytest.fixture(scope="module")
def fit(careers):
    return qsem.fit(careers, event="event_year")


def effect_of(fit, name="after_event"):
    return fit.parameters.set_index("rhs").loc[name]


def words(text):
    return " ".join(str(text).split())


def test_it_is_the_model_with_drift_years_and_a_career_curve(careers, fit):
    by_hand = careers.assign(after=1 * (careers["year"] > careers["event_year"]))
    same = qsem.fit(by_hand, paper_covariates="after", drift=True, career_curve=True)
    assert fit.loglik == pytest.approx(same.loglik)
    assert effect_of(fit)["se"] == pytest.approx(effect_of(same, "after")["se"])
    assert qsem.fit(careers, fit.model).loglik == pytest.approx(fit.loglik)

    bare = qsem.fit(
        careers, event="event_year", drift=False, career_curve=False, year_effects=False
    )
    plain = qsem.fit(by_hand, paper_covariates="after", year_effects=False)
    assert bare.loglik == pytest.approx(plain.loglik)
    assert "Without drift, the end of a good spell passes for harm" in words(bare)


@pytest.mark.parametrize("off", [False, np.False_])
def test_without_year_effects_the_citations_stay_as_counted(off):
    papers = qsem.simulate.q_model(80, seed=1, event="merit", recency_loss=1.5)
    fit = qsem.fit(papers, event="event_year", drift=off, career_curve=off, year_effects=off)
    table = fit.model.to_table("long")
    assert table["impact"].sum() == pytest.approx(np.log1p(papers["citations"]).sum())


def test_the_summary_gives_the_multiple_and_what_it_rests_on(careers, fit):
    later = careers.loc[careers["year"] > careers["event_year"], "citations"]

    def multiple(gain):
        return brentq(lambda m: np.mean(np.log1p(later) - np.log1p(later / m)) - gain, 0.1, 10)

    effect = effect_of(fit)[["est", "ci_lower", "ci_upper"]].map(multiple)
    n_after = (careers["year"] > careers["event_year"]).sum()
    n_before = (careers["year"] <= careers["event_year"]).sum()
    n_recipients = careers.dropna()["researcher"].nunique()
    summary = words(fit)
    assert "have {:.2f} times the citations".format(*effect) in summary
    assert "(95% interval {1:.2f} to {2:.2f})".format(*effect) in summary
    assert (
        f"{n_recipients} recipients, with {n_before:,} papers up to the event and {n_after:,}"
        in summary
    )
    assert f"on {300 - n_recipients} other researchers" in summary


def test_a_worthless_grant_on_merit_shows_no_effect_unless_drift_is_left_out():
    papers = qsem.simulate.q_model(3000, seed=1, var_drift=0.4, event="merit", continuous=True)
    assert abs(effect_of(qsem.fit(papers, event="event_year"))["est"]) < 0.06
    assert effect_of(qsem.fit(papers, event="event_year", drift=False))["ci_upper"] < 0


def test_young_papers_do_not_pass_for_harm():
    random = np.random.default_rng(1)
    papers = qsem.simulate.q_model(1500, seed=1, var_drift=0.3, mean_n=3.7, var_n=0.1)
    lately = papers[papers["year"].between(2008, 2012)]
    merit = np.log1p(lately["citations"]).groupby(lately["researcher"]).mean()
    papers["grant"] = np.where(papers["researcher"].isin(merit.nlargest(400).index), 2012, np.nan)
    share_so_far = np.minimum((2021 - papers["year"]) / 12, 1) ** 3
    papers["citations"] = random.binomial(papers["citations"], share_so_far)

    fit = qsem.fit(papers, event="grant")
    after = papers.assign(after=1 * (papers["year"] > papers["grant"]))
    as_counted = qsem.fit(after, paper_covariates="after", drift=True, career_curve=True)
    assert effect_of(as_counted, "after")["ci_upper"] < -0.1
    assert abs(effect_of(fit)["est"]) < 0.08
    assert "converted to those of the average year" in words(fit)


def test_a_true_multiple_is_found_among_little_cited_papers():
    papers = qsem.simulate.q_model(3000, seed=1, mean_q=1.0, event="lottery")
    is_later = papers["year"] > papers["event_year"]
    papers["citations"] *= np.where(is_later, 2, 1)
    fit = qsem.fit(papers, event="event_year")
    assert np.exp(effect_of(fit)["ci_upper"]) < 1.6
    said = re.search(r"have ([\d.]+) times the citations", words(fit))
    assert float(said[1]) == pytest.approx(2, rel=0.1)
    np.testing.assert_allclose(fit.event_effects()["times"], 2, rtol=0.2)


def test_a_refit_starts_from_the_citations_as_counted(careers):
    share_so_far = np.minimum((2021 - careers["year"]) / 12, 1) ** 2
    papers = careers.assign(citations=(careers["citations"] * share_so_far).round())
    fit = qsem.fit(papers, event="event_year")
    assert "converted" in words(fit)
    assert fit._analysis.refitted().estimates.loglik == pytest.approx(fit.loglik)
    counts = {"family": "poisson", "drift": False, "career_curve": False}
    direct = qsem.fit(papers, event="event_year", **counts)
    assert fit._analysis.refitted(**counts).estimates.loglik == pytest.approx(direct.loglik)


def test_effects_by_years_since_the_event():
    papers = qsem.simulate.q_model(1000, seed=1, event="lottery", luck=0.1, continuous=True)
    since = papers["year"] - papers["event_year"]
    spans = pd.cut(since, [0, 2, 5, 10, 99], labels=["1-2", "3-5", "6-10", "11+"])
    truth = pd.Series([0.1, 0.5, 0.3, -0.2], spans.cat.categories)
    papers["impact"] += spans.map(truth).astype(float).fillna(0)

    table = qsem.fit(papers, event="event_year").event_effects()
    assert list(table) == [
        "est",
        "se",
        "ci_lower",
        "ci_upper",
        "times",
        "times_lower",
        "times_upper",
        "n_researchers",
    ]
    np.testing.assert_allclose(table["est"], truth, atol=0.04)
    n_researchers = papers.groupby(spans, observed=True)["researcher"].nunique()
    assert table["n_researchers"].tolist() == n_researchers.tolist()


def test_groups_covariates_and_units():
    papers = qsem.simulate.q_model(
        300, seed=1, event="lottery", luck=0.2, n_units=10, effects={"x": (0.4, 0)}, continuous=True
    )
    papers["kind"] = np.where(pd.factorize(papers["researcher"])[0] % 2, "b", "a")
    papers["impact"] += 0.5 * ((papers["kind"] == "b") & (papers["year"] > papers["event_year"]))
    fit = qsem.fit(papers, event="event_year", group="kind", unit="unit", covariates="x")
    np.testing.assert_allclose(effect_of(fit)["est"], [0, 0.5], atol=0.1)
    np.testing.assert_allclose(
        fit.event_effects()["est"].groupby("group").mean(), [0, 0.5], atol=0.1
    )
    assert "papers of the group b have 1." in words(fit)


def test_the_figure_expects_what_the_record_predicts(careers):
    """The line is the mean of a normal vector's later part, given its earlier part."""
    papers = careers.groupby("researcher").filter(lambda own: len(own) >= 12)
    papers = papers.groupby("researcher").sample(12, random_state=1)  # so that N says nothing
    fit = qsem.fit(papers, event="event_year", career_curve=False, year_effects=False)
    mean_q, var_q, var_drift, half_life, luck = fit.population["est"][
        ["mean_q", "var_q", "var_drift", "half_life", "luck"]
    ]
    is_used = papers.groupby("researcher")["year"].transform("min") <= papers["event_year"].fillna(
        1e4
    )
    share_after = (papers["year"] > papers["event_year"])[is_used].mean()
    typical = mean_q - effect_of(fit)["est"] * share_after

    rows = []
    for researcher, own in papers[is_used].dropna().groupby("researcher"):
        since = (own["year"] - own["event_year"]).to_numpy()
        lead = np.log1p(own["citations"].to_numpy()) - typical
        covariance = var_q + var_drift * 0.5 ** (abs(since[:, None] - since) / half_life)
        before = since <= 0
        known = covariance[np.ix_(before, before)] + luck * np.eye(before.sum())
        expected = covariance[:, before] @ np.linalg.solve(known, lead[before])
        rows += zip(since, [researcher] * 12, lead, expected, strict=True)
    table = pd.DataFrame(rows).groupby([0, 1]).mean().groupby(level=0).mean()

    ax = qsem.plot.event(fit, Figure().add_subplot())
    _, line, dots = ax.lines
    np.testing.assert_allclose(line.get_ydata(), table.loc[1:10, 3], atol=1e-6)
    np.testing.assert_allclose(np.array(dots.get_ydata(), float), table.loc[-10:10, 2], atol=1e-6)


def test_years_as_people_write_them(careers, fit):
    years = careers["event_year"]
    as_dates = years.map(lambda year: f"{year:.0f}-03-01", na_action="ignore").fillna("NA")
    on_one_row = years.where(~careers["researcher"].duplicated())
    for column in (as_dates, on_one_row):
        other = qsem.fit(careers.assign(event_year=column), event="Event Year")
        assert other.loglik == pytest.approx(fit.loglik)


def test_papers_that_cannot_be_used_are_named(careers):
    recipient = careers.dropna()["researcher"].iloc[0]
    is_theirs = careers["researcher"] == recipient
    papers = careers.assign(event_year=careers["event_year"].mask(is_theirs, 1950))
    papers.loc[papers.index[~is_theirs][:3], "year"] = np.nan
    fit = qsem.fit(papers, event="event_year")
    notes = " ".join(fit.notes)
    assert "counts of 3 papers are left out: they have no year" in words(fit)
    assert (
        f"{is_theirs.sum()} papers are left out: they are by people with no paper before" in notes
    )
    assert recipient in notes
    blank = papers.assign(citations=papers["citations"].mask(is_theirs | papers["year"].isna()))
    blank = qsem.read(blank, blank="unknown")
    assert fit.loglik == pytest.approx(qsem.fit(blank, event="event_year").loglik)


def with_amount(papers):
    amount = (papers["event_year"] - 1900).fillna(0)
    return papers.assign(amount=amount, funded=amount > 0)


def with_one_recipient(papers):
    is_first = papers["researcher"] == papers.dropna()["researcher"].iloc[0]
    return papers.assign(event_year=papers["event_year"].where(is_first))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda papers: papers.dropna(), {}, "passed over are needed"),
        (lambda papers: papers.fillna(0), {}, "is '0.*no year"),
        (lambda papers: papers.assign(event_year=papers["event_year"] > 0), {}, "no year"),
        (lambda papers: papers.assign(event_year=papers["unit"]), {}, "no year"),
        (lambda papers: papers.assign(event_year=np.nan), {}, "empty for everyone"),
        (lambda papers: papers.assign(event_year=papers["year"]), {}, "differs between the papers"),
        (
            lambda papers: papers.assign(event_year=papers["event_year"] + 60),
            {},
            "count after a year",
        ),
        (lambda papers: papers.assign(event_year=papers["event_year"] - 60), {}, "count before or"),
        (lambda papers: papers.drop(columns="year"), {}, "needs the papers' years"),
        (lambda papers: papers.drop(columns="event_year"), {}, "no column 'event_year'"),
        (lambda papers: papers.assign(after_event=1), {}, "Rename it"),
        (lambda papers: papers, {"covariates": "event_year"}, "says who has the event"),
        (lambda papers: papers, {"model": "Q ~ event_year"}, "says who has the event"),
        (with_amount, {"covariates": "amount"}, "'amount' says who has"),
        (with_amount, {"model": "Q ~ Amount"}, "'amount' says who has"),
        (with_amount, {"model": "Q ~ amount:academic_age"}, "'amount' says who has"),
        (with_amount, {"model": "Q ~ `funded[True]`"}, "'funded' says who has"),
        (with_amount, {"paper_covariates": "amount"}, "'amount' says who has"),
        (with_amount, {"group": "funded"}, "with funded 'False'|passed over are needed"),
        (with_one_recipient, {}, "Only one person"),
        (lambda papers: papers, {"family": "poisson"}, "the drift of event="),
    ],
)
def test_refusals(careers, change, options, message):
    with pytest.raises(qsem.ModelError, match=message):
        qsem.fit(change(careers), event="event_year", **options)


def test_such_a_fit_compares_no_people_and_others_have_no_event(careers, fit, tmp_path):
    for call in (
        fit.rank,
        fit.forecast,
        fit.check,
        fit.compare_families,
        lambda: fit.save(tmp_path / "reference.json"),
    ):
        with pytest.raises(qsem.ModelError, match="cannot go with event="):
            call()
    plain = qsem.fit(careers)
    for call in (plain.event_effects, lambda: qsem.plot.event(plain)):
        with pytest.raises(qsem.ModelError, match="needs a fit with event="):
            call()


def test_the_command(command, careers, fit, tmp_path):
    careers.to_csv(tmp_path / "papers.csv", index=False)
    arguments = ["fit", tmp_path / "papers.csv", "--event", "event_year", "--json"]
    results = json.loads(command(*arguments).stdout)
    assert results["loglik"] == pytest.approx(fit.loglik)
    assert list(results["event_effects"]) == ["1-2", "3-5", "6-10", "11+"]
    assert json.loads(command(*arguments, "--no-drift").stdout)["drift_test"] is None


def test_the_simulator_chooses_by_the_last_five_years_and_adds_the_effect():
    options = {"seed": 1, "event": "merit", "event_share": 0.2, "continuous": True}
    without = qsem.simulate.q_model(500, **options)
    papers = qsem.simulate.q_model(500, event_effect=0.4, **options)
    since = papers["year"] - papers["event_year"]
    np.testing.assert_allclose(papers["impact"] - without["impact"], 0.4 * (since > 0), atol=1e-12)
    assert papers.dropna()["researcher"].nunique() == pytest.approx(100, abs=12)
    judged = papers[since.between(-4, 0)].groupby("researcher")["impact"].mean()
    assert judged.min() > 2.3 + 0.5

    lottery = qsem.simulate.q_model(500, seed=1, event="lottery")
    assert lottery.dropna().groupby("researcher")["true_q"].first().mean() == pytest.approx(
        2.3, abs=0.15
    )
    for wrong in ({"event": "jury"}, {"event_effect": 0.2}, {"event": "merit", "event_share": 2}):
        with pytest.raises(qsem.ModelError, match="event"):
            qsem.simulate.q_model(10, **wrong)


def test_a_study_gives_the_power():
    effects = {"strong": (0.7, 0.3), "none": (0.0, 0.0)}
    table = qsem.simulate.study(100, effects=effects, replications=30, seed=1).set_index(
        "parameter"
    )
    assert table.loc["Q ~ strong", "power"] == 1
    assert table.loc["Q ~ none", "power"] < 0.2
    assert table.loc[["Q ~ strong", "N ~ strong", "r_qn", "cov_qn"], "bias"].abs().max() < 0.05

    table = qsem.simulate.study(100, event="lottery", event_effect=1.0, replications=3, seed=1)
    assert table.set_index("parameter").loc[
        "impact ~ after_event", ["truth", "power"]
    ].tolist() == [1, 1]


@pytest.mark.study
def test_placebos_on_real_careers(real_data):
    from qsem.simulate.events import draw_event_years

    papers = qsem.read(real_data / "faculty_openalex.csv").papers.dropna(subset="year")
    owners = pd.factorize(papers["researcher"])[0]
    years = papers["year"].to_numpy(dtype=int)
    lead = (papers["impact"] - papers.groupby("year")["impact"].transform("mean")).to_numpy()
    estimates = []
    for seed in range(30):
        grants = draw_event_years(owners, years, lead, "merit", np.random.default_rng(seed))
        estimates.append(
            effect_of(qsem.fit(papers.assign(grant=grants[owners]), event="grant"))["est"]
        )
    assert abs(np.mean(estimates)) < 0.07
