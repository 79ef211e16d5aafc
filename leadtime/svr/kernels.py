"""The kernels, defined once for tuning, prediction and export.

Both have the form exp(−gamma · d^power) in the Euclidean distance d.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

# Entries in one chunk of a distance matrix: few enough to fit in the CPU cache.
CHUNK_ENTRIES = 100_000
# A sparse product is faster below this density, and repays importing scipy.sparse above this many multiplications.
MAX_SPARSE_DENSITY = 0.12
MIN_SPARSE_OPERATIONS = 1e9


@dataclass(frozen=True)
class Kernel:
    name: str
    power: int

    def compute_gamma[Sigma: (float, np.ndarray)](self, sigma: Sigma) -> Sigma:
        """Return 1/(2σ²) for RBF, which is scikit-learn's `gamma`, and 1/σ for Laplace."""
        return 1 / (self.power * sigma**self.power)

    def evaluate(self, squared: np.ndarray, sigma: float) -> np.ndarray:
        """Overwrite the squared distances `squared` with kernel values, and return that array."""
        if self.power == 1:
            np.sqrt(squared, out=squared)
        squared *= -self.compute_gamma(sigma)
        return np.exp(squared, out=squared)

    def compute_log_derivative(self, squared: np.ndarray, sigma: float) -> np.ndarray | float:
        """Return the derivative of the kernel's logarithm in the squared distance; zero at Laplace's cusp."""
        if self.power == 2:
            return -self.compute_gamma(sigma)
        return -self.compute_gamma(sigma) / (2 * np.sqrt(np.where(squared > 1e-12, squared, np.inf)))


KERNELS = {"rbf": Kernel("rbf", power=2), "laplace": Kernel("laplace", power=1)}


@dataclass(frozen=True)
class Points:
    """The rows `b` (m, p) to which distances are computed. Preparing them costs more than a few distances."""

    b: np.ndarray

    def iterate_distance_chunks(self, a: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield slices of the rows of `a` (n, p), each with its squared distances to the rows of `b`.

        The chunks share one buffer: each is valid only until the next is yielded.
        """
        b = self.b
        if is_sparse := len(a) * b.size > MIN_SPARSE_OPERATIONS and np.count_nonzero(b) < MAX_SPARSE_DENSITY * b.size:
            from scipy.sparse import csr_array
        center, right = self._prepare(is_sparse=True) if is_sparse else self._dense_operands
        chunk_size = max(CHUNK_ENTRIES // max(len(b), 1), min(b.shape[1], 256), 1)
        buffer = np.empty((min(chunk_size, len(a)), len(b)))
        for start in range(0, len(a), chunk_size):
            rows = slice(start, start + chunk_size)
            centered = a[rows] - center
            left = np.column_stack([centered, np.einsum("ij,ij->i", centered, centered), np.ones(len(centered))])
            chunk = csr_array(left) @ right if is_sparse else np.matmul(left, right, out=buffer[: len(centered)])
            yield rows, chunk.clip(0, np.inf, out=chunk)

    @cached_property
    def _dense_operands(self) -> tuple[np.ndarray | float, np.ndarray]:
        return self._prepare(is_sparse=False)

    def _prepare(self, is_sparse: bool) -> tuple[np.ndarray | float, np.ndarray]:
        # Centering reduces cancellation; the median does so while preserving the zeros of one-hot features.
        center = (np.median if is_sparse else np.mean)(self.b, axis=0) if len(self.b) else 0.0
        b = self.b - center
        # |a|² − 2ab + |b|² as a single product. The factor 1 − 1e-13 makes equal rows clip to exactly zero: Laplace's
        # square root would amplify their rounding error, which depends on the other rows of `a`.
        right = np.vstack([-2 * b.T, np.ones(len(b)), (1 - 1e-13) * np.einsum("ij,ij->i", b, b)])
        return center, np.ascontiguousarray(right) if is_sparse else right


def compute_squared_distances(a: np.ndarray, b: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """Return the (n, m) squared Euclidean distances between the rows of `a` (n, p) and of `b` (m, p)."""
    squared: np.ndarray = np.empty((len(a), len(b)), dtype)
    for rows, chunk in Points(b).iterate_distance_chunks(a):
        squared[rows] = chunk
    return squared


@dataclass(frozen=True)
class KernelRegressor:
    """A fitted support vector regressor."""

    kind: ClassVar[str] = "svr"
    predicts_quantiles: ClassVar[bool] = False

    kernel: Kernel
    sigma: float
    vectors: np.ndarray  # (m, p) support vectors
    coefficients: np.ndarray  # (m,)
    intercept: float

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the (n,) predictions for the encoded features `X` (n, p)."""
        predictions = np.empty(len(X))
        for rows, chunk in self._points.iterate_distance_chunks(X):
            predictions[rows] = self.predict_from_distances(chunk)
        return predictions

    @cached_property
    def _points(self) -> Points:
        return Points(self.vectors)

    def predict_from_distances(self, squared: np.ndarray) -> np.ndarray:
        """Return predictions from the (n, m) squared distances to `vectors`, which are overwritten by the kernel."""
        return self.kernel.evaluate(squared, self.sigma) @ self.coefficients + self.intercept

    def get_state(self) -> dict[str, Any]:
        """Return the strings, numbers and arrays that `from_state` needs."""
        return {
            "kernel": self.kernel.name,
            "sigma": float(self.sigma),
            "intercept": float(self.intercept),
            "vectors": self.vectors,
            "coefficients": self.coefficients,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(
            KERNELS[state["kernel"]], state["sigma"], state["vectors"], state["coefficients"], state["intercept"]
        )
