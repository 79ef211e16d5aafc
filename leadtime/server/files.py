"""The work on an uploaded file, or on the run's own. The public functions run in a process of their own."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from leadtime.errors import InputError
from leadtime.server.errors import RequestError, translate_input_errors
from leadtime.server.limits import MAX_UNPACKED_BYTES, MAX_UPLOAD_ROWS, MEBIBYTE
from leadtime.server.open_orders import list_open_orders
from leadtime.server.orders import resolve_options
from leadtime.server.records import Record
from leadtime.server.schemas import FileQuery
from leadtime.tables.readers import read_table
from leadtime.tables.table import Table
from leadtime.workflows.predict import write_predictions
from leadtime.workflows.results import Run

_MAX_NAME_LENGTH = 50  # of up to 4 bytes each, with room for a suffix in 255
# Cells may have line breaks, so the line count proves only a large excess of rows.
_MAX_LINE_COUNT = 3 * MAX_UPLOAD_ROWS


def sanitize_file_name(name: str) -> str:
    """Return the end of the last component of `name`, with only characters that are safe in a path and a header."""
    return re.sub(r"[^\w .()-]", "_", re.split(r"[/\\]", name)[-1])[-_MAX_NAME_LENGTH:].strip(" .") or "orders"


def predict_upload(run: Run, query: FileQuery, path: Path) -> Path:
    """Write the upload's cells and predictions beside `path`, and return that file."""
    with _translate_upload_errors(path):
        table = _read_upload(query, path)
        model, options = resolve_options(run.model, query, table)
        output_path = path.with_name(f"{path.stem}-predictions.{query.format or ('xlsx' if table.sheet else 'csv')}")
        write_predictions(model, table, output_path, options, run.past_orders)
    return output_path


def list_uploaded_orders(run: Run, query: FileQuery, path: Path) -> Record:
    with _translate_upload_errors(path):
        return _list_orders(run, query, _read_upload(query, path))


def list_training_orders(run: Run, query: FileQuery) -> Record:
    source, table = run.record.table, None
    if source.path is not None:
        with suppress(InputError):  # Its message would name a path on the server.
            table = read_table(source.path, **run.record.settings.file_options)
    if table is None or table.digest != source.sha256:
        raise RequestError(404, "The table that the model learned from has changed or is gone. Upload an export.")
    with translate_input_errors("due"):
        return _list_orders(run, query, table)


def _list_orders(run: Run, query: FileQuery, table: Table) -> Record:
    model, options = resolve_options(run.model, query, table)
    return list_open_orders(model, run.record.data.columns, table, options)


def _read_upload(query: FileQuery, path: Path) -> Table:
    # `read_table` reports a damaged archive.
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise _make_size_error(path, f"{MAX_UNPACKED_BYTES // MEBIBYTE} MiB when unpacked")
    if path.read_bytes().count(b"\n") <= _MAX_LINE_COUNT:
        table = read_table(path, query.sheet, query.encoding, query.delimiter)
        if len(table) <= MAX_UPLOAD_ROWS:
            return table
    raise _make_size_error(path, f"{MAX_UPLOAD_ROWS:,} rows")


def _make_size_error(path: Path, limit: str) -> RequestError:
    return RequestError(413, f"{path.name} exceeds the limit of {limit}. Split it, or use `leadtime predict`.", "file")


@contextmanager
def _translate_upload_errors(path: Path) -> Iterator[None]:
    """As `translate_input_errors`, without the server's temporary directory in the message."""
    with translate_input_errors("file"):
        try:
            yield
        except InputError as error:
            raise InputError(re.sub(re.escape(str(path.parent)) + r"[/\\]?", "", str(error))) from None
