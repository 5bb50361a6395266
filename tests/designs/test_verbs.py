"""`publish`, `activate` and `retire`."""

import pytest
from asgiref.sync import async_to_sync

from orchestra import Toolbox, engine
from orchestra.definition.toolbox import toolboxes
from orchestra.designs.source import releases
from orchestra.exceptions import Conflict, DefinitionError, InvalidInput, NotFound
from orchestra.models import Design, Release
from tests.designs.helpers import MANAGERS, Sketch, ending, only
from tests.helpers import fresh, writes_nothing

pytestmark = pytest.mark.django_db


def ending_as(label):
    return Sketch().change("end_1", label=label)


def history(design):
    return [(one.kind, one.release.number, one.actor, one.reason) for one in design.events.all()]


def test_each_verb_decides_what_a_start_gets_and_leaves_a_line_of_history(user, manager):
    first = ending_as("First").publish(note="A note", by=user, reason="new")
    design = ending_as("Second").save()
    assert ending(engine.start("leave")) == "First"
    engine.publish(design)
    assert design.release.number == 2
    assert ending(engine.start("leave")) == "Second"
    engine.activate(first, by=manager, reason="mistake")
    assert ending(engine.start("leave")) == "First"
    engine.retire(design, by=user, reason="unused")
    assert design.retired
    with pytest.raises(NotFound, match="is retired"):
        engine.start("leave")
    assert (first.note, first.published_by) == ("A note", user)
    assert history(design) == [
        ("published", 1, user, "new"),
        ("published", 2, None, ""),
        ("activated", 1, manager, "mistake"),
        ("retired", 1, user, "unused"),
    ]


def test_a_verb_that_is_repeated_changes_nothing():
    release = Sketch().publish()
    with writes_nothing():
        assert engine.publish(fresh(release.design)) == release
        engine.activate(release)
    engine.retire(release.design)
    with writes_nothing():
        engine.retire(release.design)


def test_publishing_the_same_draft_ends_a_retirement():
    release = Sketch().publish()
    engine.retire(release.design)
    assert engine.publish(release.design) == release
    assert ending(engine.start("leave")) == "Done"


def test_a_draft_with_an_error_is_not_published():
    design = Sketch().add("task").save()
    with writes_nothing(), pytest.raises(DefinitionError, match="Task: Choose who does this"):
        engine.publish(design)


def test_a_draft_that_has_changed_since_it_was_read_is_not_published():
    seen = ending_as("Seen").save()
    ending_as("Unseen").save()
    with writes_nothing(), pytest.raises(Conflict, match="changed meanwhile"):
        engine.publish(seen)


def test_a_design_that_was_never_published_is_not_retired():
    with pytest.raises(Conflict, match="never been published"):
        engine.retire(Sketch().save())


def test_a_release_is_not_activated_without_its_step_or_its_toolbox():
    tools = Toolbox("tools")

    @tools.step
    def archive(ctx) -> None: ...

    old = Sketch(toolbox=tools).add("step", tool="archive").publish()
    Sketch(toolbox=tools).publish()
    del tools._steps["archive"]
    with writes_nothing(), pytest.raises(Conflict, match="archive"):
        engine.activate(old)
    toolboxes.clear()
    releases.forget()
    with pytest.raises(NotFound, match="no toolbox"):
        engine.activate(old)


@pytest.mark.parametrize("gone", ["group", "starters", "user", "workflow"])
def test_a_release_that_could_not_be_published_now_is_not_activated(gone, manager):
    offered = ["managers"]
    tools = Toolbox("tools", groups=lambda tenant: offered, calls=["check"])
    called = Sketch("check").publish()
    sketch = Sketch(toolbox=tools).change("start", starters=("managers",) * (gone == "starters"))
    sketch.add("task", people=MANAGERS if gone == "group" else only(manager))
    old = sketch.add("call", workflow="check").publish()
    Sketch(toolbox=tools).publish()
    offered.clear()
    if gone == "user":
        manager.is_active = False
        manager.save()
    elif gone == "workflow":
        engine.retire(called.design)
    words = {"user": "someone who has left", "workflow": "“check”"}.get(gone, "group “managers”")
    with writes_nothing(), pytest.raises(Conflict, match=words):
        engine.activate(old)


@pytest.mark.parametrize("verb", [engine.publish, engine.activate, engine.retire])
def test_a_verb_takes_only_a_saved_row(verb):
    for given in ("leave", None, Design(), Release(number=1)):
        with pytest.raises(InvalidInput, match="Expected a saved"):
            verb(given)


@pytest.mark.parametrize("options", [{"note": 5}, {"reason": "x" * 100_000}, {"by": "someone"}])
def test_bad_arguments_publish_nothing(options):
    design = Sketch().save()
    with writes_nothing(), pytest.raises(InvalidInput):
        engine.publish(design, **options)


def test_the_async_twins(user):
    design = Sketch().save()

    async def all_three():
        release = await engine.apublish(design, by=user)
        await engine.aretire(design)
        await engine.aactivate(release)

    async_to_sync(all_three)()
    assert [kind for kind, *_ in history(design)] == ["published", "retired", "activated"]
