"""The hold-out and the cross-validation folds: random or forward in time, with groups kept together."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from leadtime.dataset.censoring import compute_maturity_cutoff

type Fold = tuple[np.ndarray, np.ndarray]

_MIN_FIT_SAMPLES = 5
_MIN_MATURE_SAMPLES = 100  # a smaller training set keeps its recent samples
_MAX_TEST_FRACTION = 0.6


@dataclass(frozen=True, eq=False)
class Split:
    """A hold-out and folds. Mature samples in neither `train` nor `test` are used only by the refit.

    Attributes:
        train: The sample indices of the training set.
        test: The sample indices of the hold-out.
        folds: (fit, validation) pairs of indices into `train`.
        kind: Whether the samples were split at random or by time.
        group: The column whose groups are kept together, if any.
        duplicate_groups: The group code of every sample, if duplicates are kept together instead.
    """

    train: np.ndarray
    test: np.ndarray
    folds: list[Fold]
    kind: Literal["random", "time"] = "random"
    group: str | None = None
    duplicate_groups: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Timeline:
    """The times that a split by time needs.

    Attributes:
        start: (n,) the start of each sample, or the earliest start in its group.
        end: (n,) when each sample's target became known.
        censoring_horizon: The duration within which nearly all samples finish, if known.
    """

    start: np.ndarray
    end: np.ndarray
    censoring_horizon: np.timedelta64 | None

    @classmethod
    def from_samples(
        cls,
        start: np.ndarray,
        end: np.ndarray | None,
        groups: np.ndarray | None,
        censoring_horizon: np.timedelta64 | None,
    ) -> Self:
        """Return the timeline of these samples. A sample without an end is taken to end when it starts."""
        end = start if end is None else np.fmax(start, end)
        return cls(start if groups is None else _aggregate_by_group(start, groups, "min"), end, censoring_horizon)

    def take(self, sample_indices: np.ndarray) -> Timeline:
        return Timeline(self.start[sample_indices], self.end[sample_indices], self.censoring_horizon)

    def find_mature_samples(self, as_of: np.datetime64) -> np.ndarray:
        """Return the indices of the samples that a model fitted at `as_of` would have been trained on."""
        mature = self.end < as_of
        if self.censoring_horizon is not None and mature.any():
            cutoff = compute_maturity_cutoff(self.start[mature], as_of, self.censoring_horizon, _MIN_MATURE_SAMPLES)
            mature &= self.start <= cutoff
        return np.flatnonzero(mature)


def split_randomly(
    sort_keys: np.ndarray, groups: np.ndarray | None, test_fraction: float, fold_count: int
) -> Split | None:
    """Split the samples in the order of their random `sort_keys`. Returns None if there are too few `groups`."""
    keys = sort_keys if groups is None else _aggregate_by_group(sort_keys, groups, "first")
    if len(np.unique(keys)) <= fold_count:
        return None
    train_count = len(keys) - max(round(test_fraction * len(keys)), 1)
    cutoff = _find_boundaries(keys, [train_count], min_keys_before=fold_count)[0]
    train, test = np.flatnonzero(keys < cutoff), np.flatnonzero(keys >= cutoff)
    boundaries = _find_boundaries(keys[train], [len(train) * fold // fold_count for fold in range(1, fold_count)])
    fold_of_sample = np.searchsorted(boundaries, keys[train], side="right")
    folds = [(np.flatnonzero(fold_of_sample != k), np.flatnonzero(fold_of_sample == k)) for k in range(fold_count)]
    return Split(train, test, folds)


def split_by_time(timeline: Timeline, test_fraction: float, fold_count: int) -> Split | None:
    """Hold out the latest samples. Returns None if too few had finished before them, or they exceed 60 %."""
    sample_count = len(timeline.start)
    if len(np.unique(timeline.start)) < 4:
        return None
    cutoff = _find_boundaries(timeline.start, [sample_count - max(round(test_fraction * sample_count), 1)])[0]
    train, test = timeline.find_mature_samples(cutoff), np.flatnonzero(timeline.start >= cutoff)
    folds = _build_forward_folds(timeline.take(train), fold_count) if len(train) > _MIN_FIT_SAMPLES else []
    return (
        Split(train, test, folds, "time")
        if len(folds) >= 2 and len(test) <= _MAX_TEST_FRACTION * sample_count
        else None
    )


def has_long_lived_groups(start: np.ndarray, groups: np.ndarray) -> bool:
    """Return whether the median sample's group spans over half of the period, as a team does and an order does not."""
    spans = _aggregate_by_group(start, groups, "max") - _aggregate_by_group(start, groups, "min")
    return bool(np.median(spans) > (start.max() - start.min()) / 2)


def _build_forward_folds(timeline: Timeline, fold_count: int) -> list[Fold]:
    """Return up to `fold_count` folds. They validate on blocks of the later half, so that no fit set is tiny."""
    sample_count = len(timeline.start)
    earliest_fit_time = np.sort(timeline.end)[max(sample_count // 10, _MIN_FIT_SAMPLES) - 1]
    candidates = np.unique(timeline.start[timeline.start > earliest_fit_time])
    if (block_count := min(fold_count, len(candidates))) < 2:
        return []
    first_start = max(candidates[0], min(np.sort(timeline.start)[sample_count // 2], candidates[-block_count]))
    validation_starts = timeline.start[timeline.start >= first_start]
    counts_below = [len(validation_starts) * block // block_count for block in range(1, block_count)]
    boundaries = [validation_starts.min(), *_find_boundaries(validation_starts, counts_below)]
    block_of_sample = np.searchsorted(np.array(boundaries), timeline.start, side="right") - 1
    return [
        (timeline.find_mature_samples(boundary), np.flatnonzero(block_of_sample == block))
        for block, boundary in enumerate(boundaries)
    ]


def _find_boundaries(keys: np.ndarray, expected_counts: list[int], min_keys_before: int = 1) -> np.ndarray:
    """Return the distinct keys whose numbers of smaller keys are nearest to `expected_counts`; no part is empty."""
    values, counts = np.unique(keys, return_counts=True)
    counts_below = np.cumsum(counts) - counts
    indices = [min_keys_before - 1]
    for position, expected_count in enumerate(expected_counts):
        nearest = int(np.abs(counts_below - expected_count).argmin())
        indices.append(min(max(nearest, indices[-1] + 1), len(values) - len(expected_counts) + position))
    return values[indices[1:]]


def _aggregate_by_group(values: np.ndarray, groups: np.ndarray, aggregation: str) -> np.ndarray:
    return pd.Series(values).groupby(groups).transform(aggregation).to_numpy()
