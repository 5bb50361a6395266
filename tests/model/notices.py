"""What notices promise: operators hear of every incident once, through every notifier."""

from collections import Counter
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.test import override_settings

from orchestra.models import Incident
from orchestra.models.notice import PendingNotice
from orchestra.workers.notices import couriers
from orchestra.workers.sweeps import SWEEPS, runner

_listeners = []


class Down(Exception):
    pass


def steady(notice):
    _listeners[-1].hear("steady", notice)


def fitful(notice):
    if _listeners[-1].is_down:
        raise Down
    _listeners[-1].hear("fitful", notice)


class Listener:
    def __init__(self):
        self.is_down = False
        self.has_purged = False
        self.heard = Counter()
        self.incidents = Counter()

    def hear(self, notifier, notice):
        self.heard[notifier, notice.id] += 1
        if notice.kind == "incident_opened":
            count = notice.title.split()[0]
            self.incidents[notifier] += int(count) if count.isdigit() else 1

    def check_at_the_end(self, clock):
        self.is_down = False
        clock.shift(timedelta(hours=2))
        runner.run(SWEEPS["notices"])
        assert not PendingNotice.objects.exists()
        assert set(self.heard.values()) <= {1}
        # An incident that a turn both opens and resolves is no news.
        lasting = [one for one in Incident.objects.all() if one.resolved_at != one.created_at]
        for notifier in ("steady", "fitful") if not self.has_purged else ():
            assert len(lasting) <= self.incidents[notifier] <= Incident.objects.count()


@contextmanager
def watching():
    operator, _ = User.objects.get_or_create(username="operator", is_superuser=True)
    operator.groups.add(Group.objects.get_or_create(name="operators")[0])
    paths = [f"{__name__}.steady", f"{__name__}.fitful"]
    options = settings.ORCHESTRA | {"NOTIFIERS": paths, "OPERATORS": "operators"}
    _listeners.append(Listener())
    with override_settings(ORCHESTRA=options), couriers.on_duty():
        yield _listeners[-1]
    _listeners.pop()
