"""Once a turn has committed, nothing treats it as failed."""

import time
from datetime import timedelta

import pytest
import time_machine
from django import forms
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import OperationalError
from django.utils import timezone

from orchestra import Retry, engine, signals
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.worker import Worker
from tests.database import atomic, connection, on_commit
from tests.helpers import HOUR, fresh, notes, noting, signal, status, waiting
from tests.testapp.models import Note

pytestmark = pytest.mark.django_db(transaction=True)


def broker_is_down():
    raise ConnectionError("The broker is down.")


def hooking(flow, *hooks):
    def notify(ctx):
        for hook in hooks:
            on_commit(hook)

    return flow.step(notify)


def payment(flow, **options):
    def refund(ctx):
        Note.objects.create(text="refund")

    return noting(flow, "pay", background=True, retry=Retry(1), compensate=refund, **options)


@pytest.mark.parametrize("in_atomic", [False, True])
def test_a_failing_hook_is_logged_and_all_that_follows_still_runs(flow, caplog, in_atomic):
    seen = []

    def opened(task, **signal):
        seen.append(task.node)

    signals.task_opened.connect(opened)
    flow.begin.then(hooking(flow, broker_is_down, lambda: seen.append("later"))).then(
        flow.task("t")
    )
    if in_atomic:
        with atomic():
            instance = engine.start(flow)
    else:
        instance = engine.start(flow)
    assert waiting(instance) == ["t"]
    assert seen == ["later", "t"]
    [record] = [record for record in caplog.records if record.exc_info]
    assert record.event == "commit_hook_failed"
    assert record.exc_info[0] is ConnectionError
    assert f"'notify' of {instance.pk}" in record.getMessage()


def exits():
    raise SystemExit


@pytest.mark.parametrize("hook", [broker_is_down, exits])
def test_an_upload_outlives_a_hook_that_fails(flow, hook):
    class Upload(forms.Form):
        receipt = forms.FileField()

    flow.begin.then(flow.task("t", form=Upload)).then(hooking(flow, hook))
    task = engine.start(flow).tasks.get()
    files = {"receipt": SimpleUploadedFile("receipt.txt", b"paid")}
    try:
        engine.complete(task, files=files, by=engine.SYSTEM)
    except SystemExit:
        assert hook is exits
    assert default_storage.exists(fresh(task).data["receipt"])


def test_the_next_job_runs_after_a_hook_has_failed(flow):
    check = flow.begin.then(noting(flow, "check", background=True))
    check.then(hooking(flow, broker_is_down)).then(payment(flow))
    instance = engine.start(flow)
    Worker().drain()
    assert notes() == ["check", "pay"]
    assert status(instance) == "completed"


def test_a_job_whose_time_a_slow_hook_used_up_is_not_refunded(flow):
    with time_machine.travel(timezone.now(), tick=False) as clock:
        worker = Worker()

        def slow():
            clock.shift(HOUR)
            worker.stopping.set()

        check = flow.begin.then(noting(flow, "check", background=True))
        check.then(hooking(flow, slow)).then(payment(flow, timeout=timedelta(seconds=30)))
        instance = engine.start(flow)
        worker.drain()
        engine.cancel(instance)
        Worker().drain()
    assert notes() == ["check"]
    assert status(instance) == "cancelled"


def test_the_next_job_keeps_its_lease_while_a_hook_is_slow(flow, settings):
    settings.ORCHESTRA = {"LEASE": 1}

    def slow():
        for _ in range(3):
            time.sleep(1.1)
            runner.run(SWEEPS["leases"])

    check = flow.begin.then(noting(flow, "check", background=True))
    check.then(hooking(flow, slow)).then(payment(flow))
    instance = engine.start(flow)
    Worker().drain()
    assert notes() == ["check", "pay"]
    assert not instance.incidents.exists()


def test_a_verb_returns_though_the_database_goes_away_after_its_commit(flow):
    def unreachable(execute, sql, *rest):
        raise OperationalError("The server has gone away.")

    outage = hooking(flow, lambda: connection.execute_wrappers.append(unreachable))
    flow.begin.then(flow.task("t")).then(outage).then(flow.wait("w"))
    instance = engine.start(flow)
    try:
        engine.complete(instance.tasks.get(), by=engine.SYSTEM)
    finally:
        connection.execute_wrappers.remove(unreachable)
    signal(instance, "w")
    assert status(instance) == "completed"


class Edit(forms.ModelForm):
    class Meta:
        model = Note
        fields = ["text"]


def test_a_background_step_completes_a_model_form_of_its_own_family(flow):
    @flow.step(background=True)
    def answer(ctx):
        engine.complete(ctx.instance.tasks.get(), data={"text": "edited"}, by=engine.SYSTEM)

    flow.begin.then(flow.task("edit", form=Edit), answer)
    instance = engine.start(flow, subject=Note.objects.create(text="draft"))
    Worker().drain()
    assert notes() == ["edited"]
    assert status(instance) == "completed"


def test_a_model_form_is_not_saved_for_a_background_step_that_then_fails(flow):
    @flow.step(background=True, retry=Retry(1))
    def answer(ctx):
        engine.complete(ctx.instance.tasks.get(), data={"text": "edited"}, by=engine.SYSTEM)
        raise ConnectionError

    flow.begin.then(flow.task("edit", form=Edit), answer)
    instance = engine.start(flow, subject=Note.objects.create(text="draft"))
    Worker().drain()
    assert notes() == ["draft"]
    assert instance.tasks.get().status == "open"
