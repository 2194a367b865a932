"""BIRCH's classic global step, and CURE. Each summary counts as its weight in rows at its mean."""

from dbcluster.clustering.classic.agglomerative import average, complete, cure, single, ward
from dbcluster.clustering.classic.lloyd import kmeans

__all__ = ["average", "complete", "cure", "kmeans", "single", "ward"]
