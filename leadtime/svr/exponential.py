"""Kernel values from squared distances, with an exponential that vectorizes.

The C library's exp does not vectorize, nor does NumPy's in float64 on a CPU without AVX-512.
"""

import math
from dataclasses import replace

import numpy as np

from leadtime.svr.compiled import bitcast_to_float32, jit_entry_point, jit_no_alloc
from leadtime.svr.kernels import Kernel, KernelRegressor

# The Taylor series of 2^t, highest power first. On [−½, ½] it is exact to float64.
_TAYLOR_COEFFICIENTS = tuple(math.log(2) ** k / math.factorial(k) for k in range(12, -1, -1))


@jit_no_alloc
def _compute_power_of_two(integer_part: float) -> np.float32:
    return bitcast_to_float32(np.int32((np.int32(integer_part) + 127) << 23))


@jit_no_alloc
def _compute_shifted_exp(exponent: np.float32, shift: np.float32) -> np.float32:
    """Return exp(exponent) − shift in float32, without cancellation where both are near 1."""
    f32 = np.float32
    base2_exponent = max(exponent * f32(1.442695041), f32(-60))
    integer_part = np.floor(base2_exponent + f32(0.5))
    t = base2_exponent - integer_part
    # 2^t − 1 on [−½, ½].
    tail = f32(1.339887440e-3) + t * f32(1.535336188e-4)
    polynomial = t * (
        f32(6.931472029e-1)
        + t * (f32(2.402264791e-1) + t * (f32(5.550332471e-2) + t * (f32(9.618437357e-3) + t * tail)))
    )
    power = _compute_power_of_two(integer_part)
    return power * polynomial + (power - shift)


@jit_no_alloc
def _compute_exp(exponent: float) -> float:
    base2_exponent = max(exponent / math.log(2), -120.0)
    integer_part = np.floor(base2_exponent + 0.5)
    total = 0.0
    for coefficient in _TAYLOR_COEFFICIENTS:
        total = total * (base2_exponent - integer_part) + coefficient
    return total * _compute_power_of_two(integer_part)


@jit_no_alloc
def apply_kernel(squared: np.ndarray, is_laplace: bool, gamma: float, shift: float) -> None:
    """Overwrite a row of squared distances with its kernel values minus `shift`."""
    if is_laplace:
        for j in range(len(squared)):
            squared[j] = np.sqrt(squared[j])
    if squared.itemsize == 4:
        gamma32, shift32 = np.float32(gamma), np.float32(shift)
        for j in range(len(squared)):
            squared[j] = _compute_shifted_exp(-gamma32 * np.float32(squared[j]), shift32)
    else:
        for j in range(len(squared)):
            squared[j] = _compute_exp(-gamma * squared[j]) - shift


@jit_entry_point
def _apply_kernel_to_rows(squared: np.ndarray, is_laplace: bool, gamma: float) -> None:
    for i in range(len(squared)):
        apply_kernel(squared[i], is_laplace, gamma, 0.0)


class _CompiledKernel(Kernel):
    def evaluate(self, squared: np.ndarray, sigma: float) -> np.ndarray:
        _apply_kernel_to_rows(squared, self.power == 1, float(self.compute_gamma(sigma)))
        return squared


def use_compiled_kernel(regressor: KernelRegressor) -> KernelRegressor:
    """Return a copy that predicts faster, for callers that load Numba anyway. A saved model predicts without it."""
    return replace(regressor, kernel=_CompiledKernel(regressor.kernel.name, regressor.kernel.power))
