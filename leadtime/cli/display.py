"""Progress on standard error: progress bars on a terminal, and periodic lines otherwise."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, TaskID, TextColumn
from rich.progress import Progress as ProgressBars

from leadtime.cli.output import respell_as_flags
from leadtime.evaluation.metrics import METRIC_LABELS
from leadtime.progress import Progress, ProgressCallback, forward_logs

_LINE_INTERVAL_SECONDS = 5


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that displays progress. Log records are printed while the context is open."""
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(24), TextColumn("{task.fields[status]}")
    bars = ProgressBars(*columns, console=console, transient=True, disable=not console.is_terminal)
    with bars, forward_logs(lambda record: console.print(respell_as_flags(record.getMessage()))):
        yield _ProgressDisplay(bars)


class _ProgressDisplay:
    def __init__(self, bars: ProgressBars) -> None:
        self._bars = bars
        self._task_ids: dict[str, TaskID] = {}
        self._ended_count = 0
        self._printed_at: dict[str, float] = {}

    def __call__(self, progress: Progress) -> None:
        run, status = progress.run, format_progress(progress)
        line = f"{run}: {status}" if run else status
        if run not in self._task_ids:
            self._task_ids[run] = self._bars.add_task(run or "tuning", total=progress.generations, status=status)
        self._bars.update(self._task_ids[run], completed=progress.generation, status=status)
        if progress.stage in ("done", "failed"):
            self._bars.remove_task(self._task_ids.pop(run))
            self._ended_count += 1
            if run:
                self._bars.console.print(f"[{self._ended_count}/{progress.runs}] {line}")
        elif self._bars.disable and progress.stage == "searching" and self._is_line_due(progress):
            self._bars.console.print(line)
            self._printed_at[run] = monotonic()

    def _is_line_due(self, progress: Progress) -> bool:
        return monotonic() - self._printed_at.get(progress.run, -_LINE_INTERVAL_SECONDS) >= _LINE_INTERVAL_SECONDS


def format_progress(progress: Progress) -> str:
    parts: list[str] = [] if progress.stage == "searching" else [progress.stage]
    if progress.generation:
        parts.append(f"generation {progress.generation}/{progress.generations}")
    if progress.best is not None:
        parts.append(f"best {METRIC_LABELS[progress.fitness]} {progress.best:.5g}")
    if progress.seconds_left is not None:
        parts.append(format_time_left(progress.seconds_left))
    return ", ".join(parts)


def format_time_left(seconds: float) -> str:
    return f"up to {timedelta(seconds=round(seconds))} left"
