"""The record of every candidate of a search, in order."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from leadtime.errors import LeadtimeError
from leadtime.optimizers.pareto import compromise, front
from leadtime.search.objective import STATUS_LABELS


class History:
    """One record for each candidate, in a structured array whose capacity doubles."""

    def __init__(
        self, population_size: int, parameter_names: tuple[str, ...], fitness: tuple[str, ...], fold_count: int
    ) -> None:
        self._population_size, self._parameter_names, self._fitness = population_size, parameter_names, fitness
        fields = [
            ("parameters", float, (len(parameter_names),)),
            ("threshold", float),
            ("status", np.int8),
            ("scores", float, (len(fitness),)),
            ("fold_scores", float, (len(fitness), fold_count)),
        ]
        self._records = np.zeros(0, np.dtype(fields))
        self._latest_index: dict[bytes, int] = {}
        self._size = 0
        self.best_scores: list[np.ndarray] = []  # by generation: the lowest score so far, for each fitness

    @property
    def records(self) -> np.ndarray:
        return self._records[: self._size]

    @property
    def generation_count(self) -> int:
        return len(self.best_scores)

    def allocate_generation(self) -> np.ndarray:
        """Return zeroed records (population_size,) to be filled in and appended."""
        return np.zeros(self._population_size, self._records.dtype)

    def find_record(self, parameters: np.ndarray) -> np.void | None:
        """Return the latest record with exactly these parameters."""
        index = self._latest_index.get(parameters.tobytes())
        return None if index is None else self._records[index]

    def append_generation(self, generation: np.ndarray) -> None:
        end = self._size + len(generation)
        if end > len(self._records):
            self._records = np.resize(self._records, 2 * end)
        self._records[self._size : end] = generation
        self._latest_index.update((row.tobytes(), self._size + k) for k, row in enumerate(generation["parameters"]))
        self._size = end
        lowest = np.fmin.reduce(generation["scores"], initial=np.inf)
        self.best_scores.append(np.minimum(lowest, self.best_scores[-1]) if self.best_scores else lowest)

    def restore_records(self, records: np.ndarray) -> None:
        for generation in records.reshape(-1, self._population_size):
            self.append_generation(generation)

    def find_front(self) -> np.ndarray:
        """Return the indices of the non-dominated records. With one fitness, that is the best record.

        Raises:
            LeadtimeError: If no candidate has a score.
        """
        indices = front(self.records["scores"])
        if not len(indices):
            raise LeadtimeError(f"No candidate could be scored: the fitness was undefined for all {self._size:,}.")
        return indices

    def select_best_index(self) -> int:
        """Return the index of the best record; with several fitnesses, of the front's compromise."""
        indices = self.find_front()
        return int(indices[compromise(self.records["scores"][indices])])

    def count_statuses(self) -> dict[str, int]:
        counts = np.bincount(self.records["status"], minlength=len(STATUS_LABELS))
        return dict(zip(STATUS_LABELS, counts.tolist(), strict=True))

    def to_frame(self, describe: Callable[[np.ndarray], dict[str, Any]] | None = None) -> pd.DataFrame:
        """Return the contents of `history.parquet`. `describe` replaces a candidate's parameters by other columns."""
        records = self.records
        rows = records["parameters"]
        parameters = (
            pd.DataFrame(map(describe, rows)) if describe else pd.DataFrame(rows, columns=self._parameter_names)
        )
        generation, member = np.divmod(np.arange(len(records)), self._population_size)
        fitness_columns = self._fitness if len(self._fitness) > 1 else ()
        return pd.DataFrame(
            {
                "generation": generation,
                "member": member,
                **dict(parameters.items()),
                "score": records["scores"][:, 0],
                "status": np.array(STATUS_LABELS)[records["status"]],
                **{name: records["scores"][:, k] for k, name in enumerate(fitness_columns)},
            }
        )
