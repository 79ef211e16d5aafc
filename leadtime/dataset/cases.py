"""The mapping of table rows to cases. A case is one row or, in an event log, all rows with one key."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

_IDLE_TIME_QUANTILE = 0.95


@dataclass(frozen=True, eq=False)
class Cases:
    """A partition of a table's rows.

    Attributes:
        case_of_row: (rows,) each row's case index. Cases are numbered in order of appearance.
        first_rows: (cases,) the index of each case's earliest row.
    """

    case_of_row: np.ndarray
    first_rows: np.ndarray

    @classmethod
    def from_row_count(cls, row_count: int) -> Self:
        """Return one case for each row."""
        return cls(np.arange(row_count), np.arange(row_count))

    @classmethod
    def from_keys(cls, keys: pd.Categorical, starts: pd.Series | None) -> Self:
        """Return one case for each key, and for each row without one. `starts`, if given, orders a case's rows."""
        case_of_row = compute_group_codes(keys)
        sort_indices = np.lexsort((case_of_row,) if starts is None else (starts.to_numpy(), case_of_row))
        return cls(case_of_row, sort_indices[np.flatnonzero(np.diff(case_of_row[sort_indices], prepend=-1))])

    def __len__(self) -> int:
        return len(self.first_rows)

    def find_last_rows(self, ends: pd.Series) -> np.ndarray:
        """Return the index of each case's row with the latest of `ends`. A missing end sorts last."""
        return np.lexsort((ends.to_numpy(), self.case_of_row))[np.cumsum(np.bincount(self.case_of_row)) - 1]

    def map_rows_to(self, case_indices: np.ndarray) -> np.ndarray:
        """Return, for each row, the position of its case in `case_indices`, or -1."""
        positions = np.full(len(self), -1)
        positions[case_indices] = np.arange(len(case_indices))
        return positions[self.case_of_row]

    def estimate_max_idle_time(self, starts: pd.Series, ends: pd.Series) -> np.timedelta64:
        """Return the 95th percentile of the idle times between a case's events, given each row's start and end."""
        events = pd.DataFrame({"case": self.case_of_row, "start": starts, "end": ends})
        events = events.dropna().sort_values(["case", "start"])
        idle_times = events["start"] - events.groupby("case")["end"].cummax().groupby(events["case"]).shift()
        idle_times = idle_times[idle_times > pd.Timedelta(0)]
        return idle_times.quantile(_IDLE_TIME_QUANTILE).to_timedelta64() if len(idle_times) else np.timedelta64(0, "s")


def compute_group_codes(categorical: pd.Categorical) -> np.ndarray:
    """Return codes from 0 in order of appearance. Each missing value gets a code of its own."""
    return pd.factorize(np.where(categorical.codes < 0, -1 - np.arange(len(categorical)), categorical.codes))[0]
