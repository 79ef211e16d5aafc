"""Recognizes open orders that will never close, such as cancelled ones that nobody has marked."""

import numpy as np
import pandas as pd

from leadtime.dataset.survival import estimate_survival

# An order is old at this multiple of the 99th percentile of the finished ones. Enough must be old to judge by.
_OLD_AGE_FACTOR, _MIN_OLD_FRACTION = 1.25, 0.2
_TAIL_UNCERTAINTY = 50  # Few finished orders understate that percentile, so this ÷ their number is added to the factor.
_MIN_STALE_COUNT = 3
_MAX_FOREST_SAMPLES, _MAX_SPLIT_FEATURES = 5000, 30


def estimate_stale_probabilities(
    features: pd.DataFrame, durations: np.ndarray, observed: np.ndarray, ages: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the fraction of all orders that never close, and the probability (n,) that each sample is one of them.

    That fraction is the share of old orders that are still open. A younger open order is as likely to be stale as it
    is unusual for orders like it to take so long.
    """
    finished = durations[observed]
    is_old = ages > (_OLD_AGE_FACTOR + _TAIL_UNCERTAINTY / len(finished)) * np.quantile(finished, 0.99)
    if is_old.mean() < _MIN_OLD_FRACTION or (is_old & ~observed).sum() < _MIN_STALE_COUNT:
        return 0.0, np.zeros(len(durations))
    fraction = float((~observed[is_old]).mean())
    y = np.log(durations + (0.05 * finished.mean() or 1))
    _, survival, indices = estimate_survival(y - _predict_out_of_bag(features, y, observed), observed)
    return fraction, ~observed * np.where(is_old, 1, (fraction / survival[indices].clip(1e-9)).clip(max=1))


def _predict_out_of_bag(features: pd.DataFrame, y: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return the expected `y` of each sample, by a small forest on the finished ones."""
    from sklearn.ensemble import RandomForestRegressor

    numbers = features.select_dtypes(float).rank()
    codes = (column.cat.codes for _, column in features.select_dtypes("category").items())
    X = np.column_stack([np.zeros(len(y)), numbers, *codes])
    fitted = np.flatnonzero(observed)[:: observed.sum() // _MAX_FOREST_SAMPLES + 1]
    max_features = min(X.shape[1], _MAX_SPLIT_FEATURES)
    forest = RandomForestRegressor(
        24, min_samples_leaf=5, max_features=max_features, max_samples=0.5, oob_score=True, random_state=0
    )
    predictions = forest.fit(X[fitted], y[fitted]).predict(X)
    predictions[fitted] = forest.oob_prediction_
    return predictions
