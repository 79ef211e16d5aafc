"""The box that an optimizer searches, and the mapping from its unit cube to named parameters."""

from typing import Protocol

import numpy as np
from pydantic import BaseModel


class ParameterSpace(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def dimension_count(self) -> int: ...

    def to_parameters(self, points: np.ndarray) -> np.ndarray:
        """Map unit-cube `points` (n, dimension_count) to floats (n, len(names)). Equal rows are scored once."""


class Space(BaseModel, frozen=True, defer_build=True):
    """One range for each named parameter. A parameter with `low == high` is fixed and hidden from the optimizer."""

    names: tuple[str, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    logarithmic: bool = True

    @property
    def free_mask(self) -> np.ndarray:
        return np.less(self.low, self.high)

    @property
    def dimension_count(self) -> int:
        # An optimizer needs one dimension even if every parameter is fixed.
        return max(int(self.free_mask.sum()), 1)

    def to_parameters(self, points: np.ndarray) -> np.ndarray:
        """Map unit-cube `points` (n, dimension_count) to parameter values (n, len(names))."""
        low, high = np.array(self.low), np.array(self.high)
        fractions = np.zeros((len(points), len(self.names)))
        fractions[:, self.free_mask] = points
        values = low * (high / low) ** fractions if self.logarithmic else low + (high - low) * fractions
        return np.where(fractions >= 1, high, np.minimum(values, high))

    def to_dict(self, parameters: np.ndarray) -> dict[str, float]:
        return dict(zip(self.names, parameters.tolist(), strict=True))

    def find_on_bounds(self, parameters: np.ndarray) -> list[str]:
        """Return the names of the free parameters that lie within 1 % of a bound."""
        on_bound = np.isclose(parameters, self.low, 0.01, 0) | np.isclose(parameters, self.high, 0.01, 0)
        return [name for name, found in zip(self.names, on_bound & self.free_mask, strict=True) if found]
