"""What `predict` writes back, and what it may replace."""

import shutil
import stat
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import leadtime
from leadtime.tables.readers import read_table
from leadtime.workflows.predict import predict_to_file

FEATURES = {"length": 10.5, "width": 2, "material": "steel", "color": "red"}
TEXTS = [
    "007",
    "Köln",
    "a,b;c",
    'pipe 12"',
    "two\nlines",
    " padded ",
    "Total",
    "Average",
    "1e5",
    "NA",
    "12345678901234567",
]


@pytest.fixture(scope="module")
def model(run_directory):
    return leadtime.Model.load(run_directory)


@pytest.fixture
def source(tmp_path):
    pd.DataFrame([FEATURES]).to_csv(tmp_path / "new.csv", index=False)
    return tmp_path / "new.csv"


def generate_cell(rng, kind):
    """Return a value and its number format."""
    count = int(rng.integers(1, 10**6))
    return [
        (str(rng.choice([*TEXTS, "=1+1"])), "@"),
        (count, "000000000"),
        (count / 1_000, str(rng.choice(["0.00%", '#,##0.00 "€"', "General"]))),
        (10**14 + count, "0"),
        (datetime(2024, 1, 1) + timedelta(minutes=count), "dd.mm.yyyy hh:mm"),
        (timedelta(minutes=count % 9_000), "[h]:mm"),
        (time(count % 24, count % 60), "h:mm"),
        (datetime(1900, 1, 1 + count % 3, 14, 37), "h:mm"),
        (count % 2 == 0, "General"),
    ][kind]


@pytest.mark.parametrize("seed", range(10))
def test_workbook_is_written_back_as_read(model, tmp_path, seed):
    rng, workbook = np.random.default_rng(seed), openpyxl.Workbook()
    sheet = workbook.active
    sheet.title = f"Week {seed}"
    sheet.append([*FEATURES, *(f"extra {kind}" for kind in range(10))])
    for row in range(2, rng.integers(3, 12)):
        sheet.append(list(FEATURES.values()))
        for column, kind in enumerate([*range(9), rng.integers(9)], 5):
            if rng.random() < 0.9:
                cell = sheet.cell(row, column)
                cell.value, cell.number_format = generate_cell(rng, kind)
                cell.data_type = "s" if isinstance(cell.value, str) else cell.data_type
    workbook.save(tmp_path / "new.xlsx")
    predict_to_file(model, tmp_path / "new.xlsx", tmp_path / "out.xlsx")

    def read_cells(name):
        rows = openpyxl.load_workbook(tmp_path / name)[sheet.title].iter_rows(max_col=14)
        return [[(cell.value, cell.data_type, cell.number_format) for cell in row] for row in rows]

    assert read_cells("out.xlsx") == read_cells("new.xlsx")


@pytest.mark.parametrize("seed", range(10))
def test_csv_is_written_back_as_read(model, tmp_path, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.choice([*TEXTS, ""], 1 + 3 * seed) for name in "ab"}).assign(**FEATURES).astype(str)
    frame.to_csv(tmp_path / "new.csv", sep=rng.choice(list(",;\t")), index=False)
    for name in ("out.csv", "out.tsv", "out.parquet"):
        predict_to_file(model, tmp_path / "new.csv", tmp_path / name)
        assert read_table(tmp_path / name).cells[list(frame)].to_dict("list") == frame.to_dict("list")


def test_parquet_values_are_preserved_in_each_format(model, tmp_path):
    columns = {
        "key": pa.array([2**62 + 1, None]),
        "unsigned": pa.array([2**64 - 1, None], pa.uint64()),
        "tags": pa.array([["a", "b"], None]),
        "price": pa.array([Decimal("1.50"), None]),
        "day": pa.array([date(2025, 1, 2), None]),
        "queue": pa.array([timedelta(days=2), None]),
        "ean": pa.array([4006381333931.0, None]),
    }
    pq.write_table(
        pa.table(columns | {name: [value] * 2 for name, value in FEATURES.items()}), tmp_path / "new.parquet"
    )
    for name in ("out.parquet", "out.csv", "out.xlsx"):
        predict_to_file(model, tmp_path / "new.parquet", tmp_path / name)
    assert pq.read_table(tmp_path / "out.parquet", columns=list(columns)).equals(pa.table(columns))
    texts = [str(2**62 + 1), str(2**64 - 1), "['a', 'b']"]
    written = read_table(tmp_path / "out.csv").cells.iloc[0, :7].tolist()
    assert written == [*texts, "1.50", "2025-01-02", "48:00:00", "4006381333931"]
    written = [cell.value for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active[2][:7]]
    assert written == [*texts, 1.5, datetime(2025, 1, 2), timedelta(days=2), 4006381333931]


def test_csv_cells_get_types_in_workbook(model, tmp_path):
    (tmp_path / "new.csv").write_text(
        "length;width;material;color;code;key;due;unclear;stamp\n"
        "1.010,5;2;steel;red;007;1234567890123456789;30.01.2025;01/02/2025 x;2025-01-02T10:00:00+02:00\n"
        "3;tbd;wood;red;12;1234567890123456788;01.02.2025;;2025-01-02T10:00:00+01:00\n"
    )
    predict_to_file(model, tmp_path / "new.csv", tmp_path / "out.xlsx")
    _, first, second = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [cell.value for cell in first[:9]] == [
        *(1010.5, 2, "steel", "red", "007", "1234567890123456789"),
        *(datetime(2025, 1, 30), "01/02/2025 x", "2025-01-02T10:00:00+02:00"),
    ]
    assert (second[1].value, first[6].number_format, first[9].number_format) == ("tbd", "yyyy-mm-dd", "0.0")


@pytest.mark.parametrize("suffix", [".xlsx", ".csv", ".parquet"])
def test_edited_output_needs_overwrite_and_keeps_its_mode(model, source, suffix):
    out = source.with_name(f"out{suffix}")
    predict_to_file(model, source, out)
    out.chmod(0o640)
    predict_to_file(model, source, out)
    if suffix == ".xlsx":
        workbook = openpyxl.load_workbook(out)
        workbook.create_sheet("Plan")
        workbook.save(out)
    else:
        out.write_bytes(out.read_bytes().replace(b"steel", b"brass"))
    edited = out.read_bytes()
    with pytest.raises(leadtime.InputError, match="`overwrite=True`"):
        predict_to_file(model, source, out)
    assert out.read_bytes() == edited
    predict_to_file(model, source, out, overwrite=True)
    assert (out.read_bytes() != edited, stat.S_IMODE(out.stat().st_mode)) == (True, 0o640)


def test_copy_of_unchanged_workbook_is_replaced(model, source, tmp_path):
    predict_to_file(model, source, tmp_path / "out.xlsx")
    copy = shutil.copy(tmp_path / "out.xlsx", tmp_path / "copy.xlsx")
    assert predict_to_file(model, source, copy)[-1].startswith("Wrote 1 prediction")


@pytest.mark.slow
def test_outputs_are_no_more_readable_than_input(orders, fast_settings, tmp_path):
    orders.to_csv(path := tmp_path / "orders.csv", index=False)
    path.chmod(0o600)
    run = leadtime.tune(path, target="hours", out=tmp_path / "run", **fast_settings)
    run.save(tmp_path / "copy")
    predict_to_file(run.model, path, tmp_path / "out.csv")
    assert [entry for entry in tmp_path.rglob("*") if entry.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("name", ["model.json", "model.npz"])
def test_flipped_bit_is_reported_or_harmless(model, orders, tmp_path, name):
    model.save(tmp_path)
    content, expected, error_count = (tmp_path / name).read_bytes(), model.predict(orders.head(3)), 0
    rng = np.random.default_rng(0)
    # The archive's headers are at its ends.
    for index in rng.integers(-250, 100, 150):
        damaged = bytearray(content)
        damaged[index] ^= 1 << rng.integers(8)
        (tmp_path / name).write_bytes(damaged)
        try:
            assert leadtime.Model.load(tmp_path).predict(orders.head(3)).equals(expected)
        except leadtime.InputError:
            error_count += 1
    assert error_count > 50
