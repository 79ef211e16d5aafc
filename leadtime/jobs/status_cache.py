"""A copy of every job's status in Ray's log directory, from which a client reads it without starting a Ray job.

The job store is authoritative. The cache is lost with the head node, and a failure to write it is ignored.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from leadtime.jobs import ray_log
from leadtime.jobs.store import JobStatus, StoredJob
from leadtime.storage.filesystem import write_atomically

CACHE_FILE = "leadtime-statuses.json"
_LOCK_TIMEOUT_SECONDS = 10


class StatusCache(BaseModel):
    scanned_at: float = 0  # the head node's time when the whole store was last read; 0 if it never was
    statuses: dict[str, JobStatus] = {}


def scan_store() -> StatusCache:
    """Return the status of every job in the store, and update the cache."""
    scan = StatusCache(scanned_at=time.time(), statuses={job.id: job.read_status() for job in StoredJob.load_all()})
    with suppress(OSError), _edit_cache() as cache:
        # A runner may have saved a newer status during the scan.
        newer = {job_id: status for job_id, status in cache.statuses.items() if status.updated_at >= scan.scanned_at}
        cache.scanned_at, cache.statuses = scan.scanned_at, scan.statuses | newer
    return scan


def publish_status(status: JobStatus) -> None:
    with suppress(OSError), _edit_cache() as cache:
        cache.statuses[status.id] = status


@contextmanager
def _edit_cache() -> Iterator[StatusCache]:
    """Raises `OSError` outside a Ray job."""
    path = ray_log.get_log_path().with_name(CACHE_FILE)
    with FileLock(path.with_suffix(".lock"), _LOCK_TIMEOUT_SECONDS):
        cache = _read_cache(path)
        yield cache
        with write_atomically(path) as file:
            file.write(cache.model_dump_json().encode())


def _read_cache(path: Path) -> StatusCache:
    try:
        return StatusCache.model_validate_json(path.read_bytes())
    except FileNotFoundError, ValidationError:
        return StatusCache()
