"""Shows how a table would be read, before any tuning. It needs neither the solver nor Ray."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from leadtime.config.files import Config, load_run_config
from leadtime.config.settings import Settings
from leadtime.dataset.builder import build_dataset
from leadtime.dataset.description import summarize_dataset
from leadtime.dataset.summary import DatasetSummary, RowCounts
from leadtime.report.summary import format_inspection
from leadtime.tables.readers import Source, read_table


@dataclass(frozen=True, repr=False)
class Inspection:
    """How a table is read: its columns, the excluded rows, the split and the target's distribution."""

    rows: RowCounts
    data: DatasetSummary

    def __repr__(self) -> str:
        return format_inspection(self.rows, self.data)

    @property
    def description(self) -> dict[str, Any]:
        """Everything that is printed, as JSON values."""
        return {"rows": self.rows.model_dump(), **self.data.model_dump()}

    @property
    def columns(self) -> pd.DataFrame:
        """Each column's `name`, `type` and `use`, with the `reason` if it is left out."""
        return pd.DataFrame([column.model_dump() for column in self.data.columns])


def inspect(table: Source | None = None, *, config: Config | None = None, **settings: Any) -> Inspection:
    """Return how `tune` would read and split `table`, given the same `config` and `settings`.

    Raises:
        InputError: If the table or a setting is invalid.
    """
    source, config = load_run_config(config, table)
    resolved = Settings.from_layers(config, settings)
    return Inspection(*summarize_dataset(*build_dataset(read_table(source, **resolved.file_options), resolved)))
