"""The reader of delimited text files."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from itertools import batched, filterfalse, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from leadtime.errors import InputError
from leadtime.tables.header import SCAN_ROW_COUNT, find_header, is_number_or_date, is_word
from leadtime.tables.layout import extract_table
from leadtime.tables.limits import MAX_BYTES, check_density, check_size
from leadtime.tables.table import Table, make_read_error

_SAMPLE_LINE_COUNT, _MAX_SCAN_LINE_LENGTH = 10_000, 2_000
_MAX_PASS_COUNT = 20  # bounds the lines that are parsed again after stray quotation marks
_BATCH_ROW_COUNT = 256  # Small batches are freed before the garbage collector traverses them.
_MARKUP = re.compile(r"\s*(<\?xml|<!doctype|<html|<table|<meta|mime-version:)", re.IGNORECASE)


def read_delimited(path: Path, encoding: str | None, delimiter: str | None) -> Table:
    """Read a text file. `encoding` and `delimiter` are detected if they are None."""
    used_encoding = encoding or _detect_encoding(path)
    grid, delimiter = _read_grid(path, used_encoding, delimiter)
    table = extract_table(grid, path, delimiter or None)
    if not encoding and not used_encoding.lower().startswith(("ascii", "utf")):
        table.notes.append(f"The text is read as {used_encoding}. If letters look wrong, set `encoding`.")
    return table


def _read_grid(path: Path, encoding: str, delimiter: str | None) -> tuple[pd.DataFrame, str]:
    """Return the non-empty rows and columns, as `extract_table` takes them, and the delimiter."""
    lines = _read_lines(path, encoding)
    delimiter = delimiter or _detect_delimiter(path, lines)
    # No text contains NUL, so a file without a delimiter is one column.
    parser = _RecordParser(path.name, lines, delimiter or "\0", has_padded_quotes=f'{delimiter} "' in "".join(lines))
    record_type = pa.large_list(pa.large_string())
    batches = [
        pa.array(rows, record_type) for rows in batched(parser.iterate_records(), _BATCH_ROW_COUNT, strict=False)
    ]
    lines.clear()
    rows = pa.concat_arrays(batches)
    batches.clear()
    return _build_grid(path.name, rows, delimiter), delimiter


def _detect_encoding(path: Path) -> str:
    import chardet

    sample = _sample_words(path.read_bytes())
    if encoding := chardet.detect(sample, max_bytes=MAX_BYTES, prefer_superset=not sample.isascii())["encoding"]:
        return encoding
    raise InputError(f"{path.name} cannot be read as text. Set `encoding`, or save it again as CSV, .xlsx or Parquet.")


def _sample_words(content: bytes) -> bytes:
    """Return the distinct text cells of the non-ASCII lines. The detector expects prose, not numbers and repeats."""
    if content.isascii() or b"\0" in content:  # UTF-16 cannot be split bytewise.
        return content
    lines = islice(filterfalse(bytes.isascii, BytesIO(content)), _SAMPLE_LINE_COUNT)
    cells = dict.fromkeys(re.split(rb'[\x00-\x1f,;"]+', b"".join(lines)))
    return b" ".join(cell for cell in cells if not (cell.isascii() and re.search(rb"\d", cell))) + b"\n"


def _read_lines(path: Path, encoding: str) -> list[str]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            lines = file.readlines() or [""]
    except UnicodeError as error:
        raise InputError(
            f'{path.name} is not {encoding} text. Name its encoding, as in `encoding="cp1252"`.'
        ) from error
    lines[0] = lines[0].removeprefix("\ufeff")
    text = "".join(lines)
    if "\0" in text:
        line_number = next(number for number, line in enumerate(lines, 1) if "\0" in line)
        raise make_read_error(path, f"line {line_number} holds a NUL character, which is not text")
    if _MARKUP.match(text):
        raise InputError(f"{path.name} is HTML or XML. Open it in a spreadsheet program, and save it as .xlsx.")
    return lines


def _detect_delimiter(path: Path, lines: list[str]) -> str:
    """Return the delimiter, or "" for a single column."""
    from clevercsv import Detector
    from clevercsv.normal_form import DELIMS

    # Quoted text is no evidence, and a sample that ends inside it misleads the detector.
    text = re.sub(r'"[^"]*"', "text", "".join(islice(filter(str.strip, lines), _SAMPLE_LINE_COUNT)))
    sample = "\n".join(line[:_MAX_SCAN_LINE_LENGTH] for line in re.split(r"[\r\n]+", text)[:SCAN_ROW_COUNT])
    if dialect := Detector().detect(sample, delimiters=DELIMS):
        return dialect.delimiter or ""
    raise InputError(f'The delimiter of {path.name} is ambiguous. Name it, as in `delimiter=","`.')


@dataclass(frozen=True)
class _RecordParser:
    """A CSV parser in which a stray quotation mark is text, and does not join the rows that follow it."""

    name: str
    lines: list[str]
    delimiter: str
    has_padded_quotes: bool

    def iterate_records(self) -> Iterator[list[str]]:
        csv.field_size_limit(MAX_BYTES - 1)
        start = row_count = parsed_line_count = 0
        while start < len(self.lines):
            offset, remaining = start, map(self.lines.__getitem__, range(start, len(self.lines)))
            reader = csv.reader(
                remaining, delimiter=self.delimiter, skipinitialspace=self.has_padded_quotes, strict=True
            )
            with suppress(csv.Error):
                for record in reader:
                    end = offset + reader.line_num
                    if end > start + 1 and self._are_separate_rows(start, end):
                        break
                    yield record
                    start, row_count = end, row_count + 1
                else:
                    return
            end, parsed_line_count = offset + reader.line_num, parsed_line_count + reader.line_num
            is_recoverable = end == start + 1 or self._are_separate_rows(start, end)
            if not is_recoverable or parsed_line_count > _MAX_PASS_COUNT * len(self.lines):
                raise InputError(f"{self.name}, row {row_count + 1}: a quotation mark is never closed. Remove it.")
            yield self._split_line(self.lines[start])
            start, row_count = start + 1, row_count + 1

    def _are_separate_rows(self, start: int, end: int) -> bool:
        """Return whether the lines of one quoted record are rows: equally wide, with numbers in the same columns."""
        if self.delimiter not in self.lines[start]:
            return False
        lines = filter(str.strip, self.lines[start : min(end, start + SCAN_ROW_COUNT)])
        first, *others = map(self._split_line, lines)
        rows = [row for row in others if len(row) == len(first)]
        if 2 * len(rows) <= len(others):
            return False
        # A real line break leaves the first line short, unless it is in the last cell.
        neighbors = map(self._split_line, self.lines[max(start - 1, 0) : start] + self.lines[end : end + 1])
        if any(len(row) > len(first) for row in neighbors) and len(rows) < 3:
            return False
        value_columns = [index for index, cell in enumerate(first) if is_number_or_date(cell)]
        matches = [is_number_or_date(row[index]) for row in rows for index in value_columns if row[index].strip()]
        if len(rows) >= 3:
            return 2 * sum(matches) >= len(matches)
        has_number_under_word = any(
            is_word(above) and is_number_or_date(cell) for row in rows for above, cell in zip(first, row, strict=True)
        )
        return bool(matches) and all(matches) and not has_number_under_word

    def _split_line(self, line: str) -> list[str]:
        """Split one line. Quotation marks are syntax only where they enclose a whole cell."""
        delimiter = re.escape(self.delimiter)
        field = rf'(?: *+"((?:[^"]|"")*+)" *|([^{delimiter}]*)){delimiter}'
        fields = re.findall(field, line.rstrip("\r\n") + self.delimiter)
        return [quoted.replace('""', '"') or plain for quoted, plain in fields]


def _build_grid(name: str, rows: pa.LargeListArray, delimiter: str) -> pd.DataFrame:
    cells, offsets = rows.values, rows.offsets.to_numpy()
    is_blank = pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells))
    filled = np.flatnonzero(~is_blank.to_numpy(zero_copy_only=False))
    filled_rows = pc.list_parent_indices(rows).to_numpy()[filled]
    filled_columns = filled - offsets[filled_rows]
    row_indices, column_indices = (np.flatnonzero(np.bincount(indices)) for indices in (filled_rows, filled_columns))
    if not len(filled):
        return pd.DataFrame()
    check_size(name, row_count=len(row_indices) - 1, column_count=len(column_indices))
    head = rows.take(row_indices[:SCAN_ROW_COUNT]).to_pylist()
    header_index = find_header(head, row_indices)[0]
    header, header_row = head[header_index], row_indices[header_index]
    if (is_extra := (filled_columns >= len(header)) & (filled_rows > header_row)).any():
        remedy = f"Put quotes around cells that hold {delimiter!r}, or set `delimiter` if that is not the delimiter."
        raise InputError(f"{name}, row {filled_rows[is_extra.argmax()] + 1} has more cells than the header. {remedy}")
    check_density(name, len(row_indices), len(column_indices), len(filled))
    # A list that is framed with bars pads its cells for alignment.
    if delimiter == "|" and not header[0].strip() and not header[-1].strip():
        cells = pc.utf8_trim_whitespace(cells)
    starts, ends = offsets[row_indices], offsets[row_indices + 1]
    columns = {
        index: cells.take(pa.array(starts + index, mask=starts + index >= ends)).fill_null("").to_pandas()
        for index in column_indices
    }
    return pd.DataFrame(columns).set_axis(row_indices + 1)
