"""A value has one meaning, whatever its batch, file format, spelling, type or UTC offset."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from babel.dates import format_date

from leadtime.dataset.schema import Schema
from leadtime.errors import InputError
from leadtime.tables.readers import read_table

DATE_COLUMNS = {"start": "start", "end": "end"}
DURATION_SPELLINGS = [
    lambda minutes: pd.Timedelta(minutes=minutes),
    lambda minutes: f"{minutes // 60}:{minutes % 60:02}",
    lambda minutes: f"{minutes // 1440}d {minutes // 60 % 24}h {minutes % 60}m",
    lambda minutes: f"{minutes} min",
    lambda minutes: f"{minutes / 60:g} Std.".replace(".5", ",5"),
    lambda minutes: pd.Timedelta(minutes=minutes).isoformat(),
    lambda minutes: str(pd.Timedelta(minutes=minutes).to_pytimedelta()),
]
INSTANT_SPELLINGS = [
    lambda instant: instant,
    lambda instant: instant.tz_convert("Asia/Kolkata").isoformat(),
    lambda instant: instant.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%S.000Z"),
    lambda instant: instant.tz_convert("America/New_York").strftime("%d/%b/%y %I:%M %p %z"),
    lambda instant: instant.tz_convert("Europe/Berlin").strftime("%a %b %d %H:%M:%S %Z %Y"),
    lambda instant: int(instant.timestamp()),
]


@pytest.fixture
def orders(dated_orders):
    return dated_orders.iloc[::10].reset_index(drop=True)


def format_dates(frame, formatter):
    return frame.assign(start=frame["start"].map(formatter), end=frame["end"].map(formatter))


@pytest.mark.parametrize("seed", range(7))
def test_value_is_independent_of_batch_file_format_and_spelling(build, tmp_path, seed):
    rng = np.random.default_rng(seed)
    minutes = (rng.integers(1, 200, 40) * 30).tolist()
    minutes[:20] = (rng.integers(1, 5, 20) * 1440).tolist()
    instants = pd.Timestamp("2024-01-01", tz="Europe/Berlin") + pd.to_timedelta(rng.integers(0, 9000, 40), unit="h")

    def build_frame(spelling):
        return pd.DataFrame(
            {
                "setup": list(map(DURATION_SPELLINGS[spelling], minutes)),
                "entry date": list(map(INSTANT_SPELLINGS[spelling % len(INSTANT_SPELLINGS)], instants)),
                "y": np.arange(40) % 7 + 1,
            }
        )

    dataset = build(build_frame(seed), target="y", feature=["setup", "entry date"])
    schema = Schema.model_validate_json(dataset.schema.model_dump_json())
    assert np.ptp(dataset.features["setup"] / minutes) < 1e-12
    for spelling in range(len(DURATION_SPELLINGS)):
        rows = rng.choice(40, rng.choice([1, 2, 40]), replace=False)
        batch = build_frame(spelling).iloc[rows]
        batch.to_csv(tmp_path / "a.csv", index=False, sep=rng.choice([",", ";"]))
        batch.to_parquet(tmp_path / "a.parquet", index=False)
        for source in (batch, tmp_path / "a.csv", tmp_path / "a.parquet"):
            parsed = schema.parse_columns(read_table(source), schema.features)
            pd.testing.assert_frame_equal(parsed, dataset.features.iloc[rows].reset_index(drop=True))


def test_time_zone_keeps_the_training_clock_in_summer_and_winter(build, orders):
    dataset = build(format_dates(orders, lambda day: day.tz_localize("Europe/Berlin").isoformat()), **DATE_COLUMNS)
    np.testing.assert_array_equal(dataset.start, orders["start"])
    table = read_table(pd.DataFrame({"start": ["2025-06-30T22:00Z", "2025-12-31T23:00Z"]}))
    assert dataset.schema.parse_starts(table).tolist() == [pd.Timestamp("2025-07-01"), pd.Timestamp("2026-01-01")]


@pytest.mark.parametrize(
    ("locale", "pattern"),
    [
        *(("de", "dd-MMM-yyyy"), ("fr", "EEEE d MMMM yyyy"), ("es", "long"), ("pt", "medium"), ("ru", "long")),
        *(("pl", "d MMM yyyy"), ("hr", "long"), ("tr", "dd/MMM/yy"), ("fi", "long"), ("el", "medium")),
        *(("en", "yy-MM-dd"), ("en", "yy/MM/dd"), ("en", "dd.MM.yy"), ("en", "MM/dd/yy"), ("en", "ddMMMyyyy")),
    ],
)
def test_localized_and_short_dates(build, orders, locale, pattern):
    frame = format_dates(orders, lambda day: format_date(day, pattern, locale))
    dataset = build(frame, **DATE_COLUMNS)
    assert dataset.target.tolist() == (orders["end"] - orders["start"]).dt.days.tolist()
    for row in range(0, 50, 7):
        assert dataset.schema.parse_starts(read_table(frame.iloc[[row]]))[0] == orders["start"][row]


def test_ends_determine_year_position_of_starts(build, orders):
    orders["start"] = pd.Timestamp("2021-03-01") + pd.to_timedelta(orders.index % 9, unit="D")
    frame = orders.assign(start=orders["start"].dt.strftime("%y-%m-%d"), end=orders["end"] + pd.Timedelta(days=60))
    np.testing.assert_array_equal(build(frame, **DATE_COLUMNS).start, orders["start"])


def test_isolated_date_in_other_order_is_read_and_cited(build, orders):
    frame = format_dates(orders, lambda day: day.strftime("%d/%m/%Y"))
    rows = orders.index[orders["start"].dt.day > 12]
    frame.loc[rows[0], "start"] = orders["start"][rows[0]].strftime("%m/%d/%Y")
    dataset = build(frame, **DATE_COLUMNS)
    np.testing.assert_array_equal(dataset.start, orders["start"])
    assert any(f"row {rows[0] + 1}:" in note for note in dataset.provenance.notes)
    frame.loc[rows[:60], "start"] = orders["start"][rows[:60]].dt.strftime("%m/%d/%Y")
    with pytest.raises(InputError, match="`date_format="):
        build(frame, **DATE_COLUMNS)
    np.testing.assert_array_equal(build(frame, **DATE_COLUMNS, date_format="%d/%m/%Y").start, orders["start"])


def test_dates_swapped_by_a_spreadsheet_raise(build, orders):
    frame = format_dates(orders, lambda day: day.strftime("%Y-%d-%m" if day.day <= 12 else "%d/%m/%Y"))
    with pytest.raises(InputError, match="swapped their day and month"):
        build(frame, **DATE_COLUMNS)


@pytest.mark.parametrize(
    ("header", "cells", "settings", "unit", "expected"),
    [
        ("Lead time (days)", ["23 days", "2 weeks", "5", "36 h"], {}, "days", [23, 14, 5, 1.5]),
        ("Laufzeit [Tage]", ["1 Woche", "3 Tage", "2,5"], {}, "days", [7, 3, 2.5]),
        ("Duration", ["3d 14h 30m", "15m", "1d"], {}, "hours", [86.5, 0.25, 24]),
        ("Duration", ["3d 12h", "1 week", "2"], {"unit": "days"}, "days", [3.5, 7, 2]),
        ("Duration", ["1900-01-03 14:30:00", "17:45:00"], {}, "hours", [86.5, 17.75]),
        ("Duration", ["1 week", "3 working days"], {"unit": "workdays"}, "workdays", [5, 3]),
        ("Time spent", [f"1w {n // 8}d {n % 8}h" for n in range(12)], {}, "workdays", [5 + n / 8 for n in range(12)]),
        ("Effort (hours)", ["90 min", "2"], {}, None, [1.5, 2]),
    ],
)
def test_target_durations_are_converted(build, undated_orders, header, cells, settings, unit, expected):
    frame = undated_orders.drop(columns="y").assign(**{header: np.resize(cells, 200)})
    dataset = build(frame, target=header, **settings)
    assert (dataset.schema.unit, dataset.target.tolist()) == (unit, np.resize(expected, 200).tolist())


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        (["3d 4h", "2w", "5"], {}, "has no unit"),
        (["3d", "2w", "1m"], {}, "minutes or months"),
        (["6:30", "7:15"], {"unit": "minutes"}, "hours and minutes, or minutes and seconds"),
        (["3", "4", "5", "3-5"], {}, "row 4: '3-5' is not a number"),
    ],
)
def test_ambiguous_target_raises(build, undated_orders, cells, settings, message):
    with pytest.raises(InputError, match=message):
        build(undated_orders.assign(y=np.resize(cells, 200)), target="y", **settings)


def test_event_log_with_one_timestamp(build, orders):
    log = orders.reset_index(names="order").melt(["order", "qty"], ["end", "start"], "step", "time")
    dataset = build(log, start="time", end="time", job="order", as_of="2030-01-01")
    assert dataset.target.tolist() == (orders["end"] - orders["start"]).dt.days.tolist()
    with pytest.raises(InputError, match="`job`"):
        build(log, start="time", end="time")


@pytest.mark.slow
def test_english_month_names_load_no_locale_data():
    code = (
        "import sys, pandas; from leadtime.tables.formats import *; from leadtime.tables.readers import read_table;"
        "ColumnParser(read_table(pandas.DataFrame({'a': ['7-Jan-25']})))"
        ".parse_column('a', ColumnFormat(kind='date', language='de')); print('babel' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "False\n"
