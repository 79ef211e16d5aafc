"""The grasshopper optimization algorithm."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from leadtime.optimizers.base import Optimizer, Option

# Distances are taken modulo 2, so their scale matters. Each side of the shipyard paper's box spans three decades.
CUBE_SIDE_LENGTH = 3.0


class GrasshopperOptimizer(Optimizer):
    OPTIONS: ClassVar = {
        "attraction": Option(0.5),
        "length_scale": Option(1.5, low=0.01),
        "c": Option(1.0),
        "c_end": Option(0.00004),
    }

    def move(self, rng: Generator) -> np.ndarray:
        c = self.scheduled(self.options["c"], self.options["c_end"])
        return self.best + c * c / 2 * np.array([self._compute_social_force(point) for point in self.points])

    def bars(self) -> np.ndarray:
        return np.full(self.population, self.best_score)

    def _compute_social_force(self, point: np.ndarray) -> np.ndarray:
        offsets = (self.points - point) * CUBE_SIDE_LENGTH
        distances = np.linalg.norm(offsets, axis=1, keepdims=True)
        r = 2 + distances % 2
        strength = self.options["attraction"] * np.exp(-r / self.options["length_scale"]) - np.exp(-r)
        return (strength * offsets / np.where(distances > 0, distances, 1)).sum(axis=0)
