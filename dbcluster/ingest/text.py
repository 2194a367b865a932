"""Numbers that arrived as text: finding such columns, and reading them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbcluster.arrays import Floats
from dbcluster.arrow import plain
from dbcluster.errors import ClusterError, Option
from dbcluster.ingest.schema import Column
from dbcluster.ingest.selection import Selection, select, text_candidates
from dbcluster.options import Roles

NEARLY_ALL = 0.9  # of the values that are not marked as missing
PROBED_VALUES = 1000  # so many of a column's first values decide whether it is a default feature
ENOUGH_WORDS = 20  # so many values without a number among them are no slip

_MISSING = r"(?i)^(|na|n/a|n\.a\.|#n/a|nan|null|none|nil|missing|unknown|\\n|\?|\.|-+|\x{2013}|\x{2014})$"
_DECORATION = r"^\+|[\s\x{a0}\x{202f}]*[$€£¥%][\s\x{a0}\x{202f}]*"
_CODE = r"^0\d+$|^\d{19,}$"  # digits that a number would not keep
_FULLWIDTH = {chr(ord(each) + 0xFEE0): each for each in "0123456789+,-."}
_LOOKALIKES = {"\N{MINUS SIGN}": "-", **_FULLWIDTH}
_IN_BRACKETS = r"^\(\s*(.*?)\s*\)$"  # how accountants write a negative amount
_VECTOR = r"^\s*\[\s*-?\d*\.\d[-+.\deE]*(\s*,\s*[-+.\deE]+)+\s*\]\s*$"
_THOUSANDS = r" '\x{a0}\x{202f}\x{2019}"
_MARK_NAMES = {".": "dot", ",": "comma"}


def _pattern(decimal: str, thousands: str) -> str:
    """A whole number with a leading zero is a code, such as a postcode, and no number."""
    whole = rf"(0|[1-9]\d*|[1-9]\d{{0,2}}([{_THOUSANDS}{thousands}]\d{{3}})+)"
    return rf"^-?({whole}([{decimal}]\d*)?|\d*[{decimal}]\d+)([eE][-+]?\d+)?$|^-?(?i:inf|infinity)$"


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}  # by decimal mark


class TextProbe:
    """Chooses the features of a source. Add chunks of its `text` columns, then take the `selection`."""

    def __init__(self, columns: Sequence[Column], roles: Roles) -> None:
        self._columns, self._roles = columns, roles
        self.text = text_candidates(columns, roles)
        self._counts = [TextNumbers(column.name) for column in self.text]
        select(columns, roles, self.text)  # refuse a wrong name before any row is read

    def add(self, chunk: pa.StructArray) -> bool:
        """Returns whether it has seen enough. A column may be empty for any number of rows."""
        for place, count in enumerate(self._counts):
            wanted = PROBED_VALUES - count.present
            if wanted and len(values := _present(plain(chunk.field(place)))[:wanted]):
                if (
                    not count.present
                    and pc.match_substring_regex(values, _VECTOR).true_count > len(values) / 2
                ):
                    raise ClusterError(
                        f'"{count.name}" holds vectors as text. Cast it to DOUBLE[] to cluster by it, '
                        "or name other columns in ",
                        Option("features"),
                        ".",
                    )
                count.inspect(values)
        return all(count.present == PROBED_VALUES for count in self._counts)

    def selection(self) -> Selection:
        numeric = [
            column
            for column, count in zip(self.text, self._counts, strict=True)
            if count.numbers and count.mostly_numbers and not count.codes
        ]
        return select(self._columns, self._roles, numeric)


class TextNumbers:
    """Reads one text column, batch after batch. What is no number becomes NaN.

    "1,5" and "1.5" each settle the column's decimal mark. "1,234" and "1.234" do not, and `check` refuses
    them unless other values, or the `known_mark` from a model, say what they mean.
    """

    def __init__(self, name: str, known_mark: str | None = None) -> None:
        self.name, self._known_mark = name, known_mark
        self.seen_mark: str | None = None
        self.present = self.numbers = self.codes = 0
        self._guessed: dict[str, str] = {}  # for each mark, a value that was read before it was settled
        self._has_whole_numbers = False

    @property
    def decimal_mark(self) -> str:
        return self.seen_mark or self._known_mark or "."

    @property
    def mostly_numbers(self) -> bool:
        return self.numbers >= NEARLY_ALL * self.present

    def inspect(self, text: pa.Array) -> tuple[pa.Array, dict[str, pa.Array]]:
        """Count the values and the numbers among them. Returns them bare, and which fit each decimal mark."""
        text = pc.utf8_trim_whitespace(text)
        for written, meant in _LOOKALIKES.items() if pc.string_is_ascii(text).false_count else ():
            text = pc.replace_substring(text, written, meant)
        self.present += pc.match_substring_regex(text, _MISSING).false_count
        self.codes += pc.match_substring_regex(text, _CODE).true_count
        text = pc.replace_substring_regex(text, _DECORATION, "")
        if pc.starts_with(text, "(").true_count:
            text = pc.replace_substring_regex(text, _IN_BRACKETS, r"-\1")
        fits = {mark: pc.match_substring_regex(text, pattern) for mark, pattern in _NUMBER.items()}
        self.numbers += pc.or_(*fits.values()).true_count
        return text, fits

    def read(self, text: pa.Array) -> Floats:
        text, fits = self.inspect(text)
        for mark, other in ".,", ",.":
            if len(only := text.filter(pc.and_not(fits[mark], fits[other]))):
                if self.seen_mark == other:
                    raise unclear(self.name, only[0], "beside values with the other decimal mark")
                self.seen_mark = mark
        if not (self.seen_mark or self._known_mark):
            numbers = text.filter(fits["."])
            self._has_whole_numbers |= bool(pc.match_substring_regex(numbers, r"^-?\d+$").true_count)
            for mark in ",.":
                if len(marked := numbers.filter(pc.match_substring(numbers, mark))):
                    self._guessed.setdefault(mark, str(marked[0]))
        if self._known_mark and self.present >= ENOUGH_WORDS and not self.numbers:
            raise ClusterError(
                f'The model has "{self.name}" as a number, and the source as text. Cast it first.'
            )
        mark = self.decimal_mark
        digits = pc.replace_substring_regex(pc.if_else(fits[mark], text, None), rf"[^-+\w{mark}]", "")
        return np.asarray(
            pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
        )

    def check(self, commas_elsewhere: bool) -> None:
        """After the last batch, refuse words among the numbers, and values whose meaning is still open.

        A column in which every value has three digits after a dot is taken as decimals, as DuckDB takes it.
        """
        if not self.mostly_numbers:
            raise ClusterError(
                f'"{self.name}" is read as numbers, but {self.present - self.numbers:,} of its values '
                "are other text. Use try_cast to keep only the numbers, or cast it to an ENUM for "
                "categories."
            )
        doubtful = "," in self._guessed or self._has_whole_numbers or commas_elsewhere or self.seen_mark
        if self._guessed and self.seen_mark != "." and doubtful:
            mark, example = next(iter(self._guessed.items()))
            raise unclear(self.name, example, f"where the {_MARK_NAMES[mark]} may mark decimals or thousands")


def unclear(name: str, example: object, problem: str) -> ClusterError:
    return ClusterError(
        f"\"{name}\" holds '{example}', {problem}. Read the file with decimal_separator and thousands set, "
        "or convert the columns to numbers."
    )


def _present(text: pa.Array) -> pa.Array:
    """The values that are neither NULL nor marked as missing."""
    text = text.drop_null()
    return text.filter(pc.invert(pc.match_substring_regex(pc.utf8_trim_whitespace(text), _MISSING)))
