"""The ranking's model, with the posterior of its parameters. It scores members and newcomers alike."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qsem.model.families import check_counts
from qsem.ranking.adjustments import NOT_FOUND, Adjustments, columns_of_kind
from qsem.ranking.effects import YEAR
from qsem.ranking.evidence import AdjustedPapers, CareerSummaries, Observed, Parameters, settled
from qsem.ranking.grid import Grid
from qsem.ranking.likelihoods import Counts, Family, Guesses
from qsem.ranking.papers import CountedPapers
from qsem.ranking.posterior import JointPosterior
from qsem.ranking.table import Basis, Context, Outlook, Ranking, checked_top, ranking_of
from qsem.ranking.unseen import Unseen, doubt_about_categories, extended_grid, unseen_effects
from qsem.threads import one_thread

_MOST_ROUNDS = 30
_SHORTEST_STEP = 0.01


@dataclass(frozen=True)
class Population:
    """The researchers whom a model was fitted to."""

    description: str
    n_researchers: int  # with a paper that has a count
    last_year: int | None
    is_simulated: bool
    window: str | None
    database: str | None


@dataclass(frozen=True, eq=False)
class RankingModel:
    """It converts each paper to the average one, and knows nothing else of a person."""

    population: Population
    family: Family
    adjustments: Adjustments
    grid: Grid

    @property
    def adjusted_for(self) -> list[str]:
        """The names of the columns that are adjusted for."""
        return self.adjustments.titles

    @property
    def is_of_counts(self) -> bool:
        """Whether Q is the logarithm of a rate, as under a count family."""
        return isinstance(self.family, Counts)

    @property
    def parameters(self) -> Parameters:
        """The posterior means of the parameters."""
        grid = self.grid
        luck, ratio = grid.weights @ np.column_stack([grid.luck, grid.ratios])
        return Parameters(self.family, grid.mean_coefficients, luck, ratio)

    def observed(self, papers: CountedPapers) -> Observed:
        """Return the normal observations that these papers are, near their authors' likeliest Q."""
        if self.is_of_counts:
            check_counts(papers.careers, self.family.kind)
        adjusted = AdjustedPapers(papers, self.adjustments, papers.shares)
        return settled(adjusted, self.parameters, self._better_guesses)

    @one_thread()
    def posterior(self, observed: Observed) -> JointPosterior:
        """Return the joint posterior of the Q of these papers' researchers."""
        teams = observed.papers.counted.teams
        sharing = None if teams is None else teams.sharing(observed.weights)
        return JointPosterior(self.grid, self._doubted_summaries(observed, False), sharing)

    @one_thread()
    def rank(self, papers: CountedPapers, top: int | None, context: Context) -> Ranking:
        """Rank all researchers of these papers among themselves."""
        top = checked_top(top, papers.n_researchers)
        model = self._with_effects_of(papers) if context.reference else self
        observed = model.observed(papers)
        posterior = model.posterior(observed)
        basis = ModelBasis(
            fitted_model=self,
            model=model,
            observed=observed,
            careers=papers.careers,
            posterior=posterior,
            outlook=model._outlook(papers, posterior),
            top=top,
            adjusted_for=tuple(name for name in model.adjusted_for if name not in context.lacking),
            left_out=model._left_out(papers, context),
            context=context,
            population_size=self.population.n_researchers,
            is_simulated=self.population.is_simulated or papers.careers.is_simulated,
        )
        return ranking_of(basis)

    def unseen(self, papers: CountedPapers) -> list[Unseen]:
        """Return the further effects that these newcomers' papers need."""
        return unseen_effects(self.adjustments, self.grid, self.population.last_year, papers)

    def _with_effects_of(self, papers: CountedPapers) -> Self:
        """Return the model with the effects that it has not seen, as these papers show them."""
        unseen = self.unseen(papers)
        if not unseen:
            return self
        effects = (*self.adjustments.effects, *(one.effects for one in unseen))
        new = (0, sum(one.effects.size for one in unseen))
        grid = replace(
            self.grid,
            coefficients=np.pad(self.grid.coefficients, [(0, 0), new]),
            roots=np.pad(self.grid.roots, [(0, 0), (0, 0), new]),
        )
        model = replace(self, adjustments=replace(self.adjustments, effects=effects), grid=grid)
        for _ in range(_MOST_ROUNDS):
            by_node = model._doubted_summaries(model.observed(papers), True)
            grid = extended_grid(self.grid, by_node, unseen, papers)
            step = grid.mean_coefficients - model.grid.mean_coefficients
            model = replace(model, grid=grid)
            if np.abs(step).max() < _SHORTEST_STEP:
                break
        return model

    def _left_out(self, papers: CountedPapers, context: Context) -> dict[str, str]:
        """Return what these papers are not adjusted for, and why."""
        left_out = dict(self.adjustments.left_out)
        if not context.reference:
            return left_out
        titles = {one.title for one in self.adjustments.effects}
        for kind in self.adjustments.open_kinds:
            if titles & set([YEAR] if kind == YEAR else columns_of_kind(papers, kind)):
                left_out.pop(kind, None)
        lacks = {NOT_FOUND: "which the reference lacks"}
        return {name: lacks.get(why, why) for name, why in left_out.items() if name not in titles}

    def _doubted_summaries(self, observed: Observed, has_scatter: bool) -> list[CareerSummaries]:
        papers = observed.papers.counted
        doubt = doubt_about_categories(
            self.adjustments.effects, self.grid, papers, observed.weights
        )
        by_node = self._summaries(observed, has_scatter)
        doubted = {
            one: replace(one, weights=one.weights / (1 + one.weights * doubt))
            for one in set(by_node)
        }
        return [doubted[one] for one in by_node]

    def _summaries(self, observed: Observed, has_scatter: bool) -> list[CareerSummaries]:
        """Return what the careers say at each node. For a constant Q it is the same at all."""
        return [observed.summaries(has_scatter)] * len(self.grid.weights)

    def _better_guesses(self, observed: Observed) -> Guesses:
        return observed.constant_q()

    def _outlook(self, papers: CountedPapers, posterior: JointPosterior) -> Outlook | None:
        """Only a forecast has one."""
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelBasis(Basis):
    """What a ranking of people was computed from."""

    fitted_model: RankingModel
    model: RankingModel  # the same, with any effects that newcomers need
    observed: Observed
    # A saved reference gives its ranking the forecast's model, and its forecast the ranking's.
    other_model: RankingModel | None = None
