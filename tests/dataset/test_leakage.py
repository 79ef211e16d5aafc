"""Both errors of leak detection, on generated tables with the planted columns of scripts/bench_leaks.py."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leadtime
from leadtime.dataset.leakage.vocabulary import is_outcome_header

PLANTED = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "planted_columns.py"))
LEAKS, PREDICTORS = PLANTED["LEAKS"], PLANTED["PREDICTORS"]
DATE_COLUMNS = {"start": "start", "end": "end"}
FAST_SETTINGS = {"backend": "local", "workers": 1, "population": 2, "iterations": 0, "folds": 2, "baselines": False}


def generate_orders(seed, has_open_rows):
    """Return a table of random size and typical duration, and its `Orders`."""
    rng = np.random.default_rng(seed)
    row_count = rng.integers(500, 800)
    start = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(rng.integers(0, 600, row_count)), unit="D"))
    material = rng.integers(0, 3, row_count)
    duration = pd.Series(np.ceil(rng.uniform(12, 20) * 1.5**material * rng.lognormal(0, 0.4, row_count)))
    end = start + pd.to_timedelta(duration, unit="D")
    as_of = start.max() if has_open_rows else end.max()
    orders = PLANTED["Orders"](duration, end > as_of, (end.clip(upper=as_of) - start).dt.days, start, end, rng)
    frame = pd.DataFrame({"start": start, "end": orders.hide(end), "material": np.array(list("abc"))[material]})
    return frame, orders


def plant_column(column, seed, has_open_rows):
    frame, orders = generate_orders(seed, has_open_rows)
    partners = {f"partner_{index}": getattr(orders, name) for index, name in enumerate(column.partners)}
    return frame.assign(**partners, planted=column.build(orders))


def get_reason(dataset, name):
    return next(column.reason for column in dataset.provenance.columns if column.name == name)


@pytest.mark.parametrize("kind", LEAKS)
def test_planted_leak_is_the_only_column_left_out(build, kind):
    column = LEAKS[kind]
    for has_open_rows in [True] if column.needs_open_rows else [True, False]:
        frame = plant_column(column, list(LEAKS).index(kind), has_open_rows)
        expected = set(frame) - {"end", "planted"} - ({"partner_0"} if "due" in column.partners else set())
        assert set(build(frame, **DATE_COLUMNS).features) == expected


# A column that ends after the training period is blank exactly where one that is filled in afterwards would be.
@pytest.mark.parametrize("kind", [kind for kind in PREDICTORS if kind != "discontinued lately"])
def test_planted_predictor_is_kept(build, kind):
    for has_open_rows in (True, False):
        frame = plant_column(PREDICTORS[kind], list(PREDICTORS).index(kind), has_open_rows)
        assert set(build(frame, **DATE_COLUMNS).features) == set(frame) - {"end"}


def test_hold_out_does_not_affect_detection(build_with_split, undated_orders):
    split = build_with_split(undated_orders, target="y")[1]
    is_held_out, noise = undated_orders.index.isin(split.test), np.random.default_rng(1).uniform(10, 120, 200)
    frame = undated_orders.assign(
        copy_in_hold_out=undated_orders["y"].where(is_held_out, noise),
        copy_in_training=undated_orders["y"].mask(is_held_out, noise),
    )
    assert list(build_with_split(frame, target="y")[0].features) == ["x", "kind", "copy_in_hold_out"]


def test_header_is_a_sign_despite_open_orders_and_known_from(build, censored_orders, write_file):
    frame = censored_orders.assign(**{"Actual hours": np.random.default_rng(1).uniform(1, 9, 1500)})
    known_from = write_file("start,qty,product,Actual hours\n2024-01-01,1,door,3\n")
    assert "its name says" in get_reason(build(frame, **DATE_COLUMNS, known_from=known_from), "Actual hours")


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ("Status,Resolution,Σ Time Spent,Days open,SLA breached,made_sla,per_delivered,Istdauer,Days past due", True),
        ("Customer status,Screen resolution,Delivered to,Invoice currency,Planned days open,Avg days late", False),
    ],
)
def test_outcome_headers(headers, expected):
    assert [header for header in headers.split(",") if is_outcome_header(header, is_date=False) != expected] == []


def test_outcome_cells_are_a_sign_under_any_header(build, undated_orders):
    frame = undated_orders.assign(other=np.resize(["Done", "Won't Do", "Cancelled"], 200))
    assert get_reason(build(frame, target="y"), "other") == "its values say how an order ended"


@pytest.mark.parametrize("stage_count", [2, 4])
def test_stage_times_that_add_up_to_the_target_are_left_out(build, undated_orders, stage_count):
    stages = pd.DataFrame(np.random.default_rng(1).integers(1, 30, (200, stage_count))).add_prefix("stage_")
    frame = undated_orders.assign(y=stages.sum(axis=1), **stages)
    assert list(build(frame, target="y").features) == ["x", "kind"]


def test_agreement_after_rounding_to_zero_is_no_sign(build):
    rng = np.random.default_rng(0)
    requested = rng.choice([60, 300, 900, 3_600, 14_400, 36_000], 400) + rng.integers(0, 30, 400) * 60
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(400), unit="h")
    end = start + pd.to_timedelta((requested * rng.uniform(0.1, 1, 400)).round(), unit="s")
    assert (
        "requested"
        in build(pd.DataFrame({"start": start, "end": end, "requested": requested}), **DATE_COLUMNS).features
    )


@pytest.mark.parametrize("attribute", ["plan", "due"])
def test_plan_is_a_feature_only_in_auto_recipe(build, attribute):
    frame, orders = generate_orders(0, has_open_rows=True)
    frame, settings = frame.assign(promise=getattr(orders, attribute)), DATE_COLUMNS | {"planned": "promise"}
    dataset = build(frame, **settings)
    assert "promise" in dataset.features
    assert any("also offered as a feature" in note for note in dataset.provenance.notes)
    for change in ({"use_planned": False}, {"recipe": "shipyard", "use_planned": True}, {"drop": "promise"}):
        dataset = build(frame, **settings, **change)
        assert ("promise" in dataset.features, dataset.planned is None) == (False, False)


@pytest.mark.parametrize(
    "build_plan",
    [
        lambda orders: orders.end.where(orders.quantity % 4 > 0, orders.due),
        lambda orders: orders.due.clip(lower=orders.end),
        lambda orders: orders.hide(orders.due),
        lambda orders: orders.duration + 2,
    ],
)
def test_plan_with_a_sign_of_leakage_is_no_feature(build, build_plan):
    frame, orders = generate_orders(0, has_open_rows=True)
    assert "promise" not in build(frame.assign(promise=build_plan(orders)), **DATE_COLUMNS, planned="promise").features


@pytest.mark.slow
@pytest.mark.parametrize("attribute", ["plan", "due"])
def test_prediction_accepts_absent_or_blank_plan(attribute):
    frame, orders = generate_orders(0, has_open_rows=False)
    frame = frame.assign(promise=getattr(orders, attribute))
    model = leadtime.tune(frame, **DATE_COLUMNS, planned="promise", **FAST_SETTINGS).model
    absent, blank = model.predict(frame[:3].drop(columns="promise")), model.predict(frame[:3].assign(promise=None))
    pd.testing.assert_frame_equal(absent, blank.drop(columns="late_probability"))
    assert absent["note"].str.contains("missing value in promise").all()
    assert absent["prediction"].gt(0).all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("value", ["5e-324", "1e-200", "9e29", "1.7e308", "9" * 400], ids=lambda value: value[:7])
def test_extreme_cells_cause_no_warning(build, undated_orders, value):
    frame = undated_orders.astype(str).assign(count=[str(index * 7) for index in range(200)])
    frame.loc[::40, ["x", "count"]] = value
    assert "x" in build(frame, target="y").features


def test_known_from_is_read_with_encoding_and_delimiter(build, undated_orders, tmp_path):
    undated_orders[["x", "kind"]].to_csv(path := tmp_path / "new.csv", sep="~", encoding="cp037", index=False)
    dataset = build(undated_orders, target="y", known_from=str(path), encoding="cp037", delimiter="~")
    assert list(dataset.features) == ["x", "kind"]
