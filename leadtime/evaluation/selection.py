"""Samples that an export selected by their duration: their distribution, and a two-sample test that allows for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from leadtime.evaluation.sampling_error import compute_design_effect

_MAX_EM_ITERATIONS, _EM_TOLERANCE = 50, 1e-3
# A sample with a narrower window says almost nothing of the distribution, and slows the EM algorithm.
_MIN_WINDOW_PROBABILITY = 0.1
_MAX_COMPARED_SAMPLES = 2_000  # of each set: memory grows with the product

# Maps residuals (n, 1) and (1, m), and the censoring limits (n, 1), to differences (n, m). It is antisymmetric in the
# residuals, and does not depend on how far one exceeds the limit.
type Kernel = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Residuals:
    """Residuals (n,) of which each was listed only because it lies in its window, from `lower` to `upper`.

    A value is inf if it is censored: known only to exceed its `limit`. `groups` are codes of correlated samples.
    """

    values: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    limits: np.ndarray
    groups: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def take(self, indices: np.ndarray) -> Self:
        return type(self)(*(array[indices] for array in vars(self).values()))


class DiscreteDistribution(NamedTuple):
    values: np.ndarray  # ascending
    probabilities: np.ndarray

    def compute_cdf(self, values: np.ndarray) -> np.ndarray:
        return np.append(0, self.probabilities.cumsum())[np.searchsorted(self.values, values, "right")]


class Comparison(NamedTuple):
    difference: float  # the kernel's mean: new minus reference
    p_value: float  # two-sided
    # In independent and unselected samples.
    reference_size: float
    new_size: float


def estimate_distribution(residuals: Residuals, reference: np.ndarray) -> DiscreteDistribution:
    """Return Turnbull's (1976) estimate of the distribution before selection. `reference` fills in what is hidden."""
    sorted_reference = np.sort(reference)
    window_counts = np.diff(np.searchsorted(sorted_reference, [residuals.lower, residuals.upper]), axis=0)[0]
    is_informative = window_counts >= _MIN_WINDOW_PROBABILITY * len(reference)
    residuals = residuals.take(is_informative) if is_informative.any() else residuals
    is_censored = np.isinf(residuals.values)
    values = np.unique([*residuals.values[~is_censored], *reference])
    counts = np.bincount(np.searchsorted(values, residuals.values[~is_censored]), minlength=len(values))
    windows = np.searchsorted(values, residuals.lower), np.searchsorted(values, residuals.upper, "right")
    tail_starts = np.searchsorted(values, residuals.limits[is_censored], "right").clip(max=len(values) - 1)
    tails = tail_starts, np.full(len(tail_starts), len(values))
    probabilities = counts + np.bincount(np.searchsorted(values, reference), minlength=len(values))
    probabilities = probabilities / probabilities.sum()
    for _ in range(_MAX_EM_ITERATIONS):
        inside, total = _sum_inverse_probabilities(probabilities, *windows)
        unlisted, censored = (total - inside).clip(0), _sum_inverse_probabilities(probabilities, *tails)[0]
        expected_counts = counts + probabilities * (unlisted + censored)
        previous, probabilities = probabilities, expected_counts / expected_counts.sum()
        if np.abs(probabilities - previous).sum() < _EM_TOLERANCE:
            break
    return DiscreteDistribution(values, probabilities)


def compare_residuals(reference: Residuals, new: Residuals, kernel: Kernel) -> Comparison:
    """Test whether both sets have one distribution before selection. `reference` has no censored value.

    A pair is compared only if each value lies in the other's window, and only up to the censoring limit. Its two
    values are then exchangeable, so the kernel's mean is 0 under any selection (Efron and Petrosian, 1999).
    """
    rng = np.random.default_rng(0)
    reference, new = (
        each.take(rng.permutation(len(each))[:_MAX_COMPARED_SAMPLES]) if len(each) > _MAX_COMPARED_SAMPLES else each
        for each in (reference, new)
    )
    weights = _weigh_pairs(reference, new)
    new_size = weights[np.isfinite(new.values)].sum() / len(reference)
    if min(new_size, len(reference)) < 2:
        return Comparison(0.0, np.nan, len(reference), new_size)
    differences = kernel(new.values[:, None], reference.values[None, :], new.limits[:, None])
    mean = float(np.average(differences, weights=weights))
    # Hájek's projection: each sample's total of the centered differences.
    totals = [(weights * (differences - mean)).sum(axis=axis) for axis in (1, 0)]
    squared_weights = np.array([np.square(weights.sum(axis=axis)).sum() for axis in (1, 0)])
    variances = np.array([each @ each for each in totals])
    # A small set can have no variance by chance, so the pooled variance is a lower bound.
    pooled = np.average(variances / squared_weights, weights=[len(new), len(reference)]) * squared_weights.sum()
    design_effect = max(map(compute_design_effect, totals, (new.groups, reference.groups), strict=True))
    standard_error = np.sqrt(max(variances.sum(), pooled) * design_effect) / weights.sum()
    sizes = len(reference) / design_effect, new_size / design_effect
    p_value = 2 * stats.t.sf(abs(mean) / max(standard_error, 1e-12), max(min(sizes) - 1, 1))
    return Comparison(mean, float(p_value), *sizes)


def _weigh_pairs(reference: Residuals, new: Residuals) -> np.ndarray:
    """Return the probability (new, reference) that each value of a pair lies in the other's window."""
    values = new.values[:, None]
    weights = ((reference.lower <= values) & (values <= reference.upper)).astype(float)
    if (is_censored := np.isinf(new.values)).any():
        distribution = estimate_distribution(reference, reference.values)
        below = distribution.compute_cdf(new.limits[is_censored])[:, None]
        inside = distribution.compute_cdf(reference.upper) - below
        is_beyond = new.limits[is_censored, None] >= reference.upper
        weights[is_censored] = np.where(is_beyond, 0, (inside + 1e-9) / (1 - below + 1e-9))
    return np.asarray(weights * ((new.lower[:, None] <= reference.values) & (reference.values <= new.upper[:, None])))


def _sum_inverse_probabilities(
    probabilities: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, float]:
    """Sum 1 / P(range) over the index ranges: for each index over those that contain it, and over all."""
    cumulative, size = np.append(0, probabilities.cumsum()), len(probabilities) + 1
    inverses = 1 / np.maximum(cumulative[stops] - cumulative[starts], 1e-6)
    steps = np.bincount(starts, inverses, size) - np.bincount(stops, inverses, size)
    return steps.cumsum()[:-1], float(inverses.sum())
