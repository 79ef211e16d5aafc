"""Against an in-memory bucket. tests/cluster/test_bucket.py has the races on a real server."""

import pytest

from leadtime import LeadtimeError
from leadtime.storage import lease, s3

URL = "s3://plant/run/.lock"


@pytest.fixture(autouse=True)
def objects(monkeypatch):
    objects = {}

    def read_object(url):
        if url not in objects:
            raise FileNotFoundError
        return objects[url]

    def replace_object(url, content, expected_etag):
        if expected_etag != (objects[url].etag if url in objects else None):
            return None
        objects[url] = s3.StoredObject(content, f'"{content.hex()}"')
        return objects[url].etag

    monkeypatch.setattr(s3, "read_object", read_object)
    monkeypatch.setattr(s3, "replace_object", replace_object)
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.02)
    return objects


def test_expired_lease_is_taken_over_and_previous_holder_cannot_release_it(objects, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.1)
    expired = lease.Lease(URL)
    with lease.Lease(URL):
        with pytest.raises(LeadtimeError, match="taken over"), expired:
            expired.check_held()
        assert objects[URL].content
    assert not objects[URL].content


def test_renewed_lease_is_refused_until_released():
    with lease.Lease(URL), pytest.raises(BlockingIOError):
        lease.Lease(URL)
    lease.Lease(URL).check_held()


def test_lease_survives_lost_reply(objects, monkeypatch):
    replace_object = s3.replace_object

    def lose_first_reply(*arguments):
        monkeypatch.setattr(s3, "replace_object", replace_object)
        replace_object(*arguments)
        return replace_object(*arguments)

    monkeypatch.setattr(s3, "replace_object", lose_first_reply)
    with lease.Lease(URL):
        assert objects[URL].content
    assert not objects[URL].content
