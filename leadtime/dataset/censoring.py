"""Right censoring at the export date.

Among recent starts, only the short durations are observed, which would bias predictions low. A finished sample is
therefore mature only if it started at least one censoring horizon before `as_of`.
"""

import numpy as np
import pandas as pd

from leadtime.dataset.calendar import DurationCalendar, format_date, format_duration

_HORIZON_QUANTILE = 0.95
_MAX_IMMATURE_FRACTION = 1 / 3


def infer_as_of(*timestamps: pd.Series) -> np.datetime64:
    """Return the latest of `timestamps`, ignoring outliers such as a mistyped year."""
    known = pd.concat(timestamps).dropna()
    low, high = known.quantile([0.02, 0.98], interpolation="lower")
    return known[known <= high + max(high - low, pd.Timedelta(days=365))].max().to_datetime64()


def is_after(timestamps: np.ndarray, as_of: np.datetime64) -> np.ndarray:
    """Return whether each of `timestamps` is later than `as_of`. An `as_of` at midnight includes that whole day."""
    is_date = as_of == as_of.astype("datetime64[D]")
    return np.asarray((timestamps.astype("datetime64[D]") if is_date else timestamps) > as_of)


def estimate_censoring_horizon(start: np.ndarray, end: np.ndarray) -> np.timedelta64:
    """Return the 95th percentile of `end - start` in the half that started first, which is the least censored."""
    older_half = np.argsort(start, kind="stable")[: (len(start) + 1) // 2]
    return np.quantile(end[older_half] - start[older_half], _HORIZON_QUANTILE, method="lower")


def compute_maturity_cutoff(
    start: np.ndarray, as_of: np.datetime64, horizon: np.timedelta64, min_samples: int = 20
) -> np.datetime64:
    """Return the latest mature start: `as_of - horizon`, or later to keep two thirds of `start` and `min_samples`."""
    kept_count = min(max(round(len(start) * (1 - _MAX_IMMATURE_FRACTION)), min_samples), len(start))
    return max(as_of - horizon, np.partition(start, kept_count - 1)[kept_count - 1])


def describe_maturity_cutoff(
    start: np.ndarray, cutoff: np.datetime64, as_of: np.datetime64, horizon: np.timedelta64
) -> list[str]:
    """Return notes on the samples that start after `cutoff`, and on a `cutoff` that leaves some bias."""
    notes = []
    if count := int((start > cutoff).sum()):
        notes.append(
            f"Orders started after {format_date(cutoff)} are set aside ({count:,}): by the table's date, "
            f"{format_date(as_of)}, only the quick ones had finished. Slow orders take {format_duration(horizon)}. "
            "Give `as_of` if the export is later."
        )
    if cutoff > as_of - horizon:
        notes.append(
            f"The table covers little time for orders that can take {format_duration(horizon)}. Some slow ones cannot "
            "have finished, so predictions may be too short. Export a longer period if you can."
        )
    return notes


def compute_ages(start: np.ndarray, as_of: np.datetime64, calendar: DurationCalendar) -> np.ndarray:
    """Return the duration from each start to `as_of` in the calendar's unit, and at least 0."""
    ends = pd.Series(np.full(len(start), as_of, start.dtype))
    return calendar.compute_durations(pd.Series(start), ends.dt.normalize() if calendar.whole_days else ends).clip(0)
