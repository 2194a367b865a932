"""Finds the short rule that best picks one cluster out of a sample, by local search on the F1 score.

Conditions are added greedily, as in rule induction, and then each is chosen anew given the others until none
improves. A decision tree does worse here: each split serves all the leaves below it, a cluster is scattered
over several leaves, and a path has no OR.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.explain.rules import Condition, Rule
from dbcluster.explain.variables import Binned
from dbcluster.jit import kernel

MAX_CONDITIONS = 4
MAX_LISTED = 3  # values in the IN of one condition
# What a rule must gain in F1 to be worth one more condition, an OR, or a further value in an IN.
CONDITION_COST, OR_COST, VALUE_COST = 0.005, 0.005, 0.002
MOST_MEMBERS, LEAST_OTHERS = 10_000, 1_000  # rows of the sample that one search looks at


def best_rule(columns: Mapping[int, Binned], member: Bools, weight: Floats) -> Rule:
    """`columns` are by their variable's number."""
    rows, weight = _telling_rows(columns, member, weight)
    search = _Search({number: each[rows] for number, each in columns.items()}, member[rows], weight)
    rule: Rule = []
    best, best_score = rule, search.score(rule)
    for _ in range(MAX_CONDITIONS):
        grown = [search.polished(search.extended(rule, clause)) for clause in range(len(rule) + 1)]
        rule = max(grown, key=search.score)
        if (score := search.score(rule)) > best_score:
            best, best_score = rule, score
        if best_score + _cost(best) > 1 - CONDITION_COST:
            break
    return best


def _telling_rows(columns: Mapping[int, Binned], member: Bools, weight: Floats) -> tuple[Ints, Floats]:
    """The members, the other rows near them, and a few that stand for the far ones, with their weights."""
    members, others = np.flatnonzero(member), np.flatnonzero(~member)
    outside = np.zeros(len(member), np.int32)  # by how many bins a row lies outside the members' box
    for column in columns.values():
        own = column.bins[members]
        outside += np.abs(column.bins - column.bins.clip(own.min(), own.max()))
    others = others[np.argsort(outside[others], kind="stable")]
    near = max(np.count_nonzero(outside[others] == 0), 2 * len(members), LEAST_OTHERS)
    rows, weights = [], []
    for stratum, most in (
        (members, MOST_MEMBERS),
        (others[:near], 2 * MOST_MEMBERS),
        (others[near:], LEAST_OTHERS),
    ):
        if len(stratum):
            rows.append(kept := np.random.default_rng(0).permutation(stratum)[:most])
            weights.append(weight[kept] * (weight[stratum].sum() / weight[kept].sum()))
    return np.concatenate(rows), np.concatenate(weights)


class _Search:
    def __init__(self, columns: Mapping[int, Binned], member: Bools, weight: Floats) -> None:
        self._columns, self._member, self._weight = columns, member, weight
        self._size = float(weight[member].sum())
        self._rows: dict[Condition, Bools] = {}

    def score(self, rule: Rule) -> float:
        others, members = self._tally(self._all(rule))
        return 2 * members / (others + members + self._size) - _cost(rule)

    def extended(self, rule: Rule, clause: int) -> Rule:
        """With the best further condition in that clause, or in a new one after the last."""
        own = rule[clause] if clause < len(rule) else []
        passing, already = self._all(rule[:clause] + rule[clause + 1 :]), self._any(own)
        kept, open_rows = self._tally(passing & already), np.flatnonzero(passing & ~already)
        best, best_score = None, -np.inf
        for number, column in self._columns.items():
            counts = np.zeros((2, column.width))
            _histogram(open_rows, column.bins, self._member, self._weight, counts)
            for operator, choices, (others, members), costs in _candidates(column, counts):
                scores = 2 * (kept[1] + members) / (kept.sum() + others + members + self._size) - costs
                if len(scores) and scores[i := _middle_of_best(scores)] > best_score:
                    operands = tuple(np.atleast_1d(choices[i]).tolist())
                    best, best_score = Condition(number, operator, operands, float(costs[i])), scores[i]
        return [*rule[:clause], [*own, best], *rule[clause + 1 :]] if best else rule

    def polished(self, rule: Rule) -> Rule:
        score, improved = self.score(rule), True
        while improved:
            improved = False
            for clause, place in [(c, i) for c, own in enumerate(rule) for i in range(len(own))]:
                without = [
                    *rule[:clause],
                    rule[clause][:place] + rule[clause][place + 1 :],
                    *rule[clause + 1 :],
                ]
                if (new_score := self.score(new := self.extended(without, clause))) > score + 1e-9:
                    rule, score, improved = new, new_score, True
        return rule

    def _all(self, rule: Rule) -> Bools:
        passing = np.ones(len(self._member), np.bool_)
        for clause in rule:
            passing &= self._any(clause)
        return passing

    def _any(self, clause: Sequence[Condition]) -> Bools:
        passing = np.zeros(len(self._member), np.bool_)
        for condition in clause:
            if condition not in self._rows:
                self._rows[condition] = condition.holds(self._columns[condition.variable].values)
            passing |= self._rows[condition]
        return passing

    def _tally(self, chosen: Bools) -> Floats:
        """The weight of the other rows and of the members among the chosen."""
        return np.bincount(self._member[chosen], self._weight[chosen], 2).astype(np.float64)


def _candidates(column: Binned, counts: Floats) -> Iterator[tuple[str, Sequence | Floats, Floats, Floats]]:
    """Each operator, its choices of operands, the others and members that each lets pass, and its cost."""
    present = counts[:, 1:].sum(axis=1, keepdims=True)
    if counts[:, 0].any():
        yield "IS NULL", [()], counts[:, :1], np.zeros(1)
        yield "IS NOT NULL", [()], present, np.zeros(1)
    if column.variable.categories is None:
        below = np.cumsum(counts[:, 1:-1], axis=1)
        yield "<", column.cuts, below, column.costs
        yield ">=", column.cuts, present - below, column.costs
        return
    seen = np.flatnonzero(counts[:, 1:].any(axis=0)) + 1
    # Values are ranked twice: by their share of members, and by their surplus, since a pure one may be rare.
    surplus = counts[1, seen] - counts[0, seen]
    for operator, sign in ("IN", -1), ("NOT IN", 1):
        for rank in surplus, counts[1, seen] / counts[:, seen].sum(axis=0):
            ranked = seen[np.argsort(sign * rank, kind="stable")[:MAX_LISTED]]
            listed = np.cumsum(counts[:, ranked], axis=1)
            lists = [np.sort(ranked[: length + 1]) - 1 for length in range(len(ranked))]
            passed = listed if operator == "IN" else present - listed
            yield operator, lists, passed, VALUE_COST * np.arange(len(ranked))


def _middle_of_best(scores: Floats) -> int:
    """Cuts across a gap score alike, and the middle one leaves most room for rows outside the sample."""
    best = np.flatnonzero(scores >= scores.max() - 1e-12)
    return int(best[len(best) // 2])


def _cost(rule: Rule) -> float:
    return sum(
        OR_COST * (len(clause) - 1) + sum(CONDITION_COST + each.cost for each in clause) for clause in rule
    )


@kernel
def _histogram(rows: Ints, bins: Ints, member: Bools, weight: Floats, counts: Floats) -> None:
    for row in rows:
        counts[np.int64(member[row]), bins[row]] += weight[row]
