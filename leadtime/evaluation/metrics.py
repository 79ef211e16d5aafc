"""Error metrics, for the search and the reports. All are in the target's unit, or are ratios."""

from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from leadtime.dataset.zeros import estimate_offset, find_negligible_durations
from leadtime.model.outputs import DEFAULT_QUANTILES

MAPE_BANDS = ((10, "highly accurate"), (20, "good"), (50, "reasonable"), (np.inf, "inaccurate"))


class MetricLabels(dict[str, str]):
    """A user's fitness is labeled with its MODULE:NAME."""

    def __missing__(self, name: str) -> str:
        return name


METRIC_LABELS = MetricLabels(mape="MAPE", mae="MAE", rmse="RMSE", mse="MSE", log_error="log error")


class Metrics(BaseModel, frozen=True, defer_build=True):
    """The errors of predictions on a set of samples. A metric that is undefined on them is None."""

    mape: float | None
    mae: float | None
    rmse: float | None
    mse: float | None
    log_error: float | None
    r2: float | None
    squared_correlation: float | None
    bias: float | None  # median of prediction ÷ actual
    median_error: float | None
    mape_band: str | None
    mape_left_out: int  # number of samples whose actual value is zero or under 1 % of the median
    rows: int

    def get_value(self, metric: str) -> float | None:
        """Return the numeric metric of this name."""
        value: float | None = getattr(self, metric)
        return value


class DistributionMetrics(Metrics, frozen=True):
    """`Metrics` of the median, with the calibration of the quantiles and the mean."""

    p80_coverage: float
    p90_coverage: float
    total_bias: float | None  # sum of the predicted means ÷ sum of the actual values


def get_builtin_metric(fitness: str) -> str:
    """Return `fitness`, or MAE in place of a user's, which has no sample losses and is not imported for a report."""
    return fitness if fitness in METRIC_LABELS else "mae"


def compute_sample_losses(metric: str, actual: np.ndarray, predicted: np.ndarray, offset: float) -> np.ndarray:
    """Return each sample's term of `metric`, with the shape of `predicted` (..., n).

    MAPE is undefined where `actual` (n,) is zero, so those terms are zero. `offset` is added before logarithms.
    """
    if metric == "log_error":
        offset = offset or estimate_offset(actual)  # The offset is 0 if the training samples had no zero.
        return np.abs(np.log((predicted + offset) / (actual + offset)))
    error = np.abs(predicted - actual)
    if metric == "mape":
        return error * np.divide(100, actual, out=np.zeros(len(actual)), where=actual > 0)
    return error if metric == "mae" else error * error


def reduce_losses(metric: str, losses: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Reduce sample losses (..., n) to the value of `metric` (...). It is NaN if no sample counts."""
    sample_count = np.count_nonzero(actual > 0) if metric == "mape" else len(actual)
    mean = losses.sum(axis=-1) / (sample_count or np.nan)
    return np.sqrt(mean) if metric == "rmse" else mean


def compute_metric(metric: str, actual: np.ndarray, predicted: np.ndarray, offset: float = 0.0) -> float:
    """Return `metric`, a key of `METRIC_LABELS`, for arrays of shape (n,)."""
    return float(reduce_losses(metric, compute_sample_losses(metric, actual, predicted, offset), actual))


def to_optional(value: float) -> float | None:
    """Return `value`, or None if it is not finite: JSON has no NaN."""
    return float(value) if np.isfinite(value) else None


def get_mape_band(mape: float) -> str | None:
    """Return the shipyard paper's label for `mape` (in percent), or None for NaN."""
    return next((band for limit, band in MAPE_BANDS if mape < limit), None)


def compute_metrics(actual: np.ndarray, predicted: np.ndarray, offset: float = 0.0) -> Metrics:
    """Return every metric for arrays of shape (n,).

    `offset` is added before logarithms and ratios. If it is 0 and `actual` has a zero, it is estimated from `actual`.
    """
    offset, is_negligible = offset or estimate_offset(actual), find_negligible_durations(actual)
    values = {metric: compute_metric(metric, actual, predicted, offset) for metric in METRIC_LABELS}
    values["mape"] = compute_metric("mape", actual[~is_negligible], predicted[~is_negligible])
    varies = np.ptp(actual) > 0
    values |= {
        "r2": 1 - values["mse"] / actual.var() if varies else np.nan,
        "squared_correlation": np.corrcoef(actual, predicted)[0, 1] ** 2 if varies and np.ptp(predicted) else np.nan,
        "bias": np.median((predicted + offset) / (actual + offset)),
        "median_error": np.median(np.abs(predicted - actual)),
    }
    return Metrics(
        **{name: to_optional(value) for name, value in values.items()},
        mape_band=get_mape_band(values["mape"]),
        mape_left_out=int(is_negligible.sum()),
        rows=len(actual),
    )


def compute_distribution_metrics(
    actual: np.ndarray, outputs: Mapping[str, np.ndarray], offset: float = 0.0
) -> DistributionMetrics:
    """Return the metrics of `outputs`, which maps `prediction`, `mean` and each default quantile to an array (n,)."""
    values = compute_metrics(actual, np.asarray(outputs["prediction"]), offset).model_dump()
    values |= {f"{name}_coverage": float(np.mean(actual <= outputs[name])) for name in DEFAULT_QUANTILES}
    return DistributionMetrics(**values, total_bias=outputs["mean"].sum() / actual.sum() if actual.any() else None)
