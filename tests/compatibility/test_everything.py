"""A memo's keys are stored words: one that is renamed strands the rows that hold the old one."""

import json
from datetime import datetime
from pathlib import Path

import pytest
import time_machine
from django.contrib.auth import get_user_model
from django.db import connection

from orchestra.core.kernel.nodes import START
from orchestra.core.kernel.vocabulary import Role
from orchestra.models import Instance, Token, WorkflowVersion
from orchestra.testing import Driver
from tests.compatibility import everything
from tests.compatibility.test_stored import load

pytestmark = pytest.mark.django_db(transaction=True)

INSTANCE_KEYS = """
    abandoned anchors caller children clocks clocks.allowance clocks.overall clocks.run closing
    closing.branch_begun closing.cause closing.due closing.ending closing.spoilt closing.why
    conditions covered debts defer depth disowned ended entry error guest interrupted lane lane.key
    lane.limit lane.name paid redrivable resources spent touched
"""
TOKEN_KEYS = """
    abandon anchor anchors child claim_timeout compensable compensates count covered debts doubted
    doubted_at ended every exit held hit hits idempotency_key incident inside interrupt interrupted
    key lapses message outcomes over owed own result skipped spent started stood stood.due_at
    stood.status streak task timeout times total trail trail.error trail.late trail.task
    trail.undoing undoer unfinished within written
"""


def read(name):
    return json.loads(Path(__file__).with_name(name).read_text())


def stored_keys(model):
    keys = set()
    for memo in model.objects.values_list("memo", flat=True):
        keys.update(memo)
        for name in ("clocks", "closing", "lane", "stood", "trail"):
            keys.update(f"{name}.{key}" for key in memo.get(name, {}))
    return keys


@pytest.fixture
def reviewer():
    return get_user_model().objects.create(pk=1, username="reviewer")


KINDS_NEW_IN_1_2 = {"change", "function", "notify"}


@pytest.fixture
def dump(reviewer):
    load(read("release_1_everything.json"), "0001_initial")


@pytest.mark.slow
def test_the_dump_holds_every_key_kind_and_role(dump):
    documents = WorkflowVersion.objects.values_list("document", flat=True)
    assert stored_keys(Instance) == set(INSTANCE_KEYS.split())
    assert stored_keys(Token) == set(TOKEN_KEYS.split())
    kinds = {node["kind"] for document in documents for node in document["nodes"]}
    assert kinds == set(START) - KINDS_NEW_IN_1_2
    assert set(Token.objects.live().values_list("role", flat=True)) == set(Role) - {Role.CALL}


@pytest.mark.slow
def test_every_instance_ends_as_the_release_ended_it(dump):
    expected = read("release_1_endings.json")
    soon_after = datetime.fromisoformat("2030-01-02T02:00Z")
    with time_machine.travel(soon_after, tick=False), Driver() as workflows:
        endings = everything.finish(workflows)
    assert endings["instances"] == expected["instances"]
    assert endings["log"] == expected["log"]
    assert not Instance.objects.live().exists()


def test_the_same_story_still_stores_every_key(reviewer):
    with Driver() as workflows:
        everything.play(workflows, reviewer)
    only_on_sqlite = set() if connection.vendor == "sqlite" else {"doubted", "doubted_at"}
    assert stored_keys(Instance) >= set(INSTANCE_KEYS.split())
    assert stored_keys(Token) >= set(TOKEN_KEYS.split()) - only_on_sqlite
