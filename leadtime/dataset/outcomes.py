"""The duration, start and end of each case in a table, and the reasons to exclude cases."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from leadtime.dataset.cases import Cases
from leadtime.dataset.cell_checks import (
    check_unreadable_cells,
    cite_first_row,
    describe_cells,
    describe_reordered_dates,
)
from leadtime.dataset.censoring import (
    compute_maturity_cutoff,
    describe_maturity_cutoff,
    estimate_censoring_horizon,
    infer_as_of,
    is_after,
)
from leadtime.dataset.placeholders import find_placeholder_targets
from leadtime.dataset.schema import Schema
from leadtime.errors import InputError
from leadtime.tables.dates import is_date_only
from leadtime.tables.table import Table

# Exclusion reasons are stored in a run's files, so their wording is fixed.
OPEN = "not finished yet"
TOO_RECENT = "started too recently for slow jobs to have finished"
STILL_ACTIVE = "still active when the log ends"
ENDS_LATER = "ends after the table's date"
STARTS_LATER = "starts after the table's date"

_MAX_DURATION_DAYS = 100 * 365
_MAX_REVERSED_FRACTION = 1 / 3


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One entry for each case of a table, valid or not.

    Attributes:
        cases: The rows of each case.
        target: (cases,) durations; NaN where unknown.
        exclusion_reasons: (cases,) the first reason to exclude the case; "" if it is mature.
        start: (cases,) start timestamps, if the table has them.
        end: (cases,) end timestamps, if the table has them or they follow from `start` and `target`.
        as_of: When the table was exported, if it has dates.
        notes: Messages for the user about the exclusions.
        maturity_notes: Those about too recent cases, which apply only if nothing learns from such cases.
    """

    cases: Cases
    target: np.ndarray
    exclusion_reasons: np.ndarray
    start: np.ndarray | None = None
    end: np.ndarray | None = None
    as_of: np.datetime64 | None = None
    notes: tuple[str, ...] = ()
    maturity_notes: tuple[str, ...] = ()

    @cached_property
    def mature_indices(self) -> np.ndarray:
        """The indices of the cases that are not excluded."""
        return np.flatnonzero(self.exclusion_reasons == "")

    @cached_property
    def censored(self) -> np.ndarray:
        """(cases,) whether the case is unfinished at `as_of`."""
        reasons = self.exclusion_reasons
        return np.asarray((reasons == OPEN) | (reasons == STILL_ACTIVE) | (reasons == ENDS_LATER))

    @cached_property
    def sample_indices(self) -> np.ndarray:
        """The indices of the cases that become samples: mature, too recent, or censored with a known start."""
        reasons = self.exclusion_reasons
        has_start = False if self.start is None else ~np.isnat(self.start)
        return np.flatnonzero((reasons == "") | (reasons == TOO_RECENT) | (self.censored & has_start))

    def exclude(self, mask: np.ndarray, reason: str) -> Self:
        """Return a copy in which the cases in `mask` have `reason`, unless they are already excluded."""
        reasons = self.exclusion_reasons.copy()
        reasons[mask & (reasons == "")] = reason
        return replace(self, exclusion_reasons=reasons)


def compute_outcomes(table: Table, schema: Schema, as_of: datetime | None = None) -> Outcomes:
    """Compute each case's outcome, and exclude the invalid, open and too recent cases.

    Args:
        table: The table.
        schema: The roles and formats of its columns.
        as_of: When the table was exported. By default, its latest date.

    Raises:
        InputError: If a column is missing, ambiguous or often unreadable, many cases end before they start, or the
            target differs between the rows of a case.
    """
    cases = schema.find_cases(table)
    outcomes = Outcomes(cases, np.full(len(cases), np.nan), np.full(len(cases), "", object))
    if schema.case:
        outcomes = outcomes.exclude(
            table.get_column(schema.case).missing[cases.first_rows], f"{schema.case!r} is blank"
        )
    is_further_line = table.find_further_lines(schema.end or schema.target_name)
    outcomes = outcomes.exclude(is_further_line[cases.first_rows], "a further line of the order above")
    names = dict.fromkeys(name for name in (schema.start, schema.end, schema.target) if name and table.has_column(name))
    outcomes = replace(outcomes, notes=tuple(note for name in names for note in _check_cells(table, schema, name)))
    export_time = None if as_of is None else convert_to_local_time(as_of, schema)
    read_durations = _read_date_columns if schema.end else _read_target_column
    return _exclude_recent_cases(read_durations(outcomes, table, schema, export_time), schema)


def resolve_censoring_horizon(outcomes: Outcomes, schema: Schema) -> np.timedelta64 | None:
    """Return the schema's stored horizon, or else estimate it. None if no remaining case has a start and an end."""
    if outcomes.start is None or outcomes.end is None:
        return None
    finished = outcomes.mature_indices[~np.isnat(outcomes.end[outcomes.mature_indices])]
    if not len(finished):
        return None
    if schema.censoring_horizon_seconds is not None:
        return np.timedelta64(round(schema.censoring_horizon_seconds), "s")
    return estimate_censoring_horizon(outcomes.start[finished], outcomes.end[finished])


def compute_planned_durations(table: Table, schema: Schema, outcomes: Outcomes) -> np.ndarray | None:
    """Return each case's planned duration in the target's unit, NaN if missing; None without a planned column."""
    if schema.planned is None or not table.has_column(schema.planned):
        return None
    plans = schema.create_parser(table).parse_column(schema.planned, schema.formats[schema.planned])
    if schema.formats[schema.planned].kind == "date":
        assert schema.calendar is not None
        planned_ends = plans.groupby(outcomes.cases.case_of_row).max()
        calendar = schema.calendar.model_copy(update={"whole_days": is_date_only(planned_ends)})
        durations = calendar.compute_durations(pd.Series(outcomes.start), planned_ends)
    else:
        durations = plans.to_numpy()[outcomes.cases.first_rows]
    return np.where(durations >= 0, durations, np.nan)


def convert_to_local_time(as_of: datetime, schema: Schema) -> np.datetime64:
    timestamp, time_zone = pd.Timestamp(as_of), schema.formats[schema.start].time_zone if schema.start else None
    if timestamp.tzinfo and time_zone:
        timestamp = timestamp.tz_convert(time_zone)
    return timestamp.tz_localize(None).to_datetime64()


def _check_cells(table: Table, schema: Schema, name: str) -> list[str]:
    """Return notes on unreadable cells and placeholder dates. Raises `InputError` if many cells are unreadable."""
    parser, column, column_format = schema.create_parser(table), table.get_column(name), schema.formats[name]
    is_blank = parser.find_blank_rows(name, column_format)
    unreadable = parser.parse_column(name, column_format).isna().to_numpy() & ~is_blank
    notes = check_unreadable_cells(column, unreadable, column_format)
    if column_format.kind != "date":
        return notes
    meaning = "not finished yet" if name == schema.end else "no date"
    notes += describe_cells(column, is_blank & ~column.missing, f"Placeholders are read as {meaning!r}")
    return notes + describe_reordered_dates(column, column_format)


def _read_target_column(outcomes: Outcomes, table: Table, schema: Schema, as_of: np.datetime64 | None) -> Outcomes:
    """Return `outcomes` with the durations of the target column."""
    assert schema.target is not None
    name, cases = schema.target, outcomes.cases
    values = schema.create_parser(table).parse_column(name, schema.formats[name])
    by_case = values.groupby(cases.case_of_row)
    if schema.case and (differs := values.notna() & (values != by_case.transform("first"))).any():
        raise InputError(
            f"{table.format_row_location(int(differs.argmax()))}: {name!r} differs between rows of one "
            f"{schema.case!r}. With `job`, give `start` and `end`, or a target that holds the whole order's time."
        )
    target = by_case.first().to_numpy()
    is_placeholder = find_placeholder_targets(values.to_numpy(), schema.min_placeholder)
    if schema.unit in ("days", "workdays"):
        # A formula that subtracts a blank or placeholder date gives a century or more.
        is_placeholder |= values.to_numpy() > _MAX_DURATION_DAYS
    notes = describe_cells(table.get_column(name), is_placeholder, "Placeholders far above all durations are set aside")
    outcomes = (
        replace(outcomes, target=target, notes=(*outcomes.notes, *notes))
        .exclude(np.bincount(cases.case_of_row, is_placeholder) > 0, f"{name!r} is a placeholder")
        .exclude(np.isnan(target) & table.get_column(name).missing[cases.first_rows], OPEN)
        .exclude(np.isnan(target), f"{name!r} is not a number")
        .exclude(target < 0, f"{name!r} is negative")
    )
    if len(target) > 10 and target[-1] > 0 and np.isclose(target[-1], np.nansum(target[:-1]), rtol=1e-4):
        outcomes = outcomes.exclude(np.arange(len(target)) == len(target) - 1, "the total of the rows above")
    if (row_starts := schema.parse_row_starts(table)) is None or row_starts.isna().all():
        return outcomes
    start = row_starts.to_numpy()[cases.first_rows]
    end = None if schema.calendar is None else schema.calendar.add_durations(pd.Series(start), target).to_numpy()
    outcomes = replace(outcomes, start=start, end=end)
    # The latest start is only a lower bound of the export date, so ends after it are no contradiction.
    return replace(outcomes, as_of=infer_as_of(row_starts)) if as_of is None else _censor_at(outcomes, as_of)


def _read_date_columns(outcomes: Outcomes, table: Table, schema: Schema, as_of: np.datetime64 | None) -> Outcomes:
    """Return `outcomes` with the durations from each case's first start to its last end."""
    assert schema.start and schema.end and schema.calendar
    cases, calendar, parser = outcomes.cases, schema.calendar, schema.create_parser(table)
    row_starts, row_ends = (parser.parse_timestamps(name, schema.formats[name]) for name in (schema.start, schema.end))
    last_rows = cases.find_last_rows(row_ends["time"])
    starts, ends = row_starts.iloc[cases.first_rows].reset_index(), row_ends.iloc[last_rows].reset_index()
    # UTC offsets differ across daylight saving time or between sites. Whole days are counted by their local dates.
    offset_change = (ends["utc_offset"] - starts["utc_offset"]).fillna(pd.Timedelta(0)) * (
        0 if calendar.counts_days else 1
    )
    target = calendar.compute_durations(starts["time"], ends["time"] - offset_change)
    start, end = starts["time"].to_numpy(), ends["time"].to_numpy()
    outcomes = (
        replace(outcomes, target=target, start=start, end=end)
        .exclude(np.isnat(start), f"no date in {schema.start!r}")
        .exclude(np.isnat(end) & parser.find_blank_rows(schema.end, schema.formats[schema.end])[last_rows], OPEN)
        .exclude(np.isnat(end), f"no date in {schema.end!r}")
        .exclude(target < 0, "ends before it starts")
    )
    if (reversed_count := (target < 0).sum()) > max(_MAX_REVERSED_FRACTION * np.isfinite(target).sum(), 5):
        cell = cite_first_row(table.get_column(schema.end), np.isin(np.arange(len(table)), last_rows[target < 0]))
        raise InputError(
            f"{cell} is before its {schema.start!r}, as in {reversed_count:,} orders. Check that `start` and `end` "
            "are not swapped, give the `date_format`, or remove those rows."
        )
    if not len(outcomes.mature_indices):
        return outcomes
    if as_of is None:
        as_of = infer_as_of(row_starts["time"], row_ends["time"])
    outcomes = _censor_at(outcomes, as_of)
    if schema.case:
        max_idle_time = cases.estimate_max_idle_time(
            row_starts["time"].mask(row_starts["time"] > as_of), row_ends["time"]
        )
        outcomes = outcomes.exclude(end > as_of - max_idle_time, STILL_ACTIVE)
    return outcomes


def _censor_at(outcomes: Outcomes, as_of: np.datetime64) -> Outcomes:
    """Return `outcomes` as they were known at `as_of`."""
    assert outcomes.start is not None
    reasons = outcomes.exclusion_reasons.copy()
    reasons[is_after(outcomes.start, as_of) & ((reasons == "") | (reasons == OPEN))] = STARTS_LATER
    outcomes = replace(outcomes, exclusion_reasons=reasons, as_of=as_of)
    return outcomes if outcomes.end is None else outcomes.exclude(is_after(outcomes.end, as_of), ENDS_LATER)


def _exclude_recent_cases(outcomes: Outcomes, schema: Schema) -> Outcomes:
    if outcomes.as_of is None or (horizon := resolve_censoring_horizon(outcomes, schema)) is None:
        return outcomes
    assert outcomes.start is not None
    starts = outcomes.start[outcomes.mature_indices]
    starts = starts[~np.isnat(starts)]
    cutoff = compute_maturity_cutoff(starts, outcomes.as_of, horizon)
    notes = describe_maturity_cutoff(starts, cutoff, outcomes.as_of, horizon)
    return replace(outcomes, maturity_notes=tuple(notes)).exclude(outcomes.start > cutoff, TOO_RECENT)
