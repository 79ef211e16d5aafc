"""What an export at a given time would have held of a dataset, weighted to represent all orders."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from leadtime.dataset.censoring import compute_ages, infer_as_of
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.stale import estimate_stale_probabilities
from leadtime.dataset.survival import Truncation

_MAX_STALE_PROBABILITY = 0.8  # Above it, an open order is left out.
# An export is corrected for omitted orders if it is estimated to lack this many, plus this many for each open order
# that it lists: a few stray rows do not make it complete.
_MIN_OMITTED_COUNT, _MIN_OMITTED_RATIO, _MAX_STRAY_FRACTION = 3, 10, 0.02
_MIN_FINISHED_COUNT = 5


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Samples in the order of their starts. Every array has shape (n,).

    Attributes:
        samples: Indices into the dataset.
        durations: The duration where `observed`, otherwise the age.
        ages: The longest duration that the export could show; infinite without dates.
        weights: They discount orders that may never close, and batches that start and end together.
        truncation: Set if the export omits its open orders.
        stale_samples: Indices into the dataset of the open orders that are taken never to close. They are left out.
        stale_fraction: The estimated fraction of all orders that never close.
    """

    samples: np.ndarray
    durations: np.ndarray
    observed: np.ndarray
    ages: np.ndarray
    weights: np.ndarray
    truncation: Truncation | None = None
    stale_samples: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    stale_fraction: float = 0.0

    def __len__(self) -> int:
        return len(self.samples)

    def compute_weights(self, emphasis: np.ndarray) -> np.ndarray:
        """Return `weights` times `emphasis` (n,), corrected for truncation, with mean 1 over the nonzero ones."""
        weights = self.weights * emphasis
        if self.truncation is not None:
            weights = weights * self.truncation.compute_corrections(weights)
        return weights / weights[weights > 0].mean()

    def select_samples(self, mask: np.ndarray) -> Self:
        names = ("samples", "durations", "observed", "ages", "weights")
        return replace(self, **{name: getattr(self, name)[mask] for name in names})


def take_snapshot(dataset: Dataset, samples: np.ndarray | None = None, cutoff: np.datetime64 | None = None) -> Snapshot:
    """Return what was known of `samples` (default: all) just before `cutoff` (default: at the export)."""
    samples = np.arange(len(dataset)) if samples is None else samples
    samples = samples[np.isfinite(dataset.target[samples])]
    if dataset.start is not None:
        samples = samples[np.argsort(dataset.start[samples], kind="stable")]
        samples = samples if cutoff is None else samples[dataset.start[samples] < cutoff]
    calendar, durations = dataset.schema.calendar, dataset.target[samples]
    observed, ones = ~dataset.censored[samples], np.ones(len(samples))
    if dataset.start is None or dataset.end is None or dataset.as_of is None or calendar is None:
        return Snapshot(samples, durations, observed, np.inf * ones, ones)

    start, end = dataset.start[samples], dataset.end[samples]
    if cutoff is None:
        # With a target column, `as_of` may be only the latest start.
        export_time = max(dataset.as_of, infer_as_of(pd.Series(start), pd.Series(end)))
    else:
        export_time, observed = cutoff - np.timedelta64(1, "us"), observed & (end < cutoff)
    ages = np.nan_to_num(compute_ages(start, export_time, calendar), nan=np.inf)
    ages, durations = np.where(observed, np.maximum(ages, durations), ages), np.where(observed, durations, ages)
    batch_sizes = pd.Series(ones).groupby([ages, durations]).transform("size").to_numpy()
    snapshot = Snapshot(samples, durations, observed, ages, np.where(np.isfinite(ages), batch_sizes**-0.5, 1))
    if observed.sum() < _MIN_FINISHED_COUNT or np.isnat(end[observed]).all():
        return snapshot
    # No order that ended before the first listed end is in the table, whether by chance or by a filter.
    min_durations = np.nan_to_num(compute_ages(start, np.nanmin(end[observed]), calendar))
    if dataset.censored.mean() < _MAX_STRAY_FRACTION:
        finished = snapshot.select_samples(observed)
        lower_bounds = np.minimum(min_durations[observed], finished.durations)
        truncation = Truncation(finished.durations, lower_bounds, finished.ages)
        if _is_truncated(dataset, cutoff, truncation):
            return replace(finished, truncation=truncation)
    return _discount_stale_orders(dataset, _drop_filtered_period(snapshot, min_durations > 0))


def _is_truncated(dataset: Dataset, cutoff: np.datetime64 | None, truncation: Truncation) -> bool:
    if cutoff is not None:  # The whole export decides, since at any cutoff some orders are unfinished.
        return take_snapshot(dataset).truncation is not None
    omitted_count = (1 / truncation.window_probabilities - 1).sum()
    return bool(omitted_count >= _MIN_OMITTED_COUNT + _MIN_OMITTED_RATIO * dataset.censored.sum())


def _drop_filtered_period(snapshot: Snapshot, is_early: np.ndarray) -> Snapshot:
    """Drop the orders that started before the first end, if only slow ones are listed: a filter on the end date."""
    if not 10 <= is_early.sum() <= len(snapshot) / 2 or (snapshot.observed & ~is_early).sum() < _MIN_FINISHED_COUNT:
        return snapshot
    early, later = (np.median(snapshot.durations[mask]) for mask in (is_early, ~is_early))
    return snapshot.select_samples(~is_early) if early > 1.5 * later else snapshot


def _discount_stale_orders(dataset: Dataset, snapshot: Snapshot) -> Snapshot:
    """Weight each open order by the probability that it ever closes."""
    if snapshot.observed.all():
        return snapshot
    features = dataset.features.iloc[snapshot.samples]
    fraction, probabilities = estimate_stale_probabilities(
        features, snapshot.durations, snapshot.observed, snapshot.ages
    )
    is_stale, weights = probabilities > _MAX_STALE_PROBABILITY, snapshot.weights * (1 - probabilities)
    discounted = replace(snapshot, weights=weights, stale_samples=snapshot.samples[is_stale], stale_fraction=fraction)
    return discounted.select_samples(~is_stale)
