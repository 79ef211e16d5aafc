"""Conversion between pairs of timestamps and durations in the target's unit."""

from datetime import date
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from leadtime.errors import InputError
from leadtime.tables.dates import TIMESTAMP_DTYPE

Unit = Literal["minutes", "hours", "days", "workdays"]

_SECONDS_PER_UNIT = {"minutes": 60, "hours": 3_600, "days": 86_400, "workdays": 86_400}
_MAX_DURATION_SECONDS = 200 * 365 * 86_400
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


class DurationCalendar(BaseModel):
    """A unit of duration, with the working days that the unit "workdays" counts."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    unit: Unit
    whole_days: bool = False  # the ends have no time of day, so that of the starts is ignored
    weekmask: str = "1111100"
    holidays: tuple[date, ...] = ()

    @property
    def counts_days(self) -> bool:
        """Whether only the dates of the start and the end matter."""
        return self.whole_days or self.unit == "workdays"

    def compute_durations(self, starts: pd.Series, ends: pd.Series) -> np.ndarray:
        """Return each end minus its start in `unit`: NaN if either is missing, negative if the end is earlier."""
        elapsed = (ends - (starts.dt.normalize() if self.whole_days else starts)).dt.total_seconds()
        durations = elapsed.to_numpy(copy=True) / _SECONDS_PER_UNIT[self.unit]
        if self.unit == "workdays":
            valid = durations >= 0
            durations[valid] = np.busday_count(_to_days(starts)[valid], _to_days(ends)[valid], busdaycal=self._workdays)
        return durations

    def add_durations(self, starts: pd.Series, durations: np.ndarray) -> pd.Series:
        """Return each start plus its duration, or NaT. Whole days are rounded up, so that no end is too early."""
        return pd.Series(self.add_to_timestamps(starts.to_numpy(), durations), index=starts.index)

    def add_to_timestamps(self, starts: np.ndarray, durations: np.ndarray) -> np.ndarray:
        """`add_durations` for an array of `starts`."""
        seconds = np.asarray(durations, float) * _SECONDS_PER_UNIT[self.unit]
        valid = ~np.isnat(starts) & (np.abs(seconds) < _MAX_DURATION_SECONDS)
        days, dates = np.ceil(np.round(seconds[valid] / 86_400, 6)).astype(int), starts[valid].astype("datetime64[D]")
        ends = np.full(len(starts), "NaT", TIMESTAMP_DTYPE)
        if self.unit == "workdays":
            ends[valid] = np.busday_offset(dates, days, roll="forward", busdaycal=self._workdays)
        elif self.whole_days:
            ends[valid] = dates + days
        else:
            ends[valid] = starts[valid] + np.round(seconds[valid]).astype("timedelta64[s]")
        return ends

    @property
    def _workdays(self) -> np.busdaycalendar:
        return np.busdaycalendar(self.weekmask, list(self.holidays))


def infer_unit(elapsed: pd.Series) -> Unit:
    """Return the unit that suits the median of the positive timedeltas in `elapsed`."""
    median = elapsed[elapsed > pd.Timedelta(0)].median()
    return "minutes" if median < pd.Timedelta(hours=4) else "hours" if median < pd.Timedelta(days=3) else "days"


def parse_weekmask(workweek: str) -> str:
    """Return NumPy's weekmask: "1110000" for "Mon Tue Wed", "mon,tue,wed" and "Mon-Wed".

    Raises:
        InputError: If `workweek` is not a list of weekdays or ranges of them.
    """
    workdays: set[int] = set()
    try:
        for part in workweek.lower().replace(",", " ").split() or [""]:
            bounds = [_WEEKDAYS.index(day[:3]) for day in part.split("-")]
            workdays.update((bounds[0] + step) % 7 for step in range((bounds[-1] - bounds[0]) % 7 + 1))
    except ValueError:
        raise InputError(f"`workweek` {workweek!r} is not a list of days such as 'Mon Tue Wed' or 'Sun-Thu'.") from None
    return "".join("1" if day in workdays else "0" for day in range(7))


def format_date(timestamp: np.datetime64) -> str:
    """Return the ISO date of `timestamp`."""
    return str(timestamp.astype("datetime64[D]"))


def format_duration(duration: np.timedelta64) -> str:
    """Return `duration` in whole days, hours or minutes, with the unit."""
    hours = duration / np.timedelta64(1, "h")
    if hours >= 48:
        return f"{hours / 24:.0f} days"
    return f"{hours:.0f} hours" if hours >= 2 else f"{hours * 60:.0f} minutes"


def _to_days(timestamps: pd.Series) -> np.ndarray:
    return timestamps.to_numpy().astype("datetime64[D]")
