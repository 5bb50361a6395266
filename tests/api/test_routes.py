import subprocess
import sys
from decimal import Decimal

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from orchestra import engine
from orchestra.models import Instance, Message
from tests.factories import ExpenseFactory, UserFactory, login
from tests.generating import how_many
from tests.helpers import failing, fresh, incident, status, writes_nothing

pytestmark = pytest.mark.django_db


@pytest.fixture
def post(admin_client):
    def post(path, expect, headers=None, **body):
        response = admin_client.post(f"/api/{path}/", body, "application/json", headers=headers)
        assert response.status_code == expect, response.text
        return response.json()

    return post


@pytest.fixture(autouse=True)
def _defined(flow):
    flow.begin.then(flow.wait("w", outcomes=["go"]), flow.task("t"), failing(flow, "f"))


def test_an_instance_is_started_read_and_taken_to_its_end(admin_client, post):
    given = {"price": {"$decimal": "9.50"}, "api_key": "s3cret"}
    id = post("instances", 201, workflow="w", variables=given)["id"]
    assert Instance.objects.get().variables["price"] == Decimal("9.50")
    read = admin_client.get(f"/api/instances/{id}/").json()
    assert read["variables"] == {**given, "api_key": "*" * 20}
    signal = f"tokens/{read['tokens'][0]['id']}/signal"
    assert "Did you mean 'go'" in post(signal, 400, outcome="goo")["detail"]
    post(signal, 200, outcome="go")
    post(signal, 409, outcome="go")
    [task] = admin_client.get("/api/tasks/").json()["results"]
    for verb in ("claim", "unclaim", "complete"):
        post(f"tasks/{task['id']}/{verb}", 200)
    [found] = admin_client.get("/api/incidents/?status=open&workflow=w").json()["results"]
    assert post(f"incidents/{found['id']}/skip", 200, reason="Done")["resolution"] == "skip"
    assert "completed" in post(f"instances/{id}/cancel", 409)["detail"]


def test_an_idempotency_key_makes_one_row_and_a_unique_key_names_its_holder(post):
    once = {"Idempotency-Key": "k"}
    [id] = {post("instances", 201, once, workflow="w", unique_key=7)["id"] for _ in range(2)}
    assert post("instances", 409, workflow="w", unique_key="7")["instance"] == id
    assert post("messages", 201, once, name="m") == post("messages", 201, once, name="m")
    assert Message.objects.count() == 1


def test_a_refusal_names_its_cause(post):
    with writes_nothing():
        assert "Did you mean" in post("instances", 404, workflow="ww")["detail"]
        assert "'variables'" in post("instances", 400, workflow="w", varables={})["detail"]
        assert "no Expense" in post("instances", 400, workflow="expense", subject="x")["detail"]
        assert "NUL" in post("messages", 400, name="m", variables={"a": "\0"})["detail"]


def test_a_form_is_validated_as_everywhere_else_and_takes_files(client, manager):
    instance = engine.start("expense", subject=ExpenseFactory(total=900))
    url = f"/api/tasks/{instance.tasks.get().pk}/complete/"
    client.force_login(instance.subject.owner)
    assert client.post(url, {"outcome": "approve"}, "application/json").status_code == 403
    client.force_login(manager)
    refusal = client.post(url, {"outcome": "send_back"}, "application/json").json()
    assert refusal["errors"] == {"comment": ["Say why."]}
    client.post(url, {"outcome": "send_back", "data": {"comment": "Why?"}}, "application/json")
    client.force_login(instance.subject.owner)
    form = {"purpose": "New", "total": "1", "receipt": SimpleUploadedFile("r.txt", b"paid")}
    client.post(f"/api/tasks/{instance.tasks.open().get().pk}/complete/", form)
    assert fresh(instance.subject).receipt.read() == b"paid"


def test_lists_page_by_cursor(admin_client):
    ids, seen = [str(engine.start("w").pk) for _ in range(5)], []
    url = "/api/instances/?limit=2&status=running"
    while url:
        page = admin_client.get(url).json()
        seen, url = seen + [row["id"] for row in page["results"]], page["next"]
        engine.start("w")
    assert seen == ids[::-1]


def test_it_denies_by_default(client):
    instance = engine.start("w")
    reads = ["instances", f"instances/{instance.pk}", "incidents"]
    writes = ["instances", "messages", f"incidents/{incident(instance).pk}/retry"]
    for extra in (["tasks", "schema"], []):
        assert {client.get(f"/api/{path}/").status_code for path in reads + extra} == {403}
        assert {client.post(f"/api/{path}/").status_code for path in writes} == {403}
        client.force_login(UserFactory(is_staff=True))
    assert status(instance) == "running"


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_generated_requests_get_no_500_and_answers_fit_the_schema(
    live_server, admin_user, tmp_path, monkeypatch
):
    monkeypatch.setattr("orchestra.api.external.MAX_POLL_SECONDS", 1)
    instance = engine.start("w")
    ids = [instance, incident(instance), instance.tasks.get(), instance.tokens.get(node="w")]
    known = ", ".join(f'"{row.pk}"' for row in ids)
    (tmp_path / "schemathesis.toml").write_text(
        f'[dictionaries.ids]\nvalues = [{known}]\n[dictionaries.names]\nvalues = ["w"]\n'
        '[parameters]\n"path.id" = { dictionary = "ids", probability = 0.9 }\n'
        '"body.workflow" = { dictionary = "names", probability = 0.8 }\n'
    )
    line = [sys.executable, "-m", "schemathesis.cli", "run", f"{live_server.url}/api/schema/"]
    line += [
        "--url",
        f"{live_server.url}/api",
        "--auth",
        f"{login('admin')}:password",
        "--seed",
        "1",
    ]
    line += ["--checks", "not_a_server_error,response_schema_conformance"]
    line += ["--phases", "fuzzing", "--max-examples", str(how_many(10))]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert Instance.objects.count() > 1


def test_the_schema_says_that_a_fetch_gives_a_plain_list(admin_client):
    schema = admin_client.get("/api/schema/", headers={"Accept": "application/json"}).json()
    [fetch] = [path["post"] for url, path in schema["paths"].items() if "fetchAndLock" in url]
    responses = fetch["responses"]
    assert responses["200"]["content"]["application/json"]["schema"]["type"] == "array"
    assert "$ref" in responses["400"]["content"]["application/json"]["schema"]
    assert "parameters" not in fetch
