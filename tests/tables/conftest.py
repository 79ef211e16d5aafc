import pytest


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text to a temporary file and returns its path."""

    def write(text, name="orders.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write
