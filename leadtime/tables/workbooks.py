"""The reader of Excel and OpenDocument workbooks."""

import io
import zipfile
import zlib
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from leadtime.errors import InputError
from leadtime.messages import format_names
from leadtime.tables.header import SCAN_ROW_COUNT
from leadtime.tables.layout import extract_table
from leadtime.tables.limits import check_size
from leadtime.tables.sparse_sheets import compact_sheet
from leadtime.tables.table import Table, make_read_error

_MAX_EXACT_INTEGER = 2**53


def read_workbook(path: Path, sheet: str | None) -> Table:
    """Read `sheet` or, if it is None, the first visible sheet that is not a cover page."""
    content = path.read_bytes()
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_size(f"{path.name}, unpacked,", sum(member.file_size for member in archive.infolist()))
        sheet, grid, other_sheets = _select_sheet(path.name, content, sheet)
    except PasswordError:
        raise InputError(f"{path.name} is protected by a password. Save a copy without one.") from None
    except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError, EOFError, RuntimeError) as error:
        raise make_read_error(path, error) from error
    table = extract_table(grid, path)
    if other_sheets:
        table.notes.append(
            f"Only the sheet {sheet!r} is read, not {format_names(other_sheets)}. Choose another with `sheet`."
        )
    return replace(table, cells=_infer_types(table.cells), sheet=sheet, other_sheets=other_sheets)


def read_number_formats(table: Table) -> dict[str, list[str]]:
    """Return the number format of each cell of `table`, by column. Only .xlsx and .xlsm files provide them."""
    import warnings

    import openpyxl

    if table.sheet is None or table.path is None:
        return {}
    row_indices = {line_number: index for index, line_number in enumerate(table.line_numbers.tolist())}
    formats = {name: [""] * len(table) for name in table.cells}
    # openpyxl rejects more files than the reader does, with any exception. The values do not depend on it.
    try:
        with table.path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheet = openpyxl.load_workbook(file, read_only=True)[table.sheet]
            rows = sheet.iter_rows(max_row=max(row_indices), max_col=max(table.column_indices) + 1)
            for line_number, row in enumerate(rows, 1):
                if line_number in row_indices:
                    for name, index in zip(formats, table.column_indices, strict=True):
                        formats[name][row_indices[line_number]] = row[index].number_format or ""
    except Exception:
        return {}
    return formats


def _select_sheet(file_name: str, content: bytes, sheet: str | None) -> tuple[str, pd.DataFrame, tuple[str, ...]]:
    """Return the sheet's name, its grid, and the names of the other visible sheets."""
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
        sheets = [item for item in workbook.sheets_metadata if item.typ == SheetTypeEnum.WorkSheet]
    all_names = [item.name for item in sheets]
    names = visible_names = [item.name for item in sheets if item.visible == SheetVisibleEnum.Visible]
    if sheet is not None:
        names = [name for name in all_names if name.strip().casefold() == sheet.strip().casefold()]
    if not names:
        problem = "no visible sheet. Name one with `sheet`" if sheet is None else f"no sheet {sheet!r}"
        raise InputError(f"{file_name} has {problem}. Its sheets are {format_names(all_names)}.")
    grids = {}
    for name in names:
        grids[name] = _read_grid(file_name, content, name)
        if ((grids[name].head(SCAN_ROW_COUNT) != "").sum(axis=1) > 1).sum() > 1:
            break
    else:
        name = max(grids, key=lambda name: len(grids[name]))
    return name, grids[name], tuple(other for other in visible_names if other != name)


def _read_grid(file_name: str, content: bytes, sheet_name: str) -> pd.DataFrame:
    """Return the non-empty rows and columns, as `extract_table` takes them."""
    compacted = compact_sheet(file_name, content, sheet_name)
    is_opendocument = b"opendocument" in content[:100]
    with CalamineWorkbook.from_filelike(io.BytesIO(compacted.content if compacted else content)) as workbook:
        sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=not is_opendocument)
    if sheet.start is None:
        return pd.DataFrame()
    # `iter_rows` starts at the sheet's first row, but at the first column that has a value.
    rows = {index: row for index, row in enumerate(sheet.iter_rows()) if row.count("") < len(row)}
    check_size(file_name, row_count=len(rows) - 1)
    cells = np.array(list(rows.values()), object).reshape(len(rows), sheet.width)
    row_indices, column_indices = np.array(list(rows), int), np.arange(sheet.width) + sheet.start[1]
    if compacted:
        row_indices, column_indices = compacted.row_indices[row_indices], compacted.column_indices[column_indices]
    # A cell that is merged downward applies to each of its rows.
    for (top, left), (bottom, _) in [] if is_opendocument else sheet.merged_cell_ranges:
        (first, stop), column = row_indices.searchsorted([top, bottom + 1]), column_indices.searchsorted(left)
        if stop > first + 1 and row_indices[first] == top and left in column_indices[column : column + 1]:
            cells[first:stop, column] = cells[first, column]
    is_used = (cells != "").any(axis=0)
    check_size(file_name, row_count=len(rows) - 1, column_count=is_used.sum())
    values = np.frompyfunc(_convert_value, 1, 1)(cells[:, is_used])
    return pd.DataFrame(values, row_indices + 1, column_indices[is_used], dtype=object)


def _convert_value(value: Any) -> Any:
    if type(value) is float and value.is_integer() and abs(value) <= _MAX_EXACT_INTEGER:
        return int(value)
    return datetime(value.year, value.month, value.day) if type(value) is date else value


def _infer_types(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.mask(cells == "").infer_objects()
