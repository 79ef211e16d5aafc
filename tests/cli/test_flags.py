"""Messages refer to settings as Python spells them, and only the CLI spells them as flags."""

import ast
import re
from pathlib import Path

import click
import pytest

from leadtime import cli
from leadtime.cli.output import respell_as_flags
from leadtime.config.settings import Settings

PACKAGE_DIRECTORY = Path(cli.__file__).parents[1]


def list_options(command=cli.leadtime):
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    return options + [option for child in getattr(command, "commands", {}).values() for option in list_options(child)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Set `as_of` or `out`.", "Set --as-of or --out."),
        ('`split="random"`', "--split random"),
        ("`overwrite=True`", "--overwrite"),
        ("`baselines=False`", "--no-baselines"),
        ("`upload=False`", "--no-upload"),
        ("`folds=3`", "--folds 3"),
        ('`date_format="%d/%m/%Y"`', "--date-format %d/%m/%Y"),
        ('`fitness=["mape", "rmse"]`', "--fitness mape,rmse"),
        ("`drop=['Order no', 'US$']`", "--drop \"Order no\" --drop 'US$'"),
        ("`group=COLUMN`", "--group COLUMN"),
        ('Use `feature="Order\n  no"`.', 'Use --feature\n  "Order no".'),
    ],
)
def test_setting_reference_is_respelled(text, expected):
    assert respell_as_flags(text) == expected


@pytest.mark.parametrize("text", ["`c_range`", "`refit=False`", "`overwrite=False`", "`path`", "`leadtime resume run`"])
def test_reference_without_flag_is_unchanged(text):
    assert respell_as_flags(text) == text


def test_respelled_names_match_command_options():
    command_line_only = {"version", "yes", "as_json", "timeout", "older_than", "dry_run"}
    flags = {option.name: option.opts[0] for option in list_options() if option.name not in command_line_only}
    for name in {*flags, *Settings.model_fields}:
        assert respell_as_flags(f"`{name}`") == flags.get(name, f"`{name}`")


def test_no_module_outside_cli_spells_a_flag():
    flags = {flag for option in list_options() for flag in (*option.opts, *option.secondary_opts)}
    violations = [
        f"{path.relative_to(PACKAGE_DIRECTORY)}:{node.lineno}: {flag}"
        for path in PACKAGE_DIRECTORY.rglob("*.py")
        if not path.is_relative_to(PACKAGE_DIRECTORY / "cli")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for flag in flags.intersection(re.findall(r"--[a-z][a-z-]*", node.value))
    ]
    assert violations == []
