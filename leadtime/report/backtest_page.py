"""The report of a backtest: error and coverage overall, by month, by category and by origin."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from leadtime.evaluation.backtest import (
    MIN_GROUP_ORDERS,
    MIN_SCORED_FRACTION,
    BacktestRecord,
    BacktestScores,
    format_origin,
)
from leadtime.model.outputs import DEFAULT_QUANTILES
from leadtime.report import backtest_summary as findings
from leadtime.report.backtest_summary import LABELS
from leadtime.report.charts import BLUE, GRAY, ORANGE, Series, draw_bar_chart, draw_xy_chart
from leadtime.report.formatting import format_quantity
from leadtime.report.page import Figure, Headline, Page, Section, Table, is_synthetic

_DIGITS, _MAX_EXPANDED_ROWS = 3, 15
_GROUP_CAPTION = f"Errors are medians. Bias is prediction ÷ actual. A row needs {MIN_GROUP_ORDERS} scored orders"
_PERIOD_CAPTION = f"{_GROUP_CAPTION}, and {MIN_SCORED_FRACTION:.0%} of its orders scored."


def build_backtest_page(scores: BacktestScores) -> Page:
    record, comparison = scores.record, scores.compare_models().dropna()
    return Page(
        f"Backtest of {record.target}",
        findings.describe_scope(scores),
        [
            _build_overview(scores, comparison),
            _build_month_section(scores),
            *_build_category_sections(scores),
            _build_origin_section(scores),
        ],
        synthetic_table_names=[record.table_name] if is_synthetic(record.table_name) else [],
        headlines=list(_generate_headlines(scores, comparison)),
    )


def _generate_headlines(scores: BacktestScores, comparison: pd.DataFrame) -> Iterator[Headline]:
    if not comparison.empty:
        error = comparison.loc["prediction", "typical_error"]
        yield Headline(format_quantity(error, scores.record.unit), "typical error")
        yield from (Headline(f"{value:.0%}", f"finished within {name}") for name, value in scores.coverage.items())
    yield Headline(f"{len(scores.scored):,}", "orders scored")


def _build_overview(scores: BacktestScores, comparison: pd.DataFrame) -> Section:
    sentences = [*findings.describe_failures(scores.record), *findings.describe_accuracy(scores, comparison)]
    if comparison.empty:
        return Section("Overall", sentences)
    frame = comparison.rename(index=LABELS)
    chart = draw_bar_chart("errors", "Log error", frame["log_error"].to_dict(), "lower is better", frame.index[1:])
    if frame["orders"].nunique() == 1:
        frame = frame.drop(columns="model_log_error")
    table = Table(
        "errors",
        "Errors on the scored orders",
        frame.reset_index(names="model"),
        _DIGITS,
        caption="Typical and relative errors are medians. Log error is the mean of |ln(prediction ÷ actual)|.",
        display_names=_get_display_names(scores.record) | {"model_log_error": "this model on these orders"},
    )
    return Section("Overall", sentences, [chart], [table])


def _build_month_section(scores: BacktestScores) -> Section:
    months = scores.score_months()
    tables = _build_group_tables("months", "month", months, scores.record, _PERIOD_CAPTION)
    figures = _draw_months(months, scores.record) if months["relative_error"].count() > 1 else []
    return Section("By month of the start", list(findings.describe_open_orders(scores)), figures, tables)


def _draw_months(months: pd.DataFrame, record: BacktestRecord) -> list[Figure]:
    x, first_month = (months.index.asi8 - months.index.asi8[0]), months.index[0]
    errors = [
        Series(LABELS["prediction"], x, months["relative_error"]),
        *(Series(LABELS[name], x, months[name], "dashes") for name in record.references),
    ]
    colors = dict(zip(DEFAULT_QUANTILES, (BLUE, ORANGE), strict=True))
    coverage = [Series(f"within {name}", x, months[name], color=color) for name, color in colors.items()]
    coverage += [
        Series(f"{level:.0%}", x, months[name] * 0 + 100 * level, "dashes", GRAY)
        for name, level in DEFAULT_QUANTILES.items()
    ]

    def draw_chart(name: str, title: str, series: list[Series], y_label: str, log_y: bool) -> Figure:
        def format_month(index: float) -> str:
            return str(first_month + round(index))

        return draw_xy_chart(name, title, series, "month", y_label, log_y=log_y, integer_x=True, format_x=format_month)

    return [
        draw_chart("monthly-error", "Error by month", errors, "relative error, %", log_y=True),
        draw_chart("monthly-coverage", "Coverage by month", coverage, "orders, %", log_y=False),
    ]


def _build_category_sections(scores: BacktestScores) -> Iterator[Section]:
    for number, category in enumerate(scores.categories, 1):
        # A header is the user's text, so it is no part of a file name.
        name, levels = f"category-{number}", scores.score_levels(category)
        if levels["relative_error"].count() < 2:
            continue
        tables = _build_group_tables(name, "value", levels, scores.record, f"{_GROUP_CAPTION}.")
        figures = [
            draw_bar_chart(f"{name}-error", "Relative error", levels["relative_error"].to_dict(), "%"),
            draw_bar_chart(f"{name}-coverage", "Finished within p90", levels["p90"].to_dict(), "% of orders"),
        ]
        yield Section(f"By {category}", figures=figures, tables=tables)


def _build_origin_section(scores: BacktestScores) -> Section:
    record, origins = scores.record, scores.score_origins().rename(index=format_origin)
    exports = pd.DataFrame(
        {
            "origin": format_origin(summary.origin),
            "finished orders": summary.finished_count,
            "open orders": summary.open_count,
            "columns used": ", ".join(summary.features) if summary.error is None else f"failed: {summary.error}",
        }
        for summary in record.origins
    ).astype(dict.fromkeys(("finished orders", "open orders"), "Int64"))
    tables = [
        *_build_group_tables("origins", "origin", origins, record, _PERIOD_CAPTION),
        Table("exports", "What each origin saw", exports),
    ]
    if record.leaks:
        tables.append(
            Table("leaks", "Columns left out", pd.DataFrame(record.leaks.items(), None, ["column", "reason"]))
        )
    method = (
        "At each origin, the model was tuned anew on the orders that had started, with later ends blank. "
        "Any baselines were fitted on the same export."
    )
    return Section("By origin", [method, *findings.describe_leaks(record)], tables=tables)


def _build_group_tables(name: str, key: str, groups: pd.DataFrame, record: BacktestRecord, caption: str) -> list[Table]:
    """Return the model's scores for each value of `key`, and the references' errors beside its own."""
    # An open order's age is only a lower bound, which would bias a mean over a short period.
    frame = groups.drop(columns="log_error").rename(index=str).reset_index(names=key)
    scores, display_names = frame.drop(columns=record.references), _get_display_names(record)
    tables = [Table(name, "Error and coverage", scores, _DIGITS, caption=caption, display_names=display_names)]
    errors = frame.dropna(subset="relative_error").rename(columns={"relative_error": "prediction"})
    if record.references and len(errors):
        errors, title = errors[[key, "prediction", *record.references]], "Error beside the others, %"
        tables.append(Table(f"{name}-comparison", title, errors, _DIGITS, display_names=LABELS))
    return [replace(table, is_collapsed=len(frame) > _MAX_EXPANDED_ROWS) for table in tables]


def _get_display_names(record: BacktestRecord) -> dict[str, str]:
    return {
        "typical_error": f"error, {record.unit}",
        "relative_error": "error, %",
        "log_error": "log error",
        **{name: f"in {name}, %" for name in DEFAULT_QUANTILES},
    }
