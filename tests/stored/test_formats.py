"""Every released format stays readable, and damaged files are rejected.

scripts/make_stored_fixtures.py writes the fixture directory of a format when it is released.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leadtime
from leadtime import cli
from leadtime.storage.artifacts import FORMAT_VERSION
from leadtime.workflows.report import write_report

FIXTURES = Path(__file__).parent
RELEASED_FORMATS = sorted(path.name for path in FIXTURES.glob("format-*"))
for_each_released_format = pytest.mark.parametrize("released_format", RELEASED_FORMATS)


@pytest.fixture(params=[*RELEASED_FORMATS, "current"])
def run_copy(request, tmp_path):
    """A modifiable run directory: a copy of each released format's, and of a newly saved run."""
    is_current = request.param == "current"
    source = request.getfixturevalue("run_directory") if is_current else FIXTURES / request.param / "run"
    return shutil.copytree(source, tmp_path / "run")


def update_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def assert_predictions_match(run, released_format):
    expected = pd.read_csv(
        FIXTURES / released_format / "quotes.csv",
        parse_dates=["finish", "finish_p80", "finish_p90"],
        keep_default_na=False,
    )
    predictions = run.predict(FIXTURES / released_format / "jobs.csv")
    pd.testing.assert_frame_equal(predictions, expected, check_dtype=False, rtol=1e-6)


def test_every_previous_format_has_fixtures():
    assert {f"format-{version}" for version in range(1, FORMAT_VERSION)} <= set(RELEASED_FORMATS)


@for_each_released_format
def test_stored_model_reproduces_stored_predictions(released_format):
    assert_predictions_match(leadtime.load(FIXTURES / released_format / "run"), released_format)


@for_each_released_format
def test_stored_run_saved_in_current_format_is_unchanged(released_format, tmp_path):
    stored = leadtime.load(FIXTURES / released_format / "run")
    stored.save(tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["format"] == FORMAT_VERSION
    assert leadtime.load(tmp_path).result == stored.result
    assert_predictions_match(leadtime.load(tmp_path), released_format)


@for_each_released_format
def test_stored_run_renders_summary_and_report(released_format, tmp_path):
    directory = shutil.copytree(FIXTURES / released_format / "run", tmp_path / "run")
    assert "Read 500 rows" in str(leadtime.load(directory))
    assert "Read 500 rows" in Path(write_report(directory)).read_text("utf-8")


@for_each_released_format
def test_stored_run_has_every_term_kind_and_no_path(released_format):
    run = leadtime.load(FIXTURES / released_format / "run")
    kinds = {term.kind for term in run.model.ensemble.members[0].encoding.terms}
    assert kinds == {"numeric", "missing_indicator", "cyclic", "one_hot", "target_encoded"}
    assert run.result["table"]["path"] is None


@pytest.mark.parametrize("name", ["model.json", "result.json"])
def test_load_rejects_newer_format(run_copy, name):
    update_json(run_copy / name, format=FORMAT_VERSION + 1)
    with pytest.raises(leadtime.InputError, match=f"{name} .* has format {FORMAT_VERSION + 1}.*Upgrade"):
        leadtime.load(run_copy)


@pytest.mark.parametrize("kept_fraction", [0, 0.5])
@pytest.mark.parametrize("name", ["model.json", "model.npz", "result.json", "history.parquet", "rows.parquet"])
def test_load_rejects_truncated_file(run_copy, name, kept_fraction):
    content = (run_copy / name).read_bytes()
    (run_copy / name).write_bytes(content[: int(kept_fraction * len(content))])
    with pytest.raises(leadtime.InputError, match=f"{name} .* is damaged"):
        leadtime.load(run_copy)


def test_load_rejects_corrupted_arrays_at_any_offset(run_copy):
    content = (run_copy / "model.npz").read_bytes()
    for offset in np.linspace(0, len(content) - 40, 40, dtype=int):
        (run_copy / "model.npz").write_bytes(content[:offset] + b"\xff" * 40 + content[offset + 40 :])
        with pytest.raises(leadtime.InputError, match="damaged"):
            leadtime.Model.load(run_copy)


def test_load_rejects_edited_parameter(run_copy):
    content = json.loads((run_copy / "model.json").read_text())
    # Format 1 has the regressor's parameters at the top level.
    (content["ensemble"]["members"][0]["regressor"] if "ensemble" in content else content)["sigma"] *= 2
    update_json(run_copy / "model.json", **content)
    with pytest.raises(leadtime.InputError, match="damaged"):
        leadtime.load(run_copy)


def test_load_rejects_result_without_fields(run_copy):
    version = json.loads((run_copy / "result.json").read_text())["format"]
    (run_copy / "result.json").write_text(json.dumps({"format": version}))
    with pytest.raises(leadtime.InputError, match=r"result\.json .* is damaged"):
        leadtime.load(run_copy)


def test_load_does_not_unpickle_arrays(run_copy, tmp_path):
    class TouchOnUnpickle:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    with np.load(run_copy / "model.npz") as stored:
        arrays = dict(stored)
    name = next(name for name in arrays if name != "format")
    np.savez(run_copy / "model.npz", **arrays | {name: np.array([TouchOnUnpickle()])})
    with pytest.raises(leadtime.InputError, match="damaged"):
        leadtime.load(run_copy)
    assert not (tmp_path / "touched").exists()


@pytest.mark.slow
def test_update_command_gives_format_1_run_a_distribution(tmp_path):
    fixtures = FIXTURES / "format-1"
    arguments = ["update", fixtures / "run", fixtures / "orders.csv", "--out", tmp_path / "run", "--backend", "local"]
    cli.leadtime.main(list(map(str, arguments)), standalone_mode=False)
    predictions = leadtime.load(tmp_path / "run").predict(fixtures / "jobs.csv", quantiles=[0.95])
    released = pd.read_csv(fixtures / "quotes.csv")
    assert (predictions["p95"] > predictions["p90"]).all()
    assert (predictions["prediction"] / released["prediction"]).median() == pytest.approx(1, abs=0.15)
