"""The values that systems write in a date column for "no date"."""

from collections.abc import Collection
from datetime import date

import numpy as np
import pandas as pd

from leadtime.tables.dates import is_in_date_range
from leadtime.tables.table import Column

_MAX_DISTINCT_PLACEHOLDERS = 10
# Epochs (also west of Greenwich), the limits of common types, and 9999-12-31 and 1900-01-01 with two-digit years.
_CONVENTIONAL_DATES = np.array(
    [
        *("1901-01-01", "1904-01-01", "1969-12-31", "1970-01-01", "1980-01-01", "1999-12-30", "1999-12-31"),
        *("2000-01-01", "2038-01-19", "2049-12-31", "2050-01-01", "2050-12-31", "2079-06-06", "2099-01-01"),
        *("2099-12-31", "2100-01-01", "2100-12-31", "2199-12-31"),
    ],
    "datetime64[D]",
)
# Only zeros and nines, a spreadsheet's day zero, a year alone, or a word. Odoo exports a missing date as False.
_PLACEHOLDER_TEXT = (
    r"^([09\W]+(t[09\W]+z?)?|12:00(:00)? am|(0?0[-/.]0?1|0?1[-/.]0?0)[-/.](19)?00( .*)?|1900-01-00.*|-?1(\.0)?|2[09]99"
    r"|false|none|nil|na|n\.a\.|tb[acd]|open|offen|pending|ongoing|in progress|wip|unresolved"
    r"|not (yet|set|assigned).*)$"
)


def find_conventional_dates(timestamps: pd.Series) -> tuple[date, ...]:
    """Return the dates that conventionally mean "no date", except those within a year of other `timestamps`."""
    days = np.setdiff1d(timestamps.dropna().to_numpy().astype("datetime64[D]"), _CONVENTIONAL_DATES)
    return tuple(day.item() for day in _CONVENTIONAL_DATES if not (abs(days - day) <= np.timedelta64(366, "D")).any())


def find_placeholder_texts(column: Column, timestamps: pd.Series, missing_dates: Collection[date]) -> np.ndarray:
    """Return the mask of the column's texts, whose parsed values are `timestamps`, that mean "no date".

    So do dates out of range, unless there are many different ones, which rather are in an unknown format.
    """
    days, is_invalid = timestamps.to_numpy().astype("datetime64[D]"), ~is_in_date_range(timestamps)
    is_placeholder = np.isin(days, np.array(missing_dates, "datetime64[D]"))
    if len(np.unique(days[is_invalid])) <= _MAX_DISTINCT_PLACEHOLDERS:
        is_placeholder |= is_invalid & ~np.isnat(days)
    if is_invalid.any():
        is_placeholder |= is_invalid & column.match_texts(_PLACEHOLDER_TEXT)
    return is_placeholder
