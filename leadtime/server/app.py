"""The routes."""

import mimetypes
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Annotated, Any
from urllib.parse import quote

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from leadtime import __version__
from leadtime.server.access import AccessMiddleware, AccessPolicy, get_cookie_name
from leadtime.server.bodies import parse_predict_request, read_json_body, save_upload
from leadtime.server.errors import RequestError, convert_validation_error
from leadtime.server.files import list_training_orders, list_uploaded_orders, predict_upload
from leadtime.server.isolation import call_isolated
from leadtime.server.limits import MAX_PROCESS_COUNT
from leadtime.server.orders import describe_model, explain_order, predict_rows
from leadtime.server.records import Record
from leadtime.server.schemas import ErrorResponse, FileQuery, PredictRequest, PredictResponse
from leadtime.storage.artifacts import Artifact
from leadtime.workflows.results import Run

_MAX_THREAD_COUNT = 4  # bounds memory; more would only wait for the interpreter lock
# The routes read their own bodies, to stop at the limit, so OpenAPI is told about them.
_JSON_BODY = {
    "requestBody": {"required": True, "content": {"application/json": {"schema": PredictRequest.model_json_schema()}}}
}
_FILE_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}
# Python's built-in types alone, since a system's own table may call JavaScript plain text.
_MEDIA_TYPES = mimetypes.MimeTypes().types_map[True]


def create_app(run: Run, policy: AccessPolicy) -> FastAPI:
    """Return the application that serves `run`."""
    app = FastAPI(
        title="leadtime",
        version=__version__,
        description="If the server has a token, send it as `Authorization: Bearer TOKEN`.",
        docs_url=None,  # Both pages load their scripts from other sites.
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        responses={"4XX": {"model": ErrorResponse}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            (RequestError, RequestValidationError, HTTPException, Exception), _handle_exception
        ),
    )
    app.add_middleware(AccessMiddleware, policy=policy)
    _add_order_routes(app, run)
    _add_file_routes(app, run)
    _add_page_routes(app, run, policy)
    return app


def _add_order_routes(app: FastAPI, run: Run) -> None:
    limiter, description = CapacityLimiter(_MAX_THREAD_COUNT), describe_model(run)

    async def answer_request(function: Callable[[Run, PredictRequest], Record], request: Request) -> Response:
        body = await read_json_body(request)
        return await to_thread.run_sync(
            lambda: _create_json_response(function(run, parse_predict_request(body))), limiter=limiter
        )

    @app.get("/health")
    async def get_health() -> Response:
        """Answers once the model is loaded."""
        return _create_json_response({"status": "ok"})

    @app.post("/predict", response_model=PredictResponse, openapi_extra=_JSON_BODY)
    async def predict_orders(request: Request) -> Response:
        """One prediction for each row, with the columns of `leadtime predict`."""
        return await answer_request(predict_rows, request)

    @app.post("/explain", openapi_extra=_JSON_BODY)
    async def explain_prediction(request: Request) -> Response:
        """One order's prediction, distribution, effects and similar orders."""
        return await answer_request(explain_order, request)

    @app.get("/model")
    async def get_model() -> Response:
        """The model's target, unit and columns, with their levels and ranges."""
        return _create_json_response(description)


def _add_file_routes(app: FastAPI, run: Run) -> None:
    limiter = CapacityLimiter(MAX_PROCESS_COUNT)

    async def call_in_process[T](function: Callable[..., T], *arguments: object) -> T:
        return await to_thread.run_sync(call_isolated, function, run, *arguments, limiter=limiter)

    @app.post("/predict-file", openapi_extra=_FILE_BODY, response_class=Response)
    async def predict_file(request: Request, query: Annotated[FileQuery, Query()]) -> Response:
        """The uploaded workbook or CSV file, with predictions beside its cells."""
        async with save_upload(request, query.name) as path:
            output_path = await call_in_process(predict_upload, query, path)
            response = _create_file_response(output_path.name, output_path.read_bytes())
        response.headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(output_path.name)}"
        return response

    @app.post("/open-orders", openapi_extra=_FILE_BODY)
    async def list_orders_of_file(request: Request, query: Annotated[FileQuery, Query()]) -> Response:
        """The uploaded table's open orders, by descending risk."""
        async with save_upload(request, query.name) as path:
            return _create_json_response(await call_in_process(list_uploaded_orders, query, path))

    @app.get("/open-orders")
    async def list_orders_of_run(query: Annotated[FileQuery, Query()]) -> Response:
        """The same for the table that the model learned from, if that is unchanged."""
        return _create_json_response(await call_in_process(list_training_orders, query))


def _add_page_routes(app: FastAPI, run: Run, policy: AccessPolicy) -> None:
    # Both are looked up by name in memory, so no URL reaches the file system.
    static_files = {path.name: path.read_bytes() for path in (files("leadtime.server") / "static").iterdir()}
    render_report = cache(lambda: run.build_page().to_files())

    @app.get("/", include_in_schema=False)
    @app.get("/static/{name}", include_in_schema=False)
    async def get_static_file(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        return _create_file_response(name, static_files.get(name))

    @app.get(f"/{Artifact.REPORT}", include_in_schema=False)
    @app.get(f"/{Artifact.REPORT_ASSETS}/{{name}}", include_in_schema=False)
    def get_report_file(request: Request) -> Response:
        name = request.scope["path"].removeprefix("/")
        return _create_file_response(name, render_report().get(name))

    @app.post("/session", include_in_schema=False)
    async def create_session(request: Request) -> Response:
        response, is_secure = Response(status_code=204), request.headers.get("origin", "").startswith("https:")
        name = get_cookie_name(request)
        response.set_cookie(name, policy.session_key, secure=is_secure, httponly=True, samesite="strict")
        return response


def _create_json_response(content: Record) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), media_type="application/json")


def _create_file_response(name: str, content: bytes | None) -> Response:
    if content is None:
        raise HTTPException(404)
    return Response(content, media_type=_MEDIA_TYPES.get(PurePosixPath(name).suffix, "application/octet-stream"))


async def _handle_exception(_: Request, error: Any) -> Response:
    match error:
        case RequestError():
            return error.to_response()
        case RequestValidationError():
            problem = error.errors()[0]
            return convert_validation_error(problem | {"loc": problem["loc"][1:]}).to_response()  # without "query"
        case HTTPException():
            response = RequestError(error.status_code, error.detail).to_response()
            response.headers.update(error.headers or {})
            return response
    return RequestError(500, "The server failed. Its terminal shows why.").to_response()
