"""Single steps computed by hand from the equations, with stubbed random draws."""

from math import exp

import numpy as np
import pytest

from leadtime.optimizers import create
from leadtime.optimizers.grid import compute_grid_shape
from leadtime.optimizers.nhpso_jtvac import compute_coefficients

pytestmark = pytest.mark.filterwarnings("error")


class StubGenerator:
    """A random generator whose calls return the given values in order."""

    def __init__(self, *values):
        self.values = iter(values)

    def random(self, size):
        return np.broadcast_to(next(self.values), size)

    standard_normal = random

    def uniform(self, low, high, size):
        return low + (high - low) * self.random(size)

    def integers(self, low, high, size):
        return self.random(size)


def make_column(*values):
    return np.array(values)[:, None]


def make_halfway_optimizer(name, points, best, options=None, **arrays):
    """Return an optimizer on the unit interval, at generation 5 of 10."""
    optimizer = create(name, [0], [1], population=len(points), iterations=10, seed=0, **options or {})
    state = {"generation": 5, "points": make_column(*points), "best": [best], "best_score": 1.0, **arrays}
    optimizer.restore(optimizer.state() | state)
    return optimizer


@pytest.mark.parametrize(
    ("w", "expected"), [(0.5, (0.840896, 0.5)), (1.5, (1.355403, 2)), (2, (2, 1)), (-1, (1, 1.189207)), (0, (1, 1))]
)
def test_nhpso_coefficients_match_equations(w, expected):
    assert np.ravel(compute_coefficients(np.array([w]), 0.5)) == pytest.approx(expected, abs=1e-6)


def test_nhpso_coefficient_just_above_one_is_large_but_finite():
    _, c2 = compute_coefficients(np.array([1.0, 1.001, 1.01]), 0.5)
    assert c2 == pytest.approx([0, exp(600), 1e100])


def test_nhpso_step_matches_equations():
    # c = ¼ and w = 2 give c1 = √2 and c2 = 1. The second particle's 0.6 + 0.25·√2·0.1 is clamped to ½.
    optimizer = make_halfway_optimizer("nhpso-jtvac", [0.5, 0.1], 0.6, personal_best=make_column(0.6, 0.2))
    moved = optimizer.move(StubGenerator(2.0, 1, [[[0.25]], [[0.6]]], 0.9))
    assert moved.ravel() == pytest.approx([0.5 + 2**0.5 * 0.25 * 0.1 + 0.6 * (0.6 + 0.2 - 1), 0.1 + 0.5])


def test_nhpso_reinitializes_zero_velocity_when_coefficient_overflows():
    optimizer = make_halfway_optimizer("nhpso-jtvac", [0.5, 0.5], 0.5, personal_best=make_column(0.5, 0.5))
    assert optimizer.move(StubGenerator(1.001, 1, 0.5, make_column(0.9, 0.25))).ravel() == pytest.approx([0.9, 0.25])


@pytest.mark.parametrize(("options", "c1", "c2"), [({}, 2, 2), ({"c1": 2.5, "c1_end": 0.5, "c2": 1}, 1.5, 1)])
def test_pso_step_matches_equations(options, c1, c2):
    optimizer = make_halfway_optimizer(
        "pso", [0.5, 0.0], 0.6, options, personal_best=make_column(0.4, 0.6), velocity=make_column(0.1, 0.1)
    )
    moved = optimizer.move(StubGenerator([[[0.25]], [[0.5]]]))
    assert moved.ravel() == pytest.approx([0.5 + 0.65 * 0.1 + c1 * 0.25 * -0.1 + c2 * 0.5 * 0.1, 0.2])


def test_personal_best_updates_on_improvement_or_while_unscored():
    optimizer = make_halfway_optimizer(
        "pso", [0.1, 0.2, 0.3], 0.9, personal_best=make_column(0.7, 0.8, 0.9), personal_best_score=[2.0, 2.0, np.inf]
    )
    optimizer.learn(np.array([1.5, 2.0, np.inf]))
    assert optimizer.personal_best.ravel().tolist() == [0.1, 0.8, 0.3]
    assert optimizer.bars().tolist() == [1.5, 2.0, np.inf]


def test_bat_step_matches_equations():
    # The first bat flies at frequency 1, and the second walks. The third is clamped, and will not accept its move.
    positions = [0.4, 0.9, 0.6]
    optimizer = make_halfway_optimizer(
        "bat", positions, 0.5, position=make_column(*positions), velocity=make_column(0.05, 0, 0), score=[3.0] * 3
    )
    optimizer.points = optimizer.move(StubGenerator([[0.1, 0.2, 0.9], [0.9, 0.96, 0.9], [0.7, 0.7, 0.81]], 0.75))
    assert optimizer.points.ravel() == pytest.approx([0.4 + 0.05 + 0.1, 0.5 + 0.5 * 0.8 * 0.1, 0.6 - 0.2])
    assert optimizer.bars().tolist() == [3, 3, 1]
    optimizer.learn(np.array([3.0, 4.0, 2.0]))
    assert optimizer.position.ravel() == pytest.approx([0.55, 0.9, 0.6])
    assert optimizer.loudness == pytest.approx([0.72, 0.8, 0.8])
    assert optimizer.pulse_rate == pytest.approx([0.95 * (1 - exp(-4.5)), 0.95, 0.95])


def test_genetic_step_matches_equations():
    # First parents are 0.2 and second parents 0.6. The children: the elite, a blend, a copy, and a mutated copy.
    optimizer = make_halfway_optimizer("ga", [0.2, 0.4, 0.6, 0.8], 0.33, scores=[2.0, 3.0, 4.0, 4.0])
    crossover_draws, mutation_draws = (
        make_column(0, 0.79, 0.81, 0.81),
        [make_column(0, 1, 0.06, 0.04), make_column(0.5, 0.5, 0.25, 0.25)],
    )
    children = optimizer.move(StubGenerator([[1], [0]], [[3], [2]], crossover_draws, 0.875, mutation_draws))
    assert children.ravel() == pytest.approx([0.33, 0.2 + 1.25 * 0.4, 0.2, 0.2 + 0.5 ** (1 / 21) - 1])


@pytest.mark.parametrize(("other", "r"), [(0.6, 2 + 1.5), (1.0, 2 + 0.7)])
def test_grasshopper_step_matches_equations(other, r):
    # In a cube of side 3 the distances are 1.5, and 2.7, which wraps.
    step = 0.50002**2 / 2 * (0.5 * exp(-r / 1.5) - exp(-r))
    assert make_halfway_optimizer("goa", [0.1, other], 0.3).move(StubGenerator()).ravel() - 0.3 == pytest.approx(
        [step, -step]
    )


@pytest.mark.parametrize(
    ("budget", "expected"), [(1000, [10, 10, 10]), (10_020, [21, 21, 22]), (7, [7]), (5, [1, 1, 2, 2])]
)
def test_grid_shape_is_finest_within_budget(budget, expected):
    assert compute_grid_shape(budget, len(expected)) == expected


def test_grid_covers_box_early_and_each_cell_once():
    grid = create("grid", [0, 0], [10, 10], population=13, iterations=7, seed=0)
    proposed = []
    for _ in range(8):
        proposed.extend(map(tuple, grid.ask().points.round(9)))
        grid.tell(np.ones(13))
    assert sorted(proposed[:100]) == [(i + 0.5, j + 0.5) for i in range(10) for j in range(10)]
    assert len(set(proposed)) == 104
    assert len({(a > 5, b > 5) for a, b in proposed[:13]}) == 4
