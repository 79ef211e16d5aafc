"""Counts both errors of leak detection on the real tables: planted leaks kept, and legitimate predictors left out.

Each kind of column in planted_columns.py is planted alone in each table, with and without open orders, under a
neutral header and under the one that an export would have.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from planted_columns import LEAKS, PREDICTORS, Orders, PlantedColumn
from tables import TABLES, add_data_directory_option, load_table

import leadtime
from leadtime.config.settings import Settings
from leadtime.dataset.builder import build_dataset
from leadtime.dataset.columns import ColumnSelector
from leadtime.dataset.outcomes import compute_outcomes
from leadtime.dataset.overrides import resolve_overrides
from leadtime.tables.readers import read_table

MAX_ROWS = 3_000
NEUTRAL_HEADER = "Field 7"
PARTNER_HEADERS = {"plan": "Field 1", "due": "Field 2", "priority": "Field 3", "quantity": "Field 4"}
# The real tables' own columns that are rightly left out, besides those in `TABLES`.
OWN_IDENTIFIERS = {"purchasing_document", "CaseID", "PO / SO #"}
# Planted columns are judged beside this many of the table's own, to keep the run short.
MAX_OWN_COLUMNS = 6


class Export(NamedTuple):
    frame: pd.DataFrame
    settings: dict[str, Any]
    orders: Orders


def load_tables(data_directory: Path) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """Yield each table's name, rows and settings, without its known leaks."""
    for name in TABLES:
        frame, settings = load_table(data_directory, name, MAX_ROWS)
        yield name, frame.drop(columns=list(settings.pop("drop"))), settings
    for path in sorted((data_directory.parent / "orders").glob("*.csv")):
        frame = pd.read_csv(path)
        frame = frame.sample(min(MAX_ROWS, len(frame)), random_state=0).sort_index().reset_index(drop=True)
        yield (
            path.stem,
            frame,
            {"start": "start", "end": "end"} | ({"planned": "promised"} if "promised" in frame else {}),
        )


def create_export(frame: pd.DataFrame, settings: dict[str, Any], has_open_rows: bool, seed: int) -> Export:
    """Return the orders with a known outcome, as exported when the last one started or after all had ended."""
    rng = np.random.default_rng(seed)
    if "target" in settings:
        duration = frame[settings["target"]].astype(float)
        is_open = pd.Series(has_open_rows & (frame.index >= 0.92 * len(frame)))
        elapsed = duration.mask(is_open, duration * rng.random(len(frame)))
        orders = Orders(duration, is_open, elapsed, None, None, rng)
        return Export(frame.assign(**{settings["target"]: orders.hide(duration)}), settings, orders)
    start, end = (pd.to_datetime(frame[settings[role]], format="mixed", errors="coerce") for role in ("start", "end"))
    # The export is taken while orders still arrive, so that enough of them are open.
    as_of = start.quantile(0.9, interpolation="lower") + pd.Timedelta(hours=1) if has_open_rows else end.max()
    frame, start, end = (item[(end >= start) & (start <= as_of)].reset_index(drop=True) for item in (frame, start, end))
    duration, elapsed = ((last - start) / pd.Timedelta(days=1) for last in (end, end.clip(upper=as_of)))
    orders = Orders(duration, end > as_of, elapsed, start, end, rng)
    frame = frame.assign(**{settings["start"]: start, settings["end"]: orders.hide(end)})
    return Export(frame, settings | {"unit": "days"}, orders)


def get_reasons(frame: pd.DataFrame, settings: dict[str, Any]) -> dict[str, str]:
    """Return the reason for each column that is left out."""
    columns = leadtime.inspect(frame, **settings).data.columns
    return {column.name: column.reason for column in columns if column.reason and column.use != "feature"}


def create_selector(export: Export) -> ColumnSelector:
    """Return the selector that `inspect` would use, so that the outcomes and the split are computed only once."""
    table, settings = read_table(export.frame), Settings.from_layers(export.settings)
    dataset, split = build_dataset(table, settings)
    outcomes = compute_outcomes(table, dataset.schema)
    overrides = resolve_overrides(table, dataset.schema, outcomes, settings)
    train = outcomes.sample_indices[split.train]
    return ColumnSelector(dataset.schema.create_parser(table), dataset.schema, outcomes, train, overrides)


def plant_column(export: Export, selector: ColumnSelector, column: PlantedColumn, header: str) -> dict[str, str]:
    """Return the reasons for the planted column and its partners, if they are left out."""
    planted = {PARTNER_HEADERS[name]: getattr(export.orders, name) for name in column.partners}
    planted[header] = column.build(export.orders)
    own = [name for name in selector.schema.features if name not in export.settings.values()][:MAX_OWN_COLUMNS]
    parser = selector.schema.create_parser(read_table(export.frame[own].assign(**planted)))
    uses = replace(selector, parser=parser).select().uses
    # A due date is left out unless it is named with `planned`.
    return {
        use.name: use.reason for use in uses if use.reason and use.name in planted.keys() - {PARTNER_HEADERS["due"]}
    }


def judge_table(frame: pd.DataFrame, settings: dict[str, Any], seed: int) -> Iterator[tuple[str, str, str, bool]]:
    """Yield the class, kind and condition of each trial, and whether the result is correct."""
    exports = {has_open_rows: create_export(frame, settings, has_open_rows, seed) for has_open_rows in (False, True)}
    for condition, (own, *_) in {"as is": (frame,), "finished only": exports[False], "open": exports[True]}.items():
        reasons = get_reasons(own, settings)
        for name in own.columns.difference([settings.get("target"), settings.get("end"), *OWN_IDENTIFIERS]):
            if (reason := reasons.get(name, "")) != "the same in every training row":
                yield "own predictors", name, f"{condition}: {reason}", not reason
    for (has_open_rows, export), is_neutral in product(exports.items(), (True, False)):
        condition = f"{'open' if has_open_rows else 'finished only'}, {'neutral' if is_neutral else 'telling'} header"
        selector = create_selector(export)
        for kind, column in (LEAKS | PREDICTORS).items():
            if column.needs_dates and export.orders.start is None:
                continue
            header = NEUTRAL_HEADER if is_neutral else column.header
            reasons = plant_column(export, selector, column, header)
            reason = reasons.pop(header, "")
            if kind in PREDICTORS:
                yield "planted predictors", kind, f"{condition}: {reason}", not reason
            else:
                is_hidden = column.needs_open_rows and is_neutral and not has_open_rows
                yield "leaks without any sign" if is_hidden else "leaks", kind, condition, bool(reason)
            if set(column.partners) - {"due"}:
                yield "partners of planted columns", kind, f"{condition}: {reasons}", not reasons


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_directory_option(parser)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--table", action="append", help="only this table; repeatable")
    arguments = parser.parse_args()
    totals, correct = Counter(), Counter()
    for name, frame, settings in load_tables(arguments.data_directory):
        if arguments.table and name not in arguments.table:
            continue
        for trial_class, kind, condition, is_correct in judge_table(frame, settings, arguments.seed):
            totals[trial_class] += 1
            correct[trial_class] += is_correct
            if not is_correct and trial_class != "leaks without any sign":
                print(f"{trial_class} | {name} | {kind} | {condition}", flush=True)
    for trial_class, total in totals.items():
        print(f"{trial_class}: {correct[trial_class]:,} of {total:,} {'found' if 'leaks' in trial_class else 'kept'}")


if __name__ == "__main__":
    main()
