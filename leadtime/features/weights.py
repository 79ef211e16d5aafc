"""Learning of each term's weight in the kernel distance, and selection of the kernel.

Kernel ridge regression is the surrogate for the SVR, because its leave-one-out errors have a closed form (Rasmussen
and Williams, 2006, equation 5.12) and therefore a gradient. Adam minimizes them on mini-batches.

`log_parameters` holds the logarithm of each term's weight, then of the signal, noise and group variances.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from leadtime.svr.kernels import KERNELS, Kernel, compute_squared_distances

BATCH_SIZE = 400
STEP_COUNT = 100
LEARNING_RATE = 0.12
# Shrinks the log weights toward their mean with the weight of about one sample, which matters only on small tables.
PRIOR_STRENGTH = 1.0
# Small batches favor the smoother kernel, so RBF's error is increased by this fraction.
RBF_PENALTY = 0.01
# The smallest terms are pruned, up to this total fraction of the squared distance.
MAX_PRUNED_FRACTION = 1e-3
_VALIDATION_BATCH_COUNT = 6


class _Batch(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    same_group: np.ndarray  # (m, m) bool


def fit_term_weights(
    X: np.ndarray,
    y: np.ndarray,
    term_indices: np.ndarray,
    groups: np.ndarray | None,
    kernels: Sequence[str],
    seed: int,
    step_count: int = STEP_COUNT,
) -> tuple[np.ndarray, str]:
    """Learn a weight for each term, and select a kernel.

    Args:
        X: Encoded features, of shape (n, p).
        y: The transformed target, of shape (n,).
        term_indices: The term of each encoded feature, of shape (p,).
        groups: Group codes of shape (n,), or None.
        kernels: The names of the candidate kernels.
        seed: Seeds the sampling of batches.
        step_count: The gradient steps for the first kernel. Later ones get half as many.

    Returns:
        The weights, which are zero for pruned terms, and the name of the kernel with the lowest error.
    """
    X, y = X - X.mean(axis=0), (y - y.mean()) / (y.std() or 1)
    variances = np.bincount(term_indices, X.var(axis=0))
    sampler = _BatchSampler(X, y, groups, seed)

    initial_log_weights = np.full(len(variances), -0.5 * np.log(2 * variances.sum() or 1) - 0.5)
    log_parameters = np.concatenate([initial_log_weights, [0, -1.5, -2]])
    candidates: list[tuple[float, str, np.ndarray]] = []
    validation_batches: list[_Batch] = []
    for index, name in enumerate(kernels):
        # Later kernels are warm-started from the previous one's parameters.
        kernel = KERNELS[name]
        log_parameters = _run_adam(log_parameters, term_indices, kernel, sampler, step_count // (2 if index else 1))
        weights = np.exp(log_parameters[:-3])
        if not validation_batches:
            validation_batches = [sampler.draw_batch(k, weights[term_indices]) for k in range(_VALIDATION_BATCH_COUNT)]
        error = np.mean(
            [_compute_loo_error(log_parameters, term_indices, kernel, batch)[0] for batch in validation_batches]
        )
        candidates.append((error * (1 + RBF_PENALTY * (name == "rbf")), name, weights))
    _, name, weights = min(candidates, key=lambda candidate: candidate[0])
    return _prune_weights(weights, variances), name


class _BatchSampler:
    def __init__(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None, seed: int) -> None:
        self._X, self._y, self._groups = X, y, groups
        self._rng = np.random.default_rng(seed)
        self.sample_count = len(y)
        sizes = np.ones(1) if groups is None else np.unique(groups, return_counts=True)[1]
        self._is_grouped = np.average(sizes, weights=sizes) >= 2  # A few repeated rows do not count.

    def draw_batch(self, step: int, feature_weights: np.ndarray) -> _Batch:
        """Return random samples (global structure), or on odd steps one sample's nearest neighbors (local structure).

        With groups, the neighbors would mostly be the sample's own group, so every batch is random.
        """
        if step % 2 and not self._is_grouped:
            distances = (self._X - self._X[self._rng.integers(self.sample_count)]) ** 2 @ feature_weights**2
            indices = np.argsort(distances, kind="stable")[:BATCH_SIZE]
        else:
            indices = self._rng.choice(self.sample_count, min(self.sample_count, BATCH_SIZE), replace=False)
        groups = indices if self._groups is None else self._groups[indices]
        return _Batch(self._X[indices], self._y[indices], groups[:, None] == groups)


def _run_adam(
    log_parameters: np.ndarray, term_indices: np.ndarray, kernel: Kernel, sampler: _BatchSampler, step_count: int
) -> np.ndarray:
    first_moment, second_moment = np.zeros(len(log_parameters)), np.zeros(len(log_parameters))
    for step in range(1, step_count + 1):
        log_weights = log_parameters[:-3]
        batch = sampler.draw_batch(step, np.exp(log_weights)[term_indices])
        gradient = sampler.sample_count * _compute_loo_error(log_parameters, term_indices, kernel, batch)[1]
        gradient[:-3] += PRIOR_STRENGTH * (log_weights - log_weights.mean())
        first_moment = 0.8 * first_moment + 0.2 * gradient
        second_moment = 0.95 * second_moment + 0.05 * gradient**2
        learning_rate = LEARNING_RATE * min(1, 2.05 - 2 * step / step_count)
        denominator = np.sqrt(second_moment / (1 - 0.95**step)) + 1e-8
        log_parameters = log_parameters - learning_rate * first_moment / (1 - 0.8**step) / denominator
    return log_parameters


def _compute_loo_error(
    log_parameters: np.ndarray, term_indices: np.ndarray, kernel: Kernel, batch: _Batch
) -> tuple[float, np.ndarray]:
    """Return the mean absolute leave-one-out error, and the gradient of its logarithm in `log_parameters`."""
    signal_variance, noise_variance, group_variance = np.exp(log_parameters[-3:])
    Z = batch.X * np.exp(log_parameters[:-3])[term_indices]
    squared = compute_squared_distances(Z, Z)
    gram = signal_variance * kernel.evaluate(squared.copy(), 1.0)
    # The random group effect absorbs what a group's samples share, which does not generalize to a new group.
    # The constant is the intercept.
    covariance = gram + group_variance * batch.same_group + 1
    covariance.flat[:: len(Z) + 1] += noise_variance + 1e-4
    inverse = lapack.dpotri(lapack.dpotrf(covariance, lower=True)[0], lower=True)[0]
    inverse += np.tril(inverse, -1).T

    alpha, diagonal = inverse @ batch.y, np.diag(inverse)
    errors = alpha / diagonal
    losses = np.hypot(errors, 0.1 * np.abs(errors).mean() + 1e-12)  # |error|, smoothed near zero

    # Backpropagation: d_x is the gradient with respect to x.
    d_alpha = errors / losses / losses.sum() / diagonal
    d_covariance = (inverse * (d_alpha * errors)) @ inverse - np.outer(inverse @ d_alpha, alpha)
    d_covariance = (d_covariance + d_covariance.T) / 2
    d_log_gram = d_covariance * gram
    d_squared = d_log_gram * kernel.compute_log_derivative(squared, 1.0)
    d_log_feature_weights = 4 * (d_squared.sum(axis=1) @ Z**2 - (d_squared @ Z * Z).sum(axis=0))
    d_log_variances = [
        d_log_gram.sum(),
        noise_variance * np.trace(d_covariance),
        group_variance * d_covariance[batch.same_group].sum(),
    ]
    return float(losses.mean()), np.concatenate([np.bincount(term_indices, d_log_feature_weights), d_log_variances])


def _prune_weights(weights: np.ndarray, variances: np.ndarray) -> np.ndarray:
    contributions = weights**2 * variances
    sort_indices = np.argsort(contributions, kind="stable")
    pruned = weights.copy()
    pruned[sort_indices[np.cumsum(contributions[sort_indices]) < MAX_PRUNED_FRACTION * contributions.sum()]] = 0
    return pruned
