"""No honest order of turns, sweeps, purges and erasures makes history look tampered with."""

from orchestra.models import Event
from orchestra.models.seal import Seal
from tests.sealing import seal, verify, with_keys

__all__ = ["with_keys"]


def the_history_verifies():
    assert verify()["problems"] == []


def one_sweep_seals_the_rest():
    seal()
    report = verify()
    assert report["problems"] == []
    assert report["unsealed"] == 0
    sealed = list(Seal.objects.filter(kind="event").values_list("instance_id", "sequence"))
    assert len(sealed) == len(set(sealed))
    told = Event.objects.filter(kind__in=["started", "finished", "task_completed", "signalled"])
    assert set(told.values_list("instance", "sequence")) <= set(sealed)
