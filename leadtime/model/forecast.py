"""A distribution of durations, given each order's age: its quantiles, and the probability that the order is late."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leadtime.model.distribution import Distribution


@dataclass(frozen=True, eq=False)
class Forecast:
    """The total durations of n orders.

    Attributes:
        distribution: That of new orders with the same features, if they ever close.
        elapsed: (n,) each running order's age, otherwise NaN.
        stale_fraction: The fraction of new orders that never close.
        whole_durations: Whether durations are integers. The distribution is continuous, so the integer k then stands
            for the interval from k - 0.5 to k + 0.5: an order of age 7 may still take 7.
    """

    distribution: Distribution
    elapsed: np.ndarray
    stale_fraction: float
    whole_durations: bool

    def compute_durations(self, quantiles: Mapping[str, float]) -> dict[str, np.ndarray]:
        """Return `DURATION_COLUMNS` and `quantiles`, given that each order closes. None is below the order's age."""
        distribution = self.distribution
        if not np.isnan(self._lower_bounds).all():
            distribution = distribution.condition(self._lower_bounds)
        durations = distribution.compute_outputs()
        durations |= {name: distribution.compute_quantile(level) for name, level in quantiles.items()}
        return {name: np.fmax(values, self.elapsed) for name, values in durations.items()}

    def compute_late_probability(self, limits: np.ndarray) -> np.ndarray:
        """Return the probability (n,) that each order takes longer than its entry of `limits`; NaN where that is."""
        bounds = np.floor(limits) + 0.5 if self.whole_durations else limits
        probabilities = np.minimum(self._compute_survival(bounds) / self._open_probability, 1)
        return np.select([np.isnan(limits), limits < self.elapsed], [np.nan, 1.0], probabilities)

    def compute_stale_probability(self) -> np.ndarray:
        """Return the probability (n,) that each order never closes."""
        return self.stale_fraction / self._open_probability

    @cached_property
    def _lower_bounds(self) -> np.ndarray:
        """(n,) the value that each duration is known to exceed, or NaN."""
        bounds = np.ceil(self.elapsed) - 0.5 if self.whole_durations else self.elapsed
        return np.where(bounds > 0, bounds, np.nan)

    @cached_property
    def _open_probability(self) -> np.ndarray:
        return np.maximum(self._compute_survival(self._lower_bounds), np.finfo(float).tiny)

    def _compute_survival(self, bounds: np.ndarray) -> np.ndarray:
        """Return the probability (n,) that a new order is still open at `bounds`; 1 where that is negative or NaN."""
        survival = np.where(bounds >= 0, self.distribution.compute_survival(np.nan_to_num(bounds)), 1)
        return self.stale_fraction + (1 - self.stale_fraction) * survival
