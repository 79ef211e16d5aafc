"""Time `leadtime serve`: one row against an empty endpoint, many clients at once, and explanations."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache, partial
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from harness import print_table, run_parts, time_call  # isort: skip
import pandas as pd
import psutil
from tables import add_data_directory_option, load_table

import leadtime
from leadtime.tables.readers import read_table

ROW_COUNT = 1_000
MEMORY_SAMPLE_COUNT = 6


@cache
def tune_default_model(data_directory: Path) -> TemporaryDirectory[str]:
    """Return the directory of a run with the default settings on SCMS. It is removed at exit."""
    frame, settings = load_table(data_directory, "orders")
    directory = TemporaryDirectory()
    leadtime.tune(frame, out=directory.name, backend="local", **settings)
    return directory


@contextmanager
def start_server(options: argparse.Namespace) -> Iterator[tuple[psutil.Process, str, leadtime.Run, list[Any]]]:
    """Yield the server's process and address, its run, and `ROW_COUNT` new orders as JSON records."""
    directory = options.run or tune_default_model(options.data_directory).name
    run = leadtime.load(directory)
    table, schema = read_table(load_table(options.data_directory, "orders", ROW_COUNT)[0]), run.model.schema
    orders = schema.parse_columns(table, list(dict.fromkeys([schema.start, *run.model.features])))
    rows = json.loads(orders.to_json(orient="records", date_format="iso", date_unit="s"))
    command = [sys.executable, "-m", "leadtime", "serve", directory, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield psutil.Process(process.pid), process.stdout.readline().strip().removeprefix("http://"), run, rows
        finally:
            process.terminate()


def send_request(connection: HTTPConnection, path: str, body: dict[str, Any] | None = None) -> Any:
    """Return the parsed response. Only an error has the key "detail"."""
    content = body and json.dumps(body).encode()
    connection.request("POST" if body else "GET", path, content, {"Content-Type": "application/json"})
    return json.load(connection.getresponse())


def measure_call(function: Callable[[], Any], repeat_count: int, server: psutil.Process) -> tuple[float, float]:
    """Return the median wall time of a call, and the server's mean CPU time for it, in milliseconds."""
    assert "detail" not in (response := function()), response
    initial_cpu_seconds = sum(server.cpu_times()[:2])
    seconds = median(time_call(function)[1] for _ in range(repeat_count))
    return 1e3 * seconds, 1e3 * (sum(server.cpu_times()[:2]) - initial_cpu_seconds) / repeat_count


def print_ratios(calls: dict[str, Callable[[], Any]], repeat_count: int, server: psutil.Process) -> None:
    """Print the times of `calls`, and their ratios to the first one's."""
    times = {name: measure_call(function, repeat_count, server) for name, function in calls.items()}
    base_wall, base_cpu = next(iter(times.values()))
    print_table(
        {"request": name, "ms": wall, "ratio": wall / base_wall, "server CPU, ms": cpu, "CPU ratio": cpu / base_cpu}
        for name, (wall, cpu) in times.items()
    )


def benchmark_latency(options: argparse.Namespace) -> None:
    with start_server(options) as (server, address, run, rows), closing(HTTPConnection(address)) as connection:
        print(
            f"{len(run.model.features)} columns, {len(run.model.ensemble.members)} members, one kept-alive connection"
        )
        bodies = cycle({"rows": [row]} for row in rows)
        calls = {
            "GET /health": partial(send_request, connection, "/health"),
            "POST /predict, one row": lambda: send_request(connection, "/predict", next(bodies)),
        }
        print_ratios(calls, options.requests, server)


def benchmark_explanations(options: argparse.Namespace) -> None:
    with start_server(options) as (server, address, _, rows), closing(HTTPConnection(address)) as connection:
        post_body = partial(send_request, connection, "/predict")
        calls = {
            f"predict {len(rows):,} rows": partial(post_body, {"rows": rows}),
            f"explain {len(rows):,} rows": partial(post_body, {"rows": rows, "explain": True}),
        }
        print_ratios(calls, 5, server)


def benchmark_load(options: argparse.Namespace) -> None:
    with start_server(options) as (server, address, run, rows), ThreadPoolExecutor(options.clients) as executor:
        expected = run.predict(pd.DataFrame(rows))["prediction"].tolist()
        deadline = time.monotonic() + options.seconds

        def run_client(index: int) -> list[tuple[float, bool]]:
            """Return each request's seconds, and whether it gave `predict`'s number."""
            results = []
            with closing(HTTPConnection(address)) as connection:
                for row, prediction in islice(cycle(zip(rows, expected, strict=True)), index, None, options.clients):
                    if time.monotonic() > deadline:
                        break
                    response, seconds = time_call(send_request, connection, "/predict", {"rows": [row]})
                    results.append((seconds, "rows" in response and response["rows"][0]["prediction"] == prediction))
            return results

        clients, memory_mib = executor.map(run_client, range(options.clients)), []
        for _ in range(MEMORY_SAMPLE_COUNT):
            time.sleep(options.seconds / MEMORY_SAMPLE_COUNT)
            memory_mib.append(server.memory_info().rss / 2**20)
        seconds, is_correct = zip(*(result for results in clients for result in results), strict=True)
    summary = {"clients": options.clients, "requests": len(seconds), "errors": is_correct.count(False)}
    times = {"median, ms": 1e3 * median(seconds), "max, ms": 1e3 * max(seconds)}
    print_table([summary | times | {"memory over time, MiB": ", ".join(f"{value:.1f}" for value in memory_mib)}])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_directory_option(parser)
    parser.add_argument("--run", help="a run on the SCMS table; by default, one is tuned")
    parser.add_argument("--requests", type=int, default=2_000, help="for each latency")
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=60, help="of load")
    run_parts({"latency": benchmark_latency, "load": benchmark_load, "explain": benchmark_explanations}, parser)


if __name__ == "__main__":
    main()
