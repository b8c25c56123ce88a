"""The Gaussian log-likelihood of RAM models on patterns, by the parameters that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qsem.arrays import Floats, Ints
from qsem.engine.between import kernel
from qsem.engine.between.kernel import Blocks, all_blocks, constant_loglik, costs, split
from qsem.engine.between.patterns import Patterns
from qsem.engine.ram import Moments, Ram, implied


@dataclass(frozen=True)
class Point:
    """A log-likelihood at some parameters, which are those of standardized variables."""

    parameters: Floats
    loglik: float
    workings: Any  # what the objective has worked out on the way, and uses again


@dataclass(frozen=True)
class Derivatives:
    """The first and second derivatives of a log-likelihood."""

    gradient: Floats
    expected: Floats  # the Fisher information
    observed: Floats  # minus the Hessian

    @classmethod
    def of_observed(cls, gradient: Floats, observed: Floats) -> "Derivatives":
        """Let the observed information, made positive, stand for the expected one."""
        values, vectors = np.linalg.eigh(observed)
        return cls(gradient, vectors * np.abs(values) @ vectors.T, observed)


class Differentiable(ABC):
    """A function that the optimizer can maximise."""

    @abstractmethod
    def at(self, parameters: Floats) -> Point:
        """Return its value. Raise LinAlgError where the model implies no distribution."""

    @abstractmethod
    def derivatives(self, point: Point) -> Derivatives:
        """Return its derivatives at a point that `at` gave."""

    def for_search(self, known: tuple[Floats, Derivatives] | None = None) -> "Differentiable":
        """Return the same function for one search, in which its informations may be rough.

        They may start from those that are `known` at a point nearby.
        """
        return self


@dataclass(frozen=True)
class Group:
    """Researchers who follow one RAM model. All groups have the same vector of parameters."""

    ram: Ram
    patterns: Patterns


class Batch:
    """Some blocks, and how the variables of a RAM model make up their slots.

    The sources of the slots are the between-level variables that any slot holds, and then the
    within-level variable of each slot that is a mean over papers.
    """

    def __init__(self, ram: Ram, blocks: Blocks) -> None:
        self.ram = ram
        self.blocks = blocks
        slots = blocks.slots
        # (slots, variables): which variable of each level a slot holds.
        self.between = _selection(ram.between[slots.slot_variable], ram.n_variables)
        self.within = _selection(ram.within[slots.slot_variable], ram.n_variables)
        self.either = self.between + self.within
        self._applies = slots.applies

        shared = np.flatnonzero(self.between.any(axis=0))
        paper_slots = np.flatnonzero(self.within.any(axis=1))
        self._sources = np.append(shared, ram.within[slots.slot_variable[paper_slots]])
        # Sources covary only between researchers, or within the papers of one work set.
        source_set = np.append(np.full(len(shared), -1), slots.slot_set[paper_slots])
        self._can_covary = source_set[:, None] == source_set
        between_mixing = np.sqrt(blocks.between_weight)[:, None, None] * self.between[:, shared]
        within_mixing = (
            np.sqrt(blocks.within_weight)[:, :, None] * np.eye(len(self.within))[:, paper_slots]
        )
        self.mixing = np.concatenate(
            [between_mixing, within_mixing], axis=2
        )  # (blocks, slots, sources)

        # The pairs of a slot and a regressor whose coefficient can differ from 0.
        rows, columns = np.nonzero(self.coefficients(ram.possible_coefficients.astype(float)))
        self.entries = (rows, columns)

    @property
    def multiplications(self) -> float:
        """Roughly how many multiplications the two informations take."""
        n_blocks, _, size = self.mixing.shape
        n_directions = len(self.ram.covariance_parameters)
        sandwich_cost = min(costs(n_blocks, n_directions, size, size, size))
        return 2 * (sandwich_cost + n_directions**2 * size**2)

    def evaluate(self, moments: Moments) -> kernel.Evaluation:
        """Return the blocks' log-likelihood under these moments."""
        source_covariances = self.source_covariances(moments.covariance)
        covariances = self.mixing @ source_covariances @ self.mixing.transpose(0, 2, 1)
        return kernel.evaluate(self.blocks, covariances, self.coefficients(moments.coefficients))

    def source_covariances(self, covariances: Floats) -> Floats:
        """Turn (..., variables, variables) into (..., sources, sources)."""
        source_covariances = covariances.take(self._sources, axis=-2).take(self._sources, axis=-1)
        return source_covariances * self._can_covary

    def covariance_gradients(
        self, by_covariances: Floats, blocks: Ints, jacobian: Floats
    ) -> Floats:
        """Carry gradients (blocks, slots, slots) over to the n of (n, variables, variables)."""
        mixing = self.mixing[blocks]
        by_sources = mixing.transpose(0, 2, 1) @ by_covariances @ mixing
        return np.tensordot(by_sources, self.source_covariances(jacobian), ([1, 2], [1, 2]))

    def coefficients(self, coefficients: Floats) -> Floats:
        """Turn (variables, the RAM's regressors) into (slots, the blocks' regressors)."""
        by_slot = self.either @ coefficients
        return by_slot[:, self.blocks.slots.regressor_source] * self._applies

    def coefficient_jacobian(self, moments: Moments) -> Floats:
        """Return the derivatives of the coefficients, as (entries, parameters)."""
        slots, regressors = self.entries
        sources = self.blocks.slots.regressor_source[regressors]
        return moments.coefficient_jacobian(self.either[slots], sources)

    def by_moments(self, by_slots: kernel.MomentDerivatives) -> tuple[Floats, Floats]:
        """Return the gradient by the covariances and by the coefficients of the RAM's variables."""
        sources = _selection(self._sources, self.ram.n_variables)
        by_covariance = sources.T @ (by_slots.by_covariance * self._can_covary) @ sources
        by_regressor = self.either.T @ (by_slots.by_coefficient * self._applies)
        by_coefficient = np.zeros((self.ram.n_variables, self.ram.n_regressors))
        np.add.at(by_coefficient.T, self.blocks.slots.regressor_source, by_regressor.T)
        return by_covariance, by_coefficient


def batches_of(ram: Ram, blocks: Blocks) -> list[Batch]:
    """Split the blocks into batches that fit in the processor's cache, in their order."""
    return [Batch(ram, run) for run in split(blocks)]


class Likelihood(Differentiable):
    """The sum of the groups' log-likelihoods, with its exact derivatives."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.rams = [group.ram for group in groups]
        self._constant = sum(constant_loglik(group.patterns) for group in groups)
        # A group is worked out by its own parameters alone, which are few among many groups'.
        self._batches = [
            batches_of(group.ram.narrowed, all_blocks(group.patterns)) for group in groups
        ]

    @property
    def multiplications(self) -> float:
        """Roughly how many multiplications one step of the optimizer takes."""
        return sum(batch.multiplications for batches in self._batches for batch in batches)

    def at(self, parameters: Floats) -> Point:
        """Return the log-likelihood. Raise LinAlgError where the model implies no distribution."""
        loglik = self._constant
        workings = []
        for ram, batches in zip(self.rams, self._batches, strict=True):
            moments = implied(ram.narrowed, parameters[ram.parameters])
            evaluations = [batch.evaluate(moments) for batch in batches]
            loglik += sum(evaluation.loglik for evaluation in evaluations)
            workings.append((moments, evaluations))
        return Point(parameters, loglik, workings)

    def derivatives(self, point: Point) -> Derivatives:
        """Return the derivatives at a point that `at` gave."""
        total = _zero_derivatives(len(point.parameters))
        for ram, batches, workings in zip(self.rams, self._batches, point.workings, strict=True):
            part = _group_derivatives(batches, *workings)
            corner = np.ix_(ram.parameters, ram.parameters)
            total.gradient[ram.parameters] += part.gradient
            total.expected[corner] += part.expected
            total.observed[corner] += part.observed
        return total


def _zero_derivatives(size: int) -> Derivatives:
    return Derivatives(np.zeros(size), np.zeros((size, size)), np.zeros((size, size)))


def _group_derivatives(
    batches: list[Batch], moments: Moments, evaluations: list[kernel.Evaluation]
) -> Derivatives:
    """Return one group's derivatives, by the chain rule through its moments."""
    total = _zero_derivatives(moments.ram.weights.shape[1])
    gradient = total.gradient
    expected = total.expected
    observed = total.observed
    moving = moments.ram.covariance_parameters
    corner = np.ix_(moving, moving)
    has_free_paths = len(moments.ram.free_paths) > 0
    covariance_jacobian = moments.covariance_jacobian()
    by_covariance = np.zeros_like(moments.covariance)
    by_coefficient = np.zeros_like(moments.coefficients)

    for batch, evaluation in zip(batches, evaluations, strict=True):
        directions = batch.source_covariances(covariance_jacobian)
        by_slots = kernel.differentiate(
            batch.blocks, evaluation, batch.mixing, directions, batch.entries
        )
        jacobian = batch.coefficient_jacobian(moments)

        gradient += by_slots.by_coefficient[batch.entries] @ jacobian
        gradient[moving] += np.einsum("kab,ab->k", directions, by_slots.by_covariance)

        mean_information = jacobian.T @ by_slots.coefficient_information @ jacobian
        expected += mean_information
        observed += mean_information
        expected[corner] += by_slots.covariance_expected
        observed[corner] += by_slots.covariance_observed
        crossed = by_slots.cross_observed @ jacobian
        observed[moving, :] += crossed
        observed[:, moving] += crossed.T

        if has_free_paths:
            covariance_part, coefficient_part = batch.by_moments(by_slots)
            by_covariance += covariance_part
            by_coefficient += coefficient_part

    # Without free paths the moments are linear in the parameters, and so have no curvature.
    if has_free_paths:
        observed -= moments.curvature(by_covariance, by_coefficient)
    return total


def _selection(variables: Ints, n_variables: int) -> Floats:
    """Return (slots, variables) of 0 and 1. An absent variable gives a row of 0."""
    return (variables[:, None] == np.arange(n_variables)).astype(float)
