"""Connection to an existing Ray: a cluster at an address, or the caller's own session. It is left running."""

import os
import platform
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from urllib.parse import urlsplit

import psutil
import ray
from ray.exceptions import AuthenticationError, RayError

from leadtime.backends.ray import internals, session
from leadtime.backends.ray.archive import build_code_archive
from leadtime.backends.ray.internals import NodeInfo
from leadtime.backends.ray.nodes import check_task_memory, fetch_node_resources
from leadtime.errors import InputError

_TIMEOUT_SECONDS = 5
# A head node replies to this in HTTP/2. The Jobs API, whose port is a common mistake, replies in HTTP/1.
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def connect_to_cluster(address: str | None, task_bytes: int) -> AbstractContextManager[None]:
    """Check the cluster now, since Ray would retry for minutes, and return a context manager that connects to it.

    Args:
        address: The head node's HOST:PORT. None or "auto" selects the current session, or else the Ray on this host.
        task_bytes: Peak memory of the largest task.

    Raises:
        InputError: If the cluster is unreachable, rejects the token, runs other versions, has no node on this host,
            or has workers but none with `task_bytes` of memory.
    """
    if ray.is_initialized():
        if address not in (None, "auto", current := ray.get_runtime_context().gcs_address):
            raise InputError(f"This process is connected to Ray at {current}. Call ray.shutdown() to use {address}.")
        check_task_memory(fetch_node_resources(), task_bytes)
        return nullcontext()
    address = _find_local_address() if address in (None, "auto") else str(address)
    host, port = _parse_address(address)
    _check_reachable(address, host, port)
    nodes = _fetch_live_nodes(address)
    check_task_memory((node.resources for node in nodes), task_bytes)
    is_loopback = host in ("localhost", "127.0.0.1", "::1")
    return _open_session(address, _find_local_node_ip(nodes, address), is_loopback)


@contextmanager
def _open_session(address: str, node_ip: str, is_loopback: bool) -> Iterator[None]:
    with ExitStack() as stack:
        if is_loopback:
            stack.enter_context(internals.restrict_to_loopback())
        # A Ray job already has a working directory, and Ray rejects a second one.
        runtime_env = None if internals.is_inside_job() else {"working_dir": stack.enter_context(build_code_archive())}
        stack.callback(ray.shutdown)
        # This variable would take precedence over `address`.
        with session.unset_variables("RAY_ADDRESS"):
            session.connect_driver(address=address, node_ip=node_ip, runtime_env=runtime_env)
        yield


def _find_local_address() -> str:
    try:
        return internals.find_local_address()
    except ConnectionError:
        raise InputError("No Ray is running on this machine. Give `address` as HOST:PORT.") from None


def _parse_address(address: str) -> tuple[str, int]:
    session.check_address(address)
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or "/" in address:
        raise InputError(
            f"`address` must be the head node's HOST:PORT, such as 10.0.0.1:6379, or 'auto'; got {address!r}. "
            "An http:// address is for `leadtime job submit`."
        )
    return host, port


def _check_reachable(address: str, host: str, port: int) -> None:
    try:
        with socket.create_connection((host, port), _TIMEOUT_SECONDS) as connection:
            connection.sendall(_HTTP2_PREFACE)
            reply = connection.recv(9)
    except OSError as error:
        raise session.make_connection_error(address, _TIMEOUT_SECONDS, error) from None
    if reply.startswith(b"HTTP"):
        raise _make_wrong_service_error(address)


def _fetch_live_nodes(address: str) -> list[NodeInfo]:
    """Also check the token, and the cluster's versions of Ray and Python."""
    session.check_token_file()
    try:
        cluster = internals.fetch_cluster_info(address, _TIMEOUT_SECONDS)
    except AuthenticationError:
        raise session.make_token_error(address) from None
    except RayError:
        raise _make_wrong_service_error(address) from None
    session.check_ray_version(address, cluster.ray_version)
    if cluster.python_version != platform.python_version():
        raise InputError(
            f"The cluster at {address} runs Python {cluster.python_version}, and this is Python "
            f"{platform.python_version()}. Use the same version, or `leadtime job submit`."
        )
    return cluster.live_nodes


def _find_local_node_ip(nodes: list[NodeInfo], address: str) -> str:
    """A driver must attach to a node on its own host."""
    local_ips = {entry.address for interface in psutil.net_if_addrs().values() for entry in interface}
    for node in nodes:
        if node.ip in local_ips and (os.name != "posix" or node.socket_path.exists()):
            return node.ip
    raise InputError(
        f"This machine is not a node of the cluster at {address}. Run the command on the head node, "
        "or use `leadtime job submit`."
    )


def _make_wrong_service_error(address: str) -> InputError:
    return InputError(f"The service at {address} is not a Ray head node, whose port is usually 6379.")
