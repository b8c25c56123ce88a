"""From a frame in another engine to its fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw

from qsem.data.careers import SIMULATED
from qsem.data.columns import ColumnOptions
from qsem.data.engines import ENGINES, package_of
from qsem.errors import DataError
from qsem.estimation.fitting import problem_of
from qsem.estimation.solving import estimate
from qsem.estimation.standard_errors import Errors
from qsem.model.base import Capacity
from qsem.model.built import Choices
from qsem.model.years import YearOption
from qsem.pooled.cleaning import Source, cleaned
from qsem.pooled.encoding import encoded
from qsem.pooled.modelling import model_of, named
from qsem.pooled.parts import Parts
from qsem.pooled.reduction import Reduction
from qsem.pooled.result import PooledFit
from qsem.pooled.stand_ins import stand_ins
from qsem.pooled.validation import validated
from qsem.pooled.values import by_position
from qsem.threads import one_thread


def fit_frame(
    data: Any, covariates: Sequence[str], paper_covariates: Sequence[str], year_effects: YearOption
) -> PooledFit:
    try:
        wanted = covariates, paper_covariates
        is_eager = isinstance(nw.from_native(data), nw.DataFrame)
        papers, source = cleaned(
            *by_position(data), "the frame", ColumnOptions(), wanted, is_typed=True
        )
        return fit_parts(Parts([papers]), source, year_effects, is_eager)
    except Exception as error:
        if package_of(error) not in (*ENGINES, "narwhals", "py4j"):
            raise
        cause = " ".join(str(error).split())[:400]
        raise DataError(
            f"The frame's engine failed: {cause} Check that it can compute the frame by itself."
        ) from error


def fit_parts(
    papers: Parts, source: Source, year_effects: YearOption, is_eager: bool = False
) -> PooledFit:
    valid = validated(papers, source)
    encoding = encoded(valid.papers, source, year_effects)
    encoding = replace(encoding, terms=named(encoding.terms))
    moments = Reduction(encoding).moments()
    sizes = moments.patterns[["researchers", "papers"]].sum()
    careers = replace(
        source.careers,
        notes=source.careers.notes + valid.notes + encoding.reading_notes,
        formats=frozenset([SIMULATED] * valid.is_simulated),
    )
    of_people, of_papers = (
        tuple(own.column for own in source.covariates if own.of_papers == kind)
        for kind in (False, True)
    )
    choices, capacity = (
        Choices("", of_people, of_papers, year_effects),
        Capacity("", moments.has_productivity),
    )
    with one_thread():
        people = stand_ins(moments, encoding.terms, encoding.centre)
        del moments  # the largest array
        model = model_of(careers, choices, encoding, people, capacity)
        estimates = estimate(
            problem_of(model, lambda variables, _: people.summaries(variables)), Errors()
        )
    return PooledFit(
        model,
        estimates,
        encoding,
        people,
        (int(sizes["researchers"]), int(sizes["papers"])),
        is_eager,
    )
