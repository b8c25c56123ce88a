"""What qsem.fit returns."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qsem.data.careers import Careers
from qsem.data.engines import is_engine_frame
from qsem.data.sources import Source
from qsem.data.writer import write_text
from qsem.errors import DataError
from qsem.results.fitted import Fitted

if TYPE_CHECKING:  # a plain fit does not wait for these
    from qsem.checks.result import Checks
    from qsem.ranking.table import Ranking
    from qsem.ranking.yardstick import Yardstick
    from qsem.simulate.arguments import Seed


class Fit(Fitted):
    """A fitted Q model. With groups, each single number becomes a Series by group."""

    def rank(
        self,
        candidates: Source | Careers | Iterable[object] | None = None,
        *,
        top: int | None = None,
    ) -> Ranking:
        """Compare people by their records alone, with the parameters' uncertainty included.

        candidates: by default everyone; or a list of ids; or newcomers' papers, as `qsem.read` takes.
        top: the k of p_top, the chance of being among the first k.
        """
        from qsem.ranking.table import checked_top, find_people
        from qsem.ranking.yardstick import lone_members

        careers = self.model.careers
        people = np.arange(self.n_researchers)
        if candidates is not None:
            if isinstance(candidates, Careers | str) or _is_source(candidates):
                return self._rank_newcomers(candidates, top)  # type: ignore[arg-type]
            wanted = list(candidates) if isinstance(candidates, Iterable) else [candidates]
            if not wanted:
                raise DataError("There are no candidates. Give ids, or papers.")
            if all(map(_is_source, wanted)):
                return self._rank_newcomers(wanted, top)  # type: ignore[arg-type]
            people = np.unique(find_people(wanted, careers, people))
        checked_top(top, len(people))
        remark = f"Q is measured against all {self.n_researchers:,} researchers of the fit."
        remarks = [remark] * (len(people) < self.n_researchers) + lone_members(
            self._yardstick, careers
        )
        return self._yardstick.rank(careers, people, top, tuple(remarks))

    def save(self, path: str | os.PathLike[str], *, downloaded: int | None = None) -> Path:
        """Write a reference population for `qsem.load`, as JSON without any individual's data.

        downloaded: with year effects, the year in which the citations were counted; by default that
            of the latest paper.
        """
        from qsem.ranking.reference import reference_of
        from qsem.ranking.storage import as_json

        text = as_json(reference_of(self, self._yardstick, downloaded))
        return write_text(text, path, self.model.careers.files, (".json",))

    def check(self, *, first: int | None = None, seed: Seed = 0) -> Checks:
        """Test whether the Q model holds, against careers simulated from this fit.

        first: the papers that the back-test scores people on: 10, or fewer if careers are short.
        """
        from qsem.checks.checking import check

        return check(self, first, seed)

    def compare_families(self, *, seed: Seed = 0) -> pd.DataFrame:
        """Rank the families by how they predict each fifth of the papers from the rest."""
        from qsem.checks.held_out import compare_families

        return compare_families(self.model, seed)

    def report(self, path: str | os.PathLike[str], ranking: Ranking | None = None) -> Path:
        """Write one HTML file with all results, and `ranking` or else that of everyone."""
        from qsem.report.page import write_page

        return write_page(path, self.rank() if ranking is None else ranking, self)

    def _rank_newcomers(self, papers: Source | Careers, top: int | None) -> Ranking:
        remark = " Their citations are taken to be from the same download."
        return self._yardstick.rank_newcomers(
            papers, top, remark * self._yardstick.has_year_effects
        )

    @cached_property
    def _yardstick(self) -> Yardstick:
        from qsem.ranking.yardstick import yardstick_of

        return yardstick_of(self)


def _is_source(item: object) -> bool:
    is_file = isinstance(item, str) and os.path.isfile(item)  # noqa: PTH113
    return is_file or isinstance(item, pd.DataFrame | os.PathLike) or is_engine_frame(item)
