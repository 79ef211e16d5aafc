import numpy as np
import pandas as pd
import pytest

import leadtime
from leadtime.evaluation.drift import detect_drift
from leadtime.evaluation.metrics import compute_distribution_metrics
from leadtime.report.evaluation import format_evaluation


def generate_samples(rng, count, shift=0.0, spread=0.3, group_size=1):
    """Return `count` samples predicted at 10. A group effect explains 81 % of the log error's variance."""
    group_effect = np.repeat(rng.normal(size=count // group_size), group_size)
    actual = 10 * np.exp(shift + spread * (0.9 * group_effect + np.sqrt(0.19) * rng.normal(size=count)))
    return pd.DataFrame({"actual": actual, "prediction": 10.0, "p80": 12.87, "p90": 14.69})


def estimate_alarm_rate(holdout_size, new_size, group_size=1, grouped=False, **change):
    rng, columns = np.random.default_rng(0), {"group": lambda frame: frame.index // group_size} if grouped else {}
    samples = (
        (
            generate_samples(rng, holdout_size, group_size=group_size).assign(**columns),
            generate_samples(rng, new_size, group_size=group_size, **change).assign(**columns),
        )
        for _ in range(100)
    )
    return np.mean([(detect_drift(*pair, 0)["status"] == "drifted").any() for pair in samples])


@pytest.mark.parametrize(("holdout_size", "new_size"), [(20, 2000), (60, 60), (600, 12), (300, 300)])
@pytest.mark.slow
def test_drift_false_alarm_rate_is_below_five_percent(holdout_size, new_size):
    assert estimate_alarm_rate(holdout_size, new_size) <= 0.05


@pytest.mark.slow
def test_drift_accounts_for_correlation_within_groups():
    assert estimate_alarm_rate(200, 200, group_size=10, grouped=True) <= 0.06
    assert estimate_alarm_rate(200, 200, group_size=10) > 0.15


@pytest.mark.parametrize("change", [{"shift": 0.2}, {"spread": 0.5}])
@pytest.mark.slow
def test_drift_detects_shift_and_spread_change(change):
    assert estimate_alarm_rate(150, 150, **change) > 0.9


def test_drift_ignores_change_below_min_effect_size():
    rng = np.random.default_rng(0)
    holdout, new = (generate_samples(rng, 1000, shift, spread=0.1) for shift in (0, 0.03))
    bias = detect_drift(holdout, new, 0).loc["bias"]
    assert bias["p_value"] < 1e-6 and bias["status"] == "steady"


def test_removed_bias_is_closer_to_ideal_and_reversed_bias_is_drift():
    rng = np.random.default_rng(0)
    statuses = [
        detect_drift(generate_samples(rng, 500, 0.3), generate_samples(rng, 500, shift), 0).loc["bias", "status"]
        for shift in (0, -0.2)
    ]
    assert statuses == ["closer to ideal", "drifted"]


def test_coverage_that_falls_to_its_level_is_not_called_improved():
    rng = np.random.default_rng(0)
    new = generate_samples(rng, 600)
    measures = detect_drift(generate_samples(rng, 600).assign(p80=15.0), new, 0)
    text = format_evaluation(
        measures, compute_distribution_metrics(new["actual"].to_numpy(), new.assign(mean=10)), False, [], None
    )
    assert "Fewer orders finish within their p80" in text and "No drift" in text and "improved" not in text


@pytest.mark.parametrize("selection", ["censored", "right", "left", "both"])
@pytest.mark.parametrize("shift", [0, 0.26])
def test_drift_corrects_for_selection(selection, shift):
    rng = np.random.default_rng(0)
    new, bounds = generate_samples(rng, 1000, shift), rng.uniform(4, 22, 1000)
    if selection == "censored":
        new = new.assign(limit=bounds, actual=new["actual"].mask(new["actual"] > bounds, np.inf))
    else:
        lower, upper = {"right": (0, bounds), "left": (bounds - 4, np.inf), "both": (bounds - 4, bounds + 4)}[selection]
        new = new.assign(lower=lower, upper=upper).query("lower <= actual <= upper")
    holdout = generate_samples(rng, 500)
    bias = detect_drift(holdout, new, 0).loc["bias"]
    assert (bias["status"] == "drifted") == (shift > 0)
    assert bias["new"] == pytest.approx(np.exp(-shift), abs=0.05)


def test_zero_duration_keeps_log_error_finite():
    rng = np.random.default_rng(0)
    new = generate_samples(rng, 200, shift=0.5)
    new.loc[0, "actual"] = 0
    log_error = detect_drift(generate_samples(rng, 200), new, 0).loc["log_error"]
    assert log_error["new"] < 0.6 and log_error["status"] == "drifted"


@pytest.fixture(scope="module")
def later_orders(orders):
    rng = np.random.default_rng(5)
    frame = orders.apply(rng.permutation)
    hardness = frame["material"].map({"steel": 1.5, "alloy": 1.0, "wood": 0.6})
    return frame.assign(hours=((4 + frame["length"] + frame["width"]) * hardness * rng.lognormal(0, 0.1, 300)).round(2))


def test_evaluate_finds_no_drift_in_same_distribution(run_directory, later_orders):
    run = leadtime.load(run_directory)
    evaluation = leadtime.evaluate(run, later_orders)
    assert evaluation.drifted is False
    assert "No drift" in str(evaluation)
    errors = run.predict(later_orders)["prediction"] - later_orders["hours"]
    assert evaluation.errors["mae"] == pytest.approx(errors.abs().mean())
    for name, value in evaluation.measures["hold_out"].items():
        assert value == pytest.approx(run.result["test"][name])


@pytest.mark.slow
def test_evaluate_command_reports_underprediction(run_command, run_directory, later_orders, tmp_path):
    later_orders.assign(hours=later_orders["hours"].mask(later_orders.index < 7) * 1.4).to_csv(
        tmp_path / "a.csv", index=False
    )
    process = run_command("evaluate", run_directory, tmp_path / "a.csv")
    assert process.returncode == 0
    for expected_text in ("293 finished orders", "Set aside 7 rows", "run short", "has drifted", "within their p90"):
        assert expected_text in process.stdout


@pytest.mark.parametrize("count", [1, 15])
@pytest.mark.filterwarnings("error")
def test_evaluate_is_inconclusive_on_few_samples(run_directory, later_orders, count):
    evaluation = leadtime.evaluate(run_directory, later_orders.head(count))
    assert evaluation.drifted is None
    assert "too few jobs to tell" in str(evaluation)


def test_evaluate_recognizes_training_table_in_any_order_and_format(run_directory, orders, orders_csv):
    for table in (orders, orders_csv, orders[::-1]):
        evaluation = leadtime.evaluate(run_directory, table)
        assert (evaluation.is_training_table, evaluation.drifted) == (True, None)
        assert "the table that the model learned from" in str(evaluation)


def test_evaluate_scores_only_appended_rows(run_directory, orders, later_orders):
    grown = leadtime.evaluate(run_directory, pd.concat([orders, later_orders]))
    assert grown.errors == leadtime.evaluate(run_directory, later_orders).errors
    assert "Set aside 300 rows: the model learned from them." in grown.notes


def test_evaluate_excludes_immature_samples(tune_dated_orders, dated_orders):
    run = tune_dated_orders()
    later = dated_orders.tail(200).assign(done=dated_orders["done"] + pd.Timedelta(hours=1))
    early, late = (leadtime.evaluate(run, later, as_of=as_of) for as_of in ("2023-08-01", "2025-01-01"))
    assert early.errors["rows"] < (later["done"] < "2023-08-01").sum()
    assert late.errors["rows"] == 200


def test_evaluate_counts_group_as_one_sample(orders, later_orders, fast_settings):
    run = leadtime.tune(orders.assign(order=orders.index // 2), target="hours", group="order", **fast_settings)
    five_orders = later_orders.assign(order=later_orders.index).loc[np.repeat(range(5), 40)]
    five_orders["hours"] *= 1.3
    assert leadtime.evaluate(run, five_orders).drifted is None
    assert leadtime.evaluate(run, five_orders.drop(columns="order")).drifted


def test_evaluate_rejects_table_without_outcomes(run_directory, later_orders):
    with pytest.raises(leadtime.InputError, match="hours"):
        leadtime.evaluate(run_directory, later_orders.drop(columns="hours"))
    with pytest.raises(leadtime.InputError, match="no finished order"):
        leadtime.evaluate(run_directory, later_orders.assign(hours=np.nan))
