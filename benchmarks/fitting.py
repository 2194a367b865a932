"""Fitting the weights of a linear score, for decisions that are taken one by one or among candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from dbcluster.arrays import Bools, Floats

RIDGE = 2e-3
SEARCHES, POLISHING_STEPS = 5, 150
SHARPNESS = 20


@dataclass(frozen=True)
class Decisions:
    """One table's yes-or-no decisions. A positive score means yes."""

    terms: Floats  # (decisions, terms)
    right: Bools
    cost: Floats  # the ARI that each loses if it alone is wrong
    outcome: Callable[[Bools], float]  # the ARI of any answers
    weight: float

    def score(self, weights: Floats) -> float:
        return self.outcome(self.terms @ weights > 0)


@dataclass(frozen=True)
class Candidates:
    """One table's candidates, of which the highest score wins."""

    terms: Floats  # (candidates, terms)
    ari: Floats
    weight: float

    def score(self, weights: Floats) -> float:
        return float(self.ari[np.argmax(self.terms @ weights)])


def fit_decisions(tables: Sequence[Decisions], used: Bools) -> Floats:
    """Logistic regression weighted by cost, and then seeded random searches on the mean ARI itself."""
    terms = np.vstack([table.terms for table in tables]) * used
    right = np.concatenate([table.right for table in tables])
    cost = np.concatenate([table.weight * table.cost / max(1, table.cost.sum()) ** 0.5 for table in tables])
    terms, right, cost = terms[cost > 0], right[cost > 0], cost[cost > 0]
    weights = np.zeros(len(used))
    for _ in range(15):
        chance = expit(terms @ weights)
        curvature = (terms.T * (cost * chance * (1 - chance))) @ terms + RIDGE * np.eye(len(used))
        weights += np.linalg.solve(curvature, terms.T @ (cost * (right - chance)) - RIDGE * weights)

    def merit(weights: Floats) -> float:
        """A decision near its bar counts half each way, so that the search leaves margins."""
        scores = [(table, table.terms @ weights) for table in tables]
        return sum(t.weight * t.outcome(score > bar) for t, score in scores for bar in (-0.4, 0, 0.4))

    steps, length = np.linalg.cholesky(np.linalg.inv(curvature)), np.sqrt(weights @ curvature @ weights)

    def polished(weights: Floats, random: np.random.Generator) -> Floats:
        best = merit(weights)
        for _ in range(POLISHING_STEPS):
            trial = (weights + random.choice([0.2, 0.6, 1.5]) * steps @ random.normal(size=len(used))) * used
            trial *= length / np.sqrt(trial @ curvature @ trial)
            if (found := merit(trial)) > best:
                weights, best = trial, found
        return weights

    # One search ends wherever a few tables happen to tip. The mean of several does not.
    return np.mean([polished(weights, np.random.default_rng(seed)) for seed in range(SEARCHES)], axis=0)


def fit_choices(tables: Sequence[Candidates], used: Bools) -> Floats:
    """The cross-entropy method on the mean ARI, with near ties shared out so that they leave margins."""
    most = max(len(table.ari) for table in tables)

    def padded(values: Floats) -> Floats:
        return np.concatenate([values, np.repeat(values[:1], most - len(values), axis=0)])

    tables = [table for table in tables if np.ptp(table.ari) > 1e-3]
    terms, ari = np.array([padded(t.terms) for t in tables]), np.array([padded(t.ari) for t in tables])
    terms -= terms.mean(axis=1, keepdims=True)
    spread, weight = terms.std(axis=(0, 1)) + 1e-12, np.array([table.weight for table in tables])
    random, centre = np.random.default_rng(0), np.zeros(len(used))
    for step in range(14):
        trials = (centre + 0.7**step * random.normal(size=(200, len(used)))) * used
        trials /= np.linalg.norm(trials, axis=1, keepdims=True)
        chance = softmax(SHARPNESS * terms / spread @ trials.T, axis=1)
        merit = weight @ (chance * ari[:, :, None]).sum(axis=1)
        centre = trials[np.argsort(-merit)[:15]].mean(axis=0)
    return np.asarray(centre / spread)
