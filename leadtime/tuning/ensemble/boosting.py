"""Gradient boosting of a discrete-time hazard, with scikit-learn's extremely randomized trees as base learners.

An open order counts as at risk up to its age, so censoring needs no imputation. Each leaf holds the coefficients of a
small basis over the bins, found by one Newton step on the binomial likelihood.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from leadtime.features.encoding import Encoding
from leadtime.features.terms import Term
from leadtime.features.tree_encoding import create_level_term, get_codes
from leadtime.model.ensemble import Member
from leadtime.model.hazard_trees import HazardTrees
from leadtime.tuning.ensemble.training_set import TrainingSet, find_start_terms

SUBSAMPLE = 0.6
MAX_SPLIT_FEATURES = 100
_QUANTILE_BINS, _EVEN_BINS, _BASIS_KNOTS = 32, 16, 8
# The shifts follow the latest samples: their weight halves over this fraction of the samples.
SHIFT_HALF_LIFE = 0.05


class BoostingParameters(NamedTuple):
    learning_rate: float
    max_leaf_count: float
    min_leaf_size: float
    l2_penalty: float
    tree_count: float


class _Grid(NamedTuple):
    """The bins, and each sample's part in them."""

    lower_edges: np.ndarray  # (bins,)
    upper_edges: np.ndarray
    events: np.ndarray  # (n, bins): 1 where the sample ends
    exposures: np.ndarray  # (n, bins): the fraction of the bin for which it is at risk

    @classmethod
    def from_samples(cls, y: np.ndarray, observed: np.ndarray) -> Self:
        quantiles = np.quantile(y[observed], np.linspace(0, 1, _QUANTILE_BINS), method="nearest")
        distinct = np.unique(y)
        even = distinct[
            np.searchsorted(distinct, np.linspace(y.min(), y.max(), _EVEN_BINS)).clip(max=len(distinct) - 1)
        ]
        maxima = np.unique([*quantiles, *even])  # the largest value in each bin
        bins, numbers = np.searchsorted(maxima, y), np.arange(len(maxima))
        fractions = np.where(
            observed | (bins == 0), 1, (y - maxima[bins - 1]) / (maxima[bins] - maxima[bins - 1] + 1e-12)
        )
        is_last = numbers == bins[:, None]
        exposures = np.where(is_last, fractions[:, None], numbers < bins[:, None])
        # Edges lie halfway between adjacent values, to center whole numbers. The first bin is a point, such as zero.
        upper = (maxima + distinct[(np.searchsorted(distinct, maxima) + 1).clip(max=len(distinct) - 1)]) / 2
        lower = np.append(maxima[0], upper[:-1])
        upper[0] = maxima[0]
        return cls(lower, upper, (is_last & observed[:, None]).astype(np.float32), exposures.astype(np.float32))

    def create_basis(self, weights: np.ndarray) -> np.ndarray:
        """Return (basis size, bins): hat functions spaced by both events and bins, and a constant."""
        totals = weights @ self.events
        positions = (totals.cumsum() - totals / 2) / totals.sum() + np.linspace(0, 1, len(totals))
        positions = (_BASIS_KNOTS - 1) * (positions - positions[0]) / (np.ptp(positions) or 1)
        hats = (1 - np.abs(positions - np.arange(_BASIS_KNOTS)[:, None])).clip(0)
        return np.vstack([hats, np.full(len(totals), 0.7)]).astype(np.float32)


def fit_booster(training: TrainingSet, parameters: BoostingParameters, uses_start: bool, seed: int) -> Member:
    """Fit one booster. `uses_start` lets its trees split on the start date, and so isolate the latest period."""
    encoding, X = training.create_encoder().fit_transform(training.imputed_y, seed)
    start_column = None if uses_start and not training.is_truncated else training.dataset.start_column
    features = np.flatnonzero(~find_start_terms(encoding, start_column))
    terms = [encoding.terms[index] for index in features]
    X = np.ascontiguousarray(X[:, features]) if terms else np.zeros((len(X), 1), np.float32)
    weights = training.weights[training.subset]
    weights = (weights / weights.mean()).astype(np.float32)
    grid = _Grid.from_samples(training.y, training.observed)
    basis = grid.create_basis(weights)
    base_logits = logit(((weights @ grid.events + 0.01) / (weights @ grid.exposures + 0.02)).clip(1e-4, 0.98))
    logits = np.tile(base_logits, (len(X), 1))
    trees = _boost(X, grid, weights, basis, logits, parameters, seed)
    shift, shift_terms = (
        _fit_shifts(training, grid, logits) if training.is_forward and not training.is_truncated else (0.0, [])
    )
    regressor = HazardTrees(
        **_concatenate_trees(trees),
        basis=basis.astype(float),
        base_logits=base_logits.astype(float) + shift,
        shift_coefficients=np.repeat([0.0, 1.0], [len(terms), len(shift_terms)]),
        lower_edges=grid.lower_edges,
        upper_edges=grid.upper_edges,
        tail_scale=0.5 * float(training.imputed_y.std()),
    )
    return Member(Encoding(terms=[*terms, *shift_terms]), regressor)


def average_boosters(*members: Member) -> Member:
    """Return the mean, on the logit scale, of boosters that differ only in their seed."""
    regressors: list[Any] = [member.regressor for member in members]
    offsets = np.cumsum([0] + [len(regressor.thresholds) for regressor in regressors[:-1]])
    split_count = int((regressors[0].shift_coefficients == 0).sum())
    shift_terms = [term for member in members for term in member.encoding.terms[split_count:]]
    regressor = replace(
        regressors[0],
        # Interleaved, so that the deepest trees still come first.
        roots=np.column_stack([each.roots + offset for each, offset in zip(regressors, offsets, strict=True)]).ravel(),
        split_features=np.concatenate([each.split_features for each in regressors]),
        thresholds=np.concatenate([each.thresholds for each in regressors]),
        children=np.vstack([each.children + offset for each, offset in zip(regressors, offsets, strict=True)]),
        values=np.vstack([each.values for each in regressors]) / len(members),
        base_logits=np.mean([each.base_logits for each in regressors], axis=0),
        shift_coefficients=np.repeat([0.0, 1 / len(members)], [split_count, len(shift_terms)]),
    )
    return Member(Encoding(terms=[*members[0].encoding.terms[:split_count], *shift_terms]), regressor)


def _boost(
    X: np.ndarray,
    grid: _Grid,
    weights: np.ndarray,
    basis: np.ndarray,
    logits: np.ndarray,
    parameters: BoostingParameters,
    seed: int,
) -> list[tuple[Any, np.ndarray]]:
    """Return each scikit-learn tree with its nodes' values, and add their predictions to `logits` in place."""
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    events, exposures = grid.events * weights[:, None], grid.exposures * weights[:, None]
    size, random_state, trees = len(basis), np.random.RandomState(seed), []
    basis_products = (basis[:, None] * basis).reshape(size**2, -1).T
    learner = ExtraTreeRegressor(
        max_leaf_nodes=max(round(parameters.max_leaf_count), 2),
        min_samples_leaf=max(min(round(parameters.min_leaf_size), len(X) // 30), 3),
        max_features=min(X.shape[1], MAX_SPLIT_FEATURES),
        random_state=random_state,
    )
    with config_context(skip_parameter_validation=True):
        for _ in range(round(parameters.tree_count)):
            rows = np.sort(random_state.permutation(len(X))[: max(int(SUBSAMPLE * len(X)), 1)])
            hazards = 1 / (1 + np.exp(-logits[rows]))
            expected = exposures[rows] * hazards
            gradients, curvatures = (events[rows] - expected) @ basis.T, expected * (1 - hazards)
            # Each coefficient's gradient is standardized, so that all count alike in the choice of splits.
            targets = gradients / np.sqrt(curvatures.mean(axis=0) @ basis.T**2 + 1e-3) / weights[rows, None]
            tree = learner.fit(X[rows], targets, weights[rows], check_input=False).tree_
            leaves = tree.apply(X)
            membership = (leaves[rows] == np.arange(tree.node_count)[:, None]).astype(np.float32)
            hessians = (membership @ curvatures @ basis_products).reshape(
                -1, size, size
            ) + parameters.l2_penalty * np.eye(size)
            values = parameters.learning_rate * np.linalg.solve(hessians, (membership @ gradients)[..., None])[..., 0]
            logits += (values @ basis).astype(np.float32)[leaves]
            trees.append((tree, values))
    return trees


def _fit_shifts(training: TrainingSet, grid: _Grid, logits: np.ndarray) -> tuple[float, list[Term]]:
    """Return the shift of all logits that the latest samples call for, and a term for each category that adds to it."""
    weights = training.weights[training.subset]
    weights = (
        weights / weights[-len(weights) // 20 :].mean() * 0.5 ** (np.linspace(1, 0, len(weights)) / SHIFT_HALF_LIFE)
    )

    def take_newton_step(codes: np.ndarray, min_z_score: float, l2_penalty: float) -> np.ndarray:
        hazards = expit(logits)
        gradients = np.bincount(codes, weights * (grid.events - grid.exposures * hazards).sum(axis=1))
        curvatures = np.bincount(codes, weights * (grid.exposures * hazards * (1 - hazards)).sum(axis=1))
        # Soft thresholding leaves a level alone unless its change stands out from the noise.
        shifts = (
            np.sign(gradients)
            * (np.abs(gradients) - min_z_score * np.sqrt(curvatures)).clip(0)
            / (curvatures + l2_penalty)
        )
        logits[:] += shifts[codes, None]
        return shifts

    overall = float(take_newton_step(np.zeros(len(logits), int), 0, 15)[0])
    categories = training.frame.select_dtypes("category")
    terms = [create_level_term(column, take_newton_step(get_codes(column), 2, 10)) for _, column in categories.items()]
    return overall, [term for term in terms if term.levels]


def _concatenate_trees(trees: Sequence[tuple[Any, np.ndarray]]) -> dict[str, Any]:
    """Return the fields of `HazardTrees` that describe the trees."""
    trees = sorted(trees, key=lambda pair: -pair[0].max_depth)
    node_counts = [tree.node_count for tree, _ in trees]
    roots = np.cumsum([0, *node_counts[:-1]])
    children = np.vstack([np.column_stack([tree.children_left, tree.children_right]) for tree, _ in trees])
    return {
        "roots": roots,
        "split_features": np.concatenate([tree.feature for tree, _ in trees]).clip(0),
        "thresholds": np.concatenate([tree.threshold for tree, _ in trees]),
        "children": np.where(
            children < 0, np.arange(len(children))[:, None], children + roots.repeat(node_counts)[:, None]
        ),
        "values": np.vstack([values for _, values in trees]),
    }
