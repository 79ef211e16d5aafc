"""The backend that runs tasks and populations on Ray."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache
from threading import Event, Lock
from typing import Any

import ray
from ray.exceptions import (
    GetTimeoutError,
    LocalRayletDiedError,
    NodeDiedError,
    OutOfMemoryError,
    RayError,
    RayTaskError,
    WorkerCrashedError,
)
from threadpoolctl import threadpool_limits

from leadtime.backends.population import Population
from leadtime.backends.protocol import POLL_SECONDS, Backend, Handle
from leadtime.backends.ray.actor import ActorPopulation
from leadtime.backends.ray.nodes import NodeMonitor
from leadtime.errors import LeadtimeError, WorkerCrashError

_MAX_RETRIES = 20
_CRASH_ERRORS = (WorkerCrashedError, OutOfMemoryError, NodeDiedError, LocalRayletDiedError)


class RayBackend:
    """A `Backend` on the current Ray session that uses at most `max_workers` cores, or all if that is None."""

    name = "ray"
    search_count = 1

    def __init__(self, max_workers: int | None) -> None:
        self._max_workers, self._nodes = max_workers, NodeMonitor()
        self._stopped, self._submit_lock = Event(), Lock()
        self._idle_populations: list[ActorPopulation] = []
        self._running_tasks: list[Handle] = []
        self._max_task_bytes = 0
        self._get_remote_function = cache(
            lambda memory, retry: ray.remote(num_cpus=1, memory=memory, max_retries=_MAX_RETRIES * retry)(_run_task)
        )

    @property
    def worker_count(self) -> int:
        self._check_open()
        core_count = max(self._nodes.count_cores(), 1)
        return min(core_count, self._max_workers or core_count)

    def put(self, value: Any) -> Handle:
        self._check_open()
        return ray.put(value)

    def submit(self, function: Callable[..., Any], *arguments: Any, memory: int = 0, retry: bool = True) -> Handle:
        self._check_open()
        self._max_task_bytes = max(self._max_task_bytes, memory)
        if self._max_workers is None or 0 < self._nodes.count_cores() <= self._max_workers:
            return self._get_remote_function(memory, retry).remote(function, *arguments)
        # Ray cannot limit a driver's cores, so submission blocks here while `max_workers` tasks are running.
        with self._submit_lock:
            while len(self._running_tasks) >= self._max_workers:
                _, self._running_tasks = ray.wait(self._running_tasks, timeout=POLL_SECONDS, fetch_local=False)
                self._poll_status()
            self._running_tasks.append(self._get_remote_function(memory, retry).remote(function, *arguments))
            return self._running_tasks[-1]

    def gather(self, handles: Sequence[Handle]) -> list[Any]:
        while True:
            self._poll_status()
            try:
                return ray.get(list(handles), timeout=POLL_SECONDS)
            except GetTimeoutError:
                continue
            except RayTaskError as error:
                if isinstance(error.cause, LeadtimeError):
                    raise error.cause from None
                raise
            except RayError as error:
                cause = str(error).strip().partition("\n")[0]
                error_type = WorkerCrashError if isinstance(error, _CRASH_ERRORS) else LeadtimeError
                raise error_type(f"Ray could not finish a task. A saved run can be resumed. {cause}") from None

    @contextmanager
    def open_population(self) -> Iterator[Population]:
        """An actor takes a second to start, so idle ones are reused."""
        self._check_open()
        try:
            population = self._idle_populations.pop()
        except IndexError:
            population = ActorPopulation()
        try:
            yield population
        finally:
            self._idle_populations.append(population)

    def stop(self) -> None:
        self._stopped.set()

    def close(self) -> None:
        """Kill the actors, and drop the task references so that Ray frees their results."""
        self.stop()
        while self._idle_populations:
            self._idle_populations.pop().close()
        self._running_tasks.clear()

    def _poll_status(self) -> None:
        self._check_open()
        self._nodes.log_availability(self._max_task_bytes)

    def _check_open(self) -> None:
        """After a shutdown, any call to Ray would start a new instance with the default, exposed settings."""
        if self._stopped.is_set():
            raise CancelledError


@contextmanager
def open_ray_backend(max_workers: int | None) -> Iterator[Backend]:
    """Yield a `RayBackend`, and close it on exit. Ray must be connected, and stays connected."""
    backend = RayBackend(max_workers)
    try:
        yield backend
    finally:
        backend.close()


def _run_task(function: Callable[..., Any], *arguments: Any) -> Any:
    _limit_threads(function.__module__)
    return function(*arguments)


@cache
def _limit_threads(_module: str) -> None:
    """Runs once per module, since importing it may have loaded another math library."""
    threadpool_limits(1)
