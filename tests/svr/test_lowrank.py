import numpy as np
import pytest

from leadtime.svr import lowrank, solver
from leadtime.svr.kernels import KERNELS


@pytest.mark.parametrize(("kernel", "sigma"), [("rbf", 0.4), ("laplace", 2.0)])
def test_low_rank_error_is_close_to_exact_fit_on_all_samples(kernel, sigma, monkeypatch):
    for name, size in {"LANDMARK_COUNT": 200, "BATCH_SIZE": 1000, "HESSIAN_SAMPLE_COUNT": 1500}.items():
        monkeypatch.setattr(lowrank, name, size)
    rng = np.random.default_rng(0)
    X = rng.random((5000, 2))
    X[1::2] = X[::2]
    truth = np.sin(5 * X[:, 0]) * X[:, 1]
    y, parameters = truth + rng.laplace(0, 0.3, len(X)), (KERNELS[kernel], 2.0, 0.05, sigma)

    def compute_error(regressor):
        return np.abs(regressor.predict(X) - truth).mean()

    low_rank_error = compute_error(lowrank.fit_low_rank(X.__getitem__, y, *parameters))
    assert low_rank_error < 1.3 * compute_error(solver.fit_svr(X, y, *parameters)[0])
    assert low_rank_error < 0.5 * compute_error(solver.fit_svr(X[:200], y[:200], *parameters)[0])
