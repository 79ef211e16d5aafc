"""The solver's outer loop: select a working set, optimize it, update all residuals, and repeat.

The method is chosen by counting work, in rows visited by an SMO step. Timing it would make results irreproducible.
"""

import numpy as np

from leadtime.svr.admm import compute_admm_parameters, estimate_admm_work, run_admm
from leadtime.svr.block import Block, compute_down_offset, compute_up_offset, is_free, set_coefficient
from leadtime.svr.compiled import HUGE, jit_allocating, jit_entry_point, jit_no_alloc
from leadtime.svr.kernel_cache import KernelCache, reserve_slots, subtract_kernel_product
from leadtime.svr.newton import run_newton
from leadtime.svr.smo import run_smo
from leadtime.svr.working_set import select_working_set

MAX_BLOCK_SIZE = 6000
MAX_NEWTON_SIZE = 2500
# A block has all free rows, this many others, and one more for every two free rows.
MIN_EXTRA_ROWS = 192
# Residuals outside a block become stale, so it is solved only to this fraction of the current violation.
BLOCK_TOLERANCE_FRACTION = 0.3
# Above this fraction of the rows, building a block costs more than optimizing the full problem.
MAX_BLOCK_FRACTION = 0.6
MAX_NEWTON_CALLS = 4
# With fewer free rows, Newton steps are faster than ADMM.
ADMM_FREE_THRESHOLD = 500
SMO_BUDGET_FRACTION = 0.3
MAX_ADMM_CALLS = 5


def count_scratch_entries(row_count: int) -> int:
    """Return the size of the buffer for a block's kernel or ADMM's factor."""
    return min(row_count, MAX_BLOCK_SIZE) ** 2


@jit_no_alloc
def _make_feasible(beta: np.ndarray, cost: np.ndarray) -> None:
    """Clip `beta` to its bounds and restore Σβ = 0, changing bounded coefficients only if the free ones fall short."""
    excess = 0.0
    for i in range(len(beta)):
        beta[i] = min(max(beta[i], -cost[i]), cost[i])
        excess += beta[i]
    free_sum = 0.0
    for i in range(len(beta)):
        if beta[i] * excess > 0 and abs(beta[i]) < cost[i]:
            free_sum += beta[i]
    fraction = min(excess / free_sum, 1.0) if free_sum != 0 else 0.0
    for i in range(len(beta)):
        if beta[i] * excess > 0 and abs(beta[i]) < cost[i]:
            beta[i] -= fraction * beta[i]
    if fraction < 1 and free_sum != 0:
        return
    excess -= free_sum
    for i in range(len(beta)):
        if beta[i] * excess > 0:
            reduction = beta[i] if abs(beta[i]) <= abs(excess) else excess
            beta[i] -= reduction
            excess -= reduction


@jit_allocating
def _initialize_fit(
    cache: KernelCache, cost: np.ndarray, epsilon: float, beta: np.ndarray, residual: np.ndarray
) -> None:
    """Convert `residual` from the target to the residual of the warm start `beta`.

    A warm start with a worse objective than zero is discarded, since SMO can converge very slowly from it.
    """
    target = residual.copy()
    _make_feasible(beta, cost)
    subtract_kernel_product(cache, beta, residual)
    objective = 0.0
    for i in range(len(beta)):
        objective += epsilon * abs(beta[i]) - beta[i] * (target[i] + residual[i]) / 2
    if objective > 0:
        for i in range(len(beta)):
            beta[i], residual[i] = 0.0, target[i]


@jit_no_alloc
def _count_free(block: Block) -> int:
    free_count = 0
    for k in range(len(block.beta)):
        free_count += is_free(block.beta[k], block.cost[k])
    return free_count


@jit_allocating
def _solve_block(
    cache: KernelCache, block: Block, tolerance: float, step_limit: int, budget: float, max_newton_size: int
) -> tuple[int, float]:
    """Alternate SMO and Newton steps, giving SMO the work of one Newton step. Return the SMO steps and total work.

    With more than `ADMM_FREE_THRESHOLD` free rows, stop once the work exceeds `budget`.
    """
    size = len(block.beta)
    steps, work, step_work = 0, 0.0, size + 300
    free_count = _count_free(block)
    for _ in range(MAX_NEWTON_CALLS):
        max_steps = int((2e4 + 30.0 * free_count**2 + free_count**3 / 12) / step_work) + size // 2
        if free_count > ADMM_FREE_THRESHOLD:
            max_steps = int(min(max_steps, max(budget - work, 0) / step_work + 8))
        max_steps = min(max_steps, step_limit - steps)
        block_steps = run_smo(cache, block, tolerance, max_steps)
        steps, work = steps + block_steps, work + block_steps * step_work
        previous_free_count, free_count = free_count, _count_free(block)
        if block_steps < max_steps or steps >= step_limit or (work > budget and free_count > ADMM_FREE_THRESHOLD):
            break
        # While the free set is still growing fast, a Newton step on it would be wasted.
        if free_count <= min(max_newton_size, 1.3 * previous_free_count + 30):
            fixed_count = run_newton(cache, block)
            work += free_count * (10.0 * free_count + free_count**2 / 50 + fixed_count * (free_count + fixed_count) / 3)
            free_count = _count_free(block)
    return steps, work


@jit_allocating
def _build_block(
    cache: KernelCache,
    rows: np.ndarray,
    cost: np.ndarray,
    epsilon: float,
    intercept: float,
    beta: np.ndarray,
    residual: np.ndarray,
    scratch: np.ndarray,
) -> Block:
    m, dtype = len(rows), cache.buffer.dtype
    is_full_problem = m == len(beta)
    reserve_slots(cache, rows)
    block = Block(
        rows,
        is_full_problem,
        cache.buffer if is_full_problem else scratch[: m * m].reshape(m, m),
        cache.slots if is_full_problem else np.zeros(m, np.int64),
        np.empty(m),
        np.empty(m),
        np.empty(m, dtype),
        np.empty(m, dtype),
        np.empty(m, dtype),
        epsilon,
    )
    for k in range(m):
        i = int(rows[k])
        block.cost[k], block.residual[k] = cost[i], residual[i] - intercept
        set_coefficient(block, k, beta[i])
    return block


@jit_no_alloc
def _compute_kkt_violation(
    beta: np.ndarray, cost: np.ndarray, epsilon: float, residual: np.ndarray
) -> tuple[float, float, float, int]:
    """Return the maximum gain and minimum loss, whose difference is the violation; the intercept; the free count."""
    max_gain, min_loss, free_sum, free_count = -HUGE, HUGE, 0.0, 0
    for i in range(len(beta)):
        gain = residual[i] + compute_up_offset(beta[i], cost[i], epsilon)
        max_gain = max(max_gain, gain)
        min_loss = min(min_loss, residual[i] + compute_down_offset(beta[i], cost[i], epsilon))
        free = is_free(beta[i], cost[i])
        free_sum += gain if free else 0.0
        free_count += free
    return max_gain, min_loss, free_sum / free_count if free_count else (max_gain + min_loss) / 2, free_count


@jit_allocating
def _fit_dual(
    cache: KernelCache,
    cost: np.ndarray,
    epsilon: float,
    tolerance: float,
    step_limit: int,
    beta: np.ndarray,
    residual: np.ndarray,
    scratch: np.ndarray,
) -> tuple[float, float, int]:
    """Optimize `beta` in place; `residual` holds the target on entry. Return the intercept, violation and steps."""
    n = len(beta)
    fitted_count, rho = compute_admm_parameters(residual, cost)
    _initialize_fit(cache, cost, epsilon, beta, residual)
    new_beta, change = np.empty(n), np.empty(n)
    steps, work, admm_calls = 0, 0.0, 0
    while True:
        max_gain, min_loss, intercept, free_count = _compute_kkt_violation(beta, cost, epsilon, residual)
        violation = max(max_gain - min_loss, 0.0)
        if violation <= tolerance or steps >= step_limit:
            return intercept, violation, steps

        # Slow convergence of SMO cannot be predicted, so its budget is a fraction of the cost of ADMM. The budget grows
        # near convergence, and after each ADMM call.
        size = min(fitted_count, MAX_BLOCK_SIZE, int(1.5**admm_calls * (1.5 * free_count + 400)))
        budget = SMO_BUDGET_FRACTION * estimate_admm_work(size) * 2.0**admm_calls * (1 + 20 * tolerance / violation)
        if free_count > MAX_BLOCK_SIZE or admm_calls == MAX_ADMM_CALLS:
            budget = HUGE
        for i in range(n):
            new_beta[i] = beta[i]
        if work > budget and free_count > ADMM_FREE_THRESHOLD:
            extra_count = (
                2 * n
                if size > 0.9 * fitted_count and fitted_count <= MAX_BLOCK_SIZE
                else min(size, MAX_BLOCK_SIZE - 400) - free_count
            )
            rows = select_working_set(beta, cost, epsilon, residual, max_gain, min_loss, max(extra_count, 0))
            if len(rows) ** 2 <= len(scratch):
                run_admm(cache, rows, cost, epsilon, intercept, rho, new_beta, residual, scratch)
                _make_feasible(new_beta, cost)
            work, admm_calls = 0.0, admm_calls + 1
        else:
            extra_count = (
                MIN_EXTRA_ROWS + max(min(free_count, MAX_BLOCK_SIZE - free_count - 2 * MIN_EXTRA_ROWS), 0) // 2
            )
            rows = select_working_set(beta, cost, epsilon, residual, max_gain, min_loss, extra_count)
            block_tolerance = max(0.9 * tolerance, BLOCK_TOLERANCE_FRACTION * violation)
            if max(len(rows), free_count + extra_count) > min(MAX_BLOCK_FRACTION * n, MAX_BLOCK_SIZE):
                rows, block_tolerance = np.arange(n, dtype=np.uint32), 0.9 * tolerance
            block = _build_block(cache, rows, cost, epsilon, intercept, beta, residual, scratch)
            # Until ADMM has identified the free set, a large Newton step would mostly add bound constraints.
            max_newton_size = MAX_NEWTON_SIZE if admm_calls else ADMM_FREE_THRESHOLD
            block_steps, block_work = _solve_block(
                cache, block, block_tolerance, step_limit - steps, budget - work, max_newton_size
            )
            steps, work = steps + max(block_steps, 1), work + block_work + len(rows) ** 2 / 2 + 20 * n
            for k in range(len(rows)):
                new_beta[rows[k]] = block.beta[k]

        for i in range(n):
            change[i], beta[i] = new_beta[i] - beta[i], new_beta[i]
            work += n / 2 if change[i] else 0
        subtract_kernel_product(cache, change, residual)


@jit_entry_point
def fit_batch(
    features: np.ndarray,
    distances: np.ndarray,
    is_laplace: bool,
    gammas: np.ndarray,
    shifts: np.ndarray,
    buffers: np.ndarray,
    slots: np.ndarray,
    scratch: np.ndarray,
    members: np.ndarray,
    costs: np.ndarray,
    epsilons: np.ndarray,
    tolerance: float,
    step_limit: int,
    betas: np.ndarray,
    residuals: np.ndarray,
) -> np.ndarray:
    """Fit a batch in one call, since on a small table the overhead of a call from Python exceeds the cost of a fit."""
    results = np.empty((len(members), 3))
    for k, member in enumerate(members):
        cache = KernelCache(
            features, distances, is_laplace, gammas[member], shifts[member], buffers[member], slots[member]
        )
        result = _fit_dual(cache, costs[k], epsilons[k], tolerance, step_limit, betas[k], residuals[k], scratch)
        results[k, 0], results[k, 1], results[k, 2] = result
    return results
