"""Do forecasts hold? Fit up to a year, and compare the forecast with the next five years.

    python benchmarks/forecasts.py FOLDER_WITH_THE_REAL_CAREERS [--samples 100]

A forecast is for average papers. So the later papers are converted to those, by a fit to all years.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import qsem

YEARS = 5
CUT_OFFS = {
    "liu2018_first1000.txt": (1984, 1989, 1994, 1999),
    "faculty_openalex.csv": (1999, 2004, 2009, 2014, 2019),
}
SIMULATED_CUT_OFFS = (2000, 2005, 2010)
DRIFTS = {
    "no drift": {"var_q": 0.45},
    "half-life 2": {"var_q": 0.25, "var_drift": 0.3, "half_life": 2},
    "half-life 6": {"var_q": 0.25, "var_drift": 0.3, "half_life": 6},
    "half-life 20": {"var_q": 0.05, "var_drift": 0.5, "half_life": 20},
}


def adjusted(papers, cut_off, **options):
    """Return every paper's impact, converted to that of the average paper up to the cut-off."""
    observed = qsem.fit(papers, **options).rank().basis.observed
    log_multiples = observed.papers.log_multiples(observed.parameters)
    log_multiples -= log_multiples[papers["year"] <= cut_off].mean()
    return observed.parameters.family.converted(papers["impact"], log_multiples)


def outcomes(papers, cut_off, **options):
    """Return a row for each researcher with a paper up to the cut-off: forecasts, and what came."""
    earlier = papers[papers["year"] <= cut_off]
    fit = qsem.fit(earlier, **options)
    ahead = fit.forecast()
    later = papers.assign(impact=adjusted(papers, cut_off, **options))
    later = later[later["year"].between(cut_off + 1, cut_off + YEARS)]
    later = later[later["researcher"].isin(ahead.index)]
    later["is_hit"] = later["impact"] > later["impact"].quantile(0.9)
    by_researcher = later.groupby("researcher", observed=True)

    table = pd.DataFrame(ahead)
    table["came"] = by_researcher.size().reindex(table.index, fill_value=0)
    table["mean"] = by_researcher["impact"].mean()
    table["hit"] = by_researcher["is_hit"].any().reindex(table.index, fill_value=False)
    recent = earlier[earlier["year"] > cut_off - YEARS].groupby("researcher", observed=True).size()
    table["recent"] = recent.reindex(table.index, fill_value=0)
    table["is_productive"] = table["n_papers"] >= table["n_papers"].quantile(0.75)

    given = fit.forecast(papers=table["came"])
    table["covers"] = table["mean"].between(ahead["impact_lower"], ahead["impact_upper"])
    table["covers_given"] = table["mean"].between(given["impact_lower"], given["impact_upper"])
    table["p_hit_given"] = given["p_hit"]
    constant = fit.rank()
    table["constant_q"] = constant["q"]
    error = np.sqrt(constant["se"] ** 2 + fit.population["est"]["luck"] / table["came"])
    table["constant_covers"] = (table["mean"] - constant["q"]).abs() < 1.96 * error
    return table


def accuracy(table):
    """Return the coverage of the later mean impact in percent, and the errors."""
    wrote = table[table["came"] > 0]
    productive = wrote[wrote["is_productive"]]
    return {
        "people": len(wrote),
        "covers": 100 * wrote["covers"].mean(),
        "productive": 100 * productive["covers"].mean(),
        "given n": 100 * wrote["covers_given"].mean(),
        "productive, given n": 100 * productive["covers_given"].mean(),
        "constant Q": 100 * wrote["constant_covers"].mean(),
        "its productive": 100 * productive["constant_covers"].mean(),
        "RMSE": root_mean_square(wrote["mean"] - wrote["q"]),
        "constant Q's": root_mean_square(wrote["mean"] - wrote["constant_q"]),
        "papers expected": table["expected_papers"].mean(),
        "came": table["came"].mean(),
        "their RMSE": root_mean_square(table["came"] - table["expected_papers"]),
        "last five years'": root_mean_square(table["came"] - table["recent"]),
    }


def root_mean_square(errors):
    return np.sqrt(np.mean(errors**2))


def calibration(table):
    """Return the mean chance of a hit and the share with one, in percent, for five ranges of it."""
    rows = {}
    for column in ("p_hit", "p_hit_given"):
        ranges = pd.cut(table[column], np.linspace(0, 1, 6), include_lowest=True)
        means = table.groupby(ranges, observed=False)[[column, "hit"]].mean()
        rows[column] = [f"{chance:.0%} / {share:.0%}" for chance, share in means.to_numpy()]
    return pd.DataFrame(rows).T


def report(title, tables):
    everyone = pd.concat(tables.values())
    rows = {name: accuracy(table) for name, table in {**tables, "all": everyone}.items()}
    print(f"\n{title}\n{pd.DataFrame(rows).T.round(3).to_string()}")
    print(f"Chance of a hit / share with one\n{calibration(everyone).to_string(header=False)}")


def real(folder):
    for name, cut_offs in CUT_OFFS.items():
        papers = qsem.read(folder / name).papers
        papers = papers.filter(["researcher", "paper", "year", "impact", "work_type"])
        report(name, {year: outcomes(papers, year) for year in cut_offs})
        if name.startswith("liu"):  # only a fixed window allows that
            tables = {year: outcomes(papers, year, year_effects=False) for year in cut_offs}
            report(f"{name}, without year effects", tables)


def simulated(n_researchers, n_samples):
    tables = {}
    for name, options in DRIFTS.items():
        samples = []
        for seed in range(n_samples):
            papers = qsem.simulate.q_model(n_researchers, seed=seed, continuous=True, **options)
            cut_off = SIMULATED_CUT_OFFS[seed % len(SIMULATED_CUT_OFFS)]
            samples.append(outcomes(papers, cut_off, year_effects=False))
        tables[name] = pd.concat(samples)
    report(f"Simulated careers: {n_samples} samples of {n_researchers} researchers", tables)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--samples", type=int, default=100, help="of 30 simulated researchers")
    arguments = parser.parse_args()
    real(arguments.folder)
    simulated(30, arguments.samples)
    simulated(500, max(arguments.samples // 16, 1))
