"""JSON that a person wrote, as in a start file, a command's argument or a request."""

import json
from datetime import timedelta
from decimal import Decimal

import pytest

from orchestra.core.values import codec
from orchestra.exceptions import InvalidInput


@pytest.mark.parametrize(
    ("tag", "given"),
    [
        ("$date", "31/01/2030"),
        ("$date", 20300131),
        ("$datetime", "2030-01-31T25:00"),
        ("$decimal", "12,50"),
        ("$decimal", True),
        ("$float", None),
        ("$int", 1.5),
        ("$timedelta", "PT1H"),
        ("$timedelta", "9" * 30),
        ("$uuid", "shared:12345678-1234-5678-1234-567812345678"),
    ],
)
def test_a_bad_value_is_named_with_an_example_that_works(tag, given):
    with pytest.raises(InvalidInput) as refusal:
        codec.read_object(json.dumps({"variables": {"lines": [{"due": {tag: given}}]}}))
    said, _, example = str(refusal.value).partition(" Write one as ")
    assert said == f"'variables.lines[0].due' is no valid {tag}."
    assert codec.read_object(f'{{"a": {example.partition("}")[0]}}}}}')["a"]


def test_a_number_is_read_as_it_is_written():
    source = '{"a": {"$decimal": 0.1}, "b": {"$timedelta": 1e6}, "$$c": {"$int": 7}}'
    assert codec.read_object(source) == {"a": Decimal("0.1"), "b": timedelta(seconds=1), "$c": 7}


@pytest.mark.parametrize(
    ("value", "said"), [("9" * 5_000, "too many digits"), ("[" * 9_999, "nested")], ids="ab"
)
def test_each_limit_has_its_own_message(value, said):
    with pytest.raises(InvalidInput, match=said):
        codec.read_object(f'{{"a": {value}}}')
