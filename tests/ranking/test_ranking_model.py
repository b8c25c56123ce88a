"""The ranking's model of rounded counts, against brute force and simulated truth."""

import sys

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from scipy.stats import norm, t, truncnorm

import qsem
from qsem.engine.within.drift import DriftPapers, Weighing
from qsem.engine.within.papers import CovariateMatrix, PaperRows
from qsem.ranking.model.families import Citations, Guesses, Rounded
from qsem.ranking.model.fitting import Grid
from qsem.ranking.model.posterior import Mixture

sys.path.append(str(ROOT / "benchmarks"))
import real_careers
import worlds

pytestmark = pytest.mark.usefixtures("few_draws")


def ends_of(citations, multiples):
    """Return the range of Q + luck that each count stands for."""
    lows = np.where(citations > 0, np.log1p(np.abs(citations - 0.5) / multiples), -np.inf)
    return lows, np.log1p((citations + 0.5) / multiples)


@pytest.mark.parametrize("luck", [0.2, 2.0])
def test_a_paper_counts_as_a_truncated_normal_says(luck):
    grids = np.meshgrid([0, 1, 2, 5, 400.0], [0.01, 0.3, 1, 20], [-1, 1.0, 2.5, 4])
    citations, multiples, q = (grid.ravel() for grid in grids)
    lows, highs = ends_of(citations, multiples)
    is_plausible = (np.maximum(lows - q, q - highs) < 3 * luck**0.5) & (highs - q < 4 * luck**0.5)
    means, variances = truncnorm.stats((lows - q) / luck**0.5, (highs - q) / luck**0.5)

    observe = Rounded().observer(Citations(np.log1p(citations)), np.log(multiples), luck)
    values, weights, _ = observe(Guesses(q, 0 * q, np.arange(len(q))))
    np.testing.assert_allclose(weights[is_plausible], 1 - variances[is_plausible], rtol=0.005)
    steps = luck**0.5 * means[is_plausible] / (1 - variances[is_plausible])
    np.testing.assert_allclose(values[is_plausible], q[is_plausible] + steps, atol=0.03)
    assert np.isfinite(values).all()


@pytest.fixture(scope="module")
def population():
    """Return 3,000 careers in two fields whose multiples are 1/3 and 3. A third are uncited."""
    random = np.random.default_rng(0)
    papers = worlds.careers(random, 3_000, mean_q=1.5).drop(columns="true_q")
    papers["field"] = random.choice(["few", "many"], len(papers))
    multiples = np.where(papers["field"] == "few", 1 / 3, 3)
    return papers.assign(citations=np.rint(multiples * np.expm1(papers.pop("impact"))).clip(0))


def test_the_fit_recovers_the_parameters(population):
    parameters = qsem.fit(population).rank([0, 1]).basis.model.parameters
    np.testing.assert_allclose(parameters.coefficients, [1.5, -np.log(3), np.log(3)], atol=0.03)
    assert parameters.luck == pytest.approx(worlds.LUCK, rel=0.03)
    assert parameters.luck * parameters.ratio == pytest.approx(0.45, rel=0.08)


def test_a_newcomers_posterior_is_that_of_the_exact_likelihood(population):
    newcomers = population[population["researcher"] < 40]
    ranking = qsem.fit(population).rank(newcomers)
    multiples = np.where(newcomers["field"] == "few", 1 / 3, 3)
    lows, highs = ends_of(newcomers["citations"].to_numpy(), multiples)
    q = np.linspace(-3, 6, 900)
    deviation = worlds.LUCK**0.5
    chances = norm.cdf(highs[:, None], q, deviation) - norm.cdf(lows[:, None], q, deviation)
    logarithms = pd.DataFrame(np.log(chances + 1e-300), newcomers["researcher"])
    densities = np.exp(logarithms.groupby(level=0).sum()) * norm.pdf(q, 1.5, 0.45**0.5)
    means, squares = (densities @ q**power / densities.sum(axis=1) for power in (1, 2))
    np.testing.assert_allclose(ranking["q"], means, atol=0.05)
    np.testing.assert_allclose(ranking["se"], np.sqrt(squares - means**2), rtol=0.03)


def test_well_cited_papers_that_are_alike_give_the_scores_of_the_paper():
    papers = qsem.simulate.q_model(400, seed=1, mean_q=6, correlation=0)
    fit = qsem.fit(papers[["researcher", "citations"]])
    np.testing.assert_allclose(fit.rank()["q"], fit.scores()["q"], atol=0.08)


def test_weighted_papers_under_drift_against_dense_matrices():
    random = np.random.default_rng(0)
    owners = np.repeat([0, 1, 2], [7, 1, 4])
    years = random.integers(2000, 2006, 12).astype(float)
    weights = random.uniform(0.01, 0.3, 12)
    columns = random.normal(size=(12, 2))
    covariates = CovariateMatrix.from_numbers(np.arange(1), columns[:, 1:], np.zeros(1))
    rows = PaperRows.of(owners, 3, columns[:, :1], covariates, weights)
    weighing = Weighing(DriftPapers.of(rows, years), 0.8, 0.7)

    authors = np.eye(3)[owners]
    of_drift = 0.8 * 0.7 ** np.abs(years[:, None] - years) * (authors @ authors.T)
    precision = np.linalg.inv(np.diag(1 / weights) + of_drift)
    totals = np.diag(authors.T @ precision @ authors)
    means = authors.T @ precision @ columns / totals[:, None]
    deviations = columns - means[owners]
    np.testing.assert_allclose(weighing.weights, totals)
    np.testing.assert_allclose(weighing.means, means)
    np.testing.assert_allclose(weighing.scatter(), deviations.T @ precision @ deviations)


def test_a_list_of_subjects_has_the_mean_of_their_effects():
    random = np.random.default_rng(0)
    papers = worlds.careers(random, 100, n_papers=50)
    effects = random.normal(0, 0.8, 60)
    lists = [random.choice(60, random.integers(1, 4), replace=False) for _ in papers.index]
    papers = worlds.with_effects(papers, np.array([effects[items].mean() for items in lists]))
    papers = worlds.counted(papers).assign(subject=["; ".join(map(str, one)) for one in lists])
    model = qsem.fit(papers.drop(columns="true_q")).rank().basis.model
    (subjects,) = model.adjustments.effects
    estimates = pd.Series(model.parameters.coefficients[1:], map(int, subjects.names))
    assert estimates.corr(pd.Series(effects)) > 0.93


@pytest.mark.parametrize("name", real_careers.FILES)
@pytest.mark.study
def test_real_careers_that_are_moved_to_a_little_cited_field_fare_as_before(real_data, name):
    results = real_careers.fairness(real_careers.papers_of(real_data, name), 20)
    assert 0.45 <= results["half moved: share of the top"] <= 0.56
    assert 0.9 <= results["their spread"] <= 1.1
    assert 0.85 <= results["85% moved: their spread"] <= 1.2


def test_young_papers_do_not_flatten_the_facultys_forecast(real_data):
    assert not qsem.fit(real_data / "faculty_openalex.csv").forecast().caution


@pytest.mark.parametrize("freedom", [30.0, 5_001.0, 1e6])
def test_a_quantile_has_its_level_in_the_mixture_of_t_distributions(freedom):
    random = np.random.default_rng(1)
    weights = np.array([0.2, 0.5, 0.3])
    means = random.normal(size=(40, 1)) + np.geomspace(1e-7, 1, 40)[:, None] * [-1, 0, 1]
    grid = Grid(weights, *np.ones((4, 3)), freedom)
    ends = Mixture(grid, means, np.full((40, 3), 0.2)).quantile(0.975)
    np.testing.assert_allclose(
        t.cdf(ends[:, None], freedom, means, 0.2) @ weights, 0.975, atol=1e-8, rtol=0
    )
