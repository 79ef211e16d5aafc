"""Conversion of a text file's cells to the numbers and dates that a workbook stores."""

from collections.abc import Mapping
from contextlib import suppress

import pandas as pd

from leadtime.errors import InputError
from leadtime.tables.formats import ColumnFormat, ColumnParser
from leadtime.tables.sheet_writer import MAX_EXACT_DIGITS

_PLAIN_NUMBER = r"\s*-?\d[\d.,' ]*"
_UTC_OFFSET = r"(?i):\d\d(?:\.\d+)? ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)\s*$"


def convert_text_cells(parser: ColumnParser, formats: Mapping[str, ColumnFormat]) -> pd.DataFrame:
    """Return the cells of the parser's table, with numbers and dates wherever they lose nothing.

    Codes, ambiguous values, and cells with a unit or a UTC offset stay text.

    Args:
        parser: The parser of a text file.
        formats: The known column formats. The others are inferred.
    """
    table = parser.table
    known = {table.resolve_header(name): value for name, value in formats.items() if table.has_column(name)}
    cells = table.cells.copy()
    for name, texts in table.cells.items():
        with suppress(InputError):
            column = table.get_column(name)
            column_format = known.get(name) or parser.infer_format(column, parser.infer_kind(column))
            if column_format.kind == "number":
                is_code = texts.str.match(r"\s*0\d") | (texts.str.count(r"\d") > MAX_EXACT_DIGITS)
                is_convertible = texts.str.fullmatch(_PLAIN_NUMBER) & ~is_code
            elif column_format.kind == "date":
                is_convertible = (texts != "") & ~texts.str.contains(_UTC_OFFSET) & ~texts.str.fullmatch(r"[\d ]+")
            else:
                continue
            values = parser.parse_column(name, column_format)
            is_convertible &= values.notna()
            is_typed = (is_convertible | (texts == "")).all()
            cells[name] = (
                values.where(is_convertible) if is_typed else values.astype(object).where(is_convertible, texts)
            )
    return cells
