"""The two column selectors as scikit-learn transformers."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, PositiveInt
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from leadtime.estimators.checks import to_seed, validate_parameters
from leadtime.features.selection import Selection, eliminate_by_forest, select_by_grey_grade


class _SelectorParameters(BaseModel):
    n_features_to_select: PositiveInt | None


class _BaseSelector(SelectorMixin, BaseEstimator):
    def _validate_inputs(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray, int | None]:
        """Return `X` and `y` as float arrays, and `n_features_to_select`."""
        parameters = validate_parameters(self, _SelectorParameters)
        features, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        return features, target.astype(float), parameters.n_features_to_select

    def _store_selection(self, selection: Selection) -> Self:
        indices = np.arange(self.n_features_in_)
        names = list(getattr(self, "feature_names_in_", [f"x{index}" for index in indices]))
        self.support_ = np.isin(indices, selection.kept)
        self.selection_ = selection.summarize(names).model_dump()
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class ForestSelector(_BaseSelector):
    """Backward elimination of features by random-forest importance.

    Args:
        n_features_to_select: None keeps the smallest set within one standard error of the best out-of-bag error.
        random_state: Seeds the forests.

    Attributes:
        support_: The mask of selected features, of shape (n_features,).
        selection_: A dict with the selected names, the importances and every elimination round.
    """

    def __init__(self, n_features_to_select: int | None = None, *, random_state: Any = 0) -> None:
        self.n_features_to_select = n_features_to_select
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to `X` (n_samples, n_features) and `y` (n_samples,). The bootstrap samples whole `groups`.

        Raises:
            InputError: If a parameter is invalid.
        """
        features, target, keep = self._validate_inputs(X, y)
        check_consistent_length(features, groups)
        labels, seed = None if groups is None else np.asarray(groups), to_seed(self.random_state)
        column_indices = np.arange(self.n_features_in_)
        selection = eliminate_by_forest(features, target, column_indices, seed=seed, keep=keep, groups=labels)
        return self._store_selection(selection)


class GreySelector(_BaseSelector):
    """Selection of features by grey relational grade.

    Args:
        n_features_to_select: None keeps the features with a grade above 0.6, and at least one.

    Attributes:
        support_: The mask of selected features, of shape (n_features,).
        selection_: A dict with the selected names and every feature's grade.
    """

    def __init__(self, n_features_to_select: int | None = None) -> None:
        self.n_features_to_select = n_features_to_select

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X` (n_samples, n_features) and `y` (n_samples,).

        Raises:
            InputError: If a parameter is invalid.
        """
        features, target, keep = self._validate_inputs(X, y)
        return self._store_selection(select_by_grey_grade(features, target, np.arange(self.n_features_in_), keep=keep))
