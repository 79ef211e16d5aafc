"""What a search needs of the function that it minimizes."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np


class Status(IntEnum):
    SCORED = 0
    CACHED = 1
    PRUNED = 2
    STEP_LIMIT = 3
    FAILED = 4


# How `history.parquet` spells each status.
STATUS_LABELS = ("scored", "cached", "dropped", "step_limit", "failed")


class BatchScores(NamedTuple):
    scores: np.ndarray  # (candidates, fitnesses); NaN if pruned or failed
    fold_scores: np.ndarray  # (candidates, fitnesses, folds)
    status: np.ndarray  # (candidates,) of `Status`


class Objective(Protocol):
    """Scores batches of candidates. The result may depend on earlier batches, but not on how work is scheduled."""

    @property
    def fitness(self) -> tuple[str, ...]:
        """The names of the scores. Lower is better."""

    @property
    def fold_count(self) -> int: ...

    def evaluate(self, members: np.ndarray, parameters: np.ndarray, thresholds: np.ndarray) -> BatchScores:
        """Score a batch.

        Args:
            members: (b,) each candidate's index in the population.
            parameters: (b, parameter count).
            thresholds: (b,) a candidate may be pruned once its first score is certain to exceed its threshold.
        """

    def get_state(self) -> dict[str, np.ndarray]:
        """Return whatever later batches depend on, for a checkpoint."""

    def set_state(self, state: Mapping[str, np.ndarray]) -> None: ...
