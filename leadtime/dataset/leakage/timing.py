"""Tests for values that record when a case ended: later dates, and numbers or labels issued at completion."""

import numpy as np

from leadtime.dataset.leakage.samples import TrainingOutcomes, Variable, convert_to_days
from leadtime.tables.dates import convert_numbers_to_dates

_MIN_SEQUENCE_SAMPLES = 20


def is_after_start(variable: Variable, start: Variable) -> bool:
    """Return whether over 5 % of the dates in `variable`, which may be stored as numbers, are after `start`."""
    dates = _convert_to_dates(variable, start) if variable.kind == "number" else variable
    if dates is None or dates.kind != "date" or not (known := dates.known & start.known).any():
        return False
    values, starts = dates.values[known], start.values[known]
    # A start without a time of day could have been at any hour.
    return bool(np.mean((values if (starts % 1).any() else np.floor(values)) > starts) > 0.05)


def follows_end(variable: Variable, outcomes: TrainingOutcomes) -> bool:
    """Return whether `variable` changes much less between consecutive ends than between consecutive starts.

    Where all cases start at about one time, ends are in the order of durations, which a legitimate predictor follows.
    """
    start, end = outcomes.start, outcomes.end
    if start is None or end is None or variable.kind == "date" or variable.known.sum() < _MIN_SEQUENCE_SAMPLES:
        return False
    others = (start, outcomes.target)
    if is_contiguous(variable, end):
        run_count = _count_runs(variable, end)
        if min(_count_runs(variable, other) for other in others) > max(1.5 * run_count, run_count + 6):
            return True
    if variable.kind != "number" or variable.level_count < _MIN_SEQUENCE_SAMPLES:
        return False
    sample_count, roughness = variable.known.sum(), _compute_roughness(variable, end)
    margin = max(0.3, 4 / np.sqrt(sample_count))
    return bool(
        roughness < np.log(sample_count / 10)
        and all(roughness + margin < _compute_roughness(variable, other) for other in others)
    )


def is_contiguous(variable: Variable, times: Variable) -> bool:
    """Return whether each level occurs in about one period of `times`, or one a year as a month's name does."""
    known = variable.known & times.known
    if not known.any():
        return False
    period_count = np.ptp(times.values[known]) // 365 + 2 if times.kind == "date" and variable.level_count < 54 else 1.2
    return _count_runs(variable, times) <= min(period_count * variable.level_count, known.sum() / 1.5)


def _convert_to_dates(variable: Variable, start: Variable) -> Variable | None:
    """Return numbers such as 46023 or 20260101 as dates, if they stay near `start` and rise with it."""
    if not variable.mode >= 0 or not (variable.values > 20_000).any():
        return None
    if variable.compute_rank_correlation(start) < 0.5:
        return None
    dates = Variable(convert_to_days(convert_numbers_to_dates(variable.values).to_numpy()), "date")
    known = (variable.values > 0) & start.known
    is_near = np.abs(dates.values - start.values)[known] < 365
    return dates if known.any() and is_near.mean() > 0.9 else None


def _count_runs(variable: Variable, keys: Variable) -> int:
    """Return the number of runs of equal values in the order of `keys`, with ties ordered by value."""
    known = variable.known & keys.known
    level_count = max(variable.level_count, 1)
    codes = np.sort(keys.codes[known] * level_count + variable.codes[known]) % level_count
    return int(np.count_nonzero(np.diff(codes))) + 1


def _compute_roughness(variable: Variable, keys: Variable) -> float:
    """Return the mean logarithm of the changes in rank, in the order of `keys`. A counter's resets hardly affect it."""
    changes = np.abs(np.diff(variable.ranks[keys.sort_indices[variable.known[keys.sort_indices]]]))
    return float(np.log(changes[changes > 0]).mean()) if changes.any() else np.inf
