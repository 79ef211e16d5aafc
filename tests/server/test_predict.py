import json
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import numpy as np
import pandas as pd
import pytest

import leadtime
from leadtime.server import app
from leadtime.server.errors import respell_as_fields
from leadtime.server.limits import MAX_JSON_BYTES, MAX_JSON_COLUMNS, MAX_JSON_ROWS, MAX_UPLOAD_BYTES

ORDER = {"ordered": "2024-11-04", "material": "Steel", "<i>quantity": 50}
JSON_HEADERS = {"Content-Type": "application/json"}


def to_records(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", date_unit="s"))


@pytest.mark.parametrize(
    "options", [{}, {"quantiles": [0.95, 0.975], "as_of": "2024-11-20", "due": "promised", "explain": True}]
)
def test_response_equals_predict(client, url, shop_run, shop_orders, options):
    orders = shop_orders.tail(60)
    expected = shop_run.predict(orders, **options)
    response = client.post(f"{url}/predict", json={"rows": to_records(orders), **options}).json()
    assert response == {"rows": to_records(expected), "as_of": expected.attrs["as_of"]}


def test_concurrent_requests_equal_predict(client, url, shop_run, shop_orders):
    orders = shop_orders.head(40).drop(columns="done")
    bodies = [{"rows": [row], "quantiles": [], "as_of": None, "due": None} for row in to_records(orders)]
    with ThreadPoolExecutor(10) as executor:
        rows = executor.map(lambda body: client.post(f"{url}/predict", json=body).json()["rows"][0], bodies)
    assert list(rows) == to_records(shop_run.predict(orders))


def test_explanation_multiplies_to_prediction_and_distribution_ascends(client, url):
    response = client.post(f"{url}/explain", json={"rows": [ORDER]}).json()
    assert response["prediction"] == client.post(f"{url}/predict", json={"rows": [ORDER]}).json()["rows"][0]
    product = response["typical"] * np.prod([effect["factor"] for effect in response["effects"]])
    assert product == pytest.approx(response["prediction"]["prediction"], rel=1e-3)
    curve = pd.DataFrame(response["distribution"]).set_index("level")
    assert curve["duration"].is_monotonic_increasing
    assert curve.loc[0.9].tolist() == [response["prediction"]["p90"], response["prediction"]["finish_p90"]]
    assert len(response["similar_orders"]) == 5


@pytest.mark.parametrize(
    ("body", "status_code", "field", "text"),
    [
        ({"rows": None}, 422, "rows", '"rows"'),
        ({"rows": []}, 422, "rows", '"rows"'),
        ({"rows": [{}]}, 422, "rows", "column"),
        ({"rows": [ORDER, 7]}, 422, "rows[1]", "object"),
        ({"rows": [ORDER | {"material": ["Steel"]}]}, 422, "rows[0].material", "string"),
        ({"rows": [ORDER | {"<i>quantity": float("inf")}]}, 422, "rows[0].<i>quantity", "finite"),
        ({"rows": [{"ordered": "2024-11-04", "material": "Steel"}]}, 422, "rows", "<i>quantity"),
        ({"quantiles": [95]}, 422, "quantiles", '"quantiles" must be between 0 and 1'),
        ({"quantiles": ["0.9"]}, 422, "quantiles[0]", "number"),
        ({"quantile": 0.9}, 422, "quantile", '"quantile"'),
        ({"as_of": "soon"}, 422, "as_of", '"as_of"'),
        ({"due": "deadline"}, 422, "due", "deadline"),
        ({"due": "material"}, 422, "due", '"due"'),
        ({"decimal": "x"}, 422, "decimal", '"decimal"'),
        ({"rows": [{}] * (MAX_JSON_ROWS + 1)}, 413, "rows", str(MAX_JSON_ROWS)),
        ({"rows": [dict.fromkeys(range(MAX_JSON_COLUMNS + 1))]}, 413, "rows", "columns"),
    ],
)
def test_invalid_request_names_field(client, url, body, status_code, field, text):
    response = client.post(f"{url}/predict", json.dumps({"rows": [ORDER]} | body), headers=JSON_HEADERS)
    assert (response.status_code, response.json()["field"]) == (status_code, field)
    assert text in response.json()["detail"] and "`" not in response.text


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b"[" * 5_000, b'{"rows": [{"a": "\\ud800"}]}'], ids=len)
def test_malformed_json_is_rejected(client, url, body):
    assert client.post(f"{url}/predict", body, headers=JSON_HEADERS).status_code == 400


@pytest.mark.parametrize("column", ORDER)
@pytest.mark.parametrize("cell", [None, True, "", "many", "\0", 10**400, -1e308], ids=lambda cell: repr(cell)[:8])
def test_unusual_cell_gets_note(client, url, column, cell):
    (row,) = client.post(f"{url}/predict", json={"rows": [ORDER | {column: cell}]}).json()["rows"]
    assert row["prediction"] > 0
    assert column in row["note"] or (column, cell) == ("<i>quantity", True)


@pytest.mark.parametrize(("path", "limit"), [("/predict", MAX_JSON_BYTES), ("/predict-file", MAX_UPLOAD_BYTES)])
def test_oversized_body_is_rejected_before_it_ends(url, path, limit):
    for header, value, body in [
        ("Content-Length", limit + 1, b""),
        ("Transfer-Encoding", "chunked", b"%x\r\n" % (limit + 1) + b" " * (limit + 1)),
    ]:
        connection = HTTPConnection(url.removeprefix("http://"), timeout=20)
        connection.request("POST", path, headers=JSON_HEADERS | {header: value})
        connection.send(body)
        assert connection.getresponse().status == 413
        connection.close()


def test_unexpected_error_reveals_nothing(client, url, monkeypatch):
    monkeypatch.setattr(app, "predict_rows", lambda *_: open("/srv/missing"))  # noqa: PTH123, SIM115
    response = client.post(f"{url}/predict", json={"rows": [ORDER]}, headers={"Connection": "close"})
    assert response.status_code == 500 and "srv" not in response.json()["detail"]


def test_settings_are_spelled_as_json_fields():
    message = 'Set `decimal=","`, `explain=True`, `due=COLUMN` or `as_of`, or run `leadtime update`.'
    expected = 'Set "decimal": ",", "explain": true, "due": COLUMN or "as_of", or run `leadtime update`.'
    assert respell_as_fields(message) == expected


def test_openapi_describes_predict_and_has_no_pages(client, url):
    operation = client.get(f"{url}/openapi.json").json()["paths"]["/predict"]["post"]
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    assert {"rows", "quantiles", "as_of", "due"} <= set(schema["properties"])
    assert set(operation["responses"]) == {"200", "4XX"}
    assert [client.get(f"{url}/{path}").status_code for path in ("health", "docs", "redoc")] == [200, 404, 404]


def test_format_1_model_predicts_and_asks_for_update(client, format_1_url, format_1_directory):
    orders = pd.read_csv(format_1_directory / "new-orders.csv").head(5)
    body, expected = {"rows": to_records(orders)}, leadtime.load(format_1_directory / "run").predict(orders)
    assert client.post(f"{format_1_url}/predict", json=body).json()["rows"] == to_records(expected)
    error = client.post(f"{format_1_url}/predict", json=body | {"quantiles": [0.95]}).json()
    assert error["field"] == "quantiles" and "leadtime update" in error["detail"]
