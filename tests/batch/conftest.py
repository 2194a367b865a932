import signal

import duckdb
import pytest

from tests.batch.cases import blobs


@pytest.fixture(autouse=True)
def signal_handlers():
    """The command line keeps its own until the process ends."""
    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in previous.items():
        signal.signal(number, handler)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def con(folder):
    """A connection that was never registered, with the table points(id, x, y, kind)."""
    with duckdb.connect() as connection:
        connection.execute(f"CREATE TABLE points AS {blobs(3000)}")
        yield connection
