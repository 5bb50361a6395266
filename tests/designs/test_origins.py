"""A design cannot start itself, whatever lies between."""

import pytest

from orchestra import Toolbox, Workflow, engine
from orchestra.designs.blueprint import START
from orchestra.models import Incident, Instance, Message
from tests.designs.helpers import Sketch

pytestmark = pytest.mark.django_db


def only_a_few(verb):
    """Fail rather than go on for ever."""
    if Instance.objects.count() < 10:
        verb()


@pytest.mark.parametrize("background", [False, True])
def test_a_design_does_not_begin_on_what_its_own_steps_send(workflows, background):
    tools = Toolbox("tools")

    @tools.step(background=background)
    def announce(ctx) -> None:
        only_a_few(lambda: engine.send("placed"))

    sketch = Sketch(toolbox=tools).change(START, message="placed")
    sketch.add("step", "one", tool="announce").add("step", "two", tool="announce").publish()
    engine.send("placed")
    workflows.drain()
    assert Instance.objects.count() == 1
    kept = Message.objects.filter(status="kept")
    assert ["has itself led to this start" in one.error for one in kept] == [True, True]


def test_one_design_starts_another_which_cannot_start_the_first_through_code(workflows):
    tools = Toolbox("tools", calls=["relay"])
    relay = Workflow("relay")
    relay.begin.then(relay.send("tell", "placed"))

    @tools.step
    def ship(ctx) -> None:
        only_a_few(lambda: engine.start("dispatch"))

    Sketch("dispatch", toolbox=tools).add("call", workflow="relay").publish()
    Sketch(toolbox=tools).change(START, message="placed").add("step", tool="ship").publish()
    engine.start("leave")
    workflows.drain()
    started = Instance.objects.values_list("workflow", flat=True)
    assert sorted(started) == ["dispatch", "leave", "relay"]


def test_a_step_that_starts_its_own_design_opens_an_incident(workflows):
    tools = Toolbox("tools")

    @tools.step
    def again(ctx) -> None:
        only_a_few(lambda: engine.start("leave"))

    Sketch(toolbox=tools).add("step", tool="again").publish()
    engine.start("leave")
    assert "has itself led to this start" in Incident.objects.get().message
    assert engine.start("leave").status == "running"  # The origins ended with the step.
