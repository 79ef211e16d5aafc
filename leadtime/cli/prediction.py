"""The commands that use a saved model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import leadtime
from leadtime.cli.options import add_setting_options, directory_argument
from leadtime.cli.output import print_message, print_result

if TYPE_CHECKING:
    from leadtime.model.past_orders import PastOrders

_TABLE_SETTINGS = ("sheet", "encoding", "delimiter", "date_format", "decimal")

_as_of_option = click.option(
    "--as-of",
    metavar="DATE",
    help="Orders that have started and not ended by DATE are running. Default: only those with a blank end are, on "
    "the latest date in TABLE or in the model's export.",
)
_due_option = click.option(
    "--due",
    metavar="COLUMN",
    help="Due dates or allowed durations, for the chance of being late. Default: the model's --planned.",
)


@click.command()
@directory_argument
@click.argument("table", type=Path)
@click.option("--out", type=Path, metavar="FILE", required=True, help="Where to write: .csv, .xlsx or .parquet.")
@click.option(
    "--quantile",
    "quantiles",
    type=float,
    multiple=True,
    metavar="LEVEL",
    help="Add a service level, such as 0.95. Repeatable.",
)
@_as_of_option
@_due_option
@click.option("--explain", is_flag=True, help="Add each column's effect, and the most similar past orders.")
@click.option("--overwrite", is_flag=True, help="Replace FILE even if it was edited, or is not from predict.")
@add_setting_options(_TABLE_SETTINGS)
def predict(
    directory: str,
    table: Path,
    out: Path,
    overwrite: bool,
    date_format: str | None,
    decimal: str | None,
    **flags: Any,
) -> None:
    """Predict the orders in TABLE with the model in DIR."""
    from leadtime.model.options import PredictionOptions
    from leadtime.workflows.predict import predict_to_file

    options = PredictionOptions.from_arguments(*map(flags.pop, ("quantiles", "as_of", "due", "explain")))
    model = leadtime.Model.load(directory).reading(date_format, decimal)
    past_orders = _load_past_orders(directory, model) if options.explain else None
    *notes, summary = predict_to_file(model, table, out, overwrite, options, past_orders, **flags)
    for note in notes:
        print_message(note)
    print_result(summary)


@click.command()
@directory_argument
@click.argument("table", type=Path)
@click.option("--row", type=int, metavar="N", default=1, help="Which of TABLE's orders. Default: 1, the first.")
@_as_of_option
@_due_option
@add_setting_options(_TABLE_SETTINGS)
def explain(directory: str, table: Path, row: int, date_format: str | None, decimal: str | None, **flags: Any) -> None:
    """Show why the model in DIR predicts what it does for one order in TABLE."""
    from leadtime.model.options import PredictionOptions
    from leadtime.tables.readers import read_table
    from leadtime.workflows.explain import explain_table

    options = PredictionOptions.from_arguments(as_of=flags.pop("as_of"), due=flags.pop("due"))
    model = leadtime.Model.load(directory).reading(date_format, decimal)
    print_result(explain_table(model, _load_past_orders(directory, model), read_table(table, **flags), options, row))


@click.command()
@directory_argument
@click.argument("table")
@add_setting_options(("as_of", "sheet", "encoding", "delimiter", "date_format", "decimal"))
def evaluate(directory: str, table: str, **flags: Any) -> None:
    """Score the model in DIR on TABLE's newly finished orders."""
    print_result(leadtime.evaluate(directory, table, **flags))


@click.command()
@directory_argument
@click.option("--onnx", type=Path, metavar="FILE", required=True, help="Where to write the ONNX file.")
def export(directory: str, onnx: Path) -> None:
    """Write the model in DIR as a file that needs no Python."""
    model = leadtime.Model.load(directory)
    model.export_onnx(onnx)
    print_result(f"Wrote {onnx}, which predicts from {len(model.features)} columns.")


def _load_past_orders(directory: str, model: leadtime.Model) -> PastOrders | None:
    from leadtime.model.past_orders import PastOrders
    from leadtime.storage.artifacts import ArtifactDirectory

    return PastOrders.from_directory(ArtifactDirectory(directory), model.ensemble)


COMMANDS = (predict, explain, evaluate, export)
