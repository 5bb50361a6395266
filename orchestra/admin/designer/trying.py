"""Trying a draft, and its saved trials.

Nothing of a trial is kept on the server. Each page posts the answers so far, and they are replayed.
"""

from dataclasses import replace
from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from orchestra.admin.designer.designs import DesignAdmin
from orchestra.admin.designer.editing import Editing
from orchestra.admin.designer.trial_forms import Asking, Beginning, without_the_pages_own
from orchestra.admin.finding import as_id
from orchestra.core.diagram import Marks
from orchestra.designs import problems
from orchestra.designs.blueprint import START
from orchestra.designs.drawing import Drawing
from orchestra.engine.trials import saved
from orchestra.engine.trials.player import REFUSALS, Player, playing, reason_for
from orchestra.engine.trials.prompts import Ending
from orchestra.engine.trials.script import Script
from orchestra.exceptions import InvalidInput, OrchestraError
from orchestra.formats.forms.submissions import UPDATE
from orchestra.reading.narration.trials import marks_of, story_of
from orchestra.store import trials
from orchestra.store.database import alias, transact


def page(admin: DesignAdmin, request: HttpRequest, id: UUID) -> HttpResponse:
    """Show a trial. `?trial=` opens a saved one."""
    editing = Editing(admin, request, id)
    if not editing.may_try:
        raise PermissionDenied
    return _TryingPage(editing).respond()


class _TryingPage:
    def __init__(self, editing: Editing) -> None:
        self._editing = editing
        self._setting = editing.setting
        self._posted = editing.request.POST
        self._action = self._posted.get("_do", "")
        self._name = self._posted.get("_name", "")
        self._must_end = self._posted.get("_must_end", "")

    def respond(self) -> HttpResponse:
        editing = self._editing
        if self._action == "delete":
            return self._delete()
        context: dict[str, Any] = {"marks": Marks(chosen=START)}
        if errors := [one for one in problems.of(self._setting) if one.is_error]:
            flags = {error.node: "problems" for error in errors}
            context = {"problems": editing.with_links(errors), "marks": Marks(flags=flags)}
        else:
            with playing(self._setting) as player:
                context |= self._play(player)
            if self._action == "save" and "script" in context and not editing.error:
                self._save(context)
        drawing = Drawing(self._setting)
        return editing.page(
            "try",
            "try",
            diagram=drawing.draw(drawing.of_an_instance(context.pop("marks"))),
            trials=list(trials.of(alias(), editing.design).defer("script")),
            here=editing.url("try"),
            name=self._name,
            must_end=self._must_end,
            **context,
        )

    def _play(self, player: Player) -> dict[str, Any]:
        """Replay the trial and do what was posted. Forms are rendered here, before the rollback."""
        beginning = Beginning(self._editing, player)
        script = None
        try:
            if (script := self._script(beginning)) is None:
                return beginning.context()
            beginning.check(script)
            if self._action == "back" and not script.moves:
                return beginning.context(script)
            if self._action == "start" and UPDATE in self._posted:
                return beginning.context(script)
            player.start(script)
        except REFUSALS as refusal:
            context = beginning.context(script, with_errors=True)
            self._refuse(refusal, context)
            return context
        player.script = player.script.changed(answers=without_the_pages_own(script.answers))
        return self._go_on(player, script)

    def _script(self, beginning: Beginning) -> Script | None:
        """Return the script that was posted or opened, or None if the trial has yet to begin."""
        request = self._editing.request
        if self._action == "start":
            return beginning.posted_script()
        if "_script" in self._posted:
            return Script.read(self._posted["_script"])
        if self._action or "trial" not in request.GET:
            return None
        stored = trials.of(alias(), self._editing.design)
        id = as_id(request.GET["trial"])
        if id is None or (trial := stored.filter(pk=id).first()) is None:
            raise Http404
        script = Script.read(trial.script)
        self._name, self._must_end = trial.name, script.must_end
        return script

    def _go_on(self, player: Player, script: Script) -> dict[str, Any]:
        asking = Asking(self._editing.request, player)
        warning = ""
        try:
            for move in script.moves[:-1] if self._action == "back" else script.moves:
                player.play(move)
        except REFUSALS as refusal:
            text = _("With the draft as it is now, the trial can be replayed only this far. %s")
            warning = text % reason_for(refusal)
        context = self._answer(asking) if self._action == "answer" and not warning else None
        context = context or asking.context()
        ending = player.ending
        if self._must_end and not (self._action or warning):
            warning = saved.difference(self._setting, Ending.read(self._must_end), ending)
        prompt = context.get("prompt")
        is_of_another_day = timezone.localdate(script.at) != timezone.localdate()
        return context | {
            "script": player.script.changed(must_end="").as_text(),
            "warning": warning,
            "story": story_of(player),
            "marks": replace(marks_of(player), chosen=prompt.origin if prompt else ""),
            "ending": ending,
            "standing": capfirst(ending.in_words(self._setting)),
            "endings": self._endings(ending),
            "as_on": script.at if is_of_another_day else None,
        }

    def _answer(self, asking: Asking) -> dict[str, Any]:
        """Play the posted answer. If it is refused, return the context that shows it again."""
        if UPDATE in self._posted:
            return asking.context(as_posted=True)
        try:
            asking.play()
        except REFUSALS as refusal:
            context = asking.context(as_posted=True, with_errors=True)
            self._refuse(refusal, context)
            return context
        return {}

    def _refuse(self, refusal: Exception, context: dict[str, Any]) -> None:
        is_marked = isinstance(refusal, ValidationError) and context.get("has_errors")
        self._editing.error = _("Please correct the form.") if is_marked else reason_for(refusal)

    def _endings(self, present: Ending) -> dict[str, str]:
        """Give what a trial can be required to end with: where it is now, or any end."""
        ends = (node.id for node in self._setting.shape.in_order if node.kind == "end")
        endings = [present, *(Ending("end", (id,)) for id in ends)]
        return {one.as_text(): str(capfirst(one.in_words(self._setting))) for one in endings}

    def _save(self, context: dict[str, Any]) -> None:
        editing = self._editing
        editing.require("change")
        try:
            if context.get("warning"):
                raise InvalidInput(_("The draft has changed, so the trial was not saved."))
            if self._must_end not in context["endings"]:
                raise InvalidInput(_("Choose where the trial must end."))
            script = Script.read(context["script"]).changed(must_end=self._must_end)
            saved.save(editing.design, self._name, script)
        except OrchestraError as error:
            editing.refuse(error)
            context["is_saving"] = True
        else:
            context["success"] = _("The trial is saved. It will be run before each publish.")
            expected = Ending.read(self._must_end)
            context["warning"] = saved.difference(self._setting, expected, context["ending"])

    def _delete(self) -> HttpResponse:
        editing = self._editing
        editing.require("change")
        if id := as_id(self._posted.get("_trial", "")):
            transact(alias(), lambda: trials.erase(alias(), editing.design, id))
        return editing.redirect("try")
