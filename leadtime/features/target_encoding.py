"""Target encoding: the levels beyond the one-hot limit share one feature, which holds their effects on the target."""

import numpy as np
import pandas as pd

from leadtime.features.terms import MISSING_LEVEL, TargetEncodedTerm

FOLD_COUNT = 5


def fit_target_encoding(column: pd.Series, y: np.ndarray, rare_levels: pd.Index) -> TargetEncodedTerm:
    """Return a term with the effects of `rare_levels` of the categorical `column` on `y` (n,).

    One-hot levels are excluded: together with its indicator, a level's cross-fitted effect would leak the target.
    """
    effects = _compute_shrunk_means(_get_codes(column), y, len(column.cat.categories) + 1)
    levels = pd.Index([MISSING_LEVEL, *column.cat.categories], dtype=object)
    is_rare = levels.isin(rare_levels)
    return TargetEncodedTerm(column=column.name, levels=levels[is_rare].tolist(), effects=effects[is_rare].tolist())


def cross_fit_effects(column: pd.Series, y: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return each sample's out-of-fold effect (n,), which depends on neither its own target nor its group's."""
    codes, group_codes = _get_codes(column), np.arange(len(y)) if groups is None else groups
    fold_indices = np.random.default_rng(0).permutation(group_codes.max() + 1)[group_codes] % FOLD_COUNT
    effects = np.zeros(len(y))
    for fold_index in range(FOLD_COUNT):
        in_fold = fold_indices == fold_index
        if not in_fold.all():
            means = _compute_shrunk_means(codes[~in_fold], y[~in_fold], len(column.cat.categories) + 1)
            effects[in_fold] = means[codes[in_fold]]
    return effects


def _get_codes(column: pd.Series) -> np.ndarray:
    """Return the category codes, shifted so that a missing value has code 0."""
    return column.cat.codes.to_numpy(int) + 1


def _compute_shrunk_means(codes: np.ndarray, y: np.ndarray, level_count: int) -> np.ndarray:
    """Return each level's mean of standardized `y`, shrunk by the ratio of within-level to between-level variance."""
    y = (y - y.mean()) / (y.std() or 1)
    counts, sums = np.bincount(codes, minlength=level_count), np.bincount(codes, y, level_count)
    degrees_of_freedom = max(len(y) - np.count_nonzero(counts), 1)
    within_variance = ((y - (sums / np.maximum(counts, 1))[codes]) ** 2).sum() / degrees_of_freedom
    return sums / (counts + max(within_variance / max(1 - within_variance, 0.01), 0.1))
