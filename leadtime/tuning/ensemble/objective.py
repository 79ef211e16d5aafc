"""A booster's out-of-fold quantile loss as a search objective."""

from collections.abc import Mapping
from math import isqrt

import numpy as np

from leadtime.backends.population import Population
from leadtime.backends.protocol import Handle
from leadtime.config.settings import SearchSettings
from leadtime.optimizers import create
from leadtime.search.loop import Search
from leadtime.search.objective import BatchScores, Status
from leadtime.search.space import Space
from leadtime.tuning.ensemble.members import DEFAULT_CAPACITY
from leadtime.tuning.ensemble.scheduler import MemberScheduler

_SPACE = Space(names=("capacity",), low=(0,), high=(1,), logarithmic=False)
# The relative loss that is charged per unit of distance from the default capacity, since the scores are noisy.
_DISTANCE_PENALTY = 0.02


class BoosterObjective:
    """Implements `search.objective.Objective`. The inner folds are pooled, so it has one fold."""

    fitness, fold_count = ("quantile_loss",), 1

    def __init__(self, name: str, scheduler: MemberScheduler) -> None:
        self._name, self._scheduler = name, scheduler

    def submit_candidates(self, parameters: np.ndarray) -> list[list[list[Handle]]]:
        """Start the fits of each candidate on each inner fold, without waiting for them."""
        scheduler = self._scheduler
        return [
            [scheduler.submit_booster(self._name, capacity, fold) for fold in scheduler.inner_folds]
            for capacity in parameters[:, 0].tolist()
        ]

    def evaluate(self, members: np.ndarray, parameters: np.ndarray, thresholds: np.ndarray) -> BatchScores:
        validation, losses = self._scheduler.create_validation(self._scheduler.inner_folds), []
        for folds in self.submit_candidates(parameters):
            quantiles = np.vstack([self._scheduler.gather_fit(handles).predictions for handles in folds])
            losses.append(validation.compute_loss(quantiles[validation.indices])[0])
        scores = np.array(losses)[:, None] * (1 + _DISTANCE_PENALTY * np.abs(parameters - DEFAULT_CAPACITY))
        return BatchScores(scores, scores[:, :, None], np.full(len(scores), Status.SCORED))

    def get_state(self) -> dict[str, np.ndarray]:
        return {}

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        """It has no state: every score is a pure function of the parameters."""


def start_booster_search(
    name: str, scheduler: MemberScheduler, population: Population, settings: SearchSettings
) -> Search:
    """Return a search whose candidates are already on the workers.

    It has one dimension, so one generation on a grid covers it, and all of its work is parallel.
    """
    objective = BoosterObjective(name, scheduler)
    optimizer = create("grid", [0], [1], population=2 * isqrt(settings.effort), iterations=0, seed=settings.seed)
    search = Search(_SPACE, objective, optimizer, population)
    objective.submit_candidates(search.proposed_parameters)
    return search


def finish_booster_search(search: Search) -> float:
    """Wait for the candidates, and return the best capacity."""
    search.run_generation()
    return float(search.history.records["parameters"][search.history.select_best_index(), 0])
