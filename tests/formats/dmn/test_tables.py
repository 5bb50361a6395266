from datetime import date
from decimal import Decimal

import pytest

from orchestra.exceptions import NotFound, OrchestraError
from orchestra.formats import dmn
from tests.formats.dmn.files import decision, literal, load, table, text

RULES = ["> 0 | 1", "> 10 | 3", "> 20 | 2"]
PRIORITIES = text("outputValues", "3, 2, 1")


@pytest.mark.parametrize(
    ("policy", "aggregation", "all_match", "none_matches"),
    [
        ("FIRST", "", 1, None),
        ("PRIORITY", "", 3, None),
        ("RULE ORDER", "", [1, 3, 2], []),
        ("OUTPUT ORDER", "", [3, 2, 1], []),
        ("COLLECT", "", [1, 3, 2], []),
        ("COLLECT", "SUM", 6, None),
        ("COLLECT", "MIN", 1, None),
        ("COLLECT", "MAX", 3, None),
        ("COLLECT", "COUNT", 3, 0),
    ],
)
def test_hit_policies(policy, aggregation, all_match, none_matches):
    extra = f'aggregation="{aggregation}"'
    logic = table("x", "y", *RULES, policy=policy, extra=extra, in_output=PRIORITIES)
    decisions = load(decision("d", logic))
    assert decisions.evaluate("d", {"x": 25}) == all_match
    assert decisions.evaluate("d", {"x": 0}) == none_matches


@pytest.mark.parametrize("policy", ["UNIQUE", "ANY"])
def test_a_broken_hit_policy_names_the_decision_and_the_rules_but_no_value(policy):
    decisions = load(
        decision("level", table("x", "y", *RULES, policy=policy)),
        decision("top", literal("Level"), requires=["#level"]),
    )
    with pytest.raises(dmn.DecisionError, match=f"'Level'.* rules 1, 2 and 3 .*{policy}") as caught:
        decisions.evaluate("top", {"x": 98765})
    assert "98765" not in str(caught.value)
    assert isinstance(caught.value, OrchestraError)


def test_any_allows_rules_that_agree():
    decisions = load(decision("d", table("x", "y", "> 0 | 1", "> 1 | 1.0", policy="ANY")))
    assert decisions.evaluate("d", {"x": 5}) == 1


def test_a_default_stands_in_when_no_rule_matches():
    logic = table("x", "y", "1 | 2", in_output=text("defaultOutputEntry", "7"))
    assert load(decision("d", logic)).evaluate("d", {"x": 5}) == 7


def test_several_outputs_make_a_dict_of_pythons_values():
    logic = table("x", "price day", '- | 1.50 | date("2030-01-02")')
    value = load(decision("d", logic)).evaluate("d", {})
    assert value == {"price": Decimal("1.50"), "day": date(2030, 1, 2)}


def test_a_trace_has_the_rules_of_every_table_and_the_remarks():
    decisions = load(
        decision("points", table("x", "y", *RULES, policy="COLLECT", extra='aggregation="SUM"')),
        decision(
            "band", table("Points unset", "y", "< 4 | - | 0", ">= 4 | - | 1"), requires=["#points"]
        ),
    )
    trace = dmn.trace(decisions, "band", {"x": 15})
    assert trace.value == 1
    assert trace.matches == {"points": [1, 2], "band": [2]}
    assert trace.remarks == ["there is no variable 'unset'"]


def test_a_date_may_come_as_text():
    decisions = load(decision("d", table("day:date", "y", '> date("2030-01-01") | true')))
    assert decisions.evaluate("d", {"day": "2030-01-02"}) is True


def test_an_input_of_the_wrong_type_does_not_fall_to_the_last_rule():
    requirement = '<informationRequirement><requiredInput href="#x"/></informationRequirement>'
    decisions = load(
        '<inputData id="x" name="x"><variable name="x" typeRef="number"/></inputData>',
        decision("d", requirement + table("x", "y", '> 9 | "ask"', '- | "pay"', policy="FIRST")),
    )
    trace = dmn.trace(decisions, "d", {"x": "1000"})
    assert trace.value is None
    assert trace.remarks == ["the input 'x' is a string that does not fit its type"]


def test_a_passed_limit_is_an_error_of_the_decision():
    decisions = load(decision("d", literal("for i in 1..1000000000 return i")))
    with pytest.raises(dmn.DecisionError, match=r"'D' failed.*limit"):
        decisions.evaluate("d", {})


def test_a_decision_is_found_by_id_or_name_and_a_near_miss_is_named():
    decisions = load(decision("level", literal("1")))
    assert decisions.evaluate("level", {}) == decisions.evaluate("Level", {}) == 1
    assert dmn.find(decisions, "levels") is None
    with pytest.raises(NotFound, match="Did you mean 'level'"):
        decisions.evaluate("levels", {})


def test_a_table_can_be_drawn_from_its_data():
    logic = table("x", "y", "> 0 | 1").replace("</rule>", "<description>Why</description></rule>")
    drawn = dmn.find(load(decision("d", logic)), "d").table
    assert drawn.hit_policy == "UNIQUE"
    assert [column.expression for column in drawn.inputs] == ["x"]
    assert [vars(rule) for rule in drawn.rules] == [
        {"id": "rule1", "inputs": ("> 0",), "outputs": ("1",), "annotation": "Why"}
    ]


def test_a_fingerprint_follows_the_logic_and_not_the_layout():
    def fingerprint(logic):
        decisions = load(decision("a", logic), decision("b", literal("A"), requires=["#a"]))
        return dmn.find(decisions, "b").fingerprint

    logic = table("x", "y", "> 0 | 1")
    redrawn = logic.replace("rule1", "other").replace("</rule>", "\n<description/></rule>")
    assert fingerprint(redrawn) == fingerprint(logic)
    assert fingerprint(table("x", "y", "> 1 | 1")) != fingerprint(logic)
