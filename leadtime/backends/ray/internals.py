"""Every use of Ray's private API. Review this module before raising the upper bound on Ray's version."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import ray
from ray._private import parameter, ray_constants, services
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._raylet import AuthenticationTokenLoader, Config, GcsClient  # type: ignore[attr-defined]

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient
    from requests import Response

# With these variables, Ray's processes listen on loopback only, report no usage and upload no working directory.
ISOLATION_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
}
_AGENT_PORTS = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port", "runtime_env_agent_port")


class NodeInfo(NamedTuple):
    ip: str
    socket_path: Path  # of the node's raylet
    resources: Mapping[str, float]


class ClusterInfo(NamedTuple):
    ray_version: str
    python_version: str
    live_nodes: list[NodeInfo]


def init_ray(node_ip: str | None = None, memory_bytes: int | None = None, **options: Any) -> None:
    """Call `ray.init`. `node_ip` selects the driver's node; `memory_bytes` is a new node's memory resource."""
    private_options = {"_node_ip_address": node_ip, "_memory": memory_bytes}
    options |= {name: value for name, value in private_options.items() if value is not None}
    # Under `uv run`, Ray would upload the whole working directory to every worker.
    with _replace_attribute(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False):
        ray.init(**options)


@contextmanager
def assign_agent_ports(find_free_ports: Callable[[int], list[int]]) -> Iterator[None]:
    """Give the agents of a new node fixed ports.

    A raylet aborts if an agent takes over 15 seconds to report a port of its own choice. That limit has no setting.
    """
    ports = dict(zip(_AGENT_PORTS, find_free_ports(len(_AGENT_PORTS)), strict=True))
    create_parameters, start_process = parameter.RayParams, services.start_ray_process

    def start_with_listen_port(command: list[str], process_type: str, **options: Any) -> Any:
        # Ray passes the other three ports to the raylet, but not this one.
        if process_type == ray_constants.PROCESS_TYPE_RAYLET:
            command = [*command, f"--dashboard_agent_listen_port={ports['dashboard_agent_listen_port']}"]
        return start_process(command, process_type, **options)

    with (
        _replace_attribute(parameter, "RayParams", lambda **options: create_parameters(**options | ports)),
        _replace_attribute(services, "start_ray_process", start_with_listen_port),
    ):
        yield


def restrict_to_loopback() -> AbstractContextManager[None]:
    """Ray reads the corresponding environment variable on import, which the caller may already have done."""
    return _replace_attribute(ray_constants, "ENABLE_RAY_CLUSTER", False)


def disable_metadata_probe(home_directory: Path) -> None:
    """Ray probes cloud metadata services only if this file is missing from its home directory."""
    (home_directory / "ray_bootstrap_config.yaml").write_text("{}")


def reload_authentication() -> None:
    """Make Ray read the authentication mode and the token from the environment again."""
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def get_node_ip() -> str:
    """Return the IP address that a new node would listen on."""
    return str(services.get_node_ip_address())


def is_inside_job() -> bool:
    """Return whether Ray's Jobs API started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def find_local_address() -> str:
    """Return the address that "auto" stands for. Raises `ConnectionError` if no Ray is running on this host."""
    return str(services.get_ray_address_from_environment("auto", None))


def fetch_cluster_info(address: str, timeout: int) -> ClusterInfo:
    """Query the head at `address` without connecting as a driver. Raises `AuthenticationError` or `RayError`."""
    ensure_token_if_auth_enabled(create_token_if_missing=False)
    client = GcsClient(address=address)
    metadata = json.loads(client.internal_kv_get(b"CLUSTER_METADATA", b"cluster", timeout))
    live_nodes = [
        NodeInfo(node.node_manager_address, Path(node.raylet_socket_name), dict(node.resources_total))
        for node in client.get_all_node_info(timeout).values()
        if node.state == node.ALIVE
    ]
    return ClusterInfo(metadata["ray_version"], metadata["python_version"], live_nodes)


def create_job_client(
    address: str,
    send_request: Callable[[Callable[..., Response]], Response],
    raise_error: Callable[[Response], None],
) -> tuple[JobSubmissionClient, str]:
    """Return a client of the Jobs API at `address`, and the cluster's Ray version.

    Args:
        address: The URL of the Jobs API.
        send_request: Performs each request, by calling its argument with further options of `requests.request`.
        raise_error: Called with each response that has an error status.
    """
    # These imports need the `cluster` extra.
    from ray.dashboard.modules import dashboard_sdk
    from ray.job_submission import JobSubmissionClient

    class Client(JobSubmissionClient):
        def _do_request(self, method: str, endpoint: str, **options: Any) -> Response:
            return send_request(partial(super()._do_request, method, endpoint, **options))

        def _raise_error(self, r: Response) -> None:
            raise_error(r)

    dashboard_sdk.logger.setLevel(logging.WARNING)
    client = Client(address)
    return client, str(client._server_ray_version)


def send_get_request(client: JobSubmissionClient, endpoint: str, **parameters: object) -> Response:
    """Call an endpoint of the dashboard at the address of `client`, with its token."""
    return client._do_request("GET", endpoint, params=parameters)


@contextmanager
def _replace_attribute(module: ModuleType, name: str, value: object) -> Iterator[None]:
    previous_value = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, previous_value)
