import json

import pytest
import time_machine
from django.contrib.contenttypes.models import ContentType

from orchestra.models import Instance
from orchestra.testing import Driver
from tests.compatibility import release_1_2
from tests.compatibility.test_additions import NOTES, dumped_keys
from tests.compatibility.test_everything import KINDS_NEW_IN_1_2, read
from tests.compatibility.test_stored import load
from tests.helpers import only_on
from tests.sealing import seal, verify, with_keys

pytestmark = pytest.mark.django_db(transaction=True)

DUMP = "release_1_2.json"


@pytest.mark.slow
@only_on("sqlite")
def test_the_same_story_still_stores_every_key():
    with time_machine.travel(release_1_2.BEGINNING, tick=False), Driver() as workflows:
        release_1_2.play(workflows)
    for model in NOTES:
        memos = json.dumps([row.memo for row in model.objects.all()], default=str)
        keys = {key.rpartition(".")[2] for key in dumped_keys(model, DUMP)}
        assert {key for key in keys if f'"{key}": ' not in memos} == set()


def test_the_dump_holds_each_new_kind_of_node():
    documents = [row["fields"].get("document") for row in read(DUMP)]
    kinds = {node["kind"] for one in filter(None, documents) for node in one["nodes"]}
    assert kinds >= KINDS_NEW_IN_1_2


def test_every_row_does_its_job_and_every_instance_ends():
    _, subject = release_1_2.add_the_sites_own_rows()
    rows = read(DUMP)
    for fields in (row["fields"] for row in rows if row["fields"].get("subject_type")):
        fields["subject_type"] = ContentType.objects.get_for_model(subject).pk
    load(rows, "0014_functions")
    with time_machine.travel(release_1_2.SOON_AFTER, tick=False), Driver() as workflows:
        log = release_1_2.finish(workflows)
    assert log == [
        "apology read Ann",
        "approving paid 6",
        "billing read 5",
        "billing read pro",
        "billing read team",
        "booking undid B-1",
        "booking undid None",
        "claim filed 1 in claims",
        "errand buggy: 1.0",
        "errand busy: (Receipt(number=4), {'sesame'}, True)",
        "errand counted 3",
        "errand edited: Receipt(number=6)",
        "errand listed: [1, 2, 3]",
        "errand mended: [0.5, 0.5, 0.5, 0.5, 1.0, 0.5, 0.5]",
        "errand refused: declined",
        "errand refused: declined",
        "errand reopened: declined",
        "errand tidied up",
        "leave filed 2 in old",
        "leave filed 3 in new",
        "leave filed 4 in old",
        "leave tried Two days: as saved",
        "mailing read Bob",
        "polling undid None",
        "posted on mail",
        "printed with all pages: True",
        "printed with all pages: True",
        "released vault:open sesame",
        "remarking read Thanks.",
        "seating read 0",
        "seating read 1",
        "waiting read 2030-01-01 00:00:00-05:00",
        "watching saw Renamed",
    ]
    assert not Instance.objects.live().exists()
    with with_keys():
        seal()
        assert verify()["problems"] == []
    assert Instance.objects.get(workflow="counting").end_node == "failed"
    assert (
        Instance.objects.get(workflow="waiting").variables["day"].tzinfo.key == "America/New_York"
    )
