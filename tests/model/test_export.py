import sys
import unicodedata

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import leadtime

OUTPUT_COLUMNS = ["prediction", "mean", "p80", "p90"]


def run_onnx(path, frame):
    session = onnxruntime.InferenceSession(path)
    feed = {}
    for model_input in session.get_inputs():
        column = frame[model_input.name.removesuffix("_input")]
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
        feed[model_input.name] = column.to_numpy(object if model_input.type == "tensor(string)" else float)
    assert [output.name for output in session.get_outputs()] == OUTPUT_COLUMNS
    return np.column_stack(session.run(None, feed))


@pytest.fixture(scope="module")
def edge_cases(dated_orders):
    frame = dated_orders.drop(columns="done").head(400).copy()
    spellings = ["STEEL", " steel\t", "ÉPICÉA", unicodedata.normalize("NFD", "Épicéa"), "cast \u00a0IRON (a+)", "N/A"]
    frame.loc[:8, "material"] = [*spellings, " ", "steely", "glass"]
    frame.loc[10:14, "line"] = ["7.0", "007", "'-b", "–B", ""]
    frame.loc[20:23, "weight"] = [np.nan, 1e6, 0, -5]
    frame.loc[30:32, "ordered"] = pd.to_datetime([None, "1960-05-01 07:30", "2040-01-01 23:59"])
    frame.loc[40, "drawn"] = pd.NaT
    frame.loc[50:52, "customer"] = ["C7 ", "newcomer", ""]
    return frame


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "rbf"},
        {"kernel": "laplace"},
        {"kernel": "laplace", "learn_weights": True},
        {"recipe": "shipyard", "select": "none"},
        {"epsilon_range": (50, 50)},
    ],
    ids=["rbf", "laplace", "weighted", "min-max", "constant"],
)
@pytest.mark.slow
def test_onnxruntime_matches_predict(tune_dated_orders, edge_cases, tmp_path, settings):
    model = tune_dated_orders(**settings).model
    model.export_onnx(path := tmp_path / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    np.testing.assert_allclose(run_onnx(path, edge_cases), model.predict(edge_cases)[OUTPUT_COLUMNS], rtol=1e-5)
    assert run_onnx(path, edge_cases.head(1)).shape == (1, 4)


def test_dated_orders_cover_every_term_kind(tune_dated_orders):
    model = tune_dated_orders().model
    assert {term.kind for term in model.ensemble.members[0].encoding.terms} == {
        "numeric",
        "missing_indicator",
        "cyclic",
        "one_hot",
        "target_encoded",
    }
    assert any(getattr(term, "reference_column", None) for term in model.ensemble.members[0].encoding.terms)
    assert any(getattr(term, "log_shift", None) is not None for term in model.ensemble.members[0].encoding.terms)
    assert len(model.ensemble.combination.calibration.band_centers) > 2


def test_export_includes_target_offset(orders, fast_settings, tmp_path):
    model = leadtime.tune(orders.assign(hours=orders["hours"] // 10), target="hours", **fast_settings).model
    model.export_onnx(path := tmp_path / "model.onnx")
    assert model.target_transform.offset > 0
    np.testing.assert_allclose(run_onnx(path, orders), model.predict(orders)[OUTPUT_COLUMNS], rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_export_command_overwrites_only_previous_export(run_command, run_directory, orders, tmp_path):
    path = tmp_path / "model.onnx"
    leadtime.load(run_directory).model.export_onnx(path)
    assert run_command("export", run_directory, "--onnx", path).returncode == 0
    assert run_onnx(path, orders).shape == (300, 4)
    path.write_text("length,hours\n1,2\n")
    process = run_command("export", run_directory, "--onnx", path)
    assert (process.returncode, path.read_text()) == (2, "length,hours\n1,2\n")
    assert "not overwritten" in process.stderr


@pytest.mark.parametrize(("name", "message"), [(".", "not overwritten"), ("absent/model.onnx", "does not exist")])
def test_export_rejects_unwritable_path(run_directory, tmp_path, name, message):
    with pytest.raises(leadtime.InputError, match=message):
        leadtime.load(run_directory).model.export_onnx(tmp_path / name)


def test_export_error_names_missing_extra(run_directory, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    for module in ("writer", "graph"):
        monkeypatch.delitem(sys.modules, f"leadtime.model.export.{module}", raising=False)
    with pytest.raises(leadtime.InputError, match=r"pip install .*\[onnx\]"):
        leadtime.load(run_directory).model.export_onnx(tmp_path / "model.onnx")
