"""Figures. Each takes a fit and, if you like, a matplotlib axis, and returns the axis."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qsem.api.fit import Fit, analysis_of
from qsem.arrays import Floats, Ints
from qsem.data.careers import Careers, years_of
from qsem.data.chunks import table_of
from qsem.data.dataset import Dataset
from qsem.engine.within.cells import DriftDraws
from qsem.errors import ModelError, listing, quote
from qsem.model.units import memberships
from qsem.output.plots import path_diagram
from qsem.output.plots.canvas import BLUE, GREY, INK, LIGHT_BLUE, ORANGE, PALE, prepared_axis
from qsem.ranking.results.conclusion import display_names
from qsem.ranking.results.table import Ranking
from qsem.results.events import course
from qsem.results.predictions import adjusted_impact, drift_of, expectations
from qsem.results.tables import Z_95
from qsem.simulate.arguments import Seed, generator
from qsem.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from qsem.checks.result import Checks
    from qsem.output.robustness import Robustness

__all__ = [
    "best_against_rest",
    "capacity",
    "career",
    "check",
    "event",
    "luck",
    "paths",
    "reliability",
    "robustness",
    "scores",
    "units",
]

CHECK_SIZE = (4.6, 3.3)  # of the figure of a check, in inches

_MOST_NAMED = 60
_MOST_DRAWN = 2_000
_GOOD_RELIABILITY = 0.8
_SIMULATED_CAREERS = 20_000  # behind each model's curve
_MOST_SIMULATED_PAPERS = 5_000_000
_MOST_REPEATS = 500
_MOST_BINS = 15
_MOST_ROWS = 120  # of robustness()
_YEARS_SHOWN = 10  # on either side of an event
_DOT_AREA = 25
_NO_SPREAD = 1e-12  # a standard deviation up to which the values count as all the same


def paths(
    fit: Fit, ax: Axes | None = None, *, standardized: bool = False, group: str | None = None
) -> Axes:
    """Draw the path diagram of the whole model, with the estimates.

    Ovals are latent variables, and boxes are observed ones. A stack of boxes has a value for each
    paper or other work. An arrow with one head is a path, and an arc with two is a covariance.
    Year effects and drift are in a caption below the papers.

    A covariate with dummies is one box, and its arrows list up to four estimates. In a large model,
    variables with the same arrows share a box that names them, and the footnote says so. A model
    that is still too large to be legible is refused with a `qsem.ModelError`.

    Parameters
    ----------
    fit : Fit
        What `qsem.fit` returned.
    ax : matplotlib.axes.Axes, optional
        The axis to draw on. The diagram and its text are scaled to fit it. By default it is that of
        a new pyplot figure, whose size follows the model.
    standardized : bool
        Whether to show the standardized solution.
    group : str, optional
        The group to draw. A fit with groups needs it.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.

    Examples
    --------
    >>> import qsem
    >>> fit = qsem.fit(qsem.simulate.q_model(40, seed=1))
    >>> ax = qsem.plot.paths(fit, standardized=True)
    >>> ax.texts[-1].get_text()
    'Standardized solution.'
    >>> ax.figure.savefig("paths.pdf")
    """
    analysis = analysis_of(fit, "A figure")
    layout = path_diagram.layout_of(analysis, standardized=standardized, group=group)
    return path_diagram.draw(layout, ax)


def scores(fit: Fit | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw each researcher's Q with its 95% interval, highest first.

    Up to 60 researchers are named. Of more than 2,000, that many are drawn, at evenly spaced ranks.

    Parameters
    ----------
    fit : Fit, Ranking or DataFrame
        A fit, for the scores of `fit.scores()`; or a ranking, or some of its rows.
    ax : matplotlib.axes.Axes, optional
        The axis to draw on. By default it is that of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.

    Examples
    --------
    >>> import qsem
    >>> fit = qsem.fit(qsem.simulate.q_model(40, seed=1))
    >>> ax = qsem.plot.scores(fit.rank(["sim01", "sim02", "sim03"]))
    >>> sorted(label.get_text() for label in ax.get_yticklabels())
    ['sim01', 'sim02', 'sim03']
    """
    if isinstance(fit, Ranking):
        basis = fit.basis
        subject = "Q" if basis.outlook is None else "Forecast Q"
        return _draw_scores(
            ax, fit.in_order(), basis.posterior.typical, basis.is_simulated, subject
        )
    if isinstance(fit, pd.DataFrame):
        return _draw_rows_of_ranking(ax, fit)

    analysis = analysis_of(fit, "A figure")
    table = analysis.scores()
    if len(table) <= _MOST_NAMED:
        chunks = analysis.dataset.chunks
        table = table.join(table_of(chunks, lambda careers: careers.researchers.filter(["name"])))
    table = table.sort_values("q", ascending=False, kind="stable")
    return _draw_scores(ax, table, table["q"].mean(), analysis.dataset.is_simulated)


def units(fit: Fit, ax: Axes | None = None) -> Axes:
    """Draw each unit's mean Q with its 95% interval, highest first, and a tick for each member.

    The intervals are those of `fit.rank_units()`, and the ticks the scores of `fit.rank()`. Past 60
    units there are neither names nor ticks.

    Parameters
    ----------
    fit : Fit
        What `qsem.fit` returned, with `unit=`.
    ax : matplotlib.axes.Axes, optional
        The axis to draw on. By default it is that of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.

    Examples
    --------
    >>> import qsem
    >>> fit = qsem.fit(qsem.simulate.q_model(100, seed=1, n_units=8), unit="unit")
    >>> len(qsem.plot.units(fit).get_yticklabels())
    8
    """
    analysis = analysis_of(fit, "A figure")
    ranking = fit.rank_units()
    ax = scores(ranking, ax)
    if len(ranking) > _MOST_NAMED:
        return ax

    model = fit._ranker.model("auto")
    papers = fit._ranker.members("auto").papers()
    q = model.posterior(model.observed(papers)).mean
    shares, labels = memberships(papers.careers, str(analysis.model.design.unit))
    people, their_units = shares[:, : len(labels)].nonzero()
    ranks = 1 + ranking.in_order().index.get_indexer(labels)[their_units]
    label = "A member's score"
    ax.plot(q[people], ranks, "|", color=GREY, markersize=5, zorder=0, label=label)
    ax.legend(frameon=False, fontsize="small", loc="lower right")
    return ax


def _check_table(table: pd.DataFrame, columns: list[str], need: str) -> None:
    """Refuse a table that has no rows, or lacks these columns or the ends of the intervals."""
    lacking = [name for name in (*columns, "ci_lower", "ci_upper") if name not in table]
    if lacking or table.empty:
        raise ModelError(f"{need} This table has no {listing(lacking) or 'rows'}.")


def _draw_rows_of_ranking(ax: Axes | None, table: pd.DataFrame) -> Axes:
    """Draw some rows of a ranking, highest first."""
    _check_table(table, ["q"], "A figure needs the result of qsem.fit, or rows of a ranking.")
    typical = None
    if "times_typical" in table:
        typical = float((table["q"] - np.log(table["times_typical"])).iloc[0])
    return _draw_scores(ax, table.sort_values("q", ascending=False, kind="stable"), typical, False)


def _draw_scores(
    ax: Axes | None,
    table: pd.DataFrame,
    typical: float | None,
    is_simulated: bool,
    subject: str = "Q",
) -> Axes:
    """Draw the rows of a table that is sorted by Q, from the top down."""
    n_rows = len(table)
    n_drawn = min(n_rows, _MOST_DRAWN)
    ranks = np.linspace(1, n_rows, n_drawn).round().astype(int)
    rows = table.iloc[ranks - 1]
    if n_rows <= _MOST_NAMED:
        ax = prepared_axis(ax, (5.5, 1.2 + 0.18 * max(n_rows, 5)))  # a line for each name
        names = [printable(name, 28) for name in display_names(table.reset_index())]
        ax.set_yticks(ranks, names, parse_math=False, size="small")
        colour, line_width, dot_size = BLUE, 1.5, 4.0
    else:
        ax = prepared_axis(ax)
        ax.set_ylabel("Rank")
        if n_drawn < n_rows:
            ax.set_ylabel(f"Rank ({n_drawn:,} evenly spaced of {n_rows:,})")
        colour, line_width, dot_size = LIGHT_BLUE, 0.8, 1.5
    ax.hlines(ranks, rows["ci_lower"], rows["ci_upper"], color=colour, linewidth=line_width)
    ax.plot(rows["q"], ranks, "o", color=INK, markersize=dot_size)

    label = f"{subject} with its 95% interval"
    if typical is not None:
        ax.axvline(typical, color=GREY, linestyle="--", linewidth=1, zorder=0)
        label += "; dashed: typical"
    ax.set_xlabel(f"{label} (simulated data)" if is_simulated else label)
    margin = max(0.7, n_rows / 60)
    ax.set_ylim(n_rows + margin, 1 - margin)
    return ax


def career(fit: Fit, researcher: object, ax: Axes | None = None, *, years: int = 5) -> Axes:
    """Draw one researcher's papers, their Q with its band over the years, and the forecast.

    All three are of the model of `fit.forecast(adjust=())`, which has only the fit's own adjustments.

    Parameters
    ----------
    fit : Fit
        What `qsem.fit` returned, for papers with years.
    researcher : str or int
        The researcher's id or name.
    ax : matplotlib.axes.Axes, optional
        The axis to draw on. By default it is that of a new pyplot figure.
    years : int
        How many years the forecast covers.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.

    Examples
    --------
    >>> import qsem
    >>> fit = qsem.fit(qsem.simulate.q_model(40, seed=1, var_drift=0.3), drift=True)
    >>> qsem.plot.career(fit, "sim01").get_title()
    'sim01'
    """
    from matplotlib.ticker import MaxNLocator

    from qsem.ranking.forecast import ForecastModel
    from qsem.ranking.papers_to_come import Request
    from qsem.ranking.results.table import ModelBasis

    analysis_of(fit, "A figure")
    forecast = fit._ranker.forecasting(Request(years)).rank_members([researcher], None, ())
    basis = forecast.basis
    assert isinstance(basis, ModelBasis) and isinstance(basis.model, ForecastModel)
    model, observed, careers = basis.model, basis.observed, basis.careers

    ax = prepared_axis(ax, (6.5, 4.0))
    papers = observed.papers.counted
    # A career curve is a part of Q here, so the papers are not adjusted for it.
    log_multiples = observed.papers.log_multiples(observed.parameters)
    curve = model.curve_columns(careers, papers.owners, papers.years)
    log_multiples -= curve @ observed.parameters.coefficients
    impact = model.family.converted(papers.impact, log_multiples)
    n_drawn = np.count_nonzero(papers.is_dated)
    n_papers = len(careers.papers)
    label = "Papers" if n_drawn == n_papers else f"{n_drawn:,} of {n_papers:,} papers"
    ax.scatter(papers.years, impact, s=12, color=GREY, alpha=0.7, lw=0, label=label, zorder=2)

    path = model.trajectories(observed)
    q = path["q"]
    ax.fill_between(
        path["year"], q - Z_95 * path["se"], q + Z_95 * path["se"], color=PALE, zorder=1
    )
    ax.plot(path["year"], q, ".-", color=BLUE, markersize=4, label="Q, with its 95% band")

    mean_q, lower, upper = forecast[["q", "ci_lower", "ci_upper"]].iloc[0]
    forecast_years = np.array(forecast.years)
    ends = [forecast_years[0] - 0.5, forecast_years[-1] + 0.5]
    ax.fill_between(ends, lower, upper, color=ORANGE, alpha=0.15, linewidth=0)
    ax.plot(ends, [mean_q, mean_q], color=ORANGE, linewidth=2, label="Forecast of mean Q")

    (name,) = display_names(careers.researchers.reset_index())
    title = printable(name, 50) + (" (simulated data)" if basis.is_simulated else "")
    ax.set_title(title, size="medium", parse_math=False)
    adjusted = ", adjusted" if forecast.adjusted_for else ""
    ax.set(xlabel="Year", ylabel=f"Impact: ln(citations + 1){adjusted}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend_below(ax)
    return ax


def _legend_below(ax: Axes) -> None:
    ax.legend(
        frameon=False, fontsize="small", ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.15)
    )


def event(fit: Fit, ax: Axes | None = None) -> Axes:
    """Draw the recipients' impact around their event, beside what was expected without it.

    The dots are their means in each year, with 95% intervals, against the typical researcher. Year,
    career curve and paper covariates are taken out. The line is what the fit expected from their
    papers up to the event. So a rise before it shows how they were chosen, the line's fall is the
    return to the usual, and the effect is the gap between the dots and the line.

    Parameters
    ----------
    fit : Fit
        What `qsem.fit` returned, with `event=`.
    ax : matplotlib.axes.Axes, optional
        The axis to draw on. By default it is that of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.

    Examples
    --------
    >>> import qsem
    >>> papers = qsem.simulate.q_model(100, seed=1, var_drift=0.3, event="merit")
    >>> qsem.plot.event(qsem.fit(papers, event="event_year")).get_xlabel()
    'Years since event_year'
    """
    analysis = analysis_of(fit, "A figure")
    table = course(analysis).loc[-_YEARS_SHOWN:_YEARS_SHOWN]
    ax = prepared_axis(ax, (6.5, 4.0))
    ax.axvspan(0.5, _YEARS_SHOWN + 0.5, color=PALE, alpha=0.5, linewidth=0, label="After the event")
    ax.axhline(0, color=GREY, linestyle="--", linewidth=1)
    ax.plot(table["expected"].loc[1:], ".-", color=ORANGE, linewidth=2, label="Expected without it")
    label = "Recipients (simulated)" if analysis.dataset.is_simulated else "Recipients"
    margins = Z_95 * table["se"]
    ax.errorbar(table.index, table["observed"], margins, fmt="o", color=BLUE, ms=4, label=label)

    column = printable(str(analysis.model.specification.event), 40)
    ax.set_xlabel(f"Years since {column}", parse_math=False)
    ax.set_ylabel("Impact above the typical researcher's")
    ax.set_xticks(np.arange(-_YEARS_SHOWN, _YEARS_SHOWN + 1, 2))
    _legend_below(ax)
    return ax


def robustness(fit: Fit | Robustness, ax: Axes | None = None) -> Axes:
    """Draw each standardized effect with its 95% interval, under each model of `fit.robustness()`.

    Parameters
    ----------
    fit : Fit, Robustness or DataFrame
        A fit, which is refitted; or what its `robustness()` returned, or some of those rows.
    ax : matplotlib.axes.Axes, optional
        The axis to draw on. By default it is that of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.

    Examples
    --------
    >>> import qsem
    >>> fit = qsem.fit(qsem.simulate.q_model(40, seed=1))
    >>> [label.get_text() for label in qsem.plot.robustness(fit).get_yticklabels()][:2]
    ['Q ~~ N', 'As fitted']
    """
    if isinstance(fit, pd.DataFrame):
        table = fit
    else:
        analysis_of(fit, "A figure")
        table = fit.robustness()
    _check_table(
        table, ["effect", "model", "est"], "This figure needs a fit, or rows of its robustness()."
    )
    if len(table) > _MOST_ROWS:
        raise ModelError(
            f"These {len(table):,} rows are too many for a figure, which takes {_MOST_ROWS}. Pass "
            "those of some effects, as in table[table['effect'] == 'Q ~ age']."
        )

    n_lines = len(table) + table["effect"].nunique()
    ax = prepared_axis(ax, (6.5, 1.1 + 0.2 * max(n_lines, 5)))
    labels: list[str] = []
    headings = []
    for effect, rows in table.groupby("effect", sort=False):
        headings.append(len(labels))
        places = len(labels) + 1 + np.arange(len(rows))
        labels += [printable(str(effect), 40), *rows["model"]]
        is_clear = (rows["ci_lower"] > 0) | (rows["ci_upper"] < 0)
        colours = np.where(is_clear, BLUE, GREY).tolist()
        ax.hlines(places, rows["ci_lower"], rows["ci_upper"], colors=colours)
        faces = np.where(is_clear, BLUE, "white")
        ax.scatter(rows["est"], places, s=18, c=faces, edgecolors=INK, linewidths=0.6, zorder=3)

    ax.axvline(0, color=GREY, linestyle="--", linewidth=1, zorder=0)
    ax.set_yticks(range(n_lines), labels, parse_math=False, size="small")
    ax.tick_params(axis="y", length=0)
    for place in headings:
        ax.get_yticklabels()[place].set_fontweight("bold")
    ax.set_ylim(n_lines - 0.3, -0.7)
    ax.set_xlabel("Standardized effect and 95% interval\n(open: not clear)")
    return ax


def reliability(fit: Fit, ax: Axes | None = None) -> Axes:
    """Draw the reliability from each researcher's papers against their number.

    For a fit without groups, a line marks how many papers a reliability of 0.80 takes.

    Parameters
    ----------
    fit : Fit
        What `qsem.fit` returned.
    ax : matplotlib.axes.Axes, optional
        The axis to draw on. By default it is that of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.

    Examples
    --------
    >>> import qsem
    >>> fit = qsem.fit(qsem.simulate.q_model(40, seed=1))
    >>> qsem.plot.reliability(fit).get_xlabel()
    'Number of papers'
    """
    analysis = analysis_of(fit, "A figure")
    points = analysis.scores()[["n_papers", "reliability_from_papers"]].round(3).drop_duplicates()
    step = len(points) // _MOST_DRAWN + 1
    points = points.sort_values("n_papers").iloc[::step]

    ax = prepared_axis(ax)
    ax.scatter(
        points["n_papers"],
        points["reliability_from_papers"],
        s=16,
        color=PALE,
        edgecolor=BLUE,
        linewidths=0.8,
        label=f"{_data_label(analysis.dataset)}: researchers",
    )
    ax.axhline(_GOOD_RELIABILITY, color=GREY, linestyle="--", linewidth=1)
    has_one_answer = not analysis.groups and not analysis.model.has_drift
    needed = analysis.papers_needed(_GOOD_RELIABILITY)[0] if has_one_answer else np.inf
    if np.isfinite(needed):
        label = f"{_GOOD_RELIABILITY:.2f} takes {needed:,.0f} papers"
        ax.plot([needed, needed], [0, _GOOD_RELIABILITY], color=ORANGE, label=label)

    ax.set(xscale="log", ylim=(-0.02, 1.02))
    ax.set(xlabel="Number of papers", ylabel="Reliability from the papers")
    _, right_end = ax.get_xlim()
    ax.set_xlim(0.9, max(right_end, 11))  # so that at least 1 and 10 are marked
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax


def best_against_rest(fit: Fit, ax: Axes | None = None, *, seed: Seed = 0) -> Axes:
    """Draw each researcher's best paper against the mean of their others, with two models' curves.

    A curve is the same binned mean as the data's, on careers of the same lengths. They are shuffled
    for the R-model, and drawn from the fitted parameters for the Q-model. Above a million papers,
    the figure shows a random sample of whole careers, and its legend says so.

    Parameters
    ----------
    fit : Fit
        What `qsem.fit` returned, for the log-normal family.
    ax : matplotlib.axes.Axes, optional
        The axis to draw on. By default it is that of a new pyplot figure.
    seed : int or Generator
        The same seed gives the same curves.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.

    Examples
    --------
    >>> import qsem
    >>> fit = qsem.fit(qsem.simulate.q_model(40, seed=1))
    >>> ax = qsem.plot.best_against_rest(fit)
    >>> [line.get_label() for line in ax.lines]
    ['R-model', 'Q-model', 'Data, binned']
    """
    analysis = analysis_of(fit, "A figure")
    random = generator(seed)
    careers = analysis.dataset.sample()
    impact = adjusted_impact(analysis, careers).to_numpy()
    has_count = ~np.isnan(impact)
    impact = impact[has_count]
    owners = careers.owners[has_count]
    observed = _rest_and_best(impact, owners)

    # The careers are simulated many times over, for smooth curves.
    enough = _SIMULATED_CAREERS // len(careers.researchers)
    repeats = range(1 + min(enough, _MOST_SIMULATED_PAPERS // len(impact), _MOST_REPEATS))
    shuffled = [_rest_and_best(random.permutation(impact), owners) for _ in repeats]
    simulated = []
    drift = drift_of(analysis)
    drift_draws = DriftDraws(owners, years_of(careers)[has_count], drift.persistence)
    expected = expectations(analysis, careers)
    for _ in repeats:
        q = random.normal(expected.mean, np.sqrt(expected.variance))
        drawn = random.normal(q[owners], np.sqrt(expected.luck)[owners])
        if drift.variance:
            drawn += np.sqrt(drift.variance) * drift_draws.draw(random)
        simulated.append(_rest_and_best(drawn, owners))

    ax = prepared_axis(ax)
    label = _data_label(analysis.dataset)
    # A few dots must stand out, and many must not hide the curves.
    weight = np.clip(10 / np.sqrt(len(observed)), 0.35, 1)
    ax.scatter(
        observed[:, 0],
        observed[:, 1],
        s=_DOT_AREA * weight,
        color=GREY,
        alpha=weight,
        linewidths=0,
        rasterized=True,
        label=f"{label}, a dot a researcher",
    )
    ax.plot(*_binned(np.vstack(shuffled)).T, "--", color=ORANGE, linewidth=2, label="R-model")
    ax.plot(*_binned(np.vstack(simulated)).T, "-", color=BLUE, linewidth=2, label="Q-model")
    ax.plot(*_binned(observed).T, "o", color=INK, markersize=5, label=f"{label}, binned")
    ax.set(xlabel="Mean impact of a researcher's other papers", ylabel="Impact of their best paper")
    title = _sample_title(analysis.dataset, careers)
    ax.legend(fontsize="small", framealpha=0.85, title=title, title_fontsize="small")
    return ax


def _rest_and_best(impact: Floats, owners: Ints) -> Floats:
    """Return the mean impact of each researcher's other papers, and that of their best one.

    Both arguments are (papers,). The result is (researchers with two papers or more, 2).
    """
    n_papers = np.bincount(owners)
    totals = np.bincount(owners, impact)
    best = np.full(len(n_papers), -np.inf)
    np.maximum.at(best, owners, impact)
    has_several = n_papers > 1
    rest = (totals[has_several] - best[has_several]) / (n_papers[has_several] - 1)
    return np.column_stack([rest, best[has_several]])


def _binned(points: Floats) -> Floats:
    """Return the means of equally many points, from left to right: (points, 2) to (bins, 2)."""
    n_bins = int(np.clip(len(points) // 10, 1, _MOST_BINS))
    bins = np.array_split(points[np.argsort(points[:, 0])], n_bins)
    return np.array([part.mean(axis=0) for part in bins])


def luck(fit: Fit, ax: Axes | None = None) -> Axes:
    """Draw a histogram of papers' deviations from their author's mean, with a normal curve.

    Impact is first adjusted for the year and the papers' covariates, if the fit has them. Above a
    million papers, the figure shows a random sample of whole careers, and its legend says so.

    Parameters
    ----------
    fit : Fit
        What `qsem.fit` returned, for the log-normal family.
    ax : matplotlib.axes.Axes, optional
        The axis to draw on. By default it is that of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.

    Examples
    --------
    >>> import qsem
    >>> fit = qsem.fit(qsem.simulate.q_model(40, seed=1))
    >>> qsem.plot.luck(fit).get_xlabel()
    "Luck: a paper's impact minus its author's mean"
    """
    analysis = analysis_of(fit, "A figure")
    careers = analysis.dataset.sample()
    impact = adjusted_impact(analysis, careers).dropna()
    by_researcher = impact.groupby(level=0)
    deviations = impact - by_researcher.transform("mean")
    has_other_papers = by_researcher.transform("size") > 1
    label = "Luck: a paper's impact minus its author's mean"
    title = _sample_title(analysis.dataset, careers)
    return _draw_histogram(ax, deviations[has_other_papers], label, analysis.dataset, title)


def capacity(fit: Fit, ax: Axes | None = None) -> Axes:
    """Draw a histogram of researchers' mean impact, which is their unshrunk Q, with a normal curve.

    Parameters
    ----------
    fit : Fit
        What `qsem.fit` returned.
    ax : matplotlib.axes.Axes, optional
        The axis to draw on. By default it is that of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.

    Examples
    --------
    >>> import qsem
    >>> fit = qsem.fit(qsem.simulate.q_model(40, seed=1))
    >>> qsem.plot.capacity(fit).get_xlabel()
    "Unshrunk Q: a researcher's mean impact"
    """
    analysis = analysis_of(fit, "A figure")
    means = analysis.scores()["q_unshrunk"].dropna()
    return _draw_histogram(ax, means, "Unshrunk Q: a researcher's mean impact", analysis.dataset)


def _draw_histogram(
    ax: Axes | None,
    values: pd.Series,
    x_label: str,
    dataset: Dataset,
    legend_title: str | None = None,
) -> Axes:
    """Draw the density of the values, and the normal one of the same mean and variance."""
    ax = prepared_axis(ax)
    label = _data_label(dataset)
    n_bins = int(np.clip(2 * len(values) ** (1 / 3), 5, 40))
    ax.hist(values, n_bins, density=True, color=PALE, edgecolor=GREY, linewidth=0.5, label=label)
    ax.set(xlabel=x_label, ylabel="Density")
    deviation = values.std(ddof=0)
    if deviation > _NO_SPREAD:
        z = np.linspace(-4, 4, 200)
        density = np.exp(-(z**2) / 2) / (deviation * np.sqrt(2 * np.pi))
        ax.plot(values.mean() + deviation * z, density, color=BLUE, linewidth=2, label="Normal")
    ax.legend(frameon=False, fontsize="small", title=legend_title, title_fontsize="small")
    return ax


def _sample_title(dataset: Dataset, careers: Careers) -> str | None:
    """Return the legend's title, which is there only if the careers are a sample."""
    n_drawn = len(careers.researchers)
    if n_drawn == dataset.n_researchers:
        return None
    return f"A sample of {n_drawn:,} of {dataset.n_researchers:,} researchers"


def _data_label(dataset: Dataset) -> str:
    """Return what a legend calls the data."""
    return "Simulated data" if dataset.is_simulated else "Data"


def check(checks: Checks, name: str, ax: Axes | None = None) -> Axes:
    """Draw one of a fit's checks: the data as dots, and the model as a line in a 95% band.

    Parameters
    ----------
    checks : Checks
        What `fit.check()` returned.
    name : str
        The check, as the index of `checks.table` names it. Not every check has a figure.
    ax : matplotlib.axes.Axes, optional
        The axis to draw on. By default it is that of a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axis that was drawn on.

    Examples
    --------
    >>> import qsem
    >>> fit = qsem.fit(qsem.simulate.q_model(40, seed=1))
    >>> ax = qsem.plot.check(fit.check(), "luck_skewness")
    >>> [line.get_label() for line in ax.lines]
    ['Simulated from the fit', 'Data']
    """
    # The other figures need not wait for the checks to be imported.
    from qsem.checks.result import WORDING, Checks

    if not isinstance(checks, Checks):
        raise ModelError(
            f"This figure needs the result of fit.check(), not a {type(checks).__name__}."
        )
    figures = {key: finding.figure for key, finding in checks.findings.items() if finding.figure}
    if name not in figures:
        raise ModelError(
            f"There is no figure for {quote(name)}. These checks have one: {listing(figures)}."
        )

    figure = figures[name]
    ax = prepared_axis(ax, CHECK_SIZE)
    if figure.model:
        x, y = figure.model
        ax.plot(x, y, color=BLUE, linewidth=1.5, label=figure.model_label)
        if figure.band is not None:
            lower, upper = figure.band
            ax.fill_between(x, lower, upper, color=PALE)
    label = "Data (simulated)" if checks.is_simulated else "Data"
    ax.plot(*figure.data, "o", color=INK, markersize=4, label=label)

    wording = WORDING[name]
    ax.set(xlabel=wording.x, ylabel=wording.y)
    # The title's ending names the check's statistic, which is not drawn.
    title = re.split(r":| \((?=corr|like)", wording.title)[0]
    ax.set_title(title, size="medium")
    ax.margins(y=0.15)
    ax.legend(fontsize="small", framealpha=0.6)
    return ax
