"""Drives a search: progress events, the time limit and checkpoints."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import Any

import numpy as np

from leadtime.config.settings import SearchSettings
from leadtime.progress import Progress, ProgressCallback
from leadtime.search.loop import Search
from leadtime.tuning.checkpoint import Checkpoint


class RunMonitor:
    """The clock, the checkpoint and the progress callback of one run."""

    def __init__(
        self, settings: SearchSettings, checkpoint: Checkpoint | None = None, callback: ProgressCallback | None = None
    ) -> None:
        self.checkpoint = checkpoint or Checkpoint()
        self._time_limit, self._callback = settings.time_limit or np.inf, callback
        self._start_time = monotonic() - self.checkpoint.elapsed_seconds
        self._progress = Progress("preparing", 0, settings.iterations + 1, settings.fitness[0])

    @property
    def elapsed_seconds(self) -> float:
        """Including the time before a resume."""
        return monotonic() - self._start_time

    def report_progress(self, **changes: Any) -> None:
        self._progress = replace(self._progress, seconds=self.elapsed_seconds, **changes)
        if self._callback is not None:
            self._callback(self._progress)

    def run_search(self, search: Search, estimate_final_seconds: Callable[[float], float] = lambda _: 0.0) -> str:
        """Run `search` to its end, and return the reason: "iterations", "early_stop" or "time_limit".

        `estimate_final_seconds` maps the duration of a generation to the time needed after the search.
        """
        durations: deque[float] = deque(maxlen=10)
        stop_reason = self.checkpoint.stop_reason
        while stop_reason is None:
            start_time = monotonic()
            search.run_generation()
            durations.append(monotonic() - start_time)
            mean_duration = sum(durations) / len(durations)
            budget = self._time_limit - self.elapsed_seconds - estimate_final_seconds(mean_duration)
            stop_reason = search.stop_reason or ("time_limit" if budget < mean_duration else None)
            generation, best = search.history.generation_count, float(search.history.best_scores[-1][0])
            self.report_progress(
                stage="searching",
                generation=generation,
                best=best if np.isfinite(best) else None,
                seconds_left=max(min(mean_duration * (self._progress.generations - generation), budget), 0),
            )
            if stop_reason or self.checkpoint.is_due(mean_duration):
                self.checkpoint.save_search(search.get_state(), self._progress, stop_reason)
        return stop_reason
