"""Which of a table's orders are running or finished at a date, and for how long they have run."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
import pandas as pd

from leadtime.dataset.censoring import compute_ages, infer_as_of, is_after
from leadtime.dataset.outcomes import convert_to_local_time
from leadtime.dataset.schema import Schema
from leadtime.errors import InputError
from leadtime.tables.table import Table


@dataclass(frozen=True, eq=False)
class OrderStatus:
    """One entry for each of a table's n rows. In an event log, each row has the entry of its case.

    Attributes:
        starts: (n,) timestamps, or None if the model or the table has no start column.
        ends: (n,) the ends of the orders that have finished by `as_of`, otherwise NaT; None if there is no end column.
        is_open: (n,) whether the order is known to be unfinished at `as_of`, whether it has started or not.
        elapsed: (n,) the age of each running order in the target's unit, otherwise NaN.
        as_of: The date of the ages. None unless it was given or an order is open.
    """

    starts: pd.Series | None
    ends: np.ndarray | None
    is_open: np.ndarray
    elapsed: np.ndarray
    as_of: np.datetime64 | None = None

    @property
    def is_running(self) -> np.ndarray:
        return ~np.isnan(self.elapsed)

    @classmethod
    def from_table(cls, table: Table, schema: Schema, as_of: datetime | None, min_as_of: np.datetime64 | None) -> Self:
        """Read the status at `as_of`, which defaults to the later of `min_as_of` and the table's latest date.

        Raises:
            InputError: If `as_of` is given but ages cannot be computed, or a date is ambiguous.
        """
        is_open, elapsed = np.zeros(len(table), bool), np.full(len(table), np.nan)
        if as_of is not None:
            check_start_column(table, schema, "`as_of`")
        if schema.calendar is None or (starts := schema.parse_starts(table)) is None:
            return cls(schema.parse_starts(table), None, is_open, elapsed)
        ends, is_open = _parse_order_ends(table, schema) or (None, is_open | (as_of is not None))
        if as_of is not None:
            export_time = convert_to_local_time(as_of, schema)
            if ends is not None:
                is_open = is_open | (ends_later := is_after(ends, export_time))
                ends = np.where(ends_later, np.datetime64("NaT", "us"), ends)
        elif (is_open & starts.notna().to_numpy()).any():
            export_time = _infer_export_time(table, schema, min_as_of)
        else:
            return cls(starts, ends, is_open, elapsed)
        is_running = is_open & starts.notna().to_numpy() & ~is_after(starts.to_numpy(), export_time)
        elapsed[is_running] = compute_ages(starts.to_numpy()[is_running], export_time, schema.calendar)
        return cls(starts, ends, is_open, elapsed, export_time)


def check_start_column(table: Table, schema: Schema, subject: str) -> None:
    """Raise `InputError` unless the dates that `subject` stands for can be converted to durations."""
    if schema.start is None or schema.calendar is None:
        raise InputError(
            f"{subject} needs a model that knows when orders start, and the unit of their times. "
            "Tune with `start` and `end`, or with `time` and `unit`."
        )
    if not table.has_column(schema.start):
        raise InputError(f"{subject} needs each order's start, and {table.name} has no column {schema.start!r}.")


def _parse_order_ends(table: Table, schema: Schema) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the end of each row's order and the mask of the open ones, or None if `table` does not record ends."""
    # A log with a single timestamp does not show whether an event is the last.
    if schema.start == schema.end or (parsed := schema.parse_ends(table)) is None:
        return None
    ends, is_open = parsed
    if schema.case is None:
        return ends.to_numpy(), is_open
    cases = schema.find_cases(table)
    # A missing end sorts last, so one unfinished step keeps the case open. A target may be in any one of its rows.
    rows = cases.find_last_rows(ends) if schema.end else pd.Series(is_open).groupby(cases.case_of_row).idxmin()
    rows = np.asarray(rows)[cases.case_of_row]
    return ends.to_numpy()[rows], is_open[rows]


def _infer_export_time(table: Table, schema: Schema, min_as_of: np.datetime64 | None) -> np.datetime64:
    parser = schema.create_parser(table)
    names = [name for name in (schema.start, schema.end) if name]
    latest = infer_as_of(*(parser.parse_column(name, schema.formats[name]) for name in names))
    return latest if min_as_of is None else max(latest, min_as_of)
