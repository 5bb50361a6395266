"""The kernel's bookkeeping, which is stored as JSON in the `memo` column of instances and tokens.

Each key is declared here, once, as an attribute with a type and a meaning. The keys are stored
words that live rows hold, so they never change. The attributes' names may.
"""

from datetime import datetime, timedelta
from typing import Any, Generic, NotRequired, Self, TypedDict, TypeVar, overload
from uuid import UUID

from orchestra.core.values.cycles import Rhythm
from orchestra.core.values.facts import Fact

T = TypeVar("T")
Memo = dict[str, Any]

_REQUIRED: Any = object()


class Note(Generic[T]):
    """A descriptor that reads and writes one key of a row's memo.

    An absent key reads as the default, or raises `KeyError` if there is no default. Setting or
    deleting the key replaces the whole memo: neither a memo nor a value in it is ever changed in
    place. None is a value like any other, so ask `Notes.has` whether the key is there.
    """

    def __init__(self, key: str, default: T = _REQUIRED) -> None:
        self._key = key
        self._default = default

    @overload
    def __get__(self, row: None, owner: type) -> Self: ...
    @overload
    def __get__(self, row: "Notes", owner: type) -> T: ...
    def __get__(self, row: "Notes | None", owner: type) -> Any:
        if row is None:
            return self
        if (value := row.memo.get(self._key, self._default)) is _REQUIRED:
            raise KeyError(self._key)
        return value

    def __set__(self, row: "Notes", value: T) -> None:
        row.memo = {**row.memo, self._key: value}

    def __delete__(self, row: "Notes") -> None:
        if self._key in row.memo:
            row.memo = {key: value for key, value in row.memo.items() if key != self._key}

    def is_in(self, memo: Memo) -> bool:
        return self._key in memo


class Part(Note[T]):
    """One key within a note that is itself a dict."""

    def __init__(self, whole: Note[Memo], key: str, default: T = _REQUIRED) -> None:
        super().__init__(key, default)
        self._whole = whole

    @overload
    def __get__(self, row: None, owner: type) -> Self: ...
    @overload
    def __get__(self, row: "Notes", owner: type) -> T: ...
    def __get__(self, row: "Notes | None", owner: type) -> Any:
        if row is None:
            return self
        whole = row.memo.get(self._whole._key)
        if (value := whole.get(self._key, self._default) if whole else self._default) is _REQUIRED:
            raise KeyError(self._key)
        return value

    def __set__(self, row: "Notes", value: T) -> None:
        self._whole.__set__(row, {**self._dict(row.memo), self._key: value})

    def __delete__(self, row: "Notes") -> None:
        if self.is_in(row.memo):
            rest = {key: value for key, value in self._dict(row.memo).items() if key != self._key}
            self._whole.__set__(row, rest)

    def is_in(self, memo: Memo) -> bool:
        return self._key in self._dict(memo)

    def _dict(self, memo: Memo) -> Memo:
        """Return the dict that holds this key, or an empty dict if the memo lacks that note."""
        found: Memo = memo.get(self._whole._key, {})
        return found


class TimePart(Part[datetime | None]):
    """A time that is stored as plain text, since a memo with no tagged value is coded quickly."""

    def __init__(self, whole: Note[Memo], key: str) -> None:
        super().__init__(whole, key, None)

    @overload
    def __get__(self, row: None, owner: type) -> Self: ...
    @overload
    def __get__(self, row: "Notes", owner: type) -> datetime | None: ...
    def __get__(self, row: "Notes | None", owner: type) -> Any:
        if row is None:
            return self
        text = self._dict(row.memo).get(self._key)
        return text and datetime.fromisoformat(text)

    def __set__(self, row: "Notes", value: datetime | None) -> None:
        self._whole.__set__(row, {**self._dict(row.memo), self._key: value and value.isoformat()})


class Notes:
    """What both an instance and a token can note, since either can be a scope."""

    def __init__(self, memo: Memo) -> None:
        self.memo = memo

    def has(self, note: Note[Any]) -> bool:
        return note.is_in(self.memo)

    def copy_from(self, other: "Notes", *notes: Note[Any]) -> None:
        """Copy the given notes from another row, except those that it lacks."""
        for note in notes:
            if other.has(note):
                note.__set__(self, note.__get__(other, type(other)))

    # One of its branches has reached an end, so it completes once none is left.
    branch_ended = Note[bool]("ended", False)
    # A boundary that watches the whole scope has interrupted it, so no other may.
    interrupted = Note[bool]("interrupted", False)
    # When a token first came, for each timeout that counts across a loop.
    timeout_anchors = Note[dict[str, datetime]]("anchors", {})
    # The timeouts that have fired, and that a loop must not arm again.
    spent_timeouts = Note[list[str]]("spent", [])
    # The scopes that were compensated by a branch of their own, so that no visit inside them is.
    undone_whole = Note[list[UUID]]("covered", [])
    # Who has voted in this round of each quorum join, or under "" in a for-each. True bars that
    # user from voting again at all, and False only from doing so through a stand-in or as one.
    voters = Note[dict[str, dict[str, bool]]]("voters", {})


class InstanceNotes(Notes):
    # The node at which it begins, if that is not the plain beginning.
    entry = Note[str]("entry", ":begin")
    # A worker takes its first turn, even once it has left its lane's queue.
    deferred = Note[bool]("defer", False)
    # Some token has waited for a condition, so setting a variable must look for such tokens.
    has_conditions = Note[bool]("conditions", False)
    # The code and the message, with its secrets masked, of the error end that failed it.
    error_code = Note[str]("error", "")
    error_message = Note[str]("error_message", "")

    # Its facts as the history last told of them.
    known_facts = Note[list[Fact]]("facts", [])
    # The values of the facts at its latest answer, and the node at or under which that was given.
    seen = Note[dict[str, Any]]("seen", {})
    seen_at = Note[str]("seen_at", "")
    # That answer was a yes, whose values a later answer with no outcome keeps.
    seen_is_approved = Note[bool]("approved", False)
    # Of a root: some token of the family has watched facts, so each turn must look for a change.
    watches_facts = Note[bool]("watches", False)

    # Of a root whose subject has a `StageField`: the stage of the last node entered that has one.
    stage = Note[str]("stage", "")

    # Its jobs are leased before those of any lower number.
    priority = Note[int]("priority", 0)
    # Of a Django task: the queue of its job, in place of the step's, and when the job is first due.
    job_queue = Note[str | None]("queue", None)
    run_after = Note[datetime | None]("run_after", None)
    # The span in which it was started, as a W3C `traceparent`.
    trace = Note[str]("trace", "")
    # The names of the designs whose instances have led to this one.
    origins = Note[list[str]]("origins", [])

    # For each name that an item or a handler has set: how often it was then set for everyone.
    times_overruled = Note[dict[str, int]]("overruled", {})
    # It has reached this end, and continues as new once its handlers have finished.
    continues_at = Note[str | None]("continues", None)
    # Of a successor: the first of the instances that it continues or redrives.
    first_predecessor_id = Note[UUID | None]("first", None)

    # Its lane, as it was when the instance started or was last moved to another.
    lane_place = Note[Memo]("lane", {})
    lane_name = Part[str](lane_place, "name")
    lane_key = Part[str](lane_place, "key")
    lane_limit = Part[int](lane_place, "limit")
    # Its place there is called a seat, and is named after the first instance that had it.
    inherited_seat = Part[str | None](lane_place, "seat", None)
    # The seat of the ancestor that is in the same lane, and whether it was admitted on that seat.
    lane_lender = Part[str | None](lane_place, "lender", None)
    borrows_a_seat = Part[bool](lane_place, "borrows", False)
    # It was stopped in its lane's queue, so it has never had a token.
    never_admitted = Note[bool]("unadmitted", False)

    # Its deadlines, which a successor inherits.
    clocks = Note[Memo]("clocks", {})
    overall_deadline = Part[datetime | None](clocks, "overall", None)
    run_timeout = Part[timedelta | None](clocks, "run", None)
    run_deadline = Part[datetime | None](clocks, "run_ends", None)  # Once that clock has started.
    cleanup_allowance = Part[timedelta | None](clocks, "allowance", None)

    # It has called another instance, so there may be children to look for.
    has_children = Note[bool]("children", False)
    # How many calls deep it is.
    depth = Note[int]("depth", 0)
    # Of a child: the parent's token that called it.
    caller_id = Note[UUID]("caller")
    # Of a child whose call takes all outputs: the names of the variables that it has set.
    set_variables = Note[list[str] | None]("touched", None)
    # Of a child: its parent stopped it.
    stopped_by_parent = Note[bool]("disowned", False)

    # It holds resources. This is the first of the instances that have, one continuing another.
    resource_lineage = Note[UUID | None]("resources", None)
    # An ancestor holds resources, whose handles it may have been given.
    borrows_resources = Note[bool]("guest", False)

    # The number of the newest debt that the cleanup has yet to look at, and how many are cleared.
    last_debt = Note[int]("debts", 0)
    cleared_debts = Note[int]("paid", 0)
    # A compensation was dropped while the instance was still running.
    compensation_dropped = Note[bool]("spoilt", False)

    # It has been stopped, and this is how its cleanup stands. The note outlasts the cleanup.
    closing = Note[Memo]("closing", {})
    closing_status = Part[str](closing, "ending", "cancelled")  # The status in which it will end.
    closing_cause = Part[str | None](closing, "cause", None)  # What `ctx.cause` gives.
    closing_details = Part[dict[str, Any]](closing, "why", {})  # For its last event.
    cleanup_due = Part[bool](closing, "due", False)  # There was something to run.
    cleanup_branch_begun = Part[bool](closing, "branch_begun", False)
    cleanup_shortfall = Part[str | None](closing, "spoilt", None)  # Its outcome, if not completed.

    # It failed, or was stopped by a parent that did, so its tokens are kept for a redrive.
    redrivable = Note[bool]("redrivable", False)
    # It was redriven, and that successor has been purged.
    successor_purged = Note[bool]("redriven", False)
    # A step has run on past its timeout, and when the wait for such steps ends: see `overruns`.
    has_overruns = Note[bool]("overran", False)
    waits_until = Note[datetime | None]("waits_until", None)
    # Of a child: a compensation of one of its callers, or of a scope around one, would undo it.
    is_undone_by_a_caller = Note[bool]("undone_above", False)
    # Of a child: a cleanup or a compensation has called it, or has called one of its ancestors.
    is_part_of_an_undo = Note[bool]("undoes", False)
    # The descendants in which a step has run on after it was given up.
    runs_on_in = Note[list[UUID]]("runs_on_in", [])
    # It has left a step running.
    abandoned_a_step = Note[bool]("abandoned", False)

    def seat_in_lane(self, own_id: UUID) -> str:
        """Return the name of the instance's seat: the id of the first instance that had it."""
        return self.inherited_seat or str(own_id)

    @property
    def was_stopped(self) -> bool:
        """Whether the instance was cancelled, failed or timed out, and so began a cleanup."""
        return self.has(InstanceNotes.closing)


class CaughtError(TypedDict):
    code: str
    message: str


class FinishedItem(TypedDict):
    result: Any
    outcome: Any
    skipped: bool
    locals: NotRequired[dict[str, Any]]  # The other branch variables that the item set.
    is_raw: NotRequired[bool]  # The for-each's `result` expression has yet to read the result.
    child_id: NotRequired[UUID]  # The completed child whose outputs have yet to be read.
    was_dropped: NotRequired[bool]


class CallError(TypedDict):
    code: str | None  # None for a step that has run out of attempts.
    alias: str  # Of a failed child: the code of its error end.
    message: str
    shown: str  # The message with its secrets masked.
    secrets: list[str]
    item: NotRequired[int]  # Of a for-each: the position of the item that raised the error.


class JobLimit(TypedDict):
    name: str
    key: str  # As it may be shown.
    key_digest: str  # Empty if the limit has no key.
    concurrency: int | None
    rate: int | None
    per: timedelta


class TokenNotes(Notes):
    # What passes from a token to all the tokens that follow it.
    trail = Note[Memo]("trail", {})
    # The error that its branch caught.
    caught_error = Part[CaughtError | None](trail, "error", None)
    # That error's message with its secrets masked, if it had any.
    masked_error = Part[str | None](trail, "masked_error", None)
    # Those secrets, so that a handler that quotes the message does not give them away.
    error_secrets = Part[list[str]](trail, "error_secrets", [])
    # The names of the enclosing for-each items that are copies of secrets, and so must be masked.
    secret_items = Part[list[str]](trail, "secret_items", [])
    # The task whose timeout started its branch.
    watched_task_id = Part[UUID | None](trail, "task", None)
    # For each quorum that fired without its branch, a mark of the round that it is too late for.
    late_for = Part[dict[str, UUID]](trail, "late", {})
    # In a branch that undoes a visit: that node, and the token of the visit.
    undoing = Part[dict[str, UUID]](trail, "undoing", {})
    # The items and handlers that it is a part of, outermost first: see `own_values`.
    owner_ids = Part[list[UUID]](trail, "owners", [])
    # The first token of the side branch that it is on.
    side_branch = Part[UUID | None](trail, "side", None)
    # The token that took a message, if its branch has not parked since: see `continuing`.
    message_taken_by = Part[UUID | None](trail, "message", None)
    # The joins at which its outcome is no vote, since that was given before their fork.
    no_vote_at = Part[list[str]](trail, "no_vote", [])
    # In a function's call: the version that has its node, if that is not the instance's.
    version = Part[str | None](trail, "version", None)

    # Of an owner: what its item or handler has set, and the instance's `times_overruled` just then.
    own_values = Note[dict[str, Any]]("values", {})
    own_since = Note[dict[str, int]]("since", {})
    # Of an owner: a message whose variables an assignment in its branch has yet to map.
    message_to_map = Note[dict[str, Any] | None]("payload", None)

    # Its open incident.
    incident_id = Note[UUID | None]("incident", None)
    # A node's result that is not yet stored, an item's result, or the result to compensate.
    result = Note[Any]("result", None)
    # Its branch has gone on without it. It only finishes the work under it, and then ends.
    detached = Note[bool]("over", False)
    # The nodes visited with no wait, when an earlier turn left off.
    streak = Note[int]("streak", 0)
    # The idempotency key of the failed token that a redrive copied.
    inherited_key = Note[str]("idempotency_key", "")
    # Where it stood when its instance failed, for a redrive to start from.
    at_failure = Note[Memo]("stood", {})
    status_at_failure = Part[str](at_failure, "status")
    due_at_failure = Part[datetime | None](at_failure, "due_at")

    # At a task: its row, and how long a claim lasts.
    task_id = Note[UUID]("task")
    claim_timeout = Note[timedelta | None]("claim_timeout", None)
    # At a task: the key of the user who holds it, and the draft that each user last saved.
    holder = Note[str | None]("holder", None)
    drafts = Note[dict[str, dict[str, Any]]]("drafts", {})
    # At a task that a stand-in has claimed from its holder: the key of that holder.
    returns_to = Note[str | None]("returns_to", None)
    # At an approval: who asked for it. At one of its tasks: when that is due.
    requester = Note[str | None]("requester", None)
    task_due_at = Note[datetime | None]("task_due_at", None)
    # At an approval, or of a watcher of facts: the facts against which a change is found.
    baseline = Note[list[Fact]]("baseline", [])
    # At an approval: whether each added approver has said yes, by key. None is no answer yet.
    added_approvers = Note[dict[str, bool | None]]("added", {})
    # At an approval that has begun again: the yes that was given to the new facts, and for whom.
    standing_yes = Note[dict[str, Any] | None]("standing", None)
    # Of a watcher under a task: "alert" for an incident, or an approval's "remind" or "escalate".
    duty = Note[str | None]("duty", None)
    title = Note[str]("title", "")  # Of a task whose name is computed.
    # Its period, or its claim's timeout, counts working time.
    follows_calendar = Note[bool]("calendar", False)
    # At a wait: the outcomes that it accepts, or none for any.
    outcomes = Note[list[str]]("outcomes", [])
    # At a receive or a listener: what it waits for.
    message_name = Note[str]("message", "")
    message_key = Note[str]("key", "")
    # At a condition: whether it held when it was last read.
    condition_held = Note[bool]("held", False)
    # At a quorum: whether it counts towards it.
    counts_for_quorum = Note[bool]("hit", False)
    # At a call: the child instance.
    child_id = Note[UUID]("child")

    # At a function that has been started. `record` explains the terms.
    function = Note[Memo]("function", {})
    is_function = Part[bool](function, "started", False)
    # None until its first advance is applied.
    epoch = Part[str | None](function, "epoch", None)
    call_count = Part[int](function, "calls", 0)
    calls_digest = Part[str](function, "digest", "")
    last_entry = Part[int](function, "entries", -1)
    stamp = Part[str](function, "stamp")  # Of its last entry.
    # The last entry whose consequences, such as new calls, have been applied.
    applied = Part[int](function, "applied", -1)
    stop_entry = Part[int](function, "stop", 0)  # Above 0 once it has been stopped.
    is_over = Part[bool](function, "over", False)  # It has returned, or let an error out.
    function_line = Part[str](function, "line", "")  # Where it waits.
    changes = Part[list[str]](function, "changes", [])  # For these, `ctx.changed` is true.
    has_calls_apart = Part[bool](function, "apart", False)  # Some are clusters of their own.
    has_listeners = Part[bool](function, "listens", False)  # It may have an open `receive`.
    # For a retry: the entry from which on an error has had effects, and the calls to set aside.
    failed_since = Part[int | None](function, "failed_since", None)
    failed_calls = Part[list[int]](function, "failed_calls", [])
    # By place and digest: the idempotency keys of the calls that are to be made again as they were.
    keys_to_reuse = Part[dict[str, str]](function, "keys", {})
    # What its last replay differed in, "calls" or "arguments".
    difference = Part[str](function, "differs", "")
    # An operator has accepted the record of the calls up to this number, whatever their arguments.
    accepted_calls = Part[int](function, "accepted", 0)
    # At an end or a function: all that is left for it to do is to continue as new.
    only_continues = Note[bool]("continues", False)

    # Of a row in a function's record.
    call = Note[Memo]("call", {})
    call_kind = Part[str](call, "kind", "")
    call_number = Part[int](call, "number", 0)
    call_place = Part[str](call, "place", "")  # By this a replay finds the call's row.
    call_message = Part[str](call, "message", "")
    call_line = Part[str](call, "line", "")
    digest = Part[str](call, "digest", "")  # Of its arguments.
    preview = Part[str](call, "preview", "")
    # Of an open step: for each argument, its text and whether it was flattened. None if they are
    # large. They are then never written, and whoever runs the step asks the function for them.
    arguments = Part[dict[str, Any] | None](call, "arguments", None)
    given_secrets = Part[list[str]](call, "secrets", [])  # Of an open call: those in its arguments.
    wakes_at = TimePart(call, "wakes_at")
    made_at = TimePart(call, "made_at")
    ended_at = TimePart(call, "ended_at")
    made_after = Part[int](call, "made_after", 0)  # The last entry that the function had read.
    withdrawn_after = Part[int](call, "withdrawn_after", -1)
    races = Part[list[str]](call, "races", [])  # Each `first` and `all` that it is a part of.
    decides = Part[str | None](call, "decides", None)  # The `first` that it wins by finishing.
    is_held_back = Part[bool](call, "held", False)
    is_set_aside = Part[bool](call, "set_aside", False)
    # Of a for-each that failed or was withdrawn: its finished items, by their idempotency keys.
    finished_items = Part[dict[str, FinishedItem]](call, "finished", {})
    # Of an entry.
    previous_stamp = Part[str](call, "previous")
    call_result = Part[str](call, "result", "null")
    call_error = Part[CallError | None](call, "error", None)
    # Of a step: it gave a dataclass or a model, which its result holds as plain values.
    is_flattened = Note[bool]("flattened", False)

    # At a scope that has a use for its result: the variables that were set inside.
    written = Note[dict[str, Any] | None]("written", None)
    # At a scope: the branch variables of its branches that have ended.
    final_locals = Note[dict[str, Any]]("exit", {})
    # At a private scope: the names that stay inside it, or "*" for all.
    private_names = Note[list[str] | None]("own", None)

    # At a for-each: how many items it has, and how many of them have begun, are not yet over,
    # and count towards its quorum.
    item_count = Note[int]("total")
    items_started = Note[int]("started", 0)
    items_unfinished = Note[int]("unfinished", 0)
    item_votes = Note[int]("hits", 0)
    # Of an item or a call: an operator skipped it. An item then has no result and no vote.
    skipped = Note[bool]("skipped", False)
    # Of an item: an earlier call of its for-each has finished it, and it has that result.
    has_finished_before = Note[bool]("finished_before", False)
    has_a_raw_result = Note[bool]("raw_result", False)  # See `FinishedItem.is_raw`.
    was_dropped_before = Note[bool]("dropped_before", False)
    # Of an item: it may have had its effect in an earlier call, which is owed a compensation.
    repeats_a_debt = Note[bool]("repeats_debt", False)

    # Of a watcher, or a handler's owner: whether it withdraws its host.
    interrupts = Note[bool]("interrupt", False)
    # Of a watcher: whether it watches a whole scope.
    watches_scope = Note[bool]("inside", False)
    # Of a timeout that repeats: its period, its limit, and how often it has fired.
    period = Note[timedelta | None]("every", None)
    rhythm = Note[Rhythm | None]("rhythm", None)  # In place of a period.
    max_repeats = Note[int | None]("times", None)
    repeats = Note[int]("count", 0)
    # Of a timeout that does not count from its token's arrival: "node" or "instance".
    anchor = Note[str | None]("anchor", None)

    # Of a job: how long one attempt may take, and whether it may outlive its instance.
    timeout = Note[timedelta | None]("timeout", None)
    may_be_abandoned = Note[bool]("abandon", False)
    # Of a job: the limit that it counts towards.
    limit = Note[JobLimit | None]("limit", None)
    # Of an external job: its topic, what its worker is given, and that worker's count of retries.
    topic = Note[str | None]("topic", None)
    inputs = Note[dict[str, Any]]("inputs", {})
    retries_left = Note[int | None]("retries", None)
    # Of an external job: when it was first offered, and what its worker sent with its failures.
    offered_at = Note[datetime | None]("offered_at", None)
    reported = Note[Memo]("reported", {})
    reported_message = Part[str | None](reported, "message", None)
    reported_details = Part[str | None](reported, "details", None)
    reported_locals = Part[dict[str, Any]](reported, "locals", {})
    # Of a job: how many workers were lost while they had it.
    lapses = Note[int]("lapses", 0)
    # How often in a row it has met a deadlock or a lock that was taken.
    lock_failures = Note[int]("lock_failures", 0)
    # Of an overrun: its step's token, and when it ceases to count though its thread runs on.
    overrun_of = Note[UUID | None]("overrun_of", None)
    counts_until = Note[datetime | None]("counts_until", None)
    # Of a job: a compensation of a scope around it would undo it.
    is_undone_by_a_scope = Note[bool]("undone_around", False)
    # Of a job: it is in a compensating branch, or in a child that undoes, so no pause holds it.
    is_part_of_an_undo = Note[bool]("undoes", False)
    # Of an overrun or a withdrawn job: the visits whose undo waits for it.
    holds_up = Note[list[UUID]]("holds_up", [])
    # On SQLite: the expiry of a lease that a sweep found lapsed, and when it first found so.
    lapse_noticed_for = Note[datetime | None]("doubted", None)
    lapse_noticed_at = Note[datetime]("doubted_at")
    # When a process with older code first left the token for a process with newer code.
    left_for_newer_code_at = Note[datetime | None]("left_at", None)
    # The stage at which a sweep has retried its `deployment` incident.
    stage_retried_after_deploy = Note[str | None]("redeployed", None)

    # Of a job that can be compensated: how many of its leases are known to have had no effect.
    claims_without_effect = Note[int | None]("compensable", None)
    # What an attempt gave after its timeout.
    late_result = Note[Any]("late_result", None)
    # Of an inline step that can be compensated: it asked to wait, and its writes were kept.
    kept_writes = Note[bool]("kept_writes", False)
    # Of a visit that must be compensated: its result, and the scope tokens that it was in.
    result_to_undo = Note[Any]("owed", None)
    enclosing_scopes = Note[list[UUID]]("within")
    # The beginning of the branch that undoes it, if no function does.
    undo_branch = Note[str | None]("undoer", None)
    # Of a compensation's job: the token of the visit that it undoes.
    compensates = Note[UUID | None]("compensates", None)
    # At a `compensate` node that has begun: the numbers of the debts that it has yet to take up.
    debts_left = Note[list[int] | None]("debts", None)

    @property
    def is_for_each(self) -> bool:
        """Whether this is the parent token of a for-each that has begun, and not an item."""
        return self.has(TokenNotes.item_count)

    @property
    def has_other_clusters(self) -> bool:
        """Whether some of the live tokens under it may be clusters of their own."""
        return bool(self.items_unfinished) or self.has_calls_apart

    @property
    def has_a_node(self) -> bool:
        """Whether the token does its node's work. A function's sleep or receive does not."""
        return self.call_kind not in ("sleep", "receive")

    @property
    def can_be_stopped(self) -> bool:
        """Whether it is a function that would get `Cancelled` if it were withdrawn."""
        return self.epoch is not None and not (self.is_over or self.stop_entry)

    @property
    def asks_an_approver(self) -> bool:
        """Whether the token is at one of an approval's tasks."""
        return self.has(TokenNotes.task_due_at)

    def forget_failures(self) -> None:
        """Reset a job's lapses, lock failures and retries, and its wait for newer code."""
        del self.lapses, self.lock_failures, self.retries_left, self.left_for_newer_code_at

    def keep_only_the_trail(self) -> None:
        """Drop the notes of one visit, as the token moves on to the next node."""
        trail = self.trail
        self.memo = {}
        if trail:
            self.trail = trail
