import os
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

STORED_DIRECTORY = Path(__file__).parents[1] / "stored" / "format-1"
TUNE = "tune --backend ray"


@pytest.fixture
def working_directory(orders, tmp_path):
    orders.assign(same=4).to_csv(tmp_path / "orders.csv", index=False)
    orders.head(4).to_csv(tmp_path / "few.csv", index=False)
    shutil.copytree(STORED_DIRECTORY / "run", tmp_path / "old")
    return tmp_path


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"{TUNE} order.csv --target hours --out new", "There is no file order.csv. Did you mean 'orders.csv'?"),
        (f"{TUNE} orders.csv --target hour --out new", "orders.csv has no column 'hour'. Did you mean 'hours'?"),
        (f"{TUNE} orders.csv --target material --out new", "orders.csv, column 'material', row 2"),
        (f"{TUNE} orders.csv --target same --out new", "'same' is constant"),
        (f"{TUNE} few.csv --target hours --out new", "few.csv has too few usable rows: 4"),
        (f"{TUNE} orders.csv --target hours --out old", "nothing is overwritten"),
        (f"{TUNE} orders.csv --target hours --out orders.csv", "orders.csv is a file. Set --out to"),
        (f"{TUNE} orders.csv --target hours --folds many --out new", "--folds cannot be 'many'"),
        ("predict old orders.csv --out predictions.csv", "orders.csv lacks columns that the model needs"),
        ("predict old orders.csv --out orders.csv", "names the input file"),
    ],
)
def test_invalid_input_gives_one_error_before_ray_import_and_changes_no_file(
    run_command, working_directory, line, expected
):
    before = read_tree(working_directory)
    process = run_command(*line.split(), cwd=working_directory, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    lines = process.stderr.splitlines()
    (message,) = (line for line in lines if not line.startswith("import time:"))
    assert (process.returncode, process.stdout) == (2, "")
    assert message.startswith("Error: ") and expected in message
    assert not any(line.endswith(" ray") for line in lines)
    assert read_tree(working_directory) == before


def test_unknown_flag_is_usage_error(run_command):
    process = run_command("tune", "orders.csv", "--targt", "hours", "--out", "new")
    assert process.returncode == 2 and "--target" in process.stderr and "Traceback" not in process.stderr
