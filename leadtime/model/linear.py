"""A fitted linear regressor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np


@dataclass(frozen=True)
class LinearRegressor:
    kind: ClassVar[str] = "linear"
    predicts_quantiles: ClassVar[bool] = False

    coefficients: np.ndarray  # (p,)
    intercept: float

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coefficients + self.intercept

    def get_state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(**state)
