"""qsem fit on large simulated files, through DuckDB or Spark. Linux only.

python benchmarks/large_files.py FOLDER [MILLIONS OF PAPERS] [--spark]
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import duckdb

SPARK = """
import sys, qsem
from pyspark.sql import SparkSession
options = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.executor.memory": "4g"}
spark = SparkSession.builder.master("local-cluster[2,1,4096]").config(map=options).getOrCreate()
print(qsem.fit(spark.read.parquet(sys.argv[1]), year_effects=sys.argv[2] == "--year-effects"))
"""
folder, millions = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 100


def make():
    """About 20 papers a researcher, shuffled, with Var(Q) 0.45 and luck 1.75 before rounding."""
    duckdb.sql(f"""
        SET enable_progress_bar = false;
        CREATE MACRO uniform(key, salt) AS (hash(key * 16 + salt) % 1000000007 + 0.5) / 1000000007;
        CREATE MACRO normal(key, salt) AS
            sqrt(-2 * ln(uniform(key, salt))) * cos(2 * pi() * uniform(key, salt + 1));
        CREATE VIEW papers AS
        WITH people AS (
            SELECT i, unnest(range(ceil(exp(2.6 + 0.86 * normal(i, 0)))::INT)) AS j
            FROM range({millions * 50_200}) AS t(i)
        ), dated AS (
            SELECT i, i * 10000 + j AS key,
                   (1965 + 35 * uniform(i, 2) + 25 * uniform(i * 10000 + j, 8))::INT AS year
            FROM people
        )
        SELECT 'A' || (5000000000 + i) AS author_id, year, 'field ' || i % 25 AS field,
               round(greatest(exp(3 + 0.671 * normal(i, 4) + 1.323 * normal(key, 6)
                                  - greatest(year - 2015, 0) / 5) - 1, 0))::INT AS citations
        FROM dated ORDER BY hash(key);
        COPY papers TO '{folder / "papers.parquet"}';
        COPY (FROM '{folder / "papers.parquet"}') TO '{folder / "papers.csv"}';
    """)


def run(title, *arguments):
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    output, (_, status, usage) = child.stdout.read(), os.wait4(child.pid, 0)
    assert status == 0, f"{title} failed"
    lines = [line for line in output.splitlines() if line.startswith(("Q model", "Log-likelihood"))]
    print(
        f"{title}: {time.perf_counter() - start:.0f} s, {usage.ru_maxrss / 1e6:.2f} GB",
        *lines,
        sep="\n  ",
    )


if sys.argv[-1] == "--make":  # in a process of its own, whose memory the others do not inherit
    sys.exit(make())
if not (folder / "papers.csv").exists():
    subprocess.run([sys.executable, __file__, folder, str(millions), "--make"], check=True)
parquet, fit = folder / "papers.parquet", ("-m", "qsem", "fit")
if sys.argv[-1] == "--spark":
    os.environ |= {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_WORKER_DIR": str(folder),
    }
    for option in ("--no-year-effects", "--year-effects"):
        run(f"Spark {option}", "-c", SPARK, parquet, option)
else:
    run("Parquet, no year effects", *fit, parquet, "--no-year-effects")
    scores, fields = ("--scores", folder / "scores.parquet"), ("--paper-covariate", "field")
    run("CSV, with scores", *fit, folder / "papers.csv", *scores)
    run("Parquet, years and fields, 2 threads", *fit, parquet, *fields, "--threads", 2)
    run("The same, 16 threads, with scores", *fit, parquet, *fields, "--threads", 16, *scores)
