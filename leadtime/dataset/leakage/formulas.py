"""Tests for columns that were computed from the target, alone or together with other columns."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from leadtime.dataset.leakage.agreement import (
    MAX_BIN_COUNT,
    is_binned,
    is_equal,
    is_monotonic,
    is_multiple,
    is_separated,
)
from leadtime.dataset.leakage.samples import MIN_SAMPLES, TrainingOutcomes, Variable, compute_correlation

# Bounds the cost on a wide table: one column of a formula must be among those most associated with the target.
_MAX_CANDIDATES = 30
_SCREENING_SAMPLES = 32
_MIN_COPY_FRACTION = 0.5  # the other samples may have been entered by hand
_MIN_FORMULA_FRACTION = 0.8
_MIN_GROUP_SIZE = 5


def is_target_copy(variable: Variable, outcomes: TrainingOutcomes) -> bool:
    """Return whether `variable` is the target in another unit, on another scale or in brackets."""
    for duration in outcomes.durations:
        if variable.level_count <= MAX_BIN_COUNT and is_binned(variable, duration):
            return True
        if variable.kind != "number" or abs(variable.compute_rank_correlation(duration)) < 0.3:
            continue
        if (
            is_equal(variable, duration)
            or is_multiple(variable, duration.values, _MIN_COPY_FRACTION)
            or is_multiple(duration, variable.values, _MIN_FORMULA_FRACTION)
            or is_monotonic(variable, duration)
            or _is_linear_by_group(variable, duration, np.zeros(len(variable.values), int))
        ):
            return True
    return False


@dataclass(frozen=True, eq=False)
class FormulaSearch:
    """Finds the columns that reconstruct the target together with others, as `plan - actual` does with `plan`.

    Attributes:
        variables: The columns by header, without copies of the target.
        outcomes: The outcomes of the same samples.
        inputs: The headers of columns that are known at the start, such as the plan. They are never returned.
        leaks: The headers of columns that show another sign of leakage.
    """

    variables: Mapping[str, Variable]
    outcomes: TrainingOutcomes
    inputs: Collection[str]
    leaks: Collection[str]

    def find_derived_columns(self) -> dict[str, str]:
        """Return a mapping from each derived column to another column of its formula."""
        derived = {name: partner for name in self._candidates if (partner := self._find_fixed_partner(name))}
        for names, is_sum in (*self._find_pairs(), *self._find_sum()):
            for name in self._select_derived(names, is_sum):
                derived.setdefault(name, next(other for other in names if other != name))
        return {name: partner for name, partner in derived.items() if name not in self.inputs}

    def _find_fixed_partner(self, name: str) -> str | None:
        """Return a date, threshold or category with which the target determines the column `name`."""
        variable = self.variables[name]
        is_number = variable.kind == "number"
        if variable.level_count <= MAX_BIN_COUNT and is_separated(variable, self.outcomes.target):
            return None  # No partner is needed, and `is_target_copy` has found it legitimate.
        for partner, lateness in self._lateness:
            if is_binned(variable, lateness) and not is_separated(variable, self.variables[partner]):
                return partner
            is_date = self.variables[partner].kind == "date"
            if is_number and is_date and is_multiple(variable, lateness.values, _MIN_FORMULA_FRACTION):
                return partner
        for partner, groups in self._groups.items():
            for duration in self.outcomes.durations[:3] if partner != name else ():
                if variable.level_count <= 2 and _is_threshold_by_group(variable, duration, groups):
                    return partner
                if is_number and _is_linear_by_group(variable, duration, groups):
                    return partner
        return None

    def _find_pairs(self) -> Iterator[tuple[list[str], bool]]:
        """Yield each pair of numeric columns that reconstructs the target, and whether it does so as a sum."""
        names = self._numbers
        if len(names) < 2:
            return
        matrix = np.array([self.variables[name].values for name in names])
        for name in (name for name in self._candidates if name in names):
            variable = self.variables[name]
            indices = _select_screening_samples(variable)
            for duration in self.outcomes.durations[:3]:
                results, sources = _apply_formulas(
                    variable.values[indices], matrix[:, indices], duration.values[indices]
                )
                for formula, index in np.argwhere(_is_roughly_proportional(results, sources)):
                    if (partner := names[index]) == name:
                        continue
                    results, sources = _apply_formulas(variable.values, matrix[index], duration.values)
                    if _is_formula(Variable(results[formula]), sources[formula], variable, duration):
                        total = variable.values + matrix[index]
                        yield [name, partner], is_multiple(duration, total, _MIN_FORMULA_FRACTION)

    def _find_sum(self) -> Iterator[tuple[list[str], bool]]:
        """Yield the columns that add up to the target, such as the times of an order's stages."""
        names, target = [name for name in self._candidates if name in self._numbers], self.outcomes.target
        if not 3 <= len(names) <= len(target.values) / 3:
            return
        matrix = np.nan_to_num([self.variables[name].values for name in names]).T
        coefficients = np.linalg.lstsq(matrix, target.values)[0]
        is_part = np.abs(coefficients) * matrix.std(axis=0) > 0.02 * target.values.std()
        total = matrix[:, is_part] @ np.sign(coefficients[is_part])
        if is_part.sum() >= 3 and is_multiple(target, total, _MIN_FORMULA_FRACTION):
            yield [name for name, flag in zip(names, is_part, strict=True) if flag], (coefficients[is_part] > 0).all()

    def _select_derived(self, names: list[str], is_sum: bool) -> list[str]:
        """Return those of a formula's columns that are known only afterwards. The formula itself does not tell."""
        names = [name for name in names if name not in self.inputs]
        values = {name: self.variables[name].values[self.variables[name].known] for name in names}
        differences = [name for name in names if np.mean(values[name] < 0) > 0.02]
        differences = differences or [name for name in names if np.mean(values[name] == 0) > 0.15]
        if is_sum and not differences:
            return names
        if leaks := [name for name in names if name in self.leaks]:
            return leaks

        correlations = [self.variables[name].compute_rank_correlation(self.outcomes.target) for name in names]

        def get_sort_key(name: str) -> tuple[bool, float, int]:
            # A quotient is near 1 or 100 %, or has more decimals and more distinct values than its operands.
            variable = self.variables[name]
            is_relative = any(0.7 * unit < np.median(values[name]) < 1.4 * unit for unit in (1, 100))
            is_relative &= variable.compute_rank_correlation(self.outcomes.target) < max(correlations)
            return is_relative, -min(variable.step, 1), variable.level_count

        return sorted(differences or names, key=get_sort_key)[-1:]

    @cached_property
    def _candidates(self) -> list[str]:
        """The columns that are most associated with the target, other than dates."""
        target = self.outcomes.target
        scores = {
            name: _compute_association(item, target) for name, item in self.variables.items() if item.kind != "date"
        }
        return sorted(scores, key=lambda name: -scores[name])[:_MAX_CANDIDATES]

    @cached_property
    def _numbers(self) -> list[str]:
        return [name for name, item in self.variables.items() if item.kind == "number" and item.level_count > 2]

    @cached_property
    def _groups(self) -> dict[str, np.ndarray]:
        """The level codes of the candidates whose levels are large enough to have a rate or a threshold each."""
        max_level_count = len(self.outcomes.target.values) / (2 * _MIN_GROUP_SIZE)
        variables = {name: self.variables[name] for name in self._candidates if name not in self.leaks}
        return {
            name: item.codes + 1
            for name, item in variables.items()
            if item.level_count <= (max_level_count if item.kind == "category" else min(max_level_count, 10))
        }

    @cached_property
    def _lateness(self) -> list[tuple[str, Variable]]:
        """How far each sample exceeded each column that could be its due date or its planned duration."""
        dates = [name for name, item in self.variables.items() if item.kind == "date"][:_MAX_CANDIDATES]
        results = [(name, days) for name in dates for days in self.outcomes.count_days_since(self.variables[name])]
        for name in self._candidates:
            if name in self._numbers and name not in self.leaks:
                plan, target = self.variables[name].values, self.outcomes.target.values
                results += [
                    (name, Variable(target - plan)),
                    (name, Variable(target / np.where(plan > 0, plan, np.nan))),
                ]
        return results


def _apply_formulas(values: np.ndarray, partner: np.ndarray, duration: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return both sides of each formula, stacked on a new first axis. A formula holds if they are proportional."""
    with np.errstate(all="ignore"):
        sides = [
            (values, duration - partner),
            (values, duration + partner),
            (values, duration * partner),
            (values, duration / partner),
            (values, partner / duration),
            (values, duration / partner - 1),
            (values, partner / duration - 1),
            (partner + values, duration),
            (partner - values, duration),
        ]
    results, sources = (
        [np.broadcast_to(side, partner.shape) for side in column] for column in zip(*sides, strict=True)
    )
    return np.array(results), np.array(sources)


def _is_formula(result: Variable, source: np.ndarray, variable: Variable, duration: Variable) -> bool:
    """Return whether `result` is proportional to `source`, although `variable` alone is not nearly `duration`."""
    known = variable.known & duration.known
    is_partner_needed = abs(compute_correlation(variable.values[known], duration.values[known])) < 0.9999
    return is_partner_needed and is_multiple(result, source, _MIN_FORMULA_FRACTION)


def _select_screening_samples(variable: Variable) -> np.ndarray:
    """Return indices of large values, on which rounding has the least effect."""
    indices = np.flatnonzero(variable.known & (variable.values != 0))
    indices = indices[np.argsort(np.abs(variable.values[indices]))][len(indices) // 2 :]
    return indices[:: len(indices) // _SCREENING_SAMPLES + 1]


def _is_roughly_proportional(results: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Return whether the ratios along the last axis have an interquartile range under 15 % of their size."""
    with np.errstate(all="ignore"):
        ratios = np.sort(results / sources)
        counts = (~np.isnan(ratios)).sum(axis=-1, keepdims=True)
        low, high = (np.take_along_axis(ratios, counts * quartile // 4, -1)[..., 0] for quartile in (1, 3))
        return np.abs(high - low) < 0.15 * np.abs(low)


def _is_linear_by_group(variable: Variable, duration: Variable, groups: np.ndarray) -> bool:
    """Return whether `variable` is `duration` with an offset or a rate for each of `groups`."""
    mask = variable.known & (duration.values > 0) & (variable.values != 0)
    mask &= np.bincount(groups, mask)[groups] >= _MIN_GROUP_SIZE
    if variable.level_count < MIN_SAMPLES or mask.sum() < max(
        MIN_SAMPLES, np.count_nonzero(variable.values[variable.known]) / 2
    ):
        return False
    values, durations, groups = variable.values[mask], duration.values[mask], groups[mask]

    def center(array: np.ndarray) -> np.ndarray:
        return array - np.bincount(groups, array)[groups] / np.bincount(groups)[groups]

    def compute_medians(array: np.ndarray) -> np.ndarray:
        return pd.Series(array).groupby(groups).transform("median").to_numpy()

    fits = []
    if abs(compute_correlation(centered := center(durations), center(values))) > 0.99:
        slope = centered @ values / (centered @ centered)
        fits.append(slope * durations + compute_medians(values - slope * durations))
    if compute_correlation(center(np.log(durations)), center(np.log(np.abs(values)))) > 0.99:
        fits.append(durations * compute_medians(values / durations))
    return any(is_multiple(Variable(values), fit, _MIN_FORMULA_FRACTION) for fit in fits)


def _is_threshold_by_group(flag: Variable, duration: Variable, groups: np.ndarray) -> bool:
    """Return whether `flag` says that `duration` exceeds a threshold for each of `groups`, as "SLA breached" does."""
    mask = duration.known & (flag.known if flag.level_count > 1 else True)
    is_first = flag.codes == 0
    for is_above in (is_first, ~is_first):
        below, above = np.full(groups.max() + 1, -np.inf), np.full(groups.max() + 1, np.inf)
        np.maximum.at(below, groups[mask & ~is_above], duration.values[mask & ~is_above])
        np.minimum.at(above, groups[mask & is_above], duration.values[mask & is_above])
        has_both = np.isfinite(below) & np.isfinite(above)
        if (below < above).all() and has_both.sum() > 1 and has_both[groups].mean() > 0.4:
            thresholds = np.full(len(below), np.nan)
            thresholds[has_both] = (below[has_both] + above[has_both] - duration.step) / 2
            return is_binned(flag, Variable(duration.values - thresholds[groups]))
    return False


def _compute_association(variable: Variable, target: Variable) -> float:
    """Return the fraction of the variance of the target's ranks that `variable` explains."""
    if variable.kind == "number" and variable.level_count > 1:
        return variable.compute_rank_correlation(target) ** 2
    codes = variable.codes + 1
    means = np.bincount(codes, target.ranks)[codes] / np.bincount(codes)[codes]
    return compute_correlation(means, target.ranks) ** 2 - variable.level_count / len(codes)
