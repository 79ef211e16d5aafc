"""The kernel matrix for one σ. Its rows are computed on first use and then shared by all folds.

Entries are stored minus a constant `shift`. The coefficients sum to zero, so the shift changes no result, and a wide
kernel, whose values are all near 1, keeps its float32 precision.
"""

from typing import NamedTuple

import numpy as np

from leadtime.svr.compiled import jit_allocating, jit_no_alloc
from leadtime.svr.exponential import apply_kernel

# The last slots of the buffer hold rows that do not fit in the cache. At most this many rows are in use at once.
SPARE_SLOT_COUNT = 4


class KernelCache(NamedTuple):
    features: np.ndarray  # (p, n); or (0, n) if `distances` is precomputed
    distances: np.ndarray  # (n, n) squared, or (0, 0)
    is_laplace: bool
    gamma: float
    shift: float
    buffer: np.ndarray  # (slot count, n)
    slots: np.ndarray  # (n + 1,): 1 + the slot of each cached row, or 0; then the number of cached rows


@jit_no_alloc
def _compute_distance_row(features: np.ndarray, i: int, out: np.ndarray) -> None:
    out[:] = 0
    remainder = len(features) % 4
    for k in range(remainder):
        a, ai = features[k], features[k, i]
        for j in range(len(out)):
            out[j] += (a[j] - ai) * (a[j] - ai)
    for k in range(remainder, len(features), 4):
        a, b, c, d = features[k], features[k + 1], features[k + 2], features[k + 3]
        ai, bi, ci, di = a[i], b[i], c[i], d[i]
        for j in range(len(out)):
            p, q, r, s = a[j] - ai, b[j] - bi, c[j] - ci, d[j] - di
            out[j] += p * p + q * q + r * r + s * s


@jit_no_alloc
def _compute_kernel_row(cache: KernelCache, i: int, out: np.ndarray) -> None:
    if len(cache.distances):
        precomputed = cache.distances[i]
        for j in range(len(out)):
            out[j] = precomputed[j]
    else:
        _compute_distance_row(cache.features, i, out)
    apply_kernel(out, cache.is_laplace, cache.gamma, cache.shift)


@jit_no_alloc
def get_row_slot(cache: KernelCache, i: int, spare_index: int) -> int:
    """Return the slot of row `i`, computing the row on a miss. A spare slot is valid only until it is reused."""
    slots = cache.slots
    if slots[i]:
        return slots[i] - 1
    capacity = len(cache.buffer) - SPARE_SLOT_COUNT
    slot = capacity + spare_index
    if slots[-1] < capacity:
        slot = slots[-1]
        slots[i] = slots[-1] = slot + 1
    _compute_kernel_row(cache, i, cache.buffer[slot])
    return slot


@jit_no_alloc
def reserve_slots(cache: KernelCache, rows: np.ndarray) -> None:
    """Clear the cache if `rows` fit in it only then. Most of the evicted rows are not needed again."""
    slots, capacity, missing_count = cache.slots, len(cache.buffer) - SPARE_SLOT_COUNT, 0
    for i in rows:
        missing_count += slots[i] == 0
    if len(rows) <= capacity < slots[-1] + missing_count:
        slots[:] = 0


@jit_allocating
def subtract_kernel_product(cache: KernelCache, coefficients: np.ndarray, residual: np.ndarray) -> None:
    """residual −= K · coefficients, in float64, four rows at a time and skipping zeros."""
    rows = np.empty(len(coefficients) + 3, np.int64)
    weights = np.zeros(len(coefficients) + 3)
    count = 0
    for i in range(len(coefficients)):
        if coefficients[i] != 0:
            rows[count : count + 4] = i
            weights[count] = coefficients[i]
            count += 1
    buffer = cache.buffer
    for k in range(0, count, 4):
        a, b = buffer[get_row_slot(cache, rows[k], 0)], buffer[get_row_slot(cache, rows[k + 1], 1)]
        c, d = buffer[get_row_slot(cache, rows[k + 2], 2)], buffer[get_row_slot(cache, rows[k + 3], 3)]
        wa, wb, wc, wd = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for j in range(len(residual)):
            residual[j] -= wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
