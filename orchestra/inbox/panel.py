"""The panel that shows an object's request, and the user's tasks in it, on any page of a site."""

from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db.models import Model
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.http import urlencode
from django.utils.safestring import SafeString, mark_safe

from orchestra import engine
from orchestra.engine.facts import revisions
from orchestra.engine.forms import building
from orchestra.exceptions import Conflict
from orchestra.inbox import htmx, replies, task_page
from orchestra.inbox.base import url_or_blank
from orchestra.inbox.replies import Reply
from orchestra.models import Instance, Task
from orchestra.reading.inbox import deciding, rows
from orchestra.reading.inbox.archives import visible_requests
from orchestra.reading.narration import story
from orchestra.reading.narration.standing import standings
from orchestra.store import participants
from orchestra.store.database import alias

MAX_REQUESTS = 5
MAX_TASKS = 5  # Of each request. The inbox has the rest.


@dataclass(frozen=True)
class Location:
    """Where a panel is: the address of its page, and which of that page's panels it is."""

    page: str
    number: int

    def url_for(self, task: Task) -> str:
        query = urlencode({"next": self.page, "panel": str(self.number)})
        return f"{reverse('orchestra:panel', args=[task.pk])}?{query}"


def is_served() -> bool:
    """Say whether the site includes the inbox's URLs, to which a panel posts."""
    return bool(url_or_blank("tasks"))


def of_subject(request: HttpRequest, subject: Model) -> SafeString:
    """Render an object's live requests, or else its newest one, or nothing if it has had none."""
    if not is_served():
        raise ImproperlyConfigured("workflow_panel needs include('orchestra.inbox.urls').")
    # Numbering the panels keeps the ids of their inputs apart.
    number = vars(request)["_orchestra_panels"] = vars(request).get("_orchestra_panels", 0) + 1
    location = Location(request.get_full_path(), number)
    about = Instance.objects.using(alias()).for_subject(subject)
    requests = visible_requests(request).filter(pk__in=about.values("root"))
    newest = requests.order_by("-created_at", "-pk")
    roots = list(newest.filter(ended_at=None)[:MAX_REQUESTS]) or list(newest[:1])
    # The reply is about the request that was answered, though that may have ended by now.
    reply = replies.take(request, requests)
    if reply and reply.root not in [str(root.pk) for root in roots]:
        roots = [*requests.filter(pk=reply.root), *roots]
    sections = [
        of_request(request, root, location, reply if reply and reply.root == str(root.pk) else None)
        for root in roots
    ]
    return mark_safe("".join(sections))


def of_request(
    request: HttpRequest, root: Instance, location: Location, reply: Reply | None
) -> str:
    """Render one request. Whoever takes no part in it sees only where it stands."""
    user = request.user
    viewer = user if user.is_authenticated and user.is_active else None
    [standing] = standings([root], viewer, root.tenant)
    tasks = _tasks_in(request, root) if viewer else []
    cards = {str(task.pk): task for task in tasks[:MAX_TASKS]}
    shown = []
    if reply and reply.card and reply.task not in cards:
        shown.append(reply.card)
    for id, task in cards.items():
        is_answered = reply and reply.task == id and reply.card
        # htmx leaves the request's other forms as they are, with what has been typed into them.
        is_kept = reply is not None and reply.task != id and htmx.is_behind(request)
        shown.append(
            reply.card if reply and is_answered else _fresh_card(request, task, location, is_kept)
        )
    takes_part = viewer is not None and participants.includes(root, viewer)
    context = {
        "root": root,
        "standing": standing,
        "reply": reply,
        "cards": list(map(mark_safe, shown)),
        "has_more_tasks": len(tasks) > MAX_TASKS,
        "story": story.story_of(root, viewer, None) if takes_part else None,
    }
    return render_to_string("orchestra/panel/request.html", context, request)


def card(request: HttpRequest, context: dict[str, Any], location: Location) -> str:
    """Render a task, given the context of its own page or of the page that says why it has gone."""
    task = context["task"]
    card_id = f"orchestra-{location.number}-{task.pk}"
    if form := context.get("form"):
        parts = building.rows_of(form)
        for part in [*parts, form.management_form] if building.is_formset(form) else parts:
            part.auto_id = f"{card_id}-%s"
    own = {"card_id": card_id, "post_to": location.url_for(task), "next_url": ""}
    name = "gone" if "fate" in context else "task"
    return render_to_string(f"orchestra/panel/{name}.html", context | own, request)


def _tasks_in(request: HttpRequest, root: Instance) -> list[Task]:
    """List the user's tasks in a request, and one more than are shown if there is one."""
    tasks = rows.tasks_of(request).filter(instance__root=root)
    tasks = tasks._actionable_by(request.user, root.tenant).select_related("instance", "token")
    return list(tasks.order_by("pk")[: MAX_TASKS + 1])


def _fresh_card(request: HttpRequest, task: Task, location: Location, is_kept: bool) -> str:
    try:
        # The revision is made before all else is read, so that it is never the newer of the two.
        revision = revisions.of_task(task, request.user)
        form = engine.task_form(task, user=request.user)
    except Conflict as error:
        fate = deciding.why_refused(task, request.user, error)
        return card(request, {"task": task, "fate": fate}, location)
    context = task_page.context(request, task, with_story=False)
    context |= {"task_revision": revision, "form": form, "is_formset": building.is_formset(form)}
    return card(request, context | {"is_kept": is_kept}, location)
