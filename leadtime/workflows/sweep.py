"""A sweep from end to end: tables × optimizers × seeds."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import pandas as pd

from leadtime import resources
from leadtime.backends.selection import ResourceEstimate, open_backend
from leadtime.config.files import Config, load_config
from leadtime.config.settings import EXECUTION_SETTINGS, Settings
from leadtime.config.sweep_plan import SweepTable, list_runs, merge_plans, plan_sweep
from leadtime.dataset.builder import build_dataset
from leadtime.dataset.description import summarize_dataset
from leadtime.errors import InputError
from leadtime.progress import Progress, ProgressCallback
from leadtime.storage.artifacts import Artifact, ArtifactDirectory
from leadtime.storage.directory import Location
from leadtime.tables.readers import Source, read_table
from leadtime.tables.table import Table
from leadtime.tuning.estimate import estimate_resources
from leadtime.tuning.result import RunResult, TableSource
from leadtime.workflows.request import RunRequest, create_request, describe_source, reread_table
from leadtime.workflows.run import check_output_directory
from leadtime.workflows.scheduler import LoadedTables, SweepScheduler, compute_concurrency
from leadtime.workflows.sweep_request import StoredConfig, SweepRequest
from leadtime.workflows.sweep_result import Sweep
from leadtime.workflows.sweep_summary import read_summary_row


def sweep(
    config: Config,
    *,
    out: Location | None = None,
    extend: bool = False,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> Sweep:
    """Run tables × optimizers × seeds concurrently. A run that fails is recorded in the summary; the others finish.

    Args:
        config: A sweep file, or its contents, in which a `path` may be a data frame.
        out: A new directory. Without it, only the summary is kept.
        extend: Whether `out` holds a sweep, to which the runs that it lacks are added.
        progress: Called at each stage and after each generation of every run.
        **settings: They override `config`.

    Raises:
        InputError: If the config, a table or `out` is invalid, or if the added runs would not be comparable with
            the stored ones. Nothing has been written.
    """
    contents = load_config(config)
    if extend:
        return _extend_sweep(contents, settings, out, progress)
    plan = plan_sweep(contents, settings)
    directory = check_output_directory(out)
    tables, sources = _read_tables(plan)
    work = _SweepWork(plan, directory, lambda entry: tables[entry.name])
    with ExitStack() as stack:
        if directory is not None:
            stack.enter_context(directory.lock_unused())
            directory.restrict_access(*(source.path for source in sources.values()))
            directory.write_json(Artifact.SWEEP, SweepRequest.from_sources(contents, settings, sources).model_dump())
        return work.execute(progress)


def resume_sweep(
    directory: ArtifactDirectory,
    table_directory: Source | None,
    progress: ProgressCallback | None,
    execution: dict[str, Any],
) -> Sweep:
    with directory.lock():
        request = directory.read_record(Artifact.SWEEP, SweepRequest)
        directory.restrict_access(f"{directory}/{Artifact.SWEEP}")
        sources = request.get_sources()
        plan = request.build_plan(**execution)
        work = _SweepWork(plan, directory, lambda entry: _reread_table(entry, sources[entry.name], table_directory))
        return work.execute(progress)


def _extend_sweep(
    config: Mapping[str, Any], flags: dict[str, Any], out: Location | None, progress: ProgressCallback | None
) -> Sweep:
    if out is None or not (directory := ArtifactDirectory(out)).exists(Artifact.SWEEP):
        raise InputError("`extend=True` needs the directory of an existing sweep as `out`. Omit it to start a sweep.")
    with directory.lock():
        request = directory.read_record(Artifact.SWEEP, SweepRequest)
        added = plan_sweep(config, flags, request.defaults)
        stored = request.build_plan(**added[0].runs[0].settings.model_dump(include=set(EXECUTION_SETTINGS)))
        plan = merge_plans(stored, added)
        (tables, sources), stored_sources = _read_tables(added), request.get_sources()
        new_settings = {entry.name: entry.runs[0].settings for entry in added}
        for entry in stored:
            if (name := entry.name) in tables:
                _check_same_data(entry, stored_sources[name], directory, tables[name], new_settings[name])

        def get_table(entry: SweepTable) -> Table:
            return tables[entry.name] if entry.name in tables else _reread_table(entry, stored_sources[entry.name])

        work = _SweepWork(plan, directory, get_table)
        directory.restrict_access(f"{directory}/{Artifact.SWEEP}", *(source.path for source in sources.values()))
        if (extension := StoredConfig.from_sources(config, flags, sources)) not in request.extensions:
            # First, so that an interruption cannot leave the extended sweep marked as complete.
            directory.remove(Artifact.SWEEP_SUMMARY)
            extended = request.model_copy(update={"extensions": [*request.extensions, extension]})
            directory.write_json(Artifact.SWEEP, extended.model_dump())
        return work.execute(progress)


class _SweepWork:
    """The runs of `plan` that have no result in `directory`. The constructor validates them, and writes nothing."""

    def __init__(
        self, plan: list[SweepTable], directory: ArtifactDirectory | None, get_table: Callable[[SweepTable], Table]
    ) -> None:
        self._runs, self._directory = list_runs(plan), directory
        self._rows = {run.name: read_summary_row(run, directory) for run in self._runs}
        self._tables: LoadedTables = [
            (replace(entry, runs=runs), get_table(entry))
            for entry in plan
            if (runs := [run for run in entry.runs if self._rows[run.name]["status"] == "pending"])
        ]
        settings = self._runs[0].settings
        self._backend_context = open_backend(settings, _estimate_sweep(self._tables)) if self._tables else None

    def execute(self, callback: ProgressCallback | None) -> Sweep:
        """Run them, and write the summary and the report. `directory` must be locked."""

        def report_progress(progress: Progress) -> None:
            if callback is not None:
                callback(replace(progress, runs=len(self._runs)))

        for run in self._runs:
            if (status := self._rows[run.name]["status"]) != "pending":
                report_progress(Progress(status, 0, run.settings.iterations + 1, run.settings.fitness[0], run=run.name))
        if self._backend_context is not None:
            if self._directory is not None:
                self._directory.remove(Artifact.SWEEP_SUMMARY)
            with self._backend_context as backend:
                rows = SweepScheduler(backend, self._directory, report_progress).run_all(self._tables)
            self._rows |= {row["folder"]: row for row in rows}
        finished = Sweep(pd.DataFrame(self._rows.values()), self._directory)
        if self._directory is not None:
            finished.write_files(self._directory)
        return finished


def _estimate_sweep(tables: LoadedTables) -> ResourceEstimate:
    """Raises `InputError` for any invalid table or optimizer."""
    estimates, kernel_entries = [], 0.0
    for entry, table in tables:
        dataset, split = build_dataset(table, entry.runs[0].settings)
        estimates += [estimate_resources(dataset, split, settings) for settings in entry.list_optimizer_settings()]
        kernel_entries += estimates[-1].kernel_entries * len(entry.runs)
    settings = tables[0][0].runs[0].settings
    worker_count = settings.workers or resources.get_cpu_limit()
    concurrency = compute_concurrency(worker_count, settings, resources.get_memory_limit())
    return ResourceEstimate(
        kernel_entries=kernel_entries,
        task_bytes=max(estimate.task_bytes for estimate in estimates),
        shared_bytes=concurrency * max(estimate.shared_bytes for estimate in estimates),
    )


def _read_tables(plan: list[SweepTable]) -> tuple[dict[str, Table], dict[str, TableSource]]:
    tables = {entry.name: read_table(entry.source, **entry.runs[0].settings.file_options) for entry in plan}
    return tables, {entry.name: describe_source(entry.source, tables[entry.name]) for entry in plan}


def _reread_table(entry: SweepTable, source: TableSource, table_directory: Source | None = None) -> Table:
    if source.path is None:
        raise InputError(
            f"The table {entry.name!r} was a data frame. To finish its runs, pass it to `sweep` with `extend=True`."
        )
    moved_path = None if table_directory is None else f"{table_directory}/{PurePath(source.path).name}"
    return reread_table(source, entry.runs[0].settings, moved_path)


def _check_same_data(
    entry: SweepTable, stored: TableSource, directory: ArtifactDirectory, table: Table, settings: Settings
) -> None:
    """Raise `InputError` unless `table` is the stored one, and `settings` read and split it as in a stored run."""
    remedy = "so new runs would not be comparable. Add it under another `name`, or start a new sweep."
    if table.digest != stored.sha256:
        raise InputError(f"The table {entry.name!r} has changed since the sweep began, {remedy}")
    if (run := next((run for run in entry.runs if (directory / run.name).exists(Artifact.RESULT)), None)) is None:
        return
    settings = settings.model_copy(update={"seed": run.key.seed})
    request = (directory / run.name).read_record(Artifact.RUN, RunRequest)
    if request.known_from_sha256 != create_request(settings, stored).known_from_sha256:
        raise InputError(f"The `known_from` of the table {entry.name!r} has changed since the sweep began, {remedy}")
    rows, _ = summarize_dataset(*build_dataset(table, settings))
    if rows != (directory / run.name).read_record(Artifact.RESULT, RunResult).rows:
        raise InputError(f"This version of leadtime splits the table {entry.name!r} differently, {remedy}")
