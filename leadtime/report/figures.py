"""The figures and tables that a run's page and a sweep's page share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from leadtime.evaluation.metrics import METRIC_LABELS, MetricLabels, Metrics
from leadtime.features.selection import ForestSummary, GreySummary
from leadtime.report.charts import BLACK, BLUE, GRAY, ORANGE, Series, draw_bar_chart, draw_xy_chart
from leadtime.report.page import Figure, Section, Table
from leadtime.tuning.result import FrontPoint, RunResult

METRIC_HEADERS = MetricLabels(
    METRIC_LABELS, mape="MAPE %", r2="R²", squared_correlation="squared correlation", bias="bias"
)
_MAX_SEQUENCE_SAMPLES = 100


def get_target_label(result: RunResult) -> str:
    return result.unit or result.target


def get_metric_columns(metrics: Metrics | None, names: Iterable[str]) -> dict[str, float]:
    """Return the metrics in `names` by table header. An undefined one is NaN, as are all if `metrics` is None."""
    values = {name: metrics.get_value(name) if metrics else None for name in names}
    return {METRIC_HEADERS[name]: np.nan if value is None else value for name, value in values.items()}


def compute_best_scores(history: pd.DataFrame) -> pd.Series:
    """Return the running minimum of the tuning score, indexed by generation."""
    return history.groupby("generation")["score"].min().cummin().ffill()


def draw_convergence(
    curves: Mapping[str, pd.Series], fitness: str, bands: Mapping[str, tuple[pd.Series, pd.Series]] | None = None
) -> Figure:
    """Draw `curves`, which maps a label to scores indexed by generation. `bands` has lower and upper scores."""
    series = [
        Series(label, curve.index, curve, "line" if len(curve) > 1 else "dots", band=(bands or {}).get(label))
        for label, curve in curves.items()
    ]
    title = "Best tuning score so far"
    return draw_xy_chart(
        "convergence", title, series, "generation", METRIC_HEADERS[fitness], log_y=True, integer_x=True
    )


def draw_prediction_scatter(samples: pd.DataFrame, result: RunResult) -> Figure:
    """Draw the column `predicted` of the held-out `samples` against `actual`."""
    values = samples[["actual", "predicted"]].to_numpy()
    limits = [values.min(), values.max()]
    series = [
        Series("an order", values[:, 0], values[:, 1], "dots", BLUE),
        Series("prediction = actual", limits, limits, "dashes", BLACK),
    ]
    target, is_skewed = get_target_label(result), bool(limits[1] > 5 * np.median(values))
    return draw_xy_chart(
        "predicted-actual",
        "Predicted against actual, held out",
        series,
        f"actual {target}",
        f"predicted {target}",
        log_x=is_skewed,
        log_y=is_skewed,
    )


def draw_prediction_sequence(
    name: str, title: str, samples: pd.DataFrame, result: RunResult, column: str = "predicted"
) -> Figure:
    """Draw `actual` and `column` of the first `samples` in table order, as both papers do."""
    displayed = samples.head(_MAX_SEQUENCE_SAMPLES)
    positions = np.arange(1, len(displayed) + 1)
    series = [
        Series("actual", positions, displayed["actual"], color=GRAY),
        Series("predicted", positions, displayed[column], "dots", BLUE),
    ]
    x_label = "order" if len(displayed) == len(samples) else f"order (the first {len(displayed)} of {len(samples):,})"
    return draw_xy_chart(name, title, series, x_label, get_target_label(result), integer_x=True)


def draw_fronts(fronts: Mapping[str, Sequence[FrontPoint]], fitnesses: Sequence[str]) -> Figure:
    """Draw each labeled Pareto front on the first two `fitnesses`, and circle the chosen points."""
    x, y = fitnesses[:2]

    def make_series(label: str, points: Sequence[FrontPoint]) -> Series:
        return Series(label, [point.get_score(x) for point in points], [point.get_score(y) for point in points], "dots")

    chosen = [point for front in fronts.values() for point in front if point.chosen]
    series = [make_series(label, front) for label, front in fronts.items()]
    series.append(replace(make_series("chosen", chosen), mark="ring", color=BLACK))
    return draw_xy_chart("front", "Pareto front", series, METRIC_HEADERS[x], METRIC_HEADERS[y])


def build_selection_section(result: RunResult) -> Section | None:
    """Return the section on feature selection, or None if the run had none."""
    if result.selection is None:
        return None
    if isinstance(result.selection, GreySummary):
        return _build_grey_section(result.selection)
    return _build_forest_section(result.selection)


def _build_grey_section(selection: GreySummary) -> Section:
    frame = pd.DataFrame(grade.model_dump() for grade in selection.grades)
    frame = frame.sort_values("grade", ascending=False, kind="stable")
    grades = dict(zip(frame["column"], frame["grade"], strict=True))
    title, dropped = "Grey relational grades", grades.keys() - set(selection.kept)
    return Section(
        "Feature selection",
        [f"Grey relational grades kept {len(selection.kept)} of {len(frame)} columns."],
        [draw_bar_chart("grey-grades", title, grades, "grade; gray bars were dropped", dropped)],
        [Table("grey-grades", title, frame, significant_digits=3)],
    )


def _build_forest_section(selection: ForestSummary) -> Section:
    rounds = pd.DataFrame(
        [(each.columns, each.error, each.standard_error, ", ".join(each.dropped)) for each in selection.rounds],
        columns=["columns", "out-of-bag MSE", "standard error", "dropped next"],
    )
    best_round = rounds[rounds["columns"] == len(selection.kept)]
    series = [
        Series("error", rounds["columns"], rounds["out-of-bag MSE"]),
        Series("kept", best_round["columns"], best_round["out-of-bag MSE"], "ring", ORANGE),
    ]
    importances = selection.importances
    dropped = importances.keys() - set(selection.kept)
    return Section(
        "Feature selection",
        [f"Backward elimination by a random forest kept {len(selection.kept)} of {len(importances)} columns."],
        [
            draw_bar_chart(
                "forest-importance", "Forest importance", importances, "fraction; gray bars were dropped", dropped
            ),
            draw_xy_chart(
                "elimination", "Backward elimination", series, "columns", "out-of-bag MSE (scaled)", integer_x=True
            ),
        ],
        [Table("elimination", "Rounds of elimination", rounds, is_collapsed=True)],
    )
