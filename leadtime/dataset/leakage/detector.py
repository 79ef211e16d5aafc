"""Applies every leakage test to the candidate columns. One sign suffices, and no sign disables another."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from leadtime.dataset.censoring import compute_ages
from leadtime.dataset.leakage import formulas, timing, vocabulary
from leadtime.dataset.leakage.open_cases import OpenCaseComparison
from leadtime.dataset.leakage.samples import TrainingOutcomes, Variable, convert_to_days, subsample_indices
from leadtime.dataset.outcomes import Outcomes
from leadtime.dataset.schema import Schema
from leadtime.tables.table import Table

_FAMILY_SIGNIFICANCE = 0.02  # the chance of leaving out any legitimate column because of the open cases
_COPY = "gives the answer away: the target in another form"


@dataclass(frozen=True, eq=False)
class LeakageDetector:
    """Finds the columns that are not known at a case's start.

    Attributes:
        table: The table.
        schema: The roles of its columns.
        outcomes: The outcomes of its cases.
        train: The indices of the training cases.
        open_indices: The indices of the open cases.
        columns: (rows,) the values of each candidate.
        operands: (rows,) the values of other columns, from which a candidate could have been computed.
    """

    table: Table
    schema: Schema
    outcomes: Outcomes
    train: np.ndarray
    open_indices: np.ndarray
    columns: Mapping[str, pd.Series]
    operands: Mapping[str, pd.Series]

    def find_leaks(self, trusted: Collection[str]) -> dict[str, str]:
        """Return the reason to leave out each leaking column, except for the start and the `trusted` ones."""
        names = [name for name in self.columns if name not in trusted and name != self.schema.start]
        reasons = {name: reason for name in names if (reason := self._find_reason(name))}
        inputs = {name for name in self.columns if name not in reasons and vocabulary.is_input_header(name)}
        skipped = {self.schema.start, *(name for name in reasons if reasons[name] == _COPY)}
        search = formulas.FormulaSearch(
            {name: variable for name, variable in self._variables.items() if name not in skipped},
            self._training_outcomes,
            inputs={*inputs, *trusted, *self.operands, self.schema.planned or ""},
            leaks=reasons,
        )
        derived = search.find_derived_columns()
        return {
            name: f"gives the answer away: with {partner!r} it rebuilds the target" for name, partner in derived.items()
        } | reasons

    def compute_rank_correlation(self, name: str) -> float:
        """Return Spearman's correlation of the column `name` with the target."""
        return self._variables[name].compute_rank_correlation(self._training_outcomes.target)

    def _find_reason(self, name: str) -> str | None:
        variable, outcomes, is_plan = self._variables[name], self._training_outcomes, name == self.schema.planned
        if is_plan and self._is_plan_overwritten():
            return "overwritten afterwards"
        if variable.kind != "date" and formulas.is_target_copy(variable, outcomes):
            return _COPY
        if not is_plan and self._reference_dates and timing.is_after_start(variable, self._reference_dates):
            return "gives the answer away: a date after the start"
        open_values = Variable.from_series(self.columns[name], self.outcomes.cases.first_rows[self._open_sample]).values
        if self._open_comparison.has_placeholders(variable, open_values):
            return "filled in afterwards: open orders do not have it yet"
        if self._open_comparison.grows_with_age(variable, open_values):
            return "filled in afterwards: it grows while an order is open"
        if self.schema.case and variable.kind != "category" and self._varies_within_cases(name):
            return "changes from step to step, so not known at the order's start"
        if timing.follows_end(variable, outcomes):
            return "gives the answer away: it follows the end date more closely than the start"
        if vocabulary.is_outcome_header(name, is_date=variable.kind == "date" and not is_plan):
            return "its name says that it is filled in afterwards"
        if variable.kind == "category" and self._has_outcome_cells(name):
            return "its values say how an order ended"
        return None

    def _varies_within_cases(self, name: str) -> bool:
        """Return whether the values differ between the rows of over 2 % of the cases that have several rows."""
        by_case = self.columns[name].iloc[self._event_rows].groupby(self.outcomes.cases.case_of_row[self._event_rows])
        has_several_rows = by_case.size() > 1
        return bool(has_several_rows.any() and (by_case.nunique()[has_several_rows] > 1).mean() > 0.02)

    def _has_outcome_cells(self, name: str) -> bool:
        return vocabulary.has_outcome_cells(self.table.get_column(name).take(self._rows))

    def _is_plan_overwritten(self) -> bool:
        """Return whether the plan mostly equals the outcome, or was moved to it whenever a case ran late."""
        assert self.schema.planned is not None
        plan, outcomes = self._variables[self.schema.planned], self._training_outcomes
        if plan.kind == "date" and outcomes.end is not None and outcomes.calendar is not None:
            has_times = (plan.values % 1 > 0).any() and not outcomes.calendar.whole_days
            lateness = outcomes.count_days_since(plan)[0 if has_times else 1].values
        else:
            lateness = outcomes.target.values - plan.values
        if not len(lateness := lateness[~np.isnan(lateness)]):
            return False
        exact_fraction = np.isclose(lateness, 0, atol=1e-5).mean()
        return bool(exact_fraction > 0.5 or (exact_fraction > 0.1 and np.mean(lateness > 1e-5) < exact_fraction / 50))

    @cached_property
    def _sample(self) -> np.ndarray:
        return subsample_indices(self.train)

    @cached_property
    def _rows(self) -> np.ndarray:
        return self.outcomes.cases.first_rows[self._sample]

    @cached_property
    def _event_rows(self) -> np.ndarray:
        return np.flatnonzero(self.outcomes.cases.map_rows_to(self._sample) >= 0)

    @cached_property
    def _open_sample(self) -> np.ndarray:
        return subsample_indices(self.open_indices)

    @cached_property
    def _variables(self) -> dict[str, Variable]:
        columns = {**self.columns, **self.operands}
        return {name: Variable.from_series(values, self._rows) for name, values in columns.items()}

    @cached_property
    def _training_outcomes(self) -> TrainingOutcomes:
        start, end = (
            None if times is None else Variable(convert_to_days(times[self._sample]), "date")
            for times in (self.outcomes.start, self.outcomes.end)
        )
        target = Variable.from_series(pd.Series(self.outcomes.target), self._sample)
        return TrainingOutcomes(target, start, end, self.schema.calendar)

    @cached_property
    def _reference_dates(self) -> Variable | None:
        """The starts or, without a start column, the date column that is earliest on average."""
        dates = [self._variables[name] for name in self.columns if self._variables[name].kind == "date"]
        if self._training_outcomes.start is not None or not dates:
            return self._training_outcomes.start
        ranks = pd.DataFrame([variable.values for variable in dates]).rank(na_option="bottom")
        return dates[int(ranks.mean(axis=1).argmin())]

    @cached_property
    def _open_comparison(self) -> OpenCaseComparison:
        outcomes, start, indices = self.outcomes, self._training_outcomes.start, self._open_sample
        times, open_times = Variable(self._sample.astype(float)), indices.astype(float)
        ages = np.full(len(indices), np.nan)
        if outcomes.start is not None and start is not None and start.known.all():
            times, open_times = start, convert_to_days(outcomes.start[indices])
            if outcomes.as_of is not None and self.schema.calendar is not None:
                ages = compute_ages(outcomes.start[indices], outcomes.as_of, self.schema.calendar)
        significance = _FAMILY_SIGNIFICANCE / len(self.columns)
        return OpenCaseComparison(self._training_outcomes.target, times, open_times, ages, significance)
