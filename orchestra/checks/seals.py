"""The check on `AUDIT_KEYS`, whose value must never be printed."""

from collections.abc import Iterator

from django.core.checks import CheckMessage, Error

from orchestra import conf
from orchestra.store.seals import keys


def check_audit_keys() -> Iterator[CheckMessage]:
    if fault := keys.fault_in(conf.get("AUDIT_KEYS")):
        hint = "Give a list of secrets, newest first. `openssl rand -hex 32` makes one."
        yield Error(f"ORCHESTRA['AUDIT_KEYS'] {fault}.", hint, id="orchestra.E002")
