import pytest
from django import forms
from django.core.exceptions import ValidationError
from django.core.management import CommandError, call_command

from orchestra import Workflow, engine
from tests.helpers import complete, status, waiting

pytestmark = pytest.mark.django_db


class OldForm(forms.Form):
    comment = forms.CharField()


def deploy():
    flow = Workflow("expense", replace=True)
    flow.begin.then(flow.task("first_review")).then(flow.task("audit"))
    return flow


def test_one_old_instance_finishes_as_it_was_and_another_is_migrated(page):
    old = Workflow("expense")
    task = old.begin.then(old.task("review")).then(old.task("old_task", form=OldForm))
    task.then(old.step(lambda ctx: None, id="old_step"))
    staying, moving = engine.start(old), engine.start(old)

    deploy()
    with pytest.raises(CommandError):
        call_command("orchestra_doctor")
    page.run("@flow.handler", flow=deploy(), OldForm=OldForm)
    call_command("orchestra_doctor")

    complete(staying, "review")
    with pytest.raises(ValidationError, match="comment"):
        complete(staying, "old_task")
    complete(staying, "old_task", comment="Fine.")
    assert status(staying) == "completed"

    page.run("engine.migrate", engine=engine, instance=moving)
    complete(moving, "first_review")
    assert waiting(moving) == ["audit"]
    page.assert_every_block_ran()
