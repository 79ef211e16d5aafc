"""Resuming after simulated interruptions. tests/cluster covers signals, full disks and node failures."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import leadtime
from leadtime.dataset.builder import build_dataset
from leadtime.dataset.leakage import vocabulary
from leadtime.storage.directory import Directory
from leadtime.tuning import checkpoint
from leadtime.tuning.code_version import get_code_version
from leadtime.workflows import request, run

SETTINGS = {"target": "hours", "recipe": "shipyard", "select": "none", "population": 6, "iterations": 8}
SETTINGS |= {"c_range": (1, 20), "baselines": False, "backend": "local"}

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def save_checkpoint_every_generation(monkeypatch):
    monkeypatch.setattr(checkpoint, "CHECKPOINT_INTERVAL_SECONDS", 0)


def run_until_interrupted(
    workflow, source, out, should_interrupt=lambda progress: progress.generation == 4, **settings
):
    def raise_interrupt(progress):
        if should_interrupt(progress):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        workflow(source, out=out, progress=raise_interrupt, **settings)


@pytest.mark.parametrize("optimizer", ["nhpso-jtvac", "pso", "bat", "ga", "goa", "random"])
def test_resumed_run_continues_from_checkpoint_and_equals_uninterrupted_run(orders_csv, tmp_path, optimizer):
    run_until_interrupted(leadtime.tune, orders_csv, tmp_path, optimizer=optimizer, workers=1, **SETTINGS)
    generations = []
    resumed = leadtime.resume(tmp_path, workers=3, progress=lambda progress: generations.append(progress.generation))
    uninterrupted = leadtime.tune(orders_csv, optimizer=optimizer, **SETTINGS)
    assert min(filter(None, generations)) == 4
    assert_frame_equal(resumed.history, uninterrupted.history, check_exact=True)
    assert resumed.result["test"] == uninterrupted.result["test"]


@pytest.mark.parametrize("name", ["design.json", "checkpoint.npz", "rows.parquet", "result.json"])
def test_run_resumes_after_any_failed_write(orders_csv, tmp_path, name):
    (tmp_path / "run" / f"{name}.part").mkdir(parents=True)
    with pytest.raises(leadtime.LeadtimeError, match=f"Cannot write .*{name}"):
        leadtime.tune(orders_csv, out=tmp_path / "run", **SETTINGS)
    (tmp_path / "run" / f"{name}.part").rmdir()
    assert_frame_equal(leadtime.resume(tmp_path / "run").history, leadtime.tune(orders_csv, **SETTINGS).history)


def test_resume_rejects_changed_table_and_accepts_moved_table(orders, orders_csv, tmp_path):
    table = shutil.copy(orders_csv, tmp_path)
    run_until_interrupted(leadtime.tune, table, tmp_path / "run", **SETTINGS)
    orders[1:].to_csv(table, index=False)
    with pytest.raises(leadtime.InputError, match="has changed"):
        leadtime.resume(tmp_path / "run")
    assert leadtime.resume(tmp_path / "run", table=orders_csv).result["generations"] == 9


def test_resume_detects_changed_known_from_table_from_other_directory(orders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    orders[["length"]].to_csv("new.csv", index=False)
    run_until_interrupted(leadtime.tune, orders, tmp_path / "run", known_from="new.csv", **SETTINGS)
    orders[["width"]].to_csv("new.csv", index=False)
    monkeypatch.chdir("run")
    with pytest.raises(leadtime.InputError, match=r"new\.csv has changed"):
        leadtime.resume(".", table=orders)


def test_sweep_resumes_with_moved_tables(orders_csv, tmp_path):
    table = shutil.copy(orders_csv, tmp_path)
    run_until_interrupted(leadtime.sweep, {"tables": [{"path": table}], **SETTINGS}, tmp_path / "sweep")
    (tmp_path / orders_csv.name).unlink()
    assert leadtime.resume(tmp_path / "sweep", table=orders_csv.parent).summary["status"].tolist() == ["done"]


def test_resume_rejects_locked_or_empty_directory(orders_csv, tmp_path):
    with pytest.raises(leadtime.InputError, match="no run or sweep"):
        leadtime.resume(tmp_path)
    run_until_interrupted(leadtime.tune, orders_csv, tmp_path, **SETTINGS)
    with Directory(tmp_path).lock(), pytest.raises(leadtime.InputError, match="Another process"):
        leadtime.resume(tmp_path)


def test_resume_of_finished_run_writes_nothing(orders_csv, tmp_path):
    leadtime.tune(orders_csv, out=tmp_path, **SETTINGS)
    modification_times = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}
    assert leadtime.resume(tmp_path).result["generations"] == 9
    assert modification_times == {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}


def test_resume_keeps_result_that_appeared_before_it_got_the_lock(orders_csv, tmp_path, monkeypatch):
    def finish_in_other_process(*arguments):
        monkeypatch.setattr(run, "reread_table", request.reread_table)
        finished.append(leadtime.resume(tmp_path))
        return request.reread_table(*arguments)

    finished, events = [], []
    run_until_interrupted(leadtime.tune, orders_csv, tmp_path, **SETTINGS)
    monkeypatch.setattr(run, "reread_table", finish_in_other_process)
    assert leadtime.resume(tmp_path, progress=events.append).result == finished[0].result
    assert [event.stage for event in events] == ["done"] and finished[0].result["code_changes"] == []


def test_resume_by_changed_code_reports_generation_and_module(orders_csv, tmp_path, monkeypatch):
    run_until_interrupted(leadtime.tune, orders_csv, tmp_path, **SETTINGS)
    before = get_code_version()
    after = before.model_copy(update={"digests": before.digests | {"optimizers": "changed"}})
    monkeypatch.setattr(request, "get_code_version", lambda: after)
    with pytest.raises(ZeroDivisionError):
        leadtime.resume(tmp_path, progress=lambda progress: 1 / (progress.generation - 6))
    leadtime.resume(tmp_path)
    resumed = leadtime.load(tmp_path)
    expected = {"generation_count": 3, "before": str(before), "after": str(after), "modules": ["optimizers"]}
    assert resumed.result["code_changes"] == [expected] and str(before) != str(after)
    assert "The code changed after 3 generations" in " ".join(str(resumed).split())


def test_code_digest_depends_on_source_but_not_on_line_endings(tmp_path):
    sources = {"unix": b"a = 1\n", "windows": b"a = 1\r\n", "edited": b"a = 2\n"}
    for name, source in sources.items():
        (tmp_path / name / "search").mkdir(parents=True)
        (tmp_path / name / "search/loop.py").write_bytes(source)
    unix, windows, edited = (get_code_version(tmp_path / name) for name in sources)
    assert unix == windows != edited


def test_resume_keeps_stored_column_that_is_now_left_out(orders_csv, tmp_path, monkeypatch):
    run_until_interrupted(leadtime.tune, orders_csv, tmp_path, **SETTINGS)
    expected = leadtime.tune(orders_csv, **SETTINGS).history
    monkeypatch.setattr(vocabulary, "is_outcome_header", lambda name, is_date: name == "width")
    resumed = leadtime.resume(tmp_path)
    assert_frame_equal(resumed.history, expected)
    assert "keeps 'width'" in resumed.record.data.notes[0]


@pytest.mark.parametrize("change", ["samples", "values", "folds"])
def test_resume_restarts_if_table_is_now_read_differently(orders_csv, tmp_path, monkeypatch, caplog, change):
    def build_changed_dataset(table, settings):
        dataset, split = build_dataset(table, settings)
        if change == "samples":
            return build_dataset(replace(table, cells=table.cells[:-9], line_numbers=table.line_numbers[:-9]), settings)
        if change == "values":
            return replace(dataset, features=dataset.features.assign(width=dataset.features["width"] * 60)), split
        return dataset, replace(split, folds=split.folds[::-1])

    run_until_interrupted(leadtime.tune, orders_csv, tmp_path, **SETTINGS)
    monkeypatch.setattr(run, "build_dataset", build_changed_dataset)
    with caplog.at_level("INFO", "leadtime"):
        assert_frame_equal(leadtime.resume(tmp_path).history, leadtime.tune(orders_csv, **SETTINGS).history)
    assert "the search restarts" in caplog.text


def test_saved_and_exported_model_is_no_more_readable_than_its_source(orders_csv, tmp_path, fast_settings):
    table = Path(shutil.copy(orders_csv, tmp_path))
    table.chmod(0o600)
    tmp_path.chmod(0o755)
    leadtime.tune(table, target="hours", **fast_settings).model.save(tmp_path)
    table.unlink()
    model = leadtime.Model.load(tmp_path)
    model.save(tmp_path / "copy")
    model.export_onnx(tmp_path / "model.onnx")
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}
    assert tmp_path.stat().st_mode & 0o777 == 0o755
