from datetime import date
from decimal import Decimal
from uuid import uuid4

import pytest
from django.core import serializers
from django.core.management import CommandError, call_command
from django.db.models import CharField, TextField
from django.forms import model_to_dict

from orchestra import engine
from tests.factories import people
from tests.helpers import DAY, failing, fresh, incident, tasks_of
from tests.sealing import seal, verify, with_keys

pytestmark = pytest.mark.django_db(transaction=True)
VALUES = {"sum": Decimal("1.50"), "on": date(2030, 1, 2), "deep": [{"id": uuid4(), "for": DAY}]}
KEY = "\x1b[31mred\r\n"


@pytest.fixture
def task(flow):
    global asker, clerk
    asker, clerk = people("asker clerk")
    flow.begin.then(flow.task("t", users=[asker, clerk], exclude=[asker]))
    return engine.start(flow, variables=VALUES, by=asker, unique_key=KEY).tasks.get()


@pytest.mark.parametrize("format", ["json", "jsonl", "xml"])
def test_a_dump_comes_back_whole(task, tmp_path, format):
    dump = tmp_path / f"dump.{format}"
    labels = ["auth.user", "orchestra"]
    call_command("dumpdata", *labels, format=format, natural_foreign=True, output=dump, verbosity=0)
    call_command("flush", interactive=False, verbosity=0)
    call_command("loaddata", dump, verbosity=0)
    assert fresh(task.instance).variables == VALUES
    assert fresh(task.instance).unique_key == KEY
    assert (tasks_of(asker), tasks_of(clerk)) == ([], [task])
    engine.complete(task, by=clerk)
    assert fresh(task.instance).status == "completed"


def test_any_text_comes_back_from_xml_exactly(flow):
    flow.begin.then(failing(flow, "f"))
    rows = [instance := engine.start(flow), incident(instance), instance.events.first()]
    texts = ["\x1b[31mred", "a\x08\x0c", "a\r\nb", " a\n", "a\uffff", 'orchestra-json:"a"', "é<&"]
    for text in texts:
        for row in rows:
            for field in row._meta.fields:
                if isinstance(field, CharField | TextField):
                    setattr(row, field.name, text)
        loaded = serializers.deserialize("xml", serializers.serialize("xml", rows))
        assert [model_to_dict(each.object) for each in loaded] == list(map(model_to_dict, rows))


def test_a_dump_that_would_renumber_users_is_refused(task, capsys):
    with pytest.raises(CommandError, match=r"auth\.User would get new keys"):
        call_command("dumpdata", natural_primary=True)
    call_command("dumpdata", natural_primary=True, exclude=["orchestra"])
    assert '"clerk"' in capsys.readouterr().out


@pytest.mark.parametrize("format", ["json", "xml"])
def test_sealed_history_still_verifies_after_a_dump(task, tmp_path, format):
    dump = tmp_path / f"dump.{format}"
    with with_keys():
        engine.complete(task, data=VALUES, by=clerk)
        seal()
        engine.forget(asker)
        head = verify()["head"]
        call_command("dumpdata", "auth.user", "orchestra", format=format, output=dump, verbosity=0)
        call_command("flush", interactive=False, verbosity=0)
        call_command("loaddata", dump, verbosity=0)
        engine.start("w")
        assert seal() == 1
        assert verify("--head", head)["problems"] == []
