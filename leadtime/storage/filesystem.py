"""Locations on disk or S3, and the file operations on either. Every write is atomic."""

import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from leadtime.errors import InputError
from leadtime.storage import s3

ANY_MODE = 0o777
TEMPORARY_SUFFIX = ".part"


def is_url(location: object) -> bool:
    return isinstance(location, str) and "://" in location


def resolve_location(path: str | os.PathLike[str], base: Path = Path()) -> str:
    """Return a URL unchanged, or a path made absolute relative to `base`."""
    return str(path) if is_url(str(path)) else str((base / path).resolve())


def normalize_location(location: str) -> str:
    """Return a path or an S3 URL without redundant separators.

    Raises:
        InputError: If a URL is not of the form s3://BUCKET/PATH.
    """
    if not is_url(location):
        return str(Path(location))
    path = location.partition("://")[2]
    # A URL is recorded in the run directory, so credentials in it are rejected, and are not repeated in the message.
    if "@" in path.partition("/")[0] or "?" in path:
        raise InputError("Give credentials and options in the AWS_... environment variables, not in the URL.")
    if not location.startswith(s3.PREFIX) or not path.strip("/"):
        raise InputError(f"Unsupported location {location}. Give a path, or s3://BUCKET/PATH.")
    return location.rstrip("/")


def is_file(location: str) -> bool:
    if is_url(location):
        return s3.has_object(location)
    # `Path.is_file` would hide a permission error.
    try:
        return stat.S_ISREG(Path(location).stat().st_mode)
    except FileNotFoundError, NotADirectoryError:
        return False


def list_names(location: str, recursive: bool) -> list[str]:
    """Return the entries of a directory or, if `recursive`, the relative paths of its files. It need not exist."""
    if is_url(location):
        return s3.list_names(location, recursive)
    names = []
    with suppress(FileNotFoundError, NotADirectoryError):
        for path in Path(location).iterdir():
            if recursive and path.is_dir():
                names += [f"{path.name}/{name}" for name in list_names(str(path), recursive)]
            else:
                names.append(path.name)
    return names


def read_file(location: str) -> bytes:
    return s3.read_object(location).content if is_url(location) else Path(location).read_bytes()


def write_file(location: str, content: bytes, max_mode: int = ANY_MODE) -> None:
    """Write a file atomically, and create its parent directories. The caller must be the only writer."""
    if is_url(location):
        s3.write_object(location, content)
    else:
        # With a fixed temporary name, the next write removes what a killed process left.
        Path(location).parent.mkdir(max_mode, parents=True, exist_ok=True)
        with write_atomically(location, Path(location + TEMPORARY_SUFFIX), max_mode) as file:
            file.write(content)


def remove_file(location: str) -> None:
    """Remove a file if it exists."""
    if is_url(location):
        s3.remove_object(location)
    else:
        Path(location).unlink(missing_ok=True)


def remove_directory(location: str) -> None:
    if is_url(location):
        for name in s3.list_names(location, recursive=True):
            s3.remove_object(f"{location}/{name}")
    else:
        shutil.rmtree(location)


@contextmanager
def write_atomically(
    path: str | os.PathLike[str], temporary_path: Path | None = None, max_mode: int = ANY_MODE
) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces the local file `path` if the block ends without an exception.

    Args:
        path: The destination. Its directory must exist.
        temporary_path: The file that is written, synced and renamed. Default: a unique name beside `path`.
        max_mode: The permissions that a new file may have at most. An existing file keeps its own.

    Raises:
        OSError: If writing fails. `path` is then unchanged.
    """
    temporary_path = temporary_path or Path(path).parent / f".{secrets.token_hex(8)}{TEMPORARY_SUFFIX}"
    try:
        temporary_path.unlink(missing_ok=True)
        with open(temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, 0o666 & max_mode)) as file:
            _copy_permissions(Path(path), temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def compute_max_mode(sources: Iterable[str | Path | None], directory: Path) -> int:
    """Return the permissions for files in `directory` that admit only users who can read all local `sources`."""
    mode = ANY_MODE
    for source in filter(None, sources):
        with suppress(OSError):
            status = Path(source).stat()
            if not status.st_mode & stat.S_IROTH:
                admits_group = status.st_mode & stat.S_IRGRP and status.st_gid == _get_new_file_group(directory)
                mode &= 0o770 if admits_group else 0o700
    return mode


@contextmanager
def download_file(url: str) -> Iterator[Path]:
    """Yield a temporary local copy of `url` with the same file name. Raises `InputError` if it cannot be read."""
    url = normalize_location(url)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / url.rpartition("/")[2]
        try:
            path.write_bytes(read_file(url))
        except OSError as error:
            raise InputError(f"Cannot read {url}: {describe_os_error(error)}.") from None
        yield path


def describe_os_error(error: OSError) -> str:
    """Return the cause of `error`, without a final period."""
    return (os.strerror(error.errno) if error.errno else str(error)).rstrip(".")


def _get_new_file_group(directory: Path) -> int:
    status = directory.stat()
    return status.st_gid if status.st_mode & stat.S_ISGID else os.getegid()


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode and the group, if `source` exists and the file system supports them."""
    with suppress(OSError):
        status = source.stat()
        destination.chmod(stat.S_IMODE(status.st_mode))
        if status.st_gid != destination.stat().st_gid:
            os.chown(destination, -1, status.st_gid)
