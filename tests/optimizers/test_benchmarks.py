"""The optimizers find known optima, and the documentation's examples run."""

import re
from pathlib import Path

import numpy as np
import pytest

from leadtime import optimizers
from leadtime.optimizers import create


def evaluate_camel(x, y):
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2


def evaluate_branin(x, y):
    return (y - 5.1 / (4 * np.pi**2) * x**2 + 5 / np.pi * x - 6) ** 2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def evaluate_goldstein_price(x, y):
    first = 1 + (x + y + 1) ** 2 * (19 - 14 * x + 3 * x**2 - 14 * y + 6 * x * y + 3 * y**2)
    return first * (30 + (2 * x - 3 * y) ** 2 * (18 - 32 * x + 12 * x**2 + 48 * y - 36 * x * y + 27 * y**2))


def evaluate_hartmann(*axes):
    widths = np.array([[3, 10, 30], [0.1, 10, 35]] * 2)
    centers = np.array([[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]) / 1e4
    return -np.exp(-(widths * (np.column_stack(axes)[:, None] - centers) ** 2).sum(axis=2)) @ [1, 1.2, 3, 3.2]


def evaluate_shifted_sphere(x, y, z):
    return (x - 1.7) ** 2 + (y + 2.9) ** 2 + (z - 0.6) ** 2


def run_optimizer(name, function, lower, upper, iterations, seed):
    optimizer = create(name, lower, upper, population=20, iterations=iterations, seed=seed)
    for _ in range(iterations + 1):
        optimizer.tell(function(*optimizer.ask().points.T))
    return optimizer.best_score


@pytest.mark.parametrize("name", ["nhpso-jtvac", "pso"])
@pytest.mark.parametrize(
    ("function", "lower", "upper", "optimum"),
    [
        (evaluate_camel, [-5, -5], [5, 5], -1.03163),
        (evaluate_branin, [-5, 0], [10, 15], 0.397887),
        (evaluate_goldstein_price, [-2, -2], [2, 2], 3),
        (evaluate_hartmann, [0, 0, 0], [1, 1, 1], -3.86278),
    ],
)
def test_swarms_reach_known_optima_on_most_seeds(name, function, lower, upper, optimum):
    best_scores = np.array([run_optimizer(name, function, lower, upper, 500, seed) for seed in range(5)])
    assert (np.abs(best_scores - optimum) < 1e-5).sum() >= 4


@pytest.mark.parametrize(
    ("name", "iterations"),
    [("bat", 100), ("ga", 100), ("goa", 100), ("cmaes", 30), pytest.param("tpe", 8, marks=pytest.mark.slow)],
)
def test_other_optimizers_outperform_random_search(name, iterations):
    median_score, random_median_score = (
        np.median(
            [
                run_optimizer(optimizer_name, evaluate_shifted_sphere, [-5] * 3, [5] * 3, iterations, seed)
                for seed in range(5)
            ]
        )
        for optimizer_name in (name, "random")
    )
    assert median_score < random_median_score / 2


def test_cma_es_restarts_after_convergence():
    optimizer = create("cmaes", [-5], [5], population=6, iterations=200, seed=0)
    spreads = []
    for _ in range(201):
        points = optimizer.ask().points
        optimizer.tell((points - 1) ** 2)
        spreads.append(np.ptp(points))
    converged_generation = np.flatnonzero(np.array(spreads) < 1e-6)[0]
    assert max(spreads[converged_generation:]) > 1


def test_documentation_examples_run(monkeypatch, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "optimizers.md").read_text(encoding="utf-8")
    monkeypatch.setattr(optimizers, "OPTIMIZERS", dict(optimizers.OPTIMIZERS))
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), namespace)
    for name in ("swarm", "resumed", "cloud"):
        assert namespace[name].best_point == pytest.approx([1, -2], abs=0.01)
    assert namespace["chosen"] == pytest.approx([0.5], abs=0.1)
