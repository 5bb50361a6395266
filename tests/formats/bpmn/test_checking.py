"""What the command and the admin's page say about a file, its tables, and what it relies on."""

from contextlib import suppress
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from orchestra import Workflow, engine
from orchestra.checks import check_workflows
from orchestra.exceptions import DefinitionError
from tests.formats.bpmn.drawing import choice, said
from tests.formats.bpmn.test_decisions_and_forms import checked
from tests.formats.bpmn.test_running import ext, file
from tests.formats.dmn import files as dmn
from tests.helpers import incident
from tests.inbox.visiting import words

pytestmark = pytest.mark.django_db
CALLED = ext('<z:calledDecision decisionId="level" resultVariable="r"/>')
DECIDING = file(f'<businessRuleTask id="d" name="Pick">{CALLED}</businessRuleTask>')


def level(*rules, id="level"):
    return dmn.file(dmn.decision(id, dmn.table("x", "y", *rules)))


@pytest.fixture
def check(tmp_path):
    """Run the command, and give what it prints. The last line says if it has passed."""

    def check(source, decisions=None):
        (tmp_path / "w.bpmn").write_bytes(source)
        arguments = [tmp_path / "w.bpmn"]
        if decisions:
            (tmp_path / "d.dmn").write_bytes(decisions)
            arguments += ["--decisions", tmp_path / "d.dmn"]
        out = StringIO()
        with suppress(CommandError):
            call_command("orchestra_bpmn", "check", *arguments, stdout=out)
            out.write("Passed.")
        return out.getvalue()

    return check


def test_an_overlap_that_breaks_the_hit_policy_is_a_problem(check, admin_client):
    table = level("<= 1 | 1", ">= 1 | 2")
    printed = check(DECIDING, table)
    assert "Problem: 'd' (Pick) uses the decision 'Level', in which rules 1 and 2 both" in printed
    assert "Passed." not in printed
    page = checked(admin_client, DECIDING, ("d.dmn", table))
    assert "a decision table fails on some inputs" in words(page)
    assert 'has-problems" data-node="d"' in page.text
    flow = Workflow.from_bpmn(DECIDING, decisions=table)
    assert engine.start(flow, variables={"x": 0}).variables["r"] == 1


def test_required_tables_are_checked_and_unused_ones_are_not(check):
    overlapping = dmn.table("x", "y", "<= 1 | 1", ">= 1 | 2")
    top = dmn.decision("level", dmn.literal("Inner"), requires=["#inner"])
    tables = dmn.file(top, dmn.decision("inner", overlapping), dmn.decision("spare", overlapping))
    printed = check(DECIDING, tables)
    assert "'Inner', in which rules 1 and 2" in printed
    assert "Spare" not in printed


def test_a_gap_is_a_warning_that_the_verdict_mentions(check, admin_client):
    table = level("< 1 | 1", "> 1 | 2")
    printed = check(DECIDING, table)
    assert (
        "Warning: 'd' (Pick) uses the decision 'Level', in which no rule matches x = 1." in printed
    )
    assert "Passed." in printed
    assert "tables need a look" in words(checked(admin_client, DECIDING, ("d.dmn", table)))


SCRIPT = ext('<z:script expression="=1 +" resultVariable="r"/>')


@pytest.mark.parametrize(
    ("source", "table", "expected"),
    [
        (DECIDING, level("=<25 | 1"), "cannot run the decision 'Level': Rule 1"),
        (DECIDING, level("- | 1", id="levels"), "none of those given. Did you mean 'levels'?"),
        (file(f'<scriptTask id="d">{SCRIPT}</scriptTask>'), None, "cannot be read"),
    ],
    ids=["cell", "id", "script"],
)
def test_a_slip_is_a_problem_until_a_handler_takes_its_place(check, source, table, expected):
    printed = check(source, table)
    assert "  Problem: 'd'" in printed
    assert expected in printed
    assert "Passed." not in printed
    Workflow.from_bpmn(source, decisions=table)
    [error] = check_workflows()
    assert expected in f"{error.msg} {error.hint}"
    Workflow.from_bpmn(source, decisions=table, replace=True).handler("d")(lambda ctx: 1)
    assert check_workflows() == []


def test_groups_and_missing_processes_are_listed(check, admin_client):
    body = '<userTask id="t" c:candidateGroups="hr, it"/>'
    body += '<callActivity id="a" calledElement="pay"/><callActivity id="b" calledElement="here"/>'
    source = file(body, "t a b", '<process id="here"><task id="x"/></process>')
    printed = check(source)
    assert "Site: It needs these groups: 'hr', 'it'." in printed
    assert "which are not in the file: 'pay'." in printed
    page = words(checked(admin_client, source))
    assert "Groups hr, it" in page
    assert "Called processes pay" in page


def test_a_cluster_variable_is_reported_and_the_site_can_supply_it(check):
    source = choice("=camunda.vars.env.LIMIT > 1")
    assert "reads camunda.vars.env.LIMIT" in said(source, "warnings")["g-yes"]
    assert said(choice('=host = "camunda.vars.io"'), "warnings") == {}
    flow = Workflow.from_bpmn(source, variables={"camunda": {"vars": {"env": {"LIMIT": 2}}}})
    assert engine.start(flow).end_node == "yes"
    logic = dmn.literal("camunda.vars.env.LIMIT")
    table = dmn.file(dmn.decision("level", logic), dialect=dmn.CAMUNDA_8)
    assert "reads 'camunda'" in check(DECIDING, table)


def properties(name):
    return ext(f'<z:properties><z:property name="{name}" value="webhook"/></z:properties>')


@pytest.mark.parametrize(
    ("tag", "definition", "call"),
    [
        ("startEvent", "", "engine.start('w'"),
        ("startEvent", '<messageEventDefinition messageRef="m"/>', "engine.send('paid'"),
        (
            "intermediateCatchEvent",
            '<messageEventDefinition messageRef="m"/>',
            "engine.send('paid'",
        ),
    ],
)
def test_an_inbound_connector_is_told_what_to_call(tag, definition, call):
    body = f'<{tag} id="e">{properties("inbound.type")}{definition}</{tag}>'
    warning = said(file(body, outside='<message id="m" name="paid"/>'), "warnings")["e"]
    assert "will not exist" in warning
    assert call in warning
    assert "into its handler" not in warning


def test_only_an_element_that_takes_a_handler_is_told_to_use_one():
    body = f'<userTask id="t">{properties("a")}</userTask><task id="s">{properties("a")}</task>'
    warnings = said(file(body, "t s"), "warnings")
    assert "handler" not in warnings["t"]
    assert "into its handler" in warnings["s"]


def test_a_file_of_the_other_kind_is_called_what_it_is(admin_client):
    page = words(checked(admin_client, level("- | 1")))
    assert "The file is DMN, not BPMN. Give the BPMN file that uses it" in page
    with pytest.raises(DefinitionError, match="is BPMN, not DMN"):
        Workflow.from_bpmn(DECIDING, decisions=DECIDING)


@pytest.mark.parametrize(
    ("attribute", "role"), [("assignee", "assignee"), ("candidateGroups", "groups")]
)
def test_an_expression_that_gives_nobody_is_quoted(attribute, role):
    assignment = ext(f'<z:assignmentDefinition {attribute}="=boss"/>')
    instance = engine.start(Workflow.from_bpmn(file(f'<userTask id="t">{assignment}</userTask>')))
    assert f"For its {role}, `boss` gave nobody." in incident(instance).message
