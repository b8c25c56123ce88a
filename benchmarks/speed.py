"""Time every feature through Python and through the command, beside its floor.

    python benchmarks/speed.py [WORD ...] [--researchers 2000 --researchers 20000]

Words choose the features whose names have them. Times are seconds of CPU, and each run has a process of
its own. Python's time is that of the call, on a DataFrame and after the imports. The command's time and
the peak memory are those of the whole process, on a CSV file. It needs Linux.

The word `start` gives instead what each command spends on starting, beside importing pandas and SciPy.
The word `goals` sets the features that real careers need beside the multiples that they should reach.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE = Path(__file__).parent.resolve()
FEW = 100  # researchers, on whom Python's call is first run, so that it has imported all it needs
# A short call is run again, and its best time counts, since fresh memory can add a third to it.
MOST_RUNS = 3
ENOUGH_SECONDS = 1.5

GROUP_BY = "papers.groupby(['researcher', 'year'])['citations'].agg(['size', 'sum'])"
EACH_GROUP = "[qsem.fit(own, year_effects=False).summary() for _, own in papers.groupby('cohort')]"
PANDAS_READS = "export_files.read_with_pandas(Path('scopus').iterdir())"
GAPS = [f"x{number}" for number in range(20)]
LATENT = "ability =~ x0 + x1 + x2; Q + N ~ ability"

TIMED_CALL = """
import os, sys, time, warnings
from pathlib import Path
sys.path.append({here!r})
import export_files, numpy as np, pandas as pd, qsem
for folder in {folders!r}:
    os.chdir(folder)
    if Path("papers.parquet").exists():
        papers = pd.read_parquet("papers.parquet")
        n = papers["researcher"].nunique()
    {before}
    start = time.process_time()
    {code}
print(time.process_time() - start)
"""

# The second run of a command has nothing left to start, so it shows how much is work.
COMMAND_TWICE = """
import sys, time
from qsem.cli.main import main
for _ in range(2):
    start = time.process_time()
    main(sys.argv[1:], standalone_mode=False)
print(time.process_time() - start)
"""
ONLY_IMPORTS = "import pandas, scipy.linalg; print(0)"
STARTED_COMMANDS = (
    "--help",
    "fit papers.csv",
    "rank papers.csv",
    "rank papers.csv --reference reference.json",
    "rank papers.csv --report report.html",
    "forecast papers.csv",
    "check papers.csv",
    "wide papers.csv --out wide.csv",
    "export papers.csv --to lavaan --out script --overwrite",
    "simulate -n 100 --out new.csv",
)
N_STARTS = 5

# The researchers, and the most times the group-by of 20,000 that a feature should take.
GOALS = {
    "fit, drift": (20_000, 15),
    "fit, units that hardly differ": (20_000, 15),
    "forecast": (20_000, 30),
    "report": (20_000, 45),
    "check": (2_000, 12),
    "compare families": (2_000, 15),
}
N_ROUNDS = 9


class Feature(NamedTuple):
    python: str
    command: str = ""
    floor: str = GROUP_BY
    shape: str = "usual"  # text ids, shuffled rows, about 50 papers each, and citations to date
    before: str = "pass"  # what Python does before the time is taken


def fitting(arguments, options, **further):
    return Feature(
        f"qsem.fit(papers, {arguments}).summary()", f"fit papers.csv {options}", **further
    )


def after_a_fit(call, command="", **further):
    return Feature(f"qsem.fit(papers).{call}", command, **further)


def exporting(program):
    call = f"qsem.export(qsem.build_model(papers), {program!r}, 'script', overwrite=True)"
    return Feature(call, f"export papers.csv --to {program} --out script --overwrite")


FEATURES = {
    "read a Scopus folder": Feature(
        "qsem.read('scopus')", "fit scopus", PANDAS_READS, "Scopus folder"
    ),
    "read a Scopus file": Feature(
        "qsem.read('scopus/all.csv', select=qsem.ALL)",
        "fit scopus/all.csv --select ALL",
        PANDAS_READS,
        "Scopus file",
    ),
    "read a CSV": Feature("qsem.read('papers.csv')", floor="pd.read_csv('papers.csv')"),
    "fit": fitting("year_effects=False", "--no-year-effects"),
    "fit, years": fitting("", ""),
    "fit, years and 25 fields": fitting(
        "paper_covariates='branch'", "--paper-covariate branch", shape="four columns"
    ),
    "fit, robust errors": fitting("covariates='age', se='robust'", "--covariate age --se robust"),
    "fit, 200 resamples": fitting(
        "se='bootstrap', resamples=200", "--se bootstrap --resamples 200"
    ),
    "fit, mediation": fitting(
        "'Q ~ age; salary ~ Q + N + age'", "--model 'Q ~ age; salary ~ Q + N + age'"
    ),
    "fit, two outcomes": fitting("'impact ~~ mentions'", "--model 'impact ~~ mentions'"),
    "fit, grants": Feature(
        "qsem.fit(qsem.read(papers, works={'grant': 'grants.csv'})).summary()",
        "fit papers.csv --works grant=grants.csv",
    ),
    "fit, latent covariate": fitting(repr(LATENT), f"--model {LATENT!r}", shape="gaps"),
    "fit, 20 covariates with gaps": fitting(
        f"covariates={GAPS}", " ".join(f"--covariate {name}" for name in GAPS), shape="gaps"
    ),
    "fit, 80 groups": fitting(
        "group='cohort', year_effects=False", "--group cohort --no-year-effects", floor=EACH_GROUP
    ),
    "fit, units": fitting("unit='place'", "--unit place"),
    "fit, units that hardly differ": fitting("unit='place'", "--unit place", shape="idle units"),
    "fit, units and drift": fitting("unit='place', drift=True", "--unit place --drift"),
    "fit, probit": fitting("'prize ~ Q + N'", "--model 'prize ~ Q + N'"),
    "fit, drift": fitting("drift=True", "--drift"),
    "fit, drift and a covariate": fitting(
        "drift=True, paper_covariates='mentions'", "--drift --paper-covariate mentions"
    ),
    "fit, event": fitting("event='event_year'", "--event event_year", shape="event"),
    "robustness": Feature(
        "qsem.fit(papers, covariates='age').robustness()",
        "fit papers.csv --covariate age --robustness",
    ),
    "fit, Poisson": fitting(
        "family='poisson', year_effects=False", "--family poisson --no-year-effects"
    ),
    "fit, negative binomial": fitting(
        "family='negative_binomial', year_effects=False",
        "--family negative_binomial --no-year-effects",
    ),
    "scores": after_a_fit("scores()", "fit papers.csv --scores scores.csv"),
    "profile intervals": after_a_fit("profile()", "fit papers.csv --profile"),
    "compare two fits": Feature(
        "repr(qsem.compare(qsem.fit(papers), qsem.fit(papers, 'Q ~~ 0*N')))"
    ),
    "trajectories": after_a_fit("trajectories()"),
    "rank": after_a_fit("rank().summary()", "rank papers.csv"),
    "rank, after the fit": Feature("fit.rank().summary()", before="fit = qsem.fit(papers)"),
    "rank, lists of subjects": after_a_fit("rank().summary()", "rank papers.csv", shape="subjects"),
    "rank units": Feature(
        "qsem.fit(papers, unit='place').rank_units()", "rank papers.csv --units --unit place"
    ),
    "rank against a reference": Feature(
        "qsem.load('reference.json').rank(papers)",
        "rank papers.csv --reference reference.json",
    ),
    "forecast": after_a_fit("forecast().summary()", "forecast papers.csv"),
    "save a reference": after_a_fit("save('saved.json')", "fit papers.csv --save saved.json"),
    "check": after_a_fit("check()", "check papers.csv"),
    "compare families": after_a_fit("compare_families()"),
    "report": after_a_fit("report('report.html')", "rank papers.csv --report report.html"),
    "plot a career": Feature("qsem.plot.career(qsem.fit(papers), papers['researcher'].iloc[0])"),
    "export to lavaan": exporting("lavaan"),
    "wide table": Feature("qsem.to_wide(papers)", "wide papers.csv --out wide.csv"),
    "simulate": Feature(
        "qsem.simulate.q_model(n, mean_n=3.7)", "simulate -n {n} --mean-n 3.7 --out new.csv"
    ),
}
for shape in ("no drift", "slow drift"):
    FEATURES[f"fit, drift, with {shape}"] = FEATURES["fit, drift"]._replace(shape=shape)
    FEATURES[f"forecast, with {shape}"] = FEATURES["forecast"]._replace(shape=shape)
for shape in ("integer ids", "short careers", "long careers", "co-authors"):
    FEATURES[f"fit, {shape}"] = FEATURES["fit, years"]._replace(shape=shape)
    FEATURES[f"report, {shape}"] = FEATURES["report"]._replace(shape=shape)


def run(arguments, folder):
    """Return a process's output, its seconds of CPU, and its peak memory in GB."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        text = output.read()
    if status:
        raise RuntimeError(f"{arguments} failed:\n{text}")
    return text, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def inputs(root, shape, n_researchers):
    folder = root / f"{shape} {n_researchers}"
    if not folder.exists():
        run([HERE / "speed_inputs.py", folder, shape, str(n_researchers)], root)
    return folder


def in_python(code, folders, before="pass", most_runs=MOST_RUNS):
    names = list(map(str, folders))
    program = TIMED_CALL.format(here=str(HERE), folders=names, before=before, code=code)
    times = []
    while len(times) < most_runs and sum(times) < ENOUGH_SECONDS:
        text, _, memory = run(["-c", program], folders[0])
        times.append(float(text.split()[-1]))
    return min(times), memory


def row_of(feature, root, n_researchers, floors):
    folders = [inputs(root, feature.shape, size) for size in (FEW, n_researchers)]
    if (feature.floor, folders[1]) not in floors:
        floors[feature.floor, folders[1]], _ = in_python(feature.floor, folders)
    floor = floors[feature.floor, folders[1]]
    seconds, memory = in_python(feature.python, folders, feature.before)
    of_command = "-"
    if feature.command:
        arguments = shlex.split(feature.command.format(n=n_researchers))
        _, command_seconds, command_memory = run(["-m", "qsem", *arguments], folders[1])
        of_command = f"{command_seconds:.1f}"
        memory = max(memory, command_memory)
    return [f"{seconds:.2f}", f"{seconds / floor:.1f}", of_command, f"{memory:.1f}"]


def seconds_of_start(arguments, folder):
    """Return a process's CPU time without its two runs of work. It prints the time of one."""
    text, seconds, _ = run(["-c", *arguments], folder)
    return seconds - 2 * float(text.split()[-1])


def print_starts(folder):
    """Print each command's median start. The floor is timed beside it, as the machine's load varies."""
    # The command sets this too. Idle threads would add to the floor.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    print("| command | start | times the floor |\n| --- | --- | --- |")
    for command in STARTED_COMMANDS:
        starts = []
        ratios = []
        for _ in range(N_STARTS):
            starts.append(seconds_of_start([COMMAND_TWICE, *shlex.split(command)], folder))
            ratios.append(starts[-1] / seconds_of_start([ONLY_IMPORTS], folder))
        print(f"| {command} | {median(starts):.2f} | {median(ratios):.2f} |", flush=True)


def print_goals(root):
    """Run each feature and the floor in turn, equally often. Compare their median and best times."""
    titles = ["feature", "people", "seconds", "floor", "times the floor", "at best", "goal"]
    print(f"| {' | '.join(titles)} |\n|{' --- |' * len(titles)}")
    for name, (n_researchers, goal) in GOALS.items():
        feature = FEATURES[name]
        folders = [inputs(root, feature.shape, size) for size in (FEW, n_researchers)]
        large = [folders[0], inputs(root, feature.shape, 20_000)]
        times = []
        floors = []
        for _ in range(N_ROUNDS):
            times.append(in_python(feature.python, folders, most_runs=1)[0])
            floors.append(in_python(GROUP_BY, large, most_runs=1)[0])
        cells = [name, f"{n_researchers:,}", f"{median(times):.2f}", f"{median(floors):.3f}"]
        cells += [f"{pick(times) / pick(floors):.1f}" for pick in (median, min)]
        print(f"| {' | '.join(cells)} | {goal} |", flush=True)


def print_features(root, words, sizes):
    titles = [
        title
        for size in sizes
        for title in (f"{size:,}: Python", "times the floor", "command", "GB")
    ]
    print(f"| feature | {' | '.join(titles)} |\n|{' --- |' * (1 + len(titles))}")
    floors = {}
    for name, feature in FEATURES.items():
        if any(word in name for word in words):
            cells = [cell for size in sizes for cell in row_of(feature, root, size, floors)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--researchers", type=int, action="append")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        # An installed package has its bytecode, even where Python is told to write none.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", str(root / "bytecode"))
        if arguments.words == ["start"]:
            print_starts(inputs(root, "usual", FEW))
        elif arguments.words == ["goals"]:
            print_goals(root)
        else:
            print_features(root, arguments.words, arguments.researchers or [2_000, 20_000])


if __name__ == "__main__":
    main()
