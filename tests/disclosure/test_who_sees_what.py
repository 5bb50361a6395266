"""Each kind of user visits every route, and sees and changes exactly what is theirs."""

import io
import logging
from collections import defaultdict
from copy import deepcopy

import pytest
from django.core import mail
from django.core.management import CommandError, call_command
from django.test import Client
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from orchestra import Workflow, engine
from orchestra.models import Instance
from tests.database import atomic, set_rollback
from tests.disclosure import designs, routes
from tests.disclosure.designs import (
    OUR_DRAFT,
    OUR_NOTE,
    OUR_RELEASE,
    OUR_TRIAL,
    SHARED_RELEASE,
    STRANGER,
)
from tests.disclosure.site import (
    COMMENT,
    DRAFT,
    FOREIGN,
    NEIGHBOURS,
    RECEIPT,
    REPORT,
    SETTINGS,
    TITLE,
    VERDICT,
    build,
    marks_in,
)
from tests.helpers import only_on
from tests.inbox.visiting import as_user

pytestmark = pytest.mark.django_db

OF_A_PARTICIPANT = {TITLE, COMMENT, RECEIPT}
OF_AN_OPERATOR = {TITLE, COMMENT, VERDICT}  # They read variables and history, and get no files.
OF_A_DESIGN = {OUR_RELEASE, OUR_DRAFT, OUR_NOTE, SHARED_RELEASE}
SEES = {
    "anonymous": set(),
    "requester": OF_A_PARTICIPANT,
    "assessor": OF_A_PARTICIPANT | {VERDICT, REPORT},
    "reviewer": OF_A_PARTICIPANT | {DRAFT},
    "deputy": OF_A_PARTICIPANT | {DRAFT},
    "candidate": OF_A_PARTICIPANT,
    "neighbour": set(),
    "former_deputy": set(),
    "former_candidate": set(),
    "deactivated": set(),
    "emigrant": set(),
    "staff": set(),
    "retrier": set(),
    "author": OF_A_DESIGN | {OUR_TRIAL},
    "publisher": OF_A_DESIGN | {OUR_TRIAL},
    "viewer": OF_AN_OPERATOR | OF_A_DESIGN,
    "superuser": OF_AN_OPERATOR | OF_A_DESIGN | {OUR_TRIAL},
    "service": {TITLE},
    "foreigner": {FOREIGN, SHARED_RELEASE, STRANGER},
}

COMMENTS = {"orchestra:request", "orchestra-api:comment"}
WORKS = {"orchestra:task", "orchestra:panel", "orchestra-api:complete", "orchestra-api:draft"}
HANDS_ON = {"orchestra:hand-over", "orchestra-api:assign"}
CHANGES = {
    "requester": COMMENTS | WORKS | HANDS_ON | {"orchestra-api:claim", "orchestra-api:withdraw"},
    "assessor": COMMENTS,
    "reviewer": COMMENTS | WORKS | HANDS_ON | {"orchestra-api:unclaim"},
    "deputy": COMMENTS | WORKS | {"orchestra-api:claim"},
    "candidate": COMMENTS,
    "retrier": {"orchestra-api:retry", "admin:orchestra_incident_repair"},
}
# By kind of user, the designer's pages that change our tenant's designs.
DESIGNS = {
    "author": {"add", "copy", "change", "form", "table", "try", "release"},
    "publisher": {"publish", "releases", "release"},
}
DESIGNS["superuser"] = DESIGNS["author"] | DESIGNS["publisher"]
# A tour takes some seconds, so only the requester's is made in every run and on every database.
SELDOM = (pytest.mark.slow, only_on("sqlite"))


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    return exporter


@pytest.fixture
def site(settings, workflows, box, spans, caplog):
    caplog.set_level(logging.DEBUG, "orchestra")
    settings.ORCHESTRA = SETTINGS
    return build(workflows, box)


def text_of(response):
    content = b"".join(response.streaming_content) if response.streaming else response.content
    return f"{response.headers} {content.decode()}"


def tour(site, client):
    """Return where each mark was seen, and the routes that changed the request or some designs."""
    seen, changing, designing = defaultdict(set), set(), defaultdict(set)
    designed = designs.state()
    sequence = Instance.objects.filter(pk=site.request.pk).values_list("sequence", flat=True)
    before, cookies = sequence.get(), deepcopy(client.cookies)
    for name, visits in routes.Routes(site).items():
        for url, body in visits:
            as_json = {"content_type": "application/json"} if url.startswith("/api/") else {}
            with atomic():
                responses = [client.get(url)]
                if body is not None:
                    responses.append(client.post(url, body, **as_json))
                if sequence.get() != before:
                    changing.add(name)
                for tenant, state in designs.state().items():
                    if state != designed[tenant]:
                        designing[tenant].add(name.removeprefix("admin:orchestra_design_"))
                set_rollback(True)
            # A cookie holds the messages that the next page would show.
            messages = [list(getattr(r.wsgi_request, "_messages", ())) for r in responses]
            for mark in marks_in([*map(text_of, responses), messages]):
                # The site's own admin pages list all of its users.
                if mark != STRANGER or url.split("/")[2] not in routes.OTHER_APPS:
                    seen[mark].add(url)
            client.cookies = deepcopy(cookies)
    return seen, changing, designing


def logged(caplog):
    records = [*caplog.get_records("setup"), *caplog.records]
    return [(logging.Formatter().format(record), vars(record)) for record in records]


def test_every_route_in_the_urlconf_is_visited(site):
    assert set(routes.in_the_urlconf()) == routes.Routes(site).keys()


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=() if k == "requester" else SELDOM) for k in SEES]
)
def test_a_user_sees_and_changes_exactly_what_is_theirs(site, kind, spans, caplog):
    if kind == "service":  # While its workflow is paused, an external worker is given no job.
        engine.unpause(workflow="claim")
        (other := Workflow("other")).begin.then(other.end("done"))
        engine.pause(workflow=other, reason=FOREIGN)
    client = Client() if kind == "anonymous" else as_user(site.users[kind])
    seen, changing, designing = tour(site, client)
    assert {mark: urls for mark, urls in seen.items() if mark not in SEES[kind]} == {}
    assert seen.keys() >= SEES[kind]
    if kind != "superuser":  # Anyone who has the signed link may answer it.
        assert changing == CHANGES.get(kind, set()) | {"orchestra:link"}
    assert designing["ours"] == DESIGNS.get(kind, set())
    assert designing[""] == set()
    assert designing["theirs"] == (DESIGNS["superuser"] if kind == "foreigner" else set())
    assert marks_in(logged(caplog)) == set()
    assert marks_in([span.to_json() for span in spans.get_finished_spans()]) == set()


def test_a_mail_has_only_what_its_recipient_may_see(site, workflows):
    engine.cancel(site.request)
    workflows.drain()
    received = defaultdict(set)
    for message in mail.outbox:
        [address] = message.to
        received[address.partition("@")[0]] |= marks_in([message.subject, message.body])
    assert received == {
        "requester": {COMMENT},
        "assessor": {COMMENT},
        "reviewer": {TITLE, COMMENT},
        "deputy": {TITLE, COMMENT},
        "candidate": {TITLE, COMMENT},
        "foreigner": set(),
    }


def test_the_log_and_the_spans_tell_what_happened_without_any_value(site, caplog, spans):
    assert "The bank refused" in str(logged(caplog))
    assert marks_in(logged(caplog)) == set()
    finished = spans.get_finished_spans()
    assert "orchestra.complete" in {span.name for span in finished}
    assert marks_in([span.to_json() for span in finished]) == set()


def test_exports_and_commands_print_no_secret_draft_or_file(site):
    output = io.StringIO()
    commands = ["export", "incidents", "doctor", f"show {site.request.pk}"]
    for name, *arguments in map(str.split, commands):
        for style in ([], ["--json"]):
            try:
                call_command(f"orchestra_{name}", *arguments, *style, stdout=output, stderr=output)
            except (CommandError, SystemExit) as finding:
                output.write(str(finding))
    assert marks_in(output.getvalue()) == OF_AN_OPERATOR | {NEIGHBOURS, FOREIGN}
