"""Large CSV and Parquet files, through an embedded DuckDB with bounded memory.

One pass writes the cleaned columns to temporary buckets of researchers. Each later query then needs
memory for only one bucket, however large the files are.
"""

import glob
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import narwhals as nw
from tqdm import tqdm

from qsem.data.columns import ColumnOptions
from qsem.data.engines import to_pandas
from qsem.data.labels import FORMULA_START
from qsem.data.numbers import BadValueError, parse_numbers
from qsem.data.sources import check_years_not_in_folders
from qsem.data.writer import replacing, write_table
from qsem.errors import DataError, counted, first_and_more, quote
from qsem.model.years import YearOption
from qsem.pooled.cleaning import cleaned, is_long, roles_of
from qsem.pooled.fitting import fit_parts
from qsem.pooled.parts import Frame, Parts
from qsem.pooled.result import PooledFit
from qsem.pooled.scanning import check_labels_alike, header_of, scanned
from qsem.pooled.values import SPACES, Values, values_by_name

MEMORY_LIMIT = "900MB"
BUCKET_PAPERS = 3_000_000
_MOST_THREADS = 16  # each needs its own buffers
_BYTES_A_ROW = {".gz": 4, "": 16}  # at the least, in a text file
_MOST_IN_A_SHEET = 1_048_575
# Ids that differ only in case or spaces must meet in one bucket, where they are noticed.
_BUCKET = f"hash(lower(regexp_replace(id::VARCHAR, '[{SPACES}]', '', 'g'))) % {{}} AS bucket"


class Files:
    def __init__(
        self, paths: Sequence[Path], options: ColumnOptions, folder: Path, threads: int | None
    ) -> None:
        self._paths, self._options, self._folder = paths, options, folder
        self._headers = [header_of(path, options) for path in paths]
        self._name = first_and_more(paths)
        settings = {
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": str(folder / "spill"),
            "preserve_insertion_order": "false",
        }
        self._database = duckdb.connect(
            config={**settings, "autoinstall_known_extensions": "false"}
        )
        cores = self._database.sql("SELECT current_setting('threads')").fetchall()[0][0]
        self._database.execute(f"SET threads = {min(threads or cores, _MOST_THREADS):d}")
        self._database.execute(
            "SET enable_progress_bar = true; SET enable_progress_bar_print = false"
        )

    @property
    def is_long(self) -> bool:
        return is_long(list(self._headers[0].names), self._options)

    def fit(
        self, wanted: tuple[Sequence[str], Sequence[str]], year_effects: YearOption
    ) -> PooledFit:
        first = self._headers[0]
        roles, _ = roles_of(list(first.names), self._name, self._options)
        if "year" not in roles:
            check_years_not_in_folders(self._paths)
        labels = [roles[role] for role in ("researcher", "paper") if role in roles]
        check_labels_alike(self._paths, self._headers, [*labels, *wanted[0], *wanted[1]])
        rows = nw.from_native(scanned(self._database, self._paths, self._headers))
        papers, source = cleaned(
            rows, list(first.names), self._name, self._options, wanted, is_typed=not first.separator
        )
        if {header.separator for header in self._headers} - {"", ","}:
            values = values_by_name(rows, first.names)
            for alias, column in source.checked.items():
                if alias != "year" and not (alias == "y" and source.logarithms):
                    self._check_points(values[column])
        above = sum(header.row for header in self._headers)
        source.careers.notes.extend(
            [f"{self._name}: skipped {counted(above, 'row')} above the header."] * (above > 0)
        )
        buckets = self._buckets(papers, self._most_rows(rows) // BUCKET_PAPERS + 1)
        with tqdm(desc="Summing", unit=" queries", leave=False) as progress:
            return fit_parts(Parts(buckets, progress.update), source, year_effects)

    def write_scores(self, fit: PooledFit, path: Path) -> None:
        """Sorted by id, which is text as in any file."""
        (folder := self._folder / "scores").mkdir()
        for number, part in enumerate(
            tqdm(fit.score_parts().frames, desc="Scoring", unit=" buckets", leave=False)
        ):
            part.with_columns(researcher=Values(part, "researcher", "").text).sink_parquet(
                folder / f"{number}.parquet"
            )
        scores, name = (
            self._database.read_parquet(self._all_in(folder)).order("researcher"),
            path.name.lower(),
        )
        if name.endswith(".xlsx") and fit.n_researchers > _MOST_IN_A_SHEET:
            raise DataError(
                f"A sheet cannot hold {fit.n_researchers:,} rows. Write .csv or .parquet instead."
            )
        if name.endswith(".xlsx"):
            return write_table(to_pandas(nw.from_native(scores)), path)
        with replacing(path) as draft:
            if name.endswith(".parquet"):
                return scores.to_parquet(str(draft))
            formula = nw.col("researcher").str.contains(f"^'*{FORMULA_START}")
            text = (
                nw.when(formula)
                .then(nw.concat_str(nw.lit("'"), "researcher"))
                .otherwise("researcher")
            )
            guarded = nw.from_native(scores).with_columns(researcher=text).to_native()
            return guarded.to_csv(
                str(draft), sep="\t" if ".tsv" in path.suffixes else ",", header=True
            )

    def close(self) -> None:
        self._database.close()

    def _check_points(self, values: Values) -> None:
        """Between semicolons or tabs, 1.234 could be written for 1234."""
        sample = values.sample(nw.col("value").str.contains(r"^[0-9]+\.[0-9]+$"))
        try:
            parse_numbers(sample, point_is_decimal=False)
        except BadValueError as bad:
            raise DataError(
                f"{self._name}, column {quote(values.name)}: "
                f"{quote(sample[bad.position])} {bad.problem}"
            ) from None

    def _most_rows(self, rows: Frame) -> int:
        """Parquet states them; counting those of text would take a pass over it."""
        if not self._headers[0].separator:
            return rows.to_native().aggregate("count(*)").fetchall()[0][0]
        return sum(
            path.stat().st_size // _BYTES_A_ROW.get(path.suffix.lower(), _BYTES_A_ROW[""])
            for path in self._paths
        )

    def _buckets(self, papers: Frame, number: int) -> list[Frame]:
        folder, rows = (
            self._folder / "papers",
            papers.to_native().project("*, " + _BUCKET.format(number)),
        )
        self._with_progress(
            lambda: rows.to_parquet(str(folder), partition_by=["bucket"], row_group_size=30_000)
        )
        if not (buckets := sorted(folder.glob("bucket=*"))):
            raise DataError(f"{self._name} has no rows of data.")
        return [
            nw.from_native(self._database.read_parquet(self._all_in(own))).select(papers.columns)
            for own in buckets
        ]

    def _with_progress(self, work: Callable[[], object]) -> None:
        form = "{l_bar}{bar}| {elapsed}<{remaining}"
        with (
            ThreadPoolExecutor(1) as pool,
            tqdm(desc="Reading", total=100, leave=False, bar_format=form) as progress,
        ):
            job = pool.submit(work)
            try:
                while wait([job], timeout=0.5).not_done:
                    progress.update(max(self._database.query_progress() - progress.n, 0))
            finally:
                self._database.interrupt()  # after Ctrl+C
            job.result()

    @staticmethod
    def _all_in(folder: Path) -> list[str]:
        return [glob.escape(str(path)) for path in sorted(folder.glob("*.parquet"))]


@contextmanager
def opened(paths: Sequence[Path], options: ColumnOptions, threads: int | None) -> Iterator[Files]:
    with tempfile.TemporaryDirectory(prefix="qsem-") as folder:
        try:
            with closing(Files(paths, options, Path(folder), threads)) as files:
                yield files
        except duckdb.Error as error:
            cause = " ".join(str(error).split("Possible")[0].split())[:400]
            raise DataError(
                f"DuckDB could not work through {paths[0]}: {cause} It takes plain UTF-8 CSV or "
                "Parquet, and needs space in the temporary folder. For other files, add "
                "--in-memory."
            ) from error
