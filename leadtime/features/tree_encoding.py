"""The encoding for trees with random thresholds: numbers become ranks, and each category three statistics."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from leadtime.features.encoding import Encoding
from leadtime.features.terms import MISSING_LEVEL, MissingIndicatorTerm, RankTerm, TargetEncodedTerm, Term, read_numbers

KNOT_COUNT = 65
PRIOR_WEIGHT = 3  # in samples; shrinks a level's mean towards the overall mean
PART_COUNT = 5
# A level with at least this many samples is not cross-fitted: one sample hardly moves its mean.
MIN_STABLE_COUNT = 15
_TAIL_LEVEL = 0.7


class TreeEncoder:
    """Fits encodings of `frame` to a target.

    Args:
        frame: The typed columns of n training samples.
        weights: (n,) with mean 1.
        units: (n,) codes from 0. No sample is encoded with the targets of its own unit.
        start_column: The date relative to which other dates are encoded.
    """

    def __init__(self, frame: pd.DataFrame, weights: np.ndarray, units: np.ndarray, start_column: str | None) -> None:
        self._categories, self._weights, self._units = frame.select_dtypes("category"), weights, units
        names = (name for name in frame if name not in self._categories)
        self._numeric_terms = [term for name in names for term in _fit_numeric_terms(frame, name, start_column)]
        self._numeric_values = [term.transform(frame).astype(np.float32) for term in self._numeric_terms]

    def fit_transform(self, y: np.ndarray, seed: int) -> tuple[Encoding, np.ndarray]:
        """Return the encoding, and the cross-fitted float32 training matrix (n, terms). Only that depends on `seed`.

        Each category has three terms: its level's log count, mean of `y` (n,), and mean of the upper tail of `y`.
        """
        terms, values, weights = list(self._numeric_terms), list(self._numeric_values), self._weights
        parts = np.random.default_rng(seed).permutation(self._units.max() + 1)[self._units] % PART_COUNT
        targets = (y, np.maximum(y - np.quantile(y, _TAIL_LEVEL), 0))
        deviations = [weights * (target - np.average(target, weights=weights)) for target in targets]
        for _, column in self._categories.items():
            codes = get_codes(column)
            counts, level_weights, cells = np.bincount(codes), np.bincount(codes, weights), codes * PART_COUNT + parts
            terms.append(create_level_term(column, np.log1p(counts)))
            values.append(np.log1p(counts)[codes])
            other_weights = level_weights[codes] - np.bincount(cells, weights)[cells]
            for deviation in deviations:
                sums = np.bincount(codes, deviation)
                means = sums / (level_weights + PRIOR_WEIGHT)
                other_means = (sums[codes] - np.bincount(cells, deviation)[cells]) / (other_weights + PRIOR_WEIGHT)
                terms.append(create_level_term(column, means))
                values.append(np.where(counts[codes] >= MIN_STABLE_COUNT, means[codes], other_means))
        return Encoding(terms=terms), np.column_stack([np.empty((len(y), 0)), *values]).astype(np.float32)


def get_codes(column: pd.Series) -> np.ndarray:
    """Return each value's category code plus one, so that a missing value is 0."""
    return column.cat.codes.to_numpy(int) + 1


def create_level_term(column: pd.Series, effects: np.ndarray) -> TargetEncodedTerm:
    """Return the term that maps each level to its entry of `effects`, which is indexed as `get_codes` is."""
    levels, codes = np.array([MISSING_LEVEL, *column.cat.categories], object), np.flatnonzero(effects)
    return TargetEncodedTerm(column=column.name, levels=levels[codes].tolist(), effects=effects[codes].tolist())


def _fit_numeric_terms(frame: pd.DataFrame, name: str, start_column: str | None) -> Iterator[Term]:
    is_date = frame[name].dtype.kind == "M"
    reference = start_column if is_date and name != start_column else None
    if 0.01 < frame[name].isna().mean() < 0.99:
        yield MissingIndicatorTerm(column=name)
    for period in (None, 7.0, 1.0) if is_date and reference is None else (None,):
        values = read_numbers(frame, name, reference, period)
        values = values[~np.isnan(values)]
        if len(values) and np.ptp(values) > 0:
            knots = np.unique(np.quantile(values, np.linspace(0, 1, KNOT_COUNT), method="nearest")).tolist()
            yield RankTerm(
                column=name, reference_column=reference, period_days=period, fill_value=np.median(values), knots=knots
            )
