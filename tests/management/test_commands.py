import json
import os
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command

from orchestra import engine
from orchestra.models import Sweep
from tests.helpers import noting, status

pytestmark = pytest.mark.django_db


def test_drain_runs_what_is_due_and_exits(flow, capsys):
    flow.begin.then(flow.timer("t", after="PT0S")).then(noting(flow, "a", background=True))
    instance = engine.start(flow)
    call_command("orchestra_worker", "--drain", "--json")
    assert json.loads(capsys.readouterr().out)["jobs"] == 1
    assert status(instance) == "completed"


def test_a_sweep_works_in_bounded_batches_and_records_its_run(flow):
    flow.begin.then(flow.timer("t", after="PT0S"))
    instances = [engine.start(flow) for _ in range(5)]
    call_command("orchestra_sweep", "timeouts", "--batch=2", "--max-batches=2")
    assert [status(instance) for instance in instances] == ["completed"] * 4 + ["running"]
    assert Sweep.objects.get(name="timeouts").changed == 4


@pytest.mark.parametrize(
    ("arguments", "words"), [(["timeout"], "Did you mean 'timeouts'"), (["--batch=0"], "above 0")]
)
def test_bad_input_gets_one_clear_line(arguments, words):
    with pytest.raises(CommandError, match=words):
        call_command("orchestra_sweep", *arguments)


@pytest.mark.django_db(transaction=True)
def test_a_sweep_that_cannot_look_for_work_stops_no_other_and_no_job(flow, settings):
    settings.ORCHESTRA = {"RETENTION": {"*": "soon"}}
    flow.begin.then(flow.timer("t", after="PT0S")).then(noting(flow, "s", background=True))
    instance = engine.start(flow)
    call_command("orchestra_worker", "--drain", verbosity=0)
    record = Sweep.objects.get(name="retention")
    assert status(instance) == "completed"
    assert record.failed == 1
    assert record.last_run_at is None
    assert "soon" in record.last_error


@pytest.mark.slow
@pytest.mark.parametrize("buffering", [[], ["-u"]])
def test_a_command_whose_reader_has_gone_ends_quietly(buffering):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = ["orchestra_bpmn", "export", "expense", "--json", "--settings=tests.settings"]
    command = [sys.executable, *buffering, "-m", "django", *arguments]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, "")
