"""A feature encoding as ONNX operators."""

import re
import unicodedata
from collections.abc import Mapping
from functools import reduce
from typing import assert_never

import numpy as np

from leadtime.features.encoding import Encoding
from leadtime.features.terms import (
    MISSING_LEVEL,
    MONDAY,
    CyclicTerm,
    MissingIndicatorTerm,
    NumericTerm,
    OneHotTerm,
    RankTerm,
    TargetEncodedTerm,
    Term,
)
from leadtime.model.export.graph import Tensor
from leadtime.tables.table import MISSING_VALUE_PATTERN

_WHITESPACE = r"[\s\pZ]"


def export_encoding(encoding: Encoding, columns: Mapping[str, Tensor]) -> Tensor:
    """Return the encoded features (samples, p) of the input tensors `columns`."""
    first, *others = (part.to_column() * term.weight for term in encoding.terms for part in _export_term(term, columns))
    return first.apply("Concat", *others, axis=1)


def _export_term(term: Term, columns: Mapping[str, Tensor]) -> list[Tensor]:
    column = columns[term.column]
    match term:
        case NumericTerm():
            return [_export_numeric(term, column - columns[term.reference_column] if term.reference_column else column)]
        case RankTerm():
            return [_export_rank(term, column - columns[term.reference_column] if term.reference_column else column)]
        case MissingIndicatorTerm():
            return [column.apply("IsNaN").to_double()]
        case CyclicTerm():
            angle = (column if term.period_days == 1 else column.apply("Floor")) * (2 * np.pi / term.period_days)
            # More runtimes have a sine for doubles than a cosine.
            return [(angle + phase).apply("Sin").fill_nan(0) for phase in (np.pi / 2, 0)]
        case OneHotTerm():
            return [_match_level(column, level) for level in term.levels]
        case TargetEncodedTerm():
            pairs = zip(term.levels, term.effects, strict=True)
            zero = _match_level(column, MISSING_LEVEL) * 0
            return [reduce(Tensor.__add__, (_match_level(column, level) * effect for level, effect in pairs), zero)]
    assert_never(term)


def _export_numeric(term: NumericTerm, values: Tensor) -> Tensor:
    values = values.fill_nan(term.fill_value)
    if term.clip is not None:
        values = values.apply("Clip", *term.clip)
    if term.log_shift is not None:
        values = (values + term.log_shift).apply("Log")
    return (values - term.center) / term.scale


def _export_rank(term: RankTerm, values: Tensor) -> Tensor:
    if term.period_days == 1:
        values = ((values - values.apply("Floor")) * 1e6).apply("Round") / 1e6
    elif term.period_days is not None:
        days = values.apply("Floor") - MONDAY
        values = days - (days / term.period_days).apply("Floor") * term.period_days
    return values.fill_nan(term.fill_value).interpolate(term.knots, np.linspace(0, 1, len(term.knots)))


def _match_level(column: Tensor, level: str) -> Tensor:
    """Several terms look up the same level, and a regular expression is costly, so each is matched once."""
    cache, key = column.graph.cache, (column.name, level)
    if key not in cache:
        cache[key] = column.apply("RegexFullMatch", pattern=_build_level_pattern(level)).to_double()
    return cache[key]


def _build_level_pattern(level: str) -> str:
    """Return a pattern for the cells that are read as `level`. ONNX's own lowercasing needs an installed locale."""
    if level == MISSING_LEVEL:
        return f"(?i){_WHITESPACE}*({MISSING_VALUE_PATTERN.strip('^$')}){_WHITESPACE}*"
    text_prefix = "'?" if level[0] in "=+@-" else ""
    decimals = "([.,]00?)?" if re.fullmatch(r"-?\d+", level) else ""
    return f"{_WHITESPACE}*{text_prefix}{''.join(map(_build_character_pattern, level))}{decimals}{_WHITESPACE}*"


def _build_character_pattern(character: str) -> str:
    """Match either case, composed or decomposed."""
    if character == " ":
        return f"{_WHITESPACE}+"
    if character == "-":
        return "[-−–]"
    cases = [case for case in (character, character.upper()) if case == character or case.lower() == character]
    forms = sorted({unicodedata.normalize(form, case) for case in cases for form in ("NFC", "NFD")})
    escaped = ("".join(char if char.isalnum() else rf"\x{{{ord(char):x}}}" for char in form) for form in forms)
    return f"(?:{'|'.join(escaped)})"
