"""Working-set selection: all free rows, without which convergence is slow, and the worst KKT violators."""

import numpy as np

from leadtime.svr.block import compute_down_offset, compute_up_offset, is_free
from leadtime.svr.compiled import HUGE, jit_allocating, jit_no_alloc


@jit_no_alloc
def _find_threshold(values: np.ndarray, count: int) -> float:
    """Return a threshold that about `count` of the negative `values` exceed, by bisection on its logarithm."""
    log_low, log_high = -30.0, 30.0
    for _ in range(12):
        middle = (log_low + log_high) / 2
        threshold = np.float32(-np.exp(middle))
        count_above = np.int32(0)
        for i in range(len(values)):
            count_above = np.int32(count_above + (values[i] >= threshold))
        if count_above < count:
            log_low = middle
        else:
            log_high = middle
    return -np.exp(log_high)


@jit_allocating
def select_working_set(
    beta: np.ndarray,
    cost: np.ndarray,
    epsilon: float,
    residual: np.ndarray,
    max_gain: float,
    min_loss: float,
    extra_count: int,
) -> np.ndarray:
    """Return the free rows and about `extra_count` others (more with ties), half to increase and half to decrease."""
    n = len(beta)
    gains, losses, is_selected = np.empty(n, np.float32), np.empty(n, np.float32), np.empty(n, np.bool_)
    for i in range(n):
        is_selected[i] = is_free(beta[i], cost[i])
        gains[i] = -HUGE if is_selected[i] else residual[i] + compute_up_offset(beta[i], cost[i], epsilon) - max_gain
        losses[i] = -HUGE if is_selected[i] else min_loss - residual[i] - compute_down_offset(beta[i], cost[i], epsilon)
    for scores in (gains, losses):
        threshold = _find_threshold(scores, extra_count // 2)
        remaining = extra_count
        for i in range(len(is_selected)):
            if scores[i] >= threshold and (remaining > 0 or scores[i] >= 0):
                is_selected[i] = True
                remaining -= 1
    rows = np.empty(len(is_selected), np.uint32)
    count = 0
    for i in range(len(is_selected)):
        rows[count] = i
        count += is_selected[i]
    return rows[:count]
