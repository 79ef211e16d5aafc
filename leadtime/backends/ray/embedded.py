"""An embedded Ray that listens on loopback only, requires a token and makes no outbound connection.

By default Ray listens on every interface, probes cloud metadata services and reports usage.
"""

import os
import secrets
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import psutil
import ray

from leadtime.backends.ray import internals, session
from leadtime.errors import LeadtimeError
from leadtime.progress import LOGGER

_MAX_SOCKET_PATH_LENGTH = 103
# The number of characters that Ray appends to its temporary directory to name a socket.
_SOCKET_SUFFIX_LENGTH = 72
# A loaded machine exceeds the defaults, which are 30 to 60 seconds.
_TIMEOUT_VARIABLES = {
    "RAY_gcs_server_port_wait_time_s": "120",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
}


class RayStartError(LeadtimeError):
    def __init__(self, cause: str) -> None:
        super().__init__(f'Ray did not start: {cause}. Use `backend="local"`.')
        self.cause = cause


@contextmanager
def start_embedded_ray(worker_count: int, object_store_bytes: int, memory_bytes: int) -> Iterator[None]:
    """Run a single-node Ray while the context is open. The caller's environment is left unchanged.

    Args:
        worker_count: The node's CPU resource.
        object_store_bytes: The size of its object store.
        memory_bytes: Its memory resource, which tasks reserve.

    Raises:
        RayStartError: If Ray does not start, or if this version would listen beyond loopback.
    """
    start_node = partial(_start_node, worker_count, object_store_bytes, memory_bytes)
    with ExitStack() as stack:
        try:
            stack.enter_context(start_node())
        except RayStartError:
            LOGGER.info("Ray did not start. Trying again with longer timeouts.")
            # Only on a retry, since another process can take a port before the agent binds it.
            with internals.assign_agent_ports(_find_free_ports):
                stack.enter_context(start_node())
        yield


@contextmanager
def _start_node(worker_count: int, object_store_bytes: int, memory_bytes: int) -> Iterator[None]:
    with ExitStack() as stack:
        home = Path(stack.enter_context(_create_home_directory()))
        internals.disable_metadata_probe(home)
        stack.enter_context(internals.restrict_to_loopback())
        if internals.get_node_ip() not in ("127.0.0.1", "::1"):
            raise RayStartError("this version cannot be restricted to loopback")
        stack.callback(internals.reload_authentication)
        stack.callback(_shut_down_ray, home)
        # Ray's processes inherit the environment when they start, so it is restored right afterwards.
        with session.replace_environment(_build_environment(home)):
            internals.reload_authentication()
            try:
                session.connect_driver(
                    address="local",
                    include_dashboard=False,
                    num_cpus=worker_count,
                    num_gpus=0,
                    object_store_memory=object_store_bytes,
                    memory_bytes=memory_bytes,
                )
            except Exception as error:  # Ray's timeout has no more specific type.
                raise RayStartError(str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")) from error
        stack.enter_context(_start_cleanup_process(home))
        yield


def _find_free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _build_environment(home: Path) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    return {
        # Python and Numba derive these from HOME, which is replaced below.
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),
        **inherited,
        **dict.fromkeys(("HOME", "USERPROFILE", "RAY_TMPDIR"), str(home)),
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        **internals.ISOLATION_VARIABLES,
        **_TIMEOUT_VARIABLES,
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def _create_home_directory() -> tempfile.TemporaryDirectory[str]:
    socket_path_length = len(tempfile.gettempdir()) + len("/lt12345678") + _SOCKET_SUFFIX_LENGTH
    is_too_long = os.name == "posix" and socket_path_length > _MAX_SOCKET_PATH_LENGTH
    return tempfile.TemporaryDirectory(prefix="lt", dir="/tmp" if is_too_long else None, ignore_cleanup_errors=True)


@contextmanager
def _start_cleanup_process(home: Path) -> Iterator[None]:
    pids = [str(process.pid) for process in _find_ray_processes(home)]
    command = [sys.executable, "-P", str(Path(__file__).with_name("cleanup.py")), str(home), *pids]
    with Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True) as cleanup_process:
        try:
            yield
        finally:
            cleanup_process.kill()


def _find_ray_processes(home: Path) -> list[psutil.Process]:
    processes = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if child.environ().get("RAY_TMPDIR") == str(home) or str(home) in " ".join(child.cmdline()):
                processes += [child, *child.children(recursive=True)]
    return processes


def _shut_down_ray(home: Path) -> None:
    """`ray.shutdown` misses processes if the start was interrupted, and does not wait for workers."""
    processes = _find_ray_processes(home)
    try:
        ray.shutdown()
    finally:
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
