"""Resolution of the columns that the settings name, and inference of their formats and of the target's unit."""

import re

import numpy as np
import pandas as pd

from leadtime.config.settings import TableSettings
from leadtime.dataset.calendar import DurationCalendar, Unit, infer_unit, parse_weekmask
from leadtime.dataset.cases import compute_group_codes
from leadtime.dataset.cell_checks import cite_first_row
from leadtime.dataset.placeholders import find_placeholder_dates, infer_min_placeholder
from leadtime.dataset.schema import Schema
from leadtime.errors import InputError
from leadtime.messages import format_names
from leadtime.tables.dates import SHORT_DATE_PATTERN, TIMESTAMP_DTYPE, is_date_only, parse_dates
from leadtime.tables.durations import CLOCK_PATTERN, has_mixed_units, is_time_word
from leadtime.tables.formats import ColumnFormat, ColumnKind, ColumnParser
from leadtime.tables.table import Column, tokenize_header

_MAX_COMPARED_ROWS = 2_000
_WORKDAY_WORDS = {"work", "working", "business"}
_EFFORT_WORDS = {"man", "person", "labour", "labor", "effort"}


def infer_outcome_schema(parser: ColumnParser, settings: TableSettings) -> Schema:
    """Return a schema with the target, start, end, case and planned columns, but without features.

    Raises:
        InputError: If `settings` names no target, or a named column is missing or has the wrong kind.
    """
    table = parser.table
    if settings.target is None and settings.end is None:
        raise InputError(
            f"Say what to predict in {table.name}: give `target`, or `start` and `end`. "
            f"Its columns are {format_names(table.cells)}."
        )
    names = (settings.target, settings.start or settings.time, settings.end, settings.job, settings.planned)
    target, start, end, case, planned = (None if name is None else table.resolve_header(name) for name in names)
    if end and start == end and not case:
        raise InputError(
            f"{table.name}: {end!r} is both `start` and `end`. For an event log, give the column of order numbers as "
            "`job`. Otherwise name two columns."
        )
    headers = [name for name in (target, start, None if end == start else end, case, planned) if name]
    if duplicates := [name for name in headers if headers.count(name) > 1]:
        raise InputError(f"{table.name}: the column {duplicates[0]!r} is named for two purposes. Name it once.")
    if settings.start and settings.time and table.resolve_header(settings.time) != start:
        raise InputError("`start` already says when each order started. Leave out `time`.")
    formats = _infer_interval_formats(parser, start, end) if start and end else {}
    min_placeholder = None
    if target:
        formats[target] = _infer_target_format(parser, target, settings.unit)
        min_placeholder = infer_min_placeholder(parser.parse_column(target, formats[target]).to_numpy())
        if start and _is_majority_kind(parser, start, "date"):
            formats[start] = _require_format(parser, start, "date")
        elif start:
            # A year or a week number orders the samples in time, but is not a start date.
            _require_format(parser, start, "number" if _is_majority_kind(parser, start, "number") else "date", 0.5)
            start = None
    calendar = _infer_calendar(parser, settings, formats, target, start, end)
    if planned:
        kind: ColumnKind = "date" if parser.infer_kind(table.get_column(planned)) == "date" else "number"
        if kind == "date" and not (start and calendar):
            raise InputError(f"{table.name}: `planned` {planned!r} holds dates, so it needs `time` and `unit` too.")
        formats[planned] = _require_format(parser, planned, kind)
        if kind == "number" and calendar and _has_durations(table.get_column(planned)):
            formats[planned] = _set_time_unit(formats[planned], calendar.unit)
    return Schema(
        formats=formats,
        target=target,
        start=start,
        end=end,
        case=case,
        planned=planned,
        calendar=calendar,
        min_placeholder=min_placeholder,
        delimiter=table.delimiter,
        decimal=settings.decimal,
        date_format=settings.date_format,
    )


def _is_majority_kind(parser: ColumnParser, name: str, kind: ColumnKind) -> bool:
    """Return whether more than half of the column's non-missing cells parse as `kind`."""
    column = parser.table.get_column(name)
    column_format = parser.infer_format(column, kind)
    parsed_count = parser.parse_column(name, column_format).notna().sum()
    return bool(parsed_count > 0.5 * (~parser.find_blank_rows(name, column_format)).sum())


def _require_format(parser: ColumnParser, name: str, kind: ColumnKind, min_fraction: float = 0.1) -> ColumnFormat:
    """Return the column's format. Raises `InputError` unless over `min_fraction` of its cells parse as `kind`."""
    return _check_format(parser, name, parser.infer_format(parser.table.get_column(name), kind), min_fraction)


def _check_format(
    parser: ColumnParser, name: str, column_format: ColumnFormat, min_fraction: float = 0.1
) -> ColumnFormat:
    column, kind = parser.table.get_column(name), column_format.kind
    if column.missing.all():
        raise InputError(f"{column.table_name}: the column {name!r} is blank. Name one that holds {kind}s.")
    unparsed = parser.parse_column(name, column_format).isna().to_numpy() & ~column.missing
    unreadable = unparsed & ~parser.find_blank_rows(name, column_format)
    parsed_count = column.counts.sum() - unparsed.sum()
    if parsed_count <= min_fraction * (parsed_count + unreadable.sum()):
        remedy = "give its `date_format`" if kind == "date" else "use `start` and `end` for dates"
        cell = cite_first_row(column, unreadable if unreadable.any() else unparsed)
        raise InputError(f"{cell} is not a {kind}. Name a column of {kind}s, or {remedy}.")
    return column_format


def _infer_interval_formats(parser: ColumnParser, start: str, end: str) -> dict[str, ColumnFormat]:
    """Return the formats of the start and end columns, which constrain each other."""
    formats = {name: parser.infer_format(parser.table.get_column(name), "date") for name in (start, end)}
    if not parser.date_format:
        formats = _resolve_year_position(parser, formats, start, end)
    timestamps = {name: parser.parse_timestamps(name, _check_format(parser, name, formats[name])) for name in formats}
    starts, ends = timestamps[start]["time"], timestamps[end]["time"]
    time_zone = formats[start if timestamps[start]["utc_offset"].notna().any() else end].time_zone
    for name, column_format in formats.items():
        times = starts if name == start else ends
        update = {
            "missing_dates": column_format.missing_dates + find_placeholder_dates(times, starts, ends),
            # A conversion would move a date without a time of day to another day.
            "time_zone": column_format.time_zone if is_date_only(times) else time_zone,
        }
        formats[name] = column_format.model_copy(update=update)
    return formats


def _resolve_year_position(
    parser: ColumnParser, formats: dict[str, ColumnFormat], start: str, end: str
) -> dict[str, ColumnFormat]:
    """Return `formats`, with the year first or last in dates such as "25-01-07" if that gives far better durations."""
    rows = np.arange(0, len(parser.table), len(parser.table) // _MAX_COMPARED_ROWS + 1)
    columns = {name: parser.table.get_column(name).take(rows) for name in formats}
    names = [name for name, column in columns.items() if column.match_texts(SHORT_DATE_PATTERN).any()]
    if not names:
        return formats

    def parse_times(name: str, year_first: bool) -> np.ndarray:
        parsed = parse_dates(columns[name], formats[name].day_first, None, year_first, formats[name].language)
        return parsed["time"].to_numpy()[columns[name].codes]

    def score_durations(year_first: bool) -> tuple[int, float]:
        """Return the number of valid durations, and their median."""
        elapsed = pd.Series(parse_times(end, year_first) - parse_times(start, year_first)).dt.total_seconds()
        return int((elapsed >= 0).sum()), elapsed[elapsed >= 0].median()

    year_first = any(formats[name].year_first for name in names)
    (count, median), (other_count, other_median) = score_durations(year_first), score_durations(not year_first)
    if other_count >= count and (3 * other_median < median or other_count > 1.25 * count):
        year_first = not year_first
    return formats | {name: formats[name].model_copy(update={"year_first": year_first}) for name in names}


def _infer_target_format(parser: ColumnParser, name: str, unit: Unit | None) -> ColumnFormat:
    """Return the format that converts the target's durations to `unit`, or else to the unit of its header or cells.

    Raises:
        InputError: If the column does not hold numbers, or the unit of a cell is ambiguous.
    """
    column = parser.table.get_column(name)
    column_format = parser.infer_format(column, "number")
    if unit:
        column_format = _set_time_unit(column_format, unit)
    _check_format(parser, name, column_format)
    if not _has_durations(column):
        return column_format
    if (is_clock := column.match_texts(CLOCK_PATTERN)).any() and (
        column_format.time_unit in ("minutes", "seconds") or (not unit and re.search(r"(?<![:\w])m+:s", name.lower()))
    ):
        raise InputError(
            f"{column.format_first_cell(is_clock)} could be hours and minutes, or minutes and seconds. "
            'Give `unit="hours"` for the former, or write it as h:mm:ss.'
        )
    if (
        (has_m := column.match_texts(r"\d ?m$")).any()
        and column_format.time_unit not in ("months", "years")
        and not column.match_texts(r"\d ?[hs:]").any()
        and (column_format.time_unit in ("days", "weeks") or column.match_texts(r"\d ?[dwy]").any())
    ):
        raise InputError(f"{column.format_first_cell(has_m)} could be minutes or months. Write 'min' or 'months'.")
    is_plain = column.match_texts(r"^[\d.,]*[1-9][\d.,]*$")
    if not unit and is_plain.any() and has_mixed_units(column):
        raise InputError(
            f"{column.format_first_cell(is_plain)} has no unit, while other cells have several. Give its `unit`."
        )
    return column_format


def _has_durations(column: Column) -> bool:
    return bool(column.match_texts(r"\d ?([^\PLe]|:)").any())


def _set_time_unit(column_format: ColumnFormat, unit: Unit) -> ColumnFormat:
    update = {
        "unit": "" if is_time_word(column_format.unit) else column_format.unit,
        "time_unit": "days" if unit == "workdays" else unit,
        "working_time": column_format.working_time or unit == "workdays",
    }
    return column_format.model_copy(update=update)


def _infer_calendar(
    parser: ColumnParser,
    settings: TableSettings,
    formats: dict[str, ColumnFormat],
    target: str | None,
    start: str | None,
    end: str | None,
) -> DurationCalendar | None:
    weekmask = parse_weekmask(settings.workweek)
    starts = parser.parse_column(start, formats[start]) if start else pd.Series([], dtype=TIMESTAMP_DTYPE)
    if end:
        ends = parser.parse_column(end, formats[end])
        whole_days = is_date_only(ends)
        if settings.job:
            case_of_row = compute_group_codes(parser.table.get_column(settings.job).to_categorical())
            starts, ends = starts.groupby(case_of_row).min(), ends.groupby(case_of_row).max()
        unit: Unit | None = settings.unit or ("days" if whole_days else infer_unit(ends - starts))
    else:
        assert target is not None
        unit = settings.unit or _get_elapsed_unit(target, formats[target])
        whole_days = unit in ("days", "workdays") and is_date_only(starts)
    if unit is None:
        return None
    return DurationCalendar(unit=unit, whole_days=whole_days, weekmask=weekmask, holidays=settings.holidays)


def _get_elapsed_unit(header: str, column_format: ColumnFormat) -> Unit | None:
    """Return the target's unit if it measures elapsed time, which hours of effort do not."""
    words, unit = set(tokenize_header(header)), column_format.time_unit
    if column_format.working_time or words & _WORKDAY_WORDS:
        return "workdays" if unit == "days" else None
    if not words & _EFFORT_WORDS and unit in ("minutes", "hours", "days"):
        return unit
    return None
