"""Solutions of earlier candidates, from which later ones start and against which they are pruned."""

from collections.abc import Mapping

import numpy as np

MAX_MEMBER_COUNT = 32
_STATE_KEYS = ("parameters", "scores", "warm_starts", "predictions")


class WarmStartCache:
    """Holds each member's best candidate and the latest generation.

    Only completed generations enter it, so nothing that is read from it depends on scheduling.

    Args:
        sensitivities: (parameter count,) how far a solution moves for a factor of e in each parameter.
        solution_shape: (folds, solution size).
        fold_slices: Each fold's part of a candidate's validation predictions.
    """

    def __init__(
        self, population_size: int, sensitivities: np.ndarray, solution_shape: tuple[int, ...], fold_slices: list[slice]
    ) -> None:
        self._member_count = min(population_size, MAX_MEMBER_COUNT)
        self._sensitivities, self._fold_starts = sensitivities, [part.start for part in fold_slices]
        slot_count = 2 * self._member_count
        self.parameters = np.ones((slot_count, len(sensitivities)))
        self.scores = np.full(slot_count, np.inf)
        self.warm_starts = np.zeros((slot_count, *solution_shape), np.float32)
        self.predictions = np.full((slot_count, fold_slices[-1].stop), np.nan)

    def add_batch(
        self,
        members: np.ndarray,
        parameters: np.ndarray,
        scores: np.ndarray,
        solutions: np.ndarray,
        predictions: np.ndarray,
    ) -> None:
        """Store a batch. `scores` (b,) are infinite for pruned candidates, whose first folds are still reused."""
        for k, best_slot in enumerate((members % self._member_count).tolist()):
            latest_slot = self._member_count + best_slot
            for slot in (latest_slot, best_slot) if scores[k] < self.scores[best_slot] else (latest_slot,):
                self.parameters[slot], self.scores[slot] = parameters[k], scores[k]
                self.warm_starts[slot], self.predictions[slot] = solutions[k], predictions[k]

    def find_warm_starts(self, parameters: np.ndarray) -> np.ndarray:
        """Return (b, folds, solution size): for each fold, the solution of the nearest candidate fitted on it."""
        distances = np.abs(np.log(parameters[:, None] / self.parameters)) @ self._sensitivities
        is_unfitted = np.isnan(self.predictions[:, self._fold_starts])
        nearest = np.where(is_unfitted, np.inf, distances[:, :, None]).argmin(axis=1)
        return self.warm_starts[nearest, np.arange(len(self._fold_starts))]

    def find_nearest_scores(self, scores: np.ndarray) -> np.ndarray | None:
        """Return the slot whose positive score is nearest each of `scores`, or None if no slot has one."""
        slots = np.flatnonzero(np.isfinite(self.scores) & (self.scores > 0))
        return slots[np.abs(scores[:, None] - self.scores[slots]).argmin(axis=1)] if len(slots) else None

    def find_predictions(self, parameters: np.ndarray) -> np.ndarray | None:
        """Return the validation predictions of the fully scored candidate with exactly these parameters."""
        slots = np.flatnonzero((self.parameters == parameters).all(axis=1) & np.isfinite(self.scores))
        return self.predictions[slots[0]] if len(slots) else None

    def get_state(self) -> dict[str, np.ndarray]:
        return {key: getattr(self, key) for key in _STATE_KEYS}

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        for key in _STATE_KEYS:
            setattr(self, key, state[key].copy())
