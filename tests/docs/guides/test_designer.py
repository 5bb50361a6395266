import pytest
from django import forms

from orchestra import Context, Toolbox, engine
from orchestra.designs.blueprint import People
from tests.contracts import ContractForm
from tests.designs.helpers import Sketch
from tests.factories import User
from tests.helpers import incident
from tests.testapp.models import Contract

pytestmark = pytest.mark.django_db


class ArchiveForm(forms.Form):
    folder = forms.CharField()


def test_a_design_uses_the_toolboxs_step_and_people(page, workflows, user):
    names = {"Toolbox": Toolbox, "Context": Context, "User": User, "Contract": Contract}
    tools = page.run("Toolbox", ContractForm=ContractForm, ArchiveForm=ArchiveForm, **names).tools
    sketch = Sketch("contract", toolbox=tools)
    sketch.add("step", tool="archive", settings={"folder": ("2030",)})
    sketch.add("approval", people=People(functions=("manager",))).publish()

    instance = engine.start("contract", subject=Contract.objects.create(), by=user)
    workflows.assert_waiting_at(instance, "step")
    workflows.drain()
    assert instance.events.filter(kind="step_completed", node="step").exists()
    # The page leaves the function's body out.
    assert "its function gave nobody" in incident(instance).message
    page.assert_every_block_ran()
