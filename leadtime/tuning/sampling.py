"""Bounds the number of training samples that an expensive step sees."""

from dataclasses import replace

import numpy as np

from leadtime.dataset.splits import Split

# A search scores its candidates on at most this many samples; the final fit uses all of them.
MAX_SEARCH_SAMPLES = 6000


def subsample_split(split: Split, max_samples: int, seed: int) -> Split:
    """Return `split` with at most `max_samples` training samples, drawn without replacement using `seed`.

    Fold assignments are preserved.
    """
    if len(split.train) <= max_samples:
        return split
    kept = np.sort(np.random.default_rng(seed).choice(len(split.train), max_samples, replace=False))
    folds = [tuple(np.flatnonzero(np.isin(kept, indices)) for indices in fold) for fold in split.folds]
    usable_folds = [(fit, validation) for fit, validation in folds if len(fit) > 1 and len(validation)]
    return replace(split, train=split.train[kept], folds=usable_folds)
