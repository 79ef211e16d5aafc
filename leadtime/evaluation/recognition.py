"""Recognizes a run's training samples in a later export, whatever its row order and file format."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from leadtime.dataset.censoring import compute_ages
from leadtime.dataset.dataset import Dataset
from leadtime.dataset.outcomes import TOO_RECENT

# Order numbers identify samples if this fraction of the samples that share one also share their content.
_MIN_UNEDITED_FRACTION = 0.5


def describe_rows(dataset: Dataset, feature_names: Sequence[str]) -> pd.DataFrame:
    """Return the columns of `rows.parquet` that `evaluate` reads, with one row for each row of the table.

    Returns:
        `order`, the order number; `group`, the code of the split's group; `age`, the duration from the start to the
        table's last end; and for a finished sample `fingerprint`, a hash of its start, `feature_names` and target.
    """
    provenance = dataset.provenance
    assert provenance is not None
    samples = pd.DataFrame(
        {
            "group": pd.Series(dataset.groups, range(len(dataset)), "Int64"),
            "age": compute_observable_durations(dataset)[1],
            "fingerprint": pd.Series(compute_fingerprints(dataset, feature_names), dtype="Int64").mask(
                dataset.censored
            ),
        }
    )
    rows = samples.reindex(provenance.sample_of_row).reset_index(drop=True)
    return rows.assign(order=pd.Series(provenance.order_numbers, rows.index, "str"))


def compute_observable_durations(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the durations (n,) from each start to the first and to the last end; -inf and inf without dates.

    An export may have been filtered to any period that contains these ends. Conditioning on them is valid whether
    it was or not, so its filter need not be known.
    """
    start, end, calendar = dataset.start, dataset.end, dataset.schema.calendar
    if start is None or end is None or calendar is None or np.isnat(end).all():
        return np.full(len(dataset), -np.inf), np.full(len(dataset), np.inf)
    lower, upper = (compute_ages(start, limit, calendar) for limit in (np.nanmin(end), np.nanmax(end)))
    return np.nan_to_num(lower, nan=-np.inf), np.nan_to_num(upper, nan=np.inf)


def compute_fingerprints(dataset: Dataset, feature_names: Sequence[str]) -> np.ndarray:
    """Return a hash (n,) of each sample's typed values. The plan is omitted, since a table need not have it."""
    columns = [dataset.features[name] for name in sorted(feature_names) if name != dataset.schema.planned]
    columns += [pd.Series(values) for values in (dataset.start, dataset.target) if values is not None]
    return _hash_columns(columns)


def find_known_samples(dataset: Dataset, feature_names: Sequence[str], rows: pd.DataFrame) -> np.ndarray:
    """Return the mask of the finished samples of `dataset` that were already finished in a run's table.

    Args:
        dataset: The samples of the later export.
        feature_names: The model's features.
        rows: The run's rows. Those of format 1 lack the columns of `describe_rows`, so only their targets are compared.
    """
    finished = np.flatnonzero(~dataset.censored)
    samples = dataset.take(finished)
    # The rows of an event log's case are one sample. Those of a recent case have no `job`, but equal fingerprints.
    old = rows[rows["job"].notna() & ~rows["job"].duplicated()]
    if "fingerprint" in rows:
        recent = rows[rows["reason"] == TOO_RECENT]
        old = pd.concat([old, recent.drop_duplicates(["order", "fingerprint"]) if dataset.schema.case else recent])
        is_match = _match_samples(samples, feature_names, old)
    else:
        is_match = _match_oldest(_hash_columns([pd.Series(samples.target)]), _hash_columns([old["actual"]]), samples)
    is_covered = _find_covered_period(is_match, samples.end)
    # The run's table may have held ends beyond its last start. Format 1 cannot match its most recent starts.
    if "fingerprint" in rows and samples.start is not None and is_covered.any():
        is_covered &= samples.start <= np.nanmax(samples.start[is_match])
    is_known = np.zeros(len(dataset), bool)
    is_known[finished] = is_match | is_covered
    return is_known


def find_first_rows(dataset: Dataset) -> np.ndarray:
    """Return the index (n,) of each sample's first row in the table."""
    assert dataset.provenance is not None
    samples, first_rows = np.unique(dataset.provenance.sample_of_row, return_index=True)
    return first_rows[samples >= 0]


def _match_samples(samples: Dataset, feature_names: Sequence[str], old: pd.DataFrame) -> np.ndarray:
    keys, old_keys = compute_fingerprints(samples, feature_names), old["fingerprint"].to_numpy(np.int64)
    assert samples.provenance is not None
    if (row_numbers := samples.provenance.order_numbers) is not None:
        numbers = row_numbers.iloc[find_first_rows(samples)].reset_index(drop=True)
        old_numbers = old["order"].reset_index(drop=True)
        pairs = _hash_columns([numbers, pd.Series(keys)])
        old_pairs = _hash_columns([old_numbers, pd.Series(old_keys)])
        is_unedited = _match_multiset(pairs, old_pairs)
        is_edited = np.zeros(len(keys), bool)
        remaining = ~is_unedited & numbers.notna().to_numpy()
        is_edited[remaining] = _match_multiset(
            _hash_columns([numbers[remaining]]), _hash_columns([old_numbers[~_match_multiset(old_pairs, pairs)]])
        )
        # A counter that restarts in each export gives equal numbers to different orders.
        if is_unedited.sum() > _MIN_UNEDITED_FRACTION * (is_unedited | is_edited).sum():
            return np.asarray(is_unedited | is_edited)
    is_match = _match_multiset(keys, old_keys)
    # Without dates, different orders have equal fingerprints about as often as the old ones have among themselves.
    chance_rate = pd.Series(old_keys).duplicated(keep=False).mean() if samples.start is None else 0
    return is_match if is_match.mean() > 2 * chance_rate else _match_oldest(keys, old_keys, samples)


def _match_oldest(keys: np.ndarray, old_keys: np.ndarray, samples: Dataset) -> np.ndarray:
    """Match keys that different samples can share, if the oldest agree with `old_keys` far better than by chance."""
    indices = np.arange(len(keys))
    orderings = [indices, indices[::-1]] if samples.start is None else [np.argsort(samples.start, kind="stable")]
    oldest = max(
        (ordering[: len(old_keys)] for ordering in orderings),
        key=lambda candidates: _match_multiset(keys[candidates], old_keys).sum(),
    )
    is_match = np.zeros(len(keys), bool)
    is_match[oldest] = _match_multiset(keys[oldest], old_keys)
    # Two independent Poisson counts with mean k leave about sqrt(k / pi) samples unmatched.
    chance_mismatch_count = np.sqrt(np.unique(old_keys, return_counts=True)[1] / np.pi).sum()
    return is_match & (len(old_keys) - is_match.sum() < chance_mismatch_count / 2)


def _find_covered_period(is_match: np.ndarray, end: np.ndarray | None) -> np.ndarray:
    """Return the mask of the samples that ended while most were matches. The others among them were edited since."""
    if end is None or np.isnat(end).all():
        return np.zeros(len(is_match), bool)
    balance = pd.Series(np.where(is_match, 1, -1)).groupby(end).sum().cumsum()
    return np.asarray((end <= balance.idxmax()) & (balance.max() > 0))


def _match_multiset(keys: np.ndarray, old_keys: np.ndarray) -> np.ndarray:
    """Return the mask of the `keys` that are in `old_keys`, each of which is matched at most once."""
    series = pd.Series(keys)
    return (series.groupby(keys).cumcount() < series.map(pd.Series(old_keys).value_counts())).to_numpy()


def _hash_columns(columns: Sequence[pd.Series]) -> np.ndarray:
    frame = pd.DataFrame({index: _normalize_values(values) for index, values in enumerate(columns)})
    return pd.util.hash_pandas_object(frame, index=False).to_numpy().view(np.int64)


def _normalize_values(values: pd.Series) -> np.ndarray:
    """Drop the precision that a change of file format can lose."""
    if values.dtype.kind == "M":
        return values.dt.round("s").to_numpy("datetime64[s]").view(np.int64)
    if values.dtype.kind == "i":  # a hash: parsed numbers are floats
        return values.to_numpy()
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.nan_to_num(values.to_numpy(np.float32), nan=np.inf) + 0.0  # Adding 0 turns -0 into 0.
    return values.astype("str").fillna("").to_numpy(object)
