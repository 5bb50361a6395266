import pytest

from orchestra import engine
from orchestra.models import Incident, Instance
from project.dunning.models import Invoice

pytestmark = pytest.mark.django_db


@pytest.fixture
def upload(page, workflows):
    upload = page.stand_in("dunning.archive", "upload").upload
    page.run("dunning/workflows.py")
    return upload


def invoice(paid=True):
    return Invoice.objects.create(customer="c", amount=5, paid=paid)


def uploaded(upload):
    return [call.args[0] for call in upload.mock_calls]


def statuses():
    return sorted(Instance.objects.values_list("status", flat=True))


def test_a_second_run_starts_only_what_is_missing(page, upload, workflows, capsys):
    first, _ = invoice(), invoice(paid=False)
    page.run("manage.py shell")
    second = invoice()
    page.run("manage.py shell")
    assert capsys.readouterr().out == "1 started\n1 started\n"
    assert uploaded(upload) == []
    workflows.drain()
    assert sorted(one.pk for one in uploaded(upload)) == [first.pk, second.pk]


def test_everyday_work_goes_first(page, upload, workflows):
    old = invoice()
    page.run("manage.py shell")
    new = invoice(paid=False)
    engine.start("archive", subject=new)
    workflows.drain()
    assert uploaded(upload) == [new, old]


def test_failures_are_retried_and_cancelled_ones_keep_their_keys(page, upload, workflows):
    _, broken = invoice(), invoice()

    def refuse_one(invoice, key):
        if invoice == broken:
            raise ConnectionError

    upload.side_effect = refuse_one
    page.run("manage.py shell")
    workflows.advance(minutes=1)
    assert statuses() == ["completed", "running"]
    assert Incident.objects.open().get().instance.subject == broken

    upload.side_effect = None
    page.shell("Retry the uploads")
    workflows.drain()
    assert statuses() == ["completed", "completed"]

    invoice()
    page.run("manage.py shell")
    page.shell("stop the backfill")
    page.run("manage.py shell")
    assert statuses() == ["cancelled", "completed", "completed"]
    page.assert_every_block_ran()
