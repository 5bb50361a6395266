"""A for-each is told of item by item."""

import pytest

from orchestra import ForEach, engine
from orchestra.exceptions import StepError
from orchestra.reading.narration import story
from tests.helpers import incident

pytestmark = pytest.mark.django_db


def paying(flow):
    @flow.step(label="Pay", for_each=ForEach("[1, 2, 3]", concurrency=1))
    def pay(ctx):
        if ctx.variables["item"] == 3:
            raise StepError("declined")

    return pay


def test_the_story_counts_the_items_and_does_not_call_a_stuck_step_done(flow, workflows, user):
    flow.begin.then(paying(flow))
    instance = engine.start(flow, by=user)
    workflows.drain()
    assert incident(instance)
    assert [one.text for one in story.story_of(instance, user).entries[1:]] == [
        "“Pay”: 2 items done"
    ]


def test_a_functions_incident_names_the_item_that_raised_the_error(flow, workflows):
    pay = paying(flow)

    @flow.function
    async def main(ctx):
        await ctx.ask(pay)

    flow.begin.then(main)
    instance = engine.start(flow)
    workflows.drain()
    assert "(in item 3 of call 1)" in incident(instance).message
