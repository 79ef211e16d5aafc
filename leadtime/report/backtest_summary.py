"""The findings of a backtest as sentences, and its plain-text summary."""

from collections.abc import Iterator

import pandas as pd

from leadtime.evaluation.backtest import BacktestRecord, BacktestScores, format_origin
from leadtime.messages import format_count, format_names
from leadtime.report.findings import BASELINE_LABELS, MODEL_LABEL
from leadtime.report.formatting import (
    format_number,
    format_quantity,
    format_table,
    join_names,
    join_paragraphs,
    wrap_sentences,
)

LABELS = {"prediction": MODEL_LABEL, **BASELINE_LABELS}
_ERROR_COLUMNS = ("typical_error", "relative_error", "log_error")


def format_backtest(scores: BacktestScores) -> str:
    record, comparison = scores.record, scores.compare_models().dropna()
    headers = ("", "orders", f"typical error, {record.unit}", "relative error, %", "log error")
    rows = [
        (LABELS[name], f"{row['orders']:,}", *(format_number(row[key]) for key in _ERROR_COLUMNS))
        for name, row in comparison.to_dict("index").items()
    ]
    return join_paragraphs(
        wrap_sentences([describe_scope(scores), *describe_failures(record), *describe_accuracy(scores, comparison)]),
        format_table(headers, rows) if rows else "",
        wrap_sentences([*describe_open_orders(scores), *describe_leaks(record)]),
    )


def describe_scope(scores: BacktestScores) -> str:
    origins = [format_origin(summary.origin) for summary in scores.record.origins]
    period = f"from {origins[0]} to {origins[-1]}" if len(origins) > 1 else f"on {origins[0]}"
    return (
        f"Replayed {scores.record.table_name} at {format_count(len(origins), 'origin')} {period}, and predicted "
        f"{format_count(len(scores.predictions), 'order')}, each from the last origin before its start."
    )


def describe_failures(record: BacktestRecord) -> Iterator[str]:
    for summary in record.origins:
        if summary.error is not None:
            yield (
                f"The origin {format_origin(summary.origin)} failed, which leaves out "
                f"{format_count(summary.new_order_count, 'order')}: {summary.error}"
            )


def describe_accuracy(scores: BacktestScores, comparison: pd.DataFrame) -> Iterator[str]:
    """`comparison` is the result of `compare_models`, without the rows that have no scored order."""
    if comparison.empty:
        yield "No order has had time to finish, so none is scored. Export a longer period."
        return
    error = format_quantity(comparison.loc["prediction", "typical_error"], scores.record.unit)
    yield (
        f"A prediction was typically off by {error}. {scores.coverage['p80']:.0%} of the orders finished within "
        f"their p80, and {scores.coverage['p90']:.0%} within their p90."
    )
    references = comparison.drop(index="prediction")
    is_beaten = references["model_log_error"] < references["log_error"]
    if is_beaten.any():
        names = join_names([LABELS[name] for name in references.index[is_beaten]], "and")
        yield f"In log error the model beat {names}."
    if not is_beaten.all():
        names = join_names([LABELS[name] for name in references.index[~is_beaten]], "or")
        yield f"In log error the model did not beat {names}."
    if (plan := scores.record.settings.planned) and "planned" not in scores.record.references:
        yield f"The plan, {plan!r}, is not compared: it is blank, or was changed after the orders started."


def describe_open_orders(scores: BacktestScores) -> Iterator[str]:
    record, open_count = scores.record, int(scores.scored["actual"].isna().sum())
    if unscored_count := len(scores.predictions) - len(scores.scored):
        rule = (
            "An order is scored, finished or not, only if its p90 had passed"
            if record.has_open_orders
            else "The table lists no open orders, and may omit slow recent ones. An order is therefore scored only if "
            "nearly all orders like it would have finished"
        )
        yield (
            f"{rule} by the table's date, {record.as_of:%Y-%m-%d}, so that quick orders do not flatter the latest "
            f"months. Too recent to score: {format_count(unscored_count, 'order')}."
        )
    if open_count:
        yield f"Scored orders that are still open count as beyond their p90, at their age: {open_count:,}."


def describe_leaks(record: BacktestRecord) -> Iterator[str]:
    if record.leaks:
        yield f"Left out at every origin, as not known at an order's start: {format_names(record.leaks)}."
    if not record.features_confirmed:
        yield (
            "Too few open orders show which columns are known at an order's start. A column that was filled in "
            "afterwards would flatter these figures: `drop` it, or give `known_from`."
        )
