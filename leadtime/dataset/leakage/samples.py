"""The inputs of the leakage tests: a bounded subsample of the training cases, as float arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from leadtime.dataset.calendar import DurationCalendar
from leadtime.tables.formats import ColumnKind

MIN_SAMPLES = 8
_MAX_SAMPLES = 3_000
_STEPS_PER_UNIT = 360_000  # covers 4 decimals, seconds in hours and minutes in days
_MIN_MAGNITUDE = 1e-30  # dividing by a smaller value can overflow


@dataclass(frozen=True, eq=False)
class Variable:
    """One column of the subsample.

    Attributes:
        values: (n,) numbers, level codes, or dates as days since 1970; NaN where missing.
        kind: Which of these they are.
    """

    values: np.ndarray
    kind: ColumnKind = "number"

    @classmethod
    def from_series(cls, series: pd.Series, indices: np.ndarray) -> Self:
        if isinstance(series.dtype, pd.CategoricalDtype):
            codes = series.array.codes[indices]
            return cls(np.where(codes < 0, np.nan, codes), "category")
        values = series.to_numpy()[indices]
        if values.dtype.kind == "M":
            return cls(convert_to_days(values), "date")
        return cls(np.where(np.abs(values) < _MIN_MAGNITUDE, 0.0, values))

    @cached_property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @cached_property
    def codes(self) -> np.ndarray:
        """(n,) each value's index among the sorted distinct values; -1 where missing."""
        return np.where(self.known, np.unique(self.values, return_inverse=True)[1], -1)

    @cached_property
    def counts(self) -> np.ndarray:
        """(level_count,) the number of samples with each code."""
        return np.bincount(self.codes[self.known])

    @property
    def level_count(self) -> int:
        return len(self.counts)

    @cached_property
    def mode(self) -> float:
        return float(self.values[np.argmax(self.codes == self.counts.argmax())]) if self.level_count else np.nan

    @cached_property
    def ranks(self) -> np.ndarray:
        """(n,) average ranks; NaN where missing."""
        return np.append(np.cumsum(self.counts) - self.counts / 2, np.nan)[self.codes]

    @cached_property
    def sort_indices(self) -> np.ndarray:
        """The indices of the known values in ascending order."""
        return np.argsort(self.values, kind="stable")[: self.known.sum()]

    @cached_property
    def step(self) -> float:
        """The greatest common divisor of the values, or 0 if they are not rounded."""
        scaled = self.values[self.known] * _STEPS_PER_UNIT
        if not len(scaled) or np.abs(scaled).max() > 2**53 or np.abs(scaled - scaled.round()).max() > 1e-3:
            return 0.0
        return float(np.gcd.reduce(scaled.round().astype(np.int64)) / _STEPS_PER_UNIT)

    def compute_rank_correlation(self, other: Variable) -> float:
        """Return Spearman's correlation; 0 if fewer than `MIN_SAMPLES` pairs are known."""
        known = self.known & other.known
        return compute_correlation(self.ranks[known], other.ranks[known])


@dataclass(frozen=True, eq=False)
class TrainingOutcomes:
    """The outcomes of the subsample.

    Attributes:
        target: The durations.
        start: The starts, as dates.
        end: The ends, as dates.
        calendar: The target's unit.
    """

    target: Variable
    start: Variable | None
    end: Variable | None
    calendar: DurationCalendar | None

    @cached_property
    def durations(self) -> list[Variable]:
        """The target, and the same durations under the other conventions for counting days."""
        if self.start is None:
            return [self.target]
        counts = self.count_days_since(self.start)
        # Spreadsheets count both the first and the last day.
        return _drop_duplicates([self.target, *counts, *(Variable(count.values + 1) for count in counts[1:])])

    def count_days_since(self, dates: Variable) -> list[Variable]:
        """Return the elapsed, calendar and working days from `dates` to each end; [] if the ends are unknown."""
        if self.end is None or self.calendar is None:
            return []
        first_days, last_days = np.floor(dates.values), np.floor(self.end.values)
        known, workdays = dates.known & self.end.known, np.full(len(first_days), np.nan)
        workdays[known] = np.busday_count(
            first_days[known].astype(int).astype("datetime64[D]"),
            last_days[known].astype(int).astype("datetime64[D]"),
            self.calendar.weekmask,
            list(self.calendar.holidays),
        )
        return [Variable(days) for days in (self.end.values - dates.values, last_days - first_days, workdays)]


def subsample_indices(indices: np.ndarray) -> np.ndarray:
    """Return at most `_MAX_SAMPLES` of `indices`, evenly spaced."""
    return indices[:: len(indices) // _MAX_SAMPLES + 1]


def convert_to_days(timestamps: np.ndarray) -> np.ndarray:
    return (timestamps - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return Pearson's correlation; 0 for constants and for fewer than `MIN_SAMPLES` values."""
    if len(first) < MIN_SAMPLES:
        return 0.0
    first, second = first - first.mean(), second - second.mean()
    norm = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / norm) if norm else 0.0


def _drop_duplicates(variables: list[Variable]) -> list[Variable]:
    return list({variable.values.tobytes(): variable for variable in variables}.values())
