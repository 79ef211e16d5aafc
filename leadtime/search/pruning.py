"""Decides when a candidate's first folds show that the remaining ones are not worth fitting."""

import numpy as np

from leadtime.search.tasks import compute_running_means

# A candidate is pruned when it trails by this many standard errors of what its remaining samples could change.
PRUNING_Z_SCORE = 2.0
# The same where only the folds' losses are known. It is higher, since few candidates estimate the spread.
FOLD_PRUNING_Z_SCORE = 3.0
MIN_REFERENCE_COUNT = 8


def should_prune(losses: np.ndarray, reference_losses: np.ndarray, total_count: int) -> np.ndarray:
    """Return a mask (candidates,) from a paired comparison of sample losses.

    Args:
        losses: (candidates, n), for the n samples that have been validated so far.
        reference_losses: (candidates, n), of a candidate whose score is the threshold; NaN never prunes.
        total_count: The number of validation samples in all folds.
    """
    count = losses.shape[1]
    excess = losses - reference_losses
    # Folds differ by more than their sampling noise where samples are few or grouped, hence the last factor.
    margin = PRUNING_Z_SCORE * excess.std(axis=1) * np.sqrt((total_count - count) / (count * total_count))
    slack = 0.002 * (total_count - count) / total_count * reference_losses.mean(axis=1)
    return excess.mean(axis=1) > margin * (1 + 10 / count) + slack


def compute_fold_limits(reference_losses: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return (candidates, folds): the mean loss up to each fold above which a candidate will exceed its threshold.

    `reference_losses` (n, folds) are of fully scored candidates. Their better half shows how far the mean of the
    first folds lies from the mean of all.
    """
    limits = np.full((len(thresholds), reference_losses.shape[1]), np.inf)
    if len(reference_losses) >= MIN_REFERENCE_COUNT:
        means = compute_running_means(reference_losses)
        means = means[np.argsort(means[:, -1], kind="stable")[: len(means) // 2]]
        offsets = means[:, :-1] - means[:, -1:]
        limits[:, :-1] = thresholds[:, None] + offsets.mean(axis=0) + FOLD_PRUNING_Z_SCORE * offsets.std(axis=0, ddof=1)
    return limits
