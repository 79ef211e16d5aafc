import json
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from testbed import LEADTIME, get_program, wait_until

pytestmark = pytest.mark.slow

LOOPBACK = ("127.0.0.1", "::1", "::ffff:127.0.0.1")


@pytest.fixture(scope="module")
def observed(client):
    if not shutil.which("strace"):
        pytest.skip("tracing connections needs strace")
    trace = client.disk / "trace"
    strace_command = (
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect",
        "-e",
        "signal=none",
        "-o",
        trace.name,
    )
    # The user's variables must neither affect the embedded Ray nor be lost.
    env = {"RAY_ADDRESS": f"{client.ip}:1", "RAY_USAGE_STATS_ENABLED": "1"}
    output = client.run(*strace_command, sys.executable, Path(__file__).with_name("notebook.py"), env=env).stdout
    return json.loads(output) | {"contacted": re.findall(r'(?:inet_addr\(|AF_INET6, )"(.+?)"', trace.read_text())}


def test_listens_on_loopback_only(observed):
    hosts = {address.rpartition(":")[0].strip("[]") for address in observed["listening"]}
    assert hosts and hosts <= set(LOOPBACK)


def test_connects_to_loopback_only(observed):
    assert observed["contacted"] and set(observed["contacted"]) <= set(LOOPBACK)


def test_process_state_is_restored(observed):
    assert observed["state_after"] == observed["state_before"]
    assert not observed["is_connected"] and not observed["children"]


def test_existing_ray_session_is_used_and_left_running(observed):
    assert observed["ran_on"] == [{"backend": "ray", "workers": workers} for workers in (1, 2, 4)]
    assert observed["stored_value"] == "the caller's"


def test_result_is_independent_of_backend_and_worker_count(observed):
    assert len(observed["histories"]) == 8
    for name, result in observed["histories"].items():
        assert result == observed["histories"]["local 1"], name


def test_concurrency_is_limited_to_max_workers(observed):
    intervals = observed["task_intervals"]
    concurrency = [sum(start <= time < end for start, end in intervals) for time, _ in intervals]
    assert max(concurrency) == 2


def test_call_after_shutdown_does_not_start_ray(observed):
    assert observed["has_restarted"] is False


@pytest.mark.parametrize(
    ("process_title", "signal_number"),
    [("gcs_server", signal.SIGINT), ("ray::_run_task", signal.SIGINT), ("ray::_run_task", signal.SIGKILL)],
)
def test_signal_leaves_no_process_or_temporary_file(client, process_title, signal_number):
    before = set(client.disk.iterdir())
    out = f"run-{len(before)}"
    options = ("--target", "hours", "--backend", "ray", "--workers", 1, "--out", out)
    command = client.start(*LEADTIME, "tune", "orders.csv", *options)
    wait_until(lambda: client.find_processes(process_title), process_title)
    get_program(command).send_signal(signal_number)
    if signal_number == signal.SIGINT:
        assert command.wait(60) == 1 and client.read_log().endswith("Interrupted.\n")
    client.wait_until_idle()
    assert set(client.disk.iterdir()) - before == {client.disk / out}
