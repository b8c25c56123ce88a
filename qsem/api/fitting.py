"""qsem.fit and qsem.build_model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from qsem.api.built_model import BuiltModel
from qsem.api.fit import Fit
from qsem.data.careers import Careers
from qsem.data.dataset import Dataset
from qsem.data.options import as_names
from qsem.data.reader import open_dataset
from qsem.data.sources import Source
from qsem.errors import ModelError
from qsem.estimation.problem import Methods, StandardErrors
from qsem.model.builder import build, prepared
from qsem.model.events import check_name_is_free
from qsem.model.model import Model
from qsem.model.specification import (
    LOGNORMAL,
    Specification,
    SyntaxSource,
    YearOption,
    check_family,
    specification_of,
    syntax_files,
)
from qsem.results.analysis import analyse


def fit(
    data: Source | Careers,
    model: SyntaxSource | BuiltModel | None = None,
    *,
    covariates: Sequence[str] = (),
    paper_covariates: Sequence[str] = (),
    year_effects: YearOption = "auto",
    group: str | None = None,
    family: str | None = None,
    drift: bool | None = None,
    career_curve: bool | None = None,
    unit: str | None = None,
    event: str | None = None,
    se: StandardErrors = "auto",
    seed: int | None = None,
    resamples: int | None = None,
    engine: Literal["native", "semopy"] = "native",
) -> Fit:
    """Fit the Q model by full-information maximum likelihood.

    Parameters
    ----------
    data : DataFrame, path, list of paths, or Careers
        The papers. A Polars, DuckDB or Spark frame, or a large file, is worked through in chunks.
    model : str, path or BuiltModel, optional
        lavaan syntax to add to the Q model, or a file of it. What `qsem.build_model` returns takes
        the place of the next four options, and of `drift`, `career_curve`, `unit` and `event`.
    covariates : list of str, optional
        Person variables that predict Q and N.
    paper_covariates : list of str, optional
        Columns that predict each paper's impact.
    year_effects : True, False or "auto"
        Whether impact is adjusted for the year of publication. By default the data decide.
    group : str, optional
        A person variable. Each of its values gets its own parameters.
    family : "lognormal", "poisson" or "negative_binomial", optional
        By default ln(citations + 1) is normal. The other two model the counts themselves.
    drift : bool, optional
        Whether Q has a part that drifts over the years, besides its lasting part.
    career_curve : bool, optional
        Whether impact is quadratic in the years since the first paper. It turns year effects on.
    unit : str, optional
        A person variable such as the department, whose members share a part of Q and of N.
    event : str, optional
        A person variable with the year of a grant, a move or a prize, and empty for those who had
        none. Its effect is that of `after_event`. It turns drift, year effects and the career curve
        on, unless you turn them off.
    se : "auto", "observed", "robust" or "bootstrap"
        Standard errors from the observed information, the sandwich, or resampled researchers. "auto"
        is "observed", but clusters by researcher the errors of paper covariates and of relations
        between a paper's outcomes. It also allows for shared papers and for covariates of whole units.
    seed, resamples : int, optional
        For the bootstrap. By default they are 0 and 1,000.
    engine : "native" or "semopy"
        "semopy" takes the estimates from semopy on the wide table, and verifies them.

    Returns
    -------
    Fit
        The estimates, with the scores, rankings, checks and reports that follow from them.

    Examples
    --------
    >>> import qsem
    >>> papers = qsem.simulate.q_model(200, seed=1, luck=1.75)
    >>> fit = qsem.fit(papers, covariates=["academic_age"])
    >>> bool(1.5 < fit.population.loc["luck", "est"] < 2)
    True
    """
    methods = Methods(se, seed, resamples, engine, looks_at_dependence=True)
    if isinstance(model, BuiltModel):
        columns = [covariates, paper_covariates, group, unit, event]
        own = model._model.specification
        differs = drift not in (None, own.drift) or career_curve not in (None, own.career_curve)
        if any(map(as_names, columns)) or year_effects != "auto" or differs:
            raise ModelError(
                "A built model has its covariates, year effects, groups, drift, career curve, units "
                "and event. Give them there."
            )
        built, dataset = _build_again(model._model, data, family, model._dataset.files)
    else:
        family = LOGNORMAL if family is None else family
        options = specification_of(
            model,
            covariates,
            paper_covariates,
            year_effects,
            group,
            family,
            drift,
            career_curve,
            unit,
            event,
        )
        built, dataset = _open_data_and_build_model(options, data, syntax_files(model))
    return Fit(analyse(built, dataset, methods))


def build_model(
    data: Source | Careers,
    model: SyntaxSource | None = None,
    *,
    covariates: Sequence[str] = (),
    paper_covariates: Sequence[str] = (),
    year_effects: YearOption = "auto",
    group: str | None = None,
    family: str = LOGNORMAL,
    drift: bool | None = None,
    career_curve: bool | None = None,
    unit: str | None = None,
    event: str | None = None,
) -> BuiltModel:
    """Build the Q model for some papers without fitting it.

    Parameters
    ----------
    data, model, covariates, paper_covariates, year_effects, group, family
        As for `qsem.fit`.
    drift, career_curve, unit, event
        Likewise.

    Returns
    -------
    BuiltModel
        It gives its syntax and its data for other programs, and `qsem.fit` takes it as `model`.

    Examples
    --------
    >>> import qsem
    >>> model = qsem.build_model(qsem.simulate.q_model(40, seed=1), year_effects=False)
    >>> "Q =~ 1*impact" in model.to_lavaan("long")
    True
    """
    options = specification_of(
        model,
        covariates,
        paper_covariates,
        year_effects,
        group,
        family,
        drift,
        career_curve,
        unit,
        event,
    )
    return BuiltModel(*_open_data_and_build_model(options, data, syntax_files(model)))


def _open_data_and_build_model(
    specification: Specification, data: Source | Careers, model_files: tuple[Path, ...]
) -> tuple[Model, Dataset]:
    """Open the data, and build the model. The files that it came from are inputs too."""
    dataset = open_dataset(data, specification.names())
    if model_files:
        dataset = replace(dataset, files=(*dataset.files, *model_files))
    if specification.event:
        check_name_is_free(dataset)
    dataset = prepared(dataset, specification)
    return build(dataset, specification), dataset


def _build_again(
    model: Model, data: Source | Careers, family: str | None, model_files: tuple[Path, ...]
) -> tuple[Model, Dataset]:
    """Make the same choices on the data in hand, which need not be those that it was built on."""
    specification = model.as_decided
    if family is not None:
        check_family(family)
        specification = replace(specification, family=family)

    rebuilt, dataset = _open_data_and_build_model(specification, data, model_files)
    if rebuilt.year_effects.on != model.year_effects.on:
        return rebuilt, dataset
    year_effects = replace(rebuilt.year_effects, reason="as in the built model")
    papers = replace(rebuilt.design.papers, year_effects=year_effects)
    design = replace(rebuilt.design, works=(papers, *rebuilt.design.works[1:]))
    asked_for = replace(rebuilt.specification, year_effects=model.specification.year_effects)
    return replace(rebuilt, design=design, specification=asked_for), dataset
