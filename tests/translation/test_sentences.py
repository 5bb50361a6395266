"""What code puts together from parts is in the reader's language too."""

from datetime import timedelta

import pytest
from django.utils import translation

from orchestra import beat, engine
from orchestra.core.diagram.captions import spell_duration
from orchestra.reading.health import overview
from orchestra.reading.narration import story
from tests.designs.helpers import MANAGERS, Sketch, required
from tests.factories import people
from tests.inbox.visiting import as_user, task_url, words

pytestmark = pytest.mark.django_db


def test_a_designs_text_gives_a_date_as_its_reader_writes_it(heard, workflows):
    [manager] = people("manager", groups=["managers"])
    sketch = Sketch().ask(required("day", "datetime", subtype="date"))
    sketch.add("notice", people=MANAGERS, text="From ${day}")
    sketch.add("task", people=MANAGERS, instructions="From ${day}").publish()
    instance = engine.start("leave", variables={"day": "2027-03-04"})
    workflows.drain()
    assert any("From March 4, 2027" in notice.body for notice in heard)
    with translation.override("de"):
        assert "From 4. März 2027" in words(as_user(manager).get(task_url(instance)))


def test_an_end_has_one_name_on_a_page(flow, user):
    flow.begin.then(flow.end("approved", label="Approved"))
    engine.start(flow, by=user)
    with translation.override("de"):
        shown = words(as_user(user).get("/inbox/requests/"))
    assert "(Genehmigt)" in shown
    assert "Approved" not in shown


def test_french_has_its_space_before_a_colon(flow, user, admin_user):
    flow.begin.then(flow.task("review", label="Review", outcomes=["approve"], assignee="'admin'"))
    instance = engine.start(flow, by=user)
    engine.complete(instance.tasks.get(), outcome="approve", by=admin_user)
    with translation.override("fr"):
        texts = [entry.text for entry in story.story_of(instance, user).entries]
    assert any(text.startswith("Review\N{NO-BREAK SPACE}: ") for text in texts)


@translation.override("de")
def test_a_fraction_of_a_working_day_has_the_languages_mark():
    assert spell_duration(translation, timedelta(days=2.5), "days") == "2,5 Arbeitstage"


def test_the_overview_names_every_sweep_in_its_language(admin_client):
    assert overview._SWEEP_LABELS.keys() == beat.PERIODS.keys()
    with translation.override("de"):
        assert "Beendete Tokens" in words(admin_client.get("/admin/orchestra/"))
