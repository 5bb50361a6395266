"""Sealing and verifying history as an operator does."""

import json
from contextlib import suppress
from io import StringIO

from django.conf import settings
from django.core.management import CommandError, call_command
from django.test import override_settings

from orchestra.workers.sweeps import SWEEPS, runner

KEY = "the first key, which is for the tests alone"
NEW_KEY = "the second key, which is for the tests alone"


def with_keys(*keys):
    return override_settings(ORCHESTRA={**settings.ORCHESTRA, "AUDIT_KEYS": list(keys or [KEY])})


def seal():
    tally = runner.run(SWEEPS["seals"])
    assert tally.failed == 0, tally.error
    return tally.changed


def verify(*arguments):
    """Give the command's report, having checked that it fails just when there is a problem."""
    out, has_failed = StringIO(), True
    with suppress(CommandError):
        call_command("orchestra_export", "--verify", "--json", *map(str, arguments), stdout=out)
        has_failed = False
    report = json.loads(out.getvalue())
    assert has_failed == bool(report["problems"]) != report["verifies"]
    return report


def damage(*arguments):
    """List each problem's kind, with its event's sequence or else its seal's position."""
    problems = verify(*arguments)["problems"]
    return [(one["damage"], one["sequence"] or one["position"]) for one in problems]


def purge(instance):
    call_command("orchestra_purge", "--instance", str(instance.pk), stdout=StringIO())
