"""An edit of a design with 50 nodes, against the admin's bare index page."""

import time
from statistics import median

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.test import Client, override_settings
from django.urls import reverse

from tests.benchmarks.measuring import heading, row

NODES = 50
CALLS = 50  # In each round.


def save_the_example(manager):
    from tests.designs.helpers import MANAGERS, Sketch, form, question, required, when  # noqa: PLC0415

    manager.groups.add(Group.objects.get_or_create(name="managers")[0])
    sketch = Sketch("edited").ask(required("days", "number"))
    for number in range(9):
        sketch.add("task", f"task_{number}", people=MANAGERS, form=form(question(f"note_{number}")))
        sketch.add("approval", f"approval_{number}", people=MANAGERS)
        sketch.add("choice", choice := f"choice_{number}")
        sketch.test(choice, when("days", "number", "above", str(number)))
        sketch.add("notice", f"notice_{number}", people=MANAGERS, text="Half way.")
    while len(sketch.blueprint.nodes) < NODES:
        sketch.add("timer", sketch.new_id("timer"))
    assert (len(sketch.blueprint.nodes), sketch.problems()) == (NODES, [])
    return sketch.save()


class Author:
    """Each edit posts a form, and gets the page that follows."""

    def __init__(self):
        from tests.admin.test_designer import Pages  # noqa: PLC0415

        user = get_user_model().objects.create(username="author", is_staff=True, is_superuser=True)
        self.client = Client()
        self.client.force_login(user)
        pages = Pages(self.client, save_the_example(user))
        self.url = pages.url()
        self.inputs = pages.inputs(f"{self.url}?node=task_4", "form[data-keeps]")
        self.revision = int(self.inputs["revision"][0])

    def post(self, url, data):
        response = self.client.post(url, data | {"revision": self.revision}, follow=True)
        self.revision += 1
        [(self.opened, _status)] = response.redirect_chain

    def look_at_the_index(self):
        assert self.client.get(reverse("admin:index")).status_code == 200

    def rename(self):
        self.post(f"{self.url}?node=task_4", self.inputs | {"label": f"Task {self.revision}"})

    def add(self):
        self.post(f"{self.url}?node=task_4&exit=next", {"do": "task"})

    def remove(self):
        self.post(self.opened, {"do": "remove"})


def milliseconds(request, undo=lambda: None):
    spent = 0
    for _ in range(CALLS):
        before = time.process_time()
        request()
        spent += time.process_time() - before
        undo()
    return spent * 1000 / CALLS


def run(options):
    with override_settings(DEBUG=False):
        author = Author()
        cases = {
            "The admin's bare index page": [author.look_at_the_index],
            "Renaming a step": [author.rename],
            "Adding a step": [author.add, author.remove],
        }
        rounds = [
            [milliseconds(*case) for case in cases.values()] for _ in range(options.rounds + 1)
        ][1:]  # The first fills the caches.
    heading("Request", "ms", "Ratio")
    for at, name in enumerate(cases):
        row(name, median(one[at] for one in rounds), median(one[at] / one[0] for one in rounds))
