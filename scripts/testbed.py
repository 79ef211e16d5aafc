"""Simulated hosts for tests and benchmarks, in network, PID and mount namespaces with no route out. Needs root."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

CLUSTER_SCRIPTS = Path(__file__).parents[1] / "cluster"
LEADTIME = (sys.executable, "-m", "leadtime")
_NAMESPACES = ("--net", "--pid", "--mount")
# The math libraries' variables select their routines, and therefore their rounding.
_INHERITED_PREFIXES = ("PATH", "LANG", "NUMBA_", "NPY_", "OPENBLAS_")


@cache
def find_missing_requirement() -> str | None:
    """Return why the testbed cannot run on this machine, or None if it can."""
    if missing := [program for program in ("unshare", "nsenter", "ip", "ss") if not shutil.which(program)]:
        return f"network namespaces need {', '.join(missing)}"
    probe = subprocess.run(["unshare", *_NAMESPACES, "--fork", "--mount-proc", "true"], capture_output=True)
    return "network namespaces need root" if probe.returncode else None


def wait_until[T](condition: Callable[[], T], description: str, timeout: float = 180, interval: float = 0.05) -> T:
    """Poll `condition` every `interval` seconds and return its first true result, or raise `TimeoutError`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Timed out after {timeout} s waiting for {description}.")
        time.sleep(interval)
    return result


def generate_orders(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, (row_count, 6)).round(2)
    hours = (x[:, 0] * x[:, 1] + 3 * np.sin(x[:, 2]) + x[:, 3] + 5) * rng.lognormal(0, 0.1, row_count)
    return pd.DataFrame(x, columns=list("abcdef")).assign(hours=hours.round(2))


class Host:
    """A host whose private directory is `home` from inside (the same path on every host) and `disk` from outside."""

    def __init__(self, home: Path, name: str, ip: str) -> None:
        self.home, self.name, self.ip = home, name, ip
        (home / name).mkdir()
        # The init process blocks on a pipe from this one, so the host terminates however this process exits.
        init_script = f"mount --bind {home / name} {home} && ip link set lo up && echo && read _"
        command = ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc", "bash", "-c", init_script]
        self._init_process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._init_process.stdout is not None and self._init_process.stdout.readline(), f"{name} did not start"
        self.pid = psutil.Process(self._init_process.pid).children()[0].pid
        self.disk = Path(f"/proc/{self.pid}/root{home}")
        self.environment = {
            **{name: value for name, value in os.environ.items() if name.startswith(_INHERITED_PREFIXES)},
            **dict.fromkeys(("HOME", "TMPDIR"), str(home)),
            "AWS_EC2_METADATA_DISABLED": "true",
            # The copy of leadtime under test, which need not be the installed one.
            "PYTHONPATH": str(CLUSTER_SCRIPTS.parent),
        }
        self._launchers: list[subprocess.Popen[str]] = []

    def start(self, *command: object, env: dict[str, str] | None = None, **options: Any) -> subprocess.Popen[str]:
        """Start `command` on this host. Its output goes to the host's log unless `options` redirect it."""
        # A shell's background jobs ignore SIGINT, and their children would inherit that.
        env_prefix = ("env", "--default-signal=INT", f"--chdir={self.home}")
        full_command = ["nsenter", f"--target={self.pid}", *_NAMESPACES, *env_prefix, *map(str, command)]
        with (self.home / f"{self.name}.log").open("a") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options
            self._launchers.append(
                subprocess.Popen(full_command, env=self.environment | (env or {}), text=True, **options)
            )
        return self._launchers[-1]

    def run(self, *command: object, status: int | None = 0, **options: Any) -> subprocess.CompletedProcess[str]:
        process = self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        stdout, stderr = process.communicate(timeout=300)
        assert status in (None, process.returncode), f"{command} exited with {process.returncode}:\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def find_processes(self, substring: str = "") -> list[psutil.Process]:
        namespace, matches = Path(f"/proc/{self.pid}/ns/pid").readlink(), []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                is_on_host = process.pid != self.pid and Path(f"/proc/{process.pid}/ns/pid").readlink() == namespace
                if is_on_host and process.status() != psutil.STATUS_ZOMBIE and substring in " ".join(process.cmdline()):
                    matches.append(process)
        return matches

    def wait_until_idle(self, substring: str = "") -> None:
        with suppress(TimeoutError):
            wait_until(lambda: not self.find_processes(substring), "processes to end", 20)
        assert not (remaining := self.find_processes(substring)), (
            f"Still running on {self.name}: {[process.name() for process in remaining]}"
        )

    def crash(self) -> None:
        """Simulate a power failure: kill every process with SIGKILL, and keep the disk."""
        while processes := self.find_processes():
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()

    def get_transferred_bytes(self) -> int:
        """Return the bytes sent plus the bytes received on eth0."""
        lines = Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()
        counts = next(line.partition(":")[2].split() for line in lines if "eth0:" in line)
        return int(counts[0]) + int(counts[8])

    def read_log(self) -> str:
        return (self.home / f"{self.name}.log").read_text()

    def close(self) -> None:
        self._init_process.communicate()
        for process in self._launchers:
            process.wait()


def get_program(launcher: subprocess.Popen[str]) -> psutil.Process:
    """Return the process to send signals to. `Host.start` returns its parent, nsenter."""
    return wait_until(psutil.Process(launcher.pid).children, "a program to start")[0]


class Network:
    def __init__(self, stack: ExitStack) -> None:
        # A short path, because socket paths are limited in length.
        self.home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lt", dir="/tmp")))
        self._stack, self._host_count = stack, 0
        self._switch = self._start_host("switch")
        self._run_ip_commands(self._switch, "link add name br0 up type bridge")

    def add_host(self, name: str, delay: float = 0.0) -> Host:
        """Start a host on the network. `delay` is added to each packet that it sends or receives, in seconds."""
        host, port = self._start_host(name), f"port{self._host_count}"
        if delay:
            link = Path(__file__).with_name("slow_link.py")
            relay = self._switch.start(sys.executable, link, port, "eth0", delay, stdout=subprocess.PIPE)
            assert relay.stdout is not None and relay.stdout.readline(), "the slow link did not start"
        else:
            self._run_ip_commands(self._switch, f"link add name {port} type veth peer name eth0")
        self._run_ip_commands(
            self._switch, f"link set {port} master br0 mtu 9000 up", f"link set eth0 netns {host.pid}"
        )
        self._run_ip_commands(host, f"address add {host.ip}/24 dev eth0", "link set eth0 mtu 9000 up")
        return host

    def _start_host(self, name: str) -> Host:
        self._host_count += 1
        host = Host(self.home, name, f"10.77.0.{self._host_count}")
        self._stack.callback(host.close)
        return host

    @staticmethod
    def _run_ip_commands(host: Host, *commands: str) -> None:
        command = ["nsenter", f"--target={host.pid}", "--net", "ip", "-batch", "-"]
        subprocess.run(command, input="\n".join(commands), text=True, check=True)


@contextmanager
def open_network() -> Iterator[Network]:
    with ExitStack() as stack:
        yield Network(stack)


class Cluster:
    """A head with no CPUs, two one-CPU workers and a client. Nodes are started on request, by the scripts in cluster/.

    The nodes' Python has our dependencies, but not leadtime.
    """

    def __init__(self, network: Network, delay: float = 0.0) -> None:
        self.head, self.client = network.add_host("head", delay), network.add_host("client")
        self.workers = [network.add_host("worker1"), network.add_host("worker2")]
        self.url, self.address = f"http://{self.head.ip}:8265", f"{self.head.ip}:6379"
        self.client.environment["LEADTIME_ADDRESS"] = self.url
        for node in (self.head, *self.workers):
            _create_venv_without_leadtime(node)
        # By default, Ray takes most of a minute to declare an unresponsive node dead.
        self.head.environment |= {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "1000"}
        self.nodes: dict[str, subprocess.Popen[str]] = {}

    def start_head(self) -> None:
        self._start_node(self.head, "head.sh", self.head.ip)
        self._wait_for_node(self.head)
        for host in (self.client, *self.workers):
            shutil.copytree(self.head.disk / ".ray", host.disk / ".ray", dirs_exist_ok=True)

    def start_workers(self, *workers: Host, wait: bool = True) -> None:
        for worker in workers or self.workers:
            self._start_node(worker, "worker.sh", self.head.ip, "--node-ip-address", worker.ip, "--num-cpus", 1)
        for worker in (workers or self.workers) if wait else ():
            self._wait_for_node(worker)

    def crash(self) -> None:
        for node in (self.head, *self.workers):
            node.crash()

    def stop(self) -> None:
        """Send SIGTERM to each node's script, and assert that no process remains."""
        for launcher in self.nodes.values():
            get_program(launcher).terminate()
        for node in (self.head, *self.workers):
            node.wait_until_idle()

    def run_job_command(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        return self.client.run(*LEADTIME, "job", *arguments, **options)

    def get_results_directory(self, job_id: str) -> Path:
        """Return the job's output directory on the head's disk, as seen from outside."""
        return self.head.disk / "leadtime-jobs" / job_id / "results"

    def _start_node(self, node: Host, script: str, *arguments: object) -> None:
        with (node.disk / "node.log").open("w") as log:
            memory_options = ("--object-store-memory", 300 * 2**20, "--memory", 2 * 2**30)
            command = (CLUSTER_SCRIPTS / script, *arguments, *memory_options)
            self.nodes[node.name] = node.start(*command, env={"PYTHONUNBUFFERED": "1"}, stdout=log, stderr=log)

    def _wait_for_node(self, node: Host) -> None:
        read_log = (node.disk / "node.log").read_text
        wait_until(lambda: "Ray runtime started" in read_log() or self.nodes[node.name].poll() is not None, node.name)
        assert self.nodes[node.name].poll() is None, read_log()


def _create_venv_without_leadtime(node: Host) -> None:
    venv.create(node.disk / "env", symlinks=True)
    (packages,) = (node.disk / "env/lib").glob("*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "leadtime" not in entry.name:
            (packages / entry.name).symlink_to(entry)
    ray = node.disk / "env/bin/ray"
    ray.write_text(f"#!{node.home}/env/bin/python\nfrom ray.scripts.scripts import main\nmain()\n")
    ray.chmod(0o755)
    del node.environment["PYTHONPATH"]
    node.environment["PATH"] = f"{node.home}/env/bin:{node.environment['PATH']}"
