"""The sub-problem on a working set: dense, and small enough for the CPU cache.

The dual is: minimize ½βᵀKβ − yᵀβ + ε|β|₁, subject to Σβ = 0 and |βᵢ| ≤ Cᵢ. With the residual r = y − Kβ, increasing βᵢ
gains rᵢ + its up offset per unit, and decreasing it loses rᵢ + its down offset. The maximum gain minus the minimum loss
is the KKT violation, which is also LIBSVM's stopping criterion. A coefficient is free if 0 < |βᵢ| < Cᵢ.
"""

from typing import NamedTuple

import numpy as np

from leadtime.svr.compiled import HUGE, jit_no_alloc
from leadtime.svr.kernel_cache import KernelCache, get_row_slot


class Block(NamedTuple):
    rows: np.ndarray  # (m,) indices into the full problem
    is_full_problem: bool  # if so, `kernel` and `slots` are those of the kernel cache
    kernel: np.ndarray  # (m, m), filled row by row on demand
    slots: np.ndarray  # 1 + each row's index in `kernel`, or 0 if it is not filled yet
    beta: np.ndarray
    cost: np.ndarray
    residual: np.ndarray  # it and the offsets have the kernel's dtype
    up_offsets: np.ndarray
    down_offsets: np.ndarray
    epsilon: float


@jit_no_alloc
def compute_up_offset(beta: float, cost: float, epsilon: float) -> float:
    return -HUGE if beta >= cost else (-epsilon if beta >= 0 else epsilon)


@jit_no_alloc
def compute_down_offset(beta: float, cost: float, epsilon: float) -> float:
    return -compute_up_offset(-beta, cost, epsilon)


@jit_no_alloc
def is_free(beta: float, cost: float) -> bool:
    return (beta != 0) & (abs(beta) < cost)


@jit_no_alloc
def set_coefficient(block: Block, k: int, beta: float) -> None:
    block.beta[k] = beta
    block.up_offsets[k] = compute_up_offset(beta, block.cost[k], block.epsilon)
    block.down_offsets[k] = compute_down_offset(beta, block.cost[k], block.epsilon)


@jit_no_alloc
def get_block_slot(cache: KernelCache, block: Block, k: int, spare_index: int) -> int:
    """Return the index in `block.kernel` of the block's row `k`, filling that row if necessary."""
    if block.slots[k]:
        return block.slots[k] - 1
    slot = get_row_slot(cache, block.rows[k], spare_index)
    if block.is_full_problem:
        return slot
    source, target, rows = cache.buffer[slot], block.kernel[k], block.rows
    for j in range(len(rows)):
        target[j] = source[rows[j]]
    block.slots[k] = k + 1
    return k
