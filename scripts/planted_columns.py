"""Leaking and legitimate columns that can be planted in any table of orders, for bench_leaks.py and the tests."""
# ruff: noqa: E501

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class Orders:
    """The true outcomes of a table's rows, and what an export shows of them.

    Attributes:
        duration: The true duration of every row, whether open or not. In days if there are dates.
        is_open: Whether the export lacks the outcome.
        elapsed: The duration so far.
        start: The starts, if the table has dates.
        end: The true ends, if the table has dates.
    """

    duration: pd.Series
    is_open: pd.Series
    elapsed: pd.Series
    start: pd.Series | None
    end: pd.Series | None
    rng: np.random.Generator

    def draw_noise(self, deviation: float) -> np.ndarray:
        return self.rng.lognormal(0, deviation, len(self.duration))

    def draw_choice(self, *options: Any) -> pd.Series:
        return pd.Series(self.rng.choice(options, len(self.duration)))

    def hide(self, values: Any, placeholder: Any = None) -> pd.Series:
        """Return `values` with `placeholder` in the open rows."""
        return pd.Series(values).mask(self.is_open, placeholder)

    def rank(self, values: pd.Series) -> pd.Series:
        return values.rank(method="first").astype(int)

    @cached_property
    def scale(self) -> float:
        return self.duration[self.duration > 0].median()

    @cached_property
    def hours(self) -> pd.Series:
        """The duration in a unit in which a typical order takes tens of steps or more."""
        return self.duration * (24 if self.scale < 500 else 1)

    @cached_property
    def plan(self) -> pd.Series:
        return ((self.duration + 0.1 * self.scale) * self.draw_noise(0.35)).round(2 if self.scale < 5 else 0)

    @cached_property
    def due(self) -> pd.Series:
        return self.start.dt.normalize() + pd.to_timedelta(np.ceil(self.plan), unit="D")

    @cached_property
    def priority(self) -> pd.Series:
        return self.draw_choice("p1", "p2", "p3")

    @cached_property
    def limit(self) -> pd.Series:
        return self.priority.map(dict(zip(("p1", "p2", "p3"), self.duration.quantile([0.4, 0.6, 0.8]), strict=True)))

    @cached_property
    def quantity(self) -> pd.Series:
        return pd.Series(self.rng.integers(5, 400, len(self.duration)))

    @cached_property
    def time_fraction(self) -> pd.Series:
        """Each row's position in the table's period, from 0 to 1."""
        return (self.duration.index.to_series() if self.start is None else self.start).rank(pct=True, method="first")


class PlantedColumn(NamedTuple):
    """A kind of column.

    Attributes:
        header: The header that a real export would have.
        build: Returns the values.
        partners: Names of legitimate `Orders` attributes that are added as columns too.
        needs_dates: Whether it exists only in a table with starts and ends.
        needs_open_rows: Whether its finished rows look like those of a legitimate column.
    """

    header: str
    build: Callable[[Orders], Any]
    partners: tuple[str, ...] = ()
    needs_dates: bool = False
    needs_open_rows: bool = False


def count_workdays(first: pd.Series, last: pd.Series) -> np.ndarray:
    return np.busday_count(*(dates.to_numpy().astype("datetime64[D]") for dates in (first, last)))


def count_days(first: pd.Series, last: pd.Series) -> pd.Series:
    return (last.dt.normalize() - first.dt.normalize()).dt.days


def add_lag(orders: Orders) -> pd.Series:
    return orders.end.dt.normalize() + orders.draw_choice(0, 1, 2, 5, 9) * _DAY


def build_serial(orders: Orders) -> pd.Series:
    weeks = orders.end.dt.strftime("%g%V").astype(int)
    return weeks * 100_000 + orders.rng.integers(0, 100_000, len(weeks))


def build_brackets(orders: Orders) -> pd.Series:
    edges = orders.duration.quantile([0.3, 0.6, 0.85]).to_numpy()
    return pd.Series(np.array(["d", "b", "a", "c"])[np.searchsorted(edges, orders.elapsed)])


def _dated(header: str, build: Callable[[Orders], Any], *partners: str) -> PlantedColumn:
    return PlantedColumn(header, build, partners, needs_dates=True)


def _afterwards(header: str, build: Callable[[Orders], Any], needs_dates: bool = False) -> PlantedColumn:
    return PlantedColumn(header, build, needs_dates=needs_dates, needs_open_rows=True)


# Formulas use the time elapsed in open rows, as a report does, so that blanks do not reveal them.
LEAKS = {
    "other unit": PlantedColumn("Days open", lambda o: o.elapsed * 60),
    "other unit, rounded": PlantedColumn("Weeks open", lambda o: (o.elapsed / 7).round(3 if o.scale < 5 else 1)),
    "hours and minutes": PlantedColumn("Elapsed", lambda o: (o.elapsed * 1440).round().map(lambda m: f"{m // 60:03.0f}:{m % 60:02.0f}")),
    "copy, a fifth edited": PlantedColumn("Days taken", lambda o: o.elapsed.mask(o.draw_choice(*range(5)) == 0, o.plan * 3)),
    "fee by the day": PlantedColumn("Storage billed amount", lambda o: (50 + 12.5 * o.elapsed * 24).round(2)),
    "logarithm": PlantedColumn("Log elapsed", lambda o: np.log1p(o.elapsed)),
    "age bracket": PlantedColumn("Days open bucket", build_brackets),
    "over a fixed limit": PlantedColumn("SLA breached", lambda o: o.elapsed > o.duration.quantile(0.7)),
    "over a limit by priority": PlantedColumn("SLA breached", lambda o: o.elapsed > o.limit, ("priority",)),
    "over the plan": PlantedColumn("Late", lambda o: np.where(o.elapsed > o.plan, "y", "n"), ("plan",)),
    "plan minus actual": PlantedColumn("Schedule variance", lambda o: o.plan - o.elapsed, ("plan",)),
    "overrun, not below zero": PlantedColumn("Overrun", lambda o: (o.elapsed - o.plan).clip(0), ("plan",)),
    "percent of the plan": PlantedColumn("Work ratio", lambda o: (100 * o.elapsed / o.plan).round(), ("plan",)),
    "quantity per day": PlantedColumn("Produced per day", lambda o: (o.quantity / o.hours.where(o.hours > 0) * 24).round(4), ("quantity",)),
    "rate by category": PlantedColumn("Actual cost", lambda o: o.elapsed * o.priority.map({"p1": 95, "p2": 60, "p3": 42}), ("priority",)),
    "limit minus actual": PlantedColumn("Time to resolution", lambda o: o.limit - o.elapsed, ("priority",)),
    "workdays": _dated("Days worked", lambda o: o.hide(count_workdays(o.start, o.end) + 1, 1)),
    "days late": _dated("Days late", lambda o: o.hide(count_days(o.due, o.end), -46_000 - o.quantity), "due"),
    "delivered late": _dated("On time", lambda o: o.hide(count_days(o.due, o.end) > 0, False).astype(bool), "due"),
    "invoice date": _dated("Invoice date", lambda o: o.hide(add_lag(o))),
    "last updated": _dated("Last updated", lambda o: o.start + pd.to_timedelta(o.elapsed + 0.01, unit="D").dt.round("s")),
    "date as a serial": _dated("Invoiced", lambda o: o.hide((add_lag(o) - pd.Timestamp("1899-12-30")).dt.days, 0)),
    "date as YYYYMMDD": _dated("FKDAT", lambda o: o.hide(add_lag(o).dt.strftime("%Y%m%d").astype(int), 0)),
    "serial from year and week": _dated("Serial", lambda o: o.hide(build_serial(o))),
    "counter at completion": _dated("Delivery note", lambda o: o.hide(80_000_000 + 7 * o.rank(o.end) + o.quantity % 7)),
    "month of completion": _dated("Posting period", lambda o: o.hide(o.end.dt.strftime("P%m"))),
    "week of completion": _dated("Closed week", lambda o: o.hide(o.end.dt.isocalendar().week.astype(float))),
    "freight, blank": _afterwards("Freight invoiced amount", lambda o: o.hide((7 * o.hours * o.draw_noise(0.2)).round(2))),
    "freight, zero": _afterwards("Actual freight", lambda o: o.hide((7 * o.hours * o.draw_noise(0.2)).round(2) + 5, 0)),
    "freight, -1": _afterwards("Actual freight", lambda o: o.hide((50 * o.draw_noise(0.5)).round(2), -1)),
    "freight, partly entered": _afterwards("Actual freight", lambda o: pd.Series(50 * o.draw_noise(0.5)).round(2).mask(o.is_open & (o.quantity % 6 > 0))),
    "quantity made": _afterwards("Qty delivered", lambda o: o.hide(o.quantity, 0)),
    "status": _afterwards("Status", lambda o: o.hide(o.draw_choice("s4", "s5"), o.draw_choice("s1", "s2", "s3"))),
    "resolution": _afterwards("Resolution", lambda o: o.hide(o.draw_choice("r1", "r1", "r2", "r3"), "r0")),
    "time spent so far": _afterwards("Time spent", lambda o: (o.elapsed * 6 * o.draw_noise(0.2)).round(3)),
}  # fmt: skip

PREDICTORS = {
    "estimate within 30 %": PlantedColumn("Estimated hours", lambda o: (o.hours * o.draw_noise(0.3)).round(1)),
    "estimate within 5 %": PlantedColumn("Original estimate", lambda o: (o.hours * o.draw_noise(0.05)).round(1)),
    "whole estimate within 10 %": PlantedColumn("Planned days", lambda o: (o.duration * o.draw_noise(0.1)).round(2 if o.scale < 1 else 0)),
    "promised duration": PlantedColumn("Promised lead time", lambda o: o.scale / 2 * np.ceil(2 * o.plan / o.scale)),
    "quantity within 2 %": PlantedColumn("Quantity", lambda o: np.ceil(40 * o.duration / o.scale * o.draw_noise(0.02))),
    "quantity at a rate by category": PlantedColumn("Pieces", lambda o: np.ceil(o.duration / o.scale * o.priority.map({"p1": 95, "p2": 60, "p3": 42}) * o.draw_noise(0.03)), ("priority",)),
    "size class": PlantedColumn("Size", lambda o: pd.qcut(o.rank(o.duration * o.draw_noise(0.2)), 4, labels=list("smlx")).astype(str)),
    "express flag": PlantedColumn("Express", lambda o: (o.duration * o.draw_noise(0.2) < o.duration.quantile(0.3)).astype(int)),
    "blank on slow orders": PlantedColumn("Stock on hand", lambda o: o.quantity.where(o.duration * o.draw_noise(0.3) < o.scale)),
    "supplier's history": PlantedColumn("Average days late", lambda o: ((o.plan - o.scale) / 3).round(3)),
    "number rising with the start": PlantedColumn("Backlog total", lambda o: 1000.5 + 7 * o.rank(o.time_fraction) + o.quantity % 7),
    "fiscal period of the start": PlantedColumn("Fiscal period", lambda o: (o.time_fraction * 7.9).astype(int).map("fy{}".format)),
    "discontinued halfway": PlantedColumn("Old rating", lambda o: o.plan.where(o.time_fraction < 0.45)),
    "discontinued lately": PlantedColumn("Old rating", lambda o: o.plan.where(o.time_fraction < 0.85)),
    "introduced later": PlantedColumn("New rating", lambda o: o.plan.where(o.time_fraction > 0.35)),
    "earlier date": _dated("Quote date", lambda o: o.start.dt.normalize() - o.quantity % 30 * _DAY),
}  # fmt: skip
