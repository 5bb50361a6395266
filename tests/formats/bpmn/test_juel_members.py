"""In JUEL, only a member that could have been there is null."""

import pytest

from orchestra import Workflow, engine
from tests.formats.bpmn.drawing import choice, run
from tests.formats.bpmn.test_decisions_and_forms import levels
from tests.formats.bpmn.test_running import ext, file
from tests.helpers import incident

pytestmark = pytest.mark.django_db
VARIABLES = {"items": [1, 2], "amount": 10, "name": "", "order": {"total": 5}}


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("items.size > 0", "items has no 'size'"),
        ("amount.value > 5", "amount has no 'value'"),
        ("name.blank", "name has no 'blank'"),
        ("name[0] == 'a'", "name has no 0"),
        ("order.total.value > 1", "order.total has no 'value'"),
        ("empty items.size", "items has no 'size'"),
        ("order[unset] > 1", "no variable 'unset'"),
        ("items.singleResult > 1", "items has no 'singleResult'"),
    ],
)
def test_any_other_is_an_incident(condition, words):
    assert words in incident(run(choice(f"${{{condition}}}"), **VARIABLES)).message


def decide(accessor, total, policy="FIRST", attributes=""):
    output = f'<c:outputParameter name="it">${{decisionResult.{accessor}}}</c:outputParameter>'
    maps = ext(f"<c:inputOutput>{output}</c:inputOutput>")
    task = f'<businessRuleTask id="t" c:decisionRef="level" {attributes}>{maps}</businessRuleTask>'
    flow = Workflow.from_bpmn(file(task), decisions=levels(policy))
    return engine.start(flow, variables={"total": total})


@pytest.mark.parametrize(
    ("accessor", "total", "expected"),
    [
        ("singleResult.who", 5, "manager"),
        ("singleResult.who", 0, None),
        ("singleEntry", 5, "manager"),
        ("singleEntry", 0, None),
        ("singleResult.singleEntry", 5, "manager"),
        ("firstResult.firstEntry", 2000, "director"),
        ("firstResult.entryMap", 5, {"who": "manager"}),
        ("resultList[1].who", 2000, "manager"),
    ],
)
def test_a_decisions_result_has_camundas_accessors(accessor, total, expected):
    assert decide(accessor, total, "COLLECT").variables["it"] == expected


def test_whatever_shape_a_result_variable_would_have_had():
    instance = decide("singleResult.who", 5, attributes='c:mapDecisionResult="singleResult"')
    assert instance.variables["it"] == "manager"


@pytest.mark.parametrize("accessor", ["singleResult", "singleEntry"])
def test_a_single_result_of_several_is_an_incident(accessor):
    assert "2 results, and one is expected" in incident(decide(accessor, 2000, "COLLECT")).message
