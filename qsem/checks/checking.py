"""Running all checks of a fit: which ones the data allow, their findings, and the notes on them.

Two need no simulations: the ratio against the R-model, and the share of shared papers.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from qsem.checks import statistics
from qsem.checks.backtest import backtest_coverage, backtest_table, shortest_career, usual_first
from qsem.checks.papers import CheckedPapers, Decomposition, companion, companion_model
from qsem.checks.result import WORDING, Checks, Figure, Finding, not_checked
from qsem.checks.simulation import N_SIMULATIONS, SimulationSetup, simulated_findings
from qsem.checks.statistics import (
    FEWEST_DATED_PAPERS,
    RESCORINGS,
    Statistic,
    quantile_points,
    rank_move,
    sensitivity_table,
)
from qsem.data.dataset import Dataset
from qsem.errors import ModelError, counted
from qsem.estimation.dependence import ALLOWING_FOR_DEPENDENCE
from qsem.model.model import CHECKS, Model
from qsem.model.specification import LOGNORMAL
from qsem.results.analysis import Analysis, analyse
from qsem.results.comparison import scaled_for_dependence
from qsem.simulate.arguments import Seed, check_count, generator
from qsem.threads import one_thread

_FEWEST_RESEARCHERS = 10
_NO_VARIANCE = 1e-9
_MANY_ZEROS = 0.15

# At these, `_pvalue` is 0.05.
_CRITICAL_RATIO = 5.138380785
_CRITICAL_RATIO_WITHOUT_N = 2.705543454

_FEW_SHARED = 0.05  # a rule of thumb
_MOST_AUTHORS_SHOWN = 6


@one_thread()
def check(analysis: Analysis, first: int | None, seed: Seed) -> Checks:
    """Run every check that the data allow. `first` is the back-test's number of first papers."""
    random = generator(seed)
    if first is not None:
        check_count("first", first, lowest=2)

    analysis.model.check_allows(CHECKS)
    lognormal_fit = companion(analysis, LOGNORMAL)
    papers = CheckedPapers(lognormal_fit, analysis.dataset.sample(), random)
    data = Decomposition.of(papers, papers.impact)
    setup = SimulationSetup(analysis, data, random)

    n_first = usual_first(papers) if first is None else first
    obstacles = _obstacles(papers, n_first, setup.has_floor, analysis.model.for_counts)
    if first is not None and "backtest" in obstacles:
        raise ModelError(
            f"The back-test on the first {first} papers cannot be made: {obstacles['backtest']}."
        )
    possible = {
        name: statistic for name, statistic in _statistics(n_first).items() if name not in obstacles
    }

    has_table = "backtest" in possible
    with np.errstate(invalid="ignore", divide="ignore"):  # what is undefined is reported as such
        findings, n_simulations = simulated_findings(possible, data, setup)
        backtest = backtest_table(data, n_first) if has_table else pd.DataFrame()
    sensitivity = sensitivity_table(data, [name for name in RESCORINGS if name in possible])
    findings = _with_remarks(findings, sensitivity, analysis.model)

    findings["q_against_r"] = q_against_r(lognormal_fit, data)
    findings["shared"] = shared_papers(analysis.dataset)
    for name, obstacle in obstacles.items():
        findings[name] = Finding(not_checked(obstacle))

    return Checks(
        findings={name: findings[name] for name in WORDING},
        backtest=backtest,
        sensitivity=sensitivity,
        notes=_notes(papers, n_first, has_table, n_simulations) if possible else (),
        is_simulated=analysis.dataset.is_simulated,
    )


def _statistics(first: int) -> dict[str, Statistic]:
    """Return the statistic of each simulated check, by the check's name."""
    return {
        "luck_skewness": statistics.luck_skewness,
        "luck_kurtosis": statistics.luck_kurtosis,
        "q_skewness": statistics.q_skewness,
        "q_kurtosis": statistics.q_kurtosis,
        "zeros": statistics.zeros,
        "luck_by_q": statistics.luck_by_q,
        "best_paper": statistics.best_paper,
        "top_papers": statistics.top_papers,
        "random_impact": statistics.random_impact,
        "odd_even": statistics.odd_even,
        "early_late": statistics.early_late,
        "autocorrelation": statistics.autocorrelation,
        "backtest": partial(backtest_coverage, first),
        **{name: partial(rank_move, rescoring) for name, rescoring in RESCORINGS.items()},
    }


def _obstacles(
    papers: CheckedPapers, first: int, has_floor: bool, for_counts: bool
) -> dict[str, str]:
    """Return the simulated checks that cannot be made, each with the reason."""
    if (papers.n_papers > 1).sum() < _FEWEST_RESEARCHERS:
        reason = f"it needs {_FEWEST_RESEARCHERS} researchers with several papers"
        return dict.fromkeys(_statistics(first), reason)

    obstacles = {}
    n_dated_needed = {
        "random_impact": FEWEST_DATED_PAPERS,
        "odd_even": FEWEST_DATED_PAPERS,
        "early_late": FEWEST_DATED_PAPERS,
        "autocorrelation": FEWEST_DATED_PAPERS,
        "backtest": shortest_career(first),
    }
    for name, n_needed in n_dated_needed.items():
        if (papers.dated.career_lengths >= n_needed).sum() < _FEWEST_RESEARCHERS:
            obstacles[name] = (
                f"it needs {_FEWEST_RESEARCHERS} researchers with {n_needed} papers whose year is "
                "known"
            )

    if "random_impact" not in obstacles and np.ptp(papers.dated.stretches, axis=0).min() == 1:
        obstacles["random_impact"] = "it needs careers of more than one year"

    # Of several reasons against one check, the last is given.
    if papers.q_variance < _NO_VARIANCE:
        obstacles |= dict.fromkeys(RESCORINGS, "the scores do not differ")
    if not has_floor:
        obstacles |= dict.fromkeys(["zeros", "offset"], "it needs counts")
    if for_counts:
        obstacles["offset"] = "a count family has no offset"
    return obstacles


def _with_remarks(
    findings: dict[str, Finding], sensitivity: pd.DataFrame, model: Model
) -> dict[str, Finding]:
    """Add a second sentence to the findings of which more can be said."""
    remarks = {}
    for name, moves in sensitivity.iterrows():
        remarks[str(name)] = (
            f"Scores move by {moves['mean_move']:.2f} on average, and ranks by up to "
            f"{moves['largest_rank_move']:,.0f}."
        )
    if not model.for_counts and "zeros" in findings and findings["zeros"].value > _MANY_ZEROS:
        remarks["zeros"] = (
            "With so many, a log-normal fit understates the variances; a count family does not."
        )
    adjusted_for = [term.title for term in model.design.papers.terms]
    if adjusted_for and "random_impact" in findings:
        remarks["random_impact"] = f"That is after adjusting for {', '.join(adjusted_for)}."
    for name in ("early_late", "backtest"):
        is_too_low = name in findings and findings[name].value < findings[name].lower
        if is_too_low and not model.has_drift:
            remarks[name] = "Try drift=True (--drift), and use forecast() for the years ahead."

    remarked = dict(findings)
    for name, remark in remarks.items():
        remarked[name] = replace(findings[name], sentence=f"{findings[name].sentence} {remark}")
    return remarked


def _notes(
    papers: CheckedPapers, first: int, has_backtest: bool, n_simulations: int
) -> tuple[str, ...]:
    least_p = f"{2 / (N_SIMULATIONS + 1):.2f}".removeprefix("0")
    data_sets = f"{n_simulations} data sets simulated from the fit"
    if n_simulations < N_SIMULATIONS:
        data_sets = f"a curve fitted to {data_sets}"
    notes = [
        f"A reference range holds 95% of {data_sets}, so about "
        f"one check in twenty lies outside by chance, and p cannot be below {least_p}. With many "
        "papers even a slight departure does: judge its size."
    ]
    if has_backtest:
        notes.append(
            f"The back-test predicts the mean of the later papers from the first {first}. The "
            "forecast lets Q drift, and is told the later papers' years. Rescaled "
            "means after the best straight line in hindsight, which puts all predictors on one scale."
        )
    if papers.is_sample:
        notes.append(
            f"The simulated checks use a random {papers.n_researchers:,} of the researchers."
        )
    return tuple(notes)


def q_against_r(lognormal_fit: Analysis, data: Decomposition) -> Finding:
    """Test the R-model on all papers. Only the figure is of the checked papers in `data`.

    It takes the fit's log-normal companion, because under a count family the test would mistake a
    wrong shape of luck for differences in Q.
    """
    r_model = companion_model(lognormal_fit, LOGNORMAL, same_q=True)
    r_fit = analyse(r_model, lognormal_fit.dataset)
    ratio = max(2 * (lognormal_fit.estimates.loglik - r_fit.estimates.loglik), 0.0)
    if ratio > 0 and lognormal_fit.dataset.has_shared_papers:
        ratio = _scaled_for_shared_papers(ratio, r_fit, lognormal_fit)

    has_productivity = lognormal_fit.model.has_productivity
    critical_ratio = _CRITICAL_RATIO if has_productivity else _CRITICAL_RATIO_WITHOUT_N
    return Finding(
        sentence=WORDING["q_against_r"].sentence(ratio, 0.0, critical_ratio),
        value=ratio,
        lower=0.0,
        upper=critical_ratio,
        pvalue=_pvalue(ratio, has_productivity),
        outside=ratio > critical_ratio,
        figure=_figure(data),
    )


def _scaled_for_shared_papers(ratio: float, r_fit: Analysis, lognormal_fit: Analysis) -> float:
    """Scale the ratio as `qsem.compare` does, whatever standard errors the checked fit has."""
    q_model = companion_model(lognormal_fit, LOGNORMAL)
    q_fit = analyse(q_model, lognormal_fit.dataset, ALLOWING_FOR_DEPENDENCE)
    df = q_fit.estimates.n_parameters - r_fit.estimates.n_parameters
    return scaled_for_dependence(ratio, df, r_fit.estimates, q_fit.estimates)


def _pvalue(ratio: float, has_productivity: bool) -> float:
    """Return the chance of so large a ratio under the R-model.

    That model puts Var(Q | log_n) on its boundary, and Q's slope on log_n at 0. So the ratio is an
    even mixture of chi-squares with 1 and 2 degrees of freedom, or without N with 0 and 1.
    """
    from scipy.special import chdtrc

    if has_productivity:
        return float(chdtrc(1, ratio) + chdtrc(2, ratio)) / 2
    with_no_freedom = 1.0 if ratio < 1e-8 else 0.0
    return float(with_no_freedom + chdtrc(1, ratio)) / 2


def _figure(data: Decomposition) -> Figure:
    """Show the researchers' means in errors of luck. Under the R-model they are standard normal."""
    departures = data.means - data.adjusted.mean()
    in_errors_of_luck = departures * np.sqrt(data.papers.n_papers / data.luck_variance)
    normal_quantiles, quantiles = quantile_points(in_errors_of_luck)
    return Figure(
        data=(normal_quantiles, quantiles),
        model=(normal_quantiles, normal_quantiles),
        model_label="R-model",
    )


def shared_papers(dataset: Dataset) -> Finding:
    """Return the finding on shared papers. It is exact for up to a million papers."""
    if "paper" not in dataset.columns_of():
        return Finding(not_checked("it needs paper ids"))

    authorships = dataset.authorships
    capped = np.minimum(authorships.n_authors, _MOST_AUTHORS_SHOWN)
    tally = np.bincount(
        capped - 1, minlength=_MOST_AUTHORS_SHOWN
    )  # of papers with 1, 2, ... authors
    tally[0] += authorships.n_without_id  # each counts as not shared
    n_papers = int(tally.sum())
    n_shared = int(tally[1:].sum())
    return Finding(
        sentence=_sentence(n_shared, n_papers, authorships.is_sample),
        value=n_shared / n_papers,
        lower=0.0,
        upper=_FEW_SHARED,
        outside=n_shared / n_papers > _FEW_SHARED,
        figure=Figure((np.arange(1.0, len(tally) + 1), tally / n_papers)),
    )


def _sentence(n_shared: int, n_papers: int, is_sample: bool) -> str:
    numbers = f"{n_shared:,} of {counted(n_papers, 'paper')} are shared."
    if is_sample:
        numbers = f"In a random sample, {numbers}"
    return f"{numbers} {WORDING['shared'].sentence(n_shared / n_papers, 0.0, _FEW_SHARED)}"
