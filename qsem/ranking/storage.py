"""A reference as a file of JSON, with the version of its format."""

import json
import os
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from qsem.data.formats.files import read_text
from qsem.errors import DataError
from qsem.ranking.forecast.grid import DriftGrid
from qsem.ranking.forecast.model import ForecastModel
from qsem.ranking.grid import Grid
from qsem.ranking.migration import from_format_1, from_format_2
from qsem.ranking.model import RankingModel
from qsem.ranking.reference import Reference
from qsem.ranking.schema import FORMAT, VERSION, SavedModel, SavedReference, saved_grid
from qsem.results.tables import for_json

_NUMBERS = ("est", "se", "z", "pvalue", "ci_lower", "ci_upper")


def as_json(reference: Reference) -> str:
    """Return the file's text, with a line for each of its parts."""
    forecast_model = reference._forecast_model
    content = {
        "format": FORMAT,
        "version": VERSION,
        "downloaded": reference.downloaded,
        "summary": reference._fit_summary,
        "parameters": for_json(reference.parameters.to_dict("records")),
        **_parts_of(reference._model),
        "forecast": None if forecast_model is None else _parts_of(forecast_model),
    }
    lines = [f' "{name}": {json.dumps(value, allow_nan=False)}' for name, value in content.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def load(path: str | os.PathLike[str]) -> Reference:
    """Open a reference population that `Fit.save` wrote, in this or any earlier release.

    Parameters
    ----------
    path : path
        The JSON file.

    Returns
    -------
    Reference
        Its `rank` scores newcomers against the saved fit.

    Examples
    --------
    >>> import qsem
    >>> fit = qsem.fit(qsem.simulate.q_model(40, seed=1), year_effects=False)
    >>> reference = qsem.load(fit.save("reference.json"))
    >>> len(reference.rank(qsem.simulate.q_model(3, seed=2)))
    3
    """
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"qsem.load takes the path of a saved model, not {type(path).__name__}.")
    try:
        saved, *others = map(
            SavedReference.model_validate, _readings(json.loads(read_text(path)), path)
        )
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        cause = " ".join(str(error).split())[:150]
        raise DataError(f"{path} is damaged, or no saved model ({cause}). Save it again.") from None
    reference = _reference_of(saved, Path(path).name)
    if others:
        return replace(reference, _for_logarithms=_reference_of(others[0], Path(path).name))
    return reference


def _readings(content: Any, path: object) -> list[dict[str, Any]]:
    """Return the content in the current format.

    An old file may not show whether it is of counts. A second reading is then for other impact.
    """
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise DataError(f"{path} is not a model saved by qsem. Make one with fit.save or --save.")
    if content["version"] > VERSION:
        raise DataError(
            f"{path} was saved by a later qsem, in format {content['version']}. Upgrade qsem."
        )
    if content["version"] == 1:
        content = from_format_1(content)
    if content["version"] != 2:
        return [content]
    if content.get("is_stretched") or content["count_estimates"]:
        return [from_format_2(content)]
    return [from_format_2(content), from_format_2(content, is_of_counts=False)]


def _parts_of(model: RankingModel) -> dict[str, Any]:
    parts = asdict(model)
    parts.pop("request", None)
    return parts | {"grid": saved_grid(parts["grid"])}


def _reference_of(saved: SavedReference, file_name: str) -> Reference:
    model = RankingModel(**_model_parts(saved, Grid))
    forecast_model = None
    if saved.forecast is not None:
        forecast_model = ForecastModel(**_model_parts(saved.forecast, DriftGrid))

    parameters = pd.DataFrame([row.model_dump(exclude_unset=True) for row in saved.parameters])
    parameters = parameters.astype({name: float for name in _NUMBERS if name in parameters})
    return Reference(parameters, saved.downloaded, saved.summary, model, forecast_model, file_name)


def _model_parts(saved: SavedModel, grid_type: type[Grid]) -> dict[str, Any]:
    """Return the arguments of a model: what is saved of it, with its grid as arrays."""
    names = {field.name for field in fields(ForecastModel)}
    parts = {name: value for name, value in saved if name in names}
    return parts | {"grid": grid_type(**saved.grid.arrays())}
