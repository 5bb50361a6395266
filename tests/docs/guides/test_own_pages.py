import pytest
from django.db import models
from django.template import RequestContext, Template
from django.test.utils import isolate_apps
from django.urls import include, path
from django.views import View

from orchestra import Workflow, engine
from project.expenses.models import Expense
from tests.factories import ExpenseFactory
from tests.helpers import fresh
from tests.inbox.visiting import as_user, hidden, task_url, words

pytestmark = pytest.mark.django_db


def test_a_claim_is_shown_and_decided_on_the_sites_own_pages(page, settings, rf, user):
    with isolate_apps("tests.testapp"):
        model = page.run("import StageField", models=models, __name__="tests.testapp").Expense
    # That model has no table, so the example site's model, which has the same field, stands in.
    _, *declared = model._meta.get_field("state").deconstruct()
    _, *stored = Expense._meta.get_field("state").deconstruct()
    del stored[-1]["choices"]
    assert declared == stored

    flow = Workflow("expense", subject=Expense, facts=["total"])
    pay = flow.step(lambda ctx: None, id="pay")
    flow.begin.then(page.run("review = flow.task", flow=flow, pay=pay).review)
    expense = ExpenseFactory(total=80)
    instance = engine.start(flow, subject=expense, by=user)
    engine.start(flow, subject=ExpenseFactory())
    assert fresh(expense).state == "in review"

    own_form = f"<form>{page.read('_revision')}</form>"
    templates = {"review.html": own_form, "orchestra/expense/about.html": page.read("extends")}
    for name, text in templates.items():
        (page.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (page.folder / name).write_text(text)
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [page.folder]}]
    view = page.run("import TaskMixin", View=View).Review.as_view()
    settings.ROOT_URLCONF = page.stand_in("urls", "urlpatterns")
    settings.ROOT_URLCONF.urlpatterns = [
        path("", View.as_view(), name="home"),
        path("review/<uuid:pk>/", view),
        path("inbox/", include("orchestra.inbox.urls")),
    ]

    client, request = as_user(user), rf.get("/")
    request.user, request.session = user, client.session
    context = RequestContext(request, {"expense": expense})
    assert task_url(instance) in Template(page.read("workflow_panel")).render(context)
    count, sentence = Template(page.read("my_tasks")).render(context).split(maxsplit=1)
    assert count == "2"
    assert "Review" in sentence
    assert "Total: 80.00" in words(client.get(task_url(instance)))

    url = f"/review/{instance.tasks.get().pk}/"
    stale = hidden(client.get(url))
    Expense.objects.update(total=8000)
    client.post(url, stale)
    assert fresh(expense).state == "in review"
    assert client.post(url, hidden(client.get(url))).url == "/"
    assert fresh(expense).state == "paid"
    page.assert_every_block_ran()
