"""The commands, against a fake gateway that runs the head node's procedures in this process."""

import json
import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from ray.job_submission import JobStatus as RayStatus

from leadtime import InputError, LeadtimeError
from leadtime.cli.jobs import job as job_command
from leadtime.jobs import gateway, ray_log, rpc, saved_log
from leadtime.jobs.status_cache import CACHE_FILE, publish_status
from leadtime.jobs.store import StoredJob, get_jobs_directory
from leadtime.storage.artifacts import Artifact

DAY = 86400


class FakeGateway:
    def __init__(self, log_path):
        self.client, self.log_path, self.attempts, self.procedures = self, log_path, [], []

    def call_procedure(self, procedure, *arguments):
        self.procedures.append(procedure)
        return getattr(rpc, procedure)(*arguments)

    def start_module(self, submission_id, _arguments, _files, **labels):
        attempt = {"status": RayStatus.RUNNING, "start_time": 1000 * time.time(), "end_time": None}
        self.attempts.append(SimpleNamespace(submission_id=submission_id, metadata=labels, **attempt))

    def end_attempt(self, status):
        self.attempts[-1].status, self.attempts[-1].end_time = status, 1000 * time.time()

    def list_jobs(self):
        return self.attempts

    def get_job_logs(self, submission_id):
        return f"output of {submission_id}\n"

    def list_nodes(self):
        head = {"node_id": "a", "is_head_node": True, "resources_total": {}}
        return [head, {"node_id": "b", "is_head_node": False, "resources_total": {"CPU": 8.0}}]

    def read_log_file(self, _node_id, name):
        path = self.log_path.with_name(name)
        return path.read_bytes() if path.exists() else None


@pytest.fixture
def head(tmp_path, monkeypatch):
    head = FakeGateway(tmp_path / "job-driver-one-1.log")
    monkeypatch.setenv("LEADTIME_JOBS", str(tmp_path / "jobs"))
    monkeypatch.setattr(gateway, "Gateway", lambda _address: head)
    monkeypatch.setattr(ray_log, "get_log_path", lambda: head.log_path)
    save_status("one", "stopped")
    return head


def save_status(job_id, state, age_days=0, publish=True):
    record = {"spec": {}, "out": None, "submitted": "2020-01-01T00:00:00+00:00", "version": "0.1.0"}
    (get_jobs_directory() / job_id).write_json(Artifact.JOB, record)
    job = StoredJob(job_id)
    status = job.create_status().model_copy(update={"state": state, "updated_at": time.time() - age_days * DAY})
    job.write_status(status)
    if publish:
        publish_status(status)


def run_command(*arguments):
    return CliRunner().invoke(job_command, [*arguments, "--address", "fake"], catch_exceptions=False).stdout


def get_state():
    return json.loads(run_command("status", "one", "--json"))["state"]


def test_polling_scans_store_once_after_each_restart_of_head(head):
    run_command("resume", "one")
    for state in ("waiting", "running", "done"):
        save_status("one", state)
        assert get_state() == state
    head.end_attempt(RayStatus.SUCCEEDED)
    assert [status["state"] for status in json.loads(run_command("list", "--json"))] == ["done"]
    assert head.procedures.count("read_statuses") == 1
    head.log_path.with_name(CACHE_FILE).unlink()
    assert get_state() == get_state() == "done" and head.procedures.count("read_statuses") == 2


@pytest.mark.parametrize(("stored_state", "expected"), [("done", "done"), ("running", "interrupted")])
def test_store_is_scanned_once_if_attempt_published_no_final_state(head, stored_state, expected):
    run_command("resume", "one")
    assert get_state() == "starting"
    save_status("one", stored_state, publish=False)
    head.end_attempt(RayStatus.FAILED)
    assert get_state() == get_state() == expected and head.procedures.count("read_statuses") == 2


def test_wait_returns_when_job_is_done(head, monkeypatch):
    def finish_job(_seconds):
        save_status("one", "done")
        head.end_attempt(RayStatus.SUCCEEDED)

    run_command("resume", "one")
    monkeypatch.setattr(time, "sleep", finish_job)
    assert run_command("wait", "one").startswith("one: done\nCluster: 2 nodes, 8 cores\n")


def test_wait_fails_unless_job_is_done(head):
    with pytest.raises(LeadtimeError, match="its state is stopped"):
        run_command("wait", "one")
    run_command("resume", "one")
    with pytest.raises(LeadtimeError, match="its state is starting"):
        run_command("wait", "one", "--timeout", "0.01")
    with pytest.raises(InputError, match="Did you mean 'one'"):
        run_command("wait", "onee")


def test_prune_removes_only_ended_jobs_past_age(head):
    for job_id, state, age_days in [("old", "done", 31), ("recent", "done", 29), ("active", "stopped", 31)]:
        save_status(job_id, state, age_days)
    run_command("resume", "active")
    assert run_command("prune", "--older-than", "30", "--dry-run") == "old\n"
    assert run_command("prune", "--older-than", "30") == "Deleted old.\n"
    listed = [status["id"] for status in json.loads(run_command("list", "--json"))]
    assert listed == get_jobs_directory().list_entries() == ["active", "one", "recent"]


def test_saved_log_precedes_attempts_after_restart_of_head(head, monkeypatch):
    monkeypatch.setattr(saved_log, "_SEGMENT_BYTES", 7)
    monkeypatch.setattr(saved_log, "_SAVE_INTERVAL_SECONDS", 0.001)
    with pytest.raises(LeadtimeError), saved_log.save_log(StoredJob("one"), 1), head.log_path.open("ab", 0) as log:
        for _ in range(5):
            log.write("材料 line\n".encode())
            time.sleep(0.003)
        raise LeadtimeError("No space.")
    saved = run_command("logs", "one")
    assert saved.startswith("材料 line\n" * 5) and saved.endswith("No space.\n") and saved.count("\n") == 6
    run_command("resume", "one")
    with saved_log.save_log(StoredJob("one"), 2):
        pass
    assert run_command("logs", "one") == saved + "output of one-2\n"
