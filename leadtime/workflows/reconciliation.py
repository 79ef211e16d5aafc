"""Reconciles a checkpoint with its table, which the code that wrote the checkpoint may have read differently."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from leadtime.config.settings import Settings
from leadtime.dataset.builder import build_dataset
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.errors import InputError
from leadtime.features.target_transform import TargetTransform
from leadtime.features.terms import OneHotTerm
from leadtime.messages import format_names
from leadtime.progress import LOGGER
from leadtime.search.loop import select_prefix
from leadtime.tables.table import Table
from leadtime.tuning.checkpoint import Checkpoint
from leadtime.tuning.preprocessing import Preprocessing, fit_dataset_encoding
from leadtime.tuning.sampling import MAX_SEARCH_SAMPLES, subsample_split

_MAX_COMPARED_SAMPLES = 1_000


def reconcile_checkpoint(
    checkpoint: Checkpoint, table: Table, dataset: Dataset, split: Split, settings: Settings
) -> tuple[Dataset, Split]:
    """Return the dataset on which the search of `checkpoint` continues. If there is none, clear `checkpoint`."""
    if (stored := checkpoint.preprocessing) is None:
        return dataset, split
    with suppress(InputError):
        restored = _restore_columns(stored, table, dataset, settings) or (dataset, split)
        if _matches_preprocessing(stored, *restored, settings) and _matches_scores(checkpoint, *restored, settings):
            return restored
    LOGGER.info("%s is now read differently than when the checkpoint was saved, so the search restarts.", table.name)
    checkpoint.clear()
    return dataset, split


def _restore_columns(
    stored: Preprocessing, table: Table, dataset: Dataset, settings: Settings
) -> tuple[Dataset, Split] | None:
    """Return a dataset with every column of `stored` as a feature, or None if `dataset` has them all."""
    if not (names := [name for name in stored.encoding.columns if name not in dataset.features]):
        return None
    categorical = [term.column for term in stored.encoding.terms if isinstance(term, OneHotTerm)]
    update = {"feature": (*settings.feature, *names), "categorical": (*settings.categorical, *categorical)}
    restored, split = build_dataset(table, settings.model_copy(update=update))
    assert restored.provenance is not None
    note = f"The resumed search keeps {format_names(names)}, which a new run would leave out. `inspect` says why."
    return replace(restored, provenance=replace(restored.provenance, notes=[note, *restored.provenance.notes])), split


def _matches_preprocessing(stored: Preprocessing, dataset: Dataset, split: Split, settings: Settings) -> bool:
    """Return whether the training samples give the stored target transform, levels and ranges."""
    target = dataset.target[split.train]
    transform = TargetTransform.fit(target, settings.target_scaling, dataset.offset)
    fresh = fit_dataset_encoding(dataset, split.train, transform, settings.scaling)
    if not {term.key for term in stored.encoding.terms} <= {term.key for term in fresh.terms}:
        return False
    if not set(stored.encoding.columns) <= set(dataset.features):
        return False
    features = dataset.features.iloc[split.train[:_MAX_COMPARED_SAMPLES]]
    return _are_close(transform.transform(target), stored.target_transform.transform(target)) and _are_close(
        stored.encoding.update_from(fresh).transform(features), stored.encoding.transform(features)
    )


def _matches_scores(checkpoint: Checkpoint, dataset: Dataset, split: Split, settings: Settings) -> bool:
    """Return whether the cached validation predictions give their stored scores on the folds of `split`."""
    if not (cache := select_prefix(checkpoint.search_state, "objective.")):
        return True
    assert checkpoint.preprocessing is not None
    search_split = subsample_split(split, MAX_SEARCH_SAMPLES, settings.seed)
    cv = checkpoint.preprocessing.create_problem(dataset, search_split, settings).cv
    if cache["warm_starts"].shape[1:] != cv.fit_weights.shape or cache["predictions"].shape[1] != len(cv.actual):
        return False
    is_scored = np.isfinite(cache["scores"])
    return _are_close(np.array([*map(cv.compute_score, cache["predictions"][is_scored])]), cache["scores"][is_scored])


def _are_close(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.allclose(first, second, atol=1e-6)
