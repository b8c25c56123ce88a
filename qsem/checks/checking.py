"""Running the checks: each number of the data, against the same number of simulated careers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from qsem.arrays import Floats
from qsem.checks import direct
from qsem.checks import statistics as measure
from qsem.checks.backtest import Backtest, shortest_career, usual_first
from qsem.checks.layout import Layout, Reading
from qsem.checks.result import Checks, Figure, Finding
from qsem.checks.statistics import Measured, Points
from qsem.checks.wording import WORDING
from qsem.checks.world import World
from qsem.errors import ModelError
from qsem.estimation.companion import companion
from qsem.model.families import LOGNORMAL
from qsem.results.common import for_json
from qsem.results.fitted import Fitted
from qsem.simulate.arguments import Seed, check_count, generator
from qsem.threads import one_thread

N_SIMULATIONS, _IN_EACH_TAIL, _N_FOR_FIGURES = 199, 5, 39
_FEWEST_RESEARCHERS = 10
_MANY_ZEROS = 0.15
_MOVES = "Scores move by {mean_move:.2f} on average, and ranks by up to {largest_rank_move:,.0f}."
_CHANGES = {"without_best": measure.scores_without_best, "offset": measure.scores_with_other_offset}
# To a scale on which a regression is at home, and back into the value's range.
_SCALES: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    "any": (np.asarray, np.asarray),
    "share": (np.asarray, lambda values: values.clip(0, 1)),
    "correlation": (lambda values: np.arctanh(values.clip(-0.9999, 0.9999)), np.tanh),
    "count": (np.log1p, lambda values: np.expm1(values).clip(0)),
}
Measure = Callable[[Reading], Measured]


@one_thread()
def check(fit: Fitted, first: int | None, seed: Seed) -> Checks:
    random = generator(seed)
    layout = Layout(normal := companion(fit, LOGNORMAL), random)
    data, world = Reading.of(layout, layout.impact), World(fit, layout, random)
    if first is not None:
        check_count("first", first, lowest=2)
    measures, reasons = _possible(fit, layout, world, first or usual_first(layout))
    if first is not None and "backtest" in reasons:
        raise ModelError(
            f"The back-test on the first {first} papers cannot be made: {reasons['backtest']}."
        )
    first = first or usual_first(layout)

    with np.errstate(invalid="ignore", divide="ignore"):  # what is undefined is reported as such
        findings = {name: Finding(f"Not checked: {reason}.") for name, reason in reasons.items()}
        findings |= _simulated(measures, data, world) if measures else {}
        backtest = Backtest.of(data, first).table() if "backtest" in measures else pd.DataFrame()
    findings |= {
        "q_against_r": direct.q_against_r(normal, data),
        "shared": direct.shared_papers(fit.model.careers),
    }
    sensitivity = _sensitivity(data, [name for name in _CHANGES if name in measures])

    details = {name: _MOVES.format(**row) for name, row in for_json(sensitivity).items()}
    if not fit.model.for_counts and findings.get("zeros", Finding("")).value > _MANY_ZEROS:
        details["zeros"] = (
            "With so many, a log-normal fit understates the variances; a count family does not."
        )
    for name, detail in details.items():
        findings[name] = replace(findings[name], sentence=f"{findings[name].sentence} {detail}")
    notes = _notes(layout, first if len(backtest) else None) if measures else ()
    return Checks(
        {name: findings[name] for name in WORDING},
        backtest,
        sensitivity,
        notes,
        fit.model.careers.is_simulated,
    )


def _possible(
    fit: Fitted, layout: Layout, world: World, first: int
) -> tuple[dict[str, Measure], dict[str, str]]:
    """The measures that these data allow, and for each other one the reason."""
    lengths = np.bincount(layout.order[0], minlength=1)

    def dated(papers: int) -> str:
        enough = (lengths >= papers).sum() >= _FEWEST_RESEARCHERS
        return (
            f"it needs {_FEWEST_RESEARCHERS} researchers with {papers} papers whose year is known"
            * (not enough)
        )

    counts = "it needs counts" * (not world.has_floor)
    alike = "the scores do not differ" * (layout.variance < 1e-9)
    wanted: dict[str, tuple[Measure, str]] = {
        "luck_skewness": (lambda own: measure.shape(own.luck[0], 3), ""),
        "luck_kurtosis": (lambda own: measure.shape(own.luck[0], 4), ""),
        "q_skewness": (lambda own: measure.shape(own.capacity, 3), ""),
        "q_kurtosis": (lambda own: measure.shape(own.capacity, 4), ""),
        "zeros": (measure.zeros, counts),
        "luck_by_q": (measure.luck_by_q, ""),
        "best_paper": (measure.best_paper, ""),
        "top_papers": (measure.top_papers, ""),
        "odd_even": (partial(measure.halves, alternating=True), dated(measure.FEWEST_FOR_HALVES)),
        "early_late": (
            partial(measure.halves, alternating=False),
            dated(measure.FEWEST_FOR_HALVES),
        ),
        "autocorrelation": (measure.autocorrelation, dated(measure.FEWEST_FOR_HALVES)),
        "backtest": (lambda own: Backtest.of(own, first).measured(), dated(shortest_career(first))),
        "without_best": (
            lambda own: measure.rank_change(own, _CHANGES["without_best"](own)),
            alike,
        ),
        "offset": (
            lambda own: measure.rank_change(own, _CHANGES["offset"](own)),
            "a count family has no offset" * fit.model.for_counts or counts or alike,
        ),
    }
    few = f"it needs {_FEWEST_RESEARCHERS} researchers with several papers" * bool(
        (layout.sizes > 1).sum() < _FEWEST_RESEARCHERS
    )
    reasons = {name: few or reason for name, (_, reason) in wanted.items() if few or reason}
    return {name: own for name, (own, _) in wanted.items() if name not in reasons}, reasons


def _simulated(measures: dict[str, Measure], data: Reading, world: World) -> dict[str, Finding]:
    from tqdm import trange

    values, estimates = np.empty((N_SIMULATIONS, len(measures))), []
    curves: dict[str, list[Points]] = {name: [] for name in measures}
    for number in trange(
        N_SIMULATIONS, desc="Checking", unit=" simulations", delay=1.5, leave=False
    ):
        estimates.append(world.estimates(drawn := world.draw()))
        for place, (name, own) in enumerate(measures.items()):
            values[number, place], points = own(drawn)
            curves[name] += [points()] if number < _N_FOR_FIGURES else []
    scales = [_SCALES[WORDING[name].scale] for name in measures]
    values = np.column_stack([forth(own) for (forth, _), own in zip(scales, values.T, strict=True)])
    simulated, observed = np.array(estimates), world.estimates(data)
    findings = {}
    for (name, own), column in zip(measures.items(), values.T, strict=True):
        # Noise in fitted year effects adds to the simulations' total variance, and so to their zeros.
        # The other values are computed without those effects.
        used = slice(None if name == "zeros" else -1)
        centre, error = _given_estimates(column, simulated[:, used], observed[used])
        (value, points), (x, y) = own(data), np.array(curves[name]).transpose(1, 0, 2)
        figure = Figure(
            points(), (x.mean(axis=0), y.mean(axis=0)), np.array([y.min(axis=0), y.max(axis=0)])
        )
        findings[name] = _finding(
            name, value, _SCALES[WORDING[name].scale][1](np.sort(centre + error)), figure
        )
    return findings


def _given_estimates(values: Floats, estimates: Floats, observed: Floats) -> tuple[Floats, Floats]:
    """What simulations with the data's estimates would give, by regression; and its errors when each
    simulation is predicted from the others. Without this the checks would hardly ever fire.
    """
    spread = estimates.std(axis=0)
    varies = spread > 1e-10
    design = np.column_stack(
        [np.ones(len(values)), (estimates - observed)[:, varies] / spread[varies]]
    )
    solver = np.linalg.pinv(design, 1e-8)
    slopes, leverage = solver @ values, (design * solver.T).sum(axis=1)
    return slopes[0], (values - design @ slopes) / (1 - leverage)


def _finding(name: str, value: float, reference: Floats, figure: Figure) -> Finding:
    words = WORDING[name]
    if not np.isfinite([value, *reference]).all():
        return Finding("Not checked: it is undefined for these data.")
    value, reference = round(value, 12), reference.round(12)
    lower, upper = reference[_IN_EACH_TAIL - 1], reference[-_IN_EACH_TAIL]
    as_extreme = min((reference <= value).sum(), (reference >= value).sum())
    sentence = words.below if value < lower else words.above if value > upper else words.within
    pvalue = min(2 * (1 + as_extreme) / (1 + len(reference)), 1.0)
    return Finding(
        sentence,
        value,
        float(lower),
        float(upper),
        float(pvalue),
        not lower <= value <= upper,
        figure,
    )


def _sensitivity(data: Reading, names: list[str]) -> pd.DataFrame:
    """A shift of all scores alike is no move."""
    rows = {}
    for name in names:
        scores = _CHANGES[name](data)
        moves, (before, after) = scores - data.scores, map(measure.ranks, (data.scores, scores))
        rows[name] = {
            "mean_move": np.abs(moves - moves.mean()).mean(),
            "largest_move": np.abs(moves - moves.mean()).max(),
            "mean_rank_move": np.abs(after - before).mean(),
            "largest_rank_move": np.abs(after - before).max(),
            "left_top_10": int(((before <= 10) & (after > 10)).sum()),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _notes(layout: Layout, first: int | None) -> tuple[str, ...]:
    notes = [
        f"A reference range holds 95% of {N_SIMULATIONS} data sets simulated from the fit, so about "
        "one check in twenty lies outside by chance, and p cannot be below .01. With many papers "
        "even a slight departure does: judge its size.",
        f"The back-test predicts the mean of the later papers from the first {first}. Rescaled "
        "means after the best straight line in hindsight, which puts all predictors on one scale."
        * bool(first),
        f"The simulated checks use a random {len(layout.sizes):,} of the researchers."
        * layout.is_sample,
    ]
    return tuple(filter(None, notes))
