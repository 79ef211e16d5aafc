"""Readers that turn a text file, a workbook, a Parquet file or a data frame into a `Table`."""

import os
import re
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa

from leadtime.config.settings import Settings
from leadtime.errors import InputError
from leadtime.messages import suggest_name
from leadtime.storage.filesystem import download_file, is_url
from leadtime.tables.delimited import read_delimited
from leadtime.tables.header import build_column_names
from leadtime.tables.limits import check_size
from leadtime.tables.table import Table, make_read_error
from leadtime.tables.workbooks import read_workbook


@runtime_checkable
class ArrowStream(Protocol):
    """A table of Arrow, Polars or any other library that implements the Arrow PyCapsule interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type Source = str | Path | pd.DataFrame | ArrowStream

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # ZIP and OLE2
_PARQUET_SIGNATURE = b"PAR1"
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def read_table(
    source: Source, sheet: str | None = None, encoding: str | None = None, delimiter: str | None = None
) -> Table:
    """Read the data rows of a file or data frame.

    Args:
        source: A data frame, or the path or URL of a text file, workbook or Parquet file.
        sheet: The workbook's sheet. By default, the first visible one that contains a table.
        encoding: The text file's encoding. Detected by default.
        delimiter: The text file's field delimiter. Detected by default.

    Raises:
        InputError: If `source` is missing, malformed, empty or over a size limit.
    """
    if is_url(source):
        with download_file(str(source)) as local_path:
            table = read_table(local_path, sheet, encoding, delimiter)
            _ = table.digest  # Cache it while the local copy exists.
            return table
    if isinstance(source, str | os.PathLike):
        table = _read_file(Path(source), Settings.from_layers(sheet=sheet, encoding=encoding, delimiter=delimiter))
    else:
        table = _read_frame(_convert_to_frame(source), "the table")
    if table.cells.empty:
        raise InputError(f"{table.name} has no data rows. It needs a header, then one row for each order.")
    return table


def _read_file(path: Path, settings: Settings) -> Table:
    try:
        if not path.exists():
            sibling_names = (sibling.name for sibling in path.parent.glob("*"))
            raise InputError(f"There is no file {path}.{suggest_name(path.name, sibling_names)}")
        if not path.is_file():
            raise InputError(f"{path} is not a file. Name a CSV, Excel or Parquet file.")
        check_size(path.name, byte_count=path.stat().st_size)
        # The suffix is unreliable: SAP, for one, names its text exports .xls.
        with path.open("rb") as file:
            signature = file.read(4)
        if signature in _WORKBOOK_SIGNATURES:
            return read_workbook(path, settings.sheet)
        if signature == _PARQUET_SIGNATURE:
            return _read_parquet(path)
        return read_delimited(path, settings.encoding, settings.delimiter)
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise make_read_error(path, error) from error


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        check_size(path.name, row_count=file.metadata.num_rows, column_count=file.metadata.num_columns)
        return _read_frame(_convert_arrow_table(file.read()), path.name, path)


def _convert_to_frame(source: object) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    problem = f"A table is a pandas, Polars or Arrow table, or the path of a file, not {type(source).__name__!r}."
    if not isinstance(source, ArrowStream):
        raise InputError(problem)
    try:
        return _convert_arrow_table(pa.table(source))
    except pa.ArrowException as error:
        raise InputError(problem) from error


def _convert_arrow_table(table: pa.Table) -> pd.DataFrame:
    # By default, integers with a missing value become floats, which cannot hold a long key.
    return table.to_pandas(integer_object_nulls=True)


def _read_frame(frame: pd.DataFrame, name: str, path: Path | None = None) -> Table:
    check_size(name, row_count=len(frame), column_count=frame.shape[1])
    levels = [index for index, level in enumerate(frame.index.names) if level is not None and level not in frame]
    cells = frame.reset_index(levels, allow_duplicates=True) if levels else frame
    cells = cells.reset_index(drop=True)
    headers = build_column_names(cells.columns.tolist())
    _check_unicode(headers, f"{name}, header")
    cells.columns = headers
    for header, dtype in zip(headers, cells.dtypes.tolist(), strict=True):
        if dtype.kind == "O" and not isinstance(cells[header].array, pd.arrays.ArrowExtensionArray):
            _check_unicode(cells[header].tolist(), f"{name}, column {header!r}")
        if isinstance(dtype, pd.SparseDtype):
            cells[header] = cells[header].sparse.to_dense()
        elif isinstance(dtype, pd.ArrowDtype):
            cells[header] = _convert_arrow_table(pa.table({"cells": cells[header]}))["cells"]
        elif dtype == np.float16:
            cells[header] = cells[header].astype(np.float32)
    return Table(cells, name, np.arange(1, len(cells) + 1), path)


def _check_unicode(cells: list[Any], location: str) -> None:
    """Raise `InputError` for a lone surrogate, which Python substitutes for a byte that it could not decode."""
    for cell in cells:
        if isinstance(cell, str) and not cell.isascii() and _SURROGATE.search(cell):
            raise InputError(f"{location}: {cell[:60]!r} is not valid Unicode. Read its file in the right encoding.")
