import pytest

import dbcluster


@pytest.fixture(scope="module")
def registered():
    with dbcluster.connect() as connection:
        yield connection


@pytest.fixture
def con(registered):
    """An empty database. A module's tests share the connection, since registering takes longer than most."""
    registered.execute("ATTACH ':memory:' AS fresh; USE fresh")
    yield registered
    registered.execute("USE memory; DETACH fresh; RESET TimeZone")
