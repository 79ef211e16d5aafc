"""Tests the ensemble that has not seen the hold-out."""

from dataclasses import dataclass, replace

import numpy as np

from leadtime.backends.protocol import Backend
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.evaluation.importance import compute_permutation_importance
from leadtime.evaluation.metrics import get_builtin_metric
from leadtime.model.ensemble import Ensemble
from leadtime.tuning.baselines import BaselinePredictions
from leadtime.tuning.preparation import Preparation
from leadtime.tuning.svr_fit import use_compiled_kernels

_SAMPLES_PER_TASK = 25_000


@dataclass(frozen=True)
class Holdout:
    outputs: dict[str, np.ndarray]  # each of `DURATION_COLUMNS`, for every sample of the dataset
    importance: dict[str, float]
    baselines: dict[str, BaselinePredictions]


def evaluate_holdout(
    ensemble: Ensemble, sample_count: int, metric: str, preparation: Preparation, backend: Backend
) -> Holdout:
    shared = preparation.dataset, backend.put(ensemble)
    importance = backend.submit(_compute_importance, *shared, preparation.split, get_builtin_metric(metric))
    chunks = (slice(first, first + _SAMPLES_PER_TASK) for first in range(0, sample_count, _SAMPLES_PER_TASK))
    parts = backend.gather([backend.submit(_predict_samples, *shared, samples) for samples in chunks])
    return Holdout(
        {name: np.concatenate([part[name] for part in parts]) for name in parts[0]},
        backend.gather([importance])[0],
        dict(zip(preparation.baselines, backend.gather(list(preparation.baselines.values())), strict=True)),
    )


def _compile(ensemble: Ensemble) -> Ensemble:
    return replace(ensemble, members=[use_compiled_kernels(member) for member in ensemble.members])


def _predict_samples(dataset: Dataset, ensemble: Ensemble, samples: slice) -> dict[str, np.ndarray]:
    return _compile(ensemble).predict(dataset.features.iloc[samples], max_threads=1).compute_outputs()


def _compute_importance(dataset: Dataset, ensemble: Ensemble, split: Split, metric: str) -> dict[str, float]:
    features, actual = dataset.features.iloc[split.test], dataset.target[split.test]
    return compute_permutation_importance(_compile(ensemble), features, actual, metric)
