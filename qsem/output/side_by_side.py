"""The table of `qsem.compare`, which has a column for each fit.

Each fit brings a `Column`: its numbers, each with the `Row` that it belongs in, and its remarks. The
rows of all fits are then put in order, and printed with plain decimals.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum, auto
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qsem.errors import counted
from qsem.estimation.problem import Estimates
from qsem.estimation.sem import SemEstimates
from qsem.model.career_time import CURVE_COLUMNS
from qsem.model.terms import Numbers
from qsem.model.units import unit_factor
from qsem.output.estimates_table import definitions
from qsem.output.parameters import AT_BOUNDARY, UNUSUAL_ERRORS
from qsem.output.remarks import MEANINGS, ingredient_sentences, references
from qsem.results.analysis import Analysis
from qsem.results.comparison import RatioTest
from qsem.results.measures import misfit, sem_fit_measures
from qsem.results.paper_table import PaperTable
from qsem.results.population import r_squared
from qsem.results.table_formats import INDENT
from qsem.results.tables import parameter_table, r_squared_by_level
from qsem.syntax.table import BETWEEN, COVARIANCE, LOADING, PRODUCT, REGRESSION, unique
from qsem.text import joined, number, p_value

Fitted = Analysis | SemEstimates
Record = Mapping[Any, Any]  # a row of `parameters`

_NUMBERS = ["est", "se", "pvalue", "ci_lower", "ci_upper"]
_USUAL_DECIMALS = 3
_ROUNDING_ERROR = 1e-14  # a smaller number is what floating point has left of a 0
_KINDS_OF_ERRORS = {
    "observed": "Standard errors are from the observed information.",
    "adjusted": "Standard errors are adjusted for observations that are not independent.",
    **UNUSUAL_ERRORS,
}


class Kind(IntEnum):
    """The kinds of sections, in the order of the table."""

    EFFECTS = auto()
    LOADINGS = auto()
    DEFINED = auto()
    COVARIANCES = auto()
    VARIANCES = auto()
    R_SQUARED = auto()
    SAMPLE = auto()
    FIT = auto()
    TEST = auto()


class Row(NamedTuple):
    """A row of the table. Only numbers that mean the same thing may share one."""

    kind: Kind
    section: str
    label: str
    group: str = ""
    name: str = ""  # tells apart two variables whose labels are alike


class Cell(NamedTuple):
    """One fit's number in one row, with what is known of its precision."""

    est: float
    se: float = math.nan
    pvalue: float = math.nan
    ci_lower: float = math.nan
    ci_upper: float = math.nan
    fixed: bool = False
    decimals: int | None = None  # if this is None, the standard errors decide


Entries = dict[Row, Cell]
Grid = dict[Row, dict[str, Cell]]  # the entries of each row, by the name of their fit


class Column(NamedTuple):
    """What one fit brings to the table."""

    entries: Entries
    remarks: list[str]  # what a reader must know about the fit; each can stand alone
    warning: str  # empty unless it fits badly
    files: Sequence[Path]


def side_by_side_table(
    fits: dict[str, Fitted], tests: dict[str, RatioTest], verdicts: Sequence[str]
) -> PaperTable:
    """Return the table of these fits, which are keyed by their names.

    `tests` holds each fit's test against the one before it, and `verdicts` are the last notes.
    """
    problems = [fitted.estimates.problem for fitted in fits.values()]
    shows_levels = any(problem.shows_levels for problem in problems)
    n_observations = max(problem.n_observations for problem in problems)
    sources = []
    columns = {}
    for name, fitted in fits.items():
        if isinstance(fitted, Analysis):
            columns[name] = _q_model_column(fitted, shows_levels)
            sources.append(fitted.described_data())
        else:
            columns[name] = _sem_column(fitted, shows_levels)
    sources.append(f"A table of {counted(n_observations, 'observation')}")

    for name, test in tests.items():
        if not math.isnan(test.pvalue):
            entries = columns[name].entries
            row = Row(Kind.TEST, "Test against the model before", "Likelihood ratio")
            entries[row] = Cell(test.chisq, pvalue=test.pvalue, decimals=2)
            entries[row._replace(label="df")] = Cell(test.df, decimals=0)

    grid = _grid(columns)
    cells, headings = _cells(grid, list(fits))
    return PaperTable(
        "Comparison of models" if len(fits) > 1 else "Estimates of the model",
        _values(grid),
        cells,
        f"{sources[0]}.",
        (_legend(grid), *_notes(columns), *verdicts),
        notation=False,
        inputs=tuple(file for column in columns.values() for file in column.files),
        headings=headings,
    )


def _q_model_column(analysis: Analysis, shows_levels: bool) -> Column:
    """Return the numbers and the remarks of a Q model."""
    model = analysis.model
    design = model.design
    estimates = analysis.estimates
    shown = estimates.problem.shown
    incomplete = set(map(shown, model.incomplete))  # they have rows only because they have gaps
    years = set(map(shown, model.year_names))
    built_in = [pair for capacity in design.capacities for pair in capacity.indicators.items()]

    def is_shown(record: Record) -> bool:
        lhs = record["lhs"]
        rhs = record["rhs"]
        if record["op"] == LOADING and (lhs, rhs) in built_in:
            return bool(record["free"] or record["est"] != 1)
        is_variance = record["op"] == COVARIANCE and lhs == rhs  # those come from `population`
        return not is_variance and lhs not in incomplete and years.isdisjoint([lhs, rhs])

    labels = _effect_labels(analysis)
    group_prefix = f"{design.groups.name} = " if design.groups else ""
    entries = _parameter_entries(
        estimates, is_shown, labels, design.factors, group_prefix, shows_levels
    )

    explained = _explained(estimates)
    for place, group_name in enumerate(analysis.groups or [""]):
        group = group_prefix + group_name
        population = analysis.populations[place].reindex(columns=_NUMBERS)
        for name, label in _variance_labels(analysis).items():
            if name in population.index:
                entries[Row(Kind.VARIANCES, "Variances", label, group)] = Cell(
                    *population.loc[name]
                )
        for variable, share in r_squared(model, estimates, place, adjusted=True).items():
            if (group_name, BETWEEN, variable) in explained:
                label = _outcome_label(estimates, str(variable))
                entries[Row(Kind.R_SQUARED, "Adjusted R²", label, group)] = Cell(share, decimals=3)

    dataset = analysis.dataset
    entries |= _closing_entries(
        estimates, {"Researchers": dataset.n_researchers, "Papers": dataset.n_papers}
    )
    remarks = _q_model_remarks(analysis) + _estimation_remarks(estimates, labels)
    return Column(entries, remarks, analysis.misfit, dataset.files)


def _sem_column(fitted: SemEstimates, shows_levels: bool) -> Column:
    """Return the numbers and the remarks of a whole lavaan model."""
    estimates = fitted.estimates
    problem = estimates.problem
    group_names = problem.groups or [""]
    remarks = list(fitted.data.notes)
    hidden: dict[str, set[str]] = defaultdict(set)  # by the name of the group
    if problem.long_form is not None:
        for group_name, families in zip(group_names, problem.long_form.families, strict=True):
            for family in families:
                hidden[group_name].update(map(problem.shown, family.members[1:]))
                columns = counted(len(family.members), "exchangeable column")
                remarks.append(f"The rows of {family.members[0]} stand for {columns}.")

    def is_shown(record: Record) -> bool:
        return hidden[record["group"]].isdisjoint([record["lhs"], record["rhs"]])

    labels = {
        problem.shown(row.rhs): _product(row.rhs.split(PRODUCT)) for row in problem.table.rows
    }
    group_prefix = "group " if problem.groups else ""
    entries = _parameter_entries(
        estimates, is_shown, labels, ["Q", "N"], group_prefix, shows_levels
    )
    for place, group_name in enumerate(group_names):
        for key, share in r_squared_by_level(estimates, place).items():
            level, name = key if isinstance(key, tuple) else (BETWEEN, key)
            section = f"R², not adjusted, level {level}" if shows_levels else "R², not adjusted"
            if name not in hidden[group_name]:
                row = Row(Kind.R_SQUARED, section, str(name), group_prefix + group_name)
                entries[row] = Cell(share, decimals=3)

    sizes = {"Observations": problem.n_observations}
    if problem.table.has_two_levels:
        sizes["Clusters"] = len(fitted.data.ids)
    entries |= _closing_entries(estimates, sizes)
    remarks += _estimation_remarks(estimates, labels)
    measures, _ = sem_fit_measures(fitted)
    return Column(entries, remarks, misfit(measures, problem.n_observations), fitted.files)


def _parameter_entries(
    estimates: Estimates,
    is_shown: Callable[[Record], bool],
    labels: dict[str, str],
    factors: Sequence[str],
    group_prefix: str,
    shows_levels: bool,
) -> Entries:
    """Return the paths, loadings, covariances and definitions of `parameters`.

    `labels` are those of the predictors. A covariance names the `factors` first, in their order.
    """
    with_levels = replace(estimates, problem=replace(estimates.problem, shows_levels=True))
    explained = _explained(estimates)
    entries = {}
    for record in parameter_table(with_levels).to_dict("records"):
        group = record.setdefault("group", "")
        if not is_shown(record):
            continue
        lhs = record["lhs"]
        op = record["op"]
        rhs = record["rhs"]
        level = record["level"]
        is_residual = (group, level, lhs) in explained or (group, level, rhs) in explained
        if op == REGRESSION:
            section = f"Effects on {_outcome_label(estimates, lhs)}"
            row = Row(Kind.EFFECTS, section, labels.get(rhs, rhs), name=rhs)
        elif op == LOADING:
            row = Row(Kind.LOADINGS, f"Loadings on {lhs}", _outcome_label(estimates, rhs))
        elif op == ":=":
            row = Row(Kind.DEFINED, "Defined parameters", f"{lhs} = {rhs}")
        elif op != COVARIANCE:
            continue
        elif lhs == rhs:
            row = Row(Kind.VARIANCES, "Residual variances" if is_residual else "Variances", lhs)
        else:
            section = "Residual covariances" if is_residual else "Covariances"
            row = Row(Kind.COVARIANCES, section, _covariance_label(estimates, factors, lhs, rhs))

        if shows_levels and level:
            row = row._replace(section=f"{row.section}, level {level}")
        if group:
            row = row._replace(group=group_prefix + group)
        numbers = {name: record[name] for name in _NUMBERS}
        entries[row] = Cell(**numbers, fixed=not record["free"] and op != ":=")
    return entries


def _closing_entries(estimates: Estimates, sample_sizes: dict[str, int]) -> Entries:
    """Return the sizes of the sample, which are given by their labels, and the likelihood."""
    entries = {}
    for label, size in sample_sizes.items():
        entries[Row(Kind.SAMPLE, "Sample", label)] = Cell(size, decimals=0)
    for label, value, decimals in (
        ("Parameters", estimates.n_parameters, 0),
        ("Log-likelihood", estimates.loglik, 2),
        ("AIC", estimates.aic, 1),
        ("BIC", estimates.bic, 1),
    ):
        entries[Row(Kind.FIT, "Fit", label)] = Cell(value, decimals=decimals)
    return entries


def _explained(estimates: Estimates) -> set[tuple[str, int, str]]:
    """Return the group's name, the level and the name of each variable that has predictors."""
    problem = estimates.problem
    unit_factors = problem.table.unit_factors
    explained = set()
    for row in problem.table.rows:
        if row.op in (REGRESSION, LOADING) and row.value != 0 and row.lhs not in unit_factors:
            group = problem.groups[row.group] if problem.groups else ""
            explained.add((group, row.level, problem.shown(row.subject)))
            if unit_factor(row.subject) in unit_factors:  # the units' part is then a residual too
                explained.add((group, row.level, unit_factor(row.subject)))
    return explained


def _outcome_label(estimates: Estimates, name: str) -> str:
    """Return a variable's name, marked if it stands for the latent variable of a probit."""
    problem = estimates.problem
    return f"{name} (probit)" if name == problem.shown(problem.table.binary) else name


def _covariance_label(estimates: Estimates, factors: Sequence[str], lhs: str, rhs: str) -> str:
    """Return a label that is the same whichever variable was written first."""
    unit_factors = estimates.problem.table.unit_factors
    if lhs in unit_factors:
        factor_of = {unit_factor(factor): factor for factor in factors}
        return f"{factor_of[lhs]} with {factor_of[rhs]}, between units"
    own_factors = [name for name in factors if name in (lhs, rhs)]
    pair = own_factors + sorted({lhs, rhs} - set(factors))
    label = " with ".join(_outcome_label(estimates, name) for name in pair)
    return f"{label}, within units" if unit_factors and own_factors else label


def _variance_labels(analysis: Analysis) -> dict[str, str]:
    """Return labels for the rows of `population` that say how Q and luck are spread."""
    labels = {}
    for capacity in analysis.model.design.capacities:
        labels[capacity.suffixed("var_q")] = capacity.q
        labels[capacity.suffixed("var_n")] = capacity.n
        labels[capacity.suffixed("luck")] = (
            f"Luck of {capacity.works}" if capacity.works else "Luck"
        )
    if analysis.model.has_drift:
        labels["var_q"] = "Lasting Q"
    return labels | {
        "var_drift": "Drift",
        "unit_share": "Units' share of Q",
        "shape": "Shape of luck",
    }


def _effect_labels(analysis: Analysis) -> dict[str, str]:
    """Return labels such as "field: chem", by the names in `parameters`, such as "field[chem]"."""
    labels = {}
    for term in analysis.model.design.terms:
        for effect in term.effects:
            levels = iter(effect.levels)
            parts = [
                column.name if isinstance(column, Numbers) else f"{column.name}: {next(levels)}"
                for column in term.columns
            ]
            if len(parts) > 1 or effect.levels:
                labels[effect.label] = _product(parts)
        if term.gap_effect is not None:
            labels[term.gap_effect.label] = f"{term.title}: (missing)"
    if analysis.model.specification.career_curve:
        labels.update(zip(CURVE_COLUMNS, ["Career time", "Career time²"], strict=True))
    return labels


def _product(parts: list[str]) -> str:
    """Return the label of a product of variables."""
    if len(parts) == 2 and parts[0] == parts[1]:
        return f"{parts[0]}²"
    return " \N{MULTIPLICATION SIGN} ".join(parts)


def _q_model_remarks(analysis: Analysis) -> list[str]:
    """Say what the variables of a Q model are."""
    model = analysis.model
    design = model.design
    remarks = definitions(model)
    remarks.append("The variances of Q and N include the part that their predictors explain.")
    if analysis.estimates.problem.shows_levels:
        remarks.append("Level 1 is that of papers, and level 2 that of researchers.")
    for works in design.works:
        if works.year_effects.on:
            pools = counted(len(works.year_effects.pools), "pool")
            remarks.append(f"Year effects on {works.capacity.impact}, in {pools}, are not shown.")
    if model.specification.career_curve:
        remarks.append("Career time is in years since the first paper.")
    return remarks + ingredient_sentences(model, MEANINGS) + model.notes + references(analysis)


def _estimation_remarks(estimates: Estimates, labels: dict[str, str]) -> list[str]:
    """Say how the standard errors and the intervals were found. `labels` are the predictors'."""
    remarks = [" ".join([_KINDS_OF_ERRORS[estimates.se], *estimates.notes])]
    if estimates.se == "bootstrap":
        remarks.append(
            "Intervals are the bootstrap's percentiles, except for a Q model's variances."
        )
    tested = []
    for place, test in estimates.t_tests.items():
        name = estimates.problem.shown(estimates.structure.table.rows[place].rhs)
        if place not in estimates.thin_rows:
            tested.append(f"{labels.get(name, name)} ({test.freedom:.0f} df)")
    if tested:
        remarks.append(
            f"The p-values and intervals of {joined(unique(tested))} are from t distributions."
        )
    if estimates.solution.at_boundary:
        remarks.append(AT_BOUNDARY)
    return remarks


def _grid(columns: dict[str, Column]) -> Grid:
    """Return all fits' entries by row, without the paths that every fit holds at 0.

    Rows are sorted by kind. Sections, and the labels in each, keep the order of their first row.
    """
    grid: Grid = defaultdict(dict)
    for name, column in columns.items():
        for row, entry in column.entries.items():
            grid[row][name] = entry

    sections: dict[str, dict[str, Grid]] = defaultdict(lambda: defaultdict(dict))
    for row in sorted(grid, key=lambda row: row.kind):
        if not all(entry.fixed and entry.est == 0 for entry in grid[row].values()):
            sections[row.section][row.label][row] = grid[row]
    ordered: Grid = {}
    for by_label in sections.values():
        for rows in by_label.values():
            ordered |= rows
    return ordered


def _values(grid: Grid) -> pd.DataFrame:
    """Return the numbers in full, with a row for each entry."""
    records = []
    for row, by_name in grid.items():
        for name, entry in by_name.items():
            records.append((name, row.section, row.label, row.group, *entry))
    values = pd.DataFrame(
        records, columns=["model", "section", "parameter", "group", *Cell._fields]
    )
    if not values["group"].any():
        del values["group"]
    return values.drop(columns="decimals")


def _cells(grid: Grid, names: list[str]) -> tuple[pd.DataFrame, frozenset[int]]:
    """Return the table as it is printed, and the places of its headings."""
    lines: list[list[str]] = []
    headings = set()
    for section, rows in groupby(grid, lambda row: row.section):
        headings.add(len(lines))
        lines.append([section, *[""] * len(names)])
        for row in rows:
            decimals = _decimals(list(grid[row].values()))
            texts = [_texts(row, grid[row].get(name), decimals) for name in names]
            estimates, intervals = zip(*texts, strict=True)
            label = f"{row.label} ({row.group})" if row.group else row.label
            lines.append([INDENT + label, *estimates])
            if any(intervals):
                lines.append(["", *intervals])
    return pd.DataFrame(lines, columns=["", *names]), frozenset(headings)


def _decimals(entries: list[Cell]) -> int:
    """Return the decimals that give the smallest standard error of a row two significant digits.

    Without any standard error, they give that many digits to the smallest estimate.
    """
    if entries[0].decimals is not None:
        return entries[0].decimals
    errors = [entry.se for entry in entries if _ROUNDING_ERROR < entry.se < math.inf]
    sizes = [abs(entry.est) for entry in entries if _ROUNDING_ERROR < abs(entry.est) < math.inf]
    smallest = min(errors or sizes, default=1)
    return max(1 - math.floor(math.log10(smallest)), 0 if errors else _USUAL_DECIMALS)


def _texts(row: Row, entry: Cell | None, decimals: int) -> tuple[str, str]:
    """Return an estimate with its p-value, and its interval. What a fit lacks is empty."""
    if entry is None:
        return "", ""
    # With `like`, a number keeps its fixed decimals however small it is.
    plain = partial(number, like=1, decimals=decimals)
    estimate = plain(entry.est)
    if entry.fixed:
        estimate = f"{np.format_float_positional(entry.est, precision=12, trim='-')} (fixed)"
    elif row.kind is Kind.SAMPLE:
        estimate = f"{entry.est:,}"
    elif not math.isnan(entry.pvalue):
        pvalue = p_value(entry.pvalue)
        estimate += f" (p < {pvalue[1:]})" if pvalue.startswith("<") else f" (p = {pvalue})"
    if math.isnan(entry.ci_lower):
        return estimate, ""
    return estimate, f"[{plain(entry.ci_lower)}, {plain(entry.ci_upper)}]"


def _legend(grid: Grid) -> str:
    """Return the note that says how to read the cells."""
    legend = (
        "Estimates are not standardized, and have their 95% intervals in brackets. Means, intercepts "
        "and rows that hold only fixed zeros are not shown."
    )
    for by_name in grid.values():
        for entry in by_name.values():
            if entry.decimals is None and not entry.fixed and math.isnan(entry.ci_lower):
                return f"{legend} An estimate without an interval has no standard error."
    return legend


def _notes(columns: dict[str, Column]) -> list[str]:
    """Return a warning for each fit that is bad, and then the remarks with the fits they are about."""
    notes = [
        f"Warning for {name}: {column.warning}"
        for name, column in columns.items()
        if column.warning
    ]
    remarks_by_names: dict[tuple[str, ...], list[str]] = {tuple(columns): []}
    for remark in unique(remark for column in columns.values() for remark in column.remarks):
        names = tuple(name for name, column in columns.items() if remark in column.remarks)
        remarks_by_names.setdefault(names, []).append(remark)
    for names, remarks in remarks_by_names.items():
        if len(names) < len(columns):
            notes.append(f"For {joined(names)}: {' '.join(remarks)}")
        elif remarks:
            notes.append(" ".join(remarks))
    return notes
