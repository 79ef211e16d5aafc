"""A directory on disk or S3, with atomic writes and an exclusive lock."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from leadtime.errors import InputError, LeadtimeError
from leadtime.storage.filesystem import (
    ANY_MODE,
    TEMPORARY_SUFFIX,
    compute_max_mode,
    describe_os_error,
    is_file,
    is_url,
    list_names,
    normalize_location,
    read_file,
    remove_directory,
    remove_file,
    write_file,
)
from leadtime.storage.lease import Lease

_LOCK_FILE = ".lock"

type Location = str | os.PathLike[str] | Directory


class LockedError(InputError):
    """Another writer holds the directory's lock."""


class Directory:
    """A path or an s3://BUCKET/PATH, which need not exist yet.

    A failed read raises `InputError`, and a failed write or removal raises `LeadtimeError`.
    Listings omit the lock file and temporary files.
    """

    def __init__(self, location: Location) -> None:
        self._location = normalize_location(str(location) if isinstance(location, Directory) else os.fspath(location))
        # Shared with copies, so that each checks the lease whichever of them acquired it.
        self._leases: list[Lease] = location._leases if isinstance(location, Directory) else []
        self._max_mode: int = location._max_mode if isinstance(location, Directory) else ANY_MODE

    def __str__(self) -> str:
        return self._location

    def __truediv__(self, name: str) -> Self:
        child = type(self)(f"{self}/{name}")
        child._max_mode = self._max_mode
        return child

    def exists(self, name: str) -> bool:
        """Return whether `name` is a file in this directory."""
        with self._translate_read_errors():
            return is_file(f"{self}/{name}")

    def list_entries(self) -> list[str]:
        """Return the sorted names of the files and subdirectories directly in this directory."""
        if not is_url(self._location):
            for path in (Path(self._location), *Path(self._location).parents):
                if path.is_file():
                    raise InputError(f"{path} is a file. Set `out` to a new directory.")
        return self._scan(recursive=False)

    def list_files(self) -> list[str]:
        """Return the sorted relative paths of the files at any depth."""
        return self._scan(recursive=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other writers. The lock is released however the process ends. Raises `LockedError` if it is held."""
        try:
            lock = self._acquire_lock()
        except BlockingIOError, Timeout:
            raise LockedError(f"Another process has locked {self}. Wait for it, or stop it.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self}: {describe_os_error(error)}.") from None
        with lock:
            yield

    def restrict_new_files(self, *sources: str | Path | None) -> None:
        """Make files written from now on no more readable than the files `sources`."""
        path = Path(self._location).absolute()
        self._max_mode &= compute_max_mode(sources, next(filter(Path.exists, (path, *path.parents))))

    def restrict_access(self, *sources: str | Path | None) -> None:
        """Make this existing directory, and files written from now on, no more readable than the files `sources`."""
        if is_url(self._location):
            return
        path = Path(self._location)
        self.restrict_new_files(*sources)
        for entry in (path, path / _LOCK_FILE):
            with suppress(OSError):
                entry.chmod(entry.stat().st_mode & (0o7000 | self._max_mode))

    def read(self, name: str) -> bytes:
        with self._translate_read_errors(f"/{name}"):
            return read_file(f"{self}/{name}")

    def write(self, name: str, content: bytes) -> None:
        with self._guard_write(f"write {self}/{name}"):
            write_file(f"{self}/{name}", content, self._max_mode)

    def write_files(self, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            self.write(name, content)

    def remove(self, name: str) -> None:
        """Remove the file `name` if it exists."""
        with self._guard_write(f"remove {self}/{name}"):
            remove_file(f"{self}/{name}")

    def remove_all(self) -> None:
        """Remove the directory and its content."""
        with self._guard_write(f"remove {self}"):
            remove_directory(self._location)

    def _scan(self, recursive: bool) -> list[str]:
        with self._translate_read_errors():
            names = list_names(self._location, recursive)
        return sorted(name for name in names if not f"/{name}".endswith((f"/{_LOCK_FILE}", TEMPORARY_SUFFIX)))

    def _acquire_lock(self) -> AbstractContextManager[Any]:
        if is_url(self._location):
            self._leases[:] = [Lease(f"{self}/{_LOCK_FILE}")]
            return self._leases[0]
        Path(self._location).mkdir(self._max_mode, parents=True, exist_ok=True)
        return FileLock(Path(self._location) / _LOCK_FILE, timeout=0).acquire()

    @contextmanager
    def _translate_read_errors(self, suffix: str = "") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"Cannot read {self}{suffix}: {describe_os_error(error)}.") from None

    @contextmanager
    def _guard_write(self, action: str) -> Iterator[None]:
        """Check that no lease has been lost, and translate errors."""
        try:
            for lease in self._leases:
                lease.check_held()
            yield
        except OSError as error:
            raise LeadtimeError(
                f"Cannot {action}: {describe_os_error(error)}. Previously saved files are intact."
            ) from None
