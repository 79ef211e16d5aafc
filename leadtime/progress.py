"""Progress events and log messages of a run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Progress:
    """The state of a run, reported at each stage and after each generation."""

    stage: Literal["preparing", "searching", "finishing", "done", "failed"]
    generation: int  # number of completed generations
    generations: int  # upper bound: a search may stop early
    fitness: str
    best: float | None = None
    seconds: float = 0.0
    seconds_left: float | None = None  # upper bound
    run: str = ""  # the run's name within a sweep
    runs: int = 1  # number of runs in the sweep


type ProgressCallback = Callable[[Progress], None]

# A WARNING record gives the reason why work is blocked; the next record of a lower level means that it continues.
LOGGER = logging.getLogger("leadtime")


@contextmanager
def forward_logs(callback: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    """Pass each record of `LOGGER` at level INFO or above to `callback` while the context is open."""
    handler, previous_level = _CallbackHandler(callback), LOGGER.level
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    try:
        yield
    finally:
        LOGGER.setLevel(previous_level)
        LOGGER.removeHandler(handler)


class _CallbackHandler(logging.Handler):
    def __init__(self, callback: Callable[[logging.LogRecord], None]) -> None:
        super().__init__()
        self._callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        self._callback(record)
