"""A job that searches a user's code: `function` with `lower` and `upper`, or `estimator` with `data`."""

from typing import Any

from leadtime.config.settings import Settings
from leadtime.errors import InputError
from leadtime.jobs.store import JobSpec
from leadtime.progress import ProgressCallback
from leadtime.storage.directory import Location
from leadtime.user_code import import_function
from leadtime.workflows.minimize import Minimum, create_box_problem, minimize
from leadtime.workflows.search import create_search_settings

_FUNCTION_KEYS, _ESTIMATOR_KEYS = ("function", "lower", "upper"), ("estimator", "data")
_PARAMETER_NAMES = {"seed": "random_state", "workers": "n_jobs"}


def is_search_spec(spec: JobSpec) -> bool:
    return "function" in spec or "estimator" in spec


def list_references(spec: JobSpec) -> list[str]:
    """Return the MODULE:NAME of each function that `spec` names."""
    return [spec[key] for key in ("function", *_ESTIMATOR_KEYS) if key in spec]


def resolve_search_settings(spec: JobSpec) -> Settings:
    """Validate `spec` without loading its data, and return its settings. Raises `InputError`."""
    keys = _FUNCTION_KEYS if "function" in spec else _ESTIMATOR_KEYS
    if missing := [key for key in keys if key not in spec]:
        raise InputError(f"A job with `{keys[0]}` also needs `{missing[0]}`.")
    for reference in list_references(spec):
        import_function(str(reference))
    settings = create_search_settings({key: value for key, value in spec.items() if key not in keys})
    if "function" in spec:
        create_box_problem(*(spec[key] for key in keys))
        return settings
    search = _create_search(spec)
    return create_search_settings({"optimizer": search.optimizer, "optimizer_options": search.optimizer_options})


def run_search_job(spec: JobSpec, out: Location, progress: ProgressCallback) -> Minimum | str:
    """Start the search in `out`, or continue it. Return its summary."""
    options: dict[str, Any] = {"out": out, "resume": True, "progress": progress, "backend": "ray", "address": "auto"}
    if "function" in spec:
        return minimize(**spec, **options)
    data = import_function(spec["data"])()
    if not isinstance(data, tuple) or len(data) not in (2, 3):
        raise InputError(f"{spec['data']!r} must return (X, y) or (X, y, groups), got {type(data).__name__}.")
    # Only pickle could store the refitted estimator.
    search = _create_search(spec).set_params(refit=False, **options)
    search.fit(*data[:2], groups=data[2] if len(data) == 3 else None)
    return f"The best score is {search.best_score_:.6g}, with {search.best_params_}."


def _create_search(spec: JobSpec) -> Any:
    """Call the user's factory, and override its parameters with the settings of `spec`."""
    from leadtime.estimators.search_cv import SwarmSearchCV

    if not isinstance(search := import_function(spec["estimator"])(), SwarmSearchCV):
        raise InputError(f"{spec['estimator']!r} must return a SwarmSearchCV, got {type(search).__name__}.")
    overrides = {key.replace("-", "_"): value for key, value in spec.items() if key not in _ESTIMATOR_KEYS}
    return search.set_params(**{_PARAMETER_NAMES.get(name, name): value for name, value in overrides.items()})
