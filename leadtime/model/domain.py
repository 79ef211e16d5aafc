"""The values seen in training: what is typical, and when a sample lies outside them and needs a note."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from leadtime.dataset.dataset import Dataset
from leadtime.features.encoding import count_levels
from leadtime.features.terms import get_level_indices, to_float_array

# A mask (n,) of rows, and the text of the note that they get.
type Finding = tuple[np.ndarray, str]

# A column that the model does not use gets a note only this fraction of its range beyond that range.
_UNUSED_RANGE_MARGIN = 0.5
_PERIOD_MARGIN = np.timedelta64(2 * 365, "D")


class TrainingDomain(BaseModel, frozen=True):
    """Summary statistics of the training samples. The defaults are those of a model of format 1.

    Attributes:
        levels: Each categorical column's levels, by descending count.
        ranges: Each numeric column's minimum and maximum. Dates have none: every new order is later than the last.
        unused_ranges: The same, for the numeric candidates that got no weight.
        medians: Each numeric column's median, and each date column's in days since 1970. A column that is mostly
            missing has none. A date other than the start is the median start plus its median distance from the start.
        period: The first and the last start date.
        max_duration: The longest duration of a finished sample.
        whole_durations: Whether all durations are integers.
    """

    levels: dict[str, list[str]]
    ranges: dict[str, tuple[float, float]]
    unused_ranges: dict[str, tuple[float, float]] = {}
    medians: dict[str, float] = {}
    period: tuple[date, date] | None = None
    max_duration: float | None = None
    whole_durations: bool = False

    @classmethod
    def from_dataset(cls, dataset: Dataset, sample_indices: np.ndarray, columns: Sequence[str]) -> Self:
        """Summarize the samples at `sample_indices` for a model that reads `columns`."""
        features = dataset.features.iloc[sample_indices]
        numbers = features.select_dtypes(float).dropna(axis=1, how="all")
        ranges = {name: (column.min(), column.max()) for name, column in numbers.items()}
        categories = features[columns].select_dtypes("category")
        durations = dataset.target[sample_indices][~dataset.censored[sample_indices]]
        starts = pd.Series([] if dataset.start is None else dataset.start[sample_indices]).dropna()
        return cls(
            levels={name: list(count_levels(column).index) for name, column in categories.items()},
            ranges={name: bounds for name, bounds in ranges.items() if name in columns},
            unused_ranges={name: bounds for name, bounds in ranges.items() if name not in columns},
            medians=_compute_medians(features[columns].select_dtypes(exclude="category"), dataset.schema.start),
            period=(starts.min().date(), starts.max().date()) if len(starts) else None,
            max_duration=durations.max(),
            whole_durations=(durations % 1 == 0).all(),
        )

    def build_notes(self, features: pd.DataFrame) -> np.ndarray:
        """Return a text (n,) for each row of `features`: its findings separated by semicolons, or ""."""
        return join_findings(self.check_features(features), len(features))

    def check_features(self, features: pd.DataFrame) -> Iterator[Finding]:
        for name, column in features.items():
            if name in self.levels:
                missing, unseen = column.array.isna(), get_level_indices(column, self.levels[name]) < 0
                yield unseen & ~missing, f"unseen category in {name}"
                missing = missing & unseen
            else:
                missing = column.array.isna()
            if name in self.ranges:
                yield _check_range(name, column.to_numpy(), *self.ranges[name], margin=0)
            yield missing, f"missing value in {name}"

    def check_unused_column(self, name: str, values: np.ndarray) -> Finding:
        low, high = self.unused_ranges[name]
        return _check_range(name, values, low, high, _UNUSED_RANGE_MARGIN * (high - low))

    def check_starts(self, starts: np.ndarray) -> Iterator[Finding]:
        if self.period is not None:
            first, last = map(np.datetime64, self.period)
            is_far = (starts < first - _PERIOD_MARGIN) | (starts > last + _PERIOD_MARGIN)
            yield is_far, f"start far outside the training period ({first} to {last})"


def join_findings(findings: Iterable[Finding], row_count: int) -> np.ndarray:
    """Return a text (row_count,) for each row: its findings separated by semicolons, or ""."""
    notes = np.full(row_count, "", object)
    for mask, text in findings:
        if mask.any():
            previous = notes[mask]
            notes[mask] = np.where(previous == "", text, previous + f"; {text}")
    return notes


def _check_range(name: str, values: np.ndarray, low: float, high: float, margin: float) -> Finding:
    is_outside = (values < low - margin) | (values > high + margin)
    return is_outside, f"value outside the training range in {name} ({low:g} to {high:g})"


def _compute_medians(features: pd.DataFrame, start_column: str | None) -> dict[str, float]:
    def compute_median(values: np.ndarray) -> float:
        # An observed value, since the mean of two dates or of two codes may be one that never occurs.
        return np.nan if np.isnan(values).mean() > 0.5 else float(np.nanquantile(values, 0.5, method="lower"))

    starts = to_float_array(features[start_column]) if start_column in features else np.full(len(features), np.nan)
    median_start, medians = compute_median(starts), {}
    for name, column in features.items():
        values = to_float_array(column)
        is_relative = column.dtype.kind == "M" and not np.isnan(median_start)
        medians[name] = median_start + compute_median(values - starts) if is_relative else compute_median(values)
    return {name: median for name, median in medians.items() if not np.isnan(median)}
