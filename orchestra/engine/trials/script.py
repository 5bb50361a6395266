"""The answers of a trial. Saved trials store them, so no name here may change."""

from typing import Annotated, Literal, Self

from django.utils.translation import gettext as _
from pydantic import AwareDatetime, Field, ValidationError

from orchestra.designs.blueprint import Line, Part, explain
from orchestra.exceptions import InvalidInput

MAX_MOVES = 100
MAX_LENGTH = 200_000  # Of a script's JSON.
YEARS = range(2000, 3000)  # A later start would leave no room for the longest timers.

Kind = Literal["task", "step", "call", "message", "timer"]
Posted = dict[str, list[str]]  # What a form's inputs sent, by their names.

# The outcomes of a step or a call that does not succeed. No end's id begins with a colon.
ERROR = ":error"  # A business error, which the design can catch.
CRASH = ":crash"


class Answers(Part):
    data: Posted = {}
    files: Posted = {}  # Only their names are kept.


class Move(Part):
    """The author's answer to one prompt."""

    kind: Kind
    node: Line
    position: Annotated[int, Field(ge=0)] = 0  # Among the prompts of this kind at that node.
    by: Line = ""  # A user's key. If the task is no longer theirs, another of its people answers.
    outcome: Line = ""
    answers: Answers = Answers()


class Script(Part):
    # The trial's clock starts here, so that a condition on a date holds on any later day too.
    at: AwareDatetime
    language: Line  # The answers' dates and numbers were typed in it.
    tenant: Line = ""
    requester: Line = ""  # A user's key.
    subject: Annotated[str, Field(max_length=255)] = ""  # The key of a real subject.
    answers: Answers = Answers()  # To the start form.
    moves: tuple[Move, ...] = ()
    must_end: Annotated[str, Field(max_length=25_000)] = ""  # An `Ending`, as text.

    @classmethod
    def read(cls, text: str) -> Self:
        """Read a script that a page has posted or a trial has stored, or raise `InvalidInput`."""
        _check_length(text)
        try:
            script = cls.model_validate_json(text)
        except ValidationError as error:
            raise InvalidInput(_("The trial cannot be read. %s") % explain(error)) from None
        if script.at.year not in YEARS or "\0" in script.subject:
            raise InvalidInput(_("The trial cannot be read. %s") % _("Begin it again."))
        script.check_size()
        return script

    def check_size(self) -> None:
        if len(self.moves) > MAX_MOVES:
            raise InvalidInput(_("A trial has at most %d answers.") % MAX_MOVES)
        _check_length(self.as_text())

    def as_text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


def _check_length(text: str) -> None:
    if len(text) > MAX_LENGTH:
        message = _("The answers of a trial have at most %s characters in all.")
        raise InvalidInput(message % f"{MAX_LENGTH:,}")
