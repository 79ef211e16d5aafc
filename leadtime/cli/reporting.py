"""The command that writes reports."""

import click

from leadtime.cli.options import directory_argument
from leadtime.cli.output import print_result


@click.command()
@directory_argument
def report(directory: str) -> None:
    """Write report.html again for the run, backtest or sweep in DIR. A sweep may still be running."""
    from leadtime.workflows.report import write_report

    print_result(f"Wrote {write_report(directory)}.")


COMMANDS = (report,)
