"""Selection of a backend from the settings and a resource estimate. Ray is imported only if it is selected."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from leadtime import resources
from leadtime.backends.protocol import Backend
from leadtime.backends.threads import open_thread_backend
from leadtime.config.settings import Settings
from leadtime.errors import InputError
from leadtime.progress import LOGGER
from leadtime.resources import MIB

PROCESS_BYTES = 300 * MIB  # an interpreter with our dependencies imported
# Ray takes seconds to start, and computing this many kernel entries takes minutes.
MIN_KERNEL_ENTRIES_FOR_RAY = 3e11


class ResourceEstimate(NamedTuple):
    """The requirements of a run or a sweep, estimated before it starts."""

    kernel_entries: float  # summed over all candidates
    task_bytes: int  # peak memory of the largest task
    shared_bytes: int  # size of the data that all tasks read


def open_backend(
    settings: Settings,
    estimate: ResourceEstimate,
    open_local_backend: Callable[[int], AbstractContextManager[Backend]] = open_thread_backend,
) -> AbstractContextManager[Backend]:
    """Check the requirements now, and return a context manager that starts the backend when it is entered.

    Raises:
        InputError: If memory is insufficient, or if the cluster at `settings.address` is unusable.
    """
    is_ray_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    if settings.backend != "local" and (is_ray_connected or settings.address is not None):
        from leadtime.backends.ray.connection import connect_to_cluster

        _check_memory(PROCESS_BYTES + estimate.shared_bytes)
        session = connect_to_cluster(settings.address, estimate.task_bytes)
        return _configure_libraries(_open_in_ray_session(session, settings.workers))
    is_large = estimate.kernel_entries > MIN_KERNEL_ENTRIES_FOR_RAY
    if settings.backend == "ray" or (settings.backend == "auto" and is_large):
        worker_count = _compute_worker_count(settings, estimate, PROCESS_BYTES)
        from leadtime.backends.ray.embedded import start_embedded_ray

        object_store_bytes = 2 * estimate.shared_bytes + 256 * MIB
        session = start_embedded_ray(worker_count, object_store_bytes, worker_count * estimate.task_bytes)
        ray_context: AbstractContextManager[Backend] = _open_in_ray_session(session, worker_count)
        if settings.backend == "auto":
            ray_context = _fall_back_to_threads(ray_context, _compute_worker_count(settings, estimate, 0))
        return _configure_libraries(ray_context)
    return _configure_libraries(open_local_backend(_compute_worker_count(settings, estimate, 0)))


@contextmanager
def _configure_libraries(backend_context: AbstractContextManager[Backend]) -> Iterator[Backend]:
    """A worker is one core, so math libraries get one thread. That also makes their rounding reproducible."""
    with threadpool_limits(1), warnings.catch_warnings(), backend_context as backend:
        # Baselines run for a fixed number of steps, so the user cannot act on their convergence warnings.
        warnings.filterwarnings("ignore", module="sklearn")
        yield backend


@contextmanager
def _open_in_ray_session(session: AbstractContextManager[None], max_workers: int | None) -> Iterator[Backend]:
    from leadtime.backends.ray.backend import open_ray_backend

    with session, open_ray_backend(max_workers) as backend:
        yield backend


@contextmanager
def _fall_back_to_threads(ray_context: AbstractContextManager[Backend], thread_count: int) -> Iterator[Backend]:
    from leadtime.backends.ray.embedded import RayStartError

    with ExitStack() as stack:
        try:
            backend = stack.enter_context(ray_context)
        except RayStartError as error:
            LOGGER.info("Ray did not start: %s. Continuing with threads, which give the same result.", error.cause)
            backend = stack.enter_context(open_thread_backend(thread_count))
        yield backend


def _compute_worker_count(settings: Settings, estimate: ResourceEstimate, worker_overhead_bytes: int) -> int:
    driver_bytes, worker_bytes = PROCESS_BYTES + estimate.shared_bytes, estimate.task_bytes + worker_overhead_bytes
    _check_memory(driver_bytes + worker_bytes)
    max_workers = (resources.get_memory_limit() - driver_bytes) // worker_bytes
    return min(settings.workers or resources.get_cpu_limit(), max_workers)


def _check_memory(required_bytes: int) -> None:
    if required_bytes > (limit := resources.get_memory_limit()):
        raise InputError(
            f"This table needs {required_bytes // MIB:,} MiB of memory, and this process may use {limit // MIB:,}. "
            "Use fewer rows or columns, or a larger machine."
        )
