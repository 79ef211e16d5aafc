"""Flags generated from the fields of `Settings`, so that the two cannot diverge."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from leadtime.cli.output import REPEATABLE_SETTINGS, respell_as_flags
from leadtime.config.settings import Settings

type Command = Callable[..., Any]

_METAVARS = {
    **dict.fromkeys((*REPEATABLE_SETTINGS, "target", "start", "end", "group", "job", "time", "planned"), "COLUMN"),
    **dict.fromkeys(("population", "iterations", "folds", "seed", "optimizer_seed", "workers"), "N"),
    "time_limit": "SECONDS",
    "known_from": "TABLE",
    "as_of": "DATE",
}

config_option = click.option("--config", metavar="FILE", help="A TOML file of settings. Flags take precedence.")
out_option = click.option("--out", metavar="DIR", required=True, help="A new directory for the results.")
directory_argument = click.argument("directory", metavar="DIR")


def add_setting_options(names: Iterable[str]) -> Callable[[Command], Command]:
    """Return a decorator that adds a flag for each of `names`. A setting without a description gets no flag."""

    def decorate(command: Command) -> Command:
        for name in reversed(list(names)):
            if (field := Settings.model_fields[name]).description:
                command = _create_option(name, field)(command)
        return command

    return decorate


def drop_unset(flags: dict[str, Any]) -> dict[str, Any]:
    """Return only the flags on the command line, so that the others do not override a config file."""
    return {name: value for name, value in flags.items() if value is not None and value != ()}


def _create_option(name: str, field: FieldInfo) -> Callable[[Command], Command]:
    flag, help_text = name.replace("_", "-"), respell_as_flags(field.description or "")
    if field.annotation is bool:
        return click.option(f"--{flag}/--no-{flag}", default=None, help=help_text)
    literals = [kind for kind in (field.annotation, *get_args(field.annotation)) if get_origin(kind) is Literal]
    choices = get_args(literals[0]) if literals and get_origin(field.annotation) is not tuple else ()
    # Values stay strings: `Settings` converts and validates them, so all front ends give the same messages.
    metavar = "|".join(choices) or _METAVARS.get(name, "TEXT")
    return click.option(f"--{flag}", multiple=name in REPEATABLE_SETTINGS, metavar=metavar, help=help_text)
