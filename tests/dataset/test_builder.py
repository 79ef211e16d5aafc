import json
import pickle

import numpy as np
import pandas as pd
import pytest

from leadtime.dataset.builder import build_evaluation_dataset
from leadtime.dataset.description import summarize_dataset
from leadtime.dataset.outcomes import OPEN, STILL_ACTIVE, TOO_RECENT
from leadtime.errors import InputError
from leadtime.tables.readers import read_table

DATE_COLUMNS = {"start": "start", "end": "end"}
FINISHED_ONLY = DATE_COLUMNS | {"ensemble": False, "use_open_orders": False}


def list_partitions(split):
    """Return the (fit, validation) sample indices of the hold-out and of each fold."""
    return [
        (split.train, split.test),
        *((split.train[fit], split.train[validation]) for fit, validation in split.folds),
    ]


def test_random_split_depends_only_on_seed(build_with_split, undated_orders):
    dataset, split = build_with_split(undated_orders, target="y")
    assert (len(split.train), len(split.test), dataset.offset) == (160, 40, 0)
    assert sorted(np.concatenate([validation for _, validation in split.folds])) == list(range(160))
    assert split.test.tolist() == build_with_split(undated_orders[::-1], target="y")[1].test.tolist()
    assert split.test.tolist() != build_with_split(undated_orders, target="y", seed=1)[1].test.tolist()


def test_summary_survives_pickle_and_json(build_with_split, undated_orders):
    built = build_with_split(undated_orders, target="y")
    unpickled = [record.model_dump() for record in summarize_dataset(*pickle.loads(pickle.dumps(built)))]
    assert unpickled == [json.loads(record.model_dump_json()) for record in summarize_dataset(*built)]


def test_nothing_is_learned_from_hold_out(build, build_with_split, undated_orders):
    frame = undated_orders.assign(y=undated_orders["y"].mask(undated_orders.index % 10 == 0, 0), constant=1.0)
    frame["copy"] = frame["y"] * 2
    before, split = build_with_split(frame, target="y")
    frame.loc[split.test, ["y", "constant", "copy"]] = np.random.default_rng(1).random((40, 3))
    after = build(frame, target="y")
    assert (after.provenance.columns, after.schema, after.offset) == (before.provenance.columns, before.schema, 1)


def test_every_excluded_row_has_reason(build_with_split, dated_orders):
    frame = dated_orders.astype(str)
    frame.loc[:4, "end"] = ["2020-01-01", "", "lost", frame["start"][3], "2030-06-01"]
    frame.loc[5, "start"] = "unknown"
    dataset, split = build_with_split(frame, **DATE_COLUMNS, as_of="2030-01-01")
    assert dataset.provenance.exclusion_reasons[:6].tolist() == [
        *("ends before it starts", OPEN, "no date in 'end'"),
        *("", "ends after the table's date", "no date in 'start'"),
    ]
    assert dataset.provenance.sample_of_row[:7].tolist() == [-1, 0, -1, 1, 2, -1, 3]
    assert (dataset.target[1], dataset.offset) == (0, 1)
    assert summarize_dataset(dataset, split)[0].set_aside == 5


@pytest.mark.parametrize("lists_open_orders", [True, False])
def test_mature_samples_are_not_biased_by_censoring(build_with_split, censored_orders, lists_open_orders):
    finished = censored_orders.dropna()
    dataset, split = build_with_split(censored_orders if lists_open_orders else finished, **FINISHED_ONLY)
    assert (finished["end"] - finished["start"]).tail(60).median().days < 50
    assert np.median(dataset.target[dataset.mature][-100:]) == pytest.approx(60, rel=0.12)
    assert 60 < summarize_dataset(dataset, split)[1].set_aside[TOO_RECENT] < 150


def test_as_of_ignores_mistyped_year(build_with_split, censored_orders):
    frame = censored_orders.dropna()
    frame.loc[900, "end"] = pd.Timestamp("2092-03-04")
    reason_counts = summarize_dataset(*build_with_split(frame, **FINISHED_ONLY))[1].set_aside
    assert (reason_counts["ends after the table's date"], reason_counts[TOO_RECENT] > 60) == (1, True)


@pytest.mark.parametrize("settings", [DATE_COLUMNS, {"target": "lead_days", "time": "start"}])
def test_time_split_fits_only_on_earlier_ends(build_with_split, dated_orders, settings):
    frame = dated_orders.assign(lead_days=(dated_orders["end"] - dated_orders["start"]).dt.days)
    dataset, split = build_with_split(frame, **settings)
    assert (split.kind, dataset.schema.unit, len(split.folds), dataset.start_column) == ("time", "days", 5, "start")
    assert len(split.test) == pytest.approx(0.2 * dataset.mature.sum(), abs=3)
    for fit, validation in list_partitions(split):
        assert dataset.end[fit].max() < dataset.start[validation].min()
        assert len(fit) > len(split.train) / 4


@pytest.mark.parametrize("kind", ["time", "random"])
def test_repeated_order_number_is_detected_as_group(build_with_split, dated_orders, kind):
    frame = dated_orders.assign(**{"Order no": [f"A{n // 5}" for n in range(1500)]})
    dataset, split = build_with_split(frame, **DATE_COLUMNS, split=kind)
    assert (split.group, split.kind, "Order no" in dataset.features) == ("Order no", kind, False)
    for fit, validation in list_partitions(split):
        assert not set(dataset.groups[fit]) & set(dataset.groups[validation])


def test_time_split_ignores_long_lived_groups(build_with_split, dated_orders):
    dataset, split = build_with_split(dated_orders.assign(team=np.arange(1500) % 8), **DATE_COLUMNS, group="team")
    assert (split.kind, dataset.groups, dataset.features["team"].nunique()) == ("time", None, 8)
    assert any("time wins" in note for note in dataset.provenance.notes)


@pytest.mark.parametrize(("step", "expected"), [(1, 1), (0.25, 0.25), (1e-7, 0.6)])
def test_offset_is_target_resolution_unless_negligible(build, undated_orders, step, expected):
    y = (np.random.default_rng(0).uniform(30, 90, 200) // step * step) * (undated_orders.index % 5 > 0)
    assert build(undated_orders.assign(y=y), target="y").offset == expected


def test_event_log_gives_one_sample_per_case(build):
    origin = pd.Timestamp("2024-01-01")
    events = [
        (f"W{case}", origin + pd.Timedelta(days=case + step * (2 + case % 3)), name, case % 7, case + step)
        for case in range(100)
        for step, name in enumerate(["cut" if case % 2 else "cast", "weld", "pack"])
    ]
    log = pd.DataFrame(events, columns=["order", "start", "step", "qty", "made"]).sample(frac=1, random_state=0)
    log["end"] = log["start"] + pd.Timedelta(days=1)
    log = log[log["end"] < origin + pd.Timedelta(days=90)]
    dataset = build(log, **DATE_COLUMNS, job="order")
    expected = 5 + 2 * (log["order"].str[1:].astype(int) % 3)
    used = dataset.provenance.exclusion_reasons == ""
    assert dataset.mature.sum() > 70
    active = dataset.provenance.sample_of_row[dataset.provenance.exclusion_reasons == STILL_ACTIVE]
    assert len(active) and dataset.censored[active].all()
    assert (
        dataset.target[active].tolist() == ((dataset.as_of - dataset.start[active]) / np.timedelta64(1, "D")).tolist()
    )
    assert dataset.target[dataset.provenance.sample_of_row[used]].tolist() == expected[used].tolist()
    assert list(dataset.features) == ["start", "step", "qty"]
    parsed = dataset.schema.parse_columns(read_table(log), ["step"])
    assert set(parsed["step"]) == set(dataset.features["step"]) == {"cut", "cast"}


def test_planned_accepts_duration_or_date_and_detects_overwriting(build, dated_orders):
    due = dated_orders["start"] + pd.Timedelta(days=50)
    for plan in (due, 50):
        dataset = build(dated_orders.assign(plan=plan), **DATE_COLUMNS, planned="plan")
        assert set(dataset.planned) == {50}
        assert not dataset.provenance.plan_overwritten
    overwritten = due.where(dated_orders.index % 10 == 0, dated_orders["end"])
    dataset = build(dated_orders.assign(plan=overwritten), **DATE_COLUMNS, planned="plan")
    assert dataset.provenance.plan_overwritten
    assert "equals the actual in 90%" in dataset.provenance.notes[-1]


def test_evaluation_dataset_excludes_rows_as_in_training(build, censored_orders):
    expected = build(censored_orders, **FINISHED_ONLY)
    dataset = build_evaluation_dataset(read_table(censored_orders), expected.schema)
    pd.testing.assert_frame_equal(dataset.features, expected.features)
    assert dataset.target.tolist() == expected.target.tolist()
    assert dataset.provenance.exclusion_reasons.tolist() == expected.provenance.exclusion_reasons.tolist()


def test_evaluation_dataset_requires_mature_sample(build, censored_orders):
    schema = build(censored_orders, **DATE_COLUMNS).schema
    with pytest.raises(InputError, match=f"no finished order.*{OPEN}"):
        build_evaluation_dataset(read_table(censored_orders[censored_orders["end"].isna()]), schema)


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({}, {"target": None}, "Say what to predict"),
        ({}, {"target": "kinds"}, "Did you mean 'kind'"),
        ({}, {"drop": "z"}, "no column 'z'"),
        ({}, {"target": "kind"}, "column 'kind', row 1: '.' is not a number"),
        ({}, {"time": "kind"}, "is not a date"),
        ({"y": 4}, {}, "constant"),
        ({"y": None}, {}, "is blank"),
        ({"y": [1, 2, 3] + [-1] * 197}, {}, "too few usable rows: 3.*197 'y' is negative"),
        ({}, {"drop": ["x", "kind"]}, "no column to predict from"),
        ({}, {"group": "kind"}, "too few values"),
        ({}, {"split": "time"}, "Give `time`"),
        ({}, {"feature": "y"}, "is the target"),
        ({}, {"job": "kind"}, "differs between rows"),
        ({}, {"workweek": "Mo"}, "not a list of days"),
    ],
)
def test_invalid_input_raises(build, undated_orders, columns, settings, message):
    with pytest.raises(InputError, match=message):
        build(undated_orders.assign(**columns), **{"target": "y", **settings})
