"""A finished run, and its directory. Pages are imported late, since prediction needs none."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from leadtime.model.model import Model, copy_index
from leadtime.model.options import PredictionOptions
from leadtime.model.past_orders import PastOrders
from leadtime.report.summary import format_run
from leadtime.report.verdict import Verdict, judge_run
from leadtime.storage.artifacts import Artifact, ArtifactDirectory
from leadtime.storage.directory import Location
from leadtime.tables.readers import Source, read_table
from leadtime.tuning.result import RunResult
from leadtime.workflows.explain import Explanation, explain_table
from leadtime.workflows.saved_search import SavedSearch

if TYPE_CHECKING:
    from leadtime.report.page import Page


@dataclass(frozen=True, repr=False)
class Run:
    """A tuned model, with the record of how it was found and how accurate it is."""

    record: RunResult
    history: pd.DataFrame  # one row for each candidate
    rows: pd.DataFrame  # one row for each row of the table
    model: Model
    search: SavedSearch | None = None  # only with a Pareto front
    past_orders: PastOrders | None = None  # None for format 1

    def __repr__(self) -> str:
        return format_run(self.record, self.verdict)

    def _repr_html_(self) -> str:
        return self.build_page().to_fragment()

    @cached_property
    def verdict(self) -> Verdict:
        """Whether to use the model, and why."""
        return judge_run(self.record, self.rows)

    @cached_property
    def result(self) -> dict[str, Any]:
        """`record` and `verdict` as a dictionary, with the keys of `result.json`."""
        return {"verdict": self.verdict.model_dump(mode="json"), **self.record.to_dict()}

    def predict(
        self,
        table: Source,
        *,
        quantiles: Iterable[float] | float | None = None,
        as_of: date | str | None = None,
        due: str | None = None,
        explain: bool = False,
        sheet: str | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
    ) -> pd.DataFrame:
        """Predict each row of a data frame or a file. See `Model.predict`; here `explain` adds `similar_orders` too."""
        options = PredictionOptions.from_arguments(quantiles, as_of, due, explain)
        loaded = read_table(table, sheet, encoding, delimiter)
        return copy_index(table, self.model.predict_table(loaded, options, self.past_orders))

    def explain(
        self,
        table: Source,
        *,
        row: int | None = None,
        quantiles: Iterable[float] | float | None = None,
        as_of: date | str | None = None,
        due: str | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
    ) -> Explanation:
        """Explain each row of `table`, or only that at position `row`, from 1. Other arguments are as in `predict`."""
        options = PredictionOptions.from_arguments(quantiles, as_of, due)
        return explain_table(self.model, self.past_orders, read_table(table, sheet, encoding, delimiter), options, row)

    def save(self, folder: Location) -> None:
        """Write a run directory. Raises `InputError` unless `folder` is missing or empty."""
        with ArtifactDirectory(folder).lock_unused() as directory:
            directory.restrict_access(self.record.table.path, self.model.source_path)
            if self.search is not None:
                self.search.write_files(directory)
            self.write_files(directory)

    def build_page(self) -> Page:
        from leadtime.report.run_page import build_run_page

        return build_run_page(self.record, self.history, self.rows)

    def write_files(self, directory: ArtifactDirectory, report_files: Mapping[str, bytes] | None = None) -> None:
        """Write into a locked `directory`. `report_files` are rendered here unless they are given."""
        directory.write_frame(Artifact.HISTORY, self.history)
        directory.write_frame(Artifact.ROWS, self.rows)
        if self.past_orders is not None:
            directory.write_frame(Artifact.ORDERS, self.past_orders.frame)
        self.model.save(directory)
        directory.write_files(report_files or self.build_page().to_files())
        # Last, because its presence marks the run as complete.
        directory.write_json(Artifact.RESULT, self.result)

    @classmethod
    def from_directory(cls, directory: ArtifactDirectory) -> Self:
        model, record = Model.load(directory), directory.read_record(Artifact.RESULT, RunResult)
        search = SavedSearch.from_directory(directory) if record.front else None
        history, rows = directory.read_frame(Artifact.HISTORY), directory.read_frame(Artifact.ROWS)
        return cls(record, history, rows, model, search, PastOrders.from_directory(directory, model.ensemble))


def load(folder: Location) -> Run:
    """Open the finished run in the directory `folder`. No code from the files is executed.

    Raises:
        InputError: If the run is missing, unfinished or damaged, or has a newer format.
    """
    return Run.from_directory(ArtifactDirectory(folder))
