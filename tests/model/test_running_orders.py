"""Running orders, late risk and service levels."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leadtime
from leadtime.dataset.calendar import DurationCalendar
from leadtime.tables.readers import read_table

MONDAY = pd.Timestamp("2025-03-03")
DAY = pd.Timedelta(days=1)
FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1"


@pytest.fixture
def model(daily_run):
    return daily_run.model


def make_orders(ages, **columns):
    """Return steel orders, whose median is 9 days, of the given `ages` on `MONDAY`."""
    starts = MONDAY - pd.to_timedelta(ages, "D")
    return pd.DataFrame({"ordered": starts, "material": "steel", "quantity": 100, "amount": 15.0, **columns})


def replace_schema(model, **changes):
    return replace(model, schema=model.schema.model_copy(update=changes))


def test_blank_end_is_conditional_on_age_at_latest_date(model):
    orders = make_orders([0, 5, 10, 20, 400], done=None)
    predictions = model.predict(orders, quantiles=[0.01])
    assert predictions.attrs["as_of"] == "2025-03-03"
    assert predictions["elapsed"].tolist() == [0, 5, 10, 20, 400]
    assert predictions["prediction"].is_monotonic_increasing
    assert predictions["prediction"][0] == model.predict(orders.drop(columns="done"))["prediction"][0]
    np.testing.assert_allclose(predictions["remaining"], predictions["prediction"] - predictions["elapsed"], atol=1e-4)
    assert (predictions.filter(like="finish") >= MONDAY).all(axis=None)
    assert predictions["note"].str.contains("older than any finished order").tolist() == [False] * 4 + [True]


def test_default_date_is_not_before_model_export(model, daily_orders):
    predictions = model.predict(daily_orders.head(1).assign(done="9999-12-31"))
    assert pd.Timestamp(predictions.attrs["as_of"]) == daily_orders["done"].max()


def test_table_without_end_column_has_running_orders_only_with_as_of(model):
    orders = make_orders([20, -3, np.nan])
    new = model.predict(orders)
    assert "elapsed" not in new
    predictions = model.predict(orders, as_of="2025-03-03")
    np.testing.assert_array_equal(predictions["elapsed"], [20, np.nan, np.nan])
    np.testing.assert_array_equal(predictions["prediction"][1:], new["prediction"][1:])
    assert predictions["note"].tolist() == ["", "", "missing value in ordered"]


def test_finished_order_has_known_lateness_unless_it_ends_after_as_of(model):
    orders = make_orders([20] * 3, promised=MONDAY - 5 * DAY, done=[MONDAY + days * DAY for days in (-5, -4, 1)])
    predictions = model.predict(orders, as_of=MONDAY)
    np.testing.assert_array_equal(predictions["elapsed"], [np.nan, np.nan, 20])
    assert predictions["late_probability"].tolist() == [0, 1, 1]
    assert model.predict(orders.assign(days=15), due="days")["late_probability"].tolist() == [0, 1, 1]


@pytest.mark.parametrize("stale_fraction", [0, 0.2])
def test_late_probability_uses_continuity_correction_and_stale_fraction(model, stale_fraction):
    model, orders = replace(model, stale_fraction=stale_fraction), make_orders([7] * 3, allowed=[6, 7, 10])
    distribution = model.ensemble.predict(model.schema.parse_columns(read_table(orders), model.features))
    survival = stale_fraction + (1 - stale_fraction) * distribution.compute_survival(np.array([6.5, 7.5, 10.5]))
    orders["deadline"] = orders["ordered"] + orders["allowed"] * DAY
    orders["serial"] = (orders["deadline"] - pd.Timestamp("1899-12-30")).dt.days
    orders["text"] = orders["allowed"].astype(str) + " days"
    for due in ("allowed", "deadline", "serial", "text"):
        probabilities = model.predict(orders, as_of=MONDAY, due=due)["late_probability"]
        np.testing.assert_allclose(probabilities, survival / survival[0], atol=1e-4)


def test_late_probability_is_calibrated_on_open_orders(model, daily_orders):
    ages = pd.to_timedelta(np.random.default_rng(0).integers(0, 12, len(daily_orders)), "D")
    durations = daily_orders["done"] - daily_orders["ordered"]
    orders = daily_orders.assign(ordered=MONDAY - ages, promised=MONDAY - ages + 12 * DAY, done=None)[durations >= ages]
    probabilities, was_late = model.predict(orders)["late_probability"], durations[orders.index] > 12 * DAY
    assert probabilities.mean() == pytest.approx(was_late.mean(), abs=0.03)
    assert ((probabilities - was_late) ** 2).mean() < 0.65 * was_late.var()


def test_order_that_is_probably_stale_gets_note(model):
    notes = replace(model, stale_fraction=0.1).predict(make_orders([0, 5, 25], done=None))["note"]
    assert notes.str.contains("probably stale").tolist() == [False, False, True]


def test_workdays_skip_weekend_in_age_and_due_date(model):
    model = replace_schema(model, calendar=DurationCalendar(unit="workdays", whole_days=True))
    orders = make_orders([10] * 4, due=[MONDAY + days * DAY for days in (4, 5, 6, 7)])
    predictions = model.predict(orders, as_of=MONDAY, due="due")
    friday, saturday, sunday, monday = predictions["late_probability"]
    assert set(predictions["elapsed"]) == {6}
    assert friday == saturday == sunday > monday


def test_due_date_without_time_includes_that_day(tune_dated_orders, dated_orders):
    due_dates = ["2023-06-10", "2023-06-10 23:59:59", "2023-06-10 00:00:01", None]
    orders = dated_orders.iloc[[0] * 4].assign(ordered="2023-06-03 09:30", due=due_dates, done=None)
    predictions = tune_dated_orders().predict(orders, as_of="2023-06-05 15:30", due="due")
    whole_day, last_second, first_second, blank = predictions["late_probability"]
    assert set(predictions["elapsed"]) == {2.25}
    assert whole_day == pytest.approx(last_second, abs=2e-4) and last_second < first_second and np.isnan(blank)


def test_case_of_event_log_runs_from_first_start_while_any_step_is_open(model):
    log = make_orders([9, 4, 9, 4], case=["a", "a", "b", "b"], done=[MONDAY - 4 * DAY, None, MONDAY - 4 * DAY, MONDAY])
    predictions = replace_schema(model, case="case").predict(log)
    np.testing.assert_array_equal(predictions["elapsed"], [9, 9, np.nan, np.nan])


def test_quantiles_are_named_sorted_and_flagged_when_unsupported(model):
    predictions = model.predict(make_orders([0]), quantiles=[0.975, 0.5, 0.9, 0.95, 0.95])
    assert list(predictions.filter(regex=r"^p\d")) == ["p80", "p90", "p50", "p95", "p97.5"]
    order = predictions.iloc[0]
    assert order["prediction"] == order["p50"] < order["p90"] < order["p95"] < order["p97.5"]
    assert (order["finish_p95"], order["note"]) == (MONDAY + np.ceil(order["p95"]) * DAY, "")
    assert "p99.9 is extrapolated" in model.predict(make_orders([0]), quantiles=0.999)["note"].item()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(({"quantiles": [level]}, "`quantiles` must be between 0 and 1") for level in (95, 0, 1, np.nan, "0.9")),
        ({"quantiles": np.linspace(0.1, 0.9, 101)}, "at most 100"),
        *(({"as_of": as_of}, "`as_of`") for as_of in ("soon", "20250303", pd.NaT, "9999-12-31")),
        ({"due": "deadline"}, "no column 'deadline'"),
        ({"due": "material"}, "neither a date nor a duration"),
    ],
)
def test_invalid_argument_is_named(model, arguments, message):
    with pytest.raises(leadtime.InputError, match=message):
        model.predict(make_orders([0]), **arguments)


def test_model_without_dates_takes_due_duration_but_not_as_of(run_directory, orders):
    model, order = leadtime.Model.load(run_directory), orders.head(1).drop(columns="hours")
    order["budget"] = model.predict(order)["p80"]
    assert model.predict(order, due="budget")["late_probability"].item() == pytest.approx(0.2, abs=1e-3)
    with pytest.raises(leadtime.InputError, match="`as_of` needs a model that knows when orders start"):
        model.predict(order, as_of="2025-01-01")


def test_format_1_model_keeps_its_numbers_and_asks_for_update():
    run, orders = leadtime.load(FORMAT_1 / "run"), pd.read_csv(FORMAT_1 / "jobs.csv").head(2)
    predictions = run.predict(orders.assign(**{run.model.schema.end: None}))
    pd.testing.assert_frame_equal(predictions.drop(columns="note"), run.predict(orders).drop(columns="note"))
    assert predictions["note"].str.contains("leadtime update").all()
    for arguments in ({"quantiles": [0.95]}, {"as_of": "2026-01-01"}, {"due": "Quantity"}):
        with pytest.raises(leadtime.InputError, match="leadtime update"):
            run.predict(orders, **arguments)


def test_only_start_far_from_training_period_gets_note(model):
    notes = model.predict(make_orders([0, -13 * 365, 13 * 365]))["note"]
    assert notes.str.startswith("start far outside the training period").tolist() == [False, True, True]


def test_saved_model_and_concurrent_threads_give_same_predictions(model, tmp_path):
    model, orders = replace(model, stale_fraction=0.1), make_orders(range(16), promised=MONDAY + DAY)
    model.save(tmp_path)
    loaded, arguments = leadtime.Model.load(tmp_path), {"as_of": MONDAY, "quantiles": [0.99], "explain": True}
    with ThreadPoolExecutor(8) as executor:
        rows = executor.map(lambda row: loaded.predict(orders.iloc[[row]], **arguments), orders.index)
        pd.testing.assert_frame_equal(pd.concat(rows), model.predict(orders, **arguments))
    assert loaded.as_of == model.as_of


@pytest.mark.slow
def test_command_prints_date_and_writes_all_columns(daily_run, run_command, tmp_path):
    daily_run.save(tmp_path / "run")
    make_orders([0, 9], done=None, allowed=12).to_csv(table := tmp_path / "open.csv", index=False)
    arguments = ["predict", tmp_path / "run", table, "--out", tmp_path / "out.xlsx"]
    process = run_command(*arguments, "--quantile", 0.95, "--due", "allowed", "--explain")
    assert "Running as of 2025-03-03: 2 rows. Give --as-of" in process.stderr
    expected = daily_run.predict(table, quantiles=[0.95], due="allowed", explain=True).drop(columns="note")
    pd.testing.assert_frame_equal(
        pd.read_excel(tmp_path / "out.xlsx", engine="calamine")[expected.columns], expected, check_dtype=False
    )
    process = run_command(*arguments, "--quantile", 95)
    assert process.returncode == 2 and "--quantile must be between 0 and 1" in process.stderr
