"""The user's syntax, joined to the Q model, with what qsem.fit adds so that nothing is held unrelated.

Whatever predicts one factor of the Q model predicts them all, and the predictors of an outcome covary.
A row that the user has written always stands, even if it is fixed at 0.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product

from qsem.errors import quote
from qsem.model.capacity import Capacity, factors_of
from qsem.model.vocabulary import Role, Variable, Vocabulary
from qsem.syntax.expressions import Token
from qsem.syntax.parser import Statement
from qsem.syntax.table import (
    BETWEEN,
    COVARIANCE,
    LOADING,
    PRODUCT,
    REGRESSION,
    WITHIN,
    Parameter,
    ParameterTable,
    modelling,
    unique,
    without,
)


class _Relations:
    """One group's rows among researchers, in which a factor stands for its indicator."""

    def __init__(self, rows: Sequence[Parameter], capacities: Sequence[Capacity]) -> None:
        self.factors = factors_of(capacities)
        self._factor_of = {
            indicator: factor for one in capacities for factor, indicator in one.indicators.items()
        }
        self._written: set[frozenset[str]] = set()
        self.predictors: dict[str, list[str]] = {}  # by outcome
        self._causes: dict[str, set[str]] = {}  # the same, with each indicator's factors
        self.added: list[Parameter] = []
        for row in rows:
            if row.level == BETWEEN and row.rhs:
                self._note(row)

    def add(self, lhs: str, op: str, rhs: str) -> None:
        """Add a free row, unless the two are related already: directly, or along some paths."""
        is_cause = lhs in self._ancestors(rhs) or (op == COVARIANCE and rhs in self._ancestors(lhs))
        if lhs != rhs and not self.are_written(lhs, rhs) and not is_cause:
            self.added.append(Parameter(BETWEEN, lhs, op, rhs))
            self._note(self.added[-1])

    def factor_predictors(self) -> list[str]:
        """Return whatever predicts any factor of the Q model."""
        return unique(name for factor in self.factors for name in self.predictors.get(factor, []))

    def are_written(self, one: str, other: str) -> bool:
        return frozenset([one, other]) in self._written

    def _note(self, row: Parameter) -> None:
        lhs = self._factor_of.get(row.lhs, row.lhs)
        rhs = self._factor_of.get(row.rhs, row.rhs)
        self._written.add(frozenset([lhs, rhs]))
        if row.op == REGRESSION and row.value != 0:
            self.predictors.setdefault(lhs, []).append(rhs)
            self._causes.setdefault(lhs, set()).add(rhs)
        elif row.op == LOADING and lhs != rhs:
            self._causes.setdefault(rhs, set()).add(lhs)

    def _ancestors(self, name: str) -> set[str]:
        return reachable([name], self._causes)


def reachable(starts: Iterable[str], steps: Mapping[str, set[str]]) -> set[str]:
    """Return the names to which one step or more lead from any of the `starts`."""
    found: set[str] = set()
    waiting = list(starts)
    while waiting:
        new = steps.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found


def rows_for_all_factors(
    rows: Sequence[Parameter], capacities: Sequence[Capacity]
) -> list[Parameter]:
    """Return the rows by which a predictor of one factor predicts the others, in one group."""
    relations = _Relations(rows, capacities)
    predictors = without(relations.factor_predictors(), relations.factors)
    for factor, predictor in product(relations.factors, predictors):
        relations.add(factor, REGRESSION, predictor)
    return [replace(row, group=rows[0].group) for row in relations.added]


def rows_for_predictors(
    rows: Sequence[Parameter], capacities: Sequence[Capacity], plain_numbers: Collection[str]
) -> list[Parameter]:
    """Return the rows by which the predictors of each outcome covary. `rows` are one group's.

    A covariate among the `plain_numbers` gets covariances, and so becomes a variable of the model.
    Dummies, products and the covariates of Q stay covariates, and get paths, which say the same.
    """
    relations = _Relations(rows, capacities)
    factor_predictors = relations.factor_predictors()
    covariates = ParameterTable(tuple(rows)).block(BETWEEN).covariates
    staying = [
        name for name in covariates if name in factor_predictors or name not in plain_numbers
    ]

    for one, other in _pairs_of_predictors(relations.predictors, relations.factors):
        if other in covariates and one not in covariates:
            one, other = other, one
        if other in covariates:
            continue  # the model conditions on both, with whatever relation they have
        for variable in relations.factors if other in relations.factors else [other]:
            relations.add(variable, REGRESSION if one in staying else COVARIANCE, one)

    now_modelled = unique(row.rhs for row in relations.added if row.op == COVARIANCE)
    now_modelled = [name for name in now_modelled if name in covariates]

    # These are related to the variables that still are covariates, as conditioning on both did.
    still_covariates = without(covariates, now_modelled)
    added = list(relations.added)
    for row in modelling(BETWEEN, now_modelled, lambda _: still_covariates):
        if row.is_variance or not relations.are_written(row.lhs, row.rhs):
            added.append(row)
    return [replace(row, group=rows[0].group) for row in added]


def _pairs_of_predictors(
    predictors: Mapping[str, list[str]], factors: Collection[str]
) -> list[tuple[str, str]]:
    """Return each pair of one outcome's predictors, with any factor of the Q model last."""
    pairs: list[tuple[str, str]] = []
    for names in predictors.values():
        pairs += combinations(sorted(unique(names), key=lambda name: name in factors), 2)
    return [(one, other) for one, other in pairs if one not in factors]


def placed(statements: Sequence[Statement], vocabulary: Vocabulary) -> list[Statement]:
    """Return the same statements with keys for their names, and each with its level."""
    placer = _Placer(statements, vocabulary)
    return [placer.place(statement) for statement in statements]


def merged(
    base: Sequence[Parameter],
    added: Sequence[Parameter],
    capacities: Sequence[Capacity],
    vocabulary: Vocabulary,
    has_levels: bool,
) -> list[Parameter]:
    """Return one group's rows. What the user writes replaces the Q model's row for the same thing."""
    rows = {row.identity: row for row in base}

    # A path between two factors takes the place of their covariance.
    factor_of = {capacity.log_n: capacity.n for capacity in capacities}
    for row in added:
        left = factor_of.get(row.lhs, row.lhs)
        right = factor_of.get(row.rhs, row.rhs)
        covariance = Parameter(row.level, left, COVARIANCE, right, group=row.group).identity
        if row.op == REGRESSION and left != right and covariance in rows:
            rows[covariance] = replace(rows[covariance], value=0.0)

    for row in added:
        earlier_label = rows[row.identity].label if row.identity in rows else ""
        rows[row.identity] = replace(row, label=row.label or earlier_label)

    for row in rows_for_all_factors(list(rows.values()), capacities):
        rows[row.identity] = row

    factors = factors_of(capacities)
    for row in _further_outcome_rows(list(rows.values()), vocabulary, factors, has_levels):
        row = replace(row, group=base[0].group)
        rows.setdefault(row.identity, row)
    return list(rows.values())


class _Placer:
    """Knows the user's factors, and which variables the syntax describes."""

    def __init__(self, statements: Sequence[Statement], vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._factor_levels: dict[str, int] = {}
        for statement in statements:
            self._check_labels(statement)
            if statement.op == LOADING and statement.lhs not in vocabulary.built_in:
                self._add_factor(statement)

        self._modelled = {self._key(statement.lhs, statement.left) for statement in statements}
        for statement in statements:
            if statement.op in (LOADING, COVARIANCE):
                self._modelled.add(self._key(statement.rhs, statement.right))

    def place(self, statement: Statement) -> Statement:
        by_key = self._vocabulary.by_key
        lhs = self._key(statement.lhs, statement.left)
        rhs = statement.rhs
        if statement.op == REGRESSION:
            works = by_key[lhs].works
            level = statement.level or self._level_of_regression(statement, lhs)
            parts = [self._predictor(part, statement, level, works) for part in rhs.split(PRODUCT)]
            rhs = PRODUCT.join(parts)
        else:
            if rhs:
                rhs = self._key(rhs, statement.right)
            is_of_papers = statement.op == COVARIANCE and self._are_outcomes(lhs, rhs)
            level = statement.level or (WITHIN if is_of_papers else BETWEEN)

        for key, token in ((lhs, statement.left), (rhs, statement.right)):
            if key in by_key:
                self._check_level(by_key[key], token, level)
        if statement.op == LOADING and by_key[lhs].role is not Role.LATENT:
            raise statement.left.error(
                f"{quote(statement.lhs)} is observed. Give the factor a new name."
            )
        if statement.op == REGRESSION and self._vocabulary.factor_of.get(lhs) == rhs:
            raise statement.right.error(
                f"the Q model already has this path, as {rhs} =~ 1*{lhs}. Write it that way."
            )
        return replace(statement, lhs=lhs, rhs=rhs, level=level)

    def _check_labels(self, statement: Statement) -> None:
        for label in statement.modifiers.labels:
            if self._vocabulary.is_column(label):
                name = statement.right.text
                raise statement.right.error(
                    f"{quote(label)} is a column, but before * it is only a label. Write an "
                    f"interaction as {label} + {name} + {label}:{name}, or choose another label."
                )

    def _add_factor(self, statement: Statement) -> None:
        if self._vocabulary.is_column(statement.lhs):
            raise statement.left.error(
                f"{quote(statement.lhs)} is a column. Give the factor a new name."
            )
        level = statement.level or BETWEEN
        if self._factor_levels.setdefault(statement.lhs, level) != level:
            raise statement.left.error("this factor is on both levels. Give each its own name.")

    def _are_outcomes(self, *keys: str) -> bool:
        return all(self._vocabulary.by_key[key].role is Role.OUTCOME for key in keys)

    def _level_of_regression(self, statement: Statement, lhs: str) -> int:
        """An outcome is explained among papers, unless by a variable of the researchers' level."""
        works = self._vocabulary.by_key[lhs].works
        parts = statement.rhs.split(PRODUCT)
        keys = [self._modelled_predictor(part, statement.right, works) for part in parts]
        if not self._are_outcomes(lhs):
            return BETWEEN
        if len(keys) == 1 and keys[0] is not None and not self._are_outcomes(keys[0]):
            return BETWEEN
        return WITHIN

    def _key(self, name: str, token: Token) -> str:
        """Return the key of a variable that the model describes."""
        if PRODUCT in name:
            raise token.error("a product can only predict, on the right of ~.")
        if name in self._vocabulary.built_in:
            return name
        if name in self._factor_levels:
            return self._vocabulary.key(Variable(Role.LATENT, name))
        return self._vocabulary.key(self._as_modelled(name, token))

    def _as_modelled(self, name: str, token: Token) -> Variable:
        column, category = self._vocabulary.find(name, token, factors=self._factor_levels)
        role = Role.OUTCOME if column in self._vocabulary.varying else Role.PERSON
        return Variable(role, column, category=category)

    def _modelled_predictor(self, name: str, token: Token, works: str) -> str | None:
        """Return the key of a predictor if the model also describes it."""
        vocabulary = self._vocabulary
        if name in vocabulary.built_in or name in self._factor_levels:
            return self._key(name, token)
        if works:
            column, _ = vocabulary.find(name, token, works, self._factor_levels)
            if vocabulary.is_column_of(column, works):
                return None
        # Making a key for every predictor would turn each one that varies into an outcome.
        key = vocabulary.known_key(self._as_modelled(name, token))
        return key if key in self._modelled else None

    def _predictor(self, name: str, statement: Statement, level: int, works: str) -> str:
        """Return the key of one part of a regression's right side."""
        vocabulary = self._vocabulary
        token = statement.right
        key = self._modelled_predictor(name, token, works)
        if key is not None:
            is_person_variable = level == BETWEEN and vocabulary.by_key[key].role is Role.PERSON
            if PRODUCT in statement.rhs and not is_person_variable:
                raise token.error(
                    f"qsem does not support products with {quote(name)}, which is latent or an "
                    "outcome."
                )
            return key

        if level == WITHIN:
            column, category = vocabulary.find(name, token, works)
            return vocabulary.key(Variable(Role.PAPER_COVARIATE, column, works, category))
        column, category = vocabulary.find(name, token)
        if column in vocabulary.varying:
            raise token.error(
                f"{quote(name)} differs between a researcher's papers, so it cannot predict "
                f"{statement.lhs}. Write impact ~ {token.text}, or add a column with its mean."
            )
        return vocabulary.key(Variable(Role.PERSON, column, category=category))

    def _check_level(self, variable: Variable, token: Token, level: int) -> None:
        if variable.role not in (Role.LATENT, Role.PERSON):
            return
        its_level = self._factor_levels.get(variable.column, BETWEEN)
        if its_level != level:
            about = "researchers" if its_level == BETWEEN else "papers"
            raise token.error(
                f"{quote(variable.column)} is about {about}, so it belongs under level: {its_level}."
            )


def _further_outcome_rows(
    rows: list[Parameter], vocabulary: Vocabulary, factors: list[str], has_levels: bool
) -> list[Parameter]:
    """Return the default rows of the outcomes besides impact.

    Each has luck. Unless the syntax says what it is between researchers, it has a part there like
    that of Q: with the same predictors, and free to covary with the factors.
    """
    by_key = vocabulary.by_key
    table = ParameterTable(tuple(rows))
    within = table.block(WITHIN)
    between = table.block(BETWEEN)
    named = without(unique([*within.modelled, *between.modelled]), vocabulary.built_in)
    outcomes = [key for key in named if by_key[key].role is Role.OUTCOME]
    added = [Parameter(WITHIN, key, COVARIANCE, key) for key in outcomes]
    if has_levels:
        return added

    related = {name for row in between.rows if row.rhs for name in (row.lhs, row.rhs)}
    unrelated = without(outcomes, related)
    predictors_of_q = [row.rhs for row in between.rows if (row.lhs, row.op) == ("Q", REGRESSION)]
    for outcome in unrelated:
        adjusted_for = {
            by_key[row.rhs].column
            for row in within.rows
            if row.lhs == outcome and row.rhs in by_key
        }
        for predictor in without(predictors_of_q, vocabulary.built_in):
            if predictor not in by_key or by_key[predictor].column not in adjusted_for:
                added.append(Parameter(BETWEEN, outcome, REGRESSION, predictor))
        added += [Parameter(BETWEEN, outcome, COVARIANCE, other) for other in (outcome, *factors)]
    added += [
        Parameter(BETWEEN, one, COVARIANCE, other) for one, other in combinations(unrelated, 2)
    ]
    return added
