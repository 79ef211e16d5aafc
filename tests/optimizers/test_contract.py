"""The contract of every optimizer, with one objective and with several."""

import pickle
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest

from leadtime.config.settings import OptimizerName
from leadtime.errors import InputError
from leadtime.optimizers import OPTIMIZERS, create

pytestmark = pytest.mark.filterwarnings("error")
parametrize_optimizers = pytest.mark.parametrize("name", OPTIMIZERS)
parametrize_objective_counts = pytest.mark.parametrize("objectives", [1, 2])

LOWER, UPPER = np.array([-3.0, 0.1, 10.0]), np.array([0.3, 0.7, 1000.0])


def make_optimizer(name, dimensions=3, **overrides):
    arguments = {"population": 7, "iterations": 6, "seed": 1} | overrides
    return create(name, LOWER[:dimensions], UPPER[:dimensions], **arguments)


def evaluate_spheres(points, objectives=1, center=0.3):
    unit = (points - LOWER[: points.shape[1]]) / (UPPER - LOWER)[: points.shape[1]]
    return np.column_stack([1 + ((unit - center - 0.2 * k) ** 2).sum(axis=1) for k in range(objectives)])


def run_generations(optimizer, objective, generation_count=7):
    """Return all proposed points, after checking each generation's shape and bounds."""
    proposed = []
    for _ in range(generation_count):
        points, bars = optimizer.ask()
        assert points.shape == (optimizer.population, optimizer.dimensions) and points.dtype == np.float64
        assert ((optimizer.lower <= points) & (points <= optimizer.upper)).all()
        assert bars.shape == (optimizer.population,) and not np.isnan(bars).any()
        optimizer.tell(objective(points))
        proposed.append(points)
    return np.vstack(proposed)


def test_settings_list_every_optimizer():
    assert set(get_args(OptimizerName)) == set(OPTIMIZERS)


@parametrize_optimizers
@pytest.mark.parametrize(("dimensions", "population"), [(1, 2), (2, 3), (3, 7)])
def test_best_score_is_minimum_of_told_scores(name, dimensions, population):
    optimizer = make_optimizer(name, dimensions, population=population)
    proposed = run_generations(optimizer, evaluate_spheres)
    assert optimizer.best_score == evaluate_spheres(proposed).min()
    assert np.array_equal(optimizer.best_point, proposed[evaluate_spheres(proposed).argmin()])


@parametrize_optimizers
@pytest.mark.parametrize(("population", "objectives"), [(2, 2), (3, 5), (5, 2), (9, 3), (26, 2)])
def test_multi_objective_search_supports_any_population(name, population, objectives):
    optimizer = make_optimizer(name, population=population, objectives=objectives)
    proposed = run_generations(optimizer, lambda points: evaluate_spheres(points, objectives), generation_count=3)
    assert optimizer.best_score == pytest.approx(
        evaluate_spheres(proposed, objectives).prod(axis=1).min() ** (1 / objectives)
    )
    assert np.isposinf(optimizer.ask().bars).all()


@parametrize_optimizers
def test_points_stay_in_bounds_when_optimum_is_outside(name):
    optimizer = make_optimizer(name)
    proposed = run_generations(optimizer, lambda points: evaluate_spheres(points, center=5))
    assert optimizer.best_score == evaluate_spheres(proposed, center=5).min()


@parametrize_optimizers
@parametrize_objective_counts
def test_candidates_do_not_accumulate_on_boundary(name, objectives):
    iterations = 8 if name == "tpe" else 60  # TPE is slow
    optimizer = make_optimizer(name, population=20, iterations=iterations, objectives=objectives)
    proposed = run_generations(optimizer, lambda points: evaluate_spheres(points, objectives), iterations + 1)
    is_on_bound = np.isclose(proposed, LOWER) | np.isclose(proposed, UPPER)
    assert is_on_bound.all(axis=1).mean() < 0.02
    assert is_on_bound.any(axis=1).mean() < 0.2


def test_velocity_stays_finite_with_inertia_of_two():
    optimizer = make_optimizer("pso", iterations=1100, inertia=2, inertia_end=2)
    run_generations(optimizer, evaluate_spheres, generation_count=1101)
    assert np.abs(optimizer.velocity).max() == 0.2


@parametrize_optimizers
@parametrize_objective_counts
@pytest.mark.parametrize("failure", [np.nan, -np.inf])
def test_failed_candidates_are_never_best(name, objectives, failure):
    optimizer = make_optimizer(name, objectives=objectives)
    middle = (LOWER[0] + UPPER[0]) / 2
    failing_side = optimizer.ask().points[0, 0] > middle

    def objective(points):
        scores = evaluate_spheres(points, objectives)
        scores[(points[:, 0] > middle) == failing_side, -1] = failure
        return scores

    run_generations(optimizer, objective)
    assert 1 <= optimizer.best_score < np.inf
    assert (optimizer.best_point[0] > middle) != failing_side


@parametrize_optimizers
@parametrize_objective_counts
def test_search_continues_without_best_point_while_all_candidates_fail(name, objectives):
    optimizer = make_optimizer(name, objectives=objectives)
    proposed = run_generations(optimizer, lambda points: np.full((7, objectives), np.nan), generation_count=3)
    assert optimizer.best_point is None and optimizer.best_score == np.inf
    assert len(np.unique(proposed, axis=0)) == 21
    run_generations(optimizer, lambda points: evaluate_spheres(points, objectives), generation_count=3)
    assert optimizer.best_score < 2


@parametrize_optimizers
def test_ties_resolve_to_earliest_candidate(name):
    optimizer = make_optimizer(name)
    proposed = run_generations(optimizer, lambda points: np.ones(7))
    assert np.array_equal(optimizer.best_point, proposed[0])


@parametrize_optimizers
@parametrize_objective_counts
@pytest.mark.parametrize("saved_after", [0, 4])
def test_restored_or_unpickled_optimizer_continues_identically(name, objectives, saved_after, tmp_path):
    def objective(points):
        return evaluate_spheres(points, objectives)

    original = make_optimizer(name, objectives=objectives)
    for _ in range(saved_after):
        run_generations(original, objective, generation_count=1)
    state, pickled = original.state(), pickle.dumps(original)
    expected = run_generations(original, objective, generation_count=4)
    np.savez(tmp_path / "state.npz", **state)  # only now, to show that the state is a copy
    restored = make_optimizer(name, objectives=objectives)
    with np.load(tmp_path / "state.npz", allow_pickle=False) as stored:
        restored.restore(stored)
    for copy in (restored, pickle.loads(pickled)):
        assert np.array_equal(run_generations(copy, objective, generation_count=4), expected)
        assert copy.best_score == original.best_score


@parametrize_optimizers
def test_pruning_scores_above_thresholds_does_not_change_search(name):
    exact, pruning = make_optimizer(name, iterations=12), make_optimizer(name, iterations=12)
    pruned_count = 0
    for _ in range(13):
        points, bars = exact.ask()
        assert np.array_equal(pruning.ask().points, points)
        scores = evaluate_spheres(points)[:, 0].round(2)  # rounded, so that some equal their thresholds
        scores[points[:, 1] > 0.6] = np.nan
        exact.tell(scores)
        pruning.tell(np.where(scores > bars, np.nan, scores))
        pruned_count += (scores > bars).sum()
    assert pruning.best_score == exact.best_score
    assert (pruned_count == 0) == (name in {"ga", "cmaes", "tpe"})


@parametrize_optimizers
def test_proposals_are_determined_by_seed(name):
    first, repeated, other = (run_generations(make_optimizer(name, seed=seed), evaluate_spheres) for seed in (1, 1, 2))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("name", [name for name in OPTIMIZERS if name not in {"grid", "random"}])
def test_initial_population_is_shared_across_optimizers(name):
    assert np.array_equal(make_optimizer(name).ask().points, make_optimizer("random").ask().points)


@parametrize_optimizers
def test_ask_is_idempotent(name):
    optimizer = make_optimizer(name, iterations=0)
    run_generations(optimizer, evaluate_spheres, generation_count=2)
    assert np.array_equal(optimizer.ask().points, optimizer.ask().points)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: make_optimizer("psoo"), "no optimizer 'psoo'. Did you mean 'pso'"),
        (lambda: make_optimizer("pso", inertai=1), "no option 'inertai'. Did you mean 'inertia'"),
        (lambda: make_optimizer("random", objectives=2, c1=1), "no option 'c1'. Its options: none"),
        (lambda: make_optimizer("ga", mutation=5), "'mutation' must be from 0 to 1, got 5"),
        (lambda: make_optimizer("pso", c1=np.nan), "'c1' must be from"),
        (lambda: make_optimizer("pso", population=1), "`population` must be >= 2, got 1"),
        (lambda: make_optimizer("pso", iterations=-1), "`iterations` must be >= 0, got -1"),
        (lambda: create("pso", [1], [0], population=2, iterations=1, seed=0), "lower < upper"),
        (lambda: run_generations(make_optimizer("pso"), lambda points: np.ones(3)), r"shape \(7, 1\), got \(3,\)"),
    ],
)
def test_invalid_arguments_raise_descriptive_errors(invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call()


def test_out_of_order_calls_raise():
    optimizer = make_optimizer("pso")
    with pytest.raises(RuntimeError, match="ask"):
        optimizer.tell(np.ones(7))
    optimizer.ask()
    with pytest.raises(RuntimeError, match="between generations"):
        optimizer.state()


def test_missing_library_raises_on_creation(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(InputError, match=r"optuna.*\[controls\]"):
        make_optimizer("tpe")


@pytest.mark.slow
def test_libraries_are_imported_lazily_and_print_nothing():
    program = """
import sys
from leadtime.optimizers import create
assert not {"cmaes", "optuna"} & set(sys.modules)
for name in ("cmaes", "tpe"):
    optimizer = create(name, [0], [1], population=6, iterations=3, seed=0)
    for _ in range(4):
        optimizer.tell(optimizer.ask().points)
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
