"""The stateless task that calls a user's function for candidates and folds. Its imports are light."""

import math
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np

# Returns the loss of one candidate's parameters on the fold with the given index.
type FoldFunction = Callable[[np.ndarray, int], float]

NOT_FINITE_MESSAGE = "The score is not a finite number."
_MAX_MESSAGE_LENGTH = 500


class FoldLosses(NamedTuple):
    losses: np.ndarray  # (candidates, folds); NaN if failed or not evaluated
    errors: np.ndarray  # (candidates, folds) of str; empty unless failed
    seconds: float = 0.0

    @classmethod
    def allocate(cls, shape: tuple[int, ...]) -> Self:
        return cls(np.full(shape, np.nan), np.full(shape, "", object))


def evaluate_folds(function: FoldFunction, parameters: np.ndarray, limits: np.ndarray, folds: range) -> FoldLosses:
    """Evaluate each candidate on `folds`, until it fails or is pruned. It prunes only if `folds` starts with 0."""
    result, start_time = FoldLosses.allocate(limits.shape), perf_counter()
    for candidate, (losses, errors) in enumerate(zip(result.losses, result.errors, strict=True)):
        for fold in folds:
            losses[fold], errors[fold] = _call_function(function, parameters[candidate].copy(), fold)
            if errors[fold] or exceeds_limit(losses, limits[candidate])[fold]:
                break
    return result._replace(seconds=perf_counter() - start_time)


def exceeds_limit(losses: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return a mask (..., folds) of where the mean loss up to a fold exceeds that fold's limit."""
    return compute_running_means(losses) > limits


def compute_running_means(losses: np.ndarray) -> np.ndarray:
    return losses.cumsum(axis=-1) / np.arange(1, losses.shape[-1] + 1)


def _call_function(function: FoldFunction, parameters: np.ndarray, fold: int) -> tuple[float, str]:
    try:
        loss = float(np.asarray(function(parameters, fold)).item())
    except (Exception, SystemExit) as error:
        return np.nan, f"{type(error).__name__}: {error}"[:_MAX_MESSAGE_LENGTH]
    return (loss, "") if math.isfinite(loss) else (np.nan, NOT_FINITE_MESSAGE)
