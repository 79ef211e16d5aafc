"""Utilities shared by the benchmarks. Import it first: it limits the math libraries to one thread before they load."""

import os

for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

import argparse  # noqa: E402
import platform  # noqa: E402
import subprocess  # noqa: E402
import sys  # noqa: E402
import tempfile  # noqa: E402
import time  # noqa: E402
from collections.abc import Callable, Iterable  # noqa: E402
from importlib.metadata import version  # noqa: E402
from pathlib import Path  # noqa: E402
from statistics import geometric_mean  # noqa: E402
from typing import Any, NamedTuple  # noqa: E402

import leadtime  # noqa: E402
from leadtime.resources import get_cpu_limit  # noqa: E402

CORE_COUNT = get_cpu_limit()

type Part = Callable[[argparse.Namespace], None]


class ResourceUsage(NamedTuple):
    seconds: float
    peak_mib: float


def time_call(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """Call `function`, and return its result and the elapsed seconds."""
    start_time = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start_time


def run_python(*arguments: Any, **options: Any) -> ResourceUsage:
    """Run Python in a subprocess. If it fails, exit with its output. `options` are passed to `Popen`."""
    with tempfile.TemporaryFile() as output:
        start_time = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=output, **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        if status:
            output.seek(0)
            sys.exit(output.read().decode())
    return ResourceUsage(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def run_command(*arguments: Any, **options: Any) -> ResourceUsage:
    """Run the `leadtime` command, as `run_python` does."""
    return run_python("-m", "leadtime", *arguments, **options)


def write_toml(settings: dict[str, Any], path: Path) -> Path:
    """Write `settings` to `path`, and return `path`."""

    def format_value(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {format_value(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(format_value, value))}]"
        return str(value).lower() if isinstance(value, bool) else repr(value)

    path.write_text("".join(f"{key} = {format_value(value)}\n" for key, value in settings.items()))
    return path


def print_table(rows: Iterable[dict[str, Any]], mean_columns: Iterable[str] = ()) -> None:
    """Print each row as Markdown as soon as it is produced, then the geometric means of `mean_columns`."""
    printed_rows: list[dict[str, Any]] = []
    for row in rows:
        if not printed_rows:
            print("", _format_row(row), _format_row(["---"] * len(row)), sep="\n")
        printed_rows.append(row)
        print(_format_row(row.values()), flush=True)
    if means := {name: geometric_mean(row[name] for row in printed_rows) for name in mean_columns}:
        print(_format_row(["geometric mean", *(means.get(name, "") for name in list(printed_rows[0])[1:])]), flush=True)


def _format_row(cells: Iterable[Any]) -> str:
    def format_cell(cell: Any) -> str:
        if isinstance(cell, float):
            return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
        return f"{cell:,}" if isinstance(cell, int) else str(cell)

    return f"| {' | '.join(map(format_cell, cells))} |"


def run_parts(parts: dict[str, Part], parser: argparse.ArgumentParser) -> None:
    """Run the `parts` that the command line names, each with an empty `options.temporary_directory`."""
    parser.add_argument("parts", nargs="+", choices=parts)
    options = parser.parse_args()
    libraries = ", ".join(f"{name} {version(name)}" for name in ("scikit-learn", "numba", "ray"))
    print(f"{platform.machine()}, {CORE_COUNT} cores, Python {platform.python_version()}, {libraries}")
    # Fills Numba's cache: this tolerance requires both the float32 and the float64 solver.
    leadtime.SVR(tol=1e-8).fit([[0], [1]], [0, 1]).predict([[0]])
    for name in options.parts:
        print(f"\n## {name}")
        with tempfile.TemporaryDirectory() as directory:
            options.temporary_directory = Path(directory)
            parts[name](options)
