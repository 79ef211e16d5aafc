import pytest
import testbed


@pytest.fixture(scope="session")
def network():
    if reason := testbed.find_missing_requirement():
        pytest.skip(reason)
    with testbed.open_network() as network:
        yield network
