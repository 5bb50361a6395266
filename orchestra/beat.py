"""When each sweep runs. This module imports no model, so a settings file may import it."""

from typing import Any

from orchestra import conf

__all__ = ["schedule"]

# The least seconds between two runs. Those that make things happen on time run at every chance.
PERIODS = {
    "timeouts": 0,
    "deadlines": 0,
    "leases": 0,
    "changes": 60,
    "stalled": 60,
    "terminal_tokens": 60,
    "resources": 0,
    "lanes": 0,
    "messages": 0,
    "schedules": 0,
    "batches": 0,
    "seals": 5,
    "retention": 60,
    "notices": 0,
}
# These sweeps run only on a site that has given a setting.
NEEDED_SETTINGS = {"seals": "AUDIT_KEYS"}


def is_on(name: str) -> bool:
    return name not in NEEDED_SETTINGS or bool(conf.get(NEEDED_SETTINGS[name]))


def schedule(*, every: float = 5) -> dict[str, dict[str, Any]]:
    """Return the entries for `CELERY_BEAT_SCHEDULE`: each sweep, and a poll for due steps."""
    sweeps = {
        f"orchestra.{name}": _entry("orchestra.tasks.sweep", [name], max(every, period))
        for name, period in PERIODS.items()
    }
    return {"orchestra.work": _entry("orchestra.tasks.work", [], every), **sweeps}


def _entry(task: str, args: list[str], seconds: float) -> dict[str, Any]:
    """Return a beat entry that runs a Celery task every `seconds`, and expires if not taken."""
    # Expiry keeps runs from piling up in an outage. Celery's beat reads `expires`, and
    # django-celery-beat reads `expire_seconds`.
    expiry = max(60, round(2 * seconds))
    options = {"expires": expiry, "expire_seconds": expiry}
    return {"task": task, "args": args, "schedule": seconds, "options": options}
