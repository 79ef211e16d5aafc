"""Column effects and similar past orders."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leadtime
from leadtime.dataset.dataset import Dataset
from leadtime.features.encoding import Encoding
from leadtime.features.target_transform import TargetTransform
from leadtime.features.terms import NumericTerm
from leadtime.model import past_orders
from leadtime.model.calibration import Calibration
from leadtime.model.domain import TrainingDomain
from leadtime.model.ensemble import Combination, Ensemble, Member
from leadtime.model.options import PredictionOptions
from leadtime.tables.readers import read_table
from leadtime.workflows.explain import explain_table

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1"


@dataclass
class FunctionRegressor:
    predict: object


def build_model(function, column_count, offset=0.0, unused_count=0):
    """Return the model whose log(duration + offset) is `function` of the columns x0, x1, ..., each from -1 to 1."""
    dataset = Dataset.from_arrays(np.outer([-1.0, 0, 1], np.ones(column_count + unused_count)), [1, 2, 3])
    names = list(dataset.features)[:column_count]
    encoding = Encoding(terms=[NumericTerm(column=name, fill_value=0) for name in names])
    calibration = Calibration(levels=[0.5, 0.8, 0.9], band_centers=[0], margins=[[0, 0, 0]], mean_ratios=[1])
    transform = TargetTransform(logarithmic=True, offset=offset, center=0, scale=1, minimum=0)
    ensemble = Ensemble([Member(encoding, FunctionRegressor(function))], Combination([1], [0], calibration, transform))
    return leadtime.Model(dataset.schema, TrainingDomain.from_dataset(dataset, np.arange(3), names), ensemble)


def explain_function(function, X, offset=0.0):
    model = build_model(function, X.shape[1], offset)
    return explain_table(model, None, read_table(pd.DataFrame(X, columns=model.features)), PredictionOptions())


def assert_factors_multiply_up(explanation):
    products = explanation.typical * explanation.effects.groupby("row")["factor"].prod()
    np.testing.assert_allclose(products, explanation.predictions["prediction"], rtol=1e-5, atol=1e-12)


def test_effects_equal_shapley_values_and_ignore_irrelevant_column():
    explanation = explain_function(lambda X: X[:, 0] + X[:, 0] * X[:, 1] + X[:, :3].prod(axis=1) * 0.3, np.ones((1, 4)))
    assert explanation.effects["column"].tolist() == ["x0", "x1", "x2", "x3"]
    np.testing.assert_allclose(np.log(explanation.effects["factor"]), [1.6, 0.6, 0.1, 0], atol=0.08)
    assert explanation.effects["factor"].iloc[-1] == pytest.approx(1)
    assert_factors_multiply_up(explanation)


def test_wide_model_names_each_orders_top_columns_within_budget():
    row_counts, X = [], np.random.default_rng(0).uniform(-0.1, 0.1, (200, 30))
    X[np.arange(200), np.arange(200) % 30] = 1

    def compute_sum(X):
        row_counts.append(len(X))
        return X.sum(axis=1)

    explanation = explain_function(compute_sum, X)
    by_row = explanation.effects.groupby("row")
    assert by_row["column"].first().tolist() == [f"x{row % 30}" for row in range(200)]
    assert set(by_row["column"].last()) == {"other columns"}
    np.testing.assert_allclose(by_row["factor"].first(), np.e, rtol=1e-5)
    assert_factors_multiply_up(explanation)
    assert sum(row_counts) < 19 * len(X)


@pytest.mark.parametrize("intercept", [0, 1])
def test_factors_multiply_up_with_offset_and_zero_predictions(intercept):
    X = np.array([[0, 0], [1, -1], [0.5, 1], [-1, -1], [-0.2, 0]], float)
    explanation = explain_function(lambda X: intercept + X.sum(axis=1), X, offset=1.0)
    assert (explanation.predictions["prediction"] == 0).any()
    assert_factors_multiply_up(explanation)


def test_unused_column_is_optional_and_gets_note_only_for_far_value():
    model, orders = build_model(lambda X: X[:, 0], 1, unused_count=1), pd.DataFrame({"x0": 0, "x1": [1.5, None, 90]})
    assert model.predict(orders)["note"].tolist() == ["", "", "value outside the training range in x1 (-1 to 1)"]
    assert set(model.predict(orders[["x0"]])["note"]) == {""}


def test_running_order_has_factor_for_time_elapsed(daily_run, daily_orders):
    orders = daily_orders.head(2).assign(material="alloy", ordered=["2025-01-01", "2025-02-10"], done=None)
    explanation = daily_run.explain(orders)
    factors = explanation.effects.set_index(["row", "column"])["factor"]
    assert factors[1, "material"] == pytest.approx(2, rel=0.15)
    assert factors[1, "time elapsed"] > 2 and factors[2, "time elapsed"] == pytest.approx(1)
    assert_factors_multiply_up(explanation)
    assert "(time elapsed)" in daily_run.predict(orders, explain=True)["explanation"].iloc[0]
    pd.testing.assert_frame_equal(daily_run.explain(orders, row=1).predictions, explanation.predictions.head(1))


def test_dates_missing_values_and_unseen_levels_need_no_remainder(tune_dated_orders, dated_orders):
    orders = dated_orders.head(30).copy()
    orders.loc[0, "ordered"], orders.loc[1, "drawn"], orders.loc[2, "material"] = pd.NaT, pd.NaT, "glass"
    run = tune_dated_orders()
    explanation = run.explain(orders.drop(columns="done"))
    assert set(explanation.effects["column"]) == set(run.model.features)
    assert_factors_multiply_up(explanation)


def test_similar_orders_keep_their_numbers_and_stay_out_of_model(daily_run, daily_orders, tmp_path):
    daily_run.save(tmp_path)
    order = daily_orders.head(1).assign(material="alloy", quantity=150)
    similar = leadtime.load(tmp_path).explain(order).similar_orders
    past = daily_orders.set_index("order no").loc[similar["order"]]
    assert len(past) == 5 and set(past["material"]) == {"alloy"} and past["quantity"].between(130, 170).all()
    assert similar["duration"].tolist() == (past["done"] - past["ordered"]).dt.days.tolist()
    assert daily_run.predict(order, explain=True)["similar_orders"].item().startswith(f"{past.index[0]} took ")
    assert "PO-" not in (tmp_path / "model.json").read_text()
    assert "similar_orders" not in leadtime.Model.load(tmp_path).predict(order, explain=True)


@pytest.mark.slow
def test_order_with_several_lines_is_listed_once(daily_orders, fast_settings):
    lines = daily_orders.loc[daily_orders.index.repeat(3)].assign(material=lambda frame: frame["material"].str.title())
    run = leadtime.tune(lines, start="ordered", end="done", **fast_settings)
    explanation = run.explain(lines, row=1)
    assert explanation.similar_orders["order"].nunique() == 5
    effect = explanation.effects.set_index("column").loc["material"]
    assert {effect["value"], effect["typical_value"]} <= set(lines["material"])


def test_only_latest_past_orders_are_kept(orders, fast_settings, monkeypatch):
    monkeypatch.setattr(past_orders, "MAX_ORDER_COUNT", 3)
    run = leadtime.tune(orders, target="hours", **fast_settings)
    assert set(run.explain(orders.head(1)).similar_orders["order"]) == {"row 298", "row 299", "row 300"}


def test_format_1_run_has_effects_but_no_similar_orders():
    explanation = leadtime.load(FORMAT_1 / "run").explain(FORMAT_1 / "jobs.csv")
    assert explanation.similar_orders.empty and "Similar" not in str(explanation)
    assert_factors_multiply_up(explanation)


@pytest.mark.slow
def test_command_explains_one_row(daily_run, daily_orders, run_command, tmp_path):
    daily_run.save(tmp_path / "run")
    daily_orders.head(3).to_csv(table := tmp_path / "new.csv", index=False)
    process = run_command("explain", tmp_path / "run", table, "--row", 2)
    assert process.stdout.strip() == str(daily_run.explain(table, row=2))
    assert process.stdout.startswith("Order 2 ") and "PO-" in process.stdout
    process = run_command("explain", tmp_path / "run", table, "--row", 4)
    assert process.returncode == 2 and "--row must be from 1 to 3" in process.stderr
