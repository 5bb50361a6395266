"""The forms of the page that tries a draft: the one that begins a trial, and those of its prompts.

The names of the page's own inputs begin with an underscore, which no question of a form does.
"""

from contextlib import suppress
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils import timezone, translation
from django.utils.datastructures import MultiValueDict
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from orchestra.admin import finding, starting
from orchestra.admin.designer.editing import Editing
from orchestra.core.kernel.faults import Fault
from orchestra.designs import people
from orchestra.designs.wording import name_of_node
from orchestra.engine.facts.showing import Showing
from orchestra.engine.forms import building, task_forms
from orchestra.engine.trials.player import Player, beside_the_subject
from orchestra.engine.trials.prompts import Prompt, people_of
from orchestra.engine.trials.sandbox import PretendUploads
from orchestra.engine.trials.script import CRASH, ERROR, Answers, Move, Script
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.models import eligibility
from orchestra.reading.narration import subjects
from orchestra.words import in_words, labelled, name_of

MAX_REQUESTERS = 200
MAX_SUBJECTS = 20
MAX_OTHERS = 20  # Of the other prompts, as many are listed.

_OWN_INPUTS = {"csrfmiddlewaretoken", "_do", "_script", "_name", "_prompt", "_by", "_outcome"}
_OWN_INPUTS |= {"_tenant", "_requester", "_subject"}


class Beginning:
    """Who makes the request, and its form or a real subject."""

    def __init__(self, editing: Editing, player: Player) -> None:
        self._editing = editing
        self._request = editing.request
        self._player = player
        self._model = editing.setting.toolbox._facts.model
        # A shared design is tried in a tenant that its author names, since people are found there.
        self._asks_for_a_tenant = editing.setting.directory.serves_all_tenants

    def posted_script(self) -> Script:
        posted = self._request.POST
        script = Script.checked(
            at=timezone.now(),
            language=translation.get_language() or "",
            tenant=posted.get("_tenant", "") if self._asks_for_a_tenant else "",
            requester=posted.get("_requester", ""),
            subject=posted.get("_subject", ""),
            answers=_posted_answers(self._request),
        )
        return Script.read(script.as_text())

    def check(self, script: Script) -> None:
        """Raise `InvalidInput` if a script names what this user may not use."""
        if script.subject and not self._may_see(script.subject):
            raise InvalidInput(_("What it was tried on is gone, or is not yours to see."))
        if self._needs_a_subject and not script.subject:
            raise InvalidInput(_("Pick a %s to try it on.") % self._model._meta.verbose_name)
        if script.requester and self._requester(script) is None:
            raise InvalidInput(_("The person who made the request is no longer here."))

    def context(self, script: Script | None = None, *, with_errors: bool = False) -> dict[str, Any]:
        """Return the page's context for beginning a trial, with any answers that a script has."""
        request = self._request
        tenant = self._tenant(script)
        users = self._requesters(tenant)
        requester = (script and self._requester(script)) or users.filter(pk=request.user.pk).first()
        listed = list(users.order_by(users.model.USERNAME_FIELD)[:MAX_REQUESTERS])
        offered = list(dict.fromkeys(filter(None, [requester, *listed])))
        context = {
            "is_beginning": True,
            "asks_for_a_tenant": self._asks_for_a_tenant,
            "tenant": tenant,
            "requesters": [(str(user.pk), name_of(user)) for user in offered],
        }
        if self._model:
            context |= self._subjects(script.subject if script else "")
        if self._player.definition.requests.start_form:
            user = offered[0] if offered else request.user
            given = _bound_to(script.answers) if script and script.answers.data else {}
            try:
                form = self._player.start_form(user, tenant, **given)
            except InvalidInput as error:
                return context | {"warning": "" if with_errors else str(error)}
            for field in beside_the_subject(form).values():
                field.widget.attrs["data-is-a-variable"] = True  # It stays for a real subject.
            context |= _rendered(form, with_errors=with_errors)
        return context

    @property
    def _needs_a_subject(self) -> bool:
        kind = self._player.definition.requests.start_form
        return bool(self._model) and not (kind and issubclass(kind, forms.BaseModelForm))

    def _tenant(self, script: Script | None) -> str:
        if not self._asks_for_a_tenant:
            return self._editing.design.tenant
        return script.tenant if script else self._request.GET.get("tenant", "").strip()[:200]

    def _requesters(self, tenant: str) -> Any:
        if people.can_list_members():
            return people.users_of(tenant)
        return eligibility.active_users().using(self._player.using).filter(pk=self._request.user.pk)

    def _requester(self, script: Script) -> Any:
        keys = eligibility.keys_from([script.requester])
        return self._requesters(self._tenant(script)).filter(pk__in=keys).first()

    def _visible(self) -> Any:
        return starting.subjects_to_offer(self._editing.admin, self._request, self._model)

    def _may_see(self, key: str) -> Any:
        """Return the subject with this key if its own admin would show it, or else None."""
        with suppress(ValidationError, ValueError, OverflowError):
            subject = self._model and self._visible().filter(pk=key).first()
            return subject if subject and self._may_open(subject) else None
        return None

    def _may_open(self, subject: Any) -> bool:
        admin = finding.admin_of(self._editing.admin.admin_site, self._model)
        return admin is None or admin.has_view_or_change_permission(self._request, subject)

    def _subjects(self, chosen: str) -> dict[str, Any]:
        rows = self._visible()
        if (term := self._request.GET.get("q", "").strip()) and rows.exists():
            site = self._editing.admin.admin_site
            rows = finding.subjects_matching(self._request, site, self._model, term)
        found = [self._may_see(chosen) if chosen else None, *rows[:MAX_SUBJECTS]]
        offered = filter(self._may_open, dict.fromkeys(filter(None, found)))
        return {
            "subject_name": self._model._meta.verbose_name,
            "subjects": [(str(subject.pk), str(subject)) for subject in offered],
            "subject": chosen,
            "needs_a_subject": self._needs_a_subject,
            "term": term,
        }


class Asking:
    """The prompt that is open in the page, and the others that the trial waits for."""

    def __init__(self, request: HttpRequest, player: Player) -> None:
        self._request = request
        self._posted = request.POST
        self._player = player

    def play(self) -> None:
        """Play the answer that was posted."""
        if (prompt := self._posted_prompt()) is None:
            raise Conflict(_("The request no longer waits for that."))
        move = Move.checked(
            kind=prompt.kind,
            node=prompt.node,
            position=prompt.position,
            by=self._posted.get("_by", ""),
            outcome=self._posted.get("_outcome", ""),
            answers=_posted_answers(self._request),
        )
        player = self._player
        earlier = player.script.moves
        player.play(move)
        kept = move.changed(answers=without_the_pages_own(move.answers))
        player.script = player.script.changed(moves=(*earlier, kept))

    def context(self, *, as_posted: bool = False, with_errors: bool = False) -> dict[str, Any]:
        prompts = self._player.prompts
        timers = sorted((one for one in prompts if one.kind == "timer"), key=_due_time)
        others = [one for one in prompts if one.kind != "timer"]
        others.sort(key=lambda one: one.token.role == "watcher")  # An interruption comes last.
        context: dict[str, Any] = {
            "timers": [(one.key, *self._of_a_timer(one)) for one in timers[:MAX_OTHERS]]
        }
        if not others:
            return context
        is_chosen = as_posted or self._posted.get("_do") == "open"
        prompt = self._posted_prompt() if is_chosen else None
        if prompt not in others or prompt is None:
            prompt, as_posted = others[0], False
        others.remove(prompt)
        context |= {"prompt": prompt, "question": self._name(prompt)}
        context["others"] = [(one.key, self._name(one)) for one in others[:MAX_OTHERS]]
        given = _bound_to(_posted_answers(self._request)) if as_posted else {}
        context |= getattr(self, f"_of_a_{prompt.kind}")(prompt, given)
        if (form := context.pop("unrendered", None)) is not None:
            context |= _rendered(form, with_errors=with_errors)
        return context

    def _posted_prompt(self) -> Prompt | None:
        key = self._posted.get("_prompt")
        return next((one for one in self._player.prompts if one.key == key), None)

    def _name(self, prompt: Prompt) -> str:
        node = self._player.setting.shape.nodes.get(prompt.origin)
        name = name_of_node(node) if node else prompt.node
        if prompt.kind == "task" and (task := prompt.task)._is_approval:
            return labelled(name, ", ".join(map(name_of, people_of(task))))
        position = prompt.token.position
        return name if position is None else f"{name} ({position + 1})"

    def _of_a_task(self, prompt: Prompt, given: dict[str, Any]) -> dict[str, Any]:
        task = prompt.task
        users = people_of(task, self._posted.get("_by", "") if given else "")
        user = users[0] if users else None
        outcome = self._posted.get("_outcome") or None if given else None
        data, files = given.get("data"), given.get("files")
        instructions = ""
        with suppress(Fault):  # Answering the task meets the same fault, and says so.
            instructions = Showing([task]).description(task).text
        return {
            "people": [(str(one.pk), name_of(one)) for one in users],
            "instructions": instructions,
            "item": subjects.item_of(task),
            "due": task.due_at,
            "buttons": task.choices,
            "unrendered": task_forms.make(task, data, files, outcome, user, lock=False),
        }

    def _of_a_step(self, prompt: Prompt, given: dict[str, Any]) -> dict[str, Any]:
        return {
            "instructions": _("A trial does not run this step. Say what it would do."),
            "buttons": [
                ("", _("It succeeds")),
                (ERROR, _("It reports an error")),
                (CRASH, _("It breaks down")),
            ],
            "unrendered": self._player.result_form(prompt, given.get("data")),
        }

    def _of_a_call(self, prompt: Prompt, given: dict[str, Any]) -> dict[str, Any]:
        ends = [(id, capfirst(label)) for id, label in self._player.ends_of(prompt).items()]
        return {
            "instructions": _("A trial does not start that workflow. Say how it would end."),
            "buttons": [*ends, (ERROR, _("It fails"))],
        }

    def _of_a_message(self, prompt: Prompt, given: dict[str, Any]) -> dict[str, Any]:
        return {
            "instructions": _("It waits for the message “%s”.") % prompt.token._notes.message_name,
            "buttons": [("", _("The message arrives"))],
            "unrendered": self._player.result_form(prompt, given.get("data")),
        }

    def _of_a_timer(self, prompt: Prompt) -> tuple[str, str]:
        """Return the words on a timer's button, and the time at which it fires."""
        text = _("Skip to the end of “%s”")
        if prompt.token._notes.duty:
            text = _("Skip to the reminder of “%s”")
        elif prompt.token.role == "watcher":
            text = _("Let “%s” run out of time")
        return text % self._name(prompt), in_words(prompt.token.due_at)


def without_the_pages_own(answers: Answers) -> Answers:
    """Drop what a form posts beside its answers.

    That includes the list of the questions that were shown, so that a form may gain one later.
    """
    data = {name: values for name, values in answers.data.items() if not name.startswith("_")}
    return answers.changed(data=data)


def _posted_answers(request: HttpRequest) -> Answers:
    data = {name: values for name, values in request.POST.lists() if name not in _OWN_INPUTS}
    files = {name: [file.name for file in own] for name, own in request.FILES.lists()}
    return Answers.checked(data=data, files=files)


def _bound_to(answers: Answers) -> dict[str, Any]:
    return {"data": MultiValueDict(answers.data), "files": PretendUploads(answers.files).fresh()}


def _rendered(form: Any, *, with_errors: bool) -> dict[str, Any]:
    if form.is_bound and not with_errors:
        building.without_errors(form)
    return {"form": form.as_div(), "has_errors": bool(form.errors)}


def _due_time(prompt: Prompt) -> Any:
    return prompt.token.due_at
