"""Conversion between JSON records and tables."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from leadtime.server.errors import RequestError
from leadtime.server.limits import MAX_JSON_COLUMNS
from leadtime.tables.readers import read_table
from leadtime.tables.table import Table

type Record = dict[str, Any]


def read_records(records: list[Record]) -> Table:
    """Return `records` as a table. A key that only some of them have is blank in the others."""
    if (count := len(set(chain.from_iterable(records)))) > MAX_JSON_COLUMNS:
        raise RequestError(413, f'"rows" has {count:,} columns; the limit is {MAX_JSON_COLUMNS:,}.', "rows")
    if not count:
        raise RequestError(422, '"rows" has no columns. GET /model lists those that the model needs.', "rows")
    return replace(read_table(pd.DataFrame(records)), name='"rows"')


def format_records(frame: pd.DataFrame) -> list[Record]:
    """Return the rows of `frame`, with timestamps in ISO 8601 and missing values as None."""
    columns = [_format_values(column.to_numpy()) for _, column in frame.items()]
    names = frame.columns.tolist()
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]


def _format_values(values: np.ndarray) -> list[Any]:
    formatted = np.datetime_as_string(values, "s") if values.dtype.kind == "M" else values
    return np.where(pd.isna(values), None, formatted).tolist()  # type: ignore[call-overload]
