"""A job's driver on the head node: starts or resumes the run or sweep, and updates the job's status."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from threading import RLock
from time import monotonic, time

from leadtime.errors import LeadtimeError
from leadtime.jobs.search_job import is_search_spec, run_search_job
from leadtime.jobs.spec import resolve_tables
from leadtime.jobs.status_cache import publish_status
from leadtime.jobs.store import JobState, StoredJob
from leadtime.progress import Progress, ProgressCallback, forward_logs
from leadtime.storage.artifacts import Artifact
from leadtime.storage.directory import Directory
from leadtime.user_code import extend_import_path
from leadtime.workflows.minimize import Minimum
from leadtime.workflows.results import Run
from leadtime.workflows.resume import resume
from leadtime.workflows.run import tune
from leadtime.workflows.sweep import sweep
from leadtime.workflows.sweep_result import Sweep

_SAVE_INTERVAL_SECONDS = 2.0

type JobResult = Run | Sweep | Minimum | str


def run_job(job_id: str, progress: ProgressCallback) -> JobResult:
    """Run the stored job `job_id` on this host's cluster. A failure is recorded in its status, and raised."""
    job = StoredJob(job_id)
    with job.directory.lock():
        tracker = _StatusTracker(job, progress)
        try:
            with forward_logs(tracker.handle_log_record), _unpack_code(job):
                result = _start_or_resume(job, tracker.handle_progress)
        except KeyboardInterrupt:
            tracker.set_state("stopped")
            raise
        except BaseException as error:
            tracker.set_state("failed", str(error))
            raise
        if isinstance(result, Sweep) and len(result.failed):
            tracker.set_state("failed", f"{len(result.failed)} of its runs failed.")
        else:
            tracker.set_state("done")
        return result


@contextmanager
def _unpack_code(job: StoredJob) -> Iterator[None]:
    """Make the uploaded modules importable, from a local copy since the job's directory may be on S3."""
    code = job.directory / Artifact.JOB_CODE
    with TemporaryDirectory() as path:
        Directory(path).write_files({name: code.read(name) for name in code.list_files()})
        extend_import_path([path])
        yield


def _start_or_resume(job: StoredJob, progress: ProgressCallback) -> JobResult:
    spec = resolve_tables(job.record.spec, str(job.directory))
    if job.record.out is None or job.directory.exists(Artifact.JOB_STARTED):
        if job.results.exists(Artifact.RUN) or job.results.exists(Artifact.SWEEP):
            return resume(job.results, progress=progress, address="auto", workers=spec.get("workers"))
    else:
        # Another job may have the same `out`, and this job must not resume that one's run.
        job.results.check_unused()
        job.directory.write(Artifact.JOB_STARTED, b"")
    if is_search_spec(spec):
        return run_search_job(spec, job.results, progress)
    if "tables" in spec:
        return sweep(spec, out=job.results, progress=progress, address="auto")
    return tune(config=spec, out=job.results, progress=progress, address="auto")


class _StatusTracker:
    def __init__(self, job: StoredJob, callback: ProgressCallback) -> None:
        self._job, self._callback, self._lock = job, callback, RLock()
        self._status = job.create_status()
        self._status.progress = job.read_status().progress
        self._active_runs: dict[str, Progress] = {}
        self._generation_count, self._start_time = 0, monotonic()
        self.set_state("running")

    def set_state(self, state: JobState, note: str | None = None) -> None:
        with self._lock:
            self._status.state, self._status.note = state, note
            self._save_status()

    def handle_log_record(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.set_state("waiting", record.getMessage())
        else:
            self.set_state("running")

    def handle_progress(self, progress: Progress) -> None:
        self._callback(progress)
        with self._lock:
            status = self._status
            self._active_runs[progress.run] = progress
            if progress.stage in ("done", "failed"):
                del self._active_runs[progress.run]
                status.runs_ended += 1
            status.runs, status.progress = progress.runs, list(self._active_runs.values()) or [progress]
            if progress.stage == "searching":
                status.seconds_left = self._estimate_sweep_seconds(progress) if progress.run else progress.seconds_left
            if monotonic() - self._saved_at > _SAVE_INTERVAL_SECONDS or progress.generation == 1:
                self._save_status()

    def _estimate_sweep_seconds(self, latest: Progress) -> float:
        """Extrapolate the mean rate, assuming no early stopping and pending runs as long as the `latest` one."""
        if not self._generation_count:
            self._start_time = monotonic()
        self._generation_count += 1
        pending_run_count = latest.runs - self._status.runs_ended - len(self._active_runs)
        remaining_generations = pending_run_count * latest.generations
        remaining_generations += sum(run.generations - run.generation for run in self._active_runs.values())
        seconds = remaining_generations * (monotonic() - self._start_time) / self._generation_count
        return max(seconds, latest.seconds_left or 0)

    def _save_status(self) -> None:
        self._status.updated_at = time()
        # A failure to write the status must not abort the job.
        with suppress(LeadtimeError):
            self._job.write_status(self._status)
        publish_status(self._status)
        self._saved_at = monotonic()
