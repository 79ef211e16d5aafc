import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import leadtime

HEADERS = {"length": "Länge", "material": "材料"}
FAST_FLAGS = ["--backend", "local", "--population", "4", "--iterations", "1", "--no-baselines"]
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture
def table(orders, tmp_path):
    frame = orders.rename(columns=HEADERS).assign(minutes=60 * orders["hours"], id=range(len(orders)))
    frame.assign(hours=frame["hours"].mask(frame.index == 5, -1)).to_csv(tmp_path / "orders.csv", index=False)
    return tmp_path / "orders.csv"


@pytest.mark.slow
def test_ascii_locale_preserves_non_ascii_text(run_command, table, tmp_path):
    options = {"env": os.environ | ASCII_LOCALE, "encoding": "utf-8", "cwd": tmp_path}
    tuned = run_command("tune", table, "--target", "hours", *FAST_FLAGS, "--out", "run", **options)
    assert tuned.returncode == 0 and "'材料'" in tuned.stdout and "÷" in tuned.stdout
    assert "材料" in (tmp_path / "run/report.html").read_text("utf-8")
    assert run_command("predict", "run", table, "--out", "predictions.csv", **options).returncode == 0
    assert set(HEADERS.values()) <= set(pd.read_csv(tmp_path / "predictions.csv"))


@pytest.mark.slow
def test_unencodable_character_is_escaped(run_command, table):
    """Windows gives redirected output its legacy code page."""
    process = run_command(
        "inspect", table, "--target", "hours", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="cp1252"
    )
    assert process.returncode == 0 and "Länge" in process.stdout and r"\u6750\u6599" in process.stdout


def test_tune_summary_repeats_inspection_findings(table, fast_settings):
    inspection = leadtime.inspect(table, target="hours")
    summary = " ".join(str(leadtime.tune(table, target="hours", **fast_settings)).split())
    excluded = inspection.columns.query("use == 'left out'")
    assert set(excluded["name"]) == {"minutes", "id"}
    assert all(f"Left out {column.name!r}: {column.reason}." in summary for column in excluded.itertuples())
    shared_lines = [
        line for line in str(inspection).splitlines() if line.startswith(("Read ", "Set aside ", "Target: "))
    ]
    assert len(shared_lines) == 3 and all(line in summary for line in shared_lines)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_full_disk_under_standard_output_gives_one_message(table):
    with Path("/dev/full").open("w") as device:
        command = [sys.executable, "-m", "leadtime", "inspect", table, "--target", "hours"]
        process = subprocess.run(command, stdout=device, stderr=subprocess.PIPE, text=True)
    assert process.returncode == 1
    assert process.stderr == "Error: Cannot write to standard output: No space left on device.\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.xlsx", "out.csv", "out.parquet"])
def test_failed_write_of_predictions_gives_one_message(run_command, run_directory, orders_csv, tmp_path, name):
    resource = pytest.importorskip("resource")
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2_000, 2_000))
    process = run_command("predict", run_directory, orders_csv, "--out", name, cwd=tmp_path, preexec_fn=limit_file_size)
    assert process.stderr == f"Error: Cannot write {name}: File too large. Check the disk, or name another file.\n"
    assert not list(tmp_path.iterdir())
