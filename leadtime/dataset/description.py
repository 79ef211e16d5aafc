"""The roles of a table's rows, and the summary of a dataset and its split."""

from collections import Counter

import numpy as np
import pandas as pd

from leadtime.dataset.dataset import Dataset, Provenance
from leadtime.dataset.splits import Split
from leadtime.dataset.summary import DatasetSummary, RowCounts, SampleCounts, TargetSummary


def find_used_samples(dataset: Dataset) -> np.ndarray:
    """Return a mask of the samples whose rows are not set aside."""
    provenance = _get_provenance(dataset)
    return np.isin(np.arange(len(dataset)), provenance.sample_of_row[provenance.exclusion_reasons == ""])


def get_row_roles(dataset: Dataset, split: Split) -> np.ndarray:
    """Return "train", "test", "final" (used only by the refit) or "set_aside" for each row of the table.

    Raises:
        ValueError: If `dataset` was not built from a table.
    """
    roles = np.full(len(dataset) + 1, "set_aside", object)  # The extra entry is for the sample index -1.
    roles[np.flatnonzero(find_used_samples(dataset))] = "final"
    roles[split.train], roles[split.test] = "train", "test"
    return roles[_get_provenance(dataset).sample_of_row]


def select_samples(rows: pd.DataFrame, role: str) -> pd.DataFrame:
    """Return the first of a run's `rows` for each sample with `role`. In an event log, a sample has several rows."""
    return rows[rows["role"] == role].drop_duplicates("job")


def summarize_dataset(dataset: Dataset, split: Split) -> tuple[RowCounts, DatasetSummary]:
    """Return the number of table rows in each role, and a summary of the mature samples, columns and split.

    Raises:
        ValueError: If `dataset` was not built from a table.
    """
    provenance, role_counts = _get_provenance(dataset), Counter(get_row_roles(dataset, split))
    rows = RowCounts(
        read=role_counts.total(),
        used=role_counts.total() - role_counts["set_aside"],
        **{role: role_counts[role] for role in ("train", "test", "final", "set_aside")},
    )
    used, train, test = int(find_used_samples(dataset).sum()), len(split.train), len(split.test)
    return rows, DatasetSummary(
        jobs=SampleCounts(used=used, train=train, test=test, final=used - train - test),
        set_aside=dict(Counter(filter(None, provenance.exclusion_reasons)).most_common()),
        columns=provenance.columns,
        target=_summarize_target(dataset),
        split=split.kind,
        folds=len(split.folds),
        group=split.group,
        features_confirmed=provenance.features_confirmed,
        plan_overwritten=provenance.plan_overwritten,
        notes=provenance.notes,
    )


def _summarize_target(dataset: Dataset) -> TargetSummary:
    target = dataset.target[dataset.mature]
    quantiles = np.quantile(target, [0, 0.1, 0.5, 0.9, 1]).tolist()
    return TargetSummary(
        name=dataset.schema.target_name,
        unit=dataset.schema.unit,
        **dict(zip(("min", "p10", "median", "p90", "max"), quantiles, strict=True)),
        mean=float(target.mean()),
        zeros=int((target == 0).sum()),
        offset=dataset.offset,
    )


def _get_provenance(dataset: Dataset) -> Provenance:
    if dataset.provenance is None:
        raise ValueError("dataset.provenance is None: a dataset from arrays has no table rows to describe.")
    return dataset.provenance
