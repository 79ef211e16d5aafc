"""Refits a run's model on a fresh export, with the stored parameters and no search."""

from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from leadtime.backends.selection import open_backend
from leadtime.config.settings import EXECUTION_SETTINGS, UPDATE_SETTINGS, Settings
from leadtime.dataset.builder import build_dataset
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.errors import InputError
from leadtime.features.target_transform import TargetTransform
from leadtime.model.model import Model
from leadtime.progress import ProgressCallback
from leadtime.storage.directory import Location
from leadtime.tables.readers import Source, read_table
from leadtime.tables.table import Table
from leadtime.tuning.ensemble.members import BOOSTERS, DEFAULT_CAPACITY
from leadtime.tuning.estimate import estimate_resources
from leadtime.tuning.final_fit import StoredCombination
from leadtime.tuning.fit import fit_parameters
from leadtime.tuning.monitor import RunMonitor
from leadtime.tuning.preparation import Preparation
from leadtime.tuning.preprocessing import Preprocessing, fit_dataset_encoding
from leadtime.tuning.svr_fit import SvrSpec
from leadtime.workflows.finalize import finalize_run
from leadtime.workflows.request import describe_source
from leadtime.workflows.results import Run, load
from leadtime.workflows.run import check_output_directory

_NOTE = "The search is an earlier run's: this model was refitted with its parameters."


def update(
    run: Run | Location,
    table: Source,
    *,
    out: Location | None = None,
    as_of: date | str | None = None,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> Run:
    """Refit the model of `run` on `table`, with its columns and parameters, and test it on the latest orders.

    Args:
        run: A finished run, or its directory. It is not changed.
        table: A whole export, open orders included: a data frame, or the path of a file.
        out: A new directory for the result.
        as_of: When the table was exported. Default: its latest date.
        **settings: Any of `UPDATE_SETTINGS`.

    Raises:
        InputError: If the run or the table cannot be read, the table lacks a column, or `out` is in use.
    """
    if unknown := settings.keys() - {*UPDATE_SETTINGS}:
        raise InputError(f"An update keeps the run's `{min(unknown)}`. To change it, tune again.")
    run = run if isinstance(run, Run) else load(run)
    resolved, directory = _resolve_settings(run, as_of=as_of, **settings), check_output_directory(out)
    monitor, loaded = RunMonitor(resolved, callback=progress), read_table(table, **resolved.file_options)
    monitor.report_progress()
    dataset, split = _build_matching_dataset(loaded, run.model, resolved)
    record, best = run.record, run.record.best
    spec = SvrSpec(
        _adapt_preprocessing(run, loaded, dataset, split), np.array([best.C, best.epsilon, best.sigma]), resolved
    )
    capacities = dict.fromkeys(BOOSTERS if resolved.ensemble else (), DEFAULT_CAPACITY)
    capacities |= {member.name: member.capacity for member in record.members if member.capacity is not None}
    weights = {member.name: member.weight for member in record.members}
    stored = StoredCombination(weights, run.model.ensemble.combination.calibration) if weights else None
    estimate = estimate_resources(dataset, split, resolved)._replace(kernel_entries=0)
    with open_backend(resolved, estimate) as backend:
        monitor.report_progress(stage="finishing")
        # The other baselines would take longer than the refit.
        median_only = resolved.model_copy(update={"compare_with": ("median",)})
        preparation = Preparation(dataset, split, median_only, backend, spec.preprocessing)
        model = fit_parameters(dataset, split, spec, capacities, preparation, backend, stored=stored)
        model = replace(model, approximations=[_NOTE, *model.approximations])
        search, source = record.model_copy(update={"front": None}), describe_source(table, loaded)
        updated = finalize_run(
            model, search, run.history, dataset, split, resolved, backend, source, monitor.elapsed_seconds
        )
    if directory is not None:
        updated.save(directory)
    monitor.report_progress(stage="done")
    return updated


def _resolve_settings(run: Run, **overrides: Any) -> Settings:
    # How the earlier file was saved says nothing about this one, except for which sheet and spelling it has.
    excluded = {"as_of", "known_from", "encoding", "delimiter", "point", *EXECUTION_SETTINGS}
    stored = run.record.settings.model_dump(exclude=excluded) | {"unit": run.model.schema.unit}
    if not run.model.has_distribution and stored["recipe"] == "auto":
        stored |= {"ensemble": True, "use_open_orders": True}
    return Settings.from_layers(stored, overrides)


def _build_matching_dataset(table: Table, model: Model, settings: Settings) -> tuple[Dataset, Split]:
    """Return the dataset with the model's own columns, whatever a fresh selection would choose."""
    schema, names = model.schema, [table.resolve_header(name) for name in model.features]
    roles = [name for name in (schema.target, schema.start, schema.end, schema.case, schema.planned) if name]
    kept = {*names, *(table.resolve_header(name) for name in roles if table.has_column(name))}
    selection = {
        "feature": tuple(names),
        "categorical": tuple(name for name in model.features if schema.formats[name].kind == "category"),
        "drop": tuple(name for name in table.cells if name not in kept),
    }
    dataset, split = build_dataset(table, settings.model_copy(update=selection))
    for name, header in zip(model.features, names, strict=True):
        if header in dataset.features and (kind := dataset.schema.formats[header].kind) != schema.formats[name].kind:
            raise InputError(
                f"{table.name}: the column {header!r} holds a {kind}, and the model has it as a "
                f"{schema.formats[name].kind}. Correct the column, or tune again."
            )
    return dataset, split


def _adapt_preprocessing(run: Run, table: Table, dataset: Dataset, split: Split) -> Preprocessing:
    """Return the run's terms and weights, with the levels, ranges and target transform of the new training samples."""
    record, stored = run.record, run.model.ensemble.members[0].encoding
    transform = TargetTransform.fit(dataset.target[split.train], record.settings.target_scaling, dataset.offset)
    fresh = fit_dataset_encoding(dataset, split.train, transform, record.settings.scaling)
    # Headers match whatever their case and spacing. A column that no longer varies has no fresh term, and is dropped.
    weights = {(table.resolve_header(term.column), *term.key[1:]): term.weight for term in stored.terms}
    encoding = fresh.apply_weights(np.array([weights.get(term.key, 0.0) for term in fresh.terms]))
    return Preprocessing(
        encoding=encoding if encoding.terms else fresh,
        target_transform=transform,
        kernel=record.best.kernel,
        space=record.space,
        selection=None,
    )
