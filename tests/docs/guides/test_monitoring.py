import re

import pytest
from django.core.management import CommandError

from orchestra import Workflow, engine

pytestmark = pytest.mark.django_db


def test_the_doctor_and_the_gauges_report_a_site_with_no_worker(page, workflows, rf):
    flow = Workflow("job")
    flow.begin.then(flow.step(lambda ctx: None, id="work", background=True))
    engine.start(flow)
    with pytest.raises(CommandError, match="never run"):
        page.shell("orchestra_doctor")
    gauges = page.run("import HttpResponse").workflow_metrics(rf.get("/")).text
    assert 'orchestra_backlog_jobs{queue="default"} 1.0' in gauges
    tables = "".join(re.findall(r"(?m)^\|.*", page.path.read_text(encoding="utf-8")))
    listed = re.findall(r"`(orchestra_\w+)`", tables)
    assert set(listed) == set(re.findall(r"# TYPE (\w+)", gauges))

    workflows.drain()
    assert "Healthy." in page.shell("orchestra_doctor")
    page.assert_every_block_ran()
