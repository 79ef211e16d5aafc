"""The immutable `Dataset`, and the `Provenance` that links its samples to the rows of a table."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from leadtime.dataset.schema import Schema
from leadtime.dataset.summary import ColumnUse
from leadtime.tables.formats import ColumnFormat

NOT_SELECTED = "not in the selected subset"


@dataclass(frozen=True, eq=False)
class Provenance:
    """How a dataset was derived from a table.

    Attributes:
        sample_of_row: (rows,) each row's sample index, or -1 if it has no sample.
        exclusion_reasons: (rows,) why the row is not part of a mature sample; "" if it is.
        line_numbers: (rows,) each row's number in the file.
        columns: The type and use of each of the table's columns. Empty for an evaluation dataset.
        notes: Messages for the user about how the table was read and split.
        features_confirmed: Whether open orders or `known_from` show which columns are known at prediction time.
        plan_overwritten: Whether the planned duration equals the target in most training samples.
        order_numbers: (rows,) each row's order number, if the table has such a column.
        leaks: Why each column that is not known at a sample's start was left out.
    """

    sample_of_row: np.ndarray
    exclusion_reasons: np.ndarray
    line_numbers: np.ndarray
    columns: list[ColumnUse]
    notes: list[str]
    features_confirmed: bool = False
    plan_overwritten: bool = False
    order_numbers: pd.Series | None = None
    leaks: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Typed samples in table order. A sample is a table row, or a case of an event log.

    A sample is mature, censored, or neither: finished, but started too recently to be representative.

    Attributes:
        features: (n, columns) float, categorical and datetime values. Levels that no mature sample has come last.
        target: (n,) the duration; for a censored sample its age at `as_of`, or NaN if that is unknown.
        censored: (n,) whether the sample is unfinished at `as_of`: it has no end or a later one, or is a case of
            an event log that was recently active. A case that starts after `as_of` has no sample.
        mature: (n,) whether the sample is finished and started long enough before `as_of`.
        start: (n,) start timestamps, if known.
        end: (n,) end timestamps, if known; NaT for a censored sample.
        planned: (n,) planned durations, if the table has them; NaN where missing.
        groups: (n,) codes of the groups that a split keeps together. Groups without a mature sample come last.
        as_of: When the table was exported, if it has dates.
        schema: The roles and formats of the columns.
        offset: The value added to durations before a logarithm in learning; 0 unless a training target is 0.
        provenance: The link to the table's rows, or None for a dataset from arrays.
    """

    features: pd.DataFrame
    target: np.ndarray
    censored: np.ndarray
    mature: np.ndarray
    start: np.ndarray | None
    end: np.ndarray | None
    planned: np.ndarray | None
    groups: np.ndarray | None
    as_of: np.datetime64 | None
    schema: Schema
    offset: float
    provenance: Provenance | None

    @classmethod
    def from_arrays(
        cls, features: pd.DataFrame | ArrayLike, target: ArrayLike, groups: ArrayLike | None = None
    ) -> Self:
        """Return a dataset of mature samples without dates.

        Args:
            features: (n, columns) numbers. The columns of an array are named x0, x1, ...
            target: (n,) numbers.
            groups: (n,) labels, which are encoded in order of appearance.
        """
        frame = features if isinstance(features, pd.DataFrame) else pd.DataFrame(features).add_prefix("x")
        names = tuple(map(str, frame.columns))
        return cls(
            features=frame.set_axis(names, axis=1).reset_index(drop=True),
            target=np.asarray(target, float),
            censored=np.zeros(len(frame), bool),
            mature=np.ones(len(frame), bool),
            start=None,
            end=None,
            planned=None,
            groups=None if groups is None else pd.factorize(np.asarray(groups))[0],
            as_of=None,
            schema=Schema(formats=dict.fromkeys(names, ColumnFormat(kind="number")), features=names),
            offset=0.0,
            provenance=None,
        )

    def __len__(self) -> int:
        return len(self.target)

    @property
    def start_column(self) -> str | None:
        """The feature that holds each sample's start, if there is one."""
        return self.schema.start if self.schema.start in self.features else None

    def take(self, sample_indices: np.ndarray) -> Self:
        """Return the samples at `sample_indices`, in that order. Category levels and group codes are unchanged.

        In the provenance, the rows of all other samples get the index -1 and, if they had none, an exclusion reason.
        """
        provenance = self.provenance
        if provenance is not None:
            new_indices = np.full(len(self) + 1, -1)  # The extra entry maps -1 to -1.
            new_indices[:-1][sample_indices] = np.arange(len(self.target[sample_indices]))
            sample_of_row = new_indices[provenance.sample_of_row]
            reasons = provenance.exclusion_reasons.copy()
            reasons[(sample_of_row < 0) & (reasons == "")] = NOT_SELECTED
            provenance = replace(provenance, sample_of_row=sample_of_row, exclusion_reasons=reasons)
        return replace(
            self,
            features=self.features.iloc[sample_indices].reset_index(drop=True),
            target=self.target[sample_indices],
            censored=self.censored[sample_indices],
            mature=self.mature[sample_indices],
            start=take_optional(self.start, sample_indices),
            end=take_optional(self.end, sample_indices),
            planned=take_optional(self.planned, sample_indices),
            groups=take_optional(self.groups, sample_indices),
            provenance=provenance,
        )


def take_optional(values: np.ndarray | None, indices: np.ndarray) -> np.ndarray | None:
    """Return `values[indices]`, or None if `values` is None."""
    return None if values is None else values[indices]
