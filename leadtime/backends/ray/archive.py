"""The leadtime package as a zip file, so that a cluster needs only the dependencies installed."""

import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[2]


@contextmanager
def build_code_archive(extra_files: Mapping[str, bytes] | None = None) -> Iterator[str]:
    """Yield the path of a temporary archive of the package and `extra_files` (content by name).

    The archive is deterministic, so Ray skips the upload if the cluster already has it.
    """
    # Numba's cache is included: it avoids compilation on every node that has this host's CPU model.
    paths = (path for path in _PACKAGE_DIRECTORY.rglob("*") if path.is_file() and path.suffix not in (".pyc", ".csv"))
    package_files = {path.relative_to(_PACKAGE_DIRECTORY.parent).as_posix(): path.read_bytes() for path in paths}
    with tempfile.TemporaryDirectory() as directory:
        archive_path = Path(directory) / "leadtime.zip"
        with zipfile.ZipFile(archive_path, "w") as archive:
            for name, content in sorted({**package_files, **(extra_files or {})}.items()):
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        yield str(archive_path)
