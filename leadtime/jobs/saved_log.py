"""A copy of each attempt's output in the job's directory, which outlasts the head node."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from leadtime.errors import LeadtimeError
from leadtime.jobs import ray_log
from leadtime.jobs.store import StoredJob
from leadtime.resources import MIB
from leadtime.storage.artifacts import Artifact

_SAVE_INTERVAL_SECONDS = 2.0
# S3 cannot append, so a log is split into segments, of which only the last is rewritten.
_SEGMENT_BYTES = MIB // 4


@contextmanager
def save_log(job: StoredJob, attempt_number: int) -> Iterator[None]:
    """Copy this process's output while the context is open, and finally the exception that ends it, if any."""
    writer, closed, ending = _LogWriter(job, attempt_number), Event(), ""

    def copy_until_closed() -> None:
        while not closed.wait(_SAVE_INTERVAL_SECONDS):
            writer.copy_output()

    thread = Thread(target=copy_until_closed, daemon=True)
    thread.start()
    try:
        yield
    except BaseException as error:
        is_expected = isinstance(error, LeadtimeError | KeyboardInterrupt)
        ending = "".join((traceback.format_exception_only if is_expected else traceback.format_exception)(error))
        raise
    finally:
        closed.set()
        thread.join()
        writer.copy_output(ending.encode(errors="replace"))


def read_saved_log(job: StoredJob, end_attempt_number: int | None = None) -> str:
    """Return the output of the attempts before `end_attempt_number`, or of all."""
    logs = job.directory / Artifact.JOB_LOGS
    names = (name for name in logs.list_files() if _parse_attempt_number(name) < (end_attempt_number or float("inf")))
    return b"".join(map(logs.read, names)).decode(errors="replace")


def get_last_attempt_number(job: StoredJob) -> int:
    """Return the number of the last attempt that saved any output, or 0."""
    return max(map(_parse_attempt_number, (job.directory / Artifact.JOB_LOGS).list_files()), default=0)


def _parse_attempt_number(name: str) -> int:
    return int(name.partition("-")[0])


class _LogWriter:
    def __init__(self, job: StoredJob, attempt_number: int) -> None:
        self._directory, self._attempt_number = job.directory / Artifact.JOB_LOGS, attempt_number
        self._saved_bytes = 0

    def copy_output(self, ending: bytes = b"") -> None:
        # A failure to save the log must not abort the job. The next call retries.
        with suppress(OSError, LeadtimeError), ray_log.get_log_path().open("rb") as file:
            start = file.seek(self._saved_bytes - self._saved_bytes % _SEGMENT_BYTES)
            content = file.read() + ending
            if start + len(content) > self._saved_bytes:
                for offset in range(0, len(content), _SEGMENT_BYTES):
                    name = f"{self._attempt_number:04}-{(start + offset) // _SEGMENT_BYTES:06}.log"
                    self._directory.write(name, content[offset : offset + _SEGMENT_BYTES])
                self._saved_bytes = start + len(content)
