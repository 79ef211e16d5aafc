"""Management of a cluster's jobs from a machine that shares no file system with it."""

import base64
import json
import math
import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import batched
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from pydantic import ValidationError

from leadtime.config.files import Config
from leadtime.config.sweep_plan import to_directory_name
from leadtime.errors import InputError, LeadtimeError, import_extra
from leadtime.jobs.rpc import REQUEST_FILE
from leadtime.jobs.status_cache import CACHE_FILE, StatusCache
from leadtime.jobs.store import ACTIVE_STATES, JobStatus, make_unknown_job_error
from leadtime.storage.artifacts import COMPLETION_MARKERS, ArtifactDirectory
from leadtime.storage.directory import Directory, Location

# Ray's `JobDetails` of one start of a job. Each resume adds an attempt.
type Attempt = Any

_POLL_SECONDS = 1.0
_JOB_ID_LABEL = "leadtime_job"
_MAX_IDS_PER_CALL = 1000  # They are passed on a command line.


class ClusterSize(NamedTuple):
    nodes: int  # including the head node
    cores: int


class JobClient:
    """The jobs of the cluster whose Jobs API is at `address`.

    Ray knows which jobs are running, until the head node restarts. Everything else comes from the job store.
    Every method raises `InputError` for an unknown `job_id` or an unreachable cluster.
    """

    def __init__(self, address: str) -> None:
        import_extra("aiohttp", "cluster")
        from leadtime.jobs.gateway import Gateway

        self._gateway = Gateway(address)
        self._ray_client = self._gateway.client

    def submit(
        self, config: Config, *, table: str | None = None, out: str | None = None, upload: bool = True, **settings: Any
    ) -> str:
        """Validate a run or a sweep, start it, and return the job's id.

        Args:
            config: The config of a run or a sweep.
            table: The table of a single run, in place of the config's `path`.
            out: An absolute path on the head node, or an S3 URL. Default: inside the job's directory.
            upload: Whether to upload local tables. If False, the head node reads them at the same paths.
            settings: Settings that take precedence over `config`.
        """
        from leadtime.jobs import spec as specs

        spec, tables = specs.build_spec(config, table, settings, upload), dict[str, bytes]()
        out = None if out is None else specs.normalize_output_location(out)
        if upload:
            specs.check_tables(spec)
            spec, tables = specs.pack_tables(spec)
        files = tables | specs.pack_code(spec)
        stem = Path(config).stem if isinstance(config, str | Path) else "job"
        job_id = f"{to_directory_name(stem).strip('-')[:30] or 'job'}-{secrets.token_hex(3)}"
        request = {
            "spec": spec,
            "out": out,
            "files": list(files),
            "check_tables": not upload,
        }
        extra_files = {REQUEST_FILE: json.dumps(request).encode(), **files}
        packages = specs.list_optional_packages(spec)
        self._gateway.call_procedure("register_job", job_id, extra_files=extra_files, optional_packages=packages)
        self._start_attempt(job_id, 1)
        return job_id

    def get_statuses(self, *job_ids: str) -> list[JobStatus]:
        """Return the status of each of `job_ids`, or of every job, oldest first, if none is given."""
        # Ray is queried first: a job that ends between the two queries has then saved its final state.
        last_attempts = {attempt.metadata[_JOB_ID_LABEL]: attempt for attempt in self._list_attempts()}
        cache = self._read_status_cache()
        is_current = all(_is_current(cache, job_id, last_attempts.get(job_id)) for job_id in job_ids or cache.statuses)
        if not (cache.scanned_at and is_current):
            cache = StatusCache.model_validate(self._gateway.call_procedure("read_statuses"))
        for job_id in job_ids:
            if job_id not in cache.statuses:
                raise make_unknown_job_error(job_id, cache.statuses)
        job_ids = job_ids or tuple(sorted(cache.statuses, key=lambda job_id: cache.statuses[job_id].submitted))
        return [_reconcile_status(cache.statuses[job_id], last_attempts.get(job_id)) for job_id in job_ids]

    def get_cluster_size(self) -> ClusterSize:
        cores = [int(node["resources_total"].get("CPU", 0)) for node in self._gateway.list_nodes()]
        return ClusterSize(nodes=len(cores), cores=sum(cores))

    def wait(self, job_id: str, timeout: float | None = None) -> JobStatus:
        """Return the job's status when it has ended, or after `timeout` seconds if that is sooner."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while self._find_running_attempt(job_id) is not None and (seconds_left := deadline - time.monotonic()) > 0:
            time.sleep(min(_POLL_SECONDS, seconds_left))
        return self.get_statuses(job_id)[0]

    def stream_logs(self, job_id: str, follow: bool = False) -> Iterator[str]:
        """Yield the output of each attempt, in chunks. With `follow`, continue until the job ends."""
        attempts = self._list_attempts(job_id)
        # Ray has forgotten the attempts before the head node's last restart.
        if (first_number := min(map(_get_attempt_number, attempts), default=None)) != 1:
            yield self._gateway.call_procedure("read_log", job_id, first_number)
        for attempt in attempts:
            offset, has_ended = 0, False
            while not has_ended:
                has_ended = not follow or self._has_ended(attempt)
                log = self._ray_client.get_job_logs(attempt.submission_id)
                yield log[offset:]
                offset = len(log)
                time.sleep(0 if has_ended else _POLL_SECONDS)

    def stop(self, job_id: str) -> bool:
        """Stop the job and wait until it has ended. Return whether it was running."""
        if (attempt := self._find_running_attempt(job_id)) is None:
            self.get_statuses(job_id)  # raises if there is no such job
            return False
        self._ray_client.stop_job(attempt.submission_id)
        while not self._has_ended(attempt):
            time.sleep(_POLL_SECONDS / 4)
        return True

    def resume(self, job_id: str) -> None:
        """Start another attempt. Raises `InputError` if the job is running or is done."""
        if self._find_running_attempt(job_id) is not None:
            raise InputError(f"The job {job_id} is still running.")
        last_saved_number = self._gateway.call_procedure("check_resumable", job_id)
        self._start_attempt(
            job_id, max([last_saved_number, *map(_get_attempt_number, self._list_attempts(job_id))]) + 1
        )

    def fetch(self, job_id: str, out: Location) -> bool:
        """Copy the job's current results to the new directory `out`. Return whether they are complete."""
        output_directory = ArtifactDirectory(out)
        output_directory.check_unused()
        # An interrupted download must not leave partial results in `out`, which would block a retry.
        with TemporaryDirectory() as staging_path:
            staging = Directory(staging_path)
            for name, content in self._download_results(job_id):
                staging.write(name, content)
            if not (names := staging.list_files()):
                raise LeadtimeError(f"The job {job_id} has saved nothing yet. See `leadtime job status`.")
            # Completion markers are written last: first those of a sweep's runs, then the top-level one.
            names.sort(key=lambda name: (name in COMPLETION_MARKERS, name.endswith(COMPLETION_MARKERS)))
            with output_directory.lock_unused():
                # The table's permissions are unknown here, so the results get the staging directory's: owner only.
                output_directory.restrict_access(staging_path)
                for name in names:
                    output_directory.write(name, staging.read(name))
        return any(marker in names for marker in COMPLETION_MARKERS)

    def delete(self, *job_ids: str) -> dict[str, str | None]:
        """Remove ended jobs with their tables and results. A directory given as `out` is kept, and returned by id."""
        attempts = [attempt for attempt in self._list_attempts() if attempt.metadata[_JOB_ID_LABEL] in job_ids]
        for attempt in attempts:
            if not attempt.status.is_terminal():
                job_id = attempt.metadata[_JOB_ID_LABEL]
                raise InputError(f"The job {job_id} is running. Stop it first with `leadtime job stop`.")
        kept_directories = []
        for batch in batched(job_ids, _MAX_IDS_PER_CALL, strict=False):
            kept_directories += self._gateway.call_procedure("delete_jobs", *batch)
        for attempt in attempts:
            self._ray_client.delete_job(attempt.submission_id)
        return dict(zip(job_ids, kept_directories, strict=True))

    def find_old_jobs(self, min_age: timedelta) -> list[str]:
        """Return the ids of the ended jobs that have been inactive for at least `min_age`."""
        latest_time = time.time() - min_age.total_seconds()
        return [
            status.id
            for status in self.get_statuses()
            if status.state not in ACTIVE_STATES
            and max(status.updated_at, datetime.fromisoformat(status.submitted).timestamp()) <= latest_time
        ]

    def _read_status_cache(self) -> StatusCache:
        for node in self._gateway.list_nodes():
            if node["is_head_node"] and (content := self._gateway.read_log_file(node["node_id"], CACHE_FILE)):
                with suppress(ValidationError):
                    return StatusCache.model_validate_json(content)
        return StatusCache()

    def _start_attempt(self, job_id: str, number: int) -> None:
        arguments = ["leadtime", "job", "run", job_id, str(number)]
        self._gateway.start_module(f"{job_id}-{number}", arguments, None, **{_JOB_ID_LABEL: job_id})

    def _list_attempts(self, job_id: str | None = None) -> list[Attempt]:
        """Return the attempts of `job_id`, or of every leadtime job, oldest first."""
        attempts: list[Attempt] = [job for job in self._ray_client.list_jobs() if _JOB_ID_LABEL in (job.metadata or {})]
        matches = (attempt for attempt in attempts if job_id in (None, attempt.metadata[_JOB_ID_LABEL]))
        return sorted(matches, key=lambda attempt: attempt.start_time)

    def _find_running_attempt(self, job_id: str) -> Attempt | None:
        return next((attempt for attempt in self._list_attempts(job_id) if not attempt.status.is_terminal()), None)

    def _has_ended(self, attempt: Attempt) -> bool:
        return bool(self._ray_client.get_job_status(attempt.submission_id).is_terminal())

    def _download_results(self, job_id: str) -> Iterator[tuple[str, bytes]]:
        name, has_more = "", True
        while has_more:
            page = self._gateway.call_procedure("read_results", job_id, name)
            has_more = page["has_more"]
            for name, encoded in page["files"].items():
                # PureWindowsPath treats both kinds of slash as separators.
                if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
                    raise LeadtimeError(f"The cluster sent a file from outside the job's directory: {name!r}.")
                yield name, zlib.decompress(base64.b64decode(encoded))


def _get_attempt_number(attempt: Attempt) -> int:
    return int(attempt.submission_id.rpartition("-")[2])


def _is_current(cache: StatusCache, job_id: str, attempt: Attempt | None) -> bool:
    """Return False for an unknown job, and for an attempt that has ended without publishing a final state."""
    if (status := cache.statuses.get(job_id)) is None:
        return False
    if attempt is None or not attempt.status.is_terminal() or cache.scanned_at > (attempt.end_time or 0) / 1000:
        return True
    return status.state not in ACTIVE_STATES and status.updated_at > attempt.start_time / 1000


def _reconcile_status(status: JobStatus, attempt: Attempt | None) -> JobStatus:
    """Correct a stale `status`: a killed job saved no final state, and a resumed one may not have saved any yet."""
    is_running = attempt is not None and not attempt.status.is_terminal()
    if is_running and status.state in ("stopped", "failed"):
        status.state, status.note = "starting", None
    elif not is_running and status.state in ACTIVE_STATES:
        was_stopped = attempt is not None and attempt.status == "STOPPED"
        status.state, status.note = "stopped" if was_stopped else "interrupted", None
    if status.state != "running":
        status.seconds_left = None
    status.progress = [replace(run, seconds_left=None) for run in status.progress]
    return status
