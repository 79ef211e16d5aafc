"""The fits that follow the search for one SVR on finished orders alone, as in the papers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from leadtime.backends.protocol import Backend, Handle
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Fold, Split
from leadtime.model.calibration import Calibration
from leadtime.model.ensemble import Combination, Ensemble
from leadtime.tuning.final_fit import FinalFit
from leadtime.tuning.preparation import Preparation
from leadtime.tuning.svr_fit import SvrSpec, estimate_final_fit_memory, fit_training_svr, predict_fold, refit_svr


def fit_single_svr(
    dataset: Dataset,
    split: Split,
    spec: SvrSpec,
    preparation: Preparation,
    backend: Backend,
    predictions: np.ndarray | None,
) -> FinalFit:
    """Fit and calibrate the SVR. `predictions` are the search's out-of-fold ones, if it has them."""
    search_split, transform = preparation.search_split, spec.preprocessing.target_transform
    samples = np.flatnonzero(dataset.mature) if spec.settings.refit else split.train

    def submit(task: Callable[..., Any], argument: Any) -> Handle:
        return backend.submit(task, preparation.dataset, spec, argument, memory=estimate_final_fit_memory(len(dataset)))

    tasks = [submit(fit_training_svr, preparation.split)] if len(split.test) else []
    if spec.settings.refit or not tasks:
        tasks.append(submit(refit_svr, samples))
    train, folds = search_split.train, search_split.folds
    if len(train) < len(split.train) and split.kind == "random":
        # A model of all samples has smaller errors than those of the subsample. Over time, drift outweighs that.
        train, folds, predictions = split.train, split.folds[:1], None
    if predictions is None:
        predictions = predict_folds(train, folds, spec, preparation, backend)
    actual = dataset.target[np.concatenate([train[validation] for _, validation in folds])]
    combination = Combination([1.0], [0.0], Calibration.fit(predictions, actual, transform), transform)
    ensembles = [Ensemble([member], combination) for member in backend.gather(tasks)]
    return FinalFit(ensembles[-1], ensembles[0], samples, len(actual), [])


def predict_folds(
    train: np.ndarray, folds: list[Fold], spec: SvrSpec, preparation: Preparation, backend: Backend
) -> np.ndarray:
    """Return the concatenated predictions for the validation samples of `folds`, from fits without warm starts."""
    shared, memory = (preparation.dataset, spec, preparation.split), estimate_final_fit_memory(len(train))
    tasks = [
        backend.submit(predict_fold, *shared, train[fit], train[validation], memory=memory) for fit, validation in folds
    ]
    return np.concatenate(backend.gather(tasks))
