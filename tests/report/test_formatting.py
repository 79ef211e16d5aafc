import numpy as np
import pandas as pd

from leadtime.report.formatting import format_table, wrap_sentences
from leadtime.report.page import Table


def test_html_column_is_aligned_and_keeps_small_values():
    frame = pd.DataFrame({"a": [1.0, 12.345, np.nan], "p": [0.5, 2e-9, 1], "kept": [True, False, True]})
    rows = [[cell.text for cell in row] for row in Table("", "", frame, significant_digits=3).format_rows()]
    assert rows == [["1.00", "0.5", "yes"], ["12.35", "2e-09", "no"], ["", "1", "yes"]]


def test_text_table_aligns_wide_characters():
    table = format_table(("name", "MAE"), [("納期", "1"), ("length", "12.5")])
    assert table.splitlines() == ["name     MAE", "納期       1", "length  12.5"]


def test_text_table_is_not_wrapped_or_styled_for_the_terminal(monkeypatch):
    for name, value in {"COLUMNS": "20", "FORCE_COLOR": "1", "TERM": "dumb"}.items():
        monkeypatch.setenv(name, value)
    long_cell = "word " * 100 + "end"
    assert format_table(("a", "b"), [("x", long_cell)], is_numeric=False) == f"a  b\nx  {long_cell}"


def test_text_table_does_not_interpret_markup():
    cell = "[bold]x[/bold] :smile: [/]"
    assert format_table((cell,), [(cell,)]) == f"{cell}\n{cell}"


def test_control_characters_become_spaces():
    assert format_table(("a\nb",), [("c\x1b[2J",)]) == "a b\nc [2J"
    assert wrap_sentences(["c\x1b[2J"]) == "c [2J"
