"""A real-coded genetic algorithm with one elite."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from leadtime.optimizers.base import Optimizer, Option


class GeneticOptimizer(Optimizer):
    OPTIONS: ClassVar = {
        "crossover": Option(0.8, high=1),
        "mutation": Option(0.05, high=1),
        "blend": Option(0.5),
        "mutation_index": Option(20.0),
    }

    def start(self, rng: Generator) -> None:
        self.scores = np.full(self.population, np.inf)

    def move(self, rng: Generator) -> np.ndarray:
        children = self._apply_crossover(self._select_parents(rng), self._select_parents(rng), rng)
        children = self._apply_mutation(children, rng)
        children[0] = self.best
        return children

    def learn(self, scores: np.ndarray) -> None:
        self.scores = scores

    def _select_parents(self, rng: Generator) -> np.ndarray:
        """Binary tournament selection. A tie goes to the lower index."""
        first, second = np.sort(rng.integers(0, self.population, (2, self.population)), axis=0)
        return self.points[np.where(self.scores[second] < self.scores[first], second, first)]

    def _apply_crossover(self, first_parents: np.ndarray, second_parents: np.ndarray, rng: Generator) -> np.ndarray:
        """Blend crossover: uniform on the parents' interval, widened at each end."""
        blend = self.options["blend"]
        crossed = rng.random((self.population, 1)) < self.options["crossover"]
        fractions = rng.uniform(-blend, 1 + blend, first_parents.shape)
        return first_parents + crossed * fractions * (second_parents - first_parents)

    def _apply_mutation(self, children: np.ndarray, rng: Generator) -> np.ndarray:
        """Polynomial mutation, gene by gene."""
        mutation_draw, u = rng.random((2, *children.shape))
        magnitude = 1 - (2 * np.minimum(u, 1 - u)) ** (1 / (self.options["mutation_index"] + 1))
        return children + (mutation_draw < self.options["mutation"]) * np.sign(u - 0.5) * magnitude
