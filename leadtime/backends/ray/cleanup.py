"""A script that removes an embedded Ray's processes and directory if the driver is killed.

Usage: cleanup.py DIRECTORY PID...  Standard input is a pipe from the driver, and closes when the driver exits.
"""

import shutil
import sys
from contextlib import suppress

import psutil

if __name__ == "__main__":
    directory, *pids = sys.argv[1:]
    # Looked up now, so that psutil can detect a reused PID and refuse to signal it.
    processes = [process for process in psutil.process_iter() if str(process.pid) in pids]
    sys.stdin.read()
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=2)
    shutil.rmtree(directory, ignore_errors=True)
