"""The quick ways with large values give what the walk through every value gives."""

import json
from datetime import UTC, timedelta

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from orchestra.core import values
from orchestra.core.values import codec
from tests.generating import examples

texts = st.text('a$"\\:0e é', max_size=4)
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.decimals(allow_nan=False, allow_infinity=False),
    st.dates(),
    st.datetimes().map(lambda moment: moment.replace(tzinfo=UTC, fold=0)),  # UTC has no folds.
    st.timedeltas(),
    st.uuids(),
    texts,
)
storable = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=3
)


@examples(200)
@given(storable)
@example(10**15)
@example(-(10**15))
@example(1e15)
@example(-1e16)
@example(1.5e300)
@example(-0.0)
@example({"$uuid": "mine"})
def test_a_value_is_stored_alike_in_a_long_list_and_alone(value):
    stored = codec.for_storage([value] * 20)
    assert repr(stored) == repr([codec.for_storage(value)] * 20)
    assert repr(codec.from_text(json.dumps(stored))) == repr([value] * 20)


def test_a_long_list_of_what_cannot_be_stored_is_refused():
    for value in (object(), b"bytes", {1}):
        with pytest.raises(TypeError, match="cannot be stored"):
            codec.for_storage([value] * 20)


def test_a_copy_shares_no_list_or_dict_with_its_value():
    value = {"rows": [{"took": timedelta(1), "tags": ["a"]}]}
    copy = values.copy_of(value)
    assert copy == value
    copy["rows"][0]["tags"].append("b")
    assert value["rows"][0]["tags"] == ["a"]


def test_a_tag_is_read_however_it_is_spelt():
    assert codec.from_text('{"\\u0024int": "7"}') == 7


@examples(200)
@given(storable)
@example([timedelta(days=-1)] * 50)
@example([timedelta(0)] * 50)
def test_the_bound_on_the_size_of_variables_is_never_too_low(value):
    assert values.size_bound({"": value}) >= values.size("", value)
