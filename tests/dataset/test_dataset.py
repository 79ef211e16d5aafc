import numpy as np
import pandas as pd
import pytest

from leadtime.dataset.dataset import NOT_SELECTED, Dataset
from leadtime.dataset.description import get_row_roles, summarize_dataset
from leadtime.dataset.outcomes import OPEN, TOO_RECENT

DATE_COLUMNS = {"start": "start", "end": "end"}
FINISHED_ONLY = DATE_COLUMNS | {"ensemble": False, "use_open_orders": False}


@pytest.mark.parametrize("as_of", [None, "2023-12-31T18:00"])
def test_open_order_is_censored_at_its_age(build, censored_orders, as_of):
    dataset = build(censored_orders, **DATE_COLUMNS, as_of=as_of)
    is_open = censored_orders["end"].isna()
    expected = (pd.Timestamp("2023-12-31") - censored_orders["start"][is_open]).dt.days
    assert dataset.as_of == pd.Timestamp(as_of or "2023-12-31")
    assert dataset.censored.tolist() == is_open.tolist()
    assert dataset.target[dataset.censored].tolist() == expected.tolist()
    assert np.isnat(dataset.end[dataset.censored]).all()
    assert set(dataset.provenance.exclusion_reasons[is_open]) == {OPEN}


def test_age_is_nan_without_unit(build, censored_orders):
    frame = censored_orders.assign(y=(censored_orders["end"] - censored_orders["start"]).dt.days).drop(columns="end")
    without_unit = build(frame, target="y", time="start")
    assert without_unit.censored.any()
    assert np.isnan(without_unit.target[without_unit.censored]).all()


@pytest.mark.parametrize("settings", [DATE_COLUMNS, {"target": "days", "time": "start"}])
def test_past_as_of_gives_the_samples_of_an_export_at_that_date(build, dated_orders, settings):
    as_of = pd.Timestamp("2023-03-01")
    frame = dated_orders.assign(days=(dated_orders["end"] - dated_orders["start"]).dt.days)
    export = frame[frame["start"] <= as_of].copy()
    export.loc[export["end"] > as_of, ["end", "days"]] = None
    dataset, expected = (build(table, **settings, as_of="2023-03-01") for table in (frame, export))
    assert expected.censored.sum() > 50
    for name in ("target", "censored", "mature", "start", "end"):
        np.testing.assert_array_equal(getattr(dataset, name), getattr(expected, name))


def test_open_order_without_start_has_no_sample(build, undated_orders):
    dataset = build(undated_orders.assign(y=undated_orders["y"].mask(undated_orders.index < 2)), target="y")
    assert (len(dataset), dataset.mature.all(), dataset.as_of) == (198, True, None)
    assert dataset.provenance.sample_of_row[:3].tolist() == [-1, -1, 0]
    assert dataset.provenance.exclusion_reasons[:3].tolist() == [OPEN, OPEN, ""]


def test_too_recent_order_keeps_its_duration(build, censored_orders):
    dataset = build(censored_orders, **FINISHED_ONLY)
    too_recent = ~dataset.mature & ~dataset.censored
    expected = (censored_orders["end"] - censored_orders["start"]).dt.days[too_recent]
    assert set(dataset.provenance.exclusion_reasons[too_recent]) == {TOO_RECENT}
    assert dataset.target[too_recent].tolist() == expected.tolist()
    assert dataset.start[too_recent].min() > dataset.start[dataset.mature].max()


@pytest.mark.parametrize("kind", ["time", "random"])
def test_split_and_summary_use_only_mature_samples(build_with_split, censored_orders, kind):
    dataset, split = build_with_split(censored_orders[::-1], **FINISHED_ONLY, split=kind)
    rows, summary = summarize_dataset(dataset, split)
    assert dataset.mature[split.train].all() and dataset.mature[split.test].all()
    assert (get_row_roles(dataset, split) != "set_aside").tolist() == dataset.mature.tolist()
    assert rows.used == summary.jobs.used == dataset.mature.sum() < len(dataset)
    assert summary.target.mean == dataset.target[dataset.mature].mean()


def test_immature_samples_do_not_change_levels_group_codes_or_offset(build, censored_orders):
    frame = censored_orders.assign(order_no=[f"A{n // 5}" for n in range(1500)])
    frame.loc[1499, ["start", "product"]] = [pd.Timestamp("2023-12-31"), "awning"]
    dataset = build(frame[::-1], **DATE_COLUMNS)
    assert (dataset.censored[0], dataset.target[0], dataset.offset) == (True, 0, 0)
    assert list(dataset.features["product"].cat.categories) == ["door", "frame", "hatch", "awning"]
    mature_groups = dataset.groups[dataset.mature]
    assert mature_groups.tolist() == pd.factorize(mature_groups)[0].tolist()
    assert dataset.groups[0] > mature_groups.max()
    assert pd.factorize(dataset.groups)[0].tolist() == pd.factorize(frame["order_no"][::-1])[0].tolist()


def test_take_selects_samples_and_updates_provenance(build, censored_orders):
    frame = censored_orders.assign(order_no=[f"A{n // 5}" for n in range(1500)], plan=np.arange(1500) % 9)
    frame.loc[0, "start"] = pd.NaT
    dataset = build(frame, **DATE_COLUMNS, planned="plan")
    indices = np.array([1498, 7, 2])
    subset = dataset.take(indices)
    pd.testing.assert_frame_equal(subset.features, dataset.features.iloc[indices].reset_index(drop=True))
    for name in ("target", "censored", "mature", "start", "end", "planned", "groups"):
        np.testing.assert_array_equal(getattr(subset, name), getattr(dataset, name)[indices])
    sample_of_row, reasons = subset.provenance.sample_of_row, subset.provenance.exclusion_reasons
    assert (sample_of_row[[1499, 8, 3]].tolist(), (sample_of_row >= 0).sum()) == ([0, 1, 2], 3)
    assert reasons[[0, 1, 3, 1499]].tolist() == ["no date in 'start'", NOT_SELECTED, "", OPEN]
    assert (dataset.provenance.sample_of_row[1], dataset.provenance.exclusion_reasons[1]) == (0, "")


def test_from_arrays_gives_mature_samples_without_provenance():
    dataset = Dataset.from_arrays(np.arange(6.0).reshape(3, 2), [3, 0, 1], groups=["b", "a", "b"])
    assert list(dataset.features) == list(dataset.schema.features) == ["x0", "x1"]
    assert (dataset.mature.all(), dataset.censored.any(), dataset.groups.tolist()) == (True, False, [0, 1, 0])
    assert (dataset.offset, dataset.start_column, dataset.provenance) == (0, None, None)
    assert dataset.take(np.array([2, 0])).target.tolist() == [1, 3]
