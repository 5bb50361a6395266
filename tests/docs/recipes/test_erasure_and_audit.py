import csv

import pytest
from django.core.management import CommandError

from orchestra import Workflow, engine
from orchestra.models import Event, Instance
from tests.factories import User, login, people
from tests.helpers import decide, fresh
from tests.sealing import KEY, seal, verify

pytestmark = pytest.mark.django_db


@pytest.fixture
def leaver(page, workflows, monkeypatch):
    monkeypatch.setenv("AUDIT_KEY", KEY)
    flow = Workflow("expense")
    flow.begin.then(flow.task("review", groups=["managers"], outcomes=["approve"]))
    page.run("settings.py")
    return people("leaver stayer", groups=["managers"])[0]


def approvals(page):
    page.shell("Export the history")
    with (page.folder / "audit.csv").open(encoding="utf-8", newline="") as file:
        lines = [line for line in csv.DictReader(file) if line["event"] == "task_completed"]
    return [(line["user"], line["outcome"]) for line in lines]


def test_the_name_goes_and_the_decisions_stay(page, leaver):
    engine.start("expense")
    named = engine.start("expense", variables={"note": f"Agreed with {leaver.email}"})
    decide(leaver)
    decide(leaver)
    assert approvals(page) == [(login("leaver"), "approve")] * 2
    seal()
    head = verify()["head"]

    report = page.run("accounts/erasure.py").erase(leaver)
    assert User.objects.count() == 1
    assert approvals(page) == [(report.pseudonym, "approve")] * 2
    assert "leaver" not in (page.folder / "audit.csv").read_text(encoding="utf-8")
    assert report.mentioned_in == [named.pk]

    page.shell("Delete an instance", ID=named.pk)
    assert approvals(page) == [(report.pseudonym, "approve")]
    assert "1 instance(s) were purged" in page.shell("Verify it", HEAD=head)
    Event.objects.filter(kind="task_completed").update(actor_name="stayer")
    with pytest.raises(CommandError, match="was altered"):
        page.shell("Verify it", HEAD=head)
    page.assert_every_block_ran()


def test_a_running_instance_goes_on_and_is_purged_two_years_after_its_end(page, leaver, workflows):
    instance = engine.start("expense", by=leaver)
    page.run("accounts/erasure.py").erase(leaver)
    with pytest.raises(CommandError, match="cannot be purged"):
        page.shell("Delete an instance", ID=instance.pk)
    decide(User.objects.get())
    workflows.advance(days=729)
    assert fresh(instance).status == "completed"
    workflows.advance(days=2)
    assert not Instance.objects.exists()
