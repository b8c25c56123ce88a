"""Changing a ranking model's terms without changing anyone's score.

Effects bear on every score through their centres. Where an effect or its centre is taken out, that
part is kept as the effect of a constant.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from qsem.arrays import Floats
from qsem.model.design import effects_of
from qsem.model.terms import Effect, Term
from qsem.ranking.model import RankingModel
from qsem.ranking.usual import centres_by_column

AnyModel = TypeVar("AnyModel", bound=RankingModel)

_CONSTANT = Term(columns=(), effects=(Effect("1", "1"),))


def with_years_not_centred(model: AnyModel) -> AnyModel:
    """Return the model without the centres of single years, which would count each one's papers."""
    model = replace(model, mean_effects=_mean_effects(model))
    terms = []
    for term in model.terms:
        effects = term.effects
        if term.is_years and term.is_pooled:
            effects = tuple(replace(effect, centre=0.0) for effect in effects)
        terms.append(replace(term, effects=effects))
    return with_terms(model, tuple(terms))


def _mean_effects(model: RankingModel) -> dict[str, float]:
    """Return each term's mean effect on the fitted papers, while the terms still have their centres."""
    means = centres_by_column(model.terms, model.grid.mean_coefficients)
    for term in model.terms:
        # Further digits would tell of the categories that a saved file leaves out.
        if term.is_pooled:
            means[term.title] = round(means[term.title], 2)
    return means


def with_terms(model: AnyModel, terms: tuple[Term, ...]) -> AnyModel:
    """Return the model with these terms, which lack some of its effects or have other centres."""
    effects = effects_of(model.terms)
    kept = {effect.name: effect for effect in effects_of(terms)}
    if all(kept.get(effect.name) == effect for effect in effects):
        return replace(model, terms=terms)

    n_predictors = model.grid.coefficients.shape[1] - len(effects)
    is_kept = np.array([True] * n_predictors + [effect.name in kept for effect in effects])
    mapping: Floats = np.eye(len(is_kept))[:, is_kept]
    if terms[-1] != _CONSTANT:
        terms = (*terms, _CONSTANT)
        mapping = np.pad(mapping, [(0, 0), (0, 1)])
    kept_centres = {name: effect.centre for name, effect in kept.items()}
    lost_centres = [effect.centre - kept_centres.get(effect.name, 0.0) for effect in effects]
    mapping[n_predictors:, -1] -= lost_centres

    roots = model.grid.roots @ mapping
    grid = replace(model.grid, coefficients=model.grid.coefficients @ mapping, roots=roots)
    counts = model.count_estimates
    if counts is not None:
        counts = replace(counts, coefficients=(counts.coefficients @ mapping).tolist())
    return replace(model, terms=terms, grid=grid, count_estimates=counts)
