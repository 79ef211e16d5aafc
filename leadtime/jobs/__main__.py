"""Serves one remote procedure call on the head node. The dependencies are checked before `rpc` imports them."""

import json
import re
import sys
import time
from contextlib import suppress
from importlib import metadata
from typing import Any

from packaging.requirements import Requirement

from leadtime.errors import InputError, LeadtimeError
from leadtime.jobs import RPC_JOB_PREFIX, RPC_REPLY_PREFIX, RPC_RETENTION_SECONDS
from leadtime.jobs.ray_log import LOG_PREFIX, get_log_path


def handle_request(procedure: str, arguments: list[Any], requirements: list[str]) -> dict[str, Any]:
    """Call the function `procedure` of `rpc`, and return its result or its error as a JSON object."""
    try:
        _check_requirements(requirements)
        from leadtime.jobs import rpc

        return {"value": getattr(rpc, procedure)(*arguments)}
    except LeadtimeError as error:
        return {"error": str(error), "is_input_error": isinstance(error, InputError)}


def _check_requirements(requirements: list[str]) -> None:
    for requirement in map(Requirement, requirements):
        try:
            version = metadata.version(requirement.name)
        except metadata.PackageNotFoundError:
            version = None
        if version is None or not requirement.specifier.contains(version, prereleases=True):
            installed = f"{requirement.name} {version}" if version else f"no {requirement.name}"
            extra = re.search(r'extra == "(.+?)"', str(requirement.marker))
            remedy = f", from a clone of leadtime: pip install '.[{extra[1]}]'" if extra else "."
            raise InputError(
                f"The cluster has {installed}, and leadtime needs {requirement.name}{requirement.specifier}. "
                f"Install it on every node{remedy}"
            )


def _remove_old_replies() -> None:
    """Ray keeps the output of every job, and that of a fetch is as large as the results."""
    with suppress(OSError):
        for log in get_log_path().parent.glob(f"{LOG_PREFIX}{RPC_JOB_PREFIX}*.log"):
            if time.time() - log.stat().st_mtime > RPC_RETENTION_SECONDS:
                log.unlink()


if __name__ == "__main__":
    _remove_old_replies()
    print(f"\n{RPC_REPLY_PREFIX}{json.dumps(handle_request(**json.loads(sys.argv[1])))}")
