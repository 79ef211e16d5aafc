"""Scores validation predictions fold by fold."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from leadtime.errors import InputError
from leadtime.evaluation.metrics import compute_sample_losses, reduce_losses
from leadtime.features.target_transform import TargetTransform
from leadtime.search.pruning import should_prune
from leadtime.tuning.user_fitness import FitnessFunction, call_fitness
from leadtime.user_code import import_function, is_reference


@dataclass(frozen=True)
class CrossValidation:
    """The folds of a search and the metrics on them.

    Predictions are on the transformed scale, and are concatenated: the first fold's validation samples, then the
    second's, and so on.
    """

    target: np.ndarray  # (n,)
    target_transform: TargetTransform
    folds: list[tuple[np.ndarray, np.ndarray]]  # (fit, validation) indices into `target`
    fitness: tuple[str, ...]
    # A user's functions by name, for a worker that cannot import them.
    functions: Mapping[str, FitnessFunction] = field(default_factory=dict)

    @cached_property
    def y(self) -> np.ndarray:
        return self.target_transform.transform(self.target)

    @cached_property
    def validation_indices(self) -> np.ndarray:
        return np.concatenate([validation for _, validation in self.folds])

    @cached_property
    def actual(self) -> np.ndarray:
        return self.target[self.validation_indices]

    @cached_property
    def fold_slices(self) -> list[slice]:
        boundaries = np.cumsum([0] + [len(validation) for _, validation in self.folds]).tolist()
        return [slice(*pair) for pair in pairwise(boundaries)]

    @cached_property
    def fit_weights(self) -> np.ndarray:
        """(folds, n): 1 where the fold fits the sample, otherwise 0."""
        weights = np.zeros((len(self.folds), len(self.target)))
        for fold, (fit, _) in enumerate(self.folds):
            weights[fold, fit] = 1
        return weights

    def compute_losses(self, predictions: np.ndarray, metric: str | None = None) -> np.ndarray:
        """Return the sample losses of `predictions` (..., k) for the first k validation samples.

        `metric` defaults to the first fitness.
        """
        metric, transform = metric or self.fitness[0], self.target_transform
        # The papers score the raw regressor, but a logarithm needs the lower bound that durations have.
        invert = transform.to_durations if metric == "log_error" else transform.inverse_transform
        return compute_sample_losses(
            metric, self.actual[: predictions.shape[-1]], invert(predictions), transform.offset
        )

    def compute_fold_scores(self, predictions: np.ndarray) -> np.ndarray:
        """Map `predictions` (candidates, validation samples) to scores (candidates, fitnesses, folds)."""
        scores = np.empty((len(predictions), len(self.fitness), len(self.folds)))
        for k, metric in enumerate(self.fitness):
            if is_reference(metric):
                scores[:, k] = self._compute_user_scores(metric, predictions)
                continue
            losses = self.compute_losses(predictions, metric)
            for fold, part in enumerate(self.fold_slices):
                scores[:, k, fold] = reduce_losses(metric, losses[:, part], self.actual[part])
        return scores

    def average_folds(self, fold_scores: np.ndarray) -> np.ndarray:
        """Map (..., fitnesses, folds) to (..., fitnesses), over the folds on which each fitness is defined."""
        return np.where(self._is_defined, fold_scores, 0).sum(axis=-1) / self._is_defined.sum(axis=1)

    def compute_score(self, predictions: np.ndarray) -> float:
        """Return the first fitness of one candidate's `predictions` (validation samples,)."""
        return float(self.average_folds(self.compute_fold_scores(predictions[None]))[0, 0])

    def find_pruned(self, predictions: np.ndarray, reference_losses: np.ndarray, fold: int) -> np.ndarray:
        """Return a mask of the candidates to prune after `fold`. Both arrays are (candidates, validation samples)."""
        count = self.fold_slices[fold].stop
        return should_prune(self.compute_losses(predictions[:, :count]), reference_losses[:, :count], len(self.actual))

    def _compute_user_scores(self, name: str, predictions: np.ndarray) -> np.ndarray:
        function = self.functions.get(name) or import_function(name)
        transform = self.target_transform
        # The target of `SwarmSVR` may be negative.
        rows = (transform.to_durations if self.target.min() >= 0 else transform.inverse_transform)(predictions)
        scores = np.array(
            [[call_fitness(name, function, self.actual[part], row[part]) for part in self.fold_slices] for row in rows]
        )
        if len(self.fitness) > 1 and (scores < 0).any():
            raise InputError(f"A Pareto front needs scores >= 0, and the fitness {name!r} gave {np.nanmin(scores):g}.")
        return scores

    @cached_property
    def _is_defined(self) -> np.ndarray:
        """(fitnesses, folds). A user's fitness counts as defined, so that its NaN is a failure."""
        actuals = [self.actual[part] for part in self.fold_slices]
        return np.isfinite([[reduce_losses(metric, np.zeros(1), each) for each in actuals] for metric in self.fitness])
