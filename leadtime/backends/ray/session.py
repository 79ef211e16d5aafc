"""Setup, checks and errors shared by the embedded Ray, cluster connections and the Jobs API."""

import logging
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import ray

from leadtime.backends.ray import internals
from leadtime.errors import InputError


def connect_driver(**options: Any) -> None:
    """Call `internals.init_ray` without Ray's logging, and restore the caller's SIGTERM handler."""
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        internals.init_ray(logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        if sigterm_handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, sigterm_handler)


@contextmanager
def replace_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Make `variables` the whole environment. On exit, restore the original, which also undoes Ray's changes."""
    original = dict(os.environ)
    try:
        _set_environment(variables)
        yield
    finally:
        _set_environment(original)


def unset_variables(*names: str) -> AbstractContextManager[None]:
    """Remove the environment variables `names` while the context is open."""
    return replace_environment({name: value for name, value in os.environ.items() if name not in names})


def check_token_file() -> None:
    """Raise `InputError` for an unreadable or empty token file, on which Ray would abort the process."""
    if (path := os.environ.get("RAY_AUTH_TOKEN_PATH")) and not os.environ.get("RAY_AUTH_TOKEN"):
        try:
            token = Path(path).read_bytes().strip()
        except OSError as error:
            raise InputError(f"Cannot read the token in {path} (RAY_AUTH_TOKEN_PATH): {error.strerror}.") from None
        if not token:
            raise InputError(f"There is no token in {path} (RAY_AUTH_TOKEN_PATH): the file is empty.")


def check_address(address: str) -> None:
    """Reject credentials in `address`, which is recorded in logs and run directories. The message omits it."""
    if "@" in address or "?" in address:
        raise InputError("Give the token in the file that RAY_AUTH_TOKEN_PATH names, not in `address`.")


def check_ray_version(address: str, cluster_version: str) -> None:
    if cluster_version != ray.__version__:
        raise InputError(
            f"The cluster at {address} runs Ray {cluster_version}, and this machine has Ray {ray.__version__}. "
            "Install the same version on both."
        )


def make_token_error(address: str) -> InputError:
    return InputError(
        f"The token for the cluster at {address} is missing or wrong. "
        "Copy the cluster's token to ~/.ray/auth_token, or name its file in RAY_AUTH_TOKEN_PATH."
    )


def make_connection_error(address: str, timeout: float, error: BaseException) -> InputError:
    # `requests` wraps the socket's error in several others, whose messages contain object addresses.
    while error.__context__ is not None:
        error = error.__context__
    cause = getattr(error, "strerror", None) or error
    return InputError(
        f"Cannot connect to Ray at {address} (timeout={timeout} s): {cause}. "
        "Check `address` and that the head node is running."
    )


def _set_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
