"""Drifting careers as evidence for a fit, with the derivatives that the fit needs.

A career depends on the drift through four terms: the log-determinant and the added squares of its
papers' deviations, their weighed mean, and that mean's error variance. The terms' derivatives by
the drift's ratio and persistence are central differences. Those by luck and by the slopes are exact.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from qsem.arrays import Floats
from qsem.engine.within.drift import DriftPapers, Residuals, Weighing
from qsem.engine.within.evidence import Evidence, Normal, Observer
from qsem.engine.within.papers import PaperRows

_N_VARIANCES = 3  # luck, and the variance and the persistence of drift; the slopes follow them
_STEP = 1e-3  # as a share of the distance over which the terms change
_FURTHER_ROOM = 0.05
_A_LITTLE_DRIFT = 1e-8  # as a ratio


class TooFewYearsError(Exception):
    """The papers' years cannot tell drift from Q and luck."""


def drift_observer(rows: PaperRows) -> Observer:
    """Return the observer of these papers under drift. Its evidence holds for any prior."""
    assert rows.years is not None
    papers = DriftPapers.of(rows, rows.years)
    if not papers.can_show_drift:
        raise TooFewYearsError
    return partial(_observe, papers)


def _observe(papers: DriftPapers, parameters: Floats, prior: Normal) -> "DriftObservation":
    luck, variance, persistence = parameters[:_N_VARIANCES]
    if not luck > 0:
        raise np.linalg.LinAlgError
    slopes = parameters[_N_VARIANCES:]
    residuals = Residuals(papers, slopes) if len(slopes) else papers.impact
    centre = _Terms(Weighing(papers, variance / luck, persistence), residuals)
    return DriftObservation(parameters, _Expansion(centre))


class _Terms:
    """The careers at one ratio and persistence. Variances are in units of luck."""

    def __init__(self, weighing: Weighing, residuals: Residuals) -> None:
        self.weighing = weighing
        self.weighed = weighing.weigh(residuals)
        log_determinants = weighing.log_determinants - np.log(weighing.errors)
        terms = [
            log_determinants,
            weighing.added_squares(self.weighed),
            self.weighed.means,
            weighing.errors,
        ]
        self.values = np.array(terms)  # (4, researchers)

    def moved(self, ratio_step: float, persistence_step: float) -> "_Terms":
        """Return the terms of the same residuals under another drift."""
        ratio = self.weighing.ratio + ratio_step
        persistence = self.weighing.persistence + persistence_step
        return _Terms(Weighing(self.weighing.papers, ratio, persistence), self.weighed.residuals)

    def by_slopes(self, pulls: Floats) -> Floats:
        """Return luck times the gradient (x,) by the slopes."""
        if self.weighing.papers.dated.covariates is None:
            return np.zeros(0)
        return self.weighing.slope_gradient(self.weighed, pulls)


class _Expansion:
    """The terms around one ratio and persistence. A `move` (2,) is a small step from there."""

    def __init__(self, centre: _Terms) -> None:
        self.centre = centre
        weighing = centre.weighing
        self.place = np.array([weighing.ratio, weighing.persistence])
        largest_cell = weighing.papers.cells.counts.max()
        ratio_step = _STEP * (weighing.ratio + 1 / largest_cell)
        # A persistence must stay below 1, but so short a step there would be lost in rounding.
        room = 1 - weighing.persistence
        persistence_step = min(_STEP * (room + _FURTHER_ROOM), room / 2)
        self._steps = np.array([ratio_step, persistence_step])

    def values(self, move: Floats) -> Floats:
        """Return the terms, (4, researchers)."""
        if not move.any():
            return self.centre.values
        return self.centre.values + np.tensordot(move, self._first, 1)

    def slopes(self, move: Floats) -> Floats:
        """Return the terms' derivatives by the ratio and the persistence, (2, 4, researchers)."""
        if not move.any():
            return self._first
        return self._first + np.tensordot(move, self._second, 1)

    def by_slopes(self, move: Floats, pulls: Floats) -> Floats:
        """Return luck times the gradient (x,) by the slopes. `pulls` are luck times `by_mean`."""
        total = self.centre.by_slopes(pulls)
        changes = [
            move[way] / self._steps[way] * (self._ahead[way].by_slopes(pulls) - total)
            for way in np.flatnonzero(move)
        ]
        return total + sum(changes)

    @cached_property
    def _ahead(self) -> list[_Terms]:
        return [self.centre.moved(*step) for step in np.diag(self._steps)]

    @cached_property
    def _sides(self) -> tuple[Floats, Floats]:
        """The terms a step ahead and a step behind, each as (2, 4, researchers)."""
        behind = [self.centre.moved(*step).values for step in -np.diag(self._steps)]
        return np.array([terms.values for terms in self._ahead]), np.array(behind)

    @cached_property
    def _first(self) -> Floats:
        ahead, behind = self._sides
        return (ahead - behind) / (2 * self._steps[:, None, None])

    @cached_property
    def _second(self) -> Floats:
        centre = self.centre
        steps = self._steps
        bends = np.add(*self._sides) - 2 * centre.values
        across = centre.moved(*steps).values + centre.moved(*-steps).values - 2 * centre.values
        mixed = (across - bends.sum(axis=0)) / 2
        second = np.array([[bends[0], mixed], [mixed, bends[1]]])
        return second / np.outer(steps, steps)[:, :, None, None]


@dataclass(frozen=True, eq=False)
class DriftObservation:
    """The `Observation` of drifting careers, at or very near the centre of its expansion."""

    parameters: Floats
    expansion: _Expansion

    @cached_property
    def evidence(self) -> Evidence:
        """The evidence on the lasting Q."""
        log_determinants, squares, means, errors = self.expansion.values(self._move)
        if not (errors > 0).all():  # by rounding, where the persistence is all but 1
            raise np.linalg.LinAlgError
        squares = squares + self._even_squares
        deviances = self._n_papers * np.log(2 * np.pi * self._luck) + squares / self._luck
        deviances += log_determinants + np.log(errors)
        return Evidence((self._n_papers > 0) / (self._luck * errors), means, -deviances / 2)

    def slope_information(self) -> tuple[Floats, Floats]:
        """Return the weighed means of the covariates, and their weighed scatter."""
        weighing = self.expansion.centre.weighing
        return weighing.means[:, 1:], weighing.scatter()[1:, 1:] / self._luck

    def gradient(self, by_mean: Floats, by_variance: Floats) -> Floats:
        """Return the gradient by the three variance parameters and by the slopes."""
        by_slopes = self.expansion.by_slopes(self._move, self._luck * by_mean) / self._luck
        by_variances = self._by_variances(by_mean, by_variance, self._even_squares)
        return np.append(by_variances.sum(axis=0), by_slopes)

    def researcher_gradients(self, by_mean: Floats, by_variance: Floats) -> Floats:
        """Return each researcher's part of that gradient."""
        centre = self.expansion.centre
        pulls = self._luck * by_mean
        by_slopes = centre.weighing.slope_gradients(centre.weighed, pulls) / self._luck
        squares = centre.weighed.residuals.dated_squares
        return np.hstack([self._by_variances(by_mean, by_variance, squares), by_slopes])

    def nearby(self, parameters: Floats, prior: Normal) -> "DriftObservation":
        """Return the observation a tiny step away, by the same expansion unless a slope has moved."""
        if np.array_equal(parameters[_N_VARIANCES:], self.parameters[_N_VARIANCES:]):
            return replace(self, parameters=parameters)
        return _observe(self.expansion.centre.weighing.papers, parameters, prior)

    def onset_of_drift(
        self, by_mean: Floats, by_variance: Floats, persistences: Floats
    ) -> tuple[Floats, Floats]:
        """Return what a little drift of each persistence does, where there is none so far.

        The results are each researcher's gradients by its variance, (persistences, researchers), and
        the part of them that more luck or a larger variance of Q could not take over.
        """
        centre = self.expansion.centre
        steps = persistences - centre.weighing.persistence
        changes = [centre.moved(_A_LITTLE_DRIFT, step).values - centre.values for step in steps]
        gradients = self._chained(np.array(changes), by_mean, by_variance)
        gradients /= _A_LITTLE_DRIFT * self._luck
        by_luck = self._by_luck(by_variance, centre.weighed.residuals.dated_squares)
        others = np.column_stack([by_luck, by_variance])
        return gradients, gradients - (others @ np.linalg.lstsq(others, gradients.T)[0]).T

    def mean_correlation(self, persistence: float) -> float:
        """Return that of two papers' drift. To a constant Q, this share of drift looks like Q."""
        return float(self.expansion.centre.weighing.correlation(persistence))

    def _by_variances(
        self, by_mean: Floats, by_variance: Floats, squares: Floats | float
    ) -> Floats:
        """Return the gradients (researchers, 3) by luck, the variance of drift and its persistence."""
        luck, variance = self.parameters[:2]
        slopes = self.expansion.slopes(self._move)
        by_ratio, by_persistence = self._chained(slopes, by_mean, by_variance)
        by_luck = self._by_luck(by_variance, squares) - by_ratio * variance / luck**2
        return np.column_stack([by_luck, by_ratio / luck, by_persistence])

    def _by_luck(self, by_variance: Floats, dated_squares: Floats | float) -> Floats:
        """Return the gradients by luck if the ratio stays as it is."""
        _, added_squares, _, errors = self.expansion.values(self._move)
        squares = dated_squares + added_squares
        n_deviations = np.maximum(self._n_papers - 1, 0)
        return (squares / self._luck - n_deviations) / (2 * self._luck) + errors * by_variance

    def _chained(self, changes: Floats, by_mean: Floats, by_variance: Floats) -> Floats:
        """Turn changes of the terms, (n, 4, researchers), into those of the log-likelihoods."""
        log_determinants, squares, means, errors = changes.transpose(1, 0, 2)
        within = -(log_determinants + squares / self._luck) / 2
        return within - by_mean * means + self._luck * by_variance * errors

    @property
    def _even_squares(self) -> float:
        """Equal shares of the dated squares, which do for all that is summed over researchers."""
        residuals = self.expansion.centre.weighed.residuals
        return residuals.dated_total / len(residuals.dated_means)

    @property
    def _luck(self) -> float:
        return self.parameters[0]

    @property
    def _move(self) -> Floats:
        luck, variance, persistence = self.parameters[:_N_VARIANCES]
        return np.array([variance / luck, persistence]) - self.expansion.place

    @property
    def _n_papers(self) -> Floats:
        papers = self.expansion.centre.weighing.papers
        return papers.dated.counts + papers.undated.counts
