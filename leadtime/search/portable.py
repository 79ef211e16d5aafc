"""A user's function in a form that runs on workers that cannot import the user's modules."""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import lru_cache
from threading import Lock
from typing import Any

import cloudpickle

from leadtime.user_code import extend_import_path, list_user_modules

_REGISTRY_LOCK = Lock()  # cloudpickle's registry is global.


class PortableFunction:
    """Serializes `function` once. A worker deserializes it once, however many tasks it runs.

    Raises:
        Exception: Whatever pickling `function` raises.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.payload = function, _serialize(function)
        # For imports inside the function's body, on workers that share this file system.
        self._import_path = tuple(map(os.path.abspath, sys.path))
        # A function may have state, which must not pass from one search to the next.
        self._search_id = os.urandom(16)

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _deserialize, (self.payload, self._import_path, self._search_id)


def _serialize(function: Callable[..., Any]) -> bytes:
    """Embed the code of the user's modules, or else, if they hold something unpicklable, refer to them by name."""
    with _REGISTRY_LOCK, suppress(Exception), ExitStack() as stack:
        for name in set(list_user_modules()) - cloudpickle.list_registry_pickle_by_value():
            if getattr(module := sys.modules[name], "__name__", None) == name:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(function))
    return bytes(cloudpickle.dumps(function))


@lru_cache(maxsize=1)
def _deserialize(payload: bytes, import_path: tuple[str, ...], _search_id: bytes) -> Any:
    extend_import_path(list(import_path))
    return pickle.loads(payload)
