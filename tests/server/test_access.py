import os
import signal
import subprocess
import sys

import pytest

from leadtime.errors import InputError
from leadtime.server.listener import create_policy, open_listener


@pytest.mark.parametrize(
    ("host", "status_code", "status_code_with_token"),
    [
        ("localhost:1", 200, 200),
        ("[::1]:8000", 200, 200),
        ("192.0.2.1", 400, 200),
        ("Planning.test:8000", 400, 200),
        ("localhost.other.test", 400, 400),
        ("[", 400, 400),
    ],
)
def test_host_header_is_checked(client, url, protected_url, host, status_code, status_code_with_token):
    responses = [client.get(f"{base}/health", headers={"Host": host}) for base in (url, protected_url)]
    assert [response.status_code for response in responses] == [status_code, status_code_with_token]


@pytest.mark.parametrize("path", ["predict", "predict-file"])
@pytest.mark.parametrize(
    ("headers", "status_code"),
    [
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "multipart/form-data; boundary=x"}, 415),
    ],
)
def test_cross_site_and_form_posts_are_rejected(client, url, path, headers, status_code):
    assert client.post(f"{url}/{path}", json={}, headers=headers).status_code == status_code


def test_data_needs_token(client, protected_url, token):
    for path in ("model", "open-orders", "report.html", "openapi.json", "predict", "predict-file", "session"):
        for credential in ("", "Bearer", f"Bearer {token}x", "Bearer ä", f"Basic {token}"):
            assert client.get(f"{protected_url}/{path}", headers={"Authorization": credential}).status_code == 401
    assert client.get(f"{protected_url}/model", headers={"Authorization": f"Bearer {token}"}).ok


def test_only_page_and_report_files_are_served(client, url):
    for path in ("static/..%2Fapp.py", "static/app.py", "report/..%2Fmodel.json", "model.json"):
        response = client.get(f"{url}/{path}")
        assert response.status_code == 404
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")


@pytest.mark.parametrize(
    "arguments",
    [("0.0.0.0", None), ("::", None), ("", None), ("127.0.0.1", None, ["proxy.test"]), ("0.0.0.0", "short")],
)
def test_other_address_needs_strong_token(arguments):
    with pytest.raises(InputError, match="LEADTIME_TOKEN"):
        create_policy(*arguments)


def test_port_in_use_is_input_error():
    with open_listener("127.0.0.1", 0) as listener, pytest.raises(InputError, match=r"in use.*`port`"):
        open_listener(*listener.getsockname())


@pytest.mark.slow
@pytest.mark.usefixtures("shop_run")
def test_command_serves_until_terminated_and_logs_no_token(client, shop_csv, tmp_path, token):
    (tmp_path / "token").write_text(f"{token}\n")
    arguments = ["serve", shop_csv.with_name("run"), "--port", "0", "--token-file", tmp_path / "token"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "leadtime", *map(os.fspath, arguments)], **options) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            assert client.get(f"{url}/model").status_code == 401
            assert client.get(f"{url}/model", headers={"Authorization": f"Bearer {token}"}).json()["unit"] == "days"
        finally:
            process.send_signal(signal.SIGTERM)
        assert token not in "".join(process.communicate(timeout=30))
    assert process.returncode == 0
