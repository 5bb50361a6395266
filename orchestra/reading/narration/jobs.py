"""What a job waits for, and how far a running one has come."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone
from django.utils.formats import number_format
from django.utils.timesince import timesince
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from orchestra.core.kernel import lines
from orchestra.core.kernel.notes import JobLimit
from orchestra.models import Token
from orchestra.store import leases, limits
from orchestra.store.database import alias

MOST_COUNTED = 10_000


def progress(token: Token) -> str:
    """Give, say, "40 of 200: sending", or nothing."""
    if (said := token._progress) is None:
        return ""
    text = _number(said["done"])
    if said["total"] is not None:
        text = _("%(done)s of %(total)s") % {"done": text, "total": _number(said["total"])}
    return f"{text}: {said['message']}" if said["message"] else text


def rules(token: Token) -> list[str]:
    """Name a job's queue or topic, and its limit. It takes no query, so a list can show it."""
    if token.status not in ("ready", "running"):
        return []
    notes = token._notes
    is_step = token.waits_for == "worker"
    found = []
    if is_step and notes.topic:
        found.append(_("on the topic “%s”") % notes.topic)
    elif token.line != lines.HANDED_OVER and (token.queue != "default" or not is_step):
        found.append(_("on the queue “%s”") % token.queue)
    if token.status == "running" and (worker := token._lease_notes.get("worker")):
        found.append(_("locked by “%s”") % worker)
    if priority := lines.priority_of(token.line):
        found.append(_("at priority %d") % priority)
    if is_step and (limit := notes.limit):
        found.append(_("under the limit %s") % _describe(limit))
    return found


def hindrances(token: Token) -> list[str]:
    """Say why a job that is due has not been claimed."""
    if token.status != Token.Status.READY or token.due_at is None:
        return []
    found = rules(token)
    if (limit := token._notes.limit) and token.waits_for == "worker":
        use = limits.read(alias(), limit)
        if not use.has_a_place(limit):
            found.append(_("whose places are all taken"))
        elif use.rate_allows_at(limit) > timezone.now():
            found.append(_("whose rate is used up for now"))
    if count := _count_ahead(token):
        shown = f"{MOST_COUNTED}+" if count > MOST_COUNTED else count
        found.append(ngettext("with %s job ahead of it", "with %s jobs ahead of it", count) % shown)
    return found


def _count_ahead(token: Token) -> int:
    """Count those of a higher priority, and those before it in its line. Other lines take turns."""
    line = token.line or lines.PLAIN
    ahead = Q(line=token.line, due_at__lt=token.due_at)
    ahead |= Q(line__gt=line[: lines.TOPIC], line__lt=line[: lines.PRIORITY])
    if line[: lines.PRIORITY] > lines.PLAIN[: lines.PRIORITY] and not lines.is_external(line):
        ahead |= Q(line=None)
    return leases.due(alias()).filter(ahead, queue=token.queue)[: MOST_COUNTED + 1].count()


def _describe(limit: JobLimit) -> str:
    numbers = []
    if limit["concurrency"]:
        numbers.append(_("%d at once") % limit["concurrency"])
    if limit["rate"]:
        numbers.append(
            _("%(rate)d in %(span)s") % {"rate": limit["rate"], "span": _span(limit["per"])}
        )
    name = f"{limit['name']}: {limit['key']}" if limit["key"] else limit["name"]
    return f"“{name}” ({', '.join(numbers)})"


def _span(span: timedelta) -> str:
    if span % timedelta(minutes=1):
        return _("%s s") % _number(span.total_seconds())
    now = timezone.now()
    return timesince(now - span, now)


def _number(number: float) -> str:
    return number_format(int(number) if number == int(number) else round(number, 2))
