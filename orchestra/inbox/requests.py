"""The page of one request, and what can be done from it.

A request is a family of instances as the inbox shows it. Its story is its history and comments, and
its stages say whom it waits for.
"""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _
from django.views import View

from orchestra import engine
from orchestra.engine.verbs import requests
from orchestra.engine.verbs.comments import stored_key
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.inbox.base import PageMixin, new_rendering, rendering_of, say, template_names_for
from orchestra.models import Event, Instance, Task
from orchestra.models.fields import digest
from orchestra.reading.inbox import request_details
from orchestra.reading.narration import outlook, story, subjects
from orchestra.reading.narration.standing import standings
from orchestra.store import participants
from orchestra.store.database import alias

# It begins the `once` of a page that shows a comment as not sent. To send that is no accident.
_SHOWN_BACK = "again:"


def story_context(request: HttpRequest, root: Instance, task: Task | None = None) -> dict[str, Any]:
    """Return the details, stages and story that a task's page and a request's both show."""
    before = request.GET.get("before", "")
    # A longer number might overflow the database's integers.
    is_id = before.isdecimal() and len(before) < 18
    return {
        "root": root,
        "details": request_details.details_of(root, request.user, task),
        "stages": outlook.stages(root),
        "story": story.story_of(root, request.user, int(before) if is_id else None),
        "once": (_SHOWN_BACK if _shows_a_comment_back(request) else "") + new_rendering(),
        "unsent_comment": request.POST.get("_comment", ""),
    }


def _shows_a_comment_back(request: HttpRequest) -> bool:
    return request.method == "POST" and bool(request.POST.get("_comment", "").strip())


def send_comment(request: HttpRequest, about: Instance | Task) -> str:
    """Send the comment that was posted. Return "" on success, or else the error to show."""
    text = request.POST.get("_comment", "").replace("\r\n", "\n")
    files = request.FILES.getlist("_files")
    if not text.strip() and not files:
        return _("Write a comment or choose a file first.")
    # The key includes the text, so that a different comment sent after Back is no repeat.
    content = digest(rendering_of(request), text, *(str(file.name) for file in files))
    is_deliberate = rendering_of(request).startswith(_SHOWN_BACK)
    if not is_deliberate and _is_sent_again(request.user, about, text, len(files), content):
        return _("You have sent this comment already. Send it again to add it a second time.")
    try:
        engine.comment(about, text, files, idempotency_key=content, by=request.user)
    except (InvalidInput, PermissionDenied) as error:
        return str(error)
    return ""


def _is_sent_again(user: Any, about: Instance | Task, text: str, files: int, key: str) -> bool:
    """Say whether the user's last comment was the same, and came from another rendering.

    On Back, a browser may fetch the page anew and put the text that was sent back into it.
    """
    instance = about.instance if isinstance(about, Task) else about
    comments = Event.objects.using(alias()).filter(instance=instance.root_id, kind="commented")
    if not text.strip() or (last := comments.filter(actor=user.pk).last()) is None:
        return False
    is_the_same = (last.data["text"], len(last.data["files"])) == (text.strip(), files)
    return is_the_same and last.data.get("once") != stored_key(user.pk, key)


class MyRequest(PageMixin, View):
    _refills_its_form = True

    def get(self, request: HttpRequest, pk: Any) -> HttpResponse:
        instance = request_details.find(request, pk)
        if self._refill():
            return self._page(instance)
        # An operator has resumed this failed run as a new instance, whose story includes this one.
        if instance.status == Instance.Status.FAILED and (successor := instance.successor):
            return redirect("orchestra:request", successor.pk)
        return self._page(instance)

    def post(self, request: HttpRequest, pk: Any) -> HttpResponse:
        """Withdraw the request or add a comment, and then show the page with any error."""
        instance = request_details.find(request, pk)
        if request.POST.get("_action") == "withdraw":
            error = self._withdraw(instance)
        elif not (error := send_comment(request, instance)):
            say(self.request, _("Your comment has been sent."))
        if error:
            # The request is read again, since a refusal may mean that it has changed meanwhile.
            return self._page(request_details.find(request, pk), error)
        return redirect("orchestra:request", pk)

    def _withdraw(self, instance: Instance) -> str:
        """Withdraw the request. Return "" on success or a repeat, or else the error to show."""
        user = self.request.user
        title = subjects.title_of(instance)
        withdrawals = instance.events.filter(kind="cancel_requested", actor=user.pk)
        try:
            if not withdrawals.exists():
                requests.withdraw(instance, user, self.request.POST.get("_reason", ""))
        except InvalidInput as error:
            return str(error)
        except (Conflict, PermissionDenied):
            # This queries again: the other post of a double click may have withdrawn it meanwhile.
            if not withdrawals.exists():
                return _("This request can no longer be withdrawn.")
        say(self.request, _("You withdrew “%s”.") % title)
        return ""

    def _page(self, instance: Instance, error: str = "") -> HttpResponse:
        user = self.request.user
        [standing] = standings([instance], user, instance.tenant)
        successor = instance.successor if instance.status == Instance.Status.CONTINUED else None
        may_see_successor = successor and participants.includes(successor, user)
        context = {
            "instance": instance,
            "subject": instance.subject,
            "title": subjects.title_of(instance),
            "about_templates": template_names_for(instance.workflow, "about.html"),
            "why": standing.beside_the_state,
            "standing": standing,
            # The latest comment or answer is quoted only to a user who has a task to act on.
            "last_word": story.last_word(instance) if standing.own_tasks else None,
            "successor": successor if may_see_successor else None,
            "may_withdraw": requests.may_withdraw(instance, user),
            "error": error,
            "unsent": self._unsent,
            "unsent_reason": self.request.POST.get("_reason", ""),
            **story_context(self.request, instance),
        }
        templates = template_names_for(instance.workflow, "request.html")
        return TemplateResponse(self.request, templates, context, status=400 if error else 200)


class Download(PageMixin, View):
    def get(self, request: HttpRequest, pk: Any, event: int, number: int) -> HttpResponseBase:
        return request_details.download(
            request_details.find(request, pk), request.user, event, number
        )
