import csv
import os
import re
import shlex
from datetime import datetime
from io import StringIO

import pytest
import time_machine
from django.core.management import call_command
from django.utils import timezone

from orchestra import Workflow, engine
from tests.sealing import KEY, seal

pytestmark = pytest.mark.django_db


def without_figures(text):
    return re.sub(r"[0-9a-f]{40}|\d[\d,]*", "N", text)


def test_a_quarter_is_exported_and_the_history_verifies(page, settings, monkeypatch):
    flow = Workflow("expense")
    flow.begin.then(flow.end("paid"))
    instances = []
    for moment in ("2025-12-31 23:59", "2026-03-31 23:59", "2026-04-01 00:00"):
        with time_machine.travel(timezone.make_aware(datetime.fromisoformat(moment)), tick=False):
            instances.append(engine.start(flow))
    page.shell("--since")
    with (page.folder / "q1.csv").open(encoding="utf-8", newline="") as file:
        lines = list(csv.DictReader(file))
    assert {line["instance"] for line in lines} == {str(instances[1].pk)}
    columns = re.search(r"(?s)The columns are(.*?)which", page.path.read_text())[1]
    assert list(lines[0]) == re.findall(r"`(\w+)`", columns)

    monkeypatch.setenv("AUDIT_KEY", KEY)
    settings.ORCHESTRA = page.run("AUDIT_KEYS", os=os).ORCHESTRA
    seal()
    command, _, sample = page.read("--verify").partition("\n")
    out = StringIO()
    call_command(*shlex.split(command.removeprefix("$ python manage.py")), stdout=out)
    assert without_figures(out.getvalue()) == without_figures(sample)
    page.assert_every_block_ran()
