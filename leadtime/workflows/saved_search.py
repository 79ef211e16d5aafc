"""The finished search of a run with a Pareto front, from which `choose` fits another point."""

from dataclasses import dataclass
from typing import Any, Self

from leadtime.storage.artifacts import Artifact, ArtifactDirectory


@dataclass(frozen=True)
class SavedSearch:
    """The contents of the three files from which a run resumes."""

    request: dict[str, Any]
    preprocessing: dict[str, Any]
    checkpoint: dict[str, Any]

    @classmethod
    def from_directory(cls, directory: ArtifactDirectory) -> Self | None:
        """Return None if a file is missing."""
        if not all(map(directory.exists, (Artifact.RUN, Artifact.PREPROCESSING, Artifact.CHECKPOINT))):
            return None
        request, preprocessing = directory.read_json(Artifact.RUN), directory.read_json(Artifact.PREPROCESSING)
        return cls(request, preprocessing, directory.read_arrays(Artifact.CHECKPOINT))

    def write_files(self, directory: ArtifactDirectory) -> None:
        directory.write_json(Artifact.RUN, self.request)
        directory.write_json(Artifact.PREPROCESSING, self.preprocessing)
        directory.write_arrays(Artifact.CHECKPOINT, self.checkpoint)
