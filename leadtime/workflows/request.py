"""The record of what a run was asked to do. It is written before any work, and a resume starts from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

from leadtime.config.settings import EXECUTION_SETTINGS, Settings
from leadtime.dataset.overrides import read_known_from
from leadtime.dataset.summary import Record
from leadtime.errors import InputError
from leadtime.progress import LOGGER
from leadtime.report.findings import describe_code_change
from leadtime.storage.artifacts import Artifact, ArtifactDirectory
from leadtime.storage.filesystem import resolve_location
from leadtime.tables.readers import Source, read_table
from leadtime.tables.table import Table
from leadtime.tuning.checkpoint import Checkpoint
from leadtime.tuning.code_version import CodeChange, CodeVersion, compare_code, get_code_version
from leadtime.tuning.result import TableSource


class RunRequest(Record):
    table: TableSource
    known_from_sha256: str | None
    settings: Settings
    code: CodeVersion | None = None  # of the latest start or resume
    code_changes: tuple[CodeChange, ...] = ()

    def override_settings(self, **overrides: Any) -> Settings:
        """Return the stored settings with `overrides`. Where the run was executed before does not carry over."""
        return Settings.from_layers(self.settings.model_dump(exclude=set(EXECUTION_SETTINGS)), overrides)


def create_request(settings: Settings, source: TableSource) -> RunRequest:
    known_from_digest = settings.known_from and read_known_from(settings).digest
    return RunRequest(table=source, known_from_sha256=known_from_digest, settings=settings, code=get_code_version())


def describe_source(source: Source, table: Table) -> TableSource:
    path = resolve_location(source) if isinstance(source, str | PathLike) else None
    return TableSource(name=table.name, path=path, sha256=table.digest)


def reread_table(recorded: TableSource, settings: Settings, new_source: Source | None = None) -> Table:
    """Read a run's table again, from `new_source` if it has moved. Raises `InputError` if it has changed."""
    source = recorded.path if new_source is None else new_source
    if source is None:
        raise InputError("This run was given a data frame, not a file. Pass the same frame as `table`.")
    table = read_table(source, **settings.file_options)
    if table.digest != recorded.sha256:
        raise _make_changed_error(table.name)
    return table


@contextmanager
def open_run(
    directory: ArtifactDirectory | None, settings: Settings, source: TableSource, resume: bool
) -> Iterator[None]:
    """Lock `directory`, if there is one, and record the request in it. Unless `resume`, it must be unused."""
    if directory is None:
        yield
        return
    with directory.lock() if resume else directory.lock_unused():
        # The request's own mode counts too, because the table may have moved.
        directory.restrict_access(source.path, settings.known_from, f"{directory}/{Artifact.RUN}")
        request = create_request(settings, source)
        if not directory.exists(Artifact.RUN):
            directory.write_json(Artifact.RUN, request.model_dump(mode="json"))
        elif directory.read_record(Artifact.RUN, RunRequest).known_from_sha256 != request.known_from_sha256:
            raise _make_changed_error(str(settings.known_from))
        yield


def record_code_change(directory: ArtifactDirectory, checkpoint: Checkpoint) -> tuple[CodeChange, ...]:
    """Update the request in the locked `directory` if other code wrote `checkpoint`. Return all changes so far."""
    request, code = directory.read_record(Artifact.RUN, RunRequest), get_code_version()
    changes = request.code_changes
    if request.code != code:
        # Without stored preprocessing, nothing that the earlier code computed is used.
        if checkpoint.preprocessing is not None:
            generation_count = len(checkpoint.search_state.get("history", ())) // request.settings.population
            changes = (*changes, compare_code(request.code, code, generation_count))
            LOGGER.info("%s: %s", directory, describe_code_change(changes[-1]))
        updated = request.model_copy(update={"code": code, "code_changes": changes})
        directory.write_json(Artifact.RUN, updated.model_dump(mode="json"))
    return changes


def _make_changed_error(name: str) -> InputError:
    return InputError(f"{name} has changed since the run began. Restore the original, or tune again.")
