"""A table's open orders, by descending risk."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from leadtime.dataset.order_numbers import read_order_numbers
from leadtime.dataset.summary import ColumnUse
from leadtime.model.model import Model
from leadtime.model.options import PredictionOptions
from leadtime.model.status import OrderStatus
from leadtime.server.errors import respell_as_fields
from leadtime.server.limits import MAX_LISTED_ORDERS
from leadtime.server.records import Record, format_records
from leadtime.tables.table import Table, stringify_non_scalars

_SORT_COLUMNS = ("late_probability", "elapsed", "prediction")


def list_open_orders(model: Model, columns: Sequence[ColumnUse], table: Table, options: PredictionOptions) -> Record:
    """Return the open orders of `table`, whose order numbers are in one of the training table's `columns`."""
    predictions = model.predict_table(table, options)
    sort_columns = [name for name in _SORT_COLUMNS if name in predictions]
    ranked = predictions[_find_open_rows(model, table, predictions)].sort_values(
        sort_columns, ascending=False, kind="stable"
    )
    rows = ranked.index[:MAX_LISTED_ORDERS]
    order_numbers = read_order_numbers(table, columns)
    identities = pd.DataFrame({"order": order_numbers, "row": table.line_numbers})
    due = (options.due or model.schema.planned) if "late_probability" in predictions else None
    cells = _read_cells(model, table, due)
    records = zip(*(format_records(frame.loc[rows]) for frame in (identities, cells, ranked)), strict=True)
    return {
        "table": table.name,
        "headers": table.cells.columns.tolist(),
        "notes": list(map(respell_as_fields, table.notes)),
        "due": due,
        "sorted_by": sort_columns[0],
        "open_count": len(ranked),
        "orders": [identity | {"cells": values, "prediction": output} for identity, values, output in records],
        **predictions.attrs,
    }


def _find_open_rows(model: Model, table: Table, predictions: pd.DataFrame) -> np.ndarray:
    """Return the mask of each open order's first row. In a table that records no ends, every order is open."""
    schema = model.schema
    status = OrderStatus.from_table(table, schema, None, model.as_of)
    if status.ends is not None:
        is_open = status.is_open
    elif schema.target is not None and (ends := schema.parse_ends(table)) is not None:
        is_open = ends[1]
    else:
        is_open = np.ones(len(table), bool)
    if "elapsed" in predictions:  # These may have ended after `as_of`.
        is_open = is_open | predictions["elapsed"].notna().to_numpy()
    return is_open & np.isin(np.arange(len(table)), schema.find_cases(table).first_rows)


def _read_cells(model: Model, table: Table, due: str | None) -> pd.DataFrame:
    """Return the start, the features and the `due` column, in a form that /explain reads to the same values."""
    schema = model.schema
    others = [name for name in (schema.start, due) if name in schema.formats and table.has_column(name)]
    cells = schema.parse_columns(table, list(dict.fromkeys([*model.features, *others])))
    for name in cells.select_dtypes("category"):
        # Levels are in lowercase, so each is shown as the table first spells it.
        levels = table.get_column(name).to_categorical()
        spellings = _read_texts(table, name).groupby(levels, observed=True).first()
        cells[name] = cells[name].astype(object).map(spellings.to_dict())
    if due is not None and due not in cells:
        cells[due] = _read_texts(table, due)
    return cells


def _read_texts(table: Table, name: str) -> pd.Series:
    return stringify_non_scalars(table.cells[table.resolve_header(name)]).astype("str").str.strip()
