import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from orchestra import Workflow, engine
from orchestra.models import Instance
from tests.helpers import fresh, status, token_at, writes_nothing

pytestmark = pytest.mark.django_db


def run(command, *arguments):
    call_command(f"orchestra_{command}", *map(str, arguments), stdout=(out := StringIO()))
    return json.loads(out.getvalue()) if "--json" in arguments else out.getvalue()


@pytest.fixture(autouse=True)
def _defined(flow):
    flow.begin.then(flow.wait("w")).when("ready").then(flow.end("done"))


def test_an_instance_is_started_answered_and_repaired_from_a_shell(user):
    given = '{"token": "s3cret", "note": "\\u001b[2J"}'
    id = run("start", "w", "--variables", given, "--by", user, "--json")["id"]
    run("signal", run("show", id, "--json")["tokens"][0]["id"], "--reason", "\x1b[2J")
    shown = run("show", id)
    assert "Stopped on an incident" in shown
    assert "s3cret" not in shown
    assert "\x1b" not in shown
    [found] = run("incidents", "--json")
    retry = ("retry", "--cause", found["cause"], "--variables", '{"ready": true}', "--json")
    with writes_nothing():
        assert run("incidents", *retry, "--dry-run")["done"] == 1
    run("incidents", *retry)
    assert Instance.objects.values_list("status", "started_by").get() == ("completed", user.pk)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_saved_on_windows_read_as_clean_ones(tmp_path, encoding):
    (path := tmp_path / "f.json").write_bytes('{\r\n "w": "wäre"\r\n}\r\n'.encode(encoding))
    run("start", "w", "--variables", path)
    new = Workflow("w", replace=True)
    new.begin.then(new.wait("wäre"))
    run("migrate", "w", "--mapping", path)
    instance = Instance.objects.get()
    assert instance.variables == {"w": "wäre"}
    assert token_at(instance, "wäre")


def test_many_are_cancelled_and_purged_after_a_dry_run():
    instances = [engine.start("w") for _ in range(3)]
    with writes_nothing():
        assert run("cancel", "--all", "w", "--dry-run", "--json")["done"] == 3
    with pytest.raises(CommandError, match="which --terminate skips"):
        run("cancel", instances[0].pk, "--terminate", "--within", "PT1M")
    run("cancel", instances[0].pk, "--terminate")
    assert run("cancel", "--all", "w", "--json")["done"] == 2
    assert [status(i) for i in instances] == ["terminated", "cancelled", "cancelled"]
    purge = ("purge", "--older-than", "PT0S", "--status", "cancelled", "--json")
    with writes_nothing():
        assert run(*purge, "--dry-run")["purged"] == 2
    assert run(*purge) == {"purged": 2, "messages": 0, "files": 0, "dry_run": False}
    assert list(Instance.objects.all()) == [fresh(instances[0])]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("start ww", "Did you mean 'w'"),
        ("start w --variables {oops", "line 1, column 2"),
        ("start w --variables missing.json", "No such file"),
        ('start w --variables {"a":1,"due":{"$date":"x"}}', "'due' is no valid .date"),
        ("start w --by nobody", "no user"),
        ("show 12", "ids are UUIDs"),
        ("cancel", "either ids or --all"),
        ("cancel --all w --dry-run --within soon", "not a duration"),
        ("incidents retry", "Give ids"),
        ("migrate w --to 9", "no version 9"),
        ("purge", "--older-than"),
        ("purge --older-than P1D --status running", "no final status"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(line, cause):
    with writes_nothing(), pytest.raises(CommandError, match=cause) as raised:
        run(*line.split())
    assert "\n" not in str(raised.value)
