"""The record of a backtest, and its scores under censoring.

Among the latest orders only the quick ones have finished, so scoring the finished ones would bias those months.
Instead an order is scored, finished or not, once its p90 has elapsed, which does not depend on its outcome. Its
coverage is then known, and a scored order that is still open lies in the tail, where it cannot move a median.
"""

from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property

import numpy as np
import pandas as pd

from leadtime.config.settings import Settings
from leadtime.dataset.summary import Record
from leadtime.model.outputs import DEFAULT_QUANTILES

CATEGORY_PREFIX = "category: "
MIN_GROUP_ORDERS = 5
# Below this, a month's scored orders are mostly those with short predictions.
MIN_SCORED_FRACTION = 0.5
MAX_LEVELS = 10
_TRUNCATION_QUANTILE = 0.98
_TOLERANCE = 1e-9


class OriginSummary(Record):
    origin: datetime
    new_order_count: int
    finished_count: int | None = None  # in the export
    open_count: int | None = None
    features: tuple[str, ...] = ()
    error: str | None = None


class BacktestRecord(Record):
    table_name: str
    target: str
    unit: str | None
    offset: float  # added to durations before a ratio
    as_of: datetime
    origins: list[OriginSummary]
    references: list[str]  # the columns of the predictions that the model is compared with
    leaks: dict[str, str]  # why each column was left out at every origin
    features_confirmed: bool
    has_open_orders: bool
    settings: Settings


def format_origin(origin: datetime) -> str:
    """Return the date, with the time of day unless `origin` stands for the whole day."""
    return f"{origin:%Y-%m-%d}" if origin.time() in (time(), time(23, 59, 59)) else f"{origin:%Y-%m-%d %H:%M}"


def find_scored_orders(orders: pd.DataFrame, offset: float, has_open_orders: bool) -> pd.Series:
    """Return whether each order's `follow_up` is long enough for an unbiased score.

    A table without open orders may omit them, so there it must cover nearly all durations, and not only the p90.
    """
    limits = orders["p90"] + offset
    if not has_open_orders:
        is_older = orders["start"] <= orders["start"].median()
        limits *= max(1, ((orders["actual"] + offset) / limits)[is_older].quantile(_TRUNCATION_QUANTILE))
    return orders["follow_up"] + offset >= limits


@dataclass(frozen=True, eq=False)
class BacktestScores:
    """Scores of `predictions`. A `typical_error` and a `relative_error` (in percent) are medians."""

    record: BacktestRecord
    predictions: pd.DataFrame

    @cached_property
    def scored(self) -> pd.DataFrame:
        return self.predictions[self.predictions["scored"]]

    @property
    def categories(self) -> list[str]:
        return [name.removeprefix(CATEGORY_PREFIX) for name in self.predictions if name.startswith(CATEGORY_PREFIX)]

    @cached_property
    def coverage(self) -> dict[str, float]:
        """The fraction of the scored orders within each default quantile."""
        return {name: _compute_coverage(self.scored, name) for name in DEFAULT_QUANTILES}

    def compare_models(self) -> pd.DataFrame:
        """Return the errors of `prediction` and each reference, indexed by column.

        `model_log_error` is the model's on the same orders, since some may have no plan.
        """
        rows = {}
        for name in ("prediction", *self.record.references):
            orders = self.scored.dropna(subset=name)
            model_error = self._compute_errors(orders, "prediction")["log_error"]
            rows[name] = {"orders": len(orders), **self._compute_errors(orders, name), "model_log_error": model_error}
        return pd.DataFrame.from_dict(rows, orient="index")

    def score_months(self) -> pd.DataFrame:
        return self._score_groups(self.predictions["start"].dt.to_period("M"), MIN_SCORED_FRACTION)

    def score_origins(self) -> pd.DataFrame:
        return self._score_groups(self.predictions["origin"], MIN_SCORED_FRACTION)

    def score_levels(self, category: str) -> pd.DataFrame:
        """Return the scores of the `MAX_LEVELS` most frequent levels, and of all others together."""
        levels = self.predictions[CATEGORY_PREFIX + category].astype("str").fillna("(blank)")
        names = levels.value_counts().index
        if len(names) > MAX_LEVELS + 1:
            names = names[:MAX_LEVELS].append(pd.Index([f"({len(names) - MAX_LEVELS:,} others)"]))
        return self._score_groups(levels.where(levels.isin(names), names[-1]), 0).loc[names]

    def _score_groups(self, keys: pd.Series, min_scored_fraction: float) -> pd.DataFrame:
        """Return a row for each key. A reference's column holds its relative error. Too few scored orders give NaN."""
        rows = {}
        for key, orders in self.predictions.groupby(keys):
            scored = orders[orders["scored"]]
            counts = {"orders": len(orders), "scored": len(scored), "open": int(scored["actual"].isna().sum())}
            if len(scored) < max(MIN_GROUP_ORDERS, min_scored_fraction * len(orders)):
                scored = scored.head(0)
            rows[key] = {
                **counts,
                **self._compute_errors(scored, "prediction"),
                **{name: 100 * _compute_coverage(scored, name) for name in DEFAULT_QUANTILES},
                **{name: self._compute_errors(scored, name)["relative_error"] for name in self.record.references},
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    def _compute_errors(self, orders: pd.DataFrame, name: str) -> dict[str, float]:
        """An open order counts with the smallest error that its age allows."""
        predicted = orders[name]
        actual = orders["actual"].fillna(np.maximum(orders["follow_up"], predicted))
        log_ratios = self._compute_logarithm(predicted) - self._compute_logarithm(actual)
        return {
            "typical_error": (predicted - actual).abs().median(),
            "relative_error": 100 * np.expm1(log_ratios.abs().median()),
            "log_error": log_ratios.abs().mean(),
            "bias": np.exp(log_ratios.median()),
        }

    def _compute_logarithm(self, durations: pd.Series) -> pd.Series:
        return np.log((durations + self.record.offset).clip(self._min_duration))

    @cached_property
    def _min_duration(self) -> float:
        """Keeps the logarithm of a plan or a baseline of 0 finite where no order took 0."""
        return self.record.offset or self.predictions["prediction"].median() / 100


def _compute_coverage(orders: pd.DataFrame, name: str) -> float:
    return float((orders["actual"] <= orders[name] + _TOLERANCE).mean())
