import openpyxl
import pandas as pd
import pytest

from leadtime.errors import InputError
from leadtime.tables.readers import read_table
from leadtime.tables.writers import check_writable, to_csv_bytes, write_table

SPECIAL_TEXTS = ["=1+1", "{=1+1}", "@sum(a1)", "-2+3", "-1.5", "001", 'say "a,b"\n', "http://a.example"]


def test_csv_escapes_only_formulas(tmp_path):
    write_table(pd.DataFrame({"=a": SPECIAL_TEXTS, "n": -0.5}), tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv", dtype=str).to_dict("list") == {
        "'=a": ["'=1+1", "{=1+1}", "'@sum(a1)", "'-2+3", *SPECIAL_TEXTS[4:]],
        "n": ["-0.5"] * 8,
    }


def test_workbook_stores_formulas_as_strings(tmp_path):
    day = pd.Timestamp("2024-03-01")
    write_table(
        pd.DataFrame({"=a": SPECIAL_TEXTS, "n": [None, *range(7)], "day": day, "id": 10**17 + 1}), tmp_path / "o.xlsx"
    )
    sheet = openpyxl.load_workbook(tmp_path / "o.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(text, "s") for text in ["=a", *SPECIAL_TEXTS]]
    assert [cell.value for cell in sheet[2]] == ["=1+1", None, day, "100000000000000001"]


def test_parquet_stores_mixed_column_as_strings(tmp_path):
    write_table(pd.DataFrame({"a": [1, "x"], "b": [1.5, 2]}), tmp_path / "out.parquet")
    assert read_table(tmp_path / "out.parquet").cells.to_dict("list") == {"a": ["1", "x"], "b": [1.5, 2]}


def test_csv_adopts_semicolons_and_decimal_commas(write_file, tmp_path):
    table = read_table(write_file("site;kg\nKöln;1.299,99\n"))
    write_table(table.cells.assign(prediction=2.5), tmp_path / "out.csv", like=table)
    assert (tmp_path / "out.csv").read_text("utf-8") == "\ufeffsite;kg;prediction\nKöln;1.299,99;2,5\n"


def test_failed_write_preserves_existing_file(write_file, tmp_path):
    path = write_file("old", "out.xlsx")
    with pytest.raises(InputError, match="too large for Excel"):
        write_table(pd.DataFrame({"a": ["x" * 40_000]}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "message"), [("out.txt", "must end in"), ("no/out.csv", "no directory")])
def test_unwritable_path_raises(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        check_writable(tmp_path / name)


def test_report_csv_has_no_control_characters():
    assert to_csv_bytes(pd.DataFrame({"a\x1b[2J": ["\x1b=1+1", "b\x07"]})) == b"a [2J\n' =1+1\nb \n"
