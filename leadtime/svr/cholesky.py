"""LAPACK's float32 Cholesky factorization, in place. Numba's version copies the matrix, and allocation is slow.

LAPACK is column-major, so the lower triangle here is its upper triangle.
"""

import numpy as np

from leadtime.svr.compiled import declare_scipy_routine, jit_allocating

_potrf = declare_scipy_routine("cython_lapack", "spotrf", 5)
_trsv = declare_scipy_routine("cython_blas", "strsv", 8)
_UPPER, _TRANSPOSE, _NO_TRANSPOSE, _NON_UNIT = (np.array([ord(letter)], np.uint8) for letter in "UTNN")


@jit_allocating
def factorize_cholesky(lower: np.ndarray) -> bool:
    """Overwrite the lower triangle of `lower` with its factor. Return False if it is not positive definite."""
    size, info = np.full(1, len(lower), np.int32), np.zeros(1, np.int32)
    _potrf(_UPPER.ctypes, size.ctypes, lower.ctypes, size.ctypes, info.ctypes)
    return info[0] == 0


@jit_allocating
def solve_cholesky(lower: np.ndarray, vector: np.ndarray) -> None:
    """vector ← (LLᵀ)⁻¹·vector."""
    size, stride = np.full(1, len(lower), np.int32), np.ones(1, np.int32)
    for transpose in (_TRANSPOSE, _NO_TRANSPOSE):
        _trsv(
            _UPPER.ctypes,
            transpose.ctypes,
            _NON_UNIT.ctypes,
            size.ctypes,
            lower.ctypes,
            size.ctypes,
            vector.ctypes,
            stride.ctypes,
        )
