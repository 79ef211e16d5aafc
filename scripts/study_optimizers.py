"""Compare the optimizers with each other and with random search on real tables. Prints Markdown for docs/papers.md.

python scripts/study_optimizers.py DATA_DIRECTORY [--out DIRECTORY]
"""

import argparse
import sys
from pathlib import Path

import pandas as pd
from tables import SPEED_TABLES, load_table

import leadtime

OPTIMIZERS = ["nhpso-jtvac", "pso", "bat", "ga", "goa", "random"]
UNBOUNDED_BAT = {"name": "unbounded-bat", "optimizer": "bat", "options": {"max_speed": 1e9}}
MEASURE_TITLES = {"cold_score": "Cross-validated MAPE, scored from cold", "mape": "MAPE on the held-out rows"}


def run_study(options: argparse.Namespace) -> leadtime.Sweep:
    tables = []
    for name in options.tables:
        frame, settings = load_table(options.data_directory, name, options.rows)
        tables.append({"name": name, "path": frame, **settings})
    optimizers = [UNBOUNDED_BAT if name == UNBOUNDED_BAT["name"] else name for name in options.optimizers]
    return leadtime.sweep(
        {"tables": tables, "optimizers": optimizers, "seeds": list(range(options.seeds))},
        out=options.out,
        extend=options.extend,
        progress=print_progress,
        recipe="shipyard",
        select="none",
        exact=True,
        baselines=False,
        population=options.population,
        iterations=options.iterations,
        backend=options.backend,
        workers=options.workers,
    )


def print_progress(progress: leadtime.Progress) -> None:
    if progress.stage in ("done", "failed"):
        print(f"{progress.run}: {progress.stage}", file=sys.stderr)


def format_comparison(sweep: leadtime.Sweep, measure: str) -> str:
    comparison = sweep.compare(measure)
    spread = comparison.spread
    cells = spread.assign(cell=[f"{row.mean:.4g} ± {row.std:.2g}" for row in spread.itertuples()])
    by_table = cells.pivot(index="optimizer", columns="table", values="cell")
    scores = comparison.ranks.rename(columns={"mean_rank": "mean rank"}).join(by_table, on="optimizer")
    return "\n\n".join(
        [
            f"### {MEASURE_TITLES[measure]}",
            format_markdown_table(scores),
            comparison.verdict,
            format_markdown_table(comparison.pairs),
        ]
    )


def format_markdown_table(frame: pd.DataFrame) -> str:
    cells = frame.map(lambda value: f"{value:.3g}" if isinstance(value, float) else str(value))
    rows = [frame.columns, ["---"] * frame.shape[1], *cells.to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="the real tables' directory")
    parser.add_argument("--out", help="a new directory for the sweep and its report")
    parser.add_argument("--extend", action="store_true", help="add to the sweep in --out")
    parser.add_argument("--optimizers", nargs="+", default=OPTIMIZERS, help=f"also {UNBOUNDED_BAT['name']}")
    parser.add_argument("--tables", nargs="+", choices=SPEED_TABLES, default=SPEED_TABLES)
    parser.add_argument("--backend", default="local")
    for name, default in {"rows": 1000, "seeds": 10, "population": 20, "iterations": 50, "workers": None}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    sweep = run_study(options)
    print(f"{options.rows:,} rows, {options.population} × {options.iterations}, {options.seeds} seeds.")
    for measure in MEASURE_TITLES:
        print(f"\n{format_comparison(sweep, measure)}")
    if len(sweep.failed):
        sys.exit("\n".join(f"{run.folder} failed: {run.error}" for run in sweep.failed.itertuples()))


if __name__ == "__main__":
    main()
