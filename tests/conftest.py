import hashlib
import os
import signal
from pathlib import Path

# numba's cache misses a change to a compiled callee in another file, so the shared callees name its folder.
_ROOT = Path(__file__).parent.parent
_SHARED = b"".join(
    (_ROOT / "dbcluster" / name).read_bytes()
    for name in ("jit.py", "spatial/lanes.py", "spatial/balltree.py", "spatial/search.py")
)
_FLAVOUR = hashlib.sha256(_SHARED + os.environ.get("NUMBA_BOUNDSCHECK", "").encode()).hexdigest()[:12]
os.environ.setdefault("NUMBA_CACHE_DIR", str(_ROOT / ".numba_cache" / _FLAVOUR))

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
