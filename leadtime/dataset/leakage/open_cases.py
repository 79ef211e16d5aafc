"""Tests that compare a column's values in open cases with those in similar finished cases."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from leadtime.dataset.leakage.samples import Variable
from leadtime.dataset.leakage.timing import is_contiguous

MIN_OPEN_CASES = 3
_MIN_ACTIVE_CASES = 10
_NEIGHBOR_COUNT = 20
_MAX_STATUS_LEVELS = 12
_RARE_FRACTION = 0.05
# The fraction of the open cases, beyond those expected, that must have a placeholder, or a status of their own.
_MIN_PLACEHOLDER_EXCESS, _MIN_STATUS_EXCESS = 0.6, 0.95


@dataclass(frozen=True, eq=False)
class OpenCaseComparison:
    """Open cases are more recent and slower than finished ones. A difference that either explains is no leakage.

    Attributes:
        target: (n,) the durations of the finished cases.
        times: (n,) their starts, or their row indices if the table has no starts.
        open_times: (m,) the same for the open cases.
        ages: (m,) how long the open cases have run, in the target's unit; NaN if unknown.
        significance: The p-value below which a difference is not chance.
    """

    target: Variable
    times: Variable
    open_times: np.ndarray
    ages: np.ndarray
    significance: float

    def has_placeholders(self, variable: Variable, open_values: np.ndarray) -> bool:
        """Return whether open cases have a placeholder, such as zero or a status of their own, too often for chance."""
        if len(self.ages) < MIN_OPEN_CASES:
            return False
        values = np.concatenate([variable.values, open_values])
        for mask, min_excess, min_rate in self._list_placeholders(variable, values, open_values[self._is_compared]):
            is_finished_match, is_open_match = np.split(mask, [len(variable.values)])
            match_count, count = int(is_open_match[self._is_compared].sum()), int(self._is_compared.sum())
            if match_count < min_excess * count:
                continue
            rate = max(self._estimate_match_rate(is_finished_match), min_rate)
            is_large = match_count / count - rate >= min_excess * (1 - rate) > 0
            if is_large and _bound_binomial_tail(match_count, count, rate) < self.significance:
                return True
        return False

    def grows_with_age(self, variable: Variable, open_values: np.ndarray) -> bool:
        """Return whether `variable` accumulates, as time spent does.

        An estimate is as large in an open case as in the finished cases that outlasted its age. A running total is not.
        """
        is_usable = self._is_active & ~np.isnan(open_values)
        if variable.kind != "number" or is_usable.sum() < MIN_OPEN_CASES:
            return False
        if variable.compute_rank_correlation(self.target) < 0.5:
            return False
        has_age = ~np.isnan(self.ages)
        if not has_age.any() and (len(has_age) < 20 or abs(variable.compute_rank_correlation(self.times)) > 0.3):
            return False  # The open cases may be a few small orders, or continue the trend of a sorted table.
        finished, quantiles = variable.values[self.target.sort_indices], []
        for value, first in zip(open_values[is_usable][:200], (self._first_slower * has_age)[is_usable], strict=False):
            if len(signs := np.sign(value - finished[first:][~np.isnan(finished[first:])])):
                quantiles.append((signs.mean() + 1) / 2)
        mean = np.mean(quantiles) if quantiles else 0.5
        return bool(mean < 0.28 and NormalDist().cdf((mean - 0.5) * np.sqrt(12 * len(quantiles))) < self.significance)

    def _list_placeholders(
        self, variable: Variable, values: np.ndarray, open_values: np.ndarray
    ) -> Iterator[tuple[np.ndarray, float, float]]:
        """Yield each kind of placeholder: its mask of `values`, the excess that it needs, and its rate by chance."""
        is_missing = np.isnan(values)
        # Abandoned cases can differ from finished ones from the start, so nearly all of them must match.
        min_excess = _MIN_PLACEHOLDER_EXCESS if self._is_active[self._is_compared].all() else _MIN_STATUS_EXCESS
        yield is_missing, min_excess, 0
        if variable.kind == "number" and variable.level_count > 2:
            # A formula that subtracts from a blank end date gives about -46,000.
            is_far = np.abs(values) > 30 * np.nanmax(np.abs(variable.values))
            yield is_missing | is_far | (values == 0), min_excess, 0
        if not variable.level_count or variable.kind == "date" or is_contiguous(variable, self.times):
            return  # The values of a fiscal year are new in recent cases.
        is_dominated = variable.counts.max() > 0.8 * len(variable.values)
        if is_dominated or variable.level_count <= _MAX_STATUS_LEVELS:
            is_frequent = variable.counts > max(_RARE_FRACTION * variable.known.sum(), 2)
            frequent_values = np.unique(variable.values[variable.known])[is_frequent]
            yield ~np.isin(values, frequent_values), _MIN_STATUS_EXCESS, 0
        is_open_mode = values == Variable(open_values).mode
        is_measurement = variable.kind == "number" and variable.level_count > _MAX_STATUS_LEVELS
        is_unseen = is_measurement and not is_open_mode[: len(variable.values)].any()
        # The mode was chosen after the fact, so its first match is no evidence.
        chance_rate = variable.level_count ** (1 / max(len(open_values), 2) - 1)
        yield is_missing | is_open_mode, min_excess if is_unseen else _MIN_STATUS_EXCESS, chance_rate

    def _estimate_match_rate(self, is_finished_match: np.ndarray) -> float:
        """Return the highest rate of matches among the finished cases: all, the contemporary or the slower ones."""
        sample_count = len(is_finished_match)
        first_neighbors, first_slower = self._first_neighbors[self._is_compared], self._first_slower[self._is_compared]
        by_time = np.cumsum(np.append(0, is_finished_match[self.times.sort_indices]))
        by_duration = np.cumsum(np.append(0, is_finished_match[self.target.sort_indices]))
        return float(
            max(
                (by_time[-1] + 1) / (sample_count + 2),
                np.mean(by_time[first_neighbors + self._neighbor_count] - by_time[first_neighbors])
                / self._neighbor_count,
                np.mean((by_duration[-1] - by_duration[first_slower]) / (sample_count - first_slower)),
            )
        )

    @cached_property
    def _is_compared(self) -> np.ndarray:
        """(m,) the active cases or, if they are too few, all."""
        return self._is_active | (self._is_active.sum() < _MIN_ACTIVE_CASES)

    @cached_property
    def _is_active(self) -> np.ndarray:
        """(m,) False for cases older than nearly all durations. Such abandoned cases are no sample of new orders."""
        return ~(self.ages > np.quantile(self.target.values, 0.95))

    @property
    def _neighbor_count(self) -> int:
        return min(_NEIGHBOR_COUNT, len(self.times.sort_indices) // 4 + 1)

    @cached_property
    def _first_neighbors(self) -> np.ndarray:
        """(m,) the position, in the order of `times`, of the first of the finished cases nearest to each open case."""
        times = self.times.values[self.times.sort_indices]
        positions = np.searchsorted(times, self.open_times) - self._neighbor_count // 2
        return positions.clip(0, len(times) - self._neighbor_count)

    @cached_property
    def _first_slower(self) -> np.ndarray:
        """(m,) the position, in the order of `target`, of the first finished case that outlasted each age."""
        durations = self.target.values[self.target.sort_indices]
        positions = np.searchsorted(durations, np.nan_to_num(self.ages, nan=np.median(durations)))
        return positions.clip(0, len(durations) - self._neighbor_count)


def _bound_binomial_tail(success_count: int, trial_count: int, rate: float) -> float:
    """Return Chernoff's bound on the chance of `success_count` or more successes. It is exact if all trials succeed."""
    counts, rates = np.array([success_count, trial_count - success_count]), np.array([rate, 1 - rate])
    counts, rates = counts[counts > 0], rates[counts > 0]
    return float(np.exp(-counts @ np.log(counts / trial_count / rates)))
