"""The backend that runs a user's code in local processes, where it can neither hold the GIL nor end the driver."""

import os
import pickle
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from time import time
from typing import Any, NamedTuple

from joblib.externals.loky import ProcessPoolExecutor

from leadtime.backends.protocol import Backend, Handle
from leadtime.backends.threads import ThreadBackend
from leadtime.errors import WorkerCrashError

# A process takes a second to import its libraries, so it waits this long for another search.
IDLE_TIMEOUT_SECONDS = 30
_THREAD_LIMITS = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Each executor has one process, so that a crash affects only the task that caused it.
_idle_executors: list[tuple[ProcessPoolExecutor, float]] = []  # with the time of the last task's end


class _StoredValue(NamedTuple):
    path: str


class ProcessBackend(ThreadBackend):
    """Each thread passes its task to a process. A task is never retried."""

    def __init__(self, executor: ThreadPoolExecutor, worker_count: int, directory: str) -> None:
        super().__init__(executor, worker_count)
        self._directory = directory

    def put(self, value: Any) -> Handle:
        with NamedTemporaryFile(dir=self._directory, delete=False) as file:
            pickle.dump(value, file)
        return _StoredValue(file.name)

    def submit(self, function: Callable[..., Any], *arguments: Any, memory: int = 0, retry: bool = True) -> Handle:
        return super().submit(self._run_in_process, function, *arguments)

    def _run_in_process(self, function: Callable[..., Any], *arguments: Any) -> Any:
        executor = _acquire_executor()
        try:
            (result,) = self.gather([executor.submit(_run_task, Path.cwd(), function, *arguments)])
        except BaseException as error:
            executor.shutdown(kill_workers=True)
            if isinstance(error, BrokenProcessPool):
                raise WorkerCrashError("A worker process ended before its task did.") from error
            raise
        _idle_executors.append((executor, time()))
        return result


@contextmanager
def open_process_backend(worker_count: int) -> Iterator[Backend]:
    """Yield a backend with `worker_count` processes. On exit, those that are running a task are killed."""
    with TemporaryDirectory() as directory:
        executor = ThreadPoolExecutor(worker_count, "leadtime-worker")
        backend = ProcessBackend(executor, worker_count, directory)
        try:
            yield backend
        finally:
            backend.stop()
            executor.shutdown(cancel_futures=True)


def _acquire_executor() -> ProcessPoolExecutor:
    """Never reuse one whose process may have timed out: loky can miss the crash of a replacement, and wait forever."""
    with suppress(IndexError):
        while True:
            executor, idle_since = _idle_executors.pop()
            if time() - idle_since < IDLE_TIMEOUT_SECONDS / 2:
                return executor
            executor.shutdown(kill_workers=True)
    return ProcessPoolExecutor(1, timeout=IDLE_TIMEOUT_SECONDS, env=_THREAD_LIMITS)


def _run_task(working_directory: Path, function: Callable[..., Any], *arguments: Any) -> Any:
    os.chdir(working_directory)
    # As on Ray, the warnings of hundreds of candidates are not shown.
    with warnings.catch_warnings(action="ignore"):
        return function(*(_read_value(each.path) if isinstance(each, _StoredValue) else each for each in arguments))


@lru_cache(maxsize=1)
def _read_value(path: str) -> Any:
    return pickle.loads(Path(path).read_bytes())
