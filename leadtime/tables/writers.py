"""Writers that preserve every cell's value and escape text that a spreadsheet would run as a formula."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from leadtime.errors import InputError
from leadtime.messages import replace_control_characters
from leadtime.storage.filesystem import compute_max_mode, describe_os_error, write_atomically
from leadtime.tables.numbers import infer_decimal_mark
from leadtime.tables.sheet_writer import NumberFormats, encode_workbook
from leadtime.tables.signatures import sign_archive, sign_modification_time
from leadtime.tables.table import Table, stringify_non_scalars

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
_CHUNK_ROW_COUNT = 100_000
_FORMULA = r"^(?:\s*[=+@-].|[\t\r])"
_SIGNED_NUMBER = r"^\s*[+-][\d.,' ]*\d([eE][+-]?\d+)?\s*%?$"


def check_writable(path: Path) -> None:
    """Raise `InputError` if `write_table` would reject `path`, so that a caller can fail before computing."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot write {path}: its name must end in {', '.join(_SUFFIXES[:-1])} or {_SUFFIXES[-1]}.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no directory {path.parent}. Create it first.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a directory. Name a file.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: its directory is read-only. Choose another.")


def write_table(
    frame: pd.DataFrame, path: Path, like: Table | None = None, number_formats: NumberFormats | None = None
) -> None:
    """Write `frame` atomically, with a signature (see `has_valid_signature`).

    Args:
        frame: The cells. The index is not written.
        path: The file. Its suffix selects the format: .csv, .tsv, .xlsx or .parquet.
        like: The table that the cells came from. A text file adopts its semicolons and decimal commas, and a workbook
            its sheet's name. A new file is readable by no more users than its file.
        number_formats: The number formats in a workbook.

    Raises:
        InputError: If `path` cannot be written, or `frame` exceeds Excel's limits.
    """
    check_writable(path)
    suffix = path.suffix.lower()
    try:
        max_mode = compute_max_mode([like.path] if like else [], path.parent)
        with write_atomically(path.resolve(), max_mode=max_mode) as file:
            if suffix == ".xlsx":
                file.write(
                    sign_archive(encode_workbook(frame, path, like.sheet if like else None, number_formats or {}))
                )
            elif suffix == ".parquet":
                _write_parquet(frame, file)
            else:
                file.writelines(_encode_csv(frame, *_select_csv_dialect(suffix, like)))
    except OSError as error:
        remedy = "Close it if it is open" if isinstance(error, PermissionError) else "Check the disk"
        raise InputError(f"Cannot write {path}: {describe_os_error(error)}. {remedy}, or name another file.") from None
    if suffix != ".xlsx":
        sign_modification_time(path)


def to_csv_bytes(frame: pd.DataFrame) -> bytes:
    """Return `frame` as a comma-delimited file, with formulas escaped and control characters replaced."""
    frame = frame.rename(columns=_sanitize_cell)
    for name in frame.select_dtypes(["object", "str", "category"]):
        frame[name] = frame[name].astype(object).map(_sanitize_cell)
    return b"".join(_encode_csv(frame, ",", "."))


def _sanitize_cell(cell: object) -> object:
    return replace_control_characters(cell) if isinstance(cell, str) else cell


def _write_parquet(frame: pd.DataFrame, file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    pq.write_table(pa.table({str(name): _convert_to_arrow(cells) for name, cells in frame.items()}), file)


def _convert_to_arrow(cells: pd.Series) -> pa.Array:
    """A Parquet column has one type, so a workbook's column that mixes several becomes text."""
    types = set(map(type, cells.dropna())) if cells.dtype == object else set()
    if len(types) <= 1 or types <= {int, float}:
        for arrow_type in (None, pa.uint64()):
            with suppress(pa.ArrowException, OverflowError):
                return pa.array(cells, arrow_type)
    return pa.array(stringify_non_scalars(cells).astype(str).mask(cells.isna()))


def _select_csv_dialect(suffix: str, like: Table | None) -> tuple[str, str]:
    """Return the delimiter and the decimal mark."""
    has_semicolons = like is not None and like.delimiter == ";"
    delimiter = "\t" if suffix == ".tsv" else ";" if has_semicolons else ","
    if like is None or delimiter == ",":
        return delimiter, "."
    return delimiter, infer_decimal_mark(map(like.get_column, like.cells)) or ("," if has_semicolons else ".")


def _encode_csv(frame: pd.DataFrame, delimiter: str, decimal: str) -> Iterator[bytes]:
    headers = _format_fields(pd.Series(frame.columns.astype(str)), delimiter, decimal)
    columns = [_format_fields(cells, delimiter, decimal) for _, cells in frame.items()]
    lines = pc.binary_join_element_wise(*columns, pa.scalar(delimiter, pa.large_string()))
    is_ascii = all(pc.all(pc.string_is_ascii(part), min_count=0).as_py() for part in (headers, lines))
    # Excel decodes UTF-8 only after a byte-order mark.
    yield (delimiter.join(headers.to_pylist()) + "\n").encode("ascii" if is_ascii else "utf-8-sig")
    for start in range(0, len(lines), _CHUNK_ROW_COUNT):
        yield ("\n".join(lines[start : start + _CHUNK_ROW_COUNT].to_pylist()) + "\n").encode()


def _format_fields(cells: pd.Series, delimiter: str, decimal: str) -> pa.Array:
    if cells.dtype.kind == "f" and ((cells % 1 == 0) & (cells.abs() <= 2**53) | cells.isna()).all():
        # Arrow would format a long key with an exponent.
        cells = cells.astype("Int64")
    if cells.dtype.kind in "iuf":
        return pc.replace_substring(pa.array(cells).cast(pa.large_string()).fill_null(""), ".", decimal)
    if cells.dtype.kind == "m" or cells.dtype == object:
        cells = pd.Series([_format_object(cell, decimal) for cell in stringify_non_scalars(cells)], dtype=str)
    texts = cells.astype(str).fillna("")
    is_formula = texts.str.contains(_FORMULA) & ~texts.str.match(_SIGNED_NUMBER)
    texts[is_formula] = "'" + texts[is_formula]
    needs_quoting = texts.str.contains(f'["\r\n{delimiter}]')
    texts[needs_quoting] = '"' + texts[needs_quoting].str.replace('"', '""') + '"'
    return pa.array(texts, pa.large_string())


def _format_object(cell: object, decimal: str) -> str:
    if pd.isna(cell):
        return ""
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".rstrip("0").rstrip(".")
        return "-" * (cell < timedelta()) + clock
    return str(cell).replace(".", decimal) if isinstance(cell, float | Decimal) else str(cell)
