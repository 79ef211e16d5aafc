"""The simpler models that a tuned one is compared with. Each gets the same columns, samples and target transform."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from leadtime.config.settings import SearchSettings
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.evaluation.metrics import to_optional
from leadtime.search.portable import PortableFunction
from leadtime.search.space import Space
from leadtime.svr.kernels import KERNELS
from leadtime.svr.solver import TrainingMatrix, fit_svr
from leadtime.tuning.cross_validation import CrossValidation
from leadtime.tuning.preprocessing import Preprocessing, create_encoder, fit_dataset_encoding
from leadtime.tuning.sampling import subsample_split
from leadtime.tuning.svr_tasks import Batch, FoldFits, SvrProblem, fit_folds
from leadtime.tuning.user_fitness import FitnessFunction, load_fitness_functions

GRID_SIZE = 9
# A baseline must not take longer than the search. Only boosted trees get more samples: as many as fit in memory.
MAX_SAMPLES = 6000
MAX_ENTRIES = 50_000_000
MAX_SPLIT_FEATURES = 64

type Predictor = Callable[[np.ndarray], np.ndarray]


class BaselinePredictions(NamedTuple):
    test: np.ndarray  # durations for `split.test`
    train_indices: np.ndarray  # the samples that the baseline was fitted on
    train: np.ndarray  # durations for those
    fold_scores: list[float | None] | None


def pack_baseline_fitness(settings: SearchSettings, name: str) -> dict[str, FitnessFunction]:
    """Return the user's fitness functions, in a form for any worker, if the baseline `name` is cross-validated."""
    functions = load_fitness_functions(settings.fitness if name in ("untuned_svr", "grid_svr") else ())
    return {reference: PortableFunction(function) for reference, function in functions.items()}


def run_baseline(
    dataset: Dataset,
    split: Split,
    preprocessing: Preprocessing,
    settings: SearchSettings,
    name: str,
    functions: Mapping[str, FitnessFunction],
) -> BaselinePredictions:
    """Fit the baseline `name` on `split.train`, and predict the training and hold-out samples.

    `functions` is the result of `pack_baseline_fitness`.
    """
    transform, fold_scores = preprocessing.target_transform, None
    encoding = fit_dataset_encoding(dataset, split.train, transform, settings.scaling)
    if preprocessing.selection is not None:
        encoding = encoding.select_columns(preprocessing.selection.kept)
    encoder = create_encoder(dataset, split.train, transform, encoding)
    max_samples = max(MAX_SAMPLES, MAX_ENTRIES // len(encoding.term_indices) if name == "boosted_trees" else 0)
    split = subsample_split(split, max_samples, settings.seed)
    problem = preprocessing.create_problem(dataset, split, settings)
    problem = replace(problem, cv=replace(problem.cv, functions=functions))
    X, y = encoder.transform(split.train), problem.cv.y
    if name == "median":
        predict: Predictor = lambda X: np.full(len(X), np.median(y))  # noqa: E731
    elif name == "untuned_svr":
        predict = _fit_untuned_svr(X, y)
        if settings.exact:  # A study compares its fold scores with the tuned models'.
            fold_scores = _cross_validate_untuned_svr(X, problem.cv)
    elif name == "grid_svr":
        predict = _fit_grid_svr(X, problem, preprocessing.space)
    else:
        predict = _fit_library_model(name, X, y, settings.seed)
    with threadpool_limits(1, "openmp"):
        test, train = encoder.predict_in_chunks(predict, split.test), predict(X)
    return BaselinePredictions(transform.to_durations(test), split.train, transform.to_durations(train), fold_scores)


def _fit_untuned_svr(X: np.ndarray, y: np.ndarray) -> Predictor:
    """Use scikit-learn's defaults: C = 1, epsilon = 0.1, gamma = 1 / (columns × variance)."""
    return fit_svr(X, y, KERNELS["rbf"], 1.0, 0.1, float(np.sqrt(X.shape[1] * X.var() / 2)) or 1.0)[0].predict


def _cross_validate_untuned_svr(X: np.ndarray, cv: CrossValidation) -> list[float | None]:
    predictions = np.concatenate([_fit_untuned_svr(X[fit], cv.y[fit])(X[validation]) for fit, validation in cv.folds])
    return [to_optional(score) for score in cv.compute_fold_scores(predictions[None])[0, 0]]


def _fit_grid_svr(X: np.ndarray, problem: SvrProblem, space: Space) -> Predictor:
    """Search the usual grid over C and sigma, with epsilon in the middle of its range."""
    matrix, cv = TrainingMatrix.from_features(X), problem.cv
    costs, epsilons, sigmas = np.geomspace(space.low, space.high, GRID_SIZE).T
    warm_starts, no_reference, _ = FoldFits.allocate(cv, 1)
    scores = {}
    for sigma, C in product(sigmas, costs):
        parameters = (C, epsilons[GRID_SIZE // 2], sigma)
        batch = Batch(np.array([parameters]), warm_starts, no_reference)
        warm_starts, predictions, _ = fit_folds(matrix, problem, batch, range(len(cv.folds)))
        scores[parameters] = cv.compute_score(predictions[0])
    return fit_svr(X, cv.y, problem.kernel, *min(scores, key=scores.__getitem__))[0].predict


def _fit_library_model(name: str, X: np.ndarray, y: np.ndarray, seed: int) -> Predictor:
    from sklearn import ensemble, linear_model, neural_network

    max_features = min(-(-X.shape[1] // 3), MAX_SPLIT_FEATURES)
    models: dict[str, Any] = {
        "elastic_net": linear_model.ElasticNetCV(alphas=20, eps=1e-3, cv=3, tol=1e-3, max_iter=200, random_state=seed),
        "random_forest": ensemble.RandomForestRegressor(
            50, max_features=max_features, min_samples_leaf=3, random_state=seed
        ),
        "boosted_trees": ensemble.HistGradientBoostingRegressor(random_state=seed),
        "adaboost": ensemble.AdaBoostRegressor(random_state=seed),
        "neural_network": neural_network.MLPRegressor(
            hidden_layer_sizes=(10,), activation="tanh", solver="lbfgs", max_iter=500, random_state=seed
        ),
    }
    # OpenMP's limit is per thread, and can be set only after scikit-learn has loaded the library.
    with threadpool_limits(1, "openmp"):
        return models[name].fit(X, y).predict
