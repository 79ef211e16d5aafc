"""Sharding for large clusters, and the runtime projection that evaluates it. No cluster is started."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from projection import Recording, project_runtime
from testbed import generate_orders

import leadtime
from leadtime.backends.threads import ThreadBackend
from leadtime.search import sharding
from leadtime.tuning import svr_tasks

FOLD_COUNT = 5


def make_recording(task_seconds, driver_seconds):
    return Recording(FOLD_COUNT, [], [np.full(20, task_seconds)] * 10, [], 0.2, driver_seconds, 0)


@pytest.mark.parametrize(("search_count", "expected_shard_count"), [(1, 100), (20, 10), (100, 5)])
def test_more_concurrent_searches_give_fewer_shards(search_count, expected_shard_count):
    shards = sharding.plan_shards(20, FOLD_COUNT, worker_count=256, search_count=search_count)
    assert len(shards) == expected_shard_count


@pytest.mark.slow
def test_larger_shards_give_same_history(monkeypatch):
    monkeypatch.setattr(svr_tasks, "BATCH_ENTRIES", 0)
    settings = {"target": "hours", "population": 7, "iterations": 4, "baselines": False, "backend": "local"}
    expected = leadtime.tune(generate_orders(150), workers=1, **settings).history
    monkeypatch.setattr(sharding, "WORKERS_PER_DRIVER", 1)
    monkeypatch.setattr(ThreadBackend, "search_count", 100)
    assert_frame_equal(leadtime.tune(generate_orders(150), workers=2, **settings).history, expected, check_exact=True)


def test_projected_runtime_is_bounded_by_cores_or_driver():
    assert project_runtime(make_recording(1, 0), 1, 4, 20).seconds == pytest.approx(10 * 20 / 4)
    assert project_runtime(make_recording(1e-6, 1), 30, 64, 20).seconds == pytest.approx(30 * 10, rel=1e-3)
