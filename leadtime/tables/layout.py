"""Separation of the data rows from titles, rules, repeated headers, units, footnotes and totals."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from leadtime.tables.continuation import find_parent_rows
from leadtime.tables.header import (
    SCAN_ROW_COUNT,
    build_column_names,
    find_header,
    is_number_or_date,
    join_header_rows,
)
from leadtime.tables.table import Table
from leadtime.tables.totals import find_totals

_UNIT_LABEL = re.compile(r"\D{1,12}[23]?[)\]]?")
_RULE = r"\s*[-=_+:|*─═┼ ]*[-=_─═]{3}[-=_+:|*─═┼ ]*"
_MAX_STRAY_CELLS = 5


def extract_table(grid: pd.DataFrame, path: Path, delimiter: str | None = None) -> Table:
    """Return the data rows of a file, with a note on each kind of row that was dropped below the header.

    Args:
        grid: The file's non-empty rows and columns, labeled by line number and column index. An empty cell is "".
        path: The file.
        delimiter: The field delimiter of a text file.
    """
    if grid.empty:
        return Table(grid, path.name, np.arange(0), path)
    head = grid.head(SCAN_ROW_COUNT).to_numpy(object).tolist()
    header = find_header(head, grid.index.to_numpy())
    labels = dict(zip(grid.columns, join_header_rows(head[header.start : header.stop]), strict=True))
    is_named = np.array([bool(str(label).strip()) for label in labels.values()])
    body = grid.iloc[header.stop :]
    filled = np.column_stack([_find_filled_cells(cells) for _, cells in body.items()])
    notes = []

    def drop_rows(description: str, mask: np.ndarray) -> None:
        nonlocal body, filled
        if mask.any():
            first = body.index[mask.argmax()]
            notes.append(f"Rows that {description} are not read as orders: {mask.sum()}, the first in row {first}.")
            body, filled = body[~mask], filled[~mask]

    def build_table() -> Table:
        # Unnamed columns are numbered as in the file.
        names = build_column_names(labels.get(index, "") for index in range(max(labels) + 1))
        indices = tuple(grid.columns[is_named | filled.any(axis=0)])
        cells = body[list(indices)].set_axis([names[index] for index in indices], axis=1).reset_index(drop=True)
        return Table(cells, path.name, body.index.to_numpy(), path, delimiter, notes, column_indices=indices)

    if not (has_value := filled.any(axis=1)).all():
        body, filled = body[has_value], filled[has_value]
    drop_rows("hold rules", _find_rules(body, filled))
    drop_rows("repeat the header", _find_repeated_rows(body, head[header.start : header.stop]))
    drop_rows("repeat the title", _find_repeated_titles(body, filled, head[: header.start]))
    drop_rows("lie outside the table", _find_outside_rows(filled, is_named))
    drop_rows("hold units", _find_unit_row(body))
    drop_rows("hold footnotes", _find_footnotes(body, filled))
    table = build_table()
    if (is_total := find_totals(table, filled[:, is_named | filled.any(axis=0)])).any():
        drop_rows("hold totals", is_total)
        table = build_table()
    parent_rows = find_parent_rows(table.cells, filled[:, is_named | filled.any(axis=0)])
    return replace(table, parent_rows=parent_rows) if parent_rows else table


def _find_filled_cells(cells: pd.Series) -> np.ndarray:
    if cells.dtype == object:
        return np.array([not isinstance(cell, str) or bool(cell.strip()) for cell in cells.to_numpy()], bool)
    return (cells.str.strip() != "").to_numpy()


def _find_rules(body: pd.DataFrame, filled: np.ndarray) -> np.ndarray:
    """Return the rows that consist of dashes or the like."""
    is_rule = np.ones(len(body), bool)
    for index in range(body.shape[1]):
        if len(rows := np.flatnonzero(is_rule & filled[:, index])):
            is_rule[rows] = body.iloc[rows, index].astype(str).str.fullmatch(_RULE)
    return is_rule


def _find_repeated_rows(body: pd.DataFrame, rows: list[list[object]]) -> np.ndarray:
    is_repeated = np.zeros(len(body), bool)
    for row in rows:
        indices = np.arange(len(body))
        for column, cell in enumerate(row):
            if len(indices) and (text := str(cell).strip()):
                # Concatenated files keep their byte-order marks.
                texts = body.iloc[indices, column].astype(str).str.strip("\ufeff \t\r\n\xa0").str.strip('"')
                indices = indices[(texts == text.strip('"')).to_numpy()]
        is_repeated[indices] = True
    return is_repeated


def _find_repeated_titles(body: pd.DataFrame, filled: np.ndarray, titles: list[list[object]]) -> np.ndarray:
    """Return the rows that equal a row above the header, except for page numbers and times."""

    def compute_key(row: Iterable[object]) -> str:
        return re.sub(r"[\d\s]+", "", "".join(map(str, row)))

    keys = {key for title in titles if any(map(str.isalpha, key := compute_key(title)))}
    cell_counts = [sum(bool(str(cell).strip()) for cell in title) for title in titles]
    candidates = np.isin(filled.sum(axis=1), cell_counts)
    candidates[candidates] = [compute_key(row) in keys for row in body[candidates].to_numpy()]
    return candidates


def _find_outside_rows(filled: np.ndarray, is_named: np.ndarray) -> np.ndarray:
    """Return the rows whose only cells are in unnamed columns that the other rows hardly use."""
    is_inside = filled[:, is_named].any(axis=1)
    is_stray_column = ~is_named & (filled[is_inside].sum(axis=0) <= min(_MAX_STRAY_CELLS, is_inside.sum() // 10))
    return ~filled[:, ~is_stray_column].any(axis=1)


def _find_unit_row(body: pd.DataFrame) -> np.ndarray:
    """Return the first row if it has only short labels, such as "kg", above numbers and dates."""
    mask = np.zeros(len(body), bool)
    if len(body) > 1:
        pairs = [(str(cell).strip(), below) for cell, below in zip(body.iloc[0], body.iloc[1], strict=True)]
        is_unit = [_UNIT_LABEL.fullmatch(cell) and is_number_or_date(below) for cell, below in pairs if cell]
        mask[0] = all(is_unit) and (len(is_unit) > 1 or body.shape[1] > 2)
    return mask


def _find_footnotes(body: pd.DataFrame, filled: np.ndarray) -> np.ndarray:
    """Return the trailing rows with only a first cell that follow an empty row, are a sentence or have no word."""
    mask = np.zeros(len(body), bool)
    first_column = filled.any(axis=0).argmax()
    data_rows = np.flatnonzero(filled[:, first_column + 1 :].any(axis=1))
    if body.shape[1] < 3 or not len(data_rows) or len(body) - data_rows[-1] > SCAN_ROW_COUNT:
        return mask
    last = data_rows[-1]
    texts = body.iloc[last + 1 :, first_column].astype(str)
    follows_empty_row = texts.index > body.index[last] + np.arange(1, len(texts) + 1)
    max_word_count = max(len(str(cell).split()) for cell in body.iloc[: last + 1, first_column].tail(1_000))
    is_remark = texts.map(lambda text: len(text.split()) > max_word_count + 1 or not any(map(str.isalnum, text)))
    mask[last + 1 :] = follows_empty_row | is_remark.to_numpy(bool)
    return mask
