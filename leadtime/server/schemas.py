"""The bodies and queries of requests, and the responses that OpenAPI describes."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema
from pydantic_core import core_schema

from leadtime.server.limits import MAX_JSON_ROWS

# One error for the cell, instead of one for each member of the union.
_CELL_SCHEMA = core_schema.nullable_schema(
    core_schema.union_schema(
        [
            core_schema.str_schema(strict=True),
            core_schema.bool_schema(strict=True),
            core_schema.int_schema(strict=True),
            core_schema.float_schema(strict=True, allow_inf_nan=False),
        ],
        custom_error_type="cell_type",
        custom_error_message="A cell must be a string, a finite number, a boolean or null",
    )
)
Cell = Annotated[Any, GetPydanticSchema(lambda *_: _CELL_SCHEMA)]


class Options(BaseModel):
    """The arguments of `Model.predict` and `Model.reading`, which validate their values."""

    model_config = ConfigDict(extra="forbid")

    quantiles: list[float] | None = Field(None, description="Further levels. 0.95 adds p95 and finish_p95.")
    as_of: str | None = Field(None, description="Orders that have started and not ended by this date are running.")
    due: str | None = Field(None, description="The column of due dates or allowed durations, for late_probability.")
    explain: bool = Field(False, description="Add explanation and similar_orders.")
    date_format: str | None = Field(None, description="For dates unlike the training table's, such as %d/%m/%Y.")
    decimal: str | None = Field(None, description="The decimal mark, if it differs from the training table's.")


class PredictRequest(Options):
    rows: list[dict[str, Cell]] = Field(
        min_length=1, max_length=MAX_JSON_ROWS, fail_fast=True, description="One object for each order: column to cell."
    )


class FileQuery(Options):
    name: str = Field("orders", description="The file's name, for messages and for the download's name.")
    format: Literal["xlsx", "csv"] | None = Field(None, description="Of the download. Default: xlsx for a workbook.")
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None


class Prediction(BaseModel, extra="allow"):
    """The columns of `leadtime predict`. Durations count from the order's start, in the model's unit."""

    prediction: float
    mean: float
    p80: float
    p90: float
    finish: str | None = Field(None, description="ISO 8601 on the table's own clock, as are all finish dates.")
    finish_p80: str | None = None
    finish_p90: str | None = None
    elapsed: float | None = None
    remaining: float | None = None
    late_probability: float | None = None
    note: str


class PredictResponse(BaseModel):
    rows: list[Prediction]
    as_of: str | None = Field(None, description="The date of elapsed. Present if the rows have that column.")


class ErrorResponse(BaseModel):
    detail: str
    field: str | None = Field(description="The field at fault, such as as_of or rows[2].Quantity.")
