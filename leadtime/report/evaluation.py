"""The plain-text summary of a saved model's evaluation on newly finished orders."""

from collections.abc import Iterator, Sequence

import pandas as pd

from leadtime.evaluation.drift import CLOSER, DRIFTED, MEASURES, MIN_SAMPLES_FOR_STEADY, TOO_FEW
from leadtime.evaluation.metrics import DistributionMetrics
from leadtime.messages import format_count
from leadtime.report.formatting import format_number, format_quantity, format_table, join_paragraphs, wrap_sentences


def format_evaluation(
    measures: pd.DataFrame,
    metrics: DistributionMetrics,
    is_training_table: bool,
    notes: Sequence[str],
    unit: str | None,
) -> str:
    """Return a conclusion, a table of the drift measures, and the errors on the new orders.

    Args:
        measures: A row for each drift measure, indexed by name, with the columns `hold_out`, `new` and `status`.
        metrics: The errors on the new orders.
        is_training_table: Whether the model was trained on the evaluated table, which invalidates the drift tests.
        notes: Sentences on how the table was read.
        unit: The target's unit, if known.
    """
    accuracy = (
        f"On {format_count(metrics.rows, 'finished order')}, a prediction is typically off by "
        f"{format_quantity(metrics.median_error, unit)} (by {format_quantity(metrics.mae, unit)} on average)."
    )
    mape = "" if metrics.mape is None else f" MAPE is {format_number(metrics.mape)} %."
    rows = [
        (
            name.replace("_", " "),
            *(_format_value(name, value) for value in (MEASURES[name].ideal, row["hold_out"], row["new"])),
            row["status"],
        )
        for name, row in measures.to_dict("index").items()
    ]
    return join_paragraphs(
        wrap_sentences(_describe_drift(measures, is_training_table)),
        format_table(("", "ideal", "hold-out", "these orders", ""), rows, is_numeric=False),
        wrap_sentences([accuracy + mape, *notes]),
    )


def _format_value(measure: str, value: float) -> str:
    return f"{value:.0%}" if measure.endswith("coverage") else format_number(value)


def _describe_drift(measures: pd.DataFrame, is_training_table: bool) -> Iterator[str]:
    statuses = set(measures["status"])
    if is_training_table:
        yield (
            "This is the table that the model learned from, so these figures are optimistic and say nothing of drift. "
            "Evaluate on orders that have finished since."
        )
    elif DRIFTED in statuses:
        yield "The model has drifted, by more than chance would explain. Tune again on a table with these orders in it."
    elif TOO_FEW in statuses:
        yield (
            f"There are too few orders to tell: that takes about {MIN_SAMPLES_FOR_STEADY} here and as many in the "
            "hold-out, and more where orders come in groups or started recently."
        )
    else:
        yield "No drift: error, bias and coverage are no worse than on the hold-out, as far as these orders can show."
    for name, row in measures[measures["status"].isin([DRIFTED, CLOSER])].to_dict("index").items():
        yield _describe_change(name, row["hold_out"], row["new"], row["status"] == CLOSER)


def _describe_change(measure: str, old: float, new: float, is_closer: bool) -> str:
    if measure == "log_error":
        return (
            "Predictions miss by more than they did: "
            f"the log error has grown from {format_number(old)} to {format_number(new)}."
        )
    if measure == "bias":
        change = "are closer to the actual times" if is_closer else f"now run {'long' if new > 1 else 'short'}"
        return f"Predictions {change}: prediction ÷ actual is typically {new:.2f}, and was {old:.2f}."
    quantile = measure.removesuffix("_coverage")
    return (
        f"{'More' if new > old else 'Fewer'} orders finish within their {quantile} prediction: {new:.0%}, where "
        f"{old:.0%} did on the hold-out. {quantile} stands for {MEASURES[measure].ideal:.0%}."
    )
