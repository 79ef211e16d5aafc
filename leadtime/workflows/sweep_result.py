"""A sweep's summary and directory. Pages are imported late, since they load the plotting code."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import pandas as pd

from leadtime.config.sweep_plan import list_runs
from leadtime.errors import InputError
from leadtime.evaluation.comparison import R2_MEASURES, Comparison, compare_optimizers, select_comparison_score
from leadtime.evaluation.metrics import METRIC_LABELS
from leadtime.messages import format_names
from leadtime.report.summary import format_sweep
from leadtime.storage.artifacts import Artifact, ArtifactDirectory
from leadtime.storage.directory import LockedError
from leadtime.storage.migration import migrate_summary
from leadtime.workflows.results import Run
from leadtime.workflows.sweep_request import SweepRequest
from leadtime.workflows.sweep_summary import read_summary_row

if TYPE_CHECKING:
    from leadtime.report.page import Page

_REPORT_LOCK_TIMEOUT_SECONDS = 300


@dataclass(frozen=True, repr=False)
class Sweep:
    """Tables × optimizers × seeds, each a run."""

    summary: pd.DataFrame  # one row for each run; its `folder` is the run's directory within the sweep's
    directory: ArtifactDirectory | None

    def __repr__(self) -> str:
        return format_sweep(self.summary)

    def _repr_html_(self) -> str:
        return self.build_page().to_fragment()

    @property
    def failed(self) -> pd.DataFrame:
        """The rows of `summary` whose run failed."""
        return self.summary[self.summary["status"] == "failed"]

    def compare(self, measure: str | None = None) -> Comparison:
        """Return spreads, ranks and tests on the tuning score, or on a hold-out `measure` such as "mape" or "r2"."""
        if measure is not None and measure not in (known := ("cv_score", "cold_score", *METRIC_LABELS, *R2_MEASURES)):
            raise InputError(f"Optimizers cannot be compared on {measure!r}. Choose from {format_names(known)}.")
        return compare_optimizers(self.summary, measure or select_comparison_score(self.summary))

    def run(self, table: str, optimizer: str, seed: int = 0, optimizer_seed: int | None = None) -> Run:
        """Read one finished run. Without `optimizer_seed`, it is the one that equals `seed`, or else the first.

        Raises:
            InputError: If there is no such run, or if the sweep was not given `out`.
        """
        if self.directory is None:
            raise InputError("This sweep kept only its summary. Set `out` to keep its runs.")
        folders = {
            row.optimizer_seed: row.folder
            for row in self.summary.itertuples()
            if (row.table, row.optimizer, row.seed, row.status) == (table, optimizer, seed, "done")
        }
        if optimizer_seed is None:
            optimizer_seed = seed if seed in folders else next(iter(folders), seed)
        if optimizer_seed not in folders:
            raise InputError(
                f"The sweep has no finished run of {optimizer!r} on {table!r} with seed {seed} and optimizer seed "
                f"{optimizer_seed}."
            )
        return Run.from_directory(self.directory / folders[optimizer_seed])

    def build_page(self) -> Page:
        from leadtime.report.sweep_page import build_sweep_page

        return build_sweep_page(self.summary, self.directory)

    def write_files(self, directory: ArtifactDirectory) -> None:
        # First, so that a failure in the report does not lose the summary.
        directory.write_frame(Artifact.SWEEP_SUMMARY, self.summary)
        write_sweep_report(directory)

    @classmethod
    def from_directory(cls, directory: ArtifactDirectory) -> Self:
        """Read a sweep without locking it. If it is unfinished, each run without a result is "pending"."""
        request = directory.read_record(Artifact.SWEEP, SweepRequest)
        if directory.exists(Artifact.SWEEP_SUMMARY):
            return cls(migrate_summary(directory.read_frame(Artifact.SWEEP_SUMMARY)), directory)
        return cls(pd.DataFrame(read_summary_row(run, directory) for run in list_runs(request.build_plan())), directory)


def write_sweep_report(directory: ArtifactDirectory) -> None:
    """Render the sweep's current state. It may be running, so the lock is that of the report's own directory.

    The state is read under the lock, so that a page of the unfinished sweep never replaces the final one.
    """
    deadline = time.monotonic() + _REPORT_LOCK_TIMEOUT_SECONDS
    while True:
        try:
            with (directory / Artifact.REPORT_ASSETS).lock():
                return directory.write_files(Sweep.from_directory(directory).build_page().to_files())
        except LockedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)
