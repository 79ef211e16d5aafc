"""A weighted sum of regressors' quantile functions. A single SVR is an ensemble of one."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from leadtime.features.encoding import Encoding
from leadtime.features.target_transform import TargetTransform
from leadtime.model.calibration import Calibration
from leadtime.model.distribution import MEDIAN_INDEX, Distribution
from leadtime.model.regressor import Regressor, dump_regressor, load_regressor
from leadtime.resources import get_cpu_limit

MAX_THREADS = 16  # bounds the memory of a prediction


@dataclass(frozen=True)
class Member:
    """A regressor, and the encoding of its inputs."""

    encoding: Encoding
    regressor: Regressor

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        return self.regressor.predict(self.encoding.transform(features))


@dataclass(frozen=True)
class Combination:
    """How the members' predictions become one distribution.

    Each quantile is the weighted sum of the members' medians, plus the weighted sum of their quantiles' distances from
    those medians, plus the calibration's margin.
    """

    location_weights: Sequence[float]
    spread_weights: Sequence[float]  # ignored for a member that predicts a single value
    calibration: Calibration
    target_transform: TargetTransform

    def combine(self, predictions: Sequence[np.ndarray]) -> Distribution:
        """`predictions` has an array (n,) or (n, levels) for each member."""
        location = sum(
            weight * get_median(values) for weight, values in zip(self.location_weights, predictions, strict=True)
        )
        assert isinstance(location, np.ndarray)
        quantiles = location[:, None] + self.calibration.compute_margins(location)
        for weight, values in zip(self.spread_weights, predictions, strict=True):
            if values.ndim == 2:
                quantiles += weight * (values - get_median(values)[:, None])
        means = self.calibration.compute_means(location, self.target_transform)
        return Distribution(quantiles, np.array(self.calibration.levels), self.target_transform, means)


@dataclass(frozen=True)
class Ensemble:
    members: Sequence[Member]
    combination: Combination

    @cached_property
    def columns(self) -> list[str]:
        """The columns that `predict` reads."""
        return list(dict.fromkeys(name for member in self.members for name in member.encoding.columns))

    def predict(self, features: pd.DataFrame, max_threads: int = MAX_THREADS) -> Distribution:
        """Return the distribution of each row of the typed `features`."""

        def predict_chunk(rows: slice) -> Distribution:
            chunk = features.iloc[rows]
            return self.combination.combine([member.predict(chunk) for member in self.members])

        chunks = max((member.encoding.split_rows(len(features)) for member in self.members), key=len)
        if len(chunks) == 1 or max_threads == 1:
            return Distribution.concatenate(list(map(predict_chunk, chunks)))
        with threadpool_limits(1), ThreadPoolExecutor(min(get_cpu_limit(), max_threads)) as executor:
            return Distribution.concatenate(list(executor.map(predict_chunk, chunks)))

    def get_state(self) -> dict[str, Any]:
        """Return the parameters, as JSON values and arrays."""
        combination = self.combination
        return {
            "members": [
                {"encoding": member.encoding.model_dump(mode="json"), "regressor": dump_regressor(member.regressor)}
                for member in self.members
            ],
            "location_weights": list(combination.location_weights),
            "spread_weights": list(combination.spread_weights),
            "calibration": combination.calibration.model_dump(mode="json"),
            "target_transform": combination.target_transform.model_dump(mode="json"),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        members = [
            Member(Encoding.model_validate(member["encoding"]), load_regressor(member["regressor"]))
            for member in state["members"]
        ]
        calibration = Calibration.model_validate(state["calibration"])
        transform = TargetTransform.model_validate(state["target_transform"])
        return cls(members, Combination(state["location_weights"], state["spread_weights"], calibration, transform))


def get_median(predictions: np.ndarray) -> np.ndarray:
    """Return the medians (n,) of a member's predictions, (n,) or (n, levels)."""
    return predictions if predictions.ndim == 1 else predictions[:, MEDIAN_INDEX]
