"""Run by test_bucket.py on a host that reaches the S3 server. Prints its observations as JSON."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import boto3

from leadtime.errors import InputError
from leadtime.storage import lease, s3
from leadtime.storage.directory import Directory

CONTENDER_COUNT = 2
VERSIONS = [b"a" * 3_000_000, b"b" * 100_000]
directory = Directory("s3://plant/faults")


def read_size():
    content = directory.read("checkpoint")
    return len(content) if content in VERSIONS else -1


def write_versions(write_count):
    for index in range(write_count):
        directory.write("checkpoint", VERSIONS[index % 2])


def interrupt_write(delay):
    with suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, delay)
        write_versions(100)
    return read_size()


def read_during_rewrite():
    with ThreadPoolExecutor(1) as executor:
        writer, sizes = executor.submit(write_versions, 16), []
        while not writer.done():
            sizes.append(read_size())
        writer.result()
    return sizes


def count_holders(url):
    """Every contender finds the lease available before any of them writes."""
    barrier = Barrier(CONTENDER_COUNT)

    class SynchronizedLease(lease.Lease):
        def _wait_for_expiry(self):
            etag = super()._wait_for_expiry()
            barrier.wait()
            return etag

    def acquire_lease(_):
        with suppress(BlockingIOError):
            return SynchronizedLease(url) is not None
        return False

    with ThreadPoolExecutor(CONTENDER_COUNT) as executor:
        return sum(executor.map(acquire_lease, range(CONTENDER_COUNT)))


def get_missing_bucket_error():
    try:
        with Directory("s3://absent/run").lock():
            return None
    except InputError as error:
        return str(error)


signal.signal(signal.SIGALRM, signal.default_int_handler)
lease.RENEWAL_SECONDS = lease.EXPIRY_SECONDS = 0.01
write_versions(2)
s3.write_object("s3://plant/started/sweep.json", b"{}")
observations = {
    "sizes": list(map(len, VERSIONS)),
    "sizes_after_interrupt": [interrupt_write(milliseconds / 1000) for milliseconds in range(1, 40, 2)],
    "sizes_during_rewrite": read_during_rewrite(),
    # The lease is first new, and then expired.
    "holder_counts": [count_holders("s3://plant/lease") for _ in range(2)],
    "missing_bucket": get_missing_bucket_error(),
    "buckets": [bucket["Name"] for bucket in boto3.client("s3").list_buckets()["Buckets"]],
}
print(json.dumps(observations))
