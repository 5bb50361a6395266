"""A client of the API decides on what it was shown, as a page does."""

import pytest
from django import forms

from orchestra import Workflow, engine
from tests.api.test_people import Caller
from tests.contracts import ContractForm, approval_of, edit, start
from tests.helpers import status, writes_nothing
from tests.testapp.models import Contract, Note

pytestmark = pytest.mark.django_db


def test_a_stale_revision_gets_a_conflict_that_says_what_changed(user, manager):
    approval_of([manager], facts=["amount", "terms"], private_facts=["risk"])
    instance = start(user, terms="Net 30")
    caller = Caller(manager)
    path = f"tasks/{instance.tasks.get().pk}"
    task = caller.get(f"{path}/")
    assert task["facts"] == {"amount": {"$decimal": "600.000"}, "terms": "Net 30"}
    edit(instance.subject, terms="Net 90")
    refusal = caller.post(f"{path}/complete", 409, outcome="approve", revision=task["revision"])
    assert refusal["changes"] == [{"label": "Terms", "old": "Net 30", "value": "Net 90"}]
    revision = caller.get(f"{path}/")["revision"]
    caller.post(f"{path}/complete", outcome="approve", revision=revision)
    edit(instance.subject, terms="Never")
    [decided] = caller.get("inbox/decided/")["results"]
    assert decided["seen"]["facts"] == task["facts"] | {"terms": "Net 90"}


def test_several_are_decided_each_by_its_revision_in_the_list(user, manager):
    approval_of([manager], facts=["amount"])
    kept, edited = start(user), start(user)
    caller = Caller(manager)
    revisions = {task["id"]: task["revision"] for task in caller.get("inbox/")["results"]}
    edit(edited.subject, amount=1)
    caller.post("inbox/decide", tasks=list(revisions), outcome="approve", revisions=revisions)
    assert (status(kept), status(edited)) == ("completed", "running")


def test_a_multipart_answer_unticks_no_box_that_it_leaves_out(manager):
    flow = Workflow("contract", subject=Contract)
    flow.begin.then(flow.task("edit", form=ContractForm))
    task = start(is_urgent=True, terms="Net 30").tasks.get()
    sent = {"amount": "5", "revision": task.revision}
    assert Caller(manager).client.post(f"/api/tasks/{task.pk}/complete/", sent).status_code == 200
    assert Contract.objects.values_list("amount", "is_urgent", "terms").get() == (5, True, "Net 30")


def test_a_form_that_can_no_longer_be_shown_does_not_pass_for_unchanged(manager):
    class PayeeForm(forms.Form):
        payee = forms.CharField()

        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            if not self.is_bound:
                self.initial["payee"] = self.task.instance.subject.supplier.text

    flow = Workflow("contract", subject=Contract)
    flow.begin.then(flow.task("pay", form=PayeeForm))
    instance = start(supplier=Note.objects.create(text="Acme"))
    task = instance.tasks.get()
    for_the_user = Caller(manager).get(f"tasks/{task.pk}/")["revision"]
    for_anyone = task.revision
    edit(instance.subject, supplier=None)
    for revision in (for_the_user, for_anyone):
        with writes_nothing(), pytest.raises(AttributeError, match="'text'"):
            engine.complete(task, data={"payee": "Acme"}, revision=revision, by=manager)
