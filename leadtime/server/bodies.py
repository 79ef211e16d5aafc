"""Reading of request bodies, within the limits."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import Request
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from leadtime.server.errors import RequestError, convert_validation_error
from leadtime.server.files import sanitize_file_name
from leadtime.server.limits import BODY_TIMEOUT_SECONDS, MAX_JSON_BYTES, MAX_UPLOAD_BYTES, MEBIBYTE
from leadtime.server.schemas import PredictRequest

# Any site can make a browser post these without asking the server.
_FORM_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data", "text/plain")


async def read_json_body(request: Request) -> bytearray:
    if _get_media_type(request) != "application/json":
        raise RequestError(415, "Content-Type must be application/json.", "Content-Type")
    body = bytearray()
    await _copy_body(request, body.extend, MAX_JSON_BYTES)
    return body


def parse_predict_request(body: bytearray) -> PredictRequest:
    try:
        return PredictRequest.model_validate_json(body, strict=True)
    except ValidationError as error:
        raise convert_validation_error(error.errors(include_input=False)[0]) from None


@asynccontextmanager
async def save_upload(request: Request, name: str) -> AsyncIterator[Path]:
    """Yield the body as a file in a private directory, which is removed afterward."""
    if _get_media_type(request) in _FORM_TYPES:
        message = "Send the file itself as the body, with Content-Type: application/octet-stream."
        raise RequestError(415, message, "Content-Type")
    with TemporaryDirectory(prefix="leadtime-") as directory:
        path = Path(directory, sanitize_file_name(name))
        with path.open("wb") as file:
            await _copy_body(request, file.write, MAX_UPLOAD_BYTES)
        yield path


async def _copy_body(request: Request, write: Callable[[bytes], object], max_bytes: int) -> None:
    def check_size(byte_count: int) -> None:
        if byte_count > max_bytes:
            raise RequestError(413, f"The body exceeds the limit of {max_bytes // MEBIBYTE} MiB. Split it.", "body")

    check_size(int(request.headers.get("content-length", 0)))
    byte_count = 0
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
            # A chunked body declares no length.
            async for chunk in request.stream():
                check_size(byte_count := byte_count + len(chunk))
                write(chunk)
    except TimeoutError, ClientDisconnect:
        raise RequestError(408, f"The body did not arrive within {BODY_TIMEOUT_SECONDS} seconds.", "body") from None


def _get_media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()
