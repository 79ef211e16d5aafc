"""The listening socket, and the web server on it."""

import os
import re
import socket
from collections.abc import Iterable
from ipaddress import ip_address

import uvicorn

from leadtime.errors import InputError
from leadtime.server.access import AccessPolicy
from leadtime.server.app import create_app
from leadtime.workflows.results import Run

MIN_TOKEN_LENGTH = 16
_MAX_CONNECTION_COUNT = 500


def create_policy(host: str, token: str | None, host_names: Iterable[str] = ()) -> AccessPolicy:
    """Return the policy of a server at `host` that is also reached as `host_names`.

    Raises:
        InputError: If `token` is too weak, or is missing although other machines could connect.
    """
    remedy = "Put a random text in the environment variable LEADTIME_TOKEN, or in the file `token_file`."
    if token is not None:
        if not re.fullmatch(f"[!-~]{{{MIN_TOKEN_LENGTH},}}", token):
            raise InputError(f"The token needs at least {MIN_TOKEN_LENGTH} ASCII characters, and no space. {remedy}")
        return AccessPolicy(token, frozenset(name.lower() for name in (host, socket.gethostname(), *host_names)))
    if not _is_loopback(host):
        raise InputError(f"`host={host!r}` lets other machines connect, and needs a token. {remedy}")
    if host_names:
        raise InputError(f"`allow_host` lets other machines connect through a proxy, and needs a token. {remedy}")
    return AccessPolicy()


def open_listener(host: str, port: int) -> socket.socket:
    """Return a listening socket. Port 0 selects a free one. Raises `InputError` if the address is not available."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise InputError(f"Cannot listen on {host}, port {port}: {reason}. Choose another `host` or `port`.") from None
    # Connections inherit it. Otherwise each response's body would wait 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def format_url(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    if ip_address(address).is_unspecified:
        return f"http://{socket.gethostname()}:{port}"
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def create_server(run: Run, policy: AccessPolicy) -> uvicorn.Server:
    """Return a server whose `run([listener])` blocks until a signal arrives or `should_exit` is set."""
    config = uvicorn.Config(
        create_app(run, policy),
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,  # Queries have users' file and column names.
        proxy_headers=False,
        server_header=False,
        limit_concurrency=_MAX_CONNECTION_COUNT,
    )
    return uvicorn.Server(config)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
