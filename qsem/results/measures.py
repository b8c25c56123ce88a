"""How well a model reproduces the means and covariances: the fit measures, and any misfit."""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.data.dataset import Dataset
from qsem.engine.between.gaussian import Group
from qsem.engine.between.patterns import Patterns, covariate_moments
from qsem.engine.ram import sample_moments
from qsem.engine.search.optimizer import NotConvergedError
from qsem.engine.search.solving import TooLargeError, best_fit
from qsem.errors import QsemError
from qsem.estimation.dependence import ALLOWING_FOR_DEPENDENCE, may_be_dependent, scaled_ratio
from qsem.estimation.fitting import fit_model
from qsem.estimation.problem import Estimates, Methods
from qsem.estimation.sem import SemEstimates, wide_patterns
from qsem.model.model import Ingredient, Model
from qsem.model.specification import LOGNORMAL
from qsem.syntax.structure import Structure, Variables, structure_of, unconstrained
from qsem.syntax.table import (
    BETWEEN,
    COVARIANCE,
    DRIFT,
    INTERCEPT,
    REGRESSION,
    WITHIN,
    Parameter,
    ParameterTable,
    without,
)
from qsem.text import joined
from qsem.threads import one_thread

NAMES = ("chisq", "df", "pvalue", "cfi", "tli", "rmsea", "rmsea_lower", "rmsea_upper", "srmr")
MOST_VARIABLES = 50

_MISFIT_LEVEL = 0.01
_MISFIT_RMSEA = 0.08
_MOST_PARAMETERS = 2_500
_MOST_MULTIPLICATIONS = 1e11

_NOT_TESTED = "Whether this model fits the data could not be tested."


@dataclass(frozen=True)
class _Benchmark:
    """The fit of one group's saturated or independence model."""

    loglik: float
    n_parameters: int  # those that the data bear on
    structure: Structure
    parameters: Floats


@one_thread()
def fit_measures(estimates: Estimates, structure: Structure, patterns: list[Patterns]) -> pd.Series:
    """Return the measures of the estimates, as those of this structure on these patterns.

    They are NaN unless the problem is normal, and where the saturated model has no maximum or is too
    large.
    """
    if not estimates.problem.is_normal or structure.table.without_variance:
        return _undefined()
    pairs = list(zip(structure.variables, patterns, strict=True))
    try:
        saturated = [_benchmark(variables, data, is_saturated=True) for variables, data in pairs]
        independent = [_benchmark(variables, data, is_saturated=False) for variables, data in pairs]
    except (TooLargeError, NotConvergedError):
        return _undefined()

    best_loglik = sum(fit.loglik for fit in saturated)
    n_moments = sum(fit.n_parameters for fit in saturated)
    df = n_moments - estimates.n_parameters
    chisq = max(2 * (best_loglik - estimates.loglik), 0.0)
    if df == 0 and chisq < 1e-6:
        chisq = 0.0
    worst_chisq = 2 * (best_loglik - sum(fit.loglik for fit in independent))
    worst_df = n_moments - sum(fit.n_parameters for fit in independent)

    sizes = [(data.sizes @ data.n_papers).sum() or data.n_researchers for data in patterns]
    residuals = [
        _srmr(structure, estimates.solution.parameters, group, fit, patterns[group])
        for group, fit in enumerate(saturated)
    ]
    values = _from_chisq(chisq, df, worst_chisq, worst_df, float(np.mean(sizes)))
    values["srmr"] = np.average(residuals, weights=sizes)
    return pd.Series(values, name="fit_measures", dtype=float)


def sem_fit_measures(fitted: SemEstimates) -> tuple[pd.Series, bool]:
    """Return a whole lavaan model's measures, and whether they had to be those of its long form."""
    estimates = fitted.estimates
    structure = estimates.structure
    long_form = estimates.problem.long_form
    if long_form is None:
        return fit_measures(estimates, structure, estimates.problem.patterns), False
    if all(len(variables.observed) <= MOST_VARIABLES for variables in structure.variables):
        measures = fit_measures(
            estimates, structure, wide_patterns(fitted.data, structure.variables)
        )
        if measures.notna().any():
            return measures, False
    long_structure = structure_of(long_form.table, long_form.values(structure.values))
    return fit_measures(estimates, long_structure, estimates.problem.patterns), True


def misfit(measures: pd.Series, n_observations: float) -> str:
    """Return a warning if the model fits badly, and otherwise nothing.

    It fits badly if its chi-square has p < .01, and its RMSEA over these observations exceeds 0.08.
    Of the measures, it needs only chisq, df and pvalue.
    """
    chisq, df, pvalue = measures[["chisq", "df", "pvalue"]]
    if not (pvalue < _MISFIT_LEVEL and chisq - df > _MISFIT_RMSEA**2 * df * n_observations):
        return ""
    return (
        f"The model fits the data badly (chi-square {chisq:.1f}, df {df:.0f}): it holds some relation "
        "at a value that the data reject. Its estimates may be far off until that relation is freed."
    )


def _undefined() -> pd.Series:
    return pd.Series(math.nan, list(NAMES), name="fit_measures")


def _from_chisq(
    chisq: float, df: int, worst_chisq: float, worst_df: int, mean_group_size: float
) -> dict[str, float]:
    """Return the measures that follow from the chi-squares of the model and of independence."""
    from scipy.special import chdtr, chdtrc, chndtrinc

    def rmsea(noncentrality: float) -> float:
        return math.sqrt(noncentrality / df / mean_group_size) if df > 0 else 0.0

    def noncentrality_with(chance_below: float) -> float:
        if df > 0 and chdtr(df, chisq) > chance_below:
            return float(chndtrinc(chisq, df, chance_below))
        return 0.0

    excess = max(chisq - df, 0)
    tli = 1.0
    if min(df, worst_df) > 0:
        tli = (worst_chisq / worst_df - chisq / df) / (worst_chisq / worst_df - 1)
    return {
        "chisq": chisq,
        "df": df,
        "pvalue": float(chdtrc(df, chisq)) if df > 0 else math.nan,
        "cfi": 1 - excess / max(excess, worst_chisq - worst_df) if excess else 1.0,
        "tli": tli,
        "rmsea": rmsea(excess),
        "rmsea_lower": rmsea(noncentrality_with(0.95)),
        "rmsea_upper": rmsea(noncentrality_with(0.05)),
    }


def _benchmark(variables: Variables, patterns: Patterns, is_saturated: bool) -> _Benchmark:
    """Fit a model in which everything on a level is related to everything, or nothing to anything."""
    if len(variables.observed) > MOST_VARIABLES:
        raise TooLargeError
    rows = _benchmark_rows(variables, patterns, is_saturated)
    if len(rows) > _MOST_PARAMETERS:
        raise TooLargeError

    table = ParameterTable(tuple(rows))
    structure = structure_of(table, unconstrained(table))
    loglik, rank, parameters = best_fit([Group(structure.rams[0], patterns)], _MOST_MULTIPLICATIONS)
    return _Benchmark(loglik, rank, structure, parameters)


def _benchmark_rows(
    variables: Variables, patterns: Patterns, is_saturated: bool
) -> list[Parameter]:
    """Return the rows of one group's saturated or independence model."""
    between = [name for name in variables.observed if (BETWEEN, name) in variables.index]
    rows = []
    for level, names in ((WITHIN, variables.outcomes), (BETWEEN, between)):
        rows += [Parameter(level, name, COVARIANCE, name) for name in names]
        with_mean = [name for name in names if level == BETWEEN or name not in between]
        rows += [Parameter(level, name, INTERCEPT, "") for name in with_mean]
        if is_saturated:
            rows += [
                Parameter(level, one, COVARIANCE, other) for one, other in combinations(names, 2)
            ]

    slope = None if is_saturated else 0.0
    for name in between:
        rows += [
            Parameter(BETWEEN, name, REGRESSION, x, slope) for x in variables.person_covariates
        ]
    pairs = {(x, y) for works in patterns.sets for x in works.covariates for y in works.outcomes}
    for x, y in sorted(pairs):
        covariate = variables.paper_covariates[x]
        rows.append(Parameter(WITHIN, variables.outcomes[y], REGRESSION, covariate, slope))
    return rows


def _srmr(
    structure: Structure, parameters: Floats, group: int, saturated: _Benchmark, patterns: Patterns
) -> float:
    """As in lavaan: on one level with the means, and on two the sum of each one's for correlations."""
    if saturated.n_parameters < saturated.structure.n_parameters:  # then some moments are arbitrary
        return math.nan
    has_two_levels = bool(patterns.sets)
    total = 0.0
    for level in (WITHIN, BETWEEN) if has_two_levels else (BETWEEN,):
        mean, covariance = _moments(saturated.structure, saturated.parameters, 0, level, patterns)
        model_mean, model_covariance = _moments(structure, parameters, group, level, patterns)
        if len(mean) == 0:
            continue
        deviations = _deviations(covariance)
        model_deviations = _deviations(model_covariance) if has_two_levels else deviations
        differences = covariance / np.outer(deviations, deviations)
        differences -= model_covariance / np.outer(model_deviations, model_deviations)
        residuals = differences[np.triu_indices(len(mean))]
        if not has_two_levels:
            residuals = np.append(residuals, (mean - model_mean) / deviations)
        total += math.sqrt(np.mean(residuals**2))
    return total


def _deviations(covariance: Floats) -> Floats:
    """Return the standard deviations, with infinity for what does not vary and so has no residual."""
    variances = np.diag(covariance)
    return np.sqrt(np.where(variances > 1e-14, variances, np.inf))


def _moments(
    structure: Structure, parameters: Floats, group: int, level: int, patterns: Patterns
) -> tuple[Floats, Floats]:
    """Return the means and covariances of a level's observed variables and covariates together."""
    variables = structure.variables[group]
    covariate_means, covariate_covariance = covariate_moments(patterns)
    implied = sample_moments(
        structure.rams[group], parameters, (covariate_means, covariate_covariance)
    )
    names = [name for name in variables.observed if (level, name) in variables.index]
    observed = [variables.index[level, name] for name in names]
    n_person = len(variables.person_covariates)
    covariates = slice(n_person, None) if level == WITHIN else slice(n_person)

    crossed = implied.slopes[observed] @ covariate_covariance[:, covariates]
    covariance = np.block(
        [
            [implied.covariance[np.ix_(observed, observed)], crossed],
            [crossed.T, covariate_covariance[covariates, covariates]],
        ]
    )
    return np.concatenate([implied.mean[observed], covariate_means[covariates]]), covariance


def misfit_of(model: Model, dataset: Dataset, estimates: Estimates, measures: pd.Series) -> str:
    """Return a warning if a normal model with these fit measures fits badly.

    Their chi-square takes researchers to be independent. Where they are not it is too large, so it
    is scaled as the ratio of two fits is. That takes a further fit, which only a misfit pays for.
    """
    from scipy.special import chdtrc

    warning = misfit(measures, dataset.n_researchers)
    if not warning:
        return ""
    # Only the saturated model is sure to have a free effect of each covariate of whole units.
    saturated_model = _saturated(model, estimates)
    if not may_be_dependent(saturated_model, dataset):
        return warning
    try:
        saturated, _ = fit_model(saturated_model, dataset, ALLOWING_FOR_DEPENDENCE)
    except QsemError:
        return _NOT_TESTED
    df = int(measures["df"])
    chisq = scaled_ratio(measures["chisq"], df, saturated, _restrictions(estimates, saturated))
    scaled = pd.Series({"chisq": chisq, "df": df, "pvalue": chdtrc(df, chisq)})
    # The researchers count for as many times fewer, so that the size of a misfit stays what it was.
    return misfit(scaled, dataset.n_researchers * chisq / measures["chisq"])


def misfit_of_normal_part(model: Model, dataset: Dataset) -> str:
    """Judge the log-normal model without units, drift, a probit, or an outcome beside an index."""
    table = model.table
    beyond = {table.binary, *table.unit_factors, *table.without_variance} - {""}
    rows = [row for row in table.rows if row.op != DRIFT and beyond.isdisjoint([row.lhs, row.rhs])]
    normal_table = ParameterTable(tuple(rows))
    if table.constraints:
        if any(row.label and row not in rows for row in table.rows):
            return _NOT_TESTED
        normal_table = ParameterTable(tuple(rows), table.definitions, table.constraints)
    normal = replace(
        model,
        specification=replace(model.specification, family=LOGNORMAL, drift=False, unit=None),
        table=normal_table,
        design=replace(model.design, binary=None, unit=None),
    )
    try:
        estimates, _ = fit_model(normal, dataset, Methods(se="observed"))
    except QsemError:
        return _NOT_TESTED
    measures = fit_measures(estimates, estimates.structure, estimates.problem.patterns)
    warning = misfit_of(normal, dataset, estimates, measures)
    # These change what a restriction means, or how far chance can take the data from it.
    is_misfit = warning not in ("", _NOT_TESTED)
    causes = without(model.beyond_patterns, [model.ingredients.get(Ingredient.PROBIT, "")])
    if is_misfit and causes:
        return f"{warning} That is judged without {joined(causes)}, which may be the cause."
    return warning


def _saturated(model: Model, estimates: Estimates) -> Model:
    """Return the model in which, in each group, everything on a level is related to everything."""
    rows = []
    for group, variables in enumerate(estimates.structure.variables):
        group_rows = _benchmark_rows(
            variables, estimates.problem.patterns[group], is_saturated=True
        )
        rows += [replace(row, group=group) for row in group_rows]
    return replace(model, table=ParameterTable(tuple(rows)))


def _restrictions(estimates: Estimates, saturated: Estimates) -> Floats:
    """Return the combinations of the saturated model's parameters that the model cannot move."""
    from scipy.linalg import null_space

    variables = saturated.structure.variables
    basis = saturated.solution.scaled.basis
    saturated_jacobian = _moment_jacobian(saturated, variables) @ basis
    model_jacobian = _moment_jacobian(estimates, variables) @ estimates.solution.scaled.basis
    # With standardized parameters and moments, the data's units have no bearing on what counts as 0.
    lengths = np.linalg.norm(saturated_jacobian, axis=1, keepdims=True)
    lengths[lengths == 0] = 1
    moves = np.linalg.lstsq(saturated_jacobian / lengths, model_jacobian / lengths)[0]
    return np.linalg.solve(basis.T, null_space(moves.T)).T


def _moment_jacobian(estimates: Estimates, observed: list[Variables]) -> Floats:
    """Return the Jacobian (moments, parameters) of these variables' means, slopes and covariances."""
    parts = []
    for group, variables in enumerate(estimates.structure.variables):
        ram = estimates.structure.rams[group]
        implied = sample_moments(ram, estimates.solution.parameters, estimates.covariates[group])
        places = [variables.index[key] for key in observed[group].index]
        covariates = [variables.covariates.index(name) for name in observed[group].covariates]
        parts.append(implied.mean_jacobian[places])
        parts.append(implied.slope_jacobian[np.ix_(places, covariates)])
        parts.append(implied.covariance_jacobian[np.ix_(places, places)])
    return np.vstack([part.reshape(-1, estimates.n_parameters) for part in parts])
