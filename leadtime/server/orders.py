"""Predictions for orders that arrive as JSON, and the description of the form that asks for one."""

from dataclasses import replace

from leadtime.features.terms import MISSING_LEVEL
from leadtime.model.model import Model
from leadtime.model.options import PredictionOptions
from leadtime.model.outputs import DEFAULT_QUANTILES, map_finish_columns
from leadtime.server.errors import RequestError, translate_input_errors
from leadtime.server.limits import MAX_UPLOAD_BYTES
from leadtime.server.records import Record, format_records, read_records
from leadtime.server.schemas import Options, PredictRequest
from leadtime.tables.table import Table
from leadtime.workflows.explain import explain_table
from leadtime.workflows.results import Run

_CURVE_QUANTILES = PredictionOptions.from_arguments(
    [0.01, 0.025, *(step / 20 for step in range(1, 20)), 0.975]
).quantiles
_MAX_OFFERED_LEVELS = 2_000


def resolve_options(model: Model, request: Options, table: Table) -> tuple[Model, PredictionOptions]:
    """Return the model and the options with which `request` asks for `table` to be predicted."""
    if request.due is not None:
        with translate_input_errors("due"):
            table.resolve_header(request.due)
    # A copy loses the model's caches.
    if request.date_format or request.decimal:
        model = model.reading(request.date_format, request.decimal)
    return model, PredictionOptions.from_arguments(request.quantiles, request.as_of, request.due, request.explain)


def predict_rows(run: Run, request: PredictRequest) -> Record:
    with translate_input_errors("rows"):
        table = read_records(request.rows)
        model, options = resolve_options(run.model, request, table)
        predictions = model.predict_table(table, options, run.past_orders)
    return {"rows": format_records(predictions), **predictions.attrs}


def explain_order(run: Run, request: PredictRequest) -> Record:
    if len(request.rows) > 1:
        raise RequestError(422, '"rows" must have one order. For more, post to /predict with "explain": true.', "rows")
    with translate_input_errors("rows"):
        table = read_records(request.rows)
        model, options = resolve_options(run.model, request, table)
        explanation = explain_table(model, run.past_orders, table, options)
    return {
        "prediction": format_records(explanation.predictions.drop(columns="row"))[0],
        "distribution": _compute_curve(model, table, options),
        "typical": explanation.typical,
        "effects": format_records(explanation.effects.drop(columns="row")),
        "similar_orders": format_records(explanation.similar_orders.drop(columns="row")),
        **explanation.predictions.attrs,
    }


def describe_model(run: Run) -> Record:
    model, schema = run.model, run.model.schema
    has_dates = schema.start is not None and schema.calendar is not None
    names = dict.fromkeys([schema.start, *model.features, schema.planned] if has_dates else model.features)
    typical = format_records(model.explainer.typical_order)[0]
    return {
        "target": schema.target_name,
        "unit": schema.unit,
        "table": run.record.table.name,
        "start": schema.start if has_dates else None,
        "planned": schema.planned if schema.planned in names else None,
        "counts_days": schema.calendar is None or schema.calendar.counts_days,
        "has_distribution": model.has_distribution,
        "max_upload_bytes": MAX_UPLOAD_BYTES,
        "columns": [_describe_column(model, name, typical.get(name)) for name in names if name is not None],
    }


def _describe_column(model: Model, name: str, typical: object) -> Record:
    levels = [level for level in model.domain.levels.get(name, []) if level != MISSING_LEVEL]
    column_format = model.schema.formats[name]
    return {
        "name": name,
        "kind": column_format.kind,
        "unit": column_format.unit or column_format.time_unit,
        "levels": sorted(levels[:_MAX_OFFERED_LEVELS]),
        "range": model.domain.ranges.get(name),
        "typical": typical,
    }


def _compute_curve(model: Model, table: Table, options: PredictionOptions) -> list[Record]:
    """Return the `level`, `duration` and `finish` of the quantiles of the only order in `table`, ascending."""
    quantiles = _CURVE_QUANTILES if model.has_distribution else {}
    (order,) = format_records(model.predict_table(table, replace(options, quantiles=quantiles, explain=False)))
    levels = quantiles or {"prediction": 0.5, **DEFAULT_QUANTILES}
    finish_columns = {
        duration: finish for finish, duration in map_finish_columns(quantiles or DEFAULT_QUANTILES).items()
    }
    return [
        {"level": level, "duration": order[name], "finish": order.get(finish_columns[name])}
        for name, level in levels.items()
    ]
