"""Active-set Newton steps on the free coefficients, for ill-conditioned kernels on which SMO converges slowly.

With H = LLᵀ the kernel of the free rows, the step is L⁻ᵀz, where z is L⁻¹·(negative gradient) projected onto the
constraints. Each coefficient that reaches a bound adds a constraint, so one factorization serves the whole descent.
"""

import numpy as np
import scipy.linalg  # noqa: F401  Numba's Cholesky calls SciPy's LAPACK, which must be loaded to limit its threads.

from leadtime.svr.block import Block, get_block_slot, is_free, set_coefficient
from leadtime.svr.compiled import jit_allocating, jit_no_alloc
from leadtime.svr.kernel_cache import KernelCache


@jit_no_alloc
def _compute_dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@jit_no_alloc
def _subtract_scaled(target: np.ndarray, multiplier: float, source: np.ndarray) -> None:
    for k in range(len(source)):
        target[k] -= multiplier * source[k]


@jit_no_alloc
def _substitute_forward(lower: np.ndarray, vector: np.ndarray, start: int) -> None:
    """vector ← L⁻¹·vector, where `vector[:start]` is zero."""
    for i in range(start, len(vector)):
        vector[i] = (vector[i] - _compute_dot(lower[i, start:i], vector[start:i])) / lower[i, i]


@jit_no_alloc
def _substitute_backward(lower: np.ndarray, vector: np.ndarray) -> None:
    """vector ← L⁻ᵀ·vector."""
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= lower[i, i]
        _subtract_scaled(vector, vector[i], lower[i, :i])


@jit_allocating
def _factorize_hessian(cache: KernelCache, block: Block, free_indices: np.ndarray) -> np.ndarray:
    """Return the Cholesky factor, with the smallest ridge that exceeds the kernel's rounding error."""
    hessian = np.empty((len(free_indices), len(free_indices)))
    max_entry = 0.0
    for a in range(len(free_indices)):
        row = block.kernel[get_block_slot(cache, block, free_indices[a], 0)]
        for b in range(len(free_indices)):
            hessian[a, b] = row[free_indices[b]] + cache.shift
        max_entry = max(max_entry, abs(row[free_indices[0]]))
    ridge = (1e-7 * max_entry if block.kernel.itemsize == 4 else 1e-14) * np.sqrt(len(free_indices)) + 1e-14
    while True:
        for a in range(len(free_indices)):
            hessian[a, a] += ridge
        try:
            return np.linalg.cholesky(hessian)
        except Exception:
            ridge *= 10


@jit_allocating
def run_newton(cache: KernelCache, block: Block) -> int:
    """Minimize over the free coefficients, fixing each that reaches zero or its bound. Return the number fixed."""
    free_indices = np.empty(len(block.beta), np.int64)
    free_count = 0
    for k in range(len(block.beta)):
        if is_free(block.beta[k], block.cost[k]):
            free_indices[free_count] = k
            free_count += 1
    if free_count < 3:
        return 0
    free_indices = free_indices[:free_count]
    lower = np.ascontiguousarray(_factorize_hessian(cache, block, free_indices))

    beta, low, high, z = np.empty(free_count), np.zeros(free_count), np.zeros(free_count), np.empty(free_count)
    for a, index in enumerate(free_indices):
        beta[a], z[a] = block.beta[index], block.residual[index] + block.up_offsets[index]
        if beta[a] > 0:
            high[a] = block.cost[index]
        else:
            low[a] = -block.cost[index]
    _substitute_forward(lower, z, 0)

    normals = np.empty((free_count, free_count))
    inactive_mask = np.ones(free_count)
    step = np.empty(free_count)
    blocking = -1
    active_count = 0
    for active_count in range(free_count - 1):
        # The first constraint is Σβ = 0; each later one fixes the previous step's blocking coefficient.
        normal = normals[active_count]
        normal[:] = 1.0 if blocking < 0 else 0.0
        normal[blocking] = 1.0
        _substitute_forward(lower, normal, max(blocking, 0))
        for previous in range(active_count):
            _subtract_scaled(normal, _compute_dot(normals[previous], normal), normals[previous])
        scale = 1 / np.sqrt(_compute_dot(normal, normal))
        for a in range(free_count):
            normal[a] *= scale
        _subtract_scaled(z, _compute_dot(normal, z), normal)

        for a in range(free_count):
            step[a] = z[a]
        _substitute_backward(lower, step)
        mean_step = _compute_dot(step, inactive_mask) / (free_count - active_count)
        step_length, blocking = 1.0, -1
        for a in range(free_count):
            step[a] = (step[a] - mean_step) * inactive_mask[a]
            slack = (high[a] if step[a] > 0 else low[a]) - beta[a]
            if abs(slack) < step_length * abs(step[a]):
                step_length, blocking = abs(slack / step[a]), a
        for a in range(free_count):
            beta[a] = min(max(beta[a] + step_length * step[a], low[a]), high[a])
            z[a] *= 1 - step_length
        if blocking < 0:
            break
        beta[blocking] = high[blocking] if step[blocking] > 0 else low[blocking]
        inactive_mask[blocking] = 0

    change = np.zeros(len(block.beta))
    for a, index in enumerate(free_indices):
        row, multiplier = block.kernel[get_block_slot(cache, block, index, 0)], beta[a] - block.beta[index]
        for j in range(len(change)):
            change[j] += multiplier * row[j]
        set_coefficient(block, index, beta[a])
    for j in range(len(change)):
        block.residual[j] -= change[j]
    return active_count
