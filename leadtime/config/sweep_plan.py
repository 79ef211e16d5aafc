"""The runs of a sweep: planned from one config, and merged with those of a later one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from leadtime.config.settings import EXECUTION_SETTINGS, Settings
from leadtime.errors import InputError
from leadtime.messages import suggest_name

MAX_SWEEP_RUNS = 100_000
_AXIS_KEYS = ("seeds", "optimizer_seeds", "optimizers")
_SWEEP_KEYS = ("tables", *_AXIS_KEYS)
_TABLE_KEYS = ("name", "path")
_VARIANT_KEYS = ("name", "optimizer", "options")
# Runs on one table are comparable although these differ. `known_from` is compared by content, since it may move.
_VARYING_SETTINGS = {*EXECUTION_SETTINGS, "seed", "optimizer_seed", "optimizer", "optimizer_options", "known_from"}


class RunKey(NamedTuple):
    table: str
    optimizer: str  # or the name of a variant
    seed: int
    optimizer_seed: int


@dataclass(frozen=True)
class SweepRun:
    key: RunKey
    settings: Settings

    @property
    def name(self) -> str:
        """The name of the run's directory."""
        table, optimizer, seed, optimizer_seed = self.key
        suffix = "" if optimizer_seed == seed else f".{optimizer_seed}"
        return f"{to_directory_name(table)}-{to_directory_name(optimizer)}-{seed}{suffix}"


@dataclass(frozen=True)
class SweepTable:
    name: str
    source: Any  # a path or a DataFrame
    runs: list[SweepRun]  # those of one seed are adjacent

    def list_optimizer_settings(self) -> list[Settings]:
        """Return the settings of one run of each optimizer or variant."""
        return list({run.key.optimizer: run.settings for run in reversed(self.runs)}.values())[::-1]


def plan_sweep(
    config: Mapping[str, Any], overrides: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
) -> list[SweepTable]:
    """Return the validated settings of every run of a sweep: `defaults`, then `config`, then `overrides`.

    Raises:
        InputError: If the config or the settings of any run are invalid.
    """
    _check_keys(config, [*_SWEEP_KEYS, *Settings.model_fields], "")
    config = {key.replace("-", "_"): value for key, value in config.items()}
    tables = config.get("tables")
    if not isinstance(tables, list) or not tables or not all(isinstance(table, Mapping) for table in tables):
        raise InputError("A sweep needs at least one [[tables]] section, each with a path and a target.")
    common_settings = {key: value for key, value in config.items() if key not in _SWEEP_KEYS}
    axes = seeds, optimizer_seeds, optimizers = [_get_axis_values(config, key) for key in _AXIS_KEYS]
    _check_run_count(len(tables) * prod(map(len, axes)))
    variants = [_parse_variant(entry) for entry in optimizers]

    plan: dict[str, SweepTable] = {}
    for number, table in enumerate(tables, 1):
        _check_keys(table, [*_TABLE_KEYS, *Settings.model_fields], f" under table {number}")
        if "path" not in table:
            raise InputError(f"Table {number} of the sweep has no `path`.")
        if misplaced := table.keys() & EXECUTION_SETTINGS:
            raise InputError(f"{min(misplaced)!r} applies to the whole sweep: move it above the first [[tables]].")
        source = table["path"]
        name = str(table.get("name") or (Path(source).stem if isinstance(source, str | Path) else f"table-{number}"))
        if to_directory_name(name) in plan:
            raise InputError(
                f"Two tables of the sweep are both named {name!r}, ignoring case and punctuation. "
                "Give each its own `name`."
            )
        table_settings = {key: value for key, value in table.items() if key not in _TABLE_KEYS}
        layers, runs = (defaults or {}, common_settings, table_settings, overrides), []
        for seed, optimizer_seed, (label, variant) in product(seeds, optimizer_seeds, variants):
            try:
                settings = Settings.from_layers(*layers, variant, seed=seed, optimizer_seed=optimizer_seed)
            except InputError as error:
                raise InputError(f"Table {name!r}: {error}") from None
            key = RunKey(name, label or settings.optimizer, settings.seed, settings.get_optimizer_seed())
            runs.append(SweepRun(key, settings))
        plan[to_directory_name(name)] = SweepTable(name, source, runs)
    return _check_run_names(list(plan.values()))


def merge_plans(stored: list[SweepTable], added: list[SweepTable]) -> list[SweepTable]:
    """Return the runs of both plans. A table or a run that both have is taken from `added`.

    Raises:
        InputError: If a run of `added` would not be comparable with those of `stored`.
    """
    plan = {table.name: table for table in stored}
    optimizers = {run.key.optimizer: run.settings.optimizer for table in stored for run in table.runs}
    for table in added:
        stored_runs = plan[table.name].runs if table.name in plan else []
        _check_comparable(table, stored_runs, optimizers)
        runs = list({run.key: run for run in (*stored_runs, *table.runs)}.values())
        seed_indices = {seed: index for index, seed in enumerate(dict.fromkeys(run.key.seed for run in runs))}
        runs.sort(key=lambda run: (seed_indices[run.key.seed], run.key.optimizer_seed))
        plan[table.name] = replace(table, runs=runs)
    return _check_run_names(list(plan.values()))


def list_runs(plan: list[SweepTable]) -> list[SweepRun]:
    return [run for table in plan for run in table.runs]


def to_directory_name(name: str) -> str:
    """Return `name` in a form that is valid in a directory name on any file system."""
    return re.sub(r"[^\w-]+", "_", name.casefold())[:80]


def _check_comparable(table: SweepTable, stored_runs: list[SweepRun], optimizers: Mapping[str, str]) -> None:
    """`optimizers` maps each stored optimizer's or variant's name, on any table, to its `optimizer` setting."""
    if stored_runs:
        old, new = (runs[0].settings.model_dump(mode="json") for runs in (stored_runs, table.runs))
        if differences := [
            f"{name} is {old[name]!r} in the sweep and {new[name]!r} here"
            for name in old
            if name not in _VARYING_SETTINGS and old[name] != new[name]
        ]:
            raise InputError(
                f"The runs on {table.name!r} would not be comparable: {'; '.join(differences)}. "
                "Restore the sweep's settings, or start a new sweep."
            )
    stored_options = {run.key.optimizer: run.settings.get_optimizer_options() for run in stored_runs}
    for run in table.runs:
        label, requested = run.key.optimizer, (run.settings.optimizer, run.settings.get_optimizer_options())
        existing = optimizers.get(label, requested[0]), stored_options.get(label, requested[1])
        if existing != requested:
            raise InputError(
                f"The runs of {label!r} on {table.name!r} would not be comparable: it is {existing[0]} with "
                f"optimizer_options {existing[1]} in the sweep, and {requested[0]} with {requested[1]} here. "
                "Restore them, or add a variant with another `name` to `optimizers`."
            )


def _parse_variant(entry: Any) -> tuple[str | None, dict[str, Any]]:
    """Return the name of an entry of `optimizers`, if it has its own, and its settings."""
    if not isinstance(entry, Mapping):
        return None, {"optimizer": entry}
    _check_keys(entry, list(_VARIANT_KEYS), " in an entry of `optimizers`, which has name, optimizer and options")
    if not all(isinstance(entry.get(key), str) and entry[key] for key in ("name", "optimizer")):
        raise InputError(
            'A variant needs a name and an optimizer: { name = "slow", optimizer = "pso", options = { c1 = 1 } }.'
        )
    optimizer = entry["optimizer"]
    return entry["name"], {"optimizer": optimizer, "optimizer_options": {optimizer: entry.get("options", {})}}


def _get_axis_values(config: Mapping[str, Any], key: str) -> list[Any]:
    """A missing key gives [None], which leaves the value to the other settings."""
    values = config.get(key, [None])
    if not isinstance(values, list | tuple | range) or not values:
        raise InputError(f"`{key}` must be a list with at least one entry, not {values!r}.")
    if len(set(map(str, values))) < len(values):
        raise InputError(f"`{key}` has the same entry twice.")
    return list(values)


def _check_keys(section: Mapping[str, Any], known_keys: list[str], context: str) -> None:
    for key in section:
        if key.replace("-", "_").removeprefix("no_") not in known_keys:
            raise InputError(f"There is no setting {key!r}{context}.{suggest_name(key, known_keys)}")


def _check_run_count(run_count: int) -> None:
    if run_count > MAX_SWEEP_RUNS:
        raise InputError(f"This sweep has {run_count:,} runs, and the limit is {MAX_SWEEP_RUNS:,}.")


def _check_run_names(plan: list[SweepTable]) -> list[SweepTable]:
    """Return `plan`, unless it is too large or two of its runs have the same directory."""
    _check_run_count(len(runs := list_runs(plan)))
    runs_by_name: dict[str, SweepRun] = {}
    for run in runs:
        if (other := runs_by_name.setdefault(run.name, run)) is not run:
            raise InputError(
                f"The runs of {other.key.optimizer!r} on {other.key.table!r} and of {run.key.optimizer!r} on "
                f"{run.key.table!r} would share the directory {run.name}. Give one another `name`."
            )
    return plan
