"""An SVR for more samples than a kernel matrix can hold, whose support vectors are a random subset: the landmarks.

Every sample still enters the loss. The primal is minimized by averaged stochastic Newton steps, so time grows with the
sample count and memory does not.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve

from leadtime.svr.exponential import use_compiled_kernel
from leadtime.svr.kernels import Kernel, KernelRegressor, Points, compute_squared_distances
from leadtime.svr.solver import fit_svr

LANDMARK_COUNT = 3000
BATCH_SIZE = 10_000
HESSIAN_SAMPLE_COUNT = 15_000
# The iterates after the first third are averaged. After three epochs, their noise is below that of the data.
MIN_EPOCHS = 3
MIN_STEPS = 24
STEP_SIZE = 0.5
_CHUNK_ROWS = 1000


def fit_low_rank(
    get_rows: Callable[[np.ndarray], np.ndarray],
    y: np.ndarray,
    kernel: Kernel,
    C: float,
    epsilon: float,
    sigma: float,
    seed: int = 0,
) -> KernelRegressor:
    """Fit an SVR with `LANDMARK_COUNT` support vectors to `y` (n,), where n exceeds that count.

    `get_rows(indices)` returns the encoded features of those samples, so that the whole matrix is never in memory.
    """
    rng = np.random.default_rng(seed)
    permutation = rng.permutation(len(y))
    landmarks, hessian_indices = permutation[:LANDMARK_COUNT], permutation[:HESSIAN_SAMPLE_COUNT]
    vectors = get_rows(landmarks)
    initial, fits = fit_svr(vectors, y[landmarks], kernel, C, epsilon, sigma, tolerance=1e-2 * (np.std(y) or 1))
    regressor = use_compiled_kernel(KernelRegressor(kernel, sigma, vectors, fits.coefficients[0], initial.intercept))
    gram = regressor.kernel.evaluate(compute_squared_distances(vectors, vectors), sigma)

    # The loss has curvature only at ±ε, so its mean curvature is the error density there: about 1/(mean error).
    held_out = hessian_indices[len(landmarks) :]
    mean_error = np.abs(y[held_out] - regressor.predict(get_rows(held_out))).mean() + 1e-6 * (np.std(y) or 1)
    curvature = C * len(y) / len(hessian_indices) / max(mean_error, epsilon)
    hessian_factor = _factorize_hessian(regressor, gram, get_rows(hessian_indices), curvature)

    batch_count = -(-len(y) // BATCH_SIZE)
    epoch_count = max(MIN_EPOCHS, -(-MIN_STEPS // batch_count))
    weights, iterates = np.append(regressor.coefficients, regressor.intercept), []
    for _ in range(epoch_count):
        for batch in np.array_split(rng.permutation(len(y)), batch_count):
            direction = _compute_negative_gradient(regressor, get_rows(batch), y[batch], epsilon, mean_error / 4)
            direction = C * batch_count * direction
            direction[:-1] -= gram @ regressor.coefficients
            weights = weights + STEP_SIZE * cho_solve(hessian_factor, direction, check_finite=False)
            regressor = replace(regressor, coefficients=weights[:-1], intercept=weights[-1])
            iterates.append(weights)
    mean = np.mean(iterates[epoch_count // 3 * batch_count :], axis=0)
    return KernelRegressor(kernel, sigma, vectors, mean[:-1], float(mean[-1]))


def _factorize_hessian(
    regressor: KernelRegressor, gram: np.ndarray, X: np.ndarray, curvature: float
) -> tuple[np.ndarray, bool]:
    """Return the Cholesky factor of the Hessian in the coefficients, followed by the intercept."""
    hessian = np.asfortranarray(np.pad(gram, (0, 1)))
    for start in range(0, len(X), _CHUNK_ROWS):
        chunk = compute_squared_distances(X[start : start + _CHUNK_ROWS], regressor.vectors)
        chunk = np.column_stack([regressor.kernel.evaluate(chunk, regressor.sigma), np.ones(len(chunk))])
        hessian = blas.dsyrk(curvature, chunk.T, beta=1.0, c=hessian, overwrite_c=True)
    # Without a ridge, duplicate samples or a very wide kernel would make it singular.
    hessian.flat[:: len(hessian) + 1] += 1e-13 * np.trace(hessian)
    return cho_factor(hessian, overwrite_a=True, check_finite=False)


def _compute_negative_gradient(
    regressor: KernelRegressor, X: np.ndarray, y: np.ndarray, epsilon: float, smoothing: float
) -> np.ndarray:
    """Return the negative gradient of the ε-insensitive loss, with its kinks smoothed over a width of `smoothing`."""
    total = np.zeros(len(regressor.vectors) + 1)
    for rows, chunk in Points(regressor.vectors).iterate_distance_chunks(X):
        errors = y[rows] - regressor.predict_from_distances(chunk)  # `chunk` now holds kernel values
        above, below = (errors - epsilon) / smoothing + 0.5, 0.5 - (errors + epsilon) / smoothing
        derivatives = np.clip(above, 0, 1) - np.clip(below, 0, 1)
        total[:-1] += derivatives @ chunk
        total[-1] += derivatives.sum()
    return total
