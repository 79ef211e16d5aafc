"""Plain-text formatting of numbers, lists, paragraphs and tables."""

import io
import json
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

LINE_WIDTH = 110


def format_number(value: float | None) -> str:
    """Return `value` with three significant digits, or as a whole number from 100 up. None is "n/a"."""
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_quantity(value: float | None, unit: str | None) -> str:
    """Return `format_number(value)`, followed by `unit` if there is one."""
    return f"{format_number(value)} {unit}" if unit else format_number(value)


def format_setting(value: Any) -> str:
    """Return a setting's JSON `value` without the quotes of a string or the brackets of a list."""
    if isinstance(value, list):
        return ", ".join(map(format_setting, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def join_names(names: Sequence[str], conjunction: str) -> str:
    """Return "a, b and c" for the conjunction "and". `names` must not be empty."""
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else names[0]


def format_table(headers: Sequence[str], rows: Iterable[Sequence[str]], is_numeric: bool = True) -> str:
    """Return a borderless table with one line for each row, whatever the terminal's width.

    Args:
        headers: The column headers.
        rows: The cells, which are never interpreted as markup.
        is_numeric: Whether to right-align every column but the first.
    """
    # Imported late: `predict` loads this module and prints no table.
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table

    cells = [[_replace_unprintable(cell) for cell in row] for row in (headers, *rows)]
    table = Table(box=None, pad_edge=False)
    for index, header in enumerate(cells[0]):
        table.add_column(header, justify="right" if is_numeric and index else "left")
    for row in cells[1:]:
        table.add_row(*row)
    # An upper bound of the table's width, so that no cell is wrapped or truncated.
    width = sum(max(map(cell_len, column)) + 3 for column in zip(*cells, strict=True))
    output = io.StringIO()
    console = Console(
        file=output,
        width=width,
        markup=False,
        emoji=False,
        force_terminal=False,
        force_jupyter=False,
        color_system=None,
    )
    console.print(table)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def wrap_sentences(sentences: Iterable[str]) -> str:
    """Return each sentence on a line of its own, wrapped at `LINE_WIDTH` with a hanging indent."""
    wrapper = textwrap.TextWrapper(LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(wrapper.fill(_replace_unprintable(sentence)) for sentence in sentences)


def join_paragraphs(*paragraphs: str) -> str:
    """Return the non-empty `paragraphs`, separated by blank lines."""
    return "\n\n".join(filter(None, paragraphs))


def _replace_unprintable(text: str) -> str:
    # A cell or a header may contain escape sequences, which a terminal would execute.
    return "".join(character if character.isprintable() else " " for character in text)
