"""The global step: from summaries to clusters, by any of the methods."""

from importlib import import_module

import numpy as np

from dbcluster.arrays import NOISE, Floats, Ints
from dbcluster.clustering.resolution import as_draws
from dbcluster.clustering.result import Clustering, Hierarchy, Method, Request
from dbcluster.options import GRAPH_METHODS, Options
from dbcluster.summaries import Summaries, as_counts


def cluster(summaries: Summaries, options: Options) -> Clustering:
    """Label summaries that stand in the clustered space, with the largest cluster first."""
    if len(summaries) < 2:
        nothing = np.zeros(len(summaries), np.int64)
        return Clustering(nothing, Hierarchy(nothing, np.empty((0, 2), np.int64), np.empty(0)))
    counted = (as_draws if options.method in GRAPH_METHODS else as_counts)(summaries)
    n_clusters = options.n_clusters and min(options.n_clusters, len(summaries))
    found = _method(options.method)(counted, Request(n_clusters, options.n_neighbors))
    labels = found.labels
    if options.noise:
        from dbcluster.clustering.noise import background

        labels = np.where(background(counted, labels), NOISE, labels)
    return Clustering(largest_first(labels, summaries.weight), found.hierarchy)


def largest_first(labels: Ints, weight: Floats) -> Ints:
    mass = np.bincount(labels + 1, weight)[1:]
    rank = np.append(np.argsort(np.argsort(-mass, kind="stable")), NOISE)
    return rank[labels]


def _method(name: str) -> Method:
    """Imported on demand, since every imported kernel adds to the time to a first result."""
    family = "chameleon" if name in GRAPH_METHODS else "classic"
    return getattr(import_module(f"{__name__}.{family}"), name)
