"""The search of `leadtime tune` as a scikit-learn regressor."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from leadtime.backends.selection import open_backend
from leadtime.config.settings import Settings
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.errors import InputError
from leadtime.estimators.checks import to_seed
from leadtime.estimators.cv_results import build_cv_results
from leadtime.tuning.estimate import estimate_resources
from leadtime.tuning.fit import fit_model

_VALIDATION_OPTIONS = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class SwarmSVR(RegressorMixin, BaseEstimator):
    """An SVR that scales its columns and target, tunes C, epsilon and sigma by cross-validation, and refits.

    `cv` is a number of folds, a splitter or a list of splits. `n_jobs` counts cores and `random_state` is the seed.
    The other parameters are the settings of `leadtime.tune`, with defaults that suit a target of any sign.

    After `fit`: `best_params_` (for the scaled data), `best_score_` (the negated fitness, so that higher is better),
    `best_index_`, `cv_results_`, `kernel_` and `n_splits_`.
    """

    def __init__(
        self,
        *,
        optimizer: str = "nhpso-jtvac",
        population: int = 20,
        iterations: int = 100,
        fitness: str = "mse",
        cv: Any = 5,
        kernel: str = "auto",
        c_range: tuple[float, float] | None = None,
        epsilon_range: tuple[float, float] | None = None,
        sigma_range: tuple[float, float] | None = None,
        scaling: str = "skew",
        target_scaling: str = "minmax",
        learn_weights: bool = True,
        early_stop: bool = True,
        exact: bool = False,
        time_limit: float | None = None,
        backend: str = "local",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.optimizer = optimizer
        self.population = population
        self.iterations = iterations
        self.fitness = fitness
        self.cv = cv
        self.kernel = kernel
        self.c_range = c_range
        self.epsilon_range = epsilon_range
        self.sigma_range = sigma_range
        self.scaling = scaling
        self.target_scaling = target_scaling
        self.learn_weights = learn_weights
        self.early_stop = early_stop
        self.exact = exact
        self.time_limit = time_limit
        self.backend = backend
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Tune and fit on `X` (n, p), which may contain NaN, and `y` (n,). `groups` (n,) are passed to the splitter.

        Raises:
            InputError: If a parameter is invalid, or `fitness` or `target_scaling` needs a positive `y`.
        """
        X, y = validate_data(self, X, y, y_numeric=True, **_VALIDATION_OPTIONS)
        target = np.asarray(y, float)
        split, settings = self._create_split(np.asarray(X), target, groups), self._create_settings(target)
        dataset = Dataset.from_arrays(
            _to_frame(X), target, None if groups is None else pd.factorize(np.asarray(groups))[0]
        )
        with open_backend(settings, estimate_resources(dataset, split, settings)) as backend:
            model = fit_model(dataset, split, settings, backend)
        (self.svr_,), self.target_transform_ = model.ensemble.members, model.target_transform
        self.kernel_, self.n_splits_ = model.preprocessing.kernel, model.history.records["fold_scores"].shape[-1]
        candidates = [model.preprocessing.space.to_dict(row) for row in model.history.records["parameters"]]
        self.cv_results_, self.best_index_ = build_cv_results(model.history, candidates), model.best_index
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return predictions (n,) for `X` (n, p)."""
        check_is_fitted(self)
        features = _to_frame(validate_data(self, X, reset=False, **_VALIDATION_OPTIONS))
        return self.target_transform_.inverse_transform(self.svr_.predict(features))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _create_settings(self, target: np.ndarray) -> Settings:
        parameters = self.get_params(deep=False)
        del parameters["cv"]
        seed, workers = to_seed(parameters.pop("random_state")), effective_n_jobs(parameters.pop("n_jobs"))
        settings = Settings.from_layers(
            parameters, seed=seed, workers=workers, baselines=False, ensemble=False, use_open_orders=False
        )
        if len(settings.fitness) != 1:
            raise InputError(f"The parameter 'fitness' must be one metric, got {self.fitness!r}.")
        if target.min() <= 0 and (settings.fitness[0] in ("mape", "log_error") or settings.target_scaling == "log"):
            raise InputError(
                f"Ratios and logarithms need a target above zero, and the minimum of y is {target.min():g}. "
                "Use fitness 'mse', 'rmse' or 'mae' with target_scaling 'minmax'."
            )
        return settings

    def _create_split(self, X: np.ndarray, target: np.ndarray, groups: ArrayLike | None) -> Split:
        check_consistent_length(X, groups)
        # scikit-learn's plain folds would ignore the groups.
        splitter = GroupKFold(self.cv) if groups is not None and isinstance(self.cv, Integral) else check_cv(self.cv)
        indices = np.arange(len(X))
        folds = [(indices[fit], indices[validation]) for fit, validation in splitter.split(X, target, groups)]
        if not folds or not all(len(part) for fold in folds for part in fold):
            raise InputError("cv must give at least one split, each with training and validation samples.")
        return Split(indices, indices[:0], folds, "random")


def _to_frame(X: ArrayLike) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x")
