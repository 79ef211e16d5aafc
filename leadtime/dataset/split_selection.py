"""The choice between a split by time and a random split, from the settings and the table."""

from dataclasses import replace

import numpy as np

from leadtime.config.settings import SearchSettings, TableSettings
from leadtime.dataset.calendar import format_date
from leadtime.dataset.cases import compute_group_codes
from leadtime.dataset.dataset import take_optional
from leadtime.dataset.duplicates import find_duplicate_groups
from leadtime.dataset.outcomes import Outcomes, resolve_censoring_horizon
from leadtime.dataset.schema import Schema
from leadtime.dataset.splits import Split, Timeline, has_long_lived_groups, split_by_time, split_randomly
from leadtime.errors import InputError
from leadtime.tables.formats import ColumnParser
from leadtime.tables.table import Table


def parse_split_times(parser: ColumnParser, outcomes: Outcomes, settings: TableSettings) -> np.ndarray | None:
    """Return the timestamp or number that orders each case in time, or None if the split is to be random.

    Raises:
        InputError: If `settings` asks for a split by time but names no time column.
    """
    name = settings.start or settings.time
    if name is None and settings.split == "time":
        raise InputError(f'`split="time"` needs to know when the orders in {parser.table.name} started. Give `time`.')
    if name is None or settings.split == "random":
        return None
    if outcomes.start is not None:
        return outcomes.start
    column_format = parser.infer_format(parser.table.get_column(name), "number")
    return parser.parse_column(name, column_format).to_numpy()[outcomes.cases.first_rows]


def select_split(
    table: Table,
    schema: Schema,
    outcomes: Outcomes,
    times: np.ndarray | None,
    group: str | None,
    settings: SearchSettings,
) -> tuple[Split, list[str]]:
    """Split the mature cases by time if possible, and otherwise at random.

    Args:
        table: The table.
        schema: The roles of its columns.
        outcomes: The outcomes of its cases.
        times: (cases,) the result of `parse_split_times`.
        group: The column whose groups are kept together, unless that prevents a split by time.
        settings: The source of `split`, `test_share`, `folds` and `seed`.

    Returns:
        The split, whose `train` and `test` are case indices, and notes on it.

    Raises:
        InputError: If a requested split by time is impossible, or there are too few groups.
    """
    mature, groups, notes = outcomes.mature_indices, None, []
    if group:
        groups = compute_group_codes(table.get_column(group).take(outcomes.cases.first_rows[mature]).to_categorical())
        notes.append(f"Rows that share a value of {group!r} stay on one side of every split.")
    if times is not None:
        start, end = times[mature], take_optional(outcomes.end, mature)
        horizon = resolve_censoring_horizon(outcomes, schema)
        can_keep_groups = groups is not None and not has_long_lived_groups(start, groups)
        for kept_groups in [groups, None] if can_keep_groups else [None]:
            timeline = Timeline.from_samples(start, end, kept_groups, horizon)
            if split := split_by_time(timeline, settings.test_share, settings.folds):
                if group and kept_groups is None:
                    notes = [f"The groups of {group!r} run through the whole period, so time wins: they are split."]
                notes += _describe_time_split(split, start, end is not None, settings.folds)
                kept_group = None if kept_groups is None else group
                return replace(split, train=mature[split.train], test=mature[split.test], group=kept_group), notes
        problem = "too few orders had finished before the latest ones started"
        if settings.split == "time":
            raise InputError(
                f'{table.name} cannot be split by time: {problem}. Add older orders or use `split="random"`.'
            )
        notes.append(
            f"The split is random, since {problem}. Errors on future orders may be larger than those reported."
        )
    # Duplicates share their start and their group, so only a random split without groups can separate them.
    duplicate_groups = None
    if groups is None and settings.group_duplicates:
        ignored = {*map(table.resolve_header, settings.drop), schema.target or "", schema.end or ""}
        duplicate_groups = find_duplicate_groups(table, outcomes, ignored, settings.folds)
    if duplicate_groups is not None:
        groups = duplicate_groups[mature]
        count = len(groups) - groups.max() - 1
        notes.append(f"Rows that repeat an earlier row stay on its side of every split: {count:,}.")
    # Permute all indices before exclusion, so that excluding one case does not change the others' sort keys.
    sort_keys = np.random.default_rng(settings.seed).permutation(len(outcomes.cases))[mature]
    if (split := split_randomly(sort_keys, groups, settings.test_share, settings.folds)) is None:
        raise InputError(
            f"{table.name}: {group!r} has too few values to keep each whole in a hold-out and {settings.folds} folds. "
            "Lower `folds`, or leave out `group`."
        )
    train, test = mature[split.train], mature[split.test]
    return replace(split, train=train, test=test, group=group, duplicate_groups=duplicate_groups), notes


def _describe_time_split(split: Split, start: np.ndarray, has_ends: bool, expected_fold_count: int) -> list[str]:
    cutoff, has_dates = start[split.test].min(), start.dtype.kind == "M"
    notes = [f"The hold-out is the latest orders, from {format_date(cutoff) if has_dates else f'{cutoff:g}'} on."]
    if refit_only_count := len(start) - len(split.train) - len(split.test):
        notes.append(
            f"Orders that were unfinished or too recent at that time serve only the final fit: {refit_only_count:,}."
        )
    if has_dates and not has_ends:
        notes.append(
            "If the target is the time until an order ends, give its `unit`, so that open orders are allowed for."
        )
    if len(split.folds) < expected_fold_count:
        notes.append(f"The dates allow only {len(split.folds)} folds that run forward in time.")
    return notes
