"""A population in a Ray actor, which is replaced and restored if it dies."""

import os
import sys
from contextlib import suppress
from typing import Any

import numpy as np
import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from leadtime.backends.population import LocalPopulation, PopulationStep
from leadtime.errors import LeadtimeError
from leadtime.optimizers import Optimizer
from leadtime.user_code import extend_import_path

_MAX_RESTARTS = 10


class _RemotePopulation(LocalPopulation):
    def __init__(self, import_path: list[str]) -> None:
        """The actor runs on the driver's node, where the driver's `import_path` finds a user's optimizer."""
        extend_import_path(import_path)


_PopulationActor: Any = ray.remote(num_cpus=0)(_RemotePopulation)


class ActorPopulation:
    """Ray's own retries are disabled: a restarted actor would be empty, and a repeated `tell` would count twice."""

    def __init__(self) -> None:
        self._actor = _create_actor()

    def load(self, optimizer: Optimizer, state: dict[str, np.ndarray]) -> PopulationStep:
        self._optimizer, self._state = optimizer, state
        return self._run_step(None, is_loaded=False)

    def tell(self, scores: np.ndarray) -> PopulationStep:
        return self._run_step(scores, is_loaded=True)

    def close(self) -> None:
        """Kill the actor. Dropping the handle is not enough, since an earlier failure's traceback may refer to it."""
        with suppress(RayError):
            ray.kill(self._actor)

    def _run_step(self, scores: np.ndarray | None, is_loaded: bool, restart_count: int = 0) -> PopulationStep:
        try:
            if not is_loaded:
                step: PopulationStep = ray.get(self._actor.load.remote(self._optimizer, self._state))
            if scores is not None:
                step = ray.get(self._actor.tell.remote(scores))
        except (RayActorError, OutOfMemoryError) as error:  # The latter if Ray's memory monitor ended the actor.
            if restart_count == _MAX_RESTARTS:
                cause = str(error).strip().partition("\n")[0]
                raise LeadtimeError(
                    f"The optimizer's process ended {restart_count + 1} times in a row. "
                    f"A saved run can be resumed. {cause}"
                ) from None
            self.close()
            self._actor = _create_actor()
            return self._run_step(scores, is_loaded=False, restart_count=restart_count + 1)
        self._state = step.state
        return step


def _create_actor() -> Any:
    # Ray ignores a soft affinity for an actor with num_cpus=0, and schedules it on a random node.
    on_driver_node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return _PopulationActor.options(scheduling_strategy=on_driver_node).remote(list(map(os.path.abspath, sys.path)))
