"""Scaling on Ray. `network` needs root; the other parts run on an embedded Ray on loopback.

python scripts/bench_scale.py workers coordination network projection
"""

import argparse
import io
import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from itertools import cycle, islice
from statistics import median
from typing import Any
from unittest.mock import patch

from harness import print_table, run_parts, time_call, write_toml  # isort: skip
import numpy as np
import testbed
from projection import Recording, Step, fit_folds_stub, project_runtime
from tables import PAPER_ROW_COUNT, TABLES, add_data_directory_option, load_table

import leadtime
from leadtime.backends.ray.backend import open_ray_backend
from leadtime.backends.ray.embedded import start_embedded_ray
from leadtime.backends.threads import ThreadBackend
from leadtime.config.settings import Settings
from leadtime.search.loop import Search, create_optimizer
from leadtime.search.sharding import Shard
from leadtime.storage.artifacts import Artifact
from leadtime.tuning.checkpoint import Checkpoint
from leadtime.tuning.svr_objective import SvrEvaluator
from leadtime.tuning.svr_tasks import fit_folds

POPULATION = 20
SHIPYARD = {"recipe": "shipyard", "select": "none", "population": POPULATION, "baselines": False}
PROJECTED_GENERATIONS = 51
GIB = 2**30


def tune_table(options: argparse.Namespace, **overrides: Any) -> leadtime.Run:
    frame, settings = load_table(options.data_directory, options.table, options.rows)
    return leadtime.tune(frame, **{**settings, **SHIPYARD, "iterations": options.iterations, **overrides})


@contextmanager
def time_method(owner: type, name: str, clock: Callable[[], float] = time.perf_counter) -> Iterator[list[float]]:
    """Yield a list that collects the seconds of each call to the method `name` of `owner`."""
    original, durations = getattr(owner, name), []

    def call_original(*arguments: Any) -> Any:
        start_time = clock()
        result = original(*arguments)
        durations.append(clock() - start_time)
        return result

    with patch.object(owner, name, call_original):
        yield durations


def benchmark_workers(options: argparse.Namespace) -> None:
    """Time the search after its first generation, by which time every worker has started."""

    def measure_search(backend: str, worker_count: int) -> dict[str, Any]:
        execution, events = {"backend": backend, "workers": worker_count}, []
        output_directory = options.temporary_directory / f"{backend}{worker_count}"
        with time_method(Search, "get_state") as state_seconds, time_method(Checkpoint, "save_search") as save_seconds:
            tune_table(options, out=output_directory, progress=events.append, **execution)
        first, *_, last = (event.seconds for event in events if event.stage == "searching")
        checkpoint_seconds = sum(state_seconds) + sum(save_seconds)
        return execution | {"seconds": last - first, "checkpoints, %": 100 * checkpoint_seconds / (last - first)}

    rows = [measure_search("local", 2), measure_search("ray", 1), measure_search("ray", 2)]
    print_table(rows)
    two_threads, one_worker, two_workers = (row["seconds"] for row in rows)
    print(f"\nTwo Ray workers are {one_worker / two_workers:.2f}× as fast as one (target 1.8),")
    print(f"and take {two_workers / two_threads - 1:+.1%} of the local backend's time (target +10 %).")


def benchmark_coordination(options: argparse.Namespace) -> None:
    """Minimize the sum of three squares, with one task or trial for each candidate, on the same two workers."""
    from ray import tune as ray_tune

    def sum_squares(point: Sequence[float]) -> float:
        return sum(x * x for x in point)

    def run_leadtime(generation_count: int) -> Iterator[float]:
        optimizer = create_optimizer(Settings.from_layers(population=POPULATION, iterations=generation_count), 3)
        with open_ray_backend(None) as backend, backend.open_population() as population:
            step = population.load(optimizer, {})
            for _ in range(generation_count):
                scores = backend.gather([backend.submit(sum_squares, point) for point in step.proposal.points])
                step = population.tell(np.array(scores)[:, None])
                yield time.perf_counter()

    def run_ray_tune(trial_count: int) -> list[float]:
        end_times = []

        class EndTimeCallback(ray_tune.Callback):
            def on_trial_complete(self, *_: Any, **__: Any) -> None:
                end_times.append(time.perf_counter())

        with redirect_stdout(io.StringIO()):
            ray_tune.Tuner(
                lambda point: {"score": sum_squares(list(point.values()))},
                param_space={name: ray_tune.uniform(0, 1) for name in "xyz"},
                tune_config=ray_tune.TuneConfig(num_samples=trial_count, reuse_actors=True),
                run_config=ray_tune.RunConfig(
                    storage_path=str(options.temporary_directory), verbose=0, callbacks=[EndTimeCallback()]
                ),
            ).fit()
        assert len(end_times) == trial_count
        return end_times

    def compute_mean_interval(end_times: list[float]) -> float:
        """Use only the second half, which excludes the start-up of workers and actors."""
        return float(np.diff(end_times[len(end_times) // 2 :]).mean())

    with start_embedded_ray(2, GIB, GIB):
        ours = compute_mean_interval(list(run_leadtime(20 * options.iterations))) / POPULATION
        peer = compute_mean_interval(run_ray_tune(POPULATION * options.iterations))
    print_table(
        [{"leadtime, ms per candidate": 1e3 * ours, "Ray Tune, ms per trial": 1e3 * peer, "ratio": ours / peer}]
    )
    print("\nTune reuses its actors, which is its fastest setting. The target is a ratio of 0.1.")


def benchmark_network(options: argparse.Namespace) -> None:
    """Run a job on a head, two workers and a client, with and without a round-trip time of 20 ms to the head."""
    if reason := testbed.find_missing_requirement():
        sys.exit(f"Cannot run here: {reason}.")
    frame, settings = load_table(options.data_directory, options.table, options.rows)
    # A low C keeps the fits short, so that network time is measurable. The bytes transferred do not depend on C.
    settings |= SHIPYARD | {"iterations": options.iterations, "c_range": (1, 3)}
    histories: list[Any] = []

    def measure_job(round_trip_seconds: float) -> dict[str, Any]:
        with testbed.open_network() as network:
            cluster = testbed.Cluster(network, round_trip_seconds / 2)
            cluster.start_head()
            cluster.start_workers(wait=False)
            frame.to_csv(cluster.client.disk / "orders.csv", index=False)
            write_toml(settings, cluster.client.disk / "run.toml")
            job_id = cluster.run_job_command("submit", "run.toml", "--table", "orders.csv").stdout.strip()
            status_path, readings = cluster.get_results_directory(job_id).parent / Artifact.JOB_STATUS, {}

            def poll_job() -> bool:
                """Record the seconds and bytes at each generation, and return whether the job is done."""
                if not status_path.exists():
                    return False
                status = json.loads(status_path.read_text())
                for run in status["progress"]:
                    if run["stage"] == "searching":
                        readings.setdefault(run["generation"], (run["seconds"], cluster.head.get_transferred_bytes()))
                assert status["state"] != "failed", status["note"]
                return bool(status["state"] == "done")

            testbed.wait_until(poll_job, "the job", 600)
            cluster.run_job_command("fetch", job_id, "--out", "run")
            histories.append(leadtime.load(cluster.client.disk / "run").history)
        first, last = min(readings), max(readings)
        if first == last:
            sys.exit(f"The job was too short to measure with --iterations {options.iterations}. Increase it.")
        seconds, byte_count = (np.array(readings[last]) - readings[first]) / (last - first)
        return {
            "round trip, ms": round(1e3 * round_trip_seconds),
            "s per generation": seconds,
            "MB per generation": byte_count / 1e6,
        }

    print_table(map(measure_job, (0, 0.02)))
    print(f"\nBytes are counted on the head's link. The histories are equal: {histories[0].equals(histories[1])}.")


class RecordingBackend(ThreadBackend):
    """Runs each task synchronously, and records the CPU time of the tasks and of the driver."""

    def __init__(self) -> None:
        self.worker_count = 1
        self.steps: list[Step] = []
        self.fit_arguments: dict[int, list[tuple[Any, ...]]] = {}  # of the `fit_folds` tasks, by step index
        self._task_seconds: list[float] = []
        self._step_start_time = time.thread_time()

    def submit(self, function: Callable[..., Any], *arguments: Any, memory: int = 0) -> Any:
        start_time = time.thread_time()
        result = function(*arguments)
        self._task_seconds.append(time.thread_time() - start_time)
        if function is fit_folds:
            self.fit_arguments.setdefault(len(self.steps), []).append(arguments)
        return result

    def gather(self, handles: Sequence[Any]) -> list[Any]:
        driver_seconds = time.thread_time() - self._step_start_time - sum(self._task_seconds)
        self.steps.append(Step(driver_seconds, self._task_seconds))
        self._task_seconds, self._step_start_time = [], time.thread_time()
        return list(handles)


def record_run(options: argparse.Namespace) -> Recording:
    directory = options.temporary_directory
    tune_table(options, iterations=0, population=2, c_range=(1, 1), backend="local", out=directory / "warmup")
    backend = RecordingBackend()
    with (
        patch("leadtime.workflows.run.open_backend", lambda *_: nullcontext(backend)),
        patch("leadtime.tuning.svr_tasks.BATCH_ENTRIES", 0),
    ):
        tune_table(options, out=directory / "recorded")
    backend.gather([])
    first_step, last_step = min(backend.fit_arguments), max(backend.fit_arguments)
    generations = [
        np.array(backend.steps[step].task_seconds[-len(tasks) :]) for step, tasks in backend.fit_arguments.items()
    ]
    # Later generations have similar costs, so the second half of the recorded ones is repeated.
    repeated = islice(cycle(generations[len(generations) // 2 :]), max(PROJECTED_GENERATIONS - len(generations), 0))
    last_tasks = backend.fit_arguments[last_step]
    single_fold_seconds = sum(
        time_call(fit_folds, *arguments, range(fold, fold + 1))[1] for *arguments, folds in last_tasks for fold in folds
    )
    problem = last_tasks[0][1]
    seconds_per_generation, seconds_per_task = measure_driver_costs(options)
    return Recording(
        fold_count=len(problem.cv.folds),
        before=backend.steps[:first_step],
        generations=[*generations, *repeated],
        after=backend.steps[last_step + 1 :],
        fold_cost_fraction=single_fold_seconds / len(problem.cv.folds) / generations[-1].sum(),
        driver_seconds_per_generation=seconds_per_generation,
        driver_seconds_per_task=seconds_per_task,
        min_batch_size=problem.batch_size,
    )


def measure_driver_costs(options: argparse.Namespace) -> tuple[float, float]:
    """Return the driver's CPU seconds per generation and per task, on Ray, with stubbed fits."""

    def create_shard_planner(batch_size: int) -> Callable[[SvrEvaluator, int], list[Shard]]:
        return lambda evaluator, candidate_count: [
            Shard(slice(first, first + batch_size), range(len(evaluator.problem.cv.folds)))
            for first in range(0, candidate_count, batch_size)
        ]

    seconds_by_task_count = {}
    with start_embedded_ray(1, GIB, 4 * GIB), patch("leadtime.tuning.svr_objective.fit_folds", fit_folds_stub):
        for batch_size in (1, 4):
            output_directory = options.temporary_directory / f"stubbed{batch_size}"
            with (
                patch.object(SvrEvaluator, "plan_shards", create_shard_planner(batch_size)),
                # A write releases the GIL, so it does not block the driver's other threads.
                patch("leadtime.storage.directory.write_file", lambda *_: None),
                time_method(Search, "run_generation", time.thread_time) as generation_seconds,
                time_method(Search, "get_state", time.thread_time) as state_seconds,
                time_method(Checkpoint, "save_search", time.thread_time) as save_seconds,
            ):
                tune_table(options, optimizer="random", iterations=40, c_range=(1, 3), out=output_directory)
            seconds_by_task_count[POPULATION // batch_size] = median(generation_seconds)
    per_task, per_generation = np.polyfit(list(seconds_by_task_count), list(seconds_by_task_count.values()), 1)
    # On a saturated driver, a run completes about four generations between checkpoints.
    return per_generation + (median(state_seconds) + median(save_seconds)) / 4, max(per_task, 0)


def benchmark_projection(options: argparse.Namespace) -> None:
    recording = record_run(options)
    print(f"\nA projection, not a measurement: 20 × 50 candidates, from {options.iterations + 1} recorded generations.")
    print(
        f"A run's tasks take {recording.total_task_seconds:.0f} s. "
        f"The driver takes {1e3 * recording.driver_seconds_per_generation:.1f} ms per generation "
        f"and {1e3 * recording.driver_seconds_per_task:.2f} ms per task."
    )

    def project_cores(core_count: int) -> dict[str, Any]:
        run, sweep = (project_runtime(recording, run_count, core_count, POPULATION) for run_count in (1, 100))
        return {
            "cores": core_count,
            "one run, s": run.seconds,
            "its efficiency": f"{run.efficiency:.0%}",
            "100 runs, s": sweep.seconds,
            "their efficiency": f"{sweep.efficiency:.0%}",
            "driver utilization": f"{sweep.driver_utilization:.0%}",
        }

    print_table(project_cores(2**exponent) for exponent in range(3, 11))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_data_directory_option(parser)
    parser.add_argument("--table", choices=TABLES, default="power_plant")
    parser.add_argument("--rows", type=int, default=PAPER_ROW_COUNT)
    parser.add_argument("--iterations", type=int, default=8)
    parts = {
        "workers": benchmark_workers,
        "coordination": benchmark_coordination,
        "network": benchmark_network,
        "projection": benchmark_projection,
    }
    run_parts(parts, parser)


if __name__ == "__main__":
    main()
