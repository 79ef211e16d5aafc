import numpy as np
import pytest


def get_unused_columns(dataset):
    return {column.name for column in dataset.provenance.columns} - set(dataset.features)


@pytest.mark.parametrize(
    ("name", "target", "row_count", "median", "unused"),
    [
        ("abalone.csv", "Rings", 4177, 9, set()),
        ("power_plant.xlsx", "PE", 9568, 451.55, set()),
        ("california_housing.csv", "median_house_value", 20640, 179_700, set()),
        ("desharnais_effort.csv", "Effort", 81, 3647, {"id", "Project"}),
        ("garment_productivity.csv", "smv", 1197, 15.26, {"actual_productivity"}),
    ],
)
def test_tables_with_target_column(build, shared_tables_directory, name, target, row_count, median, unused):
    dataset = build(shared_tables_directory / name, target=target)
    assert (len(dataset), np.median(dataset.target)) == (row_count, pytest.approx(median))
    assert get_unused_columns(dataset) == {target, *unused}


@pytest.mark.slow
def test_mercedes_test_bench(build, shared_tables_directory):
    dataset = build(shared_tables_directory / "mercedes_test_bench.csv", target="y")
    assert (len(dataset), np.median(dataset.target), dataset.provenance.columns[0].type) == (4209, 99.15, "identifier")
    assert dataset.features.select_dtypes("category").shape[1] == 8


def test_scms_delivery_history(build_with_split, shared_tables_directory):
    date_columns = {"start": "PO Sent to Vendor Date", "end": "Delivered to Client Date"}
    path = shared_tables_directory / "scms_delivery_history.csv"
    dataset, split = build_with_split(path, **date_columns, as_of="2020-01-01")
    assert (len(dataset), (dataset.target == 0).sum(), dataset.target.max()) == (4587, 352, 616)
    assert (split.group, split.kind, dataset.offset) == ("PO / SO #", "time", 1)
    expected = {"ID", "PQ #", "PO / SO #", "ASN/DN #", "Scheduled Delivery Date", "Delivery Recorded Date"}
    assert get_unused_columns(dataset) >= expected
    assert dataset.features["Weight (Kilograms)"].dtype == float


def test_production_log(build, build_with_split, shared_tables_directory):
    path, date_columns = shared_tables_directory / "production_work_reports.csv", {"start": "Start", "end": "Complete"}
    events, split = build_with_split(path, **date_columns)
    assert (events.schema.unit, np.median(events.target[events.mature]), split.group) == ("minutes", 101, "CaseID")
    assert get_unused_columns(events) == {"CaseID", "Complete", "Span", "Qty Completed", "Qty Rejected"}
    cases = build(path, **date_columns, job="CaseID", as_of="2013-01-01")
    assert (cases.schema.unit, len(cases), round(np.median(cases.target), 1)) == ("days", 225, 13.9)
    assert get_unused_columns(cases) >= {"Span", "Qty Completed", "Qty Rejected", "Qty for MRB"}
