import pytest
from django.core.files.storage import default_storage
from django.urls import reverse

from orchestra import engine
from project.reports.models import Report
from tests.factories import UserFactory
from tests.helpers import decide, fresh, tasks_of

pytestmark = pytest.mark.django_db


@pytest.fixture
def write(page):
    write = page.stand_in("reports.llm", "write").write
    page.run("reports/workflows.py")
    return write


@pytest.fixture
def editor():
    return UserFactory(groups=["editors"])


@pytest.fixture
def instance(write, editor, workflows):
    return engine.start("drafting", subject=Report.objects.create(title="Sales"))


def test_the_draft_that_the_editor_read_is_published(
    page, write, editor, instance, workflows, client
):
    page.save("review.html")
    write.side_effect = [TimeoutError, "First <script>", "Second café"]
    workflows.advance(seconds=10)
    first = fresh(instance).variables["draft"]
    client.force_login(editor)
    url = reverse("orchestra:task", args=[tasks_of(editor)[0].pk])
    shown = client.get(url).text
    assert "<p>First &lt;script&gt;</p>" in shown
    assert "Redo" in shown

    client.post(url, {"outcome": "redo", "feedback": "Shorter"})
    workflows.drain()
    write.assert_called_with("Sales", feedback="Shorter")
    assert Report.objects.get().text == ""
    assert fresh(instance).variables["draft"] != first

    decide(editor, "publish")
    assert Report.objects.get().text == "Second café"
    page.assert_every_block_ran()


def test_a_draft_can_be_larger_than_variables_may_be(write, instance, workflows):
    write.return_value = "x" * 5 * 2**20
    workflows.drain()
    workflows.assert_waiting_at(instance, "review")
    assert default_storage.size(fresh(instance).variables["draft"]) == 5 * 2**20
