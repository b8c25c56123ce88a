"""The rankings that a report shows side by side."""

from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from qsem.arrays import Ints
from qsem.data.dataset import Dataset
from qsem.errors import ModelError
from qsem.output.report.titles import papers_with_titles
from qsem.ranking.explanation import Explanation, explanation_of
from qsem.ranking.members import Ranker
from qsem.ranking.model import ModelBasis
from qsem.ranking.table import Ranking


@dataclass(frozen=True, eq=False)
class Subjects:
    """`lead` is the ranking that was asked for. `other` is its forecast, or its record so far."""

    lead: Ranking
    other: Ranking | None
    dataset: Dataset | None = None  # the fit's, if they are its members

    @classmethod
    def of(cls, ranking: Ranking, ranker: Ranker | None) -> "Subjects":
        """Add the other ranking, if the fit's ranker or a saved reference has a model for it."""
        if not isinstance(ranking, Ranking):
            kind = type(ranking).__name__
            raise ModelError(
                f"A report takes what rank() or forecast() returns, whole, not a {kind}."
            )
        basis = ranking.basis
        if not isinstance(basis, ModelBasis) or not basis.observed.papers.counted.is_dated.any():
            return cls(ranking, None)
        model = basis.other_model
        if model is None and ranker is not None:
            model = ranker.other_model(basis.fitted_model, basis.context.asked_for)
        if model is None:
            return cls(ranking, None)
        context = replace(basis.context, other_scores={})
        return cls(ranking, model.rank(basis.observed.papers.counted, basis.top, context))

    @property
    def sides(self) -> dict[str, Ranking]:
        """Those that there are of "record" and "forecast", in that order."""
        rankings = [one for one in (self.lead, self.other) if one is not None]
        rankings.sort(key=lambda one: one.years is not None)
        return {"record" if one.years is None else "forecast": one for one in rankings}

    @cached_property
    def order(self) -> Ints:
        """The researchers' positions, from the lead's first rank to its last."""
        return self.lead.basis.careers.researchers.index.get_indexer(self.lead.in_order().index)

    @cached_property
    def papers(self) -> pd.DataFrame:
        """The papers of those who are ranked."""
        careers = self.lead.basis.careers
        return careers.papers if self.dataset is None else papers_with_titles(careers, self.dataset)

    @cached_property
    def explanation(self) -> Explanation | None:
        """That of the record, or else of the forecast. Units have none."""
        basis = next(iter(self.sides.values())).basis
        return explanation_of(basis) if isinstance(basis, ModelBasis) else None
