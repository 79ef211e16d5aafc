"""Finds the levels of a category that have lastingly slowed down, such as one supplier.

Their earlier samples are lengthened to match, so that every member learns the present state from all samples.
A speed-up is left to the boosters' cautious shifts: in real tables it is often a backlog being cleared, and passes.
"""

import numpy as np
import pandas as pd

from leadtime.dataset.survival import impute_censored

# A change must last for one of these fractions of the samples, and show in each part of that window: a burst does not.
_WINDOW_FRACTIONS, _PART_COUNT = (0.05, 0.07, 0.1, 0.14, 0.2, 0.28), 3
MIN_Z_SCORE, MIN_PART_Z_SCORE, _MIN_PART_SIZE = 4.5, 1.5, 4
MIN_EFFECT_SIZE = 0.5  # in standard deviations of the residuals
_MAX_LEVEL_FRACTION = 0.7
_MIN_SAMPLES, _MAX_LEVELS_PER_COLUMN, _MAX_SHIFT_COUNT = 40, 30, 10


def find_slowdowns(categories: pd.DataFrame, residuals: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return the amount (n,) to add to each sample's target.

    Args:
        categories: The categorical columns of n samples, in the order of their starts.
        residuals: (n,) from a model that does not know the date; lower bounds where not `observed`.
    """
    groups = []
    for _, column in categories.items():
        codes = column.cat.codes.to_numpy()
        counts = pd.Series(codes).value_counts()
        frequent = counts[counts.between(_MIN_SAMPLES, _MAX_LEVEL_FRACTION * len(codes))].index[:_MAX_LEVELS_PER_COLUMN]
        groups += [np.flatnonzero(codes == code) for code in frequent]
    shifts = np.zeros(len(residuals))
    for _ in range(_MAX_SHIFT_COUNT if groups else 0):
        imputed = impute_censored(residuals + shifts, observed)
        changes = [_score_slowdown(imputed, samples) for samples in groups]
        (z_score, window), samples = max(zip(changes, groups, strict=True), key=lambda pair: pair[0])
        if z_score < MIN_Z_SCORE:
            break
        # Each side is imputed on its own, since the recent open orders follow the new level.
        earlier, recent = (
            impute_censored((residuals + shifts)[part], observed[part]).mean()
            for part in (samples[:-window], samples[-window:])
        )
        if recent - earlier < MIN_EFFECT_SIZE * imputed.std():
            break
        shifts[samples[:-window]] += recent - earlier
    return shifts


def _score_slowdown(residuals: np.ndarray, samples: np.ndarray) -> tuple[float, int]:
    """Return the z-score of the clearest lasting rise in the residuals of `samples`, and the number of them since."""
    values, candidates = residuals[samples], [(0.0, 0)]
    for fraction in _WINDOW_FRACTIONS:
        blocks = ((1 - samples / len(residuals)) * (_PART_COUNT / fraction)).astype(int)
        counts, is_earlier = np.bincount(blocks, minlength=_PART_COUNT), blocks >= _PART_COUNT
        if counts[:_PART_COUNT].min() < _MIN_PART_SIZE or np.count_nonzero(counts[_PART_COUNT:]) < 2 * _PART_COUNT:
            continue
        differences = np.bincount(blocks, values) / counts.clip(1) - values[is_earlier].mean()
        change = values[~is_earlier].mean() - values[is_earlier].mean()
        # Orders come in batches and drift, so blocks differ by more than independent samples would.
        block_spread = np.sqrt(np.average(differences[_PART_COUNT:] ** 2, weights=counts[_PART_COUNT:]))
        errors = np.maximum(values[is_earlier].std() / np.sqrt(counts[:_PART_COUNT]), max(block_spread, 1e-9))
        z_scores = differences[:_PART_COUNT] / errors
        # A change that the other orders share is left to the boosters' overall shift, which trusts it less.
        first = int((1 - fraction) * len(residuals))
        others = np.delete(residuals[first:], samples[samples >= first] - first)
        is_own = len(others) > 0 and abs(others.mean() - residuals[:first].mean()) < change / 2
        if is_own and z_scores.min() >= MIN_PART_Z_SCORE:
            candidates.append((z_scores.sum() / np.sqrt(_PART_COUNT), int((~is_earlier).sum())))
    return max(candidates)
