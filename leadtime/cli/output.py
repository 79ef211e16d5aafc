"""Printing, with the setting references of `leadtime.messages` respelled as flags."""

import ast
import re
import shlex

import click

from leadtime.config.settings import Settings
from leadtime.errors import LeadtimeError
from leadtime.messages import replace_control_characters, respell_settings
from leadtime.storage.filesystem import describe_os_error

REPEATABLE_SETTINGS = ("feature", "drop", "categorical")
_FLAG_SETTINGS = {name: field for name, field in Settings.model_fields.items() if field.description}
# These have both a --NAME and a --no-NAME flag.
_NEGATABLE_NAMES = {"upload", *(name for name, field in _FLAG_SETTINGS.items() if field.annotation is bool)}
# The settings that have a flag, and the function arguments that commands expose as flags.
_FLAG_NAMES = {
    *_FLAG_SETTINGS,
    "allow_host",
    "config",
    "due",
    "explain",
    "extend",
    "follow",
    "host",
    "onnx",
    "origins",
    "out",
    "overwrite",
    "point",
    "port",
    "quantiles",
    "row",
    "table",
    "token_file",
    "upload",
}
_LINE_BREAK = re.compile(r"\n *")


def print_result(result: object) -> None:
    try:
        click.echo(_format_for_terminal(str(result)))
    except BrokenPipeError:
        raise  # click exits silently, as a command in a pipeline should.
    except OSError as error:
        raise LeadtimeError(f"Cannot write to standard output: {describe_os_error(error)}.") from None


def print_message(message: str) -> None:
    click.echo(_format_for_terminal(message), err=True)


def respell_as_flags(text: str) -> str:
    """Return `text` with `as_of` as --as-of, `split="random"` as --split random, and so on.

    A reference to a name that has no flag is left unchanged.
    """
    return respell_settings(text, _format_flag)


def _format_for_terminal(text: str) -> str:
    """A file's name or a parser's message may contain control characters, which a terminal would execute."""
    return replace_control_characters(respell_as_flags(text))


def _format_flag(name: str, literal: str | None) -> str | None:
    if name not in _FLAG_NAMES:
        return None
    flag = "quantile" if name == "quantiles" else name.replace("_", "-")
    if literal is None or literal == "True":
        return f"--{flag}"
    if literal == "False":
        return f"--no-{flag}" if name in _NEGATABLE_NAMES else None
    # Word wrapping may have split the value. The line break moves in front of it, so that it can be copied.
    separator = line_break[0] if (line_break := _LINE_BREAK.search(literal)) else " "
    literal = _LINE_BREAK.sub(" ", literal)
    try:
        value = ast.literal_eval(literal)
    except ValueError, SyntaxError:
        return f"--{flag}{separator}{literal}"  # a placeholder, such as COLUMN
    values = [str(item) for item in (value if isinstance(value, list | tuple) else [value])]
    arguments = values if name in REPEATABLE_SETTINGS else [",".join(values)]
    return f"--{flag}{separator}" + f" --{flag} ".join(map(_quote_argument, arguments))


def _quote_argument(argument: str) -> str:
    """Prefer double quotes, which Windows shells accept too."""
    quoted = shlex.quote(argument)
    return quoted if quoted == argument or set(argument) & set('"$`\\!') else f'"{argument}"'
