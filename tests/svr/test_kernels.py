import numpy as np
import pytest
from scipy.spatial.distance import cdist

from leadtime.svr import kernels
from leadtime.svr.exponential import use_compiled_kernel


@pytest.mark.parametrize("min_sparse_operations", [0, np.inf])
def test_one_hot_distances_match_scipy(monkeypatch, min_sparse_operations):
    monkeypatch.setattr(kernels, "MIN_SPARSE_OPERATIONS", min_sparse_operations)
    rng = np.random.default_rng(0)
    X = np.column_stack([1e6 + rng.normal(size=700), np.eye(60)[rng.integers(60, size=700)]])
    squared = kernels.compute_squared_distances(X, X[:300])
    np.testing.assert_allclose(squared, cdist(X, X[:300], "sqeuclidean"), atol=1e-10)
    assert not squared.diagonal().any()


@pytest.mark.parametrize("name", kernels.KERNELS)
@pytest.mark.parametrize("sigma", [1e-6, 0.3, 1e6])
def test_compiled_kernel_matches_numpy(name, sigma):
    squared = np.append(0, np.geomspace(1e-20, 1e20, 9999)).reshape(10, -1)
    regressor = kernels.KernelRegressor(kernels.KERNELS[name], sigma, np.zeros((1, 1)), np.ones(1), 0.0)
    expected = regressor.kernel.evaluate(squared.copy(), sigma)
    np.testing.assert_allclose(
        use_compiled_kernel(regressor).kernel.evaluate(squared, sigma), expected, rtol=1e-13, atol=1e-35
    )


def test_regressor_state_round_trip_preserves_predictions():
    X = np.random.default_rng(0).random((5, 2))
    regressor = kernels.KernelRegressor(kernels.KERNELS["laplace"], 0.7, X[:3], np.array([1.0, -3.0, 2.0]), 0.5)
    restored = kernels.KernelRegressor.from_state(regressor.get_state())
    assert np.array_equal(restored.predict(X), regressor.predict(X))
