"""`outcomes=` may give labels, and a past decision keeps the one that it had."""

import pytest
from django.core.checks import run_checks
from django.utils import translation
from django.utils.translation import gettext_lazy

from orchestra import Workflow, engine
from orchestra.definition.catalogue import catalogue
from tests.helpers import fresh, status, token_at
from tests.inbox.visiting import as_user, request_url, task_url, words

pytestmark = pytest.mark.django_db

LABELS = {"approve": "Sign as_is", "reject": "Reject"}


def define(outcomes):
    flow = Workflow("w", replace=True)
    sign = flow.begin.then(flow.task("sign", groups=["managers"], outcomes=outcomes))
    sign.on("approve").then(flow.wait("confirm", outcomes=outcomes))
    sign.on("reject").then(flow.end("refused"))
    return flow


def test_labels_are_no_part_of_the_version():
    versions = set()
    for outcomes in (LABELS, list(LABELS), LABELS | {"approve": gettext_lazy("Yes")}):
        define(outcomes)
        versions.add(catalogue.find("w").graph.version)
    assert len(versions) == 1


def test_a_label_that_is_no_text_fails_the_check():
    define(LABELS | {"approve": 1})
    assert "labels the outcome 'approve' with 1" in run_checks(tags=["orchestra"])[0].msg


def test_a_task_with_no_outcomes_has_one_choice_that_completes_it(flow, reviewer):
    flow.begin.then(flow.task("t"))
    task = engine.start(flow).tasks.get()
    assert task.choices == [("", "Done")]
    engine.complete(task, task.choices[0][0], by=reviewer)
    assert status(task.instance) == "completed"


def test_a_choice_is_in_the_readers_language_and_is_stored_in_the_sites(reviewer):
    task = engine.start(define(LABELS | {"approve": gettext_lazy("Yes")})).tasks.get()
    with translation.override("de"):
        assert task.choices[0] == ("approve", "Ja")
        engine.complete(task, "approve", by=reviewer)
        assert fresh(task)._outcome_label == "Ja"
    assert fresh(task)._outcome_label == "Yes"


def test_every_button_has_the_label_and_every_record_keeps_it(owner, reviewer, admin_client):
    instance = engine.start(define(LABELS), by=owner)
    client, task = as_user(reviewer), instance.tasks.get()
    for url in ("/inbox/", task_url(instance)):
        assert ">Sign as_is</button>" in client.get(url).text
    assert "If the answer is “Sign as_is”" in words(client.get(task_url(instance)))
    [choice, _] = client.get(f"/api/tasks/{task.pk}/").json()["choices"]
    assert choice == {"outcome": "approve", "label": "Sign as_is"}
    page = client.post(task_url(instance), {"outcome": "approve"}, follow=True)
    assert "You chose “Sign as_is”" in words(page)
    wait = token_at(instance, "confirm")
    link = engine.link(wait)
    assert ">Sign as_is</button>" in client.get(link).text
    signal = admin_client.get(f"/admin/orchestra/token/{wait.pk}/repair/signal/")
    assert ">Sign as_is</option>" in signal.text
    client.post(link, {"outcome": "approve"})

    define(LABELS | {"approve": "Waive"})
    story = words(client.get(request_url(instance)))
    assert "The Reviewer chose “Sign as_is” for it" in story
    assert "“Confirm”: Sign as_is" in story
    assert client.get("/inbox/decided/").context["rows"][0].result == "Sign as_is"
    assert client.get(f"/api/tasks/{task.pk}/").json()["outcome_label"] == "Sign as_is"
    pages = [client.get(task_url(instance)), client.get(link)]
    pages += map(
        admin_client.get,
        ["/admin/orchestra/task/", f"/admin/orchestra/instance/{instance.pk}/change/"],
    )
    for page in pages:
        assert "Sign as_is" in words(page)
        assert "Waive" not in words(page)


def test_a_label_that_only_repeats_its_outcome_reads_as_plain_words(reviewer):
    url = task_url(engine.start(define(LABELS)))
    assert "You rejected" in words(as_user(reviewer).post(url, {"outcome": "reject"}, follow=True))


def test_a_task_that_has_left_the_code_keeps_its_labels(reviewer):
    task = engine.start(define(LABELS)).tasks.get()
    flow = Workflow("w", replace=True)
    flow.begin.then(flow.wait("other"))
    assert dict(fresh(task).choices) == LABELS
