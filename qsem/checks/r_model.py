"""The likelihood ratio of the Q model against the R-model, in which everyone has the same Q."""

import numpy as np

from qsem.checks.decomposition import Decomposition
from qsem.checks.result import Figure, Finding
from qsem.checks.statistics import quantile_points
from qsem.checks.wording import WORDING
from qsem.estimation.dependence import ALLOWING_FOR_DEPENDENCE
from qsem.model.specification import LOGNORMAL
from qsem.results.analysis import Analysis, analyse
from qsem.results.companion import companion_model
from qsem.results.comparison import scaled_for_dependence

_LEVEL = 0.05


def q_against_r(lognormal_fit: Analysis, data: Decomposition) -> Finding:
    """Test the R-model on all papers. Only the figure is of the checked papers in `data`.

    It takes the fit's log-normal companion, because under a count family the test would mistake a
    wrong shape of luck for differences in Q.
    """
    from scipy.optimize import brentq

    r_model = companion_model(lognormal_fit, LOGNORMAL, same_q=True)
    r_fit = analyse(r_model, lognormal_fit.dataset)
    ratio = max(2 * (lognormal_fit.estimates.loglik - r_fit.estimates.loglik), 0.0)
    if ratio > 0 and lognormal_fit.dataset.has_shared_papers:
        ratio = _scaled_for_shared_papers(ratio, r_fit, lognormal_fit)

    has_productivity = lognormal_fit.model.has_productivity
    critical_ratio = brentq(lambda x: _pvalue(x, has_productivity) - _LEVEL, 1, 10)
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
