"""The folds on which members are compared: those of the SVR's search, extended to open and recent orders."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.tuning.sampling import MAX_SEARCH_SAMPLES

MAX_VALIDATION_SAMPLES = 5000
# Random folds are used until they validate on this many samples.
_ENOUGH_VALIDATION_SAMPLES = 1000


class Fold(NamedTuple):
    """A model learns what was known of `fit` just before `cutoff`, and predicts `validation`."""

    fit: np.ndarray  # sample indices
    cutoff: np.datetime64 | None  # None: at the export
    validation: np.ndarray

    @classmethod
    def create(cls, fit: np.ndarray, cutoff: np.datetime64 | None, validation: np.ndarray) -> Self:
        return cls(fit, cutoff, validation[:: -(-len(validation) // MAX_VALIDATION_SAMPLES) or 1])


class FoldPlan(NamedTuple):
    inner: list[Fold]  # they know nothing of the hold-out
    holdout: Fold
    final: Fold  # all samples, and no validation
    is_forward: bool  # recent samples matter most


def plan_folds(dataset: Dataset, split: Split) -> FoldPlan:
    everything = np.arange(len(dataset))
    final = Fold(everything, None, everything[:0])
    if split.kind == "time" and dataset.start is not None:
        start = dataset.start
        # Every other boundary gives blocks about as long as the hold-out, at under half of the cost.
        blocks = [
            split.train[validation] for _, validation in (split.folds[1::2] if len(split.folds) > 3 else split.folds)
        ]
        cutoffs = [start[block].min() for block in (*blocks, split.test)]
        block_of_sample = np.searchsorted(np.array(cutoffs), start, side="right") - 1
        folds = [Fold.create(everything, cutoff, everything[block_of_sample == k]) for k, cutoff in enumerate(cutoffs)]
        return FoldPlan(folds[:-1], folds[-1], final, is_forward=True)

    parts = _assign_parts(dataset, split)
    train, inner = everything[parts >= -1], []
    for number, (fit, _) in enumerate(split.folds):
        fit_samples = train[parts[train] != number] if split.kind == "random" else split.train[fit]
        inner.append(Fold.create(fit_samples, None, everything[parts == number]))
    validation_counts = np.cumsum([len(fold.validation) for fold in inner])
    fold_count = (
        1 if len(train) > MAX_SEARCH_SAMPLES else np.searchsorted(validation_counts, _ENOUGH_VALIDATION_SAMPLES) + 1
    )
    return FoldPlan(inner[-fold_count:], Fold.create(train, None, everything[parts == -2]), final, is_forward=False)


def _assign_parts(dataset: Dataset, split: Split) -> np.ndarray:
    """Return each sample's validation fold; -1 if it is only fitted, and -2 if it is held out."""
    parts = np.full(len(dataset), np.nan)
    parts[split.train], parts[split.test] = -1, -2
    for number, (_, validation) in enumerate(split.folds):
        parts[split.train[validation]] = number
    if split.kind == "time":
        return np.nan_to_num(parts, nan=-3).astype(int)
    # Open and recent orders follow their group, or else are dealt out to the folds.
    units = np.arange(len(dataset)) if dataset.groups is None else dataset.groups
    by_unit = pd.Series(parts).groupby(units).transform("first").to_numpy()
    return np.where(np.isnan(by_unit), units % len(split.folds), by_unit).astype(int)
