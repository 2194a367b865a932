"""How good a labelling is, from two scans of its rows in flat memory."""

from dbcluster.validity.assessment import Assessment, ClusterProfile, Metric

__all__ = ["Assessment", "ClusterProfile", "Metric"]
