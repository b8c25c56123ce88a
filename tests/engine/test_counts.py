"""The count families, against direct integration, glmmTMB and simulated truth."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import rows
from scipy import integrate, optimize, special, stats

import qsem
from qsem.api.fit import analysis_of
from qsem.checks.held_out import under_count_family, under_lognormal
from qsem.data.dataset import Dataset
from qsem.engine.between.joint import JointObjective
from qsem.engine.within.count_families import FAMILIES, ProbabilityTable
from qsem.engine.within.counts import CountCareers
from qsem.engine.within.evidence import Normal
from qsem.estimation.problem import all_summaries
from qsem.results.analysis import analyse
from qsem.results.predictions import expectations, paper_offsets


def shape_of(luck):
    """Return the shape of the gamma distribution whose logarithm has this variance."""
    return optimize.brentq(lambda shape: special.polygamma(1, shape) - luck, 1e-3, 1e9, xtol=1e-14)


def log_integral(log_function, low, high):
    """Return the logarithm of the integral of a function with one peak, however narrow."""
    peak = optimize.minimize_scalar(
        lambda x: -log_function(x), bounds=(low, high), options={"xatol": 1e-9}
    )
    log_height = -peak.fun
    steps = np.geomspace(1e-4, 10, 11)
    break_points = [x for x in (*(peak.x - steps), *(peak.x + steps)) if low < x < high]
    area, _ = integrate.quad(
        lambda x: np.exp(log_function(x) - log_height),
        low,
        high,
        points=break_points,
        epsabs=0,
        epsrel=1e-8,
        limit=200,
    )
    return np.log(area) + log_height


def log_probability_by_scipy(family, count, predictor, luck):
    if family == "negative_binomial":
        shape = shape_of(luck)
        return stats.nbinom.logpmf(count, shape, special.expit(np.log(shape) - predictor))

    def log_integrand(log_rate):
        return count * log_rate - np.exp(log_rate) - (log_rate - predictor) ** 2 / (2 * luck)

    constant = special.gammaln(count + 1) + np.log(2 * np.pi * luck) / 2
    return log_integral(log_integrand, -60, 20) - constant


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("luck", [0.01, 0.3, 2.0, 9.0])
def test_each_papers_probability(family, luck):
    random = np.random.default_rng(0)
    distinct_counts = np.array([0, 1, 2, 7, 60, 1_000, 100_000])
    places = np.repeat(np.arange(len(distinct_counts)), 6)
    counts = distinct_counts[places]
    predictors = np.log(counts + 0.5) + random.uniform(-4, 4, len(counts)) * max(luck, 0.3) ** 0.5
    expected = [
        log_probability_by_scipy(family, count, predictor, luck)
        for count, predictor in zip(counts, predictors, strict=True)
    ]

    table = ProbabilityTable(FAMILIES[family], distinct_counts, luck)
    from_table = table.log_probability(*table.locate(places, predictors))[0]
    np.testing.assert_allclose(from_table, expected, rtol=0, atol=1e-6)


def career_loglik_by_scipy(family, counts, mean, variance, luck):
    distinct_counts, n_papers = np.unique(counts, return_counts=True)

    def log_joint(q):
        of_papers = FAMILIES[family](distinct_counts, np.full(len(distinct_counts), q), luck)[0]
        return of_papers @ n_papers + stats.norm.logpdf(q, mean, variance**0.5)

    reach = 14 * variance**0.5 + 0.05
    return log_integral(log_joint, mean - reach, mean + reach)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("variance", [1e-7, 0.5, 3.0])
def test_each_careers_likelihood(family, variance):
    mean = 2.0
    luck = 1.75
    random = np.random.default_rng(1)
    long_career = random.poisson(np.exp(random.normal(2, 1.3, 2_000)))
    for counts in map(np.array, [[0], [100_000], [0] * 40, [0, 0, 5_000], long_career]):
        career = CountCareers(FAMILIES[family], np.zeros(len(counts), int), 1, counts, None)
        integrals = career.observe(np.array([luck]), Normal(np.array([mean]), np.array([variance])))
        expected = career_loglik_by_scipy(family, counts, mean, variance, luck)
        assert integrals.loglik[0] == pytest.approx(expected, abs=2e-6)


MODELS = [
    {"covariates": ["age", "t1"], "paper_covariates": ["team", "field"]},
    {"model": "ability =~ t1 + t2 + t3; Q + N ~ ability; salary ~ Q"},
    {"group": "field", "model": "impact ~ c(b, b)*team"},
]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("model", MODELS)
def test_derivatives_equal_finite_differences(extended, family, model):
    analysis = analysis_of(qsem.fit(extended.head(700), family=family, **model), "This test")
    solution = analysis.estimates.solution
    objective = solution.objective
    random = np.random.default_rng(0)

    # A point near the maximum, and inside the boundary.
    maximum = solution.maximum.point.parameters
    parameters = maximum + 0.02 * np.abs(maximum) * random.uniform(0, 1, len(maximum))
    parameters += 0.01 * solution.cone.eigenvalue_gradients(maximum).sum(axis=0)
    point = objective.at(parameters)
    derivatives = objective.derivatives(point)

    by_researcher = [
        objective.researcher_gradients(point, group, summaries)
        for group, summaries in enumerate(all_summaries(analysis.chunks))
    ]
    total = np.vstack(by_researcher).sum(axis=0)
    np.testing.assert_allclose(total, derivatives.gradient, atol=1e-8)

    for step in random.normal(0, 1e-4, (3, len(parameters))):
        up = objective.at(parameters + step)
        down = objective.at(parameters - step)
        error = (up.loglik - down.loglik) / 2 - derivatives.gradient @ step
        assert abs(error) < 1e-4 * np.abs(derivatives.gradient * step).sum()

        change = objective.derivatives(down).gradient - objective.derivatives(up).gradient
        np.testing.assert_allclose(
            change / 2, derivatives.observed @ step, rtol=1e-3, atol=1e-4 * np.abs(change).max()
        )


def moments_of_q_n_and_grant(estimates):
    slopes = np.array([estimates["Q", "~", "grant"], estimates["N", "~", "grant"], 1])
    intercepts = np.array([estimates["Q", "~1", ""], estimates["N", "~1", ""], 0])
    mean = intercepts + slopes * estimates["grant", "~1", ""]
    covariance = np.outer(slopes, slopes) * estimates["grant", "~~", "grant"]
    covariance[:2, :2] += [
        [estimates["Q", "~~", "Q"], estimates["Q", "~~", "N"]],
        [estimates["N", "~~", "Q"], estimates["N", "~~", "N"]],
    ]
    return mean, covariance


def test_likelihood_and_scores_are_the_brute_force_ones(papers):
    fit = qsem.fit(
        papers,
        covariates="grant",
        paper_covariates="team",
        family="negative_binomial",
        year_effects=False,
    )
    estimates = {key: row["est"] for key, row in rows(fit.parameters).items()}
    mean, covariance = moments_of_q_n_and_grant(estimates)
    shape = shape_of(estimates["impact", "~~", "impact"])
    grid, grid_step = np.linspace(-4, 10, 1401, retstep=True)

    loglik = 0
    scores = []
    for _, career in papers.groupby("researcher"):
        person_values = [np.log(len(career)), career["grant"].iloc[0]]
        values = np.column_stack([grid, np.broadcast_to(person_values, (len(grid), 2))])
        known = ~np.isnan(values[0])
        prior = stats.multivariate_normal(mean[known], covariance[np.ix_(known, known)])

        centred_team = (career["team"] - papers["team"].mean()).to_numpy()
        rates = np.exp(grid[:, None] + estimates["impact", "~", "team"] * centred_team)
        of_papers = stats.nbinom.pmf(career["citations"], shape, shape / (shape + rates))
        density = prior.pdf(values[:, known]) * of_papers.prod(axis=1)

        loglik += np.log(density.sum() * grid_step)
        q = np.average(grid, weights=density)
        scores.append((q, np.average((grid - q) ** 2, weights=density) ** 0.5))

    assert fit.loglik == pytest.approx(loglik, abs=1e-5)
    assert fit.population["est"]["shape"] == pytest.approx(shape)
    np.testing.assert_allclose(fit.scores()[["q", "se"]], scores, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_simulated_truth(family):
    papers = qsem.simulate.q_model(
        1500, seed=4, mean_q=1, family=family, effects={"w": (0.4, 0.2)}, recency_loss=2
    )
    fit = qsem.fit(papers, covariates="w", family=family)
    assert fit.year_effects.on
    for name, truth in (("var_q", 0.45), ("luck", 1.75)):
        assert abs(fit.population["est"][name] - truth) < 3 * fit.population["se"][name]
    effect = rows(fit.parameters)["Q", "~", "w"]
    assert abs(effect["est"] - 0.4 * 0.45**0.5) < 3 * effect["se"]

    true_q = papers.groupby("researcher")["true_q"].first()
    assert true_q.corr(fit.scores()["q"]) ** 2 == pytest.approx(fit.reliability, abs=0.03)

    ranking = fit.rank()
    shifted_q = true_q - true_q.mean() + ranking["q"].mean()
    coverage = shifted_q.between(ranking["ci_lower"], ranking["ci_upper"]).mean()
    assert 0.93 < coverage < 0.97


# For each family: how its call of glmmTMB ends, and the R code for the variance of luck.
GLMMTMB = {
    "poisson": ("+ (1 | X), d, poisson", "VarCorr(f)$cond$X"),
    "negative_binomial": (", d, nbinom2", "trigamma(sigma(f))"),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_glmmtmb(rscript, tmp_path, family):
    """The careers are long and much cited, so that glmmTMB's Laplace approximation is close."""
    papers = qsem.simulate.q_model(100, seed=2, mean_q=4, mean_n=3.7, family=family)
    papers["team"] = papers.index % 7
    papers["log_n"] = np.log(papers.groupby("researcher")["year"].transform("size"))
    papers.to_csv(tmp_path / "d.csv")
    end_of_call, luck = GLMMTMB[family]
    code = f"""library(glmmTMB); d <- read.csv("d.csv")
    f <- glmmTMB(citations ~ log_n + team + (1 | researcher) {end_of_call})
    results <- c(fixef(f)$cond[-1], sqrt(vcov(f)$cond[3, 3]), VarCorr(f)$cond$researcher, {luck})
    cat(toJSON(results, digits = NA))"""
    expected = rscript(code, tmp_path)

    fit = qsem.fit(
        papers, paper_covariates="team", family=family, year_effects=False, se="observed"
    )
    population = fit.population["est"]
    team = rows(fit.parameters)["impact", "~", "team"]
    slope = population["cov_qn"] / population["var_n"]
    var_q_given_n = population["var_q"] - slope * population["cov_qn"]
    np.testing.assert_allclose([slope, team["est"]], expected[:2], atol=0.005)
    np.testing.assert_allclose(
        [team["se"], var_q_given_n, population["luck"]], expected[2:], rtol=0.02
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_both_boundaries(family):
    """Counts that vary less than a Poisson's have its likelihood, with neither luck nor Q."""
    papers = pd.DataFrame({"researcher": np.repeat(np.arange(12), 4), "c10": [4, 5, 6, 5] * 12})
    fit = qsem.fit(papers, family=family)
    assert fit.at_boundary
    assert np.isnan(fit.reliability)
    assert "cannot tell" in fit.rank().caution
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(papers["c10"], 5).sum(), abs=1e-6)


def test_a_pool_of_uncited_years_joins_its_neighbour(papers, tmp_path):
    papers.loc[papers["year"] >= 2019, "citations"] = 0
    papers.loc[papers.index[papers["citations"] == 0][:3], "year"] = np.nan
    lognormal_fit = qsem.fit(papers, year_effects=True, family="lognormal")
    count_fit = qsem.fit(papers, year_effects=True, family="poisson")
    assert lognormal_fit.year_effects.pools[-2][:4] >= "2019"
    assert count_fit.year_effects.pools[-1] == "2018-2020 or (missing)"

    reference = qsem.load(count_fit.save(tmp_path / "m.json"))
    # A reference gives no effect to the undated papers of so few people, so it is not the fit's model.
    assert reference.rank(papers, downloaded=2020)["q"].corr(count_fit.rank()["q"]) > 0.99


def is_uncited(papers):
    return (papers["citations"] == 0).astype(int)


def kind_b_if_uncited(papers):
    return np.where(papers["citations"] > 0, "a", "b")


def kind_b_cited_only_in_biology(papers):
    is_large_team_in_biology = (papers["field"] == "bio") & (papers["team"] > 5)
    return np.where((papers["citations"] == 0) | is_large_team_in_biology, "b", "a")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"citations": lambda d: d["citations"] / 2}, {}, "whole counts.*'sim001' has 110.5"),
        ({}, {"model": "impact ~~ mentions"}, r"further outcomes of a paper \('mentions'\)"),
        ({}, {"model": "level: 1\n F =~ impact"}, "factors on level 1"),
        ({}, {"se": "bootstrap"}, "bootstrap' cannot go with family"),
        ({"flag": is_uncited}, {"paper_covariates": "flag"}, "'flag = 1' is cited"),
        (
            {"kind": kind_b_cited_only_in_biology},
            {"paper_covariates": "kind", "group": "field"},
            "is cited in group 'phys'",
        ),
        ({}, {"family": "gamma"}, "one of 'lognormal'"),
        ({"kind": kind_b_if_uncited}, {"paper_covariates": "kind"}, r"kind\[b\]' is cited"),
    ],
)
def test_what_is_refused(extended, columns, options, message):
    options = {"family": "poisson"} | options
    with pytest.raises(qsem.QsemError, match=message):
        qsem.fit(extended.assign(**columns), **options)


def test_a_count_fit_is_not_taken_for_a_normal_one(papers, tmp_path, command):
    fit = qsem.fit(papers, family="poisson", se="robust")
    with pytest.raises(qsem.ModelError, match="poisson"):
        qsem.export(fit, "lavaan", tmp_path)
    with pytest.raises(qsem.ModelError, match="poisson"):
        fit.adjusted_impact()
    with pytest.raises(qsem.ModelError, match="poisson"):
        qsem.compare(fit, qsem.fit(papers))
    assert fit.fit_measures.isna().all()
    assert "Poisson" in fit.report(tmp_path / "r.html").read_text("utf-8")

    papers.to_csv(tmp_path / "d.csv")
    output = command("fit", tmp_path / "d.csv", "--family", "poisson", "--profile").stdout
    assert f"{fit.loglik:.4f}" in output


@pytest.mark.parametrize(
    ("family", "mean_q", "luck"),
    [("lognormal", 2, 0.05), ("poisson", 0.5, 3), ("negative_binomial", 0.5, 3)],
)
@pytest.mark.study
def test_the_true_family_predicts_best(family, mean_q, luck):
    papers = qsem.simulate.q_model(500, seed=1, family=family, mean_q=mean_q, luck=luck)
    table = qsem.fit(papers, year_effects=False).compare_families()
    assert table.index[0] == family
    assert table["n_papers"].iloc[0] == len(papers)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", ["liu2018_first1000.txt", "faculty_openalex.csv"])
def test_real_careers_rank_much_as_under_the_log_normal(real_data, name, family):
    lognormal_fit = qsem.fit(real_data / name, family="lognormal")
    count_fit = qsem.fit(real_data / name, family=family)
    assert lognormal_fit.scores()["q"].corr(count_fit.scores()["q"]) > 0.7
    assert not count_fit.at_boundary


def test_luck_fixed_at_0_is_the_plain_poisson_in_both_families():
    papers = qsem.simulate.q_model(60, seed=1, family="poisson", luck=0)
    built = qsem.build_model(papers, "impact ~~ 0*impact", family="poisson")
    poisson = qsem.fit(papers, built)
    negative_binomial = qsem.fit(papers, built, family="negative_binomial")
    assert poisson.family == "poisson"
    assert negative_binomial.family == "negative_binomial"
    assert poisson.loglik == pytest.approx(negative_binomial.loglik, abs=1e-6)
    var_q = poisson.population.loc["var_q"]
    assert abs(var_q["est"] - 0.45) < 3 * var_q["se"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("hit", [5_000, 9_000_000])
def test_one_huge_count(family, hit):
    papers = qsem.simulate.q_model(30, seed=0, mean_q=0, mean_n=2.2, family="poisson")
    papers = papers.drop(columns="year")
    papers.loc[5, "citations"] = hit
    fit = qsem.fit(papers, family=family)
    if hit > 1_000_000:  # profiles are slow, so only the harder case has one
        assert fit.profile().notna().all().all()
    assert fit.scores()["q"].idxmax() == papers["researcher"][5]
    np.testing.assert_allclose(fit.scores()["sinatra_q"], qsem.fit(papers).scores()["sinatra_q"])


def analysis_with_teams(papers, family):
    fit = qsem.fit(papers, paper_covariates="team", year_effects=False, family=family)
    return analysis_of(fit, "This test")


def test_held_out_probabilities_add_up_to_1(papers):
    is_held_out = papers.index == 0
    papers["citations"] = (papers["citations"] // 40).mask(is_held_out)
    analysis = analysis_with_teams(papers, "lognormal")

    total = 0
    for count in range(120):
        counts = papers["citations"].mask(is_held_out, count).to_numpy()
        total += np.exp(under_lognormal(analysis, counts, is_held_out)[0])
    assert total == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_held_out_counts_have_the_probability_of_direct_integration(papers, family):
    is_held_out = papers.index % 5 == 0
    kept = papers.assign(citations=papers["citations"].mask(is_held_out))
    of_all = analysis_with_teams(papers, family)
    of_kept = analyse(of_all.model, Dataset.of(qsem.read(kept)))
    found = under_count_family(of_all, of_kept)

    careers = of_kept.dataset.careers()
    priors = expectations(of_kept, careers)
    offsets = paper_offsets(of_kept, careers)
    counts = papers["citations"].to_numpy()

    def loglik(person, rows):
        def log_joint(q):
            of_papers = FAMILIES[family](counts[rows], q + offsets[rows], priors.luck[person])[0]
            deviation = priors.variance[person] ** 0.5
            return of_papers.sum() + stats.norm.logpdf(q, priors.mean[person], deviation)

        return log_integral(log_joint, -5, 12)

    for person in range(3):
        is_theirs = careers.owners == person
        expected = loglik(person, is_theirs) - loglik(person, is_theirs & ~is_held_out)
        assert found[person] == pytest.approx(expected, abs=1e-3)


def test_the_noise_of_a_million_papers_does_not_stop_the_search(monkeypatch):
    """Their log-likelihood is about -4 million, and differs by 1e-5 between two evaluations."""
    papers = qsem.simulate.q_model(30, seed=1, family="negative_binomial")
    expected = qsem.fit(papers, family="negative_binomial").parameters["est"]
    exact = JointObjective.at
    calls = itertools.count()

    def noisy(objective, parameters):
        point = exact(objective, parameters)
        return dataclasses.replace(point, loglik=point.loglik - 4e6 - 2e-5 * next(calls))

    monkeypatch.setattr(JointObjective, "at", noisy)
    found = qsem.fit(papers, family="negative_binomial").parameters["est"]
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    "world",
    [
        {"mean_q": 2, "var_q": 0.5, "luck": 1.5, "family": "negative_binomial"},
        {"mean_q": 2, "var_q": 0.5, "luck": 0.01, "family": "poisson"},
        {"mean_q": -2, "var_q": 0.02, "luck": 0.3, "family": "poisson"},
    ],
    ids=["a clear lead", "a close call", "hardly any differences"],
)
def test_rough_fits_do_not_change_a_comparison(world, monkeypatch):
    fit = qsem.fit(qsem.simulate.q_model(500, seed=1, mean_n=3, **world), year_effects=False)
    assert fit.n_papers >= 10_000
    table = fit.compare_families()
    monkeypatch.setattr("qsem.checks.held_out._MANY_PAPERS", np.inf)
    in_full = fit.compare_families()
    assert list(table.index) == list(in_full.index)
    np.testing.assert_allclose(table["log_probability"], in_full["log_probability"], atol=5e-5)
    assert ((table["difference"] - in_full["difference"]).abs() <= in_full["se"] / 20).all()
