"""Validation of the estimators' parameters."""

from numbers import Integral
from typing import Any

from pydantic import BaseModel, ValidationError
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from leadtime.errors import InputError


def validate_parameters[Parameters: BaseModel](estimator: BaseEstimator, schema: type[Parameters]) -> Parameters:
    """Return the parameters of `estimator` that `schema` declares, converted to its types.

    Raises:
        InputError: If one is invalid. The message names it, its constraint and its value.
    """
    parameters = estimator.get_params(deep=False)
    try:
        return schema.model_validate(parameters)
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        # A union type gives one error for each of its members. The text after a comma repeats the value's fault.
        messages = [item["msg"] for item in error.errors() if item["loc"][0] == name]
        constraint = " or ".join(message.removeprefix("Input should be ").split(", ")[0] for message in messages)
        raise InputError(f"The parameter {name!r} must be {constraint}, got {parameters[name]!r}.") from None


def to_seed(random_state: Any) -> int:
    """Convert scikit-learn's `random_state` to a seed. An integer is unchanged, so it equals the `seed` setting."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
