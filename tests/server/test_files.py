import io
import os
import time
import zipfile
from dataclasses import replace

import pandas as pd
import pytest

import leadtime
from leadtime.model.options import PredictionOptions
from leadtime.server.errors import RequestError
from leadtime.server.files import list_training_orders, sanitize_file_name
from leadtime.server.isolation import call_isolated
from leadtime.server.limits import MAX_UNPACKED_BYTES, MAX_UPLOAD_ROWS, MEBIBYTE
from leadtime.server.open_orders import list_open_orders
from leadtime.server.schemas import FileQuery
from leadtime.tables.readers import read_table

pytestmark = pytest.mark.slow


def list_orders(run, frame):
    return list_open_orders(run.model, run.record.data.columns, read_table(frame), PredictionOptions())


def test_download_has_cells_and_predictions_under_safe_name(client, url, shop_run, shop_csv):
    query = {"name": '../../Aufträge"\r\nX-Added: 1.csv', "quantiles": 0.95}
    response = client.post(f"{url}/predict-file", shop_csv.read_bytes(), params=query)
    expected_name = "Auftr%C3%A4ge___X-Added_%201-predictions.csv"
    assert response.headers["Content-Disposition"] == f"attachment; filename*=UTF-8''{expected_name}"
    frame = pd.read_csv(io.BytesIO(response.content))
    assert frame["p95"].tolist() == shop_run.predict(shop_csv, quantiles=0.95)["p95"].tolist()
    assert frame["order no"][0] == "<b>PO-000"


@pytest.mark.parametrize("name", ["", "..", "a/", "C:\\x\\..", "\0", "𠀀" * 500])
def test_sanitized_name_is_a_file_name(tmp_path, name):
    (tmp_path / f"{sanitize_file_name(name)}-predictions.xlsx").touch()
    (tmp_path / sanitize_file_name(name)).touch()
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("content", "query", "status_code", "field"),
    [
        (b"", {}, 422, "file"),
        (b"PK\x03\x04 damaged", {}, 422, "file"),
        (b"PAR1 damaged", {}, 422, "file"),
        (b"a,b\n1,2\n", {}, 422, "file"),
        (b"a,b\n1,2\n", {"encoding": "none"}, 422, "encoding"),
        (b"a,b\n1,2\n", {"format": "pdf"}, 422, "format"),
        (b"a,b\n" + b"1,2\n" * (MAX_UPLOAD_ROWS + 1), {}, 413, "file"),
        (b"1\n" * 5_000_000, {}, 413, "file"),
    ],
    ids=lambda value: repr(value)[:14],
)
def test_invalid_upload_names_field_and_no_path(client, url, content, query, status_code, field):
    response = client.post(f"{url}/predict-file", content, params=query)
    assert (response.status_code, response.json()["field"]) == (status_code, field)
    assert "leadtime-" not in response.text


def test_archive_is_rejected_by_unpacked_size(client, url):
    with (
        zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        member.writelines([bytes(MEBIBYTE)] * (MAX_UNPACKED_BYTES // MEBIBYTE + 1))
    response = client.post(f"{url}/open-orders", buffer.getvalue())
    assert response.status_code == 413 and "unpacked" in response.text


@pytest.mark.parametrize(
    ("call", "limits", "text"),
    [
        ((time.sleep, 60), {"timeout": 0.1}, "0.1 seconds"),
        ((time.sleep, 60), {"max_bytes": MEBIBYTE}, "1 MiB of memory"),
        ((os._exit, 1), {}, "cannot be processed"),
    ],
)
def test_child_process_failure_is_request_error(call, limits, text):
    with pytest.raises(RequestError) as caught:
        call_isolated(*call, **limits)
    assert text in caught.value.detail


def test_training_table_lists_open_orders_by_risk(client, url, shop_run, shop_orders):
    listing = client.get(f"{url}/open-orders").json()
    expected = shop_run.predict(shop_orders)["late_probability"].set_axis(shop_orders["order no"])
    risks = {order["order"]: order["prediction"]["late_probability"] for order in listing["orders"]}
    assert risks == expected[shop_orders["done"].isna().to_numpy()].to_dict()
    assert list(risks.values()) == sorted(risks.values(), reverse=True)
    # The page explains an order from its listed cells.
    body = {"rows": [order["cells"] for order in listing["orders"]], "as_of": listing["as_of"]}
    assert client.post(f"{url}/predict", json=body).json()["rows"] == [row["prediction"] for row in listing["orders"]]


def test_earlier_as_of_lists_orders_that_were_running(shop_run, shop_orders):
    orders, options = shop_orders.dropna(), PredictionOptions.from_arguments(as_of="2024-05-01")
    listing = list_open_orders(shop_run.model, shop_run.record.data.columns, read_table(orders), options)
    expected = orders.query("ordered <= '2024-05-01' < done")["order no"]
    assert {order["order"] for order in listing["orders"]} == set(expected)


@pytest.mark.parametrize("change", [{"sha256": "0"}, {"path": "/srv/missing.csv"}, {"path": None}])
def test_changed_training_table_is_not_listed(shop_run, change):
    record = shop_run.record.model_copy(update={"table": shop_run.record.table.model_copy(update=change)})
    with pytest.raises(RequestError) as caught:
        list_training_orders(replace(shop_run, record=record), FileQuery())
    assert caught.value.status_code == 404 and "/" not in caught.value.detail


def test_open_orders_without_dates_are_those_without_target(run_directory, orders):
    run, frame = leadtime.load(run_directory), orders.head(6)
    assert list_orders(run, frame)["orders"] == []
    assert list_orders(run, frame.drop(columns="hours"))["open_count"] == 6
    listing = list_orders(run, frame.assign(hours=[1, None, 2, 3, None, 4]))
    assert {(order["order"], order["row"]) for order in listing["orders"]} == {(None, 2), (None, 5)}
