"""The default errors of paper covariates, which are clustered by researcher."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import qsem


def with_grant(papers, n_recipients):
    """Mark the later half of the first researchers' papers."""
    by_person = papers.groupby("researcher")["year"]
    is_recipient = pd.factorize(papers["researcher"])[0] < n_recipients
    return papers.assign(
        after=1 * (is_recipient & (papers["year"] > by_person.transform("median")))
    )


def effect_of(papers, **options):
    fit = qsem.fit(papers, paper_covariates="after", year_effects=False, **options)
    return fit.parameters.set_index("rhs").loc["after"]


@pytest.mark.parametrize("n_recipients", [3, 30])
def test_the_errors_are_those_of_dense_formulas(n_recipients):
    papers = with_grant(
        qsem.simulate.q_model(60, seed=1, var_drift=0.4, continuous=True), n_recipients
    )
    var_q, luck = 0.6, 1.9
    fixed = f"Q ~~ 0*N + {var_q}*Q; impact ~~ {luck}*impact"
    fit = qsem.fit(papers, fixed, paper_covariates="after", year_effects=False)

    # Whiten each career, and take the mean out of the covariate.
    people = pd.factorize(papers["researcher"])[0]
    same = people[:, None] == people
    values, vectors = np.linalg.eigh(var_q * same + luck * np.eye(len(papers)))
    whiten = vectors / np.sqrt(values) @ vectors.T
    ones, after, impact = (
        whiten @ np.ones(len(papers)),
        whiten @ papers["after"],
        whiten @ papers["impact"],
    )
    after -= ones * (ones @ after) / (ones @ ones)
    estimate = after @ impact / (after @ after)
    residuals = impact - estimate * after - ones * (ones @ impact) / (ones @ ones)
    by_person = np.array([after * (people == person) for person in range(60)]) / (after @ after)

    # The sandwich is a quadratic form in the errors, whose moments give its bias and its freedom.
    loadings = by_person - np.outer(by_person @ after, after) / (after @ after)
    form = loadings @ loadings.T * (after @ after)
    error = np.linalg.norm(by_person @ residuals) / np.sqrt(np.trace(form) * 59 / 60)
    freedom = np.trace(form) ** 2 / (form**2).sum()

    row = fit.parameters.set_index("rhs").loc["after"]
    assert row["est"] == pytest.approx(estimate, rel=1e-5)
    assert row["se"] == pytest.approx(error, rel=1e-4)
    assert row["ci_upper"] - row["est"] == pytest.approx(
        stats.t.ppf(0.975, freedom) * row["se"], rel=1e-3
    )
    assert fit.se == "adjusted"


def test_other_errors_stay_and_large_samples_get_the_sandwich():
    papers = with_grant(qsem.simulate.q_model(2000, seed=1, var_drift=0.4), 1000)
    default, observed, robust = (
        qsem.fit(papers, paper_covariates="after", year_effects=True, se=se).parameters.query(
            "free"
        )
        for se in ("auto", "observed", "robust")
    )
    is_clustered = default["rhs"] == "after"
    assert default["se"][is_clustered].item() > 1.2 * observed["se"][is_clustered].item()
    np.testing.assert_allclose(default["se"][is_clustered], robust["se"][is_clustered], rtol=0.005)
    np.testing.assert_allclose(
        default["se"][~is_clustered], observed["se"][~is_clustered], rtol=1e-6
    )


def test_a_covariate_that_stays_along_each_career_keeps_the_observed_errors():
    papers = qsem.simulate.q_model(60, seed=1, effects={"after": (0.3, 0.0)})
    assert effect_of(papers)["se"] == effect_of(papers, se="observed")["se"]


def test_an_effect_of_one_person_has_no_error():
    papers = with_grant(qsem.simulate.q_model(60, seed=1), 1)
    fit = qsem.fit(papers, paper_covariates="after", year_effects=False)
    assert np.isnan(effect_of(papers)[["se", "pvalue", "ci_lower"]].astype(float)).all()
    assert "rests on one researcher has none: 'after'" in " ".join(fit.notes)


def test_the_test_of_two_fits_agrees_with_the_errors():
    papers = with_grant(qsem.simulate.q_model(300, seed=3, var_drift=0.6), 150)
    papers["citations"] += papers["after"] * (papers.index % 3 == 0)
    fits = [
        qsem.fit(papers, paper_covariates=names, year_effects=False) for names in ([], ["after"])
    ]
    assert qsem.compare(*fits).pvalue == pytest.approx(effect_of(papers)["pvalue"], rel=0.05)


@pytest.mark.study
@pytest.mark.parametrize("options", [{}, {"unit": "unit"}], ids=str)
def test_placebos_among_few_drifting_people(options):
    pvalues = []
    for seed in range(300):
        papers = qsem.simulate.q_model(24, seed=seed, var_drift=0.5, mean_n=3.7, n_units=6)
        sizes = papers.groupby("unit", observed=True)["researcher"].nunique()
        if options and (sizes > 1).sum() < 3:  # the units' sizes are random
            with pytest.raises(qsem.ModelError, match="needs 3 units"):
                effect_of(with_grant(papers, 6), **options)
            continue
        pvalues.append(effect_of(with_grant(papers, 6), **options)["pvalue"])
    assert len(pvalues) >= 295
    assert 0.02 <= np.mean(np.less(pvalues, 0.05)) <= 0.09


def test_a_definition_and_a_comparison_follow_the_effect_that_they_rest_on():
    papers = qsem.simulate.q_model(30, seed=1)
    is_late = papers["year"] > papers.groupby("researcher")["year"].transform("median")
    most_papers = papers["researcher"].value_counts().index
    papers["few"] = 1 * (is_late & papers["researcher"].isin(most_papers[1:5]))
    papers["one"] = 1 * (is_late & (papers["researcher"] == most_papers[0]))
    syntax = "impact ~ a*few + b*one\nsame := a\nboth := a + b"
    fit = qsem.fit(papers, syntax, year_effects=False)
    rows = fit.parameters.set_index("label")[["pvalue", "ci_lower", "ci_upper"]]
    np.testing.assert_allclose(rows.loc["same"], rows.loc["a"])
    assert rows.loc[["b", "both"]].isna().all(axis=None)

    large = qsem.fit(papers, paper_covariates="one", year_effects=False)
    assert np.isnan(qsem.compare(qsem.fit(papers, year_effects=False), large).pvalue)


def test_a_covariate_that_whole_units_nearly_share_has_errors_of_the_right_size():
    rows = []
    for seed in range(25):
        random = np.random.default_rng(seed)
        papers = qsem.simulate.q_model(300, seed=seed, n_units=40, unit_share=0.7, continuous=True)
        of_units = random.normal(size=40)[pd.factorize(papers["unit"])[0]]
        papers["x"] = of_units + random.normal(0, 0.02, len(papers))
        fit = qsem.fit(papers, paper_covariates="x", unit="unit", year_effects=False)
        rows.append(fit.parameters.set_index("rhs").loc["x", ["est", "se"]])
    table = pd.DataFrame(rows)
    assert table["se"].mean() == pytest.approx(table["est"].std(), rel=0.3)


@pytest.mark.parametrize(("syntax", "op"), [("impact ~ m; m ~ z", "~"), ("impact ~~ m", "~~")])
def test_relations_between_the_outcomes_of_a_paper_get_the_sandwich(syntax, op):
    papers = qsem.simulate.q_model(1000, seed=1, var_drift=0.6)
    random = np.random.default_rng(0)
    times = papers["year"] - papers.groupby("researcher")["year"].transform("mean")
    trends = random.normal(size=1000)[papers["researcher"].factorize()[0]] * times / 8
    papers["z"] = random.normal(size=len(papers))
    papers["m"] = trends + random.normal(size=len(papers))
    relation = f"level == 1 and op == '{op}' and lhs != rhs and rhs != 'z'"
    default, observed, robust = (
        qsem.fit(papers, syntax, year_effects=False, se=se).parameters.query(relation)["se"].item()
        for se in ("auto", "observed", "robust")
    )
    assert robust > 1.2 * observed
    assert default == pytest.approx(robust, rel=0.01)


def effect_of_a_move(seed, n_departments, n_moved, share=1.0, shock=0.0):
    """Return the effect of a placebo for most people of some departments, which have bad spells."""
    papers = qsem.simulate.q_model(96, seed=seed, continuous=True)
    random = np.random.default_rng(seed)
    people, _ = papers["researcher"].factorize()
    departments = people % n_departments
    spells = random.normal(0, shock, (n_departments, 100)).cumsum(axis=1)
    spells -= spells[:, [60]]
    has_moved = (departments < n_moved) & (random.random(96) < share)[people]
    table = papers[["researcher", "year"]].assign(
        impact=papers["impact"] + 3 + spells[departments, papers["year"] - 1945],
        department=departments.astype(str),
        university=np.where(departments % 2, "A", "B"),
        move=np.where(has_moved, 2004 + departments, np.nan),
    )
    fit = qsem.fit(table, event="move", career_curve=False, drift=False)
    return fit.parameters.set_index("rhs").loc["after_event"], " ".join(fit.notes)


@pytest.mark.parametrize("n_departments", [2, 6])
def test_an_event_of_one_department_has_no_error(n_departments):
    effect, notes = effect_of_a_move(1, n_departments, 1)
    assert np.isnan(effect["se"])
    assert "rests on one department" in notes


def test_a_department_is_one_cluster_even_if_the_others_have_none():
    papers = qsem.simulate.q_model(60, seed=1)[["researcher", "year", "citations"]]
    people, _ = papers["researcher"].factorize()
    papers["move"] = np.where(people % 3 == 0, 2002 + people % 7, np.nan)
    fit = qsem.fit(papers.assign(department=np.where(people % 3 == 0, "A", None)), event="move")
    assert np.isnan(fit.parameters.set_index("rhs").loc["after_event", "se"])
    assert "fill it in for the others" in " ".join(fit.notes)


def test_an_event_of_single_people_is_not_clustered_by_department():
    papers = qsem.simulate.q_model(120, seed=1, n_units=12, event="merit")
    with_departments, without = (
        qsem.fit(table, event="event_year").parameters["se"]
        for table in (papers.rename(columns={"unit": "department"}), papers.drop(columns="unit"))
    )
    np.testing.assert_allclose(with_departments, without)


@pytest.mark.study
@pytest.mark.parametrize(
    "design", [(4, 2, 1.0, 0.0), (12, 6, 1.0, 0.12), (12, 6, 0.8, 0.12)], ids=str
)
def test_placebos_for_whole_departments(design):
    effects, notes = zip(*(effect_of_a_move(seed, *design) for seed in range(100)), strict=True)
    assert all("goes largely by department" in note for note in notes)
    assert np.mean([effect["pvalue"] < 0.05 for effect in effects]) <= 0.1


def test_all_refits_of_one_departments_event_have_no_error():
    papers = qsem.simulate.q_model(60, seed=1)
    people, _ = papers["researcher"].factorize()
    # Its people have the event within some years of each other.
    moves = np.where(people % 3 == 0, 2002 + people % 7, np.nan)
    papers = papers.assign(department=(people % 3).astype(str), move=moves)
    fit = qsem.fit(papers, event="move")
    assert fit.event_effects()["se"].isna().all()
    rows = fit.robustness().query("effect == 'impact ~ after_event'")
    assert "Without each one's best paper" in list(rows["model"])
    assert rows["ci_lower"].isna().all()
    assert "goes largely by" not in " ".join(
        qsem.fit(papers, "impact ~ 0*after_event", event="move").notes
    )
