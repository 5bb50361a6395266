"""Who has a task, and what someone decided, in words."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.contrib.auth import get_user_model
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from orchestra.models import Event, Task, eligibility
from orchestra.store.database import alias, chunks
from orchestra.words import clock_time, listed, name_of, site_words, spoken

Names = dict[str, str]  # By each user's key, as text.
MAX_NAMED = 20  # Of one task's candidates.


def names_by_key(keys: Iterable[Any]) -> Names:
    """Return the names of the users who have these primary keys."""
    users = get_user_model()._base_manager.using(alias())
    valid_keys = eligibility.keys_from({str(key) for key in keys if key is not None})
    return {
        str(user.pk): name_of(user)
        for chunk in chunks(valid_keys)
        for user in users.filter(pk__in=chunk)
    }


def names_on(tasks: Iterable[Task]) -> Names:
    """Return the names of the tasks' assignees, completers and candidates.

    The tasks' `candidate_rows` should have been prefetched.
    """
    tasks = list(tasks)
    keys: list[Any] = []
    for task in tasks:
        keys += [task.assignee_id, task.completed_by_id, task._held_for()]
        keys += task._offer().users[:MAX_NAMED]
    return names_by_key(keys) | _former_users(tasks)


def _former_users(tasks: list[Task]) -> Names:
    """Map a task's id to its completer's name, where that user was deleted or forgotten.

    The name then survives only in the event of the completion.
    """
    nameless = [task for task in tasks if task.completed_at and task.completed_by_id is None]
    events = Event.objects.using(alias()).filter(
        instance__in={task.instance_id for task in nameless},
        at__in={task.completed_at for task in nameless},
        kind=Event.Kind.TASK_COMPLETED,
    )
    named = events.filter(actor=None).exclude(actor_name="").order_by()
    return {str(data["task"]): name for data, name in named.values_list("data", "actor_name")}


def offered_to(task: Task, names: Names, *, at_first: bool = False) -> list[str]:
    """Return the names of the users and groups to which a task is offered.

    Excluded users are left out. `at_first` asks about the task as it was opened: if it names only
    one user, that user is then listed even if excluded since.
    """
    offer = task._offer()
    left_out = () if at_first and len(offer.users) == 1 else offer.exclude
    users = [names[key] for key in offer.users if key in names and key not in left_out]
    return [*users, *offer.groups]


def has_nobody(task: Task) -> bool:
    """Say whether nobody can answer a task, as when its only approver is excluded."""
    offer = task._offer()
    if task.assignee_id is not None:
        return str(task.assignee_id) in offer.exclude
    return not (
        offer.anyone or offer.groups or offer.permission or {*offer.users} - {*offer.exclude}
    )


def holder(task: Task, names: Names) -> str:
    """Name the user who has a task, or else the users and groups to which it is offered."""
    # A task that a stand-in has claimed is shown under the absent user's name.
    if name := names.get(task._held_for() or str(task.assignee_id)):
        return name
    offered = offered_to(task, names)
    if permission := task._offer().permission:
        offered.append(_("whoever may %s") % permission.partition(".")[2].replace("_", " "))
    return listed(offered, _("or")) or _("a person")


def completer(task: Task, names: Names) -> str:
    """Name the user who completed a task, or return "The system" if no user did."""
    # `_former_users` files a deleted user's name under the task's id.
    return names.get(str(task.completed_by_id)) or names.get(str(task.pk)) or _("The system")


def actor_of(event: Event) -> str:
    """Name who caused an event, even if that user has been deleted, or return "" if nobody did."""
    return name_of(event.actor) if event.actor else event.actor_name


def last_with(task: Task, names: Names) -> str:
    """Name whoever had a task last: its completer, or else its holder or its candidates."""
    if task.completed_at:
        return completer(task, names)
    return _("anyone") if task.assignee_id is None and task._offer().anyone else holder(task, names)


def decision(who: str, outcome: str | None, what: str, label: str = "") -> str:
    """Return a clause such as "Ada approved this", for an outcome that may have a label."""
    sentences = {
        "": _("%(who)s completed %(what)s"),
        "approve": _("%(who)s approved %(what)s"),
        "reject": _("%(who)s rejected %(what)s"),
        "send_back": _("%(who)s sent %(what)s back"),
        "accept": _("%(who)s accepted %(what)s"),
        "decline": _("%(who)s declined %(what)s"),
    }
    otherwise = _("%(who)s chose “%(outcome)s” for %(what)s")
    return _clause(sentences, otherwise, outcome, label, who=who, what=what)


def own_decision(outcome: str | None, what: str, label: str = "") -> str:
    """Return a clause such as "You approved this". Most languages have other verbs for "you"."""
    sentences = {
        "": _("You completed %(what)s"),
        "approve": _("You approved %(what)s"),
        "reject": _("You rejected %(what)s"),
        "send_back": _("You sent %(what)s back"),
        "accept": _("You accepted %(what)s"),
        "decline": _("You declined %(what)s"),
    }
    otherwise = _("You chose “%(outcome)s” for %(what)s")
    return _clause(sentences, otherwise, outcome, label, what=what)


def _clause(
    sentences: dict[str, str], otherwise: str, outcome: str | None, label: str, **parts: str
) -> str:
    """Fill in an outcome's own sentence, or `otherwise` if it has none or has been reworded."""
    sentence = otherwise if is_reworded(outcome, label) else sentences.get(outcome or "", otherwise)
    return sentence % {"outcome": label or spoken(outcome), **parts}


def decided_at(moment: datetime, outcome: str | None, label: str, who: str | None = None) -> str:
    """Return a sentence such as "Ada approved this at 09:30." With no `who`, it says "You"."""
    # Translators: The task that is shown, as in "You approved this".
    what = pgettext("what was decided", "this")
    clause = decision(who, outcome, what, label) if who else own_decision(outcome, what, label)
    # Translators: Such as "Ada approved this" and "at 09:30".
    return _("%(decision)s %(when)s.") % {"decision": clause, "when": clock_time(moment)}


def outcome_of(task: Task) -> str:
    """Return the words on the button with which a task was answered, or "" for no outcome."""
    return task._outcome_label or spoken(task.outcome)


def past_tense(outcome: str, label: str = "") -> str:
    words = {
        "": _("Done"),
        "approve": _("Approved"),
        "reject": _("Rejected"),
        "send_back": _("Sent back"),
        "accept": _("Accepted"),
        "decline": _("Declined"),
    }
    return label if is_reworded(outcome, label) else words.get(outcome) or spoken(outcome)


def is_reworded(outcome: str | None, label: str) -> bool:
    """Say whether a label has other words than its outcome, which must then not be put for it."""
    return label not in ("", spoken(outcome))


def label_in(event: Event) -> str:
    """Return the label that a task's or a wait's outcome had at an event, or "" if it had none."""
    label = event.data.get("seen", event.data).get("outcome_label")
    return site_words(label or "")


def tone_of(outcome: str | None) -> str:
    """Return the CSS class that colours an outcome."""
    return "stopped" if outcome in ("reject", "decline", "send_back") else "done"
