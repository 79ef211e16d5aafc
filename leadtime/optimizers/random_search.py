"""Random search: the baseline for the other optimizers."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from leadtime.optimizers.base import Optimizer


class RandomSearch(Optimizer):
    adaptive: ClassVar = False

    def move(self, rng: Generator) -> np.ndarray:
        return rng.random(self.points.shape)

    def bars(self) -> np.ndarray:
        return np.full(self.population, self.best_score)
