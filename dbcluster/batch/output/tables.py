"""Outputs as tables, which the transaction makes atomic."""

from collections.abc import Mapping
from typing import Any

from dbcluster.batch.output.destination import SUFFIXES, is_source, taken
from dbcluster.batch.session import Session, private_name
from dbcluster.batch.source.lineage import Lineage
from dbcluster.db.names import TableName, identifier
from dbcluster.errors import ClusterError
from dbcluster.options import folded


class TableOutputs:
    """Tables get their names last, since a failed job must not roll back a transaction of the caller's."""

    kind = "table"

    def __init__(self, name: TableName) -> None:
        self._names = {output: name.with_suffix(suffix) for output, suffix in SUFFIXES.items()}
        self._schema: tuple[str, ...] = ()
        self._staged: dict[str, TableName] = {}

    @property
    def names(self) -> dict[str, str]:
        return {output: str(name) for output, name in self._names.items()}

    def protect(self, session: Session, lineage: Lineage, outputs: list[str], replace: bool) -> None:
        for output in self._existing(session).keys() & outputs:
            if lineage.reads_table(session, self._in_schema(self._names[output].parts[-1])):
                raise is_source(self._names[output])

    def claim(self, session: Session, replace: bool) -> None:
        for output, kind in self._existing(session).items():
            if kind == "VIEW":
                raise ClusterError(f"{self._names[output]} is a view. Choose another name, or drop the view.")
            if not replace:
                raise taken(self._names[output])

    def is_shared(self, session: Session) -> bool:
        return not session.in_callers_transaction and self._schema[0] != "temp"

    def write(self, session: Session, output: str, query: str) -> str:
        staged = self._staged[output] = self._in_schema(private_name())
        if session.in_callers_transaction:
            session.at_end(session.rows, f"DROP TABLE IF EXISTS {staged.sql}")
        session.rows(f"CREATE {'TEMP' if self._schema[0] == 'temp' else ''} TABLE {staged.sql} AS {query}")
        return staged.sql

    def publish(self, session: Session) -> None:
        for output, staged in self._staged.items():
            name = self._names[output].parts[-1]
            session.rows(f"DROP TABLE IF EXISTS {self._in_schema(name).sql}")
            session.rows(f"ALTER TABLE {staged.sql} RENAME TO {identifier(name)}")
        session.commit()

    def published(self, session: Session, read_options: Mapping[str, Any]) -> dict[str, str]:
        return {output: name.sql for output, name in self._names.items()}

    def _existing(self, session: Session) -> dict[str, str]:
        """The outputs whose names are taken, each with the type of its table."""
        self._schema = self._schema or _schema_of(session, self._names["rows"])
        present = session.rows(
            "SELECT table_name, table_type FROM information_schema.tables "
            "WHERE table_catalog = ? AND table_schema = ?",
            *self._schema,
        )
        kinds = {folded(table): kind for table, kind in present}
        names = {output: folded(name.parts[-1]) for output, name in self._names.items()}
        return {output: kinds[name] for output, name in names.items() if name in kinds}

    def _in_schema(self, table: str) -> TableName:
        return TableName((*self._schema, table))


def _schema_of(session: Session, name: TableName) -> tuple[str, str]:
    """The database and schema in which CREATE TABLE would put the name. Trying could abort a transaction."""
    database, schema = session.rows("SELECT current_database(), current_schema()")[0]
    prefix = name.parts[:-1]
    readings = [prefix or (database, schema)]
    if len(prefix) == 1:
        readings = [(database, *prefix), (*prefix, "main")]
    schemas = session.rows(
        "SELECT database_name, schema_name, readonly FROM duckdb_schemas() JOIN duckdb_databases() "
        "USING (database_name)"
    )
    for reading in readings:
        for database, schema, read_only in schemas:
            if (folded(database), folded(schema)) != tuple(map(folded, reading)):
                continue
            if read_only:
                raise ClusterError(f"The database {database} is read-only. Write to files instead.")
            return database, schema
    raise ClusterError(
        f"There is no schema {TableName(prefix)} for the table {name}. Create it, put a name that has a "
        "dot in double quotes, or end a file's name with .parquet, .csv or .json."
    )
