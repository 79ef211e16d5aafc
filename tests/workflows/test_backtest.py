import stat

import numpy as np
import pandas as pd
import pytest

import leadtime
from leadtime import cli
from leadtime.workflows import backtest_replay

DATES = {"start": "ordered", "end": "done"}
OUTPUTS = ["row", "origin", "prediction", "p80", "p90"]


@pytest.fixture(scope="module")
def settings(fast_settings):
    search = {"population": 3, "iterations": 0, "folds": 2, "learn_weights": False}
    return fast_settings | search | {"origins": 2, "baselines": True, "compare_with": ("median", "untuned_svr")}


@pytest.fixture(scope="module")
def history():
    """Orders of 300 days, exported on the last. `cost` is entered at the end, and one `vendor` contains HTML."""
    rng, count = np.random.default_rng(0), 300
    ordered = pd.Series(pd.date_range("2024-01-01", periods=count))
    size, vendor = rng.integers(1, 100, count), rng.choice(["Acme", "<b>Bolt</b>"], count)
    days = (np.sqrt(size) * np.where(vendor == "Acme", 2, 4) * rng.lognormal(0, 0.2, count)).round()
    done = (ordered + pd.to_timedelta(days, "D")).where(lambda dates: dates <= ordered.max())
    return pd.DataFrame(
        {
            "ordered": ordered,
            "done": done,
            "promised": ordered + pd.Timedelta(days=20),
            "size": size,
            "vendor": vendor,
            "cost": np.where(done.isna(), np.nan, (days * rng.lognormal(0, 0.3, count)).round(1)),
        }
    )


@pytest.fixture(scope="module")
def result(history, settings):
    return leadtime.backtest(history, planned="promised", **DATES, **settings)


def test_each_later_order_is_predicted_from_the_last_origin_before_it(history, result):
    predictions, origins = result.predictions, result.origins["origin"]
    assert origins.tolist() == history["ordered"][[149, 224]].tolist()
    assert predictions["row"].tolist() == list(range(151, 301))
    assert predictions["origin"].tolist() == [origins[0]] * 75 + [origins[1]] * 75
    np.testing.assert_array_equal(predictions["actual"], (history["done"] - history["ordered"]).dt.days[150:])
    assert predictions["actual"].isna().any() and predictions[OUTPUTS].notna().all(axis=None)
    assert "the model beat the plan" in str(result)


def test_page_shows_months_and_categories_as_text(result):
    page = result._repr_html_()
    assert "Error by month" in page and "<td>2024-07</td>" in page and "the plan" in page
    assert "By vendor" in page and "&lt;b&gt;Bolt" in page and "<b>" not in page


def test_origin_equals_tune_on_its_export(history, settings, result):
    origin = result.origins["origin"][0]
    export = history[history["ordered"] <= origin].drop(columns="cost")
    export["done"] = export["done"].where(export["done"] <= origin)
    tune_settings = {name: value for name, value in settings.items() if name != "origins"}
    run = leadtime.tune(export, planned="promised", as_of=origin, **DATES, **tune_settings)
    expected = run.predict(history[150:225].drop(columns="done"))
    np.testing.assert_array_equal(result.predictions[OUTPUTS[2:]][:75], expected[OUTPUTS[2:]])


def test_changed_future_leaves_earlier_origin_unchanged(history, settings, result):
    first, second = result.origins["origin"]
    changed = history.astype({"size": object})
    changed.loc[changed["done"] > first, "done"] += pd.Timedelta(days=9, hours=5)
    changed.loc[changed["done"] > first, "cost"] *= 7
    is_later = (changed["ordered"] > second) & (changed.index % 3 == 0)
    changed.loc[is_later, "vendor"] = "AAA first level"
    changed.loc[is_later, "size"] = "unknown"
    other = leadtime.backtest(changed, planned="promised", **DATES, **settings).predictions

    columns = ["row", *OUTPUTS[2:], "median", "untuned_svr"]
    pd.testing.assert_frame_equal(other[columns][:75], result.predictions[columns][:75], check_exact=True)
    assert (other["prediction"][75:] != result.predictions["prediction"][75:]).any()


def test_leak_shown_only_by_the_whole_table_is_left_out(history, settings, result):
    origin = result.origins["origin"][0]
    columns = leadtime.inspect(history[history["ordered"] <= origin], as_of=origin, **DATES).columns
    assert "feature" in columns.reset_index().query("name == 'cost'")["use"].tolist()
    assert list(result.record.leaks) == ["cost"]
    assert not any("cost" in features for features in result.origins["features"])


def test_target_column_is_hidden_until_the_order_ends(history, settings):
    table = history[["ordered", "size", "vendor"]].assign(days=(history["done"] - history["ordered"]).dt.days)
    options = settings | {"target": "days", "time": "ordered", "unit": "days", "origins": 1}
    before = leadtime.backtest(table, **options).predictions
    table.loc[history["done"] > before["origin"][0], "days"] += 5
    after = leadtime.backtest(table, **options).predictions
    pd.testing.assert_frame_equal(before[OUTPUTS], after[OUTPUTS], check_exact=True)
    assert after["actual"][0] == before["actual"][0] + 5


def test_event_log_gives_one_prediction_for_each_order(history, settings):
    orders = history.dropna().drop(columns=["cost", "promised"]).rename_axis("order no").reset_index()
    log = pd.concat([orders.assign(done=orders["ordered"]), orders.assign(ordered=orders["done"])])
    predictions = leadtime.backtest(log, job="order no", **DATES, **settings | {"origins": 1}).predictions
    expected = orders[orders["ordered"] > predictions["origin"][0]]
    assert predictions["order"].tolist() == expected["order no"].astype(str).tolist()


@pytest.mark.slow
def test_result_does_not_depend_on_the_backend(history, settings, result):
    on_ray = leadtime.backtest(history, planned="promised", **DATES, **settings | {"backend": "ray", "workers": 2})
    pd.testing.assert_frame_equal(on_ray.predictions, result.predictions, check_exact=True)


@pytest.mark.parametrize(
    ("row_count", "options", "message"),
    [
        (300, {"target": "size"}, "needs the dates on which"),
        (300, {"target": "size", "time": "ordered"}, "Give the `unit` of 'size'"),
        (35, DATES, "too little history"),
        (300, DATES | {"origins": 0}, "`origins` must be an integer from 1 to 100, got 0"),
    ],
)
def test_invalid_input_writes_nothing(history, settings, tmp_path, row_count, options, message):
    with pytest.raises(leadtime.InputError, match=message):
        leadtime.backtest(history.head(row_count), out=tmp_path / "out", **settings | options)
    assert not (tmp_path / "out").exists()


def test_failure_of_every_origin_is_an_error(history, settings, monkeypatch):
    monkeypatch.setattr(backtest_replay, "fit_model", lambda *_, **__: 1 / 0)
    with pytest.raises(leadtime.LeadtimeError, match=r"Every origin failed.*ZeroDivisionError"):
        leadtime.backtest(history, **DATES, **settings)


def test_command_reports_a_failed_origin_and_writes_private_files(history, tmp_path, capsys):
    table, directory = tmp_path / "orders.csv", tmp_path / "out"
    # No order has finished in the first export.
    history.assign(done=history["done"].clip(history["ordered"][150])).to_csv(table, index=False)
    table.chmod(0o600)
    flags = "--start ordered --end done --origins 2 --population 3 --iterations 0 --no-ensemble --no-baselines"
    with pytest.raises(leadtime.LeadtimeError, match="1 of 2 origins failed"):
        cli.leadtime.main(["backtest", str(table), "--out", str(directory), *flags.split()], standalone_mode=False)

    assert "The origin 2024-05-29 failed, which leaves out 75 orders" in capsys.readouterr().out
    assert pd.read_parquet(directory / "predictions.parquet")["row"].tolist() == list(range(227, 302))
    page = (directory / "report.html").read_text("utf-8")
    assert "2024-05-29 failed" in page
    (directory / "report.html").unlink()
    cli.leadtime.main(["report", str(directory)], standalone_mode=False)
    assert (directory / "report.html").read_text("utf-8") == page
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (directory, *directory.rglob("*")))
