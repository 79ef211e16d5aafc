"""Detection of placeholders that are valid dates or numbers, by their distance from the table's other values.

A heavy tail has no repeated value beyond a wide gap, and a cap has other values just below it, so both are kept.
"""

from datetime import date

import numpy as np
import pandas as pd

_MIN_REPEATS = 3
_MIN_GAP = np.timedelta64(180, "D")
_MIN_ERROR = 5 * 365 * 86_400  # seconds
_MAX_DATES_IN_CLUSTER = 2
_MIN_OTHER_VALUES = 10
# The largest values of decimal and binary fields. The decimal ones may also end in .9 or .99.
_FIELD_LIMITS = np.array([*(10.0 ** np.arange(2, 16) - 1), 2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1])


def find_placeholder_dates(timestamps: pd.Series, starts: pd.Series, ends: pd.Series) -> tuple[date, ...]:
    """Return the isolated dates in `timestamps` (`starts` or `ends`) that give implausible durations."""
    days = timestamps.to_numpy().astype("datetime64[D]")
    distinct_days, counts = np.unique(days[~np.isnat(days)], return_counts=True)
    clusters = np.cumsum(np.diff(distinct_days, prepend=distinct_days[:1]) > _MIN_GAP)
    is_isolated = np.bincount(clusters)[clusters] <= _MAX_DATES_IN_CLUSTER
    if not is_isolated.any():
        return ()
    elapsed = (ends - starts).dt.total_seconds()
    others = elapsed[~np.isin(days, distinct_days[is_isolated]) & (elapsed >= 0)]
    if len(others) < _MIN_OTHER_VALUES:
        return ()
    candidates, is_repeated = distinct_days[is_isolated], counts[is_isolated] >= _MIN_REPEATS
    medians, slow = np.array([elapsed[days == day].median() for day in candidates]), others.quantile(0.99)
    # A rare start with a mistyped year needs stronger evidence. Such an end is after the table's date anyway.
    is_mistyped = (medians > max(50 * slow, _MIN_ERROR)) & (timestamps is starts)
    is_implausible = np.where(is_repeated, (medians < 0) | (medians > 2 * slow), is_mistyped)
    return tuple(candidates[is_implausible].tolist())


def infer_min_placeholder(target: np.ndarray) -> float | None:
    """Return the value from which `find_placeholder_targets` takes the limits of fields, such as 9999, as placeholders.

    That is the smallest such limit above 3 times all other values, or above 1.5 times if it is often repeated. Any
    other value must be repeated and above 50 times the rest.
    """
    values, counts = np.unique(target[target > 0], return_counts=True)
    is_limit = _is_field_limit(values)
    if len(others := values[~is_limit]) < _MIN_OTHER_VALUES // 2:
        return None
    if counts[~is_limit][-1] >= _MIN_REPEATS and others[-1] > 50 * others[-2]:
        return float(others[-1])
    # Even in a Pareto tail with index 1, the chance that k capped values follow a gap of ratio r is only r^-k.
    log_ratios = np.log(values) - np.log(others[-1])
    is_repeated = is_limit & (log_ratios > np.log(1.5)) & (counts * log_ratios > np.log(100))
    candidates = [*values[is_repeated], *(limit for limit in _FIELD_LIMITS[1:] if limit > 3 * others[-1])]
    return float(min(candidates)) if candidates else None


def find_placeholder_targets(target: np.ndarray, min_placeholder: float | None) -> np.ndarray:
    """Return the mask of the values that equal `min_placeholder`, or exceed it and are the limit of a field."""
    if min_placeholder is None:
        return np.zeros(len(target), bool)
    return np.asarray((target == min_placeholder) | ((target > min_placeholder) & _is_field_limit(target)))


def _is_field_limit(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.isin(np.floor(values), _FIELD_LIMITS) & ((values % 1 == 0) | (values % 1 > 0.89)))
