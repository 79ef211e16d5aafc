"""The real tables that the benchmarks use. They may not be redistributed; docs/performance.md names them."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from leadtime.tables.readers import read_table

DEFAULT_DATA_DIRECTORY = Path(__file__).parents[2] / "shared" / "data"
PAPER_ROW_COUNT = 4779


class TableSpec(NamedTuple):
    file_name: str
    settings: dict[str, Any]
    leaking_columns: tuple[str, ...] = ()


TABLES = {
    "desharnais": TableSpec("desharnais_effort.csv", {"target": "Effort"}, ("Length", "id", "Project")),
    "garment": TableSpec(
        "garment_productivity.csv",
        {"target": "smv"},
        ("actual_productivity", "wip", "over_time", "incentive", "idle_time", "idle_men"),
    ),
    "orders": TableSpec(
        "scms_delivery_history.csv",
        {"start": "PO Sent to Vendor Date", "end": "Delivered to Client Date"},
        (
            *("Delivery Recorded Date", "Scheduled Delivery Date", "ASN/DN #", "ID", "PQ #"),
            *("Weight (Kilograms)", "Freight Cost (USD)", "Line Item Insurance (USD)"),
        ),
    ),
    "production": TableSpec(
        "production_work_reports.csv",
        {"start": "Start", "end": "Complete"},
        ("Span", "Qty Completed", "Qty Rejected", "Qty for MRB"),
    ),
    "mercedes": TableSpec("mercedes_test_bench.csv", {"target": "y"}, ("ID",)),
    "abalone": TableSpec("abalone.csv", {"target": "Rings"}),
    "california": TableSpec("california_housing.csv", {"target": "median_house_value"}),
    "power_plant": TableSpec("power_plant.xlsx", {"target": "PE"}),
}
SPEED_TABLES = ("abalone", "california", "power_plant", "mercedes")


def load_table(directory: Path, name: str, max_rows: int = PAPER_ROW_COUNT) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return a random sample of at most `max_rows` rows, in table order, and the table's settings."""
    spec = TABLES[name]
    cells = read_table(directory / spec.file_name).cells
    if "start" in spec.settings:  # Rows without a start are unusable, and must not count toward `max_rows`.
        cells = cells[cells[spec.settings["start"]].str.contains(r"\d")]
    frame = cells.sample(min(max_rows, len(cells)), random_state=0).sort_index().reset_index(drop=True)
    return frame, {**spec.settings, "drop": spec.leaking_columns}


def add_data_directory_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--folder", dest="data_directory", type=Path, default=DEFAULT_DATA_DIRECTORY, help="the real tables' directory"
    )
