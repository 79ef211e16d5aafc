"""The tree-structured Parzen estimator, from Optuna."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import numpy as np
from numpy.random import Generator

from leadtime.optimizers.library import LibraryOptimizer


class TpeOptimizer(LibraryOptimizer):
    module = "optuna"

    def move(self, rng: Generator) -> np.ndarray:
        optuna = self.library
        space = {f"x{axis}": optuna.distributions.FloatDistribution(0, 1) for axis in range(self.dimensions)}
        observations = zip(self.observed_points.reshape(-1, self.dimensions), self.observed_scores.ravel(), strict=True)
        with _suppress_output(optuna):
            # The constant liar strategy keeps one generation's candidates apart.
            sampler = optuna.samplers.TPESampler(seed=int(rng.integers(2**32)), multivariate=True, constant_liar=True)
            study = optuna.create_study(sampler=sampler)
            for point, score in observations:
                params = dict(zip(space, point, strict=True))
                study.add_trial(optuna.create_trial(params=params, distributions=space, value=score))
            proposals = [study.ask(space).params for _ in range(self.population)]
        return np.array([[params[name] for name in space] for params in proposals])


@contextmanager
def _suppress_output(optuna: ModuleType) -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
