"""A finished backtest, and its directory."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from leadtime.evaluation.backtest import BacktestRecord, BacktestScores
from leadtime.report.backtest_page import build_backtest_page
from leadtime.report.backtest_summary import format_backtest
from leadtime.report.page import Page
from leadtime.storage.artifacts import Artifact, ArtifactDirectory


@dataclass(frozen=True, repr=False)
class Backtest:
    """The predictions that would have been made at each origin, beside what happened."""

    record: BacktestRecord
    predictions: pd.DataFrame  # one row for each predicted order

    def __repr__(self) -> str:
        return format_backtest(self.scores)

    def _repr_html_(self) -> str:
        return self.build_page().to_fragment()

    @property
    def scores(self) -> BacktestScores:
        return BacktestScores(self.record, self.predictions)

    @property
    def origins(self) -> pd.DataFrame:
        """One row for each origin. `error` is missing unless it failed."""
        return pd.DataFrame([origin.model_dump() for origin in self.record.origins])

    @property
    def failed(self) -> pd.DataFrame:
        return self.origins.dropna(subset="error")

    def build_page(self) -> Page:
        return build_backtest_page(self.scores)

    def write_files(self, directory: ArtifactDirectory) -> None:
        """Write into a locked `directory`."""
        directory.write_frame(Artifact.BACKTEST_PREDICTIONS, self.predictions)
        directory.write_json(Artifact.BACKTEST, self.record.model_dump(mode="json"))
        directory.write_files(self.build_page().to_files())

    @classmethod
    def from_directory(cls, directory: ArtifactDirectory) -> Self:
        record = directory.read_record(Artifact.BACKTEST, BacktestRecord)
        return cls(record, directory.read_frame(Artifact.BACKTEST_PREDICTIONS))


def write_backtest_report(directory: ArtifactDirectory) -> None:
    page = Backtest.from_directory(directory).build_page()
    with directory.lock():
        directory.restrict_access(f"{directory}/{Artifact.BACKTEST_PREDICTIONS}")
        directory.write_files(page.to_files())
