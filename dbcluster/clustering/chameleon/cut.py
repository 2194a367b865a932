"""From a merge tree to a label for each part."""

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.clustering.chameleon.merge import APART, Tree

TINY = 1 / 300  # a smaller share of the rows is never a cluster
STANDS_OUT, SURE = 1.5, 1.3


def standing_out(tree: Tree, leaf_height: Floats) -> Ints:
    """The disjoint subtrees that stand out most from their own inner heights. Other parts get -1."""
    count, share = len(leaf_height), tree.share
    inner, value = np.resize(leaf_height, len(share)), np.zeros(len(share))
    chosen, split = np.zeros((2, len(share)), bool)
    for step, (a, b) in enumerate(tree.children):
        top, height = count + step, tree.height[step] + tree.valley[step]
        inner[top] = inner[a] + min(1, share[b] / share[a] / 0.4) * max(0, tree.height[step] - inner[a])
        split[top] = split[a] or split[b]
        if share[b] > TINY:
            split[top] |= height - min(inner[a], inner[b]) + SURE * np.log(share[b]) > STANDS_OUT
            for child in (a, b):
                gain = min(height - inner[child] - STANDS_OUT, 5)
                gain = share[child] ** 0.9 * (max(gain, SURE) if split[top] else gain)
                if gain > value[child] and not split[child]:
                    value[child], chosen[child] = gain, True
        value[top] = value[a] + value[b]
    return _labels(tree, chosen & (split[-1] or value[-1] > SURE))


def strongest(tree: Tree, n_clusters: int) -> Ints:
    """Undo the highest merges, those that shed a small piece last. Other parts get -1."""
    count, rank, small = len(tree.children) + 1, tree.height + tree.valley, tree.share[tree.children[:, 1]]
    real = (small >= 0.1 / n_clusters) | ((rank >= APART) & (small > TINY))
    parent = np.full(2 * count - 1, -1)
    parent[tree.children] = count + np.arange(count - 1)[:, None]
    chosen, split = np.zeros((2, 2 * count - 1), bool)
    for step in np.argsort(np.where(real, -rank, 1e6 - small), kind="stable"):
        trial, trial_split, node = chosen.copy(), split.copy(), count + step
        while node >= 0:
            trial[node], trial_split[node], node = False, True, parent[node]
        trial[tree.children[step]] = ~split[tree.children[step]]
        if trial.sum() <= n_clusters:
            chosen, split = trial, trial_split
        if chosen.sum() == n_clusters:
            break
    return _labels(tree, chosen)


def attach(label: Ints, cut: Floats, distance: Floats) -> Ints:
    """Parts without a label join the cluster that they are most linked to, or else the nearest."""
    while len(rest := np.flatnonzero(label < 0)):
        done = np.flatnonzero(label >= 0)
        link = cut[np.ix_(rest, done)]
        i, j = divmod(int(link.argmax() if link.any() else distance[np.ix_(rest, done)].argmin()), len(done))
        label[rest[i]] = label[done[j]]
    return label


def _labels(tree: Tree, chosen: Bools) -> Ints:
    count, found = len(tree.children) + 1, 0
    label = np.full(len(chosen), -1)
    for step in reversed(range(count - 1)):
        for child in tree.children[step]:
            label[child] = label[count + step]
            if label[child] < 0 and chosen[child]:
                label[child], found = found, found + 1
    return label[:count] if found else np.zeros(count, np.int64)
