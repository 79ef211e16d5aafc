"""Scores a saved model on newly finished orders, and compares that with its hold-out."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from leadtime.config.settings import Settings
from leadtime.dataset.builder import build_evaluation_dataset
from leadtime.dataset.cases import compute_group_codes
from leadtime.dataset.dataset import Dataset, Provenance
from leadtime.dataset.order_numbers import read_order_numbers
from leadtime.evaluation import drift
from leadtime.evaluation.metrics import DistributionMetrics, compute_distribution_metrics
from leadtime.evaluation.recognition import find_first_rows, find_known_samples
from leadtime.evaluation.windows import add_windows, select_holdout
from leadtime.report.evaluation import format_evaluation
from leadtime.report.findings import describe_exclusions
from leadtime.storage.directory import Location
from leadtime.tables.readers import Source, read_table
from leadtime.tables.table import Table
from leadtime.workflows.results import Run, load


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A model's accuracy on newly finished orders."""

    measures: pd.DataFrame  # for each measure: `hold_out`, `new`, `p_value` and `status`
    metrics: DistributionMetrics
    jobs: pd.DataFrame  # each order's `actual` and predictions
    is_training_table: bool  # if so, drift is not tested
    notes: list[str]
    unit: str | None

    def __repr__(self) -> str:
        return format_evaluation(self.measures, self.metrics, self.is_training_table, self.notes, self.unit)

    @property
    def errors(self) -> dict[str, Any]:
        """`metrics`, with the keys of a run's `result["test"]`."""
        return self.metrics.model_dump()

    @property
    def drifted(self) -> bool | None:
        """None if these orders cannot tell."""
        statuses = set(self.measures["status"])
        return True if drift.DRIFTED in statuses else None if statuses & {drift.TOO_FEW, drift.NOT_JUDGED} else False


def evaluate(
    run: Run | Location,
    table: Source,
    *,
    as_of: date | str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
) -> Evaluation:
    """Test whether the error, bias or coverage of `run` on the finished orders in `table` differs from its hold-out's.

    `as_of` is the table's export date. The other arguments are the settings of the same names.

    Raises:
        InputError: If the run or the table cannot be read, or the table has no finished order.
    """
    run, export_date = run if isinstance(run, Run) else load(run), Settings.from_layers(as_of=as_of).as_of
    model, loaded = run.model.reading(date_format, decimal), read_table(table, sheet, encoding, delimiter)
    dataset = build_evaluation_dataset(loaded, model.schema, model.features, export_date)
    assert dataset.provenance is not None
    provenance = replace(dataset.provenance, order_numbers=read_order_numbers(loaded, run.record.data.columns))
    dataset = replace(dataset, provenance=provenance, groups=_read_groups(run, loaded, dataset))
    is_known = find_known_samples(dataset, model.features, run.rows)
    if is_training_table := bool((is_known | dataset.censored).all()):
        is_known[:] = False
    new, offset = dataset.take(np.flatnonzero(~is_known)), model.target_transform.offset
    predictions, holdout = model.predict_features(new.features), select_holdout(run.rows, model.schema)
    tested = add_windows(predictions.assign(group=new.groups), new, holdout, model)
    measures = drift.detect_drift(holdout, tested, offset)
    if is_training_table:
        measures = measures.assign(p_value=np.nan, status=drift.NOT_JUDGED)
    is_scored = new.mature if new.mature.any() else ~new.censored
    samples = predictions.assign(actual=new.target, note=model.domain.build_notes(new.features))
    samples = samples[is_scored].reset_index(drop=True)
    notes = _build_notes(provenance, is_known, is_scored, len(tested), samples["note"])
    metrics = compute_distribution_metrics(new.target[is_scored], samples, offset)
    return Evaluation(measures, metrics, samples, is_training_table, notes, model.schema.unit)


def _read_groups(run: Run, table: Table, dataset: Dataset) -> np.ndarray | None:
    name = run.record.data.group
    if name is None or not table.has_column(name):
        return None
    return compute_group_codes(table.get_column(name).take(find_first_rows(dataset)).to_categorical())


def _build_notes(
    provenance: Provenance, is_known: np.ndarray, is_scored: np.ndarray, tested_count: int, prediction_notes: pd.Series
) -> list[str]:
    """`is_known` has an entry for each sample, and `is_scored` for each sample that is not known."""
    reasons = provenance.exclusion_reasons.copy()
    reasons[np.isin(provenance.sample_of_row, np.flatnonzero(is_known))] = "the model learned from them"
    reasons[np.isin(provenance.sample_of_row, np.flatnonzero(~is_known)[is_scored])] = ""
    notes = describe_exclusions(dict(Counter(filter(None, reasons)).most_common()))
    if tested_count > is_scored.sum():
        notes.append(
            f"The drift test uses {tested_count:,} orders, recent ones too, and allows for those that this export "
            "cannot show as finished."
        )
    findings = Counter(finding for note in prediction_notes if note for finding in note.split("; "))
    return [
        *notes,
        *provenance.notes,
        *(f"On {count:,} of these orders: {finding}." for finding, count in findings.most_common(3)),
    ]
