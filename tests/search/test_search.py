"""The generation loop, on a plain function and on a small SVR problem that scikit-learn can check."""

from contextlib import contextmanager

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.model_selection import KFold, cross_val_score
from sklearn.svm import SVR

from leadtime.backends.population import LocalPopulation
from leadtime.backends.threads import open_thread_backend
from leadtime.config.settings import Settings
from leadtime.errors import LeadtimeError
from leadtime.features.target_transform import TargetTransform
from leadtime.search.loop import Search, create_optimizer
from leadtime.search.objective import BatchScores, Status
from leadtime.search.space import Space
from leadtime.svr.kernels import KERNELS
from leadtime.svr.solver import TrainingMatrix
from leadtime.tuning import svr_tasks
from leadtime.tuning.cross_validation import CrossValidation
from leadtime.tuning.svr_objective import SVR_PARAMETERS, SvrEvaluator, SvrObjective

SPACE = Space(names=SVR_PARAMETERS, low=(1, 0.001, 0.01), high=(1000, 1, 10))
RNG = np.random.default_rng(0)
X = RNG.random((250, 3))
TARGET = 10 + 3 * np.sin(4 * X[:, 0]) + 4 * X[:, 1] + RNG.normal(0, 0.4, 250)
FOLDS = list(KFold(5).split(X))
TRANSFORM = TargetTransform.fit(TARGET, "minmax", 0)


class FunctionObjective:
    """A stateless `Objective` for a function that maps parameters (b, parameter count) to scores (b,)."""

    fitness, fold_count = ("value",), 1

    def __init__(self, function):
        self._function = function

    def evaluate(self, members, parameters, thresholds):
        scores = self._function(parameters)[:, None]
        return BatchScores(scores, scores[:, :, None], np.full(len(members), Status.SCORED))

    def get_state(self):
        return {}

    def set_state(self, state):
        pass


class FailingEvaluator(SvrEvaluator):
    """Returns a NaN prediction for each candidate whose parameters satisfy `should_fail`."""

    def __init__(self, should_fail, *arguments):
        super().__init__(*arguments)
        self._should_fail = should_fail

    def fit_batch(self, batch):
        fits = super().fit_batch(batch)
        fits.predictions[self._should_fail(batch.parameters), 0] = np.nan
        return fits


@contextmanager
def open_search(worker_count=1, should_fail=None, state=None, **overrides):
    defaults = {"recipe": "shipyard", "fitness": "mae", "population": 8, "iterations": 8}
    settings = Settings.from_layers(defaults, overrides)
    cv = CrossValidation(TARGET, TRANSFORM, FOLDS, settings.fitness)
    with open_thread_backend(worker_count) as backend:
        arguments = (
            backend,
            TrainingMatrix.from_features(X),
            svr_tasks.SvrProblem(cv, KERNELS["rbf"], settings.step_limit),
        )
        evaluator = FailingEvaluator(should_fail, *arguments) if should_fail else SvrEvaluator(*arguments)
        yield Search(
            SPACE,
            SvrObjective(evaluator, settings.population),
            create_optimizer(settings, SPACE.dimension_count),
            LocalPopulation(),
            prune=not settings.exact,
            early_stop=settings.early_stop,
            state=state,
        )


def run_search(**options):
    with open_search(**options) as search:
        while not search.stop_reason:
            search.run_generation()
    return search


def compute_reference_score(row):
    """Return scikit-learn's cross-validated MAE for the parameters in a history row."""
    svr = SVR(C=row.C, epsilon=row.epsilon, gamma=1 / (2 * row.sigma**2))
    scores = cross_val_score(svr, X, TRANSFORM.transform(TARGET), cv=FOLDS, scoring="neg_mean_absolute_error")
    return -TRANSFORM.scale * scores.mean()


def test_search_minimizes_plain_function_over_any_space():
    minimum = {"a": 1.0, "b": -2.0, "fixed": 7.0, "c": 30.0, "d": 0.5}
    space = Space(names=tuple(minimum), low=(-5, -5, 7, 25, -5), high=(5, 5, 7, 35, 5), logarithmic=False)
    objective = FunctionObjective(lambda parameters: ((parameters - list(minimum.values())) ** 2).sum(axis=1))
    optimizer = create_optimizer(Settings.from_layers(optimizer="pso", iterations=80), space.dimension_count)
    search = Search(space, objective, optimizer, LocalPopulation())
    while not search.stop_reason:
        search.run_generation()

    history = search.history.to_frame()
    assert (space.dimension_count, search.stop_reason, len(history)) == (4, "iterations", 20 * 81)
    assert list(history) == ["generation", "member", *minimum, "score", "status"]
    assert set(history["fixed"]) == {7}
    best = search.history.records["parameters"][search.history.select_best_index()]
    assert space.to_dict(best) == pytest.approx(minimum, abs=0.05)


@pytest.mark.slow
def test_warm_started_scores_match_scikit_learn():
    history = run_search(exact=True).history.to_frame()
    assert set(history["status"]) <= {"scored", "cached"}
    for row in history.iloc[::6].itertuples():
        assert row.score == pytest.approx(compute_reference_score(row), rel=5e-3)


@pytest.mark.slow
def test_no_pruned_candidate_beats_best_score():
    history = run_search().history.to_frame()
    pruned = history[history["status"] == "dropped"]
    assert len(pruned) > 10 and pruned["score"].isna().all()
    assert min(compute_reference_score(row) for row in pruned.itertuples()) > history["score"].min()


@pytest.mark.parametrize("worker_count", [2, 50])
def test_sharding_does_not_change_history(worker_count, monkeypatch):
    expected = run_search().history.to_frame()
    monkeypatch.setattr(svr_tasks, "BATCH_ENTRIES", 1)
    assert_frame_equal(run_search(worker_count=worker_count).history.to_frame(), expected, check_exact=True)


def test_genetic_search_prunes_nothing_and_caches_duplicates():
    history = run_search(optimizer="ga").history.to_frame()
    assert set(history["status"]) == {"scored", "cached"}
    by_candidate = history.groupby(["C", "epsilon", "sigma"])
    assert (by_candidate["score"].nunique() == 1).all()
    assert by_candidate.ngroups == (history["status"] == "scored").sum()


def test_search_continues_from_saved_state():
    with open_search() as search:
        for _ in range(4):
            search.run_generation()
    resumed = run_search(state=search.get_state())
    assert_frame_equal(resumed.history.to_frame(), run_search().history.to_frame(), check_exact=True)


def test_failed_candidate_is_never_best():
    history = run_search(should_fail=lambda parameters: parameters[:, 0] > 30).history
    assert history.count_statuses()["failed"] > 0
    assert history.records["parameters"][history.select_best_index()][0] <= 30
    with pytest.raises(LeadtimeError, match="No candidate could be scored"):
        run_search(should_fail=lambda parameters: parameters[:, 0] > 0).history.select_best_index()


def test_early_stop_costs_less_than_standard_error_between_folds():
    early, full = run_search(iterations=60, early_stop=True), run_search(iterations=60)
    assert early.stop_reason == "early_stop" and early.history.generation_count < 30
    fold_scores = full.history.records["fold_scores"][full.history.select_best_index(), 0]
    assert early.history.best_scores[-1][0] - full.history.best_scores[-1][0] < fold_scores.std(ddof=1) / np.sqrt(5)
