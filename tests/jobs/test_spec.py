"""The parts of a job that need no cluster."""

import re
import zipfile
from importlib import metadata
from pathlib import Path, PureWindowsPath

import pytest

from leadtime import InputError
from leadtime.backends.ray.archive import build_code_archive
from leadtime.jobs import rpc
from leadtime.jobs.__main__ import handle_request
from leadtime.jobs.gateway import list_requirements
from leadtime.jobs.spec import (
    build_spec,
    list_optional_packages,
    normalize_output_location,
    pack_tables,
    resolve_tables,
)
from leadtime.storage.artifacts import Artifact, ArtifactDirectory


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.setenv("LEADTIME_JOBS", str(tmp_path / "jobs"))
    record = {"spec": {}, "out": str(tmp_path / "kept"), "submitted": "2026-01-01", "version": "0.0.1"}
    ArtifactDirectory(tmp_path / "jobs/one").write_json(Artifact.JOB, record)
    return ArtifactDirectory(tmp_path / "kept")


def test_each_local_table_is_packed_once_under_unique_name(tmp_path):
    for directory in ("a", "b"):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "orders.csv").write_text(directory)
    paths = [tmp_path / "a/orders.csv", tmp_path / "b/orders.csv", "s3://plant/orders.csv"]
    tables = [{"name": str(number), "path": path} for number, path in enumerate(paths)]
    spec, files = pack_tables(build_spec({"tables": tables, "known_from": paths[0], "backend": "local"}, None, {}))
    assert files == {"inputs/0/orders.csv": b"a", "inputs/1/orders.csv": b"b"}
    resolved = resolve_tables(spec, "/jobs/one")
    assert [table["path"] for table in resolved["tables"]] == [*(f"/jobs/one/{name}" for name in files), paths[2]]
    assert resolved["known_from"] == resolved["tables"][0]["path"] and "backend" not in resolved


@pytest.mark.parametrize(
    ("config", "table", "expected"),
    [
        ({}, None, "with `table`"),
        ({"tables": []}, "orders.csv", "for one run"),
        ({"iteratons": 1}, "orders.csv", "iterations"),
    ],
)
def test_invalid_spec_is_rejected(config, table, expected):
    with pytest.raises(InputError, match=expected):
        build_spec(config, table, {})


def test_code_archive_is_deterministic():
    with build_code_archive() as first, build_code_archive() as second:
        assert Path(first).read_bytes() == Path(second).read_bytes()
        assert {"leadtime/__init__.pyi", "leadtime/report/templates/page.html"} <= set(
            zipfile.ZipFile(first).namelist()
        )


@pytest.mark.parametrize(
    ("requirement", "expected"), [("numpy>=99", "has numpy "), ("not-installed", "has no not-installed")]
)
def test_missing_dependency_is_named(requirement, expected):
    assert expected in handle_request("read_statuses", [], [requirement])["error"]


def test_large_results_are_paginated(results, monkeypatch):
    monkeypatch.setattr(rpc, "_PAGE_BYTES", 1)
    for name in ("a", "b/c"):
        results.write(name, b"content")
    replies = rpc.read_results("one"), rpc.read_results("one", "a")
    assert [(list(reply["files"]), reply["has_more"]) for reply in replies] == [(["a"], True), (["b/c"], False)]


def test_delete_removes_only_job_directory(results):
    results.write("result.json", b"")
    for name in ("", "..", "../jobs/one"):
        with pytest.raises(InputError, match="has no job"):
            rpc.delete_jobs(name)
    assert rpc.delete_jobs("one") == [str(results)] and results.exists("result.json")
    assert not rpc.read_statuses()["statuses"]


def test_job_of_other_version_is_resumable(results):
    assert rpc.check_resumable("one") == 0


def test_missing_extra_is_named_before_job_is_registered(monkeypatch):
    def get_version(name, get_installed_version=metadata.version):
        if name in ("optuna", "cmaes"):
            raise metadata.PackageNotFoundError
        return get_installed_version(name)

    def register_job(optimizers):
        spec = build_spec({"tables": [{"path": "orders.csv"}], "optimizers": optimizers}, None, {})
        with monkeypatch.context() as patch:
            patch.setattr(metadata, "version", get_version)
            patch.setattr(rpc, "register_job", lambda job_id: "registered")
            return handle_request("register_job", ["one"], list_requirements(list_optional_packages(spec)))

    assert register_job(["pso"]) == {"value": "registered"}
    assert re.search(r"has no optuna.* pip install '\.\[controls\]'", register_job(["pso", "tpe"])["error"])


def test_windows_client_keeps_output_path_of_head(monkeypatch):
    for module in ("jobs.spec", "storage.filesystem"):
        monkeypatch.setattr(f"leadtime.{module}.Path", PureWindowsPath)
    assert normalize_output_location("/data/results/") == "/data/results"
    with pytest.raises(InputError, match="absolute path"):
        normalize_output_location(r"C:\results")


def test_table_on_head_is_not_resolved_on_client(tmp_path):
    (tmp_path / "data").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "run.toml").write_text(f'path = "{tmp_path}/data/orders.csv"')
    assert build_spec(tmp_path / "run.toml", None, {}, upload=False)["path"] == f"{tmp_path}/data/orders.csv"
