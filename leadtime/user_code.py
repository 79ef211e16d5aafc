"""A user's own code, named as MODULE:NAME. It is imported only when it is about to be run."""

import site
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from typing import Any

from leadtime.errors import InputError


def is_reference(name: str) -> bool:
    """Return whether `name` is meant as MODULE:NAME."""
    return ":" in name


def import_reference(reference: str) -> Any:
    """Return the object named MODULE:NAME. MODULE is searched on `sys.path`, then in the working directory.

    Raises:
        InputError: If `reference` is malformed, or the import fails.
    """
    module_name, _, attribute = reference.partition(":")
    if module_name.endswith(".py") or not all(map(str.isidentifier, f"{module_name}.{attribute}".split("."))):
        raise InputError(f"{reference!r} must be MODULE:NAME, such as 'my_code:Cloud' for Cloud in my_code.py.")
    try:
        # Unlike `python -m`, an installed command does not have the working directory on its path.
        if module_name not in sys.modules and find_spec(module_name.partition(".")[0]) is None:
            extend_import_path([str(Path.cwd())])
        return attrgetter(attribute)(import_module(module_name))
    except Exception as error:
        is_missing = isinstance(error, ModuleNotFoundError)
        remedy = " Install it, or put it in the working directory or on PYTHONPATH." if is_missing else ""
        raise InputError(f"Cannot import {reference!r}: {type(error).__name__}: {error}.{remedy}") from error


def import_function(reference: str) -> Callable[..., Any]:
    """Return the result of `import_reference`. Raises `InputError` also if it is not callable."""
    if not callable(function := import_reference(reference)):
        raise InputError(f"{reference!r} must be a function, got {type(function).__name__}.")
    return function


def extend_import_path(directories: list[str]) -> None:
    """Append `directories` to `sys.path`, so that they shadow no installed module."""
    sys.path += [directory for directory in directories if directory not in sys.path]


def read_source_files(reference: str) -> dict[str, bytes]:
    """Return the Python files that another machine needs to import `reference`, by path relative to `sys.path`.

    They are its module or package, and those loaded from the same directory. An installed package gives none.
    """
    import_reference(reference)
    names, top_level_name = list_user_modules(), reference.partition(":")[0].partition(".")[0]
    roots = {path.parent for path in _find_module_paths(top_level_name) if top_level_name in names}
    return {
        file.relative_to(path.parent).as_posix(): file.read_bytes()
        for name in names
        for path in _find_module_paths(name)
        if path.parent in roots
        for file in (path.rglob("*.py") if path.is_dir() else [path])
    }


def list_user_modules() -> list[str]:
    """Return the names of the loaded top-level modules that are neither installed nor in the standard library."""
    installed = {*map(Path, [*site.getsitepackages(), site.getusersitepackages()])}
    excluded = {"leadtime", "__main__", *sys.stdlib_module_names}
    names = (name for name in list(sys.modules) if "." not in name and name not in excluded)
    return [name for name in names if any(installed.isdisjoint(path.parents) for path in _find_module_paths(name))]


def _find_module_paths(name: str) -> list[Path]:
    """Return the file of the loaded top-level module `name`, or the directories of a package."""
    attributes = getattr(sys.modules[name], "__dict__", {})
    return [Path(path).absolute() for path in attributes.get("__path__") or [attributes.get("__file__")] if path]
