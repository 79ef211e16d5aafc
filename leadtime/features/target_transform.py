"""The transform of the target before fitting, which makes C and ε independent of its unit."""

from typing import Self

import numpy as np
from pydantic import BaseModel

MAX_EXPONENT = 300  # keeps an extreme prediction finite


class TargetTransform(BaseModel, frozen=True):
    """An optional logarithm followed by an affine map."""

    logarithmic: bool
    offset: float  # added before any logarithm or ratio; positive if the training target has zeros
    center: float
    scale: float
    minimum: float  # the lower bound of a predicted duration

    @classmethod
    def fit(cls, target: np.ndarray, kind: str, offset: float) -> Self:
        """Fit to `target` (n,). `kind` is "log" (standardized logarithm), "minmax" or "none"."""
        center, scale = 0.0, 1.0
        if kind == "log":
            logs = np.log(target + offset)
            center, scale = logs.mean(), logs.std()
        elif kind == "minmax":
            center, scale = target.min(), np.ptp(target)
        return cls(logarithmic=kind == "log", offset=offset, center=center, scale=scale or 1, minimum=target.min() / 2)

    def transform(self, target: np.ndarray) -> np.ndarray:
        if self.logarithmic:
            # The offset is 0 if only samples outside the training set have a zero.
            target = np.log(np.where(target + self.offset > 0, target + self.offset, self.minimum))
        return (target - self.center) / self.scale

    def inverse_transform(self, values: np.ndarray) -> np.ndarray:
        linear = values * self.scale + self.center
        return np.exp(np.minimum(linear, MAX_EXPONENT)) - self.offset if self.logarithmic else linear

    def to_durations(self, values: np.ndarray) -> np.ndarray:
        """Return the inverse transform of `values`, clipped below at `minimum`."""
        return np.maximum(self.inverse_transform(values), self.minimum)
