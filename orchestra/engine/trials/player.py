"""Playing a trial's script on the real kernel and store.

The player takes each turn itself, and so none of what follows a commit happens: no worker is
woken, no signal is sent, nothing is logged, and no message is stored or matched.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any
from uuid import UUID

from django import forms
from django.conf import settings
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import router
from django.db.models import Model
from django.utils import translation
from django.utils.datastructures import MultiValueDict
from django.utils.translation import gettext as _

from orchestra.core.kernel.ballots import NoVote
from orchestra.core.kernel.decide import decide
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.faults import Fault, Success
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.triggers.instances import Start
from orchestra.core.kernel.triggers.leftovers import FirstTurn
from orchestra.core.kernel.triggers.waits import Deliver, FireTimers
from orchestra.core.kernel.vocabulary import STAGES, IncidentKind, TokenStatus, Wait
from orchestra.core.values import Variables, clean_variables
from orchestra.definition.definitions import Definition
from orchestra.definition.toolbox import built_in
from orchestra.designs import blueprint as parts
from orchestra.designs import people
from orchestra.designs.assembly import origin_of
from orchestra.designs.setting import Setting
from orchestra.engine import arguments
from orchestra.engine.forms import building, task_forms
from orchestra.engine.trials.host import AnswerStep, EndCall, TrialHost
from orchestra.engine.trials.prompts import (
    Ending,
    Prompt,
    is_a_timer,
    people_of,
    prompts_of,
    quoted_name,
)
from orchestra.engine.trials.results import ResultForm
from orchestra.engine.trials.sandbox import PretendUploads, Sandbox
from orchestra.engine.trials.script import CRASH, ERROR, Answers, Move, Script
from orchestra.engine.turn import first, new_instances
from orchestra.engine.turn.targets import locate
from orchestra.engine.verbs import requests
from orchestra.engine.verbs.completing import Completion
from orchestra.exceptions import Conflict, InvalidInput, OrchestraError
from orchestra.formats.bpmn import supplied
from orchestra.formats.deciding import Decider
from orchestra.models import Instance, Task, Token, eligibility
from orchestra.models.fields import new_id
from orchestra.store import loading, trials
from orchestra.store.database import transient_error
from orchestra.words import name_of

MAX_TURNS = 300
MAX_EVENTS = 5_000

# Why the player may refuse to start, or refuse a move.
REFUSALS = (OrchestraError, ValidationError, PermissionDenied, NoVote)

# It runs in the place of each called workflow.
_STAND_IN = parts.Blueprint(
    label="Stand-in",
    nodes=(
        parts.Start(
            kind="start",
            id=parts.START,
            is_offered=False,
            exits=(parts.Exit(name="next", to="wait"),),
        ),
        parts.Receive(
            kind="receive",
            id="wait",
            message="stand-in",
            exits=(parts.Exit(name="next", to="end"),),
        ),
        parts.End(kind="end", id="end"),
    ),
)


@contextmanager
def playing(setting: Setting) -> Iterator["Player"]:
    """Give a player for a draft that has no errors. All that it does is undone after the block."""
    sandbox = Sandbox(setting)
    with sandbox:
        sandbox.open()
        yield Player(setting, sandbox)


class Player:
    """Call `start`, and then `play` for each move. A call that raises has changed nothing."""

    script: Script  # As far as it has been played.
    clock: datetime
    root_id: UUID
    subject: Model | None  # The real one that was picked.

    def __init__(self, setting: Setting, sandbox: Sandbox) -> None:
        self.setting = setting
        self.using = sandbox.using
        self.definition = sandbox.define(setting)
        self.deltas: list[Delta] = []
        self.called: dict[UUID, Definition] = {}
        self._sandbox = sandbox
        self._tokens: list[Token] = []  # Those that are live.

    @cached_property
    def stand_in(self) -> Definition:
        return self._sandbox.define(Setting("stand-in", "", built_in, _STAND_IN))

    def is_a_table(self, node: str) -> bool:
        is_a_decider = isinstance(self.definition.bindings.get((node, "run")), Decider)
        return is_a_decider or isinstance(self.setting.shape.nodes.get(node), parts.Table)

    def does_nothing(self, node: str) -> bool:
        """Say whether a node is a plain task of an uploaded file, with no step chosen for it."""
        return self.definition.bindings.get((node, "run")) is supplied.nothing

    @property
    def prompts(self) -> list[Prompt]:
        return prompts_of(self._tokens)

    @property
    def stopped(self) -> list[str]:
        """The nodes at which there is an incident."""
        return [token.node for token in self._tokens if token.status == TokenStatus.ERROR]

    @property
    def waiting(self) -> list[str]:
        """The nodes at which the request waits, each once for every token there."""
        return [one.node for one in self.prompts if one.token.role != "watcher"]

    @property
    def instance(self) -> Instance:
        return Instance.objects.using(self.using).get(pk=self.root_id)

    @property
    def ending(self) -> Ending:
        if self.stopped:
            return Ending.at("stopped", self.stopped)
        if (instance := self.instance).ended_at is None:
            return Ending.at("waiting", self.waiting)
        if instance.status != Instance.Status.COMPLETED:
            return Ending("failed")
        return Ending.at("end", [instance.end_node])

    def start(self, script: Script) -> None:
        """Make the request that a script begins with, and play none of its moves."""
        self.script = script.changed(moves=())
        self.script.check_size()
        self.clock = script.at
        with self._all_or_nothing():
            requester = self._requester()
            subject = self.subject = self._real_subject()
            variables: Variables = {}
            about: Variables = {}
            if self.definition.requests.start_form:
                uploads = PretendUploads(script.answers.files)
                given: dict[str, Any] = {"data": _posted(script.answers), "files": uploads.fresh()}
                form = self.start_form(requester, self.tenant, **given)
                if isinstance(form, forms.BaseModelForm) and subject is not None:
                    added, form = beside_the_subject(form), forms.Form(**given)
                    form.fields = added
                elif isinstance(form, forms.BaseModelForm):
                    subject = form.instance
                variables, about["answers"] = task_forms.save(form, uploads, as_edits=False)
            fields = new_instances.subject_fields(self.using, self.definition, subject)
            fields |= {"variables": variables, "tenant": self.tenant}
            who = arguments.author(requester)
            start = first.StartArguments(who, new_instances.time_limits(self.definition), fields)
            root = first.make(self.using, self.definition, start, self.clock, defer=False)
            self.root_id = root.id
            self._take_turn(Start(instance_id=root.id, by=who, form=about), new_root=root)

    def start_form(self, requester: Any, tenant: str, **given: Any) -> Any:
        """Build the start form as a user would get it, or raise `InvalidInput`."""
        if requester is None:
            raise InvalidInput(_("Choose who makes the request."))
        try:
            with self._sandbox.savepoint():
                return requests.start_form(self.definition, requester, tenant, **given)
        except Exception as error:  # A site's form may need more of a user than this one has.
            if transient_error(error):
                raise
            text = _("The site cannot show its form to %s. Choose someone else.")
            raise InvalidInput(text % name_of(requester)) from error

    @property
    def tenant(self) -> str:
        return self.setting.tenant or self.script.tenant

    def play(self, move: Move) -> None:
        """Answer one prompt, and run on until the request waits again."""
        longer = self.script.changed(moves=(*self.script.moves, move))
        longer.check_size()
        prompt = self._prompt_for(move)
        answer: dict[str, Callable[[Prompt, Move], None]] = {
            "task": self._complete,
            "step": self._finish_step,
            "call": self._end_call,
            "message": self._deliver,
            "timer": self._wait_for,
        }
        with self._all_or_nothing():
            answer[move.kind](prompt, move)
        self.script = longer

    def result_form(self, prompt: Prompt, data: Any = None) -> ResultForm:
        return ResultForm(self.setting, self.tenant, prompt.origin, data)

    def ends_of(self, call: Prompt) -> dict[str, str]:
        """Give the label of each end of a called workflow, by its id."""
        called = self.called[call.token.instance_id]
        return {
            id: str(called.labels.get(id, id))
            for id, node in called.nodes.items()
            if node["kind"] == "end" and not (node.get("scope") or node.get("error"))
        } or {"": _("Done")}

    def _requester(self) -> Any:
        """Return the user who makes the request, or None if the script names nobody."""
        if not (key := self.script.requester):
            return None
        users = people.users_of(self.tenant)
        if not people.can_list_members():  # Then the page lets an author name only themselves.
            users = eligibility.active_users().using(self.using)
        if (user := users.filter(pk__in=eligibility.keys_from([key])).first()) is None:
            raise InvalidInput(_("The person who made the request is no longer here."))
        return user

    def _real_subject(self) -> Model | None:
        model = self.setting.toolbox._facts.model
        if not (model and self.script.subject):
            return None
        try:
            rows = model._default_manager.using(router.db_for_write(model))
            return rows.get(pk=self.script.subject)  # type: ignore[no-any-return]
        except (model.DoesNotExist, ValidationError, ValueError, OverflowError):
            message = _("The %s that it was tried on is no longer there.")
            raise InvalidInput(message % model._meta.verbose_name) from None

    def _prompt_for(self, move: Move) -> Prompt:
        for prompt in self.prompts:
            if (prompt.kind, prompt.node, prompt.position) == (move.kind, move.node, move.position):
                return prompt
        text = _("Its next answer is for %(step)s, but the request is %(where)s.")
        step = quoted_name(self.setting, origin_of(move.node))
        raise Conflict(text % {"step": step, "where": self.ending.in_words(self.setting)})

    def _complete(self, prompt: Prompt, move: Move) -> None:
        task = prompt.task
        if move.outcome not in dict(task.choices):
            raise InvalidInput(_("“%s” no longer has that outcome.") % task.label)
        by = next(iter(people_of(task, move.by)), arguments.SYSTEM)
        completion = Completion(
            target=locate(Task, task.pk),
            outcome=move.outcome or None,
            data=_posted(move.answers) if task_forms.form_class(task) else None,
            uploads=PretendUploads(move.answers.files),
            revision=None,
            by=by,
            who=arguments.author(by),
            is_trusted=False,
        )
        self._take_turn(completion.prepare())

    def _finish_step(self, prompt: Prompt, move: Move) -> None:
        outcome: Success | Fault
        if move.outcome == ERROR:
            outcome = Fault(kind=IncidentKind.UNCAUGHT_ERROR, message="", code="trial")
        elif move.outcome == CRASH:
            outcome = Fault(kind=IncidentKind.STEP_FAILED, message="")
        else:
            outcome = Success(result=self._result(prompt, move))
        self._take_turn(AnswerStep(**_ids(prompt.token), outcome=outcome))

    def _end_call(self, prompt: Prompt, move: Move) -> None:
        if move.outcome != ERROR and move.outcome not in self.ends_of(prompt):
            raise InvalidInput(_("The workflow that is called no longer has that end."))
        end = None if move.outcome == ERROR else move.outcome
        self._take_turn(EndCall(**_ids(prompt.token), end=end))

    def _deliver(self, prompt: Prompt, move: Move) -> None:
        variables = clean_variables(self._result(prompt, move))
        message: dict[str, Any] = {"message_id": new_id(), "address": prompt.token.address}
        self._take_turn(Deliver(**_ids(prompt.token), **message, variables=variables))

    def _result(self, prompt: Prompt, move: Move) -> Any:
        building.validate(form := self.result_form(prompt, _posted(move.answers)))
        return form.result()

    def _wait_for(self, prompt: Prompt, move: Move) -> None:
        """Let time pass until a timer fires. Any timer that is due sooner fires first."""
        while any(token.pk == prompt.token.pk for token in self._tokens):
            self.clock = min(one.due_at for one in self._tokens if is_a_timer(one) and one.due_at)
            self._settle()
            if prompt.token.due_at is None or self.clock >= prompt.token.due_at:
                break

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Run the block and all that then happens by itself, or undo it if it raises."""
        before = self.clock, [*self.deltas], self._tokens
        had_a_stand_in = "stand_in" in vars(self)
        known = self.script.language in dict(settings.LANGUAGES)
        language = self.script.language if known else translation.get_language()
        try:
            with translation.override(language), self._sandbox.savepoint():
                yield
                self._settle()
        except Exception:
            self.clock, self.deltas, self._tokens = before
            if not had_a_stand_in:  # The row of its version has been rolled back.
                vars(self).pop("stand_in", None)
            raise

    def _settle(self) -> None:
        """Do what workers would do at once."""
        while trigger := self._work_that_is_due():
            self._take_turn(trigger)

    def _work_that_is_due(self) -> Trigger | None:
        for token in self._tokens:
            is_ready = token.status == TokenStatus.READY
            is_due = token.due_at is not None and token.due_at <= self.clock
            if is_ready and token.waits_for == Wait.WORKER and token._notes.compensates is not None:
                return AnswerStep(**_ids(token), outcome=Success())
            if is_ready and is_due and token.waits_for in STAGES:
                return FirstTurn(instance_id=token.instance_id)
            if is_due and is_a_timer(token):
                return FireTimers(instance_id=token.instance_id)
        return None

    def _take_turn(self, trigger: Trigger, new_root: InstanceState | None = None) -> None:
        host = TrialHost(self, new_root or loading.load_instance(self.using, self.root_id))
        if new_root:
            host.insert_when_needed(new_root)
        self.deltas.append(delta := decide(host, trigger, self.clock))
        events = sum(len(one.events) for one in self.deltas)
        if len(self.deltas) > MAX_TURNS or events > MAX_EVENTS:
            raise InvalidInput(_("More would happen than a trial can follow. Try a shorter path."))
        trials.write_turn(self.using, delta)
        family = [self.root_id, *self.called]
        live = Token.objects.using(self.using).live().filter(instance__in=family)
        self._tokens = list(live.order_by("pk"))


def beside_the_subject(form: Any) -> dict[str, forms.Field]:
    """Return the fields that a model form adds, whose answers no real subject has."""
    if not isinstance(form, forms.BaseModelForm):
        return {}
    columns = {field.name for field in form.instance._meta.get_fields()}
    return {name: field for name, field in form.fields.items() if name not in columns}


def reason_for(refusal: Exception) -> str:
    """Put one of the `REFUSALS` into words."""
    if isinstance(refusal, ValidationError):
        return _("A form does not accept the answers: %s") % " ".join(refusal.messages[:3])
    return str(refusal)


def _posted(answers: Answers) -> MultiValueDict[str, str]:
    return MultiValueDict({name: [*values] for name, values in answers.data.items()})


def _ids(token: Token) -> dict[str, Any]:
    return {"instance_id": token.instance_id, "token_id": token.pk}
