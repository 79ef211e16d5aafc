"""The settings that override column selection, resolved to a table's headers."""

from dataclasses import dataclass

from leadtime.config.settings import SearchSettings
from leadtime.dataset.dataset import take_optional
from leadtime.dataset.identifiers import is_code_header, is_order_header, is_order_number
from leadtime.dataset.outcomes import Outcomes
from leadtime.dataset.schema import Schema
from leadtime.errors import InputError
from leadtime.tables.readers import read_table
from leadtime.tables.table import Table


@dataclass(frozen=True)
class ColumnOverrides:
    """The settings of the same names. `group` is detected if it was not given, and `notes` then says so."""

    feature: frozenset[str]
    drop: frozenset[str]
    categorical: frozenset[str]
    group: str | None
    known_from: Table | None
    use_planned: bool
    notes: tuple[str, ...] = ()


def resolve_overrides(table: Table, schema: Schema, outcomes: Outcomes, settings: SearchSettings) -> ColumnOverrides:
    """Resolve the column names in `settings`, read `known_from`, and detect a group column if none is named.

    Raises:
        InputError: If a named column is missing, `feature` names the target, or `known_from` cannot be read.
    """
    feature, drop, categorical = (
        frozenset(map(table.resolve_header, names)) for names in (settings.feature, settings.drop, settings.categorical)
    )
    if schema.target in feature:
        raise InputError(f"{schema.target!r} is the target, so it cannot also be a `feature`.")
    known_from = read_known_from(settings) if settings.known_from else None
    use_planned = settings.use_planned and settings.recipe == "auto"
    if settings.group:
        named_group = table.resolve_header(settings.group)
        return ColumnOverrides(feature, drop, categorical, named_group, known_from, use_planned)
    group = _detect_group_column(table, outcomes, ignored={*feature, *categorical, *schema.formats})
    is_reported = group and settings.group is None
    notes = (f"{group!r} repeats like an order number, so it is taken as the `group`.",) if is_reported else ()
    return ColumnOverrides(feature, drop, categorical, group, known_from, use_planned, notes)


def read_known_from(settings: SearchSettings) -> Table:
    """Read `settings.known_from`, which must be set, with the training table's `encoding` and `delimiter`."""
    assert settings.known_from is not None
    return read_table(settings.known_from, encoding=settings.encoding, delimiter=settings.delimiter)


def _detect_group_column(table: Table, outcomes: Outcomes, ignored: set[str]) -> str | None:
    """Return the order-number column with the fewest values, preferring one with an order's header."""
    rows = outcomes.cases.first_rows[outcomes.mature_indices]
    start = take_optional(outcomes.start, outcomes.mature_indices)
    columns = [
        table.get_column(name).take(rows) for name in table.cells if is_code_header(name) and name not in ignored
    ]
    candidates = [column for column in columns if is_order_number(column, start)]
    if not candidates:
        return None
    return min(candidates, key=lambda column: (not is_order_header(column.name), len(column.texts))).name
