"""The names, encodings and format version of every stored file. No other module spells a stored file's name.

Nothing is pickled. Files of earlier format versions are migrated as they are read.
"""

import hashlib
import io
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from leadtime.errors import InputError
from leadtime.storage import migration
from leadtime.storage.directory import Directory

FORMAT_VERSION = 2


class Artifact(StrEnum):
    RUN = "run.json"
    PREPROCESSING = "design.json"
    CHECKPOINT = "checkpoint.npz"
    PROGRESS = "progress.json"
    HISTORY = "history.parquet"
    ROWS = "rows.parquet"
    ORDERS = "orders.parquet"
    MODEL = "model.json"
    MODEL_ARRAYS = "model.npz"
    RESULT = "result.json"
    REPORT = "report.html"
    REPORT_ASSETS = "report"
    SWEEP = "sweep.json"
    SWEEP_SUMMARY = "summary.parquet"
    BACKTEST = "backtest.json"
    BACKTEST_PREDICTIONS = "predictions.parquet"
    SEARCH = "search.json"
    SEARCH_RESULT = "best.json"
    JOB = "job.json"
    JOB_STATUS = "status.json"
    JOB_STARTED = "begun"
    JOB_INPUTS = "inputs"
    JOB_CODE = "code"
    JOB_LOGS = "logs"
    JOB_RESULTS = "results"


# The presence of one of these marks a run, a sweep or a search as complete.
COMPLETION_MARKERS = (Artifact.RESULT, Artifact.SWEEP_SUMMARY, Artifact.SEARCH_RESULT)
_MIGRATIONS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    Artifact.RUN: migration.migrate_run,
    Artifact.SWEEP: migration.migrate_sweep,
    Artifact.PREPROCESSING: migration.migrate_preprocessing,
    Artifact.CHECKPOINT: migration.migrate_checkpoint,
    Artifact.MODEL: migration.migrate_model,
    Artifact.RESULT: migration.migrate_result,
    Artifact.JOB: migration.migrate_job,
}


class ArtifactDirectory(Directory):
    """The directory of a run, a sweep or a job. Reading a damaged file or a newer format raises `InputError`."""

    def check_unused(self) -> None:
        """Raise `InputError` unless the directory is missing or empty."""
        if names := self.list_entries():
            problem = "already holds a run" if {Artifact.RUN, Artifact.SWEEP} & set(names) else "is not empty"
            is_unfinished = Artifact.RUN in names and Artifact.RESULT not in names
            remedy = f", or finish that run with `leadtime resume {self}`" if is_unfinished else ""
            raise InputError(f"{self} {problem}, and nothing is overwritten. Set `out` to a new directory{remedy}.")

    @contextmanager
    def lock_unused(self) -> Iterator[Self]:
        """Lock a directory that must be unused. The check is repeated under the lock to exclude a race."""
        self.check_unused()
        with self.lock():
            self.check_unused()
            yield self

    def write_json(self, name: Artifact, content: Mapping[str, Any]) -> None:
        self.write(name, json.dumps({"format": FORMAT_VERSION, **content}, indent=1, allow_nan=False).encode())

    def read_json(self, name: Artifact) -> dict[str, Any]:
        """Return the file's content in the current format, without the `format` key."""
        return self._migrate(name, *self._read_versioned_json(name))

    def read_record[R: BaseModel](self, name: Artifact, record_type: type[R]) -> R:
        """Return the JSON file's content, validated as `record_type`."""
        try:
            return record_type.model_validate(self.read_json(name))
        except ValidationError:
            raise self.make_damage_error(name) from None

    def write_arrays(self, name: Artifact, arrays: Mapping[str, Any], compress: bool = False) -> None:
        buffer = io.BytesIO()
        save = np.savez_compressed if compress else np.savez
        save(buffer, allow_pickle=False, format=FORMAT_VERSION, **arrays)
        self.write(name, buffer.getvalue())

    def read_arrays(self, name: Artifact) -> dict[str, np.ndarray]:
        arrays = self._parse(name, lambda file: dict(np.load(file, allow_pickle=False)))
        # Format 1 recorded its version only in JSON files.
        return self._migrate(name, self._check_version(name, int(arrays.pop("format", 1))), arrays)

    def write_frame(self, name: Artifact, frame: pd.DataFrame) -> None:
        self.write(name, frame.to_parquet(index=False))

    def read_frame(self, name: Artifact) -> pd.DataFrame:
        return self._parse(name, pd.read_parquet)

    def write_model(self, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        """Write a model's two files, tied together by a checksum."""
        self.write_arrays(Artifact.MODEL_ARRAYS, arrays, compress=True)
        self.write_json(Artifact.MODEL, {"checksum": _compute_checksum(content, arrays), **content})

    def read_model(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return the arguments of `write_model`, in the current format."""
        if not self.exists(Artifact.MODEL):
            raise InputError(f"There is no model in {self}. {self._explain_missing_model()}")
        # A run that a newer version has modified, or that is partly damaged, is rejected as a whole.
        for name in filter(self.exists, (Artifact.RUN, Artifact.PREPROCESSING, Artifact.RESULT)):
            self._read_versioned_json(name)
        version, content = self._read_versioned_json(Artifact.MODEL)
        arrays = self.read_arrays(Artifact.MODEL_ARRAYS)
        if content.pop("checksum", None) != _compute_checksum(content, arrays):
            raise self.make_damage_error(f"The model ({Artifact.MODEL} with {Artifact.MODEL_ARRAYS})")
        return self._migrate(Artifact.MODEL, version, content), arrays

    def make_damage_error(self, name: str) -> InputError:
        return InputError(f"{name} in {self} is damaged. Restore it from a copy, or tune again.")

    def _explain_missing_model(self) -> str:
        if self.exists(Artifact.RUN):
            return f"Finish the run with `leadtime resume {self}`."
        if self.exists(Artifact.SWEEP):
            return "It holds a sweep: name one of the run directories in it."
        return "Name a directory that `leadtime tune` wrote."

    def _read_versioned_json(self, name: Artifact) -> tuple[int, dict[str, Any]]:
        content = self._parse(name, lambda file: dict(json.load(file)))
        return self._check_version(name, content.pop("format", None)), content

    def _check_version(self, name: Artifact, version: object) -> int:
        if not isinstance(version, int):
            raise self.make_damage_error(name)
        if version > FORMAT_VERSION:
            raise InputError(
                f"{name} in {self} has format {version}, and this leadtime reads up to {FORMAT_VERSION}. "
                "Upgrade leadtime to open it."
            )
        return version

    def _migrate(self, name: Artifact, version: int, content: dict[str, Any]) -> dict[str, Any]:
        if version == FORMAT_VERSION or name not in _MIGRATIONS:
            return content
        try:
            return _MIGRATIONS[name](content)
        except KeyError, TypeError, AttributeError:
            raise self.make_damage_error(name) from None

    def _parse[T](self, name: Artifact, parse: Callable[[io.BytesIO], T]) -> T:
        file = io.BytesIO(self.read(name))
        try:
            return parse(file)
        except MemoryError:
            raise
        except Exception:  # Damage surfaces as almost any exception of the ZIP, NumPy and Parquet parsers.
            raise self.make_damage_error(name) from None


def _compute_checksum(content: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
