"""What the user asks for: the model's options, before any data are looked at."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from qsem.data.formats.files import read_text
from qsem.data.options import as_names
from qsem.errors import ModelError, check_choice, quote
from qsem.syntax.parser import Syntax, parse
from qsem.syntax.table import PRODUCT, unique

SyntaxSource = str | os.PathLike[str]
YearOption = bool | Literal["auto"]

LOGNORMAL = "lognormal"
FAMILY_TITLES = {
    LOGNORMAL: "log-normal",
    "poisson": "Poisson log-normal",
    "negative_binomial": "negative binomial",
}


@dataclass(frozen=True)
class Specification:
    """The options that a model is built from."""

    syntax: str = ""
    covariates: tuple[str, ...] = ()
    paper_covariates: tuple[str, ...] = ()
    year_effects: YearOption = "auto"
    group: str | None = None
    family: str = LOGNORMAL
    drift: bool = False
    career_curve: bool = False
    unit: str | None = None
    event: str | None = None
    former_event: str | None = None  # of a refit that has its effects among the paper covariates
    productivity: bool = True  # false leaves N out

    @cached_property
    def parsed(self) -> Syntax:
        return parse(self.syntax)

    @property
    def has_syntax(self) -> bool:
        return bool(self.syntax.strip())

    @property
    def for_counts(self) -> bool:
        return self.family != LOGNORMAL

    @property
    def needs_all_papers(self) -> bool:
        """Whether the likelihood has no sufficient sums, so that the papers must be in memory."""
        return self.for_counts or self.drift or self.unit is not None or self.event is not None

    def names(self) -> list[str]:
        """Return every name in the options and the syntax that could be that of a column."""
        names = [*self.covariates, *self.paper_covariates, *as_names(self.group)]
        names += [*as_names(self.unit), *as_names(self.event)]
        return unique([*names, *self.syntax_names()])

    def syntax_names(self, unless_with: str | None = None) -> list[str]:
        """Return those of the syntax alone. `unless_with` leaves out a name and its products."""
        names = []
        for statement in self.parsed.statements:
            for side in (statement.lhs, statement.rhs):
                parts = side.split(PRODUCT)
                if side and unless_with not in parts:
                    for name in parts:
                        names += [name, split_category(name)[0]]
        return unique(names)


def specification_of(
    syntax: SyntaxSource | None,
    covariates: object,
    paper_covariates: object,
    year_effects: YearOption,
    group: object,
    family: str,
    drift: object,
    career_curve: object,
    unit: object,
    event: object,
) -> Specification:
    """Check the model options of `qsem.fit`. An event turns on what has been left open."""
    check_family(family)
    is_auto = isinstance(year_effects, str) and year_effects == "auto"
    if not is_auto and not isinstance(year_effects, bool | np.bool_):
        raise ModelError(f"year_effects must be True, False or 'auto', not {quote(year_effects)}.")
    for name, value in (("drift", drift), ("career_curve", career_curve)):
        if not isinstance(value, bool | np.bool_ | None):
            raise ModelError(f"{name} must be True or False, not {quote(value)}.")
    event = _one_column("event", event)
    return Specification(
        syntax="" if syntax is None else syntax_text(syntax),
        covariates=as_names(covariates),
        paper_covariates=as_names(paper_covariates),
        year_effects="auto" if is_auto else bool(year_effects),
        group=_one_column("group", group),
        unit=_one_column("unit", unit),
        family=family,
        drift=bool(event if drift is None else drift),
        career_curve=bool(event if career_curve is None else career_curve),
        event=event,
    )


def _one_column(option: str, value: object) -> str | None:
    names = as_names(value)
    if len(names) > 1:
        raise ModelError(f"{option}= takes one column. Add one that combines them.")
    return names[0] if names else None


def check_family(family: object) -> None:
    check_choice("family", family, FAMILY_TITLES)


def syntax_files(source: object) -> tuple[Path, ...]:
    """Return the file that a model is given as, if it is one. No output may replace that file."""
    if isinstance(source, os.PathLike):
        return (Path(source).expanduser(),)
    # Path.is_file fails on a long text.
    if isinstance(source, str) and os.path.isfile(source):  # noqa: PTH113
        return (Path(source),)
    return ()


def syntax_text(source: SyntaxSource) -> str:
    """Return the syntax itself, or that of the file that it names."""
    if files := syntax_files(source):
        return read_text(files[0])
    if not isinstance(source, str):
        raise ModelError(
            "A model is lavaan syntax, a file of it, or what qsem.build_model returns; this is "
            f"{type(source).__name__}."
        )
    looks_like_syntax = not set(source.removeprefix("~/")).isdisjoint("~=\n#")
    if source.strip() and not looks_like_syntax:
        raise ModelError(
            f"The model {quote(source)} is no file, and no lavaan syntax such as 'Q + N ~ age'."
        )
    return source


def split_category(name: str) -> tuple[str, str | None]:
    """Split field[chem] into its column and its category. Any other name has no category."""
    match = re.fullmatch(r"(.+?)\[(.+)\]", name)
    return (match[1], match[2]) if match else (name, None)
