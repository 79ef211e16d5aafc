"""Persistent storage of a cluster's jobs, one directory each, which survives a restart of the head node."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from leadtime.errors import InputError
from leadtime.messages import suggest_name
from leadtime.progress import Progress
from leadtime.storage.artifacts import Artifact, ArtifactDirectory
from leadtime.storage.filesystem import resolve_location

type JobState = Literal["starting", "waiting", "running", "done", "failed", "stopped", "interrupted"]
ACTIVE_STATES = ("starting", "waiting", "running")
# A config that names its tables: a run's under `path`, a sweep's under `tables`. Or see `search_job`.
type JobSpec = dict[str, Any]


class JobRecord(BaseModel, frozen=True):
    spec: JobSpec
    out: str | None  # the output directory, if the user chose one
    submitted: str  # ISO 8601, UTC
    version: str  # of the leadtime that submitted the job


class JobStatus(BaseModel):
    id: str
    submitted: str
    results: str  # the output directory, as seen from the head node
    state: JobState = "starting"
    note: str | None = None  # the reason for waiting or for failure
    updated_at: float = 0  # the head node's time when the runner saved this, in seconds since 1970
    runs: int = 1
    runs_ended: int = 0
    seconds_left: float | None = None
    progress: list[Progress] = []  # of the active runs, or else of the last run


def get_jobs_directory() -> ArtifactDirectory:
    return ArtifactDirectory(resolve_location(os.environ.get("LEADTIME_JOBS") or Path.home() / "leadtime-jobs"))


def make_unknown_job_error(job_id: str, known_ids: Iterable[str]) -> InputError:
    hint = suggest_name(job_id, known_ids) or " See `leadtime job list`."
    return InputError(f"The cluster has no job {job_id!r}.{hint}")


class StoredJob:
    """A registered job. The constructor raises `InputError` if there is none with `job_id`."""

    def __init__(self, job_id: str) -> None:
        self.id, self.directory = job_id, get_jobs_directory() / job_id
        if not re.fullmatch(r"[\w-]+", job_id) or not self.directory.exists(Artifact.JOB):
            raise make_unknown_job_error(job_id, get_jobs_directory().list_entries())
        self.record = self.directory.read_record(Artifact.JOB, JobRecord)
        self.results = ArtifactDirectory(self.record.out or self.directory / Artifact.JOB_RESULTS)

    @classmethod
    def load_all(cls) -> list[Self]:
        """Return every job."""
        root = get_jobs_directory()
        return [cls(name) for name in root.list_entries() if (root / name).exists(Artifact.JOB)]

    def create_status(self) -> JobStatus:
        return JobStatus(id=self.id, submitted=self.record.submitted, results=str(self.results))

    def read_status(self) -> JobStatus:
        """Return the last saved status, which is stale if the job has been killed since."""
        if not self.directory.exists(Artifact.JOB_STATUS):
            return self.create_status()
        return self.directory.read_record(Artifact.JOB_STATUS, JobStatus)

    def write_status(self, status: JobStatus) -> None:
        self.directory.write_json(Artifact.JOB_STATUS, status.model_dump(mode="json"))
