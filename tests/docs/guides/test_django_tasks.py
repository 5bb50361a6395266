from types import SimpleNamespace

import pytest

from orchestra.models import Instance

pytest.importorskip("django.tasks")
pytestmark = pytest.mark.django_db


def test_a_task_runs_as_an_instance(page, settings, workflows):
    page.run("settings.py")
    assert settings.TASKS["default"]["QUEUES"] == ["default", "mail"]
    send_receipt = page.run("shop/tasks.py").send_receipt
    result = page.run("enqueue", send_receipt=send_receipt, order=SimpleNamespace(pk=7)).result
    assert result.status == "READY"
    workflows.drain()
    result.refresh()
    assert result.status == "SUCCESSFUL"
    instance = Instance.objects.get(pk=result.id)
    assert instance.workflow == "task:shop.tasks.send_receipt"
    assert [instance.variables[name] for name in ("args", "kwargs", "return_value")] == [
        [7],
        {},
        None,
    ]
    page.assert_every_block_ran()
