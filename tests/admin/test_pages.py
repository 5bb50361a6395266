import re
from datetime import datetime

import pytest
import time_machine
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from orchestra import ForEach, Lane, Workflow, engine
from orchestra.models import Incident, Message, Task, Token
from orchestra.workers.worker import Worker
from tests.database import connection
from tests.factories import ExpenseFactory, named
from tests.helpers import DAY, failing, signal

pytestmark = pytest.mark.django_db
ROOT = "/admin/orchestra/"
NASTY = '<script>"&</script>'


def busy(flow):
    child = Workflow("child", lane=Lane(1))
    child.begin.then(child.wait("w"))
    each = {"for_each": ForEach("items")}
    task = flow.task(NASTY, label=NASTY, outcomes=[NASTY], **each)
    flow.begin.then(task, flow.call("call", child, **each), flow.wait("w", **each))
    flow.begin.then(failing(flow, "fails", ValueError(NASTY), **each))
    task.after(DAY)


def start(flow, width):
    variables = {"items": [NASTY] * width, NASTY: {"password": "s3cret"}}
    engine.send(NASTY, key=NASTY, variables=variables)
    return engine.start(flow, variables=variables, reason=NASTY)


def pages(instance):
    rows = [
        instance,
        instance.version,
        *(m.objects.last() for m in (Incident, Message, Task, Token)),
    ]
    lists = [f"{ROOT}{row._meta.model_name}/" for row in rows]
    details = [f"{url}{row.pk}/change/" for url, row in zip(lists, rows, strict=True)]
    return [ROOT, f"{ROOT}lane/", f"{ROOT}resource/", *lists, *details]


def test_text_stays_text_secrets_are_masked_and_nothing_is_inline(admin_client, flow):
    busy(flow)
    for url in pages(start(flow, 2)):
        response = admin_client.get(url)
        assert response.status_code == 200
        assert not re.search(r'<script>|<style|\sstyle=|s3cret|(src|href)="http', response.text), (
            url
        )


@pytest.mark.slow
def test_each_page_makes_a_fixed_number_of_queries(admin_client, flow):
    def count(url):
        admin_client.get(url)
        with CaptureQueriesContext(connection) as queries:
            admin_client.get(url)
        return len(queries)

    busy(flow)
    few = [count(url) for url in pages(start(flow, 1))]
    assert [count(url) for url in pages(start(flow, 60))] == few


def test_the_instance_page_says_why_it_waits_and_draws_the_path(admin_client, flow, manager):
    review = flow.begin.then(flow.task("review", groups=["managers"]))
    review.after(DAY * 5).then(flow.end("late"))
    tuesday = timezone.make_aware(datetime.fromisoformat("2030-01-01T09:00"))
    with time_machine.travel(tuesday):
        instance = engine.start(flow)
    with time_machine.travel(tuesday + DAY * 3):
        admin_client.force_login(named("admin"))
        text = admin_client.get(f"{ROOT}instance/{instance.pk}/change/").text
    assert "Waiting for managers at “review” since Tuesday; times out in 2\xa0days." in text
    assert 'class="node is-task visited live" data-node="review"' in text
    assert 'class="node is-end" data-node="late"' in text


def test_a_long_history_is_paged(admin_client, flow):
    wait = flow.begin.then(flow.wait("w"))
    wait.then(wait)
    instance = engine.start(flow)
    for _ in range(60):
        signal(instance, "w")
    url = f"{ROOT}instance/{instance.pk}/change/"
    assert [admin_client.get(f"{url}?page={n}").text.count("Answered") for n in (1, 2)] == [50, 10]


def test_the_overview_warns_when_nothing_runs_the_due_work(admin_client, flow):
    flow.begin.then(flow.timer("t", after="PT1S"))
    engine.start(flow)
    assert "orchestra_worker" not in admin_client.get(ROOT).text
    with time_machine.travel(timezone.now() + DAY):
        assert "orchestra_worker" in admin_client.get(ROOT).text
        Worker().drain()
        assert "orchestra_worker" not in admin_client.get(ROOT).text


def test_a_version_links_its_counts_and_shows_what_changed(admin_client, flow):
    flow.begin.then(flow.wait("a")).then(flow.wait("b"))
    moved, stayed = engine.start(flow), engine.start(flow)
    signal(moved, "a")
    text = admin_client.get(f"{ROOT}workflowversion/{moved.version_id}/change/").text
    link = re.search(r'data-node="a"><a href="([^"]+)', text)[1].replace("&amp;", "&")
    assert list(admin_client.get(link).context["cl"].result_list) == [stayed]

    new = Workflow("w", replace=True)
    new.begin.then(new.wait("a", outcomes=["yes"]))
    page = admin_client.get(f"{ROOT}workflowversion/{engine.start(new).version_id}/change/")
    assert [change.part for change in page.context["differences"]] == ["[a]", "[b]"]
    assert "Comes after “a”" in page.context["differences"][1].before


def test_a_subjects_page_shows_its_workflows(admin_client):
    instance = engine.start("expense", subject=(expense := ExpenseFactory()))
    text = admin_client.get(f"/admin/expenses/expense/{expense.pk}/change/").text
    assert f"{ROOT}instance/{instance.pk}/change/" in text


def test_a_subjects_page_shows_no_workflow_to_someone_who_may_not_view_instances(client, log_in):
    instance = engine.start("expense", subject=(expense := ExpenseFactory()))
    url = f"/admin/expenses/expense/{expense.pk}/change/"
    log_in("view_expense")
    assert str(instance.pk) not in client.get(url).text
    log_in("view_expense", "view_instance")
    assert str(instance.pk) in client.get(url).text


def test_an_instance_is_found_by_the_name_that_it_is_shown_under(admin_client, flow):
    flow.begin.then(flow.end("e"))
    instance, _ = engine.start(flow), engine.start(flow)
    page = admin_client.get(f"{ROOT}instance/", {"q": str(instance)})
    assert list(page.context["cl"].result_list) == [instance]
    assert admin_client.get(f"{ROOT}instance/?workflow=%00").status_code == 400


def test_a_wait_for_a_message_shows_its_key(admin_client, flow):
    flow.begin.then(flow.receive("r", "payment", match="7"))
    assert (
        "“payment: 7”" in admin_client.get(f"{ROOT}instance/{engine.start(flow).pk}/change/").text
    )


def test_only_a_live_token_is_said_to_wait(admin_client, flow):
    flow.begin.then(flow.wait("done"), flow.wait("w"), failing(flow, "s"))
    signal(engine.start(flow), "done")
    shown = re.findall(r'field-awaited">([^<]*)', admin_client.get(f"{ROOT}token/").text)
    assert sorted(shown) == ["-", "A signal", "An operator"]
