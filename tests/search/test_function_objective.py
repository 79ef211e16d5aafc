import numpy as np
from pandas.testing import assert_frame_equal

from leadtime.backends.population import LocalPopulation
from leadtime.backends.threads import open_thread_backend
from leadtime.optimizers import create
from leadtime.search import function_objective
from leadtime.search.loop import Search
from leadtime.search.space import Space


def compute_loss(parameters, fold):
    if fold == 3 and parameters[0] > 0.8:
        raise ValueError("late failure")
    return ((parameters - 0.4) ** 2).sum() + fold + 0.01 * np.sin(50 * parameters[0] + fold)


def run_search(worker_count, prune=True):
    space = Space(names=("a", "b"), low=(0, 0), high=(1, 1), logarithmic=False)
    optimizer = create("nhpso-jtvac", [0, 0], [1, 1], population=8, iterations=15, seed=0)
    with open_thread_backend(worker_count) as backend:
        objective = function_objective.FunctionObjective(backend, compute_loss, 5)
        search = Search(space, objective, optimizer, LocalPopulation(), prune=prune)
        while search.stop_reason is None:
            search.run_generation()
    return search.history


def test_sharding_changes_neither_pruning_nor_failures(monkeypatch):
    monkeypatch.setattr(function_objective, "MIN_TASK_SECONDS", 0)
    expected, sharded = run_search(1), run_search(40)
    assert min(expected.count_statuses()[status] for status in ("dropped", "failed")) > 0
    assert_frame_equal(sharded.to_frame(), expected.to_frame(), check_exact=True)
    np.testing.assert_array_equal(sharded.records["fold_scores"], expected.records["fold_scores"])


def test_pruning_saves_folds_and_keeps_best_score():
    pruned, exact = run_search(1), run_search(1, prune=False)
    assert np.isfinite(pruned.records["fold_scores"]).sum() < 0.9 * np.isfinite(exact.records["fold_scores"]).sum()
    assert pruned.best_scores[-1] == exact.best_scores[-1]
