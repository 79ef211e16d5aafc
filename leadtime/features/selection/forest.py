"""Backward elimination of columns by random-forest importance."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

# These bound the cost of the elimination on large tables.
MAX_ROWS = 5000
TREE_COUNT = 40
MAX_SPLIT_FEATURES = 32
# A round drops one column at or below this column count, and `DROP_FRACTION` of the columns above it.
SINGLE_DROP_THRESHOLD = 16
DROP_FRACTION = 0.3


class RoundSummary(BaseModel, frozen=True, defer_build=True):
    columns: int
    error: float
    standard_error: float
    dropped: list[str]


class ForestSummary(BaseModel, frozen=True, defer_build=True):
    """The stored form of a `ForestSelection`."""

    method: Literal["forest"] = "forest"
    kept: list[str]
    notes: list[str]
    rounds: list[RoundSummary]
    importances: dict[str, float]  # of the first round, in descending order


class EliminationRound(NamedTuple):
    columns: list[int]  # by descending importance
    importances: list[float]
    error: float  # out-of-bag mean squared error
    standard_error: float


@dataclass(frozen=True)
class ForestSelection:
    kept: list[int]  # source column indices, ascending
    rounds: list[EliminationRound]
    notes: list[str]

    def summarize(self, names: Sequence[str]) -> ForestSummary:
        """Return the selection in terms of `names`, which has one entry for each source column."""
        first = self.rounds[0]
        remaining_counts = [len(following.columns) for following in (*self.rounds[1:], self.rounds[-1])]
        rounds = [
            RoundSummary(
                columns=len(round_.columns),
                error=round_.error,
                standard_error=round_.standard_error,
                dropped=[names[column] for column in round_.columns[remaining_count:]],
            )
            for round_, remaining_count in zip(self.rounds, remaining_counts, strict=True)
        ]
        return ForestSummary(
            kept=[names[column] for column in self.kept],
            notes=self.notes,
            rounds=rounds,
            importances={names[column]: value for column, value in zip(first.columns, first.importances, strict=True)},
        )


def eliminate_by_forest(
    X: np.ndarray,
    y: np.ndarray,
    column_indices: np.ndarray,
    *,
    seed: int,
    keep: int | None = None,
    groups: np.ndarray | None = None,
) -> ForestSelection:
    """Drop the least important source columns, round by round.

    Args:
        X: Encoded features, of shape (n, p).
        y: The target, of shape (n,).
        column_indices: The zero-based source column of each encoded feature, of shape (p,).
        seed: Seeds the row sample and the forests.
        keep: The number of columns to keep. None keeps the smallest set whose out-of-bag error is within one
            standard error of the lowest.
        groups: Labels of shape (n,). The bootstrap samples whole groups.
    """
    notes = []
    sample_indices = np.arange(len(y))
    if len(y) > MAX_ROWS:
        sample_indices = np.sort(np.random.default_rng(seed).choice(len(y), MAX_ROWS, replace=False))
        notes.append(f"The forests were grown on a sample of {MAX_ROWS:,} of the {len(y):,} training rows.")
    X, y, group_codes = X[sample_indices], y[sample_indices], _get_bootstrap_groups(groups, sample_indices)
    rounds = [_evaluate_columns(X, y, column_indices, np.unique(column_indices).tolist(), group_codes, seed)]
    while len(columns := rounds[-1].columns) > (keep or 1):
        remaining_count = max(_count_remaining_columns(len(columns)), keep or 1)
        rounds.append(_evaluate_columns(X, y, column_indices, columns[:remaining_count], group_codes, seed))
    selected = rounds[-1] if keep else _apply_one_standard_error_rule(rounds)
    return ForestSelection(sorted(selected.columns), rounds, notes)


def _get_bootstrap_groups(groups: np.ndarray | None, sample_indices: np.ndarray) -> np.ndarray:
    if groups is not None:
        labels, codes = np.unique(np.asarray(groups)[sample_indices], return_inverse=True)
        if len(labels) > 1:  # a single group could never be out of bag
            return codes
    return np.arange(len(sample_indices))


def _count_remaining_columns(column_count: int) -> int:
    if column_count <= SINGLE_DROP_THRESHOLD:
        return column_count - 1
    return max(int(column_count * (1 - DROP_FRACTION)), SINGLE_DROP_THRESHOLD)


def _apply_one_standard_error_rule(rounds: list[EliminationRound]) -> EliminationRound:
    best = min(rounds, key=lambda round_: round_.error)
    return next(round_ for round_ in reversed(rounds) if round_.error <= best.error + best.standard_error)


def _evaluate_columns(
    X: np.ndarray, y: np.ndarray, column_indices: np.ndarray, columns: list[int], group_codes: np.ndarray, seed: int
) -> EliminationRound:
    feature_mask = np.isin(column_indices, columns)
    predictions, importances = _fit_forest(np.asfortranarray(X[:, feature_mask], np.float32), y, group_codes, seed)
    column_importances = np.bincount(column_indices[feature_mask], weights=importances)
    ranking = sorted(columns, key=lambda column: (-column_importances[column], column))
    has_prediction = np.isfinite(predictions)
    squared_errors = (predictions - y)[has_prediction] ** 2
    # Errors within a group are correlated, so the standard error is clustered by group.
    deviations = np.bincount(group_codes[has_prediction], weights=squared_errors - squared_errors.mean())
    standard_error = float(np.linalg.norm(deviations) / len(squared_errors))
    return EliminationRound(ranking, column_importances[ranking].tolist(), float(squared_errors.mean()), standard_error)


def _fit_forest(X: np.ndarray, y: np.ndarray, group_codes: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return out-of-bag predictions (n,) and importances (p,). scikit-learn's forest cannot bootstrap whole groups."""
    from sklearn.tree import DecisionTreeRegressor

    rng = np.random.default_rng(seed)  # the same bootstrap samples in every round, so that only the columns differ
    group_count = group_codes.max() + 1
    oob_sums, oob_counts, importances = np.zeros(len(y)), np.zeros(len(y)), np.zeros(X.shape[1])
    for _ in range(TREE_COUNT):
        draw_counts = np.bincount(rng.integers(group_count, size=group_count), minlength=group_count)[group_codes]
        tree = DecisionTreeRegressor(
            max_features=min(ceil(X.shape[1] / 2), MAX_SPLIT_FEATURES),
            min_samples_leaf=min(ceil(len(y) / 100), 5),
            random_state=int(rng.integers(2**32)),
        ).fit(X, y, sample_weight=draw_counts)
        oob_sums += tree.predict(X) * (draw_counts == 0)
        oob_counts += draw_counts == 0
        importances += tree.feature_importances_ / TREE_COUNT
    return oob_sums / np.where(oob_counts > 0, oob_counts, np.nan), importances
