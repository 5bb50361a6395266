import pytest

from orchestra import Workflow, engine
from orchestra.models import Instance
from tests.factories import User

pytestmark = pytest.mark.django_db


def test_a_person_is_erased_and_each_instance_is_purged_at_its_age(page, settings, workflows, user):
    settings.ORCHESTRA = page.run("ORCHESTRA").ORCHESTRA
    for name in ("expense", "order"):
        flow = Workflow(name)
        flow.begin.then(flow.task("review"))
        engine.complete(engine.start(flow).tasks.get(), by=user)
    engine.cancel(engine.start("order"))

    report = page.run("engine.forget", engine=engine, user=user).report
    assert not User.objects.exists()
    answer = Instance.objects.get(workflow="expense").events.get(kind="task_completed")
    assert answer.actor_name == report.pseudonym
    assert report.pseudonym.startswith("Former user ")

    def left_after(days):
        workflows.advance(days=days)
        return sorted(Instance.objects.values_list("workflow", "status"))

    assert len(left_after(89)) == 3
    assert left_after(2) == [("expense", "completed"), ("order", "cancelled")]
    assert left_after(275) == [("expense", "completed")]
    page.assert_every_block_ran()
