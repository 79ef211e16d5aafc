"""Parsing of numbers with either decimal mark, thousands separators, currencies or units, and of durations."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache, partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leadtime.errors import InputError
from leadtime.tables.durations import TimeUnit, parse_duration
from leadtime.tables.table import Column, tokenize_header

DecimalMark = Literal[".", ","]

# Systems write the largest float for a missing value, and its square overflows.
_MAX_MAGNITUDE = 1e30
_HOURS_AND_MINUTES = re.compile(r"(\d+ days?,? )?\d+:\d\d(:[\d.]+)?")
_PLAIN_NUMBER = r"^-?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_FORMATTED_NUMBER = re.compile(
    r"(\()?([+-])?[$€£¥₩₹]? ?(-)?([\d.,](?:[\d.,' ’]*\d)?(?:e[+-]?\d+)?) ?(%)?[$€£¥₩₹]?(-)?(?(1)\))"
)
_NUMBER_WITH_UNIT = r"^[-+]?[\d.,' ]*\d ?(?P<unit>[\pL°][\pL\d/.]{0,11})$"
_DIGITS_BY_MARK: dict[DecimalMark, re.Pattern[str]] = {
    ".": re.compile(r"((\d+|[1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?|\.\d+)(e[+-]?\d+)?"),
    ",": re.compile(r"(\d+|[1-9]\d{0,2}([. '’]\d{3})+)(,\d+)?(e[+-]?\d+)?"),
}
_AMBIGUOUS_NUMBER = r"^[^\d.,]*[1-9]\d{0,2}[.,]\d{3}[^\d.,]*$"
_EVIDENCE_BY_MARK: dict[DecimalMark, str] = {
    ".": r"^[-+($€£ ]*([\d,' ]*\.\d+|\d{1,3}(,\d{3}){2,})[^\d.,]*$",
    ",": r"^[-+($€£ ]*([\d.' ]*,\d+|\d{1,3}(\.\d{3}){2,})[^\d.,]*$",
}


def infer_decimal_mark(columns: Iterable[Column]) -> DecimalMark | None:
    """Return the decimal mark of the majority of the unambiguous cells, or None if no cell shows one."""
    votes: Counter[DecimalMark] = Counter()
    for column in columns:
        unambiguous = ~column.stored_as_number & ~column.match_texts(_AMBIGUOUS_NUMBER)
        for mark, pattern in _EVIDENCE_BY_MARK.items():
            votes[mark] += column.counts[unambiguous & column.match_texts(pattern)].sum()
    return votes.most_common(1)[0][0] if votes.total() else None


def find_ambiguous_numbers(column: Column) -> np.ndarray:
    """Return the mask of the texts, such as "1.234", whose value depends on the decimal mark."""
    return ~column.stored_as_number & column.match_texts(_AMBIGUOUS_NUMBER)


def get_default_decimal_mark(column: Column, delimiter: str | None) -> DecimalMark:
    """Return the decimal mark that `delimiter` implies, for a column whose cells show none.

    Raises:
        InputError: If a cell remains ambiguous.
    """
    ambiguous = find_ambiguous_numbers(column)
    if delimiter == ";":
        ambiguous &= column.match_texts(r"\d\.\d")
    elif delimiter != ",":
        ambiguous &= column.match_texts(r"\d,\d")
    if delimiter != "," and ambiguous.any():
        raise InputError(
            f"{column.format_first_cell(ambiguous)} could have decimals or thousands. "
            'Give the decimal mark with `decimal="."` or `decimal=","`, or save the table as .xlsx.'
        )
    return "," if delimiter == ";" else "."


def infer_unit_suffix(column: Column) -> str:
    """Return the unit of cells such as "12 kg" if the header names it or most cells have it; otherwise "".

    Codes such as "12a" and "12b" have several suffixes, and therefore no unit.
    """
    has_suffix = ~column.match_texts(_PLAIN_NUMBER)
    if not column.compute_fraction(has_suffix):
        return ""
    has_suffix &= column.match_texts(_NUMBER_WITH_UNIT)
    units = pc.extract_regex(column.texts.filter(has_suffix), _NUMBER_WITH_UNIT).field("unit").to_pylist()
    counts: Counter[str] = Counter()
    for unit, count in zip(units, column.counts[has_suffix], strict=True):
        counts[unit.rstrip("s.") or unit] += count
    unit, count = counts.most_common(1)[0] if counts else ("", 0)
    expected = column.compute_fraction(has_suffix) >= 0.5 or {unit, f"{unit}s"} & set(tokenize_header(column.name))
    return unit if count >= 0.95 * counts.total() and expected else ""


def parse_numbers(
    column: Column,
    decimal: DecimalMark = ".",
    unit: str = "",
    time_unit: TimeUnit | None = None,
    working_time: bool = False,
) -> np.ndarray:
    """Parse each distinct text of `column` as a number.

    Args:
        column: The cells.
        decimal: The decimal mark. It applies only to ambiguous texts.
        unit: A suffix to ignore.
        time_unit: The unit to which durations are converted. Without it, only h:mm is a duration, and is in hours.
        working_time: Whether a day in a duration has 8 hours, and a week 5 days.

    Returns:
        (len(column.texts),) floats; NaN for a text that is not a number, or whose magnitude is 1e30 or more.
    """

    def parse_text(text: str) -> float:
        value = _parse_formatted_number(text, decimal)
        if math.isnan(value) and (time_unit or _HOURS_AND_MINUTES.fullmatch(text)):
            return parse_duration(text, time_unit or "hours", working_time, parse_digits)
        return value

    parse_digits = cache(partial(_parse_formatted_number, decimal=decimal))
    is_plain = column.match_texts(_PLAIN_NUMBER)
    if decimal == ",":
        is_plain &= ~find_ambiguous_numbers(column)
    values = np.full(len(is_plain), np.nan)
    values[is_plain] = column.texts.filter(is_plain).cast(pa.float64()).to_numpy()
    if not is_plain.all():
        is_formatted = ~is_plain & column.match_texts(r"^([-+($€£¥₩₹ .]*|pt?)\d")
        texts = column.texts.filter(is_formatted)
        if unit:
            texts = pc.replace_substring_regex(texts, rf" ?\Q{unit}\Es?\.?$", "")
        values[is_formatted] = [parse_text(text) for text in texts.to_pylist()]
    values[np.abs(values) >= _MAX_MAGNITUDE] = np.nan
    return values


def _parse_formatted_number(text: str, decimal: DecimalMark) -> float:
    if number := _FORMATTED_NUMBER.fullmatch(text):
        parenthesis, sign, inner_minus, digits, percent, trailing_minus = number.groups()
        factor = -1 if parenthesis or sign == "-" or inner_minus or trailing_minus else 1
        for mark in (decimal, *_DIGITS_BY_MARK):
            if _DIGITS_BY_MARK[mark].fullmatch(digits):
                literal = re.sub(rf"[^\de+\-{mark}]", "", digits).replace(",", ".")
                return factor * float(literal) / (100 if percent else 1)
    return np.nan
