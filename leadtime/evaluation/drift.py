"""Tests whether predictions are worse on new samples than on the hold-out, by more than sampling error explains."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leadtime.evaluation.sampling_error import get_group_codes
from leadtime.evaluation.selection import (
    DiscreteDistribution,
    Kernel,
    Residuals,
    compare_residuals,
    estimate_distribution,
)
from leadtime.model.outputs import DEFAULT_QUANTILES

DRIFTED, IMPROVED, CLOSER, STEADY = "drifted", "improved", "closer to ideal", "steady"
TOO_FEW, NOT_JUDGED = "too few jobs to tell", "not judged"
# Effective sample sizes. Below the first nothing is tested; below the second, a negative result is inconclusive.
MIN_SAMPLES_FOR_TEST, MIN_SAMPLES_FOR_STEADY = 10, 30
# The saved model is refitted, so its bias and coverage may lie anywhere between the hold-out's and the ideal. A drifted
# value must therefore also be this many standard errors from the ideal.
_MIN_STANDARD_ERRORS = 2.5


class Measure(NamedTuple):
    """A statistic of the residuals ln(actual ÷ `column`). The mean of `kernel` has the sign of its change."""

    column: str
    aggregate: Callable[[DiscreteDistribution], float]
    kernel: Kernel
    ideal: float
    # Maps the hold-out's residuals to the standard error of `aggregate` for one sample.
    estimate_deviation: Callable[[np.ndarray], float]
    significance_level: float
    # Thousands of samples make any change significant, so it must also reach these effect sizes.
    min_change: float
    min_relative_change: float = 0.0


def _compute_log_error(distribution: DiscreteDistribution) -> float:
    return float(np.abs(distribution.values) @ distribution.probabilities)


def _compute_bias(distribution: DiscreteDistribution) -> float:
    middle = np.searchsorted(distribution.probabilities.cumsum(), [0.5 - 1e-9, 0.5 + 1e-9])
    return float(np.exp(-distribution.values[middle]).mean())


def _compute_coverage(distribution: DiscreteDistribution) -> float:
    return float(distribution.probabilities[distribution.values <= 0].sum())


def _compare_errors(new: np.ndarray, reference: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(np.abs(new), limits.clip(0)) - np.minimum(np.abs(reference), limits.clip(0)))


def _compare_ranks(new: np.ndarray, reference: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return np.asarray(np.sign(np.minimum(reference, limits) - np.minimum(new, limits)))


def _compare_coverage(new: np.ndarray, reference: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return np.asarray(((new <= 0) * 1.0 - (reference <= 0)) * (limits >= 0))


def _estimate_median_deviation(residuals: np.ndarray) -> float:
    return float(np.pi / 2 * np.abs(residuals - np.median(residuals)).mean())  # exact for a normal distribution


def _define_coverage(column: str, level: float) -> Measure:
    deviation = np.sqrt(level * (1 - level))
    return Measure(column, _compute_coverage, _compare_coverage, level, lambda _: deviation, 0.005, 0.05)


MEASURES = {
    "log_error": Measure("prediction", _compute_log_error, _compare_errors, 0, lambda _: 0, 0.005, 0.001, 0.1),
    "bias": Measure("prediction", _compute_bias, _compare_ranks, 1, _estimate_median_deviation, 0.05, 0.05),
    **{f"{name}_coverage": _define_coverage(name, level) for name, level in DEFAULT_QUANTILES.items()},
}


def detect_drift(holdout: pd.DataFrame, new: pd.DataFrame, offset: float) -> pd.DataFrame:
    """Return `hold_out`, `new`, `p_value` and `status` for each of `MEASURES`.

    Both frames have the columns `actual`, `prediction` and the default quantiles. These are optional: `group`;
    `lower` and `upper`, between which `actual` had to lie for the sample to be listed; and in `new` only `limit`,
    above which `actual` is censored, and given as inf. The column `new` is corrected for that selection.
    """
    durations = np.concatenate([frame[["actual", "prediction"]].to_numpy().ravel() for frame in (holdout, new)])
    # The offset is 0 if the training table had no zero, but a later table may have one.
    floor = (durations + offset)[durations + offset > 0].min() / 2
    rows = {
        name: _test_measure(measure, *(_compute_residuals(frame, measure, offset, floor) for frame in (holdout, new)))
        for name, measure in MEASURES.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def _compute_residuals(samples: pd.DataFrame, measure: Measure, offset: float, floor: float) -> Residuals:
    def read_logarithms(name: str, default: float = np.inf) -> np.ndarray:
        durations = samples[name].to_numpy(float) if name in samples else np.full(len(samples), default)
        return np.asarray(np.log(np.maximum(durations + offset, floor)))

    center = read_logarithms(measure.column)
    values, lower = read_logarithms("actual"), read_logarithms("lower", -np.inf)
    lower = np.where(lower > np.log(floor), lower, -np.inf)
    arrays = (values, lower, read_logarithms("upper"), read_logarithms("limit"))
    values, lower, upper, limits = (array - center for array in arrays)
    return Residuals(values, lower, upper, limits, get_group_codes(samples))


def _test_measure(measure: Measure, reference: Residuals, new: Residuals) -> dict[str, Any]:
    uniform = np.full(len(reference), 1 / len(reference))
    old_value = measure.aggregate(DiscreteDistribution(np.sort(reference.values), uniform))
    new_value = measure.aggregate(estimate_distribution(new, reference.values))
    difference, p_value, reference_size, new_size = compare_residuals(reference, new, measure.kernel)
    effective_size = min(reference_size, new_size)
    if effective_size < MIN_SAMPLES_FOR_TEST:
        p_value = np.nan
    min_change = max(measure.min_change, measure.min_relative_change * old_value)
    old_error, new_error = old_value - measure.ideal, new_value - measure.ideal
    status = STEADY if effective_size >= MIN_SAMPLES_FOR_STEADY else TOO_FEW
    if p_value < measure.significance_level and np.sign(difference) * (new_value - old_value) >= min_change:
        is_closer = abs(new_error) < abs(old_error)
        standard_error = measure.estimate_deviation(reference.values) / np.sqrt(new_size)
        is_off_ideal = abs(new_error) >= np.hypot(min_change, _MIN_STANDARD_ERRORS * standard_error)
        if is_off_ideal and (not is_closer or new_error * old_error < 0):
            status = DRIFTED
        elif is_closer:
            # Coverage that falls from 91 % to 80 % is better calibrated, but a planner would not call it improved.
            status = CLOSER if measure.ideal else IMPROVED
    return {"hold_out": old_value, "new": new_value, "p_value": p_value, "status": status}
