"""Splits a prediction into that of a typical order, times one factor for each column.

A column's effect is the mean of two log ratios: from changing it alone in the typical order, and from changing it last,
after all others. That depends on no order of the columns, and is the Shapley value if at most two columns interact at a
time. What higher interactions leave over is shared in proportion to the difference between the two ratios.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from leadtime.dataset.schema import Schema
from leadtime.features.terms import MISSING_LEVEL, to_float_array
from leadtime.model.domain import TrainingDomain
from leadtime.model.ensemble import Ensemble

OTHER_COLUMNS, TIME_ELAPSED, ROUNDING = "other columns", "time elapsed", "rounding to zero"
# Each factor costs two predictions. A model with more columns combines each order's least important ones.
MAX_FACTOR_COUNT = 7
_CHUNK_ROW_COUNT = 1_000
# No factor leads from a duration of 0 to another, so durations are raised to this fraction of the model's offset.
_MIN_OFFSET_FRACTION = 0.1
# Where a numeric column is probed, as fractions of the way from its median to its minimum (negative) or maximum.
_PROBE_STEPS = np.array([*-(0.4 ** np.arange(7)), 0, *0.4 ** np.arange(7)[::-1]])
_PROBE_DAYS = 1_000
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Effects:
    """For each of n orders, m factors whose product with `typical` is the order's prediction.

    Attributes:
        typical: The prediction for the typical order.
        names: (n, m) columns by descending effect, then any `OTHER_COLUMNS`, then `TIME_ELAPSED` or `ROUNDING`.
        factors: (n, m) the factor of each name.
    """

    typical: float
    names: np.ndarray
    factors: np.ndarray

    def format_products(self) -> list[str]:
        """Return a text such as "typical 20 × 1.85 (Material) × 0.902 (Quantity)" for each order."""
        return [
            f"typical {self.typical:.5g}"
            + "".join(f" × {factor:.4g} ({name})" for name, factor in zip(*row, strict=True) if abs(factor - 1) >= 5e-4)
            for row in zip(self.names.tolist(), self.factors.tolist(), strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Explainer:
    """Computes `Effects`. An order's factors do not depend on the other orders of its batch.

    Internally an order is a vector of k floats: numbers, category codes, and dates in days. A date other than the start
    counts from the start, so that it moves along when the start changes.
    """

    schema: Schema
    domain: TrainingDomain
    ensemble: Ensemble

    @cached_property
    def typical_order(self) -> pd.DataFrame:
        """One row of typed features: the medians, and the most frequent levels."""
        return self._decode(self._typical_vector[None], self._levels)

    def compute_effects(self, features: pd.DataFrame, predictions: np.ndarray, is_running: np.ndarray) -> Effects:
        """Explain the `predictions` (n,) for the typed `features`. Those in `is_running` depend on an age too."""
        levels = {name: known.union(features[name].cat.categories, sort=False) for name, known in self._levels.items()}
        vectors = self._encode(features, levels)
        chunks = np.split(vectors, range(_CHUNK_ROW_COUNT, len(vectors), _CHUNK_ROW_COUNT))
        names, shares, totals = map(
            np.concatenate, zip(*(self._split_log_ratios(chunk, levels) for chunk in chunks), strict=True)
        )
        # The shares add up to the log ratio of duration + offset. They are scaled to that of the durations themselves.
        offset, floor = self.ensemble.combination.target_transform.offset, self._min_duration
        typical = self._typical_prediction
        initial = np.where(is_running, (typical + offset) * np.exp(totals) - offset, predictions).clip(floor)
        scales = np.full(len(totals), 1 + offset / typical)
        np.divide(np.log(initial / typical), totals, out=scales, where=np.abs(totals) > 1e-4)
        factors = np.exp(shares * scales[:, None])
        remainders = predictions / (typical * factors.prod(axis=1))
        names = np.column_stack([names, np.where(is_running, TIME_ELAPSED, ROUNDING)])
        return Effects(typical, names, np.column_stack([factors, remainders]))

    def _split_log_ratios(
        self, vectors: np.ndarray, levels: Mapping[str, pd.Index]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the names (n, g) of the groups of columns, their shares (n, g), and the sums (n,) of the shares."""
        differs = (vectors != self._typical_vector) & ~(np.isnan(vectors) & np.isnan(self._typical_vector))
        names, masks = self._group_columns(vectors, differs)
        all_columns = np.ones_like(masks[:, :1])
        ratios = self._compute_log_ratios(vectors, np.concatenate([masks, ~masks, all_columns], axis=1), levels)
        first, without, totals = np.split(ratios, [masks.shape[1], -1], axis=1)
        last, has_effect = totals - without, (masks & differs[:, None]).any(axis=2)
        shares, weights = (first + last) / 2 * has_effect, (np.abs(first - last) + 1e-9) * has_effect
        weights /= weights.sum(axis=1, keepdims=True).clip(1e-9)
        shares += (totals - shares.sum(axis=1, keepdims=True)) * weights
        sort_keys = -np.abs(shares).round(9)
        if masks.shape[1] < vectors.shape[1]:
            sort_keys[:, -1] = np.inf
        indices = np.argsort(sort_keys, axis=1, kind="stable")
        return np.take_along_axis(names, indices, 1), np.take_along_axis(shares, indices, 1), totals[:, 0]

    def _group_columns(self, vectors: np.ndarray, differs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the names (n, g) of the groups of columns that get a factor each, and their masks (n, g, k)."""
        columns, (row_count, column_count) = np.array(self.ensemble.columns, object), vectors.shape
        if column_count <= MAX_FACTOR_COUNT:
            return np.tile(columns, (row_count, 1)), np.tile(np.eye(column_count, dtype=bool), (row_count, 1, 1))
        importances = np.where(differs, self._estimate_importances(vectors), -1)
        indices = np.argsort(-importances.round(9), axis=1, kind="stable")[:, : MAX_FACTOR_COUNT - 1]
        masks = indices[:, :, None] == np.arange(column_count)
        names = np.column_stack([columns[indices], np.full(row_count, OTHER_COLUMNS)])
        return names, np.concatenate([masks, ~masks.any(axis=1, keepdims=True)], axis=1)

    def _estimate_importances(self, vectors: np.ndarray) -> np.ndarray:
        """Return the absolute effect (n, k) of each value on the typical order, interpolated between the probes."""
        probes, ratios = self._probe_ratios
        importances = np.empty_like(vectors)
        for index, name in enumerate(self.ensemble.columns):
            values, known = vectors[:, index], np.abs(ratios[:-1, index])
            rare_effect = known.mean() if name in self._levels else None
            estimates = np.interp(values, probes[:-1, index], known, right=rare_effect)
            importances[:, index] = np.where(np.isnan(estimates) | np.isnan(values), abs(ratios[-1, index]), estimates)
        return importances

    @cached_property
    def _probe_ratios(self) -> tuple[np.ndarray, np.ndarray]:
        """Ascending values (p, k) of each column followed by NaN, and the log ratio (p, k) that each alone causes."""
        probes = np.full((len(_PROBE_STEPS) + 1, len(self.ensemble.columns)), np.nan)
        for index, (name, typical) in enumerate(zip(self.ensemble.columns, self._typical_vector, strict=True)):
            if name in self._levels:
                probes[:-1, index] = np.arange(len(_PROBE_STEPS)).clip(max=len(self._levels[name]) - 1)
                continue
            center = np.nan_to_num(typical)
            low, high = self.domain.ranges.get(name, (center - _PROBE_DAYS, center + _PROBE_DAYS))
            center = np.clip(center, low, high)
            probes[:-1, index] = center + _PROBE_STEPS * np.where(_PROBE_STEPS < 0, center - low, high - center)
        masks = np.eye(probes.shape[1], dtype=bool)[None]
        return probes, self._compute_log_ratios(probes, masks, self._levels)

    def _compute_log_ratios(self, vectors: np.ndarray, masks: np.ndarray, levels: Mapping[str, pd.Index]) -> np.ndarray:
        """Return the log ratios (n, g) to the typical order, if that takes the values of `vectors` at `masks`."""
        mixed = np.where(masks, vectors[:, None], self._typical_vector)
        durations = self._predict_medians(self._decode(mixed.reshape(-1, vectors.shape[1]), levels))
        offset = self.ensemble.combination.target_transform.offset
        return np.log((durations + offset) / (self._typical_prediction + offset)).reshape(len(vectors), -1)

    def _predict_medians(self, features: pd.DataFrame) -> np.ndarray:
        # Several threads would set a process-wide limit, which concurrent callers could leave in place.
        return self.ensemble.predict(features, max_threads=1).compute_quantile(0.5).clip(self._min_duration)

    def _encode(self, features: pd.DataFrame, levels: Mapping[str, pd.Index]) -> np.ndarray:
        columns = {}
        for name in self.ensemble.columns:
            if name in levels:
                codes = features[name].cat.set_categories(levels[name]).cat.codes.to_numpy()
                columns[name] = np.where(codes < 0, np.nan, codes)
            else:
                columns[name] = to_float_array(features[name])
        return np.column_stack(list(self._shift_dates(columns, -1).values()))

    def _decode(self, vectors: np.ndarray, levels: Mapping[str, pd.Index]) -> pd.DataFrame:
        columns = self._shift_dates(dict(zip(self.ensemble.columns, vectors.T, strict=True)), 1)
        for name, values in columns.items():
            if name in levels:
                columns[name] = pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), levels[name])
            elif self.schema.formats[name].kind == "date":
                columns[name] = (values * _SECONDS_PER_DAY).round().astype("datetime64[s]")
        return pd.DataFrame(columns, copy=False)

    def _shift_dates(self, columns: dict[str, np.ndarray], sign: int) -> dict[str, np.ndarray]:
        """Return `columns` with `sign` times the start added to the other dates."""
        start = self.schema.start
        if start is None or start not in self.domain.medians:
            return columns
        shift = sign * np.nan_to_num(columns[start], nan=self.domain.medians[start])
        is_shifted = {name: name != start and self.schema.formats[name].kind == "date" for name in columns}
        return {name: values + shift if is_shifted[name] else values for name, values in columns.items()}

    @cached_property
    def _levels(self) -> dict[str, pd.Index]:
        """Each categorical column's levels by descending count. A missing value has the code NaN instead."""
        known = {name: self.domain.levels[name] for name in self.ensemble.columns if name in self.domain.levels}
        return {name: pd.Index([level for level in known[name] if level != MISSING_LEVEL], str) for name in known}

    @cached_property
    def _typical_vector(self) -> np.ndarray:
        codes = {name: np.nan if self.domain.levels[name][0] == MISSING_LEVEL else 0 for name in self._levels}
        values = self.domain.medians | codes
        columns = {name: np.array([values.get(name, np.nan)], float) for name in self.ensemble.columns}
        return np.concatenate(list(self._shift_dates(columns, -1).values()))

    @cached_property
    def _typical_prediction(self) -> float:
        return float(self._predict_medians(self.typical_order)[0])

    @property
    def _min_duration(self) -> float:
        return max(self.ensemble.combination.target_transform.offset * _MIN_OFFSET_FRACTION, 1e-9)
