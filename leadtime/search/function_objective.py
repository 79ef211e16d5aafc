"""Any function of a candidate and a fold as a search objective, evaluated on a backend's workers."""

from collections.abc import Mapping

import numpy as np

from leadtime.backends.protocol import Backend
from leadtime.errors import WorkerCrashError
from leadtime.search.objective import BatchScores, Status
from leadtime.search.pruning import compute_fold_limits
from leadtime.search.sharding import Shard, plan_shards
from leadtime.search.tasks import FoldFunction, FoldLosses, evaluate_folds, exceeds_limit

CRASH_MESSAGE = "The worker process ended."
# A worker can end for reasons of its own, so a candidate fails only after this many further attempts, alone.
RETRY_COUNT = 2
# Candidates share a task until it takes this long.
MIN_TASK_SECONDS = 0.02
# Only the first candidates are pruning references: a converged population would understate the spread.
MAX_REFERENCE_COUNT = 40


class FunctionObjective:
    """Implements `search.objective.Objective`. A candidate's score is the mean of `function` over the folds."""

    fitness = ("score",)

    def __init__(self, backend: Backend, function: FoldFunction, fold_count: int) -> None:
        self._backend, self._function, self.fold_count = backend, backend.put(function), fold_count
        self._reference_losses = np.zeros((0, fold_count))
        self._errors: dict[bytes, str] = {}
        self._min_batch_size = 0

    def evaluate(self, members: np.ndarray, parameters: np.ndarray, thresholds: np.ndarray) -> BatchScores:
        limits = compute_fold_limits(self._reference_losses, thresholds)
        losses, errors, _ = self._evaluate_batch(parameters, limits)
        # Leave exactly what one task with all the folds would have produced.
        is_last = np.isnan(losses) | exceeds_limit(losses, limits)
        is_discarded = is_last.cumsum(axis=1) > is_last
        losses[is_discarded], errors[is_discarded] = np.nan, ""
        scores, messages = losses.mean(axis=1), errors.sum(axis=1)
        self._errors |= {row.tobytes(): message for row, message in zip(parameters, messages, strict=True) if message}
        self._reference_losses = np.vstack([self._reference_losses, losses[~np.isnan(scores)]])[:MAX_REFERENCE_COUNT]
        status = np.select([messages != "", np.isnan(scores)], [Status.FAILED, Status.PRUNED], Status.SCORED)
        return BatchScores(scores[:, None], losses[:, None], status)

    def get_error(self, parameters: np.ndarray) -> str | None:
        """Return why the candidate with exactly these parameters failed, or None if it did not."""
        return self._errors.get(parameters.tobytes())

    def get_state(self) -> dict[str, np.ndarray]:
        return {
            "reference_losses": self._reference_losses,
            "failed_parameters": np.array([np.frombuffer(key) for key in self._errors]),
            "errors": np.array(list(self._errors.values()), str),
        }

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        self._reference_losses = state["reference_losses"]
        keys = (row.tobytes() for row in state["failed_parameters"])
        self._errors = dict(zip(keys, state["errors"].tolist(), strict=True))

    def _evaluate_batch(self, parameters: np.ndarray, limits: np.ndarray) -> FoldLosses:
        backend, result, indices = self._backend, FoldLosses.allocate(limits.shape), range(len(parameters))
        shards = plan_shards(
            len(parameters), self.fold_count, backend.worker_count, backend.search_count, self._min_batch_size
        )
        seconds = 0.0
        for _ in range(1 + RETRY_COUNT):
            tasks = [
                backend.submit(evaluate_folds, self._function, parameters[rows], limits[rows], folds, retry=False)
                for rows, folds in shards
            ]
            crashed: set[int] = set()
            for (rows, folds), task in zip(shards, tasks, strict=True):
                try:
                    (part,) = backend.gather([task])
                except WorkerCrashError:
                    crashed.update(indices[rows])
                else:
                    result.losses[rows, folds], result.errors[rows, folds] = (
                        part.losses[:, folds],
                        part.errors[:, folds],
                    )
                    seconds += part.seconds
            shards = [Shard(slice(index, index + 1), range(self.fold_count)) for index in sorted(crashed)]
        for rows, _ in shards:
            result.losses[rows], result.errors[rows] = np.nan, CRASH_MESSAGE
        # The sharding never affects the result, so it may depend on the clock.
        self._min_batch_size = int(MIN_TASK_SECONDS * len(parameters) / seconds) if seconds else 0
        return result
