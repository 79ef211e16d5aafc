"""The ask/tell interface, and the state that all optimizers share."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from leadtime.errors import InputError, LeadtimeError
from leadtime.messages import suggest_name
from leadtime.storage.migration import migrate_optimizer_state


class Proposal(NamedTuple):
    """One generation's candidates."""

    points: np.ndarray  # (population, dimensions), inside the box
    bars: np.ndarray  # (population,) pruning thresholds: any higher score has the same effect as a failure


class Option(NamedTuple):
    """A numeric option, whose valid range is from `low` to `high` inclusive."""

    default: float | None
    low: float = 0.0
    high: float = 100.0


class Optimizer:
    """Minimizes a function on a box, in `iterations + 1` generations of `ask` and `tell`. See `create` for arguments.

    A subclass works in the unit cube, so the papers' range R is 1. It defines `move`, and may define `start`,
    `learn` and `bars`. Every array that it keeps as an attribute is saved and restored.
    """

    OPTIONS: ClassVar[dict[str, Option]] = {}
    adaptive: ClassVar[bool] = True  # whether proposals depend on earlier scores

    def __init__(
        self, lower: ArrayLike, upper: ArrayLike, *, population: int, iterations: int, seed: int, **options: float
    ) -> None:
        self.lower, self.upper = _validate_bounds(lower, upper)
        if population < 2:
            raise InputError(f"`population` must be >= 2, got {population}.")
        if iterations < 0:
            raise InputError(f"`iterations` must be >= 0, got {iterations}.")
        self.population, self.dimensions = population, len(self.lower)
        self.iterations, self.seed = iterations, seed
        self.options = _validate_options(options, self.OPTIONS)
        self.generation = 0
        self.points = np.zeros((population, self.dimensions))  # the latest candidates
        self.best = np.zeros(self.dimensions)  # the papers' g
        self.best_score = np.inf
        self._is_awaiting_scores = False
        self.start(np.random.default_rng([seed, 0, 1]))

    def start(self, rng: Generator) -> None:
        """Create the arrays that the method keeps between generations."""

    def move(self, rng: Generator) -> np.ndarray:
        """Return the next candidates, of shape (population, dimensions). The caller clips them to the unit cube."""
        raise NotImplementedError

    def learn(self, scores: np.ndarray) -> None:
        """Update the method's state from the (population,) scores of `points`. A failure is +inf."""

    def bars(self) -> np.ndarray:
        """Return the pruning threshold of each of `points`: no higher score can affect the search."""
        return np.full(self.population, np.inf)

    def propose_points(self, rng: Generator) -> np.ndarray:
        """Return uniform random points until a candidate has a finite score, and then the result of `move`."""
        return self.move(rng) if np.isfinite(self.best_score) else rng.random(self.points.shape)

    def scheduled(self, first: float, last: float) -> float:
        """Interpolate linearly from `first` at generation 0 to `last` at generation `iterations`."""
        return first + (last - first) * min(self.generation / max(self.iterations, 1), 1)

    def ask(self) -> Proposal:
        """Return this generation's candidates. Repeated calls return the same ones until `tell` is called."""
        if not self._is_awaiting_scores:
            # Each generation has its own stream, so two integers are the random generator's whole state.
            rng = np.random.default_rng([self.seed, self.generation])
            self.points = np.clip(self._validate_points(self.propose_points(rng)), 0, 1)
            self._is_awaiting_scores = True
        return Proposal(self._scale_to_bounds(self.points), self.bars().copy())

    def tell(self, scores: ArrayLike) -> None:
        """Record the candidates' scores, in the order of `ask`, and advance to the next generation.

        Args:
            scores: Of shape (population,) or (population, objectives). NaN and infinities mean failed or pruned.

        Raises:
            InputError: If `scores` has another shape.
            RuntimeError: If `ask` has not been called in this generation.
        """
        self._finish_generation(self._validate_scores(scores, objectives=1)[:, 0])

    @property
    def best_point(self) -> np.ndarray | None:
        """The first point that reached `best_score`, or None if no candidate has a finite score."""
        return self._scale_to_bounds(self.best) if np.isfinite(self.best_score) else None

    def state(self) -> dict[str, np.ndarray]:
        """Return a copy of everything that `restore` needs, as plain arrays.

        Raises:
            RuntimeError: If called between `ask` and `tell`.
        """
        if self._is_awaiting_scores:
            raise RuntimeError("state() is valid only between generations. Call tell() first.")
        return {name: np.array(getattr(self, name)) for name in self._list_state_attributes()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Continue from the state of an optimizer that was created with the same arguments."""
        # The original keys stay, since a user's subclass may have an attribute with one of the migrated names.
        state = {**migrate_optimizer_state(state), **state}
        for name in self._list_state_attributes():
            value = np.array(state[name])
            setattr(self, name, value if isinstance(getattr(self, name), np.ndarray) else value.item())
        self._is_awaiting_scores = False

    def _finish_generation(self, scores: np.ndarray) -> None:
        best_index = scores.argmin()
        if scores[best_index] < self.best_score:
            self.best, self.best_score = self.points[best_index].copy(), float(scores[best_index])
        self.learn(scores)
        self.generation += 1
        self._is_awaiting_scores = False

    def _list_state_attributes(self) -> list[str]:
        arrays = [name for name, value in vars(self).items() if isinstance(value, np.ndarray)]
        return ["seed", "generation", "best_score", *arrays]

    def _scale_to_bounds(self, points: np.ndarray) -> np.ndarray:
        # With rounding, lower + (upper − lower) can exceed upper.
        return np.minimum(self.lower + points * (self.upper - self.lower), self.upper)

    def _validate_points(self, points: ArrayLike) -> np.ndarray:
        array = np.asarray(points, dtype=np.float64)
        if array.shape != (shape := (self.population, self.dimensions)) or np.isnan(array).any():
            raise LeadtimeError(
                f"{type(self).__name__}.move must return an array of shape {shape} without NaN. In generation "
                f"{self.generation} it returned shape {array.shape} with {np.isnan(array).sum()} NaN."
            )
        return array

    def _validate_scores(self, scores: ArrayLike, objectives: int) -> np.ndarray:
        if not self._is_awaiting_scores:
            raise RuntimeError("Call ask() before tell().")
        array = np.asarray(scores, dtype=np.float64)
        matrix = array[:, None] if array.ndim == 1 else array
        if matrix.shape != (self.population, objectives):
            raise InputError(f"scores must have shape {(self.population, objectives)}, got {array.shape}.")
        return np.where(np.isfinite(matrix), matrix, np.inf)


def _validate_bounds(lower: ArrayLike, upper: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    low, high = (np.array(bound, dtype=np.float64, ndmin=1) for bound in (lower, upper))
    if low.ndim != 1 or low.shape != high.shape or not (np.isfinite([low, high]).all() and (low < high).all()):
        raise InputError(f"Bounds must be finite 1-D arrays of equal length with lower < upper, got {low} and {high}.")
    return low, high


def _validate_options(options: Mapping[str, float], declared: Mapping[str, Option]) -> dict[str, float]:
    for name, value in options.items():
        if name not in declared:
            hint = suggest_name(name, declared) or f" Its options: {', '.join(declared) or 'none'}."
            raise InputError(f"The optimizer has no option {name!r}.{hint}")
        _, low, high = declared[name]
        if not low <= value <= high:
            raise InputError(f"The optimizer option {name!r} must be from {low:g} to {high:g}, got {value!r}.")
    defaults = {name: option.default for name, option in declared.items() if option.default is not None}
    return {**defaults, **options}
