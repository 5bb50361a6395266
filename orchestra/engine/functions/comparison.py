"""Comparing the calls that a replay makes with those on record."""

from collections.abc import Iterable, Mapping

from orchestra.core.kernel.advances import Raised, Request, Trouble
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.vocabulary import CallKind, IncidentKind
from orchestra.engine.functions.context import Details
from orchestra.engine.functions.scheduling import Call


def difference(
    function: TokenState, message: str, trouble: Trouble = Trouble.OTHER_CALLS
) -> Raised:
    """Return the ending of a replay that differs from its record."""
    remedy = "Guard the change with ctx.changed, or deploy the earlier code, and then retry."
    if trouble is Trouble.OTHER_ARGUMENTS:
        remedy += " Skipping accepts the record."
    text = f"{function.node!r} differs from its record. {message} {remedy}"
    return Raised(trouble, Fault(kind=IncidentKind.DEPLOYMENT, message=text, may_pass=True))


class Comparison:
    """The rows of a function's calls, which one replay matches by their places.

    Each method that checks returns the difference that it has found, or None.
    """

    def __init__(self, function: TokenState, rows: Iterable[TokenState]) -> None:
        self._function = function
        calls = [row for row in rows if row.call_number]
        self._unmatched = {row.call_place: row for row in calls if not row.is_set_aside}
        self._set_aside = {row.call_place for row in calls if row.is_set_aside}
        self._matched: dict[int, TokenState] = {}

    def match(self, place: str) -> TokenState | None:
        if row := self._unmatched.pop(place, None):
            self._matched[row.call_number] = row
        return row

    def has_ended(self, number: int) -> bool:
        """Say whether a call is on record as having finished or been withdrawn."""
        return number in self._matched and not self._matched[number].live

    def was_withdrawn(self, number: int, read: int) -> bool:
        """Say whether a call is on record as having been withdrawn by the entry `read`."""
        row = self._matched.get(number)
        return bool(row and row.position is None and not row.live and row.withdrawn_after <= read)

    def check_a_match(self, row: TokenState, details: Details, secrets: set[str]) -> Raised | None:
        request, arguments = details.request, details.arguments
        was, now = _name_of_a_row(row), _name_of_a_request(request)
        call = f"Call {row.call_number}"
        if was != now:
            return difference(self._function, f"{call} was {was}, but {request.line} calls {now}.")
        if row.digest == arguments.digest or row.call_number <= self._function.accepted_calls:
            return None
        if request.kind is CallKind.RECEIVE:  # Whoever knows a message's key can send it.
            message = f"{call} was {was}, but {request.line} gives it another key."
        else:
            given = arguments.preview(arguments.secrets(secrets))
            message = f"{call} gave {was} ({row.preview}), but {request.line} gives ({given})."
        return difference(self._function, message, Trouble.OTHER_ARGUMENTS)

    def check_a_new_call(self, request: Request, place: str, read: int) -> Raised | None:
        """A call that has no row is right only if earlier runs did not get this far."""
        if read > self._function.applied or place in self._set_aside:
            return None
        name = _name_of_a_request(request)
        return difference(self._function, f"{request.line} calls {name}, which is not on record.")

    def check_the_rest(self, open: Mapping[int, Call], read: int) -> Raised | None:
        """After the replay, find a call that the function has not made, or waits for in vain."""
        for unmatched in self._unmatched.values():
            if unmatched.made_after <= self._function.applied:
                return self.lack_of(unmatched.call_number)
        for number, call in open.items():
            if self.was_withdrawn(number, read):
                line = call.details.request.line
                message = f"Call {number} was withdrawn, but {line} waits for it."
                return difference(self._function, message)
        return None

    def lack_of(self, number: int) -> Raised:
        rows = [row for row in self._unmatched.values() if row.call_number == number]
        what = "".join(f" {_name_of_a_row(row)} at {row.call_line}" for row in rows)
        message = f"Call {number} was{what}, which the function no longer makes."
        return difference(self._function, message)


def _name_of_a_row(row: TokenState) -> str:
    return _name_of(row.call_kind, row.node, row.call_message)


def _name_of_a_request(request: Request) -> str:
    return _name_of(request.kind, request.node, request.message)


def _name_of(kind: str, node: str, message: str) -> str:
    if kind == CallKind.SLEEP:
        return "a sleep"
    return f"a receive of {message!r}" if kind == CallKind.RECEIVE else repr(node)
