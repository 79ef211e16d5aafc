"""Failures of Ray, simulated without starting it."""

from types import SimpleNamespace

import numpy as np
import pytest
import ray
from ray._private import parameter
from ray.exceptions import OutOfMemoryError

from leadtime import LeadtimeError
from leadtime.backends.population import LocalPopulation
from leadtime.backends.ray import actor, internals
from leadtime.backends.selection import ResourceEstimate, open_backend
from leadtime.config.settings import Settings
from leadtime.search.loop import create_optimizer

LARGE_ESTIMATE = ResourceEstimate(kernel_entries=1e15, task_bytes=1, shared_bytes=1)


@pytest.fixture
def agent_ports(monkeypatch):
    """Make every start of Ray time out, and collect the port that each would have given to the agent."""

    def time_out(**_options):
        ports.append(parameter.RayParams(metrics_export_port=None).metrics_export_port)
        raise Exception("The current node timed out during startup. This could happen because...")

    ports = []
    monkeypatch.setattr(internals, "init_ray", time_out)
    return ports


def test_auto_backend_retries_with_fixed_ports_and_then_uses_threads(agent_ports):
    with open_backend(Settings(backend="auto"), LARGE_ESTIMATE) as backend:
        assert backend.name == "local" and backend.gather([backend.submit(abs, -1)]) == [1]
    assert [bool(port) for port in agent_ports] == [False, True]


@pytest.mark.usefixtures("agent_ports")
def test_ray_backend_reports_start_timeout():
    message = r"Ray did not start: The current node timed out during startup\. Use `backend"
    with pytest.raises(LeadtimeError, match=message), open_backend(Settings(backend="ray"), LARGE_ESTIMATE):
        pass


@pytest.fixture
def failures(monkeypatch):
    """Replace actors by local objects. Each exception in the returned list is raised by one call, after it has run."""

    def create_actor():
        population = LocalPopulation()
        return SimpleNamespace(
            load=SimpleNamespace(remote=population.load), tell=SimpleNamespace(remote=population.tell)
        )

    def get_result(result):
        if failures:
            raise failures.pop()
        return result

    failures = []
    monkeypatch.setattr(actor, "_create_actor", create_actor)
    monkeypatch.setattr(ray, "get", get_result)
    monkeypatch.setattr(ray, "kill", lambda _actor: None)
    return failures


def test_actor_ended_by_memory_monitor_is_restored(failures):
    optimizer = create_optimizer(Settings(optimizer="pso", population=4), 3)
    remote, local, scores = actor.ActorPopulation(), LocalPopulation(), np.arange(4.0)[:, None]
    for population in (remote, local):
        population.load(optimizer, {})
    failures.append(OutOfMemoryError("The node is low on memory."))
    np.testing.assert_array_equal(remote.tell(scores).proposal.points, local.tell(scores).proposal.points)
    failures += [OutOfMemoryError("The node is low on memory.\nDetails.")] * 11
    with pytest.raises(LeadtimeError, match=r"can be resumed\. The node is low on memory\.$"):
        remote.tell(scores)
