"""The calls of an instance's functions, as an operator sees them, with no secret."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from orchestra.core.kernel.vocabulary import CallKind, Role, Wait
from orchestra.core.values import codec, masking, storable_text
from orchestra.models import Incident, Instance, Token
from orchestra.models.version import nodes_of
from orchestra.store.database import alias
from orchestra.words import length_of

MAX_SHOWN = 300  # Characters of a result.


@dataclass(frozen=True)
class ShownCall:
    number: int
    function: str  # The id of the function's node.
    name: str
    line: str
    arguments: str
    state: str  # "open", "stopped", "done", "failed", "withdrawn" or "set_aside".
    state_in_words: str
    result: str
    attempts: int
    made_at: datetime
    ended_at: datetime | None
    function_id: UUID | None

    @property
    def length(self) -> str:
        return length_of((self.ended_at or timezone.now()) - self.made_at)


def rows_of(instance: Instance) -> QuerySet[Token]:
    """Return the tokens of an instance's calls, the newest first."""
    rows = instance.tokens.filter(role=Role.CALL, memo__call__has_key="number")
    return rows.defer("locals").order_by("-pk")


def describe(instance: Instance, rows: Iterable[Token]) -> list[ShownCall]:
    """Describe some calls, each function's in the order of their numbers."""
    rows = sorted(rows, key=lambda row: (row.parent_id, row._notes.call_number))
    functions = instance.tokens.filter(pk__in={row.parent_id for row in rows})
    nodes: dict[UUID | None, str] = dict(functions.values_list("pk", "node"))
    results = [_result_of(row) for row in rows]
    # One call's result may quote a secret that another has given.
    secrets = masking.Secrets(masking.secrets_in([instance.variables, *results]))
    return [
        _describe(row, nodes.get(row.parent_id, ""), _as_shown(row, result, secrets), secrets)
        for row, result in zip(rows, results, strict=True)
    ]


def waiting_lines(tokens: Sequence[Token]) -> list[tuple[str, str]]:
    """Return the node of each function among some live tokens, with the line at which it waits."""
    return [(token.node, line) for token in tokens if (line := token._notes.function_line)]


def function_stopped_by(incident: Incident) -> UUID | None:
    """Return the id of the token of the function at work that an incident holds up, or None."""
    token: Token | None = incident.token
    while token and token.parent_id and token.role in (Role.ITEM, Role.WATCHER):
        token = Token.objects.using(token._state.db).filter(pk=token.parent_id).first()
    if token and token.role == Role.CALL:
        return token.parent_id
    is_at_work = token and token._notes.epoch and token.waits_for not in (Wait.RESULT, Wait.ROUTE)
    return token.pk if token and is_at_work else None


def _result_of(row: Token) -> dict[str, Any]:
    """Return a call's result under its node's id, or under its `into` if that names a secret."""
    result = codec.from_text(row._notes.call_result)
    if row._notes.call_kind == CallKind.ASK and result:
        result = _answer_in_short(result["outcome"], result["result"])
    into = nodes_of(alias(), row._version_id).get(row.node, {}).get("into") or ""
    if row._notes.has_a_node and masking.is_secret(into):
        return {into: result}
    return {row._notes.call_message or row.node: result}


def _answer_in_short(outcome: str | None, own: Any) -> Any:
    """Return an outcome with a form's fields. The timeline says who answered, and when."""
    if isinstance(own, dict) and {"by", "at", "data"} <= own.keys():
        own = own["data"]
    if not outcome:
        return own
    return {"outcome": outcome, **(own if isinstance(own, dict) else {})}


def _arguments_of(row: Token) -> str:
    notes = row._notes
    if notes.wakes_at and notes.made_at and notes.preview.startswith("for="):
        return _("for %s") % length_of(notes.wakes_at - notes.made_at)
    return notes.preview


def _as_shown(row: Token, result: dict[str, Any], secrets: masking.Secrets) -> str:
    if error := row._notes.call_error:
        code = error["alias"] or error["code"]
        return ": ".join(filter(None, [code, masking.hide(error["shown"], secrets)]))
    if next(iter(result.values())) is None:
        return ""
    [value] = masking.masked(result).values()
    text = json.dumps(value, ensure_ascii=False, default=str)
    return storable_text(masking.hide(text, secrets), MAX_SHOWN)


def _describe(row: Token, function: str, result: str, secrets: masking.Secrets) -> ShownCall:
    notes = row._notes
    assert notes.made_at
    state = _state_of(row)
    states = {
        "open": _("Open"),
        "stopped": _("Stopped on an incident"),
        "done": _("Skipped") if notes.skipped else _("Done"),
        "failed": _("Failed"),
        "withdrawn": _("Withdrawn"),
        "set_aside": _("Set aside"),
    }
    return ShownCall(
        number=notes.call_number,
        function=function,
        function_id=row.parent_id,
        name=name_of(row),
        line=notes.call_line,
        arguments=masking.hide(_arguments_of(row), secrets),
        state=state,
        state_in_words=states[state],
        result=result,
        attempts=row.attempts,
        made_at=notes.made_at,
        ended_at=notes.ended_at,
    )


def name_of(call: Token) -> str:
    if call._notes.call_kind == CallKind.SLEEP:
        return _("sleep")
    if call._notes.call_kind == CallKind.RECEIVE:
        return _("receive “%s”") % call._notes.call_message
    return call.instance._node_name(call.node)


def _state_of(row: Token) -> str:
    if row._notes.is_set_aside:
        return "set_aside"
    if row.status == Token.Status.CONSUMED:
        return "failed" if row._notes.call_error else "done"
    if row.status == Token.Status.CANCELLED:
        return "withdrawn"
    return "stopped" if row.status == Token.Status.ERROR else "open"
