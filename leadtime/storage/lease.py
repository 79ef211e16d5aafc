"""A lock on S3: an object that its holder rewrites periodically, and empties to release it.

Every write is conditional on the version last seen, so only one of several contenders succeeds. No clocks are compared.
"""

import secrets
from contextlib import suppress
from threading import Event, Lock, Thread
from time import monotonic, sleep

from leadtime.errors import LeadtimeError
from leadtime.storage import s3

RENEWAL_SECONDS = 2.0
# A lease whose object is unchanged for this long has expired.
EXPIRY_SECONDS = 15.0


class Lease:
    """Acquired by the constructor, which raises `BlockingIOError` if it is held; renewed while the context is open."""

    def __init__(self, url: str) -> None:
        self._url, self._holder_id = url, secrets.token_hex(16).encode()
        self._released, self._renewal_lock = Event(), Lock()
        self._etag = self._wait_for_expiry()
        if not self._renew():
            raise BlockingIOError

    def __enter__(self) -> None:
        Thread(target=self._renew_until_released, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        with self._renewal_lock, suppress(OSError):
            self._released.set()
            self._write_if_held(b"")

    def check_held(self) -> None:
        """Raise `LeadtimeError` if the lease was lost, as it can be while a process is suspended or disconnected."""
        if monotonic() - self._renewed_at > EXPIRY_SECONDS / 2 and not self._renew():
            raise LeadtimeError(f"Another process has taken over the lock {self._url}.")

    def _wait_for_expiry(self) -> str | None:
        """Return the ETag of the released or expired lease, or None if there has been none."""
        first = current = self._read_heartbeat()
        deadline = monotonic() + EXPIRY_SECONDS
        while current and current.content and monotonic() < deadline:
            if current != first:
                raise BlockingIOError
            sleep(RENEWAL_SECONDS / 4)
            current = self._read_heartbeat()
        # A heartbeat in the last interval makes the write fail, since it is conditional on the first version.
        expected = first if current and current.content else current
        return expected.etag if expected else None

    def _renew_until_released(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS):
            with suppress(OSError):
                self._renew()

    def _renew(self) -> bool:
        with self._renewal_lock:
            if self._released.is_set():
                return True
            start_time = monotonic()
            if is_held := self._write_if_held(self._holder_id + secrets.token_hex(8).encode()):
                self._renewed_at = start_time
            return is_held

    def _write_if_held(self, content: bytes) -> bool:
        while (etag := s3.replace_object(self._url, content, self._etag)) is None:
            # If the reply to a successful write was lost, the unknown version is this holder's own.
            current = self._read_heartbeat()
            if current is None or not current.content.startswith(self._holder_id) or current.etag == self._etag:
                return False
            self._etag = current.etag
        self._etag = etag
        return True

    def _read_heartbeat(self) -> s3.StoredObject | None:
        try:
            return s3.read_object(self._url)
        except FileNotFoundError:
            return None
