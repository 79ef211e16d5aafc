"""Removal of the empty rows and columns of an .xlsx sheet before it is parsed.

The parser allocates the whole rectangle around a sheet's values, so one stray cell could cost gigabytes.
"""

import io
import re
import zipfile
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np

from leadtime.tables.limits import check_density

_WORKBOOK_PART, _RELATIONSHIPS_PART = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_MAX_UNCHECKED_CELLS = 1_000_000
# The reference of a cell element that is not self-closing, and so may have a value.
_CELL_REFERENCE = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"(?=[^<>/]*>)')


@dataclass(frozen=True)
class CompactedSheet:
    """A workbook in which one sheet's cells are renumbered, with the original index of each row and column."""

    content: bytes
    row_indices: np.ndarray
    column_indices: np.ndarray


def compact_sheet(file_name: str, content: bytes, sheet_name: str) -> CompactedSheet | None:
    """Return None unless `content` is an .xlsx workbook whose sheet is mostly empty.

    Raises:
        InputError: If the sheet is mostly empty even without its empty rows and columns.
    """
    from xlsxwriter.utility import xl_col_to_name

    if not content.startswith(b"PK"):
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if (part := _find_sheet_part(archive, sheet_name)) is None:
            return None
        xml = archive.read(part)
        column_count = max(map(_parse_column_number, set(re.findall(rb' r="([A-Z]{1,3})', xml))), default=0)
        row_count = max(map(int, re.findall(rb' r="[A-Z]*(\d{1,9})"', xml[-100_000:])), default=0)
        if row_count * column_count <= max(_MAX_UNCHECKED_CELLS, len(xml) // 4):
            return None
        references = _CELL_REFERENCE.findall(xml)
        columns = sorted({letters for letters, _ in references}, key=_parse_column_number)
        rows = sorted({digits for _, digits in references}, key=int)
        check_density(file_name, len(rows), len(columns), len(references))
        new_columns = {letters: xl_col_to_name(index).encode() for index, letters in enumerate(columns)}
        new_rows = {digits: number for number, digits in enumerate(rows, 1)}
        xml = _CELL_REFERENCE.sub(lambda match: b' r="%b%d"' % (new_columns[match[1]], new_rows[match[2]]), xml)
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as copy:
            for name in dict.fromkeys(archive.namelist()):
                copy.writestr(name, xml if name == part else archive.read(name))
    row_numbers, column_numbers = list(map(int, rows)), list(map(_parse_column_number, columns))
    return CompactedSheet(buffer.getvalue(), np.array(row_numbers) - 1, np.array(column_numbers) - 1)


def _find_sheet_part(archive: zipfile.ZipFile, sheet_name: str) -> str | None:
    parts = archive.namelist()
    if _WORKBOOK_PART not in parts or _RELATIONSHIPS_PART not in parts:
        return None
    sheets = ElementTree.fromstring(archive.read(_WORKBOOK_PART)).iterfind(".//{*}sheet")
    identifiers = [
        value for item in sheets if item.get("name") == sheet_name for key, value in item.items() if key.endswith("}id")
    ]
    relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS_PART))
    targets = [item.get("Target", "") for item in relationships if item.get("Id") in identifiers]
    candidates = (target[1:] if target.startswith("/") else f"xl/{target}" for target in targets)
    return next((part for part in candidates if part in parts), None)


def _parse_column_number(letters: bytes) -> int:
    """Return 1 for A, and 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
