"""Comparing the families by cross-validation: how well each predicts the counts of held-out papers."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from qsem.arrays import Flags, Floats, Ints
from qsem.data.careers import Careers
from qsem.data.dataset import Dataset
from qsem.engine.search.optimizer import NotConvergedError
from qsem.engine.search.solving import held_out_logliks
from qsem.errors import ConvergenceError, ModelError, QsemError
from qsem.estimation.problem import Methods, all_summaries
from qsem.estimation.solving import not_converged
from qsem.grouping import stable_order
from qsem.model.builder import build
from qsem.model.design import Design
from qsem.model.families import categories_of_papers
from qsem.model.model import COMPARING_FAMILIES, Model
from qsem.model.specification import FAMILY_TITLES, LOGNORMAL
from qsem.progress import progress_bar
from qsem.results.analysis import Analysis, analyse
from qsem.results.predictions import expectations, paper_offsets
from qsem.simulate.arguments import Seed, generator
from qsem.syntax.table import BETWEEN
from qsem.text import Grid, Text, document
from qsem.threads import one_thread

N_FOLDS = 5
_NEVER = -1  # the fold of a paper that is never held out

_N_NODES = 21
_MANY_PAPERS = 10_000
# Beside a lead or a standard error of this size, the error of rough fits does not matter.
_CLEAR_LEAD = 1e-3
_LARGE_ERROR = 1e-4


@one_thread()
def compare_families(analysis: Analysis, seed: Seed) -> pd.DataFrame:
    """Return a row a family, best first. It needs all papers in memory, as a count fit does."""
    analysis.model.check_allows(COMPARING_FAMILIES)
    dataset = analysis.dataset.in_memory()
    careers = dataset.careers()
    model = _model_for_all_families(analysis.model, dataset)

    folds = _folds(model.design, careers, generator(seed))
    n_held_out = np.bincount(careers.owners[folds != _NEVER], minlength=len(careers.researchers))
    if np.count_nonzero(n_held_out) < 2:
        raise ModelError("There are too few papers to hold any out.")

    def compared(methods: Methods) -> pd.DataFrame:
        return _comparison_table(_cross_validate(model, careers, folds, methods), n_held_out)

    # Rough fits take half the time. They cannot decide a close call, and may fail if Q hardly varies.
    if n_held_out.sum() >= _MANY_PAPERS:
        with suppress(ConvergenceError):
            table = compared(Methods(is_rough=True))
            if table["difference"].iloc[1] < -_CLEAR_LEAD or table["se"].iloc[1] > _LARGE_ERROR:
                return table
    return compared(Methods())


def families_text(table: pd.DataFrame) -> Text:
    """Return the table of `compare_families` as text, with a verdict."""
    rows = [("Family", "Log-probability a paper", "Against the best", "SE")]
    for family, log_probability, difference, error, _ in table.itertuples():
        rows.append((family, f"{log_probability:.4f}", f"{difference:.4f}", f"{error:.4f}"))

    others = table.iloc[1:]
    rivals = others.index[others["difference"] >= -2 * others["se"]]
    verdict = f"{table.index[0]} predicts {table['n_papers'].iloc[0]:,} held-out papers best"
    if len(rivals):
        verdict += f", but not clearly better than {' or '.join(rivals)}"
    return document([[Grid(rows), f"{verdict}."]])


def _model_for_all_families(model: Model, dataset: Dataset) -> Model:
    """Build the model again for counts, so that all families get the same pools of years."""
    specification = replace(
        model.specification, family="poisson", year_effects=model.year_effects.on
    )
    try:
        return build(dataset, specification)
    except QsemError as refusal:
        reason = str(refusal).split(". ")[0]
        raise ModelError(
            f"The comparison needs a model that the count families can fit too. {reason}."
        ) from refusal


def _folds(design: Design, careers: Careers, random: np.random.Generator) -> Ints:
    """Return each paper's fold. Each career is shuffled, and dealt out to the folds in turn."""
    impact = careers.papers["impact"].to_numpy()
    owners = careers.owners

    # Sorting by content first keeps the order of the rows from having any bearing.
    covariate_keys = []
    for part in design.papers.encode(careers):
        covariate_keys += [part.values, part.codes]
    order = np.lexsort([*covariate_keys, impact, owners])
    order = order[random.permutation(len(order))]
    order = order[stable_order(owners[order])]

    folds = np.empty(len(order), dtype=np.intp)
    folds[order] = np.arange(len(order)) % N_FOLDS
    folds[np.isnan(impact)] = _NEVER
    _keep_categories_cited(folds, design, careers)
    return folds


def _keep_categories_cited(folds: Ints, design: Design, careers: Careers) -> None:
    """Where one fold has all cited papers of a group or category, mark them as never held out.

    Without a cited paper, the category's effect on the rate would be minus infinity.
    """
    cited = np.flatnonzero(careers.papers["impact"].to_numpy() > 0)
    groups = design.group_codes(careers)[careers.owners]
    classifications = [groups]
    classifications += [categories for _, categories, _ in categories_of_papers(design, careers)]
    for categories in classifications:
        by_category = pd.Series(folds[cited]).groupby([groups[cited], categories[cited]])
        folds[cited[by_category.transform("nunique") == 1]] = _NEVER


def _cross_validate(
    model: Model, careers: Careers, folds: Ints, methods: Methods
) -> dict[str, Floats]:
    """Return, by family, each researcher's log-probability summed over the folds."""
    counts = np.expm1(careers.papers["impact"].to_numpy()).round()
    n_researchers = len(careers.researchers)
    totals: dict[str, Floats] = {family: np.zeros(n_researchers) for family in FAMILY_TITLES}
    count_fits = {
        family: analyse(_in_family(model, family), Dataset.of(careers), methods)
        for family in FAMILY_TITLES
        if family != LOGNORMAL
    }
    for fold in progress_bar("Comparing", "folds", np.unique(folds[folds != _NEVER])):
        is_held_out = folds == fold
        kept = Dataset.of(_without_counts(careers, is_held_out))
        kept_fit = analyse(_in_family(model, LOGNORMAL), kept)
        totals[LOGNORMAL] += under_lognormal(kept_fit, counts, is_held_out)
        for family, whole_fit in count_fits.items():
            totals[family] += under_count_family(whole_fit, kept_fit)
    return totals


def _in_family(model: Model, family: str) -> Model:
    return replace(model, specification=replace(model.specification, family=family))


def _without_counts(careers: Careers, is_held_out: Flags) -> Careers:
    """Hide the counts of some papers. Those papers still count in N."""
    papers = careers.papers
    hidden = {name: papers[name].mask(is_held_out) for name in ("impact", "citations")}
    return replace(careers, papers=papers.assign(**hidden))


def _comparison_table(totals: dict[str, Floats], n_held_out: Ints) -> pd.DataFrame:
    """Average over the papers. `totals` and `n_held_out` have a value for each researcher."""
    n_papers = int(n_held_out.sum())
    n_researchers = np.count_nonzero(n_held_out)
    best = max(totals.values(), key=np.sum)

    rows = {}
    for family, log_probability in totals.items():
        differences = log_probability - best
        mean_difference = differences.sum() / n_papers
        # A researcher's papers are not independent, so the error is clustered by researcher.
        residuals = differences - mean_difference * n_held_out
        variance_of_sum = residuals @ residuals * n_researchers / (n_researchers - 1)
        rows[family] = {
            "log_probability": log_probability.sum() / n_papers,
            "difference": mean_difference,
            "se": np.sqrt(variance_of_sum) / n_papers,
            "n_papers": n_papers,
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("family")
    return table.sort_values("difference", ascending=False)


def under_count_family(whole_fit: Analysis, kept_fit: Analysis) -> Floats:
    """Return each researcher's log-probability of their held-out counts, given their other papers.

    `whole_fit` is the count family's fit of all papers, from which that of the kept ones starts.
    `kept_fit` is any family's fit of the same careers, in which the held-out papers have no count.
    """
    estimates = whole_fit.estimates
    kept = all_summaries(kept_fit.chunks)
    try:
        by_group = held_out_logliks(estimates.solution, all_summaries(whole_fit.chunks), kept)
    except NotConvergedError as error:
        raise not_converged(estimates.problem) from error
    group_codes = whole_fit.model.design.group_codes(whole_fit.dataset.careers())
    log_probability = np.empty(len(group_codes))
    for group, logliks in enumerate(by_group):
        log_probability[group_codes == group] = logliks
    return log_probability


def under_lognormal(analysis: Analysis, counts: Floats, is_held_out: Flags) -> Floats:
    """Return the same for a log-normal fit, in which the held-out papers have no count.

    `counts` (papers,) has those too. A count is taken as a rounded impact, and its probability is
    integrated over the researcher's posterior of Q.
    """
    from scipy.special import logsumexp

    careers = analysis.dataset.careers()
    owners = careers.owners[is_held_out]
    offsets = paper_offsets(analysis, careers)[is_held_out]
    luck_deviations = np.sqrt(expectations(analysis, careers).luck[owners])
    q_means, q_deviations = _posterior_of_q(analysis, careers)

    # The range of impact, ln(count + 1), that rounds to each count.
    held_out_counts = counts[is_held_out]
    lowest_impact = np.where(held_out_counts > 0, np.log(held_out_counts + 0.5), -np.inf)
    highest_impact = np.log(held_out_counts + 1.5)

    at_nodes = []
    nodes, weights = np.polynomial.hermite_e.hermegauss(_N_NODES)
    for node, weight in zip(nodes, weights / np.sqrt(2 * np.pi), strict=True):
        without_luck = (q_means + node * q_deviations)[owners] + offsets
        paper_logliks = _log_normal_mass(
            (lowest_impact - without_luck) / luck_deviations,
            (highest_impact - without_luck) / luck_deviations,
        )
        at_nodes.append(np.log(weight) + np.bincount(owners, paper_logliks, len(q_means)))
    return np.asarray(logsumexp(at_nodes, axis=0))


def _posterior_of_q(analysis: Analysis, careers: Careers) -> tuple[Floats, Floats]:
    """Return the mean and the standard deviation of each researcher's part of impact."""
    estimates = analysis.estimates
    group_codes = analysis.model.design.group_codes(careers)
    means = np.empty(len(group_codes))
    variances = np.empty(len(group_codes))
    for group, summaries in enumerate(all_summaries(analysis.chunks)):
        impact = estimates.problem.variables[group].index[BETWEEN, "impact"]
        posterior = estimates.solution.posterior(group, summaries, impact)
        means[group_codes == group] = posterior.mean
        variances[group_codes == group] = posterior.variance
    return means, np.sqrt(variances)


def _log_normal_mass(low: Floats, high: Floats) -> Floats:
    """Return the logarithm of the chance that a standard normal lies between `low` and `high`."""
    from scipy.special import log_ndtr

    # An interval in the upper tail is mirrored, since only the lower tail keeps its digits.
    is_mirrored = low > 0
    log_below_low = log_ndtr(np.where(is_mirrored, -high, low))
    log_below_high = log_ndtr(np.where(is_mirrored, -low, high))
    return log_below_high + np.log1p(-np.exp(log_below_low - log_below_high))
