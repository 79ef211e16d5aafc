"""Sequential minimal optimization on signed coefficients, with second-order pair selection (Fan et al., 2005)."""

import numpy as np

from leadtime.svr.block import Block, compute_down_offset, compute_up_offset, get_block_slot
from leadtime.svr.compiled import HUGE, bitcast_to_float32, bitcast_to_int32, jit_no_alloc, pack_score
from leadtime.svr.kernel_cache import KernelCache


@jit_no_alloc
def run_smo(cache: KernelCache, block: Block, tolerance: float, step_limit: int) -> int:
    """Optimize `block` to `tolerance`. Return the step count, which is `step_limit` if it may not have converged."""
    kernel, slots, beta, cost, epsilon = block.kernel, block.slots, block.beta, block.cost, block.epsilon
    residual, up_offsets, down_offsets = block.residual, block.up_offsets, block.down_offsets
    dtype = residual.dtype.type
    size = len(beta)
    mask = 1
    while mask < size:
        mask = 2 * mask + 1
    diagonal, min_curvature = dtype(1 - cache.shift), dtype(1e-12)

    i, max_gain = 0, -HUGE
    for k in range(size):
        if residual[k] + up_offsets[k] > max_gain:
            i, max_gain = k, residual[k] + up_offsets[k]

    for step in range(step_limit):
        row_i = np.uint64(slots[i] - 1 if slots[i] else get_block_slot(cache, block, i, 0))
        gain = residual[i] + up_offsets[i]
        best_packed, max_gap_bits = np.int32(0), np.int32(0)
        for k in range(size):
            gap = max(gain - (residual[k] + down_offsets[k]), dtype(0))
            best_packed = max(
                best_packed, pack_score(gap * gap / max(diagonal - kernel[row_i, k], min_curvature), k, mask)
            )
            max_gap_bits = max(max_gap_bits, bitcast_to_int32(np.float32(gap)))
        if bitcast_to_float32(max_gap_bits) <= tolerance:
            return step
        j = int(best_packed & mask)
        row_j = np.uint64(slots[j] - 1 if slots[j] else get_block_slot(cache, block, j, 1))

        # Each coefficient is clipped at zero, where ε|β| is not differentiable, or at its bound.
        upper_bound = 0.0 if beta[i] < 0 else cost[i]
        lower_bound = 0.0 if beta[j] > 0 else -cost[j]
        unclipped = (gain - (residual[j] + down_offsets[j])) / (2 * max(diagonal - kernel[row_i, j], min_curvature))
        step_length = min(unclipped, upper_bound - beta[i], beta[j] - lower_bound)
        beta[i] = upper_bound if step_length >= upper_bound - beta[i] else beta[i] + step_length
        beta[j] = lower_bound if step_length >= beta[j] - lower_bound else beta[j] - step_length
        for k in (i, j):
            up_offsets[k], down_offsets[k] = (
                compute_up_offset(beta[k], cost[k], epsilon),
                compute_down_offset(beta[k], cost[k], epsilon),
            )

        # Gains are packed relative to j's, which is near the maximum, so that the index bits cost no accuracy.
        multiplier = dtype(step_length)
        reference_gain = residual[j] - multiplier * (kernel[row_i, j] - kernel[row_j, j]) + up_offsets[j]
        best_packed = np.int32(j)
        for k in range(size):
            value = residual[k] - multiplier * (kernel[row_i, k] - kernel[row_j, k])
            residual[k] = value
            best_packed = max(best_packed, pack_score(value + up_offsets[k] - reference_gain, k, mask))
        i = int(best_packed & mask)
    return step_limit
