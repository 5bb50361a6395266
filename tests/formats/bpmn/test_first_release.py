"""A file that may have been written for the first release is told where FEEL differs."""

import pytest

from orchestra import Workflow
from orchestra.checks import check_workflows
from tests.formats.bpmn.drawing import choice, said, zeebe

pytestmark = pytest.mark.django_db
DIFFERENT = ['="ell" in word', '="a" in order.prices', "=prices[k] > 1", "=xs[count(xs) - 1] = 2"]
MODELER = 'xmlns:m="http://camunda.org/schema/modeler/1.0"'


@pytest.mark.parametrize("condition", DIFFERENT)
def test_an_expression_that_may_have_meant_something_else_is_warned_of(condition):
    assert "language='feel'" in said(choice(condition), "warnings")["g-yes"]
    Workflow.from_bpmn(choice(condition))
    assert [message.id for message in check_workflows()] == ["orchestra.W011"]
    Workflow.from_bpmn(choice(condition), language="feel", replace=True)
    assert check_workflows() == []


@pytest.mark.parametrize(
    "condition",
    [
        "=n in [a, b]",
        '=word = "xs[i] in words"',
        "=xs[-1] = 2",
        "=count(lines[price > 1]) = 1",
        "=some x in xs satisfies x = ys[i]",
    ],
)
def test_others_are_not(condition):
    assert said(choice(condition), "warnings") == {}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<definitions ", f'<definitions {MODELER} m:executionPlatform="Camunda Cloud" '),
        ("<definitions ", '<definitions exporter="Zeebe Modeler" '),
        ("</process>", f'<task id="t">{zeebe(("input", "=1", "a"))}</task></process>'),
    ],
)
def test_nor_is_a_file_that_was_made_for_camunda_8(old, new):
    assert said(choice("=xs[i] in ys").replace(old.encode(), new.encode()), "warnings") == {}
