"""Building and validating a `JobSpec`, and relocating its tables between the client and the cluster."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path, PurePosixPath
from typing import Any, get_args

from pydantic_core import to_jsonable_python

from leadtime.config.files import Config, find_paths, load_config
from leadtime.config.settings import OptimizerName, Settings
from leadtime.config.sweep_plan import plan_sweep
from leadtime.dataset.builder import build_dataset
from leadtime.errors import InputError
from leadtime.jobs.search_job import is_search_spec, list_references, resolve_search_settings
from leadtime.jobs.store import JobSpec
from leadtime.optimizers import OPTIMIZERS
from leadtime.optimizers.library import LibraryOptimizer
from leadtime.search.loop import create_optimizer
from leadtime.storage.artifacts import Artifact
from leadtime.storage.filesystem import is_url, normalize_location, resolve_location
from leadtime.tables.readers import read_table
from leadtime.tuning.svr_objective import SVR_PARAMETERS
from leadtime.tuning.user_fitness import load_fitness_functions
from leadtime.user_code import is_reference, read_source_files


def build_spec(config: Config, table: str | None, overrides: Mapping[str, Any], upload: bool = True) -> JobSpec:
    """Return a JSON-compatible spec with absolute paths. No table is read.

    Args:
        config: The config of a run or a sweep.
        table: The table of a single run, in place of the config's `path`.
        overrides: Settings that take precedence over `config`.
        upload: If False, the paths are the head node's.

    Raises:
        InputError: If no table is named, or if any run's settings are invalid.
    """
    resolve = resolve_location if upload else _resolve_head_location
    spec = deepcopy(dict(load_config(config, resolve)))
    if "tables" in spec and table is not None:
        raise InputError("`table` is for one run, and this config lists the [[tables]] of a sweep.")
    if table is not None:
        spec["path"] = table
    if "tables" not in spec and "path" not in spec and not is_search_spec(spec):
        raise InputError('Name the table with `table`, or as path = "orders.csv" in the config.')
    # These two settings describe execution on the client, and do not apply to the cluster.
    spec = {key: value for key, value in spec.items() if key not in ("backend", "address")} | dict(overrides)
    for _, runs in _list_runs(spec):
        for settings in runs:
            create_optimizer(settings, len(SVR_PARAMETERS))
            load_fitness_functions(settings.fitness)
    for section, key in find_paths(spec):
        if not isinstance(section[key], str | Path):
            raise InputError(f"A job's `{key}` must name a file.")
        section[key] = resolve(section[key], Path())
    return dict(to_jsonable_python(spec, fallback=list))


def check_tables(spec: JobSpec) -> None:
    """Raise `InputError` unless each table of `spec` yields a dataset."""
    for path, runs in () if is_search_spec(spec) else _list_runs(spec):
        build_dataset(read_table(path, **runs[0].file_options), runs[0])


def pack_tables(spec: JobSpec) -> tuple[JobSpec, dict[str, bytes]]:
    """Return `spec` with each local path replaced by a name in the job's directory, and the content by name."""
    spec, names_by_path = deepcopy(spec), dict[str, str]()
    for section, key in find_paths(spec):
        if not is_url(path := section[key]):
            name = f"{Artifact.JOB_INPUTS}/{len(names_by_path)}/{Path(path).name}"
            section[key] = names_by_path.setdefault(path, name)
    return spec, {name: Path(path).read_bytes() for path, name in names_by_path.items()}


def pack_code(spec: JobSpec) -> dict[str, bytes]:
    """Return the source files of the user's optimizers and functions, by name in the job's directory.

    Raises:
        InputError: If one exists only in this process.
    """
    files: dict[str, bytes] = {}
    names = {name for _, runs in _list_runs(spec) for each in runs for name in (each.optimizer, *each.fitness)}
    for name in names.union(list_references(spec)):
        is_registered = name in OPTIMIZERS and name not in get_args(OptimizerName)
        if is_registered or name.startswith("__main__:"):
            raise InputError(f"The cluster cannot import {name!r}. Define it in a module, and name it as MODULE:NAME.")
        if is_reference(name):
            files |= read_source_files(name)
    return {f"{Artifact.JOB_CODE}/{name}": content for name, content in files.items()}


def list_optional_packages(spec: JobSpec) -> set[str]:
    """Return the packages of leadtime's extras that the job imports."""
    classes = (OPTIMIZERS.get(settings.optimizer) for _, runs in _list_runs(spec) for settings in runs)
    return {cls.module for cls in classes if cls is not None and issubclass(cls, LibraryOptimizer)}


def normalize_output_location(out: str) -> str:
    """Return a directory of the cluster in normal form, whatever this machine's platform. Raises `InputError`."""
    if is_url(out):
        return normalize_location(out)
    if not PurePosixPath(out).is_absolute():
        raise InputError("`out` names a directory on the cluster: give its absolute path, or s3://BUCKET/PATH.")
    return str(PurePosixPath(out))


def resolve_tables(spec: JobSpec, job_directory: str) -> JobSpec:
    """Return `spec` with the names from `pack_tables` replaced by their locations in `job_directory`."""
    spec = deepcopy(spec)
    for section, key in find_paths(spec):
        if section[key].startswith(f"{Artifact.JOB_INPUTS}/"):
            section[key] = f"{job_directory}/{section[key]}"
    return spec


def _resolve_head_location(path: str | Path, base: Path) -> str:
    """Keep an absolute POSIX path, to which this machine would apply its own drive letter or symbolic links."""
    return str(path) if PurePosixPath(path).is_absolute() else resolve_location(path, base)


def _list_runs(spec: JobSpec) -> list[tuple[str, list[Settings]]]:
    """Return each table's path, with the settings of one run of each optimizer. A search has no path."""
    if is_search_spec(spec):
        return [("", [resolve_search_settings(spec)])]
    if "tables" in spec:
        return [(table.source, table.list_optimizer_settings()) for table in plan_sweep(spec, {})]
    return [(spec["path"], [Settings.from_layers(spec | {"path": None})])]
