import json

import pytest
from django.core.exceptions import ValidationError

from orchestra import Workflow, engine
from tests.formats.bpmn.test_running import file
from tests.helpers import complete, fresh

pytestmark = pytest.mark.django_db

ELEMENTS = """
    <startEvent id="asked"/>
    <userTask id="check" c:formKey="camunda-forms:deployment:leave.form"/>
"""


def test_only_a_long_leave_needs_and_stores_a_reason(page):
    (page.folder / "leave.bpmn").write_bytes(file(ELEMENTS, "asked check"))
    (page.folder / "forms").mkdir()
    form = {"id": "leave", "type": "default", "components": json.loads(page.read("["))}
    (page.folder / "forms/leave.form").write_text(json.dumps(form))
    flow = page.run("from_bpmn", Workflow=Workflow, HERE=page.folder).flow

    instance = engine.start(flow, variables={"leave": {"days": 1, "kind": "unpaid"}})
    with pytest.raises(ValidationError, match="reason"):
        complete(instance, "check", leave={"days": 12})
    complete(instance, "check", leave={"days": 3}, reason="Unasked")
    assert fresh(instance).variables == {"leave": {"days": 3, "kind": "unpaid"}}
    page.assert_every_block_ran()
