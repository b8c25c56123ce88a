"""The lines of a summary that list parameters and judge the fit. They are all that qsem.sem prints."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from qsem.errors import counted
from qsem.estimation.problem import Estimates
from qsem.estimation.sem import SemEstimates
from qsem.results.analysis import Analysis
from qsem.results.measures import misfit
from qsem.results.tables import parameter_table, standardized_table
from qsem.syntax.table import DRIFT
from qsem.text import Grid, Text, document, estimate_with_interval, number, p_value, printable

Row = Mapping[Any, Any]

AT_BOUNDARY = "The fit is at the boundary: a variance is 0, or a correlation is 1 or -1."

_LABEL_WIDTH = 31
_OPERATORS_IN_ORDER = ["=~", "~", "~~", ":="]
UNUSUAL_ERRORS = {
    "robust": "Standard errors are robust (sandwich).",
    "bootstrap": "Standard errors are from a bootstrap.",
}


class ShownRow(NamedTuple):
    """A parameter with its title, its row of `parameters` and its row of `standardized`."""

    title: str
    raw: Row
    standardized: Row
    heading: str = ""  # under which it stands, if not under its group and level

    @property
    def full_title(self) -> str:
        """The row as the syntax writes it, with any group and level."""
        section = _section_of(self.raw)
        written = f"{self.raw['lhs']} {self.raw['op']} {self.raw['rhs']}"
        return f"{written} ({section[:1].lower()}{section[1:]})" if section else written


def free_rows(estimates: Estimates, as_totals: bool = False) -> list[ShownRow]:
    """Return the free parameters and the defined ones."""
    raw_rows = parameter_table(estimates, as_totals).to_dict("records")
    standardized_rows = standardized_table(estimates, as_totals).to_dict("records")
    return [
        ShownRow(f"{raw['lhs']} {raw['op']} {raw['rhs']}".strip(), raw, standardized)
        for raw, standardized in zip(raw_rows, standardized_rows, strict=True)
        if raw["free"] or raw["op"] == ":="
    ]


def effect_rows(analysis: Analysis) -> list[ShownRow]:
    """Return the free paths and covariances, without year effects and what `population` holds."""
    model = analysis.model
    if model.is_plain and all(term.is_years for term in model.design.terms):
        return []
    shown = analysis.estimates.problem.shown
    years = set(map(shown, model.year_names))
    incomplete = set(map(shown, model.incomplete))
    explained = {shown(row.lhs) for row in model.table.rows if row.op == "~"}

    rows = []
    for row in free_rows(analysis.estimates):
        lhs = row.raw["lhs"]
        op = row.raw["op"]
        rhs = row.raw["rhs"]
        is_variance = op == "~~" and lhs == rhs
        if lhs in model.table.unit_factors:
            continue
        if op in ("~1", DRIFT) or is_variance or lhs in incomplete or rhs in years:
            continue
        if op != "~~" or not {lhs, rhs} <= set(model.design.factors):
            rows.append(row)
        elif explained & {lhs, rhs}:
            rows.append(row._replace(title=f"Residual {lhs} with {rhs}"))

    def place_of(row: ShownRow) -> tuple[int, int, int]:
        group = [*analysis.groups, ""].index(row.raw.get("group", ""))
        if row.raw["op"] == ":=":
            group = len(analysis.groups) + 1
        return group, -row.raw.get("level", 0), _OPERATORS_IN_ORDER.index(row.raw["op"])

    return sorted(rows, key=place_of)


def magnitude(estimate: float, error: float) -> float:
    """Return the size by which an estimate and its standard error are formatted."""
    return max(abs(estimate), 0 if math.isnan(error) else error) / 10


def parameter_grid(heading: str, rows: Sequence[ShownRow]) -> Grid:
    """Return a table of parameters, with a heading for each group and level."""
    if not rows:
        return Grid([])
    table = [[heading, "Estimate", "SE", "p", "Standardized [95%]"]]
    section = ""
    for title, raw, standardized, its_section in rows:
        if not its_section:
            its_section = "Defined" if raw["op"] == ":=" and section else _section_of(raw)
        if its_section != section:
            section = its_section
            table.append([printable(f"{section}:", _LABEL_WIDTH), "", "", "", ""])

        size = magnitude(raw["est"], raw["se"])
        limits = [standardized[name] for name in ("est", "ci_lower", "ci_upper")]
        shown = estimate_with_interval(*limits)
        if math.isnan(standardized["se"]):  # at the boundary, where a correlation means nothing
            shown = number(limits[0], like=1) if raw["op"] == "~" else "-"
        table.append(
            [
                printable(f" {title}" if section else title, _LABEL_WIDTH),
                number(raw["est"], size),
                number(raw["se"], size),
                p_value(raw["pvalue"]),
                shown,
            ]
        )
    return Grid(table)


def measure_sentence(measures: pd.Series, name: str) -> str:
    """Return the fit measures in a sentence, if the model has degrees of freedom."""
    if not measures["df"] > 0:
        return ""
    test = f"{measures['chisq']:.2f} (df {measures['df']:.0f}, p {p_value(measures['pvalue'])})"
    others = ", ".join(f"{key.upper()} {measures[key]:.3f}" for key in ("cfi", "rmsea", "srmr"))
    return f"{name} {test}, {others}"


def closing_sentences(estimates: Estimates) -> list[str]:
    """Return the log-likelihood with AIC and BIC, and how the standard errors were found."""
    likelihood = (
        f"Log-likelihood {estimates.loglik:.4f}, AIC {estimates.aic:.1f}, BIC {estimates.bic:.1f}, "
        f"{counted(estimates.n_parameters, 'parameter')}"
    )
    errors = " ".join([UNUSUAL_ERRORS.get(estimates.se, ""), *estimates.notes]).strip()
    return [likelihood, errors]


def _section_of(row: Row) -> str:
    parts = [f"{name} {row[name]}" for name in ("group", "level") if row.get(name)]
    words = ", ".join(parts)
    return words[:1].upper() + words[1:]


def write_sem_summary(fitted: SemEstimates, measures: pd.Series, are_of_long_form: bool) -> Text:
    """Return what was fitted, the free parameters, and these fit measures."""
    estimates = fitted.estimates
    sizes = counted(estimates.problem.n_observations, "row")
    if estimates.structure.table.has_two_levels:
        sizes += f" in {counted(len(fitted.data.ids), 'cluster')}"
    sentences = [
        misfit(measures, estimates.problem.n_observations),
        f"SEM of {sizes} (FIML)",
        *fitted.data.notes,
    ]
    if estimates.solution.at_boundary:
        sentences.append(AT_BOUNDARY)

    rows = free_rows(estimates)
    if estimates.problem.long_form is not None:
        sentences.append("Exchangeable columns were pooled; each shared parameter is shown once.")
        rows = _once_a_label(rows)

    name = "Chi-square of the long form" if are_of_long_form else "Chi-square"
    ending = [measure_sentence(measures, name), *closing_sentences(estimates)]
    return document([sentences, [parameter_grid("", rows)], ending])


def _once_a_label(rows: list[ShownRow]) -> list[ShownRow]:
    """Keep only the first row of each label in each group."""
    kept = []
    seen = set()
    for row in rows:
        key = (row.raw.get("group"), row.raw["label"])
        if not row.raw["label"] or key not in seen:
            kept.append(row)
        seen.add(key)
    return kept
