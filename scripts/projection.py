"""Replays one run's recorded task times on any number of cores, with a single-threaded driver.

The number of concurrent runs and the sharding of each generation come from the product's own code.
The start-up of Ray and of actors, and network transfer times, are not modeled.
"""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leadtime.config.settings import Settings
from leadtime.search.sharding import plan_shards
from leadtime.tuning.svr_tasks import Batch, FoldFits, SvrProblem
from leadtime.workflows.scheduler import compute_concurrency

HEAD_MEMORY_BYTES = 32 * 2**30


def fit_folds_stub(_matrix: object, problem: SvrProblem, batch: Batch, _folds: range) -> FoldFits:
    """Return a result of `fit_folds`'s size without fitting. It is defined here so that workers can import it."""
    cv = problem.cv
    fits = FoldFits.allocate(cv, len(batch.parameters))
    fits.predictions[:] = cv.y[cv.validation_indices] + 1e-4 * batch.parameters[:, :1]
    return fits


class Step(NamedTuple):
    """The driver computes, then submits tasks and waits for all of them."""

    driver_seconds: float
    task_seconds: list[float]


@dataclass(frozen=True)
class Recording:
    """The CPU times of one run."""

    fold_count: int
    before: list[Step]  # the steps before the search
    generations: list[np.ndarray]  # the seconds of each evaluated candidate
    after: list[Step]  # the steps after the search
    fold_cost_fraction: float  # the cost of a single-fold task, as a fraction of its candidate's
    driver_seconds_per_generation: float
    driver_seconds_per_task: float
    min_batch_size: int = 0  # as in `plan_shards`

    @property
    def total_task_seconds(self) -> float:
        return sum(sum(step.task_seconds) for step in self.before + self.after) + sum(map(sum, self.generations))

    def iterate_steps(self, core_count: int, get_search_count: Callable[[], int]) -> Iterator[Step]:
        """Yield the run's steps. Each generation is sharded for the search count at the time it starts."""
        yield from self.before
        for seconds in self.generations:
            shards = plan_shards(len(seconds), self.fold_count, core_count, get_search_count(), self.min_batch_size)
            task_seconds = [
                seconds[candidates].sum()
                * (1 if len(folds) == self.fold_count else min(len(folds) * self.fold_cost_fraction, 1))
                for candidates, folds in shards
            ]
            yield Step(self.driver_seconds_per_generation + len(shards) * self.driver_seconds_per_task, task_seconds)
        yield from self.after


class Projection(NamedTuple):
    seconds: float
    efficiency: float  # the fraction of core time spent on the recorded work
    driver_utilization: float


def project_runtime(recording: Recording, run_count: int, core_count: int, population_size: int) -> Projection:
    """Simulate a sweep of `run_count` copies of `recording` on `core_count` cores."""
    settings = Settings.from_layers({"recipe": "shipyard", "target": "y", "population": population_size})
    search_count = min(compute_concurrency(core_count, settings, HEAD_MEMORY_BYTES), run_count)

    def start_run() -> Iterator[Step]:
        return recording.iterate_steps(core_count, lambda: search_count)

    ready_runs = [(0.0, slot, start_run()) for slot in range(search_count)]
    pending_count, core_idle_times = run_count - search_count, [0.0] * core_count
    now = driver_idle_time = driver_seconds = 0.0
    while ready_runs:
        now, slot, steps = heapq.heappop(ready_runs)
        if (step := next(steps, None)) is not None:
            driver_idle_time = step_end_time = max(now, driver_idle_time) + step.driver_seconds
            driver_seconds += step.driver_seconds
            for seconds in step.task_seconds:
                task_end_time = max(core_idle_times[0], driver_idle_time) + seconds
                heapq.heapreplace(core_idle_times, task_end_time)
                step_end_time = max(step_end_time, task_end_time)
            heapq.heappush(ready_runs, (step_end_time, slot, steps))
        elif pending_count:
            pending_count -= 1
            heapq.heappush(ready_runs, (now, slot, start_run()))
        else:
            search_count -= 1
    return Projection(now, run_count * recording.total_task_seconds / (core_count * now), driver_seconds / now)
