"""Executes runs concurrently on one backend, so that no worker waits for one search's slowest candidate."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from itertools import groupby
from threading import Event, Lock

import numpy as np

from leadtime import resources
from leadtime.backends.protocol import Backend, Handle
from leadtime.config.settings import Settings
from leadtime.config.sweep_plan import SweepRun, SweepTable
from leadtime.dataset.builder import build_dataset
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.splits import Split
from leadtime.progress import Progress, ProgressCallback
from leadtime.storage.artifacts import ArtifactDirectory
from leadtime.tables.table import Table
from leadtime.tuning.ensemble.members import BOOSTERS
from leadtime.tuning.preparation import Preparation, put_dataset
from leadtime.tuning.preprocessing import Preprocessing
from leadtime.workflows.request import describe_source, open_run
from leadtime.workflows.run import execute_run
from leadtime.workflows.sweep_summary import SummaryRow, summarize_failure, summarize_result

MAX_CONCURRENT_RUNS = 128
# A running search has its warm-start cache in this process, and an actor process on the same node.
_BYTES_PER_SEARCH = 100 * resources.MIB
# A generation's slowest candidate takes several times the average, and the other workers need tasks meanwhile.
_CANDIDATES_PER_WORKER = 8

type LoadedTables = list[tuple[SweepTable, Table]]


def compute_concurrency(worker_count: int, settings: Settings, memory_bytes: int) -> int:
    """Return how many concurrent runs keep the workers busy, within half of the driver's `memory_bytes`."""
    needed = 2 + _CANDIDATES_PER_WORKER * worker_count // settings.population + (worker_count > 1)
    bytes_per_run = _BYTES_PER_SEARCH * (1 + settings.ensemble * len(BOOSTERS))
    return max(min(needed, MAX_CONCURRENT_RUNS, memory_bytes // 2 // bytes_per_run), 1)


class _DatasetCache:
    """The backend's copy of one table. Seeds share it, unless their training rows led to different datasets."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._lock = backend, Lock()
        self._entry: tuple[Dataset, Handle] | None = None

    def get_handle(self, dataset: Dataset) -> Handle:
        with self._lock:
            if self._entry is None or not _are_equal(self._entry[0], dataset):
                self._entry = dataset, put_dataset(dataset, self._backend)
            return self._entry[1]


def _are_equal(first: Dataset, second: Dataset) -> bool:
    return (
        first.offset == second.offset
        and np.array_equal(first.mature, second.mature)
        and first.features.equals(second.features)
    )


class _SeedInputs:
    """The dataset and preparation of one table and seed: built by the first run to need them, freed with the last."""

    def __init__(self, table: Table, settings: Settings, backend: Backend, datasets: _DatasetCache) -> None:
        self.table, self._settings, self._backend, self._datasets = table, settings, backend, datasets
        self._lock = Lock()
        self._dataset: tuple[Dataset, Split] | None = None
        self._preparation: Preparation | None = None

    def get_dataset(self) -> tuple[Dataset, Split]:
        with self._lock:
            if self._dataset is None:
                self._dataset = build_dataset(self.table, self._settings)
            return self._dataset

    def get_preparation(self, preprocessing: Preprocessing | None) -> Preparation:
        dataset, split = self.get_dataset()
        with self._lock:
            # A checkpoint from other code may have other columns or weights than the shared preparation.
            if self._preparation is None or preprocessing not in (None, self._preparation.preprocessing):
                handle = self._datasets.get_handle(dataset)
                self._preparation = Preparation(dataset, split, self._settings, self._backend, preprocessing, handle)
            return self._preparation


class RunScheduler:
    """Gives each run a thread. Runs start only as others end, which bounds the actors and the memory."""

    def __init__(self, backend: Backend, callback: ProgressCallback) -> None:
        self._backend, self._callback = backend, callback
        self._stopped, self._callback_lock = Event(), Lock()

    def run_concurrently[T](self, runs: Iterable[Callable[[], T]], settings: Settings) -> list[T]:
        """Return the results of `runs` in order, and stop the backend."""
        memory_bytes = resources.get_memory_limit()
        executor = ThreadPoolExecutor(MAX_CONCURRENT_RUNS, "leadtime-run")
        futures: list[Future[T]] = []
        running: set[Future[T]] = set()
        try:
            for run in runs:
                while len(running) >= compute_concurrency(self._backend.worker_count, settings, memory_bytes):
                    running = self._wait_for_completion(running)
                futures.append(executor.submit(run))
                running.add(futures[-1])
            while running:
                running = self._wait_for_completion(running)
            return [future.result() for future in futures]
        finally:
            self._stopped.set()
            self._backend.stop()
            # No thread may outlive the backend: a call to a Ray that has shut down would start a default one.
            executor.shutdown(cancel_futures=True)

    def _wait_for_completion[T](self, running: set[Future[T]]) -> set[Future[T]]:
        """Return the unfinished futures when one finishes, or after a second in case workers have joined."""
        self._backend.search_count = len(running)
        finished, running = wait(running, timeout=1, return_when=FIRST_COMPLETED)
        for future in finished:
            future.result()  # An interruption of one run ends them all.
        return running

    def _report_progress(self, run_name: str, progress: Progress) -> None:
        if self._stopped.is_set():
            raise CancelledError
        with self._callback_lock:
            self._callback(replace(progress, run=run_name))


class SweepScheduler(RunScheduler):
    def __init__(self, backend: Backend, directory: ArtifactDirectory | None, callback: ProgressCallback) -> None:
        super().__init__(backend, callback)
        self._directory = directory

    def run_all(self, tables: LoadedTables) -> list[SummaryRow]:
        """Return a summary row for each run. A run that fails is recorded, and the others continue."""
        settings = min((entry.runs[0].settings for entry, _ in tables), key=lambda each: each.population)
        return self.run_concurrently(self._generate_runs(tables), settings)

    def _generate_runs(self, tables: LoadedTables) -> Iterator[Callable[[], SummaryRow]]:
        for entry, table in tables:
            datasets = _DatasetCache(self._backend)
            for _, seed_runs in groupby(entry.runs, lambda run: run.key.seed):
                runs = list(seed_runs)
                inputs = _SeedInputs(table, runs[0].settings, self._backend, datasets)
                yield from (partial(self._run_one, entry, run, inputs) for run in runs)

    def _run_one(self, entry: SweepTable, run: SweepRun, inputs: _SeedInputs) -> SummaryRow:
        settings, report = run.settings, partial(self._report_progress, run.name)
        directory = None if self._directory is None else self._directory / run.name
        try:
            source = describe_source(entry.source, inputs.table)
            with open_run(directory, settings, source, resume=True):
                (dataset, split), prepare = inputs.get_dataset(), inputs.get_preparation
                finished = execute_run(
                    inputs.table, dataset, split, settings, self._backend, source, directory, report, prepare
                )
                return summarize_result(run, finished.record)
        except Exception as error:
            report(Progress("failed", 0, settings.iterations + 1, settings.fitness[0]))
            return summarize_failure(run, error)
