"""One career: its papers, its Q over the years, and the forecast beyond them."""

from typing import TYPE_CHECKING

import numpy as np

from qsem.arrays import Floats
from qsem.output.plots.style import BLUE, GREY, ORANGE, PALE, prepared_axis
from qsem.ranking.forecast.model import ForecastModel
from qsem.ranking.model import ModelBasis
from qsem.ranking.names import display_names
from qsem.ranking.table import Ranking
from qsem.results.tables import Z_95
from qsem.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIZE = (6.5, 4.0)


def career(forecast: Ranking, ax: "Axes | None" = None) -> "Axes":
    """Draw the one researcher of this forecast. Any career curve is part of all that is drawn."""
    from matplotlib.ticker import MaxNLocator

    basis = forecast.basis
    assert isinstance(basis, ModelBasis) and isinstance(basis.model, ForecastModel)
    model, observed, careers = basis.model, basis.observed, basis.careers

    def curve(years: Floats) -> Floats:
        owners = np.zeros(len(years), dtype=np.intp)
        return model.curve_columns(careers, owners, years) @ observed.parameters.coefficients

    ax = prepared_axis(ax, _SIZE)
    papers = observed.papers.counted
    log_multiples = observed.papers.log_multiples(observed.parameters) - curve(papers.years)
    impact = model.family.converted(papers.impact, log_multiples)
    n_drawn = np.count_nonzero(papers.is_dated)
    n_papers = len(careers.papers)
    label = "Papers" if n_drawn == n_papers else f"{n_drawn:,} of {n_papers:,} papers"
    ax.scatter(papers.years, impact, s=12, color=GREY, alpha=0.7, lw=0, label=label, zorder=2)

    path = model.trajectories(observed)
    q = path["q"] + curve(path["year"].to_numpy(dtype=float))
    ax.fill_between(
        path["year"], q - Z_95 * path["se"], q + Z_95 * path["se"], color=PALE, zorder=1
    )
    ax.plot(path["year"], q, ".-", color=BLUE, markersize=4, label="Q, with its 95% band")
    _draw_forecast(ax, forecast)

    (name,) = display_names(careers.researchers.reset_index())
    title = printable(name, 50) + (" (simulated data)" if forecast.basis.is_simulated else "")
    ax.set_title(title, size="medium", parse_math=False)
    is_adjusted = bool(forecast.adjusted_for)
    ax.set(
        xlabel="Year", ylabel="Impact: ln(citations + 1)" + (", adjusted" if is_adjusted else "")
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(
        frameon=False, fontsize="small", ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.15)
    )
    return ax


def _draw_forecast(ax: "Axes", forecast: Ranking) -> None:
    years = np.array(forecast.years)
    q, lower, upper = forecast[["q", "ci_lower", "ci_upper"]].iloc[0]
    ends = [years[0] - 0.5, years[-1] + 0.5]
    ax.fill_between(ends, lower, upper, color=ORANGE, alpha=0.15, linewidth=0)
    ax.plot(ends, [q, q], color=ORANGE, linewidth=2, label="Forecast of mean Q")
