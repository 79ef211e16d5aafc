"""Config files: reading TOML, and resolving the paths in it."""

import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from leadtime.errors import InputError
from leadtime.storage.filesystem import resolve_location

type Config = Mapping[str, Any] | str | os.PathLike[str]

_PATH_KEYS = ("path", "known_from", "known-from")


def load_config(config: Config | None, resolve: Callable[[str, Path], str] = resolve_location) -> Mapping[str, Any]:
    """Return a mapping unchanged, the content of a TOML file, or {} for None.

    Paths in a file are relative to that file, and are made absolute by `resolve`.

    Raises:
        InputError: If the file is unreadable or is not valid TOML.
    """
    if config is None or isinstance(config, Mapping):
        return config or {}
    try:
        content = tomllib.loads(Path(config).read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {config}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{config} is not valid TOML: {error}.") from None
    for section, key in find_paths(content):
        if not isinstance(section[key], str):
            raise InputError(f"`{key}` in {config} must name a file, not {section[key]!r}.")
        section[key] = resolve(section[key], Path(config).parent)
    return content


def load_run_config(config: Config | None, table: Any) -> tuple[Any, dict[str, Any]]:
    """Return the table of one run, which is `table` or else the config's `path`, and the config's settings.

    Raises:
        InputError: If the config is unreadable or is a sweep's, or if no table is named.
    """
    settings = dict(load_config(config))
    if "tables" in settings:
        raise InputError("This is for one run, and the config lists the [[tables]] of a sweep. Use `leadtime sweep`.")
    path = settings.pop("path", None)
    if table is None and path is None:
        raise InputError('Name a table, or give it as path = "orders.csv" in `config`.')
    return path if table is None else table, settings


def find_paths(config: dict[str, Any]) -> Iterator[tuple[Any, str]]:
    """Yield the section and the key of each entry of `config` that names a table file."""
    tables = config.get("tables")
    for section in (config, *(tables if isinstance(tables, list) else ())):
        if isinstance(section, Mapping):
            yield from ((section, key) for key in _PATH_KEYS if key in section)
