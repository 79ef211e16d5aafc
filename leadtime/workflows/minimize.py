"""Minimizes any function on a box."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from leadtime.errors import InputError
from leadtime.progress import ProgressCallback
from leadtime.search.space import Space
from leadtime.storage.directory import Location
from leadtime.user_code import import_function
from leadtime.workflows.search import Problem, create_search_settings, solve_problem


@dataclass(frozen=True)
class Minimum:
    """The result of `minimize`."""

    x: np.ndarray  # the best point
    fun: float  # the function's value there
    stop_reason: str  # "iterations", "early_stop" or "time_limit"
    history: pd.DataFrame = field(repr=False)  # one row for each candidate


def minimize(
    function: Callable[[np.ndarray], float] | str,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    out: Location | None = None,
    resume: bool = False,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> Minimum:
    """Minimize `function` between `lower` and `upper`, in worker processes or on Ray.

    A candidate that raises, returns NaN or an infinity, or ends its process is recorded as failed.

    Args:
        function: Maps an array (dimensions,) to a number. It may be named as MODULE:NAME.
        lower: The lower bound of each dimension.
        upper: The upper bound of each dimension. Equal bounds fix a dimension.
        out: A new directory, in which the search is saved as it proceeds.
        resume: Whether to continue the search in `out`, if it holds one.
        progress: Called after each generation.
        **settings: `optimizer`, `optimizer_options`, `population`, `iterations`, `seed`, `time_limit`, `backend`,
            `workers` and `address`, as for `tune`. `early_stop` ends the search after five generations without a gain.

    Raises:
        InputError: If an argument is invalid, or `out` is in use.
        LeadtimeError: If every candidate fails.
    """
    resolved, problem = create_search_settings(settings), create_box_problem(function, lower, upper)
    result = solve_problem(problem, resolved, out, resume, progress)
    best = result.history.records[result.best_index]
    return Minimum(best["parameters"].copy(), float(best["scores"][0]), result.stop_reason, result.frame)


def create_box_problem(function: Callable[[np.ndarray], float] | str, lower: ArrayLike, upper: ArrayLike) -> Problem:
    """Validate the arguments of `minimize`. Raises `InputError`."""
    evaluate = import_function(function) if isinstance(function, str) else function
    if not callable(evaluate):
        raise InputError(f"`function` must be callable or MODULE:NAME, got {function!r}.")
    try:
        low, high = np.broadcast_arrays(np.array(lower, float, ndmin=1), np.array(upper, float, ndmin=1))
        is_valid = low.ndim == 1 and len(low) and np.isfinite([low, high]).all() and (low <= high).all()
    except TypeError, ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(
            f"`lower` and `upper` must be finite, of one length, with lower <= upper; got {lower!r}, {upper!r}."
        )
    names = tuple(f"x{index}" for index in range(len(low)))
    space = Space(names=names, low=low.tolist(), high=high.tolist(), logarithmic=False)
    name = getattr(evaluate, "__name__", type(evaluate).__name__)
    identity = {"function": name, "lower": space.low, "upper": space.high}
    return Problem(lambda parameters, _fold: evaluate(parameters), space, 1, identity, space.to_dict)
