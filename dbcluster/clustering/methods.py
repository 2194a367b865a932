"""Running the method that the options name, and drawing its clusters with prototypes."""

from dataclasses import replace
from importlib import import_module

import numpy as np

from dbcluster.arrays import NOISE, Floats, Ints
from dbcluster.clustering import tuning
from dbcluster.clustering.dendrogram import conformed, dense, level_hierarchy
from dbcluster.clustering.prototypes import bounded, draw, labels_of
from dbcluster.clustering.result import Clustering, Hierarchy, Method, Partition, Prototypes, Request
from dbcluster.options import GRAPH_METHODS, Options
from dbcluster.summaries import Summaries, as_counts


def cluster(summaries: Summaries, scale: Floats, options: Options, known: int | None = None) -> Clustering:
    """Cluster the summaries once each dimension is divided by its scale. The largest cluster is 0."""
    if not len(summaries):
        nothing = np.zeros(0, np.int64)
        return Clustering(nothing, level_hierarchy(nothing), Prototypes.unbounded(summaries.mean, nothing))
    if options.max_distance:
        prototypes, hierarchy = _by_distance(summaries, scale, options), None
    else:
        prototypes, hierarchy = _by_method(summaries, scale, options, known)
    labels = labels_of(prototypes, summaries.mean, scale)
    mass = np.bincount(labels + 1, summaries.weight, prototypes.label.max() + 2)[1:]
    rank = np.append(np.argsort(np.argsort(-mass, kind="stable")), NOISE)
    return assembled(rank[labels], hierarchy, replace(prototypes, label=rank[prototypes.label]))


def assembled(labels: Ints, hierarchy: Hierarchy | None, prototypes: Prototypes) -> Clustering:
    """With a hierarchy that has these clusters at one level. Noise is one more branch."""
    branch = dense(labels + 1)
    return Clustering(
        labels, conformed(hierarchy, branch) if hierarchy else level_hierarchy(branch), prototypes
    )


def _by_method(
    summaries: Summaries, scale: Floats, options: Options, known: int | None
) -> tuple[Prototypes, Hierarchy]:
    counted = as_counts(summaries.scaled(scale))
    n_clusters = options.n_clusters and min(options.n_clusters, len(summaries))
    request = Request(n_clusters, options.n_neighbors, options.metric == "cosine", tuning.TUNING, known)
    found = Partition(np.zeros(1, np.int64), level_hierarchy(np.zeros(1, np.int64)))
    if len(summaries) > 1:
        found = _method(options.method)(counted, request)
    labels, disputed = found.labels, found.disputed
    if options.noise or options.min_cluster_size:
        from dbcluster.clustering.noise import background, without_small

        disputed = None
        if options.noise and len(summaries) > 1:
            labels = np.where(background(counted, labels, request), NOISE, labels)
        labels = without_small(counted, summaries.weight, labels, options.min_cluster_size or 0, request)
    on_sphere = request.directions and options.method in GRAPH_METHODS
    if not options.noise:
        return draw(summaries, scale, labels, disputed, on_sphere), found.hierarchy
    # Only prototypes that follow a cluster's outline can tell that a new row is far from it.
    outline = draw(summaries, scale, labels, start=found.hierarchy.part)
    return bounded(outline, summaries, scale), found.hierarchy


def _by_distance(summaries: Summaries, scale: Floats, options: Options) -> Prototypes:
    from dbcluster.clustering.dbscan import cores

    core = cores(summaries.scaled(scale), options.radius, options.min_cluster_size or 0)
    if not len(core.summary):
        return Prototypes.unbounded(summaries.mean[:1], np.full(1, NOISE))
    return Prototypes(summaries.mean[core.summary], core.label, core.reach)


def _method(name: str) -> Method:
    """Imported on demand, since every imported kernel adds to the time to a first result."""
    home = "default" if name == "chameleon" else "chameleon.published" if name in GRAPH_METHODS else "classic"
    return getattr(import_module(f"{__package__}.{home}"), name)
