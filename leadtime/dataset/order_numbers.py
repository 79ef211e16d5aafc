"""The column by which users refer to an order, and its cells as they wrote them."""

from collections.abc import Sequence

import pandas as pd

from leadtime.dataset.identifiers import is_code_header, is_order_header
from leadtime.dataset.summary import ColumnUse, DatasetSummary
from leadtime.tables.table import Table, stringify_non_scalars


def read_order_numbers(table: Table, columns: Sequence[ColumnUse]) -> pd.Series | None:
    """Return each row's order number as text, or None if `table` lacks the column or `columns` has no identifier."""
    identifiers = [column for column in columns if column.use == "job" or column.type == "identifier"]
    if not identifiers:
        return None
    name = max(identifiers, key=_rank_identifier).name
    if not table.has_column(name):
        return None
    header = table.resolve_header(name)
    cells = table.cells[header]
    if header in table.parent_rows:
        cells = cells.iloc[table.parent_rows[header]]
    texts = stringify_non_scalars(cells).astype("str").str.strip().reset_index(drop=True)
    # An integer column with missing values is stored as floats.
    return texts.str.replace(r"^(\d+)\.0$", r"\1", regex=True).mask(table.get_column(name).missing)


def get_sample_noun(data: DatasetSummary) -> str:
    """Return the user's word for a sample: "row" if several share an order number, and otherwise "order"."""
    has_lines = any(column.name == data.group and column.type == "identifier" for column in data.columns)
    return "row" if has_lines and all(column.use != "job" for column in data.columns) else "order"


def _rank_identifier(column: ColumnUse) -> tuple[bool, ...]:
    return column.use == "job", is_order_header(column.name), column.use == "group", is_code_header(column.name)
