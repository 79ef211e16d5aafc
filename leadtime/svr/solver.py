"""The Python interface of the solver."""

import threading
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from leadtime.svr.decomposition import MAX_NEWTON_SIZE, count_scratch_entries, fit_batch
from leadtime.svr.kernel_cache import SPARE_SLOT_COUNT
from leadtime.svr.kernels import KERNELS, Kernel, KernelRegressor, compute_squared_distances

TOLERANCE = 1e-3  # scikit-learn's default
STEP_LIMIT = 5_000_000
# Kernel rows that do not fit in this many bytes are recomputed on each use.
MAX_CACHE_BYTES = 400 * 2**20
# Above this feature count, reading a precomputed distance is faster than computing it.
PRECOMPUTE_THRESHOLD = 16

_thread_local = threading.local()


@dataclass(frozen=True)
class TrainingMatrix:
    """The training samples in the solver's layout. It is independent of the hyperparameters."""

    features: np.ndarray  # (p, n), centered; or (0, n) if `distances` is precomputed
    distances: np.ndarray  # (n, n) squared distances, or (0, 0)
    mean_squared_distance: float

    @classmethod
    def from_features(cls, X: np.ndarray, dtype: type = np.float32) -> Self:
        """Build it from the encoded features `X` (n, p). `dtype` is the precision of the kernel."""
        n, feature_count = X.shape
        centered = np.array(X.T, float, order="C")
        centered -= centered.mean(axis=1, keepdims=True)
        mean_squared_distance = 2 * float(np.vdot(centered, centered)) / n
        if feature_count > PRECOMPUTE_THRESHOLD and n * n * np.dtype(dtype).itemsize <= MAX_CACHE_BYTES:
            distances = compute_squared_distances(X, X, dtype)
            np.fill_diagonal(distances, 0)
            return cls(np.empty((0, n), dtype), distances, mean_squared_distance)
        return cls(centered.astype(dtype, copy=False), np.empty((0, 0), dtype), mean_squared_distance)


class FitBatch(NamedTuple):
    """The results of b fits on n samples."""

    coefficients: np.ndarray  # (b, n)
    predictions: np.ndarray  # (b, n), including the samples with zero cost
    intercept: np.ndarray  # (b,)
    violation: np.ndarray  # (b,) KKT violation: above the tolerance only if the fit reached the step limit
    steps: np.ndarray  # (b,) SMO steps


class Solver:
    """Holds one kernel cache for each of `sigmas`, shared by all calls of `fit`.

    The caches are in a thread-local buffer, since allocating costs more than refilling. Creating another solver in
    the same thread therefore invalidates this one.
    """

    def __init__(self, matrix: TrainingMatrix, kernel: Kernel, sigmas: np.ndarray) -> None:
        n, dtype = matrix.features.shape[1], matrix.features.dtype
        slot_count = min(n, MAX_CACHE_BYTES // (len(sigmas) * n * dtype.itemsize)) + SPARE_SLOT_COUNT
        cache_entries, scratch_entries = len(sigmas) * slot_count * n, count_scratch_entries(n)
        buffer = _get_thread_buffer((cache_entries + scratch_entries) * dtype.itemsize).view(dtype)
        gammas = kernel.compute_gamma(np.asarray(sigmas, float))
        is_wide = gammas * matrix.mean_squared_distance ** (kernel.power / 2) < 1
        self._slots = np.zeros((len(sigmas), n + 1), np.int64)
        self._cache_arguments = (
            _to_read_only(matrix.features),
            _to_read_only(matrix.distances),
            kernel.power == 1,
            np.minimum(gammas, 1e30),
            is_wide.astype(float),
            buffer[:cache_entries].reshape(len(sigmas), slot_count, n),
            self._slots,
            buffer[cache_entries:],
        )

    def fit(
        self,
        members: np.ndarray,
        y: np.ndarray,
        costs: np.ndarray,
        epsilons: np.ndarray,
        starts: np.ndarray | None = None,
        tolerance: float = TOLERANCE,
        step_limit: int = STEP_LIMIT,
    ) -> FitBatch:
        """Solve b problems in one call, without holding the GIL.

        Args:
            members: Each problem's index into `sigmas`, of shape (b,).
            y: The target, of shape (n,).
            costs: C for each problem and sample, of shape (b, n). A sample with zero cost is only predicted.
            epsilons: ε for each problem, of shape (b,).
            starts: Warm-start coefficients of shape (b, n), which may be infeasible; or None to start from zero.
            tolerance: The KKT violation at which a fit stops.
            step_limit: The maximum number of SMO steps of a fit.
        """
        betas = np.zeros(costs.shape) if starts is None else np.array(starts, float, order="C")
        residuals = np.empty(costs.shape)
        residuals[:] = y
        arguments = (np.array(members, np.int64), np.array(costs, float, order="C"), np.array(epsilons, float))
        intercept, violation, steps = fit_batch(
            *self._cache_arguments, *arguments, float(tolerance), int(step_limit), betas, residuals
        ).T
        return FitBatch(betas, y - residuals + intercept[:, None], intercept, violation, steps)


def fit_svr(
    X: np.ndarray,
    y: np.ndarray,
    kernel: Kernel,
    C: float | np.ndarray,
    epsilon: float,
    sigma: float,
    *,
    tolerance: float = TOLERANCE,
    step_limit: int = STEP_LIMIT,
    precise: bool = False,
) -> tuple[KernelRegressor, FitBatch]:
    """Fit one SVR to `X` (n, p) and `y` (n,), without a warm start.

    `C` is a scalar or has shape (n,). `precise` refines the float32 solution in float64, which a `tolerance` below
    about 1e-4 requires.

    Returns:
        The regressor, and the solver's results as a batch of one.
    """
    problem = (np.array([0]), y, np.broadcast_to(C, (1, len(y))), np.array([epsilon]))
    float32_tolerance = max(tolerance, TOLERANCE * float(np.ptp(y))) if precise else tolerance
    sigmas = np.array([sigma])
    fits = Solver(TrainingMatrix.from_features(X), kernel, sigmas).fit(*problem, None, float32_tolerance, step_limit)
    if precise:
        solver = Solver(TrainingMatrix.from_features(X, np.float64), kernel, sigmas)
        fits = solver.fit(*problem, fits.coefficients, tolerance, step_limit)
    support = fits.coefficients[0] != 0
    return KernelRegressor(kernel, sigma, X[support], fits.coefficients[0, support], float(fits.intercept[0])), fits


def compile_solver() -> None:
    """Compile the float32 solver, or load it from Numba's cache."""
    fit_svr(np.eye(2), np.arange(2.0), KERNELS["rbf"], 1.0, 0.1, 1.0)


def is_exact_fit_feasible(row_count: int, column_count: int) -> bool:
    """Return whether an exact fit takes only seconds: its kernel fits in the cache, or is cheap to recompute."""
    return 4 * row_count**2 <= MAX_CACHE_BYTES or row_count**2 * (column_count + PRECOMPUTE_THRESHOLD) <= 1.5e10


def estimate_fit_memory(row_count: int) -> int:
    """Return the peak bytes of a float32 fit: the kernel cache, a block's kernel and the arrays of a Newton step."""
    cache_bytes = min(4 * row_count**2, MAX_CACHE_BYTES)
    return cache_bytes + 4 * count_scratch_entries(row_count) + 24 * min(row_count, MAX_NEWTON_SIZE) ** 2


def _get_thread_buffer(byte_count: int) -> np.ndarray:
    if len(getattr(_thread_local, "buffer", ())) < byte_count:
        _thread_local.buffer = None  # freed first, so that two buffers never coexist
        _thread_local.buffer = np.empty(byte_count, np.uint8)
    return _thread_local.buffer[:byte_count]


def _to_read_only(array: np.ndarray) -> np.ndarray:
    """Arrays from Ray's object store are read-only; making all inputs so avoids compiling a second signature."""
    view = array.view()
    view.flags.writeable = False
    return view
