from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from leadtime.dataset.builder import build_evaluation_dataset
from leadtime.errors import InputError
from leadtime.evaluation.metrics import compute_metrics
from leadtime.features.target_transform import TargetTransform
from leadtime.tables.readers import read_table

DATE_COLUMNS = {"start": "start", "end": "end"}


def assert_same_samples(dataset, expected):
    for name in ("target", "censored", "mature", "start", "end", "as_of"):
        np.testing.assert_array_equal(getattr(dataset, name), getattr(expected, name))
    pd.testing.assert_frame_equal(dataset.features, expected.features)
    assert dataset.provenance.exclusion_reasons.tolist() == expected.provenance.exclusion_reasons.tolist()


@pytest.fixture
def orders(censored_orders):
    """500 orders. `freight` is filled in at the end."""
    frame = censored_orders.iloc[::3].reset_index(drop=True)
    return frame.assign(freight=np.sqrt(frame["qty"]).round(1).where(frame["end"].notna()))


@pytest.mark.parametrize(
    "placeholder",
    [
        *("9999-12-31", "31.12.9999", "9999-12-31T23:59:59.999Z", "99991231", "2958465", "2099-12-31", "2999-12-31"),
        *("1900-01-01", "1899-12-30 00:00:00", "1970-01-01 01:00:00", "1753-01-01", "0001-01-01T00:00:00", "31.12.99"),
        *("0000-00-00", "00.00.0000", "00000000", "0", "1/0/1900", "00:00:00", "False", "#", "Open"),
        *("0000-01-01", "2030-06-30", "2222-02-22", "2005-05-05", "2024-12-31"),
    ],
)
def test_placeholder_end_equals_blank_end(build, orders, placeholder):
    frame = orders.assign(end=orders["end"].dt.strftime("%Y-%m-%d").fillna(placeholder))
    dataset = build(frame, **DATE_COLUMNS)
    assert_same_samples(dataset, build(orders, **DATE_COLUMNS))
    assert dataset.schema.parse_ends(read_table(frame.tail(1)))[1].tolist() == [True]


@pytest.mark.parametrize(
    ("suffix", "placeholder"),
    [("xlsx", datetime(9999, 12, 31)), ("xlsx", 0), ("parquet", date(9999, 12, 31)), ("parquet", datetime(1, 1, 1))],
)
def test_typed_placeholder_end_equals_blank_end(build, orders, tmp_path, suffix, placeholder):
    ends = orders["end"].dt.date if type(placeholder) is date else orders["end"].dt.to_pydatetime()
    frame = orders.assign(end=[placeholder if pd.isna(end) else end for end in ends])
    (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(tmp_path / f"a.{suffix}", index=False)
    assert_same_samples(build(tmp_path / f"a.{suffix}", **DATE_COLUMNS), build(orders, **DATE_COLUMNS))


@pytest.mark.parametrize("placeholder", ["1970-01-01", "2010-01-01"])
def test_placeholder_start_equals_blank_start(build, orders, placeholder):
    blank = orders.assign(start=orders["start"].mask(orders.index % 20 == 0))
    dataset = build(blank.fillna({"start": pd.Timestamp(placeholder)}), **DATE_COLUMNS)
    assert_same_samples(dataset, build(blank, **DATE_COLUMNS))


def test_real_dates_at_the_epoch_or_in_an_early_batch_are_kept(build, orders):
    orders.loc[:3, ["start", "end"]] = [pd.Timestamp("2019-01-01"), pd.Timestamp("2019-03-01")]
    shift = orders["start"][100] - pd.Timestamp("1970-01-01")
    shifted = orders.assign(start=orders["start"] - shift, end=orders["end"] - shift)
    assert len(build(shifted, **DATE_COLUMNS)) == len(orders)


@pytest.mark.parametrize(("placeholder", "count"), [(9999, 1), (999, 20), (999.99, 5), (32767, 1), (88888, 4)])
def test_placeholder_target_is_excluded_and_cited(build, undated_orders, placeholder, count):
    frame = undated_orders.assign(y=undated_orders["y"].mask(undated_orders.index < count, placeholder))
    dataset = build(frame, target="y")
    assert dataset.target.tolist() == undated_orders["y"][count:].tolist()
    assert any("column 'y', row 1:" in note for note in dataset.provenance.notes)
    assert len(build_evaluation_dataset(read_table(frame.head(count + 1)), dataset.schema)) == 1


@pytest.mark.parametrize("cap", [99, 365, 999, np.inf])
def test_heavy_tail_and_cap_are_kept(build, undated_orders, cap):
    for seed in range(8):
        y = np.random.default_rng(seed).lognormal(4, 1.6, 200).round().clip(max=cap)
        assert len(build(undated_orders.assign(y=y), target="y")) == 200


def test_largest_float_in_feature_is_missing_and_cited(build, undated_orders):
    undated_orders.loc[3, "x"] = np.finfo(float).max
    dataset = build(undated_orders, target="y")
    assert np.flatnonzero(dataset.features["x"].isna()).tolist() == [3]
    assert any("row 4" in note for note in dataset.provenance.notes)


def test_negligible_durations_are_cited_and_left_out_of_mape(build, undated_orders):
    undated_orders.loc[[4, 9], "y"] = 1e-5
    assert any("2, in rows 5, 10" in note for note in build(undated_orders, target="y").provenance.notes)
    metrics = compute_metrics(np.array([1e-5, 0, 10, 10, 10]), np.full(5, 5.0))
    assert (metrics.mape, metrics.mape_left_out) == (50, 2)


def test_zero_in_hold_out_changes_no_offset_and_stays_finite(build, build_with_split, undated_orders):
    split = build_with_split(undated_orders, target="y")[1]
    undated_orders.loc[split.test[0], "y"] = 0
    dataset = build(undated_orders, target="y")
    assert dataset.offset == 0
    assert np.isfinite(TargetTransform.fit(dataset.target[split.train], "log", 0).transform(dataset.target)).all()
    metrics = compute_metrics(dataset.target[split.test], np.full(len(split.test), 50.0), dataset.offset)
    assert 0 < metrics.log_error < 1


def test_many_unreadable_cells_raise(build, orders):
    ends = orders["end"].dt.strftime("%Y-%m-%d")
    frame = orders.assign(end=ends.mask(orders.index % 5 == 1, orders["end"].dt.strftime("day %j of %Y")))
    with pytest.raises(InputError, match=r"column 'end', row 2: 'day \d+ of 2021' is not a date.*`date_format`"):
        build(frame, **DATE_COLUMNS)
    assert_same_samples(build(frame, **DATE_COLUMNS, date_format="day %j of %Y"), build(orders, **DATE_COLUMNS))


def test_swapped_start_and_end_raise(build, orders):
    with pytest.raises(InputError, match=r"column 'start', row 1: .*swapped"):
        build(orders, start="end", end="start")


def test_single_start_with_mistyped_year_is_excluded(build, dated_orders):
    dated_orders.loc[700, "start"] -= pd.DateOffset(years=100)
    assert build(dated_orders, start="start", end="end").provenance.exclusion_reasons[700] == "no date in 'start'"
