"""Calls in a child process with limits on memory and time.

A small file can expand to any size as it is parsed: shared strings, repeated rows, dictionary pages. Only a process
can be stopped at that point. It also keeps the readers' warning filters and peak memory out of the server.
"""

import multiprocessing
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil

from leadtime.server.errors import RequestError
from leadtime.server.limits import MAX_PROCESS_BYTES, MEBIBYTE, PROCESS_TIMEOUT_SECONDS

_POLL_SECONDS = 0.05
_LATE_IMPORTS = ("chardet", "clevercsv", "openpyxl", "xlsxwriter")  # of the readers and writers


def call_isolated[T](
    function: Callable[..., T],
    *arguments: Any,
    max_bytes: int = MAX_PROCESS_BYTES,
    timeout: float = PROCESS_TIMEOUT_SECONDS,
) -> T:
    """Return `function(*arguments)`. Raises `RequestError` if that does, crashes, or exceeds a limit."""
    # Takes effect at the first call. Later children start with their imports done.
    multiprocessing.set_forkserver_preload([function.__module__, *_LATE_IMPORTS])
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.Process(target=_send_result, args=(sender, function, arguments), daemon=True)
    with receiver:
        with sender:
            process.start()
        try:
            _wait_for_result(receiver, process.pid, max_bytes, timeout)
            result = receiver.recv()
        except EOFError:
            raise RequestError(422, "The file cannot be processed. Save it again as CSV or .xlsx.", "file") from None
        finally:
            process.kill()
            process.join()
    if isinstance(result, RequestError):
        raise result
    return result


def _send_result(sender: Connection, function: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches the whole process group.
    try:
        sender.send(function(*arguments))
    except RequestError as error:
        sender.send(error)


def _wait_for_result(receiver: Connection, pid: int | None, max_bytes: int, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while not receiver.poll(_POLL_SECONDS):
        if time.monotonic() > deadline:
            raise _make_limit_error(f"{timeout:g} seconds")
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).memory_info().rss > max_bytes:
                raise _make_limit_error(f"{max_bytes // MEBIBYTE:,} MiB of memory")


def _make_limit_error(limit: str) -> RequestError:
    return RequestError(413, f"The file needs more than {limit}. Split it, or use `leadtime predict`.", "file")
