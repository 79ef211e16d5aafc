"""Exports as SAP, Odoo, ERPNext, Jira and Excel write them."""

import csv
import io
from itertools import groupby

import numpy as np
import pandas as pd
import pytest

import leadtime
from leadtime.tables.readers import read_table

HEADER = ["Order", "Customer", "Material", "Quantity", "Days"]


def generate_orders(seed, row_count=60):
    rng = np.random.default_rng(seed)
    customers = np.sort(rng.choice(["Acme", "Borg", "Cobalt", "Total", "Average"], row_count))
    return [
        [f"PO{5000 + index}", str(customer), str(rng.choice(["steel", "brass"])), *map(int, rng.integers(1, [400, 30]))]
        for index, customer in enumerate(customers)
    ]


def format_csv(rows, delimiter=",", **options):
    csv.writer(buffer := io.StringIO(), delimiter=delimiter, **options).writerows(rows)
    return buffer.getvalue()


def add_totals(orders, label, is_above):
    def make_total(name, rows):
        return ["", label.format(name), "", sum(row[3] for row in rows), sum(row[4] for row in rows)]

    rows = []
    for customer in dict.fromkeys(row[1] for row in orders):
        group = [row for row in orders if row[1] == customer]
        rows += [make_total(customer, group), *group] if is_above else [*group, make_total(customer, group)]
    return rows, make_total("All", orders)


@pytest.mark.parametrize("seed", range(60))
def test_rows_are_conserved(write_file, tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = orders = generate_orders(seed, rng.integers(8, 80))
    if rng.random() < 0.7:
        rows, total = add_totals(orders, rng.choice(["{} Total", "Razem {}", "{}", "", "*"]), rng.random() < 0.3)
        rows = [rows, [*rows, total], [total, *rows]][rng.integers(3)]
    for extra_row in ([], HEADER, ["-----"] * 5):
        if rng.random() < 0.3:
            index = rng.integers(1, len(rows))
            rows = [*rows[:index], extra_row, *rows[index:]]
    rows = [*[["Open orders"], []][: rng.integers(3)], HEADER, *rows, *[[], ["Page 1 of 1"]][: rng.integers(3)]]
    if seed % 3:
        path = write_file(format_csv(rows, rng.choice(list(",;\t|")), quoting=int(rng.integers(2))))
    else:
        pd.DataFrame([(row + [""] * 5)[:5] for row in rows]).to_excel(
            path := tmp_path / "orders.xlsx", header=False, index=False
        )
    table = read_table(path)
    assert list(table.cells["Order"]) == [order[0] for order in orders]
    assert [rows[number - 1] for number in table.line_numbers] == orders


@pytest.mark.parametrize("seed", range(30))
def test_orders_with_coincidental_sums_are_kept(write_file, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "Customer": rng.choice(["Acme", "Total", "Average", "Sum Ltd"], 12),
            "Material": rng.choice(["steel", "brass", ""], 12, p=[0.4, 0.35, 0.25]),
            "Quantity": rng.integers(1, 4, 12),
            "Days": rng.integers(1, 9, 12),
        }
    )
    frame.loc[2, "Quantity"] = frame["Quantity"][:2].sum()
    assert len(read_table(write_file(frame.to_csv(index=False)))) == 12


@pytest.mark.parametrize(
    ("text", "row_count"),
    [
        ("Order,Complexity,Quantity\n1,High,10\n2,Low,20\n3,Average,30\n4,High,40\n", 4),
        ("Customer,Quantity\nAcme,10\nBorg,20\nTotal,30\nAcme,5\n", 4),
        ("Customer,Material,Quantity\nAcme,steel,10\nBorg,brass,20\nTotal,steel,30\n", 3),
        ("Material,Quantity,Days\nsteel,10,1\nsteel,20,2\nsteel,30,3\n", 3),
        ("Material,Quantity\n" + "steel,1\n" * 6 + "steel,6\n", 7),
        ("Customer,Days\n" + "Acme,3\n" * 5 + "Acme Razem,15\n" + "Borg,2\n" * 6 + "Borg Razem,12\n", 11),
        ("Customer,Material,Days\nAcme,a,3\nAcme,b,4\nBorg,a,8\nTotal,,15\nAverage,,5\n", 3),
        ("Customer,Material,Days\nAcme,a,3\nAcme,b,4\nBorg,a,8\nTotal,,99\n", 3),
        ("Order,Customer,Material,Days\nA1,Acme,a,3\nA2,Acme,b,4\nA3,Borg,a,8\nTotal,,,\n", 3),
        ("No,Site,Kind,Days\nA1,X,a,3\nA2,X,b,5\n,X Ile,,2\nA3,Y,b,4\nA4,Y,a,9\n,Y Ile,,2\n,All Ile,,4\n", 4),
        ("Order;Customer;Price\nA1;Acme;1.000,50\nA2;Borg;20,25\nA3;Acme;3,00\n;;1.023,75\n", 3),
        ("Order,Customer,Material,Days\nAcme (2),,,3.5\nA1,Acme,a,3\nA2,Acme,b,4\nBorg (1),,,8\nA3,Borg,a,8\n", 3),
    ],
)
def test_total_needs_several_signs(write_file, text, row_count):
    assert len(read_table(write_file(text))) == row_count


def test_nested_totals_and_total_among_orders_are_dropped(write_file):
    rows = []
    for seed in range(3):
        groups, total = add_totals(generate_orders(seed, 25), "", is_above=False)
        rows += [*groups, total]
    assert len(read_table(write_file(format_csv([HEADER, *rows])))) == 75
    orders = generate_orders(0)
    total = add_totals(orders, "Yhteensa", is_above=False)[1]
    assert len(read_table(write_file(format_csv([HEADER, *orders[:20], total, *orders[20:]])))) == 60


def test_totals_of_large_table_are_dropped(write_file):
    rows, total = add_totals(generate_orders(0, 11_000), "", is_above=False)
    assert len(read_table(write_file(format_csv([HEADER, *rows, total])))) == 11_000


def test_paged_list_gives_only_its_orders(write_file):
    orders, lines = generate_orders(0), []
    for page in range(3):
        header, *rows = ("|" + "|".join(f"{c:<9}" for c in row) + "|" for row in [HEADER, *orders[20 * page :][:20]])
        lines += [f"\f07.01.2027   List Display   {page + 1}", "-" * 51, header, f"|{'-' * 49}|", *rows, "-" * 51]
    cells = read_table(write_file("\r\n".join(lines), "list.txt")).cells
    assert [list(cells), *cells.to_numpy().tolist()] == [HEADER, *([*map(str, order)] for order in orders)]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Order,Dates,,Days\n,Start,End,", ["Order", "Start", "End", "Days"]),
        ("Order,Dates,Dates,Days\nOrder,Start,End,Days", ["Order", "Start", "End", "Days"]),
        (",Dates,,\nOrder,Start,End,Days", ["Order", "Start", "End", "Days"]),
        (",Planned,Actual,\nOrder,End,End,Days", ["Order", "Planned End", "Actual End", "Days"]),
        (",Start,End,Days", ["Unnamed 1", "Start", "End", "Days"]),
    ],
)
def test_header_rows_are_joined(write_file, header, names):
    table = read_table(write_file(header + "\n" + "A1,2025-01-02,2025-01-05,3\n" * 4))
    assert (list(table.cells), len(table)) == (names, 4)


def test_header_with_repeated_names_precedes_rows_with_more_words(write_file):
    rows = "".join(f"Fix it,AB-{index},Bug,ui,web,{index}\n" for index in range(4))
    table = read_table(write_file("Summary,Issue key,Labels,Labels,Labels,Points\n" + rows))
    assert (table.cells.columns[3], len(table)) == ("Labels (2)", 4)


@pytest.mark.parametrize("line_header", [["Lines/Product", "Lines/Units"], ["Item", "Units"]])
def test_further_lines_take_order_columns_and_are_excluded_with_reason(write_file, line_header):
    rows = [row for order in generate_orders(0) for row in ([*order, "bolt", 3], [*[""] * 5, "bolt", 3])]
    path = write_file(format_csv([HEADER + line_header, *rows]))
    table = read_table(path)
    assert (len(table), table.cells["Order"][1], table.get_column("Order").to_categorical()[1]) == (120, "", "po5000")
    assert "60 rows: a further line of the order above" in str(leadtime.inspect(path, target="Days")).replace(
        "\n  ", " "
    )


def test_outline_fills_group_column(write_file):
    orders = generate_orders(0)
    is_first = ~pd.Series([order[1] for order in orders]).duplicated()
    rows = [[order[1] * first, order[0], *order[2:]] for order, first in zip(orders, is_first, strict=True)]
    table = read_table(write_file(format_csv([["Customer", "Order", *HEADER[2:]], *rows])))
    assert list(table.get_column("Customer").to_categorical()) == [order[1].lower() for order in orders]
    assert not table.find_further_lines("Days").any()


def test_empty_delivery_columns_of_open_orders_are_not_filled(write_file):
    text = "Delivery,Delivered,Order,Quantity\nD1,2025-01-02,A1,4\n,,A2,5\nD2,2025-01-09,A3,7\n,,A4,2\n"
    assert read_table(write_file(text)).get_column("Delivered").missing.tolist() == [False, True, False, True]


def test_order_without_number_and_date_is_no_further_line(write_file):
    text = "Order,Start,Material,Quantity\nA1,2025-01-02,steel,4\n,,steel,5\nA2,2025-01-09,brass,7\n"
    assert read_table(write_file(text)).get_column("Start").missing.tolist() == [False, True, False]


def test_row_with_one_unit_is_dropped(write_file):
    assert len(read_table(write_file("Order,Material,Quantity\n,,pcs\nA1,steel,4\nA2,brass,5\n"))) == 2


@pytest.mark.parametrize("label", ["{} Average", "Promedio {}", "{}", ""])
@pytest.mark.parametrize("statistic", [np.mean, np.median, max, min, len])
def test_statistics_of_groups_and_of_all_rows_are_totals(write_file, label, statistic):
    def summarize(name, rows):
        return ["", label.format(name), "", *(round(statistic([row[i] for row in rows]), 1) for i in (3, 4))]

    orders, rows = generate_orders(0), [HEADER]
    for customer, group in groupby(orders, lambda row: row[1]):
        rows += [*(members := list(group)), summarize(customer, members)]
    table = read_table(write_file(format_csv([*rows, summarize("All", orders)])))
    assert list(table.cells["Order"]) == [order[0] for order in orders]


def test_total_that_includes_rows_not_exported_is_dropped(write_file):
    assert (
        len(read_table(write_file(format_csv([HEADER, *generate_orders(0), ["Razem", "", "", 90_000, 5_000]])))) == 60
    )


def test_order_without_texts_is_no_statistic(write_file):
    for seed in range(20):
        orders = generate_orders(seed, 15)
        orders[seed % 15][1:3] = "", ""
        assert len(read_table(write_file(format_csv([HEADER, *orders])))) == 15


@pytest.mark.parametrize("numbers", [[(9, 2), (9, 2), (9, 2)], [(9, 2), (20, 3), (30, 4)], [(9, 5), (1, 2), (9, 2)]])
def test_copy_of_order_with_blank_texts_is_no_statistic(write_file, numbers):
    rows = [[f"PO{index}", "Acme", "steel", *pair] for index, pair in enumerate(numbers)]
    assert len(read_table(write_file(format_csv([HEADER, *rows, ["PO3", "", "", 9, 2]])))) == 4


def test_each_level_of_pivot_table_is_filled_down(write_file):
    frame = pd.DataFrame(generate_orders(0), columns=HEADER).set_index(levels := ["Customer", "Material"])
    frame = frame.sort_index().reset_index()
    outline = frame.assign(**{name: frame[name].mask(frame.duplicated(levels[:i])) for i, name in enumerate(levels, 1)})
    table = read_table(write_file(outline.to_csv(index=False)))
    for name in levels:
        assert list(table.get_column(name).to_categorical()) == list(frame[name].str.lower())


def test_further_lines_are_found_if_their_columns_come_first(write_file):
    rows = [row for order in generate_orders(0) for row in (["bolt", *order], ["nut", *[""] * 5])]
    table = read_table(write_file(format_csv([["Order Lines/Product", *HEADER], *rows])))
    assert list(table.find_further_lines("Days")) == [False, True] * 60
