import numpy as np
import pytest

from leadtime.optimizers import create
from leadtime.optimizers.pareto import compromise, front


def test_front_excludes_dominated_failed_and_duplicate_rows():
    scores = [[3, 1], [1, 3], [np.nan, 0], [2, 2], [2, 3], [1, 3], [0, np.inf], [4, 1]]
    assert front(scores).tolist() == [1, 3, 0]


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
def test_front_matches_brute_force(objectives):
    scores = np.random.default_rng(0).integers(0, 12, (150, objectives))
    scores[:, -1] -= scores[:, :-1].sum(axis=1)
    expected = [
        i
        for i, row in enumerate(scores)
        if not any((other <= row).all() and (j < i or (other < row).any()) for j, other in enumerate(scores))
    ]
    assert sorted(front(scores)) == expected
    assert (np.diff(scores[front(scores), 0]) >= 0).all()
    assert front(np.full((3, objectives), np.nan)).tolist() == []


def test_front_scales_to_200_000_rows():
    ascending = np.arange(200_000)
    assert np.array_equal(front(np.column_stack([-ascending, ascending])), ascending[::-1])


def test_compromise_is_scale_invariant():
    assert compromise([[1, 9000], [1.3, 4000], [1.9, 1500], [2, 1000]]) == 1
    assert compromise([[5, 7]]) == 0


def run_search(name, objective, population=21, iterations=60):
    optimizer = create(name, [-2], [3], population=population, iterations=iterations, seed=0, objectives=2)
    proposed = []
    for _ in range(iterations + 1):
        proposed.extend(optimizer.ask().points[:, 0])
        optimizer.tell(objective(optimizer.ask().points))
    return optimizer, np.array(proposed)


def test_subpopulations_find_extremes_and_midpoint_at_any_scale():
    optimizer, _ = run_search("pso", lambda x: np.hstack([1 + x**2, 1000 * (1 + (x - 1) ** 2)]))
    assert [5 * subpopulation.best_point[0] - 2 for subpopulation in optimizer.subpopulations] == pytest.approx(
        [0, 1, 0.5], abs=0.01
    )


def test_zero_score_is_not_a_failure():
    optimizer, _ = run_search("pso", lambda x: np.hstack([0 * x, 1 + x**2]), iterations=1)
    assert optimizer.best_score < 1e-100


def test_grid_is_not_split_into_subpopulations():
    _, proposed = run_search("grid", lambda x: np.ones((21, 2)), iterations=3)
    assert np.diff(np.sort(proposed)) == pytest.approx(5 / 84)
