import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from tests.formats.dmn.files import decision, file, literal, table

LEVEL = decision("level", table("amount", "y", "<= 10 | 0.5", "> 20 | 2"))


@pytest.fixture
def run(tmp_path):
    def run(action, parts, *arguments, out=None):
        (path := tmp_path / "a.dmn").write_bytes(file(parts))
        call_command("orchestra_dmn", action, path, *arguments, stdout=(out := out or StringIO()))
        return out.getvalue()

    return run


def test_a_gap_is_reported_and_does_not_fail_the_check(run):
    assert run("check", LEVEL) == "Level: 2 rules, UNIQUE\n  Gap: no rule matches amount = 11.\n"
    [report] = json.loads(run("check", LEVEL, "--json"))["decisions"]
    assert report["gaps"] == [{"input": {"amount": 11}}]


@pytest.mark.parametrize(
    ("logic", "line"),
    [
        (table("x", "y", "<= 1 | 1", ">= 1 | 2"), "Problem: rules 1 and 2 both match x = 1."),
        (literal("1 +"), "Problem: An expression: '1 +' ends too early."),
    ],
)
def test_a_problem_fails_the_check(run, logic, line):
    with pytest.raises(CommandError, match="1 problem"):
        run("check", decision("d", logic), out=(out := StringIO()))
    assert line in out.getvalue()


def test_evaluate_takes_the_topmost_decision_and_shows_the_rules(run):
    parts = LEVEL + decision("top", literal("{fee: Level * 3}"), requires=["#level"])
    arguments = ["--variables", '{"amount": 5}']
    assert run("evaluate", parts, *arguments) == "{fee: 1.5}\n  level: rule(s) 1 matched\n"
    assert json.loads(run("evaluate", parts, "level", *arguments, "--json")) == {
        "value": 0.5,
        "matches": {"level": [1]},
        "remarks": [],
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a decision"),
        (["levels"], "Did you mean"),
        (["level", "--variables", "{"], "JSON"),
    ],
)
def test_evaluate_says_what_is_wrong(run, arguments, message):
    with pytest.raises(CommandError, match=message):
        run("evaluate", LEVEL + decision("other", literal("1")), *arguments)


def test_a_bare_name_in_a_cell_is_said_to_read_a_variable(run):
    said = run("check", decision("d", table("team", "boss", '"it" | Ann', 'sales | "Bo"')))
    assert "Warning: Rule 1, output 'boss' reads a variable named 'Ann'" in said
    assert "Warning: Rule 2, input 'team' reads a variable named 'sales'" in said
    assert 'put it in quotes: "sales".' in said


def test_a_cell_may_name_an_input_or_a_required_decision(run):
    logic = table("team", "boss", '"it" | team', '"hr" | Level', '"pr" | chief')
    parts = LEVEL + '<inputData name="chief"/>' + decision("d", logic, requires=["#level"])
    assert "Warning" not in run("check", parts)


def test_under_first_only_a_rule_that_is_never_reached_is_reported(run):
    logic = table("x", "y", "> 5 | 1", "> 9 | 2", "- | 3", policy="FIRST")
    assert run("check", decision("d", logic)).splitlines()[1:] == [
        "  Overlap: rule 2 is never reached, since rule 1 matches all that it does."
    ]
