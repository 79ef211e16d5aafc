"""A search: a value that advances one generation at a time, and can be saved between any two."""

from collections.abc import Mapping

import numpy as np

from leadtime.backends.population import Population
from leadtime.config.settings import SearchSettings
from leadtime.optimizers import Optimizer, check_name, create
from leadtime.search.history import History
from leadtime.search.objective import Objective, Status
from leadtime.search.space import ParameterSpace

# A search has converged when this many generations gained less than this fraction of the standard error between folds.
N_ITER_NO_CHANGE = 5
MIN_GAIN_FRACTION = 0.05


def create_optimizer(settings: SearchSettings, dimension_count: int) -> Optimizer:
    """Return the optimizer that `settings` describe, on the unit cube. Invalid options raise `InputError`."""
    for name in settings.optimizer_options:
        check_name(name)
    return create(
        settings.optimizer,
        np.zeros(dimension_count),
        np.ones(dimension_count),
        population=settings.population,
        iterations=settings.iterations,
        seed=settings.get_optimizer_seed(),
        objectives=len(settings.fitness),
        **settings.get_optimizer_options(),
    )


class Search:
    """Minimizes `objective` over `space`.

    Args:
        optimizer: A new optimizer on the unit cube. Its `population` and `iterations` are the budget.
        population: Holds the optimizer, in this process or in an actor.
        prune: Whether the objective is given the optimizer's pruning thresholds.
        early_stop: Whether the search ends once its gains fall below the noise between folds.
        state: The result of `get_state`, to continue a search.
    """

    def __init__(
        self,
        space: ParameterSpace,
        objective: Objective,
        optimizer: Optimizer,
        population: Population,
        *,
        prune: bool = True,
        early_stop: bool = False,
        state: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self._space, self._objective, self._population = space, objective, population
        self._iterations, self._prune, self._early_stop = optimizer.iterations, prune, early_stop
        self.history = History(optimizer.population, space.names, objective.fitness, objective.fold_count)
        if state:
            self.history.restore_records(state["history"])
            objective.set_state(select_prefix(state, "objective."))
        self._step = population.load(optimizer, select_prefix(state or {}, "optimizer."))

    def get_state(self) -> dict[str, np.ndarray]:
        return {
            "history": self.history.records,
            **add_prefix(self._objective.get_state(), "objective."),
            **add_prefix(self._step.state, "optimizer."),
        }

    @property
    def proposed_parameters(self) -> np.ndarray:
        """The next generation's candidates (population, parameter count)."""
        return self._space.to_parameters(self._step.proposal.points)

    @property
    def stop_reason(self) -> str | None:
        """Why the search is finished ("iterations" or "early_stop"), or None while it is not."""
        if self.history.generation_count > self._iterations:
            return "iterations"
        return "early_stop" if self._early_stop and self._has_converged() else None

    def run_generation(self) -> None:
        generation = self.history.allocate_generation()
        generation["parameters"] = self.proposed_parameters
        generation["threshold"] = self._step.proposal.bars if self._prune else np.inf
        duplicates = self._fill_from_cache(generation)
        if len(members := np.array(list(duplicates), int)):
            batch = self._objective.evaluate(
                members, generation["parameters"][members], generation["threshold"][members]
            )
            for field, values in batch._asdict().items():
                generation[field][members] = values
        for member, others in duplicates.items():
            for other in others:
                generation[other] = _mark_cached(generation[member])
        self.history.append_generation(generation)
        self._step = self._population.tell(generation["scores"])

    def _fill_from_cache(self, generation: np.ndarray) -> dict[int, list[int]]:
        """Copy known results into `generation`. Return the members to evaluate, each with its duplicates."""
        first_member: dict[bytes, int] = {}
        duplicates: dict[int, list[int]] = {}
        parameters, thresholds = generation["parameters"], generation["threshold"]
        for member in range(len(generation)):
            known = self.history.find_record(parameters[member])
            if known is not None and (known["status"] != Status.PRUNED or thresholds[member] <= known["threshold"]):
                generation[member] = _mark_cached(known)
            elif (original := first_member.setdefault(parameters[member].tobytes(), member)) == member:
                duplicates[member] = []
            else:
                duplicates[original].append(member)
                thresholds[original] = max(thresholds[original], thresholds[member])
        return duplicates

    def _has_converged(self) -> bool:
        best_scores, records = self.history.best_scores, self.history.records
        if len(best_scores) <= N_ITER_NO_CHANGE + 1 or not np.isfinite(best_scores[-1]).all():
            return False
        best_indices = np.nanargmin(records["scores"], axis=0)
        fold_scores = records["fold_scores"][best_indices, np.arange(len(best_indices))]
        standard_error = np.nanstd(fold_scores, axis=1) / np.sqrt(max(fold_scores.shape[1] - 1, 1))
        gain = best_scores[-1 - N_ITER_NO_CHANGE] - best_scores[-1]
        return bool((gain <= MIN_GAIN_FRACTION * standard_error).all())


def add_prefix(state: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {prefix + key: value for key, value in state.items()}


def select_prefix(state: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    """Return the entries whose key starts with `prefix`, without it."""
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


def _mark_cached(record: np.void) -> np.void:
    copy = record.copy()
    if copy["status"] == Status.SCORED:
        copy["status"] = Status.CACHED
    return copy
