"""`evaluate` on later exports of the table that the model learned from."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import leadtime

pytestmark = pytest.mark.slow

TRAINING_DATE, EXPORT_DATE = pd.Timestamp("2024-05-15"), pd.Timestamp("2024-10-01")


def generate_orders(slowdown=1.0):
    """Return 1,280 orders, two a day. Those that start after `TRAINING_DATE` take `slowdown` times as long."""
    rng = np.random.default_rng(0)
    starts = pd.Timestamp("2023-01-01") + pd.to_timedelta(np.arange(1280) // 2, "D")
    quantity = rng.integers(1, 400, len(starts))
    days = (15 + quantity / 10) * rng.lognormal(0, 0.3, len(starts)) * np.where(starts > TRAINING_DATE, slowdown, 1)
    numbers = [f"A-{index}" for index in range(len(starts))]
    ends = starts + pd.to_timedelta(np.ceil(days), "D")
    return pd.DataFrame({"Order no": numbers, "Ordered": starts, "Quantity": quantity, "Delivered": ends})


def export_orders(orders, as_of=EXPORT_DATE):
    return orders.assign(Delivered=orders["Delivered"].mask(orders["Delivered"] > as_of))[orders["Ordered"] <= as_of]


def to_format_1(run):
    return replace(run, rows=run.rows.drop(columns=["order", "fingerprint", "age", "group"]))


@pytest.fixture(scope="module")
def run(fast_settings):
    table = export_orders(generate_orders(), TRAINING_DATE)
    return leadtime.tune(table, start="Ordered", end="Delivered", **fast_settings)


@pytest.mark.parametrize(
    "query",
    [
        "Ordered.notna()",
        "Delivered.notna()",
        "Ordered > @TRAINING_DATE",
        "Ordered > @TRAINING_DATE and Delivered.notna()",
        "Delivered > @TRAINING_DATE",
    ],
)
@pytest.mark.parametrize("slowdown", [1.0, 1.5])
def test_drift_is_found_only_after_slowdown_in_each_kind_of_export(run, query, slowdown):
    table = export_orders(generate_orders(slowdown)).query(query)[::-1]
    assert [leadtime.evaluate(each, table).drifted for each in (run, to_format_1(run))] == [slowdown > 1] * 2


@pytest.mark.parametrize("dropped_columns", [[], ["Order no"]])
def test_old_orders_are_recognized_after_edits_in_another_format(run, dropped_columns, tmp_path):
    table = export_orders(generate_orders())
    expected = leadtime.evaluate(run, table[table["Delivered"] > TRAINING_DATE]).notes
    edited = table.drop(index=range(100, 400), columns=dropped_columns)
    edited.loc[500:900:10, "Quantity"] += 1
    edited.loc[505:900:10, "Delivered"] -= pd.Timedelta(days=1)
    edited.sample(frac=1, random_state=0).to_excel(tmp_path / "later.xlsx", index=False)
    notes = leadtime.evaluate(run, tmp_path / "later.xlsx").notes
    assert f"Set aside {(edited['Delivered'] <= TRAINING_DATE).sum()} rows: the model learned from them." in notes
    assert not any("learned from" in note for note in expected)


def test_orders_that_started_after_complete_training_table_are_new(fast_settings):
    orders = generate_orders()
    run = leadtime.tune(orders[:400], start="Ordered", end="Delivered", **fast_settings)
    assert "Set aside 400 rows: the model learned from them." in leadtime.evaluate(run, orders[:600]).notes


def test_stale_open_orders_are_no_drift(run):
    table = export_orders(generate_orders()).query("Ordered > @TRAINING_DATE")
    assert (
        leadtime.evaluate(run, table.assign(Delivered=table["Delivered"].mask(table.index % 5 == 0))).drifted is False
    )


def test_restarted_counter_and_repeated_values_do_not_make_orders_known(fast_settings, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "orders.xlsx"
    with pd.ExcelWriter(path) as workbook:
        for sheet in ("2023", "2024"):
            size = rng.integers(1, 4, 200)
            frame = pd.DataFrame({"ID": range(1, 201), "size": size, "days": 1 + rng.poisson(5 * size)})
            frame.to_excel(workbook, sheet_name=sheet, index=False)
    run = leadtime.tune(path, sheet="2023", target="days", **fast_settings)
    for each in (run, to_format_1(run)):
        evaluation = leadtime.evaluate(each, path, sheet="2024")
        assert (len(evaluation.jobs), evaluation.drifted) == (200, False)
        assert leadtime.evaluate(each, path, sheet="2023").is_training_table
