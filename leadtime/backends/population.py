"""The ask/tell interface to one optimizer, which may run in another process."""

from copy import deepcopy
from typing import NamedTuple, Protocol

import numpy as np

from leadtime.optimizers import Optimizer, Proposal


class PopulationStep(NamedTuple):
    state: dict[str, np.ndarray]  # taken before `ask`, so that restoring it reproduces `proposal`
    proposal: Proposal


class Population(Protocol):
    def load(self, optimizer: Optimizer, state: dict[str, np.ndarray]) -> PopulationStep:
        """Copy an unused `optimizer`, restore `state` unless it is empty, and ask for a proposal."""

    def tell(self, scores: np.ndarray) -> PopulationStep:
        """Report the `scores` of the last proposal, and ask for the next."""


class LocalPopulation:
    """A `Population` in the current process."""

    def load(self, optimizer: Optimizer, state: dict[str, np.ndarray]) -> PopulationStep:
        self._optimizer = deepcopy(optimizer)  # Arrays from Ray's object store are read-only.
        if state:
            self._optimizer.restore(state)
        return self._ask()

    def tell(self, scores: np.ndarray) -> PopulationStep:
        self._optimizer.tell(scores)
        return self._ask()

    def _ask(self) -> PopulationStep:
        return PopulationStep(self._optimizer.state(), self._optimizer.ask())
