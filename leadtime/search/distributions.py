"""The `param_distributions` of scikit-learn's randomized search as a parameter space."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leadtime.errors import InputError

# The fraction that is cut from an unbounded tail, and from a bounded one, whose end is often an invalid value.
UNBOUNDED_TAIL, BOUNDED_TAIL = 1e-3, 1e-9
# A distribution without a quantile function is represented by this many sorted samples.
SAMPLE_COUNT = 1000


class _Choices:
    """A list of values, each encoded as its index."""

    def __init__(self, values: Sequence[Any] | np.ndarray) -> None:
        self._values = values

    def encode(self, fractions: np.ndarray) -> np.ndarray:
        return np.minimum(np.floor(fractions * len(self._values)), len(self._values) - 1)

    def decode(self, code: float) -> Any:
        return self._values[int(code)]


class _Quantiles:
    """A SciPy distribution, searched through its quantile function."""

    def __init__(self, distribution: Any) -> None:
        self._quantile = getattr(distribution, "ppf", None) or distribution.icdf
        self._tails = np.where(np.isfinite(self._quantile(np.array([0.0, 1.0]))), BOUNDED_TAIL, UNBOUNDED_TAIL)
        self._is_discrete = hasattr(distribution, "pmf") and distribution.pmf(self._quantile(0.5)) > 0

    def encode(self, fractions: np.ndarray) -> np.ndarray:
        return np.asarray(self._quantile(np.clip(fractions, self._tails[0], 1 - self._tails[1])), float)

    def decode(self, code: float) -> float:
        return int(code) if self._is_discrete and code.is_integer() else code


class DistributionSpace:
    """Implements `ParameterSpace` for a mapping of names to lists or distributions, or a list of such mappings.

    The first parameter is the index of the mapping. The parameters of the other mappings are 0.

    Raises:
        InputError: If a value is neither a distribution nor a non-empty list.
    """

    def __init__(self, param_distributions: Any, seed: int) -> None:
        branches = [param_distributions] if isinstance(param_distributions, Mapping) else param_distributions
        if not (isinstance(branches, Sequence) and branches and all(isinstance(each, Mapping) for each in branches)):
            raise InputError(f"`param_distributions` must be a dict or a list of dicts, got {param_distributions!r}.")
        self._branch_choices, self._has_branches = _Choices(branches), len(branches) > 1
        self._axes = [
            (index, name, _create_axis(name, branch[name], seed))
            for index, branch in enumerate(branches)
            for name in sorted(branch)
        ]
        self.names = ("branch", *(f"{index}:{name}" for index, name, _ in self._axes))
        self.dimension_count = max(len(self._axes) + self._has_branches, 1)

    def to_parameters(self, points: np.ndarray) -> np.ndarray:
        branch = self._branch_choices.encode(points[:, -1])
        columns = (
            np.where(branch == index, axis.encode(points[:, k]), 0) for k, (index, _, axis) in enumerate(self._axes)
        )
        return np.column_stack([branch, *columns])

    def to_dict(self, parameters: np.ndarray) -> dict[str, Any]:
        branch, *codes = parameters.tolist()
        return {
            name: axis.decode(code)
            for (index, name, axis), code in zip(self._axes, codes, strict=True)
            if index == branch
        }


def _create_axis(name: str, values: Any, seed: int) -> _Choices | _Quantiles:
    if hasattr(values, "ppf") or hasattr(values, "icdf"):
        if np.isnan((axis := _Quantiles(values)).encode(np.array([0.5]))).any():
            raise InputError(f"The distribution of {name!r} has invalid arguments: its median is NaN.")
        return axis
    if hasattr(values, "rvs"):
        random_state = np.random.RandomState(seed)
        samples = [values.rvs(random_state=random_state) for _ in range(SAMPLE_COUNT)]
        return _Choices(sorted(samples) if all(map(np.isscalar, samples)) else samples)
    if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray) or not len(values):
        raise InputError(f"The parameter {name!r} needs a SciPy distribution or a non-empty list, got {values!r}.")
    return _Choices(values)
