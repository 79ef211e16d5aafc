"""A run's report page: accuracy and data first, then the search."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from leadtime.dataset.description import select_samples
from leadtime.dataset.order_numbers import get_sample_noun
from leadtime.evaluation.metrics import Metrics
from leadtime.report import figures, findings
from leadtime.report.charts import MAX_POINTS, Series, draw_bar_chart, draw_xy_chart
from leadtime.report.figures import METRIC_HEADERS, get_metric_columns
from leadtime.report.findings import BASELINE_LABELS, MODEL_LABEL
from leadtime.report.formatting import format_number, format_quantity, format_setting
from leadtime.report.page import SYNTHETIC, Banner, Figure, Headline, Page, Section, Table, Tone, is_synthetic
from leadtime.report.verdict import Advice, Verdict, judge_run
from leadtime.tuning.result import RunResult

_LARGEST_ERROR_COUNT = 10
# This order determines the axes and file names of the candidate charts.
_PLOTTED_PARAMETERS = ("C", "sigma", "epsilon")
_PHASE_COLORS = {"early": "#f0c05a", "middle": "#56b4e9", "late": "#0b4f8a"}
_BEST_COLOR = "#e4002b"  # contrasts with the late candidates around the best one
# The CSV files keep their released headers.
_DISPLAY_NAMES = {"jobs": "orders", "quote": "prediction"}
_ADVICE_TONES: dict[Advice, Tone] = {Advice.USE: "good", Advice.USE_WITH_CARE: "warning", Advice.DO_NOT_USE: "bad"}
_BAND_TONES: dict[str | None, Tone] = {"highly accurate": "good", "good": "good", "inaccurate": "bad"}
_METRICS_CAPTION = (
    "Half of the predictions miss by less than the typical miss. MAE is the average error, and RMSE weighs large ones "
    "more. MAPE is the average error as a percentage of the actual time; log error is much the same, "
    "but counts double and half as equally wrong."
)


def render_run_files(result: RunResult, history: pd.DataFrame, rows: pd.DataFrame) -> dict[str, bytes]:
    """Return the files of `build_run_page` by relative path. It is pure, so it can run as a backend task."""
    return build_run_page(result, history, rows).to_files()


def build_run_page(result: RunResult, history: pd.DataFrame, rows: pd.DataFrame) -> Page:
    """Return a run's report.

    Args:
        result: The run's result.
        history: A row for each candidate, as in `Run.history`.
        rows: A row for each row of the table, as in `Run.rows`.
    """
    table_name, test_samples = result.table.name, select_samples(rows, "test")
    verdict, noun = judge_run(result, rows), get_sample_noun(result.data)
    sections = [
        _build_accuracy_section(result, verdict),
        _build_importance_section(result),
        _build_largest_errors_section(result, test_samples),
        _build_dataset_section(result),
        _build_predictions_section(result, test_samples),
        _build_search_section(result, history),
        _build_front_section(result),
        figures.build_selection_section(result),
        _build_settings_section(result),
    ]
    data_label = SYNTHETIC if is_synthetic(table_name) else ""
    return Page(
        title=f"Predicting {result.target}",
        subtitle=f"{table_name} · {result.data.jobs.used:,} {noun}s · {result.settings.recipe} recipe",
        sections=[replace(section, data_label=data_label) for section in sections if section],
        synthetic_table_names=[table_name] if data_label else [],
        banner=Banner(verdict.advice, verdict.reasons, _ADVICE_TONES[verdict.advice]),
        headlines=_build_headlines(result, verdict),
    )


def _build_headlines(result: RunResult, verdict: Verdict) -> list[Headline]:
    test, skill = result.test, verdict.skill["median"]
    mape = Headline(
        f"{format_number(test.mape)} %", f"MAPE: {test.mape_band}", _BAND_TONES.get(test.mape_band, "neutral")
    )
    return [
        Headline(format_quantity(test.median_error, result.unit), "typical miss"),
        *([] if test.mape is None else [mape]),
        Headline(
            f"{100 * abs(skill.value):,.0f} %",
            f"{'less' if skill.value >= 0 else 'more'} error than the median",
            "neutral" if skill.is_clear else "bad",
        ),
        Headline(f"{test.bias:.2f}", "bias: prediction ÷ actual"),
        Headline(f"{100 * test.p90_coverage:.0f} %", "finished within their p90"),
    ]


def _build_accuracy_section(result: RunResult, verdict: Verdict) -> Section:
    models = _collect_test_metrics(result)
    frame = pd.DataFrame(
        {"model": label, "jobs": metrics.rows, "typical miss": metrics.median_error}
        | get_metric_columns(metrics, ("mae", "rmse", "mape", "log_error", "bias"))
        for label, metrics in models.items()
    )
    table = Table(
        "errors",
        "Errors on held-out orders",
        frame,
        significant_digits=3,
        caption=_METRICS_CAPTION,
        display_names={"jobs": f"{get_sample_noun(result.data)}s"},
    )
    # The chart uses the same metric as the sentences, so that they agree.
    metric = verdict.metric
    values = {label: value for label, metrics in models.items() if (value := metrics.get_value(metric)) is not None}
    baseline_labels = [label for label in models if not label.startswith(MODEL_LABEL)]
    caption = f"{METRIC_HEADERS[metric]}; shorter is better"
    chart = draw_bar_chart("errors", "Error on held-out orders", values, caption, baseline_labels)
    return Section(
        "How far off is a prediction?",
        findings.describe_accuracy(result) + findings.describe_baselines(result, verdict),
        [chart] if len(values) > 1 else [],
        [table],
    )


def _collect_test_metrics(result: RunResult) -> dict[str, Metrics]:
    """Return the hold-out metrics of the model and the baselines, by label."""
    models: dict[str, Metrics] = {MODEL_LABEL: result.test}
    for name, baseline in result.baselines.items():
        if baseline.model is not None and baseline.rows < result.test.rows:
            models[f"{MODEL_LABEL}, if planned"] = baseline.model
        suffix = " (overwritten)" if name == "planned" and result.data.plan_overwritten else ""
        models[BASELINE_LABELS[name] + suffix] = baseline
    return models


def _build_importance_section(result: RunResult) -> Section:
    percentages = {name: 100 * value for name, value in result.importance.items()}
    frame = pd.DataFrame(percentages.items(), columns=["column", "rise in error %"])
    chart = draw_bar_chart("drivers", "Columns that matter", percentages, "% rise in error when shuffled")
    return Section(
        "What drives lead time?",
        findings.describe_importance(result),
        [chart] if percentages else [],
        [Table("drivers", "Every column's effect", frame, significant_digits=3, is_collapsed=True)],
    )


def _build_largest_errors_section(result: RunResult, test_samples: pd.DataFrame) -> Section:
    samples = test_samples.assign(residual=test_samples["predicted"] - test_samples["actual"])
    samples = samples.loc[samples["residual"].abs().sort_values(ascending=False, kind="stable").index]
    sentence = "The held-out orders with the largest errors. Rows are numbered as a spreadsheet shows your table."
    if "order" in samples and (order_numbers := samples["order"]).dropna().duplicated().any():
        samples = samples.assign(lines=order_numbers.map(order_numbers.value_counts()).fillna(1).astype(int))
        samples = samples[~order_numbers.duplicated() | order_numbers.isna()]
        sentence += " An order with several lines shows its worst."
    largest = samples.head(_LARGEST_ERROR_COUNT)
    headers = {
        "order": "order",
        "lines": "lines",
        "row": "row",
        "actual": "actual",
        "predicted": "quote",
        "residual": "off by",
        "p90": "p90",
        "planned": "plan",
    }
    frame = largest.filter(headers).rename(columns=headers).dropna(axis=1, how="all")
    title = f"Largest misses ({figures.get_target_label(result)})"
    return Section(
        "Worst misses",
        [sentence],
        tables=[Table("worst-misses", title, frame, significant_digits=3, display_names=_DISPLAY_NAMES)],
    )


def _build_dataset_section(result: RunResult) -> Section:
    frame = pd.DataFrame(column.model_dump() for column in result.data.columns).rename(columns={"name": "column"})
    frame["in the model"] = frame["column"].isin(result.features)
    return Section(
        "What was used, and what was set aside",
        findings.describe_dataset(result.rows, result.data) + findings.describe_columns(result),
        tables=[Table("columns", "How each column was read", frame, is_collapsed=True)],
    )


def _build_predictions_section(result: RunResult, test_samples: pd.DataFrame) -> Section:
    frame = pd.DataFrame(
        {"jobs": label, **get_metric_columns(metrics, ("mape", "mse", "r2", "squared_correlation"))}
        for label, metrics in (("training", result.train), ("held out", result.test))
    )
    downsampling_note = (
        f"The scatter shows {MAX_POINTS:,} of the {len(test_samples):,} held-out orders, "
        "evenly spread through the table."
    )
    return Section(
        "Predicted against actual",
        [downsampling_note] if len(test_samples) > MAX_POINTS else [],
        [
            figures.draw_prediction_scatter(test_samples, result),
            figures.draw_prediction_sequence("held-out-jobs", "Held-out orders, one by one", test_samples, result),
        ],
        [Table("fit", "Fit on training and held-out orders", frame, display_names=_DISPLAY_NAMES)],
    )


def _build_search_section(result: RunResult, history: pd.DataFrame) -> Section:
    cv = result.cv
    folds = pd.DataFrame({"fold": range(1, len(cv.folds) + 1), METRIC_HEADERS[cv.fitness]: np.array(cv.folds, float)})
    free_parameters = [name for name in _PLOTTED_PARAMETERS if history[name].nunique() > 1]
    # A single free parameter is drawn against the generation.
    axis_pairs = list(combinations(free_parameters, 2)) or [("generation", name) for name in free_parameters]
    return Section(
        "The search",
        findings.describe_search(result),
        [
            figures.draw_convergence({"": figures.compute_best_scores(history)}, cv.fitness),
            *(_draw_candidates(result, history, x, y) for x, y in axis_pairs),
        ],
        [Table("folds", "The best candidate's score on each fold", folds, significant_digits=5, is_collapsed=True)],
    )


def _draw_candidates(result: RunResult, history: pd.DataFrame, x: str, y: str) -> Figure:
    """Draw the history's column `y` against `x`, colored by the phase of the search."""
    phases = list(_PHASE_COLORS)
    phase_indices = history["generation"] * len(phases) // (history["generation"].max() + 1)
    displayed = history.sample(min(len(history), MAX_POINTS), random_state=0)
    series = [
        Series(phases[index], candidates[x], candidates[y], "dots", _PHASE_COLORS[phases[index]])
        for index, candidates in displayed.groupby(phase_indices)
    ]
    best, is_log = result.best.model_dump(), result.space.logarithmic
    series.append(Series("best", [best.get(x, np.nan)], [best[y]], "ring", _BEST_COLOR))
    title = f"Where it searched: {x} and {y}"
    return draw_xy_chart(f"searched-{x}-{y}", title, series, x, y, log_x=is_log, log_y=is_log)


def _build_front_section(result: RunResult) -> Section | None:
    if not result.front:
        return None
    fitnesses = result.settings.fitness
    frame = pd.DataFrame(point.model_dump() for point in result.front)
    frame = frame[[*frame.columns.drop("chosen"), "chosen"]].rename(columns=METRIC_HEADERS)
    return Section(
        "Pareto front",
        ["No candidate beats one of these points on every measure. Take another with `leadtime choose`."],
        [figures.draw_fronts({"front": result.front}, fitnesses)],
        [Table("front", "Points of the front", frame, significant_digits=5)],
    )


def _build_settings_section(result: RunResult) -> Section:
    values = result.settings.model_dump(mode="json") | {"table SHA-256": result.table.sha256} | result.versions
    entries = [(name, format_setting(value)) for name, value in values.items() if value not in (None, [], {})]
    frame = pd.DataFrame(entries, columns=["name", "value"])
    return Section("To repeat this run", tables=[Table("settings", "Settings and versions", frame, is_collapsed=True)])
