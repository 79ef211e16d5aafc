"""One run from end to end: table, dataset, model, records and report."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from leadtime.backends.protocol import Backend
from leadtime.backends.selection import open_backend
from leadtime.config.files import Config, load_run_config
from leadtime.config.settings import Settings
from leadtime.dataset.builder import build_dataset
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.errors import InputError
from leadtime.progress import ProgressCallback
from leadtime.report.run_page import render_run_files
from leadtime.storage.artifacts import Artifact, ArtifactDirectory
from leadtime.storage.directory import Location
from leadtime.tables.readers import Source, read_table
from leadtime.tables.table import Table
from leadtime.tuning.checkpoint import Checkpoint
from leadtime.tuning.estimate import estimate_resources
from leadtime.tuning.fit import check_point, fit_model
from leadtime.tuning.monitor import RunMonitor
from leadtime.tuning.preparation import Preparation
from leadtime.tuning.preprocessing import Preprocessing
from leadtime.tuning.result import TableSource
from leadtime.workflows.finalize import finalize_run, summarize_search
from leadtime.workflows.reconciliation import reconcile_checkpoint
from leadtime.workflows.request import (
    RunRequest,
    create_request,
    describe_source,
    open_run,
    record_code_change,
    reread_table,
)
from leadtime.workflows.results import Run, load
from leadtime.workflows.saved_search import SavedSearch


def tune(
    table: Source | None = None,
    *,
    out: Location | None = None,
    config: Config | None = None,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> Run:
    """Tune a model on past orders.

    Args:
        table: A data frame, or the path of a file. Default: the `path` in `config`.
        out: A new directory, in which the run is saved as it proceeds.
        config: A TOML file of settings, or its contents.
        progress: Called at each stage and after each generation.
        **settings: Named as the command's flags are. They override `config`.

    Raises:
        InputError: If the table, a setting or `out` is invalid. Nothing has been written.
        LeadtimeError: If the work fails. A run with `out` can be resumed.
    """
    source, config = load_run_config(config, table)
    resolved = Settings.from_layers(config, settings)
    directory = check_output_directory(out)
    loaded = read_table(source, **resolved.file_options)
    return _run_table(loaded, describe_source(source, loaded), resolved, directory, progress, resume=False)


def resume_run(
    directory: ArtifactDirectory, table: Source | None, progress: ProgressCallback | None, execution: dict[str, Any]
) -> Run:
    if directory.exists(Artifact.RESULT):
        return Run.from_directory(directory)
    if not directory.exists(Artifact.RUN):
        raise InputError(f"There is no run or sweep in {directory} to resume.")
    request = directory.read_record(Artifact.RUN, RunRequest)
    settings = request.override_settings(**execution)
    loaded = reread_table(request.table, settings, table)
    return _run_table(loaded, request.table, settings, directory, progress, resume=True)


def choose(
    folder: Location | Run,
    point: int,
    *,
    out: Location,
    table: Source | None = None,
    progress: ProgressCallback | None = None,
) -> Run:
    """Fit another point of a run's Pareto front, without a new search.

    Args:
        folder: A finished run with several fitnesses, or its directory.
        point: The point's number in the summary, from 1.
        out: A new directory for the result.
        table: The run's table, if it has moved or was a data frame.

    Raises:
        InputError: If the run has no such point, its table has changed, or `out` is in use.
    """
    run = folder if isinstance(folder, Run) else load(folder)
    if run.record.front is None:
        raise InputError('This run had one fitness, so it has no front. Tune with `fitness="mape,rmse"`.')
    check_point(point, len(run.record.front))
    if run.search is None:
        raise InputError(f"This run was saved without its checkpoint. Tune again with `point={point}`.")
    request = RunRequest.model_validate(run.search.request)
    settings = request.override_settings(point=point)
    loaded = reread_table(request.table, settings, table)
    with ArtifactDirectory(out).lock_unused() as destination:
        destination.restrict_access(loaded.path)
        new_request = request.model_copy(update={"settings": settings})
        replace(run.search, request=new_request.model_dump(mode="json")).write_files(destination)
    return _run_table(loaded, request.table, settings, destination, progress, resume=True)


def check_output_directory(out: Location | None) -> ArtifactDirectory | None:
    """Return the directory at `out`, or None without one. Raises `InputError` if it is in use."""
    if out is None:
        return None
    directory = ArtifactDirectory(out)
    directory.check_unused()
    return directory


def execute_run(
    table: Table,
    dataset: Dataset,
    split: Split,
    settings: Settings,
    backend: Backend,
    source: TableSource,
    directory: ArtifactDirectory | None,
    progress: ProgressCallback | None,
    prepare: Callable[[Preprocessing | None], Preparation] | None = None,
) -> Run:
    """Fit the model and write the run into the locked `directory`, continuing from its checkpoint if it has one."""
    if directory is not None and directory.exists(Artifact.RESULT):
        # Another process finished the run before this one got the lock.
        RunMonitor(settings, callback=progress).report_progress(stage="done")
        return Run.from_directory(directory)
    checkpoint, shared_dataset = Checkpoint(directory), dataset
    dataset, split = reconcile_checkpoint(checkpoint, table, dataset, split, settings)
    prepare = prepare if dataset is shared_dataset else None
    monitor = RunMonitor(settings, checkpoint, progress)
    code_changes = () if directory is None else record_code_change(directory, monitor.checkpoint)
    model = fit_model(dataset, split, settings, backend, monitor=monitor, prepare=prepare)
    run = finalize_run(
        model,
        summarize_search(model, settings),
        model.history.to_frame(),
        dataset,
        split,
        settings,
        backend,
        source,
        monitor.elapsed_seconds,
    )
    run = replace(run, record=run.record.model_copy(update={"code_changes": code_changes}))
    if run.record.front is not None:
        request = (
            create_request(settings, source).model_copy(update={"code_changes": code_changes}).model_dump(mode="json")
        )
        search = SavedSearch(request, model.preprocessing.model_dump(mode="json"), monitor.checkpoint.to_arrays())
        run = replace(run, search=search)
    if directory is not None:
        run.write_files(
            directory, *backend.gather([backend.submit(render_run_files, run.record, run.history, run.rows)])
        )
        # `choose` needs the checkpoint of a run with a Pareto front.
        if run.search is None:
            monitor.checkpoint.remove_files()
    monitor.report_progress(stage="done")
    return run


def _run_table(
    table: Table,
    source: TableSource,
    settings: Settings,
    directory: ArtifactDirectory | None,
    progress: ProgressCallback | None,
    resume: bool,
) -> Run:
    dataset, split = build_dataset(table, settings)
    backend_context = open_backend(settings, estimate_resources(dataset, split, settings))
    with open_run(directory, settings, source, resume), backend_context as backend:
        return execute_run(table, dataset, split, settings, backend, source, directory, progress)
