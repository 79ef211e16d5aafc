"""Why a model predicts what it does for an order."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from leadtime.errors import InputError
from leadtime.model.effects import ROUNDING
from leadtime.model.model import Model
from leadtime.model.options import PredictionOptions
from leadtime.model.past_orders import PastOrders
from leadtime.report.formatting import format_quantity, format_table, join_paragraphs, wrap_sentences
from leadtime.tables.table import Table

_MAX_PRINTED_ORDERS = 10


@dataclass(frozen=True, repr=False)
class Explanation:
    """Predictions with their reasons. In each frame, `row` is the order's position in the table, from 1.

    Attributes:
        typical: The prediction for the typical order, which has the median or most frequent value in every column.
        predictions: `row`, and the columns of `predict`.
        effects: `row`, `column`, the order's `value` and the `typical_value` as text, and `factor`. An order's
            factors multiply `typical` up to its prediction. `column` may be "other columns" or "time elapsed".
        similar_orders: `row`, and a past order's number (`order`), `start`, `end` and `duration`, most similar first.
            Empty if the run has no past orders.
        unit: The unit of all durations, if it is known.
    """

    typical: float
    predictions: pd.DataFrame
    effects: pd.DataFrame
    similar_orders: pd.DataFrame
    unit: str | None

    def __repr__(self) -> str:
        texts = [self._format_order(order) for order in self.predictions.head(_MAX_PRINTED_ORDERS).to_dict("records")]
        omitted_count = len(self.predictions) - len(texts)
        return join_paragraphs(*texts, *[f"And {omitted_count:,} more orders."] * (omitted_count > 0))

    def _format_order(self, order: dict[str, object]) -> str:
        effects = self.effects[self.effects["row"] == order["row"]]
        lines = [
            ["A typical order", "", "", format_quantity(self.typical, self.unit)],
            *(
                [effect.column, effect.value, effect.typical_value, f"× {effect.factor:.3f}"]
                for effect in effects.itertuples()
            ),
            ["This order", "", "", self._format_duration(order["prediction"])],
        ]
        paragraphs = [
            wrap_sentences(self._describe_prediction(order)),
            format_table(["Column", "Value", "Typical", "Effect"], lines),
        ]
        if len(similar := self.similar_orders[self.similar_orders["row"] == order["row"]]):
            lines = [
                [past.order, _format_value(past.start, ""), self._format_duration(past.duration)]
                for past in similar.itertuples()
            ]
            paragraphs.append(format_table(["Similar past order", "Started", "Took"], lines))
        return join_paragraphs(*paragraphs)

    def _describe_prediction(self, order: dict[str, object]) -> list[str]:
        known = {name: value for name, value in order.items() if pd.notna(value) and value != ""}
        finish = f", until {_format_value(known['finish'])}" if "finish" in known else ""
        sentences = [f"Order {order['row']} is predicted to take {self._format_duration(order['prediction'])}{finish}."]
        if "elapsed" in known:
            sentences.append(
                f"As of {self.predictions.attrs['as_of']}, it has run for {self._format_duration(known['elapsed'])}."
            )
        if "late_probability" in known:
            sentences.append(f"It is late with probability {known['late_probability']:.0%}.")
        return sentences + ([f"Note: {known['note']}."] if "note" in known else [])

    def _format_duration(self, duration: object) -> str:
        assert isinstance(duration, float)
        return format_quantity(duration, self.unit)


def explain_table(
    model: Model, past_orders: PastOrders | None, table: Table, options: PredictionOptions, row: int | None = None
) -> Explanation:
    """Explain every order of `table`, or only that at position `row`, from 1.

    Raises:
        InputError: If there is no such row, or as `Model.predict` does.
    """
    if row is not None and row not in range(1, len(table) + 1):
        raise InputError(f"`row` must be from 1 to {len(table):,}, the number of orders in {table.name}, got {row!r}.")
    rows = np.arange(1, len(table) + 1) if row is None else np.array([row], int)
    # The whole table is predicted, because the default `as_of` and the cases of an event log depend on all rows.
    predictions = model.predict_table(table, options).iloc[rows - 1].reset_index(drop=True)
    predictions.insert(0, "row", rows)
    all_features = model.schema.parse_columns(table, model.features)
    features = all_features.iloc[rows - 1]
    is_running = predictions["elapsed"].notna().to_numpy() if "elapsed" in predictions else np.zeros(len(rows), bool)
    effects = model.explainer.compute_effects(features, predictions["prediction"].to_numpy(), is_running)

    positions, names = np.arange(len(rows)).repeat(effects.names.shape[1]), effects.names.ravel()
    values, typical_values = np.full((2, len(names)), "", object)
    for name in set(names) & set(model.features):
        mask, spellings = names == name, _find_spellings(table, all_features[name])
        values[mask] = _format_values(features[name].iloc[positions[mask]], spellings)
        typical_values[mask] = _format_values(model.explainer.typical_order[name], spellings)[0]
    columns = {"row": rows[positions], "column": names, "value": values, "typical_value": typical_values}
    frame = pd.DataFrame(columns | {"factor": effects.factors.ravel()})
    frame = frame[(names != ROUNDING) | (frame["factor"] < 0.999)].reset_index(drop=True)

    similar = pd.DataFrame(columns=["order", "start", "end", "duration"], index=rows[:0])
    if past_orders is not None:
        similar = past_orders.find_similar(features)
    similar = similar.set_axis(rows[similar.index]).reset_index(names="row")
    return Explanation(effects.typical, predictions, frame, similar, model.schema.unit)


def _find_spellings(table: Table, values: pd.Series) -> dict[object, str]:
    """Return the table's own spelling of each level of the typed column `values`, whose levels are case-folded."""
    name = str(values.name)
    if not (isinstance(values.dtype, pd.CategoricalDtype) and table.has_column(name)):
        return {}
    first = values.reset_index(drop=True).dropna().drop_duplicates()
    cells = table.cells[table.resolve_header(name)].iloc[first.index]
    return {level: cell for level, cell in zip(first, cells, strict=True) if str(cell).casefold() == level}


def _format_values(values: pd.Series, spellings: dict[object, str]) -> np.ndarray:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return np.array([_format_value(spellings.get(value, value)) for value in distinct], object)[codes]


def _format_value(value: object, missing: str = "(blank)") -> str:
    if pd.isna(value):
        return missing
    if isinstance(value, pd.Timestamp):
        return value.isoformat(" ", "minutes").removesuffix(" 00:00")
    return f"{value:.10g}" if isinstance(value, float) else str(value)
