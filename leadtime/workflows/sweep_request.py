"""The record of what a sweep was asked to do: its first config, and that of each extension."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, Self

from pydantic import Field
from pydantic_core import to_jsonable_python

from leadtime.config.settings import EXECUTION_SETTINGS
from leadtime.config.sweep_plan import SweepTable, merge_plans, plan_sweep
from leadtime.dataset.summary import Record
from leadtime.tuning.result import TableSource


class StoredConfig(Record):
    config: dict[str, Any]  # each of its tables has a `name`
    flags: dict[str, Any]  # the settings that override `config`
    tables: list[TableSource]

    @classmethod
    def from_sources(cls, config: Mapping[str, Any], flags: dict[str, Any], sources: dict[str, TableSource]) -> Self:
        """`sources` has the tables of `config` in order, by name."""
        sections = [
            {**section, "name": name, "path": source.path or ""}
            for section, (name, source) in zip(config["tables"], sources.items(), strict=True)
        ]
        content = {"config": {**config, "tables": sections}, "flags": flags, "tables": list(sources.values())}
        return cls.model_validate(to_jsonable_python(content, fallback=list))


class SweepRequest(StoredConfig):
    extensions: list[StoredConfig] = Field(default_factory=list)
    # The settings that keep the behavior of the version that began the sweep. They apply to extensions too.
    defaults: dict[str, Any] = Field(default_factory=dict)

    def build_plan(self, **execution: Any) -> list[SweepTable]:
        """Return the runs of all configs, with the `execution` settings in place of the stored ones."""
        plans = (
            plan_sweep(_drop_execution(part.config), _drop_execution(part.flags) | execution, self.defaults)
            for part in (self, *self.extensions)
        )
        return reduce(merge_plans, plans)

    def get_sources(self) -> dict[str, TableSource]:
        """Return the latest source of each table, by name."""
        return {
            section["name"]: source
            for part in (self, *self.extensions)
            for section, source in zip(part.config["tables"], part.tables, strict=True)
        }


def _drop_execution(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in EXECUTION_SETTINGS}
