"""The SVR solver as a scikit-learn regressor."""

import warnings
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, NonNegativeFloat, PositiveFloat, PositiveInt
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from leadtime.errors import InputError
from leadtime.estimators.checks import validate_parameters
from leadtime.svr.exponential import use_compiled_kernel
from leadtime.svr.kernels import KERNELS, Kernel
from leadtime.svr.solver import STEP_LIMIT, fit_svr

# A float32 kernel cannot reach a tolerance below this fraction of the target's range.
_MIN_FLOAT32_TOLERANCE = 1e-4


class _SvrParameters(BaseModel, allow_inf_nan=False):
    kernel: Literal[*KERNELS]  # type: ignore[valid-type]
    gamma: Literal["scale", "auto"] | PositiveFloat
    C: PositiveFloat
    tol: PositiveFloat
    epsilon: NonNegativeFloat
    max_iter: Literal[-1] | PositiveInt


class SVR(RegressorMixin, BaseEstimator):
    """Epsilon-support vector regression, with the parameters and fitted attributes of `sklearn.svm.SVR`.

    Args:
        kernel: "rbf" is exp(−gamma·d²) and "laplace" is exp(−gamma·d), in the Euclidean distance d.
        gamma: A positive number, "scale" or "auto". For "laplace", those two are the square roots of RBF's values.
        tol: The KKT violation at which the solver stops.
        C: The weight of the loss relative to the regularization.
        epsilon: The half-width of the tube within which errors have no loss.
        max_iter: The maximum number of solver steps, or -1 for the solver's default limit.
    """

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        gamma: str | float = "scale",
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        max_iter: int = -1,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to `X` (n_samples, n_features) and `y` (n_samples,). `sample_weight` multiplies each sample's C.

        Raises:
            InputError: If a parameter or `sample_weight` is invalid.
        """
        parameters = validate_parameters(self, _SvrParameters)
        features, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        target, kernel = target.astype(float), KERNELS[parameters.kernel]
        self.regressor_, fits = fit_svr(
            features,
            target,
            kernel,
            parameters.C * _validate_sample_weight(sample_weight, len(features)),
            parameters.epsilon,
            _compute_sigma(kernel, parameters.gamma, features),
            tolerance=parameters.tol,
            step_limit=STEP_LIMIT if parameters.max_iter == -1 else parameters.max_iter,
            precise=bool(parameters.tol < _MIN_FLOAT32_TOLERANCE * np.ptp(target)),
        )
        self.support_ = np.flatnonzero(fits.coefficients[0])
        self.n_support_ = np.array([len(self.support_)])
        self.support_vectors_ = self.regressor_.vectors
        self.dual_coef_ = self.regressor_.coefficients[None]
        self.intercept_ = np.array([self.regressor_.intercept])
        self.n_iter_ = int(fits.steps[0])
        self.fit_status_ = int(fits.violation[0] > parameters.tol)
        if self.fit_status_:
            message = (
                f"The solver did not converge to tol={parameters.tol:g} in {self.n_iter_} steps. "
                "Scale X and y, decrease C, or increase tol or max_iter."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the (n_samples,) predictions for `X` (n_samples, n_features)."""
        check_is_fitted(self)
        return use_compiled_kernel(self.regressor_).predict(validate_data(self, X, dtype=np.float64, reset=False))


def _compute_sigma(kernel: Kernel, gamma: str | float, X: np.ndarray) -> float:
    if isinstance(gamma, str):
        squared_scale = X.shape[1] * (X.var() if gamma == "scale" else 1) or 1
        gamma = float(squared_scale ** (-kernel.power / 2))
    return float((kernel.power * gamma) ** (-1 / kernel.power))


def _validate_sample_weight(sample_weight: Any, sample_count: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(sample_count)
    if np.isscalar(sample_weight):
        sample_weight = np.full(sample_count, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (sample_count,):
        raise InputError(f"sample_weight must have shape {(sample_count,)}, got {weights.shape}.")
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must be non-negative, and the weights cannot all be zero.")
    return weights
