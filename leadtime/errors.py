"""The exceptions that leadtime raises deliberately."""

from importlib import import_module
from types import ModuleType

from leadtime.messages import find_settings


class LeadtimeError(Exception):
    """A failure with a message for the user. The command exits with status 1."""

    @property
    def settings(self) -> list[str]:
        """The names of the settings that the message refers to."""
        return find_settings(str(self))


class InputError(LeadtimeError, ValueError):
    """An invalid table, setting or directory. The command exits with status 2."""


def describe_error(error: Exception) -> str:
    """Return the message of `error`, with its type unless it was raised deliberately."""
    return str(error) if isinstance(error, LeadtimeError) else f"{type(error).__name__}: {error}"


class WorkerCrashError(LeadtimeError):
    """The process that ran a task ended before the task did."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import the optional library `module`.

    Raises:
        InputError: If it is not installed. The message names the `extra` that provides it.
    """
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"The {module} package is not installed. Install it from a clone of leadtime: pip install '.[{extra}]'"
        ) from error
