"""Objects at s3://BUCKET/KEY. Every failure is an `OSError`.

Each read and write is a single request, so it is atomic: a reader gets one version of an object, and an interrupted
write stores nothing. boto3 is imported late, because `leadtime --help` imports this module.
"""

import base64
import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

PREFIX = "s3://"
_MAX_ATTEMPTS = 3
_MAX_CONNECTIONS = 128  # one for each concurrent run of a sweep
_ERRNO_BY_CODE = {
    "404": errno.ENOENT,
    "NoSuchKey": errno.ENOENT,
    "PreconditionFailed": errno.EEXIST,
    "ConditionalRequestConflict": errno.EEXIST,
}


class StoredObject(NamedTuple):
    content: bytes
    etag: str


def read_object(url: str) -> StoredObject:
    """Raises `FileNotFoundError` if there is no such object."""
    from botocore.exceptions import IncompleteReadError, ResponseStreamingError

    def send_request() -> StoredObject:
        response = _get_client().get_object(**_parse_url(url))
        return StoredObject(response["Body"].read(), response["ETag"])

    with _translate_errors(url):
        # boto3 does not retry a broken download, which some servers cause when the object is replaced.
        for _ in range(_MAX_ATTEMPTS - 1):
            with suppress(IncompleteReadError, ResponseStreamingError):
                return send_request()
        return send_request()


def write_object(url: str, content: bytes) -> None:
    with _translate_errors(url):
        _put_object(url, content)


def replace_object(url: str, content: bytes, expected_etag: str | None) -> str | None:
    """Write only if the object has `expected_etag`, or is missing if that is None. Return the new ETag, else None."""
    condition = {"IfNoneMatch": "*"} if expected_etag is None else {"IfMatch": expected_etag}
    with suppress(FileExistsError, FileNotFoundError), _translate_errors(url):
        return _put_object(url, content, **condition)
    return None


def has_object(url: str) -> bool:
    with suppress(FileNotFoundError), _translate_errors(url):
        _get_client().head_object(**_parse_url(url))
        return True
    return False


def list_names(url: str, recursive: bool) -> list[str]:
    """Return the keys below `url`, relative to it. Unless `recursive`, a subdirectory is listed as its name."""
    bucket, prefix = _parse_url(f"{url}/").values()
    options = {} if recursive else {"Delimiter": "/"}
    keys = []
    with _translate_errors(url):
        for page in _get_client().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix, **options):
            # Some tools mark a directory with an empty object whose key ends in a slash.
            keys += [entry["Key"] for entry in page.get("Contents", ()) if not entry["Key"].endswith("/")]
            keys += [entry["Prefix"].removesuffix("/") for entry in page.get("CommonPrefixes", ())]
    return [key.removeprefix(prefix) for key in keys]


def remove_object(url: str) -> None:
    with _translate_errors(url):
        _get_client().delete_object(**_parse_url(url))


def _put_object(url: str, content: bytes, **condition: str) -> str:
    # Without the checksum, SeaweedFS stores an empty object if the client is interrupted before it sends the body.
    checksum = base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()
    return str(_get_client().put_object(**_parse_url(url), Body=content, ContentMD5=checksum, **condition)["ETag"])


def _parse_url(url: str) -> dict[str, str]:
    bucket, _, key = url.removeprefix(PREFIX).partition("/")
    return {"Bucket": bucket, "Key": key}


@contextmanager
def _translate_errors(url: str) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        code, message = (error.response.get("Error", {}).get(key, "") for key in ("Code", "Message"))
        if code in _ERRNO_BY_CODE:
            raise OSError(_ERRNO_BY_CODE[code], os.strerror(_ERRNO_BY_CODE[code])) from None
        if code == "NoSuchBucket":
            raise OSError(f"the bucket {_parse_url(url)['Bucket']!r} does not exist") from None
        raise OSError(f"{message.rstrip('.')} ({code})") from None
    except (BotoCoreError, ValueError) as error:  # ValueError: a malformed endpoint URL
        raise OSError(" ".join(str(error).split())) from None


@cache
def _get_client() -> Any:
    """Credentials, region and endpoint come from the standard AWS variables and files."""
    import boto3
    from botocore.config import Config

    config = Config(
        connect_timeout=5,
        read_timeout=30,
        retries={"mode": "standard", "total_max_attempts": _MAX_ATTEMPTS},
        max_pool_connections=_MAX_CONNECTIONS,
        # Many servers other than AWS reject the optional checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return boto3.Session().client("s3", config=config)
