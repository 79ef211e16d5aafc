"""Renders the report of a stored run, backtest or sweep again."""

from leadtime.storage.artifacts import Artifact, ArtifactDirectory
from leadtime.storage.directory import Location
from leadtime.workflows.backtest_result import write_backtest_report
from leadtime.workflows.results import Run
from leadtime.workflows.sweep_result import write_sweep_report


def write_report(location: Location) -> str:
    """Render the report of the finished run or backtest, or any sweep, at `location`, and return the page's path."""
    directory = ArtifactDirectory(location)
    if directory.exists(Artifact.SWEEP):
        write_sweep_report(directory)
    elif directory.exists(Artifact.BACKTEST):
        write_backtest_report(directory)
    else:
        page = Run.from_directory(directory).build_page()
        with directory.lock():
            directory.write_files(page.to_files())
    return str(directory / Artifact.REPORT)
