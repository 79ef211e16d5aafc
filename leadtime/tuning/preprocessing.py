"""What is learned from the training samples before the search: encoding, columns, kernel and search space."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from leadtime.config.settings import SearchSettings
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.errors import InputError
from leadtime.features.cross_fitting import CrossFittedEncoder
from leadtime.features.encoding import Encoding, fit_encoding
from leadtime.features.selection import SelectionSummary, eliminate_by_forest, select_by_grey_grade
from leadtime.features.target_transform import TargetTransform
from leadtime.features.weights import STEP_COUNT, fit_term_weights
from leadtime.search.space import Space
from leadtime.svr.kernels import KERNELS
from leadtime.svr.solver import TrainingMatrix
from leadtime.tuning.cross_validation import CrossValidation
from leadtime.tuning.sampling import MAX_SEARCH_SAMPLES, subsample_split
from leadtime.tuning.svr_objective import SVR_PARAMETERS
from leadtime.tuning.svr_tasks import SvrProblem

# Columns are selected and weighted on as many samples as have this many encoded values in total.
_MAX_SELECTION_ENTRIES = 4_000_000


class Preprocessing(BaseModel, frozen=True):
    encoding: Encoding
    target_transform: TargetTransform
    kernel: str
    space: Space
    selection: SelectionSummary | None

    @classmethod
    def fit(
        cls, dataset: Dataset, split: Split, settings: SearchSettings, transform: TargetTransform | None = None
    ) -> Self:
        """Learn from `split.train` alone. Raises `InputError` if no column varies there."""
        transform = transform or TargetTransform.fit(
            dataset.target[split.train], settings.target_scaling, dataset.offset
        )
        encoding = fit_dataset_encoding(dataset, split.train, transform, settings.scaling)
        if not encoding.terms:
            raise InputError("No column varies among the training rows, so there is nothing to learn from.")
        max_samples = max(_MAX_SELECTION_ENTRIES // len(encoding.term_indices), MAX_SEARCH_SAMPLES)
        samples = subsample_split(split, max_samples, settings.seed).train
        y, groups = (
            transform.transform(dataset.target[samples]),
            None if dataset.groups is None else dataset.groups[samples],
        )

        def encode_samples(encoding: Encoding) -> np.ndarray:
            return create_encoder(dataset, split.train, transform, encoding).transform(samples)

        selection = None
        if settings.select != "none":
            selection = _select_columns(encoding, encode_samples(encoding), y, groups, settings)
            encoding = encoding.select_columns(selection.kept)
        kernel: str = "rbf" if settings.kernel == "auto" else settings.kernel
        if settings.learn_weights:
            kernels = ("laplace", "rbf") if settings.kernel == "auto" else (kernel,)
            X = encode_samples(encoding)
            # Over time the SVR is a minor member of an ensemble, and finer weights gain nothing.
            step_count = STEP_COUNT * 2 // 5 if settings.ensemble and split.kind == "time" else STEP_COUNT
            weights, kernel = fit_term_weights(X, y, encoding.term_indices, groups, kernels, settings.seed, step_count)
            encoding = encoding.apply_weights(weights)
        space = _create_space(encode_samples(encoding), y, settings)
        return cls(encoding=encoding, target_transform=transform, kernel=kernel, space=space, selection=selection)

    def create_encoder(self, dataset: Dataset, split: Split) -> CrossFittedEncoder:
        """`split` is the one that was passed to `fit`."""
        return create_encoder(dataset, split.train, self.target_transform, self.encoding)

    def create_problem(self, dataset: Dataset, split: Split, settings: SearchSettings) -> SvrProblem:
        cv = CrossValidation(dataset.target[split.train], self.target_transform, split.folds, settings.fitness)
        return SvrProblem(cv, KERNELS[self.kernel], settings.step_limit)


def fit_dataset_encoding(dataset: Dataset, samples: np.ndarray, transform: TargetTransform, scaling: str) -> Encoding:
    """Return an unweighted encoding of every column, learned from the sample indices `samples`."""
    y = transform.transform(dataset.target[samples])
    return fit_encoding(dataset.features.iloc[samples], scaling, y, dataset.start_column)


def create_encoder(
    dataset: Dataset, samples: np.ndarray, transform: TargetTransform, encoding: Encoding
) -> CrossFittedEncoder:
    """Return an encoder of the dataset's samples, for an `encoding` that was learned from `samples`."""
    y = np.full(len(dataset), np.nan)
    y[samples] = transform.transform(dataset.target[samples])
    return CrossFittedEncoder(encoding, dataset.features, samples, y, dataset.groups)


def build_training_matrix(
    dataset: Dataset, split: Split, preprocessing: Preprocessing, samples: np.ndarray
) -> TrainingMatrix:
    return TrainingMatrix.from_features(preprocessing.create_encoder(dataset, split).transform(samples))


def _select_columns(
    encoding: Encoding, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None, settings: SearchSettings
) -> SelectionSummary:
    column_of_term, names = pd.factorize(pd.Index([term.column for term in encoding.terms]))
    column_indices, keep = column_of_term[encoding.term_indices], settings.keep_features
    if settings.select == "grey":
        return select_by_grey_grade(X, y, column_indices, keep=keep).summarize(list(names))
    return eliminate_by_forest(X, y, column_indices, seed=settings.seed, keep=keep, groups=groups).summarize(
        list(names)
    )


def _create_space(X: np.ndarray, y: np.ndarray, settings: SearchSettings) -> Space:
    """A range that `settings` leave open scales with the target's spread, or the typical distance between samples."""
    spread, distance = float(y.std()) or 1, float(np.sqrt(2 * X.var(axis=0).sum())) or 1
    low, high = zip(
        settings.c_range or (0.05 * spread, 200 * spread),
        settings.epsilon_range or (0.003 * spread, 0.6 * spread),
        settings.sigma_range or (0.1 * distance, 20 * distance),
        strict=True,
    )
    return Space(names=SVR_PARAMETERS, low=low, high=high, logarithmic=settings.search_scale == "log")
