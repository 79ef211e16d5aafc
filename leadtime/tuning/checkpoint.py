"""What a run saves while it works, so that it can be resumed."""

from dataclasses import asdict
from time import monotonic
from typing import Any

import numpy as np

from leadtime.progress import Progress
from leadtime.storage.artifacts import Artifact, ArtifactDirectory
from leadtime.tuning.preprocessing import Preprocessing

# The most work that an interruption loses, unless one generation takes longer.
CHECKPOINT_INTERVAL_SECONDS = 4.0


class Checkpoint:
    """Reads the checkpoint in `directory`, if there is one. Without a directory it is empty and saves nothing."""

    def __init__(self, directory: ArtifactDirectory | None = None) -> None:
        self._directory = directory
        self.preprocessing: Preprocessing | None = None
        self.stop_reason: str | None = None
        self.search_state: dict[str, np.ndarray] = {}
        self.elapsed_seconds = 0.0
        if directory is not None and directory.exists(Artifact.PREPROCESSING):
            self.preprocessing = directory.read_record(Artifact.PREPROCESSING, Preprocessing)
        if directory is not None and directory.exists(Artifact.CHECKPOINT):
            self.search_state = directory.read_arrays(Artifact.CHECKPOINT)
            self.elapsed_seconds = float(self.search_state.pop("seconds"))
            self.stop_reason = str(self.search_state.pop("ended_by")) or None
        self._saved_at = monotonic()

    def save_preprocessing(self, preprocessing: Preprocessing) -> None:
        if self._directory is not None and self.preprocessing is None:
            self._directory.write_json(Artifact.PREPROCESSING, preprocessing.model_dump(mode="json"))

    def is_due(self, generation_seconds: float) -> bool:
        """Return whether the interval would be exceeded by the end of the next generation."""
        return monotonic() - self._saved_at + generation_seconds > CHECKPOINT_INTERVAL_SECONDS

    def save_search(self, search_state: dict[str, np.ndarray], progress: Progress, stop_reason: str | None) -> None:
        self.search_state, self.elapsed_seconds, self.stop_reason = search_state, progress.seconds, stop_reason
        if self._directory is not None:
            self._directory.write_arrays(Artifact.CHECKPOINT, self.to_arrays())
            self._directory.write_json(Artifact.PROGRESS, asdict(progress))
        self._saved_at = monotonic()

    def to_arrays(self) -> dict[str, Any]:
        return self.search_state | {"seconds": self.elapsed_seconds, "ended_by": self.stop_reason or ""}

    def clear(self) -> None:
        """Discard the search and its preprocessing, so that the run starts again."""
        self.remove_files()
        if self._directory is not None:
            self._directory.remove(Artifact.PREPROCESSING)
        self.preprocessing, self.stop_reason, self.search_state, self.elapsed_seconds = None, None, {}, 0.0

    def remove_files(self) -> None:
        if self._directory is not None:
            self._directory.remove(Artifact.CHECKPOINT)
            self._directory.remove(Artifact.PROGRESS)
