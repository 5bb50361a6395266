"""What a log handler, such as Sentry's, is given."""

import logging
import traceback
from contextlib import nullcontext

import pytest
from django import forms
from django.db import transaction

from orchestra import Lane, Retry, Workflow, engine, resource, signals
from orchestra.models import Message, Resource
from orchestra.workers.worker import Worker
from tests.boxes import release
from tests.helpers import complete, failing

pytestmark = pytest.mark.django_db(transaction=True)


def failures(caplog):
    return [record for record in caplog.records if record.event == "incident_opened"]


@pytest.mark.parametrize("background", [False, True])
def test_a_failed_steps_record_has_its_exception(flow, caplog, background):
    error = KeyError("sku")
    flow.begin.then(failing(flow, "s", error, background=background, retry=Retry(1)))
    engine.start(flow)
    Worker().drain()
    [record] = failures(caplog)
    assert record.exc_info[1] is error
    assert "in fail" in logging.Formatter().format(record)


def test_records_group_by_where_it_failed_and_not_by_instance(caplog):
    flow = Workflow("100%s")
    flow.begin.then(failing(flow, "a"), failing(flow, "b"))
    instances = [engine.start(flow) for _ in range(2)]
    templates = {record.msg for record in failures(caplog)}
    assert len(failures(caplog)) == 4
    assert len(templates) == 2
    assert f"100%s {instances[0].pk} a" in failures(caplog)[0].getMessage()


@pytest.mark.parametrize("background", [False, True])
def test_an_exception_that_quotes_a_secret_is_masked_and_keeps_its_place(flow, caplog, background):
    def call_the_bank(ctx):
        try:
            raise OSError(ctx.variables["api_key"])
        except OSError as error:
            raise ValueError(f"Refused: {error}") from error

    flow.begin.then(flow.step(call_the_bank, background=background, retry=Retry(1)))
    engine.start(flow, variables={"api_key": "hunter22"})
    Worker().drain()
    [record] = failures(caplog)
    text = "".join(traceback.format_exception(*record.exc_info))
    assert "ValueError: Refused: ****" in text
    assert "in call_the_bank" in text
    assert "hunter22" not in text + caplog.text


SECRET = "hunter22"


def refuse(*arguments, **options):
    raise OSError(f"Refused {SECRET}")


def assert_logged_with_a_mask(caplog):
    assert "Refused ****" in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize("source", ["variables", "locals", "result"])
@pytest.mark.parametrize("in_a_transaction", [False, True])
def test_a_commit_hooks_exception_is_masked(flow, caplog, source, in_a_transaction):
    secrets = {source: {"api_key": SECRET}}

    def save(ctx):
        ctx.locals.update(secrets.get("locals", {}))
        transaction.on_commit(refuse)
        return secrets.get("result")

    flow.begin.then(flow.step(save))
    with transaction.atomic() if in_a_transaction else nullcontext():
        engine.start(flow, variables=secrets.get("variables"))
    assert_logged_with_a_mask(caplog)


def test_the_exception_of_a_forms_commit_hook_is_masked(flow, caplog):
    class Login(forms.Form):
        password = forms.CharField()

        def clean(self):
            transaction.on_commit(refuse)

    flow.begin.then(flow.task("t", form=Login))
    complete(engine.start(flow), "t", password=SECRET)
    assert_logged_with_a_mask(caplog)


def test_the_exception_of_a_start_by_message_is_masked(caplog):
    flow = Workflow("w", lane=Lane(1, key=refuse))
    flow.begin_on("go").then(flow.end("e"))
    engine.send("go", variables={"api_key": SECRET})
    assert_logged_with_a_mask(caplog)
    assert SECRET not in Message.objects.get().error


def test_the_exception_of_a_signals_receiver_is_masked(flow, caplog):
    flow.begin.then(flow.end("e"))
    signals.instance_finished.connect(refuse)
    try:
        engine.start(flow, variables={"api_key": SECRET})
    finally:
        signals.instance_finished.disconnect(refuse)
    assert_logged_with_a_mask(caplog)


@pytest.mark.parametrize("step_fails", [False, True])
def test_a_secret_from_ctx_locals_is_masked_in_a_release(flow, caplog, admin_client, step_fails):
    @resource("database")
    class Database:
        def acquire(self, key, login):
            return f"postgres://{login}@host"

        release = refuse

    def create(ctx):
        ctx.locals["password"] = SECRET
        ctx.acquire(Database, login=SECRET)
        assert not step_fails

    flow.begin.then(flow.step(create, background=True, retry=Retry(1), on_failure="fail"))
    engine.start(flow)
    Worker().drain()
    release()
    assert_logged_with_a_mask(caplog)
    assert SECRET not in Resource.objects.get().error
    assert SECRET not in admin_client.get("/admin/orchestra/resource/").text
