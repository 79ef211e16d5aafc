"""A user's fitness, named as MODULE:NAME: a function of one fold's actual and predicted values. Lower is better."""

from collections.abc import Callable, Iterable
from functools import cache
from inspect import signature

import numpy as np

from leadtime.errors import InputError
from leadtime.progress import LOGGER
from leadtime.user_code import import_function, is_reference

type FitnessFunction = Callable[[np.ndarray, np.ndarray], float]


def load_fitness_functions(names: Iterable[str]) -> dict[str, FitnessFunction]:
    """Import those of `names` that are a user's. Raises `InputError` unless each accepts two arguments."""
    functions = {name: import_function(name) for name in filter(is_reference, names)}
    for name, function in functions.items():
        try:
            signature(function).bind("actual", "predicted")
        except TypeError as error:
            raise InputError(f"The fitness {name!r} must accept (actual, predicted): {error}.") from None
        except ValueError:  # A compiled function may have no signature.
            continue
    return functions


def call_fitness(name: str, function: FitnessFunction, actual: np.ndarray, predicted: np.ndarray) -> float:
    """Return the score, or NaN if the fold was not fitted or `function` raises."""
    if np.isnan(predicted).any():
        return np.nan
    try:
        return float(function(actual.copy(), predicted.copy()))
    except Exception as error:
        _log_once(f"The fitness {name!r} raised {type(error).__name__}: {error}. Such candidates cannot win.")
        return np.nan


@cache
def _log_once(message: str) -> None:
    LOGGER.info("%s", message)
