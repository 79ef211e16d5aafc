"""The durations that an export could have shown for each sample, as the optional columns of `detect_drift`."""

import numpy as np
import pandas as pd

from leadtime.dataset.dataset import Dataset
from leadtime.dataset.description import select_samples
from leadtime.dataset.schema import Schema
from leadtime.evaluation.recognition import compute_observable_durations
from leadtime.model.model import Model

_MIN_PREDICTION = 1e-9
_STALE_QUANTILE = 0.99
_MAX_STALE_FRACTION = 0.01
# An export lists its open orders if it has this fraction of the number that the hold-out's errors predict.
_MIN_LISTED_FRACTION = 0.5


def select_holdout(rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Return the hold-out samples of a run's `rows`. Each had to finish before the training table was exported."""
    holdout = select_samples(rows, "test").rename(columns={"predicted": "prediction"})
    return holdout.assign(upper=np.maximum(holdout.get("age", np.inf), holdout["actual"]) + _get_half_step(schema))


def add_windows(samples: pd.DataFrame, dataset: Dataset, holdout: pd.DataFrame, model: Model) -> pd.DataFrame:
    """Return the `samples` that can be tested, with `actual`, `lower` and either `upper` or `limit`.

    Open samples count as censored if they can be trusted. Otherwise they are dropped, and the finished ones count as
    truncated, which is valid for any export but finds a recent slowdown later.

    Args:
        samples: The predictions for each sample of `dataset`.
        dataset: The new samples.
        holdout: The result of `select_holdout`.
        model: The run's model.
    """
    (lower, upper), half_step = compute_observable_durations(dataset), _get_half_step(dataset.schema)
    # A duration column need not agree exactly with the end that is computed from it.
    lower, upper = np.fmin(lower, dataset.target), np.where(dataset.censored, upper, np.fmax(upper, dataset.target))
    samples = samples.assign(actual=np.where(dataset.censored, np.inf, dataset.target), lower=lower - half_step)
    # Only a blank end date says that an order is still running at the export's date.
    has_open_samples = dataset.schema.end and not dataset.schema.case and dataset.censored.any()
    # A run of format 1 cannot show that its table had no stale orders.
    if has_open_samples and "age" in holdout and not model.stale_fraction:
        relative_ages = (upper + half_step) / samples["prediction"].clip(_MIN_PREDICTION).to_numpy()
        if _are_open_samples_plausible(dataset.censored, relative_ages, holdout):
            return samples.assign(limit=upper + half_step)
    return samples.assign(upper=upper + half_step)[~dataset.censored]


def _are_open_samples_plausible(is_open: np.ndarray, relative_ages: np.ndarray, holdout: pd.DataFrame) -> bool:
    """Return False if most open samples are missing, or many are stale. `relative_ages` are ages ÷ predictions."""
    ratios = np.sort(holdout["actual"] / holdout["prediction"].clip(_MIN_PREDICTION))
    expected_count = (1 - np.searchsorted(ratios, relative_ages, "right") / len(ratios)).sum()
    is_old = relative_ages > 2 * np.quantile(ratios, _STALE_QUANTILE)
    has_stale_samples = (is_open & is_old).sum() > _MAX_STALE_FRACTION * is_old.sum()
    return bool(is_open.sum() >= _MIN_LISTED_FRACTION * expected_count and not has_stale_samples)


def _get_half_step(schema: Schema) -> float:
    """Return the continuity correction: an order of 7 whole days stands for 6.5 to 7.5."""
    calendar = schema.calendar
    if calendar is None or not (calendar.whole_days or calendar.unit == "workdays"):
        return 0.0
    return {"hours": 12.0, "minutes": 720.0}.get(calendar.unit, 0.5)
