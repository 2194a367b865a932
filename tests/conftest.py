import signal

import pytest
from hypothesis import settings

import dbcluster

# A background job ignores Ctrl-C, and so would the tests that send it, and their processes.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def con():
    with dbcluster.connect() as connection:
        yield connection
