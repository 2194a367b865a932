"""Each cluster's name, rule and distributions, from a sample of one group's rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.explain.naming import names, telling_traits, trait
from dbcluster.explain.rules import Rule
from dbcluster.explain.search import best_rule
from dbcluster.explain.variables import Binned, Variable

SEARCHED_VARIABLES = 24  # for each rule: those in which its cluster differs most
COMMON_VALUES = 3


@dataclass(frozen=True)
class Description:
    name: str
    rule: Rule
    quartiles: list[tuple[str, float | None, float | None, float | None]]  # of each number
    common_values: list[tuple[str, str | None, float]]  # of each category, with their shares


def describe_clusters(
    variables: Sequence[Variable], values: Floats, weight: Floats, bounds: Ints, labels: Sequence[str | None]
) -> dict[int, Description]:
    """`values` has a row for each variable, and cluster i has its columns from `bounds[i]` to the next.

    A label of None marks noise, which gets no description, but which the rules must leave out.
    """
    columns = [Binned.of(variable, own, bounds[:-1]) for variable, own in zip(variables, values, strict=True)]
    totals = [column.histogram(slice(None), weight) for column in columns]
    spans = {i: slice(*span) for i, span in enumerate(pairwise(bounds)) if labels[i] is not None}
    rules, chosen, common = [], [], []
    quartiles = np.full((len(spans), len(variables), 3), np.nan)
    for place, span in enumerate(spans.values()):
        counts = [column.histogram(span, weight) for column in columns]
        traits = [trait(v, own, total - own) for v, own, total in zip(variables, counts, totals, strict=True)]
        features = sorted(
            (k for k, v in enumerate(variables) if v.clustered), key=lambda k: -traits[k].strength
        )
        member = np.zeros(len(weight), np.bool_)
        member[span] = True
        rules.append(best_rule({k: columns[k] for k in features[:SEARCHED_VARIABLES]}, member, weight))
        chosen.append(telling_traits(traits, {each.variable for clause in rules[-1] for each in clause}))
        common.append(
            [each for pair in zip(variables, counts, strict=True) for each in _common_values(*pair)]
        )
        for k in _numbers(variables):
            quartiles[place, k] = _quartiles(values[k, span], weight[span])
    if len(bounds) == 2:
        found = ["all rows"] * len(spans)
    else:
        found = names(chosen, quartiles, [str(labels[i]) for i in spans]) if spans else []
    return {
        i: Description(
            name, rule, [(variables[k].name, *_or_none(own[k])) for k in _numbers(variables)], values
        )
        for i, name, rule, own, values in zip(spans, found, rules, quartiles, common, strict=True)
    }


def _numbers(variables: Sequence[Variable]) -> list[int]:
    return [k for k, each in enumerate(variables) if each.categories is None and each.meaningful]


def _or_none(quartiles: Floats) -> tuple[float | None, float | None, float | None]:
    return (None, None, None) if np.isnan(quartiles[0]) else tuple(quartiles.tolist())


def _quartiles(values: Floats, weight: Floats) -> Floats:
    """As quantile_cont gives them where each row is repeated by its weight."""
    order = np.argsort(values)
    if not len(order := order[np.isfinite(values[order])]):
        return np.full(3, np.nan)
    passed = np.cumsum(weight[order] / min(1.0, weight[order].min()))
    position = np.array([0.25, 0.5, 0.75]) * (passed[-1] - 1)
    around = np.searchsorted(passed, [np.floor(position) + 0.5, np.floor(position) + 1.5])
    below, above = values[order[around.clip(max=len(order) - 1)]]
    return below + (above - below) * (position % 1)


def _common_values(variable: Variable, counts: Floats) -> list[tuple[str, str | None, float]]:
    if variable.categories is None:
        return []
    most = np.argsort(-counts, kind="stable")[:COMMON_VALUES].tolist()
    shares = counts / counts.sum()
    return [(variable.name, variable.text(i - 1) if i else None, float(shares[i])) for i in most if counts[i]]
