"""Forward frames between two new TAP devices after a delay, for kernels without netem. Usage: NAME NAME SECONDS"""

import fcntl
import os
import select
import struct
import sys
from collections import deque
from contextlib import suppress
from time import monotonic

TUNSETIFF, TAP_WITHOUT_HEADER = 0x400454CA, 0x1002


def open_tap(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), TAP_WITHOUT_HEADER))
    return device


def relay_frames(first: int, second: int, delay: float) -> None:
    queue: deque[tuple[float, int, bytes]] = deque()
    while True:
        timeout = max(queue[0][0] - monotonic(), 0) if queue else None
        for device in select.select([first, second], [], [], timeout)[0]:
            queue.append((monotonic() + delay, second if device == first else first, os.read(device, 65536)))
        while queue and queue[0][0] <= monotonic():
            with suppress(OSError):  # The peer may not be up yet.
                os.write(*queue.popleft()[1:])


if __name__ == "__main__":
    devices = open_tap(sys.argv[1]), open_tap(sys.argv[2])
    print("ready", flush=True)
    relay_frames(*devices, float(sys.argv[3]))
