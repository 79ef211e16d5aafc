"""A table's raw cells, and a dictionary-encoded view of each column."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from leadtime.errors import InputError
from leadtime.messages import format_names, suggest_name

MISSING_VALUE_PATTERN = r"^(|n/a|null|nan|nat|<na>|-+|—|\?|#(n/a|div/0!|value!|ref!|name\?|num!|null!))$"
_TEXT_DTYPE = pd.StringDtype("pyarrow", np.nan)


@dataclass(frozen=True)
class Column:
    """A dictionary-encoded column, so that each distinct text is parsed once.

    A `text_mask` parameter is a boolean array of shape (len(texts),).

    Attributes:
        table_name: The name of the table, for messages.
        name: The header.
        line_numbers: (rows,) each row's number in the file.
        codes: (rows,) each cell's index into `texts`.
        texts: The distinct texts, trimmed and in lowercase. A missing value is "".
        stored_as_number: (len(texts),) whether the file stored a number, whose decimal mark is "." in any locale.
    """

    table_name: str
    name: str
    line_numbers: np.ndarray
    codes: np.ndarray
    texts: pa.Array
    stored_as_number: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def counts(self) -> np.ndarray:
        """(len(texts),) the number of cells with each text; 0 for the missing value."""
        return np.bincount(self.codes, minlength=len(self.texts)) * ~self._missing_texts

    @property
    def missing(self) -> np.ndarray:
        """(rows,) whether each cell is missing."""
        return self._missing_texts[self.codes]

    @cached_property
    def _missing_texts(self) -> np.ndarray:
        return pc.binary_length(self.texts).to_numpy() == 0

    def match_texts(self, pattern: str) -> np.ndarray:
        """Return the mask of the texts that contain a match of the regular expression `pattern`."""
        return pc.match_substring_regex(self.texts, pattern).to_numpy(zero_copy_only=False)

    def compute_fraction(self, text_mask: np.ndarray) -> float:
        """Return the fraction of the non-missing cells whose text is in `text_mask`."""
        return float(self.counts[text_mask].sum() / max(self.counts.sum(), 1))

    def take(self, rows: np.ndarray) -> Column:
        """Return the cells at the indices `rows`, without the texts that no longer occur."""
        codes, text_indices = pd.factorize(self.codes[rows])
        return replace(
            self,
            line_numbers=self.line_numbers[rows],
            codes=codes,
            texts=self.texts.take(text_indices),
            stored_as_number=self.stored_as_number[text_indices],
        )

    def format_first_cell(self, text_mask: np.ndarray) -> str:
        """Return the location and text of the first cell whose text is in `text_mask`, for a message."""
        row = int(np.argmax(text_mask[self.codes]))
        text = self.texts[self.codes[row]].as_py()
        return f"{self.table_name}, column {self.name!r}, row {self.line_numbers[row]}: {text[:60]!r}"

    def to_categorical(self) -> pd.Categorical:
        """Return the cells as a categorical with sorted levels."""
        # Programs that store an integer column with missing values as floats write the code 7 as 7.0.
        texts = pc.replace_substring_regex(self.texts, r"^(-?\d+)[.,]00?$", r"\1")
        levels = texts.filter(~self._missing_texts).unique().sort()
        codes = np.where(self._missing_texts, -1, pc.index_in(texts, levels).to_numpy(zero_copy_only=False)).astype(int)
        dtype = pd.CategoricalDtype(pd.Index(pd.arrays.ArrowStringArray(levels, dtype=_TEXT_DTYPE)))
        return pd.Categorical.from_codes(codes[self.codes], dtype=dtype, validate=False)


@dataclass(frozen=True, eq=False)
class Table:
    """The data rows of a file or data frame. Column lookup ignores case and spacing.

    Attributes:
        cells: One row for each data row: text from a CSV, the stored types from any other source.
        name: The name of the file, for messages.
        line_numbers: (rows,) each row's number in the file, as a spreadsheet shows it.
        path: The file, or None for a data frame.
        delimiter: The field delimiter of a text file.
        notes: Messages about skipped rows and sheets.
        other_sheets: The workbook's sheets that were not read.
        sheet: The workbook's sheet that was read.
        column_indices: Each column's index in a text file or sheet.
        parent_rows: For each column that only the first row of an order or a group fills: (rows,) that row's index.
        date_cache: Parsed date columns, shared by all `ColumnParser`s of this table.
    """

    cells: pd.DataFrame
    name: str
    line_numbers: np.ndarray
    path: Path | None = None
    delimiter: str | None = None
    notes: list[str] = field(default_factory=list)
    other_sheets: tuple[str, ...] = ()
    sheet: str | None = None
    column_indices: tuple[int, ...] = ()
    parent_rows: dict[str, np.ndarray] = field(default_factory=dict)
    date_cache: dict[object, pd.DataFrame] = field(default_factory=dict, init=False, repr=False)
    _column_cache: dict[str, Column] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def is_text(self) -> bool:
        """Whether the cells come from a text file, and so have no types."""
        return bool(self.column_indices) and self.sheet is None

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the file, or of a data frame's contents."""
        if self.path is not None:
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        row_hashes = pd.util.hash_pandas_object(self.cells.astype(str), index=False)
        return hashlib.sha256(repr(list(self.cells)).encode() + row_hashes.to_numpy().tobytes()).hexdigest()

    def format_row_location(self, row: int) -> str:
        """Return the file name and line number of the row at index `row`, for a message."""
        return f"{self.name}, row {self.line_numbers[row]}"

    def has_column(self, name: str) -> bool:
        return name in self.cells or _normalize_header(name) in self._headers

    def resolve_header(self, name: str) -> str:
        """Return the header that matches `name`.

        Raises:
            InputError: If no header matches.
        """
        if name in self.cells:
            return name
        if self.has_column(name):
            return self._headers[_normalize_header(name)]
        remedy = suggest_name(name, self.cells) or f" Its columns are {format_names(self.cells)}."
        if self.other_sheets:
            remedy += f" Choose another sheet with `sheet`: {format_names(self.other_sheets)}."
        raise InputError(f"{self.name} has no column {name!r}.{remedy}")

    def get_column(self, name: str) -> Column:
        """Return the column whose header matches `name`.

        Raises:
            InputError: If no header matches.
        """
        header = self.resolve_header(name)
        if header not in self._column_cache:
            cells = self.cells[header]
            if header in self.parent_rows:
                cells = cells.iloc[self.parent_rows[header]]
            encoded = _dictionary_encode(cells)
            self._column_cache[header] = Column(self.name, header, self.line_numbers, *encoded)
        return self._column_cache[header]

    def find_further_lines(self, name: str) -> np.ndarray:
        """Return the mask of the rows that continue an earlier row, and take column `name` from it."""
        if not self.parent_rows or (header := self.resolve_header(name)) not in self.parent_rows:
            return np.zeros(len(self), bool)
        return self.parent_rows[header] != np.arange(len(self))

    @cached_property
    def _headers(self) -> dict[str, str]:
        return {_normalize_header(header): header for header in reversed(self.cells.columns.tolist())}


def make_read_error(path: Path, cause: object) -> InputError:
    return InputError(f"{path.name} cannot be read ({cause}). Save it again as CSV, .xlsx or Parquet.")


def tokenize_header(header: str) -> list[str]:
    """Return the lowercase words of `header`: ["case", "id"] for both "CaseID" and "case_id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", header))
    return re.findall(r"[^\W_]+|#", spaced.casefold())


def stringify_non_scalars(cells: pd.Series) -> pd.Series:
    """Return `cells` with lists and bytes, which Parquet can store, converted to text."""
    if cells.dtype != object:
        return cells
    return pd.Series([_stringify_non_scalar(cell) for cell in cells], cells.index, object)


def _stringify_non_scalar(cell: object) -> object:
    if isinstance(cell, np.ndarray | tuple):
        return str(cell.tolist() if isinstance(cell, np.ndarray) else list(cell))
    return cell if pd.api.types.is_scalar(cell) and not isinstance(cell, bytes) else str(cell)


@lru_cache(maxsize=1_024)
def _normalize_header(header: str) -> str:
    return re.sub(r"[\s_.-]", "", unicodedata.normalize("NFKC", header).casefold())


def _dictionary_encode(cells: pd.Series) -> tuple[np.ndarray, pa.Array, np.ndarray]:
    """Return the `codes`, `texts` and `stored_as_number` of a `Column`."""
    if isinstance(cells.dtype, pd.StringDtype):
        encoded = pa.chunked_array(pa.array(cells.array)).combine_chunks().dictionary_encode(null_encoding="encode")
        texts = encoded.dictionary.fill_null("") if encoded.dictionary.null_count else encoded.dictionary
        return encoded.indices.to_numpy().astype(np.intp), _normalize_texts(texts), np.zeros(len(texts), bool)
    codes, values = pd.factorize(stringify_non_scalars(cells), use_na_sentinel=False)
    if values.dtype.kind in "iuf":
        return codes, pa.array(pd.Series(values)).cast(pa.string()).fill_null(""), np.ones(len(values), bool)
    stored_as_number = np.zeros(len(values), bool)
    if values.dtype.kind not in "Mm":
        stored_as_number = np.array([pd.api.types.is_number(value) for value in values], bool)
    texts = pa.chunked_array(pa.array(values.astype(str).fillna(""))).combine_chunks()
    return codes, _normalize_texts(texts), stored_as_number


def _normalize_texts(texts: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pa.array([unicodedata.normalize("NFKC", text) for text in texts.to_pylist()], pa.string())
        texts = pc.replace_substring_regex(texts, "[−–]", "-")
    texts = pc.utf8_trim_whitespace(pc.replace_substring_regex(pc.utf8_lower(texts), r"\s\s+|[\t\r\n]", " "))
    # Spreadsheets and `write_table` escape formulas with a leading apostrophe.
    texts = pc.replace_substring_regex(texts, r"^'([=+@-])", r"\1")
    # Exports for Excel protect leading zeros as ="007".
    texts = pc.replace_substring_regex(texts, r'^="([^"]*)"$', r"\1")
    return pc.replace_substring_regex(texts, MISSING_VALUE_PATTERN, "")
