"""Each Q over the years, on a forecast's adjusted scale, at the likeliest node of its grid."""

import numpy as np
import pandas as pd

from qsem.data.careers import years_of
from qsem.engine.drift.papers import DriftPapers
from qsem.engine.drift.prediction import q_of_cells
from qsem.engine.drift.weighing import Weighing
from qsem.engine.papers import PaperRows
from qsem.ranking.forecast.model import ForecastModel
from qsem.ranking.model import ModelBasis


def departures_over_time(forecast: ModelBasis) -> pd.DataFrame:
    """Return the columns owner, year, q and se, on a scale where the typical Q is 0."""
    model = forecast.model
    assert isinstance(model, ForecastModel)
    grid = model.grid
    node = grid.weights.argmax()
    careers = forecast.careers
    usual = forecast.posterior.typical + forecast.paper_effects
    departures = careers.papers["impact"].to_numpy() - usual
    departures *= forecast.posterior.stretches[careers.owners]
    has_count = ~np.isnan(departures)
    size = len(careers.researchers)
    rows = PaperRows.of(careers.owners[has_count], size, departures[has_count, None], None)
    papers = DriftPapers.of(rows, years_of(careers)[has_count], every_year=True)
    weighing = Weighing(papers, grid.drift_ratios[node], grid.persistences[node])

    prior_means = forecast.posterior.prior_means - forecast.posterior.typical
    q, variances = q_of_cells(weighing, prior_means, np.full(size, grid.ratios[node]))
    cells = papers.cells
    errors = np.sqrt(grid.luck[node] * variances)
    table = pd.DataFrame({"owner": cells.owners, "year": cells.years, "q": q, "se": errors})
    return table[weighing.has_dated[cells.owners]]
