"""The base class of the two particle swarm optimizers."""

import numpy as np
from numpy.random import Generator

from leadtime.optimizers.base import Optimizer


class SwarmOptimizer(Optimizer):
    """Tracks each particle's personal best point, the papers' p."""

    def start(self, rng: Generator) -> None:
        self.personal_best = np.zeros_like(self.points)
        self.personal_best_score = np.full(self.population, np.inf)

    def learn(self, scores: np.ndarray) -> None:
        # Until a particle has a finite score, p is its latest position, so that no failed point attracts it.
        moved = (scores < self.personal_best_score) | np.isinf(self.personal_best_score)
        self.personal_best[moved], self.personal_best_score[moved] = self.points[moved], scores[moved]

    def bars(self) -> np.ndarray:
        return self.personal_best_score
