import pytest
import testbed


@pytest.fixture(scope="module")
def client():
    """A host with a network interface, on which Ray would listen by default."""
    if reason := testbed.find_missing_requirement():
        pytest.skip(reason)
    with testbed.open_network() as network:
        host = network.add_host("client")
        testbed.generate_orders(1300).to_csv(host.disk / "orders.csv", index=False)
        yield host
