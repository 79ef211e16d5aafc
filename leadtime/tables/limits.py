"""The size limits of a table."""

from leadtime.errors import InputError

MAX_BYTES = 2 * 2**30
MAX_ROWS = 5_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 200_000_000


def check_size(name: str, byte_count: int = 0, row_count: int = 0, column_count: int = 0) -> None:
    """Raise `InputError` if the table `name` exceeds a limit."""
    limits = {
        "bytes": (byte_count, MAX_BYTES),
        "rows": (row_count, MAX_ROWS),
        "columns": (column_count, MAX_COLUMNS),
        "cells": (row_count * column_count, MAX_CELLS),
    }
    for unit, (count, limit) in limits.items():
        if count > limit:
            raise InputError(f"{name} has {count:,} {unit}; the limit is {limit:,}. Export fewer orders or columns.")


def check_density(name: str, row_count: int, column_count: int, value_count: int) -> None:
    """Raise `InputError` if a grid is too large, or would take far more memory than its `value_count` values."""
    check_size(name, row_count=row_count, column_count=column_count)
    if row_count * column_count > max(5_000_000, 100 * value_count):
        raise InputError(
            f"{name} spreads {value_count:,} values over {row_count:,} rows and {column_count:,} columns; "
            "the limit is 100 cells for each value. Delete the cells outside the table, or export fewer columns."
        )
