"""Durations at or near zero, for which logarithms and percentage errors are undefined or arbitrarily large."""

import numpy as np

_NEGLIGIBLE_FRACTION = 0.01


def estimate_offset(durations: np.ndarray) -> float:
    """Return the value to add to `durations` before a logarithm or ratio: 0 unless one of them is 0.

    It is the smallest step between values, or 1 % of the median if that step would make every zero an outlier.
    """
    if durations.all():
        return 0.0
    steps = np.diff(np.unique(durations.round(9)))
    if not len(steps):
        return 1.0
    step, median = steps.min(), np.median(durations[durations > 0])
    return float(f"{step:.6g}") if step >= median / 1000 else float(f"{median / 100:.1g}")


def find_negligible_durations(durations: np.ndarray) -> np.ndarray:
    """Return the mask of the `durations` that are zero, or under 1 % of the median of the positive ones."""
    positive = durations[durations > 0]
    return np.asarray(durations < _NEGLIGIBLE_FRACTION * np.median(positive) if len(positive) else durations <= 0)
