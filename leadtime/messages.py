"""Building blocks of error messages and notes.

A message refers to a setting as Python spells it, in backticks: `as_of`, `split="random"`, `overwrite=True`.
A front end with another spelling converts the references with `respell_settings`.
"""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches

_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SETTING_REFERENCE = re.compile(r"`(?P<name>[a-z][a-z_]*)(?:=(?P<value>[^`]+))?`")


def find_settings(message: str) -> list[str]:
    """Return the distinct setting names that `message` refers to, in order of appearance."""
    return list(dict.fromkeys(match["name"] for match in _SETTING_REFERENCE.finditer(message)))


def respell_settings(message: str, spell: Callable[[str, str | None], str | None]) -> str:
    """Replace each setting reference in `message` by `spell(name, value)`, unless that returns None.

    `value` is the Python literal after the equals sign, or None if the reference has no value.
    """
    return _SETTING_REFERENCE.sub(lambda match: spell(match["name"], match["value"]) or match[0], message)


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers the closest of `known_names`; or "" if none is close."""
    by_lowercase = {known.lower(): known for known in known_names}
    matches = get_close_matches(name.lower(), by_lowercase, n=1)
    return f" Did you mean {by_lowercase[matches[0]]!r}?" if matches else ""


def format_names(names: Iterable[str], max_count: int = 12) -> str:
    """Return the first `max_count` names, quoted and separated by commas, followed by the number of the others."""
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:max_count]) + (f" and {len(quoted) - max_count} more" if len(quoted) > max_count else "")


def format_count(count: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def replace_control_characters(text: str) -> str:
    """Return `text` with a space for each control character other than a tab or a line feed."""
    return _CONTROL_CHARACTER.sub(" ", text)
