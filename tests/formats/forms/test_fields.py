"""What each kind of field of a Camunda Form accepts, and what it stores."""

from datetime import date
from decimal import Decimal

import pytest
from django.utils import timezone, translation

from tests.formats.forms.making import camunda, errors, field, options, page_of, posted, results

CLOCK = {"subtype": "time", "timeSerializingFormat": "utc_offset"}
BOTH = {"subtype": "datetime"}
NOON = "2030-07-01T12:00"


@pytest.fixture(autouse=True)
def _in_india():
    with timezone.override("Asia/Kolkata"):
        yield


@pytest.mark.parametrize(
    ("kind", "given", "sent", "stored"),
    [
        ("textfield", {}, "007", "007"),
        ("textfield", {}, "", ""),
        ("textarea", {}, "a\r\nb", "a\nb"),
        ("number", {}, "12.0", 12),
        ("number", {}, 0.1, Decimal("0.1")),
        ("number", {}, "", None),
        ("number", {"serializeToString": True}, "1.50", "1.50"),
        ("number", {"decimalDigits": 1, "increment": "0.1"}, "0.30", Decimal("0.3")),
        ("checkbox", {}, "on", True),
        ("checkbox", {}, 0, False),
        ("select", {"values": options("a", "b")}, "b", "b"),
        ("select", {"valuesExpression": "=[1, 2]"}, "2", 2),
        ("select", {"valuesExpression": '=[{label: "A", value: {n: 1}}]'}, {"n": 1}, {"n": 1}),
        ("radio", {"values": options(True, False)}, False, False),
        ("radio", {"values": options("a")}, None, None),
        ("checklist", {"values": options("a", "b")}, ["a", "b", "a"], ["a", "b"]),
        ("taglist", {"values": options("a")}, [], []),
        ("datetime", {"subtype": "date"}, date(2030, 1, 2), "2030-01-02"),
        ("datetime", CLOCK, "09:30", "09:30+05:30"),
        ("datetime", CLOCK, "04:00Z", "09:30+05:30"),
        ("datetime", BOTH | {"timeSerializingFormat": "utc_offset"}, NOON, f"{NOON}+05:30"),
        ("datetime", BOTH | {"timeSerializingFormat": "no_timezone"}, NOON, NOON),
        ("datetime", BOTH | {"timeSerializingFormat": "utc_normalized"}, NOON, "2030-07-01T06:30Z"),
    ],
)
def test_an_answer_is_stored_as_camunda_stores_it(kind, given, sent, stored):
    file = camunda(field(kind, "x", **given))
    assert file.warnings == []
    value = results(file, {"x": sent})["x"]
    assert value == stored
    assert type(value) is type(stored)
    with translation.override("de"):  # Which writes numbers and dates in its own way.
        assert results(file, posted(page_of(file, x=stored)), x=stored) == {"x": stored}


@pytest.mark.parametrize(
    ("kind", "given", "good", "bad", "code"),
    [
        ("textfield", {"validate": {"required": True}}, "a", " ", "required"),
        ("textfield", {"validate": {"minLength": 2}}, "ab", "a", "min_length"),
        ("textarea", {"validate": {"maxLength": "=1 + 1"}}, "ab", "abc", "max_length"),
        ("textfield", {"validate": {"pattern": "b+"}}, "abc", "ac", "pattern"),
        ("textfield", {"validate": {"pattern": r"^\d{2}$"}}, "12", "١٢", "pattern"),
        ("textfield", {"validate": {"pattern": r"^[\w-.[]+{$"}}, "a-.[{", "a/{", "pattern"),
        ("textfield", {"validate": {"pattern": r"^(?=.*\d)[a-z\d]+$"}}, "a1", "a", "pattern"),
        ("textfield", {"validate": {"pattern": "^(a|aa)+$"}}, "aa", "a" * 80 + "b", "slow"),
        ("textfield", {"validate": {"validationType": "email"}}, "a@b.org", "a", "invalid"),
        ("textfield", {"validate": {"validationType": "phone"}}, "+4930123456", "030", "phone"),
        ("textfield", {}, 5, ["a"], "invalid"),
        ("number", {"validate": {"min": 0}}, 0, -1, "min_value"),
        ("number", {"validate": {"max": "=limit"}}, 10, "10.01", "max_value"),
        ("number", {"decimalDigits": 0}, "2.0", "2.5", "invalid"),
        ("number", {"decimalDigits": 2}, "2.55", "2.555", "max_decimal_places"),
        ("number", {"increment": "0.05"}, "1.15", "1.1500000000001", "step_size"),
        ("number", {}, "1e3", "1e999999999", "invalid"),
        ("number", {}, "1", "NaN", "invalid"),
        ("checkbox", {"validate": {"required": True}}, True, False, "required"),
        ("checkbox", {}, "false", "no", "invalid"),
        ("select", {"values": options("a")}, "a", "b", "invalid_choice"),
        ("radio", {"valuesKey": "offered"}, "p", "a", "invalid_choice"),
        ("checklist", {"valuesKey": "offered"}, ["p"], ["p", "z"], "invalid_choice"),
        ("datetime", {"disallowPassedDates": True}, "2999-01-01", "2001-01-01", "past"),
        ("datetime", BOTH, NOON, "0001-01-01T00:00", "invalid"),
    ],
)
def test_a_rule_is_enforced(kind, given, good, bad, code):
    file = camunda(field(kind, "x", **given))
    variables = {"limit": 10, "offered": ["p", "q"]}
    assert file.warnings == []
    assert errors(file, {"x": good}, **variables) == {}
    assert errors(file, {"x": bad}, **variables) == {"x": code}


def test_a_field_starts_from_its_variable_or_else_its_default():
    file = camunda(*(field("number", key, defaultValue=5) for key in "ab"))
    assert results(file, posted(page_of(file, a=1)), a=1) == {"a": 1, "b": 5}


def test_json_that_leaves_a_field_out_keeps_its_value_but_an_unticked_box_is_false():
    file = camunda(field("checkbox", "ok"), field("textfield", "note"))
    variables = {"ok": True, "note": "Hello"}
    assert results(file, {}, **variables) == variables
    unticked = posted(page_of(file, **variables), {"ok": None})
    assert results(file, unticked, **variables) == {"ok": False, "note": "Hello"}


@pytest.mark.parametrize("data", [{"who.home.town": "Ulm"}, {"who": {"home": {"town": "Ulm"}}}])
def test_a_dotted_key_sets_one_member_and_keeps_the_others(data):
    group = {"type": "group", "path": "who", "components": [field("textfield", "home.town")]}
    who = {"age": 3, "home": {"town": "Bonn", "zip": "1"}}
    stored = results(camunda(group), data, who=who)
    assert stored == {"who": {"age": 3, "home": {"town": "Ulm", "zip": "1"}}}
    assert who["home"]["town"] == "Bonn"


def test_an_expression_field_is_worked_out_and_cannot_be_sent():
    file = camunda(
        field("expression", "gross", expression="=net * 1.1", computeOn="presubmit"),
        field("expression", "net", expression="=count * 2"),
        field("expression", "visits", expression="=visits + 1"),
        field("expression", "id", expression="=uuid()"),
        field("number", "count"),
    )
    stored = results(file, {"count": 3, "gross": 0}, visits=1)
    assert len(stored.pop("id")) == 36
    assert stored == {"gross": Decimal("6.6"), "net": 6, "visits": 2, "count": 3}


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (BOTH | {"timeSerializingFormat": "utc_offset"}, "2030-10-27T02:30+02:00"),
        (BOTH | {"timeSerializingFormat": "utc_offset"}, "2030-10-27T02:30+01:00"),
        (BOTH | {"timeSerializingFormat": "utc_normalized"}, "2030-10-27T01:30:15Z"),
        (BOTH, "2030-10-27T02:30"),
        (BOTH, "2030-03-31T02:30"),
        (BOTH | {"readonly": True}, "2030-10-27T02:30"),
        ({"subtype": "time"}, "09:30:15"),
    ],
)
def test_a_time_that_nobody_touches_is_kept(given, stored):
    file = camunda(field("datetime", "at", **given))
    with timezone.override("Europe/Berlin"):
        sent = posted(page_of(file, at=stored))
        assert results(file, sent, at=stored) == {"at": stored}
        assert results(file, {}, at=stored) == {"at": stored}
        assert file.form_class(sent, variables={"at": stored}).draft() == {}


def test_a_time_that_is_typed_in_the_hour_that_repeats_is_refused():
    file, stored = camunda(field("datetime", "at", **BOTH)), "2030-10-27T02:30+01:00"
    with timezone.override("Europe/Berlin"):
        assert errors(file, {"at": "2030-10-27T02:45"}, at=stored) == {"at": "ambiguous_timezone"}
