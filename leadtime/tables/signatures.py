"""Signatures that show whether a file has changed since leadtime wrote it.

A workbook carries its digest in the ZIP comment. A CSV has no room for one, so other files carry part of theirs as
the microseconds of their modification time. A file that has lost its signature counts as changed.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

_COMMENT_PREFIX = b"leadtime:"
_COMMENT_LENGTH = len(_COMMENT_PREFIX) + 64
_NANOSECONDS_PER_SECOND = 10**9


def sign_archive(content: bytes) -> bytes:
    """Return a ZIP archive that had no comment, with its digest as the comment."""
    body = content[:-2] + _COMMENT_LENGTH.to_bytes(2, "little")
    return body + _COMMENT_PREFIX + hashlib.sha256(body).hexdigest().encode()


def sign_modification_time(path: Path) -> None:
    with suppress(OSError):
        status = path.stat()
        seconds = status.st_mtime_ns // _NANOSECONDS_PER_SECOND
        os.utime(path, ns=(status.st_atime_ns, seconds * _NANOSECONDS_PER_SECOND + _compute_nanoseconds(path)))


def has_valid_signature(path: Path) -> bool:
    with suppress(OSError):
        if path.suffix.lower() == ".xlsx":
            content = path.read_bytes()
            return content == sign_archive(content[:-_COMMENT_LENGTH])
        return path.stat().st_mtime_ns % _NANOSECONDS_PER_SECOND == _compute_nanoseconds(path)
    return False


def _compute_nanoseconds(path: Path) -> int:
    """Return a nonzero multiple of a microsecond, since coarse file systems report zero."""
    with path.open("rb") as file:
        return 1_000 * (1 + int.from_bytes(hashlib.file_digest(file, "sha256").digest()) % 999_999)
