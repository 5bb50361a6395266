"""What a repair of one row will do to that very row, and where the row's instance stands after.

A `before_` function returns "" where the repair's general explanation says all that is known.
"""

from typing import Any

from django.http import HttpRequest
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from orchestra.admin.base import instance_of
from orchestra.core.kernel.vocabulary import Role, Wait
from orchestra.models import Incident, Instance, Resource, Token
from orchestra.reading.narration import places
from orchestra.reading.narration.summary import Summary
from orchestra.store.database import alias
from orchestra.words import listed, quoted

MAX_PLACES = 3


def before_skip(incident: Incident) -> str:
    token = incident.token
    if token.waits_for in (Wait.RESULT, Wait.ROUTE):
        text = _(
            "The work of “%s” is done, and stays done. Its flows are tested, and a new incident"
            " opens if they lead nowhere."
        )
    elif token._notes.compensates is not None:
        text = _("The undoing at “%s” is left out, so what was done stays done.")
    elif token._notes.difference == "arguments":
        text = _("“%s” goes on with the results on record, though it now gives other arguments.")
    elif token.role == Role.CALL:
        text = _("“%s” is left out, and its function goes on with what you give here.")
    elif token._notes.epoch:
        text = _(
            "All the rest of the function “%s” is left out, and it gives no result. The conditions"
            " on its flows must still lead somewhere."
        )
    elif token.waits_for == Wait.JOIN:
        text = _("“%s” goes on with the branches that have arrived.")
    else:
        text = _("“%s” is left out. The conditions on its flows must still lead somewhere.")
    return text % incident.instance._node_name(token.node)


def before_cancel_branch(incident: Incident) -> str:
    instance = incident.instance
    if instance.status == Instance.Status.CLOSING:
        return _("The instance is cleaning up. This part of that is dropped, and is never done.")
    if incident.token.role == Role.CALL:
        return _("The call's whole function is withdrawn, and may clean up. Its branch is dropped.")
    others = instance.tokens.live().exclude(role=Role.WATCHER).exclude(pk=incident.token_id)
    if incident.token.role != Role.BRANCH or others.exists():
        return ""
    return _(
        "This is the last branch, so the whole instance ends. It is cancelled, unless another"
        " branch has reached an end."
    )


def before_fail(incident: Incident) -> str:
    if incident.instance.status == Instance.Status.CLOSING:
        return _(
            "The instance is cleaning up. It ends now with a failed cleanup, and the compensations"
            " and cleanup that are left never run."
        )
    return _(
        "The whole instance fails. Its work is withdrawn, and its compensations and cleanup run."
    )


def before_fire(token: Token) -> str:
    if token.status != Token.Status.READY:
        return _("This timer fires now, as if its time had come.")
    return _(
        "This step runs now, or in the background as soon as a worker is free and its limit or a"
        " pause allows."
    )


def after(request: HttpRequest, row: Any) -> tuple[str, bool]:
    """Say where a repaired row's instance stands, and whether it needs an operator again.

    `row` was read after the repair.
    """
    if isinstance(row, Resource):
        parts = {"resource": capfirst(str(row)), "status": row.get_status_display()}
        return _("%(resource)s: %(status)s.") % parts, False
    if (instance := instance_of(row)) is None:
        return "", False
    text = _("%(instance)s now: %(standing)s")
    successor = instance.successor if instance.ended_at else None
    if successor:
        instance, text = successor, _("Its successor %(instance)s now: %(standing)s")
    is_stopped = Incident.objects.using(alias()).open().filter(instance=instance).exists()
    summary = Summary(instance)
    # The whole sentence names people and keys, which only the instance's page shows.
    if request.user.has_perm("orchestra.view_instance"):
        standing = summary.why
    else:
        standing = _in_brief(summary, is_stopped)
    parts = {"instance": capfirst(str(instance)), "standing": standing}
    return text % parts, is_stopped or (bool(successor) and instance.status == "failed")


def _in_brief(summary: Summary, is_stopped: bool) -> str:
    """Give an instance's status, and the first few nodes at which it stands."""
    instance = summary.instance
    text = _("%s, with an incident") % instance.verdict if is_stopped else instance.verdict
    position = places.positions(summary.tokens)[instance.pk]
    nodes = dict.fromkeys(place.token.node for place in position.places)
    names = [quoted(instance._node_name(node)) for node in nodes]
    if len(names) > MAX_PLACES:
        names[MAX_PLACES:] = [_("%d more") % (len(names) - MAX_PLACES)]
    if not names:
        return f"{text}."
    return _("%(status)s, at %(nodes)s.") % {"status": text, "nodes": listed(names, _("and"))}
