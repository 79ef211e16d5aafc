"""A table's history: the origins of a backtest, what an export held at each, and the orders that started next."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from leadtime.config.settings import Settings
from leadtime.dataset.builder import build_dataset
from leadtime.dataset.censoring import compute_ages, infer_as_of, is_after
from leadtime.dataset.dataset import Dataset, Provenance
from leadtime.dataset.outcomes import compute_outcomes, compute_planned_durations
from leadtime.dataset.splits import Split
from leadtime.errors import InputError
from leadtime.tables.dates import is_date_only
from leadtime.tables.table import Table

MIN_FINISHED_ORDERS = 30
_FIRST_ORIGIN_FRACTION = 0.5
_DAY, _MINUTE, _SECOND = pd.Timedelta(days=1), pd.Timedelta(minutes=1), pd.Timedelta(seconds=1)


@dataclass(frozen=True, eq=False)
class OrderHistory:
    """A table with dates, read as a whole.

    Attributes:
        dataset, split: What `tune` would build from the whole table. No origin learns from them.
        orders: One row for each valid order, indexed by its first row in `table`: `start`, `actual` (NaN if it is
            open at `as_of`), `follow_up` (the longest duration that the table could show) and `planned`.
        row_starts: (rows,) when each row entered the table; NaT if no export is to hold it.
        row_ends: (rows,) when each row's end or target became known; NaT if it is unreadable or open.
        is_open: (rows,) whether the row's end or target is blank or a placeholder.
        as_of: When the whole table was exported.
    """

    table: Table
    settings: Settings
    dataset: Dataset
    split: Split
    orders: pd.DataFrame
    row_starts: np.ndarray
    row_ends: np.ndarray
    is_open: np.ndarray
    as_of: np.datetime64

    @classmethod
    def from_table(cls, table: Table, settings: Settings) -> Self:
        """Raises `InputError` where `tune` would, and unless each order's start and end can be dated."""
        dataset, split = build_dataset(table, settings)
        schema = dataset.schema
        if dataset.start is None:
            raise InputError(
                f"A backtest needs the dates on which the orders in {table.name} started. "
                "Give `start` and `end`, or `target` with a date column as `time`, and `unit`."
            )
        if schema.calendar is None:
            raise InputError(
                f"A backtest needs to know when the orders in {table.name} ended. "
                f"Give the `unit` of {schema.target!r}, or `start` and `end`."
            )
        outcomes = compute_outcomes(table, schema, settings.as_of)
        starts, parsed_ends = schema.parse_row_starts(table), schema.parse_ends(table)
        assert starts is not None and parsed_ends is not None
        assert outcomes.start is not None and outcomes.end is not None and outcomes.as_of is not None
        # In an event log, a target is known only when its whole case has ended.
        row_ends = parsed_ends[0].to_numpy() if schema.end else outcomes.end[outcomes.cases.case_of_row]
        if schema.case is None:
            starts = starts.mask(table.find_further_lines(schema.end or schema.target_name))
        as_of = outcomes.as_of
        if settings.as_of is None:  # With a target column, the inferred date is only the latest start.
            as_of = max(as_of, infer_as_of(starts, pd.Series(row_ends)))
        planned = compute_planned_durations(table, schema, outcomes)
        columns = {
            "start": outcomes.start,
            "actual": np.where(outcomes.censored, np.nan, outcomes.target),
            "follow_up": compute_ages(outcomes.start, as_of, schema.calendar),
            "planned": np.nan if planned is None else planned,
        }
        orders = pd.DataFrame(columns, outcomes.cases.first_rows).iloc[outcomes.sample_indices].dropna(subset="start")
        return cls(table, settings, dataset, split, orders, starts.to_numpy(), row_ends, parsed_ends[1], as_of)

    @property
    def provenance(self) -> Provenance:
        assert self.dataset.provenance is not None
        return self.dataset.provenance

    def select_origins(self, count: int) -> list[np.datetime64]:
        """Return up to `count` times that divide the later half of the orders equally. They depend on starts alone.

        Raises:
            InputError: If too few orders had finished by the last one.
        """
        first_rows = self.dataset.schema.find_cases(self.table).first_rows
        starts = pd.Series(self.row_starts[first_rows]).dropna().sort_values()
        starts = starts[~is_after(starts.to_numpy(), self.as_of)]
        fractions = np.linspace(_FIRST_ORIGIN_FRACTION, 1, count, endpoint=False)
        times = starts.iloc[(fractions * (len(starts) - 1)).astype(int)]
        assert self.dataset.schema.calendar is not None
        if not (is_date_only(starts) and is_date_only(pd.Series(self.row_ends))):
            is_daily = self.dataset.schema.calendar.counts_days or is_date_only(starts)
            step = _DAY if is_daily or starts.iloc[-1] - times.iloc[0] >= 4 * count * _DAY else _MINUTE
            times = times.dt.floor(step) + (step - _SECOND)
        origins = [time for time in np.unique(times) if (self.orders["start"] > time).any()]
        finished_count = int((self.row_ends[self.orders.index] <= origins[-1]).sum()) if origins else 0
        if finished_count < MIN_FINISHED_ORDERS:
            raise InputError(
                f"{self.table.name} has too little history for a backtest: {finished_count} orders had finished "
                f"before the latest ones started, and at least {MIN_FINISHED_ORDERS} are needed. "
                "Export a longer period."
            )
        return origins

    def build_export(self, origin: np.datetime64) -> tuple[Table, Settings]:
        """Return the table as it was at `origin`, and the settings to tune on it.

        The orders that were open then have since had their leaking columns filled in, so the export alone may not
        show those to be leaks. They are blanked, so that they cannot affect the choice of other columns either.
        """
        schema, rows = self.dataset.schema, np.flatnonzero(self.row_starts <= origin)
        cells, outcome_name = self._take_cells(rows), schema.end or schema.target_name
        cells[outcome_name] = cells[outcome_name].mask((self.is_open | (self.row_ends > origin))[rows])
        for name in self.provenance.leaks:
            cells[name] = np.nan
        update = {
            "as_of": pd.Timestamp(origin).to_pydatetime(),
            "unit": schema.unit,
            "drop": (*self.settings.drop, *self.provenance.leaks),
            "planned": None if schema.planned in self.provenance.leaks else self.settings.planned,
        }
        return self._create_table(cells, rows), self.settings.model_copy(update=update)

    def build_new_orders(self, rows: np.ndarray) -> Table:
        """Return the `rows` without their outcomes."""
        schema = self.dataset.schema
        outcome_names = {schema.end or schema.target_name} - {schema.start}
        return self._create_table(self._take_cells(rows).drop(columns=list(outcome_names)), rows)

    def _take_cells(self, rows: np.ndarray) -> pd.DataFrame:
        cells = self.table.cells.iloc[rows].reset_index(drop=True)
        for name, parent_rows in self.table.parent_rows.items():  # A parent row need not be among `rows`.
            cells[name] = self.table.cells[name].iloc[parent_rows[rows]].reset_index(drop=True)
        return cells

    def _create_table(self, cells: pd.DataFrame, rows: np.ndarray) -> Table:
        return replace(self.table, cells=cells, line_numbers=self.table.line_numbers[rows], parent_rows={})
