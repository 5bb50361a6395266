"""What a job waits for, and how far a running one has come."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone
from django.utils.formats import number_format
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from orchestra.core.kernel import partitions
from orchestra.core.kernel.notes import JobLimit
from orchestra.models import Token
from orchestra.store import leases, limits
from orchestra.store.database import alias
from orchestra.words import labelled, quoted, rounded_span

MAX_COUNTED = 10_000


def progress(token: Token) -> str:
    """Return what a running step last reported, such as "40 of 200: sending", or else ""."""
    if (reported := token._progress) is None:
        return ""
    text = _number(reported["done"])
    if reported["total"] is not None:
        text = _("%(done)s of %(total)s") % {"done": text, "total": _number(reported["total"])}
    return labelled(text, reported["message"]) if reported["message"] else text


def rules(token: Token) -> list[str]:
    """Return phrases for a job's queue or topic, its worker, its priority and its limit.

    It makes no query, so a list can show it for every row.
    """
    if token.status not in ("ready", "running"):
        return []
    notes = token._notes
    is_step = token.waits_for == "worker"
    phrases = []
    if is_step and notes.topic:
        phrases.append(_("on the topic “%s”") % notes.topic)
    # Every worker takes a token that was offloaded, whatever its queue.
    elif token.line != partitions.OFFLOADED and (token.queue != "default" or not is_step):
        phrases.append(_("on the queue “%s”") % token.queue)
    if token.status == "running" and (worker := token._lease_notes.get("worker")):
        phrases.append(_("locked by “%s”") % worker)
    if priority := partitions.priority_of(token.line):
        phrases.append(_("at priority %d") % priority)
    if is_step and (limit := notes.limit):
        phrases.append(_("under the limit %s") % _describe(limit))
    return phrases


def hindrances(token: Token) -> list[str]:
    """Return phrases that say why no worker has leased a job that is due."""
    if token.status != Token.Status.READY or token.due_at is None:
        return []
    phrases = rules(token)
    if (limit := token._notes.limit) and token.waits_for == "worker":
        usage = limits.read(alias(), limit)
        if not usage.has_spare_concurrency(limit):
            phrases.append(_("whose places are all taken"))
        elif usage.rate_allows_at(limit) > timezone.now():
            phrases.append(_("whose rate is used up for now"))
    if count := _count_ahead(token):
        shown = f"{MAX_COUNTED}+" if count > MAX_COUNTED else count
        phrase = ngettext("with %s job ahead of it", "with %s jobs ahead of it", count)
        phrases.append(phrase % shown)
    return phrases


def _count_ahead(token: Token) -> int:
    """Count the due jobs on the same queue that will be leased before this job.

    Those are the jobs of a higher priority, and the earlier jobs of this job's partition (`line`).
    Other partitions of the same priority take turns with that partition, and are not counted.
    """
    line = token.line or partitions.PLAIN
    ahead = Q(line=token.line, due_at__lt=token.due_at)
    # A partition's name begins with the topic and then the priority, and the most urgent sorts
    # first. So this range has the same topic's partitions of a higher priority.
    ahead |= Q(line__gt=line[: partitions.TOPIC], line__lt=line[: partitions.PRIORITY])
    has_low_priority = line[: partitions.PRIORITY] > partitions.PLAIN[: partitions.PRIORITY]
    if has_low_priority and not partitions.is_external(line):
        # The plain partition, whose priority is 0, is stored as null and so is not in that range.
        ahead |= Q(line=None)
    return leases.due(alias()).filter(ahead, queue=token.queue)[: MAX_COUNTED + 1].count()


def _describe(limit: JobLimit) -> str:
    """Return a limit as text, such as "“bank” (3 at once, 10 in 1 s)"."""
    numbers = []
    if limit["concurrency"]:
        numbers.append(_("%d at once") % limit["concurrency"])
    if limit["rate"]:
        parts = {"rate": limit["rate"], "span": _span(limit["per"])}
        numbers.append(_("%(rate)d in %(span)s") % parts)
    name = labelled(limit["name"], limit["key"]) if limit["key"] else limit["name"]
    return f"{quoted(name)} ({', '.join(numbers)})"


def _span(span: timedelta) -> str:
    """Return a duration as text: in seconds, unless it is a whole number of minutes."""
    if span % timedelta(minutes=1):
        return _("%s s") % _number(span.total_seconds())
    now = timezone.now()
    return rounded_span(now - span, now, units=2)


def _number(number: float) -> str:
    return number_format(int(number) if number == int(number) else round(number, 2))
