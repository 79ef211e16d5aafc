"""Writes a model as an ONNX file: typed columns in, durations out, with standard operators only."""

from contextlib import suppress
from pathlib import Path

from google.protobuf.message import DecodeError

from leadtime import __version__
from leadtime.dataset.schema import Schema
from leadtime.errors import InputError
from leadtime.model.ensemble import Ensemble
from leadtime.model.export.ensemble import export_ensemble
from leadtime.model.export.graph import Graph, onnx
from leadtime.model.outputs import DURATION_COLUMNS, rename_inputs
from leadtime.storage.directory import Directory

PRODUCER = "leadtime"
_INPUT_DESCRIPTIONS = {
    "number": "A number. NaN if missing.",
    "date": "Days since 1970-01-01 00:00 on the local clock, with the time of day as a fraction. NaN if missing.",
    "category": "Text, in any case. Empty if missing.",
}


def write_onnx(schema: Schema, ensemble: Ensemble, path: Path, source_path: str | None) -> None:
    """Write the parts of a `Model` to `path`. Raises `InputError` if it exists and is not an earlier export."""
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the directory {path.parent} does not exist. Create it first.")
    if path.exists() and not _is_export(path):
        raise InputError(f"{path} exists and is not an earlier export, so it is not overwritten. Name another file.")
    input_names = rename_inputs(ensemble.columns, DURATION_COLUMNS)
    graph, columns = Graph(reserved=input_names), {}
    for column, name in zip(ensemble.columns, input_names, strict=True):
        kind = schema.formats[column].kind
        columns[column] = graph.add_input(name, kind == "category", _INPUT_DESCRIPTIONS[kind])
    for name, output in export_ensemble(ensemble, columns).items():
        graph.add_output(name, output)
    description = f"Predicts {schema.target_name!r}" + (f", in {schema.unit}." if schema.unit else ".")
    content = graph.to_bytes(producer_name=PRODUCER, producer_version=__version__, doc_string=description)
    directory = Directory(path.parent)
    directory.restrict_new_files(source_path)
    directory.write(path.name, content)


def _is_export(path: Path) -> bool:
    with suppress(OSError, DecodeError):
        return path.stat().st_size == 0 or onnx.load_from_string(path.read_bytes()).producer_name == PRODUCER
    return False
