"""Short names for clusters, such as "high spend, recent last_order"."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats
from dbcluster.explain.variables import Variable, round_values

LEAST_STRENGTH = 0.4
LEAST_DELTA = 0.3  # "high" then means that a member exceeds another row about 2 times in 3
MOST = 2 / 3
MOST_TRAITS = 3
LONGEST_VALUE = 40  # characters of a category's value in a name
_IN_TIME = {"high": "recent", "low": "early", "highest": "latest", "lowest": "earliest"}


@dataclass(frozen=True)
class Trait:
    """How a cluster differs from the other rows in one variable."""

    variable: Variable
    strength: float  # from 0 for no difference to 1
    kind: str  # 'high', 'highest', 'low', 'lowest', 'mid', 'extreme', 'missing', 'equal', 'unequal' or 'near'
    value: float = np.nan  # of the last three kinds

    def __str__(self) -> str:
        name = self.variable.name
        if self.kind == "near":
            return f"{name} near {self.variable.text(self.value)}"
        if self.kind in ("equal", "unequal"):
            value, equal = self.variable.text(self.value)[:LONGEST_VALUE], self.kind == "equal"
            if self.variable.type == pa.bool_():
                return name if (value == "true") == equal else f"not {name}"
            return f"{name} {value}" if equal else f"{name} not {value}"
        kind = _IN_TIME.get(self.kind, self.kind) if pa.types.is_temporal(self.variable.type) else self.kind
        return f"{'late' if kind == 'recent' and pa.types.is_time(self.variable.type) else kind} {name}"


def trait(variable: Variable, members: Floats, others: Floats) -> Trait:
    """From the weight in each bin, of the cluster and of all other rows."""
    members, others = members / members.sum(), others / (others.sum() or 1)
    found = [Trait(variable, members[0] - others[0], "missing")]
    members, others = members[1:], others[1:]
    if variable.categories is not None:
        # What a name says must hold for most members. "not a" is the last resort, since it says less.
        surplus = np.where(members >= MOST, members - others, 0)
        lack = np.where(members <= 1 - MOST, others - members, 0)
        gain, kind = (surplus, "equal") if surplus.max() >= LEAST_STRENGTH else (lack, "unequal")
        found.append(Trait(variable, gain.max(), kind, int(gain.argmax())))
    else:
        # Cliff's delta: the chance that a member exceeds another row, less the reverse.
        delta = members @ (2 * np.cumsum(others) - others - others.sum())
        kind = "mid" if abs(delta) < LEAST_DELTA else "high" if delta > 0 else "low"
        found += [
            Trait(variable, max(abs(delta), 2 * sum(_outside(members, others)) - 1), kind),
            Trait(variable, 4 * min(_outside(others, members)) - 1, "extreme"),
        ]
    return max(found, key=lambda each: each.strength)


def _outside(inner: Floats, outer: Floats) -> tuple[float, float]:
    """The shares of `outer` below and above the quartiles of `inner`: a quarter each if they are alike."""
    if not inner.any():
        return 0.0, 0.0
    first, last = np.searchsorted(np.cumsum(inner), np.array([0.25, 0.75]) * inner.sum())
    return float(outer[:first].sum()), float(outer[last + 1 :].sum())


def telling_traits(traits: Sequence[Trait], in_rule: Collection[int]) -> dict[int, Trait]:
    """The traits for a name, by variable: those of the rule, then other features, then described columns."""
    strong = [
        k for k, each in enumerate(traits) if each.variable.meaningful and each.strength >= LEAST_STRENGTH
    ]
    strong.sort(key=lambda k: (k not in in_rule, not traits[k].variable.clustered, -traits[k].strength))
    count = min(max(sum(k in in_rule for k in strong), 2), MOST_TRAITS)
    return {k: traits[k] for k in sorted(strong[:count])}


def names(traits: Sequence[dict[int, Trait]], quartiles: Floats, labels: Sequence[str]) -> list[str]:
    """A different name for each cluster. `quartiles` is (clusters, variables, 3).

    Clusters that would share a name say which is highest or lowest, then give values, and then their labels.
    """
    medians = quartiles[:, :, 1]
    extremes = {"high": np.fmax.reduce(medians), "low": np.fmin.reduce(medians)}

    def ranked(cluster: int, k: int, each: Trait) -> Trait:
        is_extreme = each.kind in extremes and medians[cluster, k] == extremes[each.kind][k]
        return replace(each, kind=each.kind + "est") if is_extreme else each

    def valued(cluster: int, k: int, each: Trait) -> Trait:
        if each.kind not in ("high", "low", "mid"):
            return each
        low, median, high = quartiles[cluster, k, :, None]
        low, high = (low + median) / 2, (median + high) / 2
        near = round_values(low, high, each.variable.type)[0] if low < high else median
        return replace(each, kind="near", value=float(np.append(near, median)[0]))

    found = [", ".join(map(str, own.values())) for own in traits]
    for sharpened in ranked, valued:
        for cluster in _shared(found):
            found[cluster] = ", ".join(str(sharpened(cluster, *each)) for each in traits[cluster].items())
    for cluster in _shared(found):
        found[cluster] += found[cluster] and f" ({labels[cluster]})"
    return [name or f"cluster {label}" for name, label in zip(found, labels, strict=True)]


def _shared(found: Sequence[str]) -> list[int]:
    uses = Counter(found)
    return [cluster for cluster, name in enumerate(found) if uses[name] > 1]
