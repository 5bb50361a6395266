from functools import partial

import pytest

from orchestra import engine
from orchestra.core.kernel.delta import Author
from orchestra.designs import drafts
from orchestra.exceptions import NotFound
from orchestra.models import Instance, Release
from tests.designs.helpers import Sketch, ending
from tests.helpers import fresh
from tests.races.tools import both_orders, race

pytestmark = pytest.mark.django_db(transaction=True)


def ending_as(label):
    return Sketch().change("end_1", label=label)


@pytest.fixture
def design():
    """It has one release, and a draft that differs."""
    ending_as("First").publish()
    return ending_as("Second").save()


def test_two_publishes_of_one_draft_make_one_release(design):
    first, second = race(*(partial(engine.publish, fresh(design)) for _ in range(2)))
    assert first == second == Release.objects.get(number=2)
    assert design.events.count() == 2


@both_orders
def test_a_publish_never_takes_a_draft_that_its_caller_did_not_see(design, order):
    save = partial(drafts.save, fresh(design), ending_as("Third").blueprint, Author())
    published, saved = race(partial(engine.publish, design), save, order)[::order]
    assert saved is None
    assert "Third" in fresh(design).draft
    assert isinstance(published, Release if order == 1 else drafts.Stale)
    assert ending(engine.start("leave")) == ("Second" if order == 1 else "First")


@both_orders
def test_the_later_of_a_publish_and_a_retirement_holds(design, order):
    race(partial(engine.publish, design), partial(engine.retire, fresh(design)), order)
    kinds = list(design.events.values_list("kind", flat=True))
    assert kinds[1:] == ["published", "retired"][::order]
    assert fresh(design).retired is (order == 1)


@both_orders
def test_a_start_that_overlaps_a_retirement_is_whole_or_refused(design, order):
    start = partial(engine.start, "leave")
    retired, started = race(partial(engine.retire, design), start, order)[::order]
    assert retired is None
    # A start that reads the design before the retirement commits counts as the earlier of the two.
    assert ending(started) == "First"
    with pytest.raises(NotFound, match="is retired"):
        start()
    assert Instance.objects.count() == 1
