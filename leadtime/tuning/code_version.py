"""The identity of the code that computes a run. The version number alone misses a modified or unreleased copy."""

import hashlib
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

from leadtime import __version__
from leadtime.dataset.summary import Record

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_DIGEST_LENGTH = 12


class CodeVersion(Record):
    version: str
    digests: dict[str, str]  # by top-level package or module

    def __str__(self) -> str:
        digest = hashlib.sha256("".join(sorted(self.digests.values())).encode()).hexdigest()
        return f"{self.version}+{digest[:_DIGEST_LENGTH]}"


class CodeChange(Record):
    """A resume by other code than that which wrote the checkpoint."""

    generation_count: int  # completed before the change
    before: str | None  # None if the earlier code recorded no digest
    after: str
    modules: list[str]  # the top-level packages and modules that differ, if `before` is known


@cache
def get_code_version(package_directory: Path = _PACKAGE_DIRECTORY) -> CodeVersion:
    """Return digests of the Python sources. They do not depend on the platform's line endings."""
    hashes: defaultdict[str, Any] = defaultdict(hashlib.sha256)
    for name in sorted(path.relative_to(package_directory).as_posix() for path in package_directory.rglob("*.py")):
        source = (package_directory / name).read_bytes().replace(b"\r\n", b"\n")
        hashes[name.partition("/")[0].removesuffix(".py")].update(name.encode() + b"\0" + source + b"\0")
    digests = {module: digest.hexdigest()[:_DIGEST_LENGTH] for module, digest in hashes.items()}
    return CodeVersion(version=__version__, digests=digests)


def compare_code(before: CodeVersion | None, after: CodeVersion, generation_count: int) -> CodeChange:
    differences = set() if before is None else before.digests.items() ^ after.digests.items()
    return CodeChange(
        generation_count=generation_count,
        before=None if before is None else str(before),
        after=str(after),
        modules=sorted({module for module, _ in differences}),
    )
