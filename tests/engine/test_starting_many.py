import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from orchestra import Lane, Workflow, engine
from orchestra.core.values.masking import MASK
from orchestra.exceptions import AlreadyRunning, InvalidInput
from orchestra.models import Instance
from tests.helpers import notes, noting, writes_nothing
from tests.testapp.models import Note

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _defined(flow):
    flow.begin.then(noting(flow, "s"))


def test_each_is_stored_as_a_deferred_start_would_be(flow, workflows, user):
    def stored(instance):
        rows = [
            *Instance.objects.filter(pk=instance.pk).values(),
            *instance.tokens.values(),
            *instance.events.values("kind", "actor", "data", "sequence"),
        ]
        return repr([{**row, "id": None} for row in rows]).replace(str(instance.pk), "")

    start = {"variables": {"n": 1}, "tenant": "t", "priority": 3, "timeout": "P1D", "by": user}
    assert engine.start_many(flow, [start]) == 1
    assert stored(Instance.objects.get()) == stored(engine.start(flow, defer=True, **start))
    assert notes() == []
    workflows.drain()
    assert notes() == ["s", "s"]


def test_an_idempotency_key_starts_one_within_a_batch_and_across_them(flow):
    assert engine.start_many(flow, ({"idempotency_key": n // 2 % 300} for n in range(1_100))) == 300
    assert engine.start_many(flow, [{"idempotency_key": "0"}, {"idempotency_key": 300}]) == 1


@pytest.mark.parametrize(
    ("bad", "error", "cause"),
    [
        ({"varables": {}}, InvalidInput, "Did you mean 'variables'"),
        ({"priority": 500}, InvalidInput, "priority"),
        ("text", InvalidInput, "a dict"),
        ({"unique_key": "k"}, AlreadyRunning, "has the key 'k'"),
    ],
)
def test_a_bad_start_is_named_and_its_batch_is_not_written(flow, bad, error, cause):
    engine.start(flow, unique_key="k", defer=True)
    with writes_nothing(), pytest.raises(error, match=f"Start number 2: .*{cause}"):
        engine.start_many(flow, [{}, bad, {}])


def test_a_lane_admits_them_one_by_one_and_runs_no_step_in_the_caller(workflows):
    laned = Workflow("laned", lane=Lane(1))
    laned.begin.then(noting(laned, "s")).then(laned.wait("w"))
    engine.start_many(laned, [{}] * 3)
    workflows.drain()
    assert sorted(Instance.objects.values_list("status", flat=True)) == [
        "queued",
        "queued",
        "running",
    ]


def run_file(path, content, *options, workflow="w"):
    path.write_bytes(content.encode())
    call_command("orchestra_start", workflow, "--file", path, *options, stdout=(out := StringIO()))
    return out.getvalue()


def test_the_command_takes_a_file_as_people_save_it_and_can_be_repeated(tmp_path):
    about = Workflow("about", subject=Note)
    about.begin.then(about.wait("w"))
    lines = [
        json.dumps(
            {"idempotency_key": n, "subject": Note.objects.create().pk, "variables": {"é": n}}
        )
        for n in range(3)
    ]
    saved = "\ufeff" + "\r\n".join([*lines, " ", ""])
    path = tmp_path / "starts.jsonl"
    assert "Started: 3." in run_file(path, saved, "--priority=-5", workflow="about")
    assert "Started: 0. Started before: 3." in run_file(path, saved, workflow="about")
    assert {instance.subject for instance in Instance.objects.all()} == set(Note.objects.all())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{}", "needs an idempotency_key"),
        ("{", "not valid JSON"),
        (json.dumps({"idempotency_key": "m", "variables": {"password": MASK}}), "holds a mask"),
        ('{"idempotency_key": 1, "by": 1}', "user"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_started(tmp_path, line, cause):
    good = "".join(f'{{"idempotency_key": {n}}}\n' for n in range(600))
    with writes_nothing(), pytest.raises(CommandError, match=f"line 601: .*{cause}"):
        run_file(tmp_path / "starts.jsonl", good + line)


def test_a_key_that_is_twice_in_a_file_is_refused(tmp_path):
    with writes_nothing(), pytest.raises(CommandError, match="two lines have the idempotency_key"):
        run_file(tmp_path / "starts.jsonl", '{"idempotency_key": 1}\n{"idempotency_key": "1"}')
