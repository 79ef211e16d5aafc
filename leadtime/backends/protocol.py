"""The interface that a run requires of an execution backend."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from leadtime.backends.population import Population

# A reference to a value that a backend holds or is computing. As an argument of `submit`, it is replaced by the value.
type Handle = Any

# The interval at which a blocked call checks whether the backend has been stopped.
POLL_SECONDS = 0.2


class Backend(Protocol):
    name: str
    search_count: int  # number of searches that currently share the workers; updated by a sweep

    @property
    def worker_count(self) -> int:
        """The number of cores that currently accept tasks; at least 1."""

    def put(self, value: Any) -> Handle:
        """Store a value once, for many tasks to read."""

    def submit(self, function: Callable[..., Any], *arguments: Any, memory: int = 0, retry: bool = True) -> Handle:
        """Schedule a pure function on one core. `memory` is its estimated peak, in bytes.

        Without `retry`, `gather` raises `WorkerCrashError` the first time that the task's process ends.
        """

    def gather(self, handles: Sequence[Handle]) -> list[Any]:
        """Wait for the values of `handles`, and return them in order. A task's exception is raised here."""

    def open_population(self) -> AbstractContextManager[Population]:
        """Reserve a population for one search."""

    def stop(self) -> None:
        """Make every blocked call, in any thread, raise `CancelledError`."""
