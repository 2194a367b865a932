"""Fits the numbers in dbcluster/clustering/tuning.py, and scores them on sets that the fit has not seen."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks import stages
from benchmarks.fitting import fit_choices, fit_decisions
from benchmarks.generators import OVERLAPPING, SINGLE_CLUSTERS, SUITE, draw, tiny_cluster
from benchmarks.scoring import as_table, print_table, scores
from benchmarks.sets import CHAMELEON_SETS, FOLDER_HELP, KINDS, KnownSet, known_sets
from benchmarks.stages import Example
from dbcluster.arrays import Bools, Floats
from dbcluster.clustering import tuning as shipped
from dbcluster.clustering.chameleon import cut, evidence
from dbcluster.clustering.mixture import choice, peaks, segments
from dbcluster.clustering.tuning import Tuning

FOLDS = 5
WEIGHTS = {"tables": 3, "embeddings": 3, "data": 2, "more_shapes": 2, "thinned": 0.4, "generated": 1.2}
CHAMELEON_WEIGHT, DENTED_WEIGHT = 16, 0.4
STEP = 1.4  # the factor by which the search moves a number


def _fit_ranks(tables: Sequence[tuple[Callable[[Floats], float], float]], used: Bools) -> Floats:
    grid = [np.array(each) * used for each in product([1], (0.3, 0.45, 0.7, 1), (0.2, 0.3, 0.45, 0.7, 1))]
    return max(grid, key=lambda weights: sum(weight * score(weights) for score, weight in tables))


def _ranks(example: Example, tuning: Tuning) -> tuple[Callable[[Floats], float], float] | None:
    return (score, example.weight) if (score := stages.ranks(example, tuning)) else None


# In the order of the method: the field of Tuning, its terms, a table's questions, and the fit.
STAGES: list[tuple[str, Sequence[str], Callable[[Example, Tuning], Any], Callable[[Any, Bools], Floats]]] = [
    ("split", evidence.TERMS, stages.splits, fit_decisions),
    ("peak", peaks.TERMS, stages.peaks, fit_decisions),
    ("rank", cut.TERMS, _ranks, _fit_ranks),
    ("choice", choice.TERMS, stages.choices, fit_choices),
    ("ladder", segments.TERMS, stages.rungs, fit_choices),
]


def examples(public: Sequence[KnownSet]) -> Iterator[Example]:
    """The public sets, thinned copies of the drawn ones, and generated tables from the tuning seeds."""
    for each in public:
        yield Example.of(each, CHAMELEON_WEIGHT if each.name in CHAMELEON_SETS else WEIGHTS[each.kind])
        for share in (
            (0.9, 0.7)
            if each.rows.num_columns <= 3 and len(each.rows) < 50_000 and each.kind != "embeddings"
            else ()
        ):
            kept = np.random.default_rng(0).permutation(len(each.rows))[: int(share * len(each.rows))]
            yield Example.of(
                KnownSet("thinned", each.name, each.rows.take(kept), each.truth[kept]), WEIGHTS["thinned"]
            )
    for family in *SUITE, *OVERLAPPING, *SINGLE_CLUSTERS:
        for seed in range(40 if family in SINGLE_CLUSTERS else 24 if family in OVERLAPPING else 12):
            if family is not tiny_cluster or seed < 3:
                points, truth = draw(family, seed, most_rows=(3000, 50_000, 200_000)[seed % 3])
                source = KnownSet("generated", family.__name__, as_table(points), truth)
                yield Example.of(source, WEIGHTS["generated"])
    # Chance dents are deepest in the smallest tables, and most numerous where the budget is just full.
    for family, rows, seed in product(SINGLE_CLUSTERS, (100, 12_000), range(100, 115)):
        points, truth = family(np.random.default_rng(seed), rows)
        yield Example.of(KnownSet("generated", family.__name__, as_table(points), truth), DENTED_WEIGHT)


def fitted(training: Sequence[Example], tuning: Tuning, ablate: bool = False) -> Tuning:
    """Stage by stage, each on the answers of those before it."""
    ablation = []
    for name, terms, questions, fit in STAGES:
        tables = [table for example in training if (table := questions(example, tuning))]
        weights = fit(tables, np.ones(len(terms), bool))
        tuning = tuning._replace(**{name: tuple((weights / abs(weights[0])).round(2).tolist())})
        for place, term in enumerate(terms) if ablate else ():
            if term != "prior":
                without = fit(tables, np.arange(len(terms)) != place)
                ablation.append([f"`{name}`", term, _mean(tables, weights) - _mean(tables, without)])
    if ablate:
        print_table("What each term earns in its stage", ["Weights", "Term", "ARI"], ablation)
    return tuning


def evaluate(sets: Sequence[KnownSet], tuning: Tuning) -> list[Floats]:
    """Through `birch_cluster`, as users call it."""
    with patch.object(shipped, "TUNING", tuning):
        return [scores(each.rows, each.truth, **each.options) for each in sets]


def cross_validated(public: Sequence[KnownSet], training: Sequence[Example]) -> list[Floats]:
    """Each set's scores under weights that were fitted without its family."""
    families = list(dict.fromkeys(each.family for each in public))
    fold, found = {family: place % FOLDS for place, family in enumerate(families)}, {}
    for turn in range(FOLDS):
        others = [
            each for each in training if each.source.kind == "generated" or fold[each.source.family] != turn
        ]
        held_out = [place for place, each in enumerate(public) if fold[each.family] == turn]
        found |= dict(
            zip(
                held_out, evaluate([public[i] for i in held_out], fitted(others, shipped.TUNING)), strict=True
            )
        )
    return [found[place] for place in range(len(public))]


def search(public: Sequence[KnownSet], names: Sequence[str]) -> None:
    """One step of a coordinate search over the numbers that are no weights."""
    weight = np.array([WEIGHTS[each.kind] for each in public])

    def merit(tuning: Tuning) -> float:
        return float(np.average(np.mean(evaluate(public, tuning), axis=1), weights=weight))

    def row(name: str) -> list:
        value = getattr(shipped.TUNING, name)
        steps = (
            [1 - (1 - value) * f for f in (STEP, 1 / STEP)]
            if name == "entropy"
            else [value / STEP, value * STEP]
        )
        return [
            f"`{name}`",
            str(value),
            *(merit(shipped.TUNING._replace(**{name: each})) - present for each in steps),
        ]

    present = merit(shipped.TUNING)
    print_table("Change in the mean ARI", ["Number", "Value", "Lower", "Higher"], map(row, names))


def _mean(tables: Sequence[Any], weights: Floats) -> float:
    pairs = [(t[0](weights), t[1]) if isinstance(t, tuple) else (t.score(weights), t.weight) for t in tables]
    return float(np.average([score for score, _ in pairs], weights=[weight for _, weight in pairs]))


def _report(title: str, public: Sequence[KnownSet], figures: Sequence[Floats]) -> None:
    groups = {kind: [each.kind == kind for each in public] for kind in KINDS}
    groups["The six Chameleon sets"] = [each.name in CHAMELEON_SETS for each in public]
    rows = [[name, np.array(figures)[chosen].mean(axis=0)] for name, chosen in groups.items() if any(chosen)]
    print_table(title, ["Sets", "ARI, k given / automatic"], rows)


def main() -> None:
    numbers = [name for name, value in shipped.TUNING._asdict().items() if isinstance(value, float)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("task", choices=["fit", "ablate", "validate", "search"])
    parser.add_argument("--numbers", nargs="+", choices=numbers, default=numbers, help="those to search")
    args = parser.parse_args()
    public = known_sets(args.folder)
    if args.task == "search":
        return search(public, args.numbers)
    training = list(examples(public))
    tuning = fitted(training, shipped.TUNING, ablate=args.task == "ablate")
    print(*(f"{name} = {getattr(tuning, name)}" for name, *_ in STAGES), sep="\n")
    _report("On the sets of the fit", public, evaluate(public, tuning))
    if args.task == "validate":
        _report("Cross-validated", public, cross_validated(public, training))


if __name__ == "__main__":
    main()
