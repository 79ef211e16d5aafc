import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

import leadtime
from leadtime.workflows.predict import predict_to_file

OUTPUT_COLUMNS = ["prediction", "mean", "p80", "p90"]
HEADER = "length,width,material,color"


@pytest.fixture(scope="module")
def model(run_directory):
    return leadtime.Model.load(run_directory)


@pytest.fixture
def predict_csv_text(model, tmp_path):
    def predict(text, suffix=".csv", **options):
        (tmp_path / "new.csv").write_text(text)
        predict_to_file(model, tmp_path / "new.csv", out := tmp_path / f"predictions{suffix}", **options)
        return out

    return predict


def test_predictions_are_accurate_and_quantiles_increase(model, orders):
    predictions = model.predict(orders)
    assert np.abs(np.log(predictions["prediction"] / orders["hours"])).mean() < 0.12
    assert (
        (predictions["prediction"] > 0)
        & (predictions["prediction"] < predictions["p80"])
        & (predictions["p80"] < predictions["p90"])
    ).all()
    assert set(predictions["note"]) == {""}


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"length": 500}, "outside the training range in length"),
        ({"material": "glass"}, "unseen category in material"),
        ({"material": None}, "missing value in material"),
        ({"width": np.nan}, "missing value in width"),
        ({"width": "ask the foreman"}, "missing value in width"),
        ({"width": np.inf}, "missing value in width"),
    ],
)
def test_sample_outside_training_domain_gets_finite_prediction_and_note(model, orders, change, note):
    predictions = model.predict(orders.head(1).assign(**change))
    assert np.isfinite(predictions[OUTPUT_COLUMNS]).all(axis=None)
    assert note in predictions["note"].item()


def test_category_seen_once_gets_no_note(orders, fast_settings):
    frame = orders.assign(material=orders["material"].mask(orders.index == 0, "glass"))
    predictions = leadtime.tune(frame, target="hours", **fast_settings).predict(frame.head(1))
    assert np.isfinite(predictions[OUTPUT_COLUMNS]).all(axis=None)
    assert predictions["note"].item() == ""


def test_constant_model_saves_loads_and_predicts(orders, fast_settings, tmp_path):
    run = leadtime.tune(orders, target="hours", epsilon_range=(50, 50), out=tmp_path / "run", **fast_settings)
    assert "no better than a constant" in str(run)
    # At a column's upper edge, `auto` adds its trend.
    interior = orders.query("length < 22 and width < 4.5")
    assert leadtime.load(tmp_path / "run").predict(interior)["prediction"].nunique() == 1


def test_predict_accepts_reordered_and_extra_columns_but_rejects_missing(model, orders):
    reordered = orders.iloc[:, ::-1].assign(customer="any", material=orders["material"].str.upper())
    pd.testing.assert_frame_equal(model.predict(reordered), model.predict(orders), check_exact=True)
    with pytest.raises(leadtime.InputError, match="'width'"):
        model.predict(orders.drop(columns="width"))


@pytest.mark.slow
def test_single_row_prediction_equals_batch_prediction(model, orders):
    """These samples are support vectors: at distance 0, the Laplace kernel's square root amplifies rounding errors."""
    row_by_row = pd.concat(model.predict(orders.iloc[[row]]) for row in range(len(orders)))
    pd.testing.assert_frame_equal(row_by_row, model.predict(orders), check_exact=True)


def test_output_preserves_input_cells_and_rounds_predictions(predict_csv_text):
    lines = [f"code,{HEADER}", "01,10.50,2, Steel,red", "001,1e1,n/a,wood,", '1,3,2.0,"alloy, cast",blue']
    written = predict_csv_text("\n".join(lines)).read_text().splitlines()
    assert written[0] == lines[0] + ",prediction,mean,p80,p90,note"
    for line, input_line in zip(written[1:], lines[1:], strict=True):
        assert line.startswith(input_line + ",")
        assert max(map(len, line.removeprefix(input_line + ",").split(",")[:4])) <= 8


def test_skipped_total_row_is_reported(model, tmp_path):
    (source := tmp_path / "new.csv").write_text(f"order,{HEADER}\n" + "a,10,2,steel,red\n" * 3 + "Total,30,6,,\n")
    skipped_note, summary = predict_to_file(model, source, tmp_path / "predictions.csv")
    assert "totals are not read as orders: 1" in skipped_note and summary.startswith("Wrote 3 predictions")


def test_decimal_commas_are_read_and_written(model, predict_csv_text):
    written = pd.read_csv(predict_csv_text("length;width;material;color\n10,5;2,25;steel;red\n"), sep=";", decimal=",")
    frame = pd.DataFrame({"length": [10.5], "width": 2.25, "material": "steel", "color": "red"})
    assert written["prediction"].item() == pytest.approx(model.predict(frame)["prediction"].item())


def test_formula_cell_is_written_as_text(predict_csv_text):
    text = f"=2+2,{HEADER}\n=1+1,10,2,steel,red\n"
    assert [line[:5] for line in predict_csv_text(text).read_text().splitlines()] == ["'=2+2", "'=1+1"]
    cells = openpyxl.load_workbook(predict_csv_text(text, ".xlsx")).active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=2+2", "s"), ("=1+1", "s")]


def test_input_columns_with_output_names_are_renamed(predict_csv_text):
    written = pd.read_parquet(
        predict_csv_text(f"note,mean,note_input,{HEADER}\nrush,7,old,10,2,steel,red\n", ".parquet")
    )
    assert written.loc[0, ["note_input_", "mean_input", "note_input", "note"]].tolist() == ["rush", "7", "old", ""]
    assert written.loc[0, "mean"] > 10


def test_finish_dates_equal_start_plus_prediction(tune_dated_orders, dated_orders):
    frame = dated_orders.drop(columns="done").head(20).copy()
    frame.loc[0, "ordered"] = pd.NaT
    predictions = tune_dated_orders().predict(frame)
    for finish, duration in {"finish": "prediction", "finish_p80": "p80", "finish_p90": "p90"}.items():
        days = (predictions[finish] - frame["ordered"]) / pd.Timedelta(days=1)
        np.testing.assert_allclose(days, predictions[duration].mask(frame["ordered"].isna()), atol=1e-4)


def test_predict_to_file_overwrites_only_previous_predictions(model, predict_csv_text, tmp_path):
    text = f"{HEADER}\n10,2,steel,red\n"
    predict_csv_text(text)
    out = predict_csv_text(text + "11,2,wood,red\n")
    assert len(pd.read_csv(out)) == 2
    with pytest.raises(leadtime.InputError, match="input file"):
        predict_to_file(model, out, out, overwrite=True)
    out.write_text("my,budget\n1,2\n")
    with pytest.raises(leadtime.InputError, match="`overwrite=True`"):
        predict_csv_text(text)
    assert out.read_text() == "my,budget\n1,2\n"
    assert "prediction" in predict_csv_text(text, overwrite=True).read_text()


@pytest.mark.parametrize("entry_point", ["import", "help", "predict", "evaluate"])
@pytest.mark.slow
def test_entry_point_imports_no_heavy_library(entry_point, run_directory, orders_csv, tmp_path):
    arguments = {
        "import": ["-c", "import leadtime"],
        "help": ["-m", "leadtime", "--help"],
        "predict": ["-m", "leadtime", "predict", run_directory, orders_csv, "--out", tmp_path / "predictions.csv"],
        "evaluate": ["-m", "leadtime", "evaluate", run_directory, orders_csv],
    }[entry_point]
    process = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in process.stderr.splitlines()}
    assert "leadtime" in loaded
    assert not loaded & {"ray", "numba", "sklearn", "matplotlib"}


def test_chunked_prediction_preserves_row_order(model, orders):
    large_frame = orders.sample(60_000, replace=True, random_state=0)
    np.testing.assert_allclose(
        model.predict(large_frame)["p90"], model.predict(orders)["p90"][large_frame.index], rtol=1e-6
    )
