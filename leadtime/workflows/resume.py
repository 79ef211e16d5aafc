"""Continues an interrupted run or sweep."""

from leadtime.errors import InputError
from leadtime.progress import ProgressCallback
from leadtime.storage.artifacts import Artifact, ArtifactDirectory
from leadtime.storage.directory import Location
from leadtime.tables.readers import Source
from leadtime.workflows.results import Run
from leadtime.workflows.run import resume_run
from leadtime.workflows.sweep import resume_sweep
from leadtime.workflows.sweep_result import Sweep


def resume(
    folder: Location,
    *,
    table: Source | None = None,
    progress: ProgressCallback | None = None,
    backend: str | None = None,
    workers: int | None = None,
    address: str | None = None,
) -> Run | Sweep:
    """Finish the run or sweep in the directory `folder`, on any backend, with the history of an uninterrupted one.

    Args:
        table: A run's table, if it has moved or was a data frame. For a sweep, the directory that its tables moved to.

    Raises:
        InputError: If there is nothing to resume, a table has changed, or another process holds the directory.
    """
    directory = ArtifactDirectory(folder)
    execution = {"backend": backend, "workers": workers, "address": address}
    if directory.exists(Artifact.SEARCH):
        raise InputError(
            f"The search in {directory} needs its code. Repeat the call that began it, with `resume=True`."
        )
    if directory.exists(Artifact.SWEEP):
        return resume_sweep(directory, table, progress, execution)
    return resume_run(directory, table, progress, execution)
