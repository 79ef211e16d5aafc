"""The alternating direction method of multipliers (Boyd et al., 2011), for fits with many free coefficients.

It costs one factorization and a fixed number of solves, however ill-conditioned the kernel is, and can move thousands
of coefficients to their bounds at once. Each iteration minimizes the smooth part of the dual plus a quadratic penalty
with parameter ρ, and then applies the proximal operator of ε|β| and the bounds. SMO refines the result.
"""

import numpy as np

from leadtime.svr.block import compute_down_offset, compute_up_offset
from leadtime.svr.cholesky import factorize_cholesky, solve_cholesky
from leadtime.svr.compiled import jit_allocating, jit_no_alloc
from leadtime.svr.kernel_cache import KernelCache, get_row_slot, subtract_kernel_product

ITERATION_COUNT = 64
# Convergence is fastest where ρ is about this many standard deviations of the target, divided by C.
RHO_SCALE = 0.5
OVER_RELAXATION = 1.8
MIN_RHO = 2e-5  # a smaller ρ is lost in a float32 factor
# The float32 factor's rounding error accumulates in the gradient, which is therefore recomputed periodically.
REFRESH_INTERVAL = 16


@jit_no_alloc
def estimate_admm_work(row_count: int) -> float:
    return row_count * row_count * (row_count / 160 + ITERATION_COUNT / 5 + 2)


@jit_no_alloc
def compute_admm_parameters(y: np.ndarray, cost: np.ndarray) -> tuple[int, float]:
    """Return the number of rows with a positive cost, and the penalty parameter ρ for them."""
    count, total, cost_sum, sum_of_squares = 0, 0.0, 0.0, 0.0
    for i in range(len(y)):
        count += cost[i] > 0
        total += y[i] if cost[i] > 0 else 0.0
        cost_sum += cost[i]
    for i in range(len(y)):
        sum_of_squares += (y[i] - total / count) ** 2 if cost[i] > 0 else 0.0
    return count, max(RHO_SCALE * np.sqrt(sum_of_squares * count) / cost_sum, MIN_RHO)


@jit_no_alloc
def _subtract_mean(values: np.ndarray) -> None:
    mean = 0.0
    for value in values:
        mean += value
    mean /= len(values)
    for a in range(len(values)):
        values[a] -= mean


@jit_allocating
def _factorize_kernel(cache: KernelCache, rows: np.ndarray, rho: float, lower: np.ndarray) -> float:
    """Factorize the kernel of `rows` plus ρI into `lower`. Return ρ, increased until the factorization succeeds.

    The kernel is centered, which preserves Σβ and removes the large eigenvalue that causes most of the rounding error.
    """
    m = len(rows)
    row_means = np.empty(m, np.float32)
    while True:
        for a in range(m):
            source, target, total = cache.buffer[get_row_slot(cache, rows[a], 0)], lower[a], 0.0
            for b in range(m):
                target[b] = source[rows[b]]
            for b in range(m):
                total += target[b]
            row_means[a] = total / m
        offset_sum = 1.0
        for a in range(m):
            offset_sum += row_means[a]
        for a in range(m):
            target, offset = lower[a], np.float32(offset_sum / m - row_means[a])
            for b in range(a + 1):
                target[b] += offset - row_means[b]
            target[a] += rho
        if factorize_cholesky(lower):
            return rho
        rho *= 8


@jit_allocating
def run_admm(
    cache: KernelCache,
    rows: np.ndarray,
    cost: np.ndarray,
    epsilon: float,
    intercept: float,
    rho: float,
    beta: np.ndarray,
    residual: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Move `beta[rows]` close to the optimum, in place. The bounds hold exactly, but Σβ = 0 only approximately."""
    m = len(rows)
    lower = scratch.view(np.float32)[: m * m].reshape(m, m)
    rho = _factorize_kernel(cache, rows, rho, lower)

    pending_change, exact_residual = np.zeros(len(beta)), residual.copy()
    smooth, negative_gradient, dual, step = np.empty(m), np.empty(m), np.empty(m), np.empty(m, np.float32)
    for a, i in enumerate(rows):
        smooth[a], negative_gradient[a] = beta[i], residual[i] - intercept
        # Project onto the subdifferential, so that an optimal coefficient is a fixed point.
        low, high = -compute_down_offset(beta[i], cost[i], epsilon), -compute_up_offset(beta[i], cost[i], epsilon)
        dual[a] = min(max(negative_gradient[a], low), high) / rho
    for iteration in range(ITERATION_COUNT):
        for a, i in enumerate(rows):
            step[a] = negative_gradient[a] + rho * (beta[i] - dual[a] - smooth[a])
        _subtract_mean(step)
        solve_cholesky(lower, step)
        _subtract_mean(step)
        for a, i in enumerate(rows):
            smooth[a] += step[a]
            pending_change[i] += step[a]
            negative_gradient[a] = rho * (smooth[a] - beta[i] + dual[a])
            relaxed = OVER_RELAXATION * smooth[a] + (1 - OVER_RELAXATION) * beta[i] + dual[a]
            beta[i] = np.sign(relaxed) * min(max(abs(relaxed) - epsilon / rho, 0.0), cost[i])
            dual[a] = relaxed - beta[i]
        if iteration % REFRESH_INTERVAL == REFRESH_INTERVAL // 2:
            subtract_kernel_product(cache, pending_change, exact_residual)
            pending_change[:] = 0
            for a, i in enumerate(rows):
                negative_gradient[a] = exact_residual[i] - intercept
