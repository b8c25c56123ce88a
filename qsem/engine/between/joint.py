"""The one objective for all that goes beyond patterns: drift, counts, a probit and units.

Its log-likelihood is that of the normal data, which patterns give, plus what three steps add:

1. Careers that drift or are counts become evidence on their Q.
2. A yes-or-no outcome becomes evidence on the latent variable behind it.
3. The units share out what is then known of their members.

Counts and outcomes are not normal, so their evidence is matched to what all other data say of the
variable. With one such source and no units that is exact. Otherwise the sources are matched in turn
until they agree, which is expectation propagation (Minka, 2001).

The gradient is exact, and so is the Hessian among the parameters of the means. The few other rows of
the Hessian are differences of the gradient.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qsem.arrays import Floats
from qsem.engine.between.gaussian import Batch, Derivatives, Differentiable, Group, Point
from qsem.engine.between.kernel import coefficient_information
from qsem.engine.between.objective import Objective, Posterior, PosteriorVariances
from qsem.engine.between.patterns import patterns_of
from qsem.engine.between.probit import probit_evidence
from qsem.engine.between.researchers import Researchers, gaussian_gradients, one_batch, prior_of
from qsem.engine.between.scaling import Scaled
from qsem.engine.between.units import LinkedUnits, UnitPosterior
from qsem.engine.ram import ABSENT, Ram, implied
from qsem.engine.within.counts import CountModel
from qsem.engine.within.drift_likelihood import drift_observer
from qsem.engine.within.evidence import Evidence, Normal, Observation, Observer
from qsem.engine.within.papers import Summaries

# The slots that evidence bears on.
CAREER = 0  # the papers' mean, if they drift or are counts
OUTCOME = -1  # the variable behind a yes or no

LEAST_INFORMATION = 1e-5  # on a standardized parameter; less is as good as none
_STEP = 1e-6
_LARGEST_SURPRISE = 0.5  # as a share of the change in the gradient that was expected
_MOST_ROUNDS = 100
_AGREEMENT = 1e-6  # of the priors of two successive rounds


class GroupData:
    """One group's researchers, with their data sorted into the normal ones and the others."""

    def __init__(self, ram: Ram, summaries: Summaries, counts: CountModel | None) -> None:
        self.ram = ram
        self.summaries = summaries
        papers = summaries.sets[0].papers

        # This is the one place where the model chooses what lies within a career.
        self.observer: Observer | None = None
        self.not_normal = []  # the slots whose evidence depends on the prior
        if counts is not None:
            self.observer = counts.observer(papers)
            self.not_normal.append(CAREER)
        elif ram.has_drift:
            self.observer = drift_observer(papers)

        self.normal_data = summaries if self.observer is None else summaries.without_papers()
        unobserved = []
        if ram.propensity != ABSENT:
            unobserved.append(ram.propensity)
            self.not_normal.append(OUTCOME)
        self.batch = one_batch(ram.without_units, self.normal_data, unobserved)


class Knowledge:
    """What is known of one group's researchers at one point. It grows as evidence is gathered."""

    def __init__(self, members: GroupData, parameters: Floats, near: "Knowledge | None") -> None:
        """If they are only a tiny step away from those of `near`, its careers are used again."""
        self.members = members
        self._observer = members.observer
        if near is not None and near.observation is not None:
            self._observer = near.observation.nearby
        self.career_parameters = members.ram.values(parameters)[members.ram.career_cells]

        self.before = Researchers.of(members.batch, implied(members.ram.without_units, parameters))
        self.after = self.before
        self.observation: Observation | None = None
        self.priors: dict[int, Normal] = {}
        self.evidence: dict[int, Evidence] = {}
        if members.ram.has_drift:
            self.observe(CAREER, self.before.slot_posterior(CAREER))

    def observe(self, slot: int, prior: Normal) -> None:
        """Find the evidence on one slot anew, given this prior."""
        self.priors[slot] = prior
        if slot == OUTCOME:
            assert self.members.summaries.outcomes_yes is not None
            self.evidence[slot] = probit_evidence(self.members.summaries.outcomes_yes, prior)
        else:
            assert self._observer is not None
            self.observation = self._observer(self.career_parameters, prior)
            self.evidence[slot] = self.observation.evidence

    def add_evidence(self) -> None:
        """Add all evidence to the normal data."""
        self.after = self.before
        for slot, evidence in self.evidence.items():
            self.after = self.after.given(slot, evidence)

    def prior(self, slot: int) -> Normal:
        """Return what all data say of a slot, but for the evidence on it."""
        posterior = self.after.slot_posterior(slot)
        return self.evidence[slot].removed_from(posterior) if slot in self.evidence else posterior

    @property
    def by_career(self) -> tuple[Floats, Floats]:
        """The derivatives of the log-likelihood by the mean and by the variance of each one's Q."""
        by_means, by_covariances = self.after.slot_gradients
        return by_means[:, CAREER], by_covariances[:, CAREER, CAREER]

    def gradient(self) -> Floats:
        """Return what evidence and units add to the gradient, but for that by Psi."""
        ram = self.members.ram
        gradient = self.after.gradient(self.after.slot_gradients - self.before.slot_gradients)
        if self.observation is not None:
            gradient += self.observation.gradient(*self.by_career) @ ram.weights[ram.career_cells]
        if ram.has_units:
            moving = ram.without_units.covariance_parameters
            gradient[moving] += self.after.loading_gradients().sum(axis=0)
        return gradient

    def researcher_gradients(self) -> Floats:
        """Return each researcher's part of that."""
        ram = self.members.ram
        added = self.after.slot_gradients - self.before.slot_gradients
        gradients = self.after.researcher_gradients(added)
        if self.observation is not None:
            by_careers = self.observation.researcher_gradients(*self.by_career)
            gradients += by_careers @ ram.weights[ram.career_cells]
        if ram.has_units:
            gradients[:, ram.without_units.covariance_parameters] += self.after.loading_gradients()
        return gradients

    def mean_information(self) -> tuple[Floats, Researchers]:
        """Return what evidence adds to the information on the means, if the units add nothing.

        Return too the researchers, with the covariates that their careers' evidence has.
        """
        ram = self.members.ram
        batch = self.members.batch
        regressors = batch.blocks.regressors.copy()
        information = np.zeros((ram.weights.shape[1],) * 2)
        is_of_papers = batch.blocks.slots.regressor_set == 0
        if self.observation is not None and is_of_papers.any():
            covariates, scatter = self.observation.slope_information()
            regressors[:, is_of_papers] += covariates
            slopes = ram.weights[ram.career_cells[-len(scatter) :]]
            information += slopes.T @ scatter @ slopes

        blocks = replace(batch.blocks, regressors=regressors)
        one_each = replace(blocks, pattern=np.arange(len(regressors)))
        added = coefficient_information(
            one_each, self.before.second - self.after.second, batch.entries
        )
        jacobian = batch.coefficient_jacobian(self.after.moments)
        information += jacobian.T @ added @ jacobian
        return information, replace(self.after, batch=Batch(batch.ram, blocks))


@dataclass(frozen=True, eq=False)
class _LinkedGroups:
    """Some groups that are independent of all others. Units link all groups."""

    groups: list[GroupData]
    units: LinkedUnits | None

    @property
    def is_exact_at_once(self) -> bool:
        """Whether no evidence depends on other evidence that is not normal."""
        return self.units is None and len(self.groups[0].not_normal) == 1


class _LinkedGroupsAt:
    """What the three steps add to the log-likelihood of some linked groups, at one point."""

    def __init__(
        self, linked: _LinkedGroups, parameters: Floats, near: "_LinkedGroupsAt | None" = None
    ) -> None:
        self._linked = linked
        self._parameters = parameters
        self._ram = linked.groups[0].ram  # all groups have the same covariances of units
        nears = near.groups if near else [None] * len(linked.groups)
        self.groups: list[Knowledge] = [
            Knowledge(members, parameters, its_near)
            for members, its_near in zip(linked.groups, nears, strict=True)
        ]
        if near and not linked.is_exact_at_once:
            for group, its_near in zip(self.groups, near.groups, strict=True):
                group.evidence = its_near.evidence | group.evidence
        self.units: UnitPosterior | None = None
        self.n_rounds: int = self._match_evidence(near.n_rounds if near else None)

    @property
    def loglik(self) -> float:
        """What is added to the log-likelihood."""
        loglik = sum(group.after.evidence_loglik for group in self.groups)
        return loglik + self.units.loglik if self.units else loglik

    @cached_property
    def gradient(self) -> Floats:
        """What is added to the gradient."""
        gradient = np.sum([group.gradient() for group in self.groups], axis=0)
        if self.units:
            by_psi = self.units.psi_gradients().sum(axis=0)
            gradient += np.tensordot(by_psi, self._ram.unit_covariance_jacobian, 2)
        return gradient

    @cached_property
    def researcher_gradients(self) -> list[Floats]:
        """Each researcher's part of that, by group."""
        gradients = [group.researcher_gradients() for group in self.groups]
        if not self.units:
            return gradients
        by_psi = np.tensordot(self.units.psi_gradients(), self._ram.unit_covariance_jacobian, 2)
        return list(map(np.add, gradients, self._by_group(by_psi)))

    def observed_information(self) -> Floats:
        """Return what is added to minus the Hessian."""
        parts = [group.mean_information() for group in self.groups]
        information = np.sum([matrix for matrix, _ in parts], axis=0)
        if self.units:
            score_jacobians = [
                np.stack([people.mean_gradients(pulls.T) for pulls in people.unit_pulls.T], axis=1)
                for _, people in parts
            ]
            information -= self.units.absorbed_information(np.concatenate(score_jacobians))

        # Both ends of a difference must come from the same approximations.
        here = _LinkedGroupsAt(self._linked, self._parameters, near=self).gradient
        rams = [group.ram for group in self._linked.groups]
        curved = np.unique(np.concatenate([ram.covariance_parameters for ram in rams]))
        rows = []
        for parameter in curved:
            moved = self._parameters.copy()
            moved[parameter] += _STEP
            rows.append((here - _LinkedGroupsAt(self._linked, moved, near=self).gradient) / _STEP)
        information[curved] = rows
        information[:, curved] = np.transpose(rows)
        return (information + information.T) / 2

    def _match_evidence(self, n_rounds: int | None) -> int:
        """Match the evidence that is not normal to its priors, for so many rounds or until it holds.

        Return the number of rounds.
        """
        if self._linked.is_exact_at_once:
            n_rounds = 1
        wanted = [(group, slot) for group in self.groups for slot in group.members.not_normal]
        for count in range(_MOST_ROUNDS):
            self._add_up()
            if count == n_rounds:
                return count
            priors = [group.prior(slot) for group, slot in wanted]
            used = [group.priors.get(slot) for group, slot in wanted]
            if n_rounds is None and all(map(_agree, priors, used)):
                return count
            for (group, slot), prior in zip(wanted, priors, strict=True):
                group.observe(slot, prior)
        raise np.linalg.LinAlgError

    def _add_up(self) -> None:
        """Add the present evidence to each researcher's normal data, and let the units share it."""
        for group in self.groups:
            group.add_evidence()
        if self._linked.units is None:
            return
        everyone = [group.after for group in self.groups]
        scores = [people.first @ people.unit_loadings for people in everyone]
        informations = [
            -np.tensordot(people.unit_pulls, people.unit_loadings, (1, 0)) for people in everyone
        ]
        psi = self._ram.unit_covariance_jacobian @ self._parameters
        self.units = UnitPosterior(
            self._linked.units, psi, np.concatenate(scores), np.concatenate(informations)
        )
        means = self._by_group(self.units.means)
        covariances = self._by_group(self.units.covariances)
        for group, mean, covariance in zip(self.groups, means, covariances, strict=True):
            group.after = replace(group.after, unit_posterior=(mean, covariance))

    def _by_group(self, rows: Floats) -> list[Floats]:
        sizes = [members.summaries.n_researchers for members in self._linked.groups]
        return np.split(rows, np.cumsum(sizes)[:-1])


def _agree(prior: Normal, earlier: Normal | None) -> bool:
    return earlier is not None and np.allclose(prior, earlier, rtol=_AGREEMENT, atol=_AGREEMENT)


class JointObjective(Objective):
    """It holds all researchers. The summaries that its methods are given are those it was made from."""

    def __init__(
        self,
        scaled: Scaled,
        summaries: Sequence[Summaries],
        counts: CountModel | None = None,
        on_step: Callable[[], object] = lambda: None,
    ) -> None:
        pairs = zip(scaled.rams_in_data_units, summaries, strict=True)
        groups = [GroupData(ram, members, counts) for ram, members in pairs]
        normal = [Group(one.ram.without_units, patterns_of(one.normal_data)) for one in groups]
        super().__init__(scaled, normal)
        self.loglik_shift = 0.0
        self.counts = counts
        self._groups = groups
        self._on_step = on_step

        self._all_linked = [_LinkedGroups([group], None) for group in groups]
        if groups[0].ram.has_units:
            from scipy.sparse import vstack

            shares = [one.unit_shares for one in summaries if one.unit_shares is not None]
            units = LinkedUnits(vstack(shares))
            self._all_linked = [_LinkedGroups(groups, units)]

    def at(self, parameters: Floats) -> Point:
        """Return the log-likelihood. Raise LinAlgError where the model implies no distribution."""
        self._on_step()
        normal = super().at(parameters)
        all_linked = [_LinkedGroupsAt(linked, parameters) for linked in self._all_linked]
        loglik = normal.loglik + sum(linked.loglik for linked in all_linked)
        if not np.isfinite(loglik):
            raise np.linalg.LinAlgError
        return Point(parameters, loglik, (normal, all_linked))

    def derivatives(self, point: Point) -> Derivatives:
        """Return the derivatives. The information costs several times as much as the gradient."""
        normal, all_linked = point.workings
        observed = super().derivatives(normal).observed
        observed += sum(one.observed_information() for one in all_linked)
        # Without any drift, nothing else bears on its persistence.
        ram = self._groups[0].ram
        observed += 2 * LEAST_INFORMATION * np.diag(ram.moves(ram.drift))
        return Derivatives.of_observed(self.gradient(point), observed)

    def gradient(self, point: Point) -> Floats:
        """Return the gradient alone."""
        normal, all_linked = point.workings
        return super().derivatives(normal).gradient + sum(one.gradient for one in all_linked)

    def for_search(self, known: tuple[Floats, Derivatives] | None = None) -> Differentiable:
        """Only drift and units have so many variances that their information is worth keeping.

        With counts a step costs far more than the information, and exact information saves steps.
        """
        members = self._groups[0]
        has_many_variances = members.ram.has_drift or members.ram.has_units
        has_counts = CAREER in members.not_normal
        return _QuasiNewton(self, known) if has_many_variances and not has_counts else self

    def identifying_information(self, point: Point) -> Floats:
        """Return the normal data's information, plus the products of what the researchers add.

        The observed information has the noise of differences, which would hide a flat direction.
        """
        normal, all_linked = point.workings
        parts = [part for linked in all_linked for part in linked.researcher_gradients]
        return super().derivatives(normal).expected + sum(part.T @ part for part in parts)

    def path_information(self, point: Point) -> Floats:
        """Return an information that is singular if the predictors of a variable determine each other.

        They can come to do so on the boundary. All variances and covariances are taken as known.
        """
        is_path = np.zeros(len(point.parameters), dtype=bool)
        information = self.identifying_information(point)
        for number, group in enumerate(self._groups):
            is_path |= group.ram.moves(np.append(group.ram.paths, group.ram.coefficients))
            information += self.knowledge(point, number).mean_information()[0]
        return np.where(np.outer(is_path, is_path), information, np.eye(len(is_path)))

    def researcher_gradients(self, point: Point, group: int, summaries: Summaries) -> Floats:
        """Return each researcher's part of the gradient, as (researchers, parameters)."""
        _, all_linked = point.workings
        added = [part for linked in all_linked for part in linked.researcher_gradients]
        normal_data = self._groups[group].normal_data
        return gaussian_gradients(self.moments(point, group), normal_data) + added[group]

    def posterior(self, point: Point, group: int, summaries: Summaries, variable: int) -> Posterior:
        """Return a variable's posterior. Units and an outcome leave the papers' share as it is."""
        known = self.knowledge(point, group)
        with_papers = known.before
        if CAREER in known.evidence:
            with_papers = with_papers.given(CAREER, known.evidence[CAREER])
        after_papers = with_papers.posterior(variable).variance
        before_papers = prior_of(with_papers.moments, summaries, variable).variance
        mean, variance = known.after.posterior(variable)
        factors = variance / np.where(after_papers > 0, after_papers, np.inf)
        return self._without_rounding(group, variable, mean, variance, before_papers * factors)

    def posterior_variances(self, point: Point, group: int, variable: int) -> PosteriorVariances:
        """Each researcher has a variance of their own."""
        summaries = self._groups[group].summaries
        _, variance, without_papers = self.posterior(point, group, summaries, variable)
        n_papers = np.column_stack([works.counts for works in summaries.sets])
        return PosteriorVariances(
            np.ones(len(n_papers), np.intp), n_papers, variance, without_papers
        )

    def paper_errors(self, point: Point, group: int, summaries: Summaries, outcome: int) -> Floats:
        """A count has the noise of counting, besides luck."""
        if CAREER not in self._groups[group].not_normal:
            return super().paper_errors(point, group, summaries, outcome)
        return self.mean_errors(point, group, summaries, outcome) * np.maximum(
            summaries.paper_counts(outcome), 1
        )

    def mean_errors(self, point: Point, group: int, summaries: Summaries, outcome: int) -> Floats:
        """Return the error variances of the normal means that would say as much as the papers."""
        evidence = self.knowledge(point, group).evidence
        if CAREER not in evidence:
            return super().mean_errors(point, group, summaries, outcome)
        with np.errstate(divide="ignore"):
            return 1 / evidence[CAREER].weights

    def part_of_units(self, group: int) -> float:
        shares = self._groups[group].summaries.unit_shares
        return 1.0 if shares is None else float(shares.data @ shares.data / shares.shape[0])

    def units_at(self, point: Point) -> UnitPosterior:
        """Return what is known of the units at this point."""
        _, (linked,) = point.workings
        return linked.units

    def knowledge(self, point: Point, group: int) -> Knowledge:
        """Return what is known of one group's researchers at this point."""
        _, all_linked = point.workings
        return [known for linked in all_linked for known in linked.groups][group]


class _QuasiNewton(Differentiable):
    """A joint objective that keeps its information for as long as that foretells the gradient."""

    def __init__(self, objective: JointObjective, known: tuple[Floats, Derivatives] | None) -> None:
        self._objective = objective
        self._last = known

    def at(self, parameters: Floats) -> Point:
        return self._objective.at(parameters)

    def derivatives(self, point: Point) -> Derivatives:
        derivatives = self._updated(point) or self._objective.derivatives(point)
        self._last = (point.parameters, derivatives)
        return derivatives

    def _updated(self, point: Point) -> Derivatives | None:
        """Correct the last information by what the step to here has shown, unless that is much."""
        if self._last is None:
            return None
        last_parameters, last = self._last
        step = point.parameters - last_parameters
        if not step.any():
            return last
        gradient = self._objective.gradient(point)
        surprise = last.gradient - gradient - last.observed @ step
        pull = last.expected @ step
        length = step @ pull
        squared_surprise = surprise @ np.linalg.lstsq(last.expected, surprise)[0]
        if not squared_surprise < _LARGEST_SURPRISE**2 * length:
            return None
        # This is the smallest symmetric change that foretells the gradient here (Powell, 1970).
        half = np.outer(surprise - pull * (surprise @ step) / (2 * length), pull) / length
        return Derivatives.of_observed(gradient, last.observed + half + half.T)
