"""The pipeline from a table to a `Dataset`: schema, outcomes, split, column selection, samples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd

from leadtime.config.settings import SearchSettings
from leadtime.dataset.cases import compute_group_codes
from leadtime.dataset.censoring import compute_ages
from leadtime.dataset.columns import ColumnSelection, ColumnSelector
from leadtime.dataset.dataset import Dataset, Provenance, take_optional
from leadtime.dataset.open_orders import describe_open_orders
from leadtime.dataset.order_numbers import read_order_numbers
from leadtime.dataset.outcomes import (
    Outcomes,
    compute_outcomes,
    compute_planned_durations,
    resolve_censoring_horizon,
)
from leadtime.dataset.overrides import resolve_overrides
from leadtime.dataset.roles import infer_outcome_schema
from leadtime.dataset.schema import Schema
from leadtime.dataset.split_selection import parse_split_times, select_split
from leadtime.dataset.splits import Split
from leadtime.dataset.zeros import estimate_offset, find_negligible_durations
from leadtime.errors import InputError
from leadtime.messages import format_names
from leadtime.tables.formats import ColumnParser
from leadtime.tables.table import Table

MIN_SAMPLES = 10
_MAX_INCOMPLETE_FRACTION = 0.25
_MAX_CITED_ROWS = 12


def build_dataset(table: Table, settings: SearchSettings) -> tuple[Dataset, Split]:
    """Parse, validate and split a table of past orders.

    Returns:
        The dataset, and a split of its mature samples.

    Raises:
        InputError: If `settings` does not match `table`, the target is constant, or too few samples or no features
            remain.
    """
    parser = ColumnParser(table, settings.decimal, settings.date_format)
    schema = infer_outcome_schema(parser, settings)
    outcomes = compute_outcomes(table, schema, settings.as_of)
    times = parse_split_times(parser, outcomes, settings)
    if times is not None and (time_column := settings.start or settings.time):
        outcomes = outcomes.exclude(pd.isna(times), f"no date in {table.resolve_header(time_column)!r}")
    _check_target(table, schema, outcomes, settings.folds)
    overrides = resolve_overrides(table, schema, outcomes, settings)

    def split_and_select(outcomes: Outcomes) -> tuple[Split, list[str], ColumnSelection]:
        split, notes = select_split(table, schema, outcomes, times, overrides.group, settings)
        return split, notes, ColumnSelector(parser, schema, outcomes, split.train, overrides).select()

    case_split, split_notes, selection = split_and_select(outcomes)
    if settings.incomplete == "set-aside":
        mature_count = len(outcomes.mature_indices)
        outcomes, sparse_columns = _exclude_incomplete_cases(outcomes, selection, overrides.feature)
        if len(outcomes.mature_indices) < mature_count:
            _check_target(table, schema, outcomes, settings.folds)
            case_split, split_notes, selection = split_and_select(outcomes)
        selection = selection.drop_features(sparse_columns, "blank in too many rows")
    _check_training_set(table, schema, outcomes.target[case_split.train], selection)
    if settings.learns_from_open_orders:
        outcomes = replace(outcomes, maturity_notes=())
    dataset, split = _build_training_dataset(
        table, schema, outcomes, case_split, selection, [*overrides.notes, *split_notes]
    )
    return describe_open_orders(dataset) if settings.learns_from_open_orders else dataset, split


def build_evaluation_dataset(
    table: Table, schema: Schema, feature_names: Sequence[str] | None = None, as_of: datetime | None = None
) -> Dataset:
    """Parse a table of new orders with a model's schema, excluding cases as in training.

    Args:
        table: The table.
        schema: The model's schema.
        feature_names: The features to parse. By default, `schema.features`.
        as_of: When the table was exported. By default, its latest date.

    Returns:
        A dataset without groups and with offset 0. Only its mature samples give unbiased metrics.

    Raises:
        InputError: If no sample is mature, or a column is missing or ambiguous.
    """
    outcomes = compute_outcomes(table, schema, as_of)
    if not len(outcomes.mature_indices):
        reason = pd.Series(outcomes.exclusion_reasons).mode()[0]
        raise InputError(f"{table.name} has no finished order to compare with. Most are set aside: {reason}.")
    row_features = schema.parse_columns(table, schema.features if feature_names is None else feature_names)
    features = row_features.iloc[outcomes.cases.first_rows[outcomes.sample_indices]].reset_index(drop=True)
    return _collect_samples(table, schema, outcomes, features)


def _check_target(table: Table, schema: Schema, outcomes: Outcomes, fold_count: int) -> None:
    target, min_count = outcomes.target[outcomes.mature_indices], max(MIN_SAMPLES, 2 * fold_count)
    if len(target) < min_count:
        reason_counts = Counter(filter(None, outcomes.exclusion_reasons)).most_common(3)
        exclusions = "; ".join(f"{count:,} {reason}" for reason, count in reason_counts)
        raise InputError(
            f"{table.name} has too few usable rows: {len(target)}, and at least {min_count} are needed"
            + (f" (set aside: {exclusions}). " if exclusions else ". ")
            + ("Add more past orders, or lower `folds`." if len(target) >= MIN_SAMPLES else "Add more past orders.")
        )
    if np.ptp(target) == 0:
        raise InputError(
            f"{table.name}: the target {schema.target_name!r} is constant, {target[0]:g} in every usable row, "
            "so there is nothing to learn. Name another column."
        )


def _check_training_set(table: Table, schema: Schema, train_target: np.ndarray, selection: ColumnSelection) -> None:
    if not selection.features:
        rejected = [f"{use.name!r} ({use.reason})" for use in selection.uses if use.reason]
        raise InputError(
            f"{table.name} has no column to predict from. Add columns that describe each order"
            + (f", or name one of these with `feature`: {'; '.join(rejected[:6])}." if rejected else ".")
        )
    if np.ptp(train_target) == 0:
        raise InputError(
            f"{table.name}: {schema.target_name!r} is constant in the training rows. Add more past orders."
        )


def _exclude_incomplete_cases(
    outcomes: Outcomes, selection: ColumnSelection, forced_features: frozenset[str]
) -> tuple[Outcomes, set[str]]:
    """Exclude the cases with missing values, column by column, up to `_MAX_INCOMPLETE_FRACTION` of the mature ones.

    Returns:
        The new outcomes, and the columns to drop because they would exceed that limit. A categorical column is never
        dropped, since a missing value can be a level.
    """
    mature = outcomes.mature_indices
    missing = {name: feature.values.isna().to_numpy() for name, feature in selection.features.items()}
    excluded, sparse_columns = np.zeros(len(mature), bool), set()
    for name in sorted(missing, key=lambda name: missing[name][mature].sum()):
        is_categorical = selection.features[name].format.kind == "category"
        is_within_limit = (excluded | missing[name][mature]).mean() <= _MAX_INCOMPLETE_FRACTION
        if is_within_limit or (name in forced_features and not is_categorical):
            excluded |= missing[name][mature]
            outcomes = outcomes.exclude(missing[name], f"no value in {name!r}")
        elif not is_categorical:
            sparse_columns.add(name)
    return outcomes, sparse_columns


def _collect_samples(table: Table, schema: Schema, outcomes: Outcomes, features: pd.DataFrame) -> Dataset:
    """Return the cases at `outcomes.sample_indices`, whose `features` are given, without groups or offset."""
    indices, cases = outcomes.sample_indices, outcomes.cases
    target, start = outcomes.target[indices], take_optional(outcomes.start, indices)
    reasons = outcomes.exclusion_reasons[indices]
    censored, end = outcomes.censored[indices], take_optional(outcomes.end, indices)
    target[censored] = np.nan
    if end is not None:
        end[censored] = np.datetime64("NaT", "us")
    if start is not None and outcomes.as_of is not None and schema.calendar is not None:
        target[censored] = compute_ages(start[censored], outcomes.as_of, schema.calendar)
    return Dataset(
        features=features,
        target=target,
        censored=censored,
        mature=reasons == "",
        start=start,
        end=end,
        planned=take_optional(compute_planned_durations(table, schema, outcomes), indices),
        groups=None,
        as_of=outcomes.as_of,
        schema=schema,
        offset=0.0,
        provenance=Provenance(
            sample_of_row=cases.map_rows_to(indices),
            exclusion_reasons=outcomes.exclusion_reasons[cases.case_of_row],
            line_numbers=table.line_numbers,
            columns=[],
            notes=[*table.notes, *outcomes.notes, *outcomes.maturity_notes],
        ),
    )


def _build_training_dataset(
    table: Table,
    schema: Schema,
    outcomes: Outcomes,
    case_split: Split,
    selection: ColumnSelection,
    split_notes: list[str],
) -> tuple[Dataset, Split]:
    """Return the samples with their groups, offset and notes, and `case_split` converted to sample indices."""
    indices = outcomes.sample_indices
    train, test = np.searchsorted(indices, case_split.train), np.searchsorted(indices, case_split.test)
    split = replace(
        case_split, train=train, test=test, duplicate_groups=take_optional(case_split.duplicate_groups, indices)
    )
    features = pd.DataFrame({name: _take_samples(item.values, outcomes) for name, item in selection.features.items()})
    dataset = _collect_samples(table, _complete_schema(schema, outcomes, selection), outcomes, features)
    assert dataset.provenance is not None

    notes = [*dataset.provenance.notes, *split_notes, *selection.notes]
    if schema.case:
        case_count = len(outcomes.cases)
        notes.insert(0, f"The log's {len(table):,} rows make {case_count:,} orders, one for each {schema.case!r}.")
    notes += _describe_negligible_durations(table, outcomes)
    if schema.start is None and split.kind == "random" and (date_columns := list(features.select_dtypes("datetime"))):
        notes.append(
            f"If {format_names(date_columns, 1)} is when an order started, "
            "give it as `time` to test on the latest orders."
        )
    exact_fraction = _compute_exact_plan_fraction(dataset, train)
    if plan_overwritten := exact_fraction > 0.5:
        notes.append(
            f"{schema.planned!r} equals the actual in {exact_fraction:.0%} of the training orders. "
            "It was probably overwritten afterwards, so it is no fair comparison."
        )
    provenance = replace(
        dataset.provenance,
        columns=selection.uses,
        notes=notes,
        features_confirmed=selection.features_confirmed,
        plan_overwritten=plan_overwritten,
        leaks=selection.leaks,
        order_numbers=read_order_numbers(table, selection.uses),
    )
    groups = _encode_groups(table, split.group, outcomes) if split.group else split.duplicate_groups
    offset = estimate_offset(dataset.target[train])
    return replace(dataset, groups=groups, offset=offset, provenance=provenance), split


def _describe_negligible_durations(table: Table, outcomes: Outcomes) -> list[str]:
    mature = outcomes.mature_indices
    target = outcomes.target[mature]
    rows = outcomes.cases.first_rows[mature[(target > 0) & find_negligible_durations(target)]]
    if not len(rows):
        return []
    line_numbers = ", ".join(map(str, table.line_numbers[rows[:_MAX_CITED_ROWS]]))
    return [
        f"Orders that take under 1 % of the median are kept, but left out of MAPE: {len(rows):,}, "
        f"in rows {line_numbers}{' and others' if len(rows) > _MAX_CITED_ROWS else ''}."
    ]


def _complete_schema(schema: Schema, outcomes: Outcomes, selection: ColumnSelection) -> Schema:
    """Return `schema` with the selected features and the censoring horizon."""
    horizon = resolve_censoring_horizon(outcomes, schema)
    return schema.model_copy(
        update={
            "formats": schema.formats | {name: feature.format for name, feature in selection.features.items()},
            "features": tuple(selection.features),
            "censoring_horizon_seconds": None if horizon is None else float(horizon / np.timedelta64(1, "s")),
        }
    )


def _take_samples(values: pd.Series, outcomes: Outcomes) -> pd.Series:
    """Return the samples' values. The mature samples' levels come first, so that no other sample shifts their codes."""
    sample_values = values.iloc[outcomes.sample_indices].reset_index(drop=True)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return sample_values
    mature_levels = values.iloc[outcomes.mature_indices].cat.remove_unused_categories().cat.categories
    levels = sample_values.cat.remove_unused_categories().cat.categories
    return sample_values.cat.set_categories(mature_levels.append(levels[~levels.isin(mature_levels)]))


def _encode_groups(table: Table, group: str, outcomes: Outcomes) -> np.ndarray:
    """Return the samples' group codes, numbered first over the mature samples."""
    indices = outcomes.sample_indices
    sort_indices = np.argsort(outcomes.exclusion_reasons[indices] != "", kind="stable")
    keys = table.get_column(group).take(outcomes.cases.first_rows[indices[sort_indices]]).to_categorical()
    return compute_group_codes(keys)[np.argsort(sort_indices)]


def _compute_exact_plan_fraction(dataset: Dataset, train: np.ndarray) -> float:
    """Return the fraction of the training samples with a plan whose plan equals the target."""
    if dataset.planned is None:
        return 0.0
    has_plan = train[~np.isnan(dataset.planned[train])]
    return float(np.isclose(dataset.planned[has_plan], dataset.target[has_plan]).mean()) if len(has_plan) else 0.0
