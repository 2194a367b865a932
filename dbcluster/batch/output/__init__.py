"""Where the four outputs go: tables, files, or a folder of parts with files beside it."""

import os
from typing import Any

from dbcluster.batch.file_types import format_of, is_url, names_folder
from dbcluster.batch.output.destination import Destination
from dbcluster.batch.output.files import FileOutputs, FolderOutputs
from dbcluster.batch.output.tables import TableOutputs
from dbcluster.db.names import TableName
from dbcluster.errors import ClusterError, Option


def destination_of(into: Any) -> Destination:
    if not isinstance(into, str | os.PathLike):
        raise ClusterError(Option("into"), f" must name a table, a file or a folder, not {into!r}.")
    name = os.fspath(into)
    if is_url(name):
        raise ClusterError(f"{name} cannot be written all or nothing. Write to a local path, and upload it.")
    if names_folder(name) or (not isinstance(into, str) and os.path.isdir(name)):
        return FolderOutputs(name)
    if found := format_of(name):
        return FileOutputs(name, found)
    if not isinstance(into, str) or (("/" in name or os.sep in name) and not name.endswith('"')):
        raise ClusterError(
            f"The format of {name} is unknown. End it with .parquet, .csv, .tsv, .json or .jsonl, "
            "or with a slash for a folder."
        )
    return TableOutputs(TableName.parse(name))
