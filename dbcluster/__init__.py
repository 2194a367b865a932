"""Clusters of any shape in DuckDB tables of any size."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dbcluster.errors import ClusterError

if TYPE_CHECKING:
    from dbcluster.batch import label
    from dbcluster.db.register import connect, register
    from dbcluster.estimator import BirchChameleon

__all__ = ["BirchChameleon", "ClusterError", "connect", "label", "register"]

# Imported on first use, so that the command line starts at once and optional packages stay optional.
_HOMES = {
    "BirchChameleon": "estimator",
    "connect": "db.register",
    "label": "batch",
    "register": "db.register",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
