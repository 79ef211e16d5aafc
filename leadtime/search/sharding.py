"""Splits a generation's (candidate, fold) pairs into tasks."""

from typing import NamedTuple

# One driver process can keep about this many workers busy with one candidate per task.
WORKERS_PER_DRIVER = 64


class Shard(NamedTuple):
    candidates: slice
    folds: range


def plan_shards(
    candidate_count: int, fold_count: int, worker_count: int, search_count: int = 1, min_batch_size: int = 0
) -> list[Shard]:
    """Return shards that cover every pair once.

    Args:
        search_count: The number of searches that share the workers.
        min_batch_size: Below this many candidates, a task's overhead exceeds the cost of its fits.
    """
    if min_batch_size >= candidate_count:
        return [Shard(slice(0, candidate_count), range(fold_count))] if candidate_count else []
    pending_count = candidate_count * search_count
    has_idle_workers = worker_count > 1 and pending_count <= worker_count
    part_count = min(fold_count, max(-(-worker_count // pending_count), 2)) if has_idle_workers else 1
    batch_size = max(
        min(min_batch_size, candidate_count // worker_count),
        min(worker_count // WORKERS_PER_DRIVER, -(-pending_count // worker_count)),
        1,
    )
    return [
        Shard(
            slice(first, first + batch_size),
            range(part * fold_count // part_count, (part + 1) * fold_count // part_count),
        )
        for part in range(part_count)
        for first in range(0, candidate_count, batch_size)
    ]
