"""Comparing fits of the same data: likelihood-ratio tests, AIC and BIC, and what they say in words."""

import math
import os
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.errors import ModelError, listing, quote
from qsem.estimation.dependence import scaled_ratio
from qsem.estimation.problem import Estimates
from qsem.results.fingerprints import GROUP, UNIT, FittedData, have_same_values
from qsem.results.paper_table import PaperTable
from qsem.syntax.table import DRIFT, DRIFT_PARTS, Identity
from qsem.text import joined, p_value

_DRIFT_NOTE = (
    "A constant Q lies on the boundary of drift, so the p-value is that of Davies (1977), and not of "
    "a chi-square. It assumes normality."
)

_TIE = 1e-6


class RatioTest(NamedTuple):
    """A likelihood-ratio test of two fits. If there is none, `chisq` and `pvalue` are NaN."""

    chisq: float
    df: int
    pvalue: float
    notes: tuple[str, ...]


NO_TEST = RatioTest(math.nan, 0, math.nan, ())


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `qsem.compare` returns. It prints as the fits side by side, and then the tests.

    Attributes
    ----------
    table : DataFrame
        The n_parameters, loglik, aic and bic of each fit, indexed by its name.
    chisq, df, pvalue
        The likelihood-ratio test of the last two fits. Without one, `chisq` and `pvalue` are NaN.
    notes : tuple of str
        What to keep in mind about the tests.
    paper_table : PaperTable
        The side-by-side table. Its `values` are the numbers in full.

    Examples
    --------
    >>> import qsem
    >>> papers = qsem.simulate.q_model(60, seed=1)
    >>> qsem.compare(qsem.fit(papers), qsem.fit(papers, "Q ~~ 0*N")).df
    1
    """

    table: pd.DataFrame
    chisq: float
    df: int
    pvalue: float
    notes: tuple[str, ...]
    paper_table: PaperTable

    def __repr__(self) -> str:
        return self.paper_table.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the side-by-side table to a file.

        Parameters
        ----------
        path : str or path
            The ending of the name gives the format. Use .tex, .html, .docx, .md or .txt for the table
            as it is printed, and .csv, .tsv, .xlsx or .parquet for the numbers in full.

        Returns
        -------
        pathlib.Path
            The file that was written.

        Examples
        --------
        >>> import qsem
        >>> papers = qsem.simulate.q_model(60, seed=1)
        >>> comparison = qsem.compare(qsem.fit(papers), qsem.fit(papers, "Q ~~ 0*N"))
        >>> comparison.save("models.tex").name
        'models.tex'
        """
        return self.paper_table.save(path)

    def to_latex(self) -> str:
        """Return the side-by-side table as LaTeX.

        Returns
        -------
        str
            A table that needs the package booktabs, and past 40 rows longtable.

        Examples
        --------
        >>> import qsem
        >>> papers = qsem.simulate.q_model(60, seed=1)
        >>> comparison = qsem.compare(qsem.fit(papers), qsem.fit(papers, "Q ~~ 0*N"))
        >>> "Model 1 & Model 2" in comparison.to_latex()
        True
        """
        return self.paper_table.to_latex()

    def to_html(self) -> str:
        """Return the side-by-side table as HTML.

        Returns
        -------
        str
            One element with its styles, to put into a page. `save` writes a whole page.

        Examples
        --------
        >>> import qsem
        >>> papers = qsem.simulate.q_model(60, seed=1)
        >>> comparison = qsem.compare(qsem.fit(papers), qsem.fit(papers, "Q ~~ 0*N"))
        >>> "Model 2</th>" in comparison.to_html()
        True
        """
        return self.paper_table.to_html()


def criteria_table(fits: dict[str, FittedData]) -> pd.DataFrame:
    """Return the n_parameters, loglik, aic and bic of each fit, indexed by its name."""
    columns = {}
    for column in ("n_parameters", "loglik", "aic", "bic"):
        columns[column] = [getattr(fit.estimates, column) for fit in fits.values()]
    return pd.DataFrame(columns, index=list(fits))


def ratio_tests(fits: dict[str, FittedData], nested: bool) -> dict[str, RatioTest]:
    """Return each fit's test against the one before it, or refuse fits that do not belong together.

    `nested` asserts that in each such pair one fit is a special case of the other.
    """
    for one, other in combinations(fits, 2):
        _check_same_data(fits[one], fits[other], f"The fits {quote(one)} and {quote(other)}")
    return {name: _ratio_test(fits[before], fits[name], nested) for before, name in pairwise(fits)}


def _ratio_test(first: FittedData, second: FittedData, nested: bool) -> RatioTest:
    """Test two fits of the same data against each other, if their likelihoods allow it."""
    from scipy.special import chdtrc

    fits = [first.estimates, second.estimates]
    small, large = sorted(fits, key=lambda fit: fit.n_parameters)
    df = large.n_parameters - small.n_parameters
    in_only_one = first.likelihood_of ^ second.likelihood_of
    if in_only_one:
        return RatioTest(math.nan, df, math.nan, (_different_variables_note(in_only_one),))

    chisq = 2 * (large.loglik - small.loglik)
    have_same_covariates = _have_same_covariates(first, second)
    small_as_large = _as_rows_of(small, large) if have_same_covariates else None
    is_nested = nested or small_as_large is not None
    if df == 0 or chisq < -1e-6 or not is_nested:
        notes = [_no_test_note(df, chisq)]
        if not have_same_covariates:
            notes.append(
                "The fits differ in their groups or units, or in the values of a shared covariate."
            )
        return RatioTest(math.nan, df, math.nan, tuple(notes))

    chisq = max(chisq, 0.0)
    drift_test = large.solution.drift_test
    if drift_test is not None and not small.problem.has_drift and df == len(DRIFT_PARTS):
        return RatioTest(chisq, df, drift_test._replace(ratio=chisq).pvalue, (_DRIFT_NOTE,))

    if large.allows_for_dependence or large.se == "adjusted" or large.t_tests:
        chisq = scaled_for_dependence(chisq, df, small, large)
        notes = ["The ratio is scaled, as the standard errors are, for dependent observations."]
        if math.isnan(chisq):
            notes = ["There is no likelihood-ratio test of an effect that has no standard error."]
    else:
        chisq, notes = _scaled_if_robust(chisq, df, small, large)
    if _is_on_boundary(small, large, small_as_large):
        notes.append(
            "A variance lies on its boundary, so the p-value is only a guide, and usually too large."
        )
    return RatioTest(chisq, df, float(chdtrc(df, chisq)), tuple(notes))


def _different_variables_note(in_only_one: frozenset[str]) -> str:
    """Say why the likelihoods of two fits cannot be compared, and how to get ones that can."""
    return (
        f"There is no likelihood-ratio test, since only one of these fits models "
        f"{listing(sorted(in_only_one), 5)}. Their log-likelihoods, AIC and BIC are of different "
        "things, and cannot be compared. (A covariate is modelled if it has gaps, or covaries with "
        "Q.) For a test, keep such variables in both models, and fix their paths at 0 in one, as in "
        "y ~ Q + 0*x."
    )


def _no_test_note(df: int, chisq: float) -> str:
    note = (
        "There is no likelihood-ratio test, since neither model is the other with parameters fixed "
        "or made equal."
    )
    if df and chisq >= 0:
        note += " If one is a special case of the other in another way, pass nested=True."
    return note


def scaled_for_dependence(chisq: float, df: int, small: Estimates, large: Estimates) -> float:
    """Return the scaled ratio of two fits, of which the small one fixes rows of the large one."""
    from scipy.linalg import null_space

    weights_of = dict(zip(_identities(small, small), small.structure.values.weights, strict=True))
    fixed = np.zeros(small.n_parameters)
    in_small = [weights_of.get(identity, fixed) for identity in _identities(large, small)]
    large_weights = large.structure.values.weights
    restrictions = null_space(np.linalg.lstsq(large_weights, np.array(in_small))[0].T).T
    return scaled_ratio(chisq, df, large, restrictions)


def _scaled_if_robust(
    chisq: float, df: int, small: Estimates, large: Estimates
) -> tuple[float, list[str]]:
    """Return the ratio, scaled as by Satorra and Bentler (2001) if both fits are robust, and notes."""
    small_trace = small.solution.robust_trace
    large_trace = large.solution.robust_trace
    if small_trace is None or large_trace is None:
        if small.se == large.se == "observed":
            return chisq, []
        return chisq, ["The test assumes normality. Two fits with se='robust' get a scaled one."]

    scale = (large_trace - small_trace) / df
    if scale > 0:
        return chisq / scale, ["The ratio is scaled for robust fits."]
    note = "The ratio is scaled for robust fits, but the scale is negative, so there is no test."
    return math.nan, [note]


def _is_on_boundary(small: Estimates, large: Estimates, small_as_large: Floats | None) -> bool:
    if small.solution.at_boundary or large.solution.at_boundary:
        return True
    if small_as_large is None:
        return False
    rows = zip(large.structure.table.rows, small_as_large, strict=True)
    at_zero = [row for row, value in rows if row.value is None and value == 0]
    return any(row.is_variance or row.op == DRIFT for row in at_zero)


def _check_same_data(one: FittedData, other: FittedData, subject: str) -> None:
    """Refuse fits of different families or of different data. `subject` names the two fits."""
    one_family = one.estimates.problem.family
    other_family = other.estimates.problem.family
    if one_family != other_family:
        raise ModelError(
            f"{subject} are of different families ({one_family} and {other_family}), whose "
            "likelihoods are on different scales. Compare how they predict held-out papers, with "
            "fit.compare_families()."
        )
    if not _have_same_data(one, other):
        raise ModelError(
            f"{subject} are of different data, so their likelihoods cannot be compared. Fit both "
            "models to the same table, in the same layout; to compare samples, use group=. A fit "
            "with event= may convert the citations, so compare it only with fits of that event."
        )


def _have_same_data(one: FittedData, other: FittedData) -> bool:
    """Judge by the variables that both fits model, or else by shared covariates, or else by size."""
    shared = set(one.modelled) & set(other.modelled)
    if not shared:
        shared = one.covariates & other.covariates
    if not shared:
        return one.estimates.problem.n_observations == other.estimates.problem.n_observations
    return have_same_values(one, other, sorted(shared))


def _have_same_covariates(one: FittedData, other: FittedData) -> bool:
    """Return whether two fits of the same variables agree on shared covariates, groups and units."""
    shared = sorted(one.covariates & other.covariates)
    if one.estimates.problem.groups and other.estimates.problem.groups:
        shared.append(GROUP)
    if one.estimates.structure.table.unit_factors and other.estimates.structure.table.unit_factors:
        shared.append(UNIT)
    return not shared or have_same_values(one, other, one.modelled + shared)


def _as_rows_of(small: Estimates, large: Estimates) -> Floats | None:
    """Return the small model's estimates as rows of the large one, if the large one allows them."""
    same_groups = small.problem.groups == large.problem.groups
    if small.problem.groups and not (same_groups and small.group_sizes == large.group_sizes):
        return None
    if not large.is_linear:
        return None

    small_values = small.structure.values.at(small.solution.parameters)
    value_of = dict(zip(_identities(small, small), small_values, strict=True))
    identities = _identities(large, small)
    if any(value_of[identity] for identity in value_of.keys() - set(identities)):
        return None

    values = np.array([value_of.get(identity, 0.0) for identity in identities])
    allowed = large.structure.values
    for place, row in enumerate(large.structure.table.rows):
        # Units that do not vary leave the model as it was, whatever their fixed loadings are.
        if row.lhs in large.structure.table.unit_factors and not allowed.weights[place].any():
            values[place] = allowed.offset[place]
    closest = allowed.at(np.linalg.lstsq(allowed.weights, values - allowed.offset)[0])
    is_allowed = np.allclose(closest, values, rtol=1e-8, atol=1e-12 * np.abs(values).max())
    return values if is_allowed else None


def _identities(estimates: Estimates, small: Estimates) -> list[Identity]:
    """Return what each row stands for, in names that mean the same in both fits.

    If the `small` fit has no groups, each of its rows stands for those of all groups.
    """
    shown = estimates.problem.shown
    identities = []
    for row in estimates.structure.table.rows:
        group = row.group if small.problem.groups else 0
        identities.append(
            replace(row, lhs=shown(row.lhs), rhs=shown(row.rhs), group=group).identity
        )
    return identities


def verdicts(fits: dict[str, FittedData], tests: dict[str, RatioTest]) -> list[str]:
    """Return a paragraph for each test, and then which fits AIC and BIC prefer."""
    paragraphs = []
    for before, name in pairwise(fits):
        test = tests[name]
        sentences = [f"Comparing {name} with {before}:"]
        if not math.isnan(test.pvalue):
            result = f"{test.chisq:.3f} (df {test.df}, p {p_value(test.pvalue)})"
            sentences.append(f"Likelihood ratio {result}.")
        paragraphs.append(" ".join([*sentences, *test.notes]))

    for rivals in _comparable_sets(fits):
        sentence = f"{_preference(rivals, 'aic')} {_preference(rivals, 'bic')}"
        if len(rivals) < len(fits):
            sentence = f"Among {joined(list(rivals))}, which model the same variables: {sentence}"
        paragraphs.append(sentence)
    return paragraphs


def notes_on_tests(names: list[str], tests: dict[str, RatioTest]) -> tuple[str, ...]:
    """Return the notes of all tests. If there are several tests, each note names its pair."""
    notes = []
    for before, name in pairwise(names):
        opening = f"Comparing {name} with {before}: " if len(tests) > 1 else ""
        notes += [opening + note for note in tests[name].notes]
    return tuple(notes)


def _comparable_sets(fits: dict[str, FittedData]) -> list[dict[str, FittedData]]:
    """Return each set of two or more fits whose likelihoods are of the same variables."""
    by_variables: dict[frozenset[str], dict[str, FittedData]] = {}
    for name, fit in fits.items():
        by_variables.setdefault(fit.likelihood_of, {})[name] = fit
    return [rivals for rivals in by_variables.values() if len(rivals) > 1]


def _preference(fits: dict[str, FittedData], criterion: str) -> str:
    """Say which of these fits have the lowest "aic" or "bic"."""
    values = criteria_table(fits)[criterion]
    best = values.index[values - values.min() < _TIE].tolist()
    if len(best) == len(fits):
        return f"{criterion.upper()} prefers {'neither' if len(fits) == 2 else 'none'}."
    return f"{criterion.upper()} prefers {joined(best)}."
