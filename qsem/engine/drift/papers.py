"""Papers under drift: those with a year in their cells, and those without one beside them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from qsem.arrays import Flags, Floats
from qsem.engine.drift.cells import Cells
from qsem.engine.papers import PaperRows

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Residuals:
    """Impact less the covariates' effects. The means and the squares are (researchers,)."""

    dated: Floats  # (dated papers,) around each researcher's dated mean
    undated: Floats  # (undated papers,) around their undated mean
    cell_sums: Floats  # (cells,) of the deviations from each researcher's dated mean
    dated_means: Floats
    undated_means: Floats
    dated_squares: Floats  # around those means
    undated_squares: Floats


@dataclass(frozen=True)
class DriftPapers:
    """The papers of one outcome. Their columns are impact and then the x covariates."""

    cells: Cells
    dated: PaperRows
    undated: PaperRows
    is_dated: Flags  # (papers,)

    @classmethod
    def of(cls, papers: PaperRows, years: Floats, every_year: bool = False) -> "DriftPapers":
        """Split papers by whether their year is known. `every_year` is as for `Cells.of`."""
        is_dated = ~np.isnan(years)
        whole_years = years[is_dated].astype(np.intp)
        cells = Cells.of(papers.owners[is_dated], whole_years, len(papers.counts), every_year)
        return cls.in_cells(papers, cells, is_dated)

    @classmethod
    def in_cells(cls, papers: PaperRows, cells: Cells, is_dated: Flags) -> "DriftPapers":
        """Take papers whose cells are known already, though their values and weights may be new."""
        dated = papers if is_dated.all() else _rows(papers, is_dated)
        if dated.weights is not None:
            cells = cells.with_weights(dated.weights)
        return cls(cells, dated, _rows(papers, ~is_dated), is_dated)

    @property
    def can_show_drift(self) -> bool:
        """Whether there are three lags, which two variances and a persistence need."""
        return int(np.count_nonzero(self.cells.lag_shares)) >= 3

    @cached_property
    def cell_sums(self) -> "csr_array":
        """The sums (cells, 1 + x) of the columns."""
        from scipy.sparse import csr_array, hstack

        blocks = [csr_array(self._impact_sums[:, None])]
        if self.dated.covariates is not None:
            weights = self.dated.weighted(np.ones(len(self.dated.owners)))
            blocks.append(self.cells.sparse_sums(self.dated.covariates.matrix, weights))
        return csr_array(hstack(blocks, format="csr"))

    @cached_property
    def dated_means(self) -> Floats:
        """The means (researchers, 1 + x) of the dated papers."""
        return np.hstack([self.dated.outcome_means, self.dated.covariate_means])

    @cached_property
    def differences(self) -> Floats:
        """The means (researchers, 1 + x) of the undated papers, less those of the dated ones."""
        return (
            np.hstack([self.undated.outcome_means, self.undated.covariate_means]) - self.dated_means
        )

    @cached_property
    def scatters(self) -> tuple[Floats, Floats]:
        """The scatter of the columns within researchers, of the dated and of the undated papers."""
        return self.dated.scatter(), self.undated.scatter()

    def residuals(self, slopes: Floats) -> Residuals:
        """Return the sums of impact less the effects of these slopes (x,)."""
        if len(slopes) == 0:
            return self._impact_as_residuals
        return self._residuals(self.cell_sums @ np.append(1.0, -slopes), slopes)

    @cached_property
    def _impact_sums(self) -> Floats:
        return self.cells.sums(self.dated.weighted(self.dated.outcomes[:, 0]))

    @cached_property
    def _impact_as_residuals(self) -> Residuals:
        return self._residuals(self._impact_sums, np.zeros(0))

    def _residuals(self, cell_sums: Floats, slopes: Floats) -> Residuals:
        dated_means = self.dated_means @ np.append(1.0, -slopes)
        dated, undated = (rows.residuals(slopes[None])[:, 0] for rows in (self.dated, self.undated))
        return Residuals(
            dated=dated,
            undated=undated,
            cell_sums=cell_sums - self.cells.counts * self.cells.spread(dated_means),
            dated_means=dated_means,
            undated_means=self.undated.outcome_means[:, 0] - self.undated.covariate_means @ slopes,
            dated_squares=_squares(self.dated, dated),
            undated_squares=_squares(self.undated, undated),
        )


def _rows(papers: PaperRows, is_kept: Flags) -> PaperRows:
    covariates = papers.covariates
    if covariates is not None:
        covariates = covariates.of_papers(is_kept)
    weights = None if papers.weights is None else papers.weights[is_kept]
    return PaperRows.of(
        papers.owners[is_kept], len(papers.counts), papers.outcomes[is_kept], covariates, weights
    )


def _squares(papers: PaperRows, residuals: Floats) -> Floats:
    squares = papers.weighted(residuals**2)
    return np.bincount(papers.owners, squares, len(papers.counts)).astype(float, copy=False)
