import threading
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import requests

import leadtime
from leadtime.server.access import AccessPolicy
from leadtime.server.listener import create_server, format_url, open_listener


@pytest.fixture(scope="session")
def markup():
    """A text that changes the page's title if it is ever parsed as HTML."""
    return "<img src=x onerror=document.title=1>"


@pytest.fixture(scope="session")
def shop_orders(markup):
    """An export of 400 orders, of which the latest are open. Copy before modifying."""
    rng, count = np.random.default_rng(3), 400
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(rng.integers(0, 300, count)), "D")
    material, quantity = rng.choice(["Steel", "Alloy", markup], count), rng.integers(1, 200, count)
    days = np.where(material == "Steel", 12, 24) * (1 + quantity / 200) * rng.lognormal(0, 0.25, count)
    end = start + pd.to_timedelta(days.round(), "D")
    return pd.DataFrame(
        {
            "order no": [f"<b>PO-{number:03}" for number in range(count)],
            "ordered": start,
            "material": material,
            "<i>quantity": quantity,
            "promised": start + pd.Timedelta(days=28),
            "done": end.where(end <= start.max()),
        }
    )


@pytest.fixture(scope="session")
def shop_csv(shop_orders, tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.csv"
    shop_orders.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def shop_run(shop_csv, fast_settings):
    settings = {"start": "ordered", "end": "done", "planned": "promised", "use_planned": False, "learn_weights": False}
    return leadtime.tune(shop_csv, out=shop_csv.with_name("run"), split="random", **settings, **fast_settings)


@pytest.fixture(scope="session")
def start_server():
    """A function that serves a run on a free loopback port until the session ends, and returns the URL."""
    with ExitStack() as stack:

        def serve_run(run, token=None, host_names=()):
            listener = stack.enter_context(open_listener("127.0.0.1", 0))
            server = create_server(run, AccessPolicy(token, frozenset(host_names)))
            thread = threading.Thread(target=server.run, args=([listener],))
            url = format_url(listener)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return url

        yield serve_run


@pytest.fixture(scope="session")
def url(start_server, shop_run):
    return start_server(shop_run)


@pytest.fixture(scope="session")
def token():
    return "a-token-for-these-tests"


@pytest.fixture(scope="session")
def protected_url(start_server, shop_run, token):
    return start_server(shop_run, token, ["planning.test"])


@pytest.fixture(scope="session")
def format_1_directory(pytestconfig):
    return pytestconfig.rootpath / "tests/stored/format-1"


@pytest.fixture(scope="session")
def format_1_url(start_server, format_1_directory):
    return start_server(leadtime.load(format_1_directory / "run"))


@pytest.fixture(scope="session")
def client():
    with requests.Session() as session:
        session.trust_env = False  # no proxy
        yield session
