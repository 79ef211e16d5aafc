"""Time every command at the paper's table size and at ten times that, and measure a sweep's worker utilization."""

import argparse
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from harness import CORE_COUNT, print_table, run_command, run_parts, run_python, time_call, write_toml  # isort: skip
import numpy as np
import testbed
from flights import load_flights
from tables import PAPER_ROW_COUNT, add_data_directory_option, load_table

import leadtime
from leadtime.backends.ray.backend import RayBackend
from leadtime.backends.threads import ThreadBackend

OPTIMIZERS = ["nhpso-jtvac", "pso", "bat", "ga", "goa"]
ROW_COUNTS = (PAPER_ROW_COUNT, 10 * PAPER_ROW_COUNT)
PREDICTION_ROW_COUNT = 1_000_000


def benchmark_startup(options: argparse.Namespace) -> None:
    def measure_min_seconds(*arguments: str) -> float:
        return min(run_python(*arguments).seconds for _ in range(7))

    empty_cache_environment = os.environ | {"NUMBA_CACHE_DIR": str(options.temporary_directory)}
    seconds = {
        "leadtime --help": measure_min_seconds("-m", "leadtime", "--help"),
        "import pandas": measure_min_seconds("-c", "import pandas"),
        "leadtime demo, compiling": run_command("demo", env=empty_cache_environment).seconds,
        "leadtime demo, cached": run_command("demo", env=empty_cache_environment).seconds,
    }
    print_table({"command": name, "seconds": value} for name, value in seconds.items())


def interrupt_after_search(progress: leadtime.Progress) -> None:
    if progress.stage == "finishing":
        raise InterruptedError


def benchmark_commands(options: argparse.Namespace) -> None:
    flights, directory = load_flights().dropna(), options.temporary_directory
    one_row, many_rows = directory / "one-row.csv", directory / "many-rows.csv"
    flights.head(1).to_csv(one_row, index=False)
    flights.sample(PREDICTION_ROW_COUNT, replace=True, random_state=0).to_csv(many_rows, index=False)

    def measure_commands(row_count: int) -> dict[str, float]:
        table, run, interrupted = (directory / f"{row_count}{suffix}" for suffix in (".csv", "-run", "-interrupted"))
        flights.sample(row_count, random_state=1).to_csv(table, index=False)
        sweep = {"optimizers": OPTIMIZERS[:2], "tables": [{"path": table.name, "target": "air_time"}]}
        sweep_config = write_toml(sweep, directory / "sweep.toml")
        api_script = f"import leadtime; leadtime.tune({str(table)!r}, target='air_time', out={f'{run}-api'!r})"
        with suppress(InterruptedError):
            leadtime.tune(table, target="air_time", out=interrupted, progress=interrupt_after_search)
        usages = {
            "inspect": run_command("inspect", table, "--target", "air_time"),
            "tune": run_command("tune", table, "--target", "air_time", "--out", run),
            "tune, from Python": run_python("-c", api_script),
            "predict, one row": run_command("predict", run, one_row, "--out", f"{run}-1.csv"),
            f"predict, {PREDICTION_ROW_COUNT:,} rows": run_command("predict", run, many_rows, "--out", f"{run}-2.csv"),
            "report": run_command("report", run),
            "resume, after the search": run_command("resume", interrupted),
            "sweep, two optimizers": run_command("sweep", sweep_config, "--out", f"{run}-sweep"),
        }
        return {name: usage.seconds for name, usage in usages.items()}

    columns = {f"{row_count:,} rows, s": measure_commands(row_count) for row_count in ROW_COUNTS}
    commands = next(iter(columns.values()))
    print_table({"command": name} | {title: seconds[name] for title, seconds in columns.items()} for name in commands)


def benchmark_submit(options: argparse.Namespace) -> None:
    """Submit to a head without workers. It uses network namespaces, so it needs root."""
    with testbed.open_network() as network:
        cluster = testbed.Cluster(network)
        cluster.start_head()
        write_toml({"path": "flights.csv", "target": "air_time"}, cluster.client.disk / "run.toml")

        def measure_submit(row_count: int) -> dict[str, Any]:
            load_flights().sample(row_count, random_state=1).to_csv(cluster.client.disk / "flights.csv", index=False)
            process, seconds = time_call(cluster.run_job_command, "submit", "run.toml")
            cluster.run_job_command("stop", process.stdout.strip())
            return {"rows": row_count, "job submit, s": seconds}

        print_table(map(measure_submit, ROW_COUNTS))


def run_logged_task(log_path: Path, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function`, and append its start and end times to `log_path`."""
    start_time = time.time()
    result = function(*arguments)
    with log_path.open("a") as log:
        log.write(f"{start_time} {time.time()}\n")
    return result


def benchmark_sweep(options: argparse.Namespace) -> None:
    tables = {name: load_table(options.data_directory, name) for name in ("abalone", "power_plant")}
    settings = {"recipe": "shipyard", "select": "none", "iterations": options.iterations}
    config = {
        "optimizers": OPTIMIZERS,
        "tables": [{"name": name, "path": frame, **table_settings} for name, (frame, table_settings) in tables.items()],
    }
    serial_seconds = sum(
        time_call(leadtime.tune, frame, optimizer=optimizer, backend="local", **table_settings, **settings)[1]
        for frame, table_settings in tables.values()
        for optimizer in OPTIMIZERS
    )

    def measure_sweep(backend_type: Any) -> dict[str, Any]:
        log_path, original_submit = options.temporary_directory / backend_type.name, backend_type.submit

        def submit_logged(backend: Any, function: Any, *arguments: Any, memory: int = 0) -> Any:
            return original_submit(backend, run_logged_task, log_path, function, *arguments, memory=memory)

        with patch.object(backend_type, "submit", submit_logged):
            sweep, seconds = time_call(leadtime.sweep, config, backend=backend_type.name, **settings)
        assert sweep.failed.empty, sweep.failed["error"].tolist()
        start_times, end_times = np.loadtxt(log_path).T
        utilization = (end_times - start_times).sum() / CORE_COUNT / (end_times.max() - start_times.min())
        return {
            "backend": backend_type.name,
            "sweep, s": seconds,
            "utilization, %": 100 * utilization,
            "serial local runs, s": serial_seconds,
        }

    print_table(map(measure_sweep, (ThreadBackend, RayBackend)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_directory_option(parser)
    parser.add_argument("--iterations", type=int, default=10, help="of each run in the sweep")
    parts = {
        "start": benchmark_startup,
        "commands": benchmark_commands,
        "submit": benchmark_submit,
        "sweep": benchmark_sweep,
    }
    run_parts(parts, parser)


if __name__ == "__main__":
    main()
