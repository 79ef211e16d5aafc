"""End-to-end runs on synthetic orders with a known distribution."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import norm

import leadtime
from leadtime import resources
from leadtime.evaluation.metrics import compute_metrics
from leadtime.features.target_transform import TargetTransform
from leadtime.model.calibration import Calibration
from leadtime.model.ensemble import Combination
from leadtime.svr import lowrank, solver
from leadtime.tuning import preparation, preprocessing, svr_fit

FAST_SETTINGS = {"population": 6, "iterations": 4, "baselines": False, "backend": "local"}

pytestmark = pytest.mark.slow


def tune(frame, **settings):
    return leadtime.tune(frame, **({"target": "hours"} | FAST_SETTINGS | settings))


def generate_dated_orders(count=1500, days=900):
    """Return `count` orders over `days` days, with a stationary median lead time of 12 days per unit of size."""
    rng = np.random.default_rng(0)
    size = rng.uniform(1, 8, count).round(2)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.sort(rng.integers(days, size=count)), "D")
    durations = pd.to_timedelta((12 * size * rng.lognormal(0, 0.4, count)).round(), "D")
    return pd.DataFrame({"size": size, "start": start, "end": start + durations})


@pytest.mark.parametrize("recipe", ["auto", "shipyard", "sewing"])
def test_holdout_values_do_not_affect_search(orders, recipe):
    first = tune(orders, recipe=recipe)
    changed, is_holdout = orders.copy(), first.rows["role"] == "test"
    changed.loc[is_holdout, ["hours", "length"]] *= 3
    second = tune(changed, recipe=recipe)
    assert_frame_equal(first.history, second.history, check_exact=True)
    assert first.result["features"] == second.result["features"]
    assert first.result["test"]["mae"] != second.result["test"]["mae"]


def test_error_matches_noise_and_importance_ranks_features(orders):
    result = tune(orders).result
    assert result["test"]["log_error"] == pytest.approx(0.1 * np.sqrt(2 / np.pi), rel=0.3)
    assert set(list(result["importance"])[:2]) == {"length", "material"}
    assert result["importance"].get("color", 0) < 0.05


@pytest.mark.parametrize("lists_open_orders", [True, False])
def test_censored_orders_do_not_bias_recent_predictions(lists_open_orders):
    frame = generate_dated_orders()
    frame["end"] = frame["end"].where(frame["end"] <= frame["start"].max())
    run = tune(frame if lists_open_orders else frame.dropna(), target=None, start="start", end="end")
    outputs = run.predict(pd.DataFrame({"size": [6.0], "start": [frame["start"].max()]})).iloc[0]
    assert outputs["prediction"] == pytest.approx(72, rel=0.12)
    assert run.result["test"]["p90_coverage"] == pytest.approx(0.9, abs=0.06)


def test_grouped_rows_do_not_leak_into_holdout():
    rng = np.random.default_rng(0)
    headers = pd.DataFrame({"order no": [f"PO-{k}" for k in range(150)], "weight": rng.random(150).round(4)})
    lines = headers.assign(hours=rng.lognormal(3, 0.5, 150).round(1)).loc[np.repeat(range(150), 5)]
    result = tune(lines.assign(quantity=rng.integers(1, 50, len(lines)))).result
    assert result["test"]["log_error"] > 0.9 * result["constant"]["log_error"]


def test_zero_targets_are_kept_and_all_metrics_share_one_offset(orders):
    frame = orders.assign(hours=(orders["hours"] - 12).clip(0).round())
    run = tune(frame, baselines=True, compare_with="median")
    holdout = run.rows[run.rows["role"] == "test"]
    assert run.result["offset"] == 1 and run.result["rows"]["set_aside"] == 0
    assert run.result["test"]["mape_left_out"] == (holdout["actual"] == 0).sum() > 0
    for column, metrics in (("predicted", run.result["test"]), ("median", run.result["baselines"]["median"])):
        ratios = (holdout[column] + 1) / (holdout["actual"] + 1)
        assert metrics["log_error"] == pytest.approx(np.abs(np.log(ratios)).mean())
        assert metrics["bias"] == pytest.approx(ratios.median())
    assert run.predict(frame)[["prediction", "mean", "p80", "p90"]].min().min() >= 0


def test_mape_excludes_zero_targets():
    metrics = compute_metrics(np.array([0.0, 0, 10]), np.full(3, 5.0), offset=1)
    assert (metrics.mape, metrics.mape_left_out) == (50, 2)


def test_calibration_depends_on_prediction_size():
    rng = np.random.default_rng(0)
    logs = rng.uniform(1, 5, 40_000)
    actual = np.exp(logs + rng.normal(0, 1, len(logs)) * logs / 8)
    transform = TargetTransform.fit(actual, "log", 0)
    log_medians = np.array([1.5, 3, 4.5])
    calibration = Calibration.fit(transform.transform(np.exp(logs)), actual, transform)
    outputs = (
        Combination([1], [0], calibration, transform)
        .combine([transform.transform(np.exp(log_medians))])
        .compute_outputs()
    )
    np.testing.assert_allclose(outputs["mean"], np.exp(log_medians + (log_medians / 8) ** 2 / 2), rtol=0.03)
    for name, level in (("p80", 0.8), ("p90", 0.9)):
        np.testing.assert_allclose(outputs[name], np.exp(log_medians + norm.ppf(level) * log_medians / 8), rtol=0.03)


def test_time_limit_truncates_same_history(orders):
    settings = {"recipe": "shipyard", "select": "none", "optimizer": "random"}
    limited = tune(orders, iterations=100_000, time_limit=2, **settings)
    assert limited.result["ended_by"] == "time_limit"
    same_length = tune(orders, iterations=limited.result["generations"] - 1, **settings)
    assert_frame_equal(limited.history, same_length.history, check_exact=True)


def test_summary_warns_of_bound_and_step_limit(orders):
    bounded = tune(orders, c_range=(0.01, 0.03), epsilon_range=(0.1, 0.1), sigma_range=(1, 1))
    assert "On a bound of its range: C." in repr(bounded)
    step_limited = tune(orders, step_limit=5)
    assert step_limited.result["statuses"]["step_limit"] > 0 and "The best candidate's fit hit" in repr(step_limited)


@pytest.mark.parametrize("degenerate_range", [{"epsilon_range": (5, 5)}, {"sigma_range": (1e-6, 1e-6)}])
def test_summary_warns_of_model_no_better_than_constant(orders, degenerate_range):
    assert "no better than a constant" in repr(tune(orders, recipe="shipyard", select="none", **degenerate_range))


def test_large_table_is_searched_on_subsample_and_fitted_on_all_samples(orders, monkeypatch):
    for module in (preparation, preprocessing, svr_fit):
        monkeypatch.setattr(module, "MAX_SEARCH_SAMPLES", 120)
    monkeypatch.setattr(solver, "is_exact_fit_feasible", lambda row_count, column_count: row_count <= 120)
    monkeypatch.setattr(lowrank, "LANDMARK_COUNT", 60)
    result = tune(orders).result
    assert "sample of 120 of the 240" in result["approximations"][0]
    assert "all 300 orders through a low-rank kernel" in result["approximations"][1]
    assert result["support_vectors"] == 60 and result["test"]["log_error"] < 0.12


def test_insufficient_memory_error_states_requirement(orders, monkeypatch, tmp_path):
    monkeypatch.setattr(resources, "get_memory_limit", lambda: 100 * 2**20)
    with pytest.raises(leadtime.InputError, match=r"needs \d+ MiB of memory"):
        tune(orders, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_shipyard_recipe_beats_constant_on_real_wide_table(shared_tables_directory):
    table = shared_tables_directory / "mercedes_test_bench.csv"
    run = tune(
        table,
        target="y",
        drop="ID",
        recipe="shipyard",
        select="none",
        sigma_range=(3, 10),
        c_range=(1, 3),
        iterations=0,
        population=2,
    )
    assert run.result["test"]["mape"] < 0.7 * run.result["constant"]["mape"]
    assert len(run.predict(table)) == 4209
