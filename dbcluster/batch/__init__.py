"""The batch job: label a whole table, and write the rows, the model, the clusters and the metrics."""

from dbcluster.batch.job import label
from dbcluster.batch.outcome import Summary

__all__ = ["Summary", "label"]
