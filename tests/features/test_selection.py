import json
from itertools import pairwise

import numpy as np
import pytest
from pydantic import TypeAdapter

from leadtime.features.selection import SelectionSummary, eliminate_by_forest, forest, select_by_grey_grade

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["noise", "weight", "static", "shop"]
COLUMN_INDICES = np.array([0, 1, 2, 3, 3, 3])


def make_samples(sample_count=300):
    rng = np.random.default_rng(0)
    X = np.hstack([rng.random((sample_count, 3)), np.eye(3)[rng.integers(3, size=sample_count)]])
    return X, 4 * X[:, 1] + X[:, 3:] @ [0, 1, 2] + rng.normal(0, 0.3, sample_count)


def test_forest_keeps_informative_columns_and_summarizes_rounds():
    summary = eliminate_by_forest(*make_samples(), COLUMN_INDICES, seed=0).summarize(NAMES).model_dump()
    assert (summary["method"], summary["kept"], summary["notes"]) == ("forest", ["weight", "shop"], [])
    assert [item["columns"] for item in summary["rounds"]] == [4, 3, 2, 1]
    assert [item["dropped"] for item in summary["rounds"][2:]] == [["shop"], []]
    assert 0.3**2 < summary["rounds"][2]["error"] < 0.2
    assert list(summary["importances"])[:2] == ["weight", "shop"]
    assert sum(summary["importances"].values()) == pytest.approx(1)
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary


def test_one_standard_error_rule_selects_smallest_set():
    errors = {4: 1.05, 3: 1.0, 2: 1.09, 1: 1.11}
    rounds = [
        forest.EliminationRound(list(range(size)), [], error, 0.1 if size == 3 else 9) for size, error in errors.items()
    ]
    assert forest._apply_one_standard_error_rule(rounds).columns == [0, 1]


@pytest.mark.parametrize(("keep", "kept"), [(1, [1]), (2, [1, 3]), (9, [0, 1, 2, 3])])
def test_forest_stops_at_keep(keep, kept):
    assert eliminate_by_forest(*make_samples(), COLUMN_INDICES, seed=0, keep=keep).kept == kept


def test_forest_is_determined_by_seed():
    first, repeated, other = (
        eliminate_by_forest(*make_samples(60), COLUMN_INDICES, seed=seed, keep=4) for seed in (1, 1, 2)
    )
    assert first == repeated != other


def test_forest_subsamples_rows_and_drops_fraction_of_columns(monkeypatch):
    monkeypatch.setattr(forest, "MAX_ROWS", 100)
    X = np.random.default_rng(0).random((20_000, 60))
    summary = (
        eliminate_by_forest(X, X[:, 41], np.arange(60), seed=0, keep=15)
        .summarize([f"c{i}" for i in range(60)])
        .model_dump()
    )
    assert [item["columns"] for item in summary["rounds"]] == [60, 42, 29, 20, 16, 15]
    assert all(len(a["dropped"]) == a["columns"] - b["columns"] for a, b in pairwise(summary["rounds"]))
    assert "c41" in summary["kept"]
    assert "100 of the 20,000" in summary["notes"][0]


def test_grouped_bootstrap_prevents_leakage_through_group_identifier():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 8)
    X, y = rng.random((40, 1))[groups], rng.normal(size=40)[groups]
    by_row, by_group, one_group = (
        eliminate_by_forest(X, y, np.array([0]), seed=0, groups=labels).rounds[0]
        for labels in (None, groups, np.zeros(320))
    )
    assert by_row.error < 0.2 * y.var() < y.var() < by_group.error
    assert one_group == by_row


def test_forest_handles_three_rows_and_constant_columns():
    assert eliminate_by_forest(np.ones((3, 2)), np.arange(3.0), np.arange(2), seed=0).kept == [0]


def test_grey_grades_match_worked_example():
    # Scaled, the target is (0, ½, 1). Deltas: same (0, 0, 0); bent (0, ¼, 0); inverse (1, 0, 1).
    # So Δmin = 0 and Δmax = 1, and each coefficient is ½ / (Δ + ½).
    X = np.array([[1, 0, 9], [2, 1, 6], [3, 4, 3]])
    summary = (
        select_by_grey_grade(X, np.array([10, 20, 30]), np.arange(3))
        .summarize(["same", "bent", "inverse"])
        .model_dump()
    )
    assert [item["grade"] for item in summary["grades"]] == pytest.approx([1, (1 + 2 / 3 + 1) / 3, (2 / 3 + 1) / 3])
    assert [item["band"] for item in summary["grades"]] == ["high", "high", "moderate"]
    assert [item["kept"] for item in summary["grades"]] == [True, True, False]
    assert summary["kept"] == ["same", "bent"]
    assert summary["notes"] == [
        "'inverse' was dropped, yet it correlates -1.00 with the target. Grey grades are blind to inverse relations."
    ]
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary


def test_grey_grade_uses_minimum_delta():
    # Deltas (1, ½, 1): Δmin = ½ and Δmax = 1, so the coefficients are (⅔, 1, ⅔).
    selection = select_by_grey_grade(np.array([[1], [1], [0]]), np.array([0, 1, 2]), np.array([0]))
    assert selection.grades == pytest.approx([7 / 9])


def test_grey_selection_is_nonempty_and_ignores_constant_columns():
    X = np.array([[5, 2], [5, 1], [5, 0]])
    summary = select_by_grey_grade(X, np.arange(3), np.arange(2)).summarize(["constant", "inverse"]).model_dump()
    assert summary["kept"] == ["inverse"]
    assert summary["grades"][0] == {"column": "constant", "grade": 0, "band": "weak", "correlation": 0, "kept": False}
    assert "No column's grade is above 0.6" in summary["notes"][0]


def test_grey_grade_of_column_is_maximum_over_its_features():
    X = np.array([[0, 1, 0], [1, 1, 0], [2, 0, 1], [3, 0, 1]])
    selection = select_by_grey_grade(X, np.array([0, 0, 1, 1]), np.array([0, 1, 1]), keep=1)
    assert selection.kept == [1]
    assert selection.grades == pytest.approx([0.8, 1])


def test_grey_grade_of_target_copy_is_one():
    assert select_by_grey_grade(np.arange(4.0)[:, None], np.arange(4.0), np.array([0])).grades == [1]


def test_summaries_round_trip_through_json():
    adapter, arguments = TypeAdapter(SelectionSummary), (*make_samples(60), COLUMN_INDICES)
    for selection in (eliminate_by_forest(*arguments, seed=0, keep=3), select_by_grey_grade(*arguments)):
        summary = selection.summarize(NAMES)
        assert adapter.validate_json(summary.model_dump_json()) == summary
