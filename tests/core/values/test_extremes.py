"""An extreme value gives a result, a refusal or an incident. It never breaks a page or a verb."""

import io
import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from traceback import extract_tb

import pytest
from django import forms
from django.apps import apps
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.core.management import CommandError, call_command
from django.db import transaction
from django.db.models import QuerySet
from django.urls import URLResolver, get_resolver

from orchestra import ForEach, Lane, Limit, Workflow, engine
from orchestra.core.expressions import EvaluationError, Reading, parse
from orchestra.core.expressions.feel.functions import BUILT_IN
from orchestra.core.values import codec
from orchestra.exceptions import InvalidInput
from orchestra.models import Instance, Task, Token
from orchestra.store.database import CHUNK
from tests.core.values.extremes import EXTREMES
from tests.formats.bpmn.test_running import file
from tests.formats.dmn.files import CAMUNDA_7, FLOWABLE, STANDARD, decision, load, table
from tests.formats.forms.making import camunda, field, options, posted
from tests.helpers import fresh

TIMES = ["0001-01-01T00:00:00+14:00", "0001-01-01T00:00", "9999-12-31T23:59", "9999-12-31T23:59Z"]
TIMES += ["9999-12-31T23:59:59-12:00", "0001-01-01", "9999-12-31"]


@pytest.fixture(params=["Pacific/Kiritimati", "America/Adak"])
def extremes(request, settings):
    """A time at the end of the calendar overflows to the east, and one at its start to the west."""
    settings.TIME_ZONE = request.param
    settings.ORCHESTRA = {"EMAIL": True}
    is_west = request.param == "America/Adak"
    return {name: value for name, value in EXTREMES.items() if name.endswith("_min") == is_west}


def crashes_of(attempts):
    """Make each named attempt, and return the exceptions that came of them."""
    found = {}
    for name, attempt in attempts:
        try:
            attempt()
        except Exception as error:
            ours = [at for at in extract_tb(error.__traceback__) if "/orchestra/" in at.filename]
            found.setdefault(f"{type(error).__name__} in {ours[-1].name if ours else error}", name)
    return found


def expression_crashes(texts, pairs):
    def evaluate(text, a, b):
        reading = Reading({"a": EXTREMES[a], "b": EXTREMES[b]}, datetime.now(UTC))
        with suppress(EvaluationError):
            repr(reading.evaluate(parse(text)))
        str(reading)

    return crashes_of(
        (case, lambda case=case: evaluate(*case))
        for case in ((text, *pair) for text in texts for pair in pairs)
    )


@pytest.mark.parametrize("language", ["", "juel: ", "feel: "])
def test_every_operator_takes_every_pair(language):
    texts = ["a + b", "a - b", "a * b", "a / b", "a < b", "a = b", "a[b]", "a in [b]"]
    texts += ["a ** b"] if language == "feel: " else ["a // b", "a % b", "max(a, b)", "sum(a, b)"]
    pairs = list(product(EXTREMES, repeat=2))
    assert expression_crashes([language + text for text in texts], pairs) == {}


def test_every_function_takes_every_value():
    own = ["-a", "!a", "date(a)", "duration(a)", "len(a)", "sum(a)", "min(a)", "a.b", "now() + a"]
    texts = [*own, *(f"juel: {text}" for text in [*own, "concat(a)", "empty a", "{a: a}"])]
    for name, function in BUILT_IN.items():
        calls = [", ".join("a" * count) for count in (1, 2, 3) if function.takes(count)]
        texts += [f"feel: {name}({arguments})" for arguments in calls]
    texts += [f"feel: a.{member}" for member in ("weekday", "time offset", "days")]
    assert expression_crashes(texts, [(name, name) for name in EXTREMES]) == {}


class Typed(forms.Form):
    v = forms.DateTimeField(required=False)


def file_with_every_field():
    kinds = ["textfield", "number", "checkbox", "select", "taglist"]
    dates = [{"subtype": kind, "timeSerializingFormat": zone} for kind, zone in TIME_FIELDS]
    return camunda(
        {"type": "text", "text": "{{v}} {{#loop [v]}}{{this}}{{/loop}}"},
        {"type": "table", "dataSource": "=[{a: v}]", "columns": [{"key": "a"}]},
        field("number", "bounded", validate={"min": "=v", "max": "=v"}),
        field("textfield", "sized", validate={"minLength": "=v", "maxLength": "=v"}),
        *(field(kind, f"copies.{kind}", values=options("a")) for kind in kinds),
        *(field("datetime", f"copies.time{at}", **each) for at, each in enumerate(dates)),
    ).form_class


TIME_FIELDS = [("date", "no_timezone"), ("time", "utc_normalized"), ("datetime", "utc_offset")]
TIME_FIELDS += [("datetime", "utc_normalized")]
COPIES = [
    "textfield",
    "number",
    "checkbox",
    "select",
    "taglist",
    "time0",
    "time1",
    "time2",
    "time3",
]


def test_a_form_from_a_file_starts_from_and_is_sent_every_value(extremes):
    kind = file_with_every_field()
    assert kind.problems == ()

    def fill_in(value):
        copies = dict.fromkeys(COPIES, value)
        variables = {"v": value, "copies": copies}
        page = str(kind(variables=variables))
        for form in (kind(posted(page), variables=variables), kind({"copies": copies})):
            if form.is_valid():
                form.results(form.cleaned_data)
            form.draft()

    values = {**extremes, **dict(zip(TIMES, TIMES, strict=True))}
    assert not crashes_of((n, lambda v=v: fill_in(v)) for n, v in values.items())


IN_A_FILE = {
    "people": '<userTask id="t" c:candidateUsers="${v}" c:candidateGroups="${v}"/>',
    "due_date": '<userTask id="t" c:dueDate="${v}"/>',
    "count": '<userTask id="t"><multiInstanceLoopCharacteristics>'
    "<loopCardinality>${v}</loopCardinality></multiInstanceLoopCharacteristics></userTask>",
    "cycle": '<userTask id="t"/><boundaryEvent id="b" attachedToRef="t" cancelActivity="false">'
    "<timerEventDefinition><timeCycle>${v}</timeCycle></timerEventDefinition></boundaryEvent>",
}


def define_every_use_in_a_file():
    return [Workflow.from_bpmn(file(xml), name=name).name for name, xml in IN_A_FILE.items()]


def define_every_use():
    """Define a workflow whose branches each use the variable `v` in another way."""
    child = Workflow("child")
    child.begin.then(child.wait("w"))
    flow = Workflow("w", start_form=Typed, withdrawable=True)
    watched = flow.wait("watched")
    watched.at("v").then(flow.end("late"))
    logic = decision("d", table("v:date", "y", "null | 1"))
    flow.begin.then(
        flow.task("described", description="${v} and ${[v]}", due="PT1H", form=Typed, shared=True),
        flow.task("due", due=lambda ctx: ctx.variables["v"], shared=True),
        flow.task("assigned", assignee="v"),
        flow.task("offered", users=lambda ctx: [ctx.variables["v"]]),
        flow.task("grouped", groups=lambda ctx: [ctx.variables["v"]]),
        flow.task("item", for_each=ForEach(lambda ctx: [ctx.variables["v"]]), shared=True),
        flow.approval("approval", lambda ctx: [ctx.variables["v"]]),
        flow.timer("timer", until="v"),
        flow.receive("receive", "m", match="v"),
        flow.external("external", "topic", inputs="all"),
        flow.external("limited", "other", limit=Limit(concurrency=1, key="v")),
        flow.call("call", child, inputs={"v": "v"}),
        flow.wait("each", for_each=ForEach("v")),
        watched,
        *(flow.call(name, name, inputs={"v": "v"}) for name in define_every_use_in_a_file()),
        *(
            flow.decide(f"decide{at}", load(logic, dialect=dialect), "d")
            for at, dialect in enumerate([STANDARD, CAMUNDA_7, FLOWABLE])
        ),
    )
    keyed = Workflow("keyed", lane=Lane(1, key="v"))
    keyed.begin.then(keyed.wait("w"))


def addresses(patterns=None, prefix="/"):
    """Yield the pattern of each of orchestra's own URLs."""
    for each in get_resolver().url_patterns if patterns is None else patterns:
        address = prefix + str(each.pattern)
        if isinstance(each, URLResolver):
            yield from addresses(each.url_patterns, address)
        elif address.startswith(("/inbox/", "/api/", "/admin/orchestra/")):
            yield address


def pages():
    """Yield the address of every page for every row, and of every repair for one row."""
    yield from ("/admin/orchestra/", "/admin/orchestra/instance/insight/w/", "/inbox/new/w/")
    models = {
        model.__name__.lower(): model for model in apps.get_app_config("orchestra").get_models()
    }
    models["request"] = Instance
    for address in addresses():
        if "<" not in address and "schema" not in address:
            yield address
        elif found := re.fullmatch(
            r".*/(\w+?)s?/(<[^>]+>)/(change/|hand-over/|repair/.*)?", address
        ):
            model = models.get(found[1])
            repairs = getattr(admin.site._registry.get(model), "repairs", ())
            names = [repair.name for repair in repairs] if "repair" in address else [""]
            if model and (found[3] or not address.startswith("/admin/")):
                ids = model.objects.order_by("pk").values_list("pk", flat=True)
                for id, name in product(ids[:1] if "repair" in address else ids, names):
                    yield address.replace(found[2], str(id)).replace("<slug:name>", name)


def broken_pages(client, addresses):
    return crashes_of((page, lambda page=page: client.get(page)) for page in addresses)


def run(*arguments):
    call_command(*map(str, arguments), stdout=io.StringIO())


def fetch(client):
    body = {
        "workerId": "w",
        "maxTasks": 100,
        "topics": [{"topicName": "topic", "lockDuration": 99}],
    }
    return client.post("/api/external-task/fetchAndLock", body, "application/json").json()


@pytest.fixture
def start_with(admin_client, django_capture_on_commit_callbacks):
    define_every_use()

    def start(value, **more):
        body = {"workflow": "w", "variables": codec.for_storage({"v": value, **more})}
        with django_capture_on_commit_callbacks(execute=True):
            response = admin_client.post("/api/instances/", body, "application/json")
        assert response.status_code == 201, response.text
        return Instance.objects.get(pk=response.json()["id"])

    return start


def own_pages(instance):
    yield from (f"/api/instances/{instance.pk}/", f"/inbox/requests/{instance.pk}/")
    yield f"/admin/orchestra/instance/{instance.pk}/change/"


@pytest.mark.slow
def test_every_node_takes_every_value_and_the_shared_lists_still_open(
    extremes, start_with, admin_client, caplog
):
    assert not crashes_of((n, lambda v=v: start_with(v)) for n, v in extremes.items())
    for value in extremes.values():
        with suppress(InvalidInput):
            engine.start("keyed", variables={"v": value})
    assert len(fetch(admin_client)) == len(extremes)
    shown = [f"/inbox/?page={number}" for number in range(1, 6)]
    shown += ["/inbox/?sort=due", "/inbox/requests/", "/api/tasks/?limit=200", "/api/inbox/"]
    shown += [f"/admin/orchestra/{name}/" for name in ("instance", "task", "token", "incident")]
    shown += [page for one in Instance.objects.filter(workflow="w") for page in own_pages(one)]
    assert not broken_pages(admin_client, shown)
    run("orchestra_export")
    run("orchestra_sweep")
    logged = {record.event for record in caplog.records if record.name == "orchestra"}
    assert {event for event in logged if event.endswith("_failed")} <= {"step_failed"}


@pytest.mark.slow
def test_every_page_of_an_instance_that_has_every_value_opens(extremes, start_with, admin_client):
    instance = start_with(extremes.get("utc_max") or extremes["utc_min"], **extremes)
    engine.set_variables(instance, extremes)
    engine.send("kept", variables=extremes)
    engine.complete(instance.tasks.get(node="item"), data=extremes, by=engine.SYSTEM)
    addresses = list(pages())
    assert set(own_pages(instance)) < set(addresses)
    assert not broken_pages(admin_client, addresses)
    run("orchestra_show", instance.pk)
    run("orchestra_show", instance.pk, "--json")


@pytest.mark.slow
def test_a_due_time_that_an_earlier_release_stored_breaks_nothing(extremes, flow, admin_client):
    moment = extremes.get("utc_max") or extremes["utc_min"]
    watched = flow.task("t", due="PT1H", shared=True)
    watched.after("PT2H").then(flow.end("late"))
    flow.begin.then(
        watched, flow.timer("timer", until=lambda ctx: datetime(2100, 1, 1, tzinfo=UTC))
    )
    instance = engine.start(flow)
    for model in (Task, Token):
        QuerySet(model).filter(due_at__isnull=False).update(due_at=moment)
    assert not broken_pages(admin_client, list(pages()))
    engine.fire(instance.tokens.get(node="timer"))
    assert not instance.tokens.live().filter(node="timer").exists()


@pytest.mark.slow
def test_every_route_that_takes_a_time_takes_an_extreme_one(
    extremes, start_with, admin_client, user
):
    start_with(datetime(2100, 1, 1, tzinfo=UTC))
    task = Task.objects.get(node="described")
    timer = Token.objects.get(node="timer")

    def attempt(address, body):
        with transaction.atomic():
            kind = {"content_type": "application/json"} if address.startswith("/api/") else {}
            response = admin_client.post(address, body, follow=True, **kind)
            if response.redirect_chain or (kind and response.status_code == 200):
                admin_client.get("/inbox/stand-in/" if "stand-in" in address else "/inbox/")
            transaction.set_rollback(True)

    def posts(time):
        yield f"/api/tasks/{task.pk}/reschedule/", {"at": time}
        yield f"/api/tokens/{timer.pk}/reschedule/", {"at": time}
        yield f"/api/tasks/{task.pk}/complete/", {"data": {"v": time}}
        yield "/api/inbox/stand-in/", {"to": user.get_username(), "start": time, "end": time}
        yield "/inbox/stand-in/", {"to": user.get_username(), "start": time, "end": time}
        yield "/inbox/new/w/", {"v": time}
        yield f"/admin/orchestra/token/{timer.pk}/repair/reschedule/", {"at": time}

    attempts = [(post, lambda post=post: attempt(*post)) for t in TIMES for post in posts(t)]
    assert not crashes_of(attempts)


def test_a_correction_page_shows_an_extreme_time_and_keeps_it(extremes, admin_client):
    flow = Workflow("w", start_form=Typed)
    flow.begin.then(flow.task("t", form=Typed))
    for moment in (EXTREMES["past_utc_max"], EXTREMES["past_utc_min"]):
        task = engine.start(flow, variables={"v": moment}).tasks.get()
        url = f"/inbox/tasks/{task.pk}/"
        admin_client.post(url, posted(admin_client.get(url).text).dict())
        assert fresh(task).data == {"v": moment}


@pytest.mark.django_db
def test_a_model_form_saves_no_time_that_its_row_could_not_be_read_with(flow, user):
    kind = forms.modelform_factory(type(user), fields=["last_login"])
    flow.begin.then(flow.task("t", form=kind))
    task = engine.start(flow, subject=user).tasks.get()
    with pytest.raises(ValidationError, match="end of the calendar"):
        engine.complete(task, data={"last_login": "9999-12-31T23:59-12:00"}, by=user)


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ({"unique_key": "0"}, "An earlier line has the unique_key '0'"),
        ({"unique_key": "held"}, "A live instance has the unique_key 'held'"),
        ({"variables": {}}, "the lane's key"),
    ],
)
def test_a_start_file_with_a_line_that_cannot_start_starts_nothing(tmp_path, last, cause):
    flow = Workflow("w", lane=Lane(1, key="v"))
    flow.begin.then(flow.wait("w"))
    engine.start(flow, variables={"v": 1}, unique_key="held")
    lines = [
        {"idempotency_key": n, "unique_key": n, "variables": {"v": 1}} for n in range(CHUNK + 1)
    ]
    lines[-1] |= last
    (path := tmp_path / "starts.jsonl").write_text("\n".join(map(json.dumps, lines)))
    with pytest.raises(CommandError, match=f"line {CHUNK + 1}: .*{cause}"):
        run("orchestra_start", "w", "--file", path)
    assert Instance.objects.count() == 1


@pytest.mark.django_db
def test_a_start_file_with_unique_keys_can_be_repeated(flow, tmp_path):
    flow.begin.then(flow.wait("w"))
    (path := tmp_path / "starts.jsonl").write_text('{"idempotency_key": 1, "unique_key": 1}')
    for _ in range(2):
        run("orchestra_start", "w", "--file", path)
    assert Instance.objects.count() == 1
