"""A backtest from end to end: table, origins, replays, records and report."""

from contextlib import ExitStack
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from leadtime import resources
from leadtime.backends.selection import ResourceEstimate, open_backend
from leadtime.config.files import Config, load_run_config
from leadtime.config.settings import Settings
from leadtime.dataset.zeros import estimate_offset
from leadtime.errors import InputError, LeadtimeError
from leadtime.evaluation.backtest import CATEGORY_PREFIX, BacktestRecord, find_scored_orders, format_origin
from leadtime.model.outputs import DURATION_COLUMNS
from leadtime.progress import Progress, ProgressCallback
from leadtime.storage.directory import Location
from leadtime.tables.readers import Source, read_table
from leadtime.tuning.estimate import estimate_resources
from leadtime.workflows.backtest_history import OrderHistory
from leadtime.workflows.backtest_replay import OriginScheduler, Replay
from leadtime.workflows.backtest_result import Backtest
from leadtime.workflows.request import describe_source
from leadtime.workflows.run import check_output_directory
from leadtime.workflows.scheduler import compute_concurrency

DEFAULT_ORIGINS, MAX_ORIGINS = 5, 100
_MAX_CATEGORIES = 3


def backtest(
    table: Source | None = None,
    *,
    origins: int = DEFAULT_ORIGINS,
    out: Location | None = None,
    config: Config | None = None,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> Backtest:
    """Tune at several past dates on what an export then held, and predict the orders that started next.

    Args:
        table: A data frame, or the path of a file. Default: the `path` in `config`.
        origins: The number of dates. They divide the later half of the orders equally; equal dates are merged.
        out: A new directory for the results.
        config: A TOML file of settings, or its contents.
        progress: Called at each stage and after each generation of every origin.
        **settings: Those of `tune`. They override `config`.

    Raises:
        InputError: If an argument is invalid, or the table has no dates or too little history.
        LeadtimeError: If every origin fails. Otherwise failures are listed in the result.
    """
    if not isinstance(origins, Integral) or not 1 <= origins <= MAX_ORIGINS:
        raise InputError(f"`origins` must be an integer from 1 to {MAX_ORIGINS}, got {origins!r}.")
    source, config = load_run_config(config, table)
    resolved = Settings.from_layers(config, settings)
    directory = check_output_directory(out)
    history = OrderHistory.from_table(read_table(source, **resolved.file_options), resolved)
    times = history.select_origins(origins)
    backend_context = open_backend(resolved, _estimate_backtest(history, len(times)))

    def report_progress(event: Progress) -> None:
        if progress is not None:
            progress(replace(event, runs=len(times)))

    with ExitStack() as stack:
        if directory is not None:
            stack.enter_context(directory.lock_unused())
            directory.restrict_access(describe_source(source, history.table).path, resolved.known_from)
        with backend_context as backend:
            replays = OriginScheduler(history, backend, report_progress).replay_origins(times)
        result = _collect_replays(history, replays)
        if directory is not None:
            result.write_files(directory)
    return result


def _estimate_backtest(history: OrderHistory, origin_count: int) -> ResourceEstimate:
    """The whole table is an upper bound of each export."""
    settings = history.settings
    estimate = estimate_resources(history.dataset, history.split, settings)
    worker_count = settings.workers or resources.get_cpu_limit()
    concurrency = compute_concurrency(worker_count, settings, resources.get_memory_limit())
    return estimate._replace(
        kernel_entries=origin_count * estimate.kernel_entries,
        shared_bytes=min(origin_count, concurrency) * estimate.shared_bytes,
    )


def _collect_replays(history: OrderHistory, replays: list[Replay]) -> Backtest:
    frames = [replay.predictions for replay in replays if replay.predictions is not None]
    if not frames:
        last = replays[-1]
        error_type = InputError if isinstance(last.error, InputError) else LeadtimeError
        message = f"Every origin failed. At the last, {format_origin(last.summary.origin)}: {last.summary.error}"
        raise error_type(message) from last.error
    provenance, schema, settings = history.provenance, history.dataset.schema, history.settings
    orders = pd.concat(frames).join(history.orders).sort_index()
    offset = estimate_offset(history.orders["actual"].dropna().to_numpy())
    has_open_orders = bool(history.orders["actual"].isna().any())
    orders = orders.assign(
        row=history.table.line_numbers[orders.index],
        order=None if provenance.order_numbers is None else provenance.order_numbers,
        scored=find_scored_orders(orders, offset, has_open_orders),
    )
    is_plan_overwritten = provenance.plan_overwritten or schema.planned in provenance.leaks
    plans = ["planned"] if orders["planned"].notna().any() and not is_plan_overwritten else []
    baselines = list(dict.fromkeys(settings.compare_with)) if settings.baselines else []
    record = BacktestRecord(
        table_name=history.table.name,
        target=schema.target_name,
        unit=schema.unit,
        offset=offset,
        as_of=pd.Timestamp(history.as_of).to_pydatetime(),
        origins=[replay.summary for replay in replays],
        references=[*plans, *baselines],
        leaks=provenance.leaks,
        features_confirmed=provenance.features_confirmed,
        has_open_orders=has_open_orders,
        settings=settings,
    )
    columns = ["row", "origin", "actual", *DURATION_COLUMNS, "order", "start", "follow_up", "scored", "planned"]
    predictions = orders[columns + baselines].join(_read_main_categories(history, replays, orders.index.to_numpy()))
    return Backtest(record, predictions.astype({"order": "str"}).reset_index(drop=True))


def _read_main_categories(history: OrderHistory, replays: list[Replay], rows: np.ndarray) -> pd.DataFrame:
    """Return the categorical columns that the models relied on most, each level spelled as in its first cell."""
    names = list(history.dataset.features.select_dtypes("category"))
    names.sort(key=lambda name: -sum(replay.importance.get(name, 0) for replay in replays))
    table = history.build_new_orders(rows)
    columns = {}
    for name in names[:_MAX_CATEGORIES]:
        codes = table.get_column(name).to_categorical().codes
        spellings = table.cells[name].astype("str").str.strip().groupby(codes).transform("first")
        columns[CATEGORY_PREFIX + name] = spellings.mask(codes < 0).set_axis(rows)
    return pd.DataFrame(columns, rows)
