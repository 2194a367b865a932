"""A model as one plain SELECT, which needs neither Python nor an extension."""

from dbcluster.export.query import to_sql

__all__ = ["to_sql"]
