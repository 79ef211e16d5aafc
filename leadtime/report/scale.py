"""A chart's numeric scale. Leather's own has no logarithmic mode, and maps a constant series to [0, 1]."""

from dataclasses import dataclass
from math import ceil, floor, log, log10
from typing import Self

import leather
import numpy as np

_TICK_COUNT = 5
_PADDING_FRACTION = 0.04


@dataclass(frozen=True)
class NumericScale(leather.Scale):
    """Maps [low, high] to pixels. `contains`, `project`, `ticks` and `format_tick` are Leather's interface."""

    low: float
    high: float
    is_log: bool = False
    has_integer_ticks: bool = False

    @classmethod
    def from_values(cls, values: np.ndarray, prefer_log: bool = False, has_integer_ticks: bool = False) -> Self:
        """Return a padded scale that contains `values` (n,), which must be finite.

        `prefer_log` takes effect only if they are positive and span a factor of ten.
        """
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        if prefer_log and 0 < 10 * low <= high:
            factor = (high / low) ** _PADDING_FRACTION
            return cls(low / factor, high * factor, is_log=True)
        is_constant = high - low <= 1e-6 * abs(high)
        padding = (abs(high) / 10 or 1) if is_constant else _PADDING_FRACTION * (high - low)
        return cls(low - padding, high + padding, has_integer_ticks=has_integer_ticks)

    def contains(self, value: float) -> bool:
        return self.low <= value <= self.high

    def project(self, value: float, range_min: float, range_max: float) -> float:
        transform = log if self.is_log else float
        fraction = (transform(value) - transform(self.low)) / (transform(self.high) - transform(self.low))
        # Rounding keeps the SVG small.
        return round(range_min + fraction * (range_max - range_min), 1)

    def ticks(self) -> list[float]:
        values = self._compute_log_ticks() if self.is_log else self._compute_linear_ticks()
        return list(filter(self.contains, values.tolist()))

    def format_tick(self, value: float, index: int = 0, count: int = 0) -> str:
        for factor, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
            if 10 * factor <= abs(value) < 1e4 * factor:
                return f"{value / factor:.7g}{suffix}"
        return f"{value:.7g}"

    def _compute_linear_ticks(self) -> np.ndarray:
        min_step = max((self.high - self.low) / (_TICK_COUNT + 1), int(self.has_integer_ticks))
        power = 10.0 ** floor(log10(min_step))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step)
        return step * np.arange(ceil(self.low / step), floor(self.high / step) + 1)

    def _compute_log_ticks(self) -> np.ndarray:
        powers = 10.0 ** np.arange(floor(log10(self.low)), ceil(log10(self.high)) + 1)
        if self.high / self.low < 300:
            return np.outer(powers, (1, 2, 5)).ravel()
        return powers[:: ceil(len(powers) / (_TICK_COUNT + 3))]
