"""Detection of rows that leave columns empty because the row above has their values."""

import re

import numpy as np
import pandas as pd

from leadtime.tables.header import SCAN_ROW_COUNT, is_word

# Odoo writes "Order Lines/Product", and ERPNext "Item Code (Items)".
_CHILD_FIELD = re.compile(r".+/.+|.+ \(.+\)")
_MIN_KEY_FRACTION = 0.95
_MIN_LINE_COUNT = 3


def find_parent_rows(cells: pd.DataFrame, filled: np.ndarray) -> dict[str, np.ndarray]:
    """Return `Table.parent_rows` for the further lines of orders, or for an outline, which names each group once.

    Args:
        cells: The data rows.
        filled: (rows, columns) whether each cell has a value.
    """
    if not filled.size or filled.all():
        return {}
    return _find_order_lines(cells, filled) or _find_outline(cells, filled)


def _find_order_lines(cells: pd.DataFrame, filled: np.ndarray) -> dict[str, np.ndarray]:
    first_index = int(filled.all(axis=0).argmin())
    is_parent = filled[:, first_index]
    is_inherited = ~filled[~is_parent].any(axis=0) & filled.any(axis=0)
    if not is_parent[0] or is_inherited.sum() < 2 or filled[~is_parent, first_index + 1].any():
        return {}
    own_cells = cells.loc[:, ~is_inherited & filled.any(axis=0)]
    # Without these signs, the cells are simply missing, as the delivery columns of open orders are.
    has_lines = all(_CHILD_FIELD.fullmatch(name) for name in own_cells) or (
        first_index == 0
        and (~is_parent).sum() >= _MIN_LINE_COUNT
        and _is_key(cells.iloc[is_parent, 0])
        and not any(_is_key(column) and is_word(column.iloc[0]) for _, column in own_cells.items())
    )
    return dict.fromkeys(cells.columns[is_inherited], _index_parents(is_parent)) if has_lines else {}


def _find_outline(cells: pd.DataFrame, filled: np.ndarray) -> dict[str, np.ndarray]:
    """Each level of a pivot table names its groups once within each group of the level before."""
    parent_rows: dict[str, np.ndarray] = {}
    outer_rows = np.zeros(len(cells), int)
    for name, is_parent in zip(cells.columns[:-1], filled.T, strict=False):
        max_count = len(cells) * (0.75 if parent_rows else 1 / 3)
        if not is_parent[outer_rows].all() or not 1 < is_parent.sum() <= max_count:
            break
        names = cells.loc[is_parent, name]
        is_repeated = pd.DataFrame({"group": outer_rows[is_parent], "name": names}).duplicated()
        if is_repeated.mean() > 1 - _MIN_KEY_FRACTION or not all(map(is_word, names.head(SCAN_ROW_COUNT))):
            break
        parent_rows[name] = outer_rows = _index_parents(is_parent)
    # Columns that are empty in the same rows are missing together.
    is_blank_together = (filled[:, 1:] == filled[:, :1]).all(axis=0).any()
    return {} if is_blank_together else parent_rows


def _index_parents(is_parent: np.ndarray) -> np.ndarray:
    """Return the index of the last parent at or above each row."""
    return np.maximum.accumulate(np.where(is_parent, np.arange(len(is_parent)), 0))


def _is_key(cells: pd.Series) -> bool:
    """Return whether `cells` are distinct names or whole numbers."""
    sample = cells.head(SCAN_ROW_COUNT)
    has_codes = all(is_word(cell) or str(cell).strip().isdigit() for cell in sample)
    return has_codes and cells.nunique() >= _MIN_KEY_FRACTION * len(cells)
