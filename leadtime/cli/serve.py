"""The command that serves a model over HTTP."""

import os
from contextlib import suppress
from typing import TextIO

import click

import leadtime
from leadtime.cli.options import directory_argument
from leadtime.cli.output import print_message, print_result
from leadtime.errors import import_extra


@click.command()
@directory_argument
@click.option("--host", default="127.0.0.1", metavar="H", help="Default: 127.0.0.1. Any but loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65_535), default=8000, metavar="N", help="Default: 8000. 0: any free.")
@click.option(
    "--token-file",
    type=click.File(errors="replace", encoding="utf-8-sig"),
    metavar="FILE",
    help="Holds the token that clients must send. Default: the environment variable LEADTIME_TOKEN.",
)
@click.option(
    "--allow-host",
    multiple=True,
    metavar="NAME",
    help="A further name that clients use for this machine, such as a proxy's. Needs a token. Repeatable.",
)
def serve(directory: str, host: str, port: int, token_file: TextIO | None, allow_host: tuple[str, ...]) -> None:
    """Serve the model in DIR: a page for people, and a JSON API."""
    for module in ("fastapi", "uvicorn"):
        import_extra(module, "serve")
    from leadtime.server.listener import create_policy, create_server, format_url, open_listener

    token = token_file.read().strip() if token_file else os.environ.get("LEADTIME_TOKEN") or None
    policy = create_policy(host, token, allow_host)
    server = create_server(leadtime.load(directory), policy)
    with open_listener(host, port) as listener, suppress(KeyboardInterrupt):
        print_result(format_url(listener))
        print_message(f"Serving {directory}{', with a token' if token else ''}. Press Ctrl+C to stop.")
        server.run([listener])


COMMANDS = (serve,)
