"""Building the model: from a specification and a data set to the parameter table and the design."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from qsem.data.careers import INDICES
from qsem.data.dataset import PAPERS, Dataset
from qsem.errors import ModelError, listing
from qsem.model import additions, families
from qsem.model.capacity import Capacity, drift_rows, factors_of, q_model_rows
from qsem.model.career_time import (
    CURVE_COLUMNS,
    check_can_follow_time,
    check_cohorts_differ,
    longest_career,
)
from qsem.model.design import Design, WorksDesign, YearEffects, effects_of
from qsem.model.events import AFTER_EVENT, with_event
from qsem.model.gaps import gap_scatters, rows_for_gaps, without_idle_dummies
from qsem.model.learning import (
    MOST_EFFECTS,
    LearnedVariables,
    expanded,
    gap_notes,
    learn_groups,
    learn_variables,
    outcome_columns,
)
from qsem.model.model import Model
from qsem.model.outcomes import (
    as_probit,
    binary_outcome,
    few_values_notes,
    index_names,
    index_notes,
    outcome_tallies,
    outcomes_beside,
)
from qsem.model.specification import Specification
from qsem.model.terms import YearPools
from qsem.model.units import check_can_have_units, unit_factor, unit_rows
from qsem.model.variables import resolve, resolve_one
from qsem.model.vocabulary import Names, Role, Variable, Vocabulary
from qsem.model.years import learn_years
from qsem.syntax.parser import rows_of
from qsem.syntax.table import (
    BETWEEN,
    REGRESSION,
    WITHIN,
    Parameter,
    ParameterTable,
    closed,
    complete,
    unique,
)

MOST_COVARIATE_CELLS = 200_000_000  # the researchers of a chunk times the effects


def prepared(dataset: Dataset, specification: Specification) -> Dataset:
    """Return the data as the specified model is built on them, and fitted to them."""
    if specification.needs_all_papers:
        dataset = dataset.in_memory()
    return with_event(dataset, specification) if specification.event else dataset


def build(dataset: Dataset, specification: Specification) -> Model:
    """Build the specified model for these data."""
    specification = _with_columns_resolved(dataset, specification)
    check_can_follow_time(dataset, specification)
    unit_notes = check_can_have_units(dataset, specification)
    syntax = specification.parsed
    capacities = [
        Capacity(works, specification.productivity and dataset.productivity_varies(works))
        for works in [PAPERS, *dataset.other_works]
    ]
    groups = None if specification.group is None else learn_groups(dataset, specification.group)
    group_names = () if groups is None else groups.levels
    n_groups = len(group_names) or 1

    # 1. Write the rows. Their variables have keys in place of names, as `Vocabulary` explains.
    vocabulary = Vocabulary(dataset, capacities, specification)
    written_rows = _written_rows(specification, capacities, vocabulary, group_names)
    user_labels = [row.label for row in written_rows]
    user_labels += [definition.name for definition in syntax.definitions]
    taken_names = [*vocabulary.built_in, *user_labels, *map(unit_factor, factors_of(capacities))]
    names = Names(taken_names, [capacity.impact for capacity in capacities])
    decisions, pools = _years(dataset, specification, vocabulary)
    year_rows = _year_rows(
        written_rows, vocabulary, set(pools), names, are_shared=groups is not None
    )
    # A paper and a grant are never one row, so their residuals have no covariance to estimate.
    apart = set(map(frozenset, combinations([capacity.impact for capacity in capacities], 2)))
    keyed_rows = [
        row
        for row in complete(written_rows + year_rows).rows
        if row.level != WITHIN or {row.lhs, row.rhs} not in apart or row in written_rows
    ]

    # 2. Learn the design. Each key then gives way to a name, or to one row for each of its effects.
    learned = learn_variables(dataset, keyed_rows, vocabulary, pools, names)
    works = tuple(
        _works_design(capacity, vocabulary, learned, decisions, specification.drift)
        for capacity in capacities
    )
    design = Design(works, learned.terms_of(None), groups, specification.unit)
    _check_size(dataset, design)
    named_rows = expanded(keyed_rows, learned, user_labels)

    tallies = outcome_tallies(dataset, design, named_rows)
    binary = binary_outcome(dataset, design, named_rows, tallies, learned.labels)
    if binary is not None:
        design = replace(design, binary=binary)
        named_rows = as_probit(named_rows, binary)
    may_have_indices = specification.has_syntax or set(INDICES) & set(specification.covariates)
    indices = index_names(dataset, design) if may_have_indices else set()
    predictor_rows = _rows_for_predictors(named_rows, design, indices)
    notes = _added_notes(predictor_rows, learned.labels)
    notes += index_notes(indices, named_rows, learned.labels)
    if binary is None:
        notes += few_values_notes(tallies, learned.labels)
    named_rows += predictor_rows

    # 3. Drop the effects that the data cannot estimate, and model the covariates that have gaps.
    with_gaps, person_gaps = _person_gaps(learned)
    rows, idle_notes = without_idle_dummies(dataset, design, named_rows, with_gaps)
    gap_rows, hidden_notes = _gap_rows(dataset, design, rows, with_gaps, learned.labels)
    rows += gap_rows
    if specification.drift:
        rows += drift_rows(n_groups)
    with_units = design.factors if design.unit else []
    rows += unit_rows(with_units, n_groups)
    table = replace(
        closed(ParameterTable(tuple(rows), tuple(syntax.definitions), tuple(syntax.constraints))),
        unit_factors=tuple(map(unit_factor, with_units)),
        binary=binary.name if binary else "",
        without_variance=outcomes_beside(indices, named_rows),
    )

    model = Model(
        specification=specification,
        table=table,
        design=design,
        labels=learned.labels,
        incomplete=tuple(unique(row.lhs for row in gap_rows)),
        person_gaps=person_gaps,
        notes=gap_notes(learned) + idle_notes + hidden_notes + unit_notes + notes,
        longest_career=longest_career(dataset) if specification.career_curve else 0.0,
    )
    model.check_ingredients()
    if model.for_counts:
        families.check_can_fit_counts(model, dataset.careers())
    return model


def _with_columns_resolved(dataset: Dataset, specification: Specification) -> Specification:
    covariates = resolve(dataset, specification.covariates)
    paper_covariates = resolve(dataset, specification.paper_covariates)
    both = [name for name in covariates if name in paper_covariates]
    if both:
        raise ModelError(
            f"{listing(both)} is both a person and a paper covariate, and the two effects are "
            "collinear. Give it as one."
        )
    return replace(
        specification,
        covariates=covariates,
        paper_covariates=paper_covariates,
        group=resolve_one(dataset, specification.group, "group"),
        unit=resolve_one(dataset, specification.unit, "unit"),
        event=resolve_one(dataset, specification.event, "column of events"),
    )


def _written_rows(
    specification: Specification,
    capacities: list[Capacity],
    vocabulary: Vocabulary,
    group_names: Sequence[str],
) -> list[Parameter]:
    """Return the rows of the Q model, of the options and of the user's syntax, without defaults."""
    option_rows = []
    for factor in factors_of(capacities):
        for column in specification.covariates:
            key = vocabulary.key(Variable(Role.PERSON, column))
            option_rows.append(Parameter(BETWEEN, factor, REGRESSION, key))
    curve = CURVE_COLUMNS if specification.career_curve else ()
    event = (AFTER_EVENT,) if specification.event else ()
    for column in (*event, *specification.paper_covariates, *curve):
        key = vocabulary.key(Variable(Role.PAPER_COVARIATE, column))
        option_rows.append(Parameter(WITHIN, "impact", REGRESSION, key))

    statements = specification.parsed.statements
    added = rows_of(additions.placed(statements, vocabulary), group_names)
    has_levels = any(statement.level for statement in statements)
    n_groups = len(group_names) or 1
    rows = []
    for group in range(n_groups):
        base = q_model_rows(capacities, group, n_groups)
        base += [replace(row, group=group) for row in option_rows]
        added_here = [row for row in added if row.group == group]
        rows += additions.merged(base, added_here, capacities, vocabulary, has_levels)
    return rows


def _rows_for_predictors(
    rows: list[Parameter], design: Design, indices: set[str]
) -> list[Parameter]:
    plain_terms = [term for term in design.person_terms if term.is_number]
    in_products = {
        column.name
        for term in design.person_terms
        if len(term.columns) > 1
        for column in term.columns
    }
    numbers = {term.effects[0].name for term in plain_terms if term.title not in in_products}
    added = []
    for group in range(len(design.group_names) or 1):
        its_rows = [row for row in rows if row.group == group]
        added += additions.rows_for_predictors(its_rows, design.capacities, numbers - indices)
    return [row for row in added if row.rhs not in indices]


def _added_notes(rows: list[Parameter], labels: dict[str, str]) -> list[str]:
    relations = [
        f"{labels.get(row.lhs, row.lhs)} {row.op} {labels.get(row.rhs, row.rhs)}"
        for row in rows
        if row.rhs and not row.is_variance
    ]
    if not relations:
        return []
    return [
        "So that an outcome's predictors may be related, qsem added "
        f"{listing(unique(relations), 8)}."
    ]


def _years(
    dataset: Dataset, specification: Specification, vocabulary: Vocabulary
) -> tuple[dict[str, YearEffects], dict[str, YearPools]]:
    """Return the decision on year effects for each table of works, and the pools where they are on."""
    decisions = {}
    pools = {}
    for works, columns in outcome_columns(vocabulary).items():
        option = specification.year_effects
        if works and "year" not in dataset.columns_of(works):
            option = False
        is_needed = (specification.career_curve or specification.event) and not works
        is_turned_on = is_needed and option == "auto"
        if is_turned_on:
            option = True
        decision, its_pools = learn_years(dataset, option, works, columns, specification.for_counts)
        if is_turned_on and decision.on:
            subject = "an event" if specification.event else "a career curve"
            decision = replace(decision, reason=f"because {subject} needs them")
        if specification.career_curve and decision.on and not works:
            check_cohorts_differ(dataset)
        decisions[works] = decision
        if its_pools is not None:
            pools[works] = its_pools
    return decisions, pools


def _year_rows(
    rows: list[Parameter],
    vocabulary: Vocabulary,
    adjusted: set[str],
    names: Names,
    are_shared: bool,
) -> list[Parameter]:
    """Give each outcome of the adjusted works its year effects. A label shares them among groups."""
    year_rows = []
    labels: dict[str, str] = {}
    for row in rows:
        outcome = vocabulary.by_key[row.lhs]
        is_luck = row.level == WITHIN and row.is_variance and outcome.role is Role.OUTCOME
        if not is_luck or outcome.works not in adjusted:
            continue
        if are_shared and row.lhs not in labels:
            labels[row.lhs] = names.new("years", is_paper_variable=True)
        key = vocabulary.key(Variable(Role.YEARS, "year", outcome.works))
        label = labels.get(row.lhs, "")
        year_rows.append(Parameter(WITHIN, row.lhs, REGRESSION, key, label=label, group=row.group))
    return year_rows


def _works_design(
    capacity: Capacity,
    vocabulary: Vocabulary,
    learned: LearnedVariables,
    decisions: dict[str, YearEffects],
    has_drift: bool,
) -> WorksDesign:
    outcomes = {
        learned.names[key]: variable.column
        for key, variable in vocabulary.by_key.items()
        if variable.role is Role.OUTCOME and variable.works == capacity.works
    }
    terms = learned.terms_of(capacity.works)
    return WorksDesign(
        capacity, outcomes, terms, decisions[capacity.works], has_drift and not capacity.works
    )


def _check_size(dataset: Dataset, design: Design) -> None:
    n_effects = len(effects_of(design.terms))
    n_researchers = max(dataset.census.chunk_sizes)
    if n_effects > MOST_EFFECTS or n_effects * n_researchers > MOST_COVARIATE_CELLS:
        raise ModelError(
            f"The covariates and years make {n_effects:,} effects for {n_researchers:,} "
            f"researchers. The limits are {MOST_EFFECTS:,} effects, and {MOST_COVARIATE_CELLS:,} "
            "for the two numbers' product. Merge categories, or leave a covariate out."
        )


def _person_gaps(learned: LearnedVariables) -> tuple[set[str], dict[str, int]]:
    """Return the names of the person effects that have gaps, and the number of gaps in each term."""
    names = set()
    n_gaps = {}
    for key, (subject, term) in learned.terms.items():
        if subject is None:
            gaps = learned.tallies[key].n_gaps
            names |= {effect.name for effect, n in zip(term.effects, gaps, strict=True) if n}
            n_gaps[term.title] = int(gaps.sum())
    return names, n_gaps


def _gap_rows(
    dataset: Dataset,
    design: Design,
    rows: list[Parameter],
    with_gaps: set[str],
    labels: dict[str, str],
) -> tuple[list[Parameter], list[str]]:
    table = ParameterTable(tuple(rows))
    if with_gaps.isdisjoint(table.block(BETWEEN).covariates):
        return [], []
    scatters = dataset.chunks.total(
        lambda careers: gap_scatters(
            table, BETWEEN, with_gaps, design.person_columns(careers), design.group_codes(careers)
        )
    )
    return rows_for_gaps(table, BETWEEN, with_gaps, scatters, labels)
