"""People who leave, come back, stand in and take over, and what must hold meanwhile."""

from datetime import timedelta
from itertools import pairwise

from django.utils import timezone

from orchestra import engine
from orchestra.models import Incident, Task
from orchestra.models.delegation import Delegation
from tests.factories import User


class People:
    """The regular is always there. The temp comes and goes, and some tasks are for them alone."""

    def __init__(self, regular):
        self.regular = regular
        self.temp, _ = User.objects.update_or_create(username="temp", defaults={"is_active": True})

    def options_for(self, node):
        return {"assignee": "'temp'"} if node.endswith(tuple("13579")) else {}

    def come_or_go(self):
        self.temp.is_active = not self.temp.is_active
        self.temp.save()

    def hand_over(self):
        """Each of the temp's tasks is handed over or reported, and no other changes hands."""
        holders = dict(Task.objects.open().values_list("pk", "assignee"))
        report = engine.hand_over(self.temp, self.regular, by=engine.SYSTEM)
        handed = {task.pk: self.regular.pk for task in report.handed}
        assert dict(Task.objects.open().values_list("pk", "assignee")) == holders | handed
        assert set(Task.objects.open().filter(assignee=self.temp)) <= set(report.refused)
        tokens = [task.token_id for task in report.handed]
        alerts = Incident.objects.open().filter(kind="no_candidates")
        assert not alerts.filter(token__parent_id__in=tokens).exists()

    def delegate(self, pick):
        """The new arrangement is there whole, and none overlaps another."""
        start = timezone.now() + timedelta(hours=pick % 4)
        end = start + timedelta(hours=1 + pick // 4)
        engine.delegate(self.temp, self.regular, start, end, by=engine.SYSTEM)
        times = list(Delegation.objects.not_over().order_by("start").values_list("start", "end"))
        assert end in [until for since, until in times if since <= start]
        assert all(earlier[1] <= later[0] for earlier, later in pairwise(times))
