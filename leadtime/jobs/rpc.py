"""The procedures that a client calls on the head node.

Ray's Jobs API cannot download files, so each call is a short Ray job that prints its result as JSON.
"""

import base64
import json
import zlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from leadtime import __version__
from leadtime.errors import InputError
from leadtime.jobs.saved_log import get_last_attempt_number, read_saved_log
from leadtime.jobs.status_cache import scan_store
from leadtime.jobs.store import JobRecord, StoredJob, get_jobs_directory
from leadtime.resources import MIB
from leadtime.storage.artifacts import Artifact, ArtifactDirectory

# The arguments of `register_job`, which are uploaded because they can be too long for a command line.
REQUEST_FILE = "request.json"
_PAGE_BYTES = 32 * MIB


def register_job(job_id: str) -> None:
    """Copy the spec and its files from the uploaded archive, which is the working directory, to the job store."""
    request = json.loads(Path(REQUEST_FILE).read_text())
    if request["check_tables"]:
        from leadtime.jobs.spec import check_tables

        check_tables(request["spec"])
    if request["out"]:
        ArtifactDirectory(request["out"]).check_unused()
    directory = get_jobs_directory() / job_id
    for name in request["files"]:
        directory.write(name, Path(name).read_bytes())
    submitted = datetime.now(UTC).isoformat(timespec="seconds")
    record = JobRecord(spec=request["spec"], out=request["out"], submitted=submitted, version=__version__)
    directory.write_json(Artifact.JOB, record.model_dump())
    scan_store()


def read_statuses() -> dict[str, Any]:
    """Return the `StatusCache` of a new scan of the job store."""
    return scan_store().model_dump(mode="json")


def check_resumable(job_id: str) -> int:
    """Return the number of the job's last attempt in the store. Raises `InputError` if the job is done."""
    job = StoredJob(job_id)
    if job.read_status().state == "done":
        raise InputError(f"The job {job_id} is done. Get its results with `leadtime job fetch`.")
    return get_last_attempt_number(job)


def read_log(job_id: str, end_attempt_number: int | None) -> str:
    return read_saved_log(StoredJob(job_id), end_attempt_number)


def read_results(job_id: str, after: str = "") -> dict[str, Any]:
    """Return one page of the result files whose names sort after `after`, compressed and base64-encoded."""
    results, files, size = StoredJob(job_id).results, dict[str, str](), 0
    for name in (name for name in results.list_files() if name > after):
        if size > _PAGE_BYTES:
            return {"files": files, "has_more": True}
        # A run that finished after the listing has removed its checkpoint.
        if results.exists(name):
            files[name] = base64.b64encode(zlib.compress(results.read(name), 1)).decode()
            size += len(files[name])
    return {"files": files, "has_more": False}


def delete_jobs(*job_ids: str) -> list[str | None]:
    """Remove each job's directory. Return for each the output directory that the user chose, if any, which is kept."""
    jobs = [StoredJob(job_id) for job_id in job_ids]
    try:
        for job in jobs:
            job.directory.remove_all()
    finally:
        scan_store()
    return [job.record.out for job in jobs]
