"""Tables 1 to 3 of Forthmann and Nestler (2024): the parameters, the data and the estimates."""

import math

import numpy as np
import pandas as pd

from qsem.api.fit import Fit
from qsem.api.fitting import fit
from qsem.data.careers import Careers
from qsem.data.dataset import Dataset
from qsem.data.reshape import to_wide
from qsem.model.builder import build
from qsem.model.families import fractional
from qsem.model.specification import Specification
from qsem.reproduction.output import with_wald_intervals
from qsem.results.analysis import analyse
from qsem.results.paper_table import PaperTable
from qsem.results.population import TITLES
from qsem.results.tables import Z_95
from qsem.text import estimate_with_interval

# The original model's parameters, and where each would stand in the SEM, as (lhs, op, rhs).
_ORIGINAL_PARAMETERS = {
    "Mean of Q": ("Q", "~1", ""),
    "Mean of luck": ("impact", "~1", ""),
    "Mean of N": ("N", "~1", ""),
    "Variance of Q": ("Q", "~~", "Q"),
    "Variance of luck": ("impact", "~~", "impact"),
    "Variance of N": ("N", "~~", "N"),
    "Covariance of Q and N": ("Q", "~~", "N"),
    "Covariance of Q and luck": ("Q", "~~", "impact"),
    "Covariance of N and luck": ("N", "~~", "impact"),
}
_FIRST_RESEARCHERS_SHOWN = 4  # in Table 2
_ESTIMATES_SHOWN = ("mean_q", "mean_n", "var_q", "var_n", "luck", "r_qn")  # in Table 3


def parameters_table(sem_fit: Fit, source: str) -> PaperTable:
    """Return Table 1, which says what becomes of each original parameter in the SEM."""
    statuses = _statuses(sem_fit)
    parameters = list(_ORIGINAL_PARAMETERS.items())
    parameters += [("(none)", key) for key in statuses if key not in _ORIGINAL_PARAMETERS.values()]
    rows = []
    for title, key in parameters:
        syntax = " ".join(key).strip().replace("impact", "impact_k")
        rows.append((title, syntax, statuses.get(key, "fixed at 0")))

    cells = pd.DataFrame(rows, columns=["Original Q model", "SEM (lavaan)", "In the SEM"])
    title = "Table 1. The parameters of the original Q model and of the SEM"
    note = "Only the sum of the means of Q and luck is identified; the SEM's mean of Q is that sum."
    return PaperTable(title, cells, cells, source, (note,), n_text_columns=3)


def _statuses(sem_fit: Fit) -> dict[tuple[str, str, str], str]:
    """Say of each parameter of the SEM whether it is free or fixed, by (lhs, op, rhs)."""
    statuses = {}
    for row in sem_fit.parameters.to_dict("records"):
        status = "free" if row["free"] else f"fixed at {row['est']:g}"
        if row["label"]:
            status += ", equal for all k"
        statuses[row["lhs"], row["op"], row["rhs"]] = status
    return statuses


def wide_layout_table(careers: Careers, source: str) -> PaperTable:
    """Return Table 2, which is an extract of the wide table.

    It shows the first researchers and the one with most papers. Its columns of papers are the first
    two, the one after the shortest of these careers, and the last.
    """
    n_papers = careers.researchers["n_papers"]
    shown_ids = [*n_papers.index[:_FIRST_RESEARCHERS_SHOWN], n_papers.idxmax()]
    wide = to_wide(careers.papers[careers.papers["researcher"].isin(shown_ids)])
    longest = wide.filter(like="impact_").shape[1]
    shortest = int(n_papers.reindex(shown_ids).min())
    places = sorted({min(place, longest) for place in (1, 2, shortest + 1, longest)})
    impact_columns = [f"impact_{place}" for place in places]
    values = wide[[*impact_columns, "log_n"]].reset_index()

    note = (
        f"{len(values)} of {len(n_papers):,} rows. impact_k is ln(citations + 1) of paper k, and "
        "log_n is ln(number of papers). Careers are padded with missing values (NA) to "
        f"N_max = {longest:,}."
    )
    if careers.is_simulated:
        note += " Simulated impact is continuous, with no counts behind it, so it can be negative."
    cells = _wide_cells(values, places)
    return PaperTable("Table 2. The data in the wide form", values, cells, source, (note,))


def _wide_cells(values: pd.DataFrame, places: list[int]) -> pd.DataFrame:
    """Return the extract as it is printed, with a column of dots where papers are left out."""
    cells = pd.DataFrame({"researcher": values["researcher"]})
    previous_place = 0
    for place in places:
        if place > previous_place + 1:
            cells.insert(cells.shape[1], "...", "...", allow_duplicates=True)
        column = f"impact_{place}"
        cells[column] = values[column].map("{:.2f}".format).replace("nan", "NA")
        previous_place = place
    cells["log_n"] = values["log_n"].map("{:.2f}".format)
    return cells


def estimates_table(sem_fit: Fit, careers: Careers, source: str) -> PaperTable:
    """Return Table 3, which sets the SEM's estimates beside those of two other methods."""
    one_step = _estimates(sem_fit)
    two_step = _two_step_estimates(careers, sem_fit.model.has_productivity)
    glmm = _glmm_estimates(careers)

    methods = [
        one_step.add_prefix("one_step_"),
        two_step.add_prefix("two_step_"),
        glmm.add_prefix("glmm_"),
    ]
    values = pd.concat(methods, axis=1).rename_axis("parameter").reset_index()
    titles = [TITLES[name] for name in _ESTIMATES_SHOWN]
    cells = pd.DataFrame(
        {
            "": [*titles, "Reliability"],
            "SEM, one step": _printed(one_step),
            "Mixed model, two steps": _printed(two_step),
            "GLMM": _printed(glmm),
        }
    )
    notes = _notes_on_estimates(sem_fit.loglik, counts_are_rounded=bool(fractional(careers).any()))
    return PaperTable("Table 3. Estimates of the Q model", values, cells, source, notes)


def _estimates(fitted: Fit) -> pd.DataFrame:
    """Return a fit's rows of Table 3. What its model lacks is NaN."""
    table = with_wald_intervals(fitted).reindex([*_ESTIMATES_SHOWN, "reliability"])
    table.loc["reliability", "est"] = fitted.reliability
    return table


def _glmm_estimates(careers: Careers) -> pd.DataFrame:
    """Fit Poisson counts with log-normal luck, to the citations rounded to whole counts."""
    whole_counts = np.maximum(careers.papers["citations"].round(), 0)
    papers = careers.papers[["researcher"]].assign(citations=whole_counts)
    return _estimates(fit(papers, family="poisson"))


def _two_step_estimates(careers: Careers, has_productivity: bool) -> pd.DataFrame:
    """Fit Q alone. Then describe log_n, and correlate it with the scores of Q."""
    dataset = Dataset.of(careers)
    model = build(dataset, Specification(year_effects=False, productivity=False))
    q_alone = Fit(analyse(model, dataset))
    table = _estimates(q_alone)

    log_n = careers.researchers["log_n"]
    n_researchers = len(log_n)
    if not has_productivity or n_researchers < 4:  # Fisher's interval needs four
        return table
    steps = Z_95 * np.array([0, -1, 1])  # in standard errors, to the estimate and its two limits
    variance = log_n.var(ddof=0)
    table.loc["mean_n"] = log_n.mean() + steps * math.sqrt(variance / n_researchers)
    table.loc["var_n"] = np.maximum(variance * (1 + steps * math.sqrt(2 / n_researchers)), 0)
    if not q_alone.at_boundary:
        fisher_z = np.arctanh(q_alone.scores()["q"].corr(log_n))
        table.loc["r_qn"] = np.tanh(fisher_z + steps / math.sqrt(n_researchers - 3))
    return table


def _printed(estimates: pd.DataFrame) -> list[str]:
    return [estimate_with_interval(*row) for row in estimates.to_numpy()]


def _notes_on_estimates(loglik: float, counts_are_rounded: bool) -> tuple[str, ...]:
    """Return the notes under Table 3."""
    on_two_steps = (
        "Estimates with 95% intervals. The two steps: a linear mixed model for Q alone, by maximum "
        "likelihood; then its scores correlated with log_n, which their error attenuates. There, "
        "N's mean and variance are those of log_n."
    )
    on_the_glmm = (
        "The GLMM is qsem's definition, since that of Forthmann (2023) was not available: Poisson "
        "counts with log-normal luck, jointly with N. Its Q and luck are on the scale of the log "
        "rate, not of ln(citations + 1)."
    )
    if counts_are_rounded:
        on_the_glmm += " For it, impact is rounded to whole counts."
    on_the_sem = (
        f"The SEM's log-likelihood is {loglik:.4f}. Reliability is 1 - mean(se^2) / Var(Q), which "
        "is qsem's formula. The numbers of the paper's own Table 3 are not in its text, so none is "
        "shown."
    )
    return on_two_steps, on_the_glmm, on_the_sem
