"""Simulates a notebook that imported Ray first. Prints its observations as JSON, for test_embedded_ray.py."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import CancelledError

import psutil
import ray

import leadtime
from leadtime.backends.ray.backend import open_ray_backend
from leadtime.backends.ray.embedded import start_embedded_ray

observed = {"histories": {}}


def tune_and_record(name, **execution_settings):
    settings = {"recipe": "shipyard", "select": "none", "population": 3, "iterations": 3, "c_range": (1, 20)}
    run = leadtime.tune("orders.csv", target="hours", baselines=False, **settings, **execution_settings)
    observed["histories"][name] = [run.history.to_csv(), run.result["test"]]
    return run


def get_process_state():
    return [dict(os.environ), repr(signal.getsignal(signal.SIGTERM)), sorted(os.listdir())]  # noqa: PTH208


def record_sockets(progress):
    if progress.generation == 2:
        observed["listening"] = [line.split()[4] for line in subprocess.getoutput("ss -Hltun").splitlines()]


def measure_sleep():
    start_time = time.monotonic()
    time.sleep(0.2)
    return start_time, time.monotonic()


for workers in (1, 2, 4, 9):
    tune_and_record(f"local {workers}", backend="local", workers=workers)

observed["state_before"] = get_process_state()
tune_and_record("embedded", backend="ray", workers=1, progress=record_sockets)
observed["state_after"] = get_process_state()
observed["is_connected"] = ray.is_initialized()
psutil.wait_procs(psutil.Process().children(recursive=True), 5)
observed["children"] = [child.cmdline() for child in psutil.Process().children(recursive=True)]

with start_embedded_ray(4, 2**28, 2**30):
    reference = ray.put("the caller's")
    runs = [tune_and_record(f"caller's {workers}", workers=workers) for workers in (1, 2, 4)]
    observed["ran_on"] = [run.result["ran_on"] for run in runs]
    observed["stored_value"] = ray.get(reference)
    with open_ray_backend(2) as backend:
        observed["task_intervals"] = backend.gather([backend.submit(measure_sleep) for _ in range(8)])
try:
    backend.put("after shutdown")
except CancelledError:
    observed["has_restarted"] = ray.is_initialized()
print(json.dumps(observed))
