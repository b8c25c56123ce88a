"""A model: its parameter table and its design, what it is made of, and what that rules out."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from qsem.errors import ModelError, listing, quote
from qsem.model.design import Design, YearEffects
from qsem.model.specification import Specification
from qsem.syntax.table import WITHIN, ParameterTable


class Ingredient(Enum):
    """Something that a model has beyond the Q model with covariates."""

    COUNTS = auto()
    DRIFT = auto()
    UNITS = auto()
    PROBIT = auto()
    GROUPS = auto()
    SYNTAX = auto()
    OTHER_WORKS = auto()
    FURTHER_OUTCOMES = auto()
    PAPER_FACTORS = auto()
    EVENT = auto()


# With these the likelihood has no sufficient sums, so that the papers must be in memory.
_BEYOND_PATTERNS = (Ingredient.PROBIT, Ingredient.UNITS, Ingredient.DRIFT, Ingredient.COUNTS)
_BEYOND_COVARIATES = (Ingredient.SYNTAX, Ingredient.GROUPS, Ingredient.OTHER_WORKS)
_BEYOND_IMPACT = (Ingredient.PAPER_FACTORS, Ingredient.FURTHER_OUTCOMES)

_CANNOT_GO_WITH = {
    Ingredient.COUNTS: (Ingredient.DRIFT, Ingredient.OTHER_WORKS, *_BEYOND_IMPACT),
    Ingredient.DRIFT: _BEYOND_IMPACT,
}


class Use(NamedTuple):
    """Something that is done with a model, the ingredients that rule it out, and what to try."""

    name: str
    obstacles: tuple[Ingredient, ...]
    advice: str


BOOTSTRAP = Use("se='bootstrap'", _BEYOND_PATTERNS, "Use se='auto', 'observed' or 'robust'.")
SEMOPY_ENGINE = Use(
    "engine='semopy'",
    (*_BEYOND_PATTERNS, *_BEYOND_COVARIATES),
    "It fits the Q model with covariates. Use the default engine, or qsem export --to semopy.",
)
EXPORT = Use(
    "Writing a model for lavaan, Mplus or semopy",
    (Ingredient.COUNTS, Ingredient.DRIFT, Ingredient.PROBIT),
    "Leave that out. For drift, the manual gives the same model for glmmTMB.",
)
EXPORT_OF_UNITS = Use(
    "Writing units for lavaan", _BEYOND_COVARIATES, "lavaan has only two levels. Leave that out."
)
EXPORT_OF_TWO_LEVELS = Use(
    "Writing for Mplus, for semopy or in the long layout",
    (Ingredient.UNITS,),
    "qsem writes units only for lavaan, in the wide layout.",
)
COMPARING_FAMILIES = Use(
    "compare_families()",
    (Ingredient.EVENT, Ingredient.DRIFT),
    "It compares the counts as they are, under a constant Q. Use a fit without that.",
)
CHECKS = Use("check()", (Ingredient.EVENT,), "Check a fit with drift=True and without the event.")
PAPERS_NEEDED = Use(
    "papers_needed()",
    (Ingredient.DRIFT,),
    "The reliability of the lasting Q depends on the papers' years as much as on their number. Use a "
    "fit without drift.",
)
RANKING = Use(
    "A ranking, forecast, trajectory, report or reference",
    (Ingredient.EVENT,),
    "Such a fit takes the effect out of the scores. To compare people, fit without it.",
)
ADJUSTED_IMPACT = Use(
    "Adjusting impact",
    (Ingredient.COUNTS,),
    "Such a fit has its effects on the rate. Use a log-normal fit, or the figures of fit.check().",
)


@dataclass(frozen=True, eq=False)
class Model:
    """What is estimated, and how careers become its variables. It holds no papers."""

    specification: Specification  # with the columns as the data spell them
    table: ParameterTable
    design: Design
    labels: dict[str, str]  # how the results show the syntax's names
    incomplete: tuple[str, ...]  # the covariates that are modelled only because they have gaps
    person_gaps: dict[str, int]  # how many researchers lack each person term, by its title
    notes: list[str]
    longest_career: float = 0.0  # in years, of three or more; only for a career curve

    @cached_property
    def ingredients(self) -> dict[Ingredient, str]:
        """What the model has, each with the words for it in a message."""
        specification = self.specification
        design = self.design
        within = self.table.block(WITHIN)
        works = [capacity.works for capacity in design.capacities[1:]]
        factors = [self.labels[name] for name in within.latent]
        outcomes = [self.labels[name] for name in design.papers.outcomes if name != "impact"]
        outcome = "" if design.binary is None else design.binary.label
        drift = "drift=True (--drift)"
        if specification.event:
            drift = "the drift of event= (--event), which drift=False (--no-drift) turns off"
        candidates = {
            Ingredient.COUNTS: (specification.for_counts, f"family={specification.family!r}"),
            Ingredient.DRIFT: (specification.drift, drift),
            Ingredient.UNITS: (design.unit, "unit= (--unit)"),
            Ingredient.PROBIT: (outcome, f"the probit for the yes-or-no outcome {quote(outcome)}"),
            Ingredient.EVENT: (specification.event, "event= (--event)"),
            Ingredient.GROUPS: (design.groups, "group="),
            Ingredient.SYNTAX: (specification.has_syntax, "model="),
            Ingredient.OTHER_WORKS: (works, f"tables of other works ({listing(works)})"),
            Ingredient.FURTHER_OUTCOMES: (
                outcomes,
                f"further outcomes of a paper ({listing(outcomes)})",
            ),
            Ingredient.PAPER_FACTORS: (factors, f"factors on level 1 ({listing(factors)})"),
        }
        return {
            ingredient: words for ingredient, (is_there, words) in candidates.items() if is_there
        }

    @property
    def beyond_patterns(self) -> list[str]:
        """The words for those ingredients that lavaan lacks, and that need all papers in memory."""
        return self._words_for(_BEYOND_PATTERNS)

    @property
    def is_plain(self) -> bool:
        """Whether nothing but covariates is added between people."""
        return not self._words_for(_BEYOND_COVARIATES)

    @property
    def family(self) -> str:
        return self.specification.family

    @property
    def for_counts(self) -> bool:
        return self.specification.for_counts

    @property
    def has_drift(self) -> bool:
        return self.specification.drift

    @property
    def year_effects(self) -> YearEffects:
        """What was decided for the papers."""
        return self.design.papers.year_effects

    @property
    def year_names(self) -> set[str]:
        """The syntax's names of the year effects of all works."""
        return {name for works in self.design.works for name in works.year_names}

    @property
    def has_productivity(self) -> bool:
        return self.design.papers.capacity.has_productivity

    @property
    def as_decided(self) -> Specification:
        """The specification with the year effects as they were decided, if all works agree on them."""
        decisions = {works.year_effects.on for works in self.design.works}
        if len(decisions) > 1:
            return self.specification
        return replace(self.specification, year_effects=decisions.pop())

    def check_ingredients(self) -> None:
        """Refuse ingredients that cannot go together."""
        for ingredient, words in self.ingredients.items():
            self.check_allows(
                Use(words, _CANNOT_GO_WITH.get(ingredient, ()), "Leave one of them out.")
            )

    def check_allows(self, use: Use) -> None:
        """Refuse a use of the model that one of its ingredients rules out."""
        obstacles = self._words_for(use.obstacles)
        if obstacles:
            raise ModelError(f"{use.name} cannot go with {obstacles[0]}. {use.advice}")

    def _words_for(self, wanted: tuple[Ingredient, ...]) -> list[str]:
        return [self.ingredients[one] for one in wanted if one in self.ingredients]
