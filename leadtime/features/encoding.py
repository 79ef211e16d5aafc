"""The mapping from typed columns to the encoded features on which the kernel measures distance."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from leadtime.features.target_encoding import fit_target_encoding
from leadtime.features.terms import (
    MISSING_LEVEL,
    CyclicTerm,
    MissingIndicatorTerm,
    NumericTerm,
    OneHotTerm,
    Term,
    read_numbers,
    to_float_array,
)

MAX_LEVELS_PER_COLUMN = {"skew": 128, "minmax": 1000}  # one-hot features, by scaling
MAX_TOTAL_LEVELS = 3000
# The remaining levels are target-encoded above this fraction of the rows. Below it, that adds more noise than signal.
MIN_RARE_FRACTION = 0.1
DAYS_PER_YEAR = 365.2425
_MAX_CHUNK_ENTRIES, _MAX_CHUNK_ROWS = 4_000_000, 25_000


class Encoding(BaseModel, frozen=True):
    """A list of weighted terms, whose outputs are concatenated."""

    terms: list[Term]

    @property
    def columns(self) -> list[str]:
        """The names of the columns that `transform` reads."""
        names = (name for term in self.terms for name in (term.column, getattr(term, "reference_column", None)))
        return list(dict.fromkeys(name for name in names if name is not None))

    @property
    def term_indices(self) -> np.ndarray:
        """The index in `terms` of each encoded feature."""
        return np.repeat(np.arange(len(self.terms)), [term.size for term in self.terms])

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the weighted encoded features of `frame`, of shape (len(frame), feature count)."""
        transposed = np.empty((sum(term.size for term in self.terms), len(frame)))
        # Many terms share a column, and for a few rows, taking it from the frame costs as much as transforming it.
        columns, start = {name: frame[name] for name in self.columns}, 0
        for term in self.terms:
            np.multiply(term.transform(columns).T, term.weight, out=transposed[start : start + term.size])
            start += term.size
        return transposed.T

    def split_rows(self, row_count: int) -> list[slice]:
        """Return at least one slice, together covering `row_count` rows, each of which encodes to at most 32 MB."""
        chunk_size = int(
            np.clip(_MAX_CHUNK_ENTRIES // max(sum(term.size for term in self.terms), 1), 1, _MAX_CHUNK_ROWS)
        )
        return [slice(start, start + chunk_size) for start in range(0, max(row_count, 1), chunk_size)]

    def select_columns(self, names: Sequence[str]) -> Self:
        """Return a copy with only the terms of the named columns."""
        return type(self)(terms=[term for term in self.terms if term.column in names])

    def apply_weights(self, weights: np.ndarray) -> Self:
        """Return a copy with `weights`, one for each term. Terms with zero weight are removed."""
        pairs = zip(self.terms, weights.tolist(), strict=True)
        return type(self)(terms=[term.model_copy(update={"weight": weight}) for term, weight in pairs if weight])

    def update_from(self, other: Self) -> Self:
        """Return a copy with the same terms and weights, but the levels and ranges of the matching terms of `other`."""
        other_terms = {term.key: term for term in other.terms}
        terms = [other_terms.get(term.key, term).model_copy(update={"weight": term.weight}) for term in self.terms]
        return type(self)(terms=terms)


def fit_encoding(frame: pd.DataFrame, scaling: str, y: np.ndarray, start_column: str | None = None) -> Encoding:
    """Return an encoding with unit-weight terms for every non-constant column.

    Args:
        frame: The numeric, date and categorical columns of n training samples.
        scaling: "skew" standardizes numbers, after a logarithm if they are skewed; "minmax" maps them to [0, 1].
        y: The transformed target, of shape (n,), for target encoding.
        start_column: The date column relative to which "skew" encodes the other dates.
    """
    categorical_count = max(len(frame.select_dtypes("category").columns), 1)
    max_levels = int(np.clip(MAX_TOTAL_LEVELS // categorical_count, 2, MAX_LEVELS_PER_COLUMN[scaling]))
    terms: list[Term] = []
    for name, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            terms += _fit_categorical_terms(column, y, max_levels)
        elif scaling == "minmax":
            terms += _fit_min_max_terms(column)
        else:
            is_relative = column.dtype.kind == "M" and start_column != name and start_column in frame
            terms += _fit_standardized_terms(frame, str(name), start_column if is_relative else None)
    return Encoding(terms=terms)


def count_levels(column: pd.Series) -> pd.Series:
    """Return the count of each level that occurs, `MISSING_LEVEL` included, by descending count and then by name."""
    counts = np.bincount(column.cat.codes.to_numpy(int) + 1, minlength=len(column.cat.categories) + 1)
    by_level = pd.Series(counts, pd.Index([MISSING_LEVEL, *column.cat.categories], dtype=object))
    return by_level[by_level > 0].sort_index().sort_values(ascending=False, kind="stable")


def _fit_categorical_terms(column: pd.Series, y: np.ndarray, max_levels: int) -> Iterator[Term]:
    counts = count_levels(column)
    if len(counts) > 1:
        yield OneHotTerm(column=column.name, levels=list(counts.index[:max_levels]))
    if counts.iloc[max_levels:].sum() > MIN_RARE_FRACTION * len(column):
        yield fit_target_encoding(column, y, counts.index[max_levels:])


def _fit_min_max_terms(column: pd.Series) -> Iterator[Term]:
    values = to_float_array(column.dropna())
    if len(values) and np.ptp(values) > 0:
        yield NumericTerm(column=column.name, fill_value=np.median(values), center=values.min(), scale=np.ptp(values))


def _fit_standardized_terms(frame: pd.DataFrame, name: str, reference_column: str | None) -> Iterator[Term]:
    column = frame[name]
    values = read_numbers(frame, name, reference_column)
    is_missing = np.isnan(values)
    values = values[~is_missing]
    if 0.01 < is_missing.mean() < 0.99:
        yield MissingIndicatorTerm(column=name)
    if not len(values) or np.ptp(values) == 0:
        return
    log_shift = _select_log_shift(values)
    transformed = values if log_shift is None else np.log(values + log_shift)
    # A binary column's standard deviation measures its rarity, not its importance, so it is scaled by its range.
    is_binary = np.isin(values, (values.min(), values.max())).all()
    yield NumericTerm(
        column=name,
        reference_column=reference_column,
        fill_value=np.median(values),
        clip=(values.min(), values.max()),
        log_shift=log_shift,
        center=transformed.mean(),
        scale=np.ptp(transformed) if is_binary else transformed.std(),
    )
    if column.dtype.kind == "M" and reference_column is None:
        span = np.ptp(values)
        is_observed = {1.0: np.ptp(values % 1) > 0, 7.0: span > 14, DAYS_PER_YEAR: span > 1.5 * DAYS_PER_YEAR}
        yield from (CyclicTerm(column=name, period_days=period) for period in is_observed if is_observed[period])


def _select_log_shift(values: np.ndarray) -> float | None:
    """Return the shift to add before a logarithm, or None if the skewness is below 1 or would not decrease."""
    above_minimum = values[values > values.min()] - values.min()
    if _compute_skewness(values) < 1 or np.ptp(above_minimum) == 0:
        return None
    shift = 0.0 if values.min() > 0 else float(np.quantile(above_minimum, 0.1) - values.min())
    return shift if abs(_compute_skewness(np.log(values + shift))) < _compute_skewness(values) else None


def _compute_skewness(values: np.ndarray) -> float:
    return float(np.mean(((values - values.mean()) / values.std()) ** 3))
