"""Running a function's coroutines with no event loop, in an order that only its record decides.

All that a function can await is a `Pending`. Whoever begins one owns it, and cancels it on being
cancelled. What `ctx.start` begins has no owner, and lasts until the function ends.
"""

import sys
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from functools import cached_property, partial
from random import Random
from typing import Any, NamedTuple, Protocol

from orchestra.core.kernel.teardown import WITHDRAWN
from orchestra.engine.functions import lines
from orchestra.engine.functions.blame import Blame, Place
from orchestra.exceptions import Cancelled, StepError, StepFailed

NOT_OURS = (
    "It awaits something that is no call of ctx, such as asyncio's. "
    "Move that into a step, or use ctx.sleep, ctx.all or ctx.first."
)
DROPPED = "It drops an async generator that has yet to clean up. Use contextlib.aclosing."
MAX_REFUSALS = 100


class ContinueAsNew(BaseException):
    """Unwinds a function that has called `ctx.continue_as_new`."""

    def __init__(self, variables: dict[str, Any]) -> None:
        super().__init__()
        self.variables = variables


class Stop(NamedTuple):
    """A request to cancel."""

    cause: str = WITHDRAWN
    because: BaseException | None = None  # The error that has led to it.
    # The kernel has withdrawn every call, so even a coroutine that is cleaning up must be told.
    is_of_the_function: bool = False


class World(Protocol):
    """What a scheduler tells of the function's doings."""

    read: int  # The last entry of the record that has been read.

    @property
    def is_before_the_stop(self) -> bool: ...

    def begun(self, call: "Call") -> None: ...

    def is_withdrawn(self, call: "Call") -> bool: ...

    def withdrawn(self, call: "Call") -> None: ...

    def mistake(self, message: str, line: str) -> Exception: ...


class Pending:
    """Something that begins when it is first awaited, and ends with a result or an error."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self.scheduler = scheduler
        self.place: Place = ()
        self.races: tuple[Place, ...] = ()  # The groups whose end would withdraw it.
        self.owner: Pending | None = None
        self.has_begun = False
        self.ended_as = 0  # Its rank in the order of ending, or 0 until it has ended.
        self.result: Any = None
        self.error: BaseException | None = None
        self.is_observed = False  # Something has taken its ending, or waits to.
        self._watchers: list[Callable[[Pending], None]] = []

    def __await__(self) -> Generator["Pending", None, Any]:
        scheduler = self.scheduler
        task = scheduler.current
        if not (self.has_begun or scheduler.is_closed):
            task.begin_next(self, owner=task)
        if not self.ended_as or scheduler.is_closed:
            task.check_the_last_await()
            task.is_about_to_wait = True
            yield self
        self.is_observed = True
        if self.error is not None:
            task.note(self.error)
            raise self.error
        return self.result

    def begin(self, place: Place, owner: "Pending | None") -> None:
        self.has_begun = True
        self.place = place
        self.owner = owner
        self.races = owner.races_within if owner else ()
        self._begin()

    @property
    def races_within(self) -> tuple[Place, ...]:
        return self.races

    def _begin(self) -> None:
        raise NotImplementedError

    def cancel(self, stop: Stop) -> None:
        raise NotImplementedError

    @property
    def waits_in_vain(self) -> bool:
        """Whether it waits for a call that the kernel has withdrawn."""
        raise NotImplementedError

    def discard(self) -> None:
        """Give up what will never begin."""

    @property
    def is_watched(self) -> bool:
        return bool(self._watchers)

    def watch(self, watcher: Callable[["Pending"], None]) -> None:
        self._watchers.append(watcher)

    def unwatch(self, watcher: Callable[["Pending"], None]) -> None:
        if watcher in self._watchers:
            self._watchers.remove(watcher)

    def end(self, result: Any = None, error: BaseException | None = None) -> None:
        self.result, self.error = result, error
        self.scheduler.endings += 1
        self.ended_as = self.scheduler.endings
        self.scheduler.ready.extend(partial(watcher, self) for watcher in self._watchers)
        if self.owner is None:
            self.scheduler.ready.append(partial(self.scheduler.root_ended, self, self.is_watched))
        self._watchers = []


class Call(Pending):
    """One call of a node, or a sleep or a receive. An entry of the record ends it."""

    def __init__(self, scheduler: "Scheduler", details: Any) -> None:
        super().__init__(scheduler)
        self.details = details
        self.number = 0

    @property
    def decides(self) -> Place | None:
        """The place of the `first` that this call would win by ending."""
        return self.owner.place if isinstance(self.owner, First) else None

    def _begin(self) -> None:
        self.scheduler.world.begun(self)

    def cancel(self, stop: Stop) -> None:
        if not self.ended_as:
            self.scheduler.world.withdrawn(self)
            self.end(error=Cancelled(stop.cause))

    @property
    def waits_in_vain(self) -> bool:
        return self.scheduler.world.is_withdrawn(self)


class Task(Pending):
    """A coroutine: the function itself, or one that it has given to `all`, `first` or `start`."""

    def __init__(self, scheduler: "Scheduler", coroutine: Coroutine[Any, Any, Any]) -> None:
        super().__init__(scheduler)
        self.coroutine = coroutine
        self.errors_met = 0
        self.is_about_to_wait = False
        self._begun = 0
        self._awaited: Pending | None = None
        self._is_cancelled = False
        self._stop: Stop | None = None  # One that it has yet to be told of.
        scheduler.tasks[self] = None

    @cached_property
    def random(self) -> Random:
        """Its own generator, so that the order of coroutines changes no number."""
        return Random(f"{self.scheduler.seed} {self.place}")

    def begin_next(self, pending: Pending, owner: Pending | None) -> None:
        # In an `except` or a `finally`, this is the first sign of an error that the code raised.
        handled = sys.exception()
        if handled is not None and handled is not self.scheduler.callers_error:
            self.note(handled)
        self._begun += 1
        self.scheduler.unawaited.pop(id(pending), None)
        pending.begin((*self.place, self._begun - 1), owner)

    def note(self, error: BaseException) -> None:
        """Note that an error has reached this coroutine, and so accounts for its later calls."""
        self.errors_met += 1
        self.scheduler.blame(error).reached.setdefault(self.place, self._begun)

    def check_the_last_await(self) -> None:
        """An `await` fails to suspend the coroutine only in a generator that Python is closing."""
        if self.is_about_to_wait:
            self.scheduler.world.mistake(DROPPED, lines.here())

    def _begin(self) -> None:
        self._go_on()

    def _go_on(self, error: BaseException | None = None) -> None:
        """Run the coroutine to its next wait, or to its end."""
        scheduler = self.scheduler
        outer, scheduler.running = scheduler.running, self
        try:
            awaited = self.coroutine.send(None) if error is None else self.coroutine.throw(error)
        except StopIteration as returned:
            self._end(returned.value, None)
        except KeyboardInterrupt:
            raise
        except BaseException as raised:
            self.note(raised)
            self._end(None, raised)
        else:
            self._wait_for(awaited)
        finally:
            scheduler.running = outer

    def _wait_for(self, awaited: object) -> None:
        self.is_about_to_wait = False
        if not isinstance(awaited, Pending):
            self._go_on(self.scheduler.world.mistake(NOT_OURS, lines.of_a_wait(self.coroutine)))
            return
        self._awaited = awaited
        awaited.watch(self._wake)
        self._interrupt()

    def _end(self, result: Any, error: BaseException | None) -> None:
        self.check_the_last_await()
        del self.scheduler.tasks[self]
        self.end(result, error)

    def _wake(self, awaited: Pending) -> None:
        if awaited is self._awaited:
            self._awaited = None
            if isinstance(awaited.error, Cancelled):
                self._stop = None
            self._go_on()

    def cancel(self, stop: Stop) -> None:
        if self.ended_as or (self._is_cancelled and not stop.is_of_the_function):
            return
        self._is_cancelled = True
        self.races = ()  # No group withdraws the calls with which it cleans up.
        self._stop = stop
        self.errors_met += 1
        if stop.because is not None:
            self.note(stop.because)
        self._interrupt()

    def _interrupt(self) -> None:
        """Raise `Cancelled` at the coroutine's `await`, or else leave that for its next one."""
        awaited, stop = self._awaited, self._stop
        if not (stop and awaited):
            return
        if awaited.ended_as:
            if isinstance(awaited.error, Cancelled):
                self._stop = None
            return
        if stop.is_of_the_function and lines.is_cleaning_up(self.coroutine):
            # A function that was behind may have come to a `finally` only since it was stopped.
            if not awaited.waits_in_vain:
                return
            self.scheduler.has_cut_a_cleanup_short = True
        if awaited.owner is self:
            self._stop = None
            awaited.cancel(stop)
        else:
            self._stop = self._awaited = None
            awaited.unwatch(self._wake)
            self.scheduler.ready.append(partial(self._go_on, Cancelled(stop.cause)))

    @property
    def waits_in_vain(self) -> bool:
        awaited = self._awaited
        return awaited is not None and awaited.owner is self and awaited.waits_in_vain

    def discard(self) -> None:
        self.scheduler.tasks.pop(self, None)
        self.coroutine.close()


class Group(Pending):
    """Runs its members at once. When it is decided, it cancels the rest and lets them clean up."""

    def __init__(self, scheduler: "Scheduler", members: list[Pending]) -> None:
        super().__init__(scheduler)
        self.members = members
        self._is_decided = False
        self._awaited: dict[Pending, None] = {}

    @property
    def races_within(self) -> tuple[Place, ...]:
        return (*self.races, self.place)

    def _begin(self) -> None:
        ended = sorted((one for one in self.members if one.ended_as), key=lambda one: one.ended_as)
        for member in ended:
            self._take(member)
        for position, member in enumerate(self.members):
            if not member.has_begun and self._is_decided:
                member.discard()
            elif not member.has_begun:
                member.begin((*self.place, position), self)
                if member.ended_as:
                    self._take(member)
            if member.has_begun and not (
                member.ended_as or self._is_decided or member in self._awaited
            ):
                self._awaited[member] = None
                member.watch(self._wake)
        self._end_if_settled()

    def _wake(self, member: Pending) -> None:
        if member in self._awaited:
            del self._awaited[member]
            self._take(member)
            self._end_if_settled()

    def _take(self, member: Pending) -> None:
        """Take the ending of a member."""
        if not self._is_decided:
            member.is_observed = True
            if member.error is not None:
                self.scheduler.blame(member.error)
                self._decide(None, member.error, Stop(because=member.error))
            else:
                self._take_a_result(member)
            return
        # A failure in its cleaning up takes the place of any ending but another error.
        if member.owner is self and _is_a_failure(member.error) and not _is_a_failure(self.error):
            self.error = member.error

    def _take_a_result(self, member: Pending) -> None:
        """Do nothing, unless one result decides the group."""

    def _decide(self, result: Any, error: BaseException | None, stop: Stop) -> None:
        self._is_decided = True
        self.result, self.error = result, error
        for member in list(self._awaited):
            if member.owner is self:
                member.cancel(stop)
            else:
                del self._awaited[member]
                member.unwatch(self._wake)

    def _end_if_settled(self) -> None:
        if not (self._awaited or self.ended_as):
            result = self.result if self._is_decided else [one.result for one in self.members]
            self.members = []
            self.end(result, self.error)

    def cancel(self, stop: Stop) -> None:
        if not self.ended_as:
            self._decide(None, Cancelled(stop.cause), stop)
            self._end_if_settled()

    @property
    def waits_in_vain(self) -> bool:
        return any(member.owner is self and member.waits_in_vain for member in self._awaited)

    def discard(self) -> None:
        for member in self.members:
            if not member.has_begun:
                member.discard()


def _is_a_failure(error: BaseException | None) -> bool:
    return error is not None and not isinstance(error, Cancelled)


def _is_an_error(error: BaseException | None) -> bool:
    return _is_a_failure(error) and not isinstance(error, ContinueAsNew)


class First(Group):
    def _take_a_result(self, member: Pending) -> None:
        self._decide((self.members.index(member), member.result), None, Stop())


class Scheduler:
    """All the coroutines of one execution of a function."""

    def __init__(self, world: World, seed: str) -> None:
        self.world = world
        self.seed = seed
        self.ready: deque[Callable[[], None]] = deque()
        self.running: Task | None = None
        self.tasks: dict[Task, None] = {}
        self.endings = 0
        self.blames: dict[int, Blame] = {}  # By the `id` of the error.
        self.unawaited: dict[int, Any] = {}  # By the `id` of what has been made and not begun.
        self.callers_error: BaseException | None = None
        self.is_closed = False
        self._refusals = 0
        self.has_cut_a_cleanup_short = False
        self.main: Task | None = None
        self.last_word: Pending | None = None  # Its ending is the function's.
        self.crash: BaseException | None = None  # A bug in a coroutine that nothing waits for.
        self._roots: dict[Pending, None] = {}
        self._failed_roots: list[Pending] = []

    @property
    def current(self) -> Task:
        if self.is_closed or self.running is None:
            self._refusals += 1
            # Code that swallows every refusal in a loop can be stopped only by letting it wait.
            if self.is_closed and self.main and self._refusals > MAX_REFUSALS:
                return self.main
            raise GeneratorExit
        return self.running

    def begin(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self.main = Task(self, coroutine)
        self._roots[self.main] = None
        self.ready.append(partial(self.main.begin, (), None))

    def start(self, pending: Pending) -> None:
        if not pending.has_begun:
            self._roots[pending] = None
            self.current.begin_next(pending, owner=None)

    def run(self) -> None:
        """Run until every coroutine waits for a call."""
        self.callers_error = sys.exception()
        while self.ready and self.crash is None:
            self.ready.popleft()()
        self.callers_error = None

    def stop(self, stop: Stop) -> None:
        for root in list(self._roots):
            root.cancel(stop)

    def blame(self, error: BaseException) -> Blame:
        return self.blames.setdefault(id(error), Blame(error, self.world.read))

    def root_ended(self, root: Pending, was_watched: bool) -> None:
        del self._roots[root]
        error = root.error
        if root is self.main or (isinstance(error, ContinueAsNew) and not was_watched):
            self.last_word = self.last_word or root
        elif _is_an_error(error):
            self._failed_roots.append(root)
            can_wait = was_watched or root.is_observed or isinstance(error, StepError | StepFailed)
            if not (can_wait or self.world.is_before_the_stop):
                self.crash = error
        if self.last_word:
            self.stop(Stop(because=self.last_word.error))

    @property
    def is_over(self) -> bool:
        return self.crash is not None or (self.last_word is not None and not self._roots)

    def ending(self) -> tuple[Any, BaseException | None]:
        """Return the function's result and error. An error that nothing has awaited is not lost."""
        if self.crash is not None:
            return None, self.crash
        assert self.last_word
        unseen = [root.error for root in self._failed_roots if not root.is_observed]
        if unseen and isinstance(self.last_word.error, ContinueAsNew | None):
            return None, unseen[0]
        return self.last_word.result, self.last_word.error

    def close(self) -> None:
        """Unwind every coroutine, with no effect: whatever it asks of `ctx` raises."""
        self.is_closed = True
        for task in reversed(list(self.tasks)):
            self._refusals = 0
            try:
                task.discard()
            except KeyboardInterrupt:
                raise
            except BaseException:
                continue  # What a `finally` raises now is of no consequence.
        self.ready.clear()
        self.blames.clear()
