"""Plain-text summaries of a table, a run and a sweep. References to settings are left in backticks."""

from math import ceil

import pandas as pd

from leadtime.dataset.summary import DatasetSummary, RowCounts
from leadtime.evaluation.comparison import compare_optimizers, select_comparison_score
from leadtime.evaluation.metrics import METRIC_LABELS
from leadtime.report import findings
from leadtime.report.findings import BASELINE_LABELS, MODEL_LABEL
from leadtime.report.formatting import format_number, format_table, join_paragraphs, wrap_sentences
from leadtime.report.verdict import Verdict
from leadtime.tuning.result import RunResult

_METRIC_HEADERS = {"mae": "MAE", "rmse": "RMSE", "mape": "MAPE %", "log_error": "log error", "bias": "bias"}
_DISPLAYED_FRONT_POINTS = 12


def format_inspection(rows: RowCounts, data: DatasetSummary) -> str:
    """Return each column's type and use, the split and the target's distribution."""
    columns = [
        (column.name, column.type, column.use + (f": {column.reason}" if column.reason else ""))
        for column in data.columns
    ]
    return join_paragraphs(
        format_table(("column", "type", "use"), columns, is_numeric=False),
        wrap_sentences(findings.describe_dataset(rows, data)),
    )


def format_run(result: RunResult, verdict: Verdict) -> str:
    """Return the summary of a run: its verdict, data, search, hold-out errors and most important columns."""
    models = [(MODEL_LABEL, result.test), *((BASELINE_LABELS[name], each) for name, each in result.baselines.items())]
    errors = [
        (label, *(format_number(metrics.get_value(metric)) for metric in _METRIC_HEADERS)) for label, metrics in models
    ]
    return join_paragraphs(
        wrap_sentences([f"{verdict.advice}.", *verdict.reasons]),
        wrap_sentences(findings.describe_dataset(result.rows, result.data) + findings.describe_columns(result)),
        wrap_sentences(findings.describe_search(result)),
        _format_front(result),
        format_table(("held-out errors", *_METRIC_HEADERS.values()), errors),
        wrap_sentences(findings.describe_accuracy(result) + findings.describe_baselines(result, verdict)),
        wrap_sentences(findings.describe_importance(result)),
    )


def format_sweep(summary: pd.DataFrame) -> str:
    """Return the optimizers' tuning scores, their comparison and the failures. `summary` has a row for each run."""
    comparison = compare_optimizers(summary, select_comparison_score(summary))
    scores = [
        (row.table, row.optimizer, str(row.runs), f"{row.mean:.5g}", "" if pd.isna(row.std) else f"{row.std:.2g}")
        for row in comparison.spread.itertuples()
    ]
    failed_runs = summary[summary["status"] == "failed"]
    return join_paragraphs(
        format_table(("table", "optimizer", "runs", "tuning score", "± over seeds"), scores),
        wrap_sentences([comparison.verdict]),
        wrap_sentences(f"{run.folder} failed: {run.error}" for run in failed_runs.itertuples()),
    )


def _format_front(result: RunResult) -> str:
    """Return a table of evenly spaced points of the Pareto front, with the chosen and the last one."""
    if not result.front:
        return ""
    front, fitnesses = result.front, result.settings.fitness
    stride = ceil(len(front) / _DISPLAYED_FRONT_POINTS)
    rows = [
        (f"{point.point}{' (chosen)' * point.chosen}", *(f"{point.get_score(fitness):.5g}" for fitness in fitnesses))
        for index, point in enumerate(front)
        if index % stride == 0 or point.chosen or point is front[-1]
    ]
    return format_table(("point", *(METRIC_LABELS[fitness] for fitness in fitnesses)), rows)
