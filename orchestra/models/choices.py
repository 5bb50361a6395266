"""The kernel's vocabulary, with labels for people."""

from django.db.models import TextChoices
from django.utils.translation import gettext_lazy as _


class InstanceStatus(TextChoices):
    QUEUED = "queued", _("Queued")
    RUNNING = "running", _("Running")
    SUSPENDED = "suspended", _("Suspended")
    CLOSING = "closing", _("Closing")
    COMPLETED = "completed", _("Completed")
    FAILED = "failed", _("Failed")
    CANCELLED = "cancelled", _("Cancelled")
    TERMINATED = "terminated", _("Terminated")
    TIMED_OUT = "timed_out", _("Timed out")
    CONTINUED = "continued", _("Continued")


class TokenStatus(TextChoices):
    READY = "ready", _("Ready")
    RUNNING = "running", _("Running")
    PARKED = "parked", _("Parked")
    JOINING = "joining", _("Joining")
    ACTIVE = "active", _("Active")
    ERROR = "error", _("Error")
    CONSUMED = "consumed", _("Consumed")
    CANCELLED = "cancelled", _("Cancelled")


class Wait(TextChoices):
    # Translators: This and the next 19 follow "Waits for", where their first letter is made small.
    ARRIVAL = "arrival", _("Its arrival")
    ARMING = "arming", _("Its timers to be set")
    START = "start", _("Its start")
    GATHER = "gather", _("Its results to be gathered")
    RESULT = "result", _("Its result to be stored")
    ROUTE = "route", _("A flow to be chosen")
    WORKER = "worker", _("A worker")
    TASK = "task", _("A person")
    SIGNAL = "signal", _("A signal")
    TIMER = "timer", _("A timer")
    MESSAGE = "message", _("A message")
    CONDITION = "condition", _("A condition")
    CHANGE = "change", _("A change of facts")
    JOIN = "join", _("Other branches")
    RACE = "race", _("A race")
    SCOPE = "scope", _("Its scope")
    CHILD = "child", _("A child instance")
    ITEMS = "items", _("Its items")
    SLOT = "slot", _("Its turn among the items")
    CALLS = "calls", _("Its calls")


class TaskStatus(TextChoices):
    OPEN = "open", _("Open")
    CLAIMED = "claimed", _("Claimed")
    COMPLETED = "completed", _("Completed")
    CANCELLED = "cancelled", _("Cancelled")


class CleanupOutcome(TextChoices):
    COMPLETED = "completed", _("cleanup completed")
    FAILED = "failed", _("cleanup failed")
    EXPIRED = "expired", _("cleanup ran out of time")
    PREEMPTED = "preempted", _("cleanup was cut short")


class ResourceStatus(TextChoices):
    ACQUIRING = "acquiring", _("Acquiring")
    HELD = "held", _("Held")
    RELEASING = "releasing", _("Releasing")
    RELEASED = "released", _("Released")


class MessageStatus(TextChoices):
    KEPT = "kept", _("Kept")
    DELIVERED = "delivered", _("Delivered")
    EXPIRED = "expired", _("Expired")


class IncidentStatus(TextChoices):
    OPEN = "open", _("Open")
    RESOLVED = "resolved", _("Resolved")


class IncidentKind(TextChoices):
    STEP_FAILED = "step_failed", _("Step failed")
    LEASE_LAPSED = "lease_lapsed", _("Lease lapsed")
    UNCAUGHT_ERROR = "uncaught_error", _("Uncaught error")
    BAD_EXPRESSION = "bad_expression", _("Bad expression")
    BAD_VALUE = "bad_value", _("Bad value")
    DEAD_END = "dead_end", _("Dead end")
    STUCK_JOIN = "stuck_join", _("Stuck join")
    NO_CANDIDATES = "no_candidates", _("Nobody to ask")
    CHILD_FAILED = "child_failed", _("Child did not complete")
    ENDLESS_LOOP = "endless_loop", _("Endless loop")
    STALLED = "stalled", _("Stalled")
    DEPLOYMENT = "deployment", _("Deployment fault")


class Resolution(TextChoices):
    RETRY = "retry", _("Retried")
    SKIP = "skip", _("Skipped")
    CANCEL_BRANCH = "cancel_branch", _("Branch cancelled")
    FAIL = "fail", _("Instance failed")
    WITHDRAWN = "withdrawn", _("No longer applies")


class EventKind(TextChoices):
    STARTED = "started", _("Started")
    FINISHED = "finished", _("Finished")
    CANCEL_REQUESTED = "cancel_requested", _("Cancel requested")
    SUSPENDED = "suspended", _("Suspended")
    MIGRATED = "migrated", _("Migrated")
    TASK_ASSIGNED = "task_assigned", _("Task assigned")
    ADMITTED = "admitted", _("Admitted")
    CLEANUP_STARTED = "cleanup_started", _("Cleanup started")
    COMPENSATED = "compensated", _("Compensated")
    RESOURCE_RECORDED = "resource_recorded", _("Resource recorded")
    RESUMED = "resumed", _("Resumed")
    VARIABLES_SET = "variables_set", _("Variables set")
    REQUEST_REFUSED = "request_refused", _("Request refused")
    RECONCILED = "reconciled", _("Reconciled")
    TOKEN_MOVED = "token_moved", _("Token moved")
    CALLS_SET_ASIDE = "calls_set_aside", _("Calls set aside")
    CHILD_STARTED = "child_started", _("Child started")
    MESSAGE_RECEIVED = "message_received", _("Message received")
    MESSAGE_SENT = "message_sent", _("Message sent")
    ESCALATED = "escalated", _("Escalated")
    CONDITION_MET = "condition_met", _("Condition met")
    NODE_ENTERED = "node_entered", _("Node entered")
    NODE_WITHDRAWN = "node_withdrawn", _("Node withdrawn")
    STEP_COMPLETED = "step_completed", _("Step completed")
    STEP_FAILED = "step_failed", _("Step failed")
    STEP_POSTPONED = "step_postponed", _("Step postponed")
    ERROR_CAUGHT = "error_caught", _("Error caught")
    TASK_OPENED = "task_opened", _("Task opened")
    TASK_CLAIMED = "task_claimed", _("Task claimed")
    TASK_UNCLAIMED = "task_unclaimed", _("Task unclaimed")
    TASK_COMPLETED = "task_completed", _("Task completed")
    TASK_REMINDED = "task_reminded", _("Reminder sent")
    APPROVER_ADDED = "approver_added", _("Approver added")
    ROUND_RESTARTED = "round_restarted", _("Approval begun again")
    FACTS_CHANGED = "facts_changed", _("Facts changed")
    NOTIFIED = "notified", _("Notice sent")
    COMMENTED = "commented", _("Commented")
    RESCHEDULED = "rescheduled", _("Rescheduled")
    RELEASE_REQUESTED = "release_requested", _("Release requested")
    SIGNALLED = "signalled", _("Signalled")
    TIMER_FIRED = "timer_fired", _("Timer fired")
    INCIDENT_OPENED = "incident_opened", _("Incident opened")
    INCIDENT_RESOLVED = "incident_resolved", _("Incident resolved")
