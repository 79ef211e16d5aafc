"""A hyperparameter search for any scikit-learn estimator."""

import math
import re
from collections.abc import Mapping
from copy import copy
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from sklearn import clone, config_context, get_config
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import RandomizedSearchCV, check_cv, cross_validate
from sklearn.utils import Tags, get_tags, indexable

from leadtime.errors import InputError
from leadtime.estimators.checks import to_seed
from leadtime.estimators.cv_results import build_cv_results
from leadtime.progress import ProgressCallback
from leadtime.search.distributions import DistributionSpace
from leadtime.search.function_objective import CRASH_MESSAGE
from leadtime.search.tasks import NOT_FINITE_MESSAGE
from leadtime.storage.directory import Location
from leadtime.workflows.search import (
    SEARCH_SETTINGS,
    AllCandidatesFailedError,
    Problem,
    create_search_settings,
    solve_problem,
)


class SwarmSearchCV(RandomizedSearchCV):
    """Like `RandomizedSearchCV`, whose prediction methods it inherits, but an optimizer proposes the candidates.

    `estimator`, `param_distributions`, `scoring` (one scorer), `cv`, and `refit` (a bool) are scikit-learn's.
    `n_jobs` counts cores, by default all. `random_state` is the seed, also of an estimator or splitter that has none.
    `exact` turns pruning off. The others are as for `minimize`.

    After `fit`: `best_params_`, `best_score_`, `best_index_`, `best_estimator_`, `scorer_`, `n_splits_`, and
    `cv_results_`, which also has each candidate's `generation`, `status` and `error`.
    """

    multimetric_: ClassVar = False

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        scoring: Any = None,
        cv: Any = None,
        refit: bool = True,
        optimizer: str = "nhpso-jtvac",
        optimizer_options: Mapping[str, Mapping[str, float]] | None = None,
        population: int = 10,
        iterations: int = 20,
        early_stop: bool = True,
        exact: bool = False,
        time_limit: float | None = None,
        backend: str = "auto",
        address: str | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        out: Location | None = None,
        resume: bool = False,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.estimator = estimator
        self.param_distributions = param_distributions
        self.scoring = scoring
        self.cv = cv
        self.refit = refit
        self.optimizer = optimizer
        self.optimizer_options = optimizer_options
        self.population = population
        self.iterations = iterations
        self.early_stop = early_stop
        self.exact = exact
        self.time_limit = time_limit
        self.backend = backend
        self.address = address
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.out = out
        self.resume = resume
        self.progress = progress

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, then refit the best candidate. `groups` goes to the splitter, and other `params` to `fit`.

        Raises:
            InputError: If a parameter of the search is invalid, or `out` is in use.
            Exception: If every candidate fails, that of the first one.
        """
        if isinstance(self.scoring, list | tuple | set | dict) or not isinstance(self.refit, bool):
            raise InputError(f"`scoring` must be one scorer and `refit` a bool, got {self.scoring!r}, {self.refit!r}.")
        seed = to_seed(self.random_state)
        values = {name: getattr(self, name) for name in (*SEARCH_SETTINGS, "backend", "address") if name != "seed"}
        # None and -1 mean every core of the backend, which may be a cluster.
        workers = None if self.n_jobs in (None, -1) else joblib.effective_n_jobs(self.n_jobs)
        settings = create_search_settings(values | {"seed": seed, "workers": workers})
        X, y, groups = indexable(X, y, params.pop("groups", None))
        space = DistributionSpace(self.param_distributions, seed)
        scorer, folds = check_scoring(self.estimator, self.scoring), self._create_folds(X, y, groups, seed)
        create_estimator, evaluate = _create_functions(self.estimator, space, seed, X, y, folds, scorer, params)
        identity = {} if self.out is None else self._describe_problem(space, (X, y, folds, params))

        def describe(parameters: np.ndarray) -> dict[str, Any]:
            return {f"param_{name}": _to_json(value) for name, value in space.to_dict(parameters).items()}

        problem = Problem(evaluate, space, len(folds), identity, describe)
        try:
            result = solve_problem(problem, settings, self.out, self.resume, self.progress)
        except AllCandidatesFailedError as error:
            # The fault is then usually in the data, and the estimator's own exception and traceback explain it.
            if error.reason not in (CRASH_MESSAGE, NOT_FINITE_MESSAGE):
                for fold in range(len(folds)):
                    evaluate(error.parameters, fold)
            raise
        parameters = result.history.records["parameters"]
        self.cv_results_ = build_cv_results(result.history, list(map(space.to_dict, parameters)))
        self.cv_results_["error"] = result.frame["error"].to_numpy(object, na_value=None)
        self.scorer_, self.n_splits_, self.best_index_ = scorer, len(folds), result.best_index
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        if self.refit:
            self.best_estimator_ = create_estimator(parameters[self.best_index_])
            self.best_estimator_.fit(*((X,) if y is None else (X, y)), **params)
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    def _create_folds(self, X: Any, y: Any, groups: Any, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        splitter = copy(check_cv(self.cv, y, classifier=is_classifier(self.estimator)))
        if getattr(splitter, "random_state", seed) is None:
            splitter.random_state = seed
        if not (folds := list(splitter.split(X, y, groups))):
            raise InputError(f"`cv` must give at least one split, got {self.cv!r}.")
        return folds

    def _describe_problem(self, space: DistributionSpace, data: Any) -> dict[str, Any]:
        probes = space.to_parameters(np.random.default_rng(0).random((100, space.dimension_count)))
        parameters = {"class": type(self.estimator), **self.estimator.get_params()}
        return {
            "estimator": {name: _to_json(value) for name, value in parameters.items()},
            "param_distributions": joblib.hash([_to_json(space.to_dict(row)) for row in probes]),
            "scoring": _to_json(self.scoring),
            "data or cv": joblib.hash(data),
        }


def _create_functions(
    estimator: Any, space: DistributionSpace, seed: int, X: Any, y: Any, folds: list[Any], scorer: Any, params: Any
) -> tuple[Any, Any]:
    """Return closures, which are pickled by value, so that a worker does not import this module's dependencies."""
    config = get_config()

    def create_estimator(parameters: np.ndarray) -> Any:
        candidate = clone(estimator).set_params(**clone(space.to_dict(parameters), safe=False))
        unseeded = (name for name, value in candidate.get_params().items() if value is None)
        return candidate.set_params(**{name: seed for name in unseeded if name.split("__")[-1] == "random_state"})

    def evaluate(parameters: np.ndarray, fold: int) -> float:
        with config_context(**config):
            candidate = create_estimator(parameters)
            scores = cross_validate(
                candidate, X, y, cv=[folds[fold]], scoring=scorer, params=params, error_score="raise"
            )
        return -float(scores["test_score"][0])

    return create_estimator, evaluate


def _to_json(value: Any) -> Any:
    """Return a JSON scalar unchanged, and anything else as its `repr` without memory addresses."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
