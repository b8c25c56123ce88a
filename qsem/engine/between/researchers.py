"""What is known of each researcher, and how further evidence adds to it.

All of it follows from two derivatives of the log-likelihood by the expected values of a researcher's
slots: the first g, and the second H. A variable that has the covariances c with the slots gains c' g
in its mean, and c' H c in its variance. The gradient by the slots' covariance matrix is (g g' + H) / 2.

Where people are in units, g and H are those for units that add nothing. What the units add comes in
through the posterior of their variables u.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qsem.arrays import Floats, Ints
from qsem.engine.between.gaussian import Batch, batches_of
from qsem.engine.between.kernel import between_blocks
from qsem.engine.between.patterns import by_researcher
from qsem.engine.ram import ABSENT, Moments, Ram
from qsem.engine.within.evidence import Evidence, Normal
from qsem.engine.within.papers import Summaries, WorkSet


class SlotGradients(NamedTuple):
    """The derivatives of some function of each researcher by the moments of their slots."""

    by_means: Floats  # (researchers, slots)
    by_covariances: Floats  # (researchers, slots, slots)

    def __sub__(self, other: "SlotGradients") -> "SlotGradients":
        by_means = self.by_means - other.by_means
        return SlotGradients(by_means, self.by_covariances - other.by_covariances)


@dataclass(frozen=True, eq=False)
class Researchers:
    """The rows of a batch under some moments, given the data that have been seen so far."""

    batch: Batch
    moments: Moments  # if the units add nothing
    expected: Floats  # (researchers, slots) from the covariates alone
    first: Floats  # (researchers, slots) g
    second: Floats  # (researchers, slots, slots) H
    evidence_loglik: float = 0.0  # what evidence has added to that of the observed slots
    unit_posterior: tuple[Floats, Floats] | None = None  # (researchers, k) and (researchers, k, k)

    @classmethod
    def of(cls, batch: Batch, moments: Moments) -> "Researchers":
        """Return what the observed slots say."""
        blocks = batch.blocks
        evaluation = batch.evaluate(moments)
        expected = blocks.values - evaluation.residuals
        second = -evaluation.precision.take(blocks.pattern, axis=0)
        return cls(batch, moments, expected, evaluation.whitened, second)

    def posterior(self, variable: int) -> Normal:
        """Return the distribution of a between-level variable, such as Q.

        A variance may be a hair below 0. Differences across the boundary need it as it is.
        """
        blocks = self.batch.blocks
        coefficients = self.moments.coefficients[variable, blocks.slots.regressor_source]
        return self._posterior(variable, blocks.regressors @ coefficients)

    def slot_posterior(self, slot: int) -> Normal:
        """Return the distribution of a slot that nobody has observed."""
        return self._posterior(self._variable_in(slot), self.expected[:, slot])

    def given(self, slot: int, evidence: Evidence) -> "Researchers":
        """Add evidence on such a slot. This is a step of the Kalman filter."""
        prior = self.slot_posterior(slot)
        ratios = 1 + evidence.weights * prior.variance
        precisions = evidence.weights / ratios
        departures = evidence.means - prior.mean
        loglik = evidence.constants - (np.log(ratios) + precisions * departures**2) / 2
        contrasts = self._contrasts(slot)
        return replace(
            self,
            first=self.first + (precisions * departures)[:, None] * contrasts,
            second=self.second - _outer(precisions[:, None] * contrasts, contrasts),
            evidence_loglik=self.evidence_loglik + float(loglik.sum()),
        )

    def slot_jacobians(self, slot: int) -> tuple[Floats, Floats]:
        """Return the Jacobians (researchers, parameters) of such a slot's mean and variance."""
        contrasts = self._contrasts(slot)
        mean_gradients = SlotGradients(contrasts, _outer(contrasts, self.first))
        variance_gradients = SlotGradients(0 * contrasts, _outer(contrasts, contrasts))
        return self.researcher_gradients(mean_gradients), self.researcher_gradients(
            variance_gradients
        )

    @cached_property
    def unit_loadings(self) -> Floats:
        """What each of the units' variables adds to each slot, (slots, k)."""
        return self.batch.between @ self.moments.total[:, self.moments.ram.unit_variables]

    @cached_property
    def unit_pulls(self) -> Floats:
        """The derivatives of g by the units' variables, (researchers, slots, k)."""
        return np.tensordot(self.second, self.unit_loadings, 1)

    @cached_property
    def slot_gradients(self) -> SlotGradients:
        """The gradients of the log-likelihood. With units, they are means over u's posterior."""
        first = self.first
        second = self.second
        if self.unit_posterior is not None:
            means, _ = self.unit_posterior
            first = first + np.einsum("rak,rk->ra", self.unit_pulls, means)
            second = second + _product(self._uncertain_pulls, self.unit_pulls.transpose(0, 2, 1))
        return SlotGradients(first, (_outer(first, first) + second) / 2)

    def gradient(self, by_slots: SlotGradients) -> Floats:
        """Return the sum of the `researcher_gradients`, which takes far less work than they do."""
        batch = self.batch
        blocks = batch.blocks
        by_coefficients = by_slots.by_means.T @ blocks.regressors
        gradient = by_coefficients[batch.entries] @ self._coefficient_jacobian
        patterns = np.arange(len(blocks.counts))
        by_pattern = _sums(blocks.pattern, by_slots.by_covariances, len(patterns))
        moving = self.moments.ram.covariance_parameters
        gradient[moving] += self._covariance_gradients(by_pattern, patterns).sum(axis=0)
        return gradient

    def researcher_gradients(self, by_slots: SlotGradients) -> Floats:
        """Carry these gradients over to the parameters, as (researchers, parameters)."""
        gradients = self.mean_gradients(by_slots.by_means)
        moving = self.moments.ram.covariance_parameters
        pattern = self.batch.blocks.pattern
        gradients[:, moving] += self._covariance_gradients(by_slots.by_covariances, pattern)
        return gradients

    def mean_gradients(self, by_means: Floats) -> Floats:
        """Return the part of those that comes from the slots' means."""
        slots, regressors = self.batch.entries
        by_entries = by_means.take(slots, axis=1) * self.batch.blocks.regressors.take(
            regressors, axis=1
        )
        return by_entries @ self._coefficient_jacobian

    def loading_gradients(self) -> Floats:
        """Return the gradients (researchers, covariance parameters) through the units' loadings."""
        assert self.unit_posterior is not None
        means, _ = self.unit_posterior
        by_loadings = _outer(self.slot_gradients.by_means, means) + self._uncertain_pulls
        jacobian = self.batch.between @ self.moments.total_jacobian(self.moments.ram.unit_variables)
        return np.tensordot(by_loadings, jacobian, ([1, 2], [1, 2]))

    @cached_property
    def _uncertain_pulls(self) -> Floats:
        assert self.unit_posterior is not None
        return _product(self.unit_pulls, self.unit_posterior[1])

    def _posterior(self, variable: int, expected: Floats) -> Normal:
        covariances = self.batch.between @ self.moments.covariance[variable]
        mean = expected + self.first @ covariances
        variance = self.moments.covariance[variable, variable]
        variance = variance + np.tensordot(self.second, np.outer(covariances, covariances), 2)
        if self.unit_posterior is not None:
            unit_means, unit_covariances = self.unit_posterior
            loadings = self.moments.total[variable, self.moments.ram.unit_variables]
            slopes = loadings + covariances @ self.unit_pulls  # of the posterior mean on u
            mean = mean + np.einsum("rk,rk->r", slopes, unit_means)
            variance = variance + np.einsum("rk,rkl,rl->r", slopes, unit_covariances, slopes)
        return Normal(mean, variance)

    def _contrasts(self, slot: int) -> Floats:
        """Return the weights (researchers, slots) of a slot less its regression on what is known."""
        covariances = self.batch.between @ self.moments.covariance[self._variable_in(slot)]
        contrasts = np.tensordot(self.second, covariances, 1)
        contrasts[:, slot] += 1
        return contrasts

    def _variable_in(self, slot: int) -> int:
        return int(self.batch.between[slot].argmax())

    @cached_property
    def _coefficient_jacobian(self) -> Floats:
        return self.batch.coefficient_jacobian(self.moments)

    def _covariance_gradients(self, by_covariances: Floats, patterns: Ints) -> Floats:
        jacobian = self.moments.covariance_jacobian()
        return self.batch.covariance_gradients(by_covariances, patterns, jacobian)


def in_batches(ram: Ram, summaries: Summaries, function: Callable[[Batch], Floats]) -> Floats:
    """Apply a function that gives a row for each researcher, and return the rows in their order."""
    patterns, researchers = by_researcher(summaries)
    rows = np.concatenate([function(batch) for batch in batches_of(ram, between_blocks(patterns))])
    in_order = np.empty_like(rows)
    in_order[researchers] = rows
    return in_order


def one_batch(ram: Ram, summaries: Summaries, unobserved: Sequence[int] = ()) -> Batch:
    """Return all researchers in their order, with a last slot for each `unobserved` variable."""
    gaps = np.full((summaries.n_researchers, len(unobserved)), np.nan)
    summaries = replace(summaries, person_variables=np.hstack([summaries.person_variables, gaps]))
    ram = replace(
        ram,
        between=np.array([*ram.between, *unobserved]),
        within=np.pad(ram.within, (0, len(unobserved)), constant_values=ABSENT),
    )
    patterns, researchers = by_researcher(summaries)
    rows = np.argsort(researchers)
    patterns = replace(patterns, pattern=patterns.pattern[rows], rows=patterns.rows[rows])
    return Batch(ram, between_blocks(patterns))


def prior_of(moments: Moments, summaries: Summaries, variable: int) -> Normal:
    """Return what the person variables alone say of a between-level variable."""
    batch = one_batch(moments.ram, replace(summaries, sets=()))
    mean, variance = Researchers.of(batch, moments).posterior(variable)
    return Normal(mean, np.maximum(variance, 0))


def gaussian_gradients(moments: Moments, summaries: Summaries) -> Floats:
    """Return the gradient of each researcher's normal likelihood, as (researchers, parameters)."""

    def from_slots(batch: Batch) -> Floats:
        researchers = Researchers.of(batch, moments)
        return researchers.researcher_gradients(researchers.slot_gradients)

    gradients = in_batches(moments.ram, summaries, from_slots)
    first_paper_covariate = 1 + summaries.person_covariates.shape[1]
    for works in summaries.sets:
        if works.counts.any():
            gradients += _within_gradients(moments, works, first_paper_covariate)
    return gradients


def _within_gradients(moments: Moments, works: WorkSet, first_paper_covariate: int) -> Floats:
    """Return the part that comes from the papers' deviations from their researcher's means."""
    ram = moments.ram
    variables = ram.within[works.outcomes]
    regressors = first_paper_covariate + works.covariates
    precision = np.linalg.inv(moments.covariance[np.ix_(variables, variables)])
    slopes = moments.coefficients[np.ix_(variables, regressors)]
    squares, crossed = works.papers.residual_products(slopes)

    combinations = np.eye(ram.n_variables)[np.repeat(variables, len(regressors))]
    slope_jacobian = moments.coefficient_jacobian(combinations, np.tile(regressors, len(variables)))
    gradients = (precision @ crossed).reshape(len(crossed), slopes.size) @ slope_jacobian

    freedom = np.maximum(works.counts - 1, 0)[:, None, None]
    by_covariance = 0.5 * (precision @ squares @ precision - freedom * precision)
    directions = moments.covariance_jacobian()[:, variables[:, None], variables]
    gradients[:, ram.covariance_parameters] += np.einsum("iab,kab->ik", by_covariance, directions)
    return gradients


def _outer(left: Floats, right: Floats) -> Floats:
    """Return the outer product of each two rows."""
    return _product(left[:, :, None], right[:, None])


def _product(left: Floats, right: Floats) -> Floats:
    """Return the products of many tiny matrices. In this layout, that is far quicker than `@`."""
    return np.einsum("rab,rbc->rac", np.asfortranarray(left), np.asfortranarray(right))


def _sums(codes: Ints, values: Floats, size: int) -> Floats:
    """Return the sums (size, ...) of these values (rows, ...) by their rows' codes."""
    columns = [np.bincount(codes, column, size) for column in values.reshape(len(codes), -1).T]
    return np.column_stack(columns).astype(float).reshape(size, *values.shape[1:])
