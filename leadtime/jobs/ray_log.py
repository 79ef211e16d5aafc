"""The file in which Ray keeps the output of the current job."""

from pathlib import Path

LOG_PREFIX = "job-driver-"


def get_log_path() -> Path:
    """Raises `OSError` unless Ray's Jobs API started this process."""
    path = Path("/proc/self/fd/1").readlink()
    if not path.name.startswith(LOG_PREFIX):
        raise OSError(f"Standard output is {path}, which is not the log of a Ray job.")
    return path
