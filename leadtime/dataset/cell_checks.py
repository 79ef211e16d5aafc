"""Errors and notes that cite the cells of the start, end and target columns."""

import numpy as np

from leadtime.errors import InputError
from leadtime.tables.dates import find_unambiguous_dates
from leadtime.tables.formats import ColumnFormat
from leadtime.tables.table import Column

_MAX_UNREADABLE_FRACTION = 0.05
_MIN_ERROR_COUNT = 5


def cite_first_row(column: Column, row_mask: np.ndarray) -> str:
    """Return the location and text of the column's first cell in `row_mask`."""
    cell = column.take(np.flatnonzero(row_mask)[:1])
    return cell.format_first_cell(np.ones(1, bool))


def describe_cells(column: Column, row_mask: np.ndarray, description: str) -> list[str]:
    """Return a note with `description`, the number of cells in `row_mask` and the first one; nothing without any."""
    if not row_mask.any():
        return []
    return [f"{description}: {row_mask.sum():,}, such as {cite_first_row(column, row_mask)}."]


def check_unreadable_cells(column: Column, unreadable: np.ndarray, column_format: ColumnFormat) -> list[str]:
    """Return a note on the rows in the mask `unreadable`.

    Raises:
        InputError: If many of them hold digits. Unlike a remark such as "cancelled", those are values in an unknown
            form, and the remaining rows would be a biased sample.
    """
    if not unreadable.any():
        return []
    has_digits = unreadable & column.match_texts(r"\d")[column.codes]
    if has_digits.sum() >= max(_MIN_ERROR_COUNT, _MAX_UNREADABLE_FRACTION * column.counts.sum()):
        remedy = (
            "Give their `date_format`, write them like 2026-12-31"
            if column_format.kind == "date"
            else "Write them as plain numbers, give the `unit` if they are durations"
        )
        raise InputError(
            f"{cite_first_row(column, has_digits)} is not a {column_format.kind}, and {has_digits.sum():,} of the "
            f"column's {column.counts.sum():,} cells are like it. {remedy}, or remove those rows."
        )
    return describe_cells(column, unreadable, f"Rows are set aside for a cell that is not a {column_format.kind}")


def describe_reordered_dates(column: Column, column_format: ColumnFormat) -> list[str]:
    """Return a note on the dates that are valid only with day and month in the other order than the column's."""
    if column_format.day_first is None or column_format.year_first:
        return []
    reordered = find_unambiguous_dates(column)[column_format.day_first][column.codes]
    field = "month" if column_format.day_first else "day"
    return describe_cells(column, reordered, f"Dates are read with the {field} first, unlike the rest of their column")
