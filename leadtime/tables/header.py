"""Detection of the header among the first rows of a file, and the column names that it gives."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, zip_longest
from typing import Any

import numpy as np

type Rows = Sequence[Sequence[Any]]

SCAN_ROW_COUNT = 50  # rows examined at the top or the bottom of a file
_NUMBER_OR_DATE = re.compile(r"\s*[-+]?\d[\d.,:/ T+-]*Z?")
_LETTER = re.compile(r"[^\W\d_]")


def find_header(rows: Rows, line_numbers: np.ndarray) -> range:
    """Return the indices of the one or two header rows among the non-empty `rows`."""
    index = _find_main_row(rows)
    for upper in (index, index - 1):
        is_adjacent = 0 <= upper < len(rows) - 2 and line_numbers[upper + 1] == line_numbers[upper] + 1
        if is_adjacent and _is_two_row_header(rows[upper], rows[upper + 1], rows[upper + 2 :], upper == index):
            return range(upper, upper + 2)
    return range(index, index + 1)


def join_header_rows(rows: Rows) -> list[Any]:
    """Return one label for each column.

    Under a heading that spans columns, a label stands alone if it is unique: "Start", or else "Planned Start".
    """
    if len(rows) == 1:
        return list(rows[0])
    upper, lower = ([str(cell).strip() for cell in row] for row in rows)
    headings = list(accumulate(upper, lambda previous, cell: cell or previous, initial=""))[1:]
    heading_counts, label_counts = Counter(headings), Counter(lower)
    labels = []
    for cell, heading, label in zip(upper, headings, lower, strict=True):
        if not label or label == cell:
            labels.append(cell)
        elif label_counts[label] == 1 and heading_counts[heading] > 1:
            labels.append(label)
        else:
            labels.append(f"{heading} {label}".strip())
    return labels


def build_column_names(headers: Iterable[Any]) -> list[str]:
    """Return unique names: an empty header becomes "Unnamed <position>", and a duplicate gets a counter."""
    names: dict[str, None] = {}
    duplicate_counts: Counter[str] = Counter()
    for position, header in enumerate(headers, 1):
        name = stem = str(header) if str(header).strip() else f"Unnamed {position}"
        while name in names:
            duplicate_counts[stem] += 1
            name = f"{stem} ({duplicate_counts[stem] + 1})"
        names[name] = None
    return list(names)


def is_number_or_date(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(_NUMBER_OR_DATE.fullmatch(cell))


def is_word(cell: Any) -> bool:
    return not is_number_or_date(cell) and bool(_LETTER.search(cell))


def _find_main_row(rows: Rows) -> int:
    """Return 0 if the first row names every column, else the index of the row with the most words."""
    filled = [[cell for cell in row if str(cell).strip()] for row in rows]
    width = max(map(len, filled))
    if len(set(filled[0])) == width:
        return 0
    word_counts = [len(set(filter(is_word, cells))) for cells in filled]
    index = int(np.argmax(word_counts))
    if any(map(is_number_or_date, filled[index])):
        # A data row can have more distinct words than a header with empty or repeated cells.
        for earlier in reversed(range(index)):
            if 3 * len(filled[earlier]) >= 2 * width and all(map(is_word, filled[earlier])):
                return earlier
    return index


def _is_two_row_header(upper: Sequence[Any], lower: Sequence[Any], body: Rows, is_upper_main: bool) -> bool:
    pairs = [(str(top).strip(), str(bottom).strip()) for top, bottom in zip_longest(upper, lower, fillvalue="")]
    if not all(is_word(cell) for pair in pairs for cell in pair if cell):
        return False
    if not is_upper_main:
        # The upper row may be a title. It counts only if it supplies or distinguishes names.
        labels = [bottom for _, bottom in pairs if bottom]
        needs_headings = len(set(labels)) < len(labels) or any(top and not bottom for top, bottom in pairs)
        return needs_headings and sum(bool(top) for top, _ in pairs) > 1
    # The lower row may be an order. It counts only if it subdivides a heading, and labels a column of values.
    subdivides = any(
        bottom and (not top or top == pairs[index - 1][0]) for index, (top, bottom) in enumerate(pairs) if index
    )
    columns = zip(pairs, zip_longest(*body, fillvalue=""), strict=False)
    return subdivides and any(
        bottom and 2 * sum(map(is_number_or_date, cells)) > len(cells) for (_, bottom), cells in columns
    )
