"""The interface of a fitted regressor."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from leadtime.model.hazard_trees import HazardTrees
from leadtime.model.linear import LinearRegressor
from leadtime.svr.kernels import KernelRegressor


class Regressor(Protocol):
    """A fitted function of encoded features that is plain data."""

    kind: ClassVar[str]
    predicts_quantiles: ClassVar[bool]

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Map encoded features (n, p) to the transformed scale: medians (n,), or quantiles (n, len(LEVELS))."""

    def get_state(self) -> dict[str, Any]:
        """Return the parameters, as JSON values and arrays."""

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self: ...


REGRESSORS: dict[str, type[Regressor]] = {kind.kind: kind for kind in (KernelRegressor, HazardTrees, LinearRegressor)}


def dump_regressor(regressor: Regressor) -> dict[str, Any]:
    return {"kind": regressor.kind, **regressor.get_state()}


def load_regressor(state: Mapping[str, Any]) -> Regressor:
    return REGRESSORS[state["kind"]].from_state({key: value for key, value in state.items() if key != "kind"})
