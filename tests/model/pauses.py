"""What the pauses promise, judged with no help from the engine's own idea of a held job."""

from typing import NamedTuple

from orchestra.core.kernel import partitions
from orchestra.models import Event, Instance, Token


class Promise(NamedTuple):
    starts: bool
    leases: set  # Those that were taken before the pause.
    roots: set


def _roots(workflow):
    roots = Instance.objects.filter(workflow=workflow, parent=None).exclude(memo__has_key="first")
    return set(roots.values_list("pk", flat=True))


def _was_moved_in_a_cleanup(token):
    """An operator can move a cleanup's token to any step, which is then a part of the cleanup."""
    events = Event.objects.filter(instance=token.instance.id)
    began = events.filter(kind="cleanup_started").first()
    return bool(began) and events.filter(kind="token_moved", sequence__gt=began.sequence).exists()


def _is_cleaning_up(token):
    """Say whether a token is under a function that has been stopped, in any of its callers too."""
    if _was_moved_in_a_cleanup(token):
        return True
    parent_id = token.parent_id or token.instance.memo.get("caller")
    parent = Token.objects.filter(pk=parent_id).first()
    return parent is not None and (parent._notes.stop_entry > 0 or _is_cleaning_up(parent))


class Pauses:
    def __init__(self):
        self.promises = {}  # By kind and name, such as ("queue", "default").
        self.broken = []
        self._held = {}

    def begin(self, kind, name, starts):
        leases = set(Token.objects.values_list("pk", "fence"))
        earlier = self.promises.get((kind, name))
        self.promises[kind, name] = Promise(
            starts, earlier.leases if earlier else leases, _roots(name)
        )

    def end(self, kind, name):
        """Say whether there was such a pause, and check that only held jobs are left aside."""
        was_paused = self.promises.pop((kind, name), None) is not None
        for job in Token.objects.filter(status="ready", line__gt=partitions.ASIDE):
            assert self._over(job), f"{job} was left aside."
        return was_paused

    def refuses(self, workflow):
        promise = self.promises.get(("workflow", workflow))
        return bool(promise and promise.starts)

    def note_run(self, token):
        """Called by every step that undoes nothing. A function's cleaning up is not held."""
        for promise in self._over(token):
            is_new = token.waits_for == "worker" and (token.id, token.fence) not in promise.leases
            if is_new and not _is_cleaning_up(token):
                self.broken.append(f"{token.node} was leased in a pause.")

    def check(self):
        """Check the starts, and that the jobs which are still held have not been touched."""
        assert self.broken == []
        for (_, name), promise in self.promises.items():
            assert not promise.starts or _roots(name) <= promise.roots, f"{name} was started."
        jobs = Token.objects.filter(waits_for="worker", node__regex=r"^n\d+$")
        held = {}
        for job in jobs.select_related("instance") if self.promises else ():
            if self._over(job) and not (job._notes.compensates or _is_cleaning_up(job)):
                visit, counts = (job.pk, job.visits), (job.fence, job.attempts)
                assert self._held.get(visit, counts) == counts, f"{job} used an attempt in a pause."
                if job.status == "ready":
                    held[visit] = counts
        self._held = held

    def _over(self, token):
        names = [("queue", token.queue), ("workflow", token.instance.workflow)]
        return [self.promises[name] for name in names if name in self.promises]
