"""A row is one subject, whichever of its models names it."""

import pytest
from django.template import RequestContext, Template

from orchestra import Workflow, engine
from orchestra.inbox import with_stage
from orchestra.models import Instance
from tests.testapp.models import Letter, Memo, Note, Permit

pytestmark = pytest.mark.django_db

PAGE = Template(
    "{% load orchestra %}{% my_tasks note as tasks %}{% progress_of note as progress %}"
    "Tasks: {{ tasks|length }}. Instances: {{ progress|length }}. {% workflow_panel note %}"
)


@pytest.mark.parametrize(
    ("started_on", "shown_as"), [(Letter, Note), (Note, Letter), (Letter, Memo), (Memo, Note)]
)
def test_an_instance_is_found_through_any_model_of_its_subject(started_on, shown_as, reviewer, rf):
    key = Letter.objects.create(text="Dear all").pk
    flow = Workflow("w", subject=Note)
    flow.begin.then(flow.task("proofread", users=[reviewer]))
    instance = engine.start(flow, subject=started_on.objects.get(pk=key))
    note = shown_as.objects.get(pk=key)
    request = rf.get("/")
    request.user = reviewer

    assert list(Instance.objects.for_subject(note)) == [instance]
    assert with_stage(shown_as.objects.all()).get().workflow_node == "proofread"
    page = PAGE.render(RequestContext(request, {"note": note}))
    assert page.startswith("Tasks: 1. Instances: 1.")
    assert "Waiting for you at “Proofread”" in page
    assert not Instance.objects.for_subject(Permit.objects.create(pk=key))
