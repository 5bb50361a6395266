"""An instance and a design that between them show most of what the pages can say."""

import re

from orchestra import ForEach, Lane, Workflow, engine
from orchestra.designs.blueprint import People, Time
from orchestra.models import Task
from tests.admin.test_pages import pages as admin_pages
from tests.designs.helpers import Sketch, question, required, when
from tests.helpers import DAY, failing, token_at


def pages_of_an_instance(client, user):
    """Start an instance whose own words are "x1", "x2" and so on, and list the pages to read."""
    flow, child = Workflow("x1"), Workflow("x2", lane=Lane(1))
    child.begin.then(child.wait("x3"))
    task = flow.task("x4", outcomes=["x5", "x6"], due=DAY)
    flow.begin.then(
        task, flow.call("x7", child, for_each=ForEach("x8", item="x17")), flow.wait("x9")
    )
    flow.begin.then(failing(flow, "x10", ValueError("x11")), flow.receive("x12", "x13"))
    task.after(DAY, id="x14").then(flow.end("x15"))
    engine.send("x16")
    instance = engine.start(flow, variables={"x8": [1, 2]}, by=user)

    urls = admin_pages(instance)
    for url in list(urls):
        urls += re.findall(r'href="([^"]*/repair/[^"]*)"', client.get(url).text)
    urls += ["/inbox/", "/inbox/requests/", f"/inbox/requests/{instance.pk}/"]
    urls += [f"/inbox/tasks/{Task.objects.get().pk}/", engine.link(token_at(instance, "x9"))]

    urls += [f"/admin/orchestra/{url}/" for url in ("instance/insight/x1", "message/send", "batch")]
    urls += ["/admin/orchestra/instance/start/?workflow=x1"]
    urls += ["/inbox/decided/", "/inbox/new/", "/inbox/stand-in/"]
    urls += [f"/inbox/tasks/{Task.objects.get().pk}/hand-over/"]
    return list(dict.fromkeys(urls))


def pages_of_a_design(user):
    """Publish a design, add each other kind of step to its draft, and list the pages to read."""
    people = People(users=(str(user.pk),))
    sketch = Sketch("y1", label="Y1").ask(required("y2", "number"), question("y3"))
    sketch.add("approval", "y4", people=people, due=Time(amount=2, unit="working_days")).publish()
    sketch.add("task", "y5").add("notice", "y6").add("timer", "y7").add("receive", "y8")
    sketch.add("table", "y9").add("assign", "y10").add("parallel", "y11").add("choice", "y12")
    design = sketch.test("y12", when("y2", "number", "above", "5")).save()

    own = ["change/", "change/?node=start&exit=next", "copy/", "files/", "publish/", "try/"]
    own += ["releases/", "releases/1/", "form/start/", "table/y9/"]
    own += [f"change/?node={id}" for id in ("start", *(f"y{number}" for number in range(4, 13)))]
    paths = ["", "add/", "import/", *(f"{design.pk}/{path}" for path in own)]
    return [f"/admin/orchestra/design/{path}" for path in paths]
