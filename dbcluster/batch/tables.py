"""Outputs as tables, which the transaction makes atomic."""

import pyarrow as pa

from dbcluster.batch.outputs import SUFFIXES, refuse_source, refuse_taken
from dbcluster.batch.session import Session, private_name
from dbcluster.batch.source import Source
from dbcluster.db.names import TableName, identifier
from dbcluster.errors import ClusterError
from dbcluster.tables.columns import folded


class TableOutputs:
    """Private names keep a failed job out of a caller's transaction, which it cannot roll back."""

    def __init__(self, name: TableName) -> None:
        self._names = {output: name.with_suffix(suffix) for output, suffix in SUFFIXES.items()}
        self._schema: tuple[str, ...] = ()
        self._staged: dict[str, TableName] = {}

    @property
    def names(self) -> dict[str, str]:
        return {output: str(name) for output, name in self._names.items()}

    def claim(self, session: Session, source: Source, replace: bool) -> None:
        self._schema = _schema_of(session, self._names["rows"])
        present = session.rows(
            "SELECT table_name, table_type FROM information_schema.tables "
            "WHERE table_catalog = ? AND table_schema = ?",
            *self._schema,
        )
        kinds = {folded(table): kind for table, kind in present}
        taken = [name for name in self._names.values() if folded(name.parts[-1]) in kinds]
        scanned = source.tables(session) if taken else set()
        for name in taken:
            if tuple(map(folded, self._in_schema(name.parts[-1]).parts)) in scanned:
                refuse_source(name)
            if kinds[folded(name.parts[-1])] == "VIEW":
                raise ClusterError(f"{name} is a view. Choose another name, or drop the view.")
        if taken and not replace:
            refuse_taken(taken[0])

    def is_shared(self, session: Session) -> bool:
        return not session.in_callers_transaction and self._schema[0] != "temp"

    def write(self, session: Session, output: str, query: str, sample: pa.RecordBatch | None = None) -> str:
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

    def published(self, output: str) -> str:
        return self._names[output].sql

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
