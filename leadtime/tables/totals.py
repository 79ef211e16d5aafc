"""Detection of total rows, by their arithmetic and their shape.

One sign proves nothing: a quantity can equal the sum of the two before it, and a customer can be named Total.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from leadtime.tables.header import is_word
from leadtime.tables.numbers import DecimalMark, infer_decimal_mark, parse_numbers
from leadtime.tables.table import Table

_SUM_LABEL = re.compile(
    r"\b((sub)?tota(a?l|l[es])|sum|(zwischen|gesamt)?(summe|ergebnis)|gesamt)\b|[合小总總][计計]|합계|^\s*\*+\s*$"
    r"|\(\d+\)\s*$",  # the heading of a group in Odoo
    re.IGNORECASE,
)
_MEAN_LABEL = re.compile(r"\b(average|mean|mittelwert|durchschnitt|moyenne)\b", re.IGNORECASE)
_STATISTICS = ("mean", "median", "min", "max", "count")
_MAX_SCANNED_COLUMNS, _MAX_NUMBER_COLUMNS = 200, 30
_SAMPLE_ROW_COUNT = 200
_PROBE_ROW_COUNT = 5_000
_MAX_LABEL_COUNT = 10_000
_MIN_SCORE = 3
_LONG_BLOCK, _VERY_LONG_BLOCK = 5, 20  # nonzero terms
_ROUNDING_TOLERANCE = 1e-3
_MAX_EXACT_VALUE = 1e15


def find_totals(table: Table, filled: np.ndarray) -> np.ndarray:
    """Return the mask of the rows that aggregate other rows. `filled` is the mask of the non-empty cells."""
    is_total = np.zeros(len(table), bool)
    if len(table) < 3:
        return is_total
    marks = _find_number_columns(table)
    number_columns = np.array(list(marks), int)
    if len(table) > 2 * _PROBE_ROW_COUNT and not _may_contain_totals(table, filled, number_columns):
        return is_total
    values = np.zeros((len(table), len(marks)))
    for position, (index, decimal) in enumerate(marks.items()):
        column = table.get_column(table.cells.columns[index])
        numbers = parse_numbers(column, decimal)
        values[:, position] = np.where(np.abs(numbers) < _MAX_EXACT_VALUE, numbers, 0)[column.codes]
    finder = _TotalFinder(table, filled, number_columns, values)
    # A total stands below or above its rows, and a grand total may come before the first of them.
    for skip_count in (0, 1):
        for step in (1, -1):
            is_total[finder.find_block_totals(np.flatnonzero(~is_total)[::step][skip_count:])] = True
    is_total[finder.find_summary_rows(is_total)] = True
    is_total[finder.find_grand_totals(np.flatnonzero(~is_total))] = True
    return is_total


def _find_number_columns(table: Table) -> dict[int, DecimalMark]:
    """Return the decimal mark of each column of numbers, by column index."""
    sample = _take_rows(table, np.unique(np.linspace(0, len(table) - 1, _SAMPLE_ROW_COUNT).astype(int)))
    default_mark: DecimalMark = "," if table.delimiter == ";" else "."
    marks = (
        (index, infer_decimal_mark([column]) or default_mark)
        for index, column in enumerate(map(sample.get_column, table.cells.columns[:_MAX_SCANNED_COLUMNS]))
        if column.compute_fraction(~np.isnan(parse_numbers(column))) > 0.5
    )
    return dict(islice(marks, _MAX_NUMBER_COLUMNS))


def _may_contain_totals(table: Table, filled: np.ndarray, number_columns: np.ndarray) -> bool:
    """Return whether a large table has a row that lacks most texts, or a total near either end."""
    is_text = filled.mean(axis=0) > 0.5
    is_text[number_columns] = False
    if is_text.any() and (filled[:, is_text].mean(axis=1) <= 0.5).any():
        return True
    rows = np.r_[:_PROBE_ROW_COUNT, -_PROBE_ROW_COUNT:0]
    return bool(find_totals(_take_rows(table, rows), filled[rows]).any())


def _take_rows(table: Table, rows: np.ndarray) -> Table:
    return replace(table, cells=table.cells.iloc[rows].reset_index(drop=True), line_numbers=table.line_numbers[rows])


@dataclass(frozen=True)
class _TotalFinder:
    """A `block` is an array of the indices of the rows that a total may aggregate.

    Attributes:
        table: The rows.
        filled: (rows, columns) whether each cell has a value.
        number_columns: The indices of the columns of numbers.
        values: (rows, len(number_columns)) their values, with 0 for a missing one.
    """

    table: Table
    filled: np.ndarray
    number_columns: np.ndarray
    values: np.ndarray

    def find_block_totals(self, rows: np.ndarray) -> list[int]:
        """Return those of `rows` that sum the ones before them, back to the start or to an earlier total."""
        is_detail = np.ones(len(rows), bool)
        starts = [0]  # where the block of a later total may start; a higher level spans several
        totals: dict[int, bool] = {}
        while starts[-1] < len(rows):
            start = starts[-1]
            if (level := self._find_enclosing_level(rows, is_detail, starts)) is not None:
                del starts[level + 1 :]
                position, is_certain = start, False
            elif found := self._find_first_total(rows[start:]):
                offset, score = found
                position, is_certain = start + offset, score > _MIN_SCORE or offset >= _LONG_BLOCK
            else:
                break
            totals[rows[position]], is_detail[position] = is_certain, False
            starts.append(position + 1)
        return self._discard_coincidences(totals)

    def find_grand_totals(self, rows: np.ndarray) -> list[int]:
        """Return those of `rows` that sum all others, wherever they stand."""
        if len(rows) <= _LONG_BLOCK:
            return []
        values = self.values[rows]
        largest = np.abs(values).argmax(axis=0)
        candidates = {index for index in largest if self._match(values[index], values.sum(0) - values[index]).any()}
        return [rows[i] for i in candidates if self._score_row(rows[i], np.delete(rows, i)) >= _MIN_SCORE]

    def find_summary_rows(self, is_total: np.ndarray) -> list[int]:
        """Return the rows with at most one text whose numbers are no exact sums, but other statistics or too large."""
        is_text = self._is_usually_filled.copy()
        is_text[self.number_columns] = False
        blank_counts = (~self.filled[:, is_text]).sum(axis=1)
        text_counts = np.delete(self.filled, self.number_columns, axis=1).sum(axis=1)
        is_candidate = (blank_counts >= min(1, is_text.sum() - 1)) & (text_counts <= 1) & ~is_total
        has_label = np.zeros(len(is_total), bool)
        has_label[self._find_labeled_rows(is_candidate, is_regular=~is_candidate & ~is_total)] = True
        is_sparse, is_detail = is_candidate & (blank_counts > 0), ~is_total & ~has_label
        if is_detail.sum() < 2:
            return []

        scores = np.zeros(len(is_total), int)
        rows = np.flatnonzero(is_sparse & self.values.any(axis=1))
        if 0 < len(rows) <= _MAX_LABEL_COUNT:
            scores[rows] = self._count_statistic_signs(rows, is_detail & ~is_sparse)
        is_statistic = (scores > 0) & (scores + np.minimum(blank_counts, 2) > _MIN_SCORE)
        # Among many sparse rows, such as the further lines of orders, a few match by chance, and so may a copied order.
        is_copy = ((self.values[~is_sparse] == values).all(axis=1).any() for values in self.values[is_statistic])
        is_statistic &= not all(is_copy) and 2 * is_statistic.sum() >= len(rows)
        is_mostly_blank = (blank_counts >= 2) & (self.filled[:, self._is_usually_filled].mean(axis=1) <= 0.5)
        is_large = ((np.abs(self.values) > np.abs(self.values[is_detail]).max(axis=0)) | (self.values == 0)).all(axis=1)
        is_large &= is_sparse | (is_detail.cumsum() >= _LONG_BLOCK)
        return np.flatnonzero(is_statistic | (has_label & (is_mostly_blank | is_large | (scores > 0)))).tolist()

    def _count_statistic_signs(self, rows: np.ndarray, is_detail: np.ndarray) -> np.ndarray:
        """Return 0 for each of `rows`, unless all its numbers are one statistic of an adjacent block or of all details.

        Each number is then a sign, unless most details have it. So are decimals, which seldom match by chance.
        """
        if is_detail.sum() < 3:
            return np.zeros(len(rows), int)
        values, block_of_row = self.values[rows], np.cumsum(~is_detail)
        details = pd.DataFrame(np.where(self.filled[:, self.number_columns], self.values, np.nan)[is_detail])
        is_used = values != 0
        tolerances = np.select([values == values.round(digits) for digits in (0, 1)], [0.5001, 0.0501], 0.0051)
        # A total of a filtered list includes rows that were not exported.
        is_match = ((values > details.abs().sum().to_numpy()) | ~is_used).all(axis=1)
        blocks = details.groupby(block_of_row[is_detail])
        for name in _STATISTICS:
            by_block = blocks.agg(name)
            for statistics in (details.agg(name), *(by_block.reindex(block_of_row[rows] - side) for side in (0, 1))):
                is_match |= ((np.abs(values - statistics.to_numpy()) <= tolerances) | ~is_used).all(axis=1)
        usual = details.median().where(details.eq(details.median()).mean() >= 0.5).to_numpy()
        is_sign = is_used & (values != usual)
        return np.asarray(is_match * (is_sign.sum(axis=1) + (is_sign & (values % 0.5 != 0)).any(axis=1)))

    def _find_labeled_rows(self, is_candidate: np.ndarray, is_regular: np.ndarray) -> list[int]:
        """Return the candidates with a label, unless a regular row has the same text in that column."""
        rows: list[int] = []
        for index in range(min(self.filled.shape[1], _MAX_SCANNED_COLUMNS)):
            cells = self.table.cells.iloc[:, index]
            if index in self.number_columns[1:] or not (mask := is_candidate & self.filled[:, index]).any():
                continue
            texts = cells[mask]
            distinct = [text for text in texts.drop_duplicates().tail(_MAX_LABEL_COUNT) if isinstance(text, str)]
            regular = set(cells[is_regular].drop_duplicates().head(_MAX_LABEL_COUNT)) if distinct else set()
            # In any language, a word that follows the names of several groups is a label: "Acme Suma", "Borg Suma".
            parts = {text: text.rpartition(" ") for text in distinct if text not in regular}
            suffix_counts = Counter(word for name, _, word in parts.values() if name in regular)
            found = [
                text
                for text, (_, _, word) in parts.items()
                if suffix_counts[word] > 1 or _SUM_LABEL.search(text) or _MEAN_LABEL.search(text)
            ]
            rows += texts.index[texts.isin(found)].tolist()
        return rows

    def _find_first_total(self, rows: np.ndarray) -> tuple[int, int] | None:
        """Return the index and the score of the first of `rows` that sums all before it."""
        start, stop = 1, 64
        while start < len(rows):
            values = self.values[rows[:stop]]
            sums, absolute_sums = values.cumsum(axis=0) - values, np.abs(values).cumsum(axis=0) - np.abs(values)
            # Terms of both signs cancel, and then match by chance.
            is_match = self._match(values, sums) & (2 * np.abs(values) >= absolute_sums)
            for index in start + np.flatnonzero(is_match[start:].any(axis=1)):
                if (score := self._score_row(rows[index], rows[:index])) >= _MIN_SCORE:
                    return int(index), score
            if (absolute_sums[-1] >= 2 * self._max_magnitudes).all():
                break
            start, stop = stop, 2 * stop
        return None

    def _find_enclosing_level(self, rows: np.ndarray, is_detail: np.ndarray, starts: list[int]) -> int | None:
        """Return the index of the start of the block that the row after a total sums, if it is a total too."""
        position = starts[-1]
        values = self.values[rows[position]]
        if len(starts) == 1 or not ((values != 0) & (np.abs(values) >= np.abs(self.values[rows[position - 1]]))).any():
            return None
        sums = np.zeros(len(values))
        for level in reversed(range(len(starts) - 1)):
            span = slice(starts[level], starts[level + 1])
            sums += self.values[rows[span][is_detail[span]]].sum(axis=0)
            if self._match(values, sums).any():
                span = slice(starts[level], position)
                if self._score_row(rows[position], rows[span][is_detail[span]]) >= _MIN_SCORE:
                    return level
            if (np.abs(sums) > np.abs(values))[values != 0].all():
                break
        return None

    def _score_row(self, row: int, block: np.ndarray) -> int:
        """Return the number of signs that `row` is the total of `block`, minus the signs that it is an order."""
        values, terms = self.values[row], self.values[block]
        is_sum = self._match(values, terms.sum(axis=0))
        if not is_sum.any():
            return 0
        term_count = np.count_nonzero(terms[:, is_sum], axis=0).max()
        is_aggregate = is_sum | np.isclose(values, terms.mean(axis=0), rtol=0.01) | (values == len(block))
        is_other = np.ones(self.filled.shape[1], bool)
        is_other[self.number_columns[is_aggregate & (values != 0)]] = False
        is_expected = is_other & (self.filled[block].mean(axis=0) > 0.5)
        is_sparse = 2 * (is_expected & ~self.filled[row]).sum() >= max(is_expected.sum(), 1)

        # A total may repeat the keys of its group, and has at most one text of its own: the label.
        indices = np.flatnonzero(is_other & self.filled[row])
        cells, *samples = self._get_cells([row, block[0], block[len(block) // 2], block[-1]], indices)
        keys = {str(first).strip() for first, *others in zip(*samples, strict=True) if others == [first, first]}
        own_cells = [cell for cell in cells if str(cell).strip() not in keys]
        texts = [str(cell) for cell in own_cells if is_word(cell) or str(cell).strip().startswith("*")]
        has_label = any(_SUM_LABEL.search(text) or keys & set(_list_affixes(text)) for text in texts)
        evidence = min(is_sum.sum(), 2) + int(term_count >= _LONG_BLOCK) + int(term_count >= _VERY_LONG_BLOCK)
        shape = int(is_sparse) + int(has_label) + int(is_sparse and not own_cells and term_count > 1)
        is_complete = not shape and (self.filled[row] | ~is_expected).all()
        penalty = len(own_cells) - bool(texts) + int(is_complete and term_count < 2 * _LONG_BLOCK)
        return int(evidence + shape - penalty)

    def _discard_coincidences(self, totals: dict[int, bool]) -> list[int]:
        """Keep an uncertain total only in a chain, or if most rows with the same empty cells are totals."""
        if all(totals.values()):
            return list(totals)
        patterns = pd.factorize(pd.Series(map(bytes, np.packbits(self.filled, axis=1))))[0]
        row_counts, total_counts = np.bincount(patterns), np.bincount(patterns[list(totals)])
        is_confirmed = len(totals) > 2  # Each total starts the next block, so a chain is no coincidence.
        return [
            row
            for row, is_certain in totals.items()
            if is_certain or is_confirmed or 2 * total_counts[patterns[row]] >= row_counts[patterns[row]]
        ]

    def _match(self, values: np.ndarray, sums: np.ndarray) -> np.ndarray:
        return (values != 0) & (np.abs(values - sums) <= self._tolerances * np.abs(values))

    def _get_cells(self, rows: list[int], columns: np.ndarray) -> list[list[object]]:
        return [[self._arrays[column][row] for column in columns] for row in rows]

    @cached_property
    def _arrays(self) -> list[pd.api.extensions.ExtensionArray]:
        return [cells.array for _, cells in self.table.cells.items()]

    @cached_property
    def _tolerances(self) -> np.ndarray:
        """The relative tolerance of each column. Fractions may have been rounded after they were summed."""
        return np.where((self.values % 1 == 0).all(axis=0), 0, _ROUNDING_TOLERANCE)

    @cached_property
    def _max_magnitudes(self) -> np.ndarray:
        return np.abs(self.values).max(axis=0)

    @cached_property
    def _is_usually_filled(self) -> np.ndarray:
        return self.filled.mean(axis=0) > 0.5


def _list_affixes(text: str) -> list[str]:
    """Return `text` without its first word and without its last: "Acme Razem" labels the group "Acme"."""
    return [text.partition(" ")[2].strip(), text.rpartition(" ")[0].strip()] if " " in text.strip() else []
