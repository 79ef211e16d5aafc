"""What every member of one fold learns from, computed once."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from leadtime.dataset.dataset import Dataset
from leadtime.dataset.snapshot import take_snapshot
from leadtime.dataset.survival import impute_censored
from leadtime.features.encoding import Encoding
from leadtime.features.target_transform import TargetTransform
from leadtime.features.terms import NumericTerm, RankTerm
from leadtime.features.tree_encoding import TreeEncoder
from leadtime.model.ensemble import Member
from leadtime.tuning.ensemble.folds import Fold
from leadtime.tuning.ensemble.linear import fit_lasso, fit_trend
from leadtime.tuning.ensemble.slowdowns import find_slowdowns

HALF_LIFE = 1.0  # of a sample's weight, as a fraction of the samples
# The tree and linear members learn from this many samples: the latest, or a random subset.
MAX_SAMPLES, MAX_ENTRIES = 20_000, 10_000_000


@dataclass(frozen=True)
class TrainingSet:
    """The n samples of a fold's snapshot. Columns are clipped where `trend` takes over, and targets exclude it.

    Attributes:
        dataset: The n samples, without provenance. An open order's target is its expected duration.
        weights: (n,) with mean 1.
        subset: (m,) the indices of the samples for the tree and linear members.
        y: (m,) their transformed targets; lower bounds where not `observed`.
        imputed_y: (m,) `y`, with conditional means in place of the lower bounds.
        is_forward: Whether later samples are to be predicted, so that the latest ones matter most.
        is_truncated: Whether the export omits open orders. The start date then misleads: recent orders look quick.
        trend: The additive term for values beyond the dense part of a column's range.
    """

    dataset: Dataset
    weights: np.ndarray
    subset: np.ndarray
    y: np.ndarray
    observed: np.ndarray
    imputed_y: np.ndarray
    is_forward: bool
    is_truncated: bool
    trend: Member

    @property
    def frame(self) -> pd.DataFrame:
        return self.dataset.features.iloc[self.subset]

    def create_encoder(self) -> TreeEncoder:
        return _create_encoder(self.dataset, self.subset, self.weights)

    def fit_linear_member(self, seed: int) -> Member:
        encoding, X = self.create_encoder().fit_transform(self.imputed_y, seed)
        return fit_lasso(self.frame, encoding, X, self.imputed_y, self.weights[self.subset], self.dataset.start_column)[
            0
        ]


def get_subset_size(sample_count: int, column_count: int) -> int:
    return min(sample_count, MAX_SAMPLES, max(MAX_ENTRIES // column_count, 2000))


def build_training_set(
    dataset: Dataset, columns: list[str], fold: Fold, transform: TargetTransform, is_forward: bool, seed: int
) -> TrainingSet:
    snapshot = take_snapshot(dataset, fold.fit, fold.cutoff)
    # Other dates are counted from the start, so that is always kept.
    features = dataset.features.loc[:, dataset.features.columns.isin([*columns, dataset.start_column])]
    count, dataset = len(snapshot), replace(dataset, features=features).take(snapshot.samples)
    size = get_subset_size(count, len(columns))
    subset = (
        np.arange(count - size, count) if is_forward else np.sort(np.random.default_rng(seed).permutation(count)[:size])
    )
    weights = snapshot.compute_weights(0.5 ** (np.linspace(is_forward, 0, count) / HALF_LIFE))
    y, observed = transform.transform(snapshot.durations), snapshot.observed
    imputed_y, encoder = impute_censored(y, observed), _create_encoder(dataset, subset, weights)
    if not observed[subset].all():
        imputed_y[subset] = _impute_conditionally(encoder, y[subset], observed[subset], dataset.start_column, seed)

    frame = dataset.features.iloc[subset]
    encoding, X = encoder.fit_transform(imputed_y[subset], seed)
    lasso, residuals = fit_lasso(frame, encoding, X, imputed_y[subset], weights[subset], dataset.start_column)
    trend, edges = fit_trend(frame, lasso, residuals, transform)
    trend_values = trend.predict(dataset.features)
    offsets = -trend_values
    if is_forward:
        # Without its open orders, an export shows recent durations fairly only where even a slow one had time to end.
        is_fair = (snapshot.truncation is None) | (
            transform.transform(snapshot.ages[subset]) > (imputed_y[subset] - residuals) + 2 * residuals.std()
        )
        fair = subset[is_fair]
        lower_bounds = (residuals + (y - imputed_y)[subset])[is_fair]
        offsets[fair] += find_slowdowns(frame.select_dtypes("category")[is_fair], lower_bounds, observed[fair])
    y, imputed_y = y + offsets, imputed_y + offsets
    features = dataset.features.assign(
        **{name: dataset.features[name].clip(upper=edge) for name, edge in edges.items()}
    )
    is_truncated = snapshot.truncation is not None
    return TrainingSet(
        dataset=replace(dataset, features=features, target=transform.inverse_transform(imputed_y), provenance=None),
        weights=weights,
        subset=subset,
        y=y[subset],
        observed=observed[subset],
        imputed_y=imputed_y[subset],
        is_forward=is_forward,
        is_truncated=is_truncated,
        trend=trend,
    )


def find_start_terms(encoding: Encoding, start_column: str | None) -> np.ndarray:
    """Return a mask of the terms that encode the start date itself, unless they are the only terms."""
    mask = np.array(
        [
            isinstance(term, NumericTerm | RankTerm)
            and term.column == start_column
            and not getattr(term, "period_days", None)
            for term in encoding.terms
        ],
        bool,
    )
    return mask & ~mask.all()


def _create_encoder(dataset: Dataset, subset: np.ndarray, weights: np.ndarray) -> TreeEncoder:
    # Orders that start together share unrecorded causes, as the lines of one order do.
    units = next((values[subset] for values in (dataset.groups, dataset.start) if values is not None), subset)
    codes = pd.factorize(units, use_na_sentinel=False)[0]
    return TreeEncoder(
        dataset.features.iloc[subset], weights[subset] / weights[subset].mean(), codes, dataset.start_column
    )


def _impute_conditionally(
    encoder: TreeEncoder, y: np.ndarray, observed: np.ndarray, start_column: str | None, seed: int
) -> np.ndarray:
    """Return `y` with each lower bound replaced by its mean given the features, from a small forest's residuals."""
    from sklearn.ensemble import ExtraTreesRegressor

    marginal = impute_censored(y, observed)
    encoding, X = encoder.fit_transform(marginal, seed)
    X = X[:, ~find_start_terms(encoding, start_column)]
    if not X.shape[1]:
        return marginal
    location = (
        ExtraTreesRegressor(15, min_samples_leaf=15, max_features=0.5, random_state=seed).fit(X, marginal).predict(X)
    )
    return location + impute_censored(y - location, observed)
