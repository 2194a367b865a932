"""Numbers that arrived as text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbcluster.arrays import Floats
from dbcluster.errors import ClusterError

NEARLY_ALL = 0.9  # of the values that are not marked as missing
ENOUGH_WORDS = 20  # so many values without a number among them are no slip

_MISSING = r"(?i)^(|na|n/a|n\.a\.|#n/a|nan|null|none|nil|missing|unknown|\\n|\?|\.|-+|\x{2013}|\x{2014})$"
_DECORATION = r"^\+|[\s\x{a0}\x{202f}]*[$€£¥%][\s\x{a0}\x{202f}]*"
_VECTOR = r"^\s*\[\s*-?\d*\.\d[-+.\deE]*(\s*,\s*[-+.\deE]+)+\s*\]\s*$"
_GROUP = r"[ '\x{a0}\x{202f}\x{2019}"


def _pattern(decimal: str, thousands: str) -> str:
    """A whole number with a leading zero is a code, such as a postcode, and no number."""
    whole = rf"(0|[1-9]\d*|[1-9]\d{{0,2}}({_GROUP}{thousands}]\d{{3}})+)"
    return rf"^-?({whole}([{decimal}]\d*)?|\d*[{decimal}]\d+)([eE][-+]?\d+)?$|^-?(?i:inf|infinity)$"


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def has_values(text: pa.Array) -> bool:
    """Whether any value is neither NULL nor marked as missing."""
    if text.null_count == len(text):
        return False
    values = pc.utf8_trim_whitespace(text.cast(pa.large_string()).unique())
    return bool(pc.match_substring_regex(values, _MISSING).false_count)


def holds_vectors(text: pa.Array) -> bool:
    """Whether its first values look like '[0.1, 0.2]', as embeddings do in a CSV file."""
    first = text.drop_null()[:20].cast(pa.large_string())
    return pc.match_substring_regex(first, _VECTOR).true_count > len(first) / 2


class TextNumbers:
    """Reads one text column, batch after batch. What is no number becomes NaN.

    "1,5" and "1.5" each settle the column's decimal mark. "1,234" does not, and is refused unless other
    values, or the `known_mark` from a model, say what it means.
    """

    def __init__(self, name: str, known_mark: str | None = None) -> None:
        self.name, self._known_mark = name, known_mark
        self._seen_mark: str | None = None
        self.present = self.numbers = self.codes = 0

    @property
    def decimal_mark(self) -> str:
        return self._seen_mark or self._known_mark or "."

    @property
    def mostly_numbers(self) -> bool:
        return self.numbers >= NEARLY_ALL * self.present

    def inspect(self, text: pa.Array) -> tuple[pa.Array, dict[str, pa.Array]]:
        """Count the values and the numbers among them. Returns them bare, and which fit each decimal mark."""
        text = pc.utf8_trim_whitespace(text)
        self.present += pc.match_substring_regex(text, _MISSING).false_count
        self.codes += pc.match_substring_regex(text, r"^0\d+$").true_count
        text = pc.replace_substring_regex(pc.replace_substring(text, "\N{MINUS SIGN}", "-"), _DECORATION, "")
        fits = {mark: pc.match_substring_regex(text, pattern) for mark, pattern in _NUMBER.items()}
        self.numbers += pc.or_(*fits.values()).true_count
        return text, fits

    def read(self, text: pa.Array) -> Floats:
        text, fits = self.inspect(text)
        for mark, other in ".,", ",.":
            if len(only := text.filter(pc.and_not(fits[mark], fits[other]))):
                if self._seen_mark == other:
                    self._refuse(only, "beside values with the other decimal mark")
                self._seen_mark = mark
        unsettled = not (self._seen_mark or self._known_mark)
        if unsettled and len(unclear := text.filter(pc.and_(fits["."], pc.match_substring(text, ",")))):
            self._refuse(unclear, "where the comma may mark decimals or thousands")
        if self._known_mark and self.present >= ENOUGH_WORDS and not self.numbers:
            raise ClusterError(
                f'The model has "{self.name}" as a number, and the source as text. Cast it first.'
            )
        mark = self.decimal_mark
        digits = pc.replace_substring_regex(pc.if_else(fits[mark], text, None), rf"[^-+\w{mark}]", "")
        return np.asarray(
            pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
        )

    def _refuse(self, examples: pa.Array, problem: str) -> None:
        raise ClusterError(
            f"\"{self.name}\" holds '{examples[0]}', {problem}. Read the file with decimal_separator or "
            "thousands set, or convert the column to a number."
        )
