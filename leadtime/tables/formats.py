"""The stored format of a column, and the parser that infers and applies it."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from leadtime.tables.dates import (
    MIN_UNIX_SECONDS,
    SHORT_DATE_PATTERN,
    check_day_first,
    convert_numbers_to_dates,
    find_unambiguous_dates,
    get_day_first,
    infer_day_first,
    infer_month_language,
    infer_year_first,
    is_in_date_range,
    parse_dates,
)
from leadtime.tables.durations import TimeUnit, infer_time_unit, is_time_word
from leadtime.tables.missing_dates import find_conventional_dates, find_placeholder_texts
from leadtime.tables.numbers import (
    DecimalMark,
    find_ambiguous_numbers,
    get_default_decimal_mark,
    infer_decimal_mark,
    infer_unit_suffix,
    parse_numbers,
)
from leadtime.tables.table import Column, Table, tokenize_header
from leadtime.tables.timezones import convert_time_zone, infer_time_zone

ColumnKind = Literal["number", "category", "date"]

_MAX_INFERENCE_ROWS = 2_000
_PLACEHOLDER = r"^(na|n\.a\.|none|nil|tbd|tba|unknown|missing|-?inf(inity)?)$"
_DATE_WORDS = {"date", "datum", "fecha", "timestamp", "datetime"}


class ColumnFormat(BaseModel):
    """How one column is parsed.

    Attributes:
        kind: The type of its values.
        decimal: The decimal mark, or None if the training table did not determine it.
        unit: A suffix of numbers, such as "kg".
        time_unit: The unit of plain numbers, to which durations such as "3d 4h" are converted.
        working_time: Whether a day in a duration has 8 hours, and a week 5 days.
        day_first: Whether the day precedes the month, or None if the training table did not determine it.
        year_first: Whether a date such as "25-01-07" starts with the year.
        language: The language of month names, if it is not English.
        time_zone: The zone to which times with a UTC offset are converted. With None, each stays on its own clock.
        missing_dates: The dates in the years 1901 to 2199 that are placeholders.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    kind: ColumnKind
    decimal: DecimalMark | None = None
    unit: str = ""
    time_unit: TimeUnit | None = None
    working_time: bool = False
    day_first: bool | None = None
    year_first: bool = False
    language: str | None = None
    time_zone: str | None = None
    missing_dates: tuple[date, ...] = ()


@dataclass(frozen=True)
class ColumnParser:
    """Infers and applies column formats in one table.

    Attributes:
        table: The table.
        decimal: The decimal mark of ambiguous numbers.
        date_format: The format of ambiguous dates.
        same_delimiter: False if the formats were inferred from a file with another delimiter, and therefore
            possibly with another decimal mark.
    """

    table: Table
    decimal: DecimalMark | None = None
    date_format: str | None = None
    same_delimiter: bool = True

    def parse_column(self, name: str, column_format: ColumnFormat) -> pd.Series:
        """Return the column's float, categorical or datetime values. Unparsable cells are missing.

        Raises:
            InputError: If the column does not exist, or a number or date is ambiguous.
        """
        column = self.table.get_column(name)
        if column_format.kind == "category":
            return pd.Series(column.to_categorical())
        if column_format.kind == "date":
            return self.parse_timestamps(name, column_format)["time"]
        decimal = self._resolve_decimal_mark(column, column_format)
        return pd.Series(_parse_distinct_numbers(column, column_format, decimal)[column.codes])

    def find_blank_rows(self, name: str, column_format: ColumnFormat) -> np.ndarray:
        """Return the mask of the rows whose cell is missing or, in a date column, a placeholder."""
        missing = self.table.get_column(name).missing
        if column_format.kind != "date":
            return missing
        return np.asarray(missing | self.parse_timestamps(name, column_format)["is_placeholder"].to_numpy())

    def parse_timestamps(self, name: str, column_format: ColumnFormat) -> pd.DataFrame:
        """Return each row's "time", its "utc_offset", and "is_placeholder". Raises as `parse_column` does."""
        column, cache = self.table.get_column(name), self.table.date_cache
        # Start and end columns are parsed several times, which is slow with a million distinct values.
        key = (column.name, column_format, self.date_format)
        if key not in cache:
            cache[key] = self._parse_date_cells(column, column_format)
        return cache[key]

    def infer_format(self, column: Column, kind: ColumnKind) -> ColumnFormat:
        """Return the format that parses `column` as `kind`."""
        if kind == "date":
            return self._infer_date_format(column)
        if kind == "category":
            return ColumnFormat(kind=kind)
        decimal = self.decimal or infer_decimal_mark([column]) or self._table_decimal_mark
        return _infer_number_format(column, decimal)

    def infer_kind(self, column: Column) -> ColumnKind:
        """Return the kind of most cells. A few words among numbers or dates do not make a category."""
        column = _sample_cells(column)
        numbers = _parse_distinct_numbers(column, _infer_number_format(column, None))
        is_number = ~np.isnan(numbers)
        has_date_header = bool(_DATE_WORDS & set(tokenize_header(column.name)))
        if has_date_header and _is_mostly_parsable(column, is_in_date_range(convert_numbers_to_dates(numbers))):
            return "date"
        if self.date_format or column.compute_fraction(is_number) < 0.8:
            times = parse_dates(column, date_format=self.date_format)["time"]
            # Some language has a month that is spelled like the letters in a code such as "10-SET-20".
            if _is_mostly_parsable(column, is_in_date_range(times)) and (
                has_date_header or times.dt.month.nunique() > 2 or infer_month_language(column) is None
            ):
                return "date"
        is_zero_padded = column.compute_fraction(column.match_texts(r"^0\d+$")) > 0.02
        return "number" if _is_mostly_parsable(column, is_number) and not is_zero_padded else "category"

    def _infer_date_format(self, column: Column) -> ColumnFormat:
        sample = _sample_cells(column)
        year_first = self.date_format.startswith("%y") if self.date_format else infer_year_first(sample)
        column_format = ColumnFormat(
            kind="date",
            day_first=None if year_first else self._resolve_day_first(column),
            year_first=year_first,
            language=infer_month_language(sample),
        )
        timestamps = self._parse_local_times(sample, column_format)
        missing_dates = find_conventional_dates(timestamps["time"])
        is_real = ~find_placeholder_texts(sample, timestamps["time"], missing_dates)
        time_zone = infer_time_zone(timestamps[is_real & is_in_date_range(timestamps["time"])])
        return column_format.model_copy(update={"missing_dates": missing_dates, "time_zone": time_zone})

    def _parse_date_cells(self, column: Column, column_format: ColumnFormat) -> pd.DataFrame:
        year_last = column
        if column_format.year_first:
            year_last = column.take(np.flatnonzero(~column.match_texts(SHORT_DATE_PATTERN)[column.codes]))
        if column_format.day_first is None:
            column_format = column_format.model_copy(update={"day_first": self._resolve_day_first(year_last)})
        if not (self.date_format or "").startswith("%y"):
            is_confirmed = column_format.day_first == get_day_first(self.date_format)
            check_day_first(year_last, column_format.day_first, is_confirmed)
        parsed = self._parse_local_times(column, column_format)
        times = parsed["time"]
        is_placeholder = find_placeholder_texts(column, times, column_format.missing_dates)
        columns = {
            "time": np.where(is_in_date_range(times) & ~is_placeholder, times.to_numpy(), np.datetime64("NaT", "us")),
            "utc_offset": parsed["utc_offset"].to_numpy(),
            "is_placeholder": is_placeholder,
        }
        frame = pd.DataFrame({name: values[column.codes] for name, values in columns.items()}, copy=False)
        return convert_time_zone(frame, column_format.time_zone)

    def _parse_local_times(self, column: Column, column_format: ColumnFormat) -> pd.DataFrame:
        parsed = parse_dates(
            column, column_format.day_first, self.date_format, column_format.year_first, column_format.language
        )
        is_unparsed = np.isnat(parsed["time"].to_numpy()) & (column.counts > 0)
        if is_unparsed.any() and (is_numeric := is_unparsed & column.match_texts(r"^[\d.,]+(e\+\d+)?$")).any():
            numbers = parse_numbers(column)
            parsed.loc[is_numeric, "time"] = convert_numbers_to_dates(numbers)[is_numeric]
            parsed.loc[is_numeric & (numbers >= MIN_UNIX_SECONDS), "utc_offset"] = pd.Timedelta(0)
        return parsed

    def _resolve_decimal_mark(self, column: Column, column_format: ColumnFormat) -> DecimalMark:
        if not find_ambiguous_numbers(column).any():
            return "."
        inferred = infer_decimal_mark([column])
        if self.same_delimiter and column_format.decimal and inferred in (None, column_format.decimal):
            return column_format.decimal
        return (
            self.decimal
            or inferred
            or self._table_decimal_mark
            or get_default_decimal_mark(column, self.table.delimiter)
        )

    def _resolve_day_first(self, column: Column) -> bool | None:
        candidates = [infer_day_first(column), get_day_first(self.date_format)]
        is_mixed = candidates[1] is not None and all(mask.any() for mask in find_unambiguous_dates(column))
        for day_first in reversed(candidates) if is_mixed else candidates:
            if day_first is not None:
                return day_first
        return self._table_day_first if column.match_texts(r"^\d\d?[-/.]").any() else None

    @cached_property
    def _table_decimal_mark(self) -> DecimalMark | None:
        # In a comma-delimited file, "1,2" is more often a list than a number, so it is no evidence for other columns.
        return "." if self.table.delimiter == "," else infer_decimal_mark(map(self.table.get_column, self.table.cells))

    @cached_property
    def _table_day_first(self) -> bool | None:
        columns = map(self.table.get_column, self.table.cells)
        dates = (column for column in columns if column.match_texts(r"^\d\d?[-/.]\d\d?[-/.]").any())
        inferred = {infer_day_first(column) for column in dates if not infer_year_first(column)}
        inferred.discard(None)
        return inferred.pop() if len(inferred) == 1 else None


def _sample_cells(column: Column) -> Column:
    if len(column.texts) <= _MAX_INFERENCE_ROWS:
        return column
    rows = np.flatnonzero(~column.missing)
    return column.take(rows[np.linspace(0, len(rows) - 1, _MAX_INFERENCE_ROWS).astype(int)])


def _infer_number_format(column: Column, decimal: DecimalMark | None) -> ColumnFormat:
    unit, (time_unit, working_time) = infer_unit_suffix(column), infer_time_unit(_sample_cells(column))
    unit = "" if time_unit and is_time_word(unit) else unit
    return ColumnFormat(kind="number", decimal=decimal, unit=unit, time_unit=time_unit, working_time=working_time)


def _parse_distinct_numbers(column: Column, column_format: ColumnFormat, decimal: DecimalMark = ".") -> np.ndarray:
    return parse_numbers(column, decimal, column_format.unit, column_format.time_unit, column_format.working_time)


def _is_mostly_parsable(column: Column, parsable: np.ndarray) -> bool:
    """Return whether the texts outside the mask `parsable` are comments or placeholders rather than the content."""
    if not parsable.any():
        return False
    unparsable = ~parsable & (column.counts > 0) & ~column.match_texts(_PLACEHOLDER)
    parsable_count, unparsable_count = column.counts[parsable].sum(), column.counts[unparsable].sum()
    has_many_values = parsable.sum() > 10 and (
        parsable_count >= unparsable_count or parsable.sum() > 3 * unparsable.sum()
    )
    return bool(parsable_count >= 4 * unparsable_count or has_many_values)
