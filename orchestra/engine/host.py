"""The kernel's host: the locked family's rows, and user code run in the turn's transaction."""

from datetime import tzinfo
from uuid import UUID

from django.db import connections
from django.db.models import Model
from django.utils import timezone

from orchestra.engine import calls
from orchestra.engine.context import StepContext
from orchestra.engine.savepoints import LazySavepoint
from orchestra.graph.graph import Graph
from orchestra.kernel.host import Call, Candidates, Fault, Success, Where
from orchestra.kernel.state import Run, Token
from orchestra.models import eligibility
from orchestra.models.fields import new_id
from orchestra.store import loading, versions


class DatabaseHost:
    def __init__(
        self, using: str, root: Run, subject: Model | None, *, owned: bool, careful: bool = False
    ) -> None:
        self.using = using
        self.root = root
        self._subject = subject  # As it was locked. Any SQL from user code may outdate it.
        self._owned = owned
        self._careful = careful
        self._staffed: set[Candidates] = set()

    @property
    def zone(self) -> tzinfo:
        return timezone.get_default_timezone()

    def new_id(self) -> UUID:
        return new_id()

    def run(self, id: UUID) -> Run:
        return self.root if id == self.root.id else loading.load_run(self.using, id)

    def tokens(self, run: Run, where: Where) -> list[Token]:
        return loading.load_tokens(self.using, run, where)

    def graph(self, run: Run) -> Graph:
        return versions.load(self.using, run.version_id)

    def anyone_among(self, candidates: Candidates) -> bool:
        users = eligibility.users_among(candidates).using(self.using)
        if candidates in self._staffed or users.exists():
            self._staffed.add(candidates)
        return candidates in self._staffed

    def call(self, call: Call) -> Success:
        function = calls.function_for(call)
        ctx = StepContext(self.using, call, self._subject if call.token.run is self.root else None)
        savepoint = LazySavepoint(self.using)
        try:
            with savepoint:
                result = function(ctx)
                if self._careful and savepoint.used:
                    connections[self.using].check_constraints()
                return call.accept(Success(result=result, locals=ctx.touched_locals()))
        except Fault:
            raise
        except Exception as error:
            fault = calls.fault_from(call, error)
            # Only PostgreSQL can undo one step of someone else's transaction and carry on.
            repeatable = self._owned or connections[self.using].vendor != "postgresql"
            if savepoint.lost or (fault.passing and repeatable):
                raise
            raise fault from None
        finally:
            if savepoint.used:
                self._subject = None
