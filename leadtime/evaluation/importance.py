"""Permutation importance: how much the error grows when one column's values are shuffled among the samples."""

from itertools import batched

import numpy as np
import pandas as pd

from leadtime.evaluation.metrics import compute_sample_losses
from leadtime.model.ensemble import Ensemble

# Enough predictions to rank the columns, and few enough that all of them take under a second.
_PREDICTION_BUDGET, _MIN_SAMPLES, _MAX_SAMPLES = 3000, 100, 600
# In a wider table, only the columns that contribute most to the SVR's distances are shuffled.
_MAX_COLUMNS = 100
_MAX_BATCH_CELLS = 4_000_000


def compute_permutation_importance(
    ensemble: Ensemble, features: pd.DataFrame, actual: np.ndarray, metric: str
) -> dict[str, float]:
    """Return each column's relative increase in the mean loss of `metric` on `actual` (n,), in descending order."""
    rng, offset = np.random.default_rng(0), ensemble.combination.target_transform.offset
    count = int(np.clip(_PREDICTION_BUDGET // len(ensemble.columns), _MIN_SAMPLES, _MAX_SAMPLES))
    indices, donors = np.resize(rng.permutation(len(actual)), count), rng.integers(len(actual), size=count)
    features = features[ensemble.columns]

    def compute_losses(frame: pd.DataFrame) -> np.ndarray:
        predicted = ensemble.predict(frame, max_threads=1).compute_quantile(0.5).reshape(-1, count)
        return compute_sample_losses(metric, actual[indices], predicted, offset).sum(axis=1)

    (reference,), increases = compute_losses(features.iloc[indices]), dict[str, float]()
    batch_size = max(_MAX_BATCH_CELLS // (count * features.shape[1]), 1)
    for names in batched(_select_columns(ensemble, features.iloc[indices]), batch_size, strict=False):
        frame = features.iloc[np.tile(indices, len(names))].reset_index(drop=True)
        for number, name in enumerate(names):
            rows = np.concatenate([donors if other == number else indices for other in range(len(names))])
            frame[name] = features[name].array.take(rows)
        increases |= dict(zip(names, ((compute_losses(frame) - reference) / (reference or 1)).tolist(), strict=True))
    return dict(sorted(increases.items(), key=lambda item: -item[1]))


def _select_columns(ensemble: Ensemble, features: pd.DataFrame) -> list[str]:
    if len(ensemble.columns) <= _MAX_COLUMNS:
        return ensemble.columns
    encoding = ensemble.members[0].encoding
    names = np.array([term.column for term in encoding.terms])[encoding.term_indices]
    variances = pd.Series(encoding.transform(features).var(axis=0)).groupby(names, sort=False).sum()
    return list(variances.nlargest(_MAX_COLUMNS).index)
