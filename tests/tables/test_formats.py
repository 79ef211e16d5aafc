import numpy as np
import pandas as pd
import pytest

from leadtime.errors import InputError
from leadtime.tables.formats import ColumnFormat, ColumnParser
from leadtime.tables.readers import read_table


def parse_cells(source, **options):
    table = read_table(pd.DataFrame({"a": source}) if isinstance(source, list) else source)
    parser, column = ColumnParser(table, **options), table.get_column("a")
    return parser.parse_column("a", parser.infer_format(column, parser.infer_kind(column))).tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.299,99", "1.234", "5"], [1299.99, 1234, 5]),
        (["1,299.99", "1,234", "1e3"], [1299.99, 1234, 1000]),
        (["1 299,5", "1'000"], [1299.5, 1000]),
        (["(5)", "5-", "−5", "-$5", "15%", "１２"], [-5, -5, -5, -5, 0.15, 12]),
        (["12 kg", "3.5kg", "4"], [12, 3.5, 4]),
        (["12 шт.", "3 шт."], [12, 3]),
        (['="12"', '="3"'], [12, 3]),
        (["006:30", "0:15:00", "1 days 02:00:00"], [6.5, 0.25, 26]),
        ([1.234, "2,5"], [1.234, 2.5]),
        (["1", "2", "3", "4", "ask", "n/a", "inf"], [1, 2, 3, 4, np.nan, np.nan, np.nan]),
    ],
)
def test_number_formats(cells, expected):
    np.testing.assert_allclose(parse_cells(cells), expected)


def test_ambiguous_decimal_mark_is_inferred_from_other_columns_or_raises(write_file):
    assert parse_cells(write_file("a;b\n1.234;0,5\n")) == [1234]
    assert parse_cells(write_file("a;b\n1.234;5\n"), decimal=".") == [1.234]
    with pytest.raises(InputError, match=r"column 'a', row 2: '1.234'.*`decimal="):
        parse_cells(write_file("a;b\n1.234;5\n"))


def test_codes_are_parsed_as_normalized_categories():
    assert parse_cells(["01", "001", "1"]) == ["01", "001", "1"]
    assert parse_cells(["10-SET-20", "12-SET-30"]) == ["10-set-20", "12-set-30"]
    assert parse_cells(["12a", "12b", "7c"]) == ["12a", "12b", "7c"]
    assert parse_cells(["Sea  freight ", "sea freight", "NA"]) == ["sea freight", "sea freight", "na"]


@pytest.mark.parametrize(
    "cell", ["2016-09-30", "30/9/2016", "9/30/16", "30.09.2016", "30-Sep-16", "Fri, September 30th, 2016", "2016/9/30"]
)
def test_date_formats(cell):
    assert parse_cells([cell, cell + " 2:05 PM"]) == [pd.Timestamp("2016-09-30"), pd.Timestamp("2016-09-30 14:05")]


@pytest.mark.parametrize(
    "cell",
    [
        *("30/Sep/16 2:05 PM", "30-SEP-16 02.05.00.000000 PM", "30SEP2016:14:05:00", "20160930140500"),
        *("30.09.2016 14:05 Uhr", "30-09-2016 14:05:00.000000", "2016-09-30 14:05:00,000", "Sep 30, 2016 at 2:05 p.m."),
    ],
)
def test_timestamp_formats(cell):
    table = read_table(pd.DataFrame({"a": [cell]}))
    assert ColumnParser(table).parse_column("a", ColumnFormat(kind="date"))[0] == pd.Timestamp("2016-09-30 14:05")


def test_one_unambiguous_date_determines_day_first():
    assert parse_cells(["10/9/2016", "30/9/2016"]) == [pd.Timestamp("2016-09-10"), pd.Timestamp("2016-09-30")]


def test_ambiguous_and_contradictory_dates_raise():
    with pytest.raises(InputError, match=r"row 1: '10/9/2016'.*`date_format="):
        parse_cells(["10/9/2016", "11/9/2016"])
    with pytest.raises(InputError, match="row 3: '9/30/2016'"):
        parse_cells(["30/9/2016", "29/9/2016", "9/30/2016"])


@pytest.mark.parametrize(
    ("cell", "date_format"), [("10/9/2016", "%m/%d/%Y"), ("16/10/09", "%y/%m/%d"), ("09102016", "%d%m%Y")]
)
def test_date_format_resolves_ambiguous_dates(cell, date_format):
    assert parse_cells([cell], date_format=date_format) == [pd.Timestamp("2016-10-09")]


@pytest.mark.parametrize(("header", "expected"), [("Weight (kg)", 2.5), ("Length (m)", np.nan)])
def test_rare_unit_suffix_is_parsed_only_if_header_names_it(header, expected):
    parser = ColumnParser(read_table(pd.DataFrame({header: [1, 2, 3, 4, "2.5 kg"]})))
    values = parser.parse_column(header, parser.infer_format(parser.table.get_column(header), "number"))
    np.testing.assert_equal(values.to_numpy(), [1, 2, 3, 4, expected])


@pytest.mark.parametrize("cells", [["Mon 1/6/25", "Tue 1/14/25"], ["Mo, 06.01.2025", "Di, 14.01.2025"]])
def test_weekday_does_not_hide_order_of_day_and_month(cells):
    assert parse_cells(cells) == [pd.Timestamp("2025-01-06"), pd.Timestamp("2025-01-14")]
