import pytest
from django.contrib.contenttypes.models import ContentType
from django.template import Context, Template
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import get_script_prefix, reverse

from orchestra import engine
from orchestra.exceptions import InvalidInput
from orchestra.models import Instance
from tests.database import atomic, connection
from tests.factories import ExpenseFactory, UserFactory
from tests.helpers import DAY, fresh, status, token_at, waiting, writes_nothing
from tests.inbox.visiting import as_user, words

pytestmark = pytest.mark.django_db


def file(**fields):
    expense = ExpenseFactory(total=900, **fields)
    return engine.start("expense", subject=expense, by=expense.owner)


@pytest.fixture
def task(client, manager):
    client.force_login(manager)
    return file(purpose="<b>Trip</b>").tasks.get()


def test_a_task_is_drafted_refused_and_completed(client, task, manager):
    url = f"/inbox/tasks/{task.pk}/"
    assert url in client.get("/inbox/").text
    page = client.post(url, {"_action": "draft", "comment": "Half a thought"}, follow=True).text
    assert "Half a thought" in page
    assert "<b>Trip" not in page
    assert fresh(task).assignee == manager
    with writes_nothing():
        assert "Say why." in client.post(url, {"outcome": "reject"}).text
        assert "Kept" in client.post(url, {"outcome": "maybe", "comment": "Kept"}).text
    assert "Nothing is waiting" in client.post(url, {"outcome": "approve"}, follow=True).text
    with writes_nothing():
        assert client.post(url, {"outcome": "reject", "comment": "No"}).status_code == 409


def test_only_its_people_see_a_task_or_a_request(client, task):
    pages = [f"/inbox/tasks/{task.pk}/", f"/inbox/requests/{task.instance_id}/"]
    assert [client.get(page).status_code for page in pages] == [200, 200]
    client.force_login(task.instance.started_by)
    assert [client.get(page).status_code for page in pages] == [404, 200]
    assert "Waiting for managers" in client.get("/inbox/requests/").text
    client.force_login(UserFactory())
    assert [client.get(page).status_code for page in pages] == [404, 404]
    client.logout()
    assert {client.get(page).status_code for page in ["/inbox/", *pages]} == {302}


@pytest.mark.parametrize("url", ["/inbox/", "/inbox/requests/"])
def test_a_list_is_paged_in_a_fixed_number_of_queries(client, manager, url):
    owner, counts = UserFactory(), []
    client.force_login(manager if url == "/inbox/" else owner)
    for more in (1, 30):
        for _ in range(more):
            file(owner=owner)
        with CaptureQueriesContext(connection) as queries:
            client.get(url)
        counts.append(len(queries))
    assert counts[0] == counts[1]
    assert client.get(f"{url}?page=2").text.count("<b>Travel") == 6


def test_template_tags(rf, task, manager):
    (request := rf.get("/")).user = manager
    source = "{% load orchestra %}{% my_tasks it as t %}{% progress_of it as p %}{{t.0}}|{{p.0.1}}"
    text = Template(source).render(Context({"request": request, "it": task.instance.subject}))
    assert text.startswith("Review the claim|Waiting for managers")


@pytest.mark.django_db(transaction=True)
def test_mail_follows_the_commit_of_an_opening_or_an_assignment(settings, mailoutbox):
    settings.ORCHESTRA = {"EMAIL": True, "SITE_URL": "https://example.com/"}
    manager = UserFactory(groups=["managers"], email="manager@example.com")
    with atomic():
        task = file(purpose="Two\nlines").tasks.get()
        assert mailoutbox == []
    engine.assign(task, UserFactory(email="deputy@example.com"), by=manager)
    assert [mail.to for mail in mailoutbox] == [["manager@example.com"], ["deputy@example.com"]]
    assert mailoutbox[0].subject == "New task: Review the claim (Expense claim)"
    assert f"https://example.com{get_script_prefix()}inbox/tasks/{task.pk}/" in mailoutbox[0].body


@pytest.fixture
def asked(flow):
    ask = flow.begin.then(flow.wait("ask", outcomes=["yes", "again"]))
    ask.on("again").then(ask)
    ask.on("yes").then(flow.task("task"))
    return engine.start(flow)


def test_a_link_shows_its_choices_and_answers_one_round_once(asked):
    client, url = Client(enforce_csrf_checks=True), engine.link(token_at(asked, "ask"))
    with writes_nothing():
        assert 'value="yes"' in client.get(f"{url}?outcome=yes").text
        assert client.post(url, {"outcome": "perhaps"}).status_code == 400
    assert "Thank you" in client.post(url, {"outcome": "again"}).text
    with writes_nothing():
        assert client.post(url, {"outcome": "yes"}).status_code == 410
    client.post(engine.link(token_at(asked, "ask")), {"outcome": "yes"})
    assert waiting(asked) == ["task"]
    with pytest.raises(InvalidInput, match="answers a wait"):
        engine.link(token_at(asked, "task"))


def test_an_altered_or_expired_link_changes_nothing(client, workflows, asked):
    url = engine.link(token_at(asked, "ask"), expires=DAY)
    workflows.advance(days=1)
    with writes_nothing():
        assert "no longer open" in client.post(url, {"outcome": "yes"}).text
        assert "not valid" in client.post(url.replace(".", ".9", 1), {"outcome": "yes"}).text
    assert status(asked) == "running"


def test_a_subject_whose_model_was_removed_breaks_no_page(client, task):
    Instance.objects.update(subject_type=ContentType.objects.create(app_label="a", model="b"))
    assert "Review the claim" in client.get("/inbox/").text
    assert client.get(f"/inbox/tasks/{task.pk}/").status_code == 200


def test_a_double_click_on_a_link_says_what_the_first_did(client, asked):
    url = engine.link(token_at(asked, "ask"))
    client.post(url, {"outcome": "again"})
    with writes_nothing():
        page = client.post(url, {"outcome": "again"})
    assert page.status_code == 200
    assert "You chose “Again” for this at " in page.text
    assert "That answer stands" in client.get(url).text


def test_a_site_with_a_url_named_logout_gets_a_button(owner, settings):
    settings.TEMPLATES = [{**settings.TEMPLATES[0], "DIRS": []}]
    page = as_user(owner).get("/inbox/")
    assert "Log out" in words(page)
    assert f'action="{reverse("logout")}"' in page.text
