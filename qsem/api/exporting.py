"""qsem.export, which writes a model and its data for another program."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

from qsem.api.built_model import BuiltModel
from qsem.api.fit import Fit
from qsem.data.writer import write_folder
from qsem.errors import ModelError, check_choice
from qsem.model.layouts import Layout
from qsem.output.export import WRITTEN_BY_SCRIPT, Program, cautions_on_errors, exported_files


def export(
    model: BuiltModel | Fit,
    to: Program,
    out: str | os.PathLike[str],
    *,
    layout: Layout | None = None,
    se: Literal["observed", "robust"] | None = None,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
) -> list[Path]:
    """Write the data, and a script that fits the model to them in another program.

    The script runs as it is. Papers from Polars, DuckDB or Spark are collected in memory first.

    No other program can allow for shared papers or for covariates of whole units as `qsem.fit` does.
    Where the data have those, the script's estimates hold but its standard errors do not. Its first
    comment then says so, and so does a warning.

    Parameters
    ----------
    model : BuiltModel or Fit
        What `qsem.build_model` or `qsem.fit` returned. Its family must be the log-normal one.
    to : {"lavaan", "mplus", "semopy"}
        The program.
    out : str or path
        The folder for the files. It is made if need be.
    layout : {"wide", "long"}, optional
        A row a researcher, or a row a paper. By default it is the layout that the program handles
        best. semopy takes only the wide one.
    se : {"observed", "robust"}, optional
        The standard errors of lavaan or Mplus. By default they are robust for a robust fit, and
        observed for anything else.
    overwrite : bool, default False
        Whether other files of the same names may be replaced. If not, they are an error.
    inputs : list of pathlib.Path, optional
        Files that must stay even then. Those that the papers were read from always do.

    Returns
    -------
    list of pathlib.Path
        The files that were written, with the script first.

    Examples
    --------
    >>> import qsem
    >>> fit = qsem.fit(qsem.simulate.q_model(40, seed=1))
    >>> [path.name for path in qsem.export(fit, "lavaan", "for_r")]
    ['model.R', 'data.csv']
    >>> [path.name for path in qsem.export(fit, "mplus", "for_mplus", layout="long")]
    ['model.inp', 'data.dat', 'researchers.csv']
    """
    _check_arguments(model, to, se)
    robust = se == "robust"
    is_bootstrapped = False
    if isinstance(model, Fit):
        robust = robust or (se is None and model.se == "robust")
        is_bootstrapped = se is None and model.se == "bootstrap"
        model = model.model

    dataset = model._dataset.in_memory()  # so that an engine's papers are collected only once
    cautions = cautions_on_errors(model._model, dataset, to, robust, is_bootstrapped)
    contents = exported_files(model._model, dataset, to, layout, robust, cautions)
    protected = [*inputs, *dataset.files]
    paths = write_folder(out, contents, protected, overwrite, written_later=WRITTEN_BY_SCRIPT[to])
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    return paths


def _check_arguments(model: object, to: object, se: object) -> None:
    if not isinstance(model, BuiltModel | Fit):
        raise ModelError("qsem.export takes the result of qsem.build_model or of qsem.fit.")
    check_choice("to", to, get_args(Program))
    if se not in (None, "observed", "robust") or (se and to == "semopy"):
        raise ModelError(
            "se is 'observed' or 'robust', for lavaan and Mplus. Leave it out otherwise."
        )
