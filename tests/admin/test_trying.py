"""The page that tries a draft, and the saved trials on the page that publishes it."""

import pytest
from django import forms
from django.contrib import admin
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from orchestra import Toolbox
from orchestra.designs.blueprint import People
from orchestra.engine.trials.script import Script
from orchestra.models import Instance, Release
from orchestra.models.design import Trial
from tests.designs.helpers import MANAGERS, Sketch, form, question
from tests.factories import UserFactory
from tests.testapp.models import Contract

AUTHOR = ("change_design", "publish_design")
DAYS = question("days", "number", validate={"required": True})


def url(design, page="try"):
    return reverse(f"admin:orchestra_design_{page}", args=[design.pk])


class Trying:
    """Posts as the page's forms do, each time with the script of the page before."""

    def __init__(self, client, design, requester):
        self.client, self.design, self.requester = client, design, requester

    def start(self, **data):
        return self._post({"_do": "start", "_requester": self.requester.pk} | data)

    def do(self, action, **data):
        return self._post({"_do": action, "_script": self.page.context["script"]} | data)

    def answer(self, outcome="", **data):
        key = self.page.context["prompt"].key
        return self.do("answer", **{"_prompt": key, "_outcome": outcome} | data)

    def _post(self, data):
        self.page = self.client.post(url(self.design), data)
        return self.page


@pytest.fixture
def sketch(manager):
    return Sketch().ask(DAYS).add("approval", people=MANAGERS, instructions="<b>${days}</b> days")


@pytest.fixture
def trying(client, log_in, sketch):
    return Trying(client, sketch.save(), log_in(*AUTHOR))


def test_an_author_fills_in_the_form_answers_as_the_approver_and_steps_back(trying, manager):
    assert 'name="days"' in trying.client.get(url(trying.design)).text
    page = trying.start(days=3)
    assert [key for key, name in page.context["people"]] == [str(manager.pk)]
    assert "&lt;b&gt;3&lt;/b&gt; days" in page.text
    page = trying.answer("reject")
    assert "Finished at “Rejected”" in page.text
    assert page.text.count('class="flow taken"') == 2
    assert trying.do("back").context["question"] == "Approval"
    assert 'value="3"' in trying.do("back").text
    assert not Instance.objects.exists()


def test_a_form_that_is_wrong_comes_back_with_its_errors(trying, sketch, settings):
    page = trying.start()
    assert page.status_code == 400
    assert "This field is required" in page.text
    asks = form(question("note"), question("scan", "filepicker", validate={"required": True}))
    sketch.add("task", people=MANAGERS, form=asks).save()
    trying.start(days=3)
    trying.answer("approve")
    assert 'value="Typed"' in trying.answer(note="Typed").text
    assert "Scan: a.pdf" in trying.answer(scan=SimpleUploadedFile("a.pdf", b"x")).text
    assert not settings.MEDIA_ROOT.exists()


def test_parallel_work_is_answered_in_any_order(client, log_in, manager):
    tools = Toolbox("tools", groups=["managers"])

    @tools.step
    def score(ctx) -> int: ...

    sketch = Sketch(toolbox=tools).add("parallel")
    sketch.add("step", on=("parallel", "branch:1"), tool="score").add("timer")
    sketch.add("receive", on=("parallel", "branch:2"), message="paid", keeps=("sum",))
    trying = Trying(client, sketch.save(), log_in(*AUTHOR))
    [(other, name)] = trying.start().context["others"]
    assert trying.do("open", _prompt=other).context["question"] == name == "Receive"
    trying.answer(**{"result-sum": "5"})
    assert trying.answer(**{"result-step": "many"}).status_code == 400
    [(timer, *_)] = trying.answer(**{"result-step": "4"}).context["timers"]
    assert "Finished at “Done”" in trying.do("answer", _prompt=timer).text


def test_a_trial_is_saved_reopened_and_deleted(trying, sketch, client):
    trying.start(days=3, _shown='["days"]')
    trying.answer("approve")
    assert trying.do("save", _name=" ", _must_end="end end_1").status_code == 400
    assert trying.do("save", _name="Short", _must_end="end elsewhere").status_code == 400
    for _ in range(2):
        trying.do("save", _name="Short", _must_end="end end_1")
    trial = Trial.objects.get()
    sketch.ask(DAYS, question("why")).save()
    assert not client.get(url(trying.design), {"trial": trial.pk}).context["warning"]
    sketch.add("task", "earlier", on=("start", "next"), people=MANAGERS).save()
    page = client.get(url(trying.design), {"trial": trial.pk})
    assert "replayed only this far" in page.text
    assert page.context["question"] == "Earlier"
    trying.do("delete", _trial=trial.pk)
    assert not Trial.objects.exists()


def test_publishing_asks_for_each_failed_trial_to_be_acknowledged(trying, client):
    trying.start(days=3)
    trying.answer("reject")
    trying.do("save", _name="Short", _must_end="end end_1")
    design = trying.design
    assert "but is finished at “Rejected”" in client.get(url(design, "publish")).text
    posted = {"revision": design.revision}
    assert client.post(url(design, "publish"), posted).status_code == 400
    assert not Release.objects.exists()
    page = client.post(url(design, "publish"), posted | {"despite": "Short"}, follow=True)
    assert "ended elsewhere: Short" in page.text


def test_a_draft_with_an_error_is_not_run(trying, sketch):
    sketch.change("approval", people=People()).save()
    assert "It cannot be tried yet" in trying.start(days=3).text


@pytest.mark.parametrize(
    "forged",
    [
        {"_script": "{"},
        {"_script": '{"at": "9999-12-31T00:00:00Z", "language": "en"}'},
        {"_prompt": "task 0 nowhere"},
        {"_outcome": "bribe"},
        {"_by": "\0"},
    ],
)
def test_a_forged_post_gets_an_error(trying, forged):
    trying.start(days=3)
    assert trying.answer("approve", **forged).status_code == 400


def test_trying_and_saving_need_their_permissions(trying, log_in, client):
    trying.start(days=3)
    log_in("view_design")
    assert client.get(url(trying.design)).status_code == 403
    log_in("publish_design")
    assert trying.answer("approve").status_code == 200
    script = trying.page.context["script"]
    for action in ("save", "delete"):
        posted = {"_do": action, "_script": script, "_name": "Mine", "_must_end": "end end_1"}
        assert client.post(url(trying.design), posted).status_code == 403


def test_only_a_subject_that_its_own_admin_shows_can_be_tried(client, log_in, monkeypatch):
    class OnlyUrgent(admin.ModelAdmin):
        def get_queryset(self, request):
            return Contract.objects.filter(is_urgent=True)

    for site in admin.sites.all_sites:
        monkeypatch.setitem(site._registry, Contract, OnlyUrgent(Contract, site))
    monkeypatch.setattr(admin.AdminSite, "get_app_list", lambda site, request: [])
    shown, hidden = (Contract.objects.create(is_urgent=flag) for flag in (True, False))
    design = Sketch(toolbox=Toolbox("tools", subject=Contract)).save()
    trying = Trying(client, design, log_in(*AUTHOR, "view_contract"))
    assert [key for key, _ in client.get(url(design)).context["subjects"]] == [str(shown.pk)]
    for key in (hidden.pk, "", "x", 10**30):
        assert trying.start(_subject=key).status_code == 400
    assert "Finished" in trying.start(_subject=shown.pk).text
    trying.do("save", _name="Real", _must_end="end end_1")
    log_in(*AUTHOR)
    assert "not yours to see" in client.get(url(design), {"trial": Trial.objects.get().pk}).text


def test_a_trial_stays_in_its_tenant(client, log_in, settings):
    author = log_in(*AUTHOR)
    ours, theirs = (UserFactory(groups=["managers"]) for _ in range(2))
    members = {"ours": [author.pk, ours.pk], "theirs": [theirs.pk]}
    settings.ORCHESTRA = {
        "TENANT_RESOLVER": lambda request: "ours",
        "TENANT_USERS": lambda tenant: type(author).objects.filter(pk__in=members[tenant]),
    }
    tools = Toolbox("tools", groups=["managers"])
    own, other = (Sketch(tenant=t, toolbox=tools).add("task", people=MANAGERS) for t in members)
    assert client.get(url(other.save())).status_code == 404
    trying = Trying(client, own.save(), author)
    assert trying.start(_requester=theirs.pk, _tenant="theirs").status_code == 400
    assert [key for key, _ in trying.start().context["people"]] == [str(ours.pk)]
    forged = Script.read(trying.page.context["script"]).changed(tenant="theirs").as_text()
    page = trying.answer(_script=forged, _by=theirs.pk)
    assert f"{ours} completed" in page.text


def test_a_site_form_that_cannot_be_shown_to_the_author_leaves_a_choice_of_people(client, log_in):
    class NeedsAProfile(forms.Form):
        def __init__(self, **options):
            super().__init__(**options)
            self.initial["desk"] = self.user.profile.desk

    log_in(*AUTHOR)
    page = client.get(url(Sketch(toolbox=Toolbox("tools", start_form=NeedsAProfile)).save()))
    assert "Choose someone else" in page.text
    assert 'name="_requester"' in page.text
