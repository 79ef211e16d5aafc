"""The writer of .xlsx workbooks."""

import io
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any

import pandas as pd

from leadtime.errors import InputError
from leadtime.tables.dates import is_date_only
from leadtime.tables.table import stringify_non_scalars

# A number format for a whole column, or for each of its cells, by column name. "" selects the default.
type NumberFormats = Mapping[str, str | Sequence[str]]

MAX_EXACT_DIGITS = 15
_MAX_ROWS, _MAX_COLUMNS, _MAX_CELL_LENGTH, _MAX_SHEET_NAME_LENGTH = 1_048_576, 16_384, 32_767, 31
_DATE_FORMAT, _TIMESTAMP_FORMAT = "yyyy-mm-dd", "yyyy-mm-dd hh:mm"
_DAY = timedelta(days=1)


def encode_workbook(frame: pd.DataFrame, path: Path, sheet_name: str | None, number_formats: NumberFormats) -> bytes:
    """Return `frame` as a workbook with one sheet, in which text is never a formula.

    Raises:
        InputError: If `frame` exceeds Excel's limits. The message names `path`.
        OSError: If a temporary file cannot be written.
    """
    import xlsxwriter

    _check_limits(frame, path)
    workbook = xlsxwriter.Workbook(buffer := io.BytesIO(), {"constant_memory": True, "use_zip64": True})
    sheet = workbook.add_worksheet(_clean_sheet_name(sheet_name or ""))
    sheet.set_column(0, frame.shape[1] - 1, 17)
    sheet.freeze_panes(1, 0)
    bold = workbook.add_format({"bold": True})
    for column_index, name in enumerate(frame.columns):
        sheet.write_string(0, column_index, str(name), bold)

    @cache
    def get_format(number_format: str) -> Any:
        return workbook.add_format({"num_format": number_format}) if number_format else None

    columns = []
    for name, cells in frame.items():
        formats = number_formats.get(name) or _select_default_format(cells)
        values = stringify_non_scalars(cells).astype(object).where(cells.notna(), "").tolist()
        columns.append(zip(values, repeat(formats) if isinstance(formats, str) else formats, strict=False))
    writers = {str: sheet.write_string, bool: sheet.write_boolean, float: sheet.write_number}
    for row_index, row in enumerate(zip(*columns, strict=True), 1):
        for column_index, (cell, number_format) in enumerate(row):
            value, default_format = _convert_cell(cell)
            if value != "":
                writers[type(value)](row_index, column_index, value, get_format(number_format or default_format))
    try:
        workbook.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None
    return buffer.getvalue()


def _check_limits(frame: pd.DataFrame, path: Path) -> None:
    has_long_cell = any(
        (stringify_non_scalars(cells).astype(str).str.len() > _MAX_CELL_LENGTH).any()
        for _, cells in frame.select_dtypes(["object", "str", "category"]).items()
    )
    if len(frame) >= _MAX_ROWS or frame.shape[1] > _MAX_COLUMNS or has_long_cell:
        raise InputError(f"Cannot write {path}: the table, or a cell, is too large for Excel. Use .csv or .parquet.")


def _clean_sheet_name(name: str) -> str | None:
    """OpenDocument allows names that Excel does not."""
    return name.translate(dict.fromkeys(map(ord, "[]:*?/\\"), " "))[:_MAX_SHEET_NAME_LENGTH].strip("'") or None


def _select_default_format(cells: pd.Series) -> str:
    if cells.dtype.kind != "M":
        return ""
    return _DATE_FORMAT if is_date_only(cells) else _TIMESTAMP_FORMAT


def _convert_cell(cell: Any) -> tuple[str | bool | float, str]:
    """Return the value that Excel stores, and its default number format. What Excel would change becomes text."""
    match cell:
        case str():
            return str(cell), ""
        case bool():
            return cell, ""
        case float() if abs(cell) < float("inf"):
            return float(cell), "0" if cell.is_integer() and 1e11 <= abs(cell) < 10**MAX_EXACT_DIGITS else ""
        case int() if abs(cell) < 10**MAX_EXACT_DIGITS:
            return _convert_cell(float(cell))
        case Decimal() if cell.is_finite() and len(cell.normalize().as_tuple().digits) <= MAX_EXACT_DIGITS:
            return float(cell), ""
        case timedelta():
            return float(cell / _DAY), "[h]:mm:ss"
        case time():
            return (datetime.combine(date.min, cell, None) - datetime.min) / _DAY, "hh:mm:ss"
        case datetime() if cell.year >= 1900:
            moment = datetime.combine(cell.date(), cell.time())
            # Excel's calendar has a 29 February 1900.
            serial = (moment - datetime(1899, 12, 30 if moment >= datetime(1900, 3, 1) else 31)) / _DAY
            return serial, _DATE_FORMAT if serial.is_integer() else _TIMESTAMP_FORMAT
        case date() if cell.year >= 1900:
            return _convert_cell(datetime.combine(cell, time()))
    return str(cell), ""
