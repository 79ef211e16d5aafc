"""What `minimize` and `SwarmSearchCV` share: the backend, checkpoints and files of a search over a user's code."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from multiprocessing import current_process
from typing import Any

import numpy as np
import pandas as pd

from leadtime.backends.processes import open_process_backend
from leadtime.backends.protocol import Backend
from leadtime.backends.selection import PROCESS_BYTES, ResourceEstimate, open_backend
from leadtime.backends.threads import open_thread_backend
from leadtime.config.settings import EXECUTION_SETTINGS, Settings
from leadtime.errors import InputError, LeadtimeError
from leadtime.messages import format_names, suggest_name
from leadtime.progress import LOGGER, ProgressCallback
from leadtime.search.function_objective import FunctionObjective
from leadtime.search.history import History
from leadtime.search.loop import Search, create_optimizer
from leadtime.search.portable import PortableFunction
from leadtime.search.space import ParameterSpace
from leadtime.search.tasks import FoldFunction
from leadtime.storage.artifacts import Artifact, ArtifactDirectory
from leadtime.storage.directory import Location
from leadtime.tuning.checkpoint import Checkpoint
from leadtime.tuning.monitor import RunMonitor

# The settings of `tune` that determine the result of any search.
SEARCH_SETTINGS = (
    "optimizer",
    "optimizer_options",
    "population",
    "iterations",
    "seed",
    "time_limit",
    "early_stop",
    "exact",
)


@dataclass(frozen=True)
class Problem:
    function: FoldFunction
    space: ParameterSpace
    fold_count: int
    identity: dict[str, Any]  # JSON values that must be the same on a resume
    describe: Callable[[np.ndarray], dict[str, Any]]  # a candidate's parameters by name, as JSON values


@dataclass(frozen=True)
class SearchResult:
    history: History
    frame: pd.DataFrame  # the contents of `history.parquet`
    best_index: int
    stop_reason: str


class AllCandidatesFailedError(LeadtimeError, ValueError):
    """`parameters` and `reason` are the first candidate's."""

    parameters: np.ndarray
    reason: str


def create_search_settings(values: Mapping[str, Any]) -> Settings:
    """Validate `values`, which may hold only settings that apply without a table. Raises `InputError`."""
    known = (*SEARCH_SETTINGS, *EXECUTION_SETTINGS)
    for name in values:
        if name.replace("-", "_") not in known:
            hint = suggest_name(name, known) or f" Its settings: {format_names(known)}."
            raise InputError(f"This search has no setting {name!r}.{hint}")
    settings = Settings.from_layers({"early_stop": False}, values)
    return settings.model_copy(update={"fitness": FunctionObjective.fitness})


def solve_problem(
    problem: Problem, settings: Settings, out: Location | None, resume: bool, progress: ProgressCallback | None
) -> SearchResult:
    """Search for the minimum. With `resume`, continue the search in `out` if it holds one.

    Raises:
        InputError: If an optimizer option is invalid, or `out` is in use or holds another search.
        AllCandidatesFailedError: If no candidate has a score.
    """
    optimizer = create_optimizer(settings, problem.space.dimension_count)
    function, backend_context = _select_backend(problem.function, settings)
    request = problem.identity | settings.model_dump(mode="json", include=set(SEARCH_SETTINGS))
    with _open_directory(out, request, resume) as directory:
        monitor = RunMonitor(settings, Checkpoint(directory), progress)
        monitor.report_progress()
        with backend_context as backend, backend.open_population() as population:
            objective = FunctionObjective(backend, function, problem.fold_count)
            search = Search(
                problem.space,
                objective,
                optimizer,
                population,
                prune=not settings.exact,
                early_stop=settings.early_stop,
                state=monitor.checkpoint.search_state,
            )
            stop_reason = monitor.run_search(search)
        history = search.history
        frame = history.to_frame(problem.describe)
        frame["error"] = pd.array([objective.get_error(row) for row in history.records["parameters"]], "str")
        frame["error"] = frame["error"].where(frame["status"] == "failed")  # It may have been pruned at first.
        if directory is not None:
            directory.write_frame(Artifact.HISTORY, _stringify_mixed_columns(frame))
        if frame["score"].isna().all():
            reason = frame["error"].iloc[0]
            error = AllCandidatesFailedError(f"All {len(frame):,} candidates failed. The first: {reason}")
            error.parameters, error.reason = history.records["parameters"][0], reason
            raise error
        best_index = history.select_best_index()
        if directory is not None:
            best = history.records[best_index]
            content = {"parameters": problem.describe(best["parameters"]), "score": float(best["scores"][0])}
            directory.write_json(Artifact.SEARCH_RESULT, content | {"stop_reason": stop_reason})
    monitor.report_progress(stage="done")
    return SearchResult(history, frame, best_index, stop_reason)


def _select_backend(function: FoldFunction, settings: Settings) -> tuple[FoldFunction, AbstractContextManager[Backend]]:
    """Return `function` as the backend's workers need it, and the backend."""
    try:
        portable = PortableFunction(function)
    except Exception as error:  # An object's `__reduce__` may raise anything.
        if settings.backend == "ray" or settings.address is not None:
            raise InputError(f'Cannot pickle the function for Ray: {error}. Use `backend="local"`.') from error
        LOGGER.info("Cannot pickle the function: %s. It runs in this process, one candidate at a time.", error)
        return function, open_thread_backend(1)
    size = len(portable.payload)
    estimate = ResourceEstimate(kernel_entries=0, task_bytes=PROCESS_BYTES + 3 * size, shared_bytes=size)
    # A daemon, such as a worker of `multiprocessing.Pool`, cannot start processes.
    if current_process().daemon:
        return function, open_backend(settings, estimate)
    return portable, open_backend(settings, estimate, open_process_backend)


@contextmanager
def _open_directory(out: Location | None, request: dict[str, Any], resume: bool) -> Iterator[ArtifactDirectory | None]:
    """Lock `out`, if there is one, and record `request` in it or compare it with the recorded one."""
    if out is None:
        if resume:
            raise InputError("`resume` requires `out`.")
        yield None
        return
    directory = ArtifactDirectory(out)
    if not directory.exists(Artifact.SEARCH):
        with directory.lock_unused():
            directory.write_json(Artifact.SEARCH, request)
            yield directory
        return
    if not resume:
        raise InputError(f"{directory} already holds a search. Set `resume=True`, or `out` to a new directory.")
    recorded = directory.read_json(Artifact.SEARCH)
    if changed := [name for name, value in json.loads(json.dumps(request)).items() if recorded.get(name) != value]:
        raise InputError(f"The search in {directory} began with another {format_names(changed)}. Use a new `out`.")
    with directory.lock():
        yield directory


def _stringify_mixed_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """A Parquet column has one type, and a list of choices may have several."""
    return frame.astype({name: "str" for name, dtype in frame.dtypes.items() if pd.api.types.is_object_dtype(dtype)})
