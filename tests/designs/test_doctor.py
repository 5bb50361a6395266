"""After a deploy, the doctor names what releases need and the code no longer has."""

import pytest
from django import forms

from orchestra import Toolbox, Workflow, engine
from orchestra.definition.toolbox import toolboxes
from orchestra.designs import edits
from orchestra.designs.blueprint import People
from orchestra.designs.source import releases
from orchestra.exceptions import Conflict
from orchestra.reading.health import doctor
from tests.database import ALIAS
from tests.designs.drawn import Uploaded, expenses
from tests.designs.helpers import MANAGERS, Sketch, when
from tests.testapp.models import Permit

pytestmark = pytest.mark.django_db

STEP = "the step 'archive' of the toolbox 'office'"


def archive(ctx, **settings):
    pass


def head(ctx):
    return ctx.instance.started_by


def deploy(*, step=True, people=True, toolbox=None, **options):
    """Define the toolbox afresh, as a new process would."""
    toolboxes.clear()
    releases.forget()
    tools = Toolbox("office", **toolbox or {})
    if step:
        tools.step(archive, **options)
    if people:
        tools.people(head)
    return tools


def errors():
    return list(doctor.errors(ALIAS))


def active(lack, names="leave v1", count=1):
    advice = "Put it back, publish them without it, or retire them."
    return f"{count} active release(s), such as {names}, need {lack}. {advice}"


def live(lack):
    return f"1 live instance(s) of leave v1 need {lack}. Put it back, or migrate them."


@pytest.fixture
def sketch(manager):
    sketch = Sketch(toolbox=deploy()).add("task", "first", people=MANAGERS)
    return sketch.add("step", tool="archive").add("task", people=People(functions=("head",)))


def test_it_finds_nothing_while_the_code_has_all_that_is_needed(sketch, user):
    sketch.publish()
    engine.start("leave", by=user)
    deploy()
    assert errors() == []


def test_it_names_a_step_once_for_all_the_active_releases_that_need_it(sketch):
    sketch.publish()
    sketch.tenant = "acme"
    sketch.publish()
    deploy(step=False)
    assert errors() == [active(STEP, "leave v1, leave v1 of the tenant 'acme'", 2)]


def test_it_names_a_people_function(sketch, user):
    sketch.publish()
    engine.start("leave", by=user)
    deploy(people=False)
    lack = "the people function 'head' of the toolbox 'office'"
    assert errors() == [live(lack), active(lack)]


def test_an_earlier_release_needs_a_step_until_its_instances_have_passed_it(sketch, user, manager):
    first = sketch.publish()
    instance = engine.start("leave", by=user)
    sketch.edit(edits.remove, "step").publish()
    deploy(step=False)
    assert errors() == [live(STEP)]
    with pytest.raises(Conflict, match="'archive'"):
        engine.activate(first)
    deploy()
    engine.complete(instance.tasks.get(), by=manager)
    deploy(step=False)
    assert errors() == []


def test_it_names_a_toolbox_that_has_gone_until_nothing_needs_it(sketch, user):
    design = sketch.publish().design
    instance = engine.start("leave", by=user)
    toolboxes.clear()
    releases.forget()
    assert errors() == [live("the toolbox 'office'"), active("the toolbox 'office'")]
    engine.retire(design)
    engine.terminate(instance)
    assert errors() == []


def test_it_names_a_design_whose_name_the_code_has_taken_until_it_is_retired(sketch, user):
    design = sketch.publish().design
    engine.start("leave", by=user)
    (flow := Workflow("leave")).begin.then(flow.end("done"))
    [error] = errors()
    assert error.startswith("leave v1 gets no new instances, since a workflow in code has taken")
    engine.retire(design)
    assert errors() == []


def test_it_names_a_compensation_that_has_gone():
    Sketch(toolbox=deploy(compensate=head)).add("step", tool="archive").publish()
    deploy()
    assert errors() == [active(f"compensate= on {STEP}")]


def test_it_names_settings_that_the_steps_form_now_refuses(sketch):
    sketch.publish()
    deploy(settings=type("Folder", (forms.Form,), {"folder": forms.CharField()}))
    [error] = errors()
    assert "'archive' that takes their settings (Folder: This field is required.)" in error


def test_it_names_a_fact_that_has_gone():
    sketch = Sketch(toolbox=deploy(toolbox={"subject": Permit, "facts": ["text"]})).add("choice")
    sketch.test("choice", when("facts.text", "text", "is", "x")).publish()
    deploy(toolbox={"subject": Permit, "facts": []})
    assert errors() == [active("the fact 'text' of the toolbox 'office'")]


def test_it_names_a_called_design_that_is_retired():
    called = Sketch("check").publish().design
    Sketch(toolbox=deploy(toolbox={"calls": ["check"]})).add("call", workflow="check").publish()
    engine.retire(called)
    assert errors() == [active("the workflow 'check'")]


def test_it_names_the_step_of_an_uploaded_files_service_task(manager):
    Uploaded(expenses(), deploy()).change("pay", tool="archive").publish()
    assert errors() == []
    deploy(step=False)
    assert errors() == [active(STEP, "claim v1")]
