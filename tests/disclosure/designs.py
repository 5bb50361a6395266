"""Our tenant's design, a shared one and another tenant's, with marks in all that they say."""

from django.utils import timezone

from orchestra import Toolbox
from orchestra.designs.blueprint import People
from orchestra.engine.trials import saved
from orchestra.engine.trials.script import Script
from orchestra.models import Design
from orchestra.models.design import Trial
from tests.designs.helpers import Sketch, form, question
from tests.designs.test_tables import with_table

# A diagram would break a longer mark over two lines.
OUR_RELEASE = "marked_ours"
OUR_DRAFT = "marked_edit"
OUR_NOTE = "marked_ournote"
OUR_TRIAL = "marked_ourtrial"  # Its name, and an answer in it.
SHARED_RELEASE = "marked_shared"
STRANGER = "marked_stranger"  # The login of a user of the other tenant.
UNSHARED = "marked_hidden"  # A shared design's draft, note and trial, which no tenant may see.


def design(toolbox, name, tenant, marks, by=None):
    """Publish a design twice and save a trial. The draft then has a form and a table to open."""
    released, drafted, noted, tried = marks
    label = released if tenant == "theirs" else "Leave"  # Everyone in a tenant sees its labels.
    sketch = Sketch(name, tenant, toolbox, label).ask(question("reason"))
    sketch.add("task", label=released, people=People(requester=True), form=form(question(released)))
    sketch.publish(note=noted, by=by)
    stored = sketch.change("task", instructions=released).publish(note=noted, by=by).design
    start = {"requester": str(by.pk) if by else "", "answers": {"data": {"reason": [tried]}}}
    script = Script(at=timezone.now(), language="en", must_end="waiting task", **start)
    saved.save(stored, tried, script)
    sketch.change("task", label=drafted, form=form(question(drafted)))
    with_table(f"Reason\tLevel\n-\t{drafted}", sketch)
    if not tenant:
        sketch.blueprint = sketch.blueprint.changed(label=drafted)
    return sketch


def build(users, foreign):
    """Return each tenant's design. `foreign` marks all that the other tenant has."""
    toolbox = Toolbox("office", groups=lambda tenant: [foreign if tenant == "theirs" else "staff"])
    ours = (OUR_RELEASE, OUR_DRAFT, OUR_NOTE, OUR_TRIAL)
    sketches = [
        design(toolbox, "leave", "ours", ours, users["publisher"]),
        design(toolbox, "travel", "", (SHARED_RELEASE, *[UNSHARED] * 3)),
        design(toolbox, "leave", "theirs", [foreign] * 4, users[STRANGER]),
    ]
    Sketch(foreign, "theirs", label=foreign).publish()
    return {sketch.tenant: sketch.save() for sketch in sketches}


def state():
    """Give, by tenant, what changes when a design is made, edited, published or given a trial."""
    rows = [
        *Design.objects.order_by("pk").values_list("tenant", "revision", "release", "retired"),
        *Trial.objects.order_by("pk").values_list("design__tenant", "pk"),
    ]
    return {tenant: [row for row in rows if row[0] == tenant] for tenant in ("ours", "", "theirs")}
