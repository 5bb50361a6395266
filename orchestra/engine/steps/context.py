"""The `Context` that user code is given."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from asgiref.sync import sync_to_async
from django.core.exceptions import ObjectDoesNotExist
from django.db import router
from django.db.models import Model
from django.utils.functional import cached_property

from orchestra.core.kernel import incidents
from orchestra.core.kernel.host import Call
from orchestra.core.kernel.results import EarlierOutcome
from orchestra.core.kernel.vocabulary import Wait
from orchestra.core.values import Variables, copy_of
from orchestra.core.values.mistakes import show
from orchestra.definition.bindings import binding
from orchestra.definition.catalogue import catalogue
from orchestra.definition.resources import name_of
from orchestra.definition.signatures import RESULT, signature_of
from orchestra.exceptions import Fatal, InvalidInput, StepError
from orchestra.models import Instance, Task
from orchestra.models.token import Progress
from orchestra.store import locks, resources, rows, versions

MAX_PROGRESS_MESSAGE = 200


class ReadOnly(Mapping[str, Any]):
    """Hands out copies, so that changing a list or a dict in it changes no variable."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._variables = variables

    def __getitem__(self, name: str) -> Any:
        return copy_of(self._variables[name])

    def __contains__(self, name: object) -> bool:
        return name in self._variables  # The inherited method would copy the value.

    def __setitem__(self, name: str, value: Any) -> None:
        raise TypeError(f"ctx.variables is read-only. Return {{{name!r}: …}} from the step.")

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __repr__(self) -> str:
        return repr(dict(self._variables))


class Seen(ReadOnly):
    def __getitem__(self, name: str) -> Any:
        if name in self._variables:
            return super().__getitem__(name)
        raise KeyError(
            f"ctx.seen has no {name!r}. It is no fact, its subject had been deleted, or nobody has "
            "answered a task with it since the instance started or its on_change fired."
        )


class StepContext:
    """An inline step's context. A worker adds to it for a background step."""

    def __init__(self, using: str, call: Call, subject: Model | None = None) -> None:
        self._using = using
        self._token = call.token
        self._subject = subject
        self._handled: list[object] = []  # Its arguments, and its resources' values.
        self.variables = ReadOnly(call.variables)
        self.attempt = max(call.token.attempts, 1)

    @cached_property
    def instance(self) -> Instance:
        instance = rows.model_of(self._token.instance, self._using)
        instance.variables = copy_of(instance.variables)
        return instance

    @cached_property
    def subject(self) -> Any:
        instance = self._token.instance
        if not instance.subject_id:
            return None
        if (model := locks.subject_model(self._using, instance.subject_type_id)) is None:
            raise ObjectDoesNotExist("The model of the instance's subject has been removed.")
        definition = catalogue.for_instance(instance)
        declared = definition.subject if definition else None
        if declared and declared._meta.concrete_model is model:
            model = declared  # It may be a proxy.
        # An inline step may be given the subject that its turn has locked, which saves a query.
        if type(self._subject) is model:
            return deepcopy(self._subject)
        return model._base_manager.using(router.db_for_write(model)).get(pk=instance.subject_id)

    async def asubject(self) -> Any:
        return await sync_to_async(lambda: self.subject)()

    @cached_property
    def locals(self) -> Variables:
        copy: Variables = copy_of(self._token.locals)
        if self._token.no_vote_at and isinstance(copy.get("outcome"), str):
            # An outcome from before a fork is no vote at the join. The `str` subclass lets the
            # kernel tell that outcome from the same text set by this step, which is a vote.
            copy["outcome"] = EarlierOutcome(copy["outcome"])
        return copy

    @property
    def seen(self) -> Mapping[str, Any]:
        return Seen(self._token.instance.seen)

    @property
    def node(self) -> str:
        return self._token.node

    @property
    def queue(self) -> str | None:
        # At any other stage, the token may still have the queue of an earlier step.
        return self._token.queue if self._token.waits_for is Wait.WORKER else None

    @property
    def idempotency_key(self) -> str:
        return self._token.idempotency_key

    @property
    def result(self) -> Any:
        """In a compensation, the result of the step that is being undone. Otherwise None."""
        token = self._token
        if token.compensates is None:
            return None
        result = deepcopy(token.result)
        graph = versions.load(self._using, token.version_id)
        step = binding(graph, token.node, "run") if token.is_flattened else None
        return signature_of(step).restore(RESULT, result) if step else result

    @property
    def cause(self) -> Any:
        """In a cleanup, why the instance was stopped: "cancel", "failure" or "timeout"."""
        return self._token.instance.closing_cause

    def acquire(self, kind: type, /, **params: Any) -> Any:
        """Raise `Fatal`, since only a background step can acquire a resource."""
        # A resource's row must commit before the resource exists, but a turn commits at its end.
        raise Fatal("Only a background step can acquire a resource. Add background=True.")

    def held(self, kind: type, /) -> Any:
        """Return the newest handle of this kind of resource that the instance holds, or None."""
        handle = resources.newest_handle(self._using, self._token.instance, name_of(kind))
        # A handle may contain secrets, and is in no variable. `_own_secret_sources` reads
        # `_handled`, so that those secrets are masked in the step's error and in the log.
        self._handled.append(handle)
        return handle

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Only validate the arguments: an inline step's progress is never visible."""
        self._read_progress(done, total, message)

    async def aprogress(self, done: float, total: float | None = None, message: str = "") -> None:
        self.progress(done, total, message)

    def _read_progress(self, done: float, total: float | None, message: str) -> Progress:
        """Validate the arguments of `progress`, and return them as they are stored."""
        for number in (done, 0 if total is None else total):
            if not isinstance(number, int | float) or not 0 <= number < 10**15:
                raise InvalidInput(f"Progress is a number from 0 up, not {show(number)}.")
        shown = incidents.printable(self._token, str(message), MAX_PROGRESS_MESSAGE)
        return {"done": done, "total": total, "message": shown}

    @property
    def cancelled(self) -> bool:
        """Always False, since an inline step holds the lock that a cancellation needs."""
        return False

    @cached_property
    def task(self) -> Task | None:
        """On a branch that a task's timer has started, that task. Otherwise None."""
        id = self._token.watched_task_id
        return Task.objects.using(self._using).get(pk=id) if id else None

    @property
    def error(self) -> StepError | None:
        """On a branch from `on_error`, the error that was caught. Otherwise None."""
        error = self._token.caught_error
        return StepError(**error) if error else None

    @property
    def _masked_error(self) -> str | None:
        """The caught error's message, fit to be kept in a variable that anyone may see."""
        error = self._token.caught_error
        return self._token.masked_error or (error["message"] if error else None)

    def _own_secret_sources(self) -> list[object]:
        """Return the values that only this step has had, so that their secrets can be masked.

        They are its copy of the branch variables, and the parameters and handles of its resources.
        """
        return list(filter(None, (self.touched_locals(), *self._handled)))

    def touched_locals(self) -> Variables | None:
        """Return `ctx.locals` if the step has accessed it, and otherwise None."""
        # `locals` is a cached property, so the key exists only after the first access.
        return self.__dict__.get("locals")
