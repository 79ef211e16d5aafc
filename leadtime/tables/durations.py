"""Parsing of durations such as "3d 14h", "2 weeks", "26:30" and "P1DT2H", and inference of a column's time unit."""

import re
from collections.abc import Callable
from datetime import date
from typing import Literal

import numpy as np

from leadtime.tables.table import Column, tokenize_header

TimeUnit = Literal["seconds", "minutes", "hours", "days", "weeks", "months", "years"]

CLOCK_PATTERN = r"^\d+:[0-5]\d$"

_WORDS_BY_UNIT: dict[TimeUnit, str] = {
    "seconds": "s sec secs second seconds sek sekunde sekunden seconde secondes segundo segundos secondi",
    "minutes": "m min mins minute minutes minuten minuto minutos minuti",
    "hours": "h hr hrs hour hours std stunde stunden heure heures hora horas ora ore uur",
    "days": "d day days tg tag tage tagen j jour jours día días dia dias giorno giorni gg dag dagen",
    "weeks": "w wk wks week weeks wo woche wochen semaine semaines semana semanas settimana settimane weken",
    "months": "mo mos mth mths month months monat monate monaten mois mes mês meses mese mesi maand maanden",
    "years": "y yr yrs year years jahr jahre jahren an ans año años ano anos anno anni jaar",
}
_UNIT_BY_WORD = {word: unit for unit, words in _WORDS_BY_UNIT.items() for word in words.split()}
# A singular, as in "Week" or "Day of month", names a point in time.
_HEADER_WORDS = {
    *_WORDS_BY_UNIT,
    *("secs", "mins", "hrs", "wks", "sekunden", "minuten", "stunden", "tage", "tagen", "wochen", "monate"),
    *("heures", "jours", "semaines", "horas", "días", "dias", "semanas", "minutos", "giorni", "dagen"),
}
_SECONDS = dict(zip(_WORDS_BY_UNIT, (1, 60, 3_600, 86_400, 604_800, 2_629_800, 31_557_600), strict=True))
# Jira's defaults: 8 hours a day and 5 days a week.
_WORKING_SECONDS = dict(zip(_WORDS_BY_UNIT, (1, 60, 3_600, 28_800, 144_000, 626_400, 7_516_800), strict=True))

_WORKDAYS = r"(?:work(?:ing)?|business) ?days?|(?:arbeits|werk)tage?n?|jours? ouvr[ée]s?|d[ií]as? (?:h[áa]biles|úteis)"
_PART = re.compile(r"(\d+(?:[.,]\d+)*|\.\d+) ?(?:calendar |kalender)?([^\W\d]+)(?:\(s\))?\.?,? ?(?:and )?")
_CLOCK = re.compile(r"(?:(\d+)\.(?=\d\d:\d\d:))?\+?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?(?:h|hrs|std\.?))?")
_ISO_DURATION = re.compile(r"p((?:[\d.,]+[ymwd])*)(?:t((?:[\d.,]+[hms])+))?")
# A workbook stores a duration as days since its epoch, which a time format without brackets turns into a date.
_WORKBOOK_DURATION = re.compile(r"(1899-12-30|190[04]-\d\d-\d\d)(?: (.+))?")
_MAX_TEXT_LENGTH = 80
_MIN_WORKING_TIME_TEXTS = 10


def parse_duration(text: str, unit: TimeUnit, working_time: bool, parse_number: Callable[[str], float]) -> float:
    """Return the duration `text` in `unit`, or NaN. With `working_time`, a day has 8 hours and a week 5 days."""
    if not working_time and re.search(_WORKDAYS, text):
        return np.nan
    seconds = _WORKING_SECONDS if working_time else _SECONDS
    if unit in ("months", "years"):
        text = re.sub(r"(?<=\d) ?m$", "mo", text)
    parts = _split_duration(text)
    if not parts:
        return np.nan
    total = sum(parse_number(number) * seconds[part_unit] for part_unit, number in parts.items()) / seconds[unit]
    # pandas writes minus one hour as "-1 days +23:00:00". Only the sign matters, since no duration is negative.
    return -total if text.startswith("-") else total


def infer_time_unit(column: Column) -> tuple[TimeUnit | None, bool]:
    """Return the unit of the column's numbers, from its header or else its cells, and whether they are working time."""
    unit = _parse_header_unit(column.name)
    working_time = bool(re.search(_WORKDAYS, " ".join(tokenize_header(column.name))))
    if not column.match_texts(r"\d ?[a-z:]").any():
        return unit, working_time
    parts = [_split_duration(text) for text in column.texts.to_pylist()]
    is_duration = np.array([bool(item) for item in parts])
    if column.compute_fraction(is_duration) < 0.5 or 2 * is_duration.sum() < np.count_nonzero(column.counts):
        return unit, working_time
    # In elapsed time, two thirds of the hours beside days would be 8 or more.
    is_tracked = column.match_texts(r"\d ?(d|days?),? \d+ ?h")
    hours = [item["hours"] for item, tracked in zip(parts, is_tracked, strict=True) if tracked and "hours" in item]
    working_time |= len(hours) >= _MIN_WORKING_TIME_TEXTS and set(hours) <= set("01234567")
    working_time |= column.compute_fraction(column.match_texts(_WORKDAYS)) > 0.5
    units = {part_unit for item in parts for part_unit in item}
    default: TimeUnit = "hours" if units & {"seconds", "minutes", "hours"} and not working_time else "days"
    return unit or (units.pop() if len(units) == 1 else default), working_time


def has_mixed_units(column: Column) -> bool:
    """Return whether the cells name several units and the header none, so that a plain number has no unit."""
    if _parse_header_unit(column.name):
        return False
    texts = column.texts.filter(column.match_texts(r"\pL")).to_pylist()
    return len({unit for text in texts for unit in _split_duration(text)}) > 1


def is_time_word(word: str) -> bool:
    """Return whether the lowercase `word` is a unit of time."""
    return word in _UNIT_BY_WORD or bool(re.fullmatch(_WORKDAYS, word))


def _parse_header_unit(header: str) -> TimeUnit | None:
    words = tokenize_header(header)
    if re.search(_WORKDAYS, " ".join(words)):
        return "days"
    bracketed = re.findall(r"[(\[](?:in )?(\w+)\.?[)\]]", header.casefold())
    names = (_HEADER_WORDS & set(words)) | (set(bracketed) & _UNIT_BY_WORD.keys()) - {"m", "y"}
    units = {_UNIT_BY_WORD[name] for name in names}
    return units.pop() if len(units) == 1 else None


def _split_duration(text: str) -> dict[TimeUnit, str]:
    """Return the number before each unit in `text`, without the sign; nothing if `text` is not a duration."""
    if len(text) > _MAX_TEXT_LENGTH:
        return {}
    text = re.sub(_WORKDAYS, "d", text.removeprefix("-"))
    if match := _ISO_DURATION.fullmatch(text):
        text = match[1].replace("m", "mo") + (match[2] or "")
    elif match := _WORKBOOK_DURATION.fullmatch(text):
        text = f"{_compute_serial(match[1])}d {match[2] or '0:00'}"
    text = re.sub(r"(?<=\dh)([0-5]\d)$", r"\1m", text)
    parts: dict[TimeUnit, str] = {}
    position = 0
    while (match := _PART.match(text, position)) and (unit := _UNIT_BY_WORD.get(match[2])) and unit not in parts:
        parts[unit], position = match[1], match.end()
    if position == len(text):
        return parts
    if not (match := _CLOCK.fullmatch(text, position)):
        return {}
    units: tuple[TimeUnit, ...] = ("days", "hours", "minutes", "seconds")
    return parts | {unit: number for unit, number in zip(units, match.groups(), strict=True) if number}


def _compute_serial(iso_date: str) -> float:
    try:
        day = date.fromisoformat(iso_date)
    except ValueError:
        return np.nan
    if day.year == 1904:
        return (day - date(1904, 1, 1)).days
    # Spreadsheets count a 29 February 1900, which did not exist.
    return max((day - date(1899, 12, 31)).days, 0) + (day >= date(1900, 3, 1))
