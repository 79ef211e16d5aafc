"""The stored roles and formats of columns, with which a model parses any table as it parsed its training table."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from leadtime.dataset.calendar import DurationCalendar
from leadtime.dataset.cases import Cases
from leadtime.dataset.placeholders import find_placeholder_targets
from leadtime.errors import InputError
from leadtime.messages import format_names
from leadtime.tables.dates import TIMESTAMP_DTYPE, get_day_first
from leadtime.tables.formats import ColumnFormat, ColumnParser
from leadtime.tables.numbers import DecimalMark
from leadtime.tables.table import Table


class Schema(BaseModel):
    """The role and format of each column that a model reads.

    Attributes:
        formats: The format of each feature and of the target, start, end and planned columns, by header.
        features: The feature columns.
        target: The column of durations, or None if the duration runs from `start` to `end`.
        start: The column of start dates.
        end: The column of end dates.
        case: The key column of an event log (the setting `job`).
        planned: The column of planned durations or dates.
        calendar: The target's unit, or None if it is unknown.
        censoring_horizon_seconds: The duration within which nearly all training samples finished.
        min_placeholder: The smallest value in the target column that is a placeholder, such as 9999.
        delimiter: The training file's delimiter.
        decimal: The decimal mark that the user gave.
        date_format: The date format that the user gave.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    formats: dict[str, ColumnFormat]
    features: tuple[str, ...] = ()
    target: str | None = None
    start: str | None = None
    end: str | None = None
    case: str | None = None
    planned: str | None = None
    calendar: DurationCalendar | None = None
    censoring_horizon_seconds: float | None = None
    min_placeholder: float | None = None
    delimiter: str | None = None
    decimal: DecimalMark | None = None
    date_format: str | None = None

    @property
    def target_name(self) -> str:
        return self.target or f"{self.start} to {self.end}"

    @property
    def unit(self) -> str | None:
        return self.calendar.unit if self.calendar else None

    def override_formats(self, date_format: str | None = None, decimal: DecimalMark | None = None) -> Self:
        """Return a copy for a table with another `date_format` or `decimal` mark. None keeps the stored one."""
        year_first = date_format.startswith("%y") if date_format else None
        overrides = {"decimal": decimal, "day_first": get_day_first(date_format), "year_first": year_first}
        overrides = {key: value for key, value in overrides.items() if value is not None}
        return self.model_copy(
            update={
                "formats": {name: stored.model_copy(update=overrides) for name, stored in self.formats.items()},
                "date_format": date_format or self.date_format,
                "decimal": decimal or self.decimal,
            }
        )

    def create_parser(self, table: Table) -> ColumnParser:
        """Return a parser for `table` with the stored `decimal` and `date_format`."""
        return ColumnParser(table, self.decimal, self.date_format, same_delimiter=table.delimiter == self.delimiter)

    def parse_columns(self, table: Table, names: Sequence[str]) -> pd.DataFrame:
        """Parse the columns `names` with their stored formats.

        Returns:
            (len(table), len(names)) typed values. In an event log, each row has the values of its case's first row.

        Raises:
            InputError: If a column other than `planned` is missing, or a number or date is ambiguous.
        """
        if self.planned and self.planned in names and not table.has_column(self.planned):
            # A new order need not have a plan yet.
            frame = self.parse_columns(table, [name for name in names if name != self.planned])
            dtype = TIMESTAMP_DTYPE if self.formats[self.planned].kind == "date" else float
            return frame.assign(**{self.planned: pd.Series(index=frame.index, dtype=dtype)})[list(names)]
        if len(missing_names := [name for name in names if not table.has_column(name)]) > 1:
            raise InputError(
                f"{table.name} lacks columns that the model needs: {format_names(missing_names)}. Add them."
            )
        parser = self.create_parser(table)
        frame = pd.DataFrame(
            {name: parser.parse_column(name, self.formats[name]).array for name in names}, table.cells.index
        )
        if self.case is None or not table.has_column(self.case):
            return frame
        cases = self.find_cases(table)
        return frame.iloc[cases.first_rows[cases.case_of_row]].reset_index(drop=True)

    def parse_starts(self, table: Table) -> pd.Series | None:
        """Return the start of each row's case, or None if the schema or `table` has no start column."""
        if self.case is None or self.start is None or not table.has_column(self.start):
            return self.parse_row_starts(table)
        return self.parse_columns(table, [self.start])[self.start]

    def parse_row_starts(self, table: Table) -> pd.Series | None:
        """Return each row's own start, which differs from `parse_starts` only in an event log."""
        if self.start is None or not table.has_column(self.start):
            return None
        return self.create_parser(table).parse_column(self.start, self.formats[self.start])

    def parse_ends(self, table: Table) -> tuple[pd.Series, np.ndarray] | None:
        """Return each row's own end and the mask of the open rows, or None if `table` lacks the end or target column.

        A row is open if its end is blank or a placeholder, or its target is blank. With a target column, the end is
        the start plus the target. The end is NaT where it is unknown, also in an unreadable cell, which is not open.
        """
        name = self.end or self.target
        if name is None or not table.has_column(name):
            return None
        parser = self.create_parser(table)
        values, is_open = (
            parser.parse_column(name, self.formats[name]),
            parser.find_blank_rows(name, self.formats[name]),
        )
        if self.end:
            return values, is_open
        if (starts := self.parse_row_starts(table)) is None:
            return pd.Series(pd.NaT, index=values.index, dtype=TIMESTAMP_DTYPE), is_open
        values = values.mask(find_placeholder_targets(values.to_numpy(), self.min_placeholder))
        return self.compute_finish_dates(starts, values.to_numpy()), is_open

    def find_cases(self, table: Table) -> Cases:
        """Group the rows by the `case` column. Without that column, each row is a case."""
        if self.case is None or not table.has_column(self.case):
            return Cases.from_row_count(len(table))
        return Cases.from_keys(table.get_column(self.case).to_categorical(), self.parse_row_starts(table))

    def compute_finish_dates(self, starts: pd.Series, durations: np.ndarray) -> pd.Series:
        """Return each start plus its duration; all NaT if the target's unit is unknown."""
        if self.calendar is None:
            return pd.Series(pd.NaT, index=starts.index, dtype=starts.dtype)
        return self.calendar.add_durations(starts, durations)
