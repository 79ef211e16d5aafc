from datetime import datetime

import openpyxl
import pytest

from leadtime.errors import InputError
from leadtime.tables.readers import read_table


@pytest.fixture
def workbook():
    workbook = openpyxl.Workbook()
    for row in [["Material", "Quantity", "Days"], ["steel", 4, 2], [None, 9, 5], ["brass", 6, 3], [None, 7, 1]]:
        workbook.active.append(row)
    return workbook


@pytest.fixture
def read_workbook(workbook, tmp_path):
    def read(name="orders.xlsx", **options):
        workbook.save(tmp_path / name)
        return read_table(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("stray_cell", [None, "Z1048576", "XFD1048576", "XFD3"])
def test_merged_cell_fills_its_rows_and_stray_cell_adds_no_order(workbook, read_workbook, stray_cell):
    workbook.active.merge_cells("A2:A3")
    if stray_cell:
        workbook.active[stray_cell] = "x"
    table = read_workbook()
    assert table.cells["Material"].fillna("-").tolist() == ["steel", "steel", "brass", "-"]
    assert table.line_numbers.tolist() == [2, 3, 4, 5]


def test_table_away_from_first_cell_keeps_row_numbers(workbook, read_workbook):
    workbook.active.move_range("A1:C5", rows=3, cols=2)
    workbook.active.merge_cells("C7:C8")
    table = read_workbook()
    assert table.cells["Material"].fillna("-").tolist() == ["steel", "-", "brass", "brass"]
    assert (table.line_numbers.tolist(), table.column_indices) == ([5, 6, 7, 8], (2, 3, 4))


def test_scattered_cells_are_rejected(workbook, read_workbook):
    for index in range(10, 3_000):
        workbook.active.cell(index, index, 1)
    with pytest.raises(InputError, match="Delete the cells outside the table"):
        read_workbook()


def test_merged_header_rows_are_joined(workbook, read_workbook):
    sheet = workbook.create_sheet("Orders")
    sheet.append(["Order", "Planned", None, "Actual", None])
    sheet.append([None, "Start", "End", "Start", "End"])
    for day in range(1, 4):
        sheet.append([f"A{day}", *[datetime(2025, 1, day)] * 4])
    for cells in ("A1:A2", "B1:C1", "D1:E1"):
        sheet.merge_cells(cells)
    cells = read_workbook(sheet="Orders").cells
    assert (list(cells), len(cells)) == (["Order", "Planned Start", "Planned End", "Actual Start", "Actual End"], 3)


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheet_is_read_only_by_name(workbook, read_workbook, state):
    workbook.copy_worksheet(workbook.active).title = "Orders"
    workbook["Sheet"].sheet_state, workbook.active = state, 1
    assert (read_workbook().sheet, read_workbook(sheet="sheet").sheet) == ("Orders", "Sheet")


def test_format_is_detected_from_content(read_workbook, write_file):
    assert len(read_workbook("orders.csv")) == 4
    assert read_table(write_file("a\tb\n1\t2\n", "orders.xls", "utf-16")).cells.to_dict("list") == {
        "a": ["1"],
        "b": ["2"],
    }
