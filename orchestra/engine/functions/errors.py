"""The errors of one execution: those that its calls raise in it, and those that get out of it."""

import traceback

from orchestra.core.kernel.advances import Raised, Trouble
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.notes import CallError
from orchestra.core.kernel.vocabulary import IncidentKind
from orchestra.core.values import masking
from orchestra.engine.functions.blame import Place, chain_of
from orchestra.engine.functions.scheduling import Scheduler
from orchestra.exceptions import StepError, StepFailed


class Errors:
    def __init__(
        self, node: str, scheduler: Scheduler, places: dict[int, Place], secrets: set[str]
    ) -> None:
        """The run goes on adding to `places`, which has every call by number, and to `secrets`."""
        self._node = node
        self._scheduler = scheduler
        self._places = places
        self._secrets = secrets
        self._of_calls: dict[int, tuple[BaseException, int, CallError]] = {}  # By the error's `id`.

    def of_a_call(self, number: int, failure: CallError) -> Exception:
        """Return the error to raise at the `await` of a call that has failed."""
        self._secrets.update(failure["secrets"])
        code, message = failure["alias"] or failure["code"], failure["message"]
        error = StepFailed(message) if code is None else StepError(code, message)
        self._of_calls[id(error)] = (error, number, failure)
        return error

    def mistake(
        self, message: str, line: str, kind: IncidentKind = IncidentKind.STEP_FAILED
    ) -> Raised:
        """Describe a misuse of `ctx`, or anything else that a function must not do."""
        where = f"{self._node!r}, at {line}" if line else repr(self._node)
        fault = Fault(kind=kind, message=self._hidden(f"{where}: {message}"), cause="mistake")
        return Raised(Trouble.BUG, fault)

    def crash(self, error: BaseException, *, has_led_to_calls: bool) -> Raised:
        fault = self._fault_of(error, IncidentKind.STEP_FAILED)
        if not has_led_to_calls:
            return Raised(Trouble.BUG, fault)
        return Raised(Trouble.BUG, fault, *self._consequences([error]))

    def let_out(self, error: StepError | StepFailed) -> Raised:
        """Describe a `StepError` or a `StepFailed`, with the call that it came from, if any."""
        chain = chain_of(error)
        origin = next((one for one in chain if id(one) in self._of_calls), None)
        since, void = self._consequences(chain[: chain.index(origin) + 1] if origin else [error])
        fault = self._fault_of(error, IncidentKind.UNCAUGHT_ERROR)
        if origin:
            _, number, failure = self._of_calls[id(origin)]
            void.append(number)
            if "item" in failure:
                fault.message += f" (in item {failure['item'] + 1} of call {number})"
        if isinstance(error, StepFailed):
            return Raised(Trouble.FAILURE, fault, since, void)
        fault.code, fault.cause = str(error.code), str(error.message)
        fault.secrets = masking.quoted_in(fault.cause, masking.Secrets(self._secrets))
        if origin is error and (failure := self._of_calls[id(error)][2])["alias"]:
            fault.code = failure["code"]
            return Raised(Trouble.ERROR, fault, since, void, failure["alias"])
        return Raised(Trouble.ERROR, fault, since, void)

    def _consequences(self, errors: list[BaseException]) -> tuple[int, list[int]]:
        """Return the first entry at which the errors had an effect, and the calls they led to."""
        blames = [self._scheduler.blame(error) for error in errors]
        void = [n for n, place in self._places.items() if any(one.covers(place) for one in blames)]
        return min(blame.entry for blame in blames), void

    def _fault_of(self, error: BaseException, kind: IncidentKind) -> Fault:
        name = type(error).__name__
        return Fault(
            kind=kind,
            message=self._hidden(f"{name}: {error}" if str(error) else name),
            traceback=self._hidden("".join(traceback.format_exception(error))),
            error=masking.hide_in_error(error, masking.Secrets(self._secrets)),
            cause=name,
        )

    def _hidden(self, text: str) -> str:
        return masking.hide(text, masking.Secrets(self._secrets))
