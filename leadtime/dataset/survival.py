"""Nonparametric estimators for censored and truncated durations."""

import numpy as np

_TRUNCATION_ITERATIONS = 50
# A sample stands for at most the inverse of these, which bounds the variance of the correction.
_MIN_WINDOW_PROBABILITY, _MIN_RELATIVE_INCLUSION = 0.05, 0.1


def estimate_survival(
    values: np.ndarray, observed: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the Kaplan–Meier estimate from `values` (n,), which are lower bounds where `observed` is false.

    Returns:
        The distinct values (k,), the probability of exceeding each (k,), and each sample's index into both (n,).
    """
    weights = np.ones(len(values)) if weights is None else weights
    distinct, indices = np.unique(values, return_inverse=True)
    at_risk = np.bincount(indices, weights)[::-1].cumsum()[::-1]
    return distinct, np.cumprod(1 - np.bincount(indices, weights * observed) / at_risk.clip(1e-12)), indices


def estimate_quantiles(values: np.ndarray, observed: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the Kaplan–Meier quantiles at `levels`; the largest value where censoring hides one."""
    distinct, survival, _ = estimate_survival(values, observed, weights)
    # Weibull's plotting positions, k / (n + 1), cover a new sample at the stated rate.
    return np.interp(levels, (1 - survival) * len(values) / (len(values) + 1), distinct)


def impute_censored(values: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return `values` with each censored one replaced by the Kaplan–Meier mean of those that exceed it."""
    distinct, survival, indices = estimate_survival(values, observed)
    area_above = np.append((survival[:-1] * np.diff(distinct))[::-1].cumsum()[::-1], 0)
    return np.where(observed, values, values + area_above[indices] / survival[indices].clip(1e-9))


class Truncation:
    """Samples that were listed only because their duration fell inside a window of their own.

    Efron and Petrosian's (1999) estimator alternates between the distribution of durations and that of windows.

    Args:
        durations: (n,).
        lower, upper: (n,) the bounds of each sample's window, which contains its duration.
    """

    def __init__(self, durations: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        self._order = np.argsort(durations, kind="stable")
        self._first = np.searchsorted(durations[self._order], lower - 1e-9)
        self._stop = np.searchsorted(durations[self._order], upper + 1e-9)
        self.window_probabilities = np.ones(len(durations))  # that a duration falls inside each window
        for _ in range(_TRUNCATION_ITERATIONS):
            cdf = np.append(0, self.compute_corrections(np.ones(len(durations)))[self._order].cumsum())
            previous = self.window_probabilities
            self.window_probabilities = ((cdf[self._stop] - cdf[self._first]) / cdf[-1]).clip(_MIN_WINDOW_PROBABILITY)
            if np.abs(self.window_probabilities - previous).max() < 1e-3:
                break

    def compute_corrections(self, weights: np.ndarray) -> np.ndarray:
        """Return the factors (n,) that undo the selection among samples with these `weights` (n,)."""
        window_weights, size = weights / self.window_probabilities, len(weights) + 1
        inclusion = np.empty(len(weights))
        changes = np.bincount(self._first, window_weights, size) - np.bincount(self._stop, window_weights, size)
        inclusion[self._order] = changes.cumsum()[:-1]
        return 1 / (inclusion / inclusion.max()).clip(_MIN_RELATIVE_INCLUSION)
