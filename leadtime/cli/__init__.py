"""The `leadtime` command: thin calls into the public API. Slow imports are deferred to the commands."""

import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

import click

from leadtime import __version__
from leadtime.cli import backtest, jobs, prediction, reporting, serve, tuning
from leadtime.cli.output import print_message
from leadtime.errors import InputError, LeadtimeError
from leadtime.storage.filesystem import describe_os_error


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__)
def leadtime() -> None:
    """Learn from a table of past orders, and predict lead times for new ones."""


for command in (
    *tuning.COMMANDS,
    *backtest.COMMANDS,
    *prediction.COMMANDS,
    *serve.COMMANDS,
    *reporting.COMMANDS,
    *jobs.COMMANDS,
):
    leadtime.add_command(command)


def main() -> None:
    """Run the command. Exit status: 0 on success, 2 for invalid input or usage, 1 otherwise."""
    # A worker is one core. Set before the math libraries load, this also avoids starting their thread pools.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    # Redirected output may have a code page that lacks characters of the column names.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Otherwise a call after the embedded Ray has shut down would start a default Ray, open to the network.
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        leadtime.main(standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except LeadtimeError as error:
        _exit_with_error(f"Error: {error}", 2 if isinstance(error, InputError) else 1)
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        _exit_with_error(f"Error: {subject}{describe_os_error(error)}.", 1)
    except click.Abort, KeyboardInterrupt:
        _exit_with_error("Interrupted.", 1)


def _exit_with_error(message: str, status: int) -> NoReturn:
    with suppress(OSError):
        print_message(message)
        sys.stdout.flush()
    # A compiled fit cannot be interrupted, and a normal exit would wait for its thread.
    os._exit(status)
