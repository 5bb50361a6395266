"""What a trial waits for, and where it stands."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from orchestra.core.kernel.vocabulary import TokenStatus, Wait
from orchestra.designs import people
from orchestra.designs.assembly import origin_of
from orchestra.designs.setting import Setting
from orchestra.designs.wording import name_of_node
from orchestra.engine.trials.host import NEVER
from orchestra.engine.trials.script import Kind
from orchestra.models import Task, Token, eligibility
from orchestra.words import listed, quoted

MAX_PEOPLE = 50  # Of a task's people, as many are offered.


@dataclass(frozen=True)
class Prompt:
    """One thing that the author can answer."""

    kind: Kind
    node: str  # In the graph that runs.
    position: int  # Among the prompts of this kind at that node.
    token: Token  # For a call, the token of its stand-in.

    @property
    def key(self) -> str:
        return f"{self.kind} {self.position} {self.node}"

    @property
    def origin(self) -> str:
        """The id of the node that the author sees."""
        return origin_of(self.node)

    @property
    def task(self) -> Task:
        tasks = Task.objects.using(self.token._state.db).select_related("instance", "token")
        return tasks.open().get(token=self.token)


def prompts_of(tokens: list[Token]) -> list[Prompt]:
    """List what a trial's live tokens wait for, in the order of those tokens."""
    counts: Counter[tuple[str, str]] = Counter()
    prompts = []
    for kind, node, token in _waits(tokens):
        prompts.append(Prompt(kind, node, counts[kind, node], token))
        counts[kind, node] += 1
    return prompts


def _waits(tokens: list[Token]) -> Iterator[tuple[Kind, str, Token]]:
    calls = {t._notes.child_id: t for t in tokens if t.waits_for == Wait.CHILD}
    for token in tokens:
        is_parked = token.status == TokenStatus.PARKED
        if token.instance_id in calls:
            yield "call", calls[token.instance_id].node, token
        elif token.status == TokenStatus.READY:
            if token.waits_for == Wait.WORKER or token.due_at == NEVER:
                yield "step", token.node, token
        elif is_parked and token.waits_for == Wait.TASK:
            yield "task", token.node, token
        elif is_parked and token.waits_for == Wait.MESSAGE:
            yield "message", token.node, token
        # The other duties only look for a task's people again.
        elif is_a_timer(token) and token._notes.duty in (None, "remind", "escalate"):
            yield "timer", token.node, token


def is_a_timer(token: Token) -> bool:
    is_parked = token.status == TokenStatus.PARKED
    return is_parked and token.waits_for == Wait.TIMER and token.due_at is not None


def people_of(task: Task, preferred: str = "") -> list[Any]:
    """List some of those who could answer a task, with the user whose key is `preferred` first.

    If it is not known who is in the tenant, the members of a group are left out.
    """
    if task.assignee_id is not None:
        return [task.assignee]
    users = task.candidates().order_by("pk")
    if not people.can_list_members():
        users = users.filter(pk__in=eligibility.keys_from(task._offer().users))
    first = list(users.filter(pk__in=eligibility.keys_from([preferred])))
    return first + [user for user in users[:MAX_PEOPLE] if user not in first]


def quoted_name(setting: Setting, id: str) -> str:
    node = setting.shape.nodes.get(id)
    return quoted(name_of_node(node)) if node else _("a step that has been removed")


class Ending(NamedTuple):
    """Where a trial stands once all its answers have been given."""

    kind: str  # "end", "waiting", "stopped" for an incident, or "failed".
    nodes: tuple[str, ...] = ()

    @classmethod
    def at(cls, kind: str, nodes: Iterable[str]) -> Self:
        return cls(kind, tuple(sorted({origin_of(node) for node in nodes if node})))

    @classmethod
    def read(cls, text: str) -> Self:
        kind, *nodes = text.split() or [""]
        return cls(kind, tuple(nodes))

    def as_text(self) -> str:
        return " ".join([self.kind, *self.nodes])

    def in_words(self, setting: Setting) -> str:
        names = [quoted_name(setting, id) for id in self.nodes]
        phrases = {
            "end": pgettext("the request is", "finished at %s"),
            "waiting": pgettext("the request is", "waiting at %s"),
            "stopped": pgettext("the request is", "stuck at %s"),
        }
        if names and self.kind in phrases:
            return phrases[self.kind] % listed(names, _("and"))
        return (
            pgettext("the request is", "finished")
            if self.kind == "end"
            else pgettext("the request is", "failed")
        )
