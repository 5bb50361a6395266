"""A value that is masked among the variables is shown nowhere else."""

import pytest
from django.template import Context, Template

from orchestra import ForEach, Lane, Retry, Workflow, checks, engine, resource
from orchestra.core.values.masking import MASK, hide, is_secret, masked
from orchestra.exceptions import InvalidInput, StepError
from orchestra.models import Instance, Message
from tests.factories import people
from tests.helpers import incident
from tests.inbox.visiting import as_user
from tests.testapp.models import Note

pytestmark = pytest.mark.django_db
SECRET = "hunter2" * 20
VARIABLES = {"password": SECRET, "pin_key": 90210, "config": {"auth": {"user": SECRET}}}


def all_that_is_shown(instance, admin_client, caplog):
    pages = [f"instance/{instance.pk}/change/", "instance/", "incident/", "message/", "lane/", ""]
    pages += [f"incident/{one.pk}/change/" for one in instance.incidents.all()]
    pages += [f"message/{one.pk}/change/" for one in Message.objects.all()]
    responses = [admin_client.get(f"/admin/orchestra/{page}") for page in pages]
    assert {response.status_code for response in responses} == {200}
    stored = [*instance.incidents.values("message", "traceback"), *instance.events.values("data")]
    return f"{[response.content for response in responses]}{stored}{caplog.text}"


@pytest.mark.parametrize(
    "expression",
    [
        "'Bearer ' + password > 3",
        "[password, 1] > 3",
        "pin_key + 1 > 'x'",
        "config['auth'].user > 3",
        "config['auth']['user'] == 'other'",
        "config > 3",
        "config[password]",
        "duration(password + '!')",
        "date(password)",
    ],
)
def test_a_failing_expression_shows_no_secret(flow, admin_client, caplog, expression):
    flow.begin.when(expression).then(flow.end("e"))
    instance = engine.start(flow, variables=VARIABLES)
    assert expression in incident(instance).message
    shown = all_that_is_shown(instance, admin_client, caplog)
    assert "hunter2" not in shown
    assert " 9021" not in shown


@pytest.mark.parametrize("error", [ValueError, lambda text: StepError("denied", text)])
def test_a_steps_exception_shows_no_secret(flow, workflows, admin_client, caplog, error):
    @flow.step(retry=Retry(2))
    def log_in(ctx):
        raise error(f"No access for {ctx.variables['password']}")

    flow.begin.then(log_in)
    instance = engine.start(flow, variables=VARIABLES)
    workflows.advance(minutes=1)
    assert "No access for ***" in incident(instance).message
    assert "hunter2" not in all_that_is_shown(instance, admin_client, caplog)


@pytest.mark.parametrize("match", ["password", lambda ctx: SECRET, "copy"])
def test_a_secret_key_is_not_shown_to_whoever_asked(flow, rf, user, match):
    flow.begin.then(flow.receive("r", "confirmed", match=match))
    engine.start(
        flow, subject=(note := Note.objects.create()), variables={**VARIABLES, "copy": SECRET}
    )
    (request := rf.get("/")).user = user
    page = Template("{% load orchestra %}{% progress_of note as found %}{{ found }}")
    shown = page.render(Context({"note": note, "request": request}))
    assert "“confirmed”" in shown


def test_the_admin_shows_no_secret_as_a_key_of_a_message_or_a_lane(workflows, admin_client, caplog):
    flow = Workflow("w", lane=Lane(1, key="password"))
    flow.begin.then(flow.receive("r", "confirmed", match="password")).then(flow.wait("w"))
    instance = engine.start(flow, variables=VARIABLES)
    engine.send("confirmed", key=SECRET)
    workflows.drain()
    assert "hunter2" not in all_that_is_shown(instance, admin_client, caplog)


def test_a_failing_lane_key_shows_no_secret():
    flow = Workflow("w", lane=Lane(1, key="password + 1"))
    flow.begin.then(flow.end("e"))
    with pytest.raises(InvalidInput) as raised:
        engine.start(flow, variables=VARIABLES)
    assert "hunter2" not in str(raised.value)


def test_neither_the_beginning_of_a_secret_nor_one_just_fetched_is_shown(flow):
    @flow.step
    def log_in(ctx):
        ctx.locals["session_token"] = fetched = "swordfish".upper()
        raise ValueError(f"Refused {ctx.variables['password'][:30]}… and {fetched}")

    flow.begin.then(log_in)
    found = incident(engine.start(flow, variables=VARIABLES))
    assert "hunter2" not in found.message + found.traceback
    assert "SWORDFISH" not in found.message + found.traceback


@pytest.mark.parametrize(
    "name", ["author", "capital", "keywords", "passenger", "coAuthors", "passed"]
)
def test_an_ordinary_word_is_no_secret(name):
    assert masked({name: "x"}) == {name: "x"}


@pytest.mark.parametrize("name", ["author_key", "authorization", "passenger_passport", "APIKEY"])
def test_a_secret_beside_an_ordinary_word_is_masked(name):
    assert masked({name: "x"}) == {name: MASK}


def test_the_site_may_say_what_is_secret(settings):
    settings.ORCHESTRA = {"MASK": "iban|^pin$"}
    assert masked({"IBAN": "x", "token": "x"}) == {"IBAN": MASK, "token": "x"}
    settings.ORCHESTRA = {"MASK": "("}
    assert "regular expression" in str(*checks.check_settings())
    assert masked({"token": "x"}) == {"token": MASK}


def test_an_anchored_pattern_finds_a_name_within_an_expression(settings):
    settings.ORCHESTRA = {"MASK": "^iban$"}
    assert is_secret("customer.iban")
    assert not is_secret("iban_country")


@pytest.mark.parametrize(
    "name",
    [
        "signature_date",
        "key_terms",
        "keyAccountManager",
        "authorized_by",
        "token_count",
        "tokens_used",
        "bypass",
    ],
)
def test_a_fact_about_a_secret_is_no_secret(name):
    assert not is_secret(name)


@pytest.mark.parametrize(
    "name",
    [
        "signature",
        "key_prod",
        "key_account_password",
        "secret_date",
        "password_used",
        "apiKeyUsed",
        "api_token + signature_date",
    ],
)
def test_a_name_that_only_resembles_such_a_fact_is_secret(name):
    assert is_secret(name)


def test_a_secret_of_three_characters_is_masked_where_it_is_a_whole_word():
    assert hide("Bad code 731 in order 17310", {"card_secret": 731}) == (
        f"Bad code {MASK} in order 17310"
    )


def test_a_handler_reads_the_real_message_of_an_error_and_does_not_leak_it(flow, caplog):
    read = []

    @flow.step
    def log_in(ctx):
        ctx.locals["session_token"] = SECRET
        raise StepError("denied", f"Refused {SECRET}")

    @flow.step
    def report(ctx):
        read.append(ctx.error.message)
        raise ValueError(ctx.error.message)

    flow.begin.then(log_in)
    log_in.on_error("denied").then(report)
    instance = engine.start(flow)
    assert read == [f"Refused {SECRET}"]
    assert "hunter2" not in incident(instance).message + incident(instance).traceback
    assert "hunter2" not in f"{list(instance.events.values('data'))}{caplog.text}"


@pytest.mark.parametrize(
    "over", ["api_tokens", "config.auth", lambda ctx: ctx.variables["api_tokens"]]
)
def test_the_items_of_a_secret_list_are_neither_mailed_nor_shown(
    flow, settings, mailoutbox, django_capture_on_commit_callbacks, over
):
    settings.ORCHESTRA = {"EMAIL": True}
    [user] = people("reviewer")
    task = flow.task("t", users=[user], for_each=ForEach(over), description="Rotate ${item}")
    flow.begin.then(task)
    with django_capture_on_commit_callbacks(execute=True):
        engine.start(flow, variables={"api_tokens": [SECRET], "config": {"auth": [SECRET]}})
    [mail] = mailoutbox
    assert "hunter2" not in mail.subject + mail.body
    assert "hunter2" not in as_user(user).get("/inbox/").text
    assert "hunter2" not in as_user(user).get("/api/tasks/").text


@pytest.mark.parametrize("source", ["parameter", "handle"])
def test_a_steps_exception_shows_no_secret_of_its_resource(flow, workflows, caplog, source):
    @resource("database")
    class Database:
        def acquire(self, key, password=""):
            return {"password": "" if password else SECRET}

        def release(self, key, handle):
            pass

    @flow.step(background=True, retry=Retry(1))
    def connect(ctx):
        ctx.acquire(Database, password=SECRET if source == "parameter" else "")
        raise OSError(f"Refused {SECRET}")

    flow.begin.then(connect)
    instance = engine.start(flow)
    workflows.drain()
    assert "hunter2" not in incident(instance).message + caplog.text


def test_an_external_workers_failure_shows_no_secret_of_its_inputs(flow, admin_client):
    flow.begin.then(flow.external("call", "topic", inputs={"api_token": lambda ctx: SECRET}))
    instance = engine.start(flow)

    def post(path, **body):
        url = f"/api/external-task/{path}"
        return admin_client.post(url, {"workerId": "w", **body}, "application/json")

    topics = [{"topicName": "topic", "lockDuration": 60_000}]
    [job] = post("fetchAndLock", maxTasks=1, topics=topics).json()
    post(f"{job['id']}/failure", errorMessage=f"Refused {SECRET}")
    assert incident(instance).message == f"Refused {MASK}"


def test_a_secret_key_that_starts_an_instance_is_not_shown_as_its_unique_key(
    flow, workflows, admin_client, caplog
):
    flow.begin_on("seen", unique=True).then(flow.receive("r", "seen", match="password"))
    engine.send("seen", key=SECRET, variables=VARIABLES)
    workflows.drain()
    assert "hunter2" not in all_that_is_shown(Instance.objects.get(), admin_client, caplog)
    assert "hunter2" not in admin_client.get("/api/instances/").text
