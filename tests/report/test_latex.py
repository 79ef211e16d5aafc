import pandas as pd
import pytest

from leadtime.report.latex import escape_latex
from leadtime.report.page import MAX_DISPLAYED_ROWS, Table


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("5% of $a_b & #1", r"5\% of \$a\_b \& \#1"),
        ("^^5c~", r"\textasciicircum{}\textasciicircum{}5c\textasciitilde{}"),
        ("[mm]*", "{[}mm{]}{*}"),
        ("a--b\n\nc\x07", "a-{}-b  c "),
    ],
)
def test_text_is_escaped(text, expected):
    assert escape_latex(text) == expected


def test_table_has_every_row_with_its_standard_deviation():
    frame = pd.DataFrame({"model": "a_b", "R²": [-1.5] * (MAX_DISPLAYED_ROWS + 1)})
    table = Table("", "50%", frame, 3, stds=pd.DataFrame({"R²": 0.25}, frame.index))
    lines = table.to_latex("synthetic").decode().splitlines()
    assert lines.count(r"a\_b & $-$1.50 $\pm$ 0.25 \\") == len(frame)
    assert {r"\caption{50\% (synthetic data)}", r"\begin{tabular}{lr}", r"model & R$^2$ \\"} <= set(lines)
