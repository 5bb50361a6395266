"""A task that says whom it is for is never opened to everyone."""

import pytest

from orchestra.models import Task
from tests.factories import people
from tests.formats.bpmn.drawing import run, said
from tests.formats.bpmn.test_running import ext, file
from tests.helpers import incident

pytestmark = pytest.mark.django_db
OWNER = (
    "<potentialOwner><resourceAssignmentExpression><formalExpression>group(boss)"
    "</formalExpression></resourceAssignmentExpression></potentialOwner>"
)


def user_task(attributes="", inner="", namespace="urn:acme"):
    return file(f'<userTask id="t" xmlns:a="{namespace}" {attributes}>{inner}</userTask>')


def global_task(attributes="", inner="", own=""):
    target = f'<globalUserTask id="g" xmlns:a="urn:acme" {attributes}>{inner}</globalUserTask>'
    return file(f'<callActivity id="t" calledElement="g" {own}/>', outside=target)


def assert_it_needs_a_function(source):
    assert "@flow.handler('t', role='users')" in said(source, "needs")["t"]
    assert incident(run(source)).kind == "deployment"
    assert not Task.objects.exists()


@pytest.mark.parametrize(
    "source",
    [
        global_task(inner=OWNER),
        global_task('c:candidateGroups="boss"'),
        global_task('c:candidateGroups="others"', own='c:candidateGroups="boss"'),
    ],
    ids=["owner", "attribute", "the call's own"],
)
def test_a_call_of_a_global_task_is_for_that_tasks_people(source):
    [boss] = people("boss", groups=["boss"])
    people("other", groups=["others"])
    assert list(run(source).tasks.get().candidates()) == [boss]


@pytest.mark.parametrize("task", [user_task, global_task])
@pytest.mark.parametrize(
    ("attributes", "inner"),
    [
        ('a:approvers="boss"', ""),
        ('a:reviewer="boss"', ""),
        ("", ext("<a:task><a:candidateGroups>boss</a:candidateGroups></a:task>")),
        ("", ext('<a:task><a:rules><a:rule owner="boss"/></a:rules></a:task>')),
    ],
)
def test_a_restriction_is_found_wherever_it_stands(task, attributes, inner):
    assert_it_needs_a_function(task(attributes, inner))


@pytest.mark.parametrize(
    "inner",
    [
        '<documentation><p xmlns="http://www.w3.org/1999/xhtml" role="note">A</p></documentation>',
        "<dataInputAssociation><assignment><from>1</from></assignment></dataInputAssociation>",
        ext('<c:executionListener event="end"><c:script resource="a.js"/></c:executionListener>'),
        ext("<a:task><a:candidateGroups/><a:colour>red</a:colour></a:task>"),
    ],
)
def test_what_only_sounds_like_a_restriction_is_none(inner):
    assert "role='users'" not in said(user_task(inner=inner), "needs").get("t", "")


@pytest.mark.parametrize("namespace", ["http://acme.example/designer", "urn:acme/modeler/w3.org"])
def test_a_namespace_is_not_cosmetic_for_a_word_in_its_name(namespace):
    source = user_task('a:owner="boss" a:retries="3"', namespace=namespace)
    assert_it_needs_a_function(source)
    assert 'a:retries="3"' in said(source, "warnings")["t"]
