"""Column selection: the type of each column, and whether it becomes a feature."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from leadtime.dataset.dataset import take_optional
from leadtime.dataset.identifiers import classify_labels, is_code_header, is_order_header, is_row_counter
from leadtime.dataset.leakage.detector import LeakageDetector
from leadtime.dataset.leakage.open_cases import MIN_OPEN_CASES
from leadtime.dataset.outcomes import OPEN, Outcomes
from leadtime.dataset.overrides import ColumnOverrides
from leadtime.dataset.schema import Schema
from leadtime.dataset.summary import ColumnUse
from leadtime.errors import InputError
from leadtime.tables.formats import ColumnFormat, ColumnKind, ColumnParser
from leadtime.tables.table import Column

_LEFT_OUT = "left out"
_CONSTANT = "the same in every training row"


@dataclass(frozen=True, eq=False)
class Feature:
    """A selected column: its format, and its value for every case, whether excluded or not."""

    format: ColumnFormat
    values: pd.Series


@dataclass(frozen=True)
class ColumnSelection:
    """The result of `ColumnSelector.select`.

    Attributes:
        uses: The type and use of every column, in table order.
        features: The selected columns, by header.
        notes: Messages for the user about the selected columns.
        features_confirmed: Whether open cases or `known_from` show which columns are known at prediction time.
        leaks: Why each column that is not known at a case's start was left out.
    """

    uses: list[ColumnUse]
    features: dict[str, Feature]
    notes: list[str]
    features_confirmed: bool
    leaks: dict[str, str]

    def drop_features(self, names: Collection[str], reason: str) -> Self:
        """Return a copy in which the features among `names` are left out for `reason`."""
        dropped = self.features.keys() & names
        update = {"use": _LEFT_OUT, "reason": reason}
        return replace(
            self,
            uses=[use.model_copy(update=update) if use.name in dropped else use for use in self.uses],
            features={name: feature for name, feature in self.features.items() if name not in dropped},
        )


@dataclass(frozen=True, eq=False)
class ColumnSelector:
    """Selects columns from the training cases, at the indices `train`, so that nothing is learned from the hold-out."""

    parser: ColumnParser
    schema: Schema
    outcomes: Outcomes
    train: np.ndarray
    overrides: ColumnOverrides

    def select(self) -> ColumnSelection:
        """Classify every column. Raises `InputError` if a candidate has an ambiguous number or date."""
        results = {name: self._classify_column(name) for name in self.parser.table.cells}
        uses = {name: use for name, (use, _) in results.items()}
        formats = {name: column_format for name, (_, column_format) in results.items() if column_format}
        row_values = {name: self.parser.parse_column(name, formats[name]) for name in formats}
        reasons = {
            name: _CONSTANT for name in formats if row_values[name].iloc[self._train_rows].nunique(dropna=False) < 2
        }
        candidates = {name: values for name, values in row_values.items() if name not in reasons}
        operands = self._parse_operands([use for use in uses.values() if use.name not in candidates])
        detector = LeakageDetector(
            self.parser.table, self.schema, self.outcomes, self.train, self._open_indices, candidates, operands
        )
        reasons |= (leaks := detector.find_leaks(trusted=self.overrides.feature))
        for name, reason in reasons.items():
            uses[name] = uses[name].model_copy(update={"use": self._get_role(name) or _LEFT_OUT, "reason": reason})
        features = {
            name: Feature(formats[name], values.iloc[self.outcomes.cases.first_rows].reset_index(drop=True))
            for name, values in candidates.items()
            if name not in reasons
        }
        notes = [note for name, item in features.items() for note in self._describe_feature(name, item, detector)]
        return ColumnSelection(list(uses.values()), features, notes, self._features_confirmed, leaks)

    def _classify_column(self, name: str) -> tuple[ColumnUse, ColumnFormat | None]:
        """Return the column's use before the leakage tests, and its format if it is a candidate."""
        column = self.parser.table.get_column(name).take(self._train_rows)
        kind, column_type = self._infer_type(column)

        def reject(use: str, reason: str = "") -> tuple[ColumnUse, None]:
            return ColumnUse(name=name, type=column_type, use=use, reason=reason), None

        forced, role = name in self.overrides.feature, self._get_role(name)
        if not forced and role and not (role == "planned" and self._is_plan_offered):
            return reject(role)
        if not forced and (reason := self._find_unusable_reason(column, column_type)):
            return reject(role or ("group" if name == self.overrides.group else _LEFT_OUT), reason)
        reason = "named with `feature`" if forced else "named with `planned`" if role else ""
        column_format = self.schema.formats.get(name) or self.parser.infer_format(column, kind)
        return ColumnUse(name=name, type=kind, use="feature", reason=reason), column_format

    def _parse_operands(self, uses: list[ColumnUse]) -> dict[str, pd.Series]:
        """Return the plan and the dates among the unused columns, from which a "days late" may have been computed."""
        operands = {}
        for use in uses:
            if use.use == "planned" or (use.type == "date" and use.name not in (self.schema.start, self.schema.end)):
                # An ambiguous date must not fail the run if the user has dropped its column.
                with suppress(InputError):
                    column = self.parser.table.get_column(use.name)
                    column_format = self.schema.formats.get(use.name) or self.parser.infer_format(column, "date")
                    operands[use.name] = self.parser.parse_column(use.name, column_format)
        return operands

    def _get_role(self, name: str) -> str | None:
        schema = self.schema
        return {schema.planned: "planned", schema.case: "job", schema.end: "end", schema.target: "target"}.get(name)

    def _infer_type(self, column: Column) -> tuple[ColumnKind, str]:
        """Return the kind that the column would be parsed as, and its `ColumnUse.type`."""
        name = column.name
        if name in self.schema.formats:
            return self.schema.formats[name].kind, self.schema.formats[name].kind
        if name in self.overrides.categorical:
            return "category", "category"
        kind = self.parser.infer_kind(column)
        if name == self.schema.case:
            return "category", "identifier"
        if name == self.overrides.group and kind != "date":
            has_large_groups = not is_order_header(name) and len(column) >= 10 * len(column.texts)
            return "category", "category" if has_large_groups else "identifier"
        if kind == "number" and column.compute_fraction(is_integer := column.match_texts(r"^\d+(\.0)?$")) > 0.99:
            if is_code_header(name):
                column_type = classify_labels(column, self._train_start)
                return "category" if column_type == "category" else "number", column_type
            integers = np.zeros(len(is_integer))
            integers[is_integer] = column.texts.filter(is_integer).cast("float64").to_numpy()
            mask = is_integer[column.codes]
            if is_row_counter(name, integers[column.codes[mask]], self._train_rows[mask], len(self.parser.table)):
                return kind, "identifier"
        return kind, classify_labels(column, self._train_start) if kind == "category" else kind

    def _find_unusable_reason(self, column: Column, column_type: str) -> str | None:
        name, known_from = column.name, self.overrides.known_from
        if name in self.overrides.drop:
            return "named with `drop`"
        if column.missing.all():
            return "blank in every training row"
        if column_type == "identifier":
            return "names an order rather than describes it"
        if column_type == "text":
            return "free text"
        if known_from is None:
            return None
        if not known_from.has_column(name):
            return f"not in {known_from.name}, so not known when predicting"
        if known_from.get_column(name).missing.all() and column.missing.mean() ** len(known_from) < 0.5:
            return f"blank in {known_from.name}, so not known when predicting"
        return None

    def _describe_feature(self, name: str, feature: Feature, detector: LeakageDetector) -> list[str]:
        table, mature, kind = self.parser.table, self.outcomes.mature_indices, feature.format.kind
        rows = self.outcomes.cases.first_rows[mature]
        unparsed_rows = rows[feature.values.iloc[mature].isna().to_numpy() & ~table.get_column(name).missing[rows]]
        notes = []
        if len(unparsed_rows):
            example = str(table.cells[name].iloc[unparsed_rows[0]])[:40]
            notes.append(
                f"Cells of {name!r} that are not {kind}s count as missing: {len(unparsed_rows):,}, "
                f"such as {example!r} in row {table.line_numbers[unparsed_rows[0]]}."
            )
        if kind == "number" and abs(detector.compute_rank_correlation(name)) > 0.98:
            notes.append(f"{name!r} follows the target very closely. If it is not known when predicting, `drop` it.")
        if name == self.schema.planned and name not in self.overrides.feature:
            notes.append(
                f"The plan, {name!r}, is also offered as a feature. If it is not known when predicting, `drop` it."
            )
        return notes

    @property
    def _is_plan_offered(self) -> bool:
        """A planned date means a duration only relative to the start, which must therefore be a candidate too."""
        schema = self.schema
        if not self.overrides.use_planned or schema.planned is None:
            return False
        if schema.start is None or schema.formats[schema.planned].kind != "date":
            return True
        return self._classify_column(schema.start)[1] is not None

    @property
    def _features_confirmed(self) -> bool:
        return self.overrides.known_from is not None or len(self._open_indices) >= MIN_OPEN_CASES

    @cached_property
    def _train_rows(self) -> np.ndarray:
        return self.outcomes.cases.first_rows[self.train]

    @cached_property
    def _train_start(self) -> np.ndarray | None:
        return take_optional(self.outcomes.start, self.train)

    @cached_property
    def _open_indices(self) -> np.ndarray:
        """The indices of the open cases, except rows with a single value, such as footnotes."""
        indices, table = np.flatnonzero(self.outcomes.exclusion_reasons == OPEN), self.parser.table
        rows = self.outcomes.cases.first_rows[indices]
        value_counts = np.sum([~table.get_column(name).missing[rows] for name in table.cells], axis=0)
        return indices[value_counts > 1]
