"""The dbt-duckdb plugin. In the profile: `plugins: [{module: dbcluster.dbt}]`."""

from dbt.adapters.duckdb.plugins import BasePlugin
from duckdb import DuckDBPyConnection

from dbcluster.db.register import register


class Plugin(BasePlugin):
    def configure_cursor(self, cursor: DuckDBPyConnection) -> None:
        """Each of dbt's threads has its own cursor, and temporary macros belong to one."""
        register(cursor)
