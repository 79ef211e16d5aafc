"""Multi-objective optimization: the search, the Pareto front, and the selection of a point on it."""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from leadtime.optimizers.base import Optimizer
from leadtime.storage.migration import migrate_optimizer_state


def front(scores: ArrayLike) -> np.ndarray:
    """Return the indices of the non-dominated rows of `scores` (n, k), by ascending first objective.

    Rows with a non-finite score are excluded, and only the first of equal rows is kept.
    """
    matrix = np.asarray(scores, dtype=np.float64)
    rows = np.flatnonzero(np.isfinite(matrix).all(axis=1))
    # In this order a row can only be dominated by an earlier one.
    rows = rows[np.lexsort(matrix[rows].T[::-1])]
    if matrix.shape[1] == 2:
        second = matrix[rows, 1]
        return rows[second < np.minimum.accumulate(np.append(np.inf, second))[:-1]]
    kept = []
    while len(rows):
        kept.append(rows[0])
        rows = rows[(matrix[rows] < matrix[rows[0]]).any(axis=1)]
    return np.array(kept, dtype=np.intp)


def compromise(scores_of_front: ArrayLike) -> int:
    """Return the index of the row of (n, k) scores nearest the ideal point, after min-max scaling each objective."""
    matrix = np.asarray(scores_of_front, dtype=np.float64)
    spans = np.ptp(matrix, axis=0)
    scaled = (matrix - matrix.min(axis=0)) / np.where(spans > 0, spans, 1)
    return int(np.linalg.norm(scaled, axis=1).argmin())


def build_objective_weights(objectives: int, population: int) -> np.ndarray:
    """Return one row of objective weights for each subpopulation. A larger `population` gets more rows."""
    one_hot, uniform = np.eye(objectives), np.full((1, objectives), 1 / objectives)
    if population >= 5 * (2 * objectives + 1):
        return np.vstack([one_hot, uniform, (one_hot + uniform) / 2])
    if population >= 2 * (objectives + 1):
        return np.vstack([one_hot, uniform])
    return one_hot if population >= 2 * objectives else uniform


class ParetoOptimizer(Optimizer):
    """Subpopulations of one optimizer class, each minimizing its own weighted sum of log scores.

    Logarithms make the weights independent of the objectives' units. `best_score` is the lowest geometric mean of a
    candidate's scores.
    """

    def __init__(
        self,
        optimizer_class: type[Optimizer],
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        population: int,
        iterations: int,
        seed: int,
        objectives: int,
        **options: float,
    ) -> None:
        super().__init__(lower, upper, population=population, iterations=iterations, seed=seed)
        # A non-adaptive optimizer is not split: several grids would repeat each other's points.
        self.weights = build_objective_weights(objectives, population if optimizer_class.adaptive else 0)
        self.member_indices = np.array_split(np.arange(population), len(self.weights))
        seeds = np.random.SeedSequence(seed).generate_state(len(self.weights)).tolist()
        cube = np.zeros(self.dimensions), np.ones(self.dimensions)
        self.subpopulations = [
            optimizer_class(
                *cube, population=len(member_indices), iterations=iterations, seed=subpopulation_seed, **options
            )
            for member_indices, subpopulation_seed in zip(self.member_indices, seeds, strict=True)
        ]

    def propose_points(self, rng: Generator) -> np.ndarray:
        return np.vstack([subpopulation.ask().points for subpopulation in self.subpopulations])

    def tell(self, scores: ArrayLike) -> None:
        matrix = self._validate_scores(scores, objectives=self.weights.shape[1])
        # NaN propagates a failure on one objective to every sum; the logarithm of a zero score must stay finite.
        logs = np.log(np.where(np.isinf(matrix), np.nan, np.maximum(matrix, np.finfo(float).tiny)))
        for subpopulation, member_indices, weights in zip(
            self.subpopulations, self.member_indices, self.weights, strict=True
        ):
            subpopulation.tell((logs[member_indices] * weights).sum(axis=1))
        self._finish_generation(np.nan_to_num(np.exp(logs.mean(axis=1)), nan=np.inf))

    def state(self) -> dict[str, np.ndarray]:
        state = super().state()
        for index, subpopulation in enumerate(self.subpopulations):
            state |= {f"subpopulation{index}_{name}": value for name, value in subpopulation.state().items()}
        return state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        state = {**migrate_optimizer_state(state), **state}
        super().restore(state)
        for index, subpopulation in enumerate(self.subpopulations):
            prefix = f"subpopulation{index}_"
            subpopulation.restore({name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)})
