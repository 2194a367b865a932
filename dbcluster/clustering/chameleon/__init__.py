"""Chameleon (Karypis, Han and Kumar 1999) on weighted summaries: graph, partition, merge, cut."""

from dbcluster.clustering.chameleon.default import chameleon
from dbcluster.clustering.chameleon.published import karypis, rock, shatovska

__all__ = ["chameleon", "karypis", "rock", "shatovska"]
