"""Tables as LaTeX, for the booktabs package."""

import re
from collections.abc import Iterable, Sequence

_REPLACEMENTS = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        # After the end of a row, these would be read as its arguments.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "²": r"$^2$",
    }
)


def escape_latex(text: str) -> str:
    """Return LaTeX that prints `text` on one line. No part of it is read as a command or a ligature of hyphens."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return re.sub("-(?=-)", "-{}", printable.translate(_REPLACEMENTS))


def format_latex_table(
    caption: str, headers: Sequence[str], rows: Iterable[Sequence[str]], is_numeric: Sequence[bool]
) -> str:
    """Return a `table` environment. `is_numeric` has an entry for each column, and right-aligns it."""

    def format_row(cells: Sequence[str]) -> str:
        texts = (
            re.sub("^-", "$-$", escape_latex(cell)) if is_number else escape_latex(cell)
            for cell, is_number in zip(cells, is_numeric, strict=True)
        )
        return " & ".join(texts) + r" \\"

    alignments = "".join("r" if is_number else "l" for is_number in is_numeric)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape_latex(caption)}}}",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        format_row(headers),
        r"\midrule",
        *map(format_row, rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
