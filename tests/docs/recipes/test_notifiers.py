import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from django.apps import apps

from orchestra import engine
from tests.database import connection
from tests.factories import people

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def chat(settings, monkeypatch):
    """The requests to a chat service on loopback, which fails the first."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append((self.headers["Idempotency-Key"], message))
            self.send_response(503 if len(received) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        settings.CHAT_WEBHOOK = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield received
        server.shutdown()


@pytest.fixture
def item_model(page, monkeypatch):
    """The recipe's model, with a table, as a part of the test app for this test alone."""
    with monkeypatch.context() as patch:
        patch.setattr(apps, "get_containing_app_config", lambda _: apps.get_app_config("testapp"))
        model = page.run("news/models.py").Item
    with connection.schema_editor() as editor:
        editor.create_model(model)
    yield model
    with connection.schema_editor() as editor:
        editor.delete_model(model)
    del apps.all_models["testapp"]["item"]
    apps.clear_cache()


def test_a_task_reaches_chat_the_list_and_one_digest(
    page, chat, item_model, flow, workflows, mailoutbox, rf
):
    for name in ("settings.py", "news/chat.py", "news/workflows.py"):
        page.run(name)
    page.save("list.html")
    view = page.run("news/views.py").my_news
    reader, other = people("reader other")
    flow.begin.then(flow.task("check", label="Check <this>", users=[reader]))
    task = engine.start(flow).tasks.get()
    workflows.advance(days=2)

    failed, retried = chat
    assert failed == retried
    assert retried[1]["to"] == "reader"
    assert retried[1]["text"].endswith(f"https://example.com/inbox/tasks/{task.pk}/")

    request = rf.get("/")
    request.user = reader
    assert view(request).text.count("New task: Check &lt;this&gt;") == 1
    request.user = other
    assert "Check" not in view(request).text

    [digest] = mailoutbox
    assert digest.to == ["reader@example.com"]
    assert "New task: Check <this>" in digest.body
    page.assert_every_block_ran()
