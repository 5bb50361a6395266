"""A faulty or outsized file is refused in plain words."""

import pytest

from orchestra import Workflow, engine
from orchestra.exceptions import DefinitionError
from orchestra.formats import bpmn
from tests.formats.bpmn.drawing import choice, said
from tests.formats.bpmn.test_decisions_and_forms import INLINE, levels
from tests.formats.bpmn.test_running import file

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    "element",
    [f'<userTask id="t">{INLINE}</userTask>', '<businessRuleTask id="t" c:decisionRef="level"/>'],
    ids=["form", "decision"],
)
def test_an_id_that_is_used_twice(element):
    flow = Workflow.from_bpmn(file(element * 2), forms=True, decisions=levels())
    with pytest.raises(DefinitionError, match="Two nodes have the id 't'"):
        engine.start(flow)


@pytest.mark.parametrize("piece", ['\\"', '${"', "${", "\\'", '#{a}"'])
def test_a_long_expression_that_is_never_closed(piece):
    assert "g" in " ".join(said(choice('${"' + piece * 200_000), "problems"))


def test_too_many_processes_to_check():
    source = file("", outside="".join(f'<process id="p{n}"/>' for n in range(100)))
    with pytest.raises(DefinitionError, match="101 processes, and at most 100"):
        bpmn.survey(source)
