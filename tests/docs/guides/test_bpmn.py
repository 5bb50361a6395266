import json

import pytest

from orchestra import engine
from tests.formats.bpmn.test_running import file
from tests.formats.dmn import files as dmn
from tests.helpers import complete, fresh, status, waiting

pytestmark = pytest.mark.django_db

ELEMENTS = """
    <startEvent id="hired"/>
    <userTask id="plan" c:formRef="plan"/>
    <businessRuleTask id="choose" c:decisionRef="laptop" c:resultVariable="model"
        c:mapDecisionResult="singleEntry"/>
    <serviceTask id="order_laptop" c:class="com.example.OrderLaptop"/>
"""
FORM = {"id": "plan", "type": "default", "components": [{"type": "textfield", "key": "team"}]}
TABLE = dmn.table("team:string", "model:string", '"sales" | "light"', '"design" | "large"')


def test_the_analysts_files_run_with_the_one_handler_that_they_need(page, workflows):
    (page.folder / "onboarding.bpmn").write_bytes(file(ELEMENTS, "hired plan choose order_laptop"))
    for folder in ("tables", "forms"):
        (page.folder / folder).mkdir()
    (page.folder / "tables/laptop.dmn").write_bytes(dmn.file(dmn.decision("laptop", TABLE)))
    (page.folder / "forms/plan.form").write_text(json.dumps(FORM))

    report = page.shell("orchestra_bpmn check")
    assert report.count("@flow.handler(") == report.count("@flow.handler('order_laptop')") == 1

    instance = engine.start(page.run("import Path").flow)
    complete(instance, "plan", team="design")
    assert (fresh(instance).variables["model"], waiting(instance)) == ("large", ["order_laptop"])
    workflows.drain()
    assert status(instance) == "completed"
    page.assert_every_block_ran()
