"""The error response, `{"detail": message, "field": name or null}`, and the conversion of exceptions to it."""

import ast
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fastapi.responses import JSONResponse

from leadtime.errors import InputError
from leadtime.messages import respell_settings
from leadtime.server.schemas import ErrorResponse, FileQuery, PredictRequest

_FIELD_NAMES = {*PredictRequest.model_fields, *FileQuery.model_fields}
_MAX_MESSAGE_LENGTH = 2_000  # a message may quote the request


@dataclass
class RequestError(Exception):
    status_code: int
    detail: str
    field: str | None = None

    def to_response(self) -> JSONResponse:
        field = self.field and self.field[:_MAX_MESSAGE_LENGTH]
        content = ErrorResponse(detail=self.detail[:_MAX_MESSAGE_LENGTH], field=field).model_dump()
        headers = {"WWW-Authenticate": "Bearer"} if self.status_code == 401 else None
        return JSONResponse(content, self.status_code, headers)


@contextmanager
def translate_input_errors(default_field: str) -> Iterator[None]:
    """Raise an `InputError` as a `RequestError` for the first field that it names, or else for `default_field`."""
    try:
        yield
    except InputError as error:
        field = next((name for name in error.settings if name in _FIELD_NAMES), default_field)
        raise RequestError(422, respell_as_fields(str(error)), field) from None


def convert_validation_error(problem: Mapping[str, Any]) -> RequestError:
    """Convert one entry of a pydantic error."""
    if not problem["loc"]:
        return RequestError(400, f'The body must be a JSON object with "rows". {problem["msg"]}.')
    name, *keys = problem["loc"]
    field = f"{name}" + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
    is_over_limit = name == "rows" and problem["type"] == "too_long"
    return RequestError(413 if is_over_limit else 422, f'"{field}" is invalid. {problem["msg"]}.', field)


def respell_as_fields(text: str) -> str:
    """Return `text` with `as_of` as "as_of", `explain=True` as "explain": true, and so on."""
    return respell_settings(text, _format_field)


def _format_field(name: str, literal: str | None) -> str | None:
    if name not in _FIELD_NAMES:
        return None
    if literal is None:
        return f'"{name}"'
    try:
        return f'"{name}": {json.dumps(ast.literal_eval(literal))}'
    except ValueError, SyntaxError, TypeError:
        return f'"{name}": {literal}'  # a placeholder, such as COLUMN
