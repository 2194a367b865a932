"""What a fit decided, in plain sentences."""

from collections.abc import Iterator

from dbcluster.model import Digest
from dbcluster.options import Options, listed

MOST_GAPS = 5  # columns whose missing values are counted one by one


def notes(digest: Digest, options: Options) -> tuple[str, ...]:
    return (*_columns(digest), *_scales(digest, options), *_gaps(digest, options), *_budget(digest, options))


def _columns(digest: Digest) -> Iterator[str]:
    for reason in dict.fromkeys(reason for _, reason in digest.left_out):
        yield f"Left out {listed(name for name, own in digest.left_out if own == reason)}: {reason}."


def _scales(digest: Digest, options: Options) -> Iterator[str]:
    space = digest.space
    if space.metric == "haversine":
        yield f"Measured metres on the globe, from {listed(each.name for each in space.features)}."
    if space.logs:
        why = "" if options.log_scale else ": the values span orders of magnitude"
        yield f"Compared {listed(space.logs)} by ratio, on a log scale{why}."
    if space.standardized:
        names = listed(each.name for each in space.features if each.width and each.name not in space.muted)
        why = "" if options.standardize else ": they are in different units"
        yield f"Standardized {names or 'the features'}, to a scale of one standard deviation{why}."
    elif len(space.spreads) > 1 and options.standardize is None and not space.logs:
        yield "Kept the numbers on their own scale: their units do not plainly differ."
    if space.muted:
        yield f"Muted {listed(space.muted)}: unrelated to the structure in the other features."


def _gaps(digest: Digest, options: Options) -> Iterator[str]:
    gaps = sorted(digest.gaps.items(), key=lambda gap: (-gap[1], gap[0]))
    counts = ", ".join(f'"{name}" in {count:,}' for name, count in gaps[:MOST_GAPS])
    counts += f", and {len(gaps) - MOST_GAPS} more features in fewer" * (len(gaps) > MOST_GAPS)
    uses = options.missing == "use" and digest.space.metric != "haversine"
    if gaps and uses:
        yield f"Used rows that lack features: {counts}."
    if digest.n_skipped:
        skipped = f"Skipped {digest.n_skipped:,} of {digest.n_rows + digest.n_skipped:,} rows"
        if gaps and not uses:
            remedy = " Set missing to 'use' to keep them." * (
                digest.space.numbers > 1 and options.metric != "haversine"
            )
            yield f"{skipped}. Values are missing from {counts}.{remedy}"
        else:
            yield f"{skipped}, which have no feature, direction or weight."


def _budget(digest: Digest, options: Options) -> Iterator[str]:
    asked = options.threshold or 0
    if not options.max_distance and digest.threshold > 1.01 * asked and digest.n_rows > len(digest.summaries):
        budget = options.budget(len(digest.space.scale))
        if asked or 2 * len(digest.summaries) > budget:
            origin = f" from {asked:g}" * bool(asked)
            raised = f"raised the threshold{origin} to {digest.threshold:.3g}"
            yield f"The budget of {budget:,} summaries (max_summaries) {raised}."
