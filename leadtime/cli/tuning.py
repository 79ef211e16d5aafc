"""The commands that read past orders and tune."""

from collections.abc import Callable
from typing import Any

import click

import leadtime
from leadtime.cli.options import add_setting_options, config_option, directory_argument, drop_unset, out_option
from leadtime.cli.output import print_message, print_result
from leadtime.config.settings import EXECUTION_SETTINGS, UPDATE_SETTINGS, Settings, TableSettings
from leadtime.errors import LeadtimeError

moved_table_option = click.option("--table", metavar="FILE", help="Where the run's table is now, if it has moved.")


@click.command()
@click.option("--out", metavar="DIR", help="Keep the run in this new directory.")
@add_setting_options(EXECUTION_SETTINGS)
def demo(out: str | None, **flags: Any) -> None:
    """Tune on a bundled table of real flights."""
    from leadtime.dataset.demo import open_demo_file

    print_message("Learning the air time of flights from New York in 2013 (nycflights13, CC0).")
    baselines = ("median", "untuned_svr", "boosted_trees")
    config = {"target": "air_time", "unit": "minutes", "compare_with": baselines, "backend": "ray"}
    with open_demo_file() as table:
        run_with_progress(leadtime.tune, table, out=out, config=config, **drop_unset(flags))


@click.command()
@click.argument("table", required=False)
@config_option
@add_setting_options((*TableSettings.model_fields, "recipe", "seed", "folds"))
def inspect(table: str | None, config: str | None, **flags: Any) -> None:
    """Show how TABLE is read, before any tuning."""
    print_result(leadtime.inspect(table, config=config, **drop_unset(flags)))


@click.command()
@click.argument("table", required=False)
@out_option
@config_option
@add_setting_options(Settings.model_fields)
def tune(table: str | None, out: str, config: str | None, **flags: Any) -> None:
    """Tune a model on the past orders in TABLE.

    TABLE is a CSV, Excel or Parquet file, by default the `path` in --config.
    Say what to predict with --target, or with --start and --end.
    """
    run_with_progress(leadtime.tune, table, out=out, config=config, **drop_unset(flags))


@click.command()
@click.argument("run")
@click.argument("table")
@out_option
@add_setting_options(UPDATE_SETTINGS)
def update(run: str, table: str, **flags: Any) -> None:
    """Refit RUN on the fresh export TABLE, without a new search."""
    run_with_progress(leadtime.update, run, table, **drop_unset(flags))


@click.command()
@click.argument("config")
@out_option
@click.option("--extend", is_flag=True, help="Add to the sweep in --out the runs that CONFIG lists and it lacks.")
@add_setting_options(("iterations", "population", *EXECUTION_SETTINGS))
def sweep(config: str, out: str, **flags: Any) -> None:
    """Run the tables × optimizers × seeds that CONFIG lists."""
    run_with_progress(leadtime.sweep, config, out=out, **drop_unset(flags))


@click.command()
@directory_argument
@moved_table_option
@add_setting_options(EXECUTION_SETTINGS)
def resume(directory: str, **flags: Any) -> None:
    """Finish the interrupted run or sweep in DIR."""
    run_with_progress(leadtime.resume, directory, **drop_unset(flags))


@click.command()
@directory_argument
@click.option("--point", type=int, required=True, help="The point's number in the summary or the report.")
@out_option
@moved_table_option
def choose(directory: str, point: int, **flags: Any) -> None:
    """Take another point of DIR's Pareto front, without tuning again."""
    run_with_progress(leadtime.choose, directory, point, **drop_unset(flags))


def run_with_progress(function: Callable[..., Any], *arguments: Any, **settings: Any) -> Any:
    """Call `function` with a progress display; print and return its result. A sweep with failed runs is an error."""
    from leadtime.cli.display import show_progress

    with show_progress() as callback:
        result = function(*arguments, progress=callback, **settings)
    print_result(result)
    if settings.get("out"):
        print_message(f"\nSaved in {settings['out']}.")
    if isinstance(result, leadtime.Sweep) and len(result.failed):
        raise LeadtimeError(f"{len(result.failed)} of {len(result.summary)} runs failed.")
    return result


COMMANDS = (demo, inspect, tune, update, sweep, resume, choose)
