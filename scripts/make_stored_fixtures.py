"""Make tests/stored/format-N for the current format: stored files, and the results that this version gives for them.

Run it once for each new format. It never overwrites a directory: the tests prove that released formats still load.
"""

import argparse
import json
import os
import shutil
import time
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import leadtime
from leadtime.jobs.rpc import REQUEST_FILE, register_job
from leadtime.jobs.runner import _StatusTracker
from leadtime.jobs.spec import build_spec, pack_tables, resolve_tables
from leadtime.jobs.store import StoredJob
from leadtime.optimizers import create

STORED_DIRECTORY = Path(__file__).resolve().parents[1] / "tests" / "stored"
TABLE, NEW_ORDERS = "orders.csv", "new-orders.csv"
JOB_ID = "orders-0a1b2c"

# A run writes a checkpoint after the first generation that ends this long after the previous checkpoint.
CHECKPOINT_INTERVAL_SECONDS = 4.0
CHECKPOINTED_GENERATIONS = 2

LOCAL = {"backend": "local", "workers": 1}
SEARCH = {"population": 6, "iterations": 3, "folds": 3, "baselines": False}
DATES = {"start": "ordered", "end": "delivered", "drop": ["hours"]}
TARGET = {"target": "hours", "drop": ["ordered", "delivered"]}
# A larger epsilon gives constant models, whose scores tie up to rounding, which differs between CPU models.
SHIPYARD = TARGET | {"recipe": "shipyard", "epsilon_range": [0.001, 0.1], "sigma_range": [0.2, 10]}
SEWING = TARGET | {"recipe": "sewing", "keep_features": 3, "sigma_range": [0.2, 10]}
PARETO = TARGET | {"optimizer": "pso", "fitness": "mape,rmse", "population": 9, "seed": 6}
# Scores differ by up to about 5e-4 (relative) between CPU models. These seeds give no ranking that close.
INTERRUPTED_RUNS = {
    "nhpso-jtvac": DATES | {"optimizer": "nhpso-jtvac", "seed": 6, "baselines": True, "compare_with": "median"},
    "pso": SEWING | {"optimizer": "pso", "seed": 10},
    "bat": SHIPYARD | {"optimizer": "bat", "seed": 7},
    "ga": TARGET | {"optimizer": "ga", "seed": 22},
    # With the default c_end, the last generation converges to one point and its scores nearly tie.
    "goa": DATES | {"optimizer": "goa", "seed": 10, "optimizer_options": {"goa": {"c": 2, "c_end": 1.5}}},
    "random": SHIPYARD | {"optimizer": "random", "seed": 18},
    "grid": SEWING | {"optimizer": "grid", "seed": 6},
    "cmaes": TARGET | {"optimizer": "cmaes", "seed": 6},
    "tpe": DATES | {"optimizer": "tpe", "seed": 10},
    "pareto": PARETO,
}
SWEEP_SEED = 7
SWEEP = SEARCH | {
    "tables": [{"name": "orders", "path": TABLE, **TARGET}],
    "optimizers": ["pso", "ga", "random"],
    "seeds": [SWEEP_SEED],
}
OPTIMIZER_STATES = {name: (name, 1) for name in ("pso", "nhpso-jtvac", "bat", "ga", "cmaes")} | {"pareto": ("pso", 2)}


def generate_orders(row_count: int, customer_count: int) -> pd.DataFrame:
    """Return orders that need every kind of term in the encoding, given enough customers."""
    rng = np.random.default_rng(0)
    ordered = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(rng.integers(0, 700, row_count)), "D")
    weight, steel = rng.lognormal(2, 1, row_count).round(1), rng.random(row_count) < 0.5
    days = (3 + 2 * np.log1p(weight)) * np.where(steel, 2, 1) * rng.lognormal(0, 0.15, row_count)
    return pd.DataFrame(
        {
            "ordered": ordered,
            "weight": np.where(rng.random(row_count) < 0.05, np.nan, weight),
            "material": np.where(steel, "steel", "alloy"),
            "customer": rng.choice([f"c{number}" for number in range(customer_count)], row_count),
            "delivered": ordered + pd.to_timedelta(days.round(), "D"),
        }
    )


def make_finished_run() -> int:
    """Write a finished run, new orders and their predictions. Return the run's format number."""
    orders = generate_orders(500, 250)
    run = leadtime.tune(
        orders, start="ordered", end="delivered", learn_weights=False, population=6, iterations=3,
        compare_with="median", **LOCAL,
    )  # fmt: skip
    run.save("run")
    new_orders = orders.drop(columns="delivered").tail(8).reset_index(drop=True)
    new_orders.loc[0, "material"], new_orders.loc[1, "weight"], new_orders.loc[2, "weight"] = "glass", np.nan, 5000
    new_orders.to_csv("jobs.csv", index=False)
    run.predict("jobs.csv").to_csv("quotes.csv", index=False)
    return json.loads(Path("run/result.json").read_text())["format"]


def make_tables() -> None:
    """Write `TABLE`, which has four open orders and is shared by the remaining fixtures, and `NEW_ORDERS`."""
    orders, rng = generate_orders(120, 4), np.random.default_rng(1)
    orders["length"], orders["width"] = rng.uniform(1, 25, 120).round(1), rng.uniform(1, 5, 120).round(1)
    material_factor = np.where(orders["material"] == "steel", 1.5, 1)
    hours = (4 + orders["length"] + 2 * orders["width"]) * material_factor * rng.lognormal(0, 0.1, 120)
    orders["hours"] = hours.round(2)
    orders.loc[[114, 116, 118, 119], "delivered"] = pd.NaT
    orders.to_csv(TABLE, index=False)
    orders.drop(columns=["delivered", "hours"]).tail(6).to_csv(NEW_ORDERS, index=False)


def interrupt_after_checkpoint(progress: leadtime.Progress) -> None:
    """Progress callback: let `CHECKPOINTED_GENERATIONS` generations be saved, then raise `KeyboardInterrupt`."""
    if progress.generation == CHECKPOINTED_GENERATIONS:
        time.sleep(CHECKPOINT_INTERVAL_SECONDS)
    elif progress.generation > CHECKPOINTED_GENERATIONS:
        raise KeyboardInterrupt


def save_expected_run(name: str, run: leadtime.Run) -> None:
    directory = Path("expected", name)
    directory.mkdir(parents=True)
    run.history.to_csv(directory / "history.csv", index=False)
    run.predict(NEW_ORDERS).to_csv(directory / "predictions.csv", index=False)
    result = {key: run.result[key] for key in ("features", "best", "test")}
    (directory / "result.json").write_text(json.dumps(result, indent=1))


def make_interrupted_runs() -> None:
    for name, overrides in INTERRUPTED_RUNS.items():
        settings = SEARCH | LOCAL | overrides
        save_expected_run(name, leadtime.tune(TABLE, **settings))
        with suppress(KeyboardInterrupt):
            leadtime.tune(TABLE, out=f"interrupted/{name}", progress=interrupt_after_checkpoint, **settings)


def make_pareto_run() -> None:
    run = leadtime.tune(TABLE, out="pareto", **SEARCH | LOCAL | PARETO)
    for point in (1, len(run.result["front"])):
        with TemporaryDirectory() as directory:
            save_expected_run(f"pareto-point-{point}", leadtime.choose("pareto", point, out=directory))


def make_sweeps() -> None:
    sweep = leadtime.sweep(SWEEP, out="sweep", **LOCAL)
    for optimizer in SWEEP["optimizers"]:
        save_expected_run(f"sweep-{optimizer}", sweep.run("orders", optimizer, SWEEP_SEED))
    sweep.summary.to_csv("expected/sweep-summary.csv", index=False)

    def interrupt_second_run(progress: leadtime.Progress) -> None:
        if progress.run == f"orders-ga-{SWEEP_SEED}":
            interrupt_after_checkpoint(progress)

    with suppress(KeyboardInterrupt):
        leadtime.sweep(SWEEP, out="interrupted-sweep", progress=interrupt_second_run, **LOCAL)
    # The runs are concurrent, so the first and third are in an arbitrary state: finish one and remove the other.
    leadtime.resume(f"interrupted-sweep/orders-pso-{SWEEP_SEED}", **LOCAL)
    shutil.rmtree(f"interrupted-sweep/orders-random-{SWEEP_SEED}", ignore_errors=True)


def make_job() -> None:
    """Write the record of a stopped job. The public API needs a cluster for this, so internal modules are used."""
    os.environ["LEADTIME_JOBS"] = str(Path("jobs").resolve())
    settings = SEARCH | TARGET | {"optimizer": "nhpso-jtvac", "seed": 6}
    save_expected_run("job", leadtime.tune(TABLE, **settings, **LOCAL))
    spec, tables = pack_tables(build_spec(settings, TABLE, {}))
    with TemporaryDirectory() as directory, chdir(directory):
        request = {"spec": spec, "out": None, "files": list(tables), "check_tables": False}
        Path(REQUEST_FILE).write_text(json.dumps(request))
        for name, content in tables.items():
            Path(name).parent.mkdir(parents=True)
            Path(name).write_bytes(content)
        register_job(JOB_ID)
    job = StoredJob(JOB_ID)
    tracker, config = _StatusTracker(job, interrupt_after_checkpoint), resolve_tables(spec, str(job.directory))
    with suppress(KeyboardInterrupt):
        leadtime.tune(config.pop("path"), config=config, out=job.results, progress=tracker.handle_progress, **LOCAL)
    tracker.set_state("stopped")


def make_optimizer_states() -> None:
    """Save each optimizer's state after three generations, and the proposals and scores of the next three."""
    Path("optimizers").mkdir()
    for name, (method, objective_count) in OPTIMIZER_STATES.items():
        optimizer = create(method, [-5, -5], [5, 5], population=12, iterations=8, seed=0, objectives=objective_count)
        minima = np.array([[1, -2], [-1, 2]])[:objective_count]
        generations = []
        for generation in range(6):
            if generation == 3:
                np.savez(f"optimizers/{name}.npz", **optimizer.state())
            points, thresholds = optimizer.ask()
            scores = ((points[:, None] - minima) ** 2).sum(axis=2).squeeze()
            optimizer.tell(scores)
            generations.append((points.copy(), thresholds.copy(), scores))
        points, thresholds, scores = zip(*generations[3:], strict=True)
        np.savez(
            f"expected/optimizer-{name}.npz", points=points, thresholds=thresholds, scores=scores,
            best_point=optimizer.best_point, best_score=optimizer.best_score,
        )  # fmt: skip


def clean_fixtures(directory: Path) -> None:
    """Remove reports and lock files from `directory`, and make the recorded paths relative to it."""
    for path in list(directory.rglob("report")):
        shutil.rmtree(path)
    for path in [*directory.rglob("report.html"), *directory.rglob(".lock")]:
        path.unlink()
    for path in directory.rglob("*.json"):
        path.write_text(path.read_text().replace(f"{directory}/", ""))


def check_destination(destination: Path) -> None:
    if destination.exists():
        raise SystemExit(f"{destination} exists and is not overwritten. Raise the format number, or pass --out.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="A new directory to write instead of tests/stored/format-N.")
    output_directory = parser.parse_args().out
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory).resolve() / "fixtures"
        directory.mkdir()
        with chdir(directory):
            format_number = make_finished_run()
        destination = output_directory or STORED_DIRECTORY / f"format-{format_number}"
        check_destination(destination)
        with chdir(directory):
            make_tables()
            make_interrupted_runs()
            make_pareto_run()
            make_sweeps()
            make_job()
            make_optimizer_states()
        clean_fixtures(directory)
        shutil.copytree(directory, destination)


if __name__ == "__main__":
    main()
