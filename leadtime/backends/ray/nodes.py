"""The resources of a cluster's nodes, which can join and leave during a run."""

from collections.abc import Iterable, Mapping
from threading import Lock
from time import monotonic

import ray

from leadtime.errors import InputError
from leadtime.progress import LOGGER
from leadtime.resources import MIB

type NodeResources = Mapping[str, float]

_CACHE_SECONDS = 1.0


def fetch_node_resources() -> list[NodeResources]:
    """Return the total resources of each live node."""
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def check_task_memory(nodes: Iterable[NodeResources], task_bytes: int) -> None:
    """Raise `InputError` if there are workers and none has `task_bytes` of memory: Ray would wait indefinitely."""
    worker_bytes = [int(node.get("memory", 0)) for node in nodes if node.get("CPU", 0) >= 1]
    if worker_bytes and max(worker_bytes) < task_bytes:
        raise InputError(
            f"A task on this table needs {task_bytes // MIB + 1:,} MiB of memory, and the cluster's largest worker "
            f"has {max(worker_bytes) // MIB:,}. Use fewer rows, or add a larger worker."
        )


class NodeMonitor:
    """A thread-safe, briefly cached view of the live nodes."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._nodes, self._fetched_at, self._is_waiting = fetch_node_resources(), monotonic(), False

    def count_cores(self, task_bytes: int = 0) -> int:
        """Return the number of cores on the nodes that have at least `task_bytes` of memory."""
        with self._lock:
            if monotonic() - self._fetched_at > _CACHE_SECONDS:
                self._nodes, self._fetched_at = fetch_node_resources(), monotonic()
            return sum(int(node.get("CPU", 0)) for node in self._nodes if node.get("memory", 0) >= task_bytes)

    def log_availability(self, task_bytes: int) -> None:
        """Log when the last suitable worker leaves, and when one joins.

        No resources are requested: an autoscaler sees the pending tasks, which end with the driver.
        """
        core_count = self.count_cores(task_bytes)
        with self._lock:
            if not core_count and not self._is_waiting:
                LOGGER.warning("Waiting for a worker with a core and %d MiB of memory to join.", task_bytes // MIB + 1)
            elif core_count and self._is_waiting:
                LOGGER.info("A worker has joined.")
            self._is_waiting = not core_count
