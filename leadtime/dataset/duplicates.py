"""Detection of repeated rows, which a model would memorize if they were on both sides of a split."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from leadtime.dataset.identifiers import is_row_identifier
from leadtime.dataset.outcomes import Outcomes
from leadtime.tables.table import Table

_MIN_DISTINCT_ROWS = 20
_MAX_MEAN_GROUP_SIZE = 20


def find_duplicate_groups(
    table: Table, outcomes: Outcomes, ignored: Collection[str], fold_count: int
) -> np.ndarray | None:
    """Group the mature cases that agree in the target and in every column but identifiers and `ignored`.

    Returns:
        (cases,) group codes, numbered first over the mature cases. None if there are no duplicates, or if different
        orders can be expected to agree, since the columns take few distinct combinations of values.
    """
    mature = outcomes.mature_indices
    rows, codes = outcomes.cases.first_rows[mature], np.zeros(len(mature), np.int64)
    for name in table.cells:
        if name not in ignored and not is_row_identifier(column := table.get_column(name), rows):
            codes = pd.factorize(codes * len(column.texts) + column.codes[rows])[0]
            if codes.max() == len(mature) - 1:
                return None
    target_codes, targets = pd.factorize(outcomes.target[mature])
    groups = pd.factorize(codes * len(targets) + target_codes)[0]
    distinct_count, duplicate_count = codes.max() + 1, len(mature) - groups.max() - 1
    if distinct_count < max(_MIN_DISTINCT_ROWS, 2 * fold_count, len(mature) / _MAX_MEAN_GROUP_SIZE):
        return None
    # Different orders with equal features agree in the target only by chance.
    if duplicate_count < 0.5 * (len(mature) - distinct_count):
        return None
    case_groups = len(mature) + np.arange(len(outcomes.cases))
    case_groups[mature] = groups
    return case_groups
