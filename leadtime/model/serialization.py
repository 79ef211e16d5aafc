"""Splits nested state into JSON content and named arrays, and joins them again."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def extract_arrays(state: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Return `state` with each array replaced by `{"array": name}`, and add those arrays to `arrays`."""
    match state:
        case np.ndarray():
            arrays[name := f"array{len(arrays)}"] = state
            return {"array": name}
        case dict():
            return {key: extract_arrays(value, arrays) for key, value in state.items()}
        case list():
            return [extract_arrays(value, arrays) for value in state]
    return state


def insert_arrays(content: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Invert `extract_arrays`."""
    match content:
        case {"array": str(name), **rest} if not rest:
            return arrays[name]
        case dict():
            return {key: insert_arrays(value, arrays) for key, value in content.items()}
        case list():
            return [insert_arrays(value, arrays) for value in content]
    return content
