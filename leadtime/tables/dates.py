"""Parsing of dates in any common format, and inference of the order of their fields and of their language."""

import re
from contextlib import suppress
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from leadtime.errors import InputError
from leadtime.tables.months import infer_language, is_weekday, resolve_months
from leadtime.tables.table import Column
from leadtime.tables.timezones import ZONE_PATTERN, parse_utc_offset

TIMESTAMP_DTYPE = "datetime64[us]"
MIN_UNIX_SECONDS = 3e8
# The first and the last field could each be the year.
SHORT_DATE_PATTERN = r"^(?P<first>\d\d)[-/. ](?:\d\d|\pL+\.?)[-/. ](?P<last>\d\d)(?:$|[ ,t])"

_DATE_AND_TIME = (
    r"^(?P<date>.*?)(?:(?:t|:|,? (?:at |um |à |- )?)(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)"
    rf"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))? ?(?:(?P<meridiem>[ap])\.? ?m\.?|uhr)? ?(?P<zone>{ZONE_PATTERN})?)?$"
)
# Rewrites for Java's and C's default form, Oracle's time "14.38.00", and SAP's "20250107143800".
_REWRITES = (
    (r"^(\pL+ \pL+ \d\d?) (\d\d:.*) (\d{4})$", r"\1 \3 \2"),
    (r"^(\S+[-/.]\S+[ -])(\d\d?)\.(\d\d)\.(\d\d)", r"\1\2:\3:\4"),
    (r"^(\d{4})(\d\d)(\d\d)[ t]?(\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
)
# A placeholder such as "12/31/9999" need not follow its column's order of day and month.
_YEAR_LAST = r"^(?:\pL+\.?,? )?(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?(?:19[1-9]\d|20\d\d|\d\d)(?:$|[ ,t])"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_FILLER = re.compile(r"(?<=\d)(st|nd|rd|th|er)\b|[年月日년월일]| (de|del|of) |(?<=\d{4}) ?[гr]\.?$")
_SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")
_MIN_DATE, _MAX_DATE = np.datetime64("1901-01-01"), np.datetime64("2200-01-01")
_MIN_SWAPPED_DATES = 8


def infer_day_first(column: Column) -> bool | None:
    """Return whether the majority of the unambiguous cells have the day before the month; None on a tie."""
    day_first_count, month_first_count = (column.counts[mask].sum() for mask in find_unambiguous_dates(column))
    return None if day_first_count == month_first_count else bool(day_first_count > month_first_count)


def find_unambiguous_dates(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the texts that can only have the day first, and only the month first."""
    first, second = _extract_numbers(column, _YEAR_LAST)
    return (first > 12) & (first <= 31) & (second <= 12), (second > 12) & (second <= 31) & (first <= 12)


def infer_year_first(column: Column) -> bool:
    """Return whether dates such as "25-01-07" have the year first: their last field varies far more than the first."""
    first, last = _extract_numbers(column, SHORT_DATE_PATTERN)
    is_valid = (last > 0) & (column.counts > 0)
    if not is_valid.any() or (last[is_valid] > 31).mean() > 0.1:
        return False
    first_range, last_range = (
        np.ptp(np.quantile(field[is_valid], [0.05, 0.95], method="nearest")) for field in (first, last)
    )
    # Monthly dates, such as "01.03.24", also have a constant first field.
    return bool(last_range > max(12, 2 * first_range) and np.median(first[is_valid]) > 1)


def infer_month_language(column: Column) -> str | None:
    """Return the language of the column's month names; None if they are English or there are none."""
    dates = _extract_parts(column.texts.filter(column.match_texts(r"\pL\pL"))).field("date").unique()
    return infer_language(_collect_words([_split_fields(text) for text in dates.to_pylist()]))


def get_day_first(date_format: str | None) -> bool | None:
    """Return True if `date_format` starts with %d, False if it starts with %m, and None otherwise."""
    return {"%d": True, "%m": False}.get((date_format or "")[:2])


def check_day_first(column: Column, day_first: bool | None, is_confirmed: bool) -> None:
    """Raise `InputError` if the order of day and month in the column's ambiguous dates is in doubt.

    Args:
        column: The cells.
        day_first: The order of ambiguous dates, or None if it is unknown.
        is_confirmed: Whether the user gave that order, which then holds in a column that mixes both.
    """
    first, second = _extract_numbers(column, _YEAR_LAST)
    if not first.any():
        return
    ambiguous = (first <= 12) & (second <= 12) & (first != second) & (first * second > 0)
    remedy = '`date_format="%d/%m/%Y"` or `date_format="%m/%d/%Y"`'
    if day_first is None:
        # No locale writes the month first with dots.
        if (invalid := ambiguous & ~column.match_texts(r"^\D*\d+\.")).any():
            raise InputError(
                f"{column.format_first_cell(invalid)} could have the day or the month first. "
                f"Give {remedy}, or write dates like 2026-12-31."
            )
        return
    consistent, contradictory = find_unambiguous_dates(column)[:: 1 if day_first else -1]
    consistent_count, contradictory_count = column.counts[consistent].sum(), column.counts[contradictory].sum()
    if contradictory_count > consistent_count / 10 and not (is_confirmed and consistent_count):
        raise InputError(
            f"{column.format_first_cell(contradictory)} does not have the {'day' if day_first else 'month'} first, as "
            f"other dates do. Correct it, or give the order of the file's ambiguous dates with {remedy}."
        )
    (typed_days,) = _extract_numbers(column, r"^(?:19[7-9]|20[0-8])\d-\d\d-(?P<day>\d\d)")
    if min(np.count_nonzero(typed_days), consistent.sum()) >= _MIN_SWAPPED_DATES and not (
        ambiguous.any() or typed_days.max() > 12 or is_confirmed
    ):
        raise InputError(
            f"{column.format_first_cell(consistent)} is text, while all days up to 12 are stored as dates: a "
            "spreadsheet has probably swapped their day and month. Use the original export, or give `date_format` "
            "if the dates are right."
        )


def parse_dates(
    column: Column,
    day_first: bool | None = None,
    date_format: str | None = None,
    year_first: bool = False,
    language: str | None = None,
) -> pd.DataFrame:
    """Parse each distinct text of `column` as a date of any year, with an optional time.

    Args:
        column: The cells.
        day_first: The order of day and month in ambiguous texts. None means day first.
        date_format: A `strptime` format to try in addition to the built-in ones.
        year_first: Whether texts that match `SHORT_DATE_PATTERN` have the year first.
        language: The language to try first for month names that are not English.

    Returns:
        One row for each text, with the local "time" and its "utc_offset"; NaT where either is unknown.

    Raises:
        InputError: If `date_format` is invalid.
    """
    parsed = _parse_iso_dates(column.texts)
    if parsed is None:
        parsed = _parse_any_dates(column.texts, day_first is not False, year_first, language)
    if date_format:
        times, formatted = parsed["time"], _parse_with_format(column, date_format)
        # A column whose cells show the other order of day and month keeps that order.
        parsed["time"] = formatted.fillna(times) if get_day_first(date_format) is None else times.fillna(formatted)
    return parsed


def convert_numbers_to_dates(numbers: np.ndarray) -> pd.Series:
    """Convert spreadsheet serials, YYYYMMDD and Unix seconds or milliseconds, whose ranges are disjoint; else NaT."""
    values = pd.Series(numbers)
    # The second range lies beyond `_MAX_DATE`, and holds placeholders such as 9999-12-31.
    is_serial = values.between(20_000, 80_000) | values.between(110_000, 2_958_465.99999)
    seconds = (values.where(is_serial) * 86_400).round() + _SPREADSHEET_EPOCH.timestamp()
    seconds = seconds.fillna(values.where(values.between(MIN_UNIX_SECONDS, 5e9)))
    seconds = seconds.fillna(values.where(values.between(3e11, 5e12)) / 1e3)
    digits = values[values.between(10000101, 99991231)].astype(int).astype(str)
    compact = pd.to_datetime(digits, format="%Y%m%d", errors="coerce")
    return pd.Series((seconds * 1e6).round().to_numpy().astype(TIMESTAMP_DTYPE)).fillna(compact.astype(TIMESTAMP_DTYPE))


def is_in_date_range(timestamps: pd.Series) -> np.ndarray:
    """Return whether each of `timestamps` is in the years 1901 to 2199. Any other is a placeholder or mistyped."""
    times = timestamps.to_numpy()
    return np.asarray((times >= _MIN_DATE) & (times < _MAX_DATE))


def is_date_only(timestamps: pd.Series) -> bool:
    """Return whether all non-missing `timestamps` are at midnight."""
    known = timestamps.dropna()
    return bool((known == known.dt.normalize()).all())


def _parse_iso_dates(texts: pa.Array) -> pd.DataFrame | None:
    """The fast path: None unless all `texts` are blank or ISO timestamps without an offset."""
    texts = pc.if_else(pc.equal(texts, pa.scalar("", texts.type)), pa.scalar(None, texts.type), texts)
    texts = pc.ascii_upper(texts)  # for the T before the time
    with suppress(pa.ArrowInvalid):
        texts[:20].cast(pa.timestamp("us"))  # A cast visits every text, even after a failure.
        times = texts.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
        return pd.DataFrame({"time": times, "utc_offset": np.full(len(times), "NaT", "timedelta64[us]")})
    return None


def _parse_any_dates(texts: pa.Array, day_first: bool, year_first: bool, language: str | None) -> pd.DataFrame:
    parts = _extract_parts(texts)
    dates, zones = parts.field("date").dictionary_encode(), parts.field("zone").dictionary_encode()
    fields = [_split_fields(text) for text in dates.dictionary.to_pylist()]
    months = resolve_months(_collect_words(fields), language)
    midnights = np.array([_build_date(item, months, day_first, year_first) for item in fields], TIMESTAMP_DTYPE)
    hour, minute = _to_floats(parts.field("hour")), _to_floats(parts.field("minute"))
    second = _to_floats(pc.replace_substring(parts.field("second"), ",", "."))
    is_am, is_pm = (pc.equal(parts.field("meridiem"), letter).to_numpy(zero_copy_only=False) for letter in "ap")
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    time_of_day = np.round((hour * 3600 + minute * 60 + second) * 1e6).astype("timedelta64[us]")
    utc_offsets = np.array([parse_utc_offset(text) for text in zones.dictionary.to_pylist()], "timedelta64[us]")
    return pd.DataFrame(
        {"time": midnights[dates.indices.to_numpy()] + time_of_day, "utc_offset": utc_offsets[zones.indices.to_numpy()]}
    )


def _extract_parts(texts: pa.Array) -> pa.StructArray:
    for pattern, replacement in _REWRITES:
        if pc.any(pc.match_substring_regex(texts, pattern)).as_py():
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    return pc.extract_regex(texts, _DATE_AND_TIME)


def _parse_with_format(column: Column, date_format: str) -> pd.Series:
    try:
        # Without %z, a text with a UTC offset does not match, and the built-in formats parse it.
        times = pd.to_datetime(column.texts.to_pandas(), format=date_format.replace("%z", ""), errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(f"`date_format` {date_format!r} is not a format such as %d/%m/%Y: {error}.") from error
    return times.dt.tz_localize(None).astype(TIMESTAMP_DTYPE)


def _to_floats(texts: pa.Array) -> np.ndarray:
    return pc.utf8_lpad(texts.fill_null(""), 1, "0").cast(pa.float64()).to_numpy()


def _extract_numbers(column: Column, pattern: str) -> list[np.ndarray]:
    """Return the value of each group of `pattern` in each text; 0 where the text does not match."""
    if not column.match_texts(pattern).any():
        return [np.zeros(len(column.texts))] * pattern.count("(?P<")
    # Capturing is slow, and timestamps have few distinct prefixes up to the hour.
    prefixes = pc.list_element(pc.split_pattern(column.texts, ":", max_splits=1), 0).dictionary_encode()
    groups = pc.extract_regex(prefixes.dictionary, pattern).flatten()
    return [_to_floats(group)[prefixes.indices.to_numpy()] for group in groups]


def _split_fields(text: str) -> list[str]:
    """Return the three numbers, or two numbers and a word, of a date; nothing for any other text."""
    fields = re.findall(r"\d+|[^\d\s,./-]+", _FILLER.sub(" ", _WEEKDAY.sub("", text[:60])))
    if len(fields) == 4 and fields[0].isalpha() and (not "".join(fields[1:3]).isdecimal() or is_weekday(fields[0])):
        del fields[0]  # A weekday in another language. Before digits alone, it could be a remark such as "ETA".
    numbers = [field for field in fields if field.isdecimal()]
    is_date = len(fields) == 3 and len(numbers) >= 2 and fields[2].isdecimal()
    return fields if is_date and all(len(number) in (1, 2, 4) for number in numbers) else []


def _collect_words(dates: list[list[str]]) -> frozenset[str]:
    return frozenset(field for fields in dates for field in fields if len(field) > 2 and not field.isdecimal())


def _build_date(fields: list[str], months: dict[str, int], day_first: bool, year_first: bool) -> date | None:
    if not fields:
        return None
    if fields[0] in months:
        month, day, year = fields
    elif len(fields[0]) == 4 or (year_first and len(fields[0]) == len(fields[2]) == 2):
        year, month, day = fields
    elif fields[1] in months or _parse_field(fields[0]) > 12 or (day_first and _parse_field(fields[1]) <= 12):
        day, month, year = fields
    else:
        month, day, year = fields
    if len(year) not in (2, 4) or len(day) > 2 or not year.isdecimal():
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    try:
        return date(century + int(year), months.get(month) or int(month), int(day))
    except ValueError:
        return None


def _parse_field(text: str) -> int:
    """Return the value of a one- or two-digit number, or 0 for any other text."""
    return int(text) if text.isdecimal() and len(text) <= 2 else 0
