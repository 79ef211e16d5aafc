"""One cluster serves all these tests, since it starts slowly. Each leaves it running."""

import json
import re
import shutil
import sys

import pandas as pd
import pytest
from fault_trials import FaultTrials
from pandas.testing import assert_frame_equal
from testbed import LEADTIME, Cluster, generate_orders, wait_until

import leadtime

pytestmark = pytest.mark.slow

SETTINGS = {"target": "hours", "recipe": "shipyard", "select": "none", "population": 8, "baselines": False}
SETTINGS["c_range"] = [1, 20]


def format_toml(**settings):
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())


def list_ray_jobs(cluster):
    """Return the state of each Ray job, by submission id."""
    script = f"""
import pathlib, urllib.request
headers = {{"Authorization": "Bearer " + pathlib.Path(".ray/auth_token").read_text().strip()}}
print(urllib.request.urlopen(urllib.request.Request("{cluster.url}/api/jobs/", headers=headers)).read().decode())
"""
    jobs = json.loads(cluster.client.run(sys.executable, "-c", script).stdout)
    return {job["submission_id"]: job["status"] for job in jobs if job["submission_id"]}


@pytest.fixture(scope="module")
def cluster(network):
    """A cluster that has no workers yet."""
    cluster = Cluster(network)
    cluster.start_head()
    files = {
        "orders.csv": generate_orders(800).to_csv(index=False),
        "run.toml": format_toml(path="orders.csv", iterations=200, **SETTINGS),
        "sweep.toml": format_toml(optimizers=["pso", "ga"], iterations=3, **SETTINGS)
        + '[[tables]]\npath = "orders.csv"',
        "typo.toml": format_toml(path="orders.csv", target="huors"),
        ".gitignore": "*.csv",
        "private.txt": "not for the cluster",
    }
    for name, text in files.items():
        (cluster.client.disk / name).write_text(text)
    yield cluster
    cluster.stop()


@pytest.fixture(scope="module")
def observed(cluster):
    """The observations of a job that waits for workers, loses one, is stopped, and loses its head."""
    job_id = cluster.run_job_command("submit", "run.toml").stdout.strip()
    observations = {"id": job_id}

    def read_job_file(name):
        file = cluster.get_results_directory(job_id).parent / name
        return json.loads(file.read_text()) if file.exists() else {}

    def read_ray_status():
        return cluster.head.run("ray", "status", "--address", cluster.address).stdout

    def read_generation():
        return read_job_file("results/progress.json").get("generation", 0)

    wait_until(lambda: read_job_file("status.json").get("state") in ("waiting", "failed"), "the job to wait")
    assert read_job_file("status.json")["state"] == "waiting", cluster.run_job_command("logs", job_id).stdout
    observations["waiting"] = cluster.run_job_command("status", job_id).stdout
    # The autoscaler's status is renewed only every few seconds.
    wait_until(lambda: "no resource demands" not in read_ray_status(), "a resource demand")
    observations["demand"] = read_ray_status()
    observations["delete"] = cluster.run_job_command("delete", job_id, status=2).stderr

    first, second = cluster.workers
    cluster.start_workers(first)
    wait_until(
        lambda: any(run["generation"] for run in read_job_file("status.json")["progress"]), "the first worker's work"
    )
    observations["on the head"] = cluster.head.find_processes("ray::_run_task")
    first.crash()
    generation_at_crash = read_generation()
    cluster.start_workers(second, wait=False)
    wait_until(lambda: read_generation() > generation_at_crash, "a worker that joins later to continue")
    # The tasks are suspended, so that the job cannot finish before it is stopped.
    for process in second.find_processes("ray::"):
        if "Agent" not in process.cmdline()[0]:
            process.suspend()
    observations["running"] = cluster.run_job_command("status", job_id).stdout
    observations["processes"] = [
        argument
        for host in (cluster.head, second)
        for process in host.find_processes()
        for argument in process.cmdline()
    ]
    observations["Ray jobs before polling"] = list_ray_jobs(cluster)
    observations["timeout"] = cluster.run_job_command("wait", job_id, "--timeout", 0, "--json", status=1).stdout
    observations["Ray jobs after polling"] = list_ray_jobs(cluster)
    cluster.run_job_command("stop", job_id)
    observations["stopped"] = read_job_file("status.json")["state"]
    observations["first log"] = cluster.run_job_command("logs", job_id).stdout

    second.crash()
    cluster.run_job_command("resume", job_id)
    wait_until(lambda: read_job_file("status.json")["state"] != "stopped", "the job to run again")
    cluster.crash()
    cluster.start_head()
    cluster.start_workers(wait=False)
    observations["list"] = cluster.run_job_command("list").stdout
    cluster.run_job_command("resume", job_id)
    observations["last log"] = cluster.run_job_command("logs", job_id, "--follow").stdout
    observations["wait"] = cluster.run_job_command("wait", job_id).stdout
    cluster.run_job_command("fetch", job_id, "--out", "fetched")
    return observations


def test_job_without_workers_reports_waiting_and_creates_demand(observed):
    assert ": waiting" in observed["waiting"] and "Waiting for a worker" in observed["waiting"]
    assert re.search(r"'CPU': 1.*'memory'|'memory'.*'CPU': 1", observed["demand"])
    assert "A worker has joined" in observed["first log"] and not observed["on the head"]


def test_status_shows_generations_score_and_time_left(observed):
    assert re.search(r"running\ngeneration \d+/201, best MAPE.* [\d.]+, up to [\d:]+ left", observed["running"])


def test_job_state_survives_stop_and_head_crash(observed):
    assert observed["stopped"] == "stopped"
    assert re.search(rf"{observed['id']} .* interrupted +generation [1-9]", observed["list"])
    last_attempt_log = observed["last log"].rpartition("Running entrypoint")[2]
    assert int(re.search(r"generation (\d+)/", last_attempt_log)[1]) > 1
    assert observed["wait"].startswith(f"{observed['id']}: done")


def test_log_survives_head_crash(observed):
    assert observed["last log"].startswith(observed["first log"].partition("generation")[0])


def test_status_shows_nodes_and_cores(observed):
    assert "Cluster: 1 node, 0 cores" in observed["waiting"]
    status = json.loads(observed["timeout"])
    assert status["state"] == "running" and status["nodes"] == status["cores"] + 1 >= 2


def test_polling_starts_no_ray_job(observed):
    assert len(observed["Ray jobs before polling"]) == len(observed["Ray jobs after polling"]) == 2


def test_successful_commands_are_not_failed_ray_jobs(cluster, observed):
    states = list_ray_jobs(cluster)
    assert len(states) >= 4 and set(states.values()) == {"SUCCEEDED"}


def test_nodes_keep_idle_workers(cluster, observed):
    (raylet,) = cluster.head.find_processes("raylet/raylet")
    assert raylet.environ()["RAY_idle_worker_killing_time_threshold_ms"] == "120000"


def test_fetched_run_equals_local_run(cluster, observed, tmp_path):
    table = shutil.copy(cluster.client.disk / "orders.csv", tmp_path)
    local = leadtime.tune(table, iterations=200, backend="local", out=tmp_path / "run", **SETTINGS)
    fetched = leadtime.load(cluster.client.disk / "fetched")
    assert_frame_equal(fetched.history, local.history, check_exact=True)
    assert_frame_equal(fetched.predict(table), local.predict(table), check_exact=True)
    names = [
        {file.name for file in directory.rglob("*")}
        for directory in (cluster.client.disk / "fetched", tmp_path / "run")
    ]
    assert names[0] == names[1]


def test_only_code_and_table_are_uploaded(cluster, observed):
    cluster.head.run("python", "-c", "import leadtime", status=1)
    for node in (cluster.head, *cluster.workers):
        uploaded = {file.name for file in node.disk.glob("ray/*/runtime_resources/working_dir_files/*/*")}
        assert uploaded - {"inputs", "request.json"} == {"leadtime"}
        assert ("inputs" in uploaded) == (node is cluster.head)


def test_token_is_not_leaked(cluster, observed):
    token = (cluster.head.disk / ".ray/auth_token").read_text().strip()
    assert token not in repr(observed)
    for host in (cluster.head, cluster.client, *cluster.workers):
        files_with_token = host.run("grep", "-rlF", "--devices=skip", "-f", ".ray/auth_token", ".").stdout.split()
        assert files_with_token == ["./.ray/auth_token"] and token not in host.read_log()


def test_usage_stats_and_metadata_probe_are_disabled(cluster):
    (dashboard,) = cluster.head.find_processes("dashboard.py")[:1]
    environment = dashboard.environ()
    assert environment["RAY_USAGE_STATS_ENABLED"] == "0"
    cluster.head.run("test", "-s", f"{environment['HOME']}/ray_bootstrap_config.yaml")


def test_only_ended_job_is_removed(cluster, observed):
    assert "Stop it first" in observed["delete"]
    assert cluster.run_job_command("prune", "--older-than", 0).stdout == f"Deleted {observed['id']}.\n"
    assert json.loads(cluster.run_job_command("list", "--json").stdout) == []
    assert not list((cluster.head.disk / "leadtime-jobs").iterdir())
    assert "has no job" in cluster.run_job_command("fetch", observed["id"], status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "env", "expected"),
    [
        (["list"], {"RAY_AUTH_TOKEN": "wrong"}, "token .* is missing or wrong"),
        (["list"], {"RAY_AUTH_TOKEN_PATH": "nowhere"}, "Cannot read the token"),
        (["list", "--address", "http://127.0.0.1:8265"], {}, "Cannot connect to Ray"),
        (["submit", "typo.toml"], {"RAY_ADDRESS": "http://127.0.0.1:1"}, "no column 'huors'"),
    ],
)
def test_invalid_input_gives_one_line_error(cluster, arguments, env, expected):
    assert re.fullmatch(f"Error: .*{expected}.*\n", cluster.run_job_command(*arguments, env=env, status=2).stderr)


def test_unusable_cluster_is_rejected_before_connecting(cluster, observed):
    script = """
import sys, ray
from leadtime.backends.ray.connection import connect_to_cluster
for address, memory, version in eval(sys.argv[1]):
    ray.__version__ = version or ray.__version__
    try:
        connect_to_cluster(address, memory)
    except ValueError as error:
        print(error)
"""
    cases = {
        (cluster.url, 0, None): "is for `leadtime job submit`",
        (f"{cluster.head.ip}:8265", 0, None): "not a Ray head",
        (f"{cluster.head.ip}:1", 0, None): "Cannot connect to Ray",
        (cluster.address, 2**32, None): "largest worker has 2,048",
        (cluster.address, 0, None): "not a node of the cluster",
        (cluster.address, 0, "2.0.0"): "has Ray 2.0.0",
    }
    messages = cluster.client.run(sys.executable, "-c", script, list(cases)).stdout.splitlines()
    for expected, message in zip(cases.values(), messages, strict=True):
        assert expected in message


def test_sweep_connects_to_cluster_directly(cluster, observed):
    for name in ("orders.csv", "sweep.toml"):
        shutil.copy(cluster.client.disk / name, cluster.head.disk)
    cluster.head.run(*LEADTIME, "sweep", "sweep.toml", "--address", cluster.address, "--out", "swept")
    summary = pd.read_parquet(cluster.head.disk / "swept/summary.parquet")
    local = leadtime.tune(generate_orders(800), optimizer="ga", iterations=3, backend="local", **SETTINGS)
    attached = leadtime.load(cluster.head.disk / "swept/orders-ga-0")
    assert summary["status"].tolist() == ["done", "done"] and attached.result["ran_on"]["backend"] == "ray"
    assert_frame_equal(attached.history, local.history, check_exact=True)


@pytest.fixture(scope="module")
def trials(cluster, observed):
    trials = FaultTrials(cluster, seed=0)
    yield trials
    trials.close()


@pytest.mark.parametrize("fault", ["task", "actor", "Ctrl-C", "kill -9", "full disk"])
def test_fault_does_not_change_history(trials, fault):
    assert trials.run_trial(fault)
