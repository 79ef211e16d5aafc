"""Selection of columns by grey relational analysis (sewing paper, equations 7 and 8)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel

DISTINGUISHING_COEFFICIENT = 0.5  # the paper's ρ
GRADE_THRESHOLD = 0.6
# The paper does not name the band from 0.5 to 0.6.
BAND_LOWER_BOUNDS = {"high": 0.8, "relatively high": GRADE_THRESHOLD, "moderate": 0.5}
STRONG_CORRELATION = 0.5


class ColumnGrade(BaseModel, frozen=True, defer_build=True):
    column: str
    grade: float
    band: str
    correlation: float
    kept: bool


class GreySummary(BaseModel, frozen=True, defer_build=True):
    """The stored form of a `GreySelection`."""

    method: Literal["grey"] = "grey"
    kept: list[str]
    notes: list[str]
    grades: list[ColumnGrade]


@dataclass(frozen=True)
class GreySelection:
    kept: list[int]  # source column indices, ascending
    grades: list[float]
    correlations: list[float]

    def summarize(self, names: Sequence[str]) -> GreySummary:
        """Return the selection in terms of `names`, which has one entry for each source column."""
        grades = [
            ColumnGrade(column=name, grade=grade, band=_get_band(grade), correlation=r, kept=column in self.kept)
            for column, (name, grade, r) in enumerate(zip(names, self.grades, self.correlations, strict=True))
        ]
        return GreySummary(kept=[names[column] for column in self.kept], notes=self._build_notes(names), grades=grades)

    def _build_notes(self, names: Sequence[str]) -> list[str]:
        notes = [
            f"{names[column]!r} was dropped, yet it correlates {correlation:.2f} with the target."
            + (" Grey grades are blind to inverse relations." if correlation < 0 else "")
            for column, correlation in enumerate(self.correlations)
            if column not in self.kept and abs(correlation) >= STRONG_CORRELATION
        ]
        if max(self.grades) <= GRADE_THRESHOLD:
            notes.append(f"No column's grade is above {GRADE_THRESHOLD}, so the highest graded had to do.")
        return notes


def select_by_grey_grade(
    X: np.ndarray, y: np.ndarray, column_indices: np.ndarray, *, keep: int | None = None
) -> GreySelection:
    """Select source columns by grade. A column has the highest grade and strongest correlation of its features.

    Args:
        X: Encoded features, of shape (n, p).
        y: The target, of shape (n,).
        column_indices: The zero-based source column of each encoded feature, of shape (p,).
        keep: The number of columns to keep. None keeps those above `GRADE_THRESHOLD`, and at least one.
    """
    # A constant feature keeps grade 0: the formula would grade it highly against any skewed target.
    varying = np.flatnonzero(np.ptp(X, axis=0) > 0)
    grades, correlations = np.zeros(column_indices.max() + 1), np.zeros(column_indices.max() + 1)
    features, target = [X[:, index] for index in varying], _scale_min_max(y)
    feature_grades = _compute_grades(features, target)
    for column, feature, grade in zip(column_indices[varying], features, feature_grades, strict=True):
        grades[column] = max(grades[column], grade)
        correlation = np.corrcoef(_scale_min_max(feature), target)[0, 1] if target.any() else 0.0
        correlations[column] = max(correlations[column], correlation, key=abs)
    kept_count = keep or max(int((grades > GRADE_THRESHOLD).sum()), 1)
    kept = sorted(np.argsort(-grades, kind="stable")[:kept_count].tolist())
    return GreySelection(kept, grades.tolist(), correlations.tolist())


def _compute_grades(features: list[np.ndarray], target: np.ndarray) -> list[float]:
    """Process one feature at a time, so that a large matrix is never copied."""

    def compute_deltas(feature: np.ndarray) -> np.ndarray:
        return np.abs(target - _scale_min_max(feature))

    min_delta = min((compute_deltas(feature).min() for feature in features), default=0)
    offset = DISTINGUISHING_COEFFICIENT * max((compute_deltas(feature).max() for feature in features), default=0)
    return [
        float(np.mean((min_delta + offset) / (compute_deltas(feature) + offset))) if offset else 1.0
        for feature in features
    ]


def _scale_min_max(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float64)
    return (values - values.min()) / (np.ptp(values) or 1)


def _get_band(grade: float) -> str:
    return next((band for band, lower_bound in BAND_LOWER_BOUNDS.items() if grade > lower_bound), "weak")
