"""The linear member, and the trend that continues a rising column beyond the dense part of its range."""

import numpy as np
import pandas as pd

from leadtime.features.encoding import Encoding, fit_encoding
from leadtime.features.target_transform import TargetTransform
from leadtime.features.terms import NumericTerm, TargetEncodedTerm, Term
from leadtime.model.ensemble import Member
from leadtime.model.linear import LinearRegressor

# Above a column's edge lie this many samples, or this fraction if that is fewer.
_EDGE_COUNT, _MAX_EDGE_FRACTION = 15, 0.05
_MIN_Z_SCORE = 3
_MIN_DISTINCT_VALUES = 10
_MAX_EXTRAPOLATION = 100  # as a multiple of the column's maximum


def fit_lasso(
    frame: pd.DataFrame,
    tree_encoding: Encoding,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    start_column: str | None,
) -> tuple[Member, np.ndarray]:
    """Fit `y` (n,) to the standardized numbers of `frame` and each category's mean, from a `TreeEncoder`'s results.

    Returns:
        The member, and its residuals (n,).
    """
    from sklearn.linear_model import LassoCV

    numbers = fit_encoding(frame.select_dtypes(exclude="category"), "skew", y, start_column).terms
    terms: list[Term] = [
        term
        for term in numbers
        if isinstance(term, NumericTerm) and (term.reference_column or frame[term.column].dtype.kind != "M")
    ]
    means = np.flatnonzero([isinstance(term, TargetEncodedTerm) for term in tree_encoding.terms])[1::3]
    design = np.column_stack([Encoding(terms=terms).transform(frame), X[:, means]])
    terms += [tree_encoding.terms[index] for index in means]
    coefficients, intercept = np.zeros(len(terms)), float(np.average(y, weights=weights))
    if terms and len(y) >= 6:
        scales = design.std(axis=0) + 1e-9
        lasso = LassoCV(alphas=12, eps=0.01, cv=3, tol=1e-3, max_iter=200, random_state=0)
        lasso.fit(design / scales, y, weights)
        coefficients, intercept = lasso.coef_ / scales, float(lasso.intercept_)
    kept = np.flatnonzero(coefficients)
    member = Member(Encoding(terms=[terms[index] for index in kept]), LinearRegressor(coefficients[kept], intercept))
    return member, y - design @ coefficients - intercept


def fit_trend(
    frame: pd.DataFrame, lasso: Member, residuals: np.ndarray, transform: TargetTransform
) -> tuple[Member, dict[str, float]]:
    """Find the columns with which the duration rises.

    Other members see such a column clipped at its edge, so their predictions cannot fall where samples are sparse.
    Above the edge the duration follows a power law, if the rise holds in the column's top third alone. All the
    exponents add up to at most 1.

    Returns:
        A member that is zero up to the edges, and each rising column's edge.
    """
    assert isinstance(lasso.regressor, LinearRegressor)
    terms, slopes, edges = list[Term](), [], {}
    for term, coefficient in zip(lasso.encoding.terms, lasso.regressor.coefficients, strict=True):
        if not isinstance(term, NumericTerm) or term.reference_column or coefficient <= 0:
            continue
        values, partial_residuals = frame[term.column].to_numpy(), residuals + coefficient * term.transform(frame)[:, 0]
        if _fit_slope(term.transform(frame)[:, 0], partial_residuals) == 0:
            continue
        edges[term.column] = edge = float(
            np.nanquantile(values, 1 - min(_EDGE_COUNT / len(values), _MAX_EDGE_FRACTION))
        )
        is_top = (values >= np.nanquantile(values, 2 / 3)) & (values > 0)
        if (
            transform.logarithmic
            and edge > 0
            and (slope := _fit_slope(np.log(values[is_top]), partial_residuals[is_top]))
        ):
            bounds = (edge, _MAX_EXTRAPOLATION * np.nanmax(values))
            terms.append(
                NumericTerm(column=term.column, fill_value=edge, clip=bounds, log_shift=0, center=np.log(edge))
            )
            slopes.append(slope)
    return Member(
        Encoding(terms=terms), LinearRegressor(np.array(slopes) / max(sum(slopes) * transform.scale, 1), 0.0)
    ), edges


def _fit_slope(x: np.ndarray, y: np.ndarray) -> float:
    """Return the least-squares slope if it is significantly positive, otherwise 0."""
    if len(np.unique(x)) < _MIN_DISTINCT_VALUES:
        return 0.0
    x, y = x - x.mean(), y - y.mean()
    slope = float(x @ y / (x @ x))
    return slope if slope > _MIN_Z_SCORE * (y - slope * x).std() / np.sqrt(x @ x) else 0.0
