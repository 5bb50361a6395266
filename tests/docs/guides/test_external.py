import os
import shutil
import subprocess

import pytest

from orchestra import Retry, engine
from orchestra.exceptions import StepError
from tests.factories import UserFactory
from tests.helpers import fresh, missing, status, waiting
from tests.waiting import wait_until

# The page leaves `post` to its reader.
POST = "const post = async (customer, key) => `${customer} ${key.length > 0}`;\n"


@pytest.fixture
def instance(page, flow):
    given = {"flow": flow, "Retry": Retry, "ask_a_person": flow.task("ask")}
    flow.begin.then(page.run("flow.external", **given).letter)
    return engine.start(flow, variables={"customer": "Ann", "other": 1})


@pytest.mark.django_db
def test_the_worker_sees_only_its_inputs_and_can_raise_an_error(instance, workflows):
    assert workflows.answer("post-letter", raises=StepError("no address")) == {"customer": "Ann"}
    assert waiting(instance) == ["ask"]


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_camundas_client_posts_the_letter(page, instance, live_server, monkeypatch):
    if not shutil.which("npm"):
        missing("Node.js and npm")
    install = ["npm", "install", "--no-audit", "--no-fund", "camunda-external-task-client-js@3.1"]
    if subprocess.run([*install, "--prefix", page.folder], capture_output=True).returncode:
        missing("npm's registry")
    monkeypatch.setattr("orchestra.api.external.MAX_POLL_SECONDS", 0.1)  # So that it stops soon.
    user = UserFactory(username="printer", permissions=["work_external_token"])
    user.set_password("secret")
    user.save()
    script = page.read("import {").replace("https://example.com", live_server.url)
    assert script.count(live_server.url) == 1
    (page.folder / "worker.mjs").write_text(POST + script)

    with subprocess.Popen(["node", "worker.mjs"], env=os.environ | {"PASSWORD": "secret"}) as node:
        try:
            wait_until(lambda: status(instance) == "completed")
        finally:
            node.kill()
    assert fresh(instance).variables["letter"] == "Ann true"
    page.assert_every_block_ran()
