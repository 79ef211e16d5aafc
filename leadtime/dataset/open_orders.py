"""Records in a dataset's provenance what is assumed of its open and recent orders."""

from dataclasses import replace

import numpy as np

from leadtime.dataset.calendar import format_date
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.outcomes import TOO_RECENT
from leadtime.dataset.snapshot import take_snapshot

STALE = "stale: open for far longer than finished orders like it took"


def describe_open_orders(dataset: Dataset) -> Dataset:
    """Return `dataset` with recent orders no longer set aside, stale ones named as such, and notes on both."""
    provenance, snapshot, notes = dataset.provenance, take_snapshot(dataset), []
    assert provenance is not None
    reasons = np.where(provenance.exclusion_reasons == TOO_RECENT, "", provenance.exclusion_reasons)
    reasons[np.isin(provenance.sample_of_row, snapshot.stale_samples)] = STALE
    if open_count := int((~snapshot.observed).sum()):
        assert dataset.as_of is not None
        notes.append(
            f"Open orders cannot be tested on, but the model learns that each takes longer than its age on "
            f"{format_date(dataset.as_of)}: {open_count:,}. Give `as_of` if the export is later."
        )
    if stale_count := len(snapshot.stale_samples):
        notes.append(
            f"{snapshot.stale_fraction:.1%} of the old orders are still open, so that fraction of all orders is "
            f"assumed never to close. Open orders that are taken to be stale: {stale_count:,}. Predictions are for "
            "orders that do close."
        )
    if snapshot.truncation is not None:
        notes.append(
            "The table omits its open orders, so slow recent ones are missing from it. Slow orders get more weight to "
            "make up for that. An export with the open orders gives a better model."
        )
    return replace(
        dataset, provenance=replace(provenance, exclusion_reasons=reasons, notes=[*provenance.notes, *notes])
    )
