"""The base class of optimizers that wrap another library."""

from types import ModuleType
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from leadtime.errors import import_extra
from leadtime.optimizers.base import Optimizer


class LibraryOptimizer(Optimizer):
    """Its state is the observed points and scores. The library's objects are rebuilt from those, and never saved."""

    module: ClassVar[str]

    @property
    def library(self) -> ModuleType:
        return import_extra(self.module, "controls")

    def start(self, rng: Generator) -> None:
        _ = self.library  # a missing library is reported before any candidate is scored
        self.observed_points = np.empty((0, *self.points.shape))
        self.observed_scores = np.empty((0, self.population))

    def learn(self, scores: np.ndarray) -> None:
        self.observed_points = np.concatenate([self.observed_points, [self.points]])
        self.observed_scores = np.concatenate([self.observed_scores, [scores]])
