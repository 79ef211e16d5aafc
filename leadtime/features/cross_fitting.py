"""Encoding of a dataset's own samples, with out-of-fold target encoding for the training samples."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from leadtime.features.encoding import Encoding
from leadtime.features.target_encoding import cross_fit_effects
from leadtime.features.terms import TargetEncodedTerm, get_level_indices


class CrossFittedEncoder:
    """Applies `encoding` to samples of `features`, so that no training sample's features depend on its own target.

    Args:
        encoding: The fitted encoding.
        features: The typed columns of all n samples.
        training_indices: The samples that `encoding` was fitted to.
        y: The transformed target, of shape (n,). Only the training entries are read.
        groups: Group codes of shape (n,), or None. Only the training entries are read.
    """

    def __init__(
        self,
        encoding: Encoding,
        features: pd.DataFrame,
        training_indices: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None,
    ) -> None:
        self.encoding, self._features = encoding, features[encoding.columns]
        self._effects_by_feature = {}
        training_groups = None if groups is None else groups[training_indices]
        for feature_index, term_index in enumerate(encoding.term_indices):
            if isinstance(term := encoding.terms[term_index], TargetEncodedTerm):
                values = term.transform(features)[:, 0]
                column = features[term.column].iloc[training_indices]
                effects = cross_fit_effects(column, y[training_indices], training_groups)
                values[training_indices] = np.where(get_level_indices(column, term.levels) < 0, 0, effects)
                self._effects_by_feature[feature_index] = term.weight * values

    def transform(self, sample_indices: np.ndarray) -> np.ndarray:
        """Return the encoded features of these samples, of shape (len(sample_indices), feature count)."""
        X = self.encoding.transform(self._features.iloc[sample_indices])
        for feature_index, values in self._effects_by_feature.items():
            X[:, feature_index] = values[sample_indices]
        return X

    def predict_in_chunks(self, predict: Callable[[np.ndarray], np.ndarray], sample_indices: np.ndarray) -> np.ndarray:
        """Return `predict(self.transform(sample_indices))`, computed in chunks to bound memory."""
        chunks = self.encoding.split_rows(len(sample_indices))
        return np.concatenate([predict(self.transform(sample_indices[chunk])) for chunk in chunks])
