"""CMA-ES, from the cmaes package."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from leadtime.optimizers.base import Option
from leadtime.optimizers.library import LibraryOptimizer


class CmaEsOptimizer(LibraryOptimizer):
    module = "cmaes"
    OPTIONS: ClassVar = {"step": Option(0.25, low=1e-6, high=1)}

    _strategy: Any = None
    _replayed_count = 0

    def move(self, rng: Generator) -> np.ndarray:
        for generation in range(self._replayed_count, self.generation):
            self._replay_generation(self.observed_points[generation], self.observed_scores[generation])
        self._replayed_count = self.generation
        self._strategy.reseed_rng(int(rng.integers(2**32)))
        return np.array([self._strategy.ask() for _ in range(self.population)])

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        super().restore(state)
        self._strategy, self._replayed_count = None, 0

    def __getstate__(self) -> dict[str, Any]:
        # The library pickles one triangle of the covariance matrix, which changes the last bits of the other.
        return {**vars(self), "_strategy": None, "_replayed_count": 0}

    def _replay_generation(self, points: np.ndarray, scores: np.ndarray) -> None:
        if np.isinf(scores).all():
            return
        ranked = points[np.argsort(scores, kind="stable")]
        if self._strategy is not None:
            # Ranks are all that the method uses, and unlike scores they are finite.
            self._strategy.tell([(point, rank) for rank, point in enumerate(ranked)])
        if self._strategy is None or self._strategy.should_stop():
            self._strategy = self._create_strategy(ranked[0])

    def _create_strategy(self, point: np.ndarray) -> Any:
        bounds = np.tile([0.0, 1.0], (self.dimensions, 1))
        with np.errstate(divide="ignore"):  # harmless, in populations of two and three
            return self.library.CMA(point, self.options["step"], bounds=bounds, population_size=self.population)
