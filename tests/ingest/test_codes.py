"""The indexes of categories and group keys against Python's dict."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbcluster.ingest.codes import KeyIndex, ValueIndex, first_seen

seeded = settings(derandomize=True, deadline=None, max_examples=150)
texts = st.none() | st.builds(
    str.__add__, st.sampled_from(["", "x" * 7, "x" * 15]), st.text("a\0é", max_size=3)
)


@seeded
@given(st.lists(texts, max_size=60), st.lists(texts), st.sampled_from([pa.string(), pa.large_string()]))
def test_texts_are_found_in_a_sliced_array(known, values, kind):
    codes = {text: 3 * i for i, text in enumerate(known)}
    array = pa.array(["before", *values, *known, "after"], kind)[1:-1]
    assert ValueIndex(codes, 999).find(array).tolist() == [codes.get(each, 999) for each in values + known]


def test_many_keys_are_told_apart():
    index = ValueIndex({str(i): i for i in range(50_000)})
    assert index.find(pa.array(range(-5, 50_005))).tolist() == [-1] * 5 + [*range(50_000)] + [-1] * 5


keys = st.tuples(
    st.sampled_from([None, "a", "b"]), st.none() | st.integers(0, 2), st.sampled_from([0.5, 1.5])
)


@seeded
@given(st.lists(keys, min_size=1, unique=True), st.lists(keys, min_size=1))
def test_combinations_are_found(known, rows):
    index = KeyIndex([tuple(None if value is None else str(value) for value in key) for key in known])
    kinds = pa.string(), pa.int16(), pa.float64()
    arrays = [pa.array(column, kind) for column, kind in zip(zip(*rows, strict=True), kinds, strict=True)]
    assert index.find(arrays).tolist() == [known.index(row) if row in known else -1 for row in rows]


@pytest.mark.parametrize(("low", "high"), [(-1, 9), (-1, 4095), (-1, 4096), (-2, 9), (2**31 - 9, 2**31)])
@pytest.mark.parametrize("kind", [np.int32, np.int64])
def test_integers_are_numbered_as_arrow_does(low, high, kind):
    array = pa.array(np.random.default_rng(0).integers(low, high, 50_000).astype(kind))[7:]
    (values, place), expected = first_seen(array), array.dictionary_encode()
    assert values.equals(expected.dictionary)
    np.testing.assert_array_equal(place, expected.indices)
