"""Month and weekday names in any language. Babel's locale data is loaded only for a name that is not English."""

import unicodedata
from collections import defaultdict
from functools import cache

_ENGLISH_NAMES = "january february march april may june july august september october november december"
# Windows and SAP abbreviate the German "März" as "Mrz", which Babel lacks.
_BUILT_IN_MONTHS = {"mrz": 3} | {
    name[:length]: number for number, name in enumerate(_ENGLISH_NAMES.split(), 1) for length in (3, 4, 9)
}
# These are tried first, since loading all languages takes a second. No name means different months in two of them.
_COMMON_LANGUAGES = ("de", "fr", "es", "it", "pt", "nl", "sv", "da", "ru")


def resolve_months(words: frozenset[str], language: str | None) -> dict[str, int]:
    """Return the month numbers of `words` in English, else in `language`, else in the language of the remainder."""
    months = _look_up_months(words, language)
    return _look_up_months(words, infer_language(words.difference(months))) | months


@cache
def infer_language(words: frozenset[str]) -> str | None:
    """Return the language in which most `words` are months. None if all are English, or the best languages disagree."""
    if words <= _BUILT_IN_MONTHS.keys():
        return None
    for language in _COMMON_LANGUAGES:
        if len(_look_up_months(words, language)) == len(words):
            return language
    from babel.localedata import locale_identifiers

    languages = [*_COMMON_LANGUAGES, *sorted(name for name in locale_identifiers() if "_" not in name)]
    months = {language: _look_up_months(words, language) for language in languages}
    best = max(months, key=lambda language: len(months[language]))
    is_ambiguous = any(other.keys() == months[best].keys() and other != months[best] for other in months.values())
    return None if is_ambiguous or months[best].keys() <= _BUILT_IN_MONTHS.keys() else best


def is_weekday(word: str) -> bool:
    """Return whether `word` names a day of the week in one of the common languages."""
    return any(_normalize_name(word) in _load_weekdays(language) for language in _COMMON_LANGUAGES)


@cache
def _load_weekdays(language: str) -> frozenset[str]:
    from babel import Locale

    widths = Locale.parse(language).days["format"]
    return frozenset(_normalize_name(name) for width in ("wide", "abbreviated") for name in widths[width].values())


def _look_up_months(words: frozenset[str], language: str | None) -> dict[str, int]:
    months = {word: _BUILT_IN_MONTHS[word] for word in words if word in _BUILT_IN_MONTHS}
    if language is None or len(months) == len(words):
        return months
    names = _load_months(language)
    return {word: names[name] for word in words if (name := _normalize_name(word)) in names} | months


@cache
def _load_months(language: str) -> dict[str, int]:
    """Return the month numbers by name, abbreviation and unambiguous prefix of three or four letters."""
    from babel import Locale

    names, prefixes = {}, defaultdict(set)
    for widths in Locale.parse(language).months.values():
        for number, text in [*widths["wide"].items(), *widths["abbreviated"].items()]:
            name = _normalize_name(text)
            names[name] = number
            prefixes[name[:3]].add(number)
            prefixes[name[:4]].add(number)
    return {prefix: min(numbers) for prefix, numbers in prefixes.items() if len(numbers) == 1} | names


def _normalize_name(name: str) -> str:
    """Return `name` without case, accents or punctuation, which exports often drop."""
    characters = unicodedata.normalize("NFKD", name.casefold().replace("ı", "i"))
    return "".join(char for char in characters if not unicodedata.combining(char) and char not in ".-")
