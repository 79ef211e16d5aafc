"""The terms of an encoding. Each is plain data, and maps one typed column to one or more encoded features."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

type Columns = pd.DataFrame | Mapping[str, pd.Series]

MISSING_LEVEL = ""
MONDAY = 4  # the first one, in days since 1970


def to_float_array(column: pd.Series) -> np.ndarray:
    """Return `column` as floats, with dates as days since 1970 and missing values as NaN."""
    if column.dtype.kind == "M":
        return (column.to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    return column.to_numpy(float)


def read_numbers(
    frame: Columns, column: str, reference_column: str | None = None, period_days: float | None = None
) -> np.ndarray:
    """Return `column` minus `reference_column` as floats; with `period_days`, the days since the period began."""
    values = to_float_array(frame[column]) - (to_float_array(frame[reference_column]) if reference_column else 0)
    if period_days is None:
        return values
    # Rounding makes one time of day the same number on every date.
    return (values % 1).round(6) if period_days == 1 else (np.floor(values) - MONDAY) % period_days


def get_level_indices(column: pd.Series, levels: list[str]) -> np.ndarray:
    """Return the index in `levels` of each value of the categorical `column`, or −1 if it is not listed."""
    categorical, index_of = column.array, dict(zip(levels, range(len(levels)), strict=True))
    index_by_code = np.array([index_of.get(level, -1) for level in [*categorical.categories.tolist(), MISSING_LEVEL]])
    return index_by_code[categorical.codes]


class _BaseTerm(BaseModel, frozen=True):
    column: str
    weight: float = 1.0

    @property
    def size(self) -> int:
        """The number of encoded features."""
        return 1

    @property
    def key(self) -> tuple[object, ...]:
        """Identifies the term across encodings that were fitted to different samples."""
        return self.column, type(self), getattr(self, "period_days", None)

    def transform(self, frame: Columns) -> np.ndarray:
        """Return the encoded features of `frame`, of shape (rows, size), without applying `weight`."""
        raise NotImplementedError


class NumericTerm(_BaseTerm, frozen=True):
    """A number, a date, or the days since the date in `reference_column`: imputed, clipped, logged and scaled."""

    kind: Literal["numeric"] = "numeric"
    reference_column: str | None = None
    fill_value: float
    clip: tuple[float, float] | None = None
    log_shift: float | None = None
    center: float = 0.0
    scale: float = 1.0

    def transform(self, frame: Columns) -> np.ndarray:
        values = read_numbers(frame, self.column, self.reference_column)
        values = np.where(np.isnan(values), self.fill_value, values)
        if self.clip is not None:
            values = values.clip(*self.clip)
        if self.log_shift is not None:
            values = np.log(values + self.log_shift)
        return ((values - self.center) / self.scale)[:, None]


class RankTerm(_BaseTerm, frozen=True):
    """The approximate rank, from 0 to 1, of a number, a date, or the days since the date in `reference_column`."""

    kind: Literal["rank"] = "rank"
    reference_column: str | None = None
    period_days: float | None = None  # ranks the position within this period: the time of day, or the day of the week
    fill_value: float
    knots: list[float]  # ascending; their ranks are evenly spaced

    def transform(self, frame: Columns) -> np.ndarray:
        values = read_numbers(frame, self.column, self.reference_column, self.period_days)
        values = np.where(np.isnan(values), self.fill_value, values)
        return np.interp(values, self.knots, np.linspace(0, 1, len(self.knots)))[:, None]


class MissingIndicatorTerm(_BaseTerm, frozen=True):
    """1 where the value is missing, otherwise 0."""

    kind: Literal["missing_indicator"] = "missing_indicator"

    def transform(self, frame: Columns) -> np.ndarray:
        return frame[self.column].array.isna().astype(float)[:, None]


class CyclicTerm(_BaseTerm, frozen=True):
    """The cosine and sine of a date's phase in the day, week or year. A missing date maps to (0, 0)."""

    kind: Literal["cyclic"] = "cyclic"
    period_days: float

    @property
    def size(self) -> int:
        return 2

    def transform(self, frame: Columns) -> np.ndarray:
        dates = to_float_array(frame[self.column])
        angle = (dates if self.period_days == 1 else np.floor(dates)) * (2 * np.pi / self.period_days)
        return np.nan_to_num(np.column_stack([np.cos(angle), np.sin(angle)]))


class OneHotTerm(_BaseTerm, frozen=True):
    """One indicator for each of `levels`. Any other level maps to all zeros."""

    kind: Literal["one_hot"] = "one_hot"
    levels: list[str]

    @property
    def size(self) -> int:
        return len(self.levels)

    def transform(self, frame: Columns) -> np.ndarray:
        return get_level_indices(frame[self.column], self.levels)[:, None] == np.arange(self.size)


class TargetEncodedTerm(_BaseTerm, frozen=True):
    """One number for each of `levels`, such as its shrunk mean target. Any other level maps to 0."""

    kind: Literal["target_encoded"] = "target_encoded"
    levels: list[str]
    effects: list[float]

    def transform(self, frame: Columns) -> np.ndarray:
        return np.array([*self.effects, 0.0])[get_level_indices(frame[self.column], self.levels)][:, None]


Term = Annotated[
    NumericTerm | RankTerm | MissingIndicatorTerm | CyclicTerm | OneHotTerm | TargetEncodedTerm,
    Field(discriminator="kind"),
]
