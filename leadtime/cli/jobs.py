"""The commands for jobs on a cluster."""

import json
import sys
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from leadtime.cli.options import add_setting_options, drop_unset
from leadtime.cli.output import print_message, print_result
from leadtime.cli.tuning import run_with_progress
from leadtime.errors import LeadtimeError
from leadtime.messages import format_count, format_names

if TYPE_CHECKING:
    from leadtime.jobs.client import ClusterSize, JobClient
    from leadtime.jobs.store import JobStatus

_MAX_RUNS_SHOWN = 10

job_argument = click.argument("job_id", metavar="JOB")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask first.")
address_option = click.option(
    "--address",
    metavar="URL",
    envvar="LEADTIME_ADDRESS",
    show_envvar=True,
    required=True,
    help="The cluster's Jobs API, such as http://127.0.0.1:8265.",
)


@click.group()
def job() -> None:
    """Submit work to a Ray cluster, and fetch the results later.

    The cluster's token is read from ~/.ray/auth_token, or from the file that RAY_AUTH_TOKEN_PATH names.
    """


@job.command()
@click.argument("config")
@address_option
@click.option("--table", metavar="FILE", help="The table of a single run, unless CONFIG has a `path`.")
@click.option("--out", metavar="DIR", help="Keep the results at this path on the cluster, or at s3://BUCKET/PATH.")
@click.option("--upload/--no-upload", default=True, help="With --no-upload, the head reads the tables in place.")
@add_setting_options(("iterations", "population", "workers"))
def submit(config: str, address: str, **flags: Any) -> None:
    """Start the run or sweep in CONFIG, and print the job's name."""
    job_id = _create_client(address).submit(config, **drop_unset(flags))
    print_result(job_id)
    print_message(f"Submitted. Check its progress with `leadtime job status {job_id} --address {address}`.")


@job.command("list")
@address_option
@json_option
def list_jobs(address: str, as_json: bool) -> None:
    """List the cluster's jobs, oldest first."""
    statuses = _create_client(address).get_statuses()
    if as_json:
        _print_json([status.model_dump(mode="json") for status in statuses])
        return
    for status in statuses:
        width = max(len(other.id) for other in statuses)
        print_result(
            f"{status.id:{width}}  {status.submitted}  {status.state:11}  {_summarize_status(status)}".rstrip()
        )
    if not statuses:
        print_message("The cluster has no jobs.")


@job.command("status")
@job_argument
@address_option
@json_option
def show_status(job_id: str, address: str, as_json: bool) -> None:
    """Show the generations done, the best score, the time left, and the cluster's nodes and cores."""
    client = _create_client(address)
    _print_status(client.get_statuses(job_id)[0], client.get_cluster_size(), as_json)


@job.command()
@job_argument
@address_option
@click.option("--timeout", metavar="SECONDS", type=click.FloatRange(0), help="Stop waiting after this long.")
@json_option
def wait(job_id: str, address: str, timeout: float | None, as_json: bool) -> None:
    """Wait until a job ends, and show its status. The exit status is 0 only if the job is done."""
    client = _create_client(address)
    status = client.wait(job_id, timeout)
    _print_status(status, client.get_cluster_size(), as_json)
    if status.state != "done":
        raise LeadtimeError(f"The job {job_id} is not done: its state is {status.state}.")


@job.command("logs")
@job_argument
@address_option
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the job ends.")
def show_logs(job_id: str, address: str, follow: bool) -> None:
    """Print the job's output."""
    for chunk in _create_client(address).stream_logs(job_id, follow):
        click.echo(chunk, nl=False)  # The command on the head node has already respelled it.


@job.command()
@job_argument
@address_option
def stop(job_id: str, address: str) -> None:
    """Stop a job. It can be resumed."""
    print_result(f"Stopped {job_id}." if _create_client(address).stop(job_id) else f"{job_id} was not running.")


@job.command()
@job_argument
@address_option
def resume(job_id: str, address: str) -> None:
    """Continue a job that was stopped, failed or lost its head node."""
    _create_client(address).resume(job_id)
    print_result(f"Resumed {job_id}.")


@job.command()
@job_argument
@address_option
@click.option("--out", metavar="DIR", help="A new directory for the results. Default: the job's name.")
def fetch(job_id: str, address: str, out: str | None) -> None:
    """Copy a job's results to this machine."""
    is_complete = _create_client(address).fetch(job_id, out or job_id)
    print_result(
        f"Saved in {out or job_id}." + ("" if is_complete else " The job has not finished: these are partial results.")
    )


@job.command()
@job_argument
@address_option
@yes_option
def delete(job_id: str, address: str, yes: bool) -> None:
    """Remove a job, its tables and its results from the cluster."""
    _delete_jobs(_create_client(address), [job_id], yes)


@job.command()
@address_option
@click.option(
    "--older-than",
    metavar="DAYS",
    type=click.FloatRange(0, 100_000),
    required=True,
    help="The time since a job last ran.",
)
@click.option("--dry-run", is_flag=True, help="Print the jobs' names, and remove nothing.")
@yes_option
def prune(address: str, older_than: float, dry_run: bool, yes: bool) -> None:
    """Remove old jobs that have ended, with their tables and results."""
    client = _create_client(address)
    if not (job_ids := client.find_old_jobs(timedelta(days=older_than))):
        print_message(f"No job ended more than {older_than:g} days ago.")
    elif dry_run:
        print_result("\n".join(job_ids))
    else:
        _delete_jobs(client, job_ids, yes)


@job.command(hidden=True)
@job_argument
@click.argument("attempt_number", type=int)
def run(job_id: str, attempt_number: int) -> None:
    """Run a stored job. Ray starts this command on the head node."""
    from leadtime.jobs.saved_log import save_log
    from leadtime.jobs.store import StoredJob

    with save_log(StoredJob(job_id), attempt_number):
        # Here, so that the log has the cause if the import fails.
        from leadtime.jobs.runner import run_job

        run_with_progress(run_job, job_id)


def _create_client(address: str) -> JobClient:
    from leadtime.jobs.client import JobClient

    return JobClient(address)


def _delete_jobs(client: JobClient, job_ids: list[str], is_confirmed: bool) -> None:
    if not is_confirmed and sys.stdin.isatty():
        click.confirm(f"Delete {format_names(job_ids)} from the cluster, with any results?", abort=True, err=True)
    for job_id, kept_directory in client.delete(*job_ids).items():
        print_result(f"Deleted {job_id}." + (f" Its results in {kept_directory} are kept." if kept_directory else ""))


def _print_json(content: object) -> None:
    click.echo(json.dumps(content, indent=2))  # `print_result` would respell the settings in a note.


def _print_status(status: JobStatus, cluster_size: ClusterSize, as_json: bool) -> None:
    if as_json:
        _print_json(status.model_dump(mode="json") | cluster_size._asdict())
        return
    from leadtime.cli.display import format_progress

    lines = [f"{status.id}: {status.state}", status.note, _summarize_status(status)]
    lines += [f"  {run.run}: {format_progress(run)}" for run in status.progress[:_MAX_RUNS_SHOWN] if run.run]
    lines.append(f"Cluster: {format_count(cluster_size.nodes, 'node')}, {format_count(cluster_size.cores, 'core')}")
    lines.append(f"Results on the cluster: {status.results}")
    if status.state in ("stopped", "interrupted", "failed"):
        lines.append(f"Continue it with `leadtime job resume {status.id}`.")
    print_result("\n".join(filter(None, lines)))


def _summarize_status(status: JobStatus) -> str:
    from leadtime.cli.display import format_progress, format_time_left

    if status.runs > 1:
        parts = [f"{status.runs_ended}/{status.runs} runs ended"]
    else:
        parts = [format_progress(run).removeprefix(f"{status.state}, ") for run in status.progress]
    if status.seconds_left is not None:
        parts.append(format_time_left(status.seconds_left))
    return ", ".join(parts)


COMMANDS = (job,)
