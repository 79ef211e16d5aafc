"""The `auto` model on generated shops whose true distributions are known."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import norm

import leadtime

SETTINGS = {"start": "start", "end": "end", "population": 4, "iterations": 1, "baselines": False, "backend": "local"}
EXPORT_DATE = pd.Timestamp("2025-01-01")
NEW_ORDERS = pd.DataFrame({"start": EXPORT_DATE, "supplier": ["a", "b", "c"], "quantity": 50.0})
MEDIANS = np.array([20.0, 60, 35])

pytestmark = pytest.mark.slow


def make_export(count=1500, period_days=365, sigmas=(0.3, 0.3, 0.3), seed=0, modify=None):
    """Return orders with lognormal durations, whose end is blank if it lies after `EXPORT_DATE`."""
    rng = np.random.default_rng(seed)
    ages, suppliers = np.sort(rng.integers(period_days, size=count))[::-1], rng.integers(3, size=count)
    days = MEDIANS[suppliers] * rng.lognormal(0, np.array(sigmas)[suppliers])
    days = (modify(days, suppliers, ages, rng) if modify else days).round()
    start = EXPORT_DATE - pd.to_timedelta(ages, "D")
    end = (start + pd.to_timedelta(days, "D")).where(days <= ages)
    quantity = rng.integers(1, 100, count).astype(float)
    return pd.DataFrame(
        {"start": start, "supplier": np.array(list("abc"))[suppliers], "quantity": quantity, "end": end}
    )


def tune(table, **settings):
    return leadtime.tune(table, **SETTINGS | settings)


@pytest.mark.parametrize("export", ["complete", "finished only", "by end date"])
def test_predictions_are_unbiased_for_each_way_of_exporting(export, request):
    orders = make_export(2500, period_days=500 if export == "by end date" else 240)
    if export != "complete":
        orders = orders[orders["end"] >= EXPORT_DATE - pd.Timedelta(days=240)]
    predictions = tune(orders).predict(NEW_ORDERS)
    np.testing.assert_allclose(predictions["prediction"], MEDIANS, rtol=0.1)
    if export == "finished only":
        reason = "the earliest fold has seen few slow orders finish, and its errors widen the upper tail"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    np.testing.assert_allclose(predictions["mean"], MEDIANS * np.exp(0.3**2 / 2), rtol=0.1)
    np.testing.assert_allclose(predictions["p90"], MEDIANS * np.exp(0.3 * norm.ppf(0.9)), rtol=0.15)


def test_spread_depends_on_the_order():
    predictions = tune(make_export(period_days=900, sigmas=(0.7, 0.3, 0.05))).predict(NEW_ORDERS)
    ratios = predictions["p90"] / predictions["prediction"]
    assert ratios[0] > 1.8 and ratios[2] < 1.25


def test_zeros_and_a_second_mode_are_represented():
    def modify(days, suppliers, ages, rng):
        is_rare = rng.random(len(days)) < 0.3
        return np.select([(suppliers == 0) & is_rare, (suppliers == 2) & ~is_rare], [5 * days, 0], days)

    predictions = tune(make_export(period_days=900, sigmas=(0.1, 0.1, 0.1), modify=modify)).predict(NEW_ORDERS)
    assert predictions["prediction"][0] < 30 and predictions["p90"][0] > 75
    assert predictions["prediction"][2] < 1 and predictions["p90"][2] > 20


def test_stale_orders_are_counted_and_do_not_lengthen_predictions():
    orders = make_export(period_days=900)
    orders.loc[np.random.default_rng(1).random(len(orders)) < 0.18, "end"] = pd.NaT
    run = tune(orders)
    assert run.model.stale_fraction == pytest.approx(0.18, abs=0.03)
    assert run.rows["reason"].str.startswith("stale").sum() > 150 and "assumed never to close" in repr(run)
    np.testing.assert_allclose(run.predict(NEW_ORDERS)["p90"], MEDIANS * np.exp(0.3 * norm.ppf(0.9)), rtol=0.15)


def test_update_follows_a_supplier_that_has_slowed_down(tmp_path):
    def slow_down(days, suppliers, ages, rng):
        return days * np.where((suppliers == 0) & (ages < 120), 1.5, 1)

    orders = make_export(period_days=900, modify=slow_down)
    old = tune(orders, as_of=EXPORT_DATE - pd.Timedelta(days=130))
    leadtime.update(old, orders, out=tmp_path, backend="local")
    updated = leadtime.load(tmp_path)
    assert old.predict(NEW_ORDERS)["prediction"][0] == pytest.approx(20, rel=0.1)
    np.testing.assert_allclose(updated.predict(NEW_ORDERS)["prediction"], MEDIANS * [1.5, 1, 1], rtol=0.15)
    assert updated.result["best"] == old.result["best"]
    assert_frame_equal(updated.history, old.history)


def test_quantiles_cover_new_samples_of_a_small_wide_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2150, 100))).add_prefix("x")
    table["days"] = np.exp(3 + 0.5 * table["x0"] + rng.normal(0, 0.3, len(table)))
    predictions = tune(table[:150], start=None, end=None, target="days").predict(table[150:])
    coverage = [(table["days"][150:] <= predictions[name]).mean() for name in ("p80", "p90")]
    np.testing.assert_allclose(coverage, [0.8, 0.9], atol=0.05)


@pytest.mark.parametrize("ensemble", [True, False])
def test_prediction_keeps_rising_beyond_the_range_of_a_rising_column(ensemble):
    rng = np.random.default_rng(0)
    estimate = rng.lognormal(2, 0.7, 400)
    table = pd.DataFrame({"estimate": estimate, "hours": estimate * rng.lognormal(0, 0.2, 400)})
    sizes = pd.DataFrame({"estimate": [20.0, 30, 50, 70, 100, 300]})
    predictions = tune(table, start=None, end=None, target="hours", ensemble=ensemble).predict(sizes)["prediction"]
    assert predictions.is_monotonic_increasing
    np.testing.assert_allclose(predictions, sizes["estimate"], rtol=0.3)


def test_result_is_independent_of_workers_and_interruptions(tmp_path):
    def interrupt(progress):
        if progress.stage == "finishing":
            raise KeyboardInterrupt

    orders = make_export(200)
    with pytest.raises(KeyboardInterrupt):
        tune(orders, effort=2, workers=1, out=tmp_path, progress=interrupt)
    resumed, uninterrupted = leadtime.resume(tmp_path, table=orders, workers=3), tune(orders, effort=2, workers=2)
    assert resumed.result["members"] == uninterrupted.result["members"]
    assert_frame_equal(leadtime.load(tmp_path).predict(orders), uninterrupted.predict(orders), check_exact=True)


def test_holdout_outcomes_do_not_change_holdout_predictions():
    orders = make_export(300, period_days=1500)
    first = tune(orders, as_of=EXPORT_DATE)
    is_test = first.rows["role"] == "test"
    second = tune(
        orders.assign(end=orders["end"].mask(is_test, orders["start"] + pd.Timedelta(days=3))), as_of=EXPORT_DATE
    )
    assert (second.rows["role"] == "test").equals(is_test)
    assert_frame_equal(first.rows.loc[is_test, ["predicted", "p90"]], second.rows.loc[is_test, ["predicted", "p90"]])
