"""The predictive distribution of each sample's duration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from leadtime.features.target_transform import TargetTransform
from leadtime.model.outputs import DEFAULT_QUANTILES

# The levels at which a model stores or computes quantiles. Others are interpolated.
LEVELS = np.array([0.001, 0.01, 0.025, *(np.arange(1, 20) / 20), 0.975, 0.99])
MEDIAN_INDEX = LEVELS.tolist().index(0.5)
# Beyond the last level the tail is exponential on the transformed scale, at the rate that it has from this level on.
TAIL_INDEX = LEVELS.tolist().index(0.9)
MIN_TAIL_SCALE = 0.01
_HAZARDS = -np.log1p(-LEVELS)
TAIL_WIDTH = float(_HAZARDS[-1] - _HAZARDS[TAIL_INDEX])
# The trapezoid rule over the levels. The last weight is for the tail, at its mean on the transformed scale.
MEAN_WEIGHTS = np.diff([0, *(LEVELS[1:] + LEVELS[:-1]) / 2, LEVELS[-1], 1])


@dataclass(frozen=True)
class Distribution:
    """Quantile functions that are piecewise linear in the cumulative hazard, -ln(1 - level), so they never cross.

    Attributes:
        quantiles: (n, len(levels)) on the transformed scale, nondecreasing along each row.
        levels: `LEVELS`, except for a model that has only the median and the default quantiles. That supports
            `compute_outputs` alone.
        means: (n,) durations, if they are calibrated separately instead of integrated.
    """

    quantiles: np.ndarray
    levels: np.ndarray
    transform: TargetTransform
    means: np.ndarray | None = None

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        means = None if parts[0].means is None else np.concatenate([np.asarray(part.means) for part in parts])
        return cls(np.vstack([part.quantiles for part in parts]), parts[0].levels, parts[0].transform, means)

    def compute_outputs(self) -> dict[str, np.ndarray]:
        """Return an array (n,) for each of `DURATION_COLUMNS`."""
        quantiles = {name: self.compute_quantile(level) for name, level in DEFAULT_QUANTILES.items()}
        return {"prediction": self.compute_quantile(0.5), "mean": self.compute_mean(), **quantiles}

    def compute_quantile(self, level: float) -> np.ndarray:
        """Return the durations (n,) that are not exceeded with probability `level`, where 0 < `level` < 1."""
        if level in (levels := self.levels.tolist()):
            return self.transform.to_durations(self.quantiles[:, levels.index(level)])
        return self.transform.to_durations(
            self._invert_hazards(np.full((len(self.quantiles), 1), -np.log1p(-level)))[:, 0]
        )

    def compute_mean(self) -> np.ndarray:
        if self.means is not None:
            return self.means
        values = np.column_stack([self.quantiles, self.quantiles[:, -1] + self._tail_scale])
        return self.transform.to_durations(values) @ MEAN_WEIGHTS

    def compute_survival(self, durations: np.ndarray) -> np.ndarray:
        """Return the probability (n,) that each sample takes longer than its entry of `durations` (n,)."""
        return np.exp(-self._compute_hazards(self._transform_durations(durations)))

    def condition(self, elapsed: np.ndarray) -> Self:
        """Return the total duration's distribution, given that it exceeds `elapsed` (n,) unless that is NaN."""
        is_running = ~np.isnan(elapsed)
        lower_bounds = self._transform_durations(np.nan_to_num(elapsed))
        conditional = self._invert_hazards(self._compute_hazards(lower_bounds)[:, None] + _HAZARDS)
        quantiles = np.where(is_running[:, None], np.maximum(conditional, lower_bounds[:, None]), self.quantiles)
        result = type(self)(quantiles, self.levels, self.transform)
        if self.means is None:
            return result
        return type(self)(
            quantiles, self.levels, self.transform, np.where(is_running, result.compute_mean(), self.means)
        )

    @property
    def _tail_scale(self) -> np.ndarray:
        return np.maximum((self.quantiles[:, -1] - self.quantiles[:, TAIL_INDEX]) / TAIL_WIDTH, MIN_TAIL_SCALE)

    def _transform_durations(self, durations: np.ndarray) -> np.ndarray:
        return self.transform.transform(np.maximum(durations, 1e-300))

    def _compute_hazards(self, values: np.ndarray) -> np.ndarray:
        """Map transformed `values` (n,) to cumulative hazards (n,)."""
        counts = (self.quantiles <= values[:, None]).sum(axis=1)
        rows, lower = np.arange(len(values)), (counts - 1).clip(0, len(LEVELS) - 2)
        low, high = self.quantiles[rows, lower], self.quantiles[rows, lower + 1]
        inside = _HAZARDS[lower] + np.diff(_HAZARDS)[lower] * (values - low) / np.where(high > low, high - low, 1)
        tail = _HAZARDS[-1] + (values - self.quantiles[:, -1]) / self._tail_scale
        return np.select([counts == 0, counts == len(LEVELS)], [0, tail], inside)

    def _invert_hazards(self, hazards: np.ndarray) -> np.ndarray:
        """Map cumulative `hazards` (n, k) to transformed values (n, k)."""
        positions = np.interp(hazards, _HAZARDS, np.arange(len(LEVELS)))
        lower = positions.astype(int).clip(max=len(LEVELS) - 2)
        low, high = (np.take_along_axis(self.quantiles, indices, axis=1) for indices in (lower, lower + 1))
        tail = np.maximum(hazards - _HAZARDS[-1], 0) * self._tail_scale[:, None]
        return low + (high - low) * (positions - lower) + tail
