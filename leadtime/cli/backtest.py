"""The command that replays a table's history."""

from typing import Any

import click

import leadtime
from leadtime.cli.options import add_setting_options, config_option, drop_unset, out_option
from leadtime.cli.tuning import run_with_progress
from leadtime.config.settings import Settings
from leadtime.errors import LeadtimeError


@click.command()
@click.argument("table", required=False)
@out_option
@click.option("--origins", type=int, metavar="N", help="The number of past dates to tune at. Default: 5.")
@config_option
@add_setting_options(Settings.model_fields)
def backtest(table: str | None, out: str, config: str | None, **flags: Any) -> None:
    """Show how predictions would have held on TABLE's past orders.

    At each of several past dates, a model is tuned on what an export then held, and predicts the orders that came next.
    """
    result = run_with_progress(leadtime.backtest, table, out=out, config=config, **drop_unset(flags))
    if len(result.failed):
        raise LeadtimeError(f"{len(result.failed)} of {len(result.origins)} origins failed.")


COMMANDS = (backtest,)
