"""Each order's due date or allowed duration, as the longest duration that is on time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from leadtime.dataset.cell_checks import cite_first_row
from leadtime.dataset.schema import Schema
from leadtime.errors import InputError
from leadtime.model.status import OrderStatus, check_start_column
from leadtime.tables.durations import TimeUnit
from leadtime.tables.formats import ColumnFormat, ColumnParser
from leadtime.tables.table import Table

_DAY, _TICK = np.timedelta64(1, "D"), np.timedelta64(1, "us")
# A larger number of days is a spreadsheet's serial date, or a date such as 20260301.
_MAX_ALLOWED_DAYS = 20_000


@dataclass(frozen=True, eq=False)
class Deadlines:
    """One entry for each of a table's n rows.

    Attributes:
        limits: (n,) the longest duration that is on time; NaN if it is unknown.
        was_late: (n,) 1 or 0 for a finished order with a limit, otherwise NaN.
    """

    limits: np.ndarray
    was_late: np.ndarray

    @classmethod
    def from_table(cls, table: Table, schema: Schema, name: str, status: OrderStatus) -> Self:
        """Read the column `name`, which holds dates, or durations in the target's unit.

        Raises:
            InputError: If the column is missing or holds neither, or holds dates and the table has no starts.
        """
        parser = schema.create_parser(table)
        values = parser.parse_column(name, _resolve_format(parser, schema, name))
        if schema.case is not None:
            by_case = values.groupby(schema.find_cases(table).case_of_row)
            values = by_case.transform("max" if values.dtype.kind == "M" else "first")
        if values.dtype.kind != "M":
            limits = np.where(values.to_numpy() >= 0, values.to_numpy(), np.nan)
            return cls(limits, np.heaviside(_compute_final_durations(table, schema, status) - limits, 0))
        check_start_column(table, schema, f"A `due` date, {name!r},")
        calendar, times = schema.calendar, values.to_numpy()
        assert calendar is not None and status.starts is not None
        # An order is on time until the end of its due date, unless that has a time of day and so do the ends.
        days = times.astype("datetime64[D]")
        includes_day = (times == days) | calendar.counts_days
        cutoffs = np.where(includes_day, days + _DAY, times + _TICK)
        if calendar.unit == "workdays":
            # The last working day before the cutoff, which need not be the due date.
            limits = calendar.compute_durations(status.starts, pd.Series(cutoffs)) - 1
        else:
            limits = calendar.compute_durations(
                status.starts, pd.Series(days if calendar.whole_days else cutoffs - _TICK)
            )
        was_late = np.full(len(table), np.nan)
        if status.ends is not None:
            was_late = np.heaviside((status.ends - cutoffs) / _DAY, 1)
        return cls(limits, was_late)


def _compute_final_durations(table: Table, schema: Schema, status: OrderStatus) -> np.ndarray:
    """Return the duration (n,) of each finished order, otherwise NaN."""
    if schema.target and table.has_column(schema.target):
        targets = schema.parse_columns(table, [schema.target])[schema.target].to_numpy()
        return np.where(status.is_open, np.nan, targets)
    if status.ends is None or status.starts is None or schema.calendar is None:
        return np.full(len(table), np.nan)
    return schema.calendar.compute_durations(status.starts, pd.Series(status.ends))


def _resolve_format(parser: ColumnParser, schema: Schema, name: str) -> ColumnFormat:
    """Return the column's stored format, or else that of the starts or of the target, whichever reads its cells."""
    column = parser.table.get_column(name)
    stored = schema.formats.get(name)
    if stored is not None and stored.kind != "category":
        return stored
    unit = schema.calendar.unit if schema.calendar else None
    time_unit: TimeUnit | None = "days" if unit == "workdays" else unit
    number_format = ColumnFormat(kind="number", time_unit=time_unit, working_time=unit == "workdays")
    date_format = parser.infer_format(column, "date")
    if schema.start:
        start_format = schema.formats[schema.start]
        day_first = start_format.day_first if date_format.day_first is None else date_format.day_first
        year_first = start_format.year_first or date_format.year_first
        update = {"day_first": day_first, "year_first": year_first, "time_zone": start_format.time_zone}
        date_format = date_format.model_copy(update=update)
    if parser.infer_kind(column) == "date":
        return date_format
    numbers = parser.parse_column(name, number_format).dropna()
    if len(numbers):
        return date_format if time_unit == "days" and numbers.median() > _MAX_ALLOWED_DAYS else number_format
    is_blank = parser.find_blank_rows(name, date_format)
    if is_blank.all():
        return number_format
    if parser.parse_column(name, date_format).isna().all():
        raise InputError(f"{cite_first_row(column, ~is_blank)} is neither a date nor a duration, as `due` requires.")
    return date_format
