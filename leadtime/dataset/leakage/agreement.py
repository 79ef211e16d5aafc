"""Tests of whether one variable was computed from another.

A computed value agrees exactly or up to rounding, and its exceptions are manual edits, which are far off. A strong
legitimate predictor agrees only up to noise, which leaves near misses.
"""

import numpy as np

from leadtime.dataset.leakage.samples import MIN_SAMPLES, Variable

MAX_BIN_COUNT = 60
# Conversions between milliseconds, seconds, minutes, hours, shifts, days, weeks and months, and to percent.
_FACTORS = np.array([1, 5, 7, 8, 24, 30, 40, 60, 100, 168, 480, 1e3, 1_440, 3_600, 10_080, 28_800, 6e4, 86_400, 3.6e6])
_UNIT_FACTORS = np.union1d(_FACTORS, 1 / _FACTORS)
_RELATIVE_TOLERANCE = 1e-4
_EPSILON = 1e-6
# The errors, in steps, of rounding to the nearest step, down and up.
_ROUNDING_INTERVALS = ((-0.5 - _EPSILON, 0.5 + _EPSILON), (_EPSILON - 1, _EPSILON), (-_EPSILON, 1 - _EPSILON))
_MIN_ROUNDING_DEVIATION = 0.23  # that of a uniform error is 0.29 steps
_MIN_ROUNDED_SAMPLES = 20
_MIN_BIN_SIZE, _MIN_LARGEST_BIN_SIZE = 7, 13


def is_equal(variable: Variable, source: Variable) -> bool:
    """Return whether both agree in every known sample. This test alone suffices for very few distinct values."""
    known = variable.known & source.known
    informative_count = np.count_nonzero(variable.values[known] != variable.mode)
    return bool(informative_count >= MIN_SAMPLES and (variable.values[known] == source.values[known]).all())


def is_multiple(variable: Variable, source: np.ndarray, min_fraction: float) -> bool:
    """Return whether `variable` is a constant times `source`, up to rounding, in over `min_fraction` of the samples."""
    # Zeros and the most frequent value agree by chance.
    mask = variable.known & np.isfinite(source) & (variable.values != 0) & (variable.values != variable.mode)
    values, source = variable.values[mask], source[mask]
    if len(values) < MIN_SAMPLES - 2 or variable.level_count < 4:
        return False
    is_large = (np.abs(values) >= np.median(np.abs(values))) & (source != 0)
    if not is_large.any() or not (ratio := np.median(values[is_large] / source[is_large])):
        return False
    if np.mean(np.abs(values - ratio * source) <= variable.step + 0.02 * np.abs(values)) <= min_fraction:
        return False
    # Rounding biases `ratio`, so nearby unit conversions are tried too.
    factors = np.sign(ratio) * _UNIT_FACTORS[np.abs(np.log(_UNIT_FACTORS / abs(ratio))) < 0.5]
    # Few samples, or few distinct values with a free factor, agree within a step by chance.
    may_round = len(values) >= _MIN_ROUNDED_SAMPLES and variable.level_count >= 12
    trials = [(ratio, may_round and variable.level_count >= 30), *((factor, may_round) for factor in factors)]
    return any(_agrees(values, factor * source, variable.step, rounded, min_fraction) for factor, rounded in trials)


def is_monotonic(variable: Variable, source: Variable) -> bool:
    """Return whether `variable` is a strictly monotonic function of `source`, as a logarithm or a rank is."""
    indices = source.sort_indices[variable.known[source.sort_indices]]
    # In fewer samples, noise can be smaller than every gap between values.
    if len(indices) < 60 or variable.level_count < 20:
        return False
    signs, source_signs = (np.sign(np.diff(item.values[indices])) for item in (variable, source))
    return bool((signs == source_signs).all() or (signs == -source_signs).all())


def is_binned(variable: Variable, source: Variable) -> bool:
    """Return whether the levels of `variable` are intervals of `source`, as with an age bracket or a "late" flag.

    A legitimate category can separate the samples too, but then `source` is sparse at the boundaries.
    """
    indices, boundaries = _find_level_changes(variable, source)
    if not 0 < len(boundaries) < min(max(variable.level_count, 2), MAX_BIN_COUNT, source.level_count / 3):
        return False
    values = source.values[indices]
    if (values[boundaries] - values[boundaries - 1] < _EPSILON).any():
        return False
    # Spread tied values evenly over their step, so that rounding leaves no gaps.
    _, first_indices, codes, counts = np.unique(values, return_index=True, return_inverse=True, return_counts=True)
    values = values + source.step * (np.arange(len(values)) - first_indices[codes]) / counts[codes]
    sizes = np.diff(boundaries, prepend=0, append=len(values))
    sizes = np.minimum(sizes[:-1], sizes[1:])
    boundaries, widths = boundaries[sizes >= _MIN_BIN_SIZE], np.minimum((sizes[sizes >= _MIN_BIN_SIZE] - 1) // 3, 30)
    before, across, after = np.diff([values[boundaries + offset * widths] for offset in (-3, -1, 1, 3)], axis=0)
    expected_span, gap = (before + after) / 2, values[boundaries] - values[boundaries - 1]
    # At an even density, each of these bounds fails in about 1 % of the boundaries.
    is_dense = (across <= expected_span * (1 + 2.6 / np.sqrt(widths))) & (gap <= 4 * expected_span / widths)
    return bool(sizes.max() >= _MIN_LARGEST_BIN_SIZE and is_dense.mean() > 0.5)


def is_separated(variable: Variable, source: Variable) -> bool:
    """Return whether the levels of `variable` hardly overlap in the order of `source`."""
    return len(_find_level_changes(variable, source)[1]) < variable.level_count + 4


def _find_level_changes(variable: Variable, source: Variable) -> tuple[np.ndarray, np.ndarray]:
    """Return the sample indices in the order of `source`, and the positions in them at which `variable` changes."""
    indices = source.sort_indices
    if variable.level_count > 1:  # With one level, the missing value is the other.
        indices = indices[variable.known[indices]]
    return indices, np.flatnonzero(np.diff(variable.codes[indices])) + 1


def _agrees(values: np.ndarray, expected: np.ndarray, step: float, may_round: bool, min_fraction: float) -> bool:
    errors = values - expected
    is_exact = np.abs(errors) <= _RELATIVE_TOLERANCE * np.abs(values)
    is_near = np.abs(errors) <= 2.5 * step + 0.05 * np.abs(values)
    masks = [is_exact]
    for low, high in _ROUNDING_INTERVALS if step and may_round else ():
        mask = (errors > low * step) & (errors < high * step)
        # Smaller errors mean that `expected` clusters around `values`, which therefore cause it.
        if mask.any() and errors[mask].std() > _MIN_ROUNDING_DEVIATION * step:
            masks.append(mask | is_exact)
    return any(mask.mean() >= 0.97 or (mask.mean() > min_fraction and is_near[~mask].mean() < 0.2) for mask in masks)
