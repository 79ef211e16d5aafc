import hashlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import leadtime
from leadtime.errors import InputError
from leadtime.tables import limits
from leadtime.tables.readers import read_table

CSV_TEXT = "code,site,days\n01,Côte,3\n001,Köln,4\n1,Köln,5\n"
EXPECTED_CELLS = {"code": ["01", "001", "1"], "site": ["Côte", "Köln", "Köln"], "days": ["3", "4", "5"]}


@pytest.mark.parametrize(
    "text",
    [
        CSV_TEXT,
        *(CSV_TEXT.replace(",", delimiter) for delimiter in ";\t|"),
        *(CSV_TEXT.replace("\n", ending) for ending in ("\r", "\r\n", "\n\n", ",\n")),
        "Open orders\nExported:,2024-01-05\n\n" + CSV_TEXT,
        "sep=;\n" + CSV_TEXT.replace(",", ";"),
        CSV_TEXT + ",,\nTotal,,12\n",
        CSV_TEXT.replace("\n001", "\ncode,site,days\n001"),
    ],
)
def test_csv_variants_give_identical_cells(write_file, text):
    assert read_table(write_file(text)).cells.to_dict("list") == EXPECTED_CELLS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encoding_is_detected(write_file, encoding):
    assert read_table(write_file(CSV_TEXT, encoding=encoding)).cells.to_dict("list") == EXPECTED_CELLS


def test_line_numbers_are_preserved_and_totals_are_reported(write_file):
    table = read_table(write_file("Orders\n\n" + CSV_TEXT + "Total,,12\n"))
    assert table.format_row_location(0) == "orders.csv, row 4"
    assert table.notes == ["Rows that hold totals are not read as orders: 1, the first in row 7."]


@pytest.mark.parametrize(("footer", "row_count"), [("\nExported on Monday\nPage 1\n", 3), ("```\n", 3), ("A-17\n", 4)])
def test_footnotes_are_reported_and_single_cell_data_row_is_kept(write_file, footer, row_count):
    table = read_table(write_file(CSV_TEXT + footer))
    assert (len(table), "footnotes" in "".join(table.notes)) == (row_count, row_count == 3)


def test_supplier_named_total_is_kept(write_file):
    assert len(read_table(write_file("supplier,days\nTotal,1\nAcme,2\nAcme,3\nTotal,4\n"))) == 4


def test_workbook_cover_sheet_and_title_are_skipped(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"Read me": ["An export"]}).to_excel(workbook, sheet_name="Cover", index=False)
        pd.DataFrame({"a": [1, 2], "b": ["01", None]}).to_excel(workbook, sheet_name="Orders", index=False, startrow=2)
    table = read_table(path)
    assert table.cells.fillna("-").to_dict("list") == {"a": [1, 2], "b": ["01", "-"]}
    assert table.format_row_location(1) == "book.xlsx, row 5"
    assert table.digest == hashlib.sha256(path.read_bytes()).hexdigest()
    with pytest.raises(InputError, match=r"no sheet 'Order'.*'Cover', 'Orders'"):
        read_table(path, "Order")


def test_input_frame_is_not_modified():
    frame = pd.DataFrame([[1, 2, 3]], columns=["a", "a", 0], index=[7])
    assert list(read_table(frame).cells) == ["a", "a (2)", "0"]
    assert (list(frame), list(frame.index)) == (["a", "a", 0], [7])
    assert read_table(frame).digest == read_table(frame.copy()).digest != read_table(frame + 1).digest


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "no data rows"),
        ("a.csv", "a,b\n", "no data rows"),
        ("a.csv", "a,b\n1,2\n1,2,3\n4,5\n", "row 3 has more cells"),
        ("a.csv", "a,b\n" + "1,2\n" * 99 + "1,2,3,4,5\n", "row 101 has more cells"),
        ("a.csv", 'a,b,c\n1,2,3\n3,"4\n5\n', "row 3: a quotation mark"),
        ("a.xlsx", "PK\x03\x04a,b\n1,2\n", "cannot be read"),
        ("a.parquet", "PAR1a,b\n1,2\n", "cannot be read"),
        ("a.xls", "<html><table><tr><td>1</td></tr></table>", "HTML or XML"),
    ],
)
def test_malformed_file_raises(write_file, name, text, message):
    with pytest.raises(InputError, match=message):
        read_table(write_file(text, name))


def test_missing_file_error_suggests_similar_name(write_file):
    with pytest.raises(InputError, match=r"Did you mean 'orders\.csv'"):
        read_table(write_file(CSV_TEXT).with_name("order.csv"))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_size_limits(write_file, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="the limit is 2"):
        read_table(write_file(CSV_TEXT))


def test_unit_row_is_dropped(write_file):
    assert read_table(write_file("part,mass,area\n,kg,[m2]\ndoor,4,2.5\n")).cells.to_numpy().tolist() == [
        ["door", "4", "2.5"]
    ]


def test_detected_code_page_is_reported(write_file):
    table = read_table(write_file("Customer,Days\nMüller,3\nJäger,4\nKöln,5\nGröße,6\n", encoding="cp850"))
    assert list(table.cells["Customer"]) == ["Müller", "Jäger", "Köln", "Größe"]
    assert "set `encoding`" in table.notes[0]


def test_encoding_and_delimiter_override_detection(write_file):
    path = write_file("a,b\tc\nŁ,1\t2\n", encoding="cp1250")
    assert read_table(path, encoding="cp1250", delimiter="tab").cells.to_dict("list") == {"a,b": ["Ł,1"], "c": ["2"]}
    for options in ({"encoding": "utf-8"}, {"encoding": "rot13"}, {"encoding": "nope"}, {"delimiter": ";;"}):
        with pytest.raises(InputError) as raised:
            read_table(path, **options)
        assert raised.value.settings == list(options)


@pytest.mark.slow
def test_stored_encoding_and_delimiter_serve_resume(orders, fast_settings, tmp_path):
    # Neither can be detected: the text is also valid UTF-8, and commas split it as evenly.
    frame = orders.assign(material=orders["material"] + "Ã¤,1,2,3,4,5,6").rename(columns={"material": "Ã¤,a,b,c,d,e,f"})
    frame.to_csv(path := tmp_path / "orders.csv", sep="~", encoding="cp1252", index=False)
    options = {"encoding": "cp1252", "delimiter": "~"}
    run = leadtime.tune(path, target="hours", out=tmp_path / "run", **options, **fast_settings)
    (tmp_path / "run/result.json").unlink()
    resumed = leadtime.resume(tmp_path / "run", backend="local")
    pd.testing.assert_frame_equal(resumed.predict(path, **options), run.predict(frame))
    assert leadtime.evaluate(run, path, **options).is_training_table


@pytest.mark.parametrize("closing_row", [None, 4, 70])
@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("column", [0, 1, 2])
def test_stray_quotation_mark_is_text(write_file, delimiter, closing_row, column):
    rows = [["bracket", "steel", "bar", str(index % 7)] for index in range(100)]
    rows[3][column], rows[90][column] = '"U profile', '"A" grade'
    if closing_row:
        rows[closing_row][column] = 'pipe 12"'
    text = "\n".join(map(delimiter.join, [["a", "b", "c", "d"], *rows]))
    assert read_table(write_file(text)).cells.to_numpy().tolist() == rows


@pytest.mark.parametrize(
    "cell", ["x" * 200_000, "1 Main St\r\nSalem, OR, USA", "a, b, c\nd, e, f\n\ng", 'say "1"\n2,3,4']
)
@pytest.mark.parametrize("column", ["a", "b", "c"])
def test_long_and_multiline_cells_are_preserved(write_file, cell, column):
    frame = pd.DataFrame({"a": list("pqrstu"), "b": list("314159"), "c": list("uvwxyz")})
    frame.loc[2, column] = cell
    assert read_table(write_file(frame.to_csv(index=False))).cells.to_dict("list") == frame.to_dict("list")


def test_arrow_table_keeps_long_keys_and_lists():
    table = read_table(pa.table({"key": [2**62 + 1, None], "tags": [["a", "b"], None]}))
    assert table.cells["key"][0] == 2**62 + 1
    assert table.get_column("tags").texts.to_pylist() == ["['a', 'b']", ""]


def test_sparse_columns_and_named_index_levels_are_read():
    index = pd.MultiIndex.from_arrays([["x", "y"], [1, 2], [3, 4]], names=["site", None, "size"])
    frame = pd.DataFrame({"size": [3, 4], "flag": pd.arrays.SparseArray([0.0, np.nan])}, index)
    table = read_table(frame)
    assert list(table.cells) == ["site", "size", "flag"]
    assert table.get_column("flag").missing.tolist() == [False, True]


@pytest.mark.parametrize("text", ["Material\nmild steel\nbrass\n", "Order date\n2024-01-02\n2024-02-03\n"])
def test_single_column_is_not_split(write_file, text):
    header, *cells = text.splitlines()
    assert read_table(write_file(text)).cells.to_dict("list") == {header: cells}


def test_delimiters_inside_long_quoted_cells_are_ignored(write_file):
    frame = pd.DataFrame({"Key": ["AB-1", "AB-2"], "Description": "| a | table; row |\n" * 80, "Days": "3"})
    assert read_table(write_file(frame.to_csv(index=False))).cells.to_dict("list") == frame.to_dict("list")


def test_quotation_marks_that_never_close_are_rejected_quickly(write_file):
    with pytest.raises(InputError, match=r"row \d\d: a quotation mark"):
        read_table(write_file("a,b\n" + 'x","1\n' * 5_000))


@pytest.mark.parametrize("dtype", [object, "string[python]"])
def test_lone_surrogate_is_refused(dtype):
    with pytest.raises(InputError, match=r"column 'site': .* is not valid Unicode"):
        read_table(pd.DataFrame({"site": pd.Series(["a", "K\udcf6ln"], dtype=dtype)}))


@pytest.mark.parametrize("ascii_row_count", [0, 30_000])
@pytest.mark.parametrize("encoding", ["cp1252", "cp850"])
def test_code_page_is_detected_among_numbers_and_after_ascii_rows(write_file, encoding, ascii_row_count):
    names = ["Acme"] * ascii_row_count + ["Muñoz", "García", "Peña S.A.", "Fundición López", "Tubería"] * 20
    text = "Order;Customer;Days\n" + "".join(f"{4500000 + i};{name};{i % 37}\n" for i, name in enumerate(names))
    assert list(read_table(write_file(text, encoding=encoding)).cells["Customer"]) == names
