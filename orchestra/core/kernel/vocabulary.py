"""The words that the kernel and the tables share."""

from enum import StrEnum, auto


class InstanceStatus(StrEnum):
    QUEUED = auto()
    RUNNING = auto()
    SUSPENDED = auto()
    CLOSING = auto()
    COMPLETED = auto()
    FAILED = auto()
    CANCELLED = auto()
    TERMINATED = auto()
    TIMED_OUT = auto()
    CONTINUED = auto()


class TokenStatus(StrEnum):
    READY = auto()
    RUNNING = auto()
    PARKED = auto()
    JOINING = auto()
    ACTIVE = auto()
    ERROR = auto()
    CONSUMED = auto()
    CANCELLED = auto()


class TaskStatus(StrEnum):
    OPEN = auto()
    CLAIMED = auto()
    COMPLETED = auto()
    CANCELLED = auto()


class IncidentStatus(StrEnum):
    OPEN = auto()
    RESOLVED = auto()


STOPPABLE_INSTANCE = (InstanceStatus.QUEUED, InstanceStatus.RUNNING, InstanceStatus.SUSPENDED)
LIVE_INSTANCE = (*STOPPABLE_INSTANCE, InstanceStatus.CLOSING)
FINAL_TOKEN = (TokenStatus.CONSUMED, TokenStatus.CANCELLED)
LIVE_TOKEN = tuple(status for status in TokenStatus if status not in FINAL_TOKEN)
LIVE_TASK = (TaskStatus.OPEN, TaskStatus.CLAIMED)


class Wait(StrEnum):
    """What moves a token next. For one in error, it is where a retry picks up."""

    # The stages of a visit, in order. A turn takes a ready token on from any of them.
    ARRIVAL = auto()
    ARMING = auto()
    START = auto()
    GATHER = auto()
    RESULT = auto()
    ROUTE = auto()
    # Something outside the turn.
    WORKER = auto()
    TASK = auto()
    SIGNAL = auto()
    TIMER = auto()
    MESSAGE = auto()
    CONDITION = auto()
    CHANGE = auto()
    # Other tokens.
    JOIN = auto()
    RACE = auto()
    SCOPE = auto()
    CHILD = auto()
    ITEMS = auto()
    SLOT = auto()
    CALLS = auto()


STAGES = (Wait.ARRIVAL, Wait.ARMING, Wait.START, Wait.GATHER, Wait.RESULT, Wait.ROUTE)


class Role(StrEnum):
    """What a token is to its parent."""

    BRANCH = auto()
    WATCHER = auto()
    CONTENDER = auto()
    ITEM = auto()
    CALL = auto()  # Of a function.
    ABANDONED = auto()  # A step that outlives the work that it was a part of.


class CallKind(StrEnum):
    """What a row of a function's record is."""

    RUN = auto()
    ASK = auto()
    SLEEP = auto()
    RECEIVE = auto()
    # These two are entries, but no calls.
    BEGIN = auto()
    STOP = auto()


class CleanupOutcome(StrEnum):
    COMPLETED = auto()
    FAILED = auto()
    EXPIRED = auto()
    PREEMPTED = auto()


class IncidentKind(StrEnum):
    STEP_FAILED = auto()
    LEASE_LAPSED = auto()
    UNCAUGHT_ERROR = auto()
    BAD_EXPRESSION = auto()
    BAD_VALUE = auto()
    DEAD_END = auto()
    STUCK_JOIN = auto()
    NO_CANDIDATES = auto()
    CHILD_FAILED = auto()
    ENDLESS_LOOP = auto()
    DEPLOYMENT = auto()
    STALLED = auto()


class Resolution(StrEnum):
    RETRY = auto()
    SKIP = auto()
    CANCEL_BRANCH = auto()
    FAIL = auto()
    WITHDRAWN = auto()


class EventKind(StrEnum):
    STARTED = auto()
    FINISHED = auto()
    CANCEL_REQUESTED = auto()
    ADMITTED = auto()
    MIGRATED = auto()
    TASK_ASSIGNED = auto()
    CLEANUP_STARTED = auto()
    COMPENSATED = auto()
    RESOURCE_RECORDED = auto()
    SUSPENDED = auto()
    RESUMED = auto()
    VARIABLES_SET = auto()
    REQUEST_REFUSED = auto()
    RECONCILED = auto()
    TOKEN_MOVED = auto()
    CALLS_SET_ASIDE = auto()
    CHILD_STARTED = auto()
    MESSAGE_RECEIVED = auto()
    MESSAGE_SENT = auto()
    ESCALATED = auto()
    CONDITION_MET = auto()
    NODE_ENTERED = auto()
    NODE_WITHDRAWN = auto()
    STEP_COMPLETED = auto()
    STEP_FAILED = auto()
    STEP_POSTPONED = auto()
    ERROR_CAUGHT = auto()
    TASK_OPENED = auto()
    TASK_CLAIMED = auto()
    TASK_UNCLAIMED = auto()
    TASK_COMPLETED = auto()
    TASK_REMINDED = auto()
    APPROVER_ADDED = auto()
    ROUND_RESTARTED = auto()
    FACTS_CHANGED = auto()
    NOTIFIED = auto()
    COMMENTED = auto()
    RESCHEDULED = auto()
    RELEASE_REQUESTED = auto()
    SIGNALLED = auto()
    TIMER_FIRED = auto()
    INCIDENT_OPENED = auto()
    INCIDENT_RESOLVED = auto()
