"""Heuristics that distinguish identifiers from categories and measurements."""

from typing import Literal

import numpy as np
import pandas as pd

from leadtime.tables.table import Column, tokenize_header

_ID_WORDS = {"id", "no", "nr", "num", "number", "#", "ref", "reference", "key", "code", "uuid", "guid", "serial", "sku"}
_ORDER_WORDS = {"order", "po", "so", "wo", "case", "job", "ticket", "batch", "lot", "invoice", "shipment", "auftrag"}
_ORDER_QUALIFIERS = {"work", "sales", "purchase", "production", "customer", "shop"}
_ROW_WORDS = {"index", "row", "project", "unnamed", "line", "item", "seq"}
_MEASUREMENT_WORDS = {
    *("qty", "quantity", "count", "size", "length", "width", "height", "depth", "weight", "mass", "area", "volume"),
    *("amount", "price", "cost", "value", "distance", "age", "units", "pieces", "parts", "load", "kg", "mm", "m"),
}


def is_code_header(header: str) -> bool:
    """Return True for a header such as "Customer ID" or "order_no", and False for one such as "no_of_workers"."""
    words = tokenize_header(header)
    return bool(words) and (words[-1] in _ID_WORDS or words[0] == "id" or is_order_header(header))


def is_order_header(header: str) -> bool:
    """Return True for a header such as "Work order", "PO #" or "orderid"."""
    words = set(tokenize_header(header))
    is_compound = any(word.removeprefix(prefix) in _ID_WORDS for word in words - _ID_WORDS for prefix in _ORDER_WORDS)
    return is_compound or (bool(words & _ORDER_WORDS) and words <= _ORDER_WORDS | _ORDER_QUALIFIERS | _ID_WORDS)


def is_row_counter(header: str, values: np.ndarray, rows: np.ndarray, table_row_count: int) -> bool:
    """Return whether the integers `values`, at the row indices `rows`, are distinct and number the rows.

    Measurements that happen to be distinct cover a wider range.
    """
    words = set(tokenize_header(header))
    if len(values) < 5 or np.isinf(values).any() or len(pd.unique(values)) < len(values) or words & _MEASUREMENT_WORDS:
        return False
    is_sequential = np.mean(np.abs(np.diff(values)) == np.diff(rows)) > 0.5
    return bool(is_sequential or np.ptp(values) < 1.1 * table_row_count or words <= _ROW_WORDS)


def is_row_identifier(column: Column, rows: np.ndarray) -> bool:
    """Return whether nearly each of `rows` has a label or a running number of its own, as opposed to a measurement."""
    if len(column.texts) < 0.9 * len(rows):
        return False
    if is_code_header(column.name):
        return True
    head = column.take(rows[:1_000])
    if head.compute_fraction(head.match_texts(r"^\d{1,18}$")) == 1 and not head.missing.any():
        values = head.texts.cast("float64").to_numpy()[head.codes]
        return is_row_counter(column.name, values, rows[:1_000], len(column))
    return head.compute_fraction(head.match_texts(r"^[^\pL]*(e[-+]?\d+| ?\pL{1,3})?$")) < 0.5


def classify_labels(column: Column, start: np.ndarray | None) -> Literal["category", "identifier", "text"]:
    """Classify a column of labels, given each cell's `start` if known.

    A category's values recur throughout the period, whereas an order number recurs only while that order runs.
    """
    codes = column.to_categorical().codes
    counts = np.bincount(codes[codes >= 0])
    if counts.sum() > 5 and (counts == 1).sum() > (0.4 if is_code_header(column.name) else 0.6) * counts.sum():
        return "text" if column.compute_fraction(column.match_texts(r"\S \S+ \S")) > 0.5 else "identifier"
    if start is not None and is_code_header(column.name) and len(counts) >= 20:
        sorted_codes = codes[np.argsort(start, kind="stable")]
        earlier, later = np.split(sorted_codes[sorted_codes >= 0], [counts.sum() * 3 // 4])
        if np.isin(later, earlier).mean() < 0.2:
            return "identifier"
    return "category"


def is_order_number(column: Column, start: np.ndarray | None) -> bool:
    """Return whether the column forms many small groups, and either has an order's header or one `start` per group."""
    codes = column.to_categorical().codes
    counts = np.bincount(codes[codes >= 0])
    if len(counts) < max(10, len(column) / 200) or counts[counts > 1].sum() < 0.05 * len(column):
        return False
    if counts.max() > len(column) / 5:
        return False
    if is_order_header(column.name):
        return True
    if start is None:
        return False
    distinct_start_counts = pd.Series(start[codes >= 0]).groupby(codes[codes >= 0]).nunique().to_numpy()
    return bool(np.mean(distinct_start_counts[counts > 1] == 1) > 0.9 and len(pd.unique(start)) > 20)
