import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from leadtime.dataset.schema import Schema
from leadtime.errors import InputError
from leadtime.tables.readers import read_table

DATE_COLUMNS = {"start": "start", "end": "end"}


def test_schema_from_any_file_format_parses_all_others(build, dated_orders, tmp_path):
    weights = np.linspace(1, 2, 80).round(3)[::-1] ** 2 // 0.125 / 8
    frame = dated_orders.head(80).assign(kg=weights, rush=[True, False] * 40, site=[7, None, 8, 9] * 20)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_csv(tmp_path / "b.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    paths = sorted(tmp_path.iterdir())
    for training_path in paths:
        dataset = build(training_path, **DATE_COLUMNS, categorical="site", as_of="2030-01-01")
        assert list(dataset.features) == ["start", "qty", "product", "kg", "rush", "site"]
        schema = Schema.model_validate_json(dataset.schema.model_dump_json())
        for path in paths:
            pd.testing.assert_frame_equal(schema.parse_columns(read_table(path), schema.features), dataset.features)


def test_single_row_is_parsed_with_stored_formats(build, dated_orders, write_file):
    frame = dated_orders.assign(qty=dated_orders["qty"] + 0.5, product=["01", "1", "x"] * 500)
    path = write_file(frame.to_csv(index=False, sep=";", decimal=",", date_format="%d/%m/%Y"))
    schema = build(path, **DATE_COLUMNS).schema
    table = read_table(write_file("PRODUCT;extra; Qty ;Start\n01;z;1.234;02/03/2024\n"))
    assert schema.parse_columns(table, schema.features).iloc[0].tolist() == [pd.Timestamp("2024-03-02"), 1234, "01"]
    month_first = read_table(write_file("start;qty\n3/30/2024;1\n"))
    with pytest.raises(InputError, match="row 2: '3/30/2024'"):
        schema.parse_starts(month_first)
    assert schema.override_formats(date_format="%m/%d/%Y").parse_starts(month_first)[0] == pd.Timestamp("2024-03-30")
    with pytest.raises(InputError, match="no column 'product'"):
        schema.parse_columns(month_first, ["qty", "product"])


@pytest.mark.parametrize(
    ("settings", "duration", "expected"),
    [
        ({}, 2.2, "2024-03-04"),
        ({"unit": "workdays"}, 1, "2024-03-04"),
        ({"unit": "workdays", "holidays": "2024-03-04"}, 1, "2024-03-05"),
        ({"unit": "workdays", "workweek": "Sun-Thu"}, 1, "2024-03-04"),
    ],
)
def test_finish_dates_from_friday(build, dated_orders, settings, duration, expected):
    starts = pd.Series(pd.to_datetime(["2024-03-01", None]))
    ends = build(dated_orders, **DATE_COLUMNS, **settings).schema.compute_finish_dates(starts, np.array([duration, 1]))
    assert ends.tolist() == [pd.Timestamp(expected), pd.NaT]


def test_workdays_are_counted(build, dated_orders):
    dataset = build(dated_orders, **DATE_COLUMNS, unit="workdays", as_of="2030-01-01")
    first = dated_orders.iloc[0]
    assert dataset.target[0] == len(pd.bdate_range(first["start"], first["end"] - pd.Timedelta(days=1)))


def test_hours_are_elapsed_time_across_daylight_saving_change(build):
    start = pd.Series(pd.date_range("2024-03-30", periods=30, freq="h", tz="Europe/Berlin"))
    hours = np.arange(30) % 7 + 5
    frame = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(hours, unit="h")})
    dataset = build(frame, **DATE_COLUMNS, as_of="2030-01-01")
    assert (dataset.schema.unit, dataset.target.tolist()) == ("hours", hours.tolist())


@pytest.mark.slow
def test_table_io_imports_no_learning_library():
    imports = "leadtime.tables.readers, leadtime.dataset.schema, leadtime.tables.writers"
    command = [sys.executable, "-c", f"import sys, {imports}; print(*sys.modules)"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"sklearn", "scipy", "numba", "ray", "click"} & set(modules)


def test_parse_ends_distinguishes_open_from_unreadable(build, dated_orders):
    table = read_table(pd.DataFrame({"start": "2024-03-01", "end": ["2024-03-04", "", "lost"], "days": [3, None, "x"]}))
    frame = dated_orders.assign(days=(dated_orders["end"] - dated_orders["start"]).dt.days)
    for settings in (DATE_COLUMNS, {"target": "days", "time": "start"}):
        schema = build(frame, **settings).schema
        ends, is_open = schema.parse_ends(table)
        assert (ends.tolist(), is_open.tolist()) == ([pd.Timestamp("2024-03-04"), pd.NaT, pd.NaT], [False, True, False])
        assert schema.parse_ends(read_table(frame[["start", "qty"]])) is None
