"""An error's message that a file keeps in a variable holds no secret."""

import pytest

from orchestra import Workflow, engine
from orchestra.core.values.masking import MASK
from orchestra.exceptions import StepError
from tests.formats.bpmn.drawing import zeebe
from tests.formats.bpmn.test_running import file
from tests.helpers import fresh

pytestmark = pytest.mark.django_db
SECRET = "hunter2secret"
CATCHER = (
    '<boundaryEvent id="b" attachedToRef="t">'
    '<errorEventDefinition errorRef="e" c:errorMessageVariable="why"/></boundaryEvent>'
)


def catching(activity):
    return Workflow.from_bpmn(file(activity + CATCHER, outside='<error id="e" errorCode="no"/>'))


def refuse(ctx):
    raise StepError("no", f"bad {SECRET}")


def test_a_secret_of_the_instance(admin_client):
    flow = catching('<task id="t"/>')
    flow.handler("t")(refuse)
    instance = engine.start(flow, variables={"apiToken": SECRET})
    assert instance.variables["why"] == f"bad {MASK}"
    assert SECRET not in admin_client.get(f"/admin/orchestra/instance/{instance.pk}/change/").text


def test_a_secret_that_is_an_input_of_the_step():
    flow = catching(f'<task id="t">{zeebe(("input", SECRET, "apiToken"))}</task>')
    flow.handler("t")(refuse)
    assert engine.start(flow).variables["why"] == f"bad {MASK}"


def test_a_secret_that_the_step_has_only_just_set():
    flow = catching('<task id="t"/>')

    @flow.handler("t")
    def log_in(ctx):
        ctx.locals["apiToken"] = SECRET
        refuse(ctx)

    assert engine.start(flow).variables["why"] == f"bad {MASK}"


def test_a_secret_of_a_called_workflow():
    child = Workflow("child", variables={"apiToken": SECRET})
    child.begin.then(child.step(refuse))
    instance = engine.start(catching('<callActivity id="t" calledElement="child"/>'))
    assert fresh(instance).variables["why"] == f"bad {MASK}"
    assert instance.events.get(kind="error_caught").data["message"] == f"bad {MASK}"
