"""The backend that runs tasks on threads of the current process."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import Event
from typing import Any

from leadtime.backends.population import LocalPopulation, Population
from leadtime.backends.protocol import POLL_SECONDS, Backend, Handle


class ThreadBackend:
    name = "local"
    search_count = 1

    def __init__(self, executor: ThreadPoolExecutor, worker_count: int) -> None:
        self._executor, self.worker_count = executor, worker_count
        self._stopped = Event()

    def put(self, value: Any) -> Handle:
        return value

    def submit(self, function: Callable[..., Any], *arguments: Any, memory: int = 0, retry: bool = True) -> Handle:
        # Tasks start in submission order, so every dependency has already started and this cannot deadlock.
        return self._executor.submit(lambda: function(*self.gather(arguments)))

    def gather(self, handles: Sequence[Handle]) -> list[Any]:
        futures = [handle for handle in handles if isinstance(handle, Future)]
        while futures and wait(futures, POLL_SECONDS).not_done:
            if self._stopped.is_set():
                raise CancelledError
        return [handle.result() if isinstance(handle, Future) else handle for handle in handles]

    def open_population(self) -> AbstractContextManager[Population]:
        return nullcontext(LocalPopulation())

    def stop(self) -> None:
        self._stopped.set()


@contextmanager
def open_thread_backend(worker_count: int) -> Iterator[Backend]:
    """Yield a backend with `worker_count` threads. On exit, pending tasks are canceled and none is awaited."""
    executor = ThreadPoolExecutor(worker_count, "leadtime-worker")
    backend = ThreadBackend(executor, worker_count)
    try:
        yield backend
    finally:
        backend.stop()
        executor.shutdown(wait=False, cancel_futures=True)
