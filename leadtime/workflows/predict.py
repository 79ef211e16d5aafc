"""Predicts a file of orders into another file."""

from pathlib import Path

import pandas as pd

from leadtime.errors import InputError
from leadtime.messages import format_count
from leadtime.model.model import Model
from leadtime.model.options import PredictionOptions
from leadtime.model.outputs import rename_inputs
from leadtime.model.past_orders import PastOrders
from leadtime.tables.conversion import convert_text_cells
from leadtime.tables.readers import read_table
from leadtime.tables.signatures import has_valid_signature
from leadtime.tables.table import Table
from leadtime.tables.workbooks import read_number_formats
from leadtime.tables.writers import check_writable, write_table


def predict_to_file(
    model: Model,
    source: Path,
    out: Path,
    overwrite: bool = False,
    options: PredictionOptions | None = None,
    past_orders: PastOrders | None = None,
    **file_options: str | None,
) -> list[str]:
    """Write the cells of `source` to `out`, with the predictions beside them.

    `options` and `past_orders` go to `Model.predict_table`, and `file_options` to `read_table`.

    Returns:
        The notes on reading the table and on running orders, followed by a sentence on what was written.

    Raises:
        InputError: If `source` cannot be read, or `out` cannot be written or would destroy other content.
    """
    check_writable(out)
    if out.exists() and source.exists() and out.samefile(source):
        raise InputError(f"`out` names the input file {source}, and nothing is overwritten. Name another file.")
    if out.exists() and not overwrite and out.stat().st_size and not has_valid_signature(out):
        raise InputError(
            f"{out} exists, and is not an unchanged file of predictions. Name another file, or set `overwrite=True`."
        )
    return write_predictions(model, read_table(source, **file_options), out, options, past_orders)


def write_predictions(
    model: Model, table: Table, out: Path, options: PredictionOptions | None, past_orders: PastOrders | None
) -> list[str]:
    """`predict_to_file` for a `table` that has been read. Any file at `out` is replaced."""
    predictions = model.predict_table(table, options, past_orders)
    cells = table.cells
    number_formats: dict[str, str | list[str]] = {}
    names = dict(zip(cells, rename_inputs(cells, predictions.columns), strict=True))
    if out.suffix.lower() == ".xlsx":
        if table.is_text:
            cells = convert_text_cells(model.schema.create_parser(table), model.schema.formats)
        number_formats = {names[name]: formats for name, formats in read_number_formats(table).items()}
        number_formats |= dict.fromkeys(predictions.select_dtypes("float"), _select_number_format(predictions))
        if "late_probability" in predictions:
            number_formats["late_probability"] = "0%"
    write_table(pd.concat([cells.rename(columns=names), predictions], axis=1), out, table, number_formats)
    note_count = int((predictions["note"] != "").sum())
    advice = f" See the `note` on {note_count:,} of them." if note_count else ""
    summary = f"Wrote {format_count(len(predictions), 'prediction')} to {out}.{advice}"
    return [*table.notes, *_describe_running_orders(predictions, options), summary]


def _describe_running_orders(predictions: pd.DataFrame, options: PredictionOptions | None) -> list[str]:
    if "elapsed" not in predictions:
        return []
    advice = "" if options and options.as_of else " Give `as_of` for another date."
    count = format_count(int(predictions["elapsed"].count()), "row")
    return [f"Running as of {predictions.attrs['as_of']}: {count}.{advice}"]


def _select_number_format(predictions: pd.DataFrame) -> str:
    """Return a format with one decimal, or with more if the median prediction needs them for two digits."""
    median = predictions["prediction"].median()
    return "0." + "0" * (1 + sum(0 < median < limit for limit in (1, 0.1, 0.01)))
