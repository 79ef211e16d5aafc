"""Grid search on the finest regular grid within the evaluation budget."""

from itertools import count
from math import gcd, prod

import numpy as np
from numpy.random import Generator

from leadtime.optimizers.random_search import RandomSearch

INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2


def compute_grid_shape(budget: int, dimensions: int) -> list[int]:
    """Return cell counts per axis that differ by at most one, with the largest product <= `budget`."""
    shape = [max(int(budget ** (1 / dimensions)) - 1, 1)] * dimensions
    while True:
        finer_shape = [*shape[1:], shape[0] + 1]
        if prod(finer_shape) > budget:
            return shape
        shape = finer_shape


class GridSearch(RandomSearch):
    """Evaluates each cell's center once, and uses the remaining budget for random search."""

    def propose_points(self, rng: Generator) -> np.ndarray:
        shape = np.array(compute_grid_shape(self.population * (self.iterations + 1), self.dimensions))
        cell_count = int(shape.prod())
        # Striding by the golden ratio covers the whole box early, in case the search is stopped.
        stride = next(step for step in count(round(cell_count * INVERSE_GOLDEN_RATIO)) if gcd(step, cell_count) == 1)
        evaluation_indices = (self.generation * self.population + np.arange(self.population))[:, None]
        indices = (evaluation_indices * stride % cell_count) // (cell_count // shape.cumprod()) % shape
        return np.where(evaluation_indices < cell_count, (indices + 0.5) / shape, self.move(rng))
