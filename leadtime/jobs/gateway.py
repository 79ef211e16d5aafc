"""Ray's Jobs API, with timeouts, readable errors and remote procedure calls."""

import json
import secrets
import shlex
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import requests
from packaging.requirements import Requirement
from ray.exceptions import AuthenticationError

from leadtime.backends.ray import internals, session
from leadtime.backends.ray.archive import build_code_archive
from leadtime.errors import InputError, LeadtimeError
from leadtime.jobs import RPC_JOB_PREFIX, RPC_REPLY_PREFIX, RPC_RETENTION_SECONDS
from leadtime.resources import MIB

_POLL_SECONDS = 0.25
_MAX_UPLOAD_BYTES = 100 * MIB  # the limit of Ray's server
_MAX_NODES = 10_000  # likewise
_CONNECT_TIMEOUT_SECONDS = 5
_TRANSFER_TIMEOUT_SECONDS = 600


class Gateway:
    """A connection to the Jobs API at `address`. Its `client` is Ray's `JobSubmissionClient`.

    Raises:
        InputError: If the API is unreachable, rejects the token or runs another version of Ray.
    """

    def __init__(self, address: str) -> None:
        session.check_address(address)
        session.check_token_file()
        self._address = address = address if "://" in address else f"http://{address}"
        wrong_service_error = InputError(f"{address} is not Ray's Jobs API, which is usually at http://HEAD:8265.")
        if not address.startswith(("http://", "https://")):
            raise wrong_service_error
        self._timeout = _CONNECT_TIMEOUT_SECONDS
        try:
            # These variables would take precedence over `address`.
            with session.unset_variables("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
                self.client, ray_version = internals.create_job_client(address, self._send_request, _raise_http_error)
        except AuthenticationError:
            raise session.make_token_error(address) from None
        except InputError:
            raise
        except RuntimeError, ValueError, KeyError, TypeError, requests.RequestException:
            raise wrong_service_error from None
        session.check_ray_version(address, ray_version)
        self._timeout = _TRANSFER_TIMEOUT_SECONDS

    def start_module(
        self, submission_id: str, arguments: list[str], extra_files: Mapping[str, bytes] | None = None, **labels: str
    ) -> None:
        """Start `python -m ARGUMENTS` on the head node, in a directory that holds the package and `extra_files`."""
        with build_code_archive(extra_files) as archive_path:
            if (size := Path(archive_path).stat().st_size) >= _MAX_UPLOAD_BYTES:
                raise InputError(
                    f"The compressed tables take {size // MIB:,} MiB, and the upload limit is "
                    f"{_MAX_UPLOAD_BYTES // MIB}. Put them at s3://BUCKET/PATH, or on a volume that the head node "
                    "mounts and give `upload=False`."
                )
            self.client.submit_job(
                # `exec` replaces the shell, so that the stop signal reaches Python.
                entrypoint=f"exec python -m {shlex.join(arguments)}",
                submission_id=submission_id,
                runtime_env={"working_dir": archive_path},
                metadata=labels,
            )

    def call_procedure(
        self,
        procedure: str,
        *arguments: object,
        extra_files: Mapping[str, bytes] | None = None,
        optional_packages: Collection[str] = (),
    ) -> Any:
        """Run the function `procedure` of `rpc` on the head node. Return its result, or raise its `LeadtimeError`.

        The head node must have leadtime's dependencies and `optional_packages`.
        """
        submission_id = RPC_JOB_PREFIX + secrets.token_hex(8)
        requirements = list_requirements(optional_packages)
        request = json.dumps({"procedure": procedure, "arguments": arguments, "requirements": requirements})
        self.start_module(submission_id, ["leadtime.jobs", request], extra_files)
        while not (info := self.client.get_job_info(submission_id)).status.is_terminal():
            time.sleep(_POLL_SECONDS)
        output = self.client.get_job_logs(submission_id)
        self._delete_old_calls(info.start_time or 0)
        _, prefix, remainder = output.rpartition(f"\n{RPC_REPLY_PREFIX}")
        if not prefix:
            raise LeadtimeError(
                f"The cluster could not run leadtime: {_get_last_line(info.message or output).rstrip('.')}. "
                "Check that every node has Python 3.14 or later and leadtime's dependencies."
            )
        reply = json.loads(remainder.partition("\n")[0])
        if "error" in reply:
            raise (InputError if reply["is_input_error"] else LeadtimeError)(reply["error"])
        return reply["value"]

    def list_nodes(self) -> list[dict[str, Any]]:
        """Return the live nodes, as Ray's state API describes them."""
        filters = {"filter_keys": "state", "filter_predicates": "=", "filter_values": "ALIVE"}
        response = internals.send_get_request(self.client, "/api/v0/nodes", limit=_MAX_NODES, **filters)
        if not response.ok:
            _raise_http_error(response)
        return list(response.json()["data"]["result"]["result"])

    def read_log_file(self, node_id: str, name: str) -> bytes | None:
        """Return a file of a node's log directory, or None if it is unavailable."""
        response = internals.send_get_request(
            self.client, "/api/v0/logs/file", node_id=node_id, filename=name, lines=-1
        )
        return response.content if response.ok else None

    def _delete_old_calls(self, now_milliseconds: int) -> None:
        """Ray lists a job as FAILED if it is deleted before the job's monitor has seen it end."""
        end_time = now_milliseconds - 1000 * RPC_RETENTION_SECONDS
        for job in self.client.list_jobs():
            if (name := job.submission_id or "").startswith(RPC_JOB_PREFIX) and 0 < (job.end_time or 0) < end_time:
                with suppress(LeadtimeError):  # Another client may have deleted it.
                    self.client.delete_job(name)

    def _send_request(self, request: Callable[..., requests.Response]) -> requests.Response:
        try:
            return request(timeout=self._timeout)
        except AuthenticationError:
            raise session.make_token_error(self._address) from None
        except requests.exceptions.SSLError:
            raise InputError(f"Cannot establish a trusted TLS connection to {self._address}.") from None
        except requests.RequestException as error:
            raise session.make_connection_error(self._address, self._timeout, error) from None


def list_requirements(optional_packages: Collection[str]) -> list[str]:
    """Return leadtime's dependencies, followed by the entries of its extras for `optional_packages`."""
    entries = [(line, Requirement(line)) for line in metadata.requires("leadtime") or ()]
    # The build tool copies every extra into "dev".
    optional = [line for line, entry in entries if entry.name in optional_packages and '"dev"' not in str(entry.marker)]
    return [line for line, entry in entries if entry.marker is None] + optional


def _raise_http_error(response: requests.Response) -> None:
    raise LeadtimeError(f"The cluster rejected a request ({response.status_code}): {_get_last_line(response.text)}")


def _get_last_line(text: str) -> str:
    """Ray's messages are tracebacks, whose last line is the cause."""
    return text.strip().rpartition("\n")[2]
