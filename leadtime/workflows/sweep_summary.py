"""The rows of a sweep's summary. A run's status is "done", "failed" or "pending"."""

from typing import Any

import numpy as np

from leadtime.config.sweep_plan import SweepRun
from leadtime.errors import LeadtimeError, describe_error
from leadtime.storage.artifacts import Artifact, ArtifactDirectory
from leadtime.tuning.result import RunResult

_METRIC_COLUMNS = ("mape", "mae", "rmse", "mse", "r2", "squared_correlation", "log_error", "bias")
_NUMERIC_COLUMNS = ("cv_score", "cold_score", *_METRIC_COLUMNS, "C", "epsilon", "sigma", "seconds")

type SummaryRow = dict[str, Any]


def summarize_result(run: SweepRun, result: RunResult) -> SummaryRow:
    values = result.test.model_dump() | result.best.model_dump()
    values |= {"cv_score": result.cv.score, "cold_score": result.cv.cold_score, "seconds": result.seconds}
    return _create_row(run, "done") | {name: values[name] for name in _NUMERIC_COLUMNS if values[name] is not None}


def summarize_failure(run: SweepRun, error: Exception) -> SummaryRow:
    return _create_row(run, "failed") | {"error": describe_error(error)}


def read_summary_row(run: SweepRun, sweep_directory: ArtifactDirectory | None) -> SummaryRow:
    """Return the row of the stored result of `run`, or a pending one if there is none."""
    if sweep_directory is None or not (sweep_directory / run.name).exists(Artifact.RESULT):
        return _create_row(run, "pending")
    try:
        return summarize_result(run, (sweep_directory / run.name).read_record(Artifact.RESULT, RunResult))
    except LeadtimeError as error:
        return summarize_failure(run, error)


def _create_row(run: SweepRun, status: str) -> SummaryRow:
    keys = run.key._asdict() | {"folder": run.name, "status": status, "error": None}
    return keys | dict.fromkeys(_NUMERIC_COLUMNS, np.nan)
