"""What all searches on one dataset and split have in common, computed once and held by the backend."""

from collections.abc import Callable
from dataclasses import replace
from threading import Lock
from typing import Any

from leadtime.backends.protocol import Backend, Handle
from leadtime.config.settings import SearchSettings
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.svr.solver import compile_solver, estimate_fit_memory
from leadtime.tuning.baselines import pack_baseline_fitness, run_baseline
from leadtime.tuning.ensemble.scheduler import MemberScheduler
from leadtime.tuning.preprocessing import Preprocessing, build_training_matrix
from leadtime.tuning.sampling import MAX_SEARCH_SAMPLES, subsample_split
from leadtime.tuning.svr_objective import SvrEvaluator


class Preparation:
    """Fits the preprocessing and submits the baselines.

    Args:
        preprocessing: The stored one, when a run is resumed or updated.
        dataset_handle: The result of `put_dataset`, if the backend already holds the dataset.
    """

    def __init__(
        self,
        dataset: Dataset,
        split: Split,
        settings: SearchSettings,
        backend: Backend,
        preprocessing: Preprocessing | None = None,
        dataset_handle: Handle | None = None,
    ) -> None:
        self._dataset, self._settings, self._backend, self._lock = dataset, settings, backend, Lock()
        self.dataset = put_dataset(dataset, backend) if dataset_handle is None else dataset_handle
        self.split, self.search_split = backend.put(split), subsample_split(split, MAX_SEARCH_SAMPLES, settings.seed)
        # Compiling here keeps it from being repeated in every worker, or counted as a generation's duration.
        compilation = backend.submit(compile_solver)
        self.preprocessing: Preprocessing = (
            preprocessing or backend.gather([self._submit(Preprocessing.fit, settings)])[0]
        )
        self.baselines = {
            name: self._submit(run_baseline, self.preprocessing, settings, name, pack_baseline_fitness(settings, name))
            for name in (settings.compare_with if settings.baselines else ())
        }
        self.scheduler = MemberScheduler(dataset, self.dataset, split, self.preprocessing, settings, backend)
        self._evaluator: SvrEvaluator | None = None
        backend.gather([compilation])

    def get_evaluator(self) -> SvrEvaluator:
        """The first call submits the training matrix, which only a search needs."""
        with self._lock:
            if self._evaluator is None:
                matrix = self._submit(build_training_matrix, self.preprocessing, self.search_split.train)
                problem = self.preprocessing.create_problem(self._dataset, self.search_split, self._settings)
                self._evaluator = SvrEvaluator(self._backend, matrix, problem)
            return self._evaluator

    def _submit(self, task: Callable[..., Any], *arguments: Any) -> Handle:
        memory = estimate_fit_memory(len(self.search_split.train))
        return self._backend.submit(task, self.dataset, self.split, *arguments, memory=memory)


def put_dataset(dataset: Dataset, backend: Backend) -> Handle:
    """Hand the dataset to the backend, without the provenance, which no task reads."""
    return backend.put(replace(dataset, provenance=None))
