"""Figures. Each takes a fit and, if you like, a matplotlib axis, and returns the axis."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from qsem.api.fit import Fit, analysis_of
from qsem.errors import ModelError
from qsem.model.units import unit_names
from qsem.output.plots import distributions, path_diagram, people
from qsem.ranking.table import Ranking
from qsem.simulate.arguments import Seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from qsem.checks.result import Checks

__all__ = [
    "best_against_rest",
    "capacity",
    "career",
    "check",
    "luck",
    "paths",
    "reliability",
    "scores",
    "units",
]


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
    return distributions.best_against_rest(analysis_of(fit, "A figure"), ax, seed=seed)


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
        return people.ranked_scores(fit, ax)
    if isinstance(fit, pd.DataFrame):
        return people.some_scores(fit, ax)
    return people.scores(analysis_of(fit, "A figure"), ax)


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
    model = fit._ranker.model("auto")
    papers = fit._ranker.members("auto").papers()
    names = unit_names(papers.careers, str(analysis.model.design.unit))
    q = model.posterior(model.observed(papers)).mean
    return people.units(ranking, pd.DataFrame({"unit": names, "q": q}), ax)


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
    from qsem.output.plots.career import career as draw_career
    from qsem.ranking.forecast.request import Request

    analysis_of(fit, "A figure")
    forecast = fit._ranker.forecasting(Request(years)).rank_members([researcher], None, ())
    return draw_career(forecast, ax)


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
    return people.reliability(analysis_of(fit, "A figure"), ax)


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
    return distributions.luck(analysis_of(fit, "A figure"), ax)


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
    return distributions.capacity(analysis_of(fit, "A figure"), ax)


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
    from qsem.checks.result import Checks
    from qsem.output.plots import checks as check_plots

    if not isinstance(checks, Checks):
        raise ModelError(
            f"This figure needs the result of fit.check(), not a {type(checks).__name__}."
        )
    return check_plots.check(checks, name, ax)
