import os
import time

import pytest

from leadtime.backends import processes
from leadtime.errors import WorkerCrashError


@pytest.mark.slow
def test_crash_is_detected_after_idle_timeout(monkeypatch):
    monkeypatch.setattr(processes, "IDLE_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(processes, "_idle_executors", [])
    with processes.open_process_backend(1) as backend:
        assert backend.gather([backend.submit(abs, -1)]) == [1]
        time.sleep(1)
        with pytest.raises(WorkerCrashError):
            backend.submit(os._exit, 1).result(timeout=30)
