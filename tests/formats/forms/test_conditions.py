"""Fields that are hidden or cannot be changed, and the rows of lists."""

import pytest

from orchestra.formats.forms import limits
from tests.formats.forms.making import camunda, errors, field, page_of, posted, results

REQUIRED = {"validate": {"required": True}}


def dynamic_list(*components, path="lines", **settings):
    usual = {"type": "dynamiclist", "path": path, "isRepeating": True, "allowAddRemove": True}
    return usual | {"components": components} | settings


def test_a_hidden_field_is_neither_required_nor_stored():
    file = camunda(field("textfield", "why", hide="=ok", **REQUIRED), field("checkbox", "ok"))
    assert results(file, {"ok": True, "why": "sent anyway"}) == {"ok": True}
    assert errors(file, {"ok": False}) == {"why": "required"}


def test_a_hidden_group_hides_all_that_is_in_it():
    inside = [field("textfield", "a.b", **REQUIRED), dynamic_list(field("number", "n"))]
    file = camunda({"type": "group", "conditional": {"hide": "=off"}, "components": inside})
    assert results(file, {"a.b": "x", "lines": [{"n": 1}]}, off=True) == {}
    assert "a.b" not in page_of(file, off=True)


def test_what_is_sent_for_a_hidden_field_or_for_no_field_opens_nothing():
    file = camunda(
        field("number", "discount", hide="=not(boss)"),
        field("checkbox", "boss", hide='=role != "admin"'),
    )
    assert results(file, {"discount": 99, "boss": True, "role": "admin"}, role="clerk") == {}


def test_a_read_only_field_keeps_its_value_and_a_disabled_one_is_not_stored():
    file = camunda(
        field("number", "total", readonly=True, validate={"max": 10}),
        field("select", "odd", readonly="=true", values=[]),
        field("textfield", "note", disabled="=total > 5", **REQUIRED),
    )
    crafted = {"total": 1, "odd": "x", "note": "x"}
    assert results(file, crafted, total=9.5, odd=[1]) == {"total": 9.5, "odd": [1]}


@pytest.mark.parametrize(
    ("kind", "rules", "bad", "good", "code"),
    [
        ("textfield", {"required": True}, "", "a", "required"),
        ("number", {"required": True}, None, 0, "required"),
        ("checkbox", {"required": True}, False, True, "required"),
        ("checklist", {"required": True}, [], ["a"], "required"),
        ("filepicker", {"required": True}, None, "orchestra/a/b.pdf", "required"),
        ("filepicker", {"required": True}, [], [{"documentId": "7"}], "required"),
        ("number", {"max": "=2 + 3"}, 6, 5, "max_value"),
        ("textfield", {"pattern": "^a"}, "b", "a", "pattern"),
    ],
)
def test_a_read_only_value_that_breaks_a_rule_blocks_the_form(kind, rules, bad, good, code):
    given = {"validate": rules, "values": ["a"]}
    file = camunda(field(kind, "x", readonly=True, **given))
    assert errors(file, {"x": good}, x=bad) == {"x": code}
    assert results(file, {}, x=good) == {"x": good}
    assert results(camunda(field(kind, "x", disabled=True, **given)), {}, x=bad) == {}


def test_a_list_can_grow_unless_it_says_otherwise():
    file = camunda({"type": "dynamiclist", "path": "lines", "components": [field("number", "n")]})
    rows = {"lines": [{"n": 1}, {"n": 2}]}
    assert results(file, rows) == rows


def test_answers_cannot_unlock_their_own_fields():
    file = camunda(
        field("checkbox", "a", readonly="=b", defaultValue=True),
        field("checkbox", "b", readonly="=a", defaultValue=True),
        field("checkbox", "c", readonly="=c"),
    )
    assert results(file, dict.fromkeys("abc", False), c=True) == dict.fromkeys("abc", True)


def test_of_two_fields_that_hide_each_other_one_is_stored():
    file = camunda(
        field("textfield", "a", hide='=b != ""'), field("textfield", "b", hide='=a != ""')
    )
    assert results(file, {"a": "1", "b": "2"}) == {"a": "1"}
    assert results(file, {"b": "2"}) == {"b": "2"}


def test_fields_may_take_turns_at_one_key():
    file = camunda(
        field("number", "x", hide="=words"),
        field("expression", "copy", expression="=x"),
        field("textfield", "x", hide="=not(words)"),
    )
    assert results(file, {"x": "1"}, words=False) == {"x": 1, "copy": 1}
    assert results(file, {"x": "1"}, words=True) == {"x": "1", "copy": "1"}


def test_choices_follow_other_answers():
    towns = '=if land = "de" then ["Ulm"] else ["Pau"]'
    file = camunda(field("textfield", "land"), field("select", "town", valuesExpression=towns))
    assert errors(file, {"land": "de", "town": "Ulm"}) == {}
    assert errors(file, {"land": "fr", "town": "Ulm"}) == {"town": "invalid_choice"}


def test_a_page_comes_back_if_its_answers_bring_up_a_field_that_nobody_has_seen():
    extra = field("checkbox", "extra", hide="=not(more)", defaultValue=True)
    file = camunda(field("checkbox", "more"), extra)
    first = posted(page_of(file), {"more": "on"})
    assert errors(file, first) == {"__all__": "changed"}
    assert results(file, posted(str(file.form_class(first)))) == {"more": True, "extra": True}


@pytest.mark.parametrize(
    "components",
    [
        [field("expression", "a", expression="=b + 1"), field("expression", "b", expression="=a")],
        [field("textfield", "x", hide="=count(for n in 1..99999999 return n) > 0")],
        [dynamic_list(field("number", "n"), path="long")],
    ],
)
def test_a_form_that_cannot_be_worked_out_says_so_and_stores_nothing(components):
    file = camunda(*components)
    variables = {"a": 1, "b": 1, "long": [{}] * (limits.MAX_ROWS + 1)}
    assert errors(file, {}, **variables) == {"__all__": "fault"}
    assert "cannot be filled in" in page_of(file, **variables)


LINES = [{"id": 1, "n": 10}, {"id": 2, "n": 20}]


def test_rows_are_added_and_removed_on_the_page_and_keep_their_other_members():
    file = camunda(dynamic_list(field("number", "n", defaultValue=7)))
    page = page_of(file, lines=LINES)
    for update in ("remove:lines.0", "add:lines"):
        form = file.form_class(posted(page, {"_update": update}), variables={"lines": LINES})
        assert not form.is_valid()
        page = str(form)
    stored = results(file, posted(page, {"lines.1.n": "21"}), lines=LINES)
    assert stored == {"lines": [{"id": 2, "n": 21}, {"n": 7}]}


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        ([{"n": 11}, {}, {"n": 3}], [{"id": 1, "n": 11}, {"id": 2, "n": 20}, {"n": 3}]),
        ([None, {"id": 9}], [{"id": 2, "n": 20}]),
        ([{"n": 5}], [{"n": 5}]),
        ([], []),
    ],
)
def test_rows_in_json(sent, stored):
    file = camunda(dynamic_list(field("number", "n")))
    assert results(file, {"lines": sent}, lines=LINES) == {"lines": stored}


@pytest.mark.parametrize("sent", ["1", [{}], [{}, {}, {}], 5, "x", [1, 2]])
def test_a_fixed_list_keeps_its_rows(sent):
    file = camunda(dynamic_list(field("number", "n"), allowAddRemove=False))
    assert list(errors(file, {"lines": sent}, lines=LINES)) == ["__all__"]


def test_a_read_only_list_cannot_be_changed():
    file = camunda(dynamic_list(field("number", "n"), readonly=True))
    assert results(file, {"lines": [{"n": 0}]}, lines=LINES) == {"lines": LINES}
    assert results(file, {}, lines=["not", "rows"]) == {}


def test_expressions_in_a_row_read_this_parent_and_i():
    inner = dynamic_list(
        field("textfield", "why", hide="=this.n < parent.limit", **REQUIRED),
        field("number", "n"),
        field("expression", "at", expression="=i"),
        path="parts",
    )
    file = camunda(dynamic_list(field("number", "limit"), inner))
    sent = {"lines": [{"limit": 5, "parts": [{"n": 1, "why": "x"}, {"n": 9}]}]}
    assert errors(file, sent) == {"lines.0.parts.1.why": "required"}
    parts = [{"n": 1, "at": [1, 1]}, {"why": "big", "n": 9, "at": [1, 2]}]
    stored = results(file, sent | {"lines.0.parts.1.why": "big"})
    assert stored == {"lines": [{"limit": 5, "parts": parts}]}


def test_all_of_a_forms_work_shares_one_limit_of_time(monkeypatch):
    file = camunda(field("textfield", "a", validate={"pattern": "a"}))
    form = file.form_class({"a": "a"})
    monkeypatch.setattr(limits, "MAX_SECONDS", -1)
    assert form.has_error("a", "slow")
    assert errors(file, {"a": "a"}) == {"__all__": "fault"}
