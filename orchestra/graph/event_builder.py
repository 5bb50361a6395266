"""The methods that add nodes which raise events, or wait for a condition."""

from collections.abc import Mapping
from typing import Any, Generic

from orchestra.graph.context import Expression, Subject
from orchestra.graph.document import begin_of
from orchestra.graph.draft import Draft
from orchestra.graph.lowering import lower
from orchestra.graph.wiring import Label, Node, Watchable


class EventBuilder(Generic[Subject]):
    def __init__(self, draft: Draft, scope: str | None) -> None:
        self._draft = draft
        self._scope = scope
        self.begin = self._add("begin", begin_of(scope))
        # Its timeouts and catchers cover this whole scope, and their branches run inside it.
        self.during: Watchable[Subject] = Watchable(draft, self.begin.id)

    def assign(
        self,
        id: str,
        values: Mapping[str, Expression[Subject]],
        *,
        local: bool = False,
        label: Label = None,
    ) -> Node[Subject]:
        """Set variables, or with `local` branch variables, from expressions."""
        return self._add("assign", id, label=label, values=values, local=local)

    def send(
        self,
        id: str,
        message: str,
        *,
        key: Expression[Subject] | None = None,
        variables: Mapping[str, Expression[Subject]] | None = None,
        broadcast: bool = False,
        label: Label = None,
    ) -> Node[Subject]:
        """Send a message, or broadcast it, in the same commit as the transition."""
        what = {"message": message, "key": key, "values": variables, "broadcast": broadcast}
        return self._add("send", id, label=label, **what)

    def escalate(self, id: str, code: str, *, label: Label = None) -> Node[Subject]:
        """Tell the nearest `on_escalation`, in this instance or a parent, and go on."""
        return self._add("escalate", id, label=label, code=code)

    def condition(
        self, id: str, expression: Expression[Subject], *, label: Label = None
    ) -> Node[Subject]:
        """Wait until an expression holds. It is read again whenever a variable is set."""
        return self._add("condition", id, label=label, holds=expression)

    def compensate(
        self,
        id: str,
        *,
        of: Node[Any] | None = None,
        terminate: bool = False,
        label: Label = None,
    ) -> Node[Subject]:
        """Undo what has finished in this scope, or at one node, newest first, and go on."""
        return self._add(
            "compensate", id, label=label, of=getattr(of, "id", of), terminate=terminate
        )

    def _add(self, kind: str, id: str, /, **options: Any) -> Node[Subject]:
        self._draft.add_node(kind, id, scope=self._scope, **lower(self._draft, id, options))
        return Node(self._draft, id)
