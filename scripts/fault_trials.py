"""Inject faults at seeded random times, and check that each run ends with the history of a fault-free run.

    sudo .venv/bin/python scripts/fault_trials.py --trials 100

Every host is a network namespace with no route out.
"""

import argparse
import json
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import pandas as pd
import psutil
from testbed import Cluster, Host, find_missing_requirement, generate_orders, get_program, open_network, wait_until

GENERATIONS = 50
# A job saves its first checkpoint after some seconds, so it must last longer.
JOB_GENERATIONS = 200
CONFIG = 'target = "hours"\nrecipe = "shipyard"\nselect = "none"\npopulation = 10\nbaselines = false\nc_range = [1, 20]'

_ACTOR_TITLE = "ray::_RemotePopulation"
# With a checkpoint in every generation, faults also occur while one is being written.
_CHECKPOINT_ALWAYS = "import leadtime.tuning.checkpoint as checkpoint; checkpoint.CHECKPOINT_INTERVAL_SECONDS = 0"
_COMMAND = f"{_CHECKPOINT_ALWAYS}; from leadtime.cli import main; main()"
# Stays connected between trials, so that Ray's workers start only once.
_DRIVER = f"""
import json, sys
{_CHECKPOINT_ALWAYS}
import leadtime
from leadtime.backends.ray.connection import connect_to_cluster
with connect_to_cluster("auto", 0):
    for line in sys.stdin:
        function, argument, options = json.loads(line)
        getattr(leadtime, function)(argument, **options)
        print("finished", flush=True)
"""


class FaultMissedError(Exception):
    """The run ended before the fault was injected, so the trial is inconclusive."""


class FaultTrials:
    """Trials on a running cluster. Each fault's function disrupts one run, and returns its finished directory."""

    def __init__(self, cluster: Cluster, seed: int) -> None:
        self._cluster, self._random, self._run_count = cluster, random.Random(seed), 0
        self._driver: subprocess.Popen[str] | None = None
        self._get_reference_history = cache(self._run_without_fault)
        for host in (cluster.head, cluster.client):
            generate_orders(800).to_csv(host.disk / "trial.csv", index=False)
            (host.disk / "trial.toml").write_text(CONFIG)
        # Each with its number of trials out of 100. Slow faults get fewer.
        self.faults: dict[str, tuple[Callable[[str], Path], int]] = {
            "task": (partial(self._inject_on_cluster, self._kill_task), 22),
            "actor": (partial(self._inject_on_cluster, self._kill_actor), 24),
            "worker node": (partial(self._inject_on_cluster, self._replace_worker), 6),
            "Ctrl-C": (partial(self._inject_signal, signal.SIGINT, "local"), 12),
            "kill -9": (partial(self._inject_signal, signal.SIGKILL, "local"), 16),
            "full disk": (self._inject_full_disk, 12),
            "Ctrl-C on an embedded Ray": (partial(self._inject_signal, signal.SIGINT, "ray"), 2),
            "kill -9 on an embedded Ray": (partial(self._inject_signal, signal.SIGKILL, "ray"), 2),
            "job stop": (partial(self._inject_in_job, self._stop_job), 2),
            "head node": (partial(self._inject_in_job, self._restart_cluster), 2),
        }

    def plan_faults(self, trial_count: int) -> list[str]:
        """Return every fault once, then the remaining trials in proportion to their weights."""
        remaining = [name for name, (_, weight) in self.faults.items() for _ in range(weight - 1)]
        self._random.shuffle(remaining)
        return ([*self.faults, *remaining] * (trial_count // 100 + 1))[:trial_count]

    def run_trial(self, fault: str) -> bool:
        """Return whether the history equals that of a fault-free run. Assert that no process is leaked."""
        for _ in range(12):
            self._run_count += 1
            try:
                history = pd.read_parquet(self.faults[fault][0](f"trial{self._run_count}") / "history.parquet")
                self._cluster.client.wait_until_idle()
                self._cluster.head.wait_until_idle("leadtime job run")
                self._cluster.head.wait_until_idle(_ACTOR_TITLE)
                return bool(history.equals(self._get_reference_history(int(history["generation"].max()))))
            except FaultMissedError as error:
                print(f"    {fault} was injected too late; retrying. {error}", file=sys.stderr)
        raise FaultMissedError(fault)

    def close(self) -> None:
        if self._driver is not None:
            self._driver.communicate()
            self._driver = None

    def _run_without_fault(self, generations: int) -> pd.DataFrame:
        assert generations in (GENERATIONS, JOB_GENERATIONS), f"a run ended after {generations} generations"
        client, out = self._cluster.client, f"reference{generations}"
        client.run(*self._build_tune_command(out, "local", generations))
        return pd.read_parquet(client.disk / out / "history.parquet")

    def _inject_on_cluster(self, inject_fault: Callable[[], None], out: str) -> Path:
        directory = self._cluster.head.disk / out
        self._call_driver("tune", "trial.csv", config="trial.toml", iterations=GENERATIONS, out=out)
        try:
            self._wait_for_random_generation(directory)
            inject_fault()
        finally:
            self._wait_for_driver()
        return directory

    def _kill_task(self) -> None:
        self._kill_process(self._random.choice(self._cluster.workers), "ray::_run_task")

    def _kill_actor(self) -> None:
        self._kill_process(self._cluster.head, _ACTOR_TITLE)

    def _kill_process(self, host: Host, title: str) -> None:
        try:
            wait_until(lambda: host.find_processes(title), title, timeout=2, interval=0)[0].kill()
        except TimeoutError, psutil.NoSuchProcess:
            raise FaultMissedError(f"no {title} on {host.name}") from None

    def _replace_worker(self) -> None:
        worker = self._random.choice(self._cluster.workers)
        worker.crash()
        self._cluster.start_workers(worker)

    def _inject_signal(self, signal_number: int, backend: str, out: str) -> Path:
        return self._inject_on_client(lambda command: get_program(command).send_signal(signal_number), backend, out)

    def _inject_full_disk(self, out: str) -> Path:
        client = self._cluster.client
        (client.disk / out).mkdir()
        client.run("mount", "-t", "tmpfs", "-o", "size=8m", "small", out)

        def fill_disk(command: subprocess.Popen[str]) -> None:
            # Repeatedly, since each checkpoint frees the space of the previous one.
            with (client.disk / out / "filler").open("wb", buffering=0) as filler:
                while command.poll() is None:
                    try:
                        filler.write(bytes(2**20))
                    except OSError:
                        time.sleep(0.005)

        try:
            return self._inject_on_client(fill_disk, "local", f"{out}/run")
        finally:
            client.run("umount", out)

    def _inject_on_client(self, inject_fault: Callable[[subprocess.Popen[str]], None], backend: str, out: str) -> Path:
        """The interrupted run is copied to the head, and resumed there on a random backend."""
        client, head = self._cluster.client, self._cluster.head
        command = client.start(*self._build_tune_command(out, backend, GENERATIONS))
        try:
            self._wait_for_random_generation(client.disk / out)
            inject_fault(command)
        finally:
            command.wait(120)
        if (client.disk / out / "result.json").exists():
            raise FaultMissedError
        shutil.copytree(client.disk / out, head.disk / out)
        self._call_driver("resume", out, backend=self._random.choice(["local", "ray"]))
        self._wait_for_driver()
        return head.disk / out

    def _inject_in_job(self, inject_fault: Callable[[str], None], out: str) -> Path:
        cluster = self._cluster
        job_id = cluster.run_job_command(
            "submit", "trial.toml", "--table", "trial.csv", "--iterations", JOB_GENERATIONS
        ).stdout.strip()
        wait_until((cluster.get_results_directory(job_id) / "design.json").exists, "the search to begin")
        time.sleep(self._random.uniform(0, 5))
        inject_fault(job_id)
        if (cluster.get_results_directory(job_id) / "result.json").exists():
            raise FaultMissedError
        cluster.run_job_command("resume", job_id)
        cluster.run_job_command("wait", job_id)
        cluster.run_job_command("fetch", job_id, "--out", out)
        return cluster.client.disk / out

    def _stop_job(self, job_id: str) -> None:
        self._cluster.run_job_command("stop", job_id)

    def _restart_cluster(self, _job_id: str) -> None:
        self._cluster.crash()
        self.close()
        self._cluster.start_head()
        self._cluster.start_workers()

    def _wait_for_random_generation(self, directory: Path) -> None:
        generation, delay = self._random.randrange(GENERATIONS // 2), self._random.uniform(0, 0.03)

        def has_reached_generation() -> bool:
            with suppress(FileNotFoundError):
                return bool(json.loads((directory / "progress.json").read_text())["generation"] >= generation)
            return (directory / "result.json").exists()

        wait_until(has_reached_generation, f"generation {generation}", interval=0.01)
        time.sleep(delay)
        if not (directory / "progress.json").exists():
            raise FaultMissedError

    @staticmethod
    def _build_tune_command(out: str, backend: str, generations: int) -> tuple[object, ...]:
        options = ("--config", "trial.toml", "--iterations", generations, "--backend", backend, "--out", out)
        return (sys.executable, "-c", _COMMAND, "tune", "trial.csv", *options)

    def _call_driver(self, function: str, argument: str, **options: object) -> None:
        if self._driver is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._driver = self._cluster.head.start(sys.executable, "-c", _DRIVER, **pipes)
        print(json.dumps([function, argument, options]), file=self._driver.stdin, flush=True)

    def _wait_for_driver(self) -> None:
        assert self._driver is not None and self._driver.stdout is not None
        assert "finished\n" in self._driver.stdout, self._cluster.head.read_log()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--only", action="append", metavar="FAULT", help="Try just this fault, once. Repeatable.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if reason := find_missing_requirement():
        sys.exit(f"Cannot run here: {reason}.")
    trial_counts, identical_counts = Counter[str](), Counter[str]()
    with open_network() as network:
        cluster = Cluster(network)
        cluster.start_head()
        cluster.start_workers()
        trials = FaultTrials(cluster, options.seed)
        for number, fault in enumerate(options.only or trials.plan_faults(options.trials), 1):
            start_time, is_identical = time.monotonic(), trials.run_trial(fault)
            trial_counts[fault] += 1
            identical_counts[fault] += is_identical
            verdict = "identical" if is_identical else "DIFFERENT"
            print(f"{number:3} {fault}: {verdict} ({time.monotonic() - start_time:.0f} s)", file=sys.stderr)
        trials.close()
        cluster.stop()
    print("| Fault | Trials | Identical histories |\n|---|---|---|")
    for fault, count in trial_counts.items():
        print(f"| {fault} | {count} | {identical_counts[fault]} |")
    print(
        f"\n{identical_counts.total()} of {trial_counts.total()} histories are identical. No process was left behind."
    )
    sys.exit(identical_counts != trial_counts)


if __name__ == "__main__":
    main()
