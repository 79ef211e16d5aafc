"""Against SeaweedFS, a real S3 server, on a separate host."""

import json
import shutil
import signal
import sys
from pathlib import Path

import pytest
from testbed import CLUSTER_SCRIPTS, LEADTIME, generate_orders, wait_until

pytestmark = pytest.mark.slow

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "planner", "AWS_SECRET_ACCESS_KEY": "a-secret-for-tests"}
SETTINGS = {"target": "hours", "recipe": "shipyard", "select": "none", "population": 5, "baselines": False}
SETTINGS["c_range"] = [1, 20]
PRELUDE = f"""
import leadtime, pytest
from leadtime.storage import lease
from leadtime.storage.directory import Directory
lease.RENEWAL_SECONDS, lease.EXPIRY_SECONDS = 0.2, 3
SETTINGS = {SETTINGS}
"""


@pytest.fixture(scope="module")
def client(network):
    if not shutil.which("weed"):
        pytest.skip("an S3 server is needed: install SeaweedFS, as .ci/cluster-tools does")
    server, client = network.add_host("storage"), network.add_host("planner")
    server.start(
        *("weed", "server", "-s3", "-dir=.", f"-ip={server.ip}", "-master.telemetry=false", "-master.raftHashicorp"),
        *("-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=0"),
        env=CREDENTIALS,
    )
    client.environment |= CREDENTIALS | {"AWS_ENDPOINT_URL": f"http://{server.ip}:8333", "AWS_REGION": "us-east-1"}
    wait_until(lambda: ":8333" in server.run("ss", "-ltn").stdout, "the S3 server", interval=0.5)
    generate_orders(200).to_csv(client.disk / "orders.csv", index=False)
    upload_script = """
import boto3
s3 = boto3.client("s3")
s3.create_bucket(Bucket="plant")
s3.upload_file("orders.csv", "plant", "orders.csv")
"""
    client.run(sys.executable, "-c", upload_script)
    yield client
    server.crash()


def test_killed_run_resumes_from_s3(client):
    kill_script = """
import os
from leadtime.tuning import checkpoint
checkpoint.CHECKPOINT_INTERVAL_SECONDS = 0
leadtime.tune("s3://plant/orders.csv", out="s3://plant/run", iterations=6, **SETTINGS,
    progress=lambda progress: progress.generation == 4 and os.kill(os.getpid(), 9))
"""
    resume_script = """
generations = []
leadtime.resume("s3://plant/run", progress=lambda progress: generations.append(progress.generation))
assert min(filter(None, generations)) == 4
assert leadtime.load("s3://plant/run").history.equals(leadtime.tune("orders.csv", iterations=6, **SETTINGS).history)
with pytest.raises(leadtime.InputError, match="already holds a run"):
    leadtime.tune("orders.csv", out="s3://plant/run", **SETTINGS)
with pytest.raises(leadtime.InputError, match="Cannot read s3://plant/none.csv"):
    leadtime.tune("s3://plant/none.csv", **SETTINGS)
with Directory("s3://plant/locked").lock(), pytest.raises(leadtime.InputError, match="Another process"):
    Directory("s3://plant/locked").lock().__enter__()
"""
    client.run(sys.executable, "-c", PRELUDE + kill_script, status=-signal.SIGKILL)
    client.run(sys.executable, "-c", PRELUDE + resume_script)


def test_job_store_works_on_s3(client):
    script = """
import json, pathlib
from leadtime.jobs import rpc, spec, store
packed_spec, tables = spec.pack_tables(spec.build_spec(SETTINGS, "orders.csv", {}))
for name, content in tables.items():
    pathlib.Path(name).parent.mkdir(parents=True)
    pathlib.Path(name).write_bytes(content)
request = {"spec": packed_spec, "out": None, "files": list(tables), "check_tables": False}
pathlib.Path(rpc.REQUEST_FILE).write_text(json.dumps(request))
rpc.register_job("one")
job = store.StoredJob("one")
spec.check_tables(spec.resolve_tables(job.record.spec, str(job.directory)))
job.results.write("report/a.svg", b"content")
assert rpc.read_statuses()["statuses"]["one"]["results"] == "s3://plant/jobs/one/results"
assert list(rpc.read_results("one")["files"]) == ["report/a.svg"]
rpc.delete_jobs("one")
assert not rpc.read_statuses()["statuses"]
"""
    client.run(sys.executable, "-c", PRELUDE + script, env={"LEADTIME_JOBS": "s3://plant/jobs"})


def test_wrong_credentials_give_one_line_error(client):
    process = client.run(*LEADTIME, "inspect", "s3://plant/orders.csv", env={"AWS_SECRET_ACCESS_KEY": "no"}, status=2)
    assert process.stderr.startswith("Error: Cannot read s3://plant/orders.csv") and process.stderr.count("\n") == 1


@pytest.fixture(scope="module")
def observed(client):
    return json.loads(client.run(sys.executable, Path(__file__).with_name("bucket_faults.py")).stdout)


def test_interrupted_write_leaves_complete_object(observed):
    assert observed["sizes_after_interrupt"] and set(observed["sizes_after_interrupt"]) <= set(observed["sizes"])


def test_read_during_rewrite_returns_one_version(observed):
    assert set(observed["sizes_during_rewrite"]) == set(observed["sizes"])


def test_one_of_simultaneous_contenders_gets_lease(observed):
    assert set(observed["holder_counts"]) == {1}


def test_missing_bucket_is_named_and_not_created(observed):
    assert observed["missing_bucket"] == "Cannot write to s3://absent/run: the bucket 'absent' does not exist."
    assert observed["buckets"] == ["plant"]


@pytest.mark.parametrize(("directory", "expected"), [("s3://plant/started", "resume"), ("s3://plant/new", "sweep")])
def test_sweep_script_resumes_on_s3(client, observed, directory, expected):
    stub = client.disk / "bin/leadtime"
    stub.parent.mkdir(exist_ok=True)
    stub.write_text('#!/bin/sh\necho "$@"\n')
    stub.chmod(0o755)
    path = f"{client.home}/bin:{Path(sys.executable).parent}:{client.environment['PATH']}"
    output = client.run(CLUSTER_SCRIPTS / "sweep.sh", "sweep.toml", directory, env={"PATH": path}).stdout.split()
    assert (output[0], output[-1]) == (expected, directory)
