"""The parameter table has one row for each loading, path, covariance and intercept of a model.

`complete` makes it from the written rows. It adds the defaults of lavaan's sem(missing = "fiml").
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations, product
from math import comb

from qsem.errors import ModelError, quote
from qsem.syntax.expressions import Expression

# The levels, numbered as in lavaan.
WITHIN = 1  # papers
BETWEEN = 2  # researchers; also the level of a model that has only one

# The operators, written as in lavaan.
LOADING = "=~"
REGRESSION = "~"
COVARIANCE = "~~"
INTERCEPT = "~1"

# An operator that lavaan lacks, and what can stand on its right.
DRIFT = "drift"
DRIFT_PARTS = ("variance", "persistence")  # the second is the correlation of successive years

MOST_RELATIONS = 20_000  # that are written, and that a default adds

PRODUCT = "\n"  # joins the parts of a:b, since a name in backticks may hold a colon

Identity = tuple[int, int, str, str, str]  # group, level, lhs, op and rhs


@dataclass(frozen=True)
class Parameter:
    """One row of the table, which says `lhs op rhs` on one level of one group."""

    level: int
    lhs: str
    op: str
    rhs: str  # empty for an intercept
    value: float | None = None  # None if free
    label: str = ""  # free rows with the same label are one parameter
    group: int = 0
    start: float | None = None
    freed: bool = False  # written with NA*, so that no default fixes it

    @property
    def is_variance(self) -> bool:
        """Return whether the row is the covariance of a variable with itself."""
        return self.op == COVARIANCE and self.lhs == self.rhs

    @property
    def subject(self) -> str:
        """Return the variable that the row describes: the indicator of a loading, or else lhs."""
        return self.rhs if self.op == LOADING else self.lhs

    @property
    def identity(self) -> Identity:
        """Return what the row stands for, however it was written.

        `a ~~ b` is the same as `b ~~ a`, and `F =~ a` is the same as `a ~ F`.
        """
        if self.op == COVARIANCE and self.rhs < self.lhs:
            return (self.group, self.level, self.rhs, COVARIANCE, self.lhs)
        if self.op == LOADING:
            return (self.group, self.level, self.rhs, REGRESSION, self.lhs)
        return (self.group, self.level, self.lhs, self.op, self.rhs)


@dataclass(frozen=True)
class Equation:
    """A definition, `name := expression`, or a constraint, `expression == expression`."""

    left: Expression
    right: Expression

    @property
    def name(self) -> str:
        """Return the name that a definition defines."""
        return self.left.token.text


@dataclass(frozen=True)
class Block:
    """The rows of one level in one group, and the roles that they give its variables."""

    rows: tuple[Parameter, ...]

    def names(self, op: str, side: str) -> list[str]:
        """Return the distinct names on one side, "lhs" or "rhs", of the rows with this operator."""
        return unique(getattr(row, side) for row in self.rows if row.op == op)

    @cached_property
    def latent(self) -> list[str]:
        """Return the factors, which are the variables that have indicators."""
        return self.names(LOADING, "lhs")

    @cached_property
    def modelled(self) -> list[str]:
        """Return the variables whose distribution the model describes, latent ones included."""
        names = []
        for row in self.rows:
            names.append(row.lhs)
            if row.op in (LOADING, COVARIANCE):
                names.append(row.rhs)
        return unique(names)

    @cached_property
    def observed(self) -> list[str]:
        """Return the modelled variables that are not latent."""
        return without(self.modelled, self.latent)

    @cached_property
    def covariates(self) -> list[str]:
        """Return the variables that only predict. The model conditions on them."""
        return without(self.names(REGRESSION, "rhs"), self.modelled)


@dataclass(frozen=True)
class ParameterTable:
    """A whole model: its rows and its equations. A parameter that has no row is fixed at 0."""

    rows: tuple[Parameter, ...]
    definitions: tuple[Equation, ...] = ()
    constraints: tuple[Equation, ...] = ()
    # These two are beyond lavaan's syntax.
    unit_factors: tuple[str, ...] = ()  # those that the members of a unit share
    binary: str = ""  # a yes-or-no outcome, whose name stands for the latent variable behind it
    # These depend on a covariate whose covariance with Q is left open, so their variance is unknown.
    without_variance: tuple[str, ...] = ()

    @cached_property
    def n_groups(self) -> int:
        """Return the number of groups, which is 1 for a model without groups."""
        return 1 + max(row.group for row in self.rows)

    @cached_property
    def has_two_levels(self) -> bool:
        """Return whether any row is on the within level."""
        return any(row.level == WITHIN for row in self.rows)

    def block(self, level: int, group: int | None = None) -> Block:
        """Return the rows of one level in one group. Without a group, take all groups together."""
        places = range(len(self.rows)) if group is None else self.places_by_group[group]
        rows = (self.rows[place] for place in places)
        return Block(tuple(row for row in rows if row.level == level))

    @cached_property
    def places_by_group(self) -> dict[int, list[int]]:
        """Return the places of each group's rows. A group without rows has an empty list."""
        places = defaultdict(list)
        for place, row in enumerate(self.rows):
            places[row.group].append(place)
        return places

    @cached_property
    def places(self) -> dict[Identity, int]:
        """Return each row's place in the table, by the row's identity."""
        return {row.identity: place for place, row in enumerate(self.rows)}

    @cached_property
    def free_index(self) -> tuple[int | None, ...]:
        """Return each row's place in the vector of free parameters, or None for a fixed row.

        Rows with the same label share a place. The == constraints are not applied yet.
        """
        places: dict[str | Identity, int] = {}
        indices: list[int | None] = []
        for row in self.rows:
            if row.value is None:
                indices.append(places.setdefault(row.label or row.identity, len(places)))
            else:
                indices.append(None)
        return tuple(indices)

    @property
    def fixed_labels(self) -> dict[str, float]:
        """Return the value of each label that stands on fixed rows."""
        return {row.label: row.value for row in self.rows if row.label and row.value is not None}

    @property
    def n_free(self) -> int:
        """Return the number of free parameters, before the == constraints are applied."""
        return len(set(self.free_index) - {None})


def unique(names: Iterable[str]) -> list[str]:
    """Return the names without repeats, in the order in which they first appear."""
    return list(dict.fromkeys(names))


def without(names: Iterable[str], *others: Iterable[str]) -> list[str]:
    """Return the names that are in none of the `others`, in their order."""
    excluded = set(chain(*others))
    return [name for name in names if name not in excluded]


def complete(
    rows: Sequence[Parameter],
    definitions: Iterable[Equation] = (),
    constraints: Iterable[Equation] = (),
) -> ParameterTable:
    """Return the table that lavaan makes of these rows. A written row overrides a default."""
    by_identity = {row.identity: row for row in rows}
    for marker in markers(rows):
        if marker.value is None and not marker.freed:
            value = 1.0 if marker.start is None else marker.start
            by_identity[marker.identity] = replace(marker, value=value, start=None)

    written = ParameterTable(tuple(rows))
    for group, level in product(range(written.n_groups), (WITHIN, BETWEEN)):
        for row in _defaults(written, level, group):
            row = replace(row, group=group)
            by_identity.setdefault(row.identity, row)

    all_rows = _with_labels_fixed(list(by_identity.values()))
    all_rows.sort(key=lambda row: (row.group, row.level))
    table = ParameterTable(tuple(all_rows), tuple(definitions), tuple(constraints))
    _check_equations(table)
    return table


def closed(table: ParameterTable) -> ParameterTable:
    """Return the same model, with a 0 written wherever lavaan's defaults would add a covariance."""
    # Marked as freed, a free first loading is not fixed as its factor's marker.
    rows = [replace(row, freed=True) for row in table.rows]
    written = {row.identity for row in rows}
    zeros = []
    for row in complete(rows).rows:
        if row.op == COVARIANCE and row.identity not in written:
            zeros.append(replace(row, value=0.0))
    return complete(rows + zeros, table.definitions, table.constraints)


def modelling(
    level: int,
    names: Sequence[str],
    predictors: Callable[[str], Iterable[str]],
    mean: float | None = None,
) -> list[Parameter]:
    """Return rows that give covariates a distribution, and leave the paths from them unchanged.

    Each of the `names` is regressed on its `predictors`, and their residuals covary freely. Their
    intercepts are fixed at `mean`, or are free if it is None.
    """
    rows = []
    for name in names:
        rows.append(Parameter(level, name, INTERCEPT, "", mean))
        for predictor in predictors(name):
            rows.append(Parameter(level, name, REGRESSION, predictor))
    for name in names:
        rows.append(Parameter(level, name, COVARIANCE, name))
    return rows + _free_covariances(level, names)


def markers(rows: Iterable[Parameter]) -> list[Parameter]:
    """Return each factor's first loading, which lavaan fixes at its start value or else at 1."""
    by_factor: dict[tuple[int, int, str], Parameter] = {}
    for row in rows:
        if row.op == LOADING:
            by_factor.setdefault((row.group, row.level, row.lhs), row)
    return list(by_factor.values())


def _defaults(written: ParameterTable, level: int, group: int) -> list[Parameter]:
    """Return the default variances, covariances and intercepts of one level in one group."""
    block = written.block(level, group)
    other_block = written.block(BETWEEN if level == WITHIN else WITHIN, group)
    on_other_level = {*other_block.observed, *other_block.covariates}
    indicators = block.names(LOADING, "rhs")
    outcomes = block.names(REGRESSION, "lhs")
    # lavaan models a product a:b if the model explains one of its parts.
    explained = set(outcomes)
    products = [name for name in block.covariates if explained.intersection(name.split(PRODUCT))]
    observed = block.observed + products

    rows = []
    sole_indicators = _sole_indicators(block)
    for name in observed + block.latent:
        variance = 0.0 if name in sole_indicators else None
        rows.append(Parameter(level, name, COVARIANCE, name, variance))

    # Exogenous factors covary, and so do outcomes that predict nothing.
    rows += _free_covariances(level, without(block.latent, indicators, outcomes))
    final_outcomes = without(outcomes, block.names(REGRESSION, "rhs"), indicators)
    final_outcomes.sort(key=lambda name: name not in block.latent)  # factors first
    rows += _free_covariances(level, final_outcomes)

    # A variable of both levels has its mean between researchers, so it has mean 0 within them.
    mean_if_on_both = 0.0 if level == WITHIN else None
    for name in observed:
        mean = mean_if_on_both if name in on_other_level else None
        rows.append(Parameter(level, name, INTERCEPT, "", mean))
    for name in block.latent:
        rows.append(Parameter(level, name, INTERCEPT, "", 0.0))

    # A covariate of both levels is split into two latent parts, so it cannot be conditioned on.
    conditioned_on = without(block.covariates, products, on_other_level)
    split = without(block.covariates, products, conditioned_on)
    return rows + modelling(level, split, lambda _: conditioned_on, mean_if_on_both)


def _sole_indicators(block: Block) -> set[str]:
    """Return the variables that are the only indicator of a factor, and load on no other."""
    loadings = [row for row in block.rows if row.op == LOADING]
    n_indicators = Counter(row.lhs for row in loadings)
    n_factors = Counter(row.rhs for row in loadings)
    return {row.rhs for row in loadings if n_indicators[row.lhs] == 1 and n_factors[row.rhs] == 1}


def _free_covariances(level: int, names: Sequence[str]) -> list[Parameter]:
    """Return a free covariance for each pair of the names."""
    n_pairs = comb(len(names), 2)
    if n_pairs > MOST_RELATIONS:
        raise ModelError(
            f"By default, {len(names):,} of the model's variables all covary. That makes {n_pairs:,} "
            f"relations, which is past the limit of {MOST_RELATIONS:,}. Use fewer variables."
        )
    return [Parameter(level, left, COVARIANCE, right) for left, right in combinations(names, 2)]


def _with_labels_fixed(rows: list[Parameter]) -> list[Parameter]:
    """Return the rows, where a label that is fixed in one row is fixed in all its rows."""
    values = ParameterTable(tuple(rows)).fixed_labels
    new_rows = []
    for row in rows:
        if row.label in values:
            if row.value not in (None, values[row.label]):
                raise ModelError(f"The label {quote(row.label)} is on two different fixed values.")
            row = replace(row, value=values[row.label])
        new_rows.append(row)
    return new_rows


def _check_equations(table: ParameterTable) -> None:
    """Refuse an equation that uses an unknown name, and a definition whose name is taken."""
    known = unique(row.label for row in table.rows if row.label)
    for definition in table.definitions:
        _check_names(definition.right, known)
        if definition.name in known:
            raise definition.left.token.error("this name is already a label or a definition.")
        known.append(definition.name)
    for constraint in table.constraints:
        _check_names(constraint.left, known)
        _check_names(constraint.right, known)


def _check_names(expression: Expression, known: list[str]) -> None:
    """Refuse the first name in the expression that is not among the `known` ones."""
    for token in expression.name_tokens():
        if token.text not in known:
            raise token.unknown("label or earlier definition", token.text, known)
