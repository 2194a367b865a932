"""The four outputs of a job, and the refusals that every kind of destination shares."""

from dbcluster.errors import ClusterError

SUFFIXES = {"rows": "", "model": "_model", "clusters": "_clusters", "metrics": "_metrics"}


def refuse_taken(name: object) -> None:
    raise ClusterError(f"{name} already exists. Choose another name, or pass replace=True.")


def refuse_source(name: object) -> None:
    raise ClusterError(f"Writing {name} would change the source. Choose another destination.")
